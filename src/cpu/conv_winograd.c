/* A 3 x 3 sweep by Winograd's F(4x4, 3x3), with a quarter of the multiplications. A thread
 * transforms a block of tiles into its own cache. The weights are transformed as they are used:
 * stored, they would be four times as large, and slower to fetch than to work out. */
#include "cpu/grid.h"
#include "cpu/tiles.h"

#include <string.h>

/* Even where the cache holds fewer, so that the weights' transform serves enough of them. */
enum { BLOCK_MIN_TILES = 50 };

typedef struct {
    const op *o;
    tiling tiles;
    const float *weights;
    winograd_block block; /* a whole one, in the first thread's memory */
    size_t thread_floats;
} winograd_job;

bool sweep_suits_winograd(const sweep *s)
{
    if (!tiling_fits(s)) return false;
    tiling t = tiling_of(s);
    int lanes = ROUND_UP(s->columns, s->kernels->winograd_lanes);
    double tiles = (double)t.across * t.down, channels = s->channels, columns = lanes;
    double cycles = (tiles * TILE_PRODUCT_CYCLES + FILTER_TRANSFORM_CYCLES) * channels * columns +
                    tiles * TILE_TRANSFORM_CYCLES * (channels + columns);
    return cycles < 0.5 * s->y.count * s->x.count * s->depth * s->panels * s->layout.panel;
}

weight_layout sweep_winograd_layout(const sweep *s)
{
    return (weight_layout){.panel = s->kernels->winograd_lanes, .by_input = true};
}

static winograd_block block_of(const winograd_job *job, int block, int thread)
{
    winograd_block b = job->block;
    b.inputs += thread * job->thread_floats;
    b.sums += thread * job->thread_floats;
    b.factors += thread * job->thread_floats;
    b.tiles = MIN(b.tiles, job->tiles.count - block * b.tiles);
    return b;
}

static void transform_block(const void *context, int block, int split, int thread)
{
    (void)split;
    const winograd_job *job = context;
    const winograd_block b = block_of(job, block, thread);
    const float *zeros = memset(b.sums, 0, ROUND_UP((size_t)b.channels, PACK) * sizeof(float));
    tiles_transform_inputs(&job->tiles, &b, block * job->block.tiles, 0, zeros);
}

static void convolve_panel(const void *context, int block, int index, int thread)
{
    const winograd_job *job = context;
    const sweep *s = job->tiles.sweep;
    const winograd_block b = block_of(job, block, thread);
    const panel p = sweep_panel(s, index);
    s->kernels->winograd_multiply(&b, job->weights + (size_t)index * s->depth * s->layout.panel);

    _Alignas(64) float results[TILE_CELLS * PANEL_MAX_LANES], bias[PANEL_MAX_LANES] = {0};
    if (tensor_exists(job->o->bias)) sweep_copy_panel(s, bias, &p, &job->o->bias, 0, 1);
    ptrdiff_t pixels[2][TILE_CELLS];
    result_tile done = {results, NULL, TILE_CELLS, s->layout.panel};
    const result_store store = cpu_result_store(job->o, p.target_channel, p.count);
    for (int tile = -1; tile < b.tiles; tile++) {
        if (tile + 1 < b.tiles) {
            ptrdiff_t *next = pixels[(tile + 1) % 2];
            tile_pixels(next, &job->tiles, block * job->block.tiles + tile + 1);
            outlet_fetch(&store.to, next, TILE_CELLS);
        }
        if (tile < 0) continue;
        done.pixels = pixels[tile % 2];
        s->kernels->winograd_results(results, &b, tile, bias);
        s->kernels->store_tile(&store, &done);
    }
}

static int choose_block(const cpu_queue *q, const tiling *t)
{
    const sweep *s = t->sweep;
    size_t tile_bytes = POINTS * sizeof(float) * (s->channels + s->layout.panel);
    double lanes = s->kernels->vector_lanes, vectors = s->layout.panel / lanes;
    grid_costs costs = {
        .units = t->count,
        .most_units = MAX((int)(q->cache_bytes / 2 / tile_bytes), BLOCK_MIN_TILES),
        .panels = s->panels,
        .product = vectors * (TILE_PRODUCT_CYCLES * s->channels + TILE_TRANSFORM_CYCLES),
        .load = TILE_TRANSFORM_CYCLES * s->channels / lanes,
        .task = vectors * FILTER_TRANSFORM_CYCLES * s->channels,
    };
    return grid_choose_block(q, costs);
}

void sweep_by_winograd(cpu_queue *q, const sweep *s, const op *o)
{
    winograd_job job = {o, tiling_of(s), .weights = sweep_weights(q, s, o)};
    winograd_block *b = &job.block;
    b->tiles = choose_block(q, &job.tiles);
    b->channels = s->channels;
    b->input_pitch = tiles_point_pitch(b->tiles, s->kernels->winograd_chunk);
    b->sum_pitch = tiles_point_pitch(b->tiles, s->layout.panel);
    size_t inputs = tiles_input_floats(&job.tiles, b);
    size_t factors = POINTS * tiles_point_pitch(s->kernels->winograd_chunk, s->layout.panel);
    size_t sums = MAX(POINTS * b->sum_pitch, tiles_point_pitch(1, s->channels)); /* or the zeros */
    job.thread_floats = inputs + factors + sums;
    b->inputs = cpu_scratch(q, q->threads * job.thread_floats, sizeof(float));
    if (!q->dry_run) {
        b->factors = b->inputs + inputs;
        b->sums = b->factors + factors;
    }
    grid_run(q, (grid){DIVIDE_UP(job.tiles.count, b->tiles), s->panels, s->panels, transform_block,
                       convolve_panel, &job});
}
