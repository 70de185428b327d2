#include "tasks/match.h"

#include "math/overlap.h"

#include <stdlib.h>

static bool open_finder(box_finder *finder, arena *a, const labelled_box *boxes, int count,
                        error *err)
{
    int chains = box_grid_chains(count), *cells = ARENA_NEW(a, int, chains + count, err);
    if (!cells) return false;
    *finder = (box_finder){boxes, .grid = box_grid_start(cells, cells + chains, chains)};
    for (int i = 0; i < count; i++) box_grid_add(&finder->grid, boxes[i].bounds);
    return true;
}

bool truth_finder_open(truth_finder *finder, arena *a, const dataset_item *item,
                       const dataset_item *difficult, error *err)
{
    if (!open_finder(&finder->truths, a, item->boxes, item->box_count, err)) return false;
    if (difficult)
        return open_finder(&finder->excuses, a, difficult->boxes, difficult->box_count, err);
    int regions = item->coco ? item->coco->region_count : 0, count = 0;
    labelled_box *crowds = ARENA_NEW(a, labelled_box, regions, err);
    for (int i = 0; crowds && i < regions; i++)
        if (item->coco->regions[i].crowd) crowds[count++] = coco_labelled_box(item->coco, i);
    if (!crowds || !open_finder(&finder->excuses, a, crowds, count, err)) return false;
    finder->excuses.are_crowds = true;
    return true;
}

/* Among those of its class; or, given `taken`, among the others that are free. */
static nearest_box find_nearest(const box_finder *finder, const detection *d, const bool *taken)
{
    nearest_box best = {-1, 0};
    box_search search = box_search_start(&finder->grid, d->bounds, 0);
    BOX_GRID_FOR (i, search, &finder->grid) {
        bool is_same_class = finder->boxes[i].class_id == d->class_id;
        if (taken ? is_same_class || taken[i] : !is_same_class) continue;
        box own = d->bounds, other = finder->boxes[i].bounds;
        float iou = finder->are_crowds ? box_intersection(own, other) / (own.w * own.h)
                                       : box_iou(own, other);
        if (iou > best.iou || (iou == best.iou && i < best.index)) best = (nearest_box){i, iou};
    }
    return best;
}

nearest_box box_finder_nearest(const box_finder *finder, const detection *d)
{
    return find_nearest(finder, d, NULL);
}

static int stronger_first(const void *first, const void *second)
{
    const detection *a = first, *b = second;
    if (a->score != b->score) return a->score > b->score ? -1 : 1;
    return a->slot != b->slot ? a->slot - b->slot : a->class_id - b->class_id;
}

static void pair(match *m, const box_finder *truths, bool *taken, nearest_box nearest, float iou)
{
    if (nearest.iou <= iou || taken[nearest.index]) return;
    taken[nearest.index] = true;
    m->truth = truths->boxes[nearest.index].bounds;
    m->true_class = truths->boxes[nearest.index].class_id;
}

bool match_image(match_list *matches, arena *a, detection_list found, match_request request,
                 error *err)
{
    const dataset_item *item = request.truth;
    truth_finder finder;
    bool *taken = ARENA_NEW(a, bool, item->box_count, err);
    *matches = (match_list){ARENA_NEW(a, match, (size_t)found.count + item->box_count, err), 0};
    if (!taken || !matches->items || !truth_finder_open(&finder, a, item, request.difficult, err))
        return false;
    qsort(found.items, (size_t)found.count, sizeof *found.items, stronger_first);
    for (int i = 0; i < found.count && found.items[i].score > request.threshold; i++) {
        const detection *d = &found.items[i];
        nearest_box nearest = box_finder_nearest(&finder.truths, d);
        if (nearest.iou <= request.iou && box_finder_nearest(&finder.excuses, d).iou > request.iou)
            continue;
        match *m = &matches->items[matches->count++];
        *m = (match){.found = d->bounds, MATCH_NOTHING, d->class_id, d->score};
        pair(m, &finder.truths, taken, nearest, request.iou);
    }
    for (match *m = matches->items; m < matches->items + matches->count; m++) {
        detection d = {m->found, .class_id = m->found_class};
        if (m->true_class == MATCH_NOTHING)
            pair(m, &finder.truths, taken, find_nearest(&finder.truths, &d, taken), request.iou);
    }
    for (int i = 0; i < item->box_count; i++)
        if (!taken[i])
            matches->items[matches->count++] = (match){
                item->boxes[i].bounds, .true_class = item->boxes[i].class_id, MATCH_NOTHING, 0};
    return true;
}
