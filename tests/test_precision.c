/* Average precision against its definition, worked out afresh at every score. */
#include "test.h"

#include "base/random.h"
#include "math/overlap.h"
#include "tasks/precision.h"

enum { IMAGES = 5, CLASSES = 3, TRUTHS = 6, FOUND = 30 };

typedef struct {
    labelled_box truths[TRUTHS], difficult[1];
    detection found[FOUND];
    int truth_count, found_count;
} scene;

static box draw_box(random_stream *r)
{
    return (box){random_between(r, 0, 1), random_between(r, 0, 1), random_between(r, 0.1f, 0.4f),
                 random_between(r, 0.1f, 0.4f)};
}

/* Most detections lie near a truth or a difficult box. With few `levels`, many scores are equal. */
static scene draw_scene(random_stream *r, int levels)
{
    scene s = {.truth_count = random_below(r, TRUTHS + 1),
               .found_count = random_below(r, FOUND + 1)};
    for (int i = 0; i < TRUTHS; i++)
        s.truths[i] = (labelled_box){draw_box(r), random_below(r, CLASSES)};
    s.difficult[0] = (labelled_box){draw_box(r), random_below(r, CLASSES)};
    for (int i = 0; i < s.found_count; i++) {
        labelled_box near = random_below(r, 6) ? s.truths[random_below(r, TRUTHS)] : s.difficult[0];
        near.bounds.x += random_between(r, -0.08f, 0.08f);
        s.found[i] = (detection){near.bounds, (float)(1 + random_below(r, levels)) / (float)levels,
                                 random_below(r, 5) ? near.class_id : random_below(r, CLASSES), i};
    }
    return s;
}

static int match(const detection *d, const labelled_box *boxes, int count, float limit)
{
    int best = -1;
    for (int i = 0; i < count; i++) {
        float iou = box_iou(d->bounds, boxes[i].bounds);
        if (boxes[i].class_id != d->class_id || iou <= limit) continue;
        limit = iou;
        best = i;
    }
    return best;
}

/* The counts of one class's detections that score at least `least`. */
static class_score count_down_to(const scene *scenes, int class_id, float least, float iou)
{
    class_score counts = {0};
    for (const scene *s = scenes; s < scenes + IMAGES; s++) {
        bool taken[TRUTHS] = {0};
        for (const detection *d = s->found; d < s->found + s->found_count; d++) {
            if (d->class_id != class_id || d->score < least) continue;
            int truth = match(d, s->truths, s->truth_count, iou);
            if (truth >= 0) taken[truth] = true;
            counts.detections += truth >= 0 || match(d, s->difficult, 1, iou) < 0;
        }
        for (int i = 0; i < s->truth_count; i++) {
            counts.truths += s->truths[i].class_id == class_id;
            counts.true_positives += taken[i];
        }
    }
    return counts;
}

/* The highest precision at a recall of at least part / whole. */
static double best_precision(const scene *scenes, int class_id, float iou, int64_t part,
                             int64_t whole)
{
    double best = 0;
    for (const scene *s = scenes; s < scenes + IMAGES; s++)
        for (int i = 0; i < s->found_count; i++) {
            class_score at = count_down_to(scenes, class_id, s->found[i].score, iou);
            if (at.detections && at.true_positives * whole >= part * at.truths)
                best = fmax(best, (double)at.true_positives / (double)at.detections);
        }
    return best;
}

static void check_class(const class_score *got, const scene *scenes, int class_id, score_rule rule)
{
    class_score all = count_down_to(scenes, class_id, 0, rule.iou);
    class_score shown = count_down_to(scenes, class_id, nextafterf(rule.threshold, 1), rule.iou);
    double area = 0;
    for (int k = 0; k < rule.points; k++)
        area += best_precision(scenes, class_id, rule.iou, k, rule.points - 1) / rule.points;
    for (int k = 1; !rule.points && k <= all.truths; k++)
        area += best_precision(scenes, class_id, rule.iou, k, all.truths) / (double)all.truths;
    assert_near(got->average_precision, area, 1e-12);
    assert_int_equal(got->truths, all.truths);
    assert_int_equal(got->detections, all.detections);
    assert_int_equal(got->true_positives, shown.true_positives);
    assert_int_equal(got->false_positives, shown.detections - shown.true_positives);
}

TEST(matches_the_definition)
{
    static const score_rule rules[] = {
        {0.5f, 0, 0.25f, false}, {0.75f, 11, 0.5f, false}, {0.3f, 101, 0, false}};
    for (int number = 0; number < 30; number++) {
        if (!test_case(number)) continue;
        random_stream r = random_start(2, (uint64_t)number);
        ranking *ranked = ranking_create(test_arena(), CLASSES, test_error());
        scene scenes[IMAGES];
        for (scene *s = scenes; s < scenes + IMAGES; s++) {
            *s = draw_scene(&r, number % 2 ? 8 : 100000);
            dataset_item truth = {.boxes = s->truths, .box_count = s->truth_count};
            dataset_item difficult = {.boxes = s->difficult, .box_count = 1};
            assert_ok(ranking_add(ranked, (detection_list){s->found, s->found_count}, &truth,
                                  &difficult, test_error()));
        }
        assert_ok(ranking_finish(ranked, test_error()));
        for (int i = 0; i < COUNT_OF(rules); i++) {
            score s = ranking_measure(ranked, rules[i]);
            double total = 0;
            for (int c = 0; c < CLASSES; c++) {
                check_class(&s.classes[c], scenes, c, rules[i]);
                total += s.classes[c].average_precision;
            }
            assert_near(s.all.average_precision, total / CLASSES, 1e-12);
        }
    }
}
