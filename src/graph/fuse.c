/* Fusion. An op takes over the one that alone reads its result, and moves to that one's place. No
 * tensor is written twice in the forward pass, so its inputs are still the same there. */
#include "graph/passes.h"

typedef struct {
    int writer;  /* its index in the pass, plus 1 */
    int readers; /* views and joins count, as they read it unseen */
} tensor_use;

/* By id. */
static tensor_use *count_uses(graph *g)
{
    tensor_use *uses = graph_alloc(g, (size_t)g->site_count + 1, sizeof *uses);
    if (!uses) return NULL;
    for (int i = 0; i < g->pass.count; i++) {
        const op *o = &g->pass.items[i];
        for (int role = 0; role < OP_ROLES; role++) uses[o->tensors[role].id].readers++;
        uses[o->out.id].readers--;
        uses[o->out.id].writer = i + 1;
    }
    for (int id = 1; id <= g->site_count; id++) {
        int parent = g->sites[id - 1].parent;
        uses[id].readers += parent != 0;
        uses[parent].readers++;
    }
    uses[0] = (tensor_use){0};
    return uses;
}

static void remove_op(op *o)
{
    o->kind = OP_KIND_COUNT;
}

static void close_gaps(op_list *list)
{
    int kept = 0;
    for (int i = 0; i < list->count; i++)
        if (list->items[i].kind != OP_KIND_COUNT) list->items[kept++] = list->items[i];
    list->count = kept;
}

static bool is_bare_conv(const op *o)
{
    return o->kind == OP_CONV && o->activation == ACTIVATION_LINEAR && !tensor_exists(o->bias) &&
           !tensor_exists(o->stats) && !tensor_exists(o->addend);
}

static bool is_bare_correlation(const op *o)
{
    return o->kind == OP_CORRELATE && o->activation == ACTIVATION_LINEAR;
}

static void absorb_moments(op *writer, op *moments)
{
    if (!is_bare_conv(writer)) return;
    writer->stats = moments->stats;
    writer->norm = moments->norm;
    remove_op(moments);
}

/* Batch norm with fixed statistics becomes part of the weights and a bias. */
static void fold_norm(graph *g, op *conv, tensor stats)
{
    tensor kernel = conv->weights;
    conv->weights = graph_tensor(g, HOME_PLAN, g->type, kernel.n, kernel.h, kernel.w, kernel.c);
    g->layer = conv->layer;
    graph_append(g, &g->setup,
                 (op){OP_CONVERT, .out = conv->weights, .in = kernel, .stats = stats});
    _Static_assert(STAT_SHIFT == 0, "the shift is the first row");
    conv->bias = stats;
    conv->bias.w = 1;
}

static bool absorb_activation(graph *g, op *writer, const op *activate)
{
    bool normalised = tensor_exists(activate->stats);
    bool shifts = normalised || tensor_exists(activate->bias);
    if (!is_bare_conv(writer) && (shifts || !is_bare_correlation(writer))) return false;
    bool trained = g->training && activate->layer >= g->first_trained_layer;
    /* The backward pass needs the value from before the activation. */
    if (trained && (normalised || activate->activation != ACTIVATION_LINEAR)) return false;
    if (normalised)
        fold_norm(g, writer, activate->stats);
    else
        writer->bias = activate->bias;
    writer->activation = activate->activation;
    return true;
}

static bool absorb_sum(op *writer, tensor other)
{
    bool takes_addend = writer->kind == OP_CONV || writer->kind == OP_ACTIVATE ||
                        writer->kind == OP_POOL || writer->kind == OP_POOL_GRAD ||
                        writer->kind == OP_MULTIPLY || writer->kind == OP_DROPOUT ||
                        writer->kind == OP_GATHER || writer->kind == OP_AFFINE;
    if (!takes_addend || tensor_exists(writer->addend) || tensor_exists(writer->norm)) return false;
    writer->addend = other;
    return true;
}

static bool is_plain_sum(const op *o)
{
    return o->kind == OP_COPY && tensor_exists(o->addend) && o->in.c == o->out.c &&
           o->copy.count == o->out.c && o->in.type == o->addend.type;
}

/* The op that writes `t`, if it may be changed for the sake of its one reader. */
static op *private_writer(graph *g, const tensor_use *uses, tensor t, const op *reader)
{
    tensor_use use = uses[t.id];
    if (use.readers != 1 || !use.writer) return NULL;
    op *writer = &g->pass.items[use.writer - 1];
    bool same_side =
        (writer->layer < g->first_trained_layer) == (reader->layer < g->first_trained_layer);
    return same_side ? writer : NULL;
}

/* Returns the op that has taken on the reader's work, if any has. */
static op *absorb(graph *g, const tensor_use *uses, const op *reader)
{
    op *of_in = private_writer(g, uses, reader->in, reader);
    op *of_addend = private_writer(g, uses, reader->addend, reader);
    if (reader->kind == OP_ACTIVATE && of_in && absorb_activation(g, of_in, reader)) return of_in;
    if (!is_plain_sum(reader)) return NULL;
    if (of_addend && absorb_sum(of_addend, reader->in)) return of_addend;
    return of_in && absorb_sum(of_in, reader->addend) ? of_in : NULL;
}

void graph_fuse(graph *g)
{
    const tensor_use *uses = count_uses(g);
    for (int i = 0; i < g->pass.count && !g->failed; i++) {
        op *reader = &g->pass.items[i];
        if (reader->kind == OP_MOMENTS && uses[reader->in.id].writer) {
            absorb_moments(&g->pass.items[uses[reader->in.id].writer - 1], reader);
            continue;
        }
        op *writer = absorb(g, uses, reader);
        if (!writer) continue;
        writer->out = reader->out;
        *reader = *writer;
        remove_op(writer);
    }
    close_gaps(&g->pass);
}
