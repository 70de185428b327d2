#include "cpu/band.h"

#include <string.h>

enum {
    BAND_FLOATS = 48 << 10, /* shares a second-level cache of 512 KiB with a panel of weights */
    BLOCK_MIN_POSITIONS = 96,
    GROUPED_BAND_CHANNELS = 64,
};

/* The source cells that `positions` neighbours cover. */
static int axis_span(const sweep_axis *axis, int positions)
{
    return (positions - 1) * axis->step + MAX(axis->taps - 1, 0) * axis->tap_step + 1;
}

static bool axis_stays_inside(const sweep_axis *axis, int extent)
{
    return axis->origin >= 0 && axis->origin + axis_span(axis, axis->count) <= extent;
}

static int all_positions(const sweep *s)
{
    return s->source->n * s->y.count * s->x.count;
}

/* The most channels that one split reads. */
static int band_channels(const bands *b)
{
    const sweep *s = b->sweep;
    int groups = DIVIDE_UP(b->split_panels - 1, s->panels / s->groups) + 1;
    int channels = s->depthwise ? b->split_panels * s->layout.panel : groups * s->channels;
    return MIN(ROUND_UP(channels, PACK), tensor_lanes(*s->source));
}

bands bands_plan(const sweep *s, int panels, int fold)
{
    if (s->depthwise || s->groups > 1) {
        int group_panels = s->depthwise ? 1 : s->panels / s->groups;
        int group_channels = s->depthwise ? s->layout.panel : s->channels;
        panels = MIN(panels, DIVIDE_UP(GROUPED_BAND_CHANNELS, group_channels) * group_panels);
    }
    bands b = {s, fold, .splits = DIVIDE_UP(s->panels, panels)};
    b.split_panels = DIVIDE_UP(s->panels, b.splits);

    const tensor *source = s->source;
    /* A depthwise panel reads whole vectors, which might end past the tensor. */
    b.in_place =
        !s->depthwise && axis_stays_inside(&s->y, source->h) && axis_stays_inside(&s->x, source->w);
    b.image_rows = b.in_place ? source->h : axis_span(&s->y, s->y.count);
    b.pitch = (size_t)(b.in_place ? source->stride : band_channels(&b));
    /* Pixels a large power of two apart would compete for a few sets of the cache. */
    if (!b.in_place && b.pitch % 128 == 0) b.pitch += 16;
    b.row_pitch = b.pitch * (size_t)(b.in_place ? source->w : axis_span(&s->x, s->x.count));
    b.unit = b.in_place ? PRODUCT_ROWS : fold * s->x.count;
    b.units = DIVIDE_UP(all_positions(s), b.unit);
    return b;
}

/* The most that a block of `units` covers. It may cross from one image to the next. */
static size_t covered_floats(const bands *b, int units)
{
    const sweep *s = b->sweep;
    if (b->in_place) return (size_t)units * b->unit * s->channels * s->y.step * s->x.step;
    int lines = units * b->fold;
    size_t crossings = (size_t)MIN(DIVIDE_UP(lines - 1, s->y.count), s->source->n - 1);
    size_t rows = (size_t)axis_span(&s->y, lines) +
                  crossings * (size_t)MAX(axis_span(&s->y, 1) - s->y.step, 0);
    return rows * b->row_pitch;
}

int bands_fitting_units(const bands *b, int positions)
{
    int fewest = DIVIDE_UP(MIN(BLOCK_MIN_POSITIONS, positions), b->unit);
    int units = MIN(DIVIDE_UP(positions, b->unit), b->units);
    while (units > fewest && covered_floats(b, units) > BAND_FLOATS) units--;
    return DIVIDE_UP(b->units, DIVIDE_UP(b->units, units));
}

static void repeat_last_to_whole_tiles(ptrdiff_t *table, int count)
{
    for (int i = count; i % PRODUCT_ROWS; i++) table[i] = table[count - 1];
}

static void fill_tap_offsets(const bands *b)
{
    const sweep *s = b->sweep;
    ptrdiff_t *next = b->tap_offsets;
    for (size_t y = 0; y < (size_t)s->y.taps; y++) {
        for (size_t x = 0; x < (size_t)s->x.taps; x++) {
            size_t tap = y * s->y.tap_step * b->row_pitch + x * s->x.tap_step * b->pitch;
            for (int k = 0; k < s->channels; k++) *next++ = (ptrdiff_t)tap + k;
        }
    }
    repeat_last_to_whole_tiles(b->tap_offsets, s->depth);
}

void bands_cut(bands *b, cpu_queue *q, int units)
{
    const sweep *s = b->sweep;
    const size_t threads = (size_t)q->threads;
    b->block_positions = units * b->unit;
    b->blocks = DIVIDE_UP(b->units, units);
    if (!b->in_place) b->band_floats = ROUND_UP(covered_floats(b, units) + s->layout.panel, 16);
    b->memory = cpu_scratch(q, threads * b->band_floats, sizeof(float));
    b->table_size = ROUND_UP((size_t)b->block_positions, PRODUCT_ROWS);
    b->tables = cpu_scratch(q, threads * 2 * b->table_size, sizeof(ptrdiff_t));
    b->tap_offsets =
        cpu_scratch(q, ROUND_UP((size_t)s->depth + 1, PRODUCT_ROWS), sizeof(ptrdiff_t));
    if (!q->dry_run) fill_tap_offsets(b);
}

/* The first row under a line of positions, with the images stacked. */
static size_t line_row(const bands *b, int line)
{
    const sweep_axis *y = &b->sweep->y;
    return (size_t)(line / y->count) * b->image_rows + (size_t)(line % y->count) * y->step;
}

static int first_line(const bands *b, int block)
{
    return block * b->block_positions / (b->fold * b->sweep->x.count) * b->fold;
}

band band_of(const bands *b, int block, int split, int thread)
{
    const sweep *s = b->sweep;
    band found = {
        .first_channel = sweep_panel(s, split * b->split_panels).source_channel,
        .positions = MIN(b->block_positions, all_positions(s) - block * b->block_positions),
        .position_offsets = b->tables + 2 * b->table_size * thread,
    };
    found.target_pixels = found.position_offsets + b->table_size;
    size_t row = line_row(b, first_line(b, block)) + s->y.origin;
    found.source = b->in_place
                       ? cpu_at(s->source, row * s->source->w + s->x.origin, found.first_channel)
                       : b->memory + b->band_floats * thread;
    return found;
}

static void fill_band_row(const bands *b, float *to, size_t row, int channel)
{
    const sweep *s = b->sweep;
    const tensor *source = s->source;
    int y = (int)(row % b->image_rows) + s->y.origin, width = axis_span(&s->x, s->x.count);
    int first = MAX(-s->x.origin, 0), end = MIN(source->w - s->x.origin, width);
    if (y < 0 || y >= source->h || first >= end) {
        memset(to, 0, b->row_pitch * sizeof *to);
        return;
    }
    size_t pixel = (row / b->image_rows * source->h + y) * source->w + (first + s->x.origin);
    memset(to, 0, first * b->pitch * sizeof *to);
    s->kernels->copy_rows(to + first * b->pitch, b->pitch, cpu_at(source, pixel, channel),
                          (size_t)source->stride, end - first,
                          MIN(band_channels(b), tensor_lanes(*source) - channel));
    memset(to + end * b->pitch, 0, (size_t)(width - end) * b->pitch * sizeof *to);
}

static void fill_progression(ptrdiff_t *to, int fold, int count, ptrdiff_t first, ptrdiff_t step)
{
    if (fold == 1)
        for (int i = 0; i < count; i++, first += step) to[i] = first;
    else
        for (ptrdiff_t i = 0; i < count; i++, first += step) to[2 * i] = first;
}

/* Returns the line after the last. */
static int fill_position_tables(const bands *b, ptrdiff_t *offsets, int block, int positions)
{
    const sweep *s = b->sweep;
    const ptrdiff_t step = (ptrdiff_t)b->pitch * s->x.step;
    int line = first_line(b, block), x = block * b->block_positions / b->fold % s->x.count;
    const size_t first_row = line_row(b, line);
    for (int done = 0, count; done < positions; done += count * b->fold, x = 0) {
        count = MIN(s->x.count - x, (positions - done) / b->fold);
        for (int at = done; at < done + b->fold; at++, line++) {
            ptrdiff_t offset = (ptrdiff_t)((line_row(b, line) - first_row) * b->row_pitch);
            int y = s->y.first_target + line % s->y.count * s->y.target_step;
            int pixel = (line / s->y.count * s->target.h + y) * s->target.w + s->x.first_target;
            fill_progression(offsets + at, b->fold, count, offset + x * step, step);
            fill_progression(offsets + b->table_size + at, b->fold, count,
                             pixel + x * s->x.target_step, s->x.target_step);
        }
    }
    repeat_last_to_whole_tiles(offsets, positions);
    repeat_last_to_whole_tiles(offsets + b->table_size, positions);
    return line;
}

void band_fill(const bands *b, int block, int split, int thread)
{
    band empty = band_of(b, block, split, thread);
    int end = fill_position_tables(b, (ptrdiff_t *)empty.position_offsets, block, empty.positions);
    if (b->in_place) return;
    float *to = (float *)empty.source;
    size_t end_row = line_row(b, end - 1) + axis_span(&b->sweep->y, 1);
    for (size_t row = line_row(b, first_line(b, block)); row < end_row; row++, to += b->row_pitch)
        fill_band_row(b, to, row, empty.first_channel);
}
