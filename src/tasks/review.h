/* All that `eval` learns of a detector beyond Darknet's AP: COCO's metrics, and each image's
 * mistakes. */
#pragma once

#include "tasks/coco_score.h"
#include "tasks/match.h"
#include "tasks/score.h"

typedef struct {
    const dataset *set;
    const coco_metrics *coco; /* for each class, and then for all */
    detection_list *found;    /* by image, as for AP; NULL unless they were to be kept */
    scorer *scorer;
} review;

/* In place of scorer_run(), for a scorer that was opened with `second_rule`. It lives in `a`. */
bool review_run(review *r, arena *a, scorer *s, const dataset *set, int classes, bool keeps_boxes,
                error *err);

bool review_match(match_list *matches, arena *a, const review *r, int index, score_rule rule,
                  error *err);

typedef struct {
    int true_class, found_class; /* either may be MATCH_NOTHING */
    int64_t count;
} confusion;

typedef struct {
    int index; /* in the set */
    int right, wrong, missed;
} image_tally;

typedef struct {
    confusion *confusions; /* those that occur, in the order of their classes */
    size_t confusion_count;
    image_tally *images; /* the most mistakes first */
} mistakes;

/* At the rule's overlap and threshold. A box of the wrong class is both wrong and missed. */
bool review_find_mistakes(mistakes *m, arena *a, const review *r, score_rule rule, error *err);
