/* OP_SUPPRESS. Each class of each image is a list, and a block takes one. It gathers the list's
 * ranks, sorts them, and thins them THREADS at a time: each thread tests its box against those kept
 * so far, and then the warps settle their own boxes one after another. A second kernel joins the
 * lists. Both are bound by latency: a long list keeps its survivors in a grid, where a box meets
 * only its neighbours. */
#include "cuda/detect.cuh"
#include "math/box_grid.h"

namespace
{

enum { THREADS = 256, WARPS = THREADS / WARP, SHARED_RANKS = 2048 };

static_assert(SLOT_EMPTY == 0 && SLOT_STATE_RUN == sizeof(uint4), "one load skips an empty run");

struct suppress_job {
    suppress_settings is;
    tensor slots, states;
    const suppress_request *request;
    suppress_report *reports;
    slot_rank *ranks; /* a row for each list, which ends up holding its survivors */
    int *counts;      /* of each list's survivors */
    int *cells;       /* a row of grid_cells() for each list */
};

/* Into `all`, and as far as they fit into `few`. They arrive in any order, but no two are equal. */
__device__ int gather_ranks(slot_rank *all, slot_rank *few, const suppress_job &job)
{
    __shared__ int count;
    if (threadIdx.x == 0) count = 0;
    __syncthreads();
    int class_id = blockIdx.x, image = blockIdx.y;
    const uint8_t *states = slot_states(job.states, image);
    bool not_finite = false;
    for (int first = threadIdx.x * SLOT_STATE_RUN; first < job.slots.w;
         first += THREADS * SLOT_STATE_RUN) {
        uint4 run = *reinterpret_cast<const uint4 *>(states + first);
        if ((run.x | run.y | run.z | run.w) == SLOT_EMPTY) continue;
        float scores[SLOT_STATE_RUN]; /* so that their loads overlap */
#pragma unroll
        for (int i = 0; i < SLOT_STATE_RUN; i++) {
            int state =
                first + i < job.slots.w ? reinterpret_cast<uint8_t *>(&run)[i] : (int)SLOT_EMPTY;
            not_finite |= state == SLOT_NOT_FINITE;
            scores[i] =
                state == SLOT_FOUND ? slot_scores(job.slots, image, first + i)[class_id] : 0;
        }
#pragma unroll
        for (int i = 0; i < SLOT_STATE_RUN; i++) {
            if (scores[i] == 0.0f) continue;
            int at = atomicAdd(&count, 1);
            all[at] = rank_of(scores[i], first + i);
            if (at < SHARED_RANKS) few[at] = rank_of(scores[i], first + i);
        }
    }
    not_finite = __syncthreads_or(not_finite);
    if (class_id == 0 && threadIdx.x == 0) job.reports[image].not_finite = not_finite;
    return count;
}

/* A bitonic network in which every exchange puts the lesser first, so it needs no padding. */
__device__ void sort_ranks(slot_rank *ranks, int count)
{
    for (int run = 1; run < count; run *= 2)
        for (int gap = run; gap > 0; gap /= 2) {
            for (int pair = threadIdx.x;; pair += THREADS) {
                int low = 2 * pair - (pair & (gap - 1));
                int high = low ^ (gap == run ? 2 * run - 1 : gap);
                if (low >= count) break;
                if (high >= count) continue;
                slot_rank a = ranks[low], b = ranks[high];
                if (a < b) continue;
                ranks[low] = b;
                ranks[high] = a;
            }
            __syncthreads();
        }
}

struct candidate {
    box bounds;
    bool alive;
    suppression_rule rule;
    float limit;

    /* A bit for each of `count` boxes, at most 32, that it yields to. The first loop has no
     * branches, so that its tests overlap, and it leaves few for the second. */
    __device__ unsigned rivals_among(const float4 *boxes, int count) const
    {
        unsigned rivals = 0;
#pragma unroll 8
        for (int i = 0; i < count; i++)
            rivals |= (unsigned)box_iou_exceeds(as_box(boxes[i]), bounds, limit) << i;
        for (unsigned bits = rule.by_distance ? rivals : 0; bits; bits &= bits - 1)
            if (!box_suppresses(rule, as_box(boxes[__ffs(bits) - 1]), bounds, limit))
                rivals ^= bits & -bits;
        return rivals;
    }
    __device__ void face(const float4 *kept, int count)
    {
        for (int first = 0; first < count && alive; first += WARP)
            alive = !rivals_among(kept + first, min(count - first, (int)WARP));
    }
};

/* A link for each candidate, and a chain for every two at most. */
MATH_FN size_t grid_cells(int candidates)
{
    return (size_t)candidates + candidates / 2;
}

/* For the survivors of a long list. */
__device__ void grid_start(box_grid *grid, int *cells, int count)
{
    int chains = box_grid_chains(count / 2);
    for (int i = threadIdx.x; i < chains; i += THREADS) cells[i] = 0;
    if (threadIdx.x == 0) *grid = box_grid_start(cells, cells + chains, chains);
}

/* The chains come in any order, which changes no answer. */
__device__ void grid_add(box_grid *grid, int number, box b)
{
    grid->links[number] = atomicExch(grid_box_head(grid, b), number + 1);
    atomicMin(&grid->lowest, grid_box_level(b));
    atomicMax(&grid->highest, grid_box_level(b));
}

__device__ void face_neighbours(candidate *mine, box_grid grid, const slot_rank *kept,
                                const suppress_job &job)
{
    box_search search = box_search_start(&grid, mine->bounds, mine->limit);
    for (int i; mine->alive && (i = box_search_next(&search, &grid)) >= 0;)
        mine->alive = !box_suppresses(mine->rule, rank_box(job.slots, blockIdx.y, kept[i]),
                                      mine->bounds, mine->limit);
}

/* The lanes that survive, given the earlier lanes that each would yield to. */
__device__ unsigned settle_warp(bool alive, unsigned rivals)
{
    unsigned kept = 0;
    for (unsigned open = __ballot_sync(WHOLE_WARP, alive); open;) {
        unsigned strongest = open & -open;
        kept |= strongest;
        open &= ~(strongest | __ballot_sync(WHOLE_WARP, rivals & strongest));
    }
    return kept;
}

/* Thins ranks[0 .. count), at most THREADS of them, and appends the survivors to kept[0 .. total).
 * Returns the new total. `ranks` may lie further on in `kept`. `grid` may be null. */
__device__ int thin_ranks(slot_rank *kept, int total, const slot_rank *ranks, int count,
                          box_grid *grid, const suppress_job &job)
{
    __shared__ float4 tile[THREADS];
    __shared__ int warp_ends[WARPS];
    int image = blockIdx.y, thread = threadIdx.x;
    candidate mine = {{}, thread < count, job.is.rule, job.request->overlap};
    slot_rank rank = mine.alive ? ranks[thread] : 0;
    if (mine.alive) mine.bounds = rank_box(job.slots, image, rank);

    bool searches = grid && total > 2 * THREADS;
    if (searches) face_neighbours(&mine, *grid, kept, job);
    for (int first = 0; !searches && first < total; first += THREADS) {
        if (first + thread < total)
            tile[thread] = as_vector(rank_box(job.slots, image, kept[first + thread]));
        __syncthreads();
        mine.face(tile, min(total - first, (int)THREADS));
        __syncthreads();
    }

    tile[thread] = as_vector(mine.bounds);
    __syncwarp();
    unsigned rivals = mine.alive ? mine.rivals_among(tile + thread - warp_lane(), warp_lane()) : 0;
    __syncthreads();

    int added = 0;
    for (int turn = 0; turn * WARP < count; turn++) {
        if (thread / WARP == turn) {
            unsigned lanes = settle_warp(mine.alive, rivals), own = 1U << warp_lane();
            int at = added + __popc(lanes & (own - 1));
            if (lanes & own) {
                tile[at] = as_vector(mine.bounds);
                kept[total + at] = rank;
                if (grid) grid_add(grid, total + at, mine.bounds);
            }
            if (warp_lane() == 0) warp_ends[turn] = added + __popc(lanes);
        }
        __syncthreads();
        if (thread / WARP > turn) mine.face(tile + added, warp_ends[turn] - added);
        added = warp_ends[turn];
    }
    if (grid && thread == 0) grid->count = total + added;
    __syncthreads();
    return total + added;
}

__global__ void __launch_bounds__(THREADS) suppress_lists(const __grid_constant__ suppress_job job)
{
    __shared__ slot_rank few[SHARED_RANKS];
    __shared__ box_grid grid;
    await_previous_kernel();
    size_t list = (size_t)blockIdx.y * gridDim.x + blockIdx.x;
    slot_rank *all = job.ranks + list * job.slots.w;
    int count = gather_ranks(all, few, job), total = 0;
    bool is_long = count > SHARED_RANKS;
    slot_rank *ranks = is_long ? all : few;
    if (is_long) grid_start(&grid, job.cells + list * grid_cells(job.slots.w), count);
    sort_ranks(ranks, count);
    for (int first = 0; first < count; first += THREADS)
        total = thin_ranks(all, total, ranks + first, min(count - first, (int)THREADS),
                           is_long ? &grid : nullptr, job);
    if (threadIdx.x == 0) job.counts[list] = total;
}

__device__ uint64_t block_total(const int *counts, size_t length)
{
    __shared__ unsigned long long total;
    __syncthreads();
    if (threadIdx.x == 0) total = 0;
    unsigned long long mine = 0;
    for (size_t i = threadIdx.x; i < length; i += THREADS) mine += counts[i];
    for (int apart = WARP / 2; apart > 0; apart /= 2)
        mine += __shfl_xor_sync(WHOLE_WARP, mine, apart);
    __syncthreads();
    if (warp_lane() == 0 && mine) atomicAdd(&total, mine);
    __syncthreads();
    return total;
}

__global__ void __launch_bounds__(THREADS) join_lists(const __grid_constant__ suppress_job job)
{
    await_previous_kernel();
    int class_id = blockIdx.x, image = blockIdx.y;
    size_t list = (size_t)image * gridDim.x + class_id;
    int count = job.counts[list];
    if (class_id == 0) {
        int in_image = (int)block_total(job.counts + list, gridDim.x);
        if (threadIdx.x == 0) job.reports[image].count = in_image;
    }
    if (count == 0) return;
    uint64_t first = block_total(job.counts, list);
    if (first + count > job.request->capacity) return;
    const slot_rank *ranks = job.ranks + list * job.slots.w;
    for (int i = threadIdx.x; i < count; i += THREADS)
        job.request->list[first + i] = rank_detection(job.slots, image, class_id, ranks[i]);
}

} // namespace

void gpu_detect_suppress(gpu_queue *q, const op &o)
{
    size_t lists = (size_t)o.in.n * o.suppress.classes;
    suppress_job job = {o.suppress,
                        o.in,
                        o.other,
                        static_cast<const suppress_request *>(o.table.data),
                        static_cast<suppress_report *>(o.out.data),
                        queue_scratch<slot_rank>(q, lists * o.in.w),
                        queue_scratch<int>(q, lists),
                        queue_scratch<int>(q, lists * grid_cells(o.in.w))};
    launch_shape shape = {{(unsigned)o.suppress.classes, (unsigned)o.in.n}, THREADS};
    queue_launch(q, "suppress", suppress_lists, shape, job);
    queue_launch(q, "join detections", join_lists, shape, job);
}
