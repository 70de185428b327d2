/* Reading cfgs: harmless variations change nothing, and faults are named with their line and fix.
 */
#include "support/network.h"

#include <stdlib.h>
#include <string.h>

#define CONV(keys) "[convolutional]\nsize=1\n" keys "\n"
#define HEAD(mask)                                                                                 \
    CONV("filters=21\nactivation=linear") "[yolo]\nmask=" mask "\nclasses=2\n" ANCHORS
#define ANCHORS "num=6\nanchors=4,4, 6,8, 8,6, 12,12, 16,24, 24,16\n"

/* clang-format off */
static const char clean[] =
    "[net]\nbatch=8\nsubdivisions=1\nwidth=64\nheight=64\nchannels=3\n"
    "learning_rate=0.002\nmax_batches=1200\npolicy=steps\nsteps=900,1100\nscales=.1,.1\n"
    CONV("filters=8\nstride=16\nbatch_normalize=1\nactivation=leaky")
    "[maxpool]\nsize=2\nstride=2\n"
    HEAD("3,4,5")
    "[route]\nlayers=-3\n"
    "[upsample]\nstride=2\n"
    "[route]\nlayers=-1,0\n"
    "[shortcut]\nfrom=-2\n"
    HEAD("0,1,2");
/* clang-format on */

static char *replaced(const char *text, const char *old, const char *new)
{
    const char *at = strstr(text, old);
    assert_non_null(at);
    return test_format("%.*s%s%s", (int)(at - text), text, new, at + strlen(old));
}

static const char *place_of(const char *text, const char *part)
{
    const char *at = strstr(text, part);
    assert_non_null(at);
    int line = 1;
    for (const char *c = text; c < at; c++) line += *c == '\n';
    return test_format("n.cfg:%d", line);
}

static net *open_text(const char *text)
{
    return network_open(test_write("n.cfg", text));
}

static const char *refusal(const char *path)
{
    net *n = net_open(path, test_error());
    net_close(n);
    if (n) test_fail("%s was accepted", path);
    assert_contains(test_error()->message, "\n  fix: ");
    return test_error()->message;
}

static floats outputs_of(const char *text)
{
    net *n = network_load(test_device(), test_write("n.cfg", text), NULL);
    plan_request request = network_request(n, DTYPE_F32, false);
    request.taps = &(int){n->layer_count - 1};
    request.tap_count = 1;
    plan *p = network_plan(n, &request);
    network_feed_randomly(p, &request);
    network_run(p);
    return network_tap(p, 0, request.batch);
}

static void assert_same_as_clean(const char *text)
{
    assert_near(floats_largest_difference(outputs_of(text), outputs_of(clean)), 0, 0);
}

DEVICE_TEST(harmless_variations_change_nothing, CPU_ONLY)
{
    static const char *const edits[][2] = {
        {"[net]", "\xEF\xBB\xBF[net]"},
        {"width=64\nheight=64\n", "width = 64 \t\r\nheight=64\r\n"},
        {"width=64", "width=64 # px"},
        {"[upsample]", "[upsample] # neck"},
        {"layers=-1,0", "layers=-1,0 # P4, P5"},
        {"[convolutional]", "[Convolutional]"},
        {"max_batches=1200", "max_batches=1200\nmax_batches=1200"},
        {"channels=3", "channels=3\nmosaic=1"},
    };
    for (int i = 0; i < COUNT_OF(edits); i++) {
        assert_same_as_clean(replaced(clean, edits[i][0], edits[i][1]));
        assert_string_equal(test_warnings(), "");
    }
}

DEVICE_TEST(a_comment_after_an_activation_is_a_warning, CPU_ONLY)
{
    assert_same_as_clean(replaced(clean, "activation=leaky", "activation=leaky # was mish"));
    assert_contains(test_warnings(), place_of(clean, "activation=leaky"));
    assert_contains(test_warnings(), "activation=relu");
}

DEVICE_TEST(anchors_that_darknet_would_misread_are_used_as_meant_with_a_warning, CPU_ONLY)
{
    assert_same_as_clean(replaced(clean, "4,4, 6,8", "4,4  6,8"));
    assert_contains(test_warnings(), "lacks a comma");
    assert_same_as_clean(replaced(clean, "num=6", "num=4"));
    assert_contains(test_warnings(), "write num=6");
}

TEST(a_key_like_no_other_is_a_warning)
{
    open_text(replaced(clean, "batch=8", "max_epochs=3\nbatch=8"));
    assert_contains(test_warnings(), "n.cfg:2");
    assert_contains(test_warnings(), "max_epochs");
}

TEST(the_first_of_two_values_wins_with_a_warning)
{
    net *n = open_text(replaced(clean, "max_batches=1200", "max_batches=3\nmax_batches=6"));
    assert_int_equal(n->settings.max_batches, 3);
    assert_contains(test_warnings(), "n.cfg:9");
    assert_contains(test_warnings(), "line 8");
}

TEST(the_batch_becomes_a_multiple_of_subdivisions_with_a_warning)
{
    assert_int_equal(open_text(replaced(clean, "subdivisions=1", "subdivisions=3"))->settings.batch,
                     6);
    assert_contains(test_warnings(), "6");
    assert_int_equal(
        open_text(replaced(clean, "subdivisions=1", "subdivisions=16"))->settings.batch, 16);
    assert_contains(test_warnings(), "16");
}

typedef struct {
    const char *old, *new; /* the message must give the line of `new` */
    const char *mentions[3];
} fault;

static const fault faults[] = {
    {"batch_normalize=1", "Batch_Normalize=1", {"batch_normalize"}},
    {"batch_normalize=1", "batch_normalise=1", {"batch_normalize"}},
    {"learning_rate", "learning_rat", {"learning_rate"}},
    {"activation=leaky", "activation=leakey", {"leaky"}},
    {"[upsample]", "[upsampel]", {"[upsample]"}},
    {"[upsample]", "[lstm]", {"not a supported layer", "maxpool"}},
    {"filters=21", "filters=255", {"filters=21"}},
    {"width=64", "width=80", {"64", "96"}},
    {"layers=-1,0", "layers=-1,61", {"61", "0 to 5"}},
    {"layers=-1,0", "layers=-1,-30", {"-30", "0 to 5"}},
    {"from=-2", "from=-20", {"-20", "0 to 6"}},
    {"mask=3,4,5", "mask=3,4,6", {"anchor"}},
    {"steps=900,1100", "steps=900,1000,1100", {"3 steps", "2 scales"}},
    {"learning_rate=0.002", "learning_rate=0,002", {"0.002"}},
    {"filters=8", "filters=0", {"filters"}},
    {"stride=16", "stride=99999999999", {"stride"}},
    {"[maxpool]", "[maxpool", {"brackets"}},
};

TEST(faults_are_named_with_line_and_fix)
{
    for (int i = 0; i < COUNT_OF(faults); i++) {
        if (!test_case(i)) continue;
        const fault *f = &faults[i];
        test_case_describe("%s", f->new);
        const char *message = refusal(test_write("n.cfg", replaced(clean, f->old, f->new)));
        const char *place = place_of(clean, f->old),
                   *line = test_format("line %s", strchr(place, ':') + 1);
        if (!strstr(message, place) && !strstr(message, line))
            test_case_fail("no %s in %s", place, message);
        for (const char *const *m = f->mentions; *m; m++)
            if (!strstr(message, *m)) test_case_fail("no \"%s\" in %s", *m, message);
    }
}

TEST(heads_must_agree_on_the_classes)
{
    char *text = replaced(replaced(clean, "filters=21", "filters=255"), "classes=2", "classes=80");
    const char *message = refusal(test_write("n.cfg", text));
    assert_contains(message, place_of(text, "classes=2"));
    assert_contains(message, test_format("line %s", strchr(place_of(text, "classes=80"), ':') + 1));
}

TEST(a_web_page_and_an_empty_file_are_refused)
{
    assert_contains(refusal(test_write("n.cfg", "<!DOCTYPE html>\n<html>\n")), "HTML");
    assert_contains(refusal(test_write("n.cfg", "")), "empty");
}

/* Lines are dropped and values swapped for hostile ones. The result may be valid. */
TEST(a_damaged_cfg_is_read_or_refused_but_never_crashes)
{
    static const char *const values[] = {"", "0", "-1", "2147483647", "1e9", "nan", "1,2,3", "x"};
    for (const char *line = clean, *end; (end = strchr(line, '\n')); line = end + 1) {
        int kept = (int)(line - clean), key = (int)strcspn(line, "=\n");
        for (int i = 0; i <= COUNT_OF(values); i++) {
            const char *edit =
                i < COUNT_OF(values) ? test_format("%.*s=%s", key, line, values[i]) : "";
            net *n = net_open(test_write("n.cfg", test_format("%.*s%s%s", kept, clean, edit, end)),
                              test_error());
            net_close(n);
            if (n) continue;
            assert_contains(test_error()->message, "n.cfg:");
            assert_contains(test_error()->message, "\n  fix: ");
        }
    }
}
