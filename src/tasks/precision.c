/* A young network gives millions of detections, and few of them touch a truth of their class. Only
 * those few, the claims, are sorted. The others are false by any rule, and are merely counted. */
#include "tasks/precision.h"

#include "tasks/match.h"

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

static bool add_detection(ranking *r, const detection *d, const truth_finder *finder, error *err)
{
    class_ranking *c = &r->classes[d->class_id];
    nearest_box nearest = box_finder_nearest(&finder->truths, d);
    float difficult_iou = box_finder_nearest(&finder->excuses, d).iou;
    if (nearest.iou > 0 || difficult_iou > 0) {
        claim *added = ARENA_PUSH(r->memory, c->claims, c->claim_count, err);
        if (added)
            *added = (claim){d->score, nearest.iou, difficult_iou,
                             .truth = r->truths + nearest.index, .turn = ++r->turns};
        return added != NULL;
    }
    float *added = ARENA_PUSH(r->memory, c->misses, c->miss_count, err);
    if (added) *added = d->score;
    return added != NULL;
}

bool ranking_add(ranking *r, detection_list found, const dataset_item *truth,
                 const dataset_item *difficult, error *err)
{
    arena scratch = {0};
    truth_finder finder;
    bool added = truth_finder_open(&finder, &scratch, truth, difficult, err);
    for (int i = 0; added && i < found.count; i++)
        added = add_detection(r, &found.items[i], &finder, err);
    arena_free(&scratch);
    for (int i = 0; i < truth->box_count; i++) r->classes[truth->boxes[i].class_id].truths++;
    r->truths += truth->box_count;
    return added;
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

/* Walks the curve backwards, so that the best precision at any higher recall is at hand. `curve`
 * gets its precisions, unless it is NULL. */
static double area_under_curve(score_curve *curve, const class_ranking *c, curve_point at,
                               int points)
{
    double area = 0, best = 0;
    for (size_t i = c->claim_count; at.found > 0;) {
        const claim *each = &c->claims[--i];
        if (i + 1 == c->claim_count || each[1].score != each->score)
            best = fmax(best, (double)at.found / (double)at.counted);
        if (curve) curve->precisions[at.found * (CURVE_POINTS - 1) / c->truths] = best;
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
    s.average_precision = area_under_curve(NULL, c, end, rule.points);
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

/* Counts the score at the highest threshold that it exceeds, in float as a flag would give it. */
static void count_score(int64_t *counts, float strength)
{
    int point = (int)clamp(strength * (CURVE_POINTS - 1) + 1, 0, CURVE_POINTS - 1);
    while (point >= 0 && strength <= (float)curve_position(point)) point--;
    if (point >= 0) counts[point]++;
}

static void trace_class(score_curve *curve, ranking *r, class_ranking *c, float iou)
{
    curve->truths = c->truths;
    area_under_curve(curve, c, judge_claims(&(class_score){0}, c, r->taken, SCORE_RULE_AT(iou)), 0);
    for (size_t i = 0; i < c->miss_count; i++) count_score(curve->false_positives, c->misses[i]);
    for (size_t i = 0; i < c->claim_count; i++)
        if (c->claims[i].verdict != VERDICT_IGNORED)
            count_score(c->claims[i].verdict == VERDICT_TRUE ? curve->true_positives
                                                             : curve->false_positives,
                        c->claims[i].score);
    for (int i = CURVE_POINTS - 2; i >= 0; i--) {
        curve->precisions[i] = fmax(curve->precisions[i], curve->precisions[i + 1]);
        curve->true_positives[i] += curve->true_positives[i + 1];
        curve->false_positives[i] += curve->false_positives[i + 1];
    }
}

const score_curve *ranking_trace(ranking *r, arena *a, float iou, error *err)
{
    score_curve *curves = ARENA_NEW(a, score_curve, r->class_count + 1, err);
    memset(r->taken, 0, (size_t)r->truths * sizeof *r->taken);
    for (int c = 0; curves && c < r->class_count; c++) {
        score_curve *all = &curves[r->class_count];
        trace_class(&curves[c], r, &r->classes[c], iou);
        all->truths += curves[c].truths;
        for (int i = 0; i < CURVE_POINTS; i++) {
            all->precisions[i] += curves[c].precisions[i] / r->class_count;
            all->true_positives[i] += curves[c].true_positives[i];
            all->false_positives[i] += curves[c].false_positives[i];
        }
    }
    return curves;
}

hit_rates hit_rates_of(int64_t true_positives, int64_t false_positives, int64_t truths)
{
    int64_t boxes = true_positives + false_positives;
    double found = (double)true_positives;
    if (!true_positives) return (hit_rates){.boxes = boxes};
    return (hit_rates){found / (double)boxes, found / (double)truths,
                       2 * found / (double)(boxes + truths), boxes};
}

/* The first point is left out, since weaker boxes than the scorer's least were never seen. */
int curve_best_threshold(const score_curve *curve)
{
    int first = 1;
    for (int i = 2; i < CURVE_POINTS; i++)
        if (curve_rates(curve, i).f1 > curve_rates(curve, first).f1) first = i;
    int last = first;
    while (last + 1 < CURVE_POINTS &&
           curve_rates(curve, last + 1).f1 == curve_rates(curve, first).f1)
        last++;
    return (first + last) / 2;
}
