/* OP_CORRELATE_SECOND_GRAD, as a gather. A block owns a patch of 8 x 8 cells and a slice of their
 * channels. It finds, in a fixed order, the tiles whose boxes touch the patch, and in those the
 * queries whose windows do, and multiplies 64 of them at a time. So scattered windows cost more
 * searching but no more arithmetic. The limit is the latency of each step.
 *
 * A coarse level has few patches with many queries each. Several blocks then share out the tiles,
 * and a last kernel adds up their sums. */
#include "cuda/correlate_grad.cuh"
#include "cuda/ops.cuh"

using namespace correlate;

namespace
{

struct gather_job {
    window_table table;
    tiling patches;
    int items; /* in a plane */
    divisor slices, shares;
    tensor partials; /* an fp32 copy of the output for each share, if there are several */
};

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
    const int2 *corners;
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
            const int2 corner = corners[first + k * TEAM];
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
    weighted_window<T> windows[DEPTH];
    search_memory search;
};

/* Notes the next windows for the warps that weigh them. Lane k returns the pixel of its warp's
 * query k. */
template <class T>
__device__ __forceinline__ int take_windows(gather_memory<T> &memory, const window_search &search,
                                            int count, const window_table &table, plane map)
{
    const int lane = threadIdx.x % WARP, row = threadIdx.x / WARP * ROWS_A_WARP + lane;
    if (lane >= ROWS_A_WARP) return -1;
    if (row >= count) {
        memory.windows[row] = {{correlation_nowhere().x, correlation_nowhere().y},
                               static_cast<const bits_of<T> *>(table.weights.data)};
        return -1;
    }
    const unsigned found = memory.search.found[(search.used + row) % RING];
    unsigned set = found / QUERIES;
    const int2 corner = table.queries.corner_of(table.queries.tiles.split(set));
    const int pixel = query_tile{map, corner}.pixel(found % QUERIES);
    memory.windows[row] = weighted_window<T>::of(table, search.corners[found], pixel, set, 0);
    return pixel;
}

template <class T, bool TENSOR_CORES>
__global__ void __launch_bounds__(THREADS, 2)
    gather_kernel(const __grid_constant__ op o, const __grid_constant__ gather_job job)
{
    extern __shared__ uint4 shared[];
    auto &memory = *reinterpret_cast<gather_memory<T> *>(shared);
    const window_table &table = job.table;
    const int lane = threadIdx.x % WARP, own = threadIdx.x / WARP * ROWS_A_WARP;
    unsigned index = blockIdx.x;
    const int first_channel = job.slices.split(index) * SLICE<T>, share = job.shares.split(index);
    const int2 corner = job.patches.corner_of(job.patches.tiles.split(index));
    query_tile patch = {job.patches.plane_of(o.out, index), corner};
    const plane queries = table.queries.plane_of(o.in, index);
    const int2 cell = {corner.x + lane % TILE, corner.y + lane / TILE};
    window_search search = {
        memory.search,
        table.boxes + (size_t)index * job.items,
        table.corners + (size_t)index * job.items * QUERIES,
        square_at(corner.x, corner.y, TILE).clipped({0, 0, patch.map.w, patch.map.h}),
        table.side,
        share,
        (int)job.shares.value,
        job.items};

    await_previous_kernel();
    slice_sums<T, TENSOR_CORES> sums;
    for (int count; (count = search.fill()) > 0; search.used += count) {
        const int pixel = take_windows(memory, search, count, table, queries);
        __syncthreads();
        memory.operands.copy_rows(o.in, pixel, first_channel);
        const weight_block<T> weights(table, memory.windows + own, cell,
                                      {cell.x, cell.y + WARP / TILE});
        using column = typename weight_block<T>::column;
        reinterpret_cast<column &>(memory.operands.weights[lane][own]) = weights.of_cell[0];
        reinterpret_cast<column &>(memory.operands.weights[WARP + lane][own]) = weights.of_cell[1];
        await_units();
        sums.multiply(memory.operands, count, o.in.c - first_channel);
    }

    if (job.shares.value == 1)
        return sums.template store<T>(o.out, o.addend, patch, first_channel, o.correlation.scale);
    patch.map.first += share * (int)tensor_pixels(o.out);
    sums.template store<float>(job.partials, {}, patch, first_channel, o.correlation.scale);
}

/* A thread has a pack. */
template <class T>
__global__ void __launch_bounds__(THREADS)
    total_kernel(const __grid_constant__ op o, tensor partials, int shares, divisor packs)
{
    await_previous_kernel();
    unsigned pixel = blockIdx.x * THREADS + threadIdx.x;
    const int channel = packs.split(pixel) * PACK;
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
    gather_job job = {make_window_table(q, o, o.in, &o.out, o.correlation.level, 1),
                      tiling(o.out, o.correlation.step)};
    job.items = job.table.queries.tiles.value * job.table.sets.value;
    job.slices = divisor(DIVIDE_UP(o.out.c, SLICE<T>));
    const unsigned blocks = job.patches.planes * job.patches.tiles.value * job.slices.value;
    const unsigned to_fill_the_card = 2 * q->card.multiprocessors / blocks;
    const int shares = MAX(MIN(job.items / job.patches.tiles.value, to_fill_the_card), 1);
    const divisor packs(tensor_lanes(o.out) / PACK);
    const size_t out_packs = tensor_pixels(o.out) * packs.value;
    job.shares = divisor(shares);
    if (shares > 1) {
        job.partials = o.out;
        job.partials.data = queue_scratch<pack<float>>(q, shares * out_packs);
        job.partials.stride = tensor_lanes(o.out);
    }

    queue_launch(q, "correlation second grad", gather_kernel<T, TENSOR_CORES>,
                 {blocks * shares, THREADS, sizeof(gather_memory<T>)}, o, job);
    if (shares > 1)
        queue_launch(q, "correlation total", total_kernel<T>,
                     {(unsigned)DIVIDE_UP(out_packs, THREADS), THREADS}, o, job.partials, shares,
                     packs);
}

} // namespace

void gpu_correlate_second_grad(gpu_queue *q, const op &o)
{
    with_arithmetic(q->card, o.out.type, [&](auto element, auto tensor_cores) {
        gather<decltype(element), tensor_cores.value>(q, o);
    });
}
