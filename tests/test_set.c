/* --set, `auto` widths, and the cfg that is written from the result. */
#include "support/commands.h"
#include "support/toy_detector.h"

#include "net/cfg_edits.h"

#include <string.h>

static const char CFG[] = "[net]\nwidth=16\nheight=16\nchannels=3\nbatch=4\nbatch=4\n"
                          "[conv]\nname=body.first\nfilters=8\nactivation=leaky#note\n"
                          "[max]\nsize=2\nstride=2\n"
                          "[convolutional]\nfilters=8\nsize=3\npad=1\nactivation=leaky\n"
                          "[convolutional]\nfilters=8\n"
                          "[shortcut]\nfrom=-2\n"
                          "[maxpool]\nstride=2\nantialiasing=0\n"
                          "[convolutional]\nfilters=14\nactivation=linear\n"
                          "[yolo]\nclasses=2\nnum=3\nmask=0,2\nanchors=1,1, 2,2, 3,3\n";

static void close_net(void *n)
{
    net_close(n);
}

/* `edits` has spaces between them. */
static net *open_edited(const char *cfg, const char *edits)
{
    const char *items[8];
    int count = 0;
    for (char *rest = test_format("%s", edits); rest && *rest;) items[count++] = strsep(&rest, " ");
    net *n = net_open_edited((cfg_source){test_write("n.cfg", cfg), items, count}, test_error());
    test_defer(close_net, n);
    return n;
}

/* The value of the key in each section, or with no key its type. */
static const char *values_of(const net *n, const char *key)
{
    const char *all = "";
    for (int i = 0; i <= n->layer_count; i++)
        all = test_format("%s%s|", all,
                          net_setting(test_arena(), n, (net_change){i, key}, test_error()));
    return all;
}

TEST(each_form_changes_what_it_names_and_nothing_else)
{
    static const struct {
        const char *edits, *key, *values;
    } cases[] = {
        {"batch=8", "batch", "8|||||||||"},
        {"batch=default", "batch", "1|||||||||"},
        {"learning_rate=.5", "learning_rate", ".5|1|1|1|1|1|1|1|1|"},
        {"net.learning_rate=2 conv.learning_rate=3", "learning_rate", "2|3|1|3|3|1|1|3|1|"},
        {"0.filters=4", "filters", "|4||8|8|||14||"},
        {"body.first.filters=4", "filters", "|4||8|8|||14||"},
        {"1-3.filters=4", "filters", "|8||4|4|||14||"},
        {"filters:8.0=2", "filters", "|2||2|2|||14||"},
        {"classes=5 filters=auto", "filters", "|8||8|8|||20||"},
        {"6.filters=auto mask=default yolo=Gaussian_yolo", "filters", "|8||8|8|||33||"},
        {"leaky=mish", "activation", "|mish||mish|logistic|linear||linear||"},
        {"2.leaky=mish logistic=relu", "activation", "|leaky||mish|relu|linear||linear||"},
        {"leaky=mish mish=elu 4.activation=tanh", "activation",
         "|elu||elu|logistic|tanh||linear||"},
        {"1.maxpool=softpool gradient=paper", "gradient", "||paper|||||||"},
        {"5.antialiasing=default max=SoftPool", NULL,
         "net|convolutional|softpool|convolutional|convolutional|shortcut|softpool|convolutional|"
         "yolo|"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const net *n = open_edited(CFG, cases[i].edits);
        assert_ok(n);
        assert_string_equal(values_of(n, cases[i].key), cases[i].values);
    }
}

TEST(what_matches_nothing_or_would_mislead_is_refused)
{
    static const char *const cases[][2] = {
        {"relu=mish", "matches nothing"},
        {"softpool=maxpool", "finds no [softpool]"},
        {"route.layers=1", "matches nothing"},
        {"1.filters=4", "filters is not a key there"},
        {"lerning_rate=1", "write learning_rate"},
        {"hue=default", "matches nothing"},
        {"batch=", "has no value"},
        {"8.filters=4", "use 0 to 7"},
        {"3-1.filters=4", "use 0 to 7"},
        {"stem.filters=4", "\"stem\" is neither"},
        {"leaky", "is not of the form"},
        {"data=a\nb", "is not of the form"},
        {"leaky=mesh", "n.cfg:10: after --set leaky=mesh, "},
        {"maxpool=softpol", "does not end in a type of layer"},
        {"maxpool=softpool", "--set maxpool.antialiasing="},
        {"activation=mish", "layer 4, which is linear"},
        {"0.filters=auto", "needs a head"},
        {"classes=many filters=auto", "classes=many"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        assert_null(open_edited(CFG, cases[i][0]));
        assert_contains(test_error()->message, cases[i][1]);
        assert_contains(test_error()->message, "\n  fix: ");
    }
}

TEST(auto_follows_every_kind_of_head)
{
    static const char start[] = "[net]\nwidth=2\nheight=2\nchannels=3\n";
    static const struct {
        const char *layers;
        int width;
    } cases[] = {
        {"[conv]\nfilters=auto\n[yolo]\n", 25},
        {"[conv]\nfilters=auto # note\n[region]\nclasses=3\nnum=2\n", 16},
        {"[connected]\noutput=auto\n[detection]\nclasses=3\nnum=2\nside=2\nsqrt=1\n", 52},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const net *n = open_edited(test_format("%s%s", start, cases[i].layers), "");
        assert_ok(n);
        assert_int_equal(n->layers[0].shape.c, cases[i].width);
    }
}

/* The command of one line of the help, on the toy's files. False if it takes no cfg. */
static bool spell_command(const char **words, char *usage)
{
    static const char *const operands[][2] = {
        {"CFG", "n.cfg"},
        {"WEIGHTS", "w.weights"},
        {"WEIGHTS...", "w.weights"},
        {"N", "1"},
        {"DATA", "o.data"},
        {"NEW_WEIGHTS", "x.weights"},
        {"train|infer", "infer"},
        {"VIDEO", "a.mp4"},
    };
    if (!strstr(usage, "CFG") || strstr(usage, "yolo|coco")) return false;
    for (const char *word; (word = strsep(&usage, " ")) && *word != '['; words++) {
        *words = word;
        for (int i = 0; i < COUNT_OF(operands); i++)
            if (strcmp(word, operands[i][0]) == 0) *words = operands[i][1];
    }
    words[0] = "--set";
    words[1] = "stair=mish";
    return true;
}

TEST(every_command_that_reads_a_cfg_takes_set)
{
    toy_write_model(1);
    toy_write_set();
    char *help = strstr(DARKNET("--help").out, "commands:\n");
    int tried = 0;
    for (char *line; (line = strsep(&help, "\n")) && *line;) {
        const char *words[16] = {0};
        if (strspn(line, " ") != 2 || !spell_command(words, line + 2)) continue;
        program_result r = test_darknet((program_setting){.folder = test_folder()}, words);
        if (r.status != 1 || !strstr(r.err, "--set stair=mish: matches nothing"))
            test_fail("darknet %s %s: %s", words[0], words[1], r.err);
        tried++;
    }
    assert_true(tried > 20);
    assert_refused(DARKNET("keys", "--set", "batch=2"), "reads no cfg");
}

TEST(the_written_cfg_is_plain_and_gives_the_same_network)
{
    const char *cfg =
        test_write("n.cfg", test_format("%s[route]\nlayers=body.first , -8 #x\n", CFG));
    const char *out = test_path("out.cfg");
    program_result r = succeeded(DARKNET("summary", cfg, "--set", "classes=3", "--set",
                                         "filters=auto", "--set", "leaky=mish", "--cfg-out", out));
    assert_string_equal(r.err, "");
    const char *text = test_read(out, NULL);
    assert_contains(text, "channels=3\nbatch=4\n\n# 0\n[convolutional]\n");
    assert_contains(text, "filters=16\nactivation=linear\n");
    assert_contains(text, "[route]\nlayers=0,-8\n");
    assert_string_equal(succeeded(DARKNET("summary", out, "--cfg-out", test_path("again.cfg"))).out,
                        r.out);
    assert_string_equal(test_read(test_path("again.cfg"), NULL), text);

    assert_refused(DARKNET("summary", out, "--cfg-out", out), "the cfg that is read");
    assert_refused(DARKNET("summary", out, "--cfg-out", test_path("a.weights")),
                   "no name for a cfg");
    assert_refused(DARKNET("summary", out, "--cfg-out", test_write("train.txt", "a.jpg\n")),
                   "no name for a cfg");
}

TEST(what_darknet_lacks_is_listed)
{
    static const char *const cases[][2] = {
        {"[softpool]\n[softpool]\n", "[softpool], in layers 1 2\n"},
        {"[upsample]\nmode=bilinear\n", "[upsample] mode, in layer 1"},
        {"[route]\nlayers=-1,image\n", "[route] layers"},
        {"[route]\nlayers=-1\ncount=1\n", "[route] count"},
        {"[connected]\nactivation=mish\n", "[connected] activation"},
        {"[maxpool]\nstride=2\n[shortcut]\nfrom=0\n", "[shortcut] from, in layer 2"},
        {"[shortcut]\nfrom=0\nweights_type=per_channel\n", "[shortcut] weights_type"},
        {"[upsample]\nmode=nearest\n[shortcut]\nfrom=-1\nactivation=mish\nbeta=1.0\n", NULL},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *cfg = test_write(
            "n.cfg", test_format("[net]\nwidth=4\nheight=4\nchannels=3\n[conv]\n%s", cases[i][0]));
        program_result r = succeeded(DARKNET("summary", cfg, "--cfg-out", test_path("out.cfg")));
        if (cases[i][1])
            assert_contains(r.err, cases[i][1]);
        else
            assert_string_equal(r.err, "");
    }
}
