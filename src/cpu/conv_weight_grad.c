/* OP_CONV_WEIGHT_GRAD, as direct products (see band.h) that run over the positions. The blocks
 * are shared among slabs, each with sums of its own, which are then added in order. That cut
 * depends on the shape alone, and so does the result. Further threads share out the rows of the
 * sums. */
#include "cpu/band.h"

enum {
    BLOCK_FLOATS = 4096, /* a block's panel of the gradient stays in the first-level cache */
    TASK_COLUMNS = 128,
    TASKS = 64,
    TASKS_PER_THREAD = 3,
    SLAB_MIN_BLOCKS = 4,
    SUMS_MAX_FLOATS = 2 << 20,
    TOTAL_ROWS = 16,
};

typedef struct {
    const op *o;
    const sweep *s;
    bands bands;
    int slabs;
    int parts, part_rows; /* tasks for each slab and split */
    size_t panel_floats;
    float *sums;   /* [slab][panel][depth, in whole tiles][its width] */
    float *packed; /* [thread][position][width] */
} weight_grad_job;

static float *slab_sums(const weight_grad_job *job, int slab, int index)
{
    return job->sums + ((size_t)slab * job->s->panels + index) * job->panel_floats;
}

static void sum_slab(void *context, size_t task, int thread)
{
    static const float zeros[PANEL_MAX_LANES];
    const weight_grad_job *job = context;
    const sweep *s = job->s;
    const bands *cut = &job->bands;
    int first_row = (int)task % job->parts * job->part_rows;
    int split = (int)task / job->parts % cut->splits, first_panel = split * cut->split_panels;
    int slab = (int)task / job->parts / cut->splits;
    int first_block = (int)((int64_t)cut->blocks * slab / job->slabs);
    int end_block = (int)((int64_t)cut->blocks * (slab + 1) / job->slabs);
    float *packed = job->packed + cut->table_size * s->layout.panel * thread;
    for (int b = first_block; b < end_block; b++) {
        band_fill(cut, b, split, thread);
        band block = band_of(cut, b, split, thread);
        for (int i = first_panel; i < MIN(first_panel + cut->split_panels, s->panels); i++) {
            panel p = sweep_panel(s, i);
            float *sums = slab_sums(job, slab, i) + (size_t)first_row * p.width;
            sweep_copy_panel(s, packed, &p, &s->target, block.target_pixels[0], block.positions);
            s->kernels->multiply(&(product){
                .sums = sums,
                .start = b == first_block ? zeros : sums,
                .start_pitch = b == first_block ? 0 : (size_t)p.width,
                .a = block.source + (p.source_channel - block.first_channel),
                .b = packed,
                .b_pitch = (size_t)p.width,
                .row_offsets = cut->tap_offsets + first_row,
                .step_offsets = block.position_offsets,
                .rows = MIN(job->part_rows, s->depth - first_row),
                .depth = block.positions,
                .width = p.width,
                .by_lane = s->depthwise,
            });
        }
    }
}

static void add_slabs(void *context, size_t task, int thread)
{
    (void)thread;
    const weight_grad_job *job = context;
    const sweep *s = job->s;
    size_t first = task * TOTAL_ROWS;
    int rows = MIN(TOTAL_ROWS, s->depth - (int)first);
    for (int index = 0; index < s->panels; index++) {
        panel p = sweep_panel(s, index);
        float *total = slab_sums(job, 0, index) + first * p.width;
        for (int slab = 1; slab < job->slabs; slab++) {
            const float *sums = slab_sums(job, slab, index) + first * p.width;
            for (int i = 0; i < rows * p.width; i++) total[i] += sums[i];
        }
        for (int r = 0; r < rows; r++, total += p.width) {
            float *out = cpu_at(&job->o->out, first + r, p.target_channel);
            for (int j = 0; j < p.count; j++) out[j] += total[j];
        }
    }
}

void sweep_direct_grad(cpu_queue *q, const sweep *s, const op *o)
{
    weight_grad_job job = {o, .s = s};
    bands *cut = &job.bands;
    *cut = bands_plan(s, TASK_COLUMNS / s->layout.panel, 1);
    bands_cut(cut, q, bands_fitting_units(cut, MAX(BLOCK_FLOATS / s->layout.panel, 128)));

    job.panel_floats = ROUND_UP((size_t)s->depth, PRODUCT_ROWS) * s->layout.panel;
    size_t slab_floats = job.panel_floats * s->panels;
    int most = MIN(cut->blocks / SLAB_MIN_BLOCKS, (int)(SUMS_MAX_FLOATS / slab_floats));
    job.slabs = MAX(MIN(DIVIDE_UP(TASKS, cut->splits), most), 1);
    int parts = DIVIDE_UP(TASKS_PER_THREAD * q->threads, job.slabs * cut->splits);
    job.part_rows = ROUND_UP(DIVIDE_UP(s->depth, parts), PRODUCT_ROWS);
    job.parts = DIVIDE_UP(s->depth, job.part_rows);

    job.sums = cpu_scratch(q, job.slabs * slab_floats, sizeof(float));
    job.packed = cpu_scratch(q, cut->table_size * s->layout.panel * q->threads, sizeof(float));
    cpu_for(q, (size_t)job.slabs * cut->splits * job.parts, sum_slab, &job);
    cpu_for(q, DIVIDE_UP((size_t)s->depth, TOTAL_ROWS), add_slabs, &job);
}
