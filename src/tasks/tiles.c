/* Two boxes from different views are one object if they agree where both views can see. That holds
 * for two whole boxes, for a whole one and a piece that a tile's edge has cut from it, and for two
 * such pieces. From the strongest down, a whole box suppresses the others of its object, as usual,
 * and a piece is joined with other pieces. */
#include "tasks/tiles.h"

#include "math/box_grid.h"
#include "math/overlap.h"
#include "tasks/model.h"

#include <stdlib.h>

static int count_along(int side, int tile, float overlap)
{
    return side <= tile ? 1 : 1 + (int)ceil((side - tile) / (tile * (1.0 - overlap)));
}

/* The tiles are spread evenly from edge to edge. */
static int start_along(int index, int count, int side, int tile)
{
    return count == 1 ? 0 : (int)((int64_t)index * (side - tile) / (count - 1));
}

/* The views are the tiles, row by row, and then the whole image, unless that is the only tile. */
static int count_views(tile_settings s, int width, int height)
{
    int tiles = count_along(width, s.width, s.overlap) * count_along(height, s.height, s.overlap);
    return tiles + (tiles > 1);
}

static image_region find_view(tile_settings s, int width, int height, int index)
{
    int columns = count_along(width, s.width, s.overlap);
    int rows = count_along(height, s.height, s.overlap);
    if (index == columns * rows) return (image_region){0, 0, width, height};
    return (image_region){start_along(index % columns, columns, width, s.width),
                          start_along(index / columns, rows, height, s.height), MIN(s.width, width),
                          MIN(s.height, height)};
}

/* Its boxes are in the image's pixels. */
typedef struct {
    detection found;
    box view;
    box joined; /* with the pieces that it owns */
    int view_index, order;
    int owner; /* itself, or a stronger piece of the same object */
    bool is_cut;
} sighting;

typedef struct {
    sighting *items;
    int count;
} sighting_list;

static box box_from_edges(float left, float top, float right, float bottom)
{
    return (box){(left + right) / 2, (top + bottom) / 2, fmaxf(right - left, 0),
                 fmaxf(bottom - top, 0)};
}

static box box_within(box a, box b)
{
    return box_from_edges(fmaxf(a.x - a.w / 2, b.x - b.w / 2), fmaxf(a.y - a.h / 2, b.y - b.h / 2),
                          fminf(a.x + a.w / 2, b.x + b.w / 2), fminf(a.y + a.h / 2, b.y + b.h / 2));
}

static box box_around(box a, box b)
{
    return box_from_edges(fminf(a.x - a.w / 2, b.x - b.w / 2), fminf(a.y - a.h / 2, b.y - b.h / 2),
                          fmaxf(a.x + a.w / 2, b.x + b.w / 2), fmaxf(a.y + a.h / 2, b.y + b.h / 2));
}

/* Whether a box, in fractions of its view, reaches an edge of that which is not the image's. */
static bool is_cut_along(float centre, float size, int start, int length, int side)
{
    const float margin = 0.01f + 0.05f * size;
    return (start > 0 && centre - size / 2 < margin) ||
           (start + length < side && centre + size / 2 > 1 - margin);
}

static bool add_sightings(sighting_list *all, arena *a, detection_list found, image_region r,
                          int view_index, const image *im, error *err)
{
    const int64_t slot_stride = 1000003;
    float left = (float)r.left, top = (float)r.top, w = (float)r.width, h = (float)r.height;
    for (const detection *d = found.items; d < found.items + found.count; d++) {
        sighting *s = ARENA_PUSH(a, all->items, all->count, err);
        if (!s) return false;
        box b = d->bounds, moved = {left + b.x * w, top + b.y * h, b.w * w, b.h * h};
        int slot = (int)((view_index * slot_stride + d->slot) % INT_MAX);
        *s = (sighting){{moved, d->score, d->class_id, slot},
                        box_from_edges(left, top, left + w, top + h),
                        moved,
                        view_index,
                        all->count,
                        .is_cut = is_cut_along(b.x, b.w, r.left, r.width, im->width) ||
                                  is_cut_along(b.y, b.h, r.top, r.height, im->height)};
    }
    return true;
}

/* A piece's box is less to be trusted than its score says. */
static float strength_of(const sighting *s)
{
    return s->is_cut ? s->found.score / 2 : s->found.score;
}

static int stronger_first(const void *first, const void *second)
{
    const sighting *a = first, *b = second;
    if (strength_of(a) != strength_of(b)) return strength_of(a) > strength_of(b) ? -1 : 1;
    return a->order - b->order;
}

static bool is_same_object(const sighting *a, const sighting *b, float limit)
{
    if (a->found.class_id != b->found.class_id || a->view_index == b->view_index) return false;
    box shared = box_within(a->view, b->view);
    return box_iou_exceeds(box_within(a->found.bounds, shared), box_within(b->found.bounds, shared),
                           limit);
}

static int find_owner(sighting *items, int i)
{
    while (items[i].owner != i) i = items[i].owner = items[items[i].owner].owner;
    return i;
}

static void join(sighting *items, int one, int other)
{
    int a = find_owner(items, one), b = find_owner(items, other);
    int stronger = MIN(a, b), weaker = MAX(a, b);
    items[weaker].owner = stronger;
    items[stronger].joined = box_around(items[a].joined, items[b].joined);
}

/* To join a far weaker box would only swell a piece. */
static bool suppresses(sighting *items, int kept, const sighting *s, float limit)
{
    return is_same_object(&items[kept], s, limit) &&
           (!items[kept].is_cut || s->found.score < strength_of(&items[find_owner(items, kept)]));
}

/* Moves those that are not suppressed to the front, and returns their count. */
static int merge(sighting_list all, box_grid *grid, float limit)
{
    for (int i = 0; i < all.count; i++) {
        sighting s = all.items[i];
        bool suppressed = false;
        box_search search = box_search_start(grid, s.found.bounds, 0), again = search;
        BOX_GRID_FOR (j, search, grid) suppressed |= suppresses(all.items, j, &s, limit);
        if (suppressed) continue;
        s.owner = grid->count;
        all.items[s.owner] = s;
        BOX_GRID_FOR (j, again, grid)
            if (is_same_object(&all.items[j], &s, limit)) join(all.items, j, s.owner);
        box_grid_add(grid, s.found.bounds);
    }
    return grid->count;
}

static bool list_objects(detection_list *found, arena *a, sighting_list all, const image *im,
                         float limit, error *err)
{
    int chains = box_grid_chains(all.count), *cells = ARENA_NEW(a, int, chains + all.count, err);
    *found = (detection_list){ARENA_NEW(a, detection, all.count, err), 0};
    if (!cells || !found->items) return false;
    if (all.count) qsort(all.items, (size_t)all.count, sizeof *all.items, stronger_first);
    box_grid grid = box_grid_start(cells, cells + chains, chains);
    all.count = merge(all, &grid, limit);
    float width = (float)im->width, height = (float)im->height;
    for (int i = 0; i < all.count; i++) {
        box b = all.items[i].joined;
        if (all.items[i].owner != i) continue;
        found->items[found->count] = all.items[i].found;
        found->items[found->count++].bounds =
            (box){b.x / width, b.y / height, b.w / width, b.h / height};
    }
    return true;
}

bool tiles_detect(detector *d, detection_list *found, arena *a, const image *on_device,
                  tiles_request request, error *err)
{
    int views = count_views(request.tiles, on_device->width, on_device->height);
    sighting_list all = {0};
    for (int first = 0; first < views; first += request.batch) {
        image_region parts[MODEL_MOST_IMAGES];
        detection_list lists[MODEL_MOST_IMAGES];
        int count = MIN(request.batch, views - first);
        for (int i = 0; i < count; i++)
            parts[i] = find_view(request.tiles, on_device->width, on_device->height, first + i);
        if (!detector_run_parts(d, lists, on_device, parts, count, request.limits, err))
            return false;
        for (int i = 0; i < count; i++)
            if (!add_sightings(&all, a, lists[i], parts[i], first + i, on_device, err))
                return false;
    }
    return list_objects(found, a, all, on_device, request.limits.overlap, err);
}
