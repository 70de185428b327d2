/* OP_SUPPRESS: each class of each image is a list, ranked and thinned by one thread. */
#include "cpu/detect_suppress.h"

#include "graph/detect_views.h"
#include "math/box_grid.h"

#include <stdlib.h>

typedef struct {
    const op *o;
    slot_rank *ranks; /* a row for each list, which ends up holding its survivors */
    int *counts;      /* of each list's survivors */
    box *kept;        /* a row for each thread */
    int *cells;       /* two for each thread, for its grid of those */
} suppress_job;

static int compare_ranks(const void *a, const void *b)
{
    slot_rank x = *(const slot_rank *)a, y = *(const slot_rank *)b;
    return (x > y) - (x < y);
}

static bool yields_to_any(suppression_rule rule, box b, const box *kept, int count, float limit)
{
    enum { RUN = 32 };
    for (int first = 0; first < count; first += RUN) {
        int end = MIN(first + RUN, count), near = 0;
        for (int i = first; i < end; i++) near += box_iou_exceeds(kept[i], b, limit); /* in SIMD */
        for (int i = first; near && i < end; i++)
            if (box_suppresses(rule, kept[i], b, limit)) return true;
    }
    return false;
}

static bool is_suppressed(suppression_rule rule, box b, const box *kept, const box_grid *grid,
                          float limit)
{
    enum { QUICKER_THAN_A_SEARCH = 512 };
    if (grid->count <= QUICKER_THAN_A_SEARCH)
        return yields_to_any(rule, b, kept, grid->count, limit);
    box_search search = box_search_start(grid, b, limit);
    BOX_GRID_FOR (i, search, grid)
        if (box_suppresses(rule, kept[i], b, limit)) return true;
    return false;
}

static void suppress_list(void *context, size_t list, int thread)
{
    const suppress_job *job = context;
    const op *o = job->o;
    int image = (int)(list / o->suppress.classes), class_id = (int)(list % o->suppress.classes);
    size_t slots = (size_t)o->in.w, count = 0;
    const uint8_t *states = slot_states(o->other, image);
    slot_rank *ranks = job->ranks + list * slots;
    for (const uint8_t *at = states; (at = memchr(at, SLOT_FOUND, slots - (at - states))); at++) {
        int slot = (int)(at - states);
        float score = slot_scores(o->in, image, slot)[class_id];
        if (score > 0) ranks[count++] = rank_of(score, slot);
    }
    qsort(ranks, count, sizeof *ranks, compare_ranks);

    float limit = ((const suppress_request *)o->table.data)->overlap;
    box *kept = job->kept + thread * slots;
    int *cells = job->cells + 2 * slots * thread, chains = box_grid_chains((int)count);
    box_grid grid = box_grid_start(memset(cells, 0, chains * sizeof *cells), cells + slots, chains);
    for (size_t i = 0; i < count; i++) {
        box b = rank_box(o->in, image, ranks[i]);
        if (is_suppressed(o->suppress.rule, b, kept, &grid, limit)) continue;
        kept[grid.count] = b;
        ranks[grid.count] = ranks[i];
        box_grid_add(&grid, b);
    }
    job->counts[list] = grid.count;
}

static void list_image(void *context, size_t image, int thread)
{
    (void)thread;
    const suppress_job *job = context;
    const op *o = job->o;
    const suppress_request *request = o->table.data;
    size_t slots = (size_t)o->in.w, list = 0, first = 0;
    for (; list < image * o->suppress.classes; list++) first += job->counts[list];

    size_t at = first;
    for (int c = 0; c < o->suppress.classes; c++, list++)
        for (int i = 0; i < job->counts[list]; i++, at++)
            if (at < request->capacity)
                request->list[at] =
                    rank_detection(o->in, (int)image, c, job->ranks[list * slots + i]);

    const uint8_t *states = slot_states(o->other, (int)image);
    ((suppress_report *)o->out.data)[image] = (suppress_report){
        .count = (int)(at - first), .not_finite = memchr(states, SLOT_NOT_FINITE, slots) != NULL};
}

void cpu_suppress(cpu_queue *q, const op *o)
{
    size_t slots = (size_t)o->in.w, lists = (size_t)o->in.n * o->suppress.classes;
    suppress_job job = {.o = o};
    job.ranks = cpu_scratch(q, lists * slots, sizeof(slot_rank));
    job.counts = cpu_scratch(q, lists, sizeof(int));
    job.kept = cpu_scratch(q, q->threads * slots, sizeof(box));
    job.cells = cpu_scratch(q, 2 * slots * q->threads, sizeof(int));
    cpu_for(q, lists, suppress_list, &job);
    cpu_for(q, (size_t)o->in.n, list_image, &job);
}
