/* OP_CONV_WEIGHT_GRAD on Hopper: the sum over pixels of in[channel] x grad[channel].
 *
 * A block owns one tile of the weights and one split of the pixels. A warp loads steps of pixels
 * into a ring, and up to three consumer warpgroups multiply. Both operands are lines of channels,
 * which wgmma reads across the depth. The splits' sums go to scratch memory just as they lie in the
 * registers, and a second kernel adds them in order.
 *
 * A 3 x 3 window is limited by the tensor cores: a tile is all nine taps of 64 x 64 channels, which
 * share one fetch of the input. Other windows are limited by memory or by L2: a tile is up to three
 * strips of the input by 256 channels of the gradient. */
#include "cuda/ops.cuh"
#include "cuda/sm90/weight_grad_job.cuh"

struct tile_position {
    int input, output;
};

__device__ __forceinline__ tile_position position_of(const weight_grad_layout &layout, int tile)
{
    int input = (int)layout.output_tiles.quotient(tile);
    return {input, tile - input * (int)layout.output_tiles.value};
}

struct strip_position {
    int tap, channel;
};

__device__ __forceinline__ strip_position strip_at(const weight_grad_layout &layout, int strip)
{
    int tap = (int)layout.chunks.quotient(strip);
    return {tap, (strip - tap * (int)layout.chunks.value) * STRIP_CHANNELS};
}

/* Calls visit(i, weight) for those of a thread's four sums in columns 8 group to 8 group + 7 that
 * belong to a weight. */
template <class Visit>
__device__ __forceinline__ void for_each_weight(const weight_grad_layout &layout, int tile,
                                                int consumer, int group, int thread, Visit visit)
{
    tile_position at = position_of(layout, tile);
    int row = thread / WARP * 16 + thread % WARP / 4, column = group * 8 + thread % 4 * 2;
    bool rows_are_inputs = layout.tiling.fetch == FETCH_TAPS;
    int tap, first_input, first_output;
    if (rows_are_inputs) {
        strip_position strip = strip_at(layout, at.input * layout.tiling.consumers + consumer);
        tap = strip.tap;
        first_input = strip.channel + row;
        first_output = at.output * layout.tiling.columns + column;
    } else {
        int x = (group * 8 >= layout.chunk) + (group * 8 >= 2 * layout.chunk);
        tap = consumer * HALO_WINDOW + x;
        first_input = (at.input - x) * layout.chunk + column;
        first_output = at.output * WGMMA_ROWS + row;
    }
#pragma unroll
    for (int i = 0; i < 4; i++) {
        int down = i / 2 * 8, across = i % 2;
        int input = first_input + (rows_are_inputs ? down : across);
        int output = first_output + (rows_are_inputs ? across : down);
        if (tap < layout.taps && input < layout.channels && output < layout.lanes)
            visit(i, layout.total[((size_t)tap * layout.channels + input) * layout.lanes + output]);
    }
}

/* The splits take steps in turn, so that together they sweep the maps from end to end. */
struct block_share {
    int tile, split;
};

__device__ __forceinline__ block_share share_of_block(const weight_grad_job &job)
{
    int split = (int)job.layout.tiles.quotient(blockIdx.x);
    return {(int)(blockIdx.x - split * job.layout.tiles.value), split};
}

/* The first pixel of a step, in `grad`. */
__device__ __forceinline__ place step_place(const weight_grad_job &job, int step)
{
    weight_grad_tiling tiling = job.layout.tiling;
    if (tiling.fetch != FETCH_PATCHES)
        return place_of_index(step * tiling.pixels, job.columns, job.rows);
    place at = place_of_index(step, job.columns, job.rows);
    return {0, at.x * 8, at.y * tiling.pixels / 8, at.n};
}

/* Each of these two runs in one thread, and loads one copy of every step. */
__device__ __forceinline__ void load_grad(const weight_grad_job &job, block_share share)
{
    weight_grad_tiling tiling = job.layout.tiling;
    int strips = tiling.fetch == FETCH_TAPS ? tiling.columns / STRIP_CHANNELS : 1;
    int first_channel = position_of(job.layout, share.tile).output * strips * STRIP_CHANNELS;
    ring_cursor slot;
    for (int step = share.split; step < job.steps;
         step += job.layout.tiling.splits, slot.advance(job.stages)) {
        place at = step_place(job, step);
        uint32_t to = slot.data(job.stages), barrier = slot.filled(job.stages);
        slot.await_emptied(job.stages);
        barrier_expect(barrier, job.in_offset);
#pragma unroll 1
        for (int strip = 0; strip < strips; strip++, to += tiling.pixels * STRIP_LINE_BYTES) {
            at.c = first_channel + strip * STRIP_CHANNELS;
            if (tiling.fetch == FETCH_PATCHES)
                box_load(to, job.grad, at, barrier);
            else
                run_load(to, job.grad, at, 0, 0, barrier);
        }
    }
}

__device__ __forceinline__ void load_in(const weight_grad_job &job, block_share share, int copy)
{
    const weight_grad_layout &layout = job.layout;
    const window &w = job.window;
    int input_tile = position_of(layout, share.tile).input;
    strip_position strip = {0, input_tile * layout.chunk};
    if (layout.tiling.fetch == FETCH_TAPS)
        strip = strip_at(layout, input_tile * job.in_copies + copy);
    int tap = min(strip.tap, layout.taps - 1); /* the last tile may have strips to spare */
    int dx = tap % w.x.size * w.x.dilation, dy = tap / w.x.size * w.y.dilation;
    ring_cursor slot;
    for (int step = share.split; step < job.steps;
         step += job.layout.tiling.splits, slot.advance(job.stages)) {
        place at = step_place(job, step);
        at = {strip.channel, at.x * w.x.stride - w.x.padding, at.y * w.y.stride - w.y.padding,
              at.n};
        uint32_t to = slot.data(job.stages) + job.in_offset + copy * job.in_copy_bytes;
        uint32_t barrier = slot.filled(job.stages);
        slot.await_emptied(job.stages);
        barrier_expect(barrier, job.in_copy_bytes);
        if (layout.tiling.fetch == FETCH_PATCHES)
            box_load(to, job.in, {at.c, at.x + copy, at.y, at.n}, barrier);
        else
            run_load(to, job.in, at, dx, dy, barrier);
    }
}

__device__ __forceinline__ operand operand_in_slot(const weight_grad_operand &side, uint32_t slot,
                                                   int consumer)
{
    return operand_at(side.layout, slot + side.offset + consumer * side.consumer_bytes);
}

template <class T, int HALVES, int COUNT>
__device__ __forceinline__ void multiply_steps(float (&sums)[HALVES][COUNT],
                                               const weight_grad_job &job, int steps, int consumer)
{
    const ring &r = job.stages;
    int slices = job.layout.tiling.pixels / WGMMA_DEPTH;
    ring_cursor slot;
    uint32_t held = 0; /* released one step late, so that the tensor cores always have work */
#pragma unroll 1
    for (int step = 0; step < steps; step++, slot.advance(r)) {
        operand left = operand_in_slot(job.left, slot.data(r), consumer);
        operand right = operand_in_slot(job.right, slot.data(r), consumer);
        slot.await_filled(r);
#pragma unroll 1
        for (int slice = 0; slice < slices; slice++) {
            wgmma_begin();
#pragma unroll
            for (int half = 0; half < HALVES; half++)
                wgmma<T, 2 * COUNT, ACROSS_DEPTH, ACROSS_DEPTH>(
                    sums[half], left, right.after(half * job.in_offset / 2), true);
            wgmma_commit();
            left = left.after(job.left.slice_bytes);
            right = right.after(job.right.slice_bytes);
            if (slice == 1 && held) {
                wgmma_await<2>();
                barrier_arrive_as_warp(held);
            }
        }
        held = slot.emptied(r);
    }
    wgmma_await<0>();
#pragma unroll
    for (int half = 0; half < HALVES; half++) wgmma_settle(sums[half]);
}

template <class T, int COLUMNS>
__device__ __forceinline__ void consume(const weight_grad_job &job, block_share share, int consumer)
{
    /* An instruction must fit in the registers that the block is launched with. */
    constexpr int HALVES = COLUMNS == WGMMA_MAX_COLUMNS ? 2 : 1, GROUPS = COLUMNS / 8;
    const weight_grad_layout &layout = job.layout;
    float sums[HALVES][COLUMNS / 2 / HALVES] = {};
    multiply_steps<T>(sums, job, DIVIDE_UP(job.steps - share.split, layout.tiling.splits),
                      consumer);

    size_t first = ((size_t)blockIdx.x * layout.tiling.consumers + consumer) * GROUPS;
#pragma unroll
    for (int group = 0; group < GROUPS; group++) {
        const float *values = sums[group / (GROUPS / HALVES)] + group % (GROUPS / HALVES) * 4;
        layout.partials[(first + group) * WARPGROUP + threadIdx.x % WARPGROUP] =
            make_float4(values[0], values[1], values[2], values[3]);
    }
}

template <class T, int COLUMNS>
static __global__ void __launch_bounds__((1 + MAX_STRIPS) * WARPGROUP, 1)
    weight_grad_kernel(const __grid_constant__ weight_grad_job job)
{
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    int warp = warp_index();
    if (warp == 0) {
        map_prefetch(job.in);
        map_prefetch(job.grad);
        ring_init(job.stages, 1 + job.in_copies, job.layout.tiling.consumers * WARPGROUP_WARPS);
        fence_for_copy_engine();
    }
    await_rings();
    block_share share = share_of_block(job);
    if (warp < WARPGROUP_WARPS) {
        registers_shrink_to<32>();
        await_previous_kernel();
        if (!lane_is_elected()) return;
        if (warp == 0)
            load_grad(job, share);
        else if (warp <= job.in_copies)
            load_in(job, share, warp - 1);
    } else {
        registers_grow_to<160>();
        await_previous_kernel();
        consume<T, COLUMNS>(job, share, warp / WARPGROUP_WARPS - 1);
    }
#endif
}

enum { ADD_THREADS = 256 };

/* A thread adds every blockDim.y-th split of one float4, and then the first row adds the rows. */
static __global__ void __launch_bounds__(ADD_THREADS)
    add_splits(weight_grad_layout layout, int count)
{
    __shared__ float4 rows[ADD_THREADS];
    auto add = [](float4 a, float4 b) {
        return make_float4(a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w);
    };
    int index = (int)(blockIdx.x * blockDim.x + threadIdx.x);
    int groups = layout.tiling.columns / 8, group = index / WARPGROUP, owner = group / groups;
    int tile = owner / layout.tiling.consumers;
    auto for_each_total = [&](auto visit) {
        for_each_weight(layout, tile, owner - tile * layout.tiling.consumers,
                        group - owner * groups, index % WARPGROUP, visit);
    };
    await_previous_kernel();

    float before[4] = {};
    if (threadIdx.y == 0) for_each_total([&](int i, float &weight) { before[i] = weight; });
    float4 sum = {};
#pragma unroll 8
    for (int split = (int)threadIdx.y; split < layout.tiling.splits; split += (int)blockDim.y)
        sum = add(sum, layout.partials[(size_t)split * count + index]);
    rows[threadIdx.y * blockDim.x + threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.y > 0) return;
    for (unsigned row = 1; row < blockDim.y; row++)
        sum = add(sum, rows[row * blockDim.x + threadIdx.x]);
    const float added[] = {sum.x, sum.y, sum.z, sum.w};
    for_each_total([&](int i, float &weight) { weight = before[i] + added[i]; });
}

static void map_operands(gpu_queue *q, weight_grad_job *job, const op &o)
{
    weight_grad_tiling tiling = job->layout.tiling;
    if (tiling.fetch == FETCH_PATCHES) {
        job->in = map_boxes(q, grid_of(o.in), job->layout.chunk, job->in_x, job->in_y);
        job->grad = map_boxes(q, grid_of(o.grad), STRIP_CHANNELS, {8}, {tiling.pixels / 8});
        return;
    }
    const window &w = o.conv.window;
    int columns = (int)job->columns.value, rows = (int)job->rows.value;
    job->in = map_runs(q, grid_of(o.in), job->layout.chunk, job->in_x.count,
                       {-w.x.padding, columns, w.x.stride}, {-w.y.padding, rows, w.y.stride});
    job->grad =
        map_runs(q, grid_of(o.grad), STRIP_CHANNELS, tiling.pixels, {0, columns, 1}, {0, rows, 1});
}

template <class T>
static auto kernel_for(int columns)
{
    switch (columns) {
    case 64: return weight_grad_kernel<T, 64>;
    case 96: return weight_grad_kernel<T, 96>;
    case 128: return weight_grad_kernel<T, 128>;
    case 192: return weight_grad_kernel<T, 192>;
    default: return weight_grad_kernel<T, 256>;
    }
}

static void launch(gpu_queue *q, const op &o, weight_grad_job job)
{
    weight_grad_layout &layout = job.layout;
    weight_grad_tiling tiling = layout.tiling;
    int count = (int)layout.tiles.value * tiling.consumers * tiling.columns / 8 * WARPGROUP;
    map_operands(q, &job, o);
    layout.total = static_cast<float *>(o.out.data);
    layout.partials = queue_scratch<float4>(q, (size_t)tiling.splits * count);

    const char *name = tiling.fetch == FETCH_TAPS      ? "wgmma taps"
                       : tiling.fetch == FETCH_PATCHES ? "wgmma patches"
                                                       : "wgmma padded runs";
    launch_shape shape = {layout.tiles.value * tiling.splits, (1U + tiling.consumers) * WARPGROUP,
                          ring_end(job.stages)};
    with_16_bit_type(o.in.type, [&](auto element) {
        queue_launch(q, name, kernel_for<decltype(element)>(tiling.columns), shape, job);
    });

    unsigned rows = 1;
    while (rows < 16 && (int)rows * 8 < tiling.splits) rows *= 2;
    dim3 block = {ADD_THREADS / rows, rows};
    queue_launch(q, "add splits", add_splits, {count / block.x, block}, layout, count);
}

bool gpu_conv_sm90_weight_grad(gpu_queue *q, const op &o)
{
    weight_grad_job job;
    if (!sm90_accepts(o) || !weight_grad_job_choose(&job, q->card, o)) return false;
    launch(q, o, job);
    return true;
}
