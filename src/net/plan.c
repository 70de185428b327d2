#include "net/plan.h"

#include "base/random.h"
#include "graph/passes.h"
#include "net/build.h"

#include <math.h>
#include <string.h>

/* One more than can be under way, so that the collected results stay while the next are queued. */
enum { RESULT_COPIES = PLAN_DEPTH + 1 };

struct plan {
    arena memory, graph_memory;
    net *net;
    plan_request request;
    graph graph;
    plan_ports ports;
    tensor update_report;
    int passes;

    size_t bytes[HOME_COUNT];
    void *homes[HOME_COUNT]; /* as compiled; the plan owns those from HOME_PLAN to HOME_RESULT */
    op *ops;                 /* the set-up, then a run */
    int op_count;
    device_program *setup, *program;
    uint64_t version; /* of the parameters that the set-up last saw */

    char *feed, *results[RESULT_COPIES];
    const void *lent; /* in place of a part of `feed` */
    size_t lent_first, lent_end;
    uint64_t tickets[RESULT_COPIES];
    uint64_t submitted, collected;
};

static tensor planar_records(graph *g, tensor_home home, tensor like)
{
    return graph_records(g, home, like.h * like.w * like.c, sizeof(float));
}

static void build_input(plan *p)
{
    graph *g = &p->graph;
    g->layer = -1;
    g->image = graph_map(g, p->request.height, p->request.width, p->net->settings.channels);
    if (g->training) g->state = graph_record(g, HOME_FEED, sizeof(step_state));
    if (p->request.planar_input) {
        p->ports.input = planar_records(g, HOME_FEED, g->image);
        graph_add(g, (op){OP_FROM_PLANAR, .out = g->image, .in = p->ports.input});
    } else if (net_task(p->net) == TASK_FLOW) {
        p->ports.input = g->truth = graph_records(g, HOME_FEED, 1, sizeof(sample_pair));
        graph_add(g, (op){OP_SAMPLE_PAIR, .out = g->image, .table = p->ports.input});
    } else {
        p->ports.input = graph_records(g, HOME_FEED, 1, sizeof(sample));
        net_build_samples(g, p->net, p->ports.input);
    }
}

static void build_taps(plan *p, tensor *outputs)
{
    graph *g = &p->graph;
    for (int i = 0; g->training && i < g->head_count; i++)
        outputs[g->heads[i].layer] = g->heads[i].gradient;
    p->ports.taps = graph_alloc(g, (size_t)p->request.tap_count, sizeof(tensor));
    for (int i = 0; i < p->request.tap_count && !g->failed; i++) {
        tensor source = outputs[p->request.taps[i]];
        p->ports.taps[i] = planar_records(g, HOME_RESULT, source);
        graph_add(g, (op){OP_TO_PLANAR, .out = p->ports.taps[i], .in = source});
    }
}

static bool build_forward(plan *p, error *err)
{
    graph *g = &p->graph;
    const net *n = p->net;
    tensor *outputs = graph_alloc(g, (size_t)n->layer_count, sizeof *outputs);
    build_input(p);
    if (!net_build_layers(outputs, &(detector_traits){0}, g, n)) return false;
    for (int i = 0; i < g->params.count; i++)
        if (!tensor_same_shape(g->params.items[i].shape, n->params.items[i].shape))
            return cfg_fail(err, &n->cfg.sections[g->params.items[i].layer + 1], NULL,
                            "has weights for an input of %dx%d, so it cannot take %dx%d\n"
                            "  fix: keep to the size in [net], without random=",
                            n->settings.width, n->settings.height, p->request.width,
                            p->request.height);
    if (g->training && !net_check_trainable(n, err)) return false;
    int frozen = g->first_trained_layer - 1;
    if (g->training && frozen >= 0 && g->params.count &&
        g->params.items[g->params.count - 1].layer <= frozen)
        return cfg_fail(err, &n->cfg.sections[frozen + 1], "stopbackward",
                        "stopbackward=1 leaves no layer with weights to train\n  fix: move it to "
                        "an earlier layer");
    build_taps(p, outputs);
    p->ports.truth = g->truth;
    p->ports.heads = g->heads;
    p->ports.head_count = g->head_count;
    return !g->failed && (!p->request.extend || p->request.extend(g, p->request.context));
}

/* The ranks that share a run. */
static rank_group *ranks_of(const plan *p)
{
    return p->request.training ? p->net->ranks : NULL;
}

static bool build_graph(plan *p, int groups_per_pass, error *err)
{
    const plan_request *r = &p->request;
    graph *g = &p->graph;
    arena_free(&p->graph_memory);
    rank_share images = ranks_share_groups(ranks_of(p), r->batch, r->subdivisions);
    p->passes = ranks_share(ranks_of(p), r->subdivisions).count / groups_per_pass;
    *g = (graph){.memory = &p->graph_memory,
                 .err = err,
                 .type = r->type,
                 .training = r->training,
                 .images = images.count / p->passes,
                 .norm_groups = groups_per_pass,
                 .first_image = images.first,
                 .other_images = r->batch - images.count,
                 .max_boxes = r->max_boxes};
    if (!build_forward(p, err)) return false;
    graph_prune(g);
    /* Some fusions repeat arithmetic to save memory traffic, which a CPU does not gain by. */
    bool saves_passes = !r->unfused && (p->net->device->is_gpu || r->fused_as_for_gpu);
    if (!r->unfused) graph_fuse(g);
    if (r->training ? saves_passes : !r->unfused) graph_fuse_pools(g, p->net->device);
    if (r->training) {
        graph_differentiate(g);
        if (saves_passes) graph_fuse_norm_grads(g, p->net->device);
        if (saves_passes) graph_fuse_norm_sums(g);
        p->update_report = net_build_update(g, p->net, r->batch);
    } else if (!r->unfused) {
        graph_fuse_siblings(g);
        if (saves_passes) graph_set_aside(g);
    }
    graph_adapt(g, p->net->device);
    graph_allocate(g, p->net->device, p->passes, p->bytes);
    if (ranks_of(p)) graph_add_exchange(g, ranks_of(p), p->passes, p->bytes);
    return !g->failed;
}

static size_t device_bytes(const plan *p)
{
    size_t total = 0;
    for (int home = 0; home < HOME_COUNT; home++) total += p->bytes[home];
    return total;
}

static void size_param_homes(plan *p)
{
    size_t bytes = p->net->params.floats * sizeof(float);
    p->bytes[HOME_VALUES] = bytes;
    if (!p->request.training) return;
    p->bytes[HOME_GRADIENTS] = bytes;
    p->bytes[HOME_VELOCITIES] = (size_t)net_optimizer_arrays(p->net) * bytes;
    p->bytes[HOME_VALUES_16] = p->request.type == DTYPE_F32 ? 0 : bytes / 2;
}

static bool is_own(int home)
{
    return home >= HOME_PLAN && home <= HOME_RESULT;
}

/* What the device has, or could have, for this plan. */
static size_t available_bytes(const plan *p)
{
    const net *n = p->net;
    size_t available = n->device->free_bytes(n->device) + n->workspace_bytes;
    for (int home = HOME_VALUES; home < HOME_COUNT; home++)
        if (n->homes[home]) available += p->bytes[home];
    return available;
}

/* Kernels count a tensor's pixels in an int. */
static bool within_limits(const plan_request *r, int groups)
{
    return (double)r->batch / r->subdivisions * groups * r->width * r->height <= INT_MAX;
}

/* Only the GPU's kernels are tested on more values than an int counts. */
static bool suits_device(const plan *p, error *err)
{
    const graph *g = &p->graph;
    for (int i = 0; i < g->site_count && !p->net->device->is_gpu; i++) {
        tensor t = g->sites[i].shape;
        if (t.type != DTYPE_BYTE && g->sites[i].home == HOME_WORKSPACE &&
            tensor_pixels(t) * (size_t)t.stride > INT_MAX)
            return cfg_fail(
                err, &p->net->cfg.sections[0], "subdivisions",
                "%d images at a time need a tensor past the CPU's limit of 2^31 values\n"
                "  fix: use more subdivisions, a smaller batch, or a GPU",
                t.n);
    }
    return true;
}

static bool would_fit(const plan *p, plan_request request, size_t available)
{
    plan trial = {.net = p->net, .request = request};
    size_param_homes(&trial);
    bool fits = within_limits(&request, 1) && build_graph(&trial, 1, &(error){0}) &&
                device_bytes(&trial) <= available;
    arena_free(&trial.graph_memory);
    return fits;
}

static bool offer_what_fits(const plan *p, size_t available, error *err)
{
    enum { SIZE_STEP = 32 };
    plan_request r = p->request;
    while (r.training && r.subdivisions < r.batch)
        if (r.batch % ++r.subdivisions == 0 && would_fit(p, r, available))
            return error_append(err, "use subdivisions=%d", r.subdivisions);
    while (r.training && MIN(r.width, r.height) >= 2 * SIZE_STEP) {
        r.width = r.width * 3 / 4 / SIZE_STEP * SIZE_STEP;
        r.height = r.height * 3 / 4 / SIZE_STEP * SIZE_STEP;
        if (would_fit(p, r, available))
            return error_append(err, "use subdivisions=%d and an input of at most %dx%d",
                                r.subdivisions, r.width, r.height);
    }
    return error_append(err, "lower the width and height, or use a smaller network");
}

/* A GPU is fastest with all groups at once. A CPU gains nothing from that, and loses its cache. */
static bool build_to_fit(plan *p, error *err)
{
    const plan_request *r = &p->request;
    int own = ranks_share(ranks_of(p), r->subdivisions).count;
    int most = r->max_groups_per_pass ? r->max_groups_per_pass : p->net->device->is_gpu ? own : 1;
    size_t available = available_bytes(p);
    available -= available / 32; /* for the programs, and for rounding in the allocator */
    for (int groups = MIN(most, own); groups >= 1; groups--) {
        if (own % groups != 0 || !within_limits(r, groups)) continue;
        if (!build_graph(p, groups, err)) return false;
        if (device_bytes(p) <= available) return suits_device(p, err);
    }
    int images = r->batch / r->subdivisions;
    bool planned = within_limits(r, 1);
    double input_bytes = (double)images * r->width * r->height * PACK * (double)dtype_size(r->type);
    cfg_fail(err, &p->net->cfg.sections[0], "subdivisions",
             "%d images of %dx%d at a time need %s%.0f MiB, but %s has %zu MiB\n  fix: ", images,
             r->width, r->height, planned ? "" : "over ",
             (planned ? (double)device_bytes(p) : input_bytes) / (1 << 20), p->net->device->name,
             available >> 20);
    offer_what_fits(p, available, err);
    err->out_of_memory = true;
    return false;
}

/* Plans share the workspace. When one needs a larger one, the others are compiled again. */
static bool reserve_shared_homes(plan *p, error *err)
{
    net *n = p->net;
    device *d = n->device;
    if (n->workspace_bytes < p->bytes[HOME_WORKSPACE]) {
        d->release(d, n->homes[HOME_WORKSPACE]);
        n->homes[HOME_WORKSPACE] = NULL;
        n->workspace_bytes = 0;
    }
    for (int home = 0; home < HOME_COUNT; home++) {
        if (is_own(home) || n->homes[home] || !p->bytes[home]) continue;
        n->homes[home] = d->alloc(d, p->bytes[home], err);
        if (!n->homes[home]) return false;
        if (home == HOME_WORKSPACE) n->workspace_bytes = p->bytes[home];
    }
    return true;
}

static bool reserve_own_homes(plan *p, error *err)
{
    device *d = p->net->device;
    for (int home = HOME_PLAN; is_own(home); home++)
        if (p->bytes[home] && !(p->homes[home] = d->alloc(d, p->bytes[home], err))) return false;
    const graph *g = &p->graph;
    for (int i = 0; i < g->site_count; i++)
        if (g->sites[i].contents)
            d->upload(d, plan_address(p, g->sites[i].shape), g->sites[i].contents,
                      tensor_span(g->sites[i].shape));

    for (int i = 0; i < RESULT_COPIES; i++)
        if (!(p->results[i] = arena_alloc(&p->memory, p->bytes[HOME_RESULT], 1, err))) return false;
    p->feed = arena_alloc(&p->memory, p->bytes[HOME_FEED], 1, err);
    p->op_count = p->passes * g->pass.count + g->update.count + g->exchange_count;
    p->ops = ARENA_NEW(&p->memory, op, g->setup.count + p->op_count, err);
    return p->feed && p->ops;
}

static void discard_programs(plan *p)
{
    device *d = p->net->device;
    if (p->setup) d->discard(d, p->setup);
    if (p->program) d->discard(d, p->program);
    p->setup = p->program = NULL;
}

static op *bind_list(op *to, const plan *p, const op_list *list, int pass)
{
    for (int i = 0; i < list->count; i++)
        *to++ = graph_bind_op(&p->graph, &list->items[i], p->homes, pass);
    return to;
}

static bool compile(plan *p, error *err)
{
    discard_programs(p);
    if (!reserve_shared_homes(p, err)) return false;
    for (int home = 0; home < HOME_COUNT; home++)
        if (!is_own(home)) p->homes[home] = p->net->homes[home];

    const graph *g = &p->graph;
    op *run = bind_list(p->ops, p, &g->setup, 0), *next = run;
    for (int pass = 0; pass < p->passes; pass++) next = bind_list(next, p, &g->pass, pass);
    next = bind_list(next, p, &g->update, 0);
    graph_insert_exchange(run, (int)(next - run), g, p->homes);

    device *d = p->net->device;
    if (g->setup.count && !(p->setup = d->compile(d, p->ops, g->setup.count, err))) return false;
    p->program = d->compile(d, run, p->op_count, err);
    return p->program != NULL;
}

plan *plan_open(net *n, const plan_request *request, error *err)
{
    arena memory = {0};
    plan *p = ARENA_NEW(&memory, plan, 1, err);
    if (!p) return NULL;
    *p = (plan){.memory = memory, .net = n, .request = *request};
    p->request.subdivisions = MAX(request->subdivisions, 1);
    size_param_homes(p);
    bool divides =
        request->batch % p->request.subdivisions == 0 ||
        error_set(err, "%d subdivisions do not divide a batch of %d\n  fix: use a number that does",
                  p->request.subdivisions, request->batch);
    if (divides && build_to_fit(p, err) && reserve_own_homes(p, err) && compile(p, err)) return p;
    plan_close(p);
    return NULL;
}

void plan_close(plan *p)
{
    if (!p) return;
    device *d = p->net->device;
    /* Downloads under way would otherwise land in freed memory. */
    if (p->submitted > p->collected) d->wait(d, DEVICE_ALL_WORK, &(error){0});
    discard_programs(p);
    for (int home = HOME_PLAN; is_own(home); home++) d->release(d, p->homes[home]);
    arena_free(&p->graph_memory);
    arena memory = p->memory; /* `p` is in it */
    arena_free(&memory);
}

const plan_ports *plan_get_ports(const plan *p)
{
    return &p->ports;
}

void *plan_feed(plan *p, tensor feed)
{
    return p->feed + graph_site(&p->graph, feed)->offset;
}

void plan_set_step(plan *p, int64_t step, float rate, uint64_t seed)
{
    const net_settings *s = &p->net->settings;
    average_steps average = net_average_steps(p->net);
    *(step_state *)plan_feed(p, p->graph.state) = (step_state){
        .random_key = random_mix(random_mix(seed, RANDOM_DROPOUT), (uint64_t)step),
        .step = (int)MIN(step, INT_MAX),
        .seen = p->net->seen,
        .rate = rate,
        .beta1_correction = (float)(1 / (1 - pow(s->B1, (double)step))),
        .beta2_correction = (float)(1 / (1 - pow(s->B2, (double)step))),
        .average_keeps = step <= average.start     ? 0
                         : step < average.adoption ? s->ema_alpha
                                                   : 1,
        .adopts_average = step == average.adoption,
    };
}

void plan_set_vote(plan *p, bool vote)
{
    if (ranks_of(p)) *(float *)plan_feed(p, p->graph.vote) = vote;
}

static bool is_compiled(const plan *p)
{
    return p->program && p->homes[HOME_WORKSPACE] == p->net->homes[HOME_WORKSPACE];
}

bool plan_renew(plan *p, error *err)
{
    return !ranks_of(p) || ranks_all(ranks_of(p), is_compiled(p), &(error){0}) || compile(p, err);
}

void plan_lend_feed(plan *p, tensor feed, const void *data)
{
    p->lent = data;
    p->lent_first = graph_site(&p->graph, feed)->offset;
    p->lent_end = p->lent_first + (size_t)p->passes * tensor_span(feed);
}

static void upload_feeds(plan *p)
{
    device *d = p->net->device;
    char *home = p->homes[HOME_FEED];
    size_t rest = p->lent ? p->lent_end : 0;
    if (p->lent) {
        d->upload(d, home, p->feed, p->lent_first);
        d->upload(d, home + p->lent_first, p->lent, p->lent_end - p->lent_first);
    }
    d->upload(d, home + rest, p->feed + rest, p->bytes[HOME_FEED] - rest);
    p->lent = NULL;
}

bool plan_submit(plan *p, error *err)
{
    net *n = p->net;
    device *d = n->device;
    if (p->submitted - p->collected >= PLAN_DEPTH)
        return error_set(err, "%s:%d: too many runs are under way", __FILE__, __LINE__);
    if (!is_compiled(p) && !compile(p, err)) return false;

    if (p->setup && p->version != n->version) d->run(d, p->setup);
    upload_feeds(p);
    d->run(d, p->program);
    uint64_t slot = p->submitted++ % RESULT_COPIES;
    p->tickets[slot] =
        p->bytes[HOME_RESULT]
            ? d->download(d, p->results[slot], p->homes[HOME_RESULT], p->bytes[HOME_RESULT])
            : DEVICE_ALL_WORK;
    if (p->request.training) {
        n->seen += (uint64_t)p->request.batch;
        n->version++;
    }
    p->version = n->version;
    return true;
}

bool plan_collect(plan *p, error *err)
{
    device *d = p->net->device;
    return d->wait(d, p->tickets[p->collected++ % RESULT_COPIES], err);
}

const void *plan_result(const plan *p, tensor result)
{
    return p->results[(p->collected - 1) % RESULT_COPIES] + graph_site(&p->graph, result)->offset;
}

bool plan_has_votes(const plan *p)
{
    return ranks_of(p) && *(const float *)plan_result(p, p->graph.votes) > 0;
}

static double group_cost(const loss_report *reports, size_t records)
{
    double sum = 0, mean_sum = 0, count = 0;
    for (size_t i = 0; i < records; i++) {
        sum += reports[i].sum;
        mean_sum += reports[i].mean_sum;
        count += reports[i].count;
    }
    return count > 0 ? sum + mean_sum / count : sum;
}

static double head_cost(const plan *p, const graph_head *head)
{
    int batch = p->request.batch, group = batch / p->request.subdivisions;
    const loss_report *reports = plan_result(p, head->report);
    size_t each = (size_t)head->report.w;
    double total = 0;
    for (int first = 0; first < batch; first += group)
        total += group_cost(reports + each * first, each * group);
    return total;
}

double plan_loss(const plan *p)
{
    double total = 0;
    for (int i = 0; i < p->ports.head_count; i++) total += head_cost(p, &p->ports.heads[i]);
    return total / (net_task(p->net) == TASK_FLOW ? 1 : p->ports.head_count) / p->request.batch;
}

int plan_first_bad_layer(const plan *p)
{
    for (int i = 0; i < p->ports.head_count; i++)
        if (!isfinite(head_cost(p, &p->ports.heads[i]))) return p->ports.heads[i].layer;
    const int *layers = tensor_exists(p->update_report) ? plan_result(p, p->update_report) : NULL;
    int last = -1;
    for (int run = 0; layers && run < p->update_report.w; run++) last = MAX(last, layers[run]);
    return last;
}

void *plan_address(const plan *p, tensor kept)
{
    return graph_bind(&p->graph, kept, p->homes, 0).data;
}

plan_contents plan_describe(const plan *p)
{
    return (plan_contents){p->ops + p->graph.setup.count, p->op_count, p->program, p->passes,
                           device_bytes(p)};
}
