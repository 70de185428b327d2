/* Convolution and pooling. */
#include "parts.h"

/* The input that an output reads through a tap, or -1 if that is outside the image. */
static int input_of(window_axis axis, int output, int tap, int inputs)
{
    int input = output * axis.stride + tap * axis.dilation - axis.padding;
    return input >= 0 && input < inputs ? input : -1;
}

/* The output that reads an input through a tap, or -1 if none does. */
static int output_of(window_axis axis, int input, int tap, int outputs)
{
    int distance = input + axis.padding - tap * axis.dilation;
    bool exists = distance >= 0 && distance % axis.stride == 0 && distance / axis.stride < outputs;
    return exists ? distance / axis.stride : -1;
}

estimate expect_conv(const op *o, place p)
{
    window w = o->conv.window;
    int inputs = o->weights.w, first = p.c / (o->weights.c / o->conv.groups) * inputs;
    estimate sum = {0};
    for (int ky = 0; ky < w.y.size; ky++) {
        for (int kx = 0; kx < w.x.size; kx++) {
            int y = input_of(w.y, p.y, ky, o->in.h), x = input_of(w.x, p.x, kx, o->in.w);
            for (int i = 0; y >= 0 && x >= 0 && i < inputs; i++)
                accumulate(&sum, exactly(element(&o->in, (place){p.n, y, x, first + i}) *
                                         element(&o->weights, (place){ky, kx, i, p.c})));
        }
    }
    return expect_activation(o->activation, plus(sum, row_value(&o->bias, 0, 0, p.c)));
}

estimate expect_conv_pooled(const op *o, place p)
{
    estimate most = {-INFINITY, 0};
    for (int i = 0; i < 4; i++) {
        estimate cell = expect_conv(o, (place){p.n, 2 * p.y + i / 2, 2 * p.x + i % 2, p.c});
        most = (estimate){fmax(most.value, cell.value), fmax(most.slack, cell.slack)};
    }
    return most;
}

estimate expect_conv_data_grad(const op *o, place p)
{
    window w = o->conv.window;
    int filters = o->grad.c / o->conv.groups, first = p.c / o->weights.w * filters;
    int input = p.c % o->weights.w;
    estimate sum = {0};
    for (int ky = 0; ky < w.y.size; ky++) {
        for (int kx = 0; kx < w.x.size; kx++) {
            int y = output_of(w.y, p.y, ky, o->grad.h), x = output_of(w.x, p.x, kx, o->grad.w);
            for (int f = first; y >= 0 && x >= 0 && f < first + filters; f++)
                accumulate(&sum, exactly(element(&o->grad, (place){p.n, y, x, f}) *
                                         element(&o->weights, (place){ky, kx, input, f})));
        }
    }
    return sum;
}

estimate expect_conv_weight_grad(const oracle *r, place p)
{
    const op *o = &r->op;
    window w = o->conv.window;
    int ky = p.n, kx = p.y, channel = p.c / (o->out.c / o->conv.groups) * o->out.w + p.x;
    estimate sum = {0};
    for (place g = {.c = p.c}; g.n < o->grad.n; g.n++) {
        for (g.y = 0; g.y < o->grad.h; g.y++) {
            for (g.x = 0; g.x < o->grad.w; g.x++) {
                int y = input_of(w.y, g.y, ky, o->in.h), x = input_of(w.x, g.x, kx, o->in.w);
                if (y < 0 || x < 0) continue;
                double in = element(&o->in, (place){g.n, y, x, channel});
                accumulate(&sum, r->gradients ? scaled(r->gradients[element_index(&o->grad, g)], in)
                                              : exactly(element(&o->grad, g) * in));
            }
        }
    }
    return plus(exactly(element(&o->out, p)), sum);
}

/* The cells of one output's window that are in the image. */
typedef struct {
    place corner;
    int width, slices, count;
} cells;

static cells cells_of(window w, const tensor *image, place output)
{
    int top = output.y * w.y.stride - w.y.padding, left = output.x * w.x.stride - w.x.padding;
    cells s = {.corner = {output.n, MAX(top, 0), MAX(left, 0), output.c}, .slices = 1};
    s.width = MIN(left + w.x.size, image->w) - s.corner.x;
    s.count = s.width * (MIN(top + w.y.size, image->h) - s.corner.y);
    return s;
}

static double cell(const op *o, cells s, int i)
{
    place p = s.corner;
    int flat = i / s.slices;
    return element(&o->in,
                   (place){p.n, p.y + flat / s.width, p.x + flat % s.width, p.c + i % s.slices});
}

static int first_maximum(const op *o, cells s)
{
    int best = 0;
    for (int i = 1; i < s.count; i++)
        if (cell(o, s, i) > cell(o, s, best) || isnan(cell(o, s, i))) best = i;
    return best;
}

typedef struct {
    double max;
    estimate sum;    /* of e^(x - max) */
    estimate offset; /* the result, less max */
} soft_average;

static estimate below(double x, double max)
{
    return (estimate){x - max, STEP_ERROR * (max - x)};
}

static soft_average average_softly(const op *o, cells s)
{
    soft_average a = {.max = cell(o, s, first_maximum(o, s))};
    estimate moment = {0};
    for (int i = 0; i < s.count; i++) {
        estimate d = below(cell(o, s, i), a.max);
        accumulate(&a.sum, exponential(d));
        accumulate(&moment, times(d, exponential(d)));
    }
    a.offset = over(moment, a.sum);
    return a;
}

static estimate pooled(const op *o, cells s)
{
    if (o->pool.kind == POOL_MAX) return exactly(cell(o, s, first_maximum(o, s)));
    if (o->pool.kind == POOL_SOFT) {
        soft_average a = average_softly(o, s);
        return plus(exactly(a.max), a.offset);
    }
    estimate sum = {0};
    for (int i = 0; i < s.count; i++) accumulate(&sum, exactly(cell(o, s, i)));
    return o->pool.kind == POOL_AVERAGE ? scaled(sum, 1.0 / s.count) : sum;
}

estimate expect_pool(const op *o, place p)
{
    return scaled(pooled(o, cells_of(o->pool.window, &o->in, p)), o->pool.scale);
}

static estimate pool_slope(const op *o, cells s, int i)
{
    if (o->pool.kind == POOL_MAX) return exactly(first_maximum(o, s) == i);
    if (o->pool.kind == POOL_SUM) return exactly(1);
    if (o->pool.kind == POOL_AVERAGE) return exactly(1.0 / s.count);
    soft_average a = average_softly(o, s);
    estimate d = below(cell(o, s, i), a.max), weight = over(exponential(d), a.sum);
    return o->pool.paper_gradient ? weight : times(weight, plus(exactly(1), minus(d, a.offset)));
}

estimate expect_pool_grad(const op *o, place p)
{
    window w = o->pool.window;
    estimate sum = {0};
    for (int ky = 0; ky < w.y.size; ky++) {
        for (int kx = 0; kx < w.x.size; kx++) {
            place g = {p.n, output_of(w.y, p.y, ky, o->grad.h), output_of(w.x, p.x, kx, o->grad.w),
                       p.c};
            if (g.y < 0 || g.x < 0) continue;
            cells s = cells_of(w, &o->out, g);
            int i = (p.y - s.corner.y) * s.width + p.x - s.corner.x;
            accumulate(&sum, scaled(pool_slope(o, s, i), element(&o->grad, g)));
        }
    }
    return scaled(sum, o->pool.scale);
}

static cells cells_of_volume(volume_settings v, const tensor *image, place output)
{
    int front = output.c % v.out_depth * v.z.stride - v.z.padding;
    cells s = cells_of(v.window, image, output);
    s.corner.c = output.c / v.out_depth * v.depth + MAX(front, 0);
    s.slices = MIN(front + v.z.size, v.depth) - MAX(front, 0);
    s.count *= s.slices;
    return s;
}

static op as_flat_softpool(const op *o)
{
    return (op){.in = o->in,
                .pool = {.kind = POOL_SOFT, .paper_gradient = o->volume.paper_gradient}};
}

estimate expect_volume_pool(const op *o, place p)
{
    op flat = as_flat_softpool(o);
    return pooled(&flat, cells_of_volume(o->volume, &o->in, p));
}

estimate expect_volume_pool_grad(const op *o, place p)
{
    op flat = as_flat_softpool(o);
    int first = p.c / o->volume.depth * o->volume.out_depth;
    estimate sum = {0};
    for (place q = {.n = p.n}; q.y < o->grad.h; q.y++)
        for (q.x = 0; q.x < o->grad.w; q.x++)
            for (q.c = first; q.c < first + o->volume.out_depth; q.c++) {
                cells s = cells_of_volume(o->volume, &o->in, q);
                int y = p.y - s.corner.y, x = p.x - s.corner.x, z = p.c - s.corner.c;
                int i = (y * s.width + x) * s.slices + z;
                if (MIN(y, MIN(x, z)) >= 0 && x < s.width && z < s.slices && i < s.count)
                    accumulate(&sum, scaled(pool_slope(&flat, s, i), element(&o->grad, q)));
            }
    return sum;
}
