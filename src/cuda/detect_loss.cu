/* OP_YOLO_LOSS, in three kernels. The first finds where each truth is trained. In the second, a
 * block takes a run of one image's cells, with a thread for each slot:
 *   1. It fills their gradients with zeros. That is nearly all of the traffic, and the limit.
 *   2. Each slot finds the truth that its box overlaps most. A warp first drops the truths that
 *      miss all its boxes, 32 at a time, so that crowded images cost little more.
 *   3. Quiet cells get their objectness deltas.
 *   4. A warp for each other cell replays its truths in order, in shared memory.
 * The third adds up the blocks' tallies. */
#include "cuda/detect.cuh"

namespace
{

enum { THREADS = CELL_WARPS * WARP };

struct loss_job {
    yolo_head head;
    tensor out, in;
    const labelled_box *truths;
    int max_boxes;
    const step_state *state;
    int first_image;
    int block_cells;
    divisor anchors, packs; /* of a cell */

    int *truth_counts;    /* by image */
    float4 *bounds;       /* like `truths`; empty for a truth that is passed over */
    truth_place *places;  /* like `truths` */
    yolo_tally *partials; /* [image][block] */
    float *spilled;
};

/* A block for each image. */
__global__ void __launch_bounds__(THREADS) place_truths(const __grid_constant__ loss_job job)
{
    __shared__ int count;
    if (threadIdx.x == 0) count = job.max_boxes;
    __syncthreads();
    await_previous_kernel();
    for (int t = threadIdx.x; t < job.max_boxes; t += THREADS) {
        size_t at = (size_t)blockIdx.x * job.max_boxes + t;
        labelled_box truth = job.truths[at];
        if (truth.bounds.w == 0.0f) {
            atomicMin(&count, t);
            break;
        }
        job.bounds[at] =
            yolo_knows_class(&job.head.is, &truth) ? as_vector(truth.bounds) : float4{};
        job.places[at] = head_place_truth(&job.head, &truth);
    }
    __syncthreads();
    if (threadIdx.x == 0) job.truth_counts[blockIdx.x] = count;
}

/* One block's share of the work. */
struct cell_run {
    int first, count;
    size_t first_pixel, first_truth;
    int truth_count;
    bool *busy;          /* by cell: it is not quiet */
    yolo_match *matches; /* by slot */
};

template <class T>
__device__ void clear_gradients(const loss_job &job, const cell_run &run)
{
    T *first = tensor_at<T>(job.out, run.first_pixel, 0);
    for (unsigned i = threadIdx.x; i < run.count * job.packs.value; i += blockDim.x) {
        unsigned cell = job.packs.quotient(i), channel = (i - cell * job.packs.value) * PACK;
        pack_store(first + (size_t)cell * job.out.stride + channel, pack<float>{});
    }
}

/* A box that holds the boxes of the whole warp, with a margin for rounding. Huge boxes are cut to
 * the surroundings of the image, where floats are still fine enough for that. */
__device__ box warp_reach(box b)
{
    constexpr float FAR = 8.0f, MARGIN = 1e-4f;
    float left = fmaxf(-warp_max(b.w / 2 - b.x), -FAR), right = fminf(warp_max(b.x + b.w / 2), FAR);
    float top = fmaxf(-warp_max(b.h / 2 - b.y), -FAR), bottom = fminf(warp_max(b.y + b.h / 2), FAR);
    return {(left + right) / 2, (top + bottom) / 2, right - left + MARGIN, bottom - top + MARGIN};
}

__device__ yolo_match best_match(const float4 *truths, int count, box guess)
{
    box reach = warp_reach(guess);
    yolo_match match = {};
    for (int first = 0; first < count; first += WARP) {
        int mine = first + warp_lane();
        bool near = mine < count && box_intersection(reach, as_box(truths[mine])) > 0.0f;
        for (unsigned bits = __ballot_sync(WHOLE_WARP, near); bits; bits &= bits - 1) {
            int t = first + __ffs(bits) - 1;
            yolo_match_truth(&match, guess, as_box(truths[t]), t);
        }
    }
    return match;
}

/* Steps 1 to 3. Threads past the last slot repeat it, so that their warp stays whole. */
template <class T>
__device__ void train_quiet_cells(const loss_job &job, const cell_run &run, yolo_tally &tally)
{
    const yolo_settings &s = job.head.is;
    int slots = run.count * s.anchors, slot = min((int)threadIdx.x, slots - 1);
    int cell = job.anchors.quotient(slot), anchor = slot - cell * s.anchors;
    int channel = anchor * yolo_entries(&s), step = yolo_box_step(&s),
        objectness = yolo_objectness_entry(&s);
    const T *in = tensor_at<T>(job.in, run.first_pixel + cell, channel);
    box inputs = {(float)in[0], (float)in[step], (float)in[2 * step], (float)in[3 * step]};
    float objectness_input = (float)in[objectness];
    clear_gradients<T>(job, run);

    for (int t = threadIdx.x; t < run.truth_count; t += blockDim.x) {
        int place = job.places[run.first_truth + t].cell - run.first;
        if (place >= 0 && place < run.count) run.busy[place] = true;
    }
    if ((int)threadIdx.x - warp_lane() < slots) {
        box guess =
            yolo_decode_box(&job.head, run.first + cell, anchor, yolo_box_outputs(&s, inputs));
        yolo_match match = best_match(job.bounds + run.first_truth, run.truth_count, guess);
        run.matches[threadIdx.x] = match;
        if (!head_slot_is_quiet(&s, match)) run.busy[cell] = true;
    }
    __syncthreads();
    if ((int)threadIdx.x < slots && !run.busy[cell])
        *tensor_at<T>(job.out, run.first_pixel + cell, channel + objectness) =
            (T)(head_gradient_factor(&s) * head_quiet_delta(&s, objectness_input, &tally));
}

template <class T>
__device__ void train_busy_cell(const loss_job &job, const cell_run &run, int index,
                                yolo_tally &tally)
{
    const yolo_head *head = &job.head;
    int lanes = job.packs.value * PACK;
    float *outputs = warp_rows(job.spilled, 2 * lanes), *deltas = outputs + lanes;
    WARP_FOR (i, (int)job.packs.value) pack_store(deltas + i * PACK, pack<float>{});
    cell_load<T>(outputs, job.in, run.first_pixel + index);
    yolo_activate_cell(head, outputs);

    const truth_place *places = job.places + run.first_truth;
    yolo_cell cell = {run.first + index, outputs, deltas, run.matches + index * head->is.anchors,
                      job.truths + run.first_truth};
    bool warming_up = head_is_warming_up(&head->is, job.state, job.first_image + blockIdx.y);
    head_start_cell(head, &cell, warming_up, &tally);
    for (int first = 0; first < run.truth_count; first += WARP) {
        int mine = first + warp_lane();
        bool here = mine < run.truth_count && places[mine].cell == cell.index;
        for (unsigned bits = __ballot_sync(WHOLE_WARP, here); bits; bits &= bits - 1) {
            int t = first + __ffs(bits) - 1;
            head_assign_truth(head, &cell, &cell.truths[t], places[t], &tally);
        }
    }
    head_finish_cell(head, &cell, &tally);
    cell_store<T>(job.out, run.first_pixel + index, deltas, head_gradient_factor(&head->is));
    warp_sync();
}

/* The warps take the busy cells in turn. Says whether this one had any. */
template <class T>
__device__ bool train_busy_cells(const loss_job &job, const cell_run &run, yolo_tally &tally)
{
    int warp = threadIdx.x / WARP, warps = blockDim.x / WARP, earlier = 0;
    for (int first = 0; first < run.count; first += WARP) {
        unsigned busy = __ballot_sync(WHOLE_WARP, run.busy[first + warp_lane()]);
        if (!busy) continue;
        int turn = earlier + __popc(busy & ((1U << warp_lane()) - 1));
        unsigned own = busy & __ballot_sync(WHOLE_WARP, turn % warps == warp);
        for (; own; own &= own - 1) train_busy_cell<T>(job, run, first + __ffs(own) - 1, tally);
        earlier += __popc(busy);
    }
    return earlier > warp;
}

__device__ yolo_tally warp_total(const yolo_tally &t)
{
    return {warp_sum(t.box_squares), warp_sum(t.class_squares), warp_sum(t.shortfall),
            warp_sum(t.iou),         warp_sum(t.count),         warp_sum(t.rewritten)};
}

__device__ yolo_tally warp_total(const yolo_tally *parts, int count)
{
    yolo_tally mine = {};
    WARP_FOR (i, count) {
        mine.box_squares += parts[i].box_squares;
        mine.class_squares += parts[i].class_squares;
        mine.shortfall += parts[i].shortfall;
        mine.iou += parts[i].iou;
        mine.count += parts[i].count;
        mine.rewritten += parts[i].rewritten;
    }
    return warp_total(mine);
}

template <class T, head_kind KIND>
__global__ void __launch_bounds__(THREADS, 4) train_cells(loss_job job)
{
    job.head.is.kind = KIND; /* as a constant, it leaves the other kinds' code out */
    __shared__ bool busy[THREADS];
    __shared__ yolo_match matches[THREADS];
    __shared__ yolo_tally tallies[CELL_WARPS];
    busy[threadIdx.x] = false;
    __syncthreads();
    await_previous_kernel();

    int image = blockIdx.y, cells = job.in.h * job.in.w, first = blockIdx.x * job.block_cells;
    cell_run run = {first,
                    min(job.block_cells, cells - first),
                    (size_t)image * cells + first,
                    (size_t)image * job.max_boxes,
                    job.truth_counts[image],
                    busy,
                    matches};
    yolo_tally tally = {};
    train_quiet_cells<T>(job, run, tally);
    if (train_busy_cells<T>(job, run, tally))
        tally = warp_total(tally);
    else
        tally.class_squares = warp_sum(tally.class_squares);

    if (warp_lane() == 0) tallies[threadIdx.x / WARP] = tally;
    __syncthreads();
    if (threadIdx.x >= WARP) return;
    tally = warp_total(tallies, blockDim.x / WARP);
    if (threadIdx.x == 0) job.partials[image * gridDim.x + blockIdx.x] = tally;
}

/* A warp for each image. */
__global__ void report_images(loss_report *reports, const yolo_tally *partials, int blocks,
                              const __grid_constant__ yolo_settings s)
{
    await_previous_kernel();
    yolo_tally total = warp_total(partials + blockIdx.x * blocks, blocks);
    if (warp_lane() == 0) reports[blockIdx.x] = head_report(&s, total);
}

template <class T>
auto train_kernel(head_kind kind)
{
    return kind == HEAD_YOLO       ? train_cells<T, HEAD_YOLO>
           : kind == HEAD_GAUSSIAN ? train_cells<T, HEAD_GAUSSIAN>
                                   : train_cells<T, HEAD_REGION>;
}

} // namespace

void gpu_detect_loss(gpu_queue *q, const op &o)
{
    /* Most cells of a small grid may be busy, so it is spread over at least this many blocks. */
    constexpr int LEAST_BLOCKS = 8;
    size_t warp_bytes = 2 * ROUND_UP(o.in.c, PACK) * sizeof(float), truths = tensor_pixels(o.truth);
    int cells = o.in.h * o.in.w, warps = cell_warps(warp_bytes);
    int block_cells = MIN(DIVIDE_UP(cells, LEAST_BLOCKS), warps * WARP / o.yolo.anchors);
    unsigned blocks = DIVIDE_UP(cells, block_cells), images = o.in.n, threads = warps * WARP;
    launch_shape shape = {{blocks, images}, threads, warps * warp_bytes};
    loss_job job = {op_head(&o),
                    o.out,
                    o.in,
                    static_cast<const labelled_box *>(o.truth.data),
                    o.truth.w,
                    static_cast<const step_state *>(o.state.data),
                    o.first_image,
                    block_cells,
                    divisor(o.yolo.anchors),
                    divisor(DIVIDE_UP(o.in.c, PACK)),
                    queue_scratch<int>(q, images),
                    queue_scratch<float4>(q, truths),
                    queue_scratch<truth_place>(q, truths),
                    queue_scratch<yolo_tally>(q, (size_t)images * blocks),
                    spill_rows(q, shape)};

    queue_launch(q, "place truths", place_truths, {images, THREADS}, job);
    with_element_type(o.in.type, [&](auto element) {
        queue_launch(q, "head loss", train_kernel<decltype(element)>(o.yolo.kind), shape, job);
    });
    queue_launch(q, "head loss report", report_images, {images, WARP},
                 static_cast<loss_report *>(o.report.data), job.partials, (int)blocks, o.yolo);
}
