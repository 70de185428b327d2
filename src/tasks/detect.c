#include "tasks/detect.h"

#include "data/fit.h"
#include "data/stage.h"
#include "net/plan.h"
#include "tasks/model.h"

#include <stdlib.h>

/* Room for an image's detections at first. The lists grow when a run finds more. */
enum { USUAL_DETECTIONS = 1024 };

/* The decoding and suppression by one set of limits. */
typedef struct {
    detect_ports ports;
    detection *on_device, *on_host;
    size_t capacity;
} sieve;

struct detector {
    net *net;
    detector_request request;
    plan *plan;
    sieve sieves[2];
    int sieve_count;
    image_stage stage;
    char *slots_on_host; /* room for one image's slot records, with `darknet_order` */
};

static bool is_detection_head(const graph_head *head)
{
    return head->outputs.kind == OP_YOLO;
}

static int64_t count_slots(const op *head)
{
    return (int64_t)head->in.h * head->in.w * head->yolo.anchors;
}

bool detect_extend(graph *g, void *ports)
{
    detect_ports *p = ports;
    int64_t total = 0;
    suppress_settings suppress = {0};
    for (const graph_head *head = g->heads; head < g->heads + g->head_count; head++) {
        if (!is_detection_head(head)) continue;
        total += count_slots(&head->outputs);
        suppress = (suppress_settings){head->outputs.yolo.classes, head->outputs.yolo.suppression};
    }
    if (p->plain_iou) suppress.rule.by_distance = false;
    if (ROUND_UP(total, SLOT_STATE_RUN) * suppress.classes > INT_MAX)
        return error_set(g->err,
                         "the heads give more than %d scores for an image\n"
                         "  fix: lower the width and height",
                         INT_MAX);

    p->decode = graph_records(g, HOME_FEED, 1, sizeof(decode_request));
    p->suppress = graph_record(g, HOME_FEED, sizeof(suppress_request));
    p->reports = graph_records(g, HOME_RESULT, 1, sizeof(suppress_report));
    tensor slots = p->slots = graph_records(g, p->keeps_slots ? HOME_PLAN : HOME_WORKSPACE,
                                            (int)total, slot_record_bytes(suppress.classes));
    tensor states = graph_records(g, HOME_WORKSPACE, (int)ROUND_UP(total, SLOT_STATE_RUN), 1);
    int first_slot = 0;
    for (const graph_head *head = g->heads; head < g->heads + g->head_count; head++) {
        if (!is_detection_head(head)) continue;
        const op *o = &head->outputs;
        g->layer = head->layer;
        graph_add(g, (op){OP_DECODE, .out = slots, .report = states, .in = o->in,
                          .other = p->decode, .table = o->table, .decode = {o->yolo, first_slot}});
        first_slot += (int)count_slots(o);
    }
    g->layer = -1;
    graph_add(g, (op){OP_SUPPRESS, .out = p->reports, .in = slots, .other = states,
                      .table = p->suppress, .suppress = suppress});
    return !g->failed;
}

bool detector_check(const net *n, error *err)
{
    return n->detector.classes > 0 || error_set(err,
                                                "%s: has no [yolo] head, so it finds no boxes\n"
                                                "  fix: give the cfg of a detector",
                                                n->path);
}

static bool add_sieves(graph *g, void *context)
{
    detector *d = context;
    for (int i = 0; i < d->sieve_count; i++)
        if (!detect_extend(g, &d->sieves[i].ports)) return false;
    return true;
}

static bool open_plan(detector *d, dtype type, error *err)
{
    plan_request request = {
        .type = type,
        .width = d->net->settings.width,
        .height = d->net->settings.height,
        .batch = d->request.batch,
        .extend = add_sieves,
        .context = d,
    };
    plan *opened = plan_open(d->net, &request, err);
    if (!opened) return false;
    plan_close(d->plan);
    d->plan = opened;
    d->request.type = type;
    return true;
}

static void release_lists(const detector *d, sieve *s)
{
    d->net->device->release(d->net->device, s->on_device);
    free(s->on_host);
    s->on_device = s->on_host = NULL;
    s->capacity = 0;
}

static bool reserve_lists(const detector *d, sieve *s, size_t capacity, error *err)
{
    release_lists(d, s);
    s->on_device = d->net->device->alloc(d->net->device, capacity * sizeof(detection), err);
    s->on_host = malloc(capacity * sizeof(detection));
    if (s->on_device && s->on_host) {
        s->capacity = capacity;
        return true;
    }
    error_set(err, "%s: no memory for %zu detections\n  fix: raise the threshold", d->net->path,
              capacity);
    err->out_of_memory = true;
    return false;
}

detector *detector_open(net *n, const detector_request *request, error *err)
{
    if (!detector_check(n, err)) return NULL;
    detector *d = malloc(sizeof *d);
    if (!d) {
        error_set(err, "out of memory");
        return NULL;
    }
    *d =
        (detector){n, *request, .sieve_count = 1 + request->second_rule, .stage.device = n->device};
    d->sieves[0].ports.keeps_slots = request->darknet_order;
    d->sieves[0].ports.plain_iou = d->sieves[1].ports.plain_iou = request->plain_iou;
    bool opened = open_plan(d, request->type, err);
    for (int i = 0; opened && i < d->sieve_count; i++)
        opened = reserve_lists(d, &d->sieves[i], (size_t)request->batch * USUAL_DETECTIONS, err);
    if (opened) return d;
    detector_close(d);
    return NULL;
}

detector *detector_open_to_fit(net *n, detector_request *request, error *err)
{
    for (;; request->batch /= 2) {
        detector *d = detector_open(n, request, err);
        if (d || !err->out_of_memory || request->batch == 1) return d;
    }
}

void detector_close(detector *d)
{
    if (!d) return;
    plan_close(d->plan);
    image_stage_free(&d->stage);
    for (int i = 0; i < d->sieve_count; i++) release_lists(d, &d->sieves[i]);
    free(d->slots_on_host);
    free(d);
}

typedef struct {
    const image *images;
    const image_region *parts; /* of the first image, or NULL for whole images */
    int count;
    const detect_limits *limits; /* for each sieve */
} batch_job;

/* A short batch is filled up with its first image, in which nothing is looked for. */
static void feed_image(detector *d, const batch_job *job, int index)
{
    int width = d->net->settings.width, height = d->net->settings.height;
    int at = index < job->count ? index : 0;
    const image *im = &job->images[job->parts ? 0 : at];
    image_region part = job->parts ? job->parts[at] : (image_region){0, 0, im->width, im->height};
    image seen = {.width = part.width, .height = part.height};
    sample *samples = plan_feed(d->plan, plan_get_ports(d->plan)->input);
    samples[index] = fit_region(im, part, width, height, d->request.letter_box);
    for (int i = 0; i < d->sieve_count; i++) {
        fit_frame f = fit_find_frame(&seen, width, height, d->request.letter_box);
        if (job->limits[i].in_pixels) f = fit_frame_in_pixels(f, &seen);
        decode_request *requests = plan_feed(d->plan, d->sieves[i].ports.decode);
        requests[index] = (decode_request){index < job->count ? job->limits[i].threshold : INFINITY,
                                           f.left, f.top, f.width, f.height};
    }
}

static bool run_plan(detector *d, const batch_job *job, error *err)
{
    for (int i = 0; i < d->request.batch; i++) feed_image(d, job, i);
    for (int i = 0; i < d->sieve_count; i++) {
        const sieve *s = &d->sieves[i];
        *(suppress_request *)plan_feed(d->plan, s->ports.suppress) =
            (suppress_request){s->on_device, s->capacity, job->limits[i].overlap};
    }
    return plan_submit(d->plan, err) && plan_collect(d->plan, err);
}

static bool widen(detector *d, error *err)
{
    dtype type = d->request.type;
    return model_widen(&type, d->net, "boxes", err) && open_plan(d, type, err);
}

/* Or, if the run has to be repeated, sees to the cause and clears `is_whole`. */
static bool fetch_lists(detector *d, sieve *s, detection_list *found, bool *is_whole, int count,
                        error *err)
{
    const suppress_report *reports = plan_result(d->plan, s->ports.reports);
    size_t total = 0;
    bool finite = true;
    for (int i = 0; i < count; i++) {
        found[i] = (detection_list){s->on_host + MIN(total, s->capacity), reports[i].count};
        total += (size_t)reports[i].count;
        finite &= !reports[i].not_finite;
    }
    *is_whole = finite && total <= s->capacity;
    if (!*is_whole) return finite ? reserve_lists(d, s, total + total / 2, err) : widen(d, err);
    return total == 0 ||
           device_read(d->net->device, s->on_host, s->on_device, total * sizeof(detection), err);
}

static bool run_job(detector *d, detection_list *found, batch_job job, error *err)
{
    for (bool is_whole = false; !is_whole;) {
        if (!run_plan(d, &job, err)) return false;
        is_whole = true;
        for (int i = 0; is_whole && i < d->sieve_count; i++)
            if (!fetch_lists(d, &d->sieves[i], &found[(size_t)i * job.count], &is_whole, job.count,
                             err))
                return false;
    }
    return true;
}

bool detector_run(detector *d, detection_list *found, const image *on_device, int count,
                  detect_limits limits, error *err)
{
    return run_job(d, found, (batch_job){on_device, NULL, count, &limits}, err);
}

bool detector_run_twice(detector *d, detection_list *found, const image *on_device, int count,
                        const detect_limits limits[2], error *err)
{
    return run_job(d, found, (batch_job){on_device, NULL, count, limits}, err);
}

bool detector_run_parts(detector *d, detection_list *found, const image *on_device,
                        const image_region *parts, int count, detect_limits limits, error *err)
{
    return run_job(d, found, (batch_job){on_device, parts, count, &limits}, err);
}

bool detector_run_one(detector *d, detection_list *found, const image *im, detect_limits limits,
                      error *err)
{
    image on_device;
    return image_stage_put(&d->stage, &on_device, im, 1, err) &&
           detector_run(d, found, &on_device, 1, limits, err);
}

static int compare_by_slot(const void *first, const void *second)
{
    const detection *a = first, *b = second;
    return a->slot != b->slot ? a->slot - b->slot : a->class_id - b->class_id;
}

/* Few slots survive, so only the stretches that hold them cross from the device. */
static bool fetch_slots(detector *d, detection_list by_slot, int image_index, error *err)
{
    enum { GAP_WORTH_A_COPY = 64 << 10 }; /* bytes */
    device *dev = d->net->device;
    size_t record = (size_t)d->sieves->ports.slots.stride,
           bytes = record * (size_t)d->sieves->ports.slots.w;
    if (!d->slots_on_host && !(d->slots_on_host = malloc(bytes)))
        return error_set(err, "out of memory");
    const char *slots =
        (char *)plan_address(d->plan, d->sieves->ports.slots) + (size_t)image_index * bytes;
    for (int i = 0; i < by_slot.count;) {
        size_t first = (size_t)by_slot.items[i].slot * record, end = first;
        for (; i < by_slot.count && (size_t)by_slot.items[i].slot * record < end + GAP_WORTH_A_COPY;
             i++)
            end = (size_t)(by_slot.items[i].slot + 1) * record;
        dev->download(dev, d->slots_on_host + first, slots + first, end - first);
    }
    return dev->wait(dev, DEVICE_ALL_WORK, err);
}

static const float *fetched_scores(const detector *d, int slot)
{
    size_t record = (size_t)d->sieves->ports.slots.stride;
    return (const float *)(d->slots_on_host + (size_t)slot * record + sizeof(box));
}

static int compare_as_darknet(const void *first, const void *second, void *context)
{
    const detector *d = context;
    const detection *a = first, *b = second;
    int order = a->slot == b->slot ? 0
                                   : detection_compare_scores(fetched_scores(d, a->slot),
                                                              fetched_scores(d, b->slot),
                                                              d->net->detector.classes);
    return order ? order : compare_by_slot(a, b);
}

bool detector_order_as_darknet(detector *d, detection_list list, int image_index, error *err)
{
    qsort(list.items, (size_t)list.count, sizeof *list.items, compare_by_slot);
    if (!fetch_slots(d, list, image_index, err)) return false;
    qsort_r(list.items, (size_t)list.count, sizeof *list.items, compare_as_darknet, d);
    return true;
}

static int compare_by_box(const void *first, const void *second)
{
    const detection *a = first, *b = second;
    float a_left = a->bounds.x - a->bounds.w / 2, b_left = b->bounds.x - b->bounds.w / 2;
    if (a_left != b_left) return a_left < b_left ? -1 : 1;
    return compare_by_slot(a, b);
}

void detections_order_by_box(detection_list list)
{
    detection *items = list.items;
    qsort(items, (size_t)list.count, sizeof *items, compare_by_box);
    for (int first = 0, end = 0; first < list.count; first = end) {
        int best = first;
        for (; end < list.count && items[end].slot == items[first].slot; end++)
            if (items[end].score > items[best].score) best = end;
        detection leader = items[best];
        memmove(&items[first + 1], &items[first], (size_t)(best - first) * sizeof *items);
        items[first] = leader;
    }
}
