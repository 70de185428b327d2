#include "cpu/sweep.h"

#include <string.h>

enum {
    BAND_FLOATS = 48 << 10, /* shares a second-level cache of 512 KiB with a panel of weights */
    BLOCK_MIN_POSITIONS = 96,
    GROUPED_BAND_CHANNELS = 64,
};

sweep_axis sweep_forward_axis(window_axis axis, int outputs)
{
    return (sweep_axis){
        .count = outputs,
        .origin = -axis.padding,
        .step = axis.stride,
        .taps = axis.size,
        .tap_step = axis.dilation,
        .weight_step = 1,
        .target_step = 1,
    };
}

/* The source cells that `positions` neighbours cover. */
static int axis_span(const sweep_axis *axis, int positions)
{
    return (positions - 1) * axis->step + MAX(axis->taps - 1, 0) * axis->tap_step + 1;
}

static bool axis_stays_inside(const sweep_axis *axis, int extent)
{
    return axis->origin >= 0 && axis->origin + axis_span(axis, axis->count) <= extent;
}

void sweep_set_channels(sweep *s, const cpu_queue *q, int groups)
{
    s->kernels = q->kernels;
    s->depthwise = groups > 1 && groups == s->source->c && groups == s->target->c;
    s->groups = s->depthwise ? 1 : groups;
    s->channels = s->source->c / groups;
    s->columns = s->target->c / s->groups;
    s->depth = s->y.taps * s->x.taps * s->channels;
    s->panel_width = MIN(s->kernels->panel_lanes, ROUND_UP(s->columns, s->kernels->vector_lanes));
    s->panels = s->groups * DIVIDE_UP(s->columns, s->panel_width);
}

panel sweep_panel(const sweep *s, int index)
{
    int per_group = s->panels / s->groups;
    panel p = {.group = index / per_group, .first = index % per_group * s->panel_width};
    p.target_channel = p.group * s->columns + p.first;
    p.source_channel = s->depthwise ? p.first : p.group * s->channels;
    p.count = MIN(s->panel_width, s->columns - p.first);
    p.width = ROUND_UP(p.count, s->kernels->vector_lanes);
    return p;
}

/* The most channels that one task reads. */
static int band_channels(const sweep *s)
{
    int per_group = s->panels / s->groups;
    int groups = DIVIDE_UP(s->task_panels - 1, per_group) + 1;
    int channels = s->depthwise ? s->task_panels * s->panel_width : groups * s->channels;
    return MIN(ROUND_UP(channels, PACK), tensor_lanes(*s->source));
}

static void lay_out_source(sweep *s)
{
    const tensor *source = s->source;
    /* A depthwise panel reads whole vectors, which might end past the tensor. */
    s->in_place =
        !s->depthwise && axis_stays_inside(&s->y, source->h) && axis_stays_inside(&s->x, source->w);
    s->image_rows = s->in_place ? source->h : axis_span(&s->y, s->y.count);
    s->pitch = (size_t)(s->in_place ? source->stride : band_channels(s));
    /* Pixels a large power of two apart would compete for a few sets of the cache. */
    if (!s->in_place && s->pitch % 128 == 0) s->pitch += 16;
    s->row_pitch = s->pitch * (size_t)(s->in_place ? source->w : axis_span(&s->x, s->x.count));
}

/* The most rows that a block covers. It may cross from one image to the next. */
static size_t band_rows(const sweep *s, int lines)
{
    int crossings = MIN(DIVIDE_UP(lines - 1, s->y.count), s->source->n - 1);
    return (size_t)axis_span(&s->y, lines) +
           (size_t)crossings * (size_t)MAX(axis_span(&s->y, 1) - s->y.step, 0);
}

static void cut_blocks(sweep *s, int positions)
{
    int all = s->source->n * s->y.count;
    int fewest = DIVIDE_UP(MIN(BLOCK_MIN_POSITIONS, positions), s->x.count);
    int lines = MIN(DIVIDE_UP(positions, s->x.count), all);
    while (lines > fewest && band_rows(s, lines) * s->row_pitch > BAND_FLOATS) lines--;
    s->blocks = DIVIDE_UP(all, lines);
    s->block_lines = DIVIDE_UP(all, s->blocks);
}

static void repeat_last_to_whole_tiles(ptrdiff_t *table, int count)
{
    for (int i = count; i % PRODUCT_ROWS; i++) table[i] = table[count - 1];
}

static void fill_tap_offsets(const sweep *s)
{
    ptrdiff_t *next = s->tap_offsets;
    for (size_t y = 0; y < (size_t)s->y.taps; y++) {
        for (size_t x = 0; x < (size_t)s->x.taps; x++) {
            size_t tap = y * s->y.tap_step * s->row_pitch + x * s->x.tap_step * s->pitch;
            for (int k = 0; k < s->channels; k++) *next++ = (ptrdiff_t)tap + k;
        }
    }
    repeat_last_to_whole_tiles(s->tap_offsets, s->depth);
}

void sweep_cut(sweep *s, cpu_queue *q, int positions, int panels)
{
    if (s->depthwise || s->groups > 1) {
        int group_panels = s->depthwise ? 1 : s->panels / s->groups;
        int group_channels = s->depthwise ? s->panel_width : s->channels;
        panels = MIN(panels, DIVIDE_UP(GROUPED_BAND_CHANNELS, group_channels) * group_panels);
    }
    s->splits = DIVIDE_UP(s->panels, panels);
    s->task_panels = DIVIDE_UP(s->panels, s->splits);
    lay_out_source(s);
    cut_blocks(s, positions);

    size_t threads = (size_t)q->threads;
    if (!s->in_place) {
        size_t floats = band_rows(s, s->block_lines) * s->row_pitch + (size_t)s->panel_width;
        s->band_floats = ROUND_UP(floats, 16);
    }
    s->bands = cpu_scratch(q, threads * s->band_floats, sizeof(float));
    s->table_size = ROUND_UP((size_t)s->block_lines * s->x.count, PRODUCT_ROWS);
    s->tables = cpu_scratch(q, threads * 2 * s->table_size, sizeof(ptrdiff_t));
    s->tap_offsets =
        cpu_scratch(q, ROUND_UP((size_t)s->depth + 1, PRODUCT_ROWS), sizeof(ptrdiff_t));
    if (!q->dry_run) fill_tap_offsets(s);
}

/* The first row under a line of positions, with the images stacked. */
static size_t line_row(const sweep *s, int line)
{
    return (size_t)(line / s->y.count) * s->image_rows + (size_t)(line % s->y.count) * s->y.step;
}

static void fill_band_row(const sweep *s, float *to, size_t row, int channel)
{
    const tensor *source = s->source;
    int y = (int)(row % s->image_rows) + s->y.origin, width = axis_span(&s->x, s->x.count);
    int first = MAX(-s->x.origin, 0), end = MIN(source->w - s->x.origin, width);
    if (y < 0 || y >= source->h || first >= end) {
        memset(to, 0, s->row_pitch * sizeof *to);
        return;
    }
    size_t pixel = (row / s->image_rows * source->h + y) * source->w + (first + s->x.origin);
    memset(to, 0, first * s->pitch * sizeof *to);
    s->kernels->copy_rows(to + first * s->pitch, s->pitch, cpu_at(source, pixel, channel),
                          (size_t)source->stride, end - first,
                          MIN(band_channels(s), tensor_lanes(*source) - channel));
    memset(to + end * s->pitch, 0, (size_t)(width - end) * s->pitch * sizeof *to);
}

static void fill_position_tables(const sweep *s, ptrdiff_t *offsets, ptrdiff_t *pixels,
                                 int first_line, int lines)
{
    const int count = s->x.count;
    const ptrdiff_t step = (ptrdiff_t)s->pitch * s->x.step, target_step = s->x.target_step;
    for (int line = first_line; line < first_line + lines; line++) {
        ptrdiff_t offset =
            (ptrdiff_t)((line_row(s, line) - line_row(s, first_line)) * s->row_pitch);
        ptrdiff_t y = s->y.first_target + line % s->y.count * s->y.target_step;
        ptrdiff_t pixel =
            ((ptrdiff_t)(line / s->y.count) * s->target->h + y) * s->target->w + s->x.first_target;
        for (int x = 0; x < count; x++, offset += step, pixel += target_step) {
            *offsets++ = offset;
            *pixels++ = pixel;
        }
    }
}

sweep_block sweep_load_block(const sweep *s, int block, int split, int thread)
{
    int first_line = block * s->block_lines;
    int lines = MIN(s->block_lines, s->source->n * s->y.count - first_line);
    ptrdiff_t *offsets = s->tables + 2 * s->table_size * thread, *pixels = offsets + s->table_size;
    sweep_block b = {
        .first_channel = sweep_panel(s, split * s->task_panels).source_channel,
        .positions = lines * s->x.count,
        .position_offsets = offsets,
        .target_pixels = pixels,
    };
    fill_position_tables(s, offsets, pixels, first_line, lines);
    repeat_last_to_whole_tiles(offsets, b.positions);

    size_t first_row = line_row(s, first_line);
    if (s->in_place) {
        size_t pixel = (first_row + s->y.origin) * s->source->w + s->x.origin;
        b.source = cpu_at(s->source, pixel, b.first_channel);
        return b;
    }
    float *band = s->bands + s->band_floats * thread;
    size_t end_row = line_row(s, first_line + lines - 1) + axis_span(&s->y, 1);
    for (size_t row = first_row; row < end_row; row++)
        fill_band_row(s, band + (row - first_row) * s->row_pitch, row, b.first_channel);
    b.source = band;
    return b;
}

void sweep_pack_panel(const sweep *s, float *to, const panel *p, const tensor *t, size_t pixel,
                      int rows)
{
    int count = MIN(p->width, tensor_lanes(*t) - p->target_channel);
    s->kernels->copy_rows(to, (size_t)p->width, cpu_at(t, pixel, p->target_channel),
                          (size_t)t->stride, rows, count);
}
