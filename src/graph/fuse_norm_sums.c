/* The gradient through batch norm needs two sums over all of dy before its first result. The
 * convolution that finishes dy has each value in a register, so it takes them, and saves a pass. */
#include "graph/passes.h"

typedef struct {
    int root, first, end;
} channel_run;

static channel_run run_of(const graph *g, tensor t)
{
    channel_run run = {0};
    if (tensor_exists(t)) run.root = graph_root(g, t, &run.first).id;
    run.end = run.first + t.c;
    return run;
}

/* The last op before `reader` that stores to any of the channels. */
static op *last_writer(const graph *g, op *reader, channel_run read)
{
    for (op *o = reader; o-- > g->pass.items;) {
        channel_run written = run_of(g, o->out);
        if (written.root == read.root && written.first < read.end && read.first < written.end)
            return o;
    }
    return NULL;
}

static void move_sums(graph *g, op *reader)
{
    channel_run read = run_of(g, reader->grad);
    op *writer = last_writer(g, reader, read);
    if (!writer || writer->kind != OP_CONV_DATA_GRAD || tensor_exists(writer->terms)) return;
    channel_run written = run_of(g, writer->out);
    if (read.first < written.first || read.end > written.end) return;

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
        if (o->kind == OP_ACTIVATE_GRAD && tensor_exists(o->stats) && tensor_exists(o->out))
            move_sums(g, o);
    }
}
