/* Boxes, and a head's outputs. */
#include "head.h"

enum { LEFT, RIGHT, TOP, BOTTOM, EDGES };

typedef struct {
    double p[EDGES], t[EDGES];
    double iw, ih, cw, ch; /* of the intersection, unclamped, and of the enclosing box */
} box_pair;

static box_pair pair_of(real_box p, real_box t)
{
    box_pair b = {.p = {p.x - p.w / 2, p.x + p.w / 2, p.y - p.h / 2, p.y + p.h / 2},
                  .t = {t.x - t.w / 2, t.x + t.w / 2, t.y - t.h / 2, t.y + t.h / 2}};
    b.iw = fmin(b.p[RIGHT], b.t[RIGHT]) - fmax(b.p[LEFT], b.t[LEFT]);
    b.ih = fmin(b.p[BOTTOM], b.t[BOTTOM]) - fmax(b.p[TOP], b.t[TOP]);
    b.cw = fmax(b.p[RIGHT], b.t[RIGHT]) - fmin(b.p[LEFT], b.t[LEFT]);
    b.ch = fmax(b.p[BOTTOM], b.t[BOTTOM]) - fmin(b.p[TOP], b.t[TOP]);
    return b;
}

double real_separation(real_box a, real_box b)
{
    box_pair pair = pair_of(a, b);
    return pow(hypot(a.x - b.x, a.y - b.y) / hypot(pair.cw, pair.ch), 2);
}

double real_overlap(const char *kind, real_box a, real_box b)
{
    box_pair pair = pair_of(a, b);
    double shared = pair.iw > 0 && pair.ih > 0 ? pair.iw * pair.ih : 0;
    double joined = a.w * a.h + b.w * b.h - shared, iou = shared > 0 ? shared / joined : 0;
    if (kind[0] == 'g') return iou - 1 + joined / (pair.cw * pair.ch);
    if (kind[0] == 'd') return iou - pow(real_separation(a, b), 0.6);
    if (kind[0] != 'c') return iou;
    double v = 4 * pow((atan(b.w / b.h) - atan(a.w / a.h)) / M_PI, 2);
    return iou - real_separation(a, b) - v * v / (1 - iou + v + 1e-6);
}

real_box real_pull(const char *kind, real_box p, real_box t)
{
    box_pair b = pair_of(p, t);
    double shared = b.iw * b.ih, u = p.w * p.h + t.w * t.h - shared, c = b.cw * b.ch;
    bool apart = b.iw <= 0 || b.ih <= 0;
    double q[EDGES], out[EDGES];
    for (int e = 0; e < EDGES; e++) {
        double sign = e == LEFT || e == TOP ? -1 : 1, past = sign * (b.p[e] - b.t[e]);
        out[e] = past > 0;
        double d_shared = sign * (e < TOP ? b.ih : b.iw) * (past < 0);
        double d_u = sign * (e < TOP ? p.h : p.w) - d_shared;
        double d_c = sign * (e < TOP ? b.ch : b.cw) * out[e];
        q[e] = u > 0 ? (u * d_shared - shared * d_u) / (u * u) : 0;
        if (kind[0] == 'g') q[e] = (apart ? 0 : q[e]) + (c * d_u - u * d_c) / (c * c);
    }
    real_box g = {q[LEFT] + q[RIGHT], q[TOP] + q[BOTTOM], q[RIGHT] - q[LEFT], q[BOTTOM] - q[TOP]};
    if (kind[0] != 'd' && kind[0] != 'c') return g;

    if (apart) g = (real_box){0};
    double d = b.cw * b.cw + b.ch * b.ch, s = pow(hypot(p.x - t.x, p.y - t.y), 2);
    g.x += (2 * (t.x - p.x) * d - 2 * b.cw * (out[RIGHT] - out[LEFT]) * s) / (d * d);
    g.y += (2 * (t.y - p.y) * d - 2 * b.ch * (out[BOTTOM] - out[TOP]) * s) / (d * d);
    g.w += b.cw * (out[RIGHT] + out[LEFT]) * s / (d * d);
    g.h += b.ch * (out[BOTTOM] + out[TOP]) * s / (d * d);
    if (kind[0] == 'd') return g;
    double theta = atan(t.w / t.h) - atan(p.w / p.h), v = 4 * theta * theta / (M_PI * M_PI);
    double alpha = v / (1 - shared / u + v + 1e-6);
    g.w += alpha * 8 * theta * p.h / (M_PI * M_PI);
    g.h -= alpha * 8 * theta * p.w / (M_PI * M_PI);
    return g;
}

static double logistic(double x)
{
    return 1 / (1 + exp(-x));
}

static double entry_output(const head_case *h, int entry, double t)
{
    int step = head_box_entries(h) / 4;
    if (head_is(h, "region"))
        return entry == 4 ? logistic(t) : entry > 4 && h->softmax ? exp(t) : t;
    if (entry == 2 * step || entry == 3 * step) return t;
    double y = h->new_coords ? t : logistic(t);
    return entry == 0 || entry == step ? h->scale_x_y * y - (h->scale_x_y - 1) / 2 : y;
}

void head_outputs(double *outputs, const head_case *h, const float *inputs)
{
    int first_class = head_box_entries(h) + 1;
    for (int cell = 0; cell < h->rows * h->columns; cell++)
        for (int slot = 0; slot < h->slots; slot++) {
            double total = 0;
            for (int e = 0; e < first_class + h->classes; e++) {
                size_t at = head_index(h, cell, slot, e);
                outputs[at] = entry_output(h, e, inputs[at]);
                if (e >= first_class) total += outputs[at];
            }
            for (int c = 0; h->softmax && c < h->classes; c++)
                outputs[head_index(h, cell, slot, first_class + c)] /= total;
        }
}

real_box head_box(const head_case *h, const double *outputs, int cell, int slot)
{
    double v[4];
    for (int i = 0; i < 4; i++)
        v[i] = outputs[head_index(h, cell, slot, i * head_box_entries(h) / 4)];
    bool region = head_is(h, "region");
    for (int i = 0; i < 2; i++) {
        if (region) v[i] = logistic(v[i]);
        v[i + 2] = (h->new_coords ? 4 * v[i + 2] * v[i + 2] : exp(v[i + 2])) *
                   h->anchors[h->mask[slot]][i];
    }
    int row = cell / h->columns, column = cell % h->columns;
    real_box b = {(column + v[0]) / h->columns, (row + v[1]) / h->rows,
                  v[2] / (region ? h->columns : h->net_width),
                  v[3] / (region ? h->rows : h->net_height)};
    double to_centre = h->yolo_point[0] == 'l' ? 0.5 : h->yolo_point[0] == 'r' ? -0.5 : 0;
    return (real_box){b.x + to_centre * b.w, b.y + to_centre * b.h, b.w, b.h};
}

double head_score(const head_case *h, const double *outputs, int cell, int slot, int class_id)
{
    int objectness = head_box_entries(h);
    double certainty = 1;
    for (int e = 1; objectness == 8 && e < 8; e += 2)
        certainty -= outputs[head_index(h, cell, slot, e)] / 4;
    return certainty * outputs[head_index(h, cell, slot, objectness)] *
           outputs[head_index(h, cell, slot, objectness + 1 + class_id)];
}
