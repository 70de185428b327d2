#include "tasks/review.h"

#include <stdlib.h>

typedef struct {
    review *review;
    arena *memory;
    coco_scorer *coco;
} watch;

/* Label files have no masks and no crowds. */
static bool describe_truth(coco_image *truth, arena *a, const dataset_item *item, error *err)
{
    truth->region_count = item->box_count;
    if (!(truth->regions = ARENA_NEW(a, coco_region, item->box_count, err))) return false;
    for (int i = 0; i < item->box_count; i++) {
        box b = item->boxes[i].bounds;
        double width = truth->width, height = truth->height;
        pixel_box p = {(b.x - b.w / 2.0) * width, (b.y - b.h / 2.0) * height, b.w * width,
                       b.h * height};
        truth->regions[i] =
            (coco_region){p, p.width * p.height, .class_id = item->boxes[i].class_id};
    }
    return true;
}

/* The boxes are in pixels of the image, which may have been scaled since it was annotated. */
static bool add_to_coco(const watch *w, arena *a, int index, detection_list found, error *err)
{
    const dataset_item *item = &w->review->set->items[index];
    coco_image size = {0}, results = {.region_count = found.count};
    scorer_image_size(w->review->scorer, index, &size.width, &size.height);
    const coco_image *truth = item->coco ? item->coco : &size;
    if (!(results.regions = ARENA_NEW(a, coco_region, found.count, err)) ||
        (!item->coco && !describe_truth(&size, a, item, err)))
        return false;
    float width = (float)size.width, height = (float)size.height;
    for (int i = 0; i < found.count; i++) {
        const detection *d = &found.items[i];
        box b = d->bounds;
        pixel_box p = box_in_pixels((box){b.x / width, b.y / height, b.w / width, b.h / height},
                                    truth->width, truth->height);
        results.regions[i] =
            (coco_region){p, p.width * p.height, d->score, .class_id = d->class_id};
    }
    return coco_scorer_add(w->coco, &results, truth, err);
}

static bool watch_image(void *context, int index, const detection_list *found, error *err)
{
    const watch *w = context;
    if (w->review->found) {
        detection *kept = ARENA_NEW(w->memory, detection, found->count, err);
        if (!kept) return false;
        memcpy(kept, found->items, (size_t)found->count * sizeof *kept);
        w->review->found[index] = (detection_list){kept, found->count};
    }
    arena scratch = {0};
    bool added = add_to_coco(w, &scratch, index, found[1], err);
    arena_free(&scratch);
    return added;
}

bool review_run(review *r, arena *a, scorer *s, const dataset *set, int classes, bool keeps_boxes,
                error *err)
{
    *r = (review){set, .scorer = s};
    watch w = {r, a, coco_scorer_create(a, classes, err)};
    return w.coco && (!keeps_boxes || (r->found = ARENA_NEW(a, detection_list, set->count, err))) &&
           scorer_run_watched(s, DETECT_LIMITS_FOR_COCO, watch_image, &w, err) &&
           (r->coco = coco_scorer_finish(w.coco, err));
}

bool review_match(match_list *matches, arena *a, const review *r, int index, score_rule rule,
                  error *err)
{
    match_request request = {&r->set->items[index], scorer_difficult(r->scorer, index), rule.iou,
                             rule.threshold};
    return match_image(matches, a, r->found[index], request, err);
}

static bool tally_image(mistakes *m, arena *a, int index, match_list matches, error *err)
{
    image_tally *t = &m->images[index];
    t->index = index;
    for (const match *each = matches.items; each < matches.items + matches.count; each++) {
        bool is_right = each->true_class == each->found_class;
        t->right += is_right;
        t->wrong += !is_right && each->found_class != MATCH_NOTHING;
        t->missed += !is_right && each->true_class != MATCH_NOTHING;
        confusion *added = ARENA_PUSH(a, m->confusions, m->confusion_count, err);
        if (!added) return false;
        *added = (confusion){each->true_class, each->found_class, 1};
    }
    return true;
}

static int by_classes(const void *first, const void *second)
{
    const confusion *a = first, *b = second;
    return a->true_class != b->true_class ? a->true_class - b->true_class
                                          : a->found_class - b->found_class;
}

static int worse_first(const void *first, const void *second)
{
    const image_tally *a = first, *b = second;
    int more = b->wrong + b->missed - a->wrong - a->missed;
    return more ? more : a->index - b->index;
}

bool review_find_mistakes(mistakes *m, arena *a, const review *r, score_rule rule, error *err)
{
    *m = (mistakes){.images = ARENA_NEW(a, image_tally, r->set->count, err)};
    bool sound = m->images != NULL;
    for (int i = 0; sound && i < r->set->count; i++) {
        arena scratch = {0};
        match_list matches;
        sound =
            review_match(&matches, &scratch, r, i, rule, err) && tally_image(m, a, i, matches, err);
        arena_free(&scratch);
    }
    if (!sound || m->confusion_count == 0) return sound;
    qsort(m->images, (size_t)r->set->count, sizeof *m->images, worse_first);
    qsort(m->confusions, m->confusion_count, sizeof *m->confusions, by_classes);
    confusion *last = m->confusions;
    for (size_t i = 1; i < m->confusion_count; i++)
        if (by_classes(last, &m->confusions[i]) == 0)
            last->count++;
        else
            *++last = m->confusions[i];
    m->confusion_count = (size_t)(last - m->confusions) + 1;
    return true;
}
