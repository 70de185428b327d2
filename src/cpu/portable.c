#include "portable/portable.h"
#include "cpu/queue.h"

#include <stdlib.h>

enum { STEPS_PER_TASK = 2048 };

typedef struct {
    const op *o;
    work_shape shape;
    size_t items, items_per_task;
} portable_job;

#define PORTABLE_TASK(kind, shape_of, do_item)                                                     \
    static void do_item##s(void *context, size_t task, int thread)                                 \
    {                                                                                              \
        (void)thread;                                                                              \
        const portable_job *job = context;                                                         \
        const op o = *job->o; /* a copy, which no store to a tensor can alias */                   \
        size_t first = task * job->items_per_task, across = (size_t)job->shape.across;             \
        work_item item = {.row = first / across, .across = (int)(first % across), .team = 1};      \
        for (size_t left = MIN(job->items_per_task, job->items - first); left; left--) {           \
            do_item(&o, item);                                                                     \
            if (++item.across == (int)across) item = (work_item){.row = item.row + 1, .team = 1};  \
        }                                                                                          \
    }
PORTABLE_OPS(PORTABLE_TASK)

static void run_items(cpu_queue *q, const op *o, work_shape shape, thread_task *task)
{
    portable_job job = {o, shape, shape.rows * (size_t)shape.across,
                        DIVIDE_UP(STEPS_PER_TASK, shape.shared)};
    cpu_for(q, DIVIDE_UP(job.items, job.items_per_task), task, &job);
}

void cpu_portable(cpu_queue *q, const op *o)
{
#define PORTABLE_CASE(kind, shape_of, do_item)                                                     \
    case kind: run_items(q, o, shape_of(o), do_item##s); break;
    switch (o->kind) {
        PORTABLE_OPS(PORTABLE_CASE)
    default: abort(); /* an op that the back end has not been taught */
    }
}
