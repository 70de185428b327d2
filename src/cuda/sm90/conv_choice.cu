/* Picks a convolution's tiling from a model of its time. The constants are cycles, or bytes a
 * cycle, fitted so that the model picks the fastest tilings of common detectors' layers on an H100.
 * It ranks tilings; it does not predict times. */
#include "cuda/sm90/conv_job.cuh"
#include "cuda/sm90/cost.cuh"

constexpr double BURST_CYCLES = 300, STEP_CYCLES = 72, TILE_CYCLES = 290; /* to issue them */
constexpr double EPILOGUE_CYCLES = 380, SLAB_CYCLES = 540, EXPONENTIAL_CYCLES = 460,
                 SLOPES_CYCLES = 470;
constexpr double ABREAST_FACTOR = 1.5; /* two epilogues share the schedulers */
constexpr double LATENCY_CYCLES = 1900, LATE_START_CYCLES = 750;
constexpr double EXCHANGE_CYCLES = 1800, EXCHANGE_BYTES = 20;
constexpr double L2_BYTES = 9700, MEMORY_BYTES = 2800, FIRST_LOAD_BYTES = 97;
constexpr double L2_EXPOSED = 0.67; /* traffic costs power, and so time, even when it is hidden */

static bool has_exponential(activation kind)
{
    return kind == ACTIVATION_MISH || kind == ACTIVATION_SWISH;
}

static double multiply_cycles(const conv_job &job)
{
    conv_tiling tiling = job.tiling;
    int steps = job.tile_bursts * tiling.burst;
    /* Narrow instructions are limited by reading their operands. */
    int instruction = MAX(tiling.pixels / 2, 16 + tiling.pixels / 4);
    return job.phases * TILE_CYCLES +
           overlapped({1.0 * steps * tiling.bands() * job.chunk / WGMMA_DEPTH * instruction,
                       job.tile_bursts * BURST_CYCLES + steps * STEP_CYCLES * job.chunk / 64});
}

/* For one phase of a tile. */
static double epilogue_cycles(const conv_job &job, const op &o)
{
    return EPILOGUE_CYCLES * (1 + tensor_exists(o.terms)) +
           DIVIDE_UP(job.own_pixels, SLAB_PIXELS) *
               (SLAB_CYCLES + has_exponential(o.activation) * EXPONENTIAL_CYCLES +
                tensor_exists(o.terms) * SLOPES_CYCLES);
}

/* What a tile waits for loads if the rings do not look far enough ahead. */
static double starved_cycles(const conv_job &job, int rounds)
{
    auto wait = [&](const ring &r, int tile_slots) {
        return r.slots >= rounds * tile_slots ? 0 : LATENCY_CYCLES * tile_slots / (r.slots - 1);
    };
    return fmax(wait(job.pixel_ring, job.tile_fetches),
                job.resident_weights ? 0 : wait(job.weight_ring, job.tile_bursts));
}

/* Blocks on more than half the card leave the next layer's no room to start early, and may have
 * had none themselves. A 1 x 1 layer mostly lies between layers that are wide anyway. */
static double crowded_cycles(const conv_job &job, const gpu_card &card, const op &o)
{
    bool is_wide = 2 * job.walks * job.channel_tiles * job.tiling.splits > card.multiprocessors;
    if (!is_wide || o.kind != OP_CONV || tensor_exists(o.stats)) return 0;
    return (o.weights.n * o.weights.h > 1 ? 2 : 1) * LATE_START_CYCLES;
}

static double estimate_cycles(const conv_job &job, const gpu_card &card, const op &o)
{
    conv_tiling tiling = job.tiling;
    int rounds = DIVIDE_UP(job.tiles, job.walks);
    double multiply = multiply_cycles(job), epilogue = epilogue_cycles(job, o);
    double consume = tiling.abreast
                         ? multiply + job.phases * epilogue * ABREAST_FACTOR
                         : overlapped({multiply, (multiply + job.phases * epilogue) / CONSUMERS});

    double fetch_bytes = job.slot_fetches * job.fetch_bytes;
    int result_tensors = 1 + job.has_addend + tensor_exists(o.terms);
    double tile_bytes =
        job.tile_fetches * fetch_bytes +
        job.phases * tiling.bands() * tiling.pixels * SLAB_LINE_BYTES * result_tensors +
        1.0 * job.tile_bursts * job.weight_ring.slot_bytes / (job.resident_weights ? rounds : 1);
    double l2 = tile_bytes * job.walks * job.channel_tiles * tiling.splits / L2_BYTES;
    double bytes = op_estimate(&o).bytes;
    double memory = bytes < 0.75 * card.l2_bytes ? 0 : bytes / MEMORY_BYTES * job.walks / job.tiles;

    double start = (fetch_bytes + job.weight_ring.slot_bytes) / FIRST_LOAD_BYTES +
                   crowded_cycles(job, card, o);
    double end = tiling.abreast ? 0 : epilogue / MIN(rounds * job.phases, CONSUMERS);
    if (tiling.splits > 1) end += EXCHANGE_CYCLES + sent_bytes(job) / EXCHANGE_BYTES;
    return start +
           rounds *
               (overlapped({consume, l2, memory, starved_cycles(job, rounds)}) + L2_EXPOSED * l2) +
           end;
}

/* Calls consider(tiling) for each that the op could have with this many splits. */
template <class Consider>
static void each_tiling(const op &o, int splits, Consider consider)
{
    enum { MAX_BURST = 4 };
    /* Patches have nothing to share in a 1 x 1 window, and scatter the reads; but pooling needs
     * them. */
    bool may_use_patches = o.weights.n * o.weights.h > 1 || tensor_exists(o.pooled);
    for (int patches = 0; patches <= may_use_patches; patches++)
        for (int abreast = 0; abreast <= (o.out.c > WGMMA_ROWS); abreast++)
            for (int pixels = WGMMA_MAX_COLUMNS; pixels > 0; pixels -= PIXEL_STEP)
                for (int burst = 1; burst <= MAX_BURST; burst++)
                    consider(conv_tiling{patches == 1, abreast == 1, pixels, burst, splits});
}

bool conv_job_choose(conv_job *job, const gpu_card &card, const op &o)
{
    /* Half the warps would have no channels, and a pass of its own takes these sums faster. */
    if (tensor_exists(o.terms) && has_exponential(o.activation) && o.in.c <= WGMMA_ROWS / 2)
        return false;

    double best = INFINITY;
    double fewest_tiles = 1.0 * tensor_pixels(o.out) / WGMMA_MAX_COLUMNS * o.out.c / WGMMA_ROWS;
    int most_splits = (int)fmin(fmax(card.multiprocessors / fewest_tiles, 1), MAX_SPLITS);
    for (int splits = 1; splits <= most_splits; splits++)
        each_tiling(o, splits, [&](conv_tiling tiling) {
            conv_job candidate;
            if (!conv_job_plan(&candidate, card, o, tiling)) return;
            double cycles = estimate_cycles(candidate, card, o);
            if (cycles >= best) return;
            best = cycles;
            *job = candidate;
        });
    return best < INFINITY;
}
