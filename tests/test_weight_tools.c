/* The commands that make one weights file from others, judged by what the networks then compute. */
#include "support/toy_detector.h"

#include "base/random.h"
#include "tasks/forward.h"
#include "tasks/model.h"

#include <string.h>

#define RUN(...) TOY_RUN(NULL, __VA_ARGS__)

enum { SIDE = 6, INPUTS = 3 * SIDE * SIDE, OUTPUTS = 5, HEADER_WORDS = 5 };
enum { FIRST = 4 * (1 + 27), SECOND = 6 * (1 + 2), THIRD = OUTPUTS * (1 + 96) }; /* without norms */

/* A bit of `norms` for each layer. Returns the floats in its weights file. */
static int write_cfg(const char *name, int norms)
{
    test_write(
        name,
        test_format("[net]\nwidth=6\nheight=6\nchannels=3\n"
                    "[convolutional]\nfilters=4\nsize=3\nbatch_normalize=%d\nactivation=leaky\n"
                    "[convolutional]\nfilters=6\ngroups=2\nbatch_normalize=%d\nactivation=leaky\n"
                    "[connected]\noutput=5\nbatch_normalize=%d\nactivation=linear\n",
                    norms & 1, norms >> 1 & 1, norms >> 2));
    return FIRST + SECOND + THIRD +
           3 * (4 * (norms & 1) + 6 * (norms >> 1 & 1) + OUTPUTS * (norms >> 2));
}

/* Returns the floats after the header. They are positive, so that any may be a variance. */
static const float *write_weights(const char *name, int floats, uint64_t seed)
{
    float *words = test_alloc((size_t)floats + HEADER_WORDS, sizeof *words);
    memcpy(words, (const int32_t[HEADER_WORDS]){0, 2, 5, (int32_t)seed * 64},
           HEADER_WORDS * sizeof *words);
    random_stream random = random_start(seed, 0);
    for (int i = 0; i < floats; i++) words[HEADER_WORDS + i] = random_between(&random, 0.05f, 0.6f);
    test_write_bytes(name, words, ((size_t)floats + HEADER_WORDS) * sizeof *words);
    return words + HEADER_WORDS;
}

static const float *compute(const char *cfg, const char *weights, const float *input)
{
    model m = {.net = net_open(test_path(cfg), test_error())};
    assert_ok(m.net && model_load(&m, test_path(weights), "cpu", NULL, test_error()));
    forward *f = forward_open(m.net, m.type, 1, test_error());
    assert_ok(f);
    memcpy(forward_input(f, 0).data, input, INPUTS * sizeof *input);
    assert_ok(forward_run(f, test_error()));
    float *outputs =
        memcpy(test_alloc(OUTPUTS, sizeof *outputs), forward_output(f), OUTPUTS * sizeof *outputs);
    forward_close(f);
    model_close(&m);
    return outputs;
}

static void succeeds(program_result run)
{
    if (run.status != 0) test_fail("status %d: %s", run.status, run.err);
}

static const char *stops(program_result run)
{
    assert_int_equal(run.status, 1);
    return run.err;
}

/* The new file, with `new_norms`, must make of `input` what the old one makes of `old_input`. */
static void check_tool(const char *tool, int norms, int new_norms, const float *old_input,
                       const float *input)
{
    write_weights("old.weights", write_cfg("old.cfg", norms), 1);
    write_cfg("new.cfg", new_norms);
    succeeds(RUN(tool, "old.cfg", "old.weights", "new.weights", "--replace"));
    const float *expected = compute("old.cfg", "old.weights", old_input);
    const float *got = compute("new.cfg", "new.weights", input);
    for (int i = 0; i < OUTPUTS; i++) assert_near(got[i], expected[i], 3e-6 * fabsf(expected[i]));
}

TEST(each_conversion_keeps_what_the_network_computes)
{
    float input[INPUTS], swapped[INPUTS], centred[INPUTS];
    random_stream random = random_start(7, 0);
    for (int i = 0; i < INPUTS; i++) {
        input[i] = random_between(&random, 0.4f, 1);
        swapped[(2 - i / (SIDE * SIDE)) * SIDE * SIDE + i % (SIDE * SIDE)] = input[i];
        centred[i] = 2 * input[i] - 1;
    }
    for (int norms = 2; norms <= 5; norms += 3) {
        check_tool("denormalize", norms, 0, input, input);
        check_tool("reset", norms, norms, input, input);
        check_tool("normalize", norms, 7, input, input);
        check_tool("rgbgr", norms, norms, swapped, input);
        check_tool("rescale", norms, norms, centred, input);
    }
}

TEST(reset_leaves_batch_norm_with_nothing_to_do)
{
    write_weights("w.weights", write_cfg("n.cfg", 1), 1);
    succeeds(RUN("reset", "n.cfg", "w.weights", "new.weights"));
    const float *rows = (const float *)test_read(test_path("new.weights"), NULL) + HEADER_WORDS;
    for (int i = 4; i < 16; i++) assert_near(rows[i], i / 4 == NORM_MEAN ? 0 : 1, 2e-5);
}

TEST(a_backbone_is_the_start_of_the_file_with_nothing_seen)
{
    const float *floats = write_weights("w.weights", write_cfg("n.cfg", 0), 1);
    succeeds(RUN("partial", "n.cfg", "w.weights", "n.conv.2", "2"));
    succeeds(RUN("partial", "n.cfg", "n.conv.2", "n.conv.1", "1"));
    size_t size = 0;
    const int32_t *words = (const int32_t *)test_read(test_path("n.conv.1"), &size);
    assert_int_equal(size, (HEADER_WORDS + FIRST) * sizeof *words);
    assert_memory_equal(words, ((const int32_t[HEADER_WORDS]){0, 2, 5}),
                        HEADER_WORDS * sizeof *words);
    assert_memory_equal(words + HEADER_WORDS, floats, FIRST * sizeof *floats);
    assert_contains(stops(RUN("partial", "n.cfg", "n.conv.1", "x", "2")), "just before layer 1");
    assert_contains(stops(RUN("partial", "n.cfg", "w.weights", "x", "4")), "from 1 to 3");
}

TEST(an_average_has_the_mean_of_every_value_and_the_first_files_age)
{
    int count = write_cfg("n.cfg", 7);
    const float *a = write_weights("a.weights", count, 1),
                *b = write_weights("b.weights", count, 2),
                *c = write_weights("c.weights", count, 3);
    succeeds(RUN("average", "n.cfg", "mean.weights", "a.weights", "b.weights", "c.weights"));
    const char *bytes = test_read(test_path("mean.weights"), NULL);
    assert_int_equal(((const int32_t *)bytes)[3], 64);
    for (int i = 0; i < count; i++)
        assert_near(((const float *)bytes)[HEADER_WORDS + i], (a[i] + b[i] + c[i]) / 3, 2e-7);
}

TEST(no_slip_replaces_a_trained_model)
{
    int count = write_cfg("n.cfg", 1);
    const float *a = write_weights("a.weights", count, 1);
    write_weights("b.weights", count, 2);
    assert_contains(stops(RUN("rgbgr", "n.cfg", "a.weights", "./a.weights", "--replace")),
                    "is an input");
    assert_contains(stops(RUN("average", "n.cfg", "a.weights", "b.weights", "b.weights")),
                    "--replace");
    succeeds(RUN("partial", "n.cfg", "a.weights", "cut", "1"));
    assert_contains(stops(RUN("partial", "n.cfg", "cut", "a.weights", "1")), "--replace");
    assert_memory_equal((const float *)test_read(test_path("a.weights"), NULL) + HEADER_WORDS, a,
                        (size_t)count * sizeof *a);
    for (int again = 0; again < 2; again++) {
        succeeds(RUN("partial", "n.cfg", again ? "a.weights" : "b.weights", "cut", "1"));
        succeeds(RUN("average", "n.cfg", "mean.weights", "a.weights", "b.weights"));
    }
}
