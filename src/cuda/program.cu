/* A program is one CUDA graph with branches. Nothing but the update needs a weight gradient, so
 * those run beside the chain of the other ops, and fill the gaps that it leaves. So do, in
 * inference, the ops of all heads but the last. Sums over ranks run beside both. The branches wait
 * for each other only where their ops share memory. */
#include "cuda/device.cuh"
#include "cuda/ops.cuh"
#include "cuda/trace.cuh"

#include <string.h>

struct device_program {
    op *ops;
    int count;
    cudaGraphExec_t graph;
};

enum { MAIN_BRANCH, SIDE_BRANCH, RANKS_BRANCH, BRANCHES };

static int branch_of(const op &o)
{
    if (o.kind == OP_SUM_RANKS) return RANKS_BRANCH;
    return o.kind == OP_CONV_WEIGHT_GRAD || o.aside ? SIDE_BRANCH : MAIN_BRANCH;
}

static bool tensors_overlap(const tensor &a, const tensor &b)
{
    if (!tensor_exists(a) || !tensor_exists(b)) return false;
    auto a_start = reinterpret_cast<uintptr_t>(a.data),
         b_start = reinterpret_cast<uintptr_t>(b.data);
    return a_start < b_start + tensor_span(b) && b_start < a_start + tensor_span(a);
}

static bool writes_into(const op &writer, const op &other)
{
    for (int role = 0; role < OP_ROLES; role++)
        if (op_writes(&writer, role))
            for (const tensor &t : other.tensors)
                if (tensors_overlap(writer.tensors[role], t)) return true;
    return false;
}

/* The last op of a branch, from `latest` back to after `known_done`, that `o` must wait for; or -1.
 */
static int last_hazard(const op *ops, const op &o, int branch, int latest, int known_done)
{
    for (int i = latest; i > known_done; i--)
        if (branch_of(ops[i]) == branch && (writes_into(ops[i], o) || writes_into(o, ops[i])))
            return i;
    return -1;
}

/* The passes of a batch are alike, so it is enough to look back to the one before. */
static bool parameters_are_settled(const op *ops, int index)
{
    const op &o = ops[index];
    if (!tensor_exists(o.weights)) return false;
    for (int i = index - 1; i >= 0; i--) {
        if (ops[i].kind == OP_CONV && ops[i].first_image != o.first_image) break;
        for (int role = 0; role < OP_ROLES; role++) {
            const tensor &t = ops[i].tensors[role];
            if ((tensors_overlap(t, o.weights) || tensors_overlap(t, o.bias)) &&
                op_writes(&ops[i], role))
                return false;
        }
    }
    return true;
}

static tensor next_weights(const op *ops, int index, int count)
{
    for (int i = index + 1; i < count; i++)
        if (ops[i].kind == OP_CONV || ops[i].kind == OP_CONV_DATA_GRAD) return ops[i].weights;
    return {};
}

struct recorder {
    gpu_queue queue;
    cudaStream_t streams[BRANCHES];
    bool joined[BRANCHES]; /* gpu_queue.joined, for each branch */
    cudaEvent_t *done;     /* after each op; done[-1] is the start */
    int failed_op;
};

static void record_op(recorder *r, const op *ops, int count, int index, int branch)
{
    gpu_queue *q = &r->queue;
    const op &o = ops[index];
    q->stream = r->streams[branch];
    q->joined = r->joined[branch];
    q->settled_weights = parameters_are_settled(ops, index) ? o.weights.data : nullptr;
    q->next_weights = next_weights(ops, index, count);
    q->scratch = static_cast<char *>(o.scratch.data);
    q->scratch_used = 0;
    if (q->trace) q->trace->op = index;
    gpu_op(q, o);
    r->joined[branch] = q->joined;
    if (q->scratch_used > tensor_span(o.scratch)) gpu_check(&q->status, cudaErrorInvalidValue);
    if (q->status != cudaSuccess) r->failed_op = index;
}

static void mark_done(recorder *r, int index, int branch)
{
    cudaError_t *status = &r->queue.status;
    if (gpu_check(status, cudaEventCreateWithFlags(&r->done[index], cudaEventDisableTiming)))
        gpu_check(status, cudaEventRecord(r->done[index], r->streams[branch]));
}

static void wait_for(recorder *r, int branch, int index)
{
    gpu_check(&r->queue.status, cudaStreamWaitEvent(r->streams[branch], r->done[index]));
    r->joined[branch] = true;
}

static void record_branches(recorder *r, const op *ops, int count)
{
    int latest[BRANCHES], known_done[BRANCHES][BRANCHES]; /* [by this branch][of that one] */
    memset(latest, -1, sizeof latest);
    memset(known_done, -1, sizeof known_done);
    mark_done(r, -1, MAIN_BRANCH);
    for (int i = 0; i < count && r->queue.status == cudaSuccess; i++) {
        int branch = branch_of(ops[i]);
        bool started = branch == MAIN_BRANCH || latest[branch] >= 0;
        for (int other = 0; other < BRANCHES; other++) {
            if (other == branch) continue;
            int hazard = last_hazard(ops, ops[i], other, latest[other], known_done[branch][other]);
            if (hazard < 0) continue;
            wait_for(r, branch, known_done[branch][other] = hazard);
            started = true;
        }
        if (!started) wait_for(r, branch, -1);
        record_op(r, ops, count, i, branch);
        mark_done(r, latest[branch] = i, branch);
    }
    for (int branch = SIDE_BRANCH; branch < BRANCHES; branch++)
        if (latest[branch] >= 0) wait_for(r, MAIN_BRANCH, latest[branch]);
}

static void record_in_order(recorder *r, const op *ops, int count, gpu_trace *trace)
{
    r->queue.stream = r->streams[MAIN_BRANCH];
    trace_start(&r->queue, trace);
    for (int i = 0; i < count && r->queue.status == cudaSuccess; i++)
        record_op(r, ops, count, i, MAIN_BRANCH);
}

/* With a trace, the graph has one branch. A failure is left in the recorder. */
static cudaGraphExec_t record_graph(recorder *r, gpu_device *g, const device_program *p,
                                    gpu_trace *trace)
{
    *r = {{g->card}, {g->stream, g->side_stream, g->ranks_stream}, {}, nullptr, -1};
    cudaError_t *status = &r->queue.status;
    auto *events = static_cast<cudaEvent_t *>(calloc((size_t)p->count + 1, sizeof(cudaEvent_t)));
    cudaGraph_t graph = nullptr;
    if (gpu_check(status, events ? cudaStreamBeginCapture(g->stream, cudaStreamCaptureModeRelaxed)
                                 : cudaErrorMemoryAllocation)) {
        r->done = events + 1;
        if (trace)
            record_in_order(r, p->ops, p->count, trace);
        else
            record_branches(r, p->ops, p->count);
        gpu_check(status, cudaStreamEndCapture(g->stream, &graph));
        for (int i = 0; i <= p->count; i++)
            if (events[i]) cudaEventDestroy(events[i]);
    }
    free(events);

    cudaGraphExec_t ready = nullptr;
    if (*status == cudaSuccess) gpu_check(status, cudaGraphInstantiateWithFlags(&ready, graph, 0));
    if (*status == cudaSuccess) gpu_check(status, cudaGraphUpload(ready, g->stream));
    if (graph) cudaGraphDestroy(graph);
    return ready;
}

size_t program_scratch_bytes(device *d, const op *o)
{
    gpu_queue q = {gpu_enter(d)->card};
    q.dry_run = true;
    gpu_op(&q, *o);
    return q.scratch_used;
}

static void report_recording(const gpu_device *g, const recorder *r, const op *ops, error *err)
{
    gpu_report(g, r->queue.status, err);
    if (r->failed_op < 0 || err->out_of_memory) return;
    const op &o = ops[r->failed_op];
    error_append(err, "\n  while preparing the %s of layer %d", op_name(o.kind), o.layer);
    if (r->queue.failed_kernel) error_append(err, " (kernel \"%s\")", r->queue.failed_kernel);
}

device_program *program_compile(device *d, const op *ops, int count, error *err)
{
    gpu_device *g = gpu_enter(d);
    if (!gpu_report(g, g->status, err)) return nullptr;
    size_t bytes = (size_t)count * sizeof(op);
    auto *p = static_cast<device_program *>(malloc(sizeof(device_program) + bytes));
    if (!p) {
        error_set(err, "there is not enough memory for a program of %d ops", count);
        return nullptr;
    }
    *p = {reinterpret_cast<op *>(p + 1), count, nullptr};
    if (count == 0) return p;
    memcpy(p->ops, ops, bytes);

    recorder r;
    p->graph = record_graph(&r, g, p, nullptr);
    if (r.queue.status == cudaSuccess) return p;
    report_recording(g, &r, ops, err);
    program_discard(d, p);
    return nullptr;
}

void program_run(device *d, device_program *program)
{
    gpu_device *g = gpu_enter(d);
    if (program->graph) gpu_check(&g->status, cudaGraphLaunch(program->graph, g->stream));
}

/* The driver keeps a graph until its queued runs are done. */
void program_discard(device *d, device_program *program)
{
    gpu_enter(d);
    if (program && program->graph) cudaGraphExecDestroy(program->graph);
    free(program);
}

int program_profile(device *d, device_program *program, kernel_time *times, int capacity)
{
    gpu_device *g = gpu_enter(d);
    gpu_trace trace;
    if (!gpu_check(&g->status, trace_open(&trace, times, capacity))) return 0;
    recorder r;
    cudaGraphExec_t graph = record_graph(&r, g, program, &trace);
    if (gpu_check(&g->status, r.queue.status))
        gpu_check(&g->status, cudaGraphLaunch(graph, g->stream));
    gpu_check(&g->status, cudaStreamSynchronize(g->stream));
    if (graph) cudaGraphExecDestroy(graph);
    gpu_check(&g->status, trace_close(&trace));
    return g->status == cudaSuccess ? trace.count : 0;
}
