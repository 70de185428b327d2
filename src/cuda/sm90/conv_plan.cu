/* Cuts a convolution into tiles and shares out shared memory. */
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
        if (!same_size && (!job->tiling.patches || job->summed_lanes)) return false;
        job->x.first = MIN(job->x.first, p.x.in_first);
        job->y.first = MIN(job->y.first, p.y.in_first);
    }
    return true;
}

static patch_size patch_with_halo(const conv_job &job, const op &o)
{
    patch_size halo = {0, 0};
    for (int i = 0; i < job.phases; i++) {
        conv_phase p = conv_phase_at(o, i);
        halo.width = MAX(halo.width, tap_reach(p.x, p.x.taps - 1, job.x) / job.x.step);
        halo.height = MAX(halo.height, tap_reach(p.y, p.y.taps - 1, job.y) / job.y.step);
    }
    return {PATCH_WIDTH + halo.width, job.tiling.pixels / PATCH_WIDTH + halo.height};
}

struct placed_tap {
    int weights, dx, dy, shift_lines;

    int fetch() const
    {
        return dy << 8 | dx;
    }
};

/* A patch holds every step-th pixel, so it serves the taps that agree modulo the step. */
static placed_tap place_tap(const conv_job &job, const op &o, const conv_phase &p, int ty, int tx)
{
    int dx = tap_reach(p.x, tx, job.x), dy = tap_reach(p.y, ty, job.y);
    int weights = (p.y.tap_first + ty * p.y.tap_step) * o.conv.window.x.size + p.x.tap_first +
                  tx * p.x.tap_step;
    if (!job.tiling.patches) return {weights, dx, dy, 0};
    return {weights, dx % job.x.step, dy % job.y.step,
            dy / job.y.step * job.fetch.width + dx / job.x.step};
}

static conv_phase_taps plan_taps(conv_job *job, const op &o, const conv_phase &p, int first)
{
    placed_tap placed[MAX_TAPS];
    int count = p.y.taps * p.x.taps, fetches = 0, burst = job->tiling.burst;
    for (int i = 0; i < count; i++) placed[i] = place_tap(*job, o, p, i / p.x.taps, i % p.x.taps);
    std::stable_sort(placed, placed + count,
                     [](placed_tap a, placed_tap b) { return a.fetch() < b.fetch(); });
    for (int i = count - 1, fetch_end = 0; i >= 0; i--) {
        placed_tap tap = placed[i];
        bool closes = i == count - 1 || tap.fetch() != placed[i + 1].fetch();
        if (closes) fetch_end = first + i + 1;
        fetches += closes;
        job->taps[first + i] = {
            tap_step::make(tap.shift_lines * job->chunk * ELEMENT_BYTES,
                           first + (i + burst) % count,
                           job->slot_fetches > 1 || fetch_end <= first + i + burst),
            (uint8_t)tap.weights, (uint8_t)tap.dx, (uint8_t)tap.dy, (uint8_t)fetch_end};
    }
    return {first, first + count, job->chunks * count / burst,
            job->chunks * fetches / job->slot_fetches};
}

static void plan_tiles(conv_job *job, const gpu_card &card, const op &o)
{
    conv_tiling tiling = job->tiling;
    int groups = tensor_exists(o.stats) ? o.stats.n : 1, images = o.out.n / groups;
    int columns = job->x.count, rows = job->y.count;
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

    job->channel_tiles = DIVIDE_UP(o.out.c, tiling.bands() * WGMMA_ROWS);
    job->walks = std::clamp(card.multiprocessors / job->channel_tiles, 1, job->tiles);

    /* Consumers that take turns have different tiles, or different phases of the same ones. */
    bool same_tiles = job->phases > 1;
    job->walk_parts = MIN(group_tiles, job->walks * (same_tiles ? 1 : tiling.tiles_in_hand()));
    job->parts = job->walk_parts * (same_tiles ? tiling.tiles_in_hand() : 1);
}

static bool plan_operands(conv_job *job, const op &o)
{
    enum { MAX_BOX_SIDE = 256 };
    uint32_t line_bytes = job->chunk * ELEMENT_BYTES;
    patch_size patch = {PATCH_WIDTH, job->tiling.pixels / PATCH_WIDTH};
    if (job->tiling.patches) patch = patch_with_halo(*job, o);
    job->fetch = patch;
    job->fetch_bytes = patch.width * patch.height * line_bytes;
    job->band_bytes = WGMMA_ROWS * line_bytes;
    job->slot_fetches = job->tiling.patches ? 1 : job->tiling.burst;
    job->pixel_step_bytes =
        job->tiling.patches ? o.conv.window.x.dilation * line_bytes : job->fetch_bytes;
    job->weight_step_bytes = job->tiling.bands() * job->band_bytes;
    job->pixel_layout = operand_layout(line_bytes, patch.width * line_bytes);
    if (o.kind == OP_CONV) line_bytes = WGMMA_ROWS * ELEMENT_BYTES;
    job->weight_layout = operand_layout(line_bytes, 8 * line_bytes);
    return patch.width * job->x.step <= MAX_BOX_SIDE && patch.height * job->y.step <= MAX_BOX_SIDE;
}

/* The phases of a data gradient read the same patches. If the ring holds a tile's, they are fetched
 * once. */
static void share_patches(conv_job *job)
{
    enum { MOST_CHUNKS = 2 };
    job->pixel_readers = job->tiling.bands() * WARPGROUP_WARPS;
    if (!job->tiling.patches || job->chunks > MOST_CHUNKS) return;
    job->pixel_readers *= job->phases;
    for (int i = 0; i < job->phases - 1; i++) job->phase[i].fetches = 0;
}

/* Shares out the room for rings, a slot at a time. */
struct ring_budget {
    struct claim {
        int bytes, most, slots = 0;
    };
    int room;

    bool add_slot(claim &c)
    {
        if (c.slots == c.most || c.bytes > room) return false;
        c.slots++;
        room -= c.bytes;
        return true;
    }
    /* Returns whether the claim then has that many slots, or all that it can use. */
    bool grow(claim &c, int slots)
    {
        while (c.slots < slots && add_slot(c)) continue;
        return c.slots >= MIN(slots, c.most);
    }
};

/* A ring has at most a slot for every use, which is what lets weights stay resident. */
static bool plan_rings(conv_job *job, const gpu_card &card)
{
    enum { MAX_PIXEL_SLOTS = 16, MAX_WEIGHT_SLOTS = 32, MAX_SLAB_SLOTS = 6, WANTED_SLAB_SLOTS = 4 };
    conv_tiling tiling = job->tiling;
    int rounds = DIVIDE_UP(job->tiles, job->walks);
    int bursts = job->tile_bursts, fetches = job->tile_fetches;
    int tile_slabs = DIVIDE_UP(job->own_pixels, SLAB_PIXELS);
    int parts_bytes = tiling.splits > 1 ? tiling.pixels * PIXEL_SUMS_BYTES : 0;
    int slab_bytes = (int)job->side_offset + SLAB_BYTES / (job->pools ? POOL_CELLS : 1);
    ring_budget budget = {(int)card.shared_bytes - BARRIER_AREA_BYTES - parts_bytes};
    ring_budget::claim pixels = {
        (int)ROUND_UP(job->slot_fetches * job->fetch_bytes, SWIZZLE_PERIOD),
        MIN(rounds * fetches, MAX_PIXEL_SLOTS)};
    ring_budget::claim weights = {tiling.burst * (int)job->weight_step_bytes,
                                  MIN(bursts, MAX_WEIGHT_SLOTS)};
    ring_budget::claim slabs = {CONSUMERS * slab_bytes,
                                MIN(rounds * job->phases * tile_slabs, MAX_SLAB_SLOTS)};

    /* What each ring needs to keep going, and what it wants to hide a trip to memory. A fetch that
     * lasts a whole window needs only one more behind it. */
    bool long_fetches = tiling.patches && bursts * tiling.burst >= 9 * fetches;
    int least = tiling.burst > 1 ? 2 : 3, wanted_pixels = long_fetches ? 2 : least + 1;
    if (!budget.grow(slabs, 2) || !budget.grow(pixels, MIN(least, wanted_pixels)) ||
        !budget.grow(weights, least))
        return false;
    int resident_bytes =
        (bursts - weights.slots) * weights.bytes + (long_fetches ? 0 : pixels.bytes);
    if (bursts <= MAX_WEIGHT_SLOTS && resident_bytes <= budget.room)
        budget.grow(weights, bursts);
    else
        weights.most = MIN(rounds * bursts, MAX_WEIGHT_SLOTS);
    budget.grow(weights, least + 1);
    budget.grow(pixels, wanted_pixels);
    budget.grow(slabs, WANTED_SLAB_SLOTS);

    /* The rest goes to the ring that looks less far ahead. */
    for (bool grew = true; grew;) {
        bool pixels_lag = (pixels.slots - 1) * bursts <= (weights.slots - 1) * fetches;
        grew = budget.add_slot(pixels_lag ? pixels : weights) ||
               budget.add_slot(pixels_lag ? weights : pixels);
    }
    budget.grow(slabs, MAX_SLAB_SLOTS);

    job->resident_weights = weights.slots == bursts;
    job->pixel_ring = ring_first(pixels.slots, pixels.bytes);
    job->weight_ring = ring_after(job->pixel_ring, weights.slots, weights.bytes);
    job->slab_ring[0] = ring_after(job->weight_ring, slabs.slots, slab_bytes);
    job->slab_ring[1] = ring_after(job->slab_ring[0], slabs.slots, slab_bytes);
    job->turns = ring_after(job->slab_ring[1], CONSUMERS, 0);
    job->parts_ring = ring_after(job->turns, tiling.splits > 1, parts_bytes);
    return true;
}

/* Within a burst the pixels of a step must be a constant distance from those of the last. */
static bool bursts_fit(const conv_job &job, const op &o)
{
    window w = o.conv.window;
    int burst = job.tiling.burst;
    if (burst == 1) return true;
    if (job.phases > 1) return false;
    if (job.tiling.patches) return w.x.stride == 1 && w.x.size % burst == 0;
    return job.chunks * w.y.size * w.x.size % burst == 0;
}

/* Phases have a map each, and none for part of a slab. Nor do their runs stop at a group's end. */
static bool slabs_fit(const conv_job &job)
{
    int pixels = job.tiling.pixels;
    bool one_group = job.tiles == (int)job.group_tiles.value;
    return job.phases == 1 || ((pixels < SLAB_PIXELS || pixels % SLAB_PIXELS == 0) &&
                               (job.tiling.patches || one_group || job.group_pixels % pixels == 0));
}

/* Each block has a part of the depth, and finishes whole rows of the tile. */
static bool splits_fit(const conv_job &job, const op &o)
{
    int splits = job.tiling.splits, row = job.pools ? 2 * PATCH_WIDTH : PATCH_WIDTH;
    return splits == 1 ||
           (o.kind == OP_CONV && !tensor_exists(o.stats) && !job.tiling.abreast &&
            (splits - 1) * job.chunks * job.chunk < o.in.c &&
            job.tiling.pixels % (splits * row) == 0 && job.own_pixels <= MAX_SPLIT_PIXELS);
}

/* Every tile has a cluster, which must lie within a group of 16 or 18 multiprocessors. */
static bool clusters_fit(const conv_job &job, const gpu_card &card)
{
    enum { SMALL_GROUP = 16, LARGE_GROUP = 18 };
    int splits = job.tiling.splits;
    int clusters = splits == 2 ? card.multiprocessors / 2
                               : card.multiprocessors / LARGE_GROUP * (SMALL_GROUP / splits);
    return splits == 1 || (int64_t)job.tiles * job.channel_tiles <= clusters;
}

static void plan_epilogue(conv_job *job, const op &o)
{
    job->channels = o.out.c;
    job->lanes = tensor_lanes(o.out);
    job->has_addend = tensor_exists(o.addend);
    job->activation = o.activation;
    job->pools = tensor_exists(o.pooled);
    if (job->pools) job->side_offset = SLAB_BYTES;
    if (!tensor_exists(o.stats)) return;
    job->summed_lanes = ROUND_UP(o.stats.c, PACK);
    job->first_summed = o.summed_from;
    job->side_offset = job->has_addend ? SLAB_BYTES : 0;
}

bool conv_job_plan(conv_job *job, const gpu_card &card, const op &o, conv_tiling tiling)
{
    int depth = conv_source(o).c;
    *job = {};
    job->tiling = tiling;
    job->chunk = depth <= 32 ? 32 : 64;
    job->chunks = DIVIDE_UP(depth, job->chunk * tiling.splits);
    job->own_pixels = tiling.pixels / tiling.splits;
    plan_epilogue(job, o);
    if ((job->pools && !tiling.patches) || !splits_fit(*job, o)) return false;
    job->own_octets = divisor(job->own_pixels / OCTET);
    if (!plan_sweeps(job, o) || !bursts_fit(*job, o) || !plan_operands(job, o)) return false;
    for (int i = 0; i < job->phases; i++)
        job->phase[i] = plan_taps(job, o, conv_phase_at(o, i), i ? job->phase[i - 1].end : 0);
    share_patches(job);
    for (int i = 0; i < job->phases; i++) {
        job->tile_bursts += job->phase[i].bursts;
        job->tile_fetches += job->phase[i].fetches;
    }
    plan_tiles(job, card, o);
    return slabs_fit(*job) && clusters_fit(*job, card) && plan_rings(job, card);
}
