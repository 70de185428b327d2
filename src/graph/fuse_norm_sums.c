/* The gradient through batch norm needs two sums over all of dy before its first result. The
 * convolution that finishes dy has each value in a register, so it takes them, and saves a pass. */
#include "graph/passes.h"

/* The last op before `reader` that stores to any of the channels. */
static op *last_writer(const graph *g, op *reader, channel_run read)
{
    for (op *o = reader; o-- > g->pass.items;)
        if (runs_overlap(graph_run(g, o->out), read)) return o;
    return NULL;
}

static void move_sums(graph *g, op *reader)
{
    channel_run read = graph_run(g, reader->grad);
    op *writer = last_writer(g, reader, read);
    if (!writer || writer->kind != OP_CONV_DATA_GRAD || tensor_exists(writer->terms)) return;
    channel_run written = graph_run(g, writer->out);
    if (!run_contains(written, read)) return;

    writer->summed_from = read.first - written.first;
    writer->activation = reader->activation;
    writer->in = reader->in;
    writer->stats = reader->stats;
    writer->param_grad = reader->param_grad;
    writer->terms = reader->terms =
        graph_tensor(g, HOME_WORKSPACE, DTYPE_F32, reader->stats.n, 1, TERM_ROWS, reader->in.c);
    reader->param_grad = (tensor){0};
}

void graph_fuse_norm_sums(graph *g)
{
    for (int i = 0; i < g->pass.count && !g->failed; i++) {
        op *o = &g->pass.items[i];
        if (o->kind == OP_ACTIVATE_GRAD && tensor_exists(o->stats) && tensor_exists(o->out) &&
            !tensor_exists(o->pooled))
            move_sums(g, o);
    }
}
