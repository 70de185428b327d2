/* A network as a list of ops, in the order in which they run. Layers append to it; the passes in
 * passes.h then turn it into what a device runs.
 *
 * A builder call that fails leaves its message in g->err and sets g->failed. Later calls then do
 * nothing harmful, so that a caller checks once, at the end. */
#pragma once

#include "base/arena.h"
#include "graph/op.h"
#include "graph/params.h"

/* Where a tensor's memory is. */
typedef enum {
    HOME_WORKSPACE, /* shared by tensors that are not needed at the same time */
    HOME_PLAN,      /* kept from run to run */
    HOME_FEED,      /* written by the host before a run */
    HOME_RESULT,    /* read by the host after a run */
    HOME_VALUES,    /* this and the rest are laid out by the param_table */
    HOME_GRADIENTS,
    HOME_VELOCITIES,
    HOME_VALUES_16,
    HOME_COUNT
} tensor_home;

typedef struct {
    tensor shape;
    tensor_home home;
    int parent, first_channel; /* if it is a run of another tensor's channels */
    size_t offset;             /* in bytes from the start of its home, if it has no parent */
    bool per_image;            /* a feed or result with rows for the images of every pass */
    const void *contents;      /* of a constant */
    bool detached;             /* a view through which no gradient passes */
    int exact;                 /* the fp32 tensor that it was rounded from, if any */
} tensor_site;

typedef struct {
    op *items;
    int count;
} op_list;

/* An op that runs once, before the op at `position` in the sequence of all passes. */
typedef struct {
    op op;
    int position;
} placed_op;

/* An output layer. */
typedef struct {
    int layer;
    op_kind loss;    /* which says what task it serves */
    op outputs;      /* the op that gives the layer's outputs */
    tensor gradient; /* that its loss sends to outputs.in, in training */
    tensor report;   /* its loss_report records, in training */
} graph_head;

typedef struct {
    arena *memory;
    error *err;
    bool failed;

    dtype type;
    bool training;
    int images;              /* in one pass */
    int norm_groups;         /* in one pass */
    int first_image;         /* of the batch: the earlier ones are other ranks' */
    int other_images;        /* that all other ranks take */
    int max_boxes;           /* in each image's truth */
    int layer;               /* being built */
    int param_owner;         /* the layer whose parameters it uses, which is usually itself */
    int first_trained_layer; /* earlier ones get no gradient */

    param_table params;
    tensor_site *sites; /* by id - 1 */
    int site_count;
    op_list setup; /* runs when the parameters have changed */
    op_list pass;  /* runs for each `images` of the batch */
    op_list update;
    placed_op *exchange; /* with other ranks, in order */
    int exchange_count;
    graph_head *heads;
    int head_count;

    tensor image; /* the network's input */
    tensor state; /* a step_state, in training */
    tensor truth; /* what the heads compare with, in training */

    tensor vote, votes; /* with other ranks: a float that each feeds, and their sum as a result */
} graph;

/* Tensors. */
tensor graph_tensor(graph *g, tensor_home home, dtype type, int n, int h, int w, int c);
tensor graph_map(graph *g, int h, int w, int c); /* activations for the images of one pass */
tensor graph_records(graph *g, tensor_home home, int count, size_t size);     /* `count` an image */
tensor graph_record(graph *g, tensor_home home, size_t size);                 /* one in all */
tensor graph_constant(graph *g, const void *records, int count, size_t size); /* copies them */

/* Declares a parameter of g->param_owner, or gives the one of that kind that it already has. */
tensor graph_param(graph *g, param description);
const param *graph_find_param(const graph *g, int layer, param_kind kind);

/* Channels of `in`, from one that starts a pack. */
tensor graph_view(graph *g, tensor in, int first, int count);

/* Makes `part`, which has no place yet, the channels of `whole` from `first`. */
void graph_nest(graph *g, tensor part, tensor whole, int first);

/* `in` as a constant, to the backward pass. */
tensor graph_detach(graph *g, tensor in);

/* The place of a parameter in another of the homes that the param_table lays out. */
tensor graph_twin(graph *g, tensor parameter, tensor_home home, dtype type);

/* The elements from `first` to `end` of such a home, which are multiples of PARAM_ALIGNMENT. */
tensor graph_params(graph *g, tensor_home home, dtype type, size_t first, size_t end);

static inline bool tensor_same_shape(tensor a, tensor b)
{
    return a.n == b.n && a.h == b.h && a.w == b.w && a.c == b.c;
}

tensor_site *graph_site(const graph *g, tensor t);

/* The tensor that owns the memory of `t`, and where in its pixels `t` starts. */
tensor graph_root(const graph *g, tensor t, int *first_channel);
bool graph_is_detached(const graph *g, tensor t);

/* Where a tensor's channels are in its root. An absent one has none. */
typedef struct {
    int root, first, end;
} channel_run;

channel_run graph_run(const graph *g, tensor t);

static inline bool runs_overlap(channel_run a, channel_run b)
{
    return a.root == b.root && a.first < b.end && b.first < a.end;
}

static inline bool run_contains(channel_run outer, channel_run inner)
{
    return outer.root == inner.root && outer.first <= inner.first && inner.end <= outer.end;
}

/* Host memory that lasts as long as the graph, or NULL. */
void *graph_alloc(graph *g, size_t count, size_t size);

/* Appends the op to a list and returns its `out`. */
tensor graph_append(graph *g, op_list *list, op o);

/* Appends the op to the pass and returns its `out`. */
tensor graph_add(graph *g, op o);

/* Takes an op out of the pass, whose later ops move up. */
void graph_remove(graph *g, op *o);

/* Makes `outputs` a head and returns its `out`. In training, `loss` is added too: it gets its out,
 * truth and report here, and its `in` unless it has one. */
tensor graph_add_head(graph *g, op outputs, op loss);

/* Common ops. */
tensor graph_conv(graph *g, tensor in, tensor kernel, conv_settings conv, int h, int w);
tensor graph_batch_norm(graph *g, tensor in, tensor norm, activation kind);
tensor graph_activate(graph *g, tensor in, tensor bias, activation kind); /* `bias` may be absent */
tensor graph_pool(graph *g, tensor in, pool_settings pool, int h, int w);
tensor graph_softpool(graph *g, tensor in, volume_settings volume, int h, int w);
tensor graph_upsample(graph *g, tensor in, int factor, float scale);
tensor graph_resize(graph *g, tensor in, resize_settings resize, int h, int w);
tensor graph_affine(graph *g, tensor in, float scale, float shift);
tensor graph_dropout(graph *g, tensor in, float probability);
tensor graph_sum(graph *g, tensor base, tensor other); /* over the channels that both have */
tensor graph_multiply(graph *g, tensor in, tensor factor);
tensor graph_for_each_image(graph *g, tensor values); /* of one image, in fp32 */

/* Stands for a PARAM_NORM in graph_batch_norm, which then normalises each image alone, in inference
 * too. */
tensor graph_instance_norm(graph *g, int channels);

/* Stands for `norm` there likewise, to train with the statistics of OP_CROSS_STATS. */
tensor graph_cross_batch_stats(graph *g, tensor in, tensor norm);

/* Some values, such as positions, need fp32 in a 16-bit graph. Layers are handed a rounded copy,
 * from which graph_exact leads back to the original. Sums and resizing keep to fp32 by themselves.
 */
tensor graph_round(graph *g, tensor in);
tensor graph_widen(graph *g, tensor in);
tensor graph_exact(const graph *g, tensor t);

/* OP_CORRELATE with the pyramid of `second`, of any number of levels. `coords` may be absent. */
tensor graph_correlate(graph *g, tensor first, tensor second, tensor coords,
                       correlation_settings s);

/* A kernel of signs, whose gradient goes straight to `kernel`. */
tensor graph_binarise(graph *g, tensor kernel);

tensor graph_zeros(graph *g, dtype type, int h, int w, int c);

/* The first `count` channels of `in`, with zeros after them if it has fewer. */
tensor graph_fit_channels(graph *g, tensor in, int count);

/* These two copy nothing where the channels fall on whole packs. */
tensor graph_slice(graph *g, tensor in, int first, int count);
tensor graph_concat(graph *g, const tensor *parts, int count);

/* Moves elements within each image. `source` maps an index of the result to one of `in`, both in
 * Darknet's order [c][h][w], or to -1 for a zero. No index of `in` may be used twice. */
typedef int64_t gather_source(const void *context, int64_t index);
tensor graph_gather(graph *g, tensor in, int h, int w, int c, gather_source *source,
                    const void *context);

/* The same elements in Darknet's order, in another shape. */
tensor graph_reshape(graph *g, tensor in, int h, int w, int c);
