#include "head_trial.h"

#include "storage.h"

static bool one_in(random_stream *r, int count)
{
    return random_below(r, count) == 0;
}

static void draw_anchors(head_case *h, random_stream *r)
{
    bool region = head_is(h, "region");
    h->slots = RANDOM_PICK(r, int, 1, 2, 3, 3, 3, 4, 5, HEAD_MAX_SLOTS);
    h->num = region ? h->slots : h->slots + random_below(r, 5);
    int first = random_below(r, h->num);
    for (int i = 0; i < h->slots; i++) h->mask[i] = region ? i : (first + i) % h->num;
    /* No two have the same area, so that no truth fits two of them equally well. */
    for (int i = 0; i < h->num; i++)
        for (bool repeated = true; repeated;) {
            h->anchors[i][0] = 1 + random_below(r, MAX(h->columns / 2, h->num + 1));
            h->anchors[i][1] = 1 + random_below(r, MAX(h->rows / 2, 4));
            repeated = false;
            for (int j = 0; j < i; j++)
                repeated |=
                    h->anchors[i][0] * h->anchors[i][1] == h->anchors[j][0] * h->anchors[j][1];
        }
}

static void draw_yolo(head_case *h, random_stream *r)
{
    bool gaussian = head_is(h, "Gaussian_yolo");
    h->iou_loss = RANDOM_PICK(r, const char *, "mse", "iou", "giou", "diou", "ciou");
    h->iou_thresh_kind = RANDOM_PICK(r, const char *, "iou", "giou", "diou", "ciou");
    h->nms_kind = RANDOM_PICK(r, const char *, "default", "greedynms", "diounms", "cornersnms");
    if (gaussian)
        h->yolo_point = RANDOM_PICK(r, const char *, "center", "left_top", "right_bottom");
    h->beta_nms = RANDOM_PICK(r, double, 0.2, 1);
    h->scale_x_y = RANDOM_PICK(r, double, 1, 1.1, 2);
    h->ignore_thresh = RANDOM_PICK(r, double, 0.11, 0.31, 0.71);
    h->truth_thresh = RANDOM_PICK(r, double, 1, 1, 0.41);
    h->iou_thresh = RANDOM_PICK(r, double, 1, 0.213);
    h->max_delta = RANDOM_PICK(r, double, 1000, 2);
    h->label_smooth_eps = RANDOM_PICK(r, double, 0, 0.1);
    h->iou_normalizer = RANDOM_PICK(r, double, 0.07, 0.75);
    h->obj_normalizer = RANDOM_PICK(r, double, 1, 0.4);
    h->cls_normalizer = RANDOM_PICK(r, double, 1, 0.5);
    h->uc_normalizer = RANDOM_PICK(r, double, 1, 0.3);
    h->delta_normalizer = RANDOM_PICK(r, double, 1, 0.7);
    h->objectness_smooth = one_in(r, 3);
    h->new_coords = !gaussian && one_in(r, 3);
    h->focal_loss = !gaussian && one_in(r, 4);
    h->show_details = !gaussian && !one_in(r, 4);
    if (one_in(r, 3))
        for (int c = 0; c < h->classes; c++) h->counters[c] = (c == 0) + random_below(r, 6);
}

static void draw_region(head_case *h, random_stream *r)
{
    h->thresh = RANDOM_PICK(r, double, 0.21, 0.61);
    h->coord_scale = RANDOM_PICK(r, double, 1, 2);
    h->object_scale = RANDOM_PICK(r, double, 1, 5);
    h->noobject_scale = RANDOM_PICK(r, double, 1, 0.5);
    h->class_scale = RANDOM_PICK(r, double, 1, 3);
    h->classfix = random_below(r, 4) - 1;
    h->softmax = !one_in(r, 4);
    h->bias_match = one_in(r, 2);
    h->rescore = one_in(r, 2);
    h->focal_loss = h->softmax && one_in(r, 4);
}

head_case head_trial_draw(random_stream *r, const char *section, int columns, int rows)
{
    head_case h = {section,
                   columns,
                   rows,
                   columns,
                   rows,
                   .iou_loss = "mse",
                   .iou_thresh_kind = "iou",
                   .yolo_point = "center",
                   .nms_kind = "default",
                   .iou_thresh = 1,
                   .delta_normalizer = 1};
    h.classes = RANDOM_PICK(r, int, 1, 2, 3, 7, 33, HEAD_CASE_CLASSES);
    draw_anchors(&h, r);
    (head_is(&h, "region") ? draw_region : draw_yolo)(&h, r);
    return h;
}

static char *list_text(const int *items, int count)
{
    char *text = test_format("%d", items[0]);
    for (int i = 1; i < count; i++) text = test_format("%s,%d", text, items[i]);
    return text;
}

#define KEY(name, format) text = test_format("%s" #name "=" format "\n", text, h->name)

static char *region_text(char *text, const head_case *h)
{
    KEY(thresh, "%g");
    KEY(coord_scale, "%g");
    KEY(object_scale, "%g");
    KEY(noobject_scale, "%g");
    KEY(class_scale, "%g");
    KEY(classfix, "%d");
    KEY(softmax, "%d");
    KEY(bias_match, "%d");
    KEY(rescore, "%d");
    KEY(focal_loss, "%d");
    return text;
}

char *head_trial_text(const head_case *h)
{
    char *text = test_format("[%s]\nclasses=%d\nnum=%d\nanchors=%s\n", h->section, h->classes,
                             h->num, list_text((const int *)h->anchors, 2 * h->num));
    if (head_is(h, "region")) return region_text(text, h);
    text = test_format("%smask=%s\n", text, list_text(h->mask, h->slots));
    if (h->counters[0])
        text = test_format("%scounters_per_class=%s\n", text, list_text(h->counters, h->classes));
    KEY(iou_loss, "%s");
    KEY(iou_thresh_kind, "%s");
    KEY(nms_kind, "%s");
    KEY(beta_nms, "%g");
    KEY(scale_x_y, "%g");
    KEY(ignore_thresh, "%g");
    KEY(truth_thresh, "%g");
    KEY(iou_thresh, "%g");
    KEY(max_delta, "%g");
    KEY(label_smooth_eps, "%g");
    KEY(iou_normalizer, "%g");
    KEY(obj_normalizer, "%g");
    KEY(cls_normalizer, "%g");
    KEY(uc_normalizer, "%g");
    KEY(delta_normalizer, "%g");
    KEY(objectness_smooth, "%d");
    if (!head_is(h, "yolo")) return KEY(yolo_point, "%s");
    KEY(new_coords, "%d");
    KEY(focal_loss, "%d");
    KEY(show_details, "%d");
    return text;
}

net *head_trial_open(const head_case *h, const char *layers)
{
    const char *cfg = test_format("[net]\nwidth=%d\nheight=%d\nchannels=%d\n%s", h->columns,
                                  h->rows, head_channels(h), layers);
    net *n = net_open(test_write("head.cfg", cfg), test_error());
    assert_ok(n && net_load(n, test_device(), NULL, WEIGHTS_COMPLETE, 0, test_error()));
    return n;
}

static float draw_input(random_stream *r, const head_case *h, int entry, float class_offset)
{
    int objectness = head_box_entries(h), step = objectness / 4;
    bool size = entry == 2 * step || entry == 3 * step;
    if (size) return h->new_coords ? random_between(r, 0.2f, 1) : random_between(r, -1.5f, 1);
    if (entry < objectness)
        return h->new_coords ? random_between(r, 0, 1) : random_between(r, -2, 2);
    float logit = random_between(r, -2.5f, 2.5f) + (entry > objectness ? class_offset : 0);
    if (!h->new_coords) return logit;
    /* A saturated output has a delta of exactly 0, which later truths test for. */
    return one_in(r, 12) ? (float)random_below(r, 2) : 1 / (1 + expf(-logit));
}

void head_trial_fill(float *inputs, random_stream *r, const head_case *h, float grain)
{
    for (int cell = 0; cell < h->rows * h->columns; cell++)
        for (int slot = 0; slot < h->slots; slot++) {
            float class_offset = one_in(r, 3) ? -4.0f : 0.0f; /* then no class passes 0.25 */
            for (int e = 0; e <= head_box_entries(h) + h->classes; e++) {
                float value = draw_input(r, h, e, class_offset);
                uint32_t stored[1];
                storage_put(stored, 0, test_type(),
                            grain > 0 ? grain * roundf(value / grain) : value);
                inputs[head_index(h, cell, slot, e)] = (float)storage_get(stored, 0, test_type());
            }
        }
}
