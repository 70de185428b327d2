#include "tasks/score.h"

#include "data/cache.h"
#include "tasks/model.h"

static const detect_limits SCORING_LIMITS = {.threshold = 0.005f, .overlap = DETECT_OVERLAP};

struct scorer {
    arena memory, run_memory;
    const net *net;
    const dataset *set;
    const dataset_item **difficult; /* by image; each may be NULL */
    detector *detector;
    int batch;
    bool darknet_order, second_rule;
    image_cache *images;
    ranking *ranking;
};

static bool open_detector(scorer *s, net *n, dtype type, error *err)
{
    int images = MAX(ranks_share(n->ranks, s->set->count).count, 1);
    int batch = model_choose_batch(n, n->settings.width, n->settings.height, images);
    detector_request request = {type, batch, n->settings.letter_box,
                                .darknet_order = s->darknet_order, .second_rule = s->second_rule};
    s->detector = detector_open_to_fit(n, &request, err);
    s->batch = request.batch;
    return s->detector != NULL;
}

/* Caching drops the unreadable images, so the rest are paired with their difficult boxes after. */
static bool cache_images(scorer *s, dataset *set, const scorer_request *request, error *err)
{
    const dataset *difficult = request->difficult;
    if (difficult && difficult->count != set->count)
        return error_set(err,
                         "%s: lists %d images, but %s lists %d\n"
                         "  fix: give the difficult boxes a line for each image, in the same order",
                         difficult->path, difficult->count, set->path, set->count);
    const char **paths = ARENA_NEW(&s->memory, const char *, set->count, err);
    s->difficult = ARENA_NEW(&s->memory, const dataset_item *, set->count, err);
    if (!paths || !s->difficult) return false;
    for (int i = 0; i < set->count; i++) paths[i] = set->items[i].path;

    cache_request cache = {.channels = s->net->settings.channels,
                           .device_share = request->device_share,
                           .host_share = request->host_share,
                           .ranks = s->net->ranks};
    s->images = image_cache_open(s->net->device, set, &cache, err);
    for (int i = 0, listed = 0; s->images && difficult && i < set->count; i++) {
        while (paths[listed] != set->items[i].path) listed++;
        s->difficult[i] = &difficult->items[listed++];
    }
    return s->images != NULL;
}

scorer *scorer_open(net *n, dataset *set, const scorer_request *request, error *err)
{
    arena memory = {0};
    scorer *s = ARENA_NEW(&memory, scorer, 1, err);
    if (!s) return NULL;
    *s = (scorer){.memory = memory,
                  .net = n,
                  .set = set,
                  .darknet_order = request->darknet_order,
                  .second_rule = request->second_rule};
    if (open_detector(s, n, request->type, err) && cache_images(s, set, request, err)) return s;
    scorer_close(s);
    return NULL;
}

void scorer_close(scorer *s)
{
    if (!s) return;
    detector_close(s->detector);
    image_cache_close(s->images);
    arena_free(&s->run_memory);
    arena memory = s->memory; /* `s` is in it */
    arena_free(&memory);
}

/* With as many limits as the detector has rules. */
static bool visit_images(scorer *s, const detect_limits *limits, scorer_visitor *visit,
                         void *context, error *err)
{
    int indices[MODEL_MOST_IMAGES];
    image on_device[MODEL_MOST_IMAGES];
    detection_list found[2 * MODEL_MOST_IMAGES] = {0};
    rank_share own = ranks_share(s->net->ranks, s->set->count);
    for (int first = own.first, end = own.first + own.count; first < end; first += s->batch) {
        int count = MIN(s->batch, end - first);
        for (int i = 0; i < MODEL_MOST_IMAGES; i++) indices[i] = first + i;
        if (!image_cache_fetch(s->images, on_device, indices, count, err) ||
            !(s->second_rule ? detector_run_twice(s->detector, found, on_device, count, limits, err)
                             : detector_run(s->detector, found, on_device, count, *limits, err)))
            return false;
        for (int i = 0; i < count; i++)
            if ((s->darknet_order && !detector_order_as_darknet(s->detector, found[i], i, err)) ||
                !visit(context, first + i, (detection_list[]){found[i], found[count + i]}, err))
                return false;
    }
    return true;
}

bool scorer_visit(scorer *s, detect_limits limits, scorer_visitor *visit, void *context, error *err)
{
    return visit_images(s, (detect_limits[]){limits, limits}, visit, context, err);
}

const dataset_item *scorer_difficult(const scorer *s, int index)
{
    return s->difficult[index];
}

void scorer_image_size(const scorer *s, int index, int *width, int *height)
{
    const image_summary *summary = image_cache_summary(s->images, index);
    *width = summary->width;
    *height = summary->height;
}

static bool rank_image(void *context, int index, const detection_list *found, error *err)
{
    scorer *s = context;
    return ranking_add(s->ranking, *found, &s->set->items[index], s->difficult[index], err);
}

/* The detections of one rank's share, image after image. */
typedef struct {
    arena memory;
    int *counts; /* by image, for the whole set */
    detection *items;
    size_t count;
} findings;

static bool keep_image(void *context, int index, const detection_list *found, error *err)
{
    findings *own = context;
    own->counts[index] = found->count;
    for (int i = 0; i < found->count; i++) {
        detection *added = ARENA_PUSH(&own->memory, own->items, own->count, err);
        if (!added) return false;
        *added = found->items[i];
    }
    return true;
}

static bool judge_share(scorer *s, int root, const findings *own, error *err)
{
    rank_group *r = s->net->ranks;
    rank_share part = ranks_share_of(r, root, s->set->count);
    size_t count = 0;
    for (int i = part.first; i < part.first + part.count; i++) count += (size_t)own->counts[i];
    arena scratch = {0};
    bool sends = root == r->rank && count > 0;
    detection *next = sends ? own->items : ARENA_NEW(&scratch, detection, count, err);
    bool ranked = next != NULL;
    if (ranked) r->broadcast(r, next, count * sizeof *next, root);
    for (int i = part.first; ranked && i < part.first + part.count; next += own->counts[i++])
        ranked = rank_image(s, i, &(detection_list){next, own->counts[i]}, err);
    arena_free(&scratch);
    return ranked;
}

/* Each rank detects on its share, and then judges the detections of all. */
static bool judge_all_shares(scorer *s, error *err)
{
    rank_group *r = s->net->ranks;
    findings own = {0};
    own.counts = ARENA_NEW(&own.memory, int, s->set->count, err);
    bool ranked =
        ranks_all(r, own.counts && scorer_visit(s, SCORING_LIMITS, keep_image, &own, err), err);
    if (ranked) ranks_gather(r, own.counts, s->set->count, sizeof *own.counts);
    for (int root = 0; ranked && root < r->count; root++) ranked = judge_share(s, root, &own, err);
    arena_free(&own.memory);
    return ranked;
}

static bool start_run(scorer *s, error *err)
{
    arena_free(&s->run_memory);
    s->ranking = ranking_create(&s->run_memory, s->net->detector.classes, err);
    return s->ranking != NULL;
}

bool scorer_run(scorer *s, error *err)
{
    if (!start_run(s, err)) return false;
    bool ranked = s->net->ranks ? judge_all_shares(s, err)
                                : scorer_visit(s, SCORING_LIMITS, rank_image, s, err);
    return ranked && ranking_finish(s->ranking, err);
}

typedef struct {
    scorer *scorer;
    scorer_visitor *visit;
    void *context;
} watcher;

static bool rank_and_show(void *context, int index, const detection_list *found, error *err)
{
    const watcher *w = context;
    return rank_image(w->scorer, index, found, err) && w->visit(w->context, index, found, err);
}

bool scorer_run_watched(scorer *s, detect_limits limits, scorer_visitor *visit, void *context,
                        error *err)
{
    return start_run(s, err) &&
           visit_images(s, (detect_limits[]){SCORING_LIMITS, limits}, rank_and_show,
                        &(watcher){s, visit, context}, err) &&
           ranking_finish(s->ranking, err);
}

score scorer_measure(scorer *s, score_rule rule)
{
    return ranking_measure(s->ranking, rule);
}

const score_curve *scorer_trace(scorer *s, arena *a, float iou, error *err)
{
    return ranking_trace(s->ranking, a, iou, err);
}
