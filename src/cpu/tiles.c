#include "cpu/tiles.h"

enum {
    MIN_CHANNELS = 16, /* with fewer, too few roundings average out */
    CACHE_LINE_FLOATS = 16,
};

/* Padding of more than 1 would give results that are far smaller than their neighbours' errors. */
static bool axis_fits(const sweep_axis *axis, int extent)
{
    return axis->taps == 3 && axis->tap_step == 1 && axis->step == 1 && axis->target_step == 1 &&
           axis->origin >= -1 && axis->origin + axis->count < extent;
}

bool tiling_fits(const sweep *s)
{
    return s->groups == 1 && s->channels >= MIN_CHANNELS && axis_fits(&s->y, s->source->h) &&
           axis_fits(&s->x, s->source->w);
}

tiling tiling_of(const sweep *s)
{
    int across = DIVIDE_UP(s->x.count, TILE_SIDE), down = DIVIDE_UP(s->y.count, TILE_SIDE);
    return (tiling){s, across, down, s->source->n * down * across};
}

/* An odd number of cache lines, so that the points do not compete for a few of the cache's sets. */
size_t tiles_point_pitch(int tiles, int floats)
{
    return (DIVIDE_UP((size_t)tiles * floats, CACHE_LINE_FLOATS) | 1) * CACHE_LINE_FLOATS;
}

size_t tiles_input_floats(const tiling *t, const winograd_block *b)
{
    return POINTS * b->input_pitch * DIVIDE_UP(b->channels, t->sweep->kernels->winograd_chunk);
}

typedef struct {
    int image, y, x;
} corner;

static corner corner_of(const tiling *t, int tile)
{
    int row = tile / t->across;
    return (corner){row / t->down, row % t->down * TILE_SIDE, tile % t->across * TILE_SIDE};
}

void tiles_transform_inputs(const tiling *t, const winograd_block *b, int first, int channel,
                            const float *zeros)
{
    const sweep *s = t->sweep;
    const tensor source = *s->source;
    for (int tile = 0; tile < b->tiles; tile++) {
        corner at = corner_of(t, first + tile);
        const float *cells[POINTS], **next = cells;
        for (int i = 0, y = at.y + s->y.origin; i < POINTS_SIDE; i++, y++) {
            size_t row = ((size_t)at.image * source.h + y) * source.w;
            for (int j = 0, x = at.x + s->x.origin; j < POINTS_SIDE; j++, x++) {
                bool inside = y >= 0 && y < source.h && x >= 0 && x < source.w;
                *next++ = inside ? cpu_at(&source, row + x, channel) : zeros;
            }
        }
        s->kernels->winograd_inputs(b, tile, cells, (size_t)source.stride);
    }
}

void tile_pixels(ptrdiff_t pixels[TILE_CELLS], const tiling *t, int tile)
{
    const int height = t->sweep->target.h, width = t->sweep->target.w;
    const corner at = corner_of(t, tile);
    for (int i = 0, y = at.y; i < TILE_SIDE; i++, y++) {
        ptrdiff_t row = ((ptrdiff_t)at.image * height + y) * width;
        for (int j = 0, x = at.x; j < TILE_SIDE; j++, x++)
            pixels[tile_cell(i, j)] = y < height && x < width ? row + x : -1;
    }
}
