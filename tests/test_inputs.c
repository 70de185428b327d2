/* Awkward and wrong inputs that users bring, each through the program. A row changes one thing in a
 * clean case, runs a command, and names what must come of it.
 *
 * The rows on output files (A6 to A9) are in test_commands.c, those on repeating and resuming (S5
 * to S7) in test_train.c, and those on interruptions (S1, S3, S4) in test_checkpoint.c. S9 on a
 * GPU is in test_limits.c. */
#include "support/input_rows.h"

#define EVAL "eval n.cfg w.weights --data o.data"
#define TRAIN "train n.cfg --data o.data"
#define DETECT "detect n.cfg w.weights --data o.data --no-pictures"
#define DARKNET_TRAIN "detector train o.data n.cfg"
#define DARKNET_TEST "detector test o.data n.cfg w.weights"
#define RUBY "ruby: 88%"

#define BOM "\xEF\xBB\xBF"
#define CFG "n.cfg"
#define LISTS "[tv][ra][al]i[nd].txt"
#define LABELS "img/*.txt"
#define FIRST "img/a0.txt"

#pragma GCC diagnostic ignored "-Wmissing-field-initializers" /* a row has only what it needs */

/* clang-format off */
static const input_row rows[] = {
    {"C1", {PREPEND(CFG, BOM)}, EVAL, SAME, {CLEAN_SCORE}},
    {"C2", {{CFG, "\n", " \t\r\n"}, {CFG, "=", " = "}}, EVAL, SAME, {CLEAN_SCORE}},
    {"C2", {{CFG, "width=32", "width=32 # px"}}, EVAL, SAME, {CLEAN_SCORE}},
    {"C3", {{CFG, "[upsample]", "[upsample] # neck"}, {CFG, "-1,0", "-1,0 # P4, P5"}}, EVAL, SAME, {CLEAN_SCORE}},
    {"C4", {{CFG, "=leaky", "=leaky # was mish"}}, EVAL, WARN, {CLEAN_SCORE, "activation=relu"}},
    {"C5", {{CFG, "[conv", "[Conv"}}, EVAL, SAME, {CLEAN_SCORE}},
    {"C6", {{CFG, "batch_normalize", "Batch_Normalize"}}, EVAL, STOP, {"write batch_normalize, or delete"}},
    {"C6", {{CFG, "normalize", "normalise"}}, EVAL, STOP, {"n.cfg:27:", "write batch_normalize"}},
    {"C7", {{CFG, "learning_rate", "learning_rat"}}, TRAIN, STOP, {"n.cfg:7:", "write learning_rate"}},
    {"C7", {{CFG, "burn_in", "max_epochs"}}, EVAL, WARN, {CLEAN_SCORE, "max_epochs"}},
    {"C8", {{CFG, "leaky", "leakey"}}, EVAL, STOP, {"write activation=leaky"}},
    {"C8", {{CFG, "upsample", "upsampel"}}, EVAL, STOP, {"write [upsample]"}},
    {"C8", {{CFG, "=linear", "=linaer"}, {CFG, "size=1", "size=one"}, {CFG, "burn_in", "burnin"}, {CFG, "stride", "strid"}},
     EVAL, STOP, {"n.cfg:8:", "n.cfg:15:", "11 faults in all"}},
    {"C9", {{CFG, "max_batches=3", "max_batches=3\nmax_batches=6"}}, TRAIN, WARN, {"n.cfg:10:", "line 9", "step 3/3"}},
    {"C9", {{CFG, "max_batches=3", "max_batches=3\nmax_batches=3"}}, TRAIN, SAME, {"step 3/3"}},
    {"C10", {{CFG, "filters=7", "filters=255"}}, EVAL, STOP, {"filters=7 on line 40", "(2+5)x1"}},
    {"C11", {APPEND(CFG, "[route]\nlayers=0\n[convolutional]\nfilters=85\nsize=1\n[yolo]\nclasses=80\n")},
     TRAIN, STOP, {"n.cfg:54:", "line 44"}},
    {"C12", {{CFG, "width=32", "width=40"}}, EVAL, STOP, {"6x4 and 5x4", "line 2", "32 or 48"}},
    {"C13", {{CFG, "subdivisions=1", "subdivisions=3"}}, TRAIN, WARN, {"has 6 images", "subdivisions=2 or 4"}},
    {"C13", {{CFG, "subdivisions=1", "subdivisions=16"}}, TRAIN, WARN, {"has 16 images"}},
    {"C14", {{CFG, "batch=8", "batch=1"}}, DARKNET_TRAIN, STOP, {"n.cfg:5:"}},
    {"C15", {{CFG, "-1,0", "-1,61"}}, EVAL, STOP, {"n.cfg:23:", "61", "0 to 2"}},
    {"C15", {{CFG, "-1,0", "-1,-30"}}, EVAL, STOP, {"n.cfg:23:", "-30", "-1 to -3"}},
    {"C15", {{CFG, "[route]\nlayers=-1,0", "[shortcut]\nfrom=61"}}, EVAL, STOP, {"n.cfg:23:", "0 to 2"}},
    {"C16", {{CFG, "mask=0", "mask=3"}}, EVAL, STOP, {"anchor 3 has no pair"}},
    {"C16", {{CFG, "mask=0\nnum=1", "mask=0,1,2\nnum=3"}}, EVAL, STOP, {"anchor 1 has no pair"}},
    {"C17", {{CFG, "=.1,.1", "=.1"}}, TRAIN, STOP, {"2 steps and 1 scale"}},
    {"C18", {{CFG, "0.002", "0,002"}}, TRAIN, STOP, {"n.cfg:7:", "0.002"}},
    {"C19", {{CFG, "max_batches=3\n", ""}}, DARKNET_TRAIN, STOP, {"add max_batches=6000"}},
    {"C20", {WRITE(CFG, "<!DOCTYPE html>\n")}, EVAL, STOP, {"HTML", "raw file"}},
    {"C20", {WRITE(CFG, "")}, EVAL, STOP, {"n.cfg: is empty"}},
    {"C21", {{CFG, "burn_in=0", "mosaic=1"}}, TRAIN, SAME, {"step 3/3"}},
    {"C21", {{CFG, "burn_in=0", "try_fix_nan=1\ndynamic_minibatch=1"}}, TRAIN, WARN, {"n.cfg:8: try_fix_nan", "n.cfg:9: dynamic", "step 3/3"}},
    {"C22", {{CFG, "0.002", "100"}}, TRAIN " --steps 20", STOP, {"not finite at step", "first in layer", "learning_rate=0.001"}},

    {"D1", {{"o.data", "\n", "  \r\n"}, {"o.data", "=", " = "}}, EVAL, SAME, {CLEAN_SCORE}},
    {"D2", {PREPEND("o.data", BOM)}, TRAIN, SAME, {"on 8 images"}},
    {"D3", {MOVE("valid.txt", "my list.txt"), {"o.data", "valid.txt", "my list.txt"}}, EVAL, SAME, {CLEAN_SCORE}},
    {"D3", {{"o.data", "valid.txt", "\"valid.txt\""}}, EVAL, SAME, {CLEAN_SCORE}},
    {"D3", {MOVE("valid.txt", "a#b.txt"), {"o.data", "valid.txt", "a#b.txt # held out"}}, EVAL, SAME, {CLEAN_SCORE}},
    {"D4", {{0}}, "eval ../n.cfg ../w.weights --data ../o.data", SAME, {CLEAN_SCORE}, .folder = "img"},
    {"D4", {REMOVE("o.names")}, "detector map ../o.data ../n.cfg ../w.weights", STOP, {"o.names or ../o.names"}, .folder = "img"},
    {"D5", {{"o.data", "classes=2", "classes=80"}}, EVAL, WARN, {CLEAN_SCORE, "classes=80 is ignored"}},
    {"D6", {{"o.data", "valid=", "val="}}, DARKNET_TRAIN " -map", STOP, {"o.data:2:", "`valid`"}},
    {"D6", {{"o.data", "valid=", "#"}}, TRAIN, WARN, {"has no valid=", "Scores on 8 training images"}},
    {"D7", {WRITE("data.yaml", "train: train.txt\nnc: 2\n")}, "detector train data.yaml n.cfg", SAME, {0}},
    {"D8", {APPEND("o.data", "backup=new/deep\n")}, TRAIN, SAME, {"new/deep/n_final.weights"}},
    {"D8", {APPEND("o.data", "backup=o.names/run\n")}, TRAIN, STOP, {"o.names/run"}},

    {"N1", {{"o.names", "\n", "  \r\n"}, PREPEND("o.names", BOM)}, DETECT " img/a0.png --json -", SAME, {"\"ruby\""}},
    {"N2", {APPEND("o.names", "\n")}, EVAL, SAME, {CLEAN_SCORE}},
    {"N3", {{"o.names", "ruby\n", "ruby\n\n"}}, DETECT " img/a1.png", WARN, {"o.names:2:", "jade: 88%"}},
    {"N4", {WRITE("o.names", "ruby\n")}, DETECT " img/a0.png", STOP, {"o.names: has 1 name", "n.cfg has classes=2"}},
    {"N5", {APPEND("o.names", "opal\n")}, DARKNET_TEST " img/a0.png", STOP, {"o.names: has 3 names", "n.cfg has classes=2"}},
    {"N6", {WRITE("o.names", "café\n猫\n")}, DARKNET_TEST " img/a0.png img/a1.png", SAME, {"café: 88%", "猫: 88%"}},

    {"L1", {{0}}, DARKNET_TEST, SAME, {RUBY, "jade: 88%"}, .input = "img/a0.png\r\nimg/a1.png\r\n"},
    {"L2", {PREPEND(LISTS, BOM)}, EVAL, SAME, {CLEAN_SCORE}},
    {"L3", {{0}}, TRAIN, STOP, {"train.txt", "UTF-16", "UTF-8"}, .prepare = input_write_utf16_list},
    {"L4", {{LISTS, "\n", "  \n"}}, EVAL, SAME, {CLEAN_SCORE}},
    {"L5", {{LISTS, "3.png\n", "3.png\n\n"}, APPEND(LISTS, "\n")}, EVAL, SAME, {CLEAN_SCORE}},
    {"L6", {WRITE("train.txt", "")}, TRAIN, STOP, {"train.txt: lists no image"}},
    {"L6", {WRITE("valid.txt", "")}, EVAL, STOP, {"valid.txt: lists no image"}},
    {"L7", {MOVE("img", "mes données 猫/Ann's set/v1.2/set.jpg.d"), {LISTS, "img", "mes données 猫/Ann's set/v1.2/set.jpg.d"}},
     EVAL, SAME, {CLEAN_SCORE}},
    {"L7", {MOVE("img/a0.png", "img/a0.jpg.rf.1f.JPG"), MOVE(FIRST, "img/a0.jpg.rf.1f.txt"), {LISTS, "a0.png", "a0.jpg.rf.1f.JPG"}},
     EVAL, SAME, {CLEAN_SCORE}},
    {"L8", {WRITE(FIRST, "2 .5 .5 .2 .2"), MOVE("img", "Ann's set"), {LISTS, "img", "Ann's set"}}, TRAIN, STOP, {"Ann's set/a0.txt:1:"}},
    {"L9", {{LISTS, "/", "\\"}}, EVAL, SAME, {CLEAN_SCORE}},
    {"L9", {{LISTS, "img", "\"img"}, {LISTS, "\n", "\"\n"}}, EVAL, SAME, {CLEAN_SCORE}},
    {"L10", {{LISTS, "img", "./img"}, MOVE("img", "ds/img"), MOVE("valid.txt", "ds/valid.txt"), {"o.data", "valid.txt", "ds/valid.txt"}},
     EVAL, SAME, {CLEAN_SCORE}},
    {"L11", {MOVE(LABELS, "ds/labels/train/"), MOVE("img", "ds/images/train"), {LISTS, "img", "ds/images/train"}}, EVAL, SAME, {CLEAN_SCORE}},
    {"L11", {MOVE("img", "JPEGImages"), {LISTS, "img", "JPEGImages"}, WRITE("labels/a0.txt", "")}, EVAL, WARN, {CLEAN_SCORE, "labels/a0.txt"}},
    {"L12", {MOVE("img/a0.png", "img/a0.Jpg"), {LISTS, "a0.png", "a0.Jpg"}}, EVAL, SAME, {CLEAN_SCORE}},
    {"L13", {REMOVE("img/a3.png")}, EVAL, WARN, {"valid.txt:4:", "mAP50 1.0000", "on 7 of 8 images"}},
    {"L13", {REMOVE("img/a[0-4].png")}, TRAIN, STOP, {"train.txt:5:", "5 faults in all"}},

    {"B1", {REMOVE(FIRST)}, EVAL, WARN, {"taken as background", "8 images with 7 boxes"}},
    {"B1", {REMOVE(LABELS)}, TRAIN, STOP, {"none of these 8 images has a box", FIRST}},
    {"B2", {WRITE(FIRST, "")}, EVAL, SAME, {"8 images with 7 boxes"}},
    {"B3", {{LABELS, " ", "\t"}, {LABELS, "\n", " \r\n\r\n"}, {LABELS, "0.25", "2.500000e-01"}}, EVAL, SAME, {CLEAN_SCORE}},
    {"B4", {PREPEND(LABELS, BOM)}, EVAL, SAME, {CLEAN_SCORE}},
    {"B4", {PREPEND(LABELS, "# class x y w h\n")}, EVAL, SAME, {CLEAN_SCORE}},
    {"B5", {{"img/a1.txt", "1 ", "1.0 "}, {"img/a3.txt", "1 ", "1.000000000000000000e+00 "}}, EVAL, SAME, {CLEAN_SCORE}},
    {"B5", {{"img/a1.txt", "1 ", "1.5 "}}, EVAL, STOP, {"img/a1.txt:1:", "no class 1.5"}},
    {"B6", {{LABELS, " ", ","}}, EVAL, SAME, {CLEAN_SCORE}},
    {"B6", {{LABELS, ".", ","}}, EVAL, SAME, {CLEAN_SCORE}},
    {"B7", {WRITE(FIRST, "0 4 4 8 8")}, TRAIN, STOP, {"like pixels", "0 0.1250 0.1250 0.2500 0.2500"}},
    {"B8", {WRITE(FIRST, "0 0 0 .25 0 .25 .25 0 .25")}, EVAL, WARN, {CLEAN_SCORE, "enclosing rectangles"}},
    {"B9", {{LABELS, "\n", " 0.93\n0 .5 .5 .2\n"}}, EVAL, STOP, {"too many fields", "too few fields", "16 faults in all"}},
    {"B9", {WRITE(FIRST, "ruby .5 .5 .2 .2")}, EVAL, STOP, {"ruby .5 .5 .2 .2", "five numbers"}},
    {"B9", {APPEND(LABELS, "0 .5 .5 .2\n0 34 49 31 40\n2 .5 .5 .2 .2\n"), APPEND("o.data", "bad_labels=skip\n")},
     EVAL, WARN, {CLEAN_SCORE, "skipped rows that are wrong: 24", "img/a0.txt:2:"}},
    {"B10", {{"img/a[1357].txt", "1 ", "2 "}, {"img/a[0246].txt", "0 ", "1 "}}, TRAIN, STOP, {"from 0 to 1", "start at 0", "bad_labels=skip"}},
    {"B10", {{"img/a[1357].txt", "1 ", "2 "}, WRITE("ids.txt", BOM "0\r\n0\r\n1\r\n\r\n"), APPEND(CFG, "map=ids.txt")}, EVAL, SAME, {CLEAN_SCORE}},
    {"B10", {WRITE("ids.txt", "1\n"), APPEND(CFG, "map=ids.txt")}, TRAIN, STOP, {"img/a1.txt:1:"}},
    {"B10", {WRITE("ids.txt", "0\n2\n"), APPEND(CFG, "map=ids.txt")}, TRAIN, STOP, {"ids.txt:2:", "from 0 to 1"}},
    {"B11", {APPEND(FIRST, "-1 .5 .5 .2 .2")}, EVAL, STOP, {"img/a0.txt:2:"}},
    {"B11", {APPEND(FIRST, "0 nan nan nan nan")}, TRAIN, STOP, {"img/a0.txt:2:"}},
    {"B12", {APPEND(FIRST, "0 .5 .5 0 0\n0 1.3 .5 .2 .2")}, EVAL, WARN, {CLEAN_SCORE, "Darknet counts them as misses): 2"}},
    {"B13", {APPEND(FIRST, "0 .98 .5 .2 .2")}, EVAL, WARN, {"overhang", "with 9 boxes"}},
    {"B13", {APPEND(FIRST, "0 .905 .5 .2 .2")}, EVAL, SAME, {"with 9 boxes"}},
    {"B14", {APPEND(FIRST, "0 .125 .125 .25 .25")}, EVAL, WARN, {CLEAN_SCORE, "counted once"}},
    {"B15", {{CFG, "mask=0", "mask=0\njitter=0"}}, DARKNET_TRAIN, SAME, {"total_bbox = 2400,"}, .prepare = input_write_300_boxes},
    {"B15", {APPEND(CFG, "max=200\n")}, TRAIN, WARN, {"up to 300 boxes", "max=200"}, .prepare = input_write_300_boxes},

    {"I1", {{0}}, EVAL, WARN, {CLEAN_SCORE, "turned upright"}, .prepare = input_write_sideways_jpeg},
    {"I2", {MOVE("img/a0.png", "a.jpg")}, DETECT " a.jpg", SAME, {RUBY}},
    {"I2", {{0}}, EVAL, SAME, {CLEAN_SCORE}, .prepare = input_write_png_variants},
    {"I2", {{0}}, DETECT " cmyk.jpg", SAME, {RUBY}, .prepare = input_write_jpeg_variants},
    {"I2", {{0}}, DETECT " progressive.jpg", SAME, {RUBY}, .prepare = input_write_jpeg_variants},
    {"I3", {{0}}, DETECT " img/a0.png", WARN, {"under 7%"}, .prepare = input_write_12_bit_png},
    {"I4", {{0}}, DETECT " img/a0.png", STOP, {"is truncated"}, .prepare = input_write_half_a_jpeg},
    {"I5", {WRITE("a.jpg", "RIFF....WEBPVP8 ")}, DETECT " a.jpg", STOP, {"WebP"}},
    {"I5", {WRITE("a.jpg", "II*")}, DETECT " a.jpg", STOP, {"TIFF"}},
    {"I6", {WRITE("a.jpg", ""), WRITE("b.jpg", "text")}, DETECT " a.jpg b.jpg c.jpg img/a0.png", STOP, {"b.jpg: is not", "c.jpg: cannot", RUBY}},
    {"I6", {WRITE("img/a0.png", "text")}, TRAIN, WARN, {"train.txt:1:", "Scores on 7 of 8"}},
    {"I7", {{0}}, DARKNET_TEST " dot.png strip.png -letter_box", SAME, {"dot.png: Predicted", "strip.png: Predicted"},
     .prepare = input_write_thin_images},
    {"I8", {WRITE("a.ppm", "P6 20000 20000 255 ")}, DETECT " a.ppm", STOP, {"20000 x 20000"}},
    {"I8", {WRITE("a.ppm", "P6 12000 9000 255 ")}, DETECT " a.ppm", STOP, {"12000 x 9000"}, .megabytes = 250},
    {"I8", {{0}}, DARKNET_TEST " huge.jpg -ext_output", SAME, {RUBY, "width: 3000   height: 2250"},
     .prepare = input_write_huge_jpeg, .megabytes = 1000},

    {"W1", {CUT("w.weights", 60)}, EVAL, STOP, {"has 60 bytes", "needs 184", "inside layer 6"}},
    {"W1", {CUT("w.weights", 180)}, TRAIN " w.weights", STOP, {"has 180 bytes", "inside layer 8"}},
    {"W2", {WRITE("w.weights", "")}, EVAL, STOP, {"w.weights: is empty"}},
    {"W3", {WRITE("w.weights", "<!DOCTYPE html><html><head>")}, TRAIN " w.weights", STOP, {"web page"}},
    {"W3", {WRITE("w.weights", "version https://git-lfs.github.com/spec/v1\n")}, EVAL, STOP, {"Git LFS"}},
    {"W3", {WRITE("w.weights", "PK\3\4 archive/data.pkl")}, EVAL, STOP, {"PyTorch"}},
    {"W4", {{CFG, "classes=2", "classes=1"}, {CFG, "filters=7", "filters=6"}}, "detect n.cfg w.weights img/a0.png", STOP,
     {"has 184 bytes", "needs 172", "classes=2"}},
    {"W4", {{CFG, "classes=2", "classes=3"}, {CFG, "filters=7", "filters=8"}, APPEND("o.names", "opal")}, TRAIN " w.weights", STOP,
     {"classes=2", "--clear"}},
    {"W4", {{CFG, "classes=2", "classes=3"}, {CFG, "filters=7", "filters=8"}}, DARKNET_TRAIN " w.weights -clear", WARN,
     {"is for 2 classes", "start fresh"}},
    {"W4", {{CFG, "0\nfilters=2", "0\nfilters=3"}}, EVAL, STOP, {"has 184 bytes", "needs 208"}},
    {"W5", {CUT("w.weights", 76)}, TRAIN " w.weights", WARN, {"before 7", "start fresh"}},
    {"W6", {CUT("w.weights", 76)}, DARKNET_TEST " img/a0.png", STOP, {"a backbone, not a trained model"}},
    {"W7", {{0}}, EVAL, STOP, {"layer 5", "not finite"}, .prepare = input_write_nan_weight},
    {"W8", {{0}}, TRAIN " done/n_last.weights", STOP, {"for 3 steps", "ends at 3", "--clear"}, .before = TRAIN " --backup done"},
    {"W9", {{CFG, "batch=8", "batch=16"}}, TRAIN " backup/n_last.weights", WARN, {"batch=8, not 16", "after step 2", "rate of 0.002"},
     .before = TRAIN " --steps 4"},

    {"A1", {{0}}, "--help", SAME, {"detector test", "--device", "example"}},
    {"A1", {{0}}, "detector tset o.data", STOP, {"darknet detector test"}},
    {"A2", {{0}}, "detector train o.data", STOP, {"DATA CFG [WEIGHTS]"}},
    {"A2", {{0}}, DARKNET_TEST " img/a0.png -thresh", STOP, {"-thresh needs a value"}},
    {"A2", {{0}}, "detector test o.data w.weights n.cfg", STOP, {"DATA CFG WEIGHTS"}},
    {"A3", {{0}}, "detector test o.data n.cfg img/a0.png", STOP, {"WEIGHTS"}},
    {"A3", {{0}}, "detector map o.data n.cfg", STOP, {"WEIGHTS is missing"}},
    {"A4", {{0}}, DARKNET_TEST " img/a0.png -tresh 0.4", STOP, {"write -thresh"}},
    {"A4", {{0}}, DARKNET_TEST " img/a0.png –thresh 0.4", STOP, {"write -thresh"}},
    {"A4", {{0}}, DARKNET_TEST " img/a0.png --thresh 0.4 -thresh=0.4", SAME, {RUBY}},
    {"A5", {{0}}, DARKNET_TEST " img/a0.png -thresh 40", STOP, {"from 0 to 1, such as 0.4"}},
    {"A5", {{0}}, DARKNET_TEST " img/a0.png -thresh 0,4", STOP, {"from 0 to 1, such as 0.4"}},
    {"A5", {{0}}, TRAIN " --precision fp16", STOP, {"cannot train", "use bf16"}},
    {"A10", {{0}}, "detector test ../o.data ../n.cfg ../w.weights a0.png", SAME, {RUBY}, .folder = "img"},
    {"A11", {{0}}, "detector valid o.data n.cfg w.weights", SAME, .makes = "results/comp4_det_test_ruby.txt"},
    {"A12", {{0}}, "detector calc_anchors o.data -num_of_clusters 30 -width 32 -height 32", STOP, {"8 boxes", "30 anchors"}},
    {"A13", {{0}}, DARKNET_TRAIN " -gpus 0,1", STOP, {"-gpus 0,1", "The devices here are: "}},
    {"A14", {{0}}, DARKNET_TRAIN " -dont_show -mjpeg_port 8090 -map", SAME, .makes = "backup/n_chart.svg"},
    {"A14", {{0}}, DARKNET_TEST " img/a0.png", SAME, {RUBY}, .makes = "predictions.jpg"},

    {"S2", {{0}}, DETECT " img/a0.png --json /dev/full", STOP, {"/dev/full: cannot be written"}},
    {"S2", {{0}}, EVAL, STOP, {"standard output cannot be written"}, .output = "/dev/full"},
    {"S8", {{CFG, "=32", "=8192"}, {CFG, "batch=8", "batch=64"}}, TRAIN, STOP, {" MiB, but ", "an input of"}, .megabytes = 1500},
    {"S9", {{CFG, "=32", "=1024"}, {CFG, "batch=8", "batch=64"}, APPEND(CFG, "random=1")}, TRAIN, STOP,
     {" MiB, but ", "use subdivisions=", "random="}, .megabytes = 1500},
    {"S9", {{CFG, "=32", "=1024"}, {CFG, "batch=8", "batch=64"}, APPEND(CFG, "random=1")}, "check n.cfg --data o.data", STOP,
     {" MiB, but ", "use subdivisions=", "random="}, .megabytes = 1500},
};
/* clang-format on */

static void run_row(void)
{
    input_row_check(input_row_find(rows, COUNT_OF(rows), test_name()));
}

__attribute__((constructor)) static void register_rows(void)
{
    input_rows_register(__FILE__, rows, COUNT_OF(rows), run_row);
}
