/* Each image is matched when it is added, at all ten overlaps and for all four sizes. What remains
 * of a detection is its score, and a bit for each of those forty matchings. */
#include "tasks/coco_score.h"

#include <stdlib.h>

enum { OVERLAPS = 10, RECALLS = 101, MOST_DETECTIONS = 100 };
enum { SIZE_ALL, SIZE_SMALL, SIZE_MEDIUM, SIZE_LARGE, SIZES };

/* As NumPy's linspace rounds them. */
static const double overlaps[OVERLAPS] = {
    0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.8999999999999999, 0.95};

const char *const coco_metric_names[] = {"AP",  "AP50", "AP75",  "APs", "APm", "APl",
                                         "AR1", "AR10", "AR100", "ARs", "ARm", "ARl"};

typedef uint16_t overlap_bits[SIZES];

typedef struct {
    double score;
    overlap_bits is_true, is_false; /* one that is ignored has neither */
    uint32_t turn;                  /* in the order of adding */
    int rank;                       /* among those of its image and class */
} outcome;

typedef struct {
    outcome *outcomes;
    size_t count;
    int64_t truths[SIZES];
} class_outcomes;

struct coco_scorer {
    arena *memory;
    class_outcomes *classes;
    int class_count;
};

coco_scorer *coco_scorer_create(arena *a, int classes, error *err)
{
    coco_scorer *s = ARENA_NEW(a, coco_scorer, 1, err);
    if (s) *s = (coco_scorer){a, ARENA_NEW(a, class_outcomes, classes, err), classes};
    return s && s->classes ? s : NULL;
}

/* An area on a border has both sizes. */
static bool has_size(const coco_region *r, int size)
{
    static const double least[] = {0, 0, 32 * 32, 96 * 96}, most[] = {1e10, 32 * 32, 96 * 96, 1e10};
    return r->area >= least[size] && r->area <= most[size];
}

static bool counts(const coco_region *truth, int size)
{
    return !truth->crowd && has_size(truth, size);
}

/* With a crowd, it is the share of the detection that lies within it. */
static double overlap_of(const coco_region *found, const coco_region *truth)
{
    pixel_box a = found->bounds, b = truth->bounds;
    double width = MIN(a.left + a.width, b.left + b.width) - MAX(a.left, b.left);
    double height = MIN(a.top + a.height, b.top + b.height) - MAX(a.top, b.top);
    if (width <= 0 || height <= 0) return 0;
    double shared = width * height, own = a.width * a.height;
    return shared / (truth->crowd ? own : own + b.width * b.height - shared);
}

/* A region of one image, while that is matched. */
typedef struct {
    const coco_region *region;
    overlap_bits taken; /* of a truth */
} entry;

typedef struct {
    entry *truth;
    double overlap;
} rival;

/* The free truth that it overlaps most, or of equals the last. One that counts is preferred. */
static entry *choose_truth(const rival *rivals, int count, int size, int t)
{
    const rival *best[2] = {NULL, NULL};
    for (const rival *r = rivals; r < rivals + count; r++) {
        const coco_region *region = r->truth->region;
        const rival **kind = &best[counts(region, size)];
        if ((region->crowd || !(r->truth->taken[size] >> t & 1)) &&
            r->overlap >= (*kind ? (*kind)->overlap : overlaps[t]))
            *kind = r;
    }
    return best[1] ? best[1]->truth : best[0] ? best[0]->truth : NULL;
}

static void match(outcome *o, const coco_region *found, entry *truths, int truth_count,
                  rival *rivals)
{
    int count = 0;
    for (int i = 0; i < truth_count; i++) {
        rivals[count] = (rival){&truths[i], overlap_of(found, truths[i].region)};
        count += rivals[count].overlap >= overlaps[0];
    }
    for (int size = 0; size < SIZES; size++) {
        o->is_false[size] = has_size(found, size) ? UINT16_MAX : 0;
        for (int t = 0; count > 0 && t < OVERLAPS; t++) {
            entry *chosen = choose_truth(rivals, count, size, t);
            if (!chosen) continue;
            chosen->taken[size] |= 1U << t;
            o->is_false[size] &= ~(1U << t);
            if (counts(chosen->region, size)) o->is_true[size] |= 1U << t;
        }
    }
}

static int by_class_then_score(const void *first, const void *second)
{
    const coco_region *a = ((const entry *)first)->region, *b = ((const entry *)second)->region;
    if (a->class_id != b->class_id) return a->class_id - b->class_id;
    if (a->score != b->score) return a->score > b->score ? -1 : 1;
    return (a > b) - (a < b);
}

static entry *sort_regions(arena *a, const coco_image *im, error *err)
{
    entry *entries = ARENA_NEW(a, entry, im->region_count, err);
    for (int i = 0; entries && i < im->region_count; i++) entries[i].region = &im->regions[i];
    if (entries) qsort(entries, (size_t)im->region_count, sizeof *entries, by_class_then_score);
    return entries;
}

static bool add_image(coco_scorer *s, arena *scratch, const coco_image *found,
                      const coco_image *truth, error *err)
{
    entry *detections = sort_regions(scratch, found, err),
          *truths = sort_regions(scratch, truth, err);
    rival *rivals = ARENA_NEW(scratch, rival, truth->region_count, err);
    if (!detections || !truths || !rivals) return false;
    for (int i = 0, rank = 0, first = 0, end = 0; i < found->region_count; i++) {
        const coco_region *d = detections[i].region;
        rank = i > 0 && d->class_id == detections[i - 1].region->class_id ? rank + 1 : 0;
        if (rank >= MOST_DETECTIONS) continue;
        while (first < truth->region_count && truths[first].region->class_id < d->class_id) first++;
        while (end < truth->region_count && truths[end].region->class_id <= d->class_id) end++;
        class_outcomes *c = &s->classes[d->class_id];
        outcome *o = ARENA_PUSH(s->memory, c->outcomes, c->count, err);
        if (!o) return false;
        *o = (outcome){d->score, .turn = (uint32_t)c->count, .rank = rank};
        match(o, d, truths + first, end - first, rivals);
    }
    return true;
}

bool coco_scorer_add(coco_scorer *s, const coco_image *found, const coco_image *truth, error *err)
{
    for (const coco_region *r = truth->regions; r < truth->regions + truth->region_count; r++)
        for (int size = 0; size < SIZES; size++)
            s->classes[r->class_id].truths[size] += counts(r, size);
    arena scratch = {0};
    bool added = add_image(s, &scratch, found, truth, err);
    arena_free(&scratch);
    return added;
}

static int stronger_first(const void *first, const void *second)
{
    const outcome *a = first, *b = second;
    if (a->score != b->score) return a->score > b->score ? -1 : 1;
    return a->turn < b->turn ? -1 : 1;
}

/* The mean, over the recalls, of the best precision at that recall or a higher one. */
static double average_precision(const class_outcomes *c, int size, int t)
{
    double best[RECALLS] = {0}, found = 0, counted = 0, sum = 0;
    int reached = 0;
    for (size_t i = 0; i < c->count; i++) {
        const outcome *o = &c->outcomes[i];
        counted += (o->is_true[size] | o->is_false[size]) >> t & 1;
        if (!(o->is_true[size] >> t & 1)) continue;
        double recall = ++found / (double)c->truths[size];
        while (reached + 1 < RECALLS && recall >= (reached + 1) * 0.01) reached++;
        best[reached] = fmax(best[reached], found / counted);
    }
    for (int r = RECALLS - 1; r >= 0; r--) {
        if (r + 1 < RECALLS) best[r] = fmax(best[r], best[r + 1]);
        sum += best[r];
    }
    return sum / RECALLS;
}

static double average_recall(const class_outcomes *c, int size, int most)
{
    int64_t found = 0;
    for (size_t i = 0; i < c->count; i++)
        if (c->outcomes[i].rank < most) found += __builtin_popcount(c->outcomes[i].is_true[size]);
    return c->truths[size] ? (double)found / (double)(OVERLAPS * c->truths[size]) : -1;
}

static coco_metrics measure_class(const class_outcomes *c)
{
    coco_metrics m = {0};
    for (int size = 0; size < SIZES; size++) {
        double each[OVERLAPS], sum = 0;
        for (int t = 0; t < OVERLAPS; t++)
            sum += each[t] = c->truths[size] ? average_precision(c, size, t) : -1;
        m.values[size == SIZE_ALL ? COCO_AP : COCO_AP75 + size] = sum / OVERLAPS;
        m.values[COCO_AR100 + size] = average_recall(c, size, MOST_DETECTIONS);
        if (size != SIZE_ALL) continue;
        m.values[COCO_AP50] = each[0];
        m.values[COCO_AP75] = each[5];
    }
    m.values[COCO_AR1] = average_recall(c, SIZE_ALL, 1);
    m.values[COCO_AR10] = average_recall(c, SIZE_ALL, 10);
    return m;
}

const coco_metrics *coco_scorer_finish(coco_scorer *s, error *err)
{
    coco_metrics *all = ARENA_NEW(s->memory, coco_metrics, s->class_count + 1, err);
    for (int c = 0; all && c < s->class_count; c++) {
        class_outcomes *each = &s->classes[c];
        if (each->count) qsort(each->outcomes, each->count, sizeof(outcome), stronger_first);
        all[c] = measure_class(each);
    }
    for (int m = 0; all && m < COCO_METRICS; m++) {
        double sum = 0, measured = 0;
        for (int c = 0; c < s->class_count; c++) {
            sum += fmax(all[c].values[m], 0);
            measured += all[c].values[m] >= 0;
        }
        all[s->class_count].values[m] = measured ? sum / measured : -1;
    }
    return all;
}

const coco_metrics *coco_score_files(arena *a, const coco_file *found, const coco_file *truth,
                                     error *err)
{
    coco_scorer *s = coco_scorer_create(a, truth->category_count, err);
    for (int i = 0; s && i < truth->image_count; i++)
        if (!coco_scorer_add(s, &found->images[i], &truth->images[i], err)) return NULL;
    return s ? coco_scorer_finish(s, err) : NULL;
}
