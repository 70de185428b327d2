/* The inputs and outputs of detect: lists, batches, JSON, crops, tiles and video. */
#include "support/commands.h"
#include "support/toy_detector.h"

#include "base/file.h"
#include "data/folder.h"
#include "data/turbo.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define DETECT(text, ...)                                                                          \
    TOY_RUN(text, "detect", "n.cfg", "w.weights", "--data", "o.data", __VA_ARGS__)

static int count_of(const char *text, const char *part)
{
    int count = 0;
    for (; (text = strstr(text, part)); text++) count++;
    return count;
}

static void set_up(void)
{
    toy_write_model(1);
    toy_write_set();
}

/* There are many laps of the ring, and every ninth image cannot be read. */
DEVICE_TEST(every_image_gets_its_own_boxes_in_order_at_any_batch, EVERY_DEVICE)
{
    set_up();
    file_draft list, expected;
    assert_ok(file_draft_open(&list, test_error()) && file_draft_open(&expected, test_error()));
    for (int line = 0; line < 450; line++) {
        int i = line * 4 % 9;
        fprintf(list.stream, "img/a%d.png\r\n", i);
        if (i < TOY_IMAGES)
            fprintf(expected.stream,
                    "{\"frame_id\":%d,\"filename\":\"img/"
                    "a%d.png\",\"image_width\":32,\"image_height\":32,"
                    "\"objects\":[{\"class_id\":%d,\"name\":\"%s\",\"confidence\":0.880792,"
                    "\"bbox\":[%d.00,%d.00,8.00,8.00]}]}\n",
                    line + 1, i, i % 2, i % 2 ? "jade" : "ruby", 8 * (i % 4), 8 * (i / 2));
    }
    const char *paths = file_draft_text(&list, test_arena(), test_error());
    const char *lines = file_draft_text(&expected, test_arena(), test_error());
    test_write("all.txt", paths);
    static const char *const ways[][2] = {
        {"all.txt", "--batch=7"}, {"-", "--batch=1"}, {"--", NULL}};
    for (int i = 0; i < COUNT_OF(ways); i++) {
        program_result r =
            test_darknet((program_setting){test_folder(), .input = paths},
                         (const char *const[]){"detect", "n.cfg", "w.weights", "--data=o.data",
                                               "--jsonl=-", "--precision=fp32", "--device",
                                               test_device()->is_gpu ? "gpu" : "cpu", ways[i][0],
                                               ways[i][1], NULL});
        assert_refused(r, "400 images in ");
        assert_int_equal(count_of(r.err, "a8.png"), 50);
        assert_string_equal(r.out, lines);
    }
    assert_false(file_exists(test_path("predictions")));
}

/* Its $0 is the program. */
static program_result run_script(const char *script)
{
    char program[PATH_MAX];
    assert_non_null(realpath(test_get_options()->program, program));
    return succeeded(test_run((program_setting){.folder = test_folder()},
                              (const char *const[]){"bash", "-ec", script, program, NULL}));
}

/* As a wrapper does, this sends each path only when it has seen the prompt. */
TEST(a_prompt_comes_only_when_the_last_picture_is_whole)
{
    set_up();
    static const char script[] =
        "coproc \"$0\" detector test o.data n.cfg w.weights --device cpu --batch 4\n"
        "prompt() { while read -r -d : text && [[ $text != *Path ]]; do :; done "
        "<&\"${COPROC[0]}\"; }\n"
        "prompt\n"
        "for i in 0 1; do printf 'img/a%d.png\\n\\n' $i >&\"${COPROC[1]}\"; prompt; mv "
        "predictions.jpg $i.jpg; "
        "done\n";
    run_script(script);
    succeeded(DETECT(NULL, "img"));
    size_t size = 0;
    const char *expected = test_read(test_path("predictions/a1.boxes.jpg"), &size);
    assert_memory_equal(text_of("1.jpg"), expected, size);
}

TEST(a_run_that_is_cut_short_keeps_its_records_and_a_full_disk_ends_it)
{
    set_up();
    static const char script[] =
        "coproc { exec \"$0\" detect n.cfg w.weights --device cpu --jsonl r.jsonl; }\n"
        "echo img/a0.png >&\"${COPROC[1]}\"\n"
        "while read -r line && [[ $line != *Predicted* ]]; do :; done <&\"${COPROC[0]}\"\n"
        "kill $COPROC_PID; wait; cat r.jsonl.*.partial\n";
    assert_contains(run_script(script).out, "8.00,8.00]}]}\n");
    program_result r = DETECT(NULL, "img", "--jsonl=/dev/full", "--batch=1");
    assert_refused(r, "No space left");
    assert_null(strstr(r.out, "a7.png"));
}

TEST(a_path_that_comes_again_has_its_labels_replaced)
{
    set_up();
    run_script("coproc \"$0\" detect n.cfg w.weights --device cpu --labels l --replace-labels\n"
               "for i in 0 1; do cp img/a$i.png now.png; echo now.png >&\"${COPROC[1]}\"\n"
               "while read -r line && [[ $line != *left_x* ]]; do :; done <&\"${COPROC[0]}\"\n"
               "done\n");
    assert_string_equal(text_of("l/now.txt"), "1 0.3750 0.1250 0.2500 0.2500\n");
}

TEST(coco_results_have_ids_from_the_names)
{
    set_up();
    toy_write_image("0042.png", 1, 2, 1);
    const char *out = succeeded(DETECT(NULL, "0042.png", "img/a0.png", "--coco", "-")).out;
    assert_string_equal(out, "[\n{\"image_id\":42,\"category_id\":2,\"bbox\":[8.00,16.00,8.00,8.00]"
                             ",\"score\":0.880792},\n"
                             "{\"image_id\":\"a0\",\"category_id\":1,\"bbox\":[0.00,0.00,8.00,8.00]"
                             ",\"score\":0.880792}\n]\n");
    toy_write_image("42.png", 0, 0, 0);
    program_result late = DETECT(NULL, "img", "img/a7.png", "--coco=-", "--batch=1");
    assert_refused(late, "second image with the id a7");
    assert_string_equal(late.out, "");
    test_write("t.json", "{\"categories\": [{\"id\": 1, \"name\": \"ruby\"}, "
                         "{\"id\": 2, \"name\": \"jade\"}], \"images\": [{\"id\": 5, "
                         "\"file_name\": \"0042.png\", \"width\": 64, \"height\": 64}]}");
    assert_contains(succeeded(DETECT(NULL, "t.json", "--coco=-")).out,
                    "{\"image_id\":5,\"category_id\":2,\"bbox\":[16.00,32.00,16.00,16.00]");
    test_write("r.json", "[]");
    assert_refused(DETECT(NULL, "0042.png", "42.png", "--coco", "r.json"),
                   "second image with the id 42");
    assert_string_equal(text_of("r.json"), "[]");
}

TEST(json_replaces_only_results)
{
    set_up();
    assert_refused(DETECT(NULL, "img", "--coco=-", "--jsonl=/dev/stdout"), "two kinds of JSON");
    assert_refused(DETECT(NULL, "img", "--coco=r.json", "--jsonl=./r.json"), "two kinds of JSON");
    test_write("truth.json", "{\"images\": []}");
    test_write("tasks.json", "[{\"id\": 1}]");
    static const char *const kept[] = {"./valid.txt", "o.names", "truth.json", "tasks.json"};
    for (int i = 0; i < COUNT_OF(kept); i++)
        assert_refused(DETECT(NULL, "valid.txt", "--coco", kept[i]), "does not replace it");
    static const char *const forms[] = {"--json", "--jsonl", "--coco", "--json"};
    for (int i = 0; i < COUNT_OF(forms); i++) succeeded(DETECT(NULL, "img", forms[i], "r.json"));
}

TEST(crops_and_labels_stay_in_their_folders_and_replace_nothing)
{
    set_up();
    test_write("o.names", "../up\njade\n");
    toy_write_image("more/a1.png", 3, 3, 1);
    test_write("l/a0.txt", "mine");
    program_result r = DETECT(NULL, "img", "more", "--crops", "c", "--labels", "l");
    assert_refused(r, "more/a1.png: gets no labels, as l/a1.txt belongs to another input");
    assert_contains(r.err, "l/a0.txt");
    assert_string_equal(text_of("l/a0.txt"), "mine");
    assert_string_equal(text_of("l/a1.txt"), "1 0.3750 0.1250 0.2500 0.2500\n");
    name_list crops = {0};
    assert_ok(folder_find_images(&crops, test_arena(), test_path("c"), test_error()));
    assert_int_equal(crops.count, TOY_IMAGES + 1);
    image crop;
    assert_ok(image_read(&crop, test_path("c/_._up/a2.1.jpg"), 3, test_error()));
    assert_true(crop.width == TOY_CELL && crop.height == TOY_CELL &&
                image_pixel(&crop, 4, 4)[0] > 180);
    image_free(&crop);
}

TEST(a_label_file_has_its_images_whole_name_and_boxes_that_fit)
{
    set_up();
    const char *name = test_format("%0220d", 7);
    toy_write_image(test_format("%s.png", name), 0, 0, 0);
    succeeded(DETECT(NULL, test_format("%s.png", name), "--labels=l", "--set=yolo.anchors=40,8"));
    assert_string_equal(text_of(test_format("l/%s.txt", name)), "0 0.3750 0.1250 0.7500 0.2500\n");
    test_write("a0.txt", "img/a0.png\n");
    assert_refused(DETECT(NULL, "a0.txt", "--labels=.", "--replace-labels"), "gets no labels");
    assert_string_equal(text_of("a0.txt"), "img/a0.png\n");
}

/* One pixel, which shrinking the image passes over. Four tiles see it. */
TEST(tiles_find_a_small_object_once)
{
    set_up();
    image im = {test_alloc((size_t)160 * 96, IMAGE_PIXEL_BYTES), 160, .height = 96};
    image_pixel(&im, 74, 44)[1] = 255;
    assert_ok(image_write(&im, test_path("big.png"), test_error()));
    assert_contains(succeeded(DETECT(NULL, "big.png", "--jsonl=-")).out, "\"objects\":[]");
    for (int batch = 1; batch <= 7; batch += 6)
        assert_contains(succeeded(DETECT(NULL, "big.png", "--jsonl=-", "--tile",
                                         "--tile-overlap=0.5", test_format("--batch=%d", batch)))
                            .out,
                        "[{\"class_id\":1,\"name\":\"jade\",\"confidence\":0.880792,\"bbox\":[72."
                        "00,40.00,8.00,8.00]}]");
    /* Boxes this wide are cut in every tile, and are joined. */
    const char *out = succeeded(DETECT(NULL, "big.png", "--jsonl=-", "--tile", "--tile-overlap=0.5",
                                       "--set", "yolo.anchors=40,8"))
                          .out;
    assert_int_equal(count_of(out, "bbox"), 1);
    assert_contains(out, "[56.00,40.00,40.00,8.00]");
    assert_string_equal(succeeded(DETECT(NULL, "img", "--jsonl=-", "--tile")).out,
                        succeeded(DETECT(NULL, "img", "--jsonl=-")).out);
}

TEST(turbo_gives_nearly_the_same_pixels_and_the_same_faults)
{
    turbo *t = turbo_open(test_error());
    if (!t) test_skip("libturbojpeg is not installed");
    test_defer((void (*)(void *))turbo_close, t);
    static const char *const paths[] = {"tests/samples/progressive.jpg", "tests/samples/cmyk.jpg"};
    for (int i = 0; i < 2 * COUNT_OF(paths); i++) {
        image fast, usual;
        assert_ok(image_read_with(&fast, paths[i / 2], i % 2 ? 1 : 3, t, test_error()) &&
                  image_read(&usual, paths[i / 2], i % 2 ? 1 : 3, test_error()));
        assert_int_equal(image_bytes(&fast), image_bytes(&usual));
        for (size_t at = 0; at < image_bytes(&fast); at++)
            if (at % IMAGE_PIXEL_BYTES < 3) assert_near(fast.pixels[at], usual.pixels[at], 4);
        image_free(&fast);
        image_free(&usual);
    }
    size_t size = 0;
    image im = toy_image(1, 1, 0);
    void *jpeg = image_encode_jpeg(&im, t, &size, test_error());
    test_defer(free, jpeg);
    assert_false(
        image_read_with(&im, test_write_bytes("cut.jpg", jpeg, size - 20), 3, t, test_error()));
    assert_contains(test_error()->message, "truncated");
}

/* Stand-ins that note their arguments and copy their input, for which a video is its frames. */
static const char *const *mock_ffmpeg(const char *last_words)
{
    chmod(test_write("bin/ffmpeg",
                     test_format("#!/bin/sh\necho \"$@\" >>words\n/bin/cat\n%s", last_words)),
          0755);
    chmod(test_write("bin/ffprobe", "#!/bin/sh\necho 30000/1001\n"), 0755);
    const char **environment = test_alloc(2, sizeof *environment);
    environment[0] = test_format("PATH=%s", test_path("bin"));
    return environment;
}

enum { FRAMES = 3, FRAME_BYTES = TOY_SIDE * TOY_SIDE * IMAGE_PIXEL_BYTES };

static void write_frames(const char *name)
{
    new_file file;
    assert_ok(file_begin(&file, test_path(name), test_error()));
    for (int i = 0; i < FRAMES; i++) {
        fputs("P7\nWIDTH 32\nHEIGHT 32\nDEPTH 4\nMAXVAL 255\nTUPLTYPE RGB_ALPHA\nENDHDR\n",
              file.stream);
        fwrite(toy_image(i, 1, 0).pixels, FRAME_BYTES, 1, file.stream);
    }
    assert_ok(file_commit(&file, test_error()));
}

#define RUN_WITH(variables, ...)                                                                   \
    test_darknet((program_setting){test_folder(), .environment = (variables)},                     \
                 (const char *const[]){"--device=cpu", __VA_ARGS__, NULL})

TEST(ffmpeg_never_sees_a_name)
{
    set_up();
    const char *name = "-i concat:$(hostile)%d.MP4";
    write_frames(name);
    program_result r =
        succeeded(RUN_WITH(mock_ffmpeg(""), "detect", "n.cfg", "w.weights", "--jsonl=-",
                           "--output=o", "--labels=l", "--", name, "img/a0.png", name));
    assert_int_equal(count_of(r.out, "\n"), 2 * FRAMES + 1);
    assert_contains(r.out, "{\"frame_id\":4,\"filename\":\"img/a0.png\",\"image_width\"");
    assert_contains(strstr(r.out, "{\"frame_id\":7"), "\"video_frame\":3");
    assert_string_equal(text_of("l/-i concat:$(hostile)%d_000002.txt"),
                        "0 0.3750 0.3750 0.2500 0.2500\n");
    size_t size = 0;
    test_read(test_path("o/-i concat:$(hostile)%d-5.boxes.mp4"), &size);
    assert_int_equal(size, FRAMES * FRAME_BYTES);
    assert_null(strstr(text_of("words"), "hostile"));
    assert_contains(text_of("words"), "-framerate 30000/1001");
}

TEST(a_video_that_fails_is_reported_and_the_rest_go_on)
{
    set_up();
    write_frames("v.avi");
    program_result r = RUN_WITH(((const char *[]){"PATH=/none", NULL}), "detect", "n.cfg",
                                "w.weights", "v.avi", "img/a0.png");
    assert_refused(r, "install FFmpeg");
    assert_contains(r.out, "a0.png: Predicted");
    const char *const *failing = mock_ffmpeg("echo broken packet >&2");
    r = RUN_WITH(failing, "detect", "n.cfg", "w.weights", "v.avi", "none.avi", "--no-pictures");
    assert_refused(r, "v.avi: ffmpeg cannot read all of it: broken packet");
    assert_contains(r.err, "none.avi: cannot be read");
    assert_contains(r.out, "v.avi, frame 3: Predicted");
    assert_refused(RUN_WITH(failing, "detect", "n.cfg", "w.weights", "v.avi"), "cannot write");
    assert_false(file_exists(test_path("predictions.mp4")));
}

TEST(detector_demo_prints_darknets_lines)
{
    set_up();
    write_frames("v.avi");
    const char *const *mock = mock_ffmpeg("");
#define DEMO(...) RUN_WITH(mock, "detector", "demo", "o.data", "n.cfg", "w.weights", __VA_ARGS__)
    const char *out = succeeded(DEMO("v.avi", "-ext_output", "-prefix", "p", "-out_filename",
                                     "d.avi", "-json_file_output", "r.json", "-dont_show"))
                          .out;
    assert_contains(out, "Objects:\n\nruby: 88% \t(left_x:   16   top_y:    8   width:    8   "
                         "height:    8)\n\nFPS:");
    assert_true(file_exists(test_path("p_00000003.jpg")) && file_exists(test_path("d.avi")));
    assert_contains(text_of("r.json"), " \"frame_id\":3, \n \"objects\": [ \n");
    assert_refused(DEMO("v.avi", "-out_filename", "./v.avi"), "is the video that is read");
    assert_refused(DEMO("v.avi", "-out_filename", "d.gif"), "end the name in .mp4");
    assert_refused(DEMO("camera"), "streams are not read");
}

/* Its frames come at uneven times, and each must be seen once. */
TEST(a_real_video_is_read_and_drawn)
{
    set_up();
    program_setting here = {.folder = test_folder()};
    program_result made =
        test_run(here, (const char *const[]){"ffmpeg", "-i", "img/a%d.png", "-vf", "setpts=N*N",
                                             "-c:v", "ffv1", "v.mkv", NULL});
    if (made.status == 127) test_skip("ffmpeg is not installed");
    succeeded(made);
    succeeded(DETECT(NULL, "v.mkv", "--labels=l", "--output=o"));
    succeeded(DETECT(NULL, "img", "--labels=m"));
    for (int i = 0; i < TOY_IMAGES; i++)
        assert_string_equal(text_of(test_format("l/v_%06d.txt", i + 1)),
                            text_of(test_format("m/a%d.txt", i)));
    assert_int_equal(count_of(succeeded(DETECT(NULL, "o/v.boxes.mp4", "--jsonl=-")).out, "\n"),
                     TOY_IMAGES);
    test_write("list.mp4", "ffconcat version 1.0\nfile v.mkv\n");
    assert_refused(DETECT(NULL, "list.mp4"), "list.mp4: ffmpeg cannot read");
}

TEST(no_frame_is_lost_where_a_video_changes_its_size)
{
    set_up();
    static const char script[] = "for side in 32 48; do ffmpeg -v error -i img/a%d.png "
                                 "-s ${side}x$side -f mjpeg - || exit; done >v.mjpeg";
    program_result made = test_run((program_setting){.folder = test_folder()},
                                   (const char *const[]){"sh", "-c", script, NULL});
    if (made.status == 127) test_skip("ffmpeg is not installed");
    succeeded(made);
    assert_int_equal(count_of(succeeded(DETECT(NULL, "v.mjpeg", "--jsonl=-")).out, "\n"),
                     2 * TOY_IMAGES);
}
