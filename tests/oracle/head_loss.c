/* A head's deltas. */
#include "head.h"

/* One slot of the image that is being worked on. */
typedef struct {
    const head_case *h;
    const double *outputs;
    double *deltas;
    int cell, slot;
} place;

static double output(place at, int entry)
{
    return at.outputs[head_index(at.h, at.cell, at.slot, entry)];
}

static double *delta(place at, int entry)
{
    return &at.deltas[head_index(at.h, at.cell, at.slot, entry)];
}

static real_box guess_at(place at)
{
    return head_box(at.h, at.outputs, at.cell, at.slot);
}

static real_box bounds_of(const labelled_box *truth)
{
    return (real_box){truth->bounds.x, truth->bounds.y, truth->bounds.w, truth->bounds.h};
}

static double corner_of(const head_case *h)
{
    return h->yolo_point[0] == 'l' ? -0.5 : h->yolo_point[0] == 'r' ? 0.5 : 0;
}

static real_box anchor_of(const head_case *h, int listed)
{
    bool region = head_is(h, "region");
    return (real_box){0, 0, (double)h->anchors[listed][0] / (region ? h->columns : h->net_width),
                      (double)h->anchors[listed][1] / (region ? h->rows : h->net_height)};
}

static double class_weight(const head_case *h, int class_id)
{
    int most = 0;
    for (int c = 0; c < h->classes; c++) most = MAX(most, h->counters[c]);
    return most ? fmin((double)most / MAX(h->counters[class_id], 1), h->max_delta) : 1;
}

static double focal_factor(double p)
{
    return p > 0 ? (1 - p) * (1 - p - 2 * p * log(p)) / 2 : 0.5;
}

static void train_class(place at, int class_id)
{
    const head_case *h = at.h;
    int first = head_box_entries(h) + 1;
    double p = output(at, first + class_id), eps = h->label_smooth_eps;
    if (*delta(at, first + (head_is(h, "yolo") ? class_id : 0)) != 0) {
        *delta(at, first + class_id) = class_weight(h, class_id) * (1 - eps / 2 - p);
        return;
    }
    for (int c = 0; c < h->classes; c++)
        *delta(at, first + c) =
            h->focal_loss ? ((c == class_id) - output(at, first + c)) * focal_factor(p)
                          : (c == class_id ? 1 - eps / 2 : eps / 2) - output(at, first + c);
    if (!h->focal_loss && h->counters[0])
        *delta(at, first + class_id) *= class_weight(h, class_id) * h->cls_normalizer;
}

static void find_targets(double targets[4], place at, real_box t)
{
    const head_case *h = at.h;
    real_box anchor = anchor_of(h, h->mask[at.slot]);
    int row = at.cell / h->columns, column = at.cell % h->columns;
    targets[0] = (t.x + corner_of(h) * t.w) * h->columns - column;
    targets[1] = (t.y + corner_of(h) * t.h) * h->rows - row;
    targets[2] = h->new_coords ? sqrt(t.w / anchor.w / 4) : log(t.w / anchor.w);
    targets[3] = h->new_coords ? sqrt(t.h / anchor.h / 4) : log(t.h / anchor.h);
}

static void add_limited(place at, int entry, double more)
{
    if (isfinite(more)) *delta(at, entry) += fmax(-at.h->max_delta, fmin(more, at.h->max_delta));
}

static void train_box(place at, const labelled_box *truth)
{
    const head_case *h = at.h;
    real_box t = bounds_of(truth), g = real_pull(h->iou_loss, guess_at(at), t);
    double targets[4], pulls[4] = {g.x + corner_of(h) * g.w, g.y + corner_of(h) * g.h, g.w, g.h};
    double kappa = h->iou_normalizer * class_weight(h, truth->class_id), scale = 2 - t.w * t.h;
    find_targets(targets, at, t);
    bool mse = strcmp(h->iou_loss, "mse") == 0, gaussian = head_is(h, "Gaussian_yolo");
    for (int i = 0; i < 4; i++) {
        int e = gaussian ? 2 * i : i;
        double miss = targets[i] - output(at, e);
        if (!mse)
            add_limited(at, e,
                        kappa * pulls[i] * (i < 2 || h->new_coords ? 1 : exp(output(at, e))));
        if (mse && !gaussian) *delta(at, e) += kappa * scale * miss;
        if (!gaussian) continue;
        double u = output(at, e + 1), z = miss / u,
               n = exp(-z * z / 2) / (sqrt(2 * M_PI) * (u + 0.3));
        double k = scale / 2 * n / (n + 1e-9);
        if (mse) add_limited(at, e, kappa * k * z / u);
        add_limited(at, e + 1, h->uc_normalizer * k * (z * z / u - 1 / (u + 0.3)));
    }
}

static void yolo_background(place at, double b, const labelled_box *nearest)
{
    const head_case *h = at.h;
    int e = head_box_entries(h);
    double o = output(at, e), likeliest = 0;
    for (int c = 0; c < h->classes; c++) likeliest = fmax(likeliest, output(at, e + 1 + c));
    *delta(at, e) = -h->obj_normalizer * o;
    if (b > h->ignore_thresh && likeliest > 0.25) {
        *delta(at, e) = h->objectness_smooth ? h->obj_normalizer * ((e == 8 ? b * b : b) - o) : 0;
        if (h->objectness_smooth && e == 8) train_class(at, nearest->class_id);
    }
    if (b <= h->truth_thresh) return;
    int own = e + 1 + nearest->class_id;
    *delta(at, e) = h->obj_normalizer * ((h->objectness_smooth ? b * b : 1) - o);
    train_class(at, nearest->class_id);
    if (h->objectness_smooth)
        *delta(at, own) = class_weight(h, nearest->class_id) * (b * b - output(at, own));
    train_box(at, nearest);
}

static void yolo_positive(place at, const labelled_box *truth, head_sums *sums)
{
    const head_case *h = at.h;
    int e = head_box_entries(h);
    train_box(at, truth);
    if (!h->objectness_smooth || e == 8 || *delta(at, e) == 0)
        *delta(at, e) = class_weight(h, truth->class_id) * h->obj_normalizer * (1 - output(at, e));
    train_class(at, truth->class_id);
    sums->shortfall +=
        1 - real_overlap(h->iou_loss[0] == 'g' ? "giou" : "iou", guess_at(at), bounds_of(truth));
}

static void region_box(place at, const double targets[4], double scale)
{
    for (int i = 0; i < 4; i++) {
        double v = i < 2 ? 1 / (1 + exp(-output(at, i))) : output(at, i);
        *delta(at, i) = scale * (targets[i] - v) * (i < 2 ? v * (1 - v) : 1);
    }
}

static void region_class(place at, int class_id, double scale)
{
    if (at.h->focal_loss) scale *= focal_factor(output(at, 5 + class_id));
    for (int c = 0; c < at.h->classes; c++)
        *delta(at, 5 + c) = scale * ((c == class_id) - output(at, 5 + c));
}

static void region_background(place at, double b, const labelled_box *nearest, bool warming_up)
{
    const head_case *h = at.h;
    double o = output(at, 4);
    *delta(at, 4) = h->noobject_scale * ((h->classfix == -1 ? b : 0) - o) * o * (1 - o);
    if (h->classfix != -1 && b > h->thresh) {
        *delta(at, 4) = 0;
        if (h->classfix)
            region_class(at, nearest->class_id, h->class_scale * (h->classfix == 2 ? o : 1));
    }
    if (warming_up) region_box(at, (const double[]){0.5, 0.5, 0, 0}, 0.01);
}

static void region_positive(place at, const labelled_box *truth)
{
    const head_case *h = at.h;
    double targets[4], o = output(at, 4), iou = real_overlap("iou", guess_at(at), bounds_of(truth));
    find_targets(targets, at, bounds_of(truth));
    region_box(at, targets, h->coord_scale);
    *delta(at, 4) = h->object_scale * ((h->rescore ? iou : 1) - o) * o * (1 - o);
    region_class(at, truth->class_id, h->class_scale);
}

static void background(place at, const labelled_box *truths, int count, bool warming_up)
{
    real_box guess = guess_at(at);
    const labelled_box *nearest = truths;
    double b = 0;
    for (int t = 0; t < count; t++) {
        double iou = real_overlap("iou", guess, bounds_of(&truths[t]));
        if (iou > b) nearest = &truths[t];
        b = fmax(b, iou);
    }
    if (head_is(at.h, "region"))
        region_background(at, b, nearest, warming_up);
    else
        yolo_background(at, b, nearest);
}

static void assign(place at, const labelled_box *truth, head_sums *sums)
{
    const head_case *h = at.h;
    bool region = head_is(h, "region");
    real_box t = bounds_of(truth), size = {0, 0, t.w, t.h};
    int column = (int)((t.x + corner_of(h) * t.w) * h->columns), best = 0;
    int row = (int)((t.y + corner_of(h) * t.h) * h->rows);
    at.cell = MIN(MAX(row, 0), h->rows - 1) * h->columns + MIN(MAX(column, 0), h->columns - 1);
    double most = 0;
    for (int i = 0; i < h->num; i++) {
        real_box a =
            region && !h->bias_match ? head_box(h, at.outputs, at.cell, i) : anchor_of(h, i);
        double fit = real_overlap("iou", (real_box){0, 0, a.w, a.h}, size);
        if (fit > most) best = i;
        most = fmax(most, fit);
    }
    for (at.slot = 0; at.slot < h->slots; at.slot++) {
        double fit = real_overlap(h->iou_thresh_kind, anchor_of(h, h->mask[at.slot]), size);
        if (h->mask[at.slot] != best && !(h->iou_thresh < 1 && fit > h->iou_thresh)) continue;
        if (region)
            region_positive(at, truth);
        else
            yolo_positive(at, truth, sums);
        sums->iou += real_overlap("iou", guess_at(at), t);
        sums->count++;
    }
}

static void finish(place at, head_sums *sums)
{
    const head_case *h = at.h;
    int objectness = head_box_entries(h), raised = 0;
    for (int c = 0; c < h->classes; c++) raised += *delta(at, objectness + 1 + c) > 0;
    bool averages = (h->iou_thresh < 1 || objectness == 8) && raised && *delta(at, objectness) != 0;
    for (int e = 0; e <= objectness + h->classes; e++) {
        if (averages && e < objectness) *delta(at, e) /= raised;
        *(e < objectness ? &sums->box_squares : &sums->class_squares) += pow(*delta(at, e), 2);
    }
}

head_sums head_deltas(double *deltas, const head_case *h, const double *outputs,
                      const labelled_box *truths, int count, bool warming_up)
{
    head_sums sums = {0};
    int slots = h->rows * h->columns * h->slots;
    for (int i = 0; i < slots; i++)
        background((place){h, outputs, deltas, i / h->slots, i % h->slots}, truths, count,
                   warming_up);
    for (int t = 0; t < count; t++) assign((place){h, outputs, deltas, 0, 0}, &truths[t], &sums);
    for (int i = 0; i < slots; i++)
        finish((place){h, outputs, deltas, i / h->slots, i % h->slots}, &sums);
    return sums;
}
