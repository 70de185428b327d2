#include "data/anchors.h"

#include "base/random.h"
#include "math/overlap.h"

#include <stdlib.h>
#include <string.h>

/* More boxes than this would not move an anchor by a pixel. */
enum { MOST_BOXES = 20000, STARTS = 8, MOST_ROUNDS = 100 };

typedef struct {
    double width, height, boxes;
} cluster;

typedef struct {
    anchor *sizes, *centres;
    cluster *clusters;
    int size_count, count;
} clustering;

/* Gives the best overlap, and the index of the anchor that has it. */
static float nearest(int *index, anchor size, const anchor *centres, int count)
{
    float best = -1;
    for (int i = 0; i < count; i++) {
        float iou = box_iou((box){0, 0, size.width, size.height},
                            (box){0, 0, centres[i].width, centres[i].height});
        if (iou > best) *index = i;
        best = MAX(best, iou);
    }
    return best;
}

static double mean_overlap(const anchor *sizes, int size_count, const anchor *centres, int count)
{
    double sum = 0;
    for (int i = 0, unused = 0; i < size_count; i++)
        sum += nearest(&unused, sizes[i], centres, count);
    return sum / size_count;
}

/* k-means++: a box is chosen in proportion to its squared distance from the centres so far. */
static void choose_centres(clustering *c, random_stream *r)
{
    for (int chosen = 0; chosen < c->count; chosen++) {
        double total = 0;
        c->centres[chosen] = c->sizes[0];
        for (int i = 0, unused = 0; i < c->size_count; i++) {
            double distance = 1 - nearest(&unused, c->sizes[i], c->centres, chosen);
            total += distance * distance;
            if (random_between(r, 0, 1) * total < distance * distance)
                c->centres[chosen] = c->sizes[i];
        }
    }
}

/* Returns whether any centre has moved. */
static bool move_centres(clustering *c)
{
    memset(c->clusters, 0, (size_t)c->count * sizeof *c->clusters);
    for (int i = 0, index = 0; i < c->size_count; i++) {
        nearest(&index, c->sizes[i], c->centres, c->count);
        c->clusters[index].width += c->sizes[i].width;
        c->clusters[index].height += c->sizes[i].height;
        c->clusters[index].boxes++;
    }
    bool moved = false;
    for (int i = 0; i < c->count; i++) {
        cluster sum = c->clusters[i];
        if (sum.boxes == 0) continue;
        anchor mean = {(float)(sum.width / sum.boxes), (float)(sum.height / sum.boxes)};
        moved |= mean.width != c->centres[i].width || mean.height != c->centres[i].height;
        c->centres[i] = mean;
    }
    return moved;
}

/* All the boxes' sizes, shuffled so that the first ones are a fair sample. */
static anchor *list_sizes(int *count, arena *a, const dataset *set, random_stream *r, error *err)
{
    anchor *sizes = NULL;
    *count = 0;
    for (const dataset_item *item = set->items; item < set->items + set->count; item++)
        for (int i = 0; i < item->box_count; i++) {
            anchor *last = ARENA_PUSH(a, sizes, *count, err);
            if (!last) return NULL;
            anchor *place = &sizes[random_below(r, *count)];
            *last = *place;
            *place = (anchor){item->boxes[i].bounds.w, item->boxes[i].bounds.h};
        }
    if (!sizes) error_set(err, "%s: has no box\n  fix: label the images", set->path);
    return sizes;
}

static int by_area(const void *first, const void *second)
{
    const anchor *a = first, *b = second;
    float a_area = a->width * a->height, b_area = b->width * b->height;
    return a_area != b_area ? (a_area > b_area) - (a_area < b_area)
                            : (a->width > b->width) - (a->width < b->width);
}

bool anchors_fit(anchor_fit *fit, arena *a, const dataset *set, int count, error *err)
{
    random_stream r = random_start(0, 0);
    int boxes = 0;
    anchor *sizes = list_sizes(&boxes, a, set, &r, err);
    if (!sizes) return false;
    clustering c = {sizes, ARENA_NEW(a, anchor, count, err), ARENA_NEW(a, cluster, count, err),
                    MIN(boxes, MOST_BOXES), count};
    *fit = (anchor_fit){ARENA_NEW(a, anchor, count, err), count, .mean_iou = -1};
    if (!c.centres || !c.clusters || !fit->items) return false;
    for (int start = 0; start < STARTS; start++) {
        choose_centres(&c, &r);
        for (int round = 0; round < MOST_ROUNDS && move_centres(&c); round++) continue;
        double overlap = mean_overlap(sizes, boxes, c.centres, count);
        if (overlap <= fit->mean_iou) continue;
        fit->mean_iou = overlap;
        memcpy(fit->items, c.centres, (size_t)count * sizeof *c.centres);
    }
    qsort(fit->items, (size_t)count, sizeof *fit->items, by_area);
    return true;
}

bool anchors_measure(anchor_fit *fit, arena *a, const dataset *set, error *err)
{
    random_stream r = random_start(0, 0);
    int boxes = 0;
    const anchor *sizes = list_sizes(&boxes, a, set, &r, err);
    if (sizes) fit->mean_iou = mean_overlap(sizes, boxes, fit->items, fit->count);
    return sizes != NULL;
}

const char *anchors_format(arena *a, const anchor_fit *fit, int width, int height, bool fractional,
                           error *err)
{
    const char *text = "";
    for (int i = 0; text && i < fit->count; i++) {
        float w = fit->items[i].width * (float)width, h = fit->items[i].height * (float)height;
        const char *gap = i ? ", " : "";
        text = fractional
                   ? arena_format(a, err, "%s%s%2.4f,%2.4f", text, gap, w, h)
                   : arena_format(a, err, "%s%s%3.0f,%3.0f", text, gap, MAX(w, 1), MAX(h, 1));
    }
    return text;
}
