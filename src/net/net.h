/* A loaded network: its cfg, and its parameters on a device. Plans (plan.h) run it. */
#pragma once

#include "graph/device.h"
#include "layers/layer.h"
#include "layers/net_section.h"

/* The keys that every layer accepts. */
typedef struct {
    const char *name;
    float learning_rate, clip;
    int stopbackward, dont_update, burnin_update;
    bool onlyforward, train_only_bn, dontload, dontloadscales;
} layer_options;

extern const cfg_key net_layer_option_keys[];

typedef struct {
    const layer_type *type;
    const void *keys;
    layer_options options;
    tensor shape; /* of its output, for one image of the cfg's size */
} net_layer;

/* A place in a cfg that --set has written. */
typedef struct {
    int section;
    const char *key; /* NULL for the layer's type */
} net_change;

typedef struct {
    arena memory;
    const char *path;
    cfg_file cfg; /* section 0 is [net], section i + 1 is layer i */
    net_change *changes;
    int change_count;
    net_settings settings;
    detector_traits detector;
    net_layer *layers;
    int layer_count;
    graph_head *heads; /* as built for one image of the cfg's size */
    int head_count;
    param_table params;

    device *device;
    rank_group *ranks;       /* that share its training steps and its scoring, or NULL */
    uint64_t seen;           /* images trained on, as in a weights file */
    uint64_t version;        /* of the parameters: it rises whenever they change */
    void *homes[HOME_COUNT]; /* the workspace and the parameter arrays, shared by all plans */
    size_t workspace_bytes;
} net;

/* Reads and checks a cfg. This needs no device. */
net *net_open_edited(cfg_source source, error *err);

static inline net *net_open(const char *cfg_path, error *err)
{
    return net_open_edited((cfg_source){.path = cfg_path}, err);
}

/* The index of the layer that has this `name=`, or -1. */
int net_layer_named(const net *n, const char *name);

/* Writes a setting that has been changed into [net], for the cfg that a run records. */
bool net_note_setting(net *n, const char *key, int number, error *err);

typedef enum { TASK_NONE, TASK_DETECT, TASK_CLASSIFY, TASK_FLOW } task_kind;

/* What the network's heads are for. */
task_kind net_task(const net *n);

/* Fails unless it has a head, and so a loss. */
bool net_check_trainable(const net *n, error *err);

/* Whether the layers fit together on an input of another size than the cfg's. */
bool net_check_size(const net *n, int width, int height, error *err);

/* Close its plans first, and its device after. Takes NULL. */
void net_close(net *n);

typedef enum {
    WEIGHTS_COMPLETE,
    WEIGHTS_MAY_BE_PARTIAL,    /* a backbone: the layers after its end start fresh */
    WEIGHTS_MAY_BE_RETARGETED, /* or a detector of other classes, whose heads start fresh */
} weights_rule;

/* Puts the parameters on a device: from a Darknet or safetensors file, or drawn from `seed` where
 * there is none (`weights_path` may be NULL). */
bool net_load(net *n, device *d, const char *weights_path, weights_rule rule, uint64_t seed,
              error *err);

/* The arrays of params.floats that HOME_VELOCITIES holds in training: see OP_UPDATE. */
int net_optimizer_arrays(const net *n);

/* The step at which the average of `ema_alpha` starts, and that at which it replaces the values. */
typedef struct {
    int start, adoption;
} average_steps;

average_steps net_average_steps(const net *n);

/* By the images that the weights have seen, as in Darknet. */
static inline int64_t net_steps_done(const net *n)
{
    return (int64_t)MIN(n->seen / (uint64_t)n->settings.batch, (uint64_t)INT64_MAX);
}

/* Copies between an array that is laid out like HOME_VALUES and the body of a weights file. */
typedef enum { NET_PACK, NET_UNPACK } pack_direction;
bool net_pack(float *packed, float *values, const net *n, pack_direction direction, error *err);
size_t net_packed_floats(const net *n);

/* In a host copy of HOME_VALUES; -1 if there is none. */
int net_first_layer_not_finite(const net *n, const float *values);

/* The bytes of a weights file, after all queued work. Fails if a value is not finite. */
void *net_serialize(const net *n, arena *a, size_t *size, error *err);

/* The same from a host copy of HOME_VALUES. This uses no device, so any thread may call it. */
void *net_serialize_values(const net *n, float *values, uint64_t seen, arena *a, size_t *size,
                           error *err);

/* net_serialize and file_write. */
bool net_save(const net *n, const char *weights_path, error *err);
