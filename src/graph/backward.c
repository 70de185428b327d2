/* The backward pass: one rule for each kind of op, applied from the last op to the first. */
#include "graph/gradients.h"
#include "graph/passes.h"

#include <string.h>

/* Absent for a constant. */
static tensor param_gradient(graph *g, tensor t)
{
    if (!tensor_exists(t) || graph_site(g, t)->home != HOME_VALUES) return (tensor){0};
    return graph_twin(g, t, HOME_GRADIENTS, DTYPE_F32);
}

static void conv_backward(gradients *all, const op *o, tensor dy)
{
    graph *g = all->graph;
    gradient_add_op(all, o->in,
                    (op){OP_CONV_DATA_GRAD, .grad = dy, .weights = o->weights, .conv = o->conv});
    tensor bias = param_gradient(g, o->bias),
           kernel = param_gradient(g, graph_exact(g, o->weights));
    if (tensor_exists(bias)) graph_add(g, (op){OP_ACTIVATE_GRAD, .grad = dy, .param_grad = bias});
    if (tensor_exists(kernel))
        graph_add(
            g, (op){OP_CONV_WEIGHT_GRAD, .out = kernel, .in = o->in, .grad = dy, .conv = o->conv});
}

/* The parameters behind the statistics that an op applies. */
static tensor norm_behind(const graph *g, const op *o, int index)
{
    for (const op *earlier = &g->pass.items[index]; earlier-- > g->pass.items;)
        if (earlier->stats.id == o->stats.id) return earlier->norm;
    return (tensor){0};
}

static void activate_backward(gradients *all, const op *o, int index, tensor dy)
{
    graph *g = all->graph;
    bool normalised = tensor_exists(o->stats);
    op back = {OP_ACTIVATE_GRAD, .grad = dy, .activation = o->activation,
               .param_grad = param_gradient(g, normalised ? norm_behind(g, o, index) : o->bias)};
    if (normalised || o->activation != ACTIVATION_LINEAR) {
        back.in = o->in;
        back.bias = o->bias;
        back.stats = o->stats;
    }
    back.pooled = gradient_of(all, o->pooled);
    if (tensor_exists(back.pooled)) {
        back.pool = o->pool;
        back.kept_from = o->kept_from;
    } else if (tensor_exists(o->pooled) && dy.c != o->in.c) {
        copy_settings widen = {.to = o->kept_from, .count = dy.c};
        tensor whole = graph_map(g, o->in.h, o->in.w, o->in.c);
        back.grad = graph_add(g, (op){OP_COPY, .out = whole, .in = dy, .copy = widen});
    }
    if (gradient_is_needed(all, o->in))
        gradient_add_op(all, o->in, back);
    else if (tensor_exists(back.param_grad))
        graph_add(g, back);
}

static void pool_backward(gradients *all, const op *o, tensor dy)
{
    op back = {OP_POOL_GRAD, .grad = dy, .pool = o->pool};
    if (o->pool.kind == POOL_MAX || o->pool.kind == POOL_SOFT) back.in = o->in;
    gradient_add_op(all, o->in, back);
}

static void correlate_backward(gradients *all, const op *o, tensor dy)
{
    op back = {OP_CORRELATE_FIRST_GRAD, .grad = dy, .coords = o->coords,
               .correlation = o->correlation};
    op second = back;
    memcpy(back.pyramid, o->pyramid, sizeof back.pyramid);
    gradient_add_op(all, o->in, back);

    second.kind = OP_CORRELATE_SECOND_GRAD;
    back.in = second.in = o->in;
    for (int level = 0; level < o->correlation.levels; level++) {
        second.correlation.level = level;
        gradient_add_op(all, o->pyramid[level], second);
    }

    back.kind = OP_CORRELATE_COORDS_GRAD;
    if (o->correlation.coords_gradient) gradient_add_op(all, o->coords, back);
}

static bool overlaps(window_axis axis)
{
    return axis.size > axis.stride;
}

/* A cell in many windows would work each of them out again, so those are worked out once first. */
static void volume_backward(gradients *all, const op *o, tensor dy)
{
    graph *g = all->graph;
    op back = {OP_VOLUME_POOL_GRAD, .in = o->in, .grad = dy, .volume = o->volume};
    bool shared =
        overlaps(o->volume.z) || overlaps(o->volume.window.y) || overlaps(o->volume.window.x);
    if (shared && gradient_is_needed(all, o->in)) {
        op states = {OP_VOLUME_POOL, .in = o->in, .volume = o->volume};
        states.volume.keeps_states = true;
        states.out = graph_tensor(g, HOME_WORKSPACE, DTYPE_F32, dy.n, dy.h, 3 * dy.w, dy.c);
        back.other = graph_add(g, states);
    }
    gradient_add_op(all, o->in, back);
}

static void copy_backward(gradients *all, const op *o, tensor dy)
{
    copy_settings reverse = {.from = o->copy.to, .to = o->copy.from, .count = o->copy.count};
    if (o->in.c == o->out.c && o->copy.count == o->in.c)
        gradient_add(all, o->in, dy);
    else
        gradient_add_op(all, o->in, (op){OP_COPY, .in = dy, .copy = reverse});
}

static void multiply_backward(gradients *all, const op *o, tensor dy)
{
    gradient_add_op(all, o->in, (op){OP_MULTIPLY, .in = dy, .other = o->other});
    tensor trained = param_gradient(all->graph, o->other);
    op back = {OP_MULTIPLY_GRAD, .out = trained, .in = o->in, .grad = dy, .addend = trained};
    bool needed = tensor_exists(trained) || gradient_is_needed(all, o->other);
    /* One sum over everything would be one team's work, so each image's channels go first. */
    if (needed && tensor_pixels(o->other) == 1 && o->in.h * o->in.w > 1) {
        tensor sums = graph_tensor(all->graph, HOME_WORKSPACE, DTYPE_F32, dy.n, 1, 1, dy.c);
        back.in =
            graph_add(all->graph, (op){OP_MULTIPLY_GRAD, .out = sums, .in = o->in, .grad = dy});
        back.grad = (tensor){0};
    }
    if (tensor_exists(trained))
        graph_add(all->graph, back);
    else
        gradient_add_op(all, o->other, back);
}

static void gather_backward(gradients *all, const op *o, tensor dy)
{
    graph *g = all->graph;
    if (!gradient_is_needed(all, o->in)) return;
    int count = o->in.h * o->in.w * o->in.c;
    int32_t *inverse = graph_alloc(g, (size_t)count, sizeof *inverse);
    if (!inverse) return;
    memset(inverse, -1, (size_t)count * sizeof *inverse);
    const int32_t *sources = graph_site(g, o->table)->contents;
    for (int i = 0; i < o->table.w; i++)
        if (sources[i] >= 0) inverse[sources[i]] = i;
    tensor table = graph_constant(g, inverse, count, sizeof *inverse);
    gradient_add_op(all, o->in, (op){OP_GATHER, .in = dy, .table = table});
}

static void op_backward(gradients *all, const op *o, int index, tensor dy)
{
    gradient_add(all, o->addend, dy);
    switch (o->kind) {
    case OP_CONV: conv_backward(all, o, dy); break;
    case OP_ACTIVATE: activate_backward(all, o, index, dy); break;
    case OP_POOL: pool_backward(all, o, dy); break;
    case OP_POOL_GRAD:
        gradient_add_op(all, o->grad, (op){OP_POOL, .in = dy, .pool = o->pool});
        break;
    case OP_CORRELATE: correlate_backward(all, o, dy); break;
    case OP_VOLUME_POOL: volume_backward(all, o, dy); break;
    case OP_COPY: copy_backward(all, o, dy); break;
    case OP_GATHER: gather_backward(all, o, dy); break;
    case OP_AFFINE:
        gradient_add_op(all, o->in, (op){OP_AFFINE, .in = dy, .affine.scale = o->affine.scale});
        break;
    case OP_RESIZE:
        gradient_add_op(all, o->in, (op){OP_RESIZE_GRAD, .grad = dy, .resize = o->resize});
        break;
    case OP_MULTIPLY: multiply_backward(all, o, dy); break;
    case OP_POWER: {
        power_settings slope = {o->power.gain * o->power.exponent, o->power.exponent - 1};
        gradient_add_op(all, o->in, (op){OP_POWER, .in = o->in, .other = dy, .power = slope});
        break;
    }
    case OP_SIGN: /* straight through, where the input is small enough to change its sign */
        gradient_add_op(
            all, o->in,
            (op){OP_ACTIVATE_GRAD, .in = o->in, .grad = dy, .activation = ACTIVATION_HARDTAN});
        break;
    case OP_CROP: break; /* as in Darknet, no gradient passes */
    case OP_DROPBLOCK:
        gradient_add_op(all, o->in,
                        (op){OP_DROPBLOCK, .in = dy, .state = o->state, .dropblock = o->dropblock});
        break;
    case OP_DROPOUT:
        gradient_add_op(all, o->in,
                        (op){OP_DROPOUT, .in = dy, .state = o->state, .dropout = o->dropout});
        break;
    case OP_SHARE:
        graph_add(all->graph, (op){OP_SHARE_GRAD, .out = param_gradient(all->graph, o->in),
                                   .in = o->in, .grad = dy, .share = o->share});
        break;
    case OP_SOFTMAX:
        gradient_add_op(all, o->in,
                        (op){OP_SOFTMAX_GRAD, .in = o->in, .grad = dy, .softmax = o->softmax});
        break;
    default:
        error_set(all->graph->err, "%s:%d: the op \"%s\" has no backward rule", __FILE__, __LINE__,
                  op_name(o->kind));
        all->graph->failed = true;
    }
}

void gradients_propagate(gradients *all)
{
    graph *g = all->graph;
    for (int i = g->pass.count - 1; i >= 0 && !g->failed; i--) {
        op o = g->pass.items[i]; /* a copy, as the list moves when it grows */
        if (o.layer < g->first_trained_layer) continue;
        g->layer = o.layer;
        if (tensor_exists(o.truth)) {
            gradient_add(all, o.in, o.out);
            continue;
        }
        tensor dy = gradient_of(all, o.out);
        if (tensor_exists(dy) || tensor_exists(gradient_of(all, o.pooled)))
            op_backward(all, &o, i, dy);
    }
}

void graph_differentiate(graph *g)
{
    gradients all;
    if (gradients_start(&all, g, NULL, 0)) gradients_propagate(&all);
}
