/* Runs the ops of src/portable. An item has one thread, or a block if it has enough steps to share.
 * Neighbouring threads take neighbouring packs. These ops are bound by memory or by the launch. */
#include "cuda/ops.cuh"
#include "portable/portable.h"

enum { LONE_THREADS = 256, TEAM_MIN = 32, TEAM_MAX_THREADS = 512, STEPS_PER_MEMBER = 4 };

template <class Item>
static __global__ void __launch_bounds__(TEAM_MAX_THREADS)
    portable_kernel(const __grid_constant__ op o, work_shape shape, bool in_teams)
{
    await_previous_kernel();
    size_t index = in_teams ? blockIdx.x : (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    size_t row = index / shape.across;
    if (row >= shape.rows) return;
    work_item item = {row, (int)(index - row * shape.across), 0, 1};
    if (in_teams) {
        item.member = (int)threadIdx.x;
        item.team = (int)blockDim.x;
    }
    Item::run(&o, item);
}

template <class Item>
static void launch(gpu_queue *q, const op &o, work_shape shape)
{
    size_t items = shape.rows * shape.across;
    bool in_teams = shape.shared >= TEAM_MIN;
    launch_shape grid = {(unsigned)DIVIDE_UP(items, LONE_THREADS), LONE_THREADS};
    if (in_teams) {
        size_t team = ROUND_UP(shape.shared / STEPS_PER_MEMBER, 32);
        grid = {(unsigned)items, (unsigned)MIN(team, (size_t)TEAM_MAX_THREADS)};
    }
    queue_launch(q, op_name(o.kind), portable_kernel<Item>, grid, o, shape, in_teams);
}

#define PORTABLE_ITEM(kind, shape_of, do_item)                                                     \
    struct do_item##_function {                                                                    \
        static __device__ void run(const op *o, work_item item)                                    \
        {                                                                                          \
            do_item(o, item);                                                                      \
        }                                                                                          \
    };
PORTABLE_OPS(PORTABLE_ITEM)

void gpu_portable(gpu_queue *q, const op &o)
{
#define PORTABLE_CASE(kind, shape_of, do_item)                                                     \
    case kind: return launch<do_item##_function>(q, o, shape_of(&o));
    switch (o.kind) {
        PORTABLE_OPS(PORTABLE_CASE)
    default: q->status = cudaErrorNotSupported;
    }
}
