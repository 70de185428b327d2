/* OP_SAMPLE. A task makes a few rows of one image. Each run of a row is blended into three planes,
 * recoloured there, and then interleaved, so that the first two loops vectorise along the row. */
#include "cpu/queue.h"
#include "math/augment.h"

enum { RUN = 128, ROWS_PER_TASK = 16 };

typedef struct {
    float r[RUN], g[RUN], b[RUN];
} planes;

static void blend_run(planes *restrict to, const sample_tile *restrict tile, int x, int y,
                      int count)
{
    sample_taps down = sample_locate(tile->y, tile->height, y);
    for (int i = 0; i < count; i++) {
        rgb colour = sample_blend(tile, sample_locate(tile->x, tile->width, x + i), down);
        to->r[i] = colour.r;
        to->g[i] = colour.g;
        to->b[i] = colour.b;
    }
}

static void recolour_run(planes *run, colour_change change, int count)
{
    for (int i = 0; i < count; i++) {
        rgb colour = colour_apply((rgb){run->r[i], run->g[i], run->b[i]}, change);
        run->r[i] = colour.r;
        run->g[i] = colour.g;
        run->b[i] = colour.b;
    }
}

static void store_run(float *to, const tensor *out, const planes *run, int count)
{
    bool grey = out->c == 1, narrow = out->stride == NARROW_PACK;
    for (int i = 0; i < count; i++, to += out->stride) {
        float lanes[NARROW_PACK] = {run->r[i], grey ? 0 : run->g[i], grey ? 0 : run->b[i]};
        memcpy(to, lanes, sizeof lanes);
        if (!narrow) memset(to + NARROW_PACK, 0, sizeof lanes);
    }
}

static void make_row(const tensor *out, const sample *s, size_t n, int y)
{
    size_t first_pixel = (n * (size_t)out->h + (size_t)y) * (size_t)out->w;
    for (int x = 0; x < out->w;) {
        bool right = x >= s->cut_x;
        sample_tile tile = s->tiles[right + 2 * (y >= s->cut_y)];
        int count = MIN(RUN, (right ? out->w : MIN(out->w, s->cut_x)) - x);
        planes run;
        blend_run(&run, &tile, x, y, count);
        if (colour_is_changed(tile.colour)) recolour_run(&run, tile.colour, count);
        store_run(cpu_at(out, first_pixel + (size_t)x, 0), out, &run, count);
        x += count;
    }
}

static size_t tasks_per_image(const op *o)
{
    return (size_t)DIVIDE_UP(o->out.h, ROWS_PER_TASK);
}

static void make_rows(void *context, size_t item, int thread)
{
    (void)thread;
    const op *o = context;
    size_t n = item / tasks_per_image(o);
    int top = (int)(item % tasks_per_image(o)) * ROWS_PER_TASK;
    for (int y = top; y < MIN(o->out.h, top + ROWS_PER_TASK); y++)
        make_row(&o->out, (const sample *)o->table.data + n, n, y);
}

void cpu_sample(cpu_queue *q, const op *o)
{
    cpu_for(q, (size_t)o->out.n * tasks_per_image(o), make_rows, (void *)o);
}
