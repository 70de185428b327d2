/* Decoding and suppression. Greedy suppression has one result with these two properties: no
 * survivor yields to a stronger survivor, and every other candidate does. Checking them, rather
 * than a list, leaves room for a comparison that rounding could tip either way. */
#include "support/head_trial.h"

#include "tasks/detect.h"

enum { IMAGES = 3, HEADS = 2 };
static const double SLACK = 1e-5;

typedef struct {
    head_case heads[HEADS]; /* on the same input, with other anchors */
    size_t floats;          /* in an image */
    int slots;              /* in an image, for each head */
    float *inputs, overlap;
    decode_request requests[IMAGES];
} suppress_case;

typedef struct {
    suppress_report reports[IMAGES];
    detection *list;
} findings;

/* Every third case has many equal scores. In every eighth, thousands of slots pass. */
static suppress_case draw_case(int number)
{
    random_stream r = random_start(1, (uint64_t)number);
    const char *section = RANDOM_PICK(&r, const char *, "yolo", "yolo", "Gaussian_yolo", "region");
    bool large = number % 8 == 7;
    if (large) section = "yolo";
    int columns = large ? 23 : 1 + random_below(&r, 9), rows = large ? 19 : 1 + random_below(&r, 7);
    head_case h = head_trial_draw(&r, section, columns, rows);
    while (large ? h.slots != 3 || h.classes > 2 : h.slots > 5 && h.classes > 2)
        h = head_trial_draw(&r, section, columns, rows);
    suppress_case c = {{h, h},
                       (size_t)head_channels(&h) * rows * columns,
                       rows * columns * h.slots,
                       .overlap = RANDOM_PICK(&r, float, 0.11f, 0.45f, 0.45f, 0.77f)};
    c.heads[0].nms_kind = "default"; /* only the last head's counts */
    for (int i = 0; i < h.num; i++) c.heads[1].anchors[i][0]++;
    c.inputs = test_alloc(IMAGES * c.floats, sizeof *c.inputs);
    for (int i = 0; i < IMAGES; i++) {
        head_trial_fill(c.inputs + i * c.floats, &r, &h, number % 3 == 1 ? 0.25f : 0);
        float threshold = i == 0 ? 0 : RANDOM_PICK(&r, float, 0.005f, 0.24f, 0.6f, INFINITY);
        c.requests[i] = i == 1 ? (decode_request){threshold, 0, 0.2f, 1, 0.6f}
                               : (decode_request){threshold, 0, 0, 1, 1};
    }
    return c;
}

/* The list is followed by a record that must stay as it was. */
static findings find(const suppress_case *c, size_t capacity)
{
    const head_case *h = c->heads;
    net *n = head_trial_open(h, test_format("[activation]\n%s[route]\nlayers=0\n%s",
                                            head_trial_text(&h[0]), head_trial_text(&h[1])));
    detect_ports ports = {0};
    plan_request request = {.type = test_type(),
                            h->columns,
                            h->rows,
                            IMAGES,
                            .planar_input = true,
                            .extend = detect_extend,
                            .context = &ports};
    plan *p = plan_open(n, &request, test_error());
    assert_ok(p);
    size_t bytes = (capacity + 1) * sizeof(detection);
    findings found = {.list = memset(test_alloc(bytes, 1), 0xFF, bytes)};
    device *d = test_device();
    detection *on_device = test_device_memory(bytes);
    d->upload(d, on_device, found.list, bytes);
    memcpy(plan_feed(p, plan_get_ports(p)->input), c->inputs, IMAGES * c->floats * sizeof(float));
    memcpy(plan_feed(p, ports.decode), c->requests, sizeof c->requests);
    *(suppress_request *)plan_feed(p, ports.suppress) =
        (suppress_request){on_device, capacity, c->overlap};
    assert_ok(plan_submit(p, test_error()) && plan_collect(p, test_error()) &&
              device_read(d, found.list, on_device, bytes, test_error()));
    memcpy(found.reports, plan_result(p, ports.reports), sizeof found.reports);
    assert_int_equal(found.list[capacity].slot, -1);
    plan_close(p);
    net_close(n);
    return found;
}

static size_t most_detections(const suppress_case *c)
{
    return (size_t)IMAGES * HEADS * c->slots * c->heads->classes;
}

typedef struct {
    real_box bounds;
    double score;
    bool must_pass, may_pass, survives;
} candidate;

static void list_candidates(candidate *all, const suppress_case *c, const double *outputs,
                            decode_request request, int class_id)
{
    for (int i = 0; i < HEADS * c->slots; i++) {
        const head_case *h = &c->heads[i / c->slots];
        int cell = i % c->slots / h->slots, slot = i % h->slots;
        real_box b = head_box(h, outputs, cell, slot);
        double score = head_score(h, outputs, cell, slot, class_id);
        all[i] =
            (candidate){{(b.x - request.left) / request.width, (b.y - request.top) / request.height,
                         b.w / request.width, b.h / request.height},
                        score,
                        .must_pass = score > request.threshold * (1 + SLACK),
                        .may_pass = score > request.threshold * (1 - SLACK)};
    }
}

static double overlap_of(const head_case *h, real_box a, real_box b)
{
    double iou = real_overlap("iou", a, b);
    if (iou == 0 || (strcmp(h->nms_kind, "greedynms") != 0 && strcmp(h->nms_kind, "diounms") != 0))
        return iou;
    return iou - pow(real_separation(a, b), h->nms_kind[0] == 'g' ? 0.6 : h->beta_nms);
}

static bool is_close(double got, double expected)
{
    return fabs(got - expected) <= SLACK * fmax(1, fabs(expected));
}

static const char *check_survivors(const suppress_case *c, candidate *all, const detection *kept,
                                   int count)
{
    for (int i = 0; i < count; i++) {
        candidate *own = &all[kept[i].slot];
        box b = kept[i].bounds;
        if (!own->may_pass || own->survives) return "a survivor is no candidate, or is there twice";
        if (!is_close(kept[i].score, own->score) || !is_close(b.x, own->bounds.x) ||
            !is_close(b.y, own->bounds.y) || !is_close(b.w, own->bounds.w) ||
            !is_close(b.h, own->bounds.h))
            return "a survivor has the wrong score or box";
        own->survives = true;
        if (i > 0 && (kept[i].score != kept[i - 1].score ? kept[i].score > kept[i - 1].score
                                                         : kept[i].slot < kept[i - 1].slot))
            return "the survivors are out of order";
        for (int j = 0; j < i; j++)
            if (overlap_of(&c->heads[1], all[kept[j].slot].bounds, own->bounds) >
                c->overlap + SLACK)
                return "a box survives that should not";
    }
    return NULL;
}

static const char *check_the_rest(const suppress_case *c, const candidate *all,
                                  const detection *kept, int count)
{
    for (int slot = 0; slot < HEADS * c->slots; slot++) {
        const candidate *own = &all[slot];
        bool explained = own->survives || !own->must_pass;
        for (int i = 0; i < count && !explained; i++) {
            const candidate *other = &all[kept[i].slot];
            /* Only a [yolo] score is one product, and so ties in float whenever it does here. */
            bool tied = other->score == own->score && head_is(c->heads, "yolo");
            bool stronger = tied ? kept[i].slot < slot : other->score > own->score * (1 - SLACK);
            explained = stronger &&
                        overlap_of(&c->heads[1], other->bounds, own->bounds) > c->overlap - SLACK;
        }
        if (!explained) return "a box is missing";
    }
    return NULL;
}

static void check_image(const suppress_case *c, int index, const detection *list, int count)
{
    double *outputs = test_alloc(c->floats, sizeof *outputs);
    candidate *all = test_alloc((size_t)HEADS * c->slots, sizeof *all);
    head_outputs(outputs, c->heads, c->inputs + index * c->floats);
    for (int class_id = 0; class_id < c->heads->classes; class_id++) {
        int length = 0;
        while (length < count && list[length].class_id == class_id) length++;
        list_candidates(all, c, outputs, c->requests[index], class_id);
        const char *fault = check_survivors(c, all, list, length);
        if (!fault) fault = check_the_rest(c, all, list, length);
        if (fault) {
            test_case_fail("image %d, class %d: %s", index, class_id, fault);
            return;
        }
        list += length;
        count -= length;
    }
    if (count) test_case_fail("image %d: the classes are out of order", index);
}

DEVICE_TEST(keeps_exactly_the_greedy_survivors, EVERY_TYPE)
{
    for (int number = 0; number < (test_get_options()->quick ? 8 : 48); number++) {
        if (!test_case(number)) continue;
        suppress_case c = draw_case(number);
        const head_case *h = &c.heads[1];
        test_case_describe("[%s] %d slots, %d classes, %s", h->section, HEADS * c.slots, h->classes,
                           h->nms_kind);
        findings found = find(&c, most_detections(&c));
        const detection *list = found.list;
        for (int i = 0; i < IMAGES; list += found.reports[i++].count) {
            if (found.reports[i].not_finite) test_case_fail("image %d is said not to be finite", i);
            check_image(&c, i, list, found.reports[i].count);
        }
    }
}

DEVICE_TEST(a_short_list_still_gets_the_counts, EVERY_DEVICE)
{
    suppress_case c = draw_case(7);
    findings whole = find(&c, most_detections(&c)), cut = find(&c, 5);
    assert_true(whole.reports[0].count > 5);
    assert_memory_equal(cut.reports, whole.reports, sizeof whole.reports);
}

DEVICE_TEST(flags_the_images_that_are_not_finite, EVERY_TYPE)
{
    suppress_case c = draw_case(7);
    c.inputs[c.floats - 1] = INFINITY;
    c.inputs[2 * c.floats] = NAN;
    findings found = find(&c, most_detections(&c));
    for (int i = 0; i < IMAGES; i++) assert_int_equal(found.reports[i].not_finite, i != 1);
}
