/* How an op puts its work on the CPU. Each op has one function. It runs once as a dry run, which
 * only measures scratch memory, and then whenever the op does. So it asks for its scratch with
 * cpu_scratch(), and touches memory only in the tasks that it gives to cpu_for(). */
#pragma once

#include "base/threads.h"
#include "graph/op.h"

typedef struct cpu_kernels cpu_kernels;

typedef struct {
    const cpu_kernels *kernels;
    thread_pool *pool;
    int threads;
    size_t cache_bytes; /* a core's second level; it may guide the cut, never the arithmetic */
    bool dry_run;       /* the op's tensors have no data */
    char *scratch;
    size_t scratch_used;
} cpu_queue;

/* Memory that holds anything and lasts until the op ends, aligned to 64 bytes. NULL in a dry run.
 * For each thread's own, ask for q->threads times as much. */
void *cpu_scratch(cpu_queue *q, size_t count, size_t size);

/* thread_pool_run, with denormal numbers flushed to zero. Does nothing in a dry run. */
void cpu_for(cpu_queue *q, size_t items, thread_task *task, void *context);

static inline float *cpu_at(const tensor *t, size_t pixel, int channel)
{
    return (float *)t->data + pixel * (size_t)t->stride + channel;
}

/* The order in which this OP_CONV wants its weights, and the OP_CONVERT that gives it. */
weight_layout cpu_conv_layout(const cpu_kernels *kernels, const op *o);
void cpu_lay_out_weights(cpu_queue *q, const op *o);

void cpu_conv(cpu_queue *q, const op *o);
void cpu_conv_data_grad(cpu_queue *q, const op *o);
void cpu_conv_weight_grad(cpu_queue *q, const op *o);

/* OP_ACTIVATE and its gradient, with `pooled`. */
void cpu_activate_pooled(cpu_queue *q, const op *o);

/* Every op of op_detect.h. */
void cpu_detect(cpu_queue *q, const op *o);

/* Every op of portable/portable.h. */
void cpu_portable(cpu_queue *q, const op *o);
