/* A sweep as direct products (see band.h). Each result is one sum in one order, however the work is
 * cut. A deep panel is taken a slice at a time, so that the slice stays in the cache while the next
 * is fetched. */
#include "cpu/band.h"
#include "cpu/grid.h"

enum { BLOCK_POSITIONS = 1024, RUN_ROWS = 4 * PRODUCT_ROWS, SLICE_FLOATS = 16 << 10 };

typedef struct {
    const op *o;
    bands bands;
    const float *weights;
    int slice; /* steps */
} direct_job;

static void load_block(const void *context, int block, int split, int thread)
{
    band_fill(&((const direct_job *)context)->bands, block, split, thread);
}

/* `whole` is the product over the panel's whole depth. */
static void multiply_by_slices(const direct_job *job, const product *whole)
{
    product part = *whole;
    for (int left = whole->depth;; left -= job->slice) {
        part.depth = MIN(left, job->slice);
        part.outlet = left <= job->slice ? whole->outlet : NULL;
        part.ahead = part.b + part.depth * part.b_pitch;
        part.ahead_bytes = part.depth * part.b_pitch * sizeof(float);
        job->bands.sweep->kernels->multiply(&part);
        if (left <= job->slice) return;
        part.start = part.sums;
        part.start_pitch = (size_t)part.width;
        part.b = part.ahead;
        part.step_offsets += part.depth;
    }
}

static void convolve_panel(const void *context, int block, int index, int thread)
{
    const direct_job *job = context;
    const sweep *s = job->bands.sweep;
    const band b = band_of(&job->bands, block, index / job->bands.split_panels, thread);
    const panel p = sweep_panel(s, index);
    _Alignas(64) float sums[RUN_ROWS * PANEL_MAX_LANES], bias[PANEL_MAX_LANES] = {0};
    if (tensor_exists(job->o->bias)) sweep_copy_panel(s, bias, &p, &job->o->bias, 0, 1);
    const result_store store = cpu_result_store(job->o, p.target_channel, p.count);
    product work = {
        .sums = sums,
        .outlet = store.by_outlet_alone ? &store.to : NULL,
        .start = bias,
        .a = b.source + (p.source_channel - b.first_channel),
        .b = s->depth ? job->weights + (size_t)index * s->depth * s->layout.panel : bias,
        .b_pitch = (size_t)s->layout.panel,
        .step_offsets = job->bands.tap_offsets,
        .depth = s->depth,
        .width = p.width,
        .by_lane = s->depthwise,
    };
    int run = work.outlet && s->depth <= job->slice ? b.positions : RUN_ROWS;
    for (int first = 0; first < b.positions; first += run) {
        work.rows = MIN(run, b.positions - first);
        work.row_offsets = b.position_offsets + first;
        work.pixels = b.target_pixels + first;
        multiply_by_slices(job, &work);
        if (!work.outlet)
            s->kernels->store_tile(&store, &(result_tile){sums, work.pixels, work.rows, p.width});
    }
}

static int choose_block(const cpu_queue *q, const bands *b)
{
    const sweep *s = b->sweep;
    double vectors = (double)s->layout.panel / s->kernels->vector_lanes;
    grid_costs costs = {
        .units = b->units,
        .most_units = bands_fitting_units(b, BLOCK_POSITIONS),
        .panels = s->panels,
        .product = b->unit * vectors * (s->depth / 2.0 + 4),
        .load = b->unit * (s->channels * s->y.step * s->x.step / 2.0 + 2),
        .task = 300 + 0.2 * s->depth * s->layout.panel,
    };
    return grid_choose_block(q, costs);
}

void sweep_directly(cpu_queue *q, const sweep *s, const op *o)
{
    direct_job job = {o, bands_plan(s, s->panels, tensor_exists(o->pooled) ? 2 : 1),
                      .weights = sweep_weights(q, s, o)};
    int depth = MAX(s->depth, 1);
    job.slice = DIVIDE_UP(depth, DIVIDE_UP(depth, SLICE_FLOATS / s->layout.panel));
    bands_cut(&job.bands, q, choose_block(q, &job.bands));
    grid_run(q, (grid){job.bands.blocks, s->panels, job.bands.split_panels, load_block,
                       convolve_panel, &job});
}
