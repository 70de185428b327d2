/* What a back end offers. Work is queued and done in order. A failure is remembered, and reported
 * by the next wait(). One thread uses a device at a time. */
#pragma once

#include "base/error.h"
#include "graph/op.h"

C_BEGIN

typedef struct device device;
typedef struct device_program device_program;

/* The best convolution kernels that a GPU may use. Lower tiers let one card test them all. */
typedef enum { TIER_BEST, TIER_MMA, TIER_GENERAL } conv_tier;

typedef struct {
    int op; /* its index in the program */
    const char *kernel;
    double seconds;
} kernel_time;

/* What a device sustains each second, on a large copy and on a large matrix product. */
typedef struct {
    double bytes, flops;
} device_rates;

struct device {
    char name[128];
    bool is_gpu; /* the CPU takes fp32 tensors only, and its memory is the host's */
    dtype train_type, infer_type; /* the defaults */

    void (*close)(device *d);

    /* Zeroed and aligned to 256 bytes. A failure for lack of room sets err->out_of_memory and
     * leaves the device usable. release() waits for queued work, and takes NULL. */
    void *(*alloc)(device *d, size_t bytes, error *err);
    void (*release)(device *d, void *memory);
    size_t (*free_bytes)(device *d);

    /* `from` may be reused as soon as this returns. */
    void (*upload)(device *d, void *to, const void *from, size_t bytes);
    /* Host memory that a GPU reads directly; these are NULL on the CPU. pin() gives NULL if there
     * is none to be had. What is uploaded from it must stay as it is until that has been waited
     * for. */
    void *(*pin)(device *d, size_t bytes);
    void (*unpin)(device *d, void *memory);
    void (*upload_pinned)(device *d, void *to, const void *from, size_t bytes);
    /* `to` is filled once wait() has been called with this ticket or a later one. */
    uint64_t (*download)(device *d, void *to, const void *from, size_t bytes);
    /* DEVICE_ALL_WORK waits for everything queued. */
    bool (*wait)(device *d, uint64_t ticket, error *err);

    /* These see an op's shapes, strides and types, but no data yet. */
    size_t (*scratch_bytes)(device *d, const op *o);
    /* Whether this OP_CONV, and its weight gradient, want their input of at most NARROW_PACK
     * channels with a stride of NARROW_PACK. */
    bool (*reads_narrow)(device *d, const op *conv);
    /* Whether it takes this OP_CONV, which has `pooled`. NULL if it takes none. */
    bool (*pools_in_conv)(device *d, const op *conv);
    /* How this OP_CONV wants weights that stay the same from run to run. May be NULL. */
    weight_layout (*wanted_layout)(device *d, const op *conv);
    /* Whether it takes this OP_CONV_WEIGHT_GRAD, which has `stats`. NULL if it takes none. */
    bool (*fuses_norm_grad)(device *d, const op *weight_grad);

    /* Keeps its own copy of the ops, and allocates all that run() needs. */
    device_program *(*compile)(device *d, const op *ops, int count, error *err);
    void (*run)(device *d, device_program *program);
    void (*discard)(device *d, device_program *program);

    /* Runs the program once, a kernel at a time, and returns how many `times` it filled. */
    int (*profile)(device *d, device_program *program, kernel_time *times, int capacity);
    /* NULL if they are not known. */
    device_rates (*rates)(device *d, dtype type);
};

#define DEVICE_ALL_WORK UINT64_MAX

static inline bool device_read(device *d, void *to, const void *from, size_t bytes, error *err)
{
    return d->wait(d, d->download(d, to, from, bytes), err);
}

C_END
