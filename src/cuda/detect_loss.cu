/* OP_YOLO_LOSS. A block takes a run of one image's cells, and goes through four steps:
 *   1. It fills their gradients with zeros. That is nearly all of the traffic, and the limit.
 *   2. A thread for each slot finds the truth that its box overlaps most. A warp first drops the
 *      truths that miss all its boxes, 32 at a time, so that crowded images cost little more.
 *   3. Quiet cells get their objectness deltas.
 *   4. A warp for each other cell replays its truths in order, in shared memory.
 * A second kernel adds up the blocks' tallies. */
#include "cuda/detect.cuh"

#include <climits>

namespace
{

enum { MOST_CELLS = 64 }; /* in a block */

struct loss_job {
    yolo_head head;
    tensor out, in;
    const labelled_box *truths;
    int max_boxes;
    const step_state *state;
    int first_image;
    int block_cells;
    yolo_tally *partials; /* [image][block] */
};

/* One block's share of the work. */
struct cell_run {
    int first, count;
    size_t first_pixel;
    const labelled_box *truths;
    int truth_count;
    bool *busy;          /* by cell: it is not quiet */
    yolo_match *matches; /* by slot */
};

__device__ void tally_add(yolo_tally &to, const yolo_tally &more)
{
    to.box_squares += more.box_squares;
    to.class_squares += more.class_squares;
    to.shortfall += more.shortfall;
    to.iou += more.iou;
    to.count += more.count;
    to.rewritten += more.rewritten;
}

__device__ yolo_tally warp_total(const yolo_tally &t)
{
    return {team_sum(t.box_squares), team_sum(t.class_squares), team_sum(t.shortfall),
            team_sum(t.iou),         team_sum(t.count),         team_sum(t.rewritten)};
}

__device__ yolo_tally warp_total(const yolo_tally *parts, int count)
{
    yolo_tally mine = {};
    TEAM_FOR (i, count) tally_add(mine, parts[i]);
    return warp_total(mine);
}

/* Also clears `busy`, for which the barriers here serve too. */
__device__ int count_truths(const loss_job &job, const cell_run &run)
{
    __shared__ int count;
    if (threadIdx.x == 0) count = job.max_boxes;
    for (int i = threadIdx.x; i < run.count; i += blockDim.x) run.busy[i] = false;
    __syncthreads();
    int end = INT_MAX;
    for (int t = threadIdx.x; t < job.max_boxes; t += blockDim.x)
        if (run.truths[t].bounds.w == 0.0f) end = min(end, t);
    end = -(int)team_max(-(float)min(end, job.max_boxes));
    if (team_member() == 0) atomicMin(&count, end);
    __syncthreads();
    return count;
}

template <class T>
__device__ void clear_gradients(const tensor &out, const cell_run &run)
{
    int packs = DIVIDE_UP(out.c, PACK);
    for (int i = threadIdx.x; i < run.count * packs; i += blockDim.x)
        pack_store(tensor_at<T>(out, run.first_pixel + i / packs, i % packs * PACK), pack<float>{});
}

/* A box that holds the boxes of the whole warp, with a margin for rounding. Huge boxes are cut to
 * the surroundings of the image, where floats are still fine enough for that. */
__device__ box warp_reach(box b)
{
    float left = fmaxf(-team_max(b.w / 2 - b.x), -8.0f),
          right = fminf(team_max(b.x + b.w / 2), 8.0f);
    float top = fmaxf(-team_max(b.h / 2 - b.y), -8.0f),
          bottom = fminf(team_max(b.y + b.h / 2), 8.0f);
    return {(left + right) / 2, (top + bottom) / 2, right - left + 1e-4f, bottom - top + 1e-4f};
}

__device__ yolo_match best_match(const yolo_settings &s, const cell_run &run, box guess)
{
    box reach = warp_reach(guess);
    yolo_match match = {};
    for (int first = 0; first < run.truth_count; first += WARP) {
        int mine = first + team_member();
        bool near = mine < run.truth_count && yolo_knows_class(&s, &run.truths[mine]) &&
                    box_intersection(reach, run.truths[mine].bounds) > 0.0f;
        for (unsigned bits = __ballot_sync(WHOLE_WARP, near); bits; bits &= bits - 1) {
            int t = first + __ffs(bits) - 1;
            yolo_match_truth(&match, guess, run.truths[t].bounds, t);
        }
    }
    return match;
}

template <class T>
__device__ void find_busy_cells(const loss_job &job, const cell_run &run)
{
    const yolo_settings &s = job.head.is;
    for (int t = threadIdx.x; t < run.truth_count; t += blockDim.x) {
        int cell = yolo_cell_of(&job.head, &run.truths[t]) - run.first;
        if (cell >= 0 && cell < run.count) run.busy[cell] = true;
    }
    int slots = run.count * s.anchors, step = yolo_box_step(&s);
    for (int i = threadIdx.x; i < ROUND_UP(slots, WARP); i += blockDim.x) {
        int slot = min(i, slots - 1), cell = slot / s.anchors, anchor = slot % s.anchors;
        const T *in = tensor_at<T>(job.in, run.first_pixel + cell, anchor * yolo_entries(&s));
        box inputs = {(float)in[0], (float)in[step], (float)in[2 * step], (float)in[3 * step]};
        box guess =
            yolo_decode_box(&job.head, run.first + cell, anchor, yolo_box_outputs(&s, inputs));
        yolo_match match = best_match(s, run, guess);
        if (i != slot) continue;
        run.matches[slot] = match;
        if (!head_slot_is_quiet(&s, match)) run.busy[cell] = true;
    }
}

template <class T>
__device__ void train_quiet_cells(const loss_job &job, const cell_run &run, yolo_tally &tally)
{
    const yolo_settings &s = job.head.is;
    for (int slot = threadIdx.x; slot < run.count * s.anchors; slot += blockDim.x) {
        int cell = slot / s.anchors;
        if (run.busy[cell]) continue;
        int at = slot % s.anchors * yolo_entries(&s) + yolo_objectness_entry(&s);
        float input = (float)*tensor_at<T>(job.in, run.first_pixel + cell, at);
        *tensor_at<T>(job.out, run.first_pixel + cell, at) =
            (T)(head_gradient_factor(&s) * head_quiet_delta(&s, input, &tally));
    }
}

template <class T>
__device__ void train_busy_cell(const loss_job &job, const cell_run &run, int index, float *rows,
                                yolo_tally &tally)
{
    const yolo_head *head = &job.head;
    float *outputs = rows, *deltas = rows + ROUND_UP(job.in.c, PACK);
    TEAM_FOR (i, DIVIDE_UP(job.in.c, PACK)) pack_store(deltas + i * PACK, pack<float>{});
    cell_load<T>(outputs, job.in, run.first_pixel + index);
    yolo_activate_cell(&head->is, outputs);

    yolo_cell cell = {run.first + index, outputs, deltas, run.matches + index * head->is.anchors,
                      run.truths};
    bool warming_up = head_is_warming_up(&head->is, job.state, job.first_image + blockIdx.y);
    head_start_cell(head, &cell, warming_up, &tally);
    for (int first = 0; first < run.truth_count; first += WARP) {
        int mine = first + team_member();
        bool here = mine < run.truth_count && yolo_cell_of(head, &run.truths[mine]) == cell.index;
        for (unsigned bits = __ballot_sync(WHOLE_WARP, here); bits; bits &= bits - 1)
            head_assign_truth(head, &cell, &run.truths[first + __ffs(bits) - 1], &tally);
    }
    head_finish_cell(head, &cell, &tally);
    cell_store<T>(job.out, run.first_pixel + index, deltas, head_gradient_factor(&head->is));
    team_sync();
}

template <class T>
__global__ void __launch_bounds__(CELL_WARPS *WARP, 4)
    train_cells(const __grid_constant__ loss_job job)
{
    extern __shared__ __align__(16) float rows[]; /* two for each warp, then the matches */
    __shared__ bool busy[MOST_CELLS];
    __shared__ yolo_tally tallies[CELL_WARPS];
    await_previous_kernel();

    int warp = threadIdx.x / WARP, warps = blockDim.x / WARP, cells = job.in.h * job.in.w;
    int warp_floats = 2 * ROUND_UP(job.in.c, PACK);
    cell_run run;
    run.first = blockIdx.x * job.block_cells;
    run.count = min(job.block_cells, cells - run.first);
    run.first_pixel = (size_t)blockIdx.y * cells + run.first;
    run.truths = job.truths + (size_t)blockIdx.y * job.max_boxes;
    run.busy = busy;
    run.matches = reinterpret_cast<yolo_match *>(rows + warps * warp_floats);

    clear_gradients<T>(job.out, run);
    run.truth_count = count_truths(job, run);
    find_busy_cells<T>(job, run);
    __syncthreads();

    yolo_tally tally = {};
    train_quiet_cells<T>(job, run, tally);
    for (int cell = 0, turn = 0; cell < run.count; cell++) {
        if (!busy[cell]) continue;
        if (turn == warp) train_busy_cell<T>(job, run, cell, rows + warp * warp_floats, tally);
        turn = turn + 1 == warps ? 0 : turn + 1;
    }

    tally = warp_total(tally);
    if (team_member() == 0) tallies[warp] = tally;
    __syncthreads();
    if (warp > 0) return;
    tally = warp_total(tallies, warps);
    if (team_member() == 0) job.partials[blockIdx.y * gridDim.x + blockIdx.x] = tally;
}

/* A warp for each image. */
__global__ void report_images(loss_report *reports, const yolo_tally *partials, int blocks,
                              const __grid_constant__ yolo_settings s)
{
    await_previous_kernel();
    yolo_tally total = warp_total(partials + blockIdx.x * blocks, blocks);
    if (team_member() == 0) reports[blockIdx.x] = head_report(&s, total);
}

} // namespace

void gpu_detect_loss(gpu_queue *q, const op &o)
{
    /* Most cells of a small grid may be busy, so it is spread over at least this many blocks. */
    constexpr int LEAST_BLOCKS = 8;
    int cells = o.in.h * o.in.w, block_cells = MIN(DIVIDE_UP(cells, LEAST_BLOCKS), MOST_CELLS);
    unsigned blocks = DIVIDE_UP(cells, block_cells), images = o.in.n;
    loss_job job = {op_head(&o),
                    o.out,
                    o.in,
                    static_cast<const labelled_box *>(o.truth.data),
                    o.truth.w,
                    static_cast<const step_state *>(o.state.data),
                    o.first_image,
                    block_cells,
                    queue_scratch<yolo_tally>(q, (size_t)images * blocks)};

    size_t warp_bytes = 2 * ROUND_UP(o.in.c, PACK) * sizeof(float);
    unsigned warps = cell_warps(warp_bytes);
    size_t shared_bytes = warps * warp_bytes + block_cells * o.yolo.anchors * sizeof(yolo_match);
    with_element_type(o.in.type, [&](auto element) {
        queue_launch(q, "head loss", train_cells<decltype(element)>,
                     {{blocks, images}, warps * WARP, shared_bytes}, job);
    });
    queue_launch(q, "head loss report", report_images, {images, WARP},
                 static_cast<loss_report *>(o.report.data), job.partials, (int)blocks, o.yolo);
}
