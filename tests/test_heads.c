/* The heads' outputs, deltas and costs against the oracle, and their cfg errors. */
#include "support/head_trial.h"
#include "support/storage.h"

#include "math/region_loss.h"

enum { IMAGES = 4, GROUP = 2 };

typedef struct {
    head_case head;
    size_t floats; /* in an image */
    float *inputs;
    labelled_box *truths;
    int max_boxes, counts[IMAGES];
    uint64_t seen;
} loss_case;

/* Many share a cell with the one before, and some their class or their size too. */
static void draw_truths(labelled_box *truths, int count, random_stream *r, const head_case *h)
{
    for (int t = 0; t < count; t++) {
        const int *anchor = h->anchors[random_below(r, h->num)];
        box b = {
            random_between(r, 0.001f, 0.999f), random_between(r, 0.001f, 0.999f),
            fminf(random_between(r, 0.5f, 1.6f) * anchor[0] / h->columns,
                  random_between(r, 0.8f, 1)),
            fminf(random_between(r, 0.5f, 1.6f) * anchor[1] / h->rows, random_between(r, 0.8f, 1))};
        truths[t] = (labelled_box){b, random_below(r, h->classes)};
        if (t == 0 || random_below(r, 2)) continue;
        if (random_below(r, 2)) truths[t].class_id = truths[t - 1].class_id;
        if (random_below(r, 2)) truths[t].bounds = truths[t - 1].bounds;
        truths[t].bounds.x = truths[t - 1].bounds.x;
        truths[t].bounds.y = truths[t - 1].bounds.y;
    }
}

/* Image 0 fills its row of truths, and image 1 has none. Every tenth case is large and crowded. */
static loss_case draw_case(const char *section, int number)
{
    random_stream r = random_start((uint64_t)section[0], (uint64_t)number);
    bool large = number % 10 == 9;
    int columns = large ? 27 : 1 + random_below(&r, 11),
        rows = large ? 22 : 1 + random_below(&r, 9);
    loss_case c = {.head = head_trial_draw(&r, section, columns, rows)};
    while (large && c.head.slots > 5) c.head = head_trial_draw(&r, section, columns, rows);
    c.max_boxes = large ? 300 : 1 + random_below(&r, 40);
    c.seen = RANDOM_PICK(&r, uint64_t, 0, REGION_WARM_UP_IMAGES - IMAGES, 1000000);
    c.floats = (size_t)head_channels(&c.head) * rows * columns;
    c.inputs = test_alloc(IMAGES * c.floats, sizeof *c.inputs);
    c.truths = test_alloc((size_t)IMAGES * c.max_boxes, sizeof *c.truths);
    for (int i = 0; i < IMAGES; i++) {
        head_trial_fill(c.inputs + i * c.floats, &r, &c.head, 0);
        c.counts[i] = i == 0 ? c.max_boxes : i == 1 ? 0 : random_below(&r, c.max_boxes + 1);
        labelled_box *row = c.truths + (size_t)i * c.max_boxes;
        draw_truths(row, c.max_boxes, &r, &c.head); /* those past the end must be ignored */
        if (c.counts[i] < c.max_boxes) row[c.counts[i]].bounds.w = 0;
    }
    return c;
}

static plan *run_case(net *n, const loss_case *c, bool training)
{
    static const int head_layer = 0;
    plan_request request = {
        training,       test_type(),  c->head.columns,      c->head.rows,        IMAGES,
        IMAGES / GROUP, c->max_boxes, .planar_input = true, .taps = &head_layer, .tap_count = 1};
    plan *p = plan_open(n, &request, test_error());
    assert_ok(p);
    const plan_ports *ports = plan_get_ports(p);
    memcpy(plan_feed(p, ports->input), c->inputs, IMAGES * c->floats * sizeof(float));
    if (training) {
        memcpy(plan_feed(p, ports->truth), c->truths,
               (size_t)IMAGES * c->max_boxes * sizeof *c->truths);
        n->seen = c->seen;
        plan_set_step(p, 1, 0, 0);
    }
    assert_ok(plan_submit(p, test_error()) && plan_collect(p, test_error()));
    return p;
}

/* A box's deltas are sums and differences of large terms, so their error goes with the largest. */
static void compare(const char *what, const float *got, const double *expected, double factor,
                    size_t count, dtype stored)
{
    double largest = 0;
    for (size_t i = 0; i < count; i++) largest = fmax(largest, fabs(factor * expected[i]));
    for (size_t i = 0; i < count; i++) {
        double want = factor * expected[i];
        if (fabs(got[i] - want) <= storage_rounding(stored) * fabs(want) + 5e-5 * largest) continue;
        test_case_fail("%s %zu is %.9g, not %.9g", what, i, got[i], want);
        return;
    }
}

static void compare_sum(const char *what, double got, double expected)
{
    if (!(fabs(got - expected) <= 1e-4 * expected))
        test_case_fail("%s is %.9g, not %.9g", what, got, expected);
}

static double group_cost(const head_case *h, const head_sums sums[GROUP])
{
    double boxes = 0, classes = 0, shortfall = 0, count = 0;
    for (int i = 0; i < GROUP; i++) {
        boxes += sums[i].box_squares;
        classes += sums[i].class_squares;
        shortfall += sums[i].shortfall;
        count += sums[i].count;
    }
    if (!h->show_details || strcmp(h->iou_loss, "mse") == 0) return boxes + classes;
    return h->obj_normalizer * classes + (count > 0 ? h->iou_normalizer * shortfall / count : 0);
}

static const float *tap_of(const plan *p)
{
    return plan_result(p, plan_get_ports(p)->taps[0]);
}

static void check_case(const loss_case *c)
{
    const head_case *h = &c->head;
    net *n = head_trial_open(h, head_trial_text(h));
    plan *forward = run_case(n, c, false), *step = run_case(n, c, true),
         *again = run_case(n, c, true);
    const loss_report *reports = plan_result(step, plan_get_ports(step)->heads[0].report);
    double *outputs = test_alloc(c->floats, sizeof *outputs),
           *deltas = test_alloc(c->floats, sizeof *deltas);
    double cost = 0;
    head_sums sums[IMAGES];
    for (int i = 0; i < IMAGES; i++) {
        head_outputs(outputs, h, c->inputs + i * c->floats);
        compare("output", tap_of(forward) + i * c->floats, outputs, 1, c->floats, DTYPE_F32);
        bool warming_up = c->seen + (uint64_t)(i / GROUP + 1) * GROUP < REGION_WARM_UP_IMAGES;
        memset(deltas, 0, c->floats * sizeof *deltas);
        sums[i] = head_deltas(deltas, h, outputs, c->truths + (size_t)i * c->max_boxes,
                              c->counts[i], warming_up);
        compare("gradient", tap_of(step) + i * c->floats, deltas, -h->delta_normalizer, c->floats,
                test_type());
        compare_sum("count", reports[i].count, sums[i].count);
        compare_sum("the sum of IoU", reports[i].iou + 1, sums[i].iou + 1);
        compare_sum("the sum of squares", reports[i].squares,
                    sums[i].box_squares + sums[i].class_squares);
        if (i % GROUP == GROUP - 1) cost += group_cost(h, &sums[i + 1 - GROUP]);
    }
    compare_sum("the loss", plan_loss(step), cost / IMAGES);
    if (plan_loss(again) != plan_loss(step) ||
        memcmp((const void *)tap_of(again), (const void *)tap_of(step),
               IMAGES * c->floats * sizeof(float)) != 0)
        test_case_fail("a second run differs");
    plan_close(forward);
    plan_close(step);
    plan_close(again);
    net_close(n);
}

static void check_cases(const char *section, int count)
{
    for (int number = 0; number < (test_get_options()->quick ? 10 : count); number++) {
        if (!test_case(number)) continue;
        loss_case c = draw_case(section, number);
        test_case_describe("%dx%d, %d classes, %d anchors, %s", c.head.columns, c.head.rows,
                           c.head.classes, c.head.slots, c.head.iou_loss);
        test_case_note("%s", head_trial_text(&c.head));
        check_case(&c);
    }
}

DEVICE_TEST(yolo_matches_the_oracle, EVERY_TYPE)
{
    check_cases("yolo", 100);
}

DEVICE_TEST(gaussian_yolo_matches_the_oracle, EVERY_TYPE)
{
    check_cases("Gaussian_yolo", 40);
}

DEVICE_TEST(region_matches_the_oracle, EVERY_TYPE)
{
    check_cases("region", 30);
}

DEVICE_TEST(an_input_that_is_not_finite_shows_in_the_loss, EVERY_TYPE)
{
    loss_case c = draw_case("yolo", 0);
    for (int channel = 0; channel < head_channels(&c.head); channel++)
        c.inputs[c.floats + (size_t)channel * c.head.rows * c.head.columns] = NAN;
    net *n = head_trial_open(&c.head, head_trial_text(&c.head));
    plan *p = run_case(n, &c, true);
    assert_true(isnan(plan_loss(p)));
    plan_close(p);
    net_close(n);
}

/* The layers start on line 5. */
static const char *refusal(const char *layers)
{
    const char *cfg = test_format("[net]\nwidth=32\nheight=32\nchannels=3\n%s", layers);
    assert_null(net_open(test_write("n.cfg", cfg), test_error()));
    return test_error()->message;
}

#define CONV(filters) "[conv]\nfilters=" #filters "\n"
#define YOLO(classes) "[yolo]\nclasses=" #classes "\nnum=3\nmask=0,1,2\nanchors=1,2,3,4,5,6\n"
#define ROUTE "[route]\nlayers=0\n"

TEST(wrong_filters_are_listed_for_every_head)
{
    const char *message = refusal(CONV(255) YOLO(2) ROUTE CONV(21) YOLO(2) ROUTE CONV(18) YOLO(2));
    assert_contains(message, "n.cfg:7:");
    assert_contains(message, "filters=21 on line 6, which is (2+5)x3");
    assert_contains(message, "filters=21 on line 24");
    assert_null(strstr(message, "line 15"));
}

TEST(heads_must_agree_on_the_classes)
{
    const char *message = refusal(CONV(21) YOLO(2) ROUTE CONV(255) YOLO(80));
    assert_contains(message, "n.cfg:17:");
    assert_contains(message, "classes=2 (line 8)");
}

TEST(heads_must_agree_on_the_map)
{
    const char *layers =
        test_format(CONV(21) YOLO(2) "map=%s\n" ROUTE YOLO(2), test_write("ids.txt", "1\n0\n"));
    assert_contains(refusal(layers), "another map");
}

TEST(every_mask_entry_needs_an_anchor)
{
    assert_contains(refusal(CONV(21) "[yolo]\nclasses=2\nnum=3\nmask=3,4,5\nanchors=1,2,3,4,5,6\n"),
                    "n.cfg:10: [yolo] anchor 3 has no pair");
    assert_contains(refusal(CONV(21) "[yolo]\nclasses=2\nnum=3\nmask=0,1,2\nanchors=1,2\n"),
                    "n.cfg:10: [yolo] anchor 1 has no pair");
}

TEST(unsound_options_are_refused)
{
    assert_contains(refusal(CONV(21) YOLO(2) "counters_per_class=1,2,3\n"),
                    "3 numbers, for 2 classes");
    assert_contains(refusal(CONV(21) YOLO(2) "iou_loss=cio\n"), "write iou_loss=ciou");
    assert_contains(refusal(CONV(21) YOLO(2) "map=ids.txt\n"), "ids.txt: cannot");
    assert_contains(refusal(CONV(7) "[region]\nclasses=2\ntree=9k.tree\n"), "9k.tree: cannot");
}
