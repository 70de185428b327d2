/* The public cfgs of ../shared/compat/cfg: each loads as Darknet lists it, trains and runs. */
#include "support/network.h"

#include "base/text.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FOLDER "compat/cfg"

enum { FILE_COLUMN, LAYERS_COLUMN = 4, OUTPUT_COLUMN, FLOATS_COLUMN = 7, COLUMNS };

static void split_row(char *columns[COLUMNS], char *line)
{
    for (int i = 0; i < COLUMNS; i++) columns[i] = strsep(&line, "\t");
}

static text_reader open_index(void)
{
    text_reader index;
    assert_ok(text_open(&index, test_arena(), test_shared(FOLDER "/index.tsv"), test_error()));
    assert_non_null(text_next_line(&index));
    return index;
}

static const char *replaced(const char *text, const char *from, const char *to)
{
    const char *at = strstr(text, from);
    return at ? test_format("%.*s%s%s", (int)(at - text), text, to, at + strlen(from)) : text;
}

/* darknet9000's own tree is not among the files. */
static const char *write_tree(void)
{
    enum { CLASSES = 9418, SIBLINGS = 6, LINE_SIZE = 16 };
    char *text = test_alloc(CLASSES, LINE_SIZE), *end = text;
    for (int c = 0; c < CLASSES; c++) end += sprintf(end, "n%d %d\n", c, c / SIBLINGS - 1);
    return test_write("9k.tree", text);
}

static const char *stock_text(const char *name)
{
    const char *text = test_read(test_shared(test_format(FOLDER "/%s", name)), NULL);
    return strstr(text, "9k.tree") ? replaced(text, "data/9k.tree", write_tree()) : text;
}

/* The section that puts a cfg out of scope, or NULL. */
static const char *unsupported_section(const char *text)
{
    static const char *const sections[] = {"\n[rnn]", "\n[gru]", "\n[crnn]", "\n[contrastive]"};
    for (int i = 0; i < COUNT_OF(sections); i++)
        if (strstr(text, sections[i])) return sections[i] + 1;
    return NULL;
}

static void check_listing(const net *n, char *const *columns)
{
    int last = n->layer_count - 1;
    while (strcmp(n->layers[last].type->name, "cost") == 0) last--;
    tensor out = n->layers[last].shape;
    const char *shape = strchr(columns[OUTPUT_COLUMN], 'x')
                            ? test_format("%dx%dx%d", out.w, out.h, out.c)
                            : test_format("%d", out.w * out.h * out.c);
    const char *ours = test_format("%d %s %zu", n->layer_count, shape, net_packed_floats(n));
    const char *listed = test_format("%s %s %s", columns[LAYERS_COLUMN], columns[OUTPUT_COLUMN],
                                     columns[FLOATS_COLUMN]);
    if (strcmp(ours, listed) != 0)
        test_case_fail("layers, output and floats are %s, not %s", ours, listed);
}

TEST(all_have_the_listed_shapes_or_are_refused_by_name)
{
    text_reader index = open_index();
    for (char *line, *columns[COLUMNS]; (line = text_next_line(&index));) {
        if (!test_case(index.line)) continue;
        split_row(columns, line);
        test_case_describe("%s", columns[FILE_COLUMN]);
        const char *text = stock_text(columns[FILE_COLUMN]), *section = unsupported_section(text);
        net *n = net_open(test_write("n.cfg", text), test_error());
        if (n)
            check_listing(n, columns);
        else if (!section || !strstr(test_error()->message, section))
            test_case_fail("%s", test_error()->message);
        net_close(n);
    }
}

/* At the smallest size that its layers take. The first of two equal keys counts. */
static net *open_shrunk(const char *text)
{
    int own = network_open(test_write("n.cfg", text))->settings.width;
    for (int side = MIN(own, 64); side < 512; side += 64) {
        const char *start = test_format(
            "[net]\nwidth=%d\nheight=%d\nbatch=2\nsubdivisions=1\ndecay=0\n", side, side);
        const char *path = test_write("n.cfg", replaced(text, "[net]", start));
        net *trial = net_open(path, test_error());
        net_close(trial);
        if (trial) return network_open(path);
    }
    test_fail("%s", test_error()->message);
}

static plan *open_fed_plan(net *n, bool training)
{
    int last = n->layer_count - 1;
    plan_request request = network_request(n, test_type(), training);
    request.taps = &last;
    while (strcmp(n->layers[last].type->name, "cost") == 0) last--;
    request.tap_count = !training;
    request.max_boxes = 1;
    plan *p = network_plan(n, &request);
    request.training &= !n->detector.classes;
    network_feed_randomly(p, &request);
    if (training && n->detector.classes)
        *(labelled_box *)plan_feed(p, plan_get_ports(p)->truth) =
            (labelled_box){{0.4f, 0.6f, 0.3f, 0.5f}, 0};
    return p;
}

static floats read_param(const net *n, const param *p)
{
    size_t bytes = tensor_span(p->shape);
    float *values = test_alloc(bytes, 1);
    const float *home = n->homes[HOME_VALUES];
    assert_ok(device_read(n->device, values, home + p->offset, bytes, test_error()));
    return (floats){values, bytes / sizeof *values};
}

/* The first kernel that is not frozen, which the gradient reaches last. */
static const param *deepest_trained_kernel(const net *n)
{
    int first = 0;
    for (int i = 0; i < n->layer_count; i++)
        if (n->layers[i].options.stopbackward || n->layers[i].options.train_only_bn) first = i + 1;
    const param *p = n->params.items;
    while (p->layer < first || p->kind != PARAM_KERNEL) p++;
    return p;
}

static void check_training(net *n)
{
    const param *kernel = deepest_trained_kernel(n);
    floats before = read_param(n, kernel);
    plan *p = open_fed_plan(n, true);
    assert_true(network_step(p, 1, 1e-4f) > 0);
    assert_int_equal(plan_first_bad_layer(p), -1);
    assert_true(floats_distance(before, read_param(n, kernel)) > 0);
}

static long listed_floats(const char *name)
{
    text_reader index = open_index();
    for (char *line, *columns[COLUMNS]; (line = text_next_line(&index));) {
        split_row(columns, line);
        if (strcmp(columns[FILE_COLUMN], name) == 0)
            return strtol(columns[FLOATS_COLUMN], NULL, 10);
    }
    test_fail("%s is not listed", name);
}

static void run_and_train(void)
{
    long count = listed_floats(test_name());
    if (count > 6500000) test_skip_unless_thorough();
    if (count > 1500000) test_skip_if_quick();
    const char *text = stock_text(test_name());
    if (unsupported_section(text)) test_skip("the cfg is refused by name");
    net *n = open_shrunk(text);
    assert_ok(net_load(n, test_device(), NULL, WEIGHTS_COMPLETE, 1, test_error()));
    plan *p = open_fed_plan(n, false);
    network_run(p);
    double largest = floats_largest(network_tap(p, 0, n->settings.batch));
    assert_true(isfinite(largest) && largest > 0);
    /* Last, as statistics from two values on a map of one pixel are no use to inference. */
    if (n->head_count) check_training(n);
}

/* A test for each cfg, so that the workers share them. */
__attribute__((constructor)) static void register_cfgs(void)
{
    arena memory = {0};
    text_reader index;
    if (text_open(&index, &memory, "../shared/" FOLDER "/index.tsv", &(error){0}) &&
        text_next_line(&index))
        for (char *line; (line = text_next_line(&index));)
            test_register(__FILE__, strsep(&line, "\t"), run_and_train, USUAL_TRAINING_TYPES);
    arena_free(&memory);
}
