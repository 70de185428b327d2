/* A layer type is one file: its keys, and the ops that it becomes. The graph derives the backward
 * pass from the ops, and a weights file holds the parameters in the order of their declaration. */
#pragma once

#include "cfg/cfg.h"
#include "graph/graph.h"
#include "layers/net_section.h"

/* What a head tells the data loader and the scorer. The last head's counts. */
typedef struct {
    int classes;   /* 0 if the network is no detector */
    int max_boxes; /* 0 unless the cfg sets `max` */
    float jitter, resize, random;
    cfg_ints class_map; /* if it has items, the network's class for each of the labels' */
    bool has_tree;
} detector_traits;

/* The [repeat] block that a layer is in. Outside one, `times` is 1. */
typedef struct {
    int first; /* the index of [repeat] */
    int run, times;
    tensor *results; /* of the runs so far */
    bool again;      /* set by [end], to go back */
} layer_loop;

/* A layer's place in the network, while it is built. */
typedef struct {
    const cfg_section *cfg;
    int index;
    tensor image, previous;
    int depth;         /* of `previous` */
    int *output_depth; /* 1, unless the layer sets it */
    const cfg_section *net;
    const net_settings *settings;
    tensor *outputs;             /* the latest of each layer; a head's is absent */
    const cfg_section *sections; /* of all layers, by index */
    int layer_count;
    detector_traits *detector;
    const char *const *names; /* of all layers; NULL where there is none */
    layer_loop *loop;
    bool first_build; /* later ones, for plans, repeat no warnings */
} layer_site;

typedef struct {
    const char *name, *alias;
    const cfg_key *keys;
    size_t keys_size;
    bool ignores_previous; /* so that it may follow a head */
    /* Sets `out`, or fails through cfg_fail(g->err, at->cfg, ...). Runs once for every plan. */
    bool (*build)(tensor *out, graph *g, const layer_site *at, const void *keys);
} layer_type;

/* Ends with NULL. */
extern const layer_type *const layer_types[];

/* By its name or alias, in any case; or NULL. */
const layer_type *layer_type_named(const char *name);

/* A reference, the value of `key`, is a layer's name or index, or a negative count back from this
 * layer. It must lead to an earlier layer. "image" is the network's input. */
bool layer_find_output(tensor *out, const layer_site *at, const char *key, const char *reference,
                       error *err);

/* The same for any layer, later ones too. Gives its index, or LAYER_IMAGE. */
enum { LAYER_IMAGE = -1 };
bool layer_find_index(int *index, const layer_site *at, const char *key, const char *reference,
                      error *err);

/* Whether a later layer names this one, or the next adds it to or multiplies it by another. */
bool layer_is_joined(const layer_site *at);

/* Fails if the layer's name could be taken for another reference. */
bool layer_check_name(const layer_site *at, error *err);

/* Fails, at `key`, unless two maps that the layer joins have the same width and height. */
bool layer_check_same_size(const layer_site *at, const char *key, tensor a, tensor b, error *err);

/* The choices of `activation`: those of math/activation.h, then the ones across channels. */
extern const char *const layer_activations[];
#define LAYER_ACTIVATION(owner, usual)                                                             \
    CFG_CHOICE(owner, activation, .choices = layer_activations, .fallback = (usual),               \
               .help = "the function applied to the output")

/* `shift` is what graph_batch_norm takes, a PARAM_BIAS or absent, and comes before the activation.
 */
tensor layer_activate(graph *g, tensor in, tensor shift, int choice);

/* Declares a PARAM_NORM, or a PARAM_BIAS. */
tensor layer_shift_param(graph *g, int channels, bool batch_norm, bool adam);

/* The fixed blur through which `antialiasing` applies a layer's stride. */
tensor layer_blur(graph *g, tensor in, int antialiasing, int stride_y, int stride_x);

/* One axis of a pooling layer, whose `padding` is the total of both ends. Sets the axis and the
 * output's length, or fails. */
bool layer_pool_axis(window_axis *axis, int *out, const layer_site *at, int length, int size,
                     int stride, int padding, error *err);

enum { LAYER_MAX_WINDOW = 1024, LAYER_MAX_CHANNELS = 1 << 20 };
