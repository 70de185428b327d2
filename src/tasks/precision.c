/* A young network gives millions of detections, and few of them touch a truth of their class. Only
 * those few, the claims, are sorted. The others are false by any rule, and are merely counted. */
#include "tasks/precision.h"

#include "math/overlap.h"

#include <stdlib.h>

typedef enum { VERDICT_FALSE, VERDICT_TRUE, VERDICT_IGNORED } verdict;

typedef struct {
    float score, iou, difficult_iou;
    verdict verdict; /* by the last rule */
    int64_t truth;   /* counted through all images */
    int64_t turn;    /* in the order of adding, from 1 */
    int64_t misses;  /* that score at least as much, and less than the claim before */
} claim;

typedef struct {
    claim *claims;
    float *misses; /* their scores */
    size_t claim_count, miss_count;
    int64_t truths;
} class_ranking;

struct ranking {
    arena *memory;
    class_ranking *classes;
    class_score *scores;
    int class_count;
    int64_t truths, turns;
    bool *taken;          /* by truth */
    int64_t *first_turns; /* by truth: of the first claim that matches it, or 0 */
};

ranking *ranking_create(arena *a, int classes, error *err)
{
    ranking *r = ARENA_NEW(a, ranking, 1, err);
    if (!r) return NULL;
    *r = (ranking){.memory = a,
                   .classes = ARENA_NEW(a, class_ranking, classes, err),
                   .scores = ARENA_NEW(a, class_score, classes, err),
                   .class_count = classes};
    return r->classes && r->scores ? r : NULL;
}

/* The highest IoU with a box of the same class. */
static float nearest_box(int *index, const detection *d, const dataset_item *item)
{
    float most = 0;
    for (int i = 0; item && i < item->box_count; i++) {
        if (item->boxes[i].class_id != d->class_id) continue;
        float iou = box_iou(d->bounds, item->boxes[i].bounds);
        if (iou > most) *index = i;
        most = MAX(most, iou);
    }
    return most;
}

bool ranking_add(ranking *r, detection_list found, const dataset_item *truth,
                 const dataset_item *difficult, error *err)
{
    for (const detection *d = found.items; d < found.items + found.count; d++) {
        class_ranking *c = &r->classes[d->class_id];
        int nearest = 0, unused = 0;
        float iou = nearest_box(&nearest, d, truth),
              difficult_iou = nearest_box(&unused, d, difficult);
        if (iou > 0 || difficult_iou > 0) {
            claim *added = ARENA_PUSH(r->memory, c->claims, c->claim_count, err);
            if (!added) return false;
            *added = (claim){d->score, iou, difficult_iou, .truth = r->truths + nearest,
                             .turn = ++r->turns};
        } else {
            float *added = ARENA_PUSH(r->memory, c->misses, c->miss_count, err);
            if (!added) return false;
            *added = d->score;
        }
    }
    for (int i = 0; i < truth->box_count; i++) r->classes[truth->boxes[i].class_id].truths++;
    r->truths += truth->box_count;
    return true;
}

static int stronger_first(const void *first, const void *second)
{
    const claim *a = first, *b = second;
    if (a->score != b->score) return a->score > b->score ? -1 : 1;
    return (a->iou < b->iou) - (a->iou > b->iou);
}

/* The first claim that scores no more than this, or claim_count. */
static size_t place_among_claims(const class_ranking *c, float strength)
{
    size_t low = 0, high = c->claim_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (c->claims[middle].score > strength)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool ranking_finish(ranking *r, error *err)
{
    for (class_ranking *c = r->classes; c < r->classes + r->class_count; c++) {
        if (c->claim_count == 0) continue;
        qsort(c->claims, c->claim_count, sizeof *c->claims, stronger_first);
        for (size_t i = 0; i < c->miss_count; i++) {
            size_t place = place_among_claims(c, c->misses[i]);
            if (place < c->claim_count) c->claims[place].misses++;
        }
    }
    r->taken = ARENA_NEW(r->memory, bool, (size_t)r->truths, err);
    r->first_turns = ARENA_NEW(r->memory, int64_t, (size_t)r->truths, err);
    return r->taken && r->first_turns;
}

/* How many detections are true, and how many count, down to some score. */
typedef struct {
    int64_t found, counted;
} curve_point;

/* Gives the claims their verdicts, and returns the point at the last of them. */
static curve_point judge_claims(class_score *s, class_ranking *c, bool *taken, score_rule rule)
{
    curve_point end = {0};
    for (size_t i = 0; i < c->claim_count; i++) {
        claim *each = &c->claims[i];
        bool matches = each->iou > rule.iou;
        each->verdict = matches && !taken[each->truth]               ? VERDICT_TRUE
                        : !matches && each->difficult_iou > rule.iou ? VERDICT_IGNORED
                                                                     : VERDICT_FALSE;
        if (matches) taken[each->truth] = true;
        end.found += each->verdict == VERDICT_TRUE;
        end.counted += each->misses + (each->verdict != VERDICT_IGNORED);
        s->detections += each->verdict != VERDICT_IGNORED;
    }
    return end;
}

static void count_claims(class_score *s, const class_ranking *c, int64_t *first_turns,
                         score_rule rule)
{
    for (size_t i = 0; rule.counts_in_order && i < c->claim_count; i++) {
        const claim *each = &c->claims[i];
        if (each->iou > rule.iou &&
            (!first_turns[each->truth] || each->turn < first_turns[each->truth]))
            first_turns[each->truth] = each->turn;
    }
    for (size_t i = 0; i < c->claim_count && c->claims[i].score > rule.threshold; i++) {
        const claim *each = &c->claims[i];
        verdict counted = each->verdict;
        if (rule.counts_in_order)
            counted = each->iou > rule.iou && first_turns[each->truth] == each->turn
                          ? VERDICT_TRUE
                          : VERDICT_FALSE;
        s->true_positives += counted == VERDICT_TRUE;
        s->false_positives += counted == VERDICT_FALSE;
        if (counted == VERDICT_TRUE) s->iou_sum += each->iou;
    }
}

/* The share of the recall axis that is reached when `found` truths are, and not before. */
static double recall_step(int64_t found, int64_t truths, int points)
{
    if (points == 0) return 1.0 / (double)truths;
    int64_t reached = found * (points - 1) / truths;
    int64_t before = found == 1 ? -1 : (found - 1) * (points - 1) / truths;
    return (double)(reached - before) / points;
}

/* Walks the curve backwards, so that the best precision at any higher recall is at hand. */
static double area_under_curve(const class_ranking *c, curve_point at, int points)
{
    double area = 0, best = 0;
    for (size_t i = c->claim_count; at.found > 0;) {
        const claim *each = &c->claims[--i];
        if (i + 1 == c->claim_count || each[1].score != each->score)
            best = fmax(best, (double)at.found / (double)at.counted);
        if (each->verdict == VERDICT_TRUE)
            area += best * recall_step(at.found--, c->truths, points);
        at.counted -= each->misses + (each->verdict != VERDICT_IGNORED);
    }
    return area;
}

static class_score measure_class(ranking *r, class_ranking *c, score_rule rule)
{
    class_score s = {.detections = (int64_t)c->miss_count, .truths = c->truths};
    for (size_t i = 0; i < c->miss_count; i++) s.false_positives += c->misses[i] > rule.threshold;
    curve_point end = judge_claims(&s, c, r->taken, rule);
    count_claims(&s, c, r->first_turns, rule);
    s.average_precision = area_under_curve(c, end, rule.points);
    return s;
}

score ranking_measure(ranking *r, score_rule rule)
{
    memset(r->taken, 0, (size_t)r->truths * sizeof *r->taken);
    memset(r->first_turns, 0, (size_t)r->truths * sizeof *r->first_turns);
    class_score all = {0};
    for (int c = 0; c < r->class_count; c++) {
        class_score s = r->scores[c] = measure_class(r, &r->classes[c], rule);
        all.average_precision += s.average_precision;
        all.detections += s.detections;
        all.truths += s.truths;
        all.true_positives += s.true_positives;
        all.false_positives += s.false_positives;
        all.iou_sum += s.iou_sum;
    }
    all.average_precision /= r->class_count;
    return (score){rule, all, r->scores, r->class_count};
}
