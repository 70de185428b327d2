/* OP_CORRELATE_SECOND_GRAD, as a gather. A block owns a patch of 8 x 8 cells and a slice of their
 * channels. It finds, in a fixed order, the tiles whose boxes touch the patch, and in those the
 * queries whose windows do, and multiplies 64 of them at a time. So scattered windows cost more
 * searching but no more arithmetic. The limit is making the weights.
 *
 * A coarse level has few patches with many queries each. Several blocks then share out the tiles,
 * and a last kernel adds up their sums. */
#include "cuda/correlate_grad.cuh"
#include "cuda/ops.cuh"

using namespace correlate;

namespace
{

/* An item is one set of windows of one tile. */
struct gather_job {
    tiling queries, patches;
    int items; /* in a plane */
    int slices, shares;
    cell_box *boxes;        /* [plane][item] */
    placed_window *windows; /* [plane][item][query] */
    tensor partials;        /* `shares` fp32 copies of the output, if there are several */
};

/* A warp has an item. */
template <class T>
__global__ void __launch_bounds__(THREADS)
    place_kernel(const __grid_constant__ op o, const __grid_constant__ gather_job job)
{
    const unsigned item = blockIdx.x * WARPS + threadIdx.x / WARP;
    unsigned index = item;
    const int2 corner = job.queries.corner_of(take(index, job.queries.tiles));
    const int set = take(index, op_coordinate_sets(&o));
    await_previous_kernel();
    if (index >= (unsigned)job.queries.planes) return;
    const cell_box box = place_windows<T>(
        job.windows + (size_t)item * QUERIES, o, {job.queries.plane_of(o.in, index), corner},
        job.patches.plane_of(o.out, index),
        {set, o.correlation.level, correlation_cells(&o.correlation)});
    if (threadIdx.x % WARP == 0) job.boxes[item] = box;
}

enum { WINDOWS_A_THREAD = 4, ITEMS_AT_ONCE = THREADS * WINDOWS_A_THREAD / QUERIES, RING = 2048 };
static_assert(RING >= DEPTH + THREADS * WINDOWS_A_THREAD);

struct search_memory {
    int warp_counts[WARPS];
    unsigned items[THREADS];
    unsigned found[RING]; /* item * QUERIES + query */
};

/* The windows that touch a patch. All threads of the block call each function together. */
struct window_search {
    search_memory &memory;
    const cell_box *boxes;
    const placed_window *windows;
    cell_box patch;
    int side;
    int next_item, item_step, item_end;
    int listed = 0, opened = 0; /* of memory.items */
    unsigned found = 0, used = 0;

    /* The sum of `count` over the threads before this one. It adds that over all to `total`. */
    __device__ int count_before(int count, unsigned &total)
    {
        const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
        int through = count;
        for (int d = 1; d < WARP; d *= 2) {
            int below = __shfl_up_sync(ALL_LANES, through, d);
            if (lane >= d) through += below;
        }
        if (lane == WARP - 1) memory.warp_counts[warp] = through;
        __syncthreads();
#pragma unroll
        for (int w = 0; w < WARPS; w++) {
            total += memory.warp_counts[w];
            if (w < warp) through += memory.warp_counts[w];
        }
        return through - count;
    }

    __device__ void list_items()
    {
        const int item = next_item + threadIdx.x * item_step;
        const bool touches = item < item_end && !cell_box(boxes[item]).clipped(patch).is_empty();
        unsigned total = 0;
        const int at = count_before(touches, total);
        if (touches) memory.items[at] = item;
        listed = (int)total;
        opened = 0;
        next_item += THREADS * item_step;
    }

    __device__ void open_items()
    {
        enum { TEAM = QUERIES / WINDOWS_A_THREAD };
        const int entry = opened + threadIdx.x / TEAM;
        const unsigned first =
            entry < listed ? memory.items[entry] * QUERIES + threadIdx.x % TEAM : 0;
        unsigned touching = 0;
#pragma unroll
        for (int k = 0; k < WINDOWS_A_THREAD; k++) {
            const int2 corner = reinterpret_cast<const int2 &>(windows[first + k * TEAM]);
            touching |= !square_at(corner.x, corner.y, side).clipped(patch).is_empty() << k;
        }
        if (entry >= listed) touching = 0;
        unsigned at = found;
        at += count_before(__popc(touching), found);
#pragma unroll
        for (int k = 0; k < WINDOWS_A_THREAD; k++)
            if (touching >> k & 1) memory.found[at++ % RING] = first + k * TEAM;
        opened += ITEMS_AT_ONCE;
    }

    /* How many windows, up to DEPTH, are ready from `used` on. */
    __device__ int fill()
    {
        while (found - used < DEPTH && (opened < listed || next_item < item_end)) {
            if (opened < listed)
                open_items();
            else
                list_items();
            __syncthreads();
        }
        return (int)min(found - used, (unsigned)DEPTH);
    }
};

template <class T>
struct gather_memory {
    product_operands<T> operands;
    placed_window windows[DEPTH];
    const T *grads[DEPTH];
    search_memory search;
};

/* Notes the next windows for the warps that weigh them. Lane k returns the pixel of its warp's
 * query k. */
template <class T>
__device__ __forceinline__ int take_windows(gather_memory<T> &memory, const window_search &search,
                                            int count, const op &o, const tiling &queries,
                                            plane map)
{
    const int lane = threadIdx.x % WARP, row = threadIdx.x / WARP * ROWS_A_WARP + lane;
    if (lane >= ROWS_A_WARP) return -1;
    if (row >= count) {
        memory.windows[row] = {correlation_nowhere()};
        return -1;
    }
    unsigned index = memory.search.found[(search.used + row) % RING];
    memory.windows[row] = search.windows[index];
    const int query = take(index, QUERIES), tile = take(index, queries.tiles);
    const int pixel = query_tile{map, queries.corner_of(tile)}.pixel(query);
    memory.grads[row] = tensor_at<T>(
        o.grad, pixel, correlation_first_channel(&o.correlation, index, o.correlation.level));
    return pixel;
}

template <class T, bool TENSOR_CORES>
__global__ void __launch_bounds__(THREADS, 2)
    gather_kernel(const __grid_constant__ op o, const __grid_constant__ gather_job job)
{
    extern __shared__ uint4 shared[];
    auto &memory = *reinterpret_cast<gather_memory<T> *>(shared);
    const int lane = threadIdx.x % WARP, own = threadIdx.x / WARP * ROWS_A_WARP;
    unsigned index = blockIdx.x;
    const int first_channel = take(index, job.slices) * SLICE<T>, share = take(index, job.shares);
    const int2 corner = job.patches.corner_of(take(index, job.patches.tiles));
    query_tile patch = {job.patches.plane_of(o.out, index), corner};
    const plane queries = job.queries.plane_of(o.in, index);
    const int2 cell = {corner.x + lane % TILE, corner.y + lane / TILE};
    window_search search = {
        memory.search,
        job.boxes + (size_t)index * job.items,
        job.windows + (size_t)index * job.items * QUERIES,
        square_at(corner.x, corner.y, TILE).clipped({0, 0, patch.map.w, patch.map.h}),
        correlation_cells(&o.correlation),
        share,
        job.shares,
        job.items};

    await_previous_kernel();
    slice_sums<T, TENSOR_CORES> sums;
    for (int count; (count = search.fill()) > 0; search.used += count) {
        const int pixel = take_windows(memory, search, count, o, job.queries, queries);
        __syncthreads();
        memory.operands.copy_rows(o.in, pixel, first_channel);
        pack<float> weights[2];
        weigh_cells<T>(weights, o.correlation, memory.windows + own,
                       {cell, {cell.x, cell.y + WARP / TILE}},
                       [&](int k) { return memory.grads[own + k]; });
        pack_store(&memory.operands.weights[lane][own], weights[0]);
        pack_store(&memory.operands.weights[WARP + lane][own], weights[1]);
        await_units();
        sums.multiply(memory.operands, count, o.in.c - first_channel);
    }

    if (job.shares == 1)
        return sums.template store<T>(o.out, o.addend, patch, first_channel, o.correlation.scale);
    patch.map.first += share * (int)tensor_pixels(o.out);
    sums.template store<float>(job.partials, {}, patch, first_channel, o.correlation.scale);
}

/* A thread has a pack. */
template <class T>
__global__ void __launch_bounds__(THREADS)
    total_kernel(const __grid_constant__ op o, tensor partials, int shares)
{
    await_previous_kernel();
    unsigned pixel = blockIdx.x * THREADS + threadIdx.x;
    const int channel = take(pixel, tensor_lanes(o.out) / PACK) * PACK;
    if (pixel >= tensor_pixels(o.out)) return;
    pack<float> sum = {};
#pragma unroll 8
    for (int share = 0; share < shares; share++)
        pack_add(sum, pack_load(tensor_at<float>(partials, share * tensor_pixels(o.out) + pixel,
                                                 channel)));
    pack_store_result<T>(o, pixel, channel, sum);
}

template <class T, bool TENSOR_CORES>
void gather(gpu_queue *q, const op &o)
{
    gather_job job = {tiling(o.in, o.correlation.step), tiling(o.out, o.correlation.step)};
    job.items = job.queries.tiles * op_coordinate_sets(&o);
    job.slices = DIVIDE_UP(o.out.c, SLICE<T>);
    const unsigned items = job.queries.planes * job.items;
    const unsigned blocks = job.patches.planes * job.patches.tiles * job.slices;
    const int to_fill_the_card = (int)(2 * q->card.multiprocessors / blocks);
    job.shares = MAX(MIN(job.items / job.patches.tiles, to_fill_the_card), 1);
    job.boxes = queue_scratch<cell_box>(q, items);
    job.windows = queue_scratch<placed_window>(q, (size_t)items * QUERIES);
    const size_t packs = tensor_pixels(o.out) * tensor_lanes(o.out) / PACK;
    if (job.shares > 1)
        job.partials = {queue_scratch<pack<float>>(q, job.shares * packs),
                        job.shares * o.out.n,
                        o.out.h,
                        o.out.w,
                        o.out.c,
                        tensor_lanes(o.out),
                        DTYPE_F32};

    queue_launch(q, "correlation windows", place_kernel<T>, {DIVIDE_UP(items, WARPS), THREADS},
                 within_planes(o), job);
    queue_launch(q, "correlation second grad", gather_kernel<T, TENSOR_CORES>,
                 {blocks * job.shares, THREADS, sizeof(gather_memory<T>)}, within_planes(o), job);
    if (job.shares > 1)
        queue_launch(q, "correlation total", total_kernel<T>,
                     {(unsigned)DIVIDE_UP(packs, THREADS), THREADS}, o, job.partials, job.shares);
}

} // namespace

void gpu_correlate_second_grad(gpu_queue *q, const op &o)
{
    with_arithmetic(q->card, o.out.type, [&](auto element, auto tensor_cores) {
        gather<decltype(element), tensor_cores.value>(q, o);
    });
}
