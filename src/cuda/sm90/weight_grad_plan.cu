/* Cuts a weight gradient into tiles and steps, and picks the tiling. */
#include "cuda/sm90/cost.cuh"
#include "cuda/sm90/weight_grad_job.cuh"

static bool taps_share_pixels(const op &o, weight_grad_fetch fetch)
{
    for (window_axis axis : {o.conv.window.y, o.conv.window.x}) {
        if (axis.size != HALO_WINDOW || axis.dilation != 1) return false;
        if (fetch == FETCH_PADDED_RUNS && (axis.stride != 1 || axis.padding != 1)) return false;
    }
    return true;
}

static int halo_chunk(const op &o)
{
    return o.in.c <= 32 ? 32 : STRIP_CHANNELS;
}

/* Strips of `pixels` lines that follow each other. */
static weight_grad_operand strips_operand(uint32_t offset, int pixels, bool one_each)
{
    uint32_t strip_bytes = pixels * STRIP_LINE_BYTES;
    return {operand_layout(STRIP_LINE_BYTES, 8 * STRIP_LINE_BYTES, strip_bytes), offset,
            one_each ? strip_bytes : 0, WGMMA_DEPTH * STRIP_LINE_BYTES};
}

static void plan_tap_operands(weight_grad_job *job)
{
    weight_grad_tiling tiling = job->layout.tiling;
    job->in_x = {tiling.pixels};
    job->in_y = {1};
    job->in_copies = tiling.consumers;
    job->in_copy_bytes = tiling.pixels * STRIP_LINE_BYTES;
    job->in_offset = tiling.columns / STRIP_CHANNELS * job->in_copy_bytes;
    job->left = strips_operand(job->in_offset, tiling.pixels, true);
    job->right = strips_operand(0, tiling.pixels, false);
}

/* The three taps of a window's row are the three strips of the right operand. They are the same
 * lines one pixel on, unless there is a stride: each then has a copy of its own. */
static void plan_halo_operands(weight_grad_job *job, const op &o)
{
    weight_grad_tiling tiling = job->layout.tiling;
    window w = job->window;
    uint32_t line_bytes = job->layout.chunk * ELEMENT_BYTES, row_bytes, group_bytes;
    job->in_copies = w.x.stride == 1 ? 1 : HALO_WINDOW;
    if (tiling.fetch == FETCH_PATCHES) {
        job->in_x = {job->in_copies == 1 ? 8 + HALO_WINDOW - 1 : 8, w.x.stride};
        job->in_y = {(tiling.pixels / 8 - 1) * w.y.stride + HALO_WINDOW};
        row_bytes = job->in_x.count * line_bytes;
        group_bytes = w.y.stride * row_bytes;
    } else {
        job->in_x = {tiling.pixels + (HALO_WINDOW - 1) * (o.in.w + 2)};
        job->in_y = {1};
        row_bytes = (o.in.w + 1) * line_bytes;
        group_bytes = 8 * line_bytes;
    }
    job->in_copy_bytes = job->in_x.count * job->in_y.count * line_bytes;
    job->in_offset = tiling.pixels * STRIP_LINE_BYTES;
    uint32_t tap_bytes = job->in_copies == 1 ? line_bytes : job->in_copy_bytes;
    job->left = strips_operand(0, tiling.pixels, false);
    job->right = {operand_layout(line_bytes, group_bytes, tap_bytes), job->in_offset, row_bytes,
                  2 * group_bytes};
}

static void plan_tiles(weight_grad_layout *layout, const op &o)
{
    weight_grad_tiling tiling = layout->tiling;
    bool by_tap = tiling.fetch == FETCH_TAPS;
    layout->chunk = by_tap ? STRIP_CHANNELS : halo_chunk(o);
    layout->taps = o.out.n * o.out.h;
    layout->channels = o.in.c;
    layout->lanes = tensor_lanes(o.out);
    int chunks = DIVIDE_UP(o.in.c, layout->chunk);
    int input_tiles = by_tap ? DIVIDE_UP(layout->taps * chunks, tiling.consumers) : chunks;
    int output_tiles = DIVIDE_UP(o.out.c, by_tap ? tiling.columns : WGMMA_ROWS);
    layout->chunks = divisor(chunks);
    layout->output_tiles = divisor(output_tiles);
    layout->tiles = divisor(input_tiles * output_tiles);
}

static bool plan_steps(weight_grad_job *job, const op &o)
{
    weight_grad_tiling tiling = job->layout.tiling;
    int zeros = tiling.fetch == FETCH_PADDED_RUNS;
    int columns = o.grad.w + zeros, rows = o.grad.h + zeros;
    size_t pixels = (size_t)o.grad.n * rows * columns;
    job->steps = (int)DIVIDE_UP(pixels, tiling.pixels);
    if (tiling.fetch == FETCH_PATCHES) {
        columns = DIVIDE_UP(columns, 8);
        rows = DIVIDE_UP(rows, tiling.pixels / 8);
        job->steps = o.grad.n * rows * columns;
    }
    job->columns = divisor(columns);
    job->rows = divisor(rows);
    return pixels <= INT32_MAX && tiling.splits <= job->steps;
}

bool weight_grad_job_plan(weight_grad_job *job, const gpu_card &card, const op &o,
                          weight_grad_tiling tiling)
{
    enum { MIN_STAGES = 3, MAX_STAGES = 12, MAX_RUN = 1024, MAX_BOX_SIDE = 256 };
    if (tiling.fetch != FETCH_TAPS && !taps_share_pixels(o, tiling.fetch)) return false;
    *job = {};
    job->layout.tiling = tiling;
    job->window = o.conv.window;
    plan_tiles(&job->layout, o);
    if (tiling.fetch == FETCH_TAPS)
        plan_tap_operands(job);
    else
        plan_halo_operands(job, o);

    job->step_bytes = job->in_offset + job->in_copies * job->in_copy_bytes;
    uint32_t slot_bytes = ROUND_UP(job->step_bytes, SWIZZLE_PERIOD);
    int stages = (int)((card.shared_bytes - BARRIER_AREA_BYTES) / slot_bytes);
    job->stages = ring_first(MIN(stages, MAX_STAGES), slot_bytes);
    return plan_steps(job, o) && stages >= MIN_STAGES && job->in_x.count <= MAX_RUN &&
           job->in_y.count <= MAX_BOX_SIDE;
}

/* A third strip only pays for its copies with the widest tiles. */
template <class Visit>
static void for_each_tiling(const op &o, Visit visit)
{
    for (int consumers = 1; consumers <= MAX_STRIPS; consumers++)
        for (int columns = 64; columns <= WGMMA_MAX_COLUMNS; columns *= 2)
            for (int pixels : {64, 128})
                if (consumers < MAX_STRIPS || columns == WGMMA_MAX_COLUMNS)
                    visit({FETCH_TAPS, consumers, columns, pixels, 1});
    for (weight_grad_fetch fetch : {FETCH_PATCHES, FETCH_PADDED_RUNS})
        for (int pixels = 32; pixels <= 256; pixels += WGMMA_DEPTH)
            visit({fetch, HALO_WINDOW, HALO_WINDOW * halo_chunk(o), pixels, 1});
}

/* The constants are cycles, or bytes a cycle, fitted as in conv_choice.cu. */
static double estimate_cycles(const weight_grad_job &job, const gpu_card &card, double bytes)
{
    constexpr double STEP_CYCLES = 210, SLICE_CYCLES = 41, LATENCY_CYCLES = 1100;
    constexpr double L2_BYTES = 16000, MEMORY_BYTES = 2900, PARTIAL_BYTES = 1100;
    weight_grad_tiling t = job.layout.tiling;
    int blocks = (int)job.layout.tiles.value * t.splits, slices = t.pixels / WGMMA_DEPTH;
    int waves = DIVIDE_UP(blocks, card.multiprocessors),
        steps = waves * DIVIDE_UP(job.steps, t.splits);
    int instruction = MAX(t.columns / 2, 16 + t.columns / 4);
    double step =
        overlapped({1.0 * slices * t.consumers * instruction, STEP_CYCLES + slices * SLICE_CYCLES,
                    job.step_bytes * (MIN(blocks, card.multiprocessors) / L2_BYTES),
                    bytes / MEMORY_BYTES / steps, LATENCY_CYCLES / (job.stages.slots - 1)});
    double tile_bytes = t.consumers * WGMMA_ROWS * t.columns * (double)sizeof(float);
    return steps * step + blocks * tile_bytes / PARTIAL_BYTES;
}

bool weight_grad_job_choose(weight_grad_job *job, const gpu_card &card, const op &o)
{
    double best = INFINITY, bytes = op_estimate(&o).bytes;
    for_each_tiling(o, [&](weight_grad_tiling tiling) {
        weight_grad_job candidate;
        if (!weight_grad_job_plan(&candidate, card, o, tiling)) return;
        int most =
            MIN(candidate.steps, 2 * card.multiprocessors / (int)candidate.layout.tiles.value);
        for (int splits = 1; splits <= MAX(most, 1); splits++) {
            candidate.layout.tiling.splits = splits;
            double cycles = estimate_cycles(candidate, card, bytes);
            if (cycles >= best) continue;
            best = cycles;
            *job = candidate;
        }
    });
    return best < INFINITY;
}
