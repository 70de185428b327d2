/* A 3 x 3 weight gradient by Winograd's transforms. At each point, the transformed inputs times the
 * transformed gradients are summed over the tiles, and the filters' transform is then undone.
 *
 * The blocks of tiles are shared among slabs by the shape alone, and the slabs are added in order.
 * A task takes one slab for a part of the channels and of the panels, which changes no result. */
#include "cpu/tiles.h"

#include <string.h>

enum {
    BLOCK_TILES = 64,
    MIN_TILES = 32,
    PART_MAX = 128, /* channels, and likewise columns */
    PART_MIN = 32,
    SLAB_TASKS = 32, /* of 64 channels by 64 columns */
    SLAB_MIN_BLOCKS = 2,
    TOTAL_ROWS = 16,
};

typedef struct {
    const op *o;
    tiling tiles;
    int blocks, slabs;
    int part_channels, part_panels, channel_parts, panel_parts;
    winograd_block block;             /* a whole one, without its memory */
    size_t gradient_pitch, sum_pitch; /* between points */
    size_t input_floats, thread_floats;
    float *memory;
    float *slab_sums; /* shaped like `out`, for each slab but the first, which adds to `out` */
} weight_grad_job;

typedef struct {
    int slab, channel, first_panel, end_panel;
    winograd_block block;
    float *gradients; /* [point][tile][width], of one panel */
    float *sums;      /* [panel][point][channel][width] */
    ptrdiff_t channel_offsets[ROUND_UP(PART_MAX, PRODUCT_ROWS)], tile_offsets[BLOCK_TILES];
} part;

static const float zeros[PART_MAX];

bool sweep_suits_winograd_grad(const sweep *s)
{
    if (!tiling_fits(s) || s->columns % PACK) return false;
    double tiles = tiling_of(s).count, positions = (double)tensor_pixels(s->target);
    double transforms = TILE_TRANSFORM_CYCLES *
                        (1.0 / MIN(s->channels, PART_MAX) + 1.0 / MIN(s->columns, PART_MAX));
    return tiles >= MIN_TILES && tiles * (TILE_PRODUCT_CYCLES + transforms) < 4 * positions;
}

static void start_part(part *p, const weight_grad_job *job, int task, int thread)
{
    const sweep *s = job->tiles.sweep;
    p->first_panel = task % job->panel_parts * job->part_panels;
    p->end_panel = MIN(p->first_panel + job->part_panels, s->panels);
    p->channel = task / job->panel_parts % job->channel_parts * job->part_channels;
    p->slab = task / job->panel_parts / job->channel_parts;
    p->block = job->block;
    p->block.channels = MIN(job->part_channels, s->channels - p->channel);
    p->block.inputs = job->memory + thread * job->thread_floats;
    p->gradients = p->block.inputs + job->input_floats;
    p->sums = p->gradients + POINTS * job->gradient_pitch;

    const ptrdiff_t chunk = s->kernels->winograd_chunk;
    for (int i = 0; i < COUNT_OF(p->channel_offsets); i++) {
        int c = MIN(i, p->block.channels - 1);
        p->channel_offsets[i] = c / chunk * POINTS * (ptrdiff_t)p->block.input_pitch + c % chunk;
    }
    for (int i = 0; i < BLOCK_TILES; i++) p->tile_offsets[i] = i * chunk;
}

static float *panel_sums(const weight_grad_job *job, const part *p, int index)
{
    return p->sums + (size_t)(index - p->first_panel) * POINTS * job->sum_pitch;
}

static void transform_gradients(const weight_grad_job *job, const part *p, int first, panel columns)
{
    const sweep *s = job->tiles.sweep;
    for (int tile = 0; tile < p->block.tiles; tile++) {
        ptrdiff_t pixels[TILE_CELLS];
        const float *cells[TILE_CELLS];
        tile_pixels(pixels, &job->tiles, first + tile);
        for (int i = 0; i < TILE_CELLS; i++)
            cells[i] =
                pixels[i] < 0 ? zeros : cpu_at(&s->target, pixels[i], columns.target_channel);
        s->kernels->winograd_gradients(p->gradients + (size_t)tile * columns.width,
                                       job->gradient_pitch, cells, columns.count);
    }
}

static void add_block(const weight_grad_job *job, part *p, int block, bool is_first)
{
    const sweep *s = job->tiles.sweep;
    const int first = block * job->block.tiles;
    p->block.tiles = MIN(job->block.tiles, job->tiles.count - first);
    tiles_transform_inputs(&job->tiles, &p->block, first, p->channel, zeros);
    for (int index = p->first_panel; index < p->end_panel; index++) {
        const panel columns = sweep_panel(s, index);
        transform_gradients(job, p, first, columns);
        for (size_t point = 0; point < POINTS; point++) {
            float *sums = panel_sums(job, p, index) + point * job->sum_pitch;
            s->kernels->multiply(&(product){
                .sums = sums,
                .start = is_first ? zeros : sums,
                .start_pitch = is_first ? 0 : (size_t)columns.width,
                .a = p->block.inputs + point * p->block.input_pitch,
                .b = p->gradients + point * job->gradient_pitch,
                .b_pitch = (size_t)columns.width,
                .row_offsets = p->channel_offsets,
                .step_offsets = p->tile_offsets,
                .rows = p->block.channels,
                .depth = p->block.tiles,
                .width = columns.width,
                .ahead = sums + job->sum_pitch,
                .ahead_bytes = job->sum_pitch * sizeof *sums,
            });
        }
    }
}

static tensor sums_of_slab(const weight_grad_job *job, int slab)
{
    tensor sums = job->o->out;
    if (slab > 0) sums.data = job->slab_sums + (slab - 1) * tensor_pixels(sums) * sums.stride;
    return sums;
}

static void sum_part(void *context, size_t task, int thread)
{
    const weight_grad_job *job = context;
    const sweep *s = job->tiles.sweep;
    part p;
    start_part(&p, job, (int)task, thread);
    const int first = job->blocks * p.slab / job->slabs;
    for (int block = first; block < job->blocks * (p.slab + 1) / job->slabs; block++)
        add_block(job, &p, block, block == first);

    const tensor to = sums_of_slab(job, p.slab);
    for (int c = 0; c < p.block.channels; c++) {
        for (int index = p.first_panel; index < p.end_panel; index++) {
            const panel columns = sweep_panel(s, index);
            filter_gradients filters = {cpu_at(&to, p.channel + c, columns.target_channel),
                                        (size_t)to.w * to.stride, columns.count, p.slab == 0};
            s->kernels->winograd_filters(
                &filters, panel_sums(job, &p, index) + (size_t)c * columns.width, job->sum_pitch);
        }
    }
}

static void add_slabs(void *context, size_t task, int thread)
{
    (void)thread;
    const weight_grad_job *job = context;
    const tensor *out = &job->o->out;
    const size_t first = task * TOTAL_ROWS;
    const size_t floats = MIN(TOTAL_ROWS, tensor_pixels(*out) - first) * out->stride;
    float *total = cpu_at(out, first, 0);
    for (int slab = 1; slab < job->slabs; slab++) {
        tensor sums = sums_of_slab(job, slab);
        const float *from = cpu_at(&sums, first, 0);
        for (size_t i = 0; i < floats; i++) total[i] += from[i];
    }
}

/* Large parts repeat the fewest transforms. */
static void cut_parts(weight_grad_job *job, int threads)
{
    const sweep *s = job->tiles.sweep;
    for (int channels = PART_MAX, columns = PART_MAX;;) {
        job->part_channels = MIN(channels, s->channels);
        job->part_panels = MIN(DIVIDE_UP(columns, s->layout.panel), s->panels);
        job->channel_parts = DIVIDE_UP(s->channels, job->part_channels);
        job->panel_parts = DIVIDE_UP(s->panels, job->part_panels);
        int tasks = job->slabs * job->channel_parts * job->panel_parts;
        if (tasks % threads == 0 || tasks >= 3 * threads || channels == PART_MIN) return;
        *(channels > columns ? &channels : &columns) /= 2;
    }
}

void sweep_winograd_grad(cpu_queue *q, const sweep *s, const op *o)
{
    weight_grad_job job = {o, .tiles = tiling_of(s)};
    job.block.tiles = DIVIDE_UP(job.tiles.count, DIVIDE_UP(job.tiles.count, BLOCK_TILES));
    job.blocks = DIVIDE_UP(job.tiles.count, job.block.tiles);
    int squares = DIVIDE_UP(s->channels, 64) * DIVIDE_UP(s->columns, 64);
    job.slabs = MAX(MIN(SLAB_TASKS / squares, job.blocks / SLAB_MIN_BLOCKS), 1);
    cut_parts(&job, q->threads);

    job.block.channels = job.part_channels;
    job.block.input_pitch = tiles_point_pitch(job.block.tiles, s->kernels->winograd_chunk);
    job.gradient_pitch = tiles_point_pitch(job.block.tiles, s->layout.panel);
    job.sum_pitch = tiles_point_pitch(ROUND_UP(job.part_channels, PRODUCT_ROWS), s->layout.panel);
    job.input_floats = tiles_input_floats(&job.tiles, &job.block);
    job.thread_floats =
        job.input_floats + POINTS * (job.gradient_pitch + job.part_panels * job.sum_pitch);
    job.memory = cpu_scratch(q, q->threads * job.thread_floats, sizeof(float));
    const size_t rows = tensor_pixels(o->out);
    job.slab_sums = cpu_scratch(q, (job.slabs - 1) * rows * o->out.stride, sizeof(float));
    cpu_for(q, (size_t)job.slabs * job.channel_parts * job.panel_parts, sum_part, &job);
    if (job.slabs > 1) cpu_for(q, DIVIDE_UP(rows, TOTAL_ROWS), add_slabs, &job);
}
