#include "tasks/flow.h"

#include "tasks/model.h"

#include <stdlib.h>

/* The cfg's own size fits, so each side is searched with the other at that, and one that fits is
 * within that length. The last attempt says what is wrong if none does. */
bool flow_pad_size(int *width, int *height, const net *n, error *err)
{
    int usual_width = n->settings.width, usual_height = n->settings.height;
    error quiet = {0};
    int across = 0, down = 0;
    while (across < usual_width && !net_check_size(n, *width + across, usual_height, &quiet))
        across++;
    while (down < usual_height && !net_check_size(n, usual_width, *height + down, &quiet)) down++;
    if (!net_check_size(n, *width + across, *height + down, err))
        return error_append(err, "\n  This is for frames of %d x %d.", *width, *height);
    *width += across;
    *height += down;
    return true;
}

static plan *open_plan(net *n, const plan_request *request, error *err)
{
    plan *p = plan_open(n, request, err);
    if (!p && err->out_of_memory && request->batch == 1)
        error_set(err,
                  "%s: frames of %d x %d do not fit in the memory of %s\n  fix: scale them down",
                  n->path, request->width, request->height, n->device->name);
    return p;
}

/* Returns whether all is finite. */
static bool cut_off_padding(flow_field *found, const float *planes, const sample_tile *placed,
                            const plan_request *request)
{
    size_t area = (size_t)request->width * (size_t)request->height;
    flow_vector *to = found->vectors;
    bool finite = true;
    for (int y = placed->y.first; y < placed->y.end; y++)
        for (int x = placed->x.first; x < placed->x.end; x++, to++) {
            const float *from = planes + (size_t)y * (size_t)request->width + x;
            *to = (flow_vector){from[0], from[area]};
            finite &= isfinite(to->u) && isfinite(to->v);
        }
    return finite;
}

static bool plan_frames(flow_finder *f, const image *frame, error *err)
{
    plan_request *r = &f->request;
    if (f->plan && r->type == f->type && f->frame_width == frame->width &&
        f->frame_height == frame->height)
        return true;
    plan_close(f->plan);
    *r = (plan_request){.type = f->type,
                        .width = f->frame_width = frame->width,
                        .height = f->frame_height = frame->height,
                        .batch = 1,
                        .taps = &f->net->heads[f->net->head_count - 1].layer,
                        .tap_count = 1};
    f->plan = flow_pad_size(&r->width, &r->height, f->net, err) ? open_plan(f->net, r, err) : NULL;
    return f->plan != NULL;
}

bool flow_find(flow_finder *f, flow_field *found, arena *a, const image frames[2], error *err)
{
    frame_pair on_device = {0};
    f->stage.device = f->net->device;
    if (!flow_field_create(found, a, frames->width, frames->height, err) ||
        !image_stage_put(&f->stage, on_device.frames, frames, 2, err))
        return false;
    do {
        if (!plan_frames(f, frames, err)) return false;
        const plan_ports *ports = plan_get_ports(f->plan);
        sample_pair *fed = plan_feed(f->plan, ports->input);
        *fed = pair_sample_padded(&on_device, f->request.width, f->request.height);
        if (!plan_submit(f->plan, err) || !plan_collect(f->plan, err)) return false;
        if (cut_off_padding(found, plan_result(f->plan, ports->taps[0]), fed->frames, &f->request))
            return true;
    } while (model_widen(&f->type, f->net, "flow", err));
    return false;
}

void flow_finder_close(flow_finder *f)
{
    plan_close(f->plan);
    image_stage_free(&f->stage);
}

bool flow_estimate(flow_field *found, arena *a, net *n, dtype type, const image frames[2],
                   error *err)
{
    flow_finder f = {.net = n, .type = type};
    bool done = flow_find(&f, found, a, frames, err);
    flow_finder_close(&f);
    return done;
}

/* A pair's place in the set, and the input that it is padded to. */
typedef struct {
    int width, height, index;
} sized_pair;

struct flow_scorer {
    arena memory;
    net *net;
    const dataset *set;
    image_cache *stacks;
    sized_pair *order;  /* this rank's share, by size, so that each size is planned once */
    int count;          /* of those */
    flow_score *scores; /* by pair */
    dtype type;

    plan *plan;
    plan_request request; /* of the plan */
    tensor reports;
};

static int compare_sizes(const sized_pair *a, const sized_pair *b)
{
    return a->width != b->width ? a->width - b->width : a->height - b->height;
}

static int compare_pairs(const void *first, const void *second)
{
    const sized_pair *a = first, *b = second;
    return compare_sizes(a, b) ? compare_sizes(a, b) : a->index - b->index;
}

/* How many pairs, from `first` on, have its size. */
static int count_alike(const flow_scorer *s, int first)
{
    int end = first + 1;
    while (end < s->count && compare_sizes(&s->order[first], &s->order[end]) == 0) end++;
    return end - first;
}

static bool sort_by_size(flow_scorer *s, error *err)
{
    rank_share own = ranks_share(s->net->ranks, s->set->count);
    int count = s->count = own.count;
    s->order = ARENA_NEW(&s->memory, sized_pair, count, err);
    s->scores = ARENA_NEW(&s->memory, flow_score, s->set->count, err);
    if (!s->order || !s->scores) return false;
    for (int i = 0; i < count; i++) {
        const image_summary *stack = image_cache_summary(s->stacks, own.first + i);
        s->order[i] = (sized_pair){stack->width, stack->height / STACK_FRAMES, own.first + i};
    }
    qsort(s->order, (size_t)count, sizeof *s->order, compare_pairs);
    for (int first = 0; first < count;) {
        int end = first + count_alike(s, first);
        sized_pair padded = s->order[first];
        if (!flow_pad_size(&padded.width, &padded.height, s->net, err)) return false;
        for (; first < end; first++)
            s->order[first] = (sized_pair){padded.width, padded.height, s->order[first].index};
    }
    qsort(s->order, (size_t)count, sizeof *s->order, compare_pairs);
    return true;
}

flow_scorer *flow_scorer_open(net *n, dataset *set, dtype type, float share, error *err)
{
    arena memory = {0};
    flow_scorer *s = ARENA_NEW(&memory, flow_scorer, 1, err);
    if (!s) return NULL;
    *s = (flow_scorer){.memory = memory, .net = n, .set = set, .type = type};
    cache_request keep = {
        .device_share = share, .host_share = share, .read = pair_read_stack, .ranks = n->ranks};
    s->stacks = image_cache_open(n->device, set, &keep, err);
    if (s->stacks && sort_by_size(s, err)) return s;
    flow_scorer_close(s);
    return NULL;
}

void flow_scorer_close(flow_scorer *s)
{
    if (!s) return;
    plan_close(s->plan);
    image_cache_close(s->stacks);
    arena memory = s->memory; /* `s` is in it */
    arena_free(&memory);
}

static bool add_scoring(graph *g, void *context)
{
    tensor *reports = context;
    *reports = graph_records(g, HOME_RESULT, FLOW_PARTS, sizeof(flow_report));
    graph_add(g, (op){OP_FLOW_ERROR, .in = g->heads[g->head_count - 1].outputs.in,
                      .truth = g->truth, .report = *reports});
    return !g->failed;
}

/* Keeps the plan if it serves. `count` pairs of this size are to come. */
static bool plan_for(flow_scorer *s, sized_pair size, int count, error *err)
{
    plan_request *r = &s->request;
    if (s->plan && r->type == s->type && r->width == size.width && r->height == size.height)
        return true;
    plan_close(s->plan);
    *r = (plan_request){.type = s->type,
                        .width = size.width,
                        .height = size.height,
                        .batch = model_choose_batch(s->net, size.width, size.height, count),
                        .extend = add_scoring,
                        .context = &s->reports};
    for (;; r->batch /= 2) {
        s->plan = open_plan(s->net, r, err);
        if (s->plan || !err->out_of_memory || r->batch == 1) return s->plan != NULL;
    }
}

static flow_score score_pair(const flow_report *parts)
{
    double miss = 0, motion = 0, pixels = 0;
    for (int i = 0; i < FLOW_PARTS; i++) {
        miss += parts[i].miss;
        motion += parts[i].motion;
        pixels += parts[i].pixels;
    }
    return (flow_score){miss / pixels, motion / pixels};
}

/* A short batch is filled up with its first pair. */
static bool score_batch(bool *finite, flow_scorer *s, int first, int count, error *err)
{
    int indices[MODEL_MOST_IMAGES];
    image stacks[MODEL_MOST_IMAGES];
    for (int i = 0; i < count; i++) indices[i] = s->order[first + i].index;
    if (!image_cache_fetch(s->stacks, stacks, indices, count, err)) return false;
    sample_pair *fed = plan_feed(s->plan, plan_get_ports(s->plan)->input);
    for (int i = 0; i < s->request.batch; i++) {
        frame_pair pair = pair_in_stack(&stacks[i < count ? i : 0]);
        fed[i] = pair_sample_padded(&pair, s->request.width, s->request.height);
    }
    if (!plan_submit(s->plan, err) || !plan_collect(s->plan, err)) return false;
    const flow_report *reports = plan_result(s->plan, s->reports);
    *finite = true;
    for (int i = 0; i < count; i++) {
        s->scores[indices[i]] = score_pair(reports + (size_t)i * FLOW_PARTS);
        *finite &= isfinite(s->scores[indices[i]].error);
    }
    return true;
}

static bool score_share(flow_scorer *s, error *err)
{
    for (int first = 0; first < s->count;) {
        int alike = count_alike(s, first);
        if (!plan_for(s, s->order[first], alike, err)) return false;
        int count = MIN(alike, s->request.batch);
        bool finite = false;
        if (!score_batch(&finite, s, first, count, err)) return false;
        if (finite)
            first += count;
        else if (!model_widen(&s->type, s->net, "flow", err))
            return false;
    }
    return true;
}

bool flow_scorer_run(flow_scorer *s, flow_score *result, error *err)
{
    int count = s->set->count;
    if (!ranks_all(s->net->ranks, score_share(s, err), err)) return false;
    ranks_gather(s->net->ranks, s->scores, count, sizeof *s->scores);
    flow_score total = {0};
    for (const flow_score *pair = s->scores; pair < s->scores + count; pair++) {
        total.error += pair->error;
        total.zero_flow_error += pair->zero_flow_error;
    }
    *result = (flow_score){total.error / count, total.zero_flow_error / count};
    return true;
}
