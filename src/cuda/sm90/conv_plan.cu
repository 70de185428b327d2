/* Cuts a convolution into tiles, shares out shared memory, and picks the tiling. */
#include "cuda/conv_phase.cuh"
#include "cuda/sm90/conv_job.cuh"

#include <algorithm>

/* Where tap t of a phase reads, counted from where the sweep over the source starts. */
static int tap_reach(const phase_axis &axis, int t, const run_axis &sweep)
{
    return axis.in_first + t * axis.in_dilation - sweep.first;
}

static bool plan_sweeps(conv_job *job, const op &o)
{
    conv_phase first = conv_phase_at(o, 0);
    job->phases = conv_phase_count(o);
    job->x = {first.x.in_first, first.x.count, first.x.in_step};
    job->y = {first.y.in_first, first.y.count, first.y.in_step};
    if (job->phases > MAX_PHASES) return false;
    for (int i = 0; i < job->phases; i++) {
        conv_phase p = conv_phase_at(o, i);
        bool same_size = p.x.count == first.x.count && p.y.count == first.y.count;
        if (p.x.taps * p.y.taps == 0 || p.x.count * p.y.count == 0) return false;
        if (!same_size && !job->tiling.patches) return false;
        job->x.first = MIN(job->x.first, p.x.in_first);
        job->y.first = MIN(job->y.first, p.y.in_first);
    }
    return true;
}

patch_size conv_patch_size(const conv_job &job, const op &o)
{
    patch_size halo = {0, 0};
    for (int i = 0; i < job.phases; i++) {
        conv_phase p = conv_phase_at(o, i);
        halo.width = MAX(halo.width, tap_reach(p.x, p.x.taps - 1, job.x) / job.x.step);
        halo.height = MAX(halo.height, tap_reach(p.y, p.y.taps - 1, job.y) / job.y.step);
    }
    return {PATCH_WIDTH + halo.width, job.tiling.pixels / PATCH_WIDTH + halo.height};
}

/* A patch holds every step-th pixel, so it serves the taps that agree modulo the step. */
static conv_tap plan_tap(const conv_job &job, const op &o, const conv_phase &p, int ty, int tx)
{
    int dx = tap_reach(p.x, tx, job.x), dy = tap_reach(p.y, ty, job.y), shift = 0;
    if (job.tiling.patches) {
        shift = dy / job.y.step * conv_patch_size(job, o).width + dx / job.x.step;
        dx %= job.x.step;
        dy %= job.y.step;
    }
    int weights = (p.y.tap_first + ty * p.y.tap_step) * o.conv.window.x.size + p.x.tap_first +
                  tx * p.x.tap_step;
    return {(uint16_t)(shift * job.chunk * ELEMENT_BYTES), (uint8_t)weights, (uint8_t)dx,
            (uint8_t)dy};
}

static int fetch_key(const conv_tap &tap)
{
    return tap.dy << 8 | tap.dx;
}

static void plan_taps(conv_job *job, const op &o)
{
    conv_tap *taps = job->taps;
    for (int i = 0, end = 0; i < job->phases; i++) {
        conv_phase p = conv_phase_at(o, i);
        int first = end, fetches = 0;
        for (int ty = 0; ty < p.y.taps; ty++)
            for (int tx = 0; tx < p.x.taps; tx++) taps[end++] = plan_tap(*job, o, p, ty, tx);
        std::stable_sort(taps + first, taps + end,
                         [](conv_tap a, conv_tap b) { return fetch_key(a) < fetch_key(b); });
        for (int t = first; t < end; t++) {
            taps[t].opens_fetch = t == first || fetch_key(taps[t]) != fetch_key(taps[t - 1]);
            taps[t].closes_fetch = t == end - 1 || fetch_key(taps[t]) != fetch_key(taps[t + 1]);
            fetches += taps[t].opens_fetch;
        }
        job->phase[i] = {first, end, fetches};
    }
}

static int tile_bands(conv_tiling tiling)
{
    return tiling.bands * (tiling.abreast ? CONSUMERS : 1);
}

static void plan_tiles(conv_job *job, const gpu_card &card, const op &o)
{
    conv_tiling tiling = job->tiling;
    int groups = tensor_exists(o.stats) ? o.stats.n : 1, images = o.out.n / groups;
    int columns = job->width = job->x.count, rows = job->height = job->y.count;
    job->group_pixels = images * rows * columns;
    int group_tiles = DIVIDE_UP(job->group_pixels, tiling.pixels);
    if (tiling.patches) {
        columns = DIVIDE_UP(columns, PATCH_WIDTH);
        rows = DIVIDE_UP(rows, tiling.pixels / PATCH_WIDTH);
        group_tiles = images * rows * columns;
    }
    job->columns = divisor(columns);
    job->rows = divisor(rows);
    job->group_tiles = divisor(group_tiles);
    job->tiles = groups * group_tiles;

    int channel_tiles = DIVIDE_UP(o.out.c, tile_bands(tiling) * WGMMA_ROWS);
    job->channel_tiles = divisor(channel_tiles);
    job->walks = std::clamp(card.multiprocessors / channel_tiles, 1, job->tiles);
    job->parts = MIN(group_tiles, job->walks * (tiling.abreast ? 1 : CONSUMERS));
    job->store_pixels = std::gcd(tiling.pixels, (int)SLAB_PIXELS);
}

static bool plan_operands(conv_job *job, const op &o)
{
    enum { MAX_BOX_SIDE = 256, MAX_SHIFT_BYTES = UINT16_MAX };
    uint32_t line_bytes = job->chunk * ELEMENT_BYTES;
    patch_size patch = {PATCH_WIDTH, job->tiling.pixels / PATCH_WIDTH};
    if (job->tiling.patches) patch = conv_patch_size(*job, o);
    job->fetch_bytes = patch.width * patch.height * line_bytes;
    job->band_bytes = WGMMA_ROWS * line_bytes;
    job->pixel_layout = operand_layout(line_bytes, patch.width * line_bytes);
    if (o.kind == OP_CONV) line_bytes = WGMMA_ROWS * ELEMENT_BYTES;
    job->weight_layout = operand_layout(line_bytes, 8 * line_bytes);
    return job->fetch_bytes <= MAX_SHIFT_BYTES && patch.width * job->x.step <= MAX_BOX_SIDE &&
           patch.height * job->y.step <= MAX_BOX_SIDE;
}

static int tile_steps(const conv_job &job)
{
    return job.chunks * job.phase[job.phases - 1].end;
}

static int tile_fetches(const conv_job &job)
{
    int fetches = 0;
    for (int i = 0; i < job.phases; i++) fetches += job.phase[i].fetches;
    return job.chunks * fetches;
}

static bool plan_rings(conv_job *job, const gpu_card &card)
{
    enum { MAX_PIXEL_SLOTS = 16, MAX_WEIGHT_SLOTS = 32 };
    int steps = tile_steps(*job), fetches = tile_fetches(*job);
    int pixel_bytes = ROUND_UP(job->fetch_bytes, SWIZZLE_PERIOD);
    int weight_bytes = tile_bands(job->tiling) * job->band_bytes;
    int slab_slots = 2;
    int room = (int)card.shared_bytes - BARRIER_AREA_BYTES - CONSUMERS * slab_slots * SLAB_BYTES;

    int pixel_slots = steps >= 9 * fetches ? 2 : 3, weight_slots = 3;
    job->resident_weights =
        steps <= MAX_WEIGHT_SLOTS && steps * weight_bytes + pixel_slots * pixel_bytes <= room;
    if (job->resident_weights) weight_slots = steps;
    room -= pixel_slots * pixel_bytes + weight_slots * weight_bytes;
    if (room < 0) return false;

    /* Grow the ring that looks less far ahead. */
    for (;;) {
        bool pixels_fit = pixel_slots < MAX_PIXEL_SLOTS && pixel_bytes <= room;
        bool weights_fit =
            !job->resident_weights && weight_slots < MAX_WEIGHT_SLOTS && weight_bytes <= room;
        bool pixels_lag = (pixel_slots - 1) * steps <= (weight_slots - 1) * fetches;
        if (pixels_fit && (pixels_lag || !weights_fit)) {
            pixel_slots++;
            room -= pixel_bytes;
        } else if (weights_fit) {
            weight_slots++;
            room -= weight_bytes;
        } else {
            break;
        }
    }
    slab_slots = MIN(slab_slots + room / (CONSUMERS * SLAB_BYTES), 6);

    job->pixel_ring = ring_first(pixel_slots, pixel_bytes);
    job->weight_ring = ring_after(job->pixel_ring, weight_slots, weight_bytes);
    job->slab_ring[0] = ring_after(job->weight_ring, slab_slots, SLAB_BYTES);
    job->slab_ring[1] = ring_after(job->slab_ring[0], slab_slots, SLAB_BYTES);
    job->turns = ring_after(job->slab_ring[1], CONSUMERS, 0);
    return true;
}

bool conv_job_plan(conv_job *job, const gpu_card &card, const op &o, conv_tiling tiling)
{
    *job = {};
    job->tiling = tiling;
    job->depth = conv_source(o).c;
    job->chunk = job->depth <= 32 ? 32 : 64;
    job->chunks = DIVIDE_UP(job->depth, job->chunk);
    job->channels = o.out.c;
    job->lanes = tensor_lanes(o.out);
    job->has_addend = tensor_exists(o.addend);
    job->activation = o.kind == OP_CONV ? o.activation : ACTIVATION_LINEAR;
    if (!plan_sweeps(job, o) || !plan_operands(job, o)) return false;
    plan_taps(job, o);
    plan_tiles(job, card, o);
    return plan_rings(job, card);
}

static double estimate_cycles(const conv_job &job)
{
    int bands = tile_bands(job.tiling), steps = tile_steps(job);
    double multiply = steps * bands * (job.chunk / WGMMA_DEPTH) *
                      MAX(job.tiling.pixels / 2, 16 + job.tiling.pixels / 4);
    double bytes = tile_fetches(job) * (double)job.fetch_bytes;
    if (!job.resident_weights || job.tiles == job.walks)
        bytes += steps * bands * (double)job.band_bytes;
    return DIVIDE_UP(job.tiles, job.walks) * (MAX(multiply, bytes / 50) + 300);
}

bool conv_job_choose(conv_job *job, const gpu_card &card, const op &o)
{
    double best = INFINITY;
    for (bool patches : {false, true})
        for (bool abreast : {false, true})
            for (int bands : {1, 2})
                for (int pixels = max_tile_pixels(bands); pixels > 0; pixels -= PIXEL_STEP) {
                    conv_job candidate;
                    if (!conv_job_plan(&candidate, card, o, {patches, abreast, bands, pixels}))
                        continue;
                    double cycles = estimate_cycles(candidate);
                    if (cycles >= best) continue;
                    best = cycles;
                    *job = candidate;
                }
    return best < INFINITY;
}
