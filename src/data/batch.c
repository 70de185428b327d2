#include "data/batch.h"

#include "base/random.h"
#include "math/augment.h"

#include <string.h>

enum { ACROSS, DOWN, AXES };

/* What a crop takes from each end of one axis, as fractions of the image as it is shown, so after
 * any mirroring. Negative insets extend the canvas. */
typedef struct {
    float start, end;
} insets;

/* One axis of an image in the network's input, in its pixels. */
typedef struct {
    float origin, length;
    bool mirrored;
    float low, high; /* the limits of its boxes */
} placement;

/* One sample, while it is drawn. */
typedef struct {
    const batch_source *source;
    random_stream random;
    int size[AXES], cut[AXES];
    bool mosaic;
    labelled_box *truth;
    int max_boxes, boxes_offered;
} sample_draft;

static bool toss(random_stream *r)
{
    return random_below(r, 2);
}

static void draw_crop(insets crop[AXES], random_stream *r, const detector_traits *detector)
{
    float ratio = detector->resize > 0 ? detector->resize : 1, jitter = detector->jitter;
    float most_out = (1 - fmaxf(ratio, 1 / ratio)) / 2, most_in = fmaxf(0, (1 - 1 / ratio) / 2);
    float zoom_start = random_between(r, most_out, most_in);
    float zoom_end = random_between(r, most_out, most_in);
    for (int axis = 0; axis < AXES; axis++) {
        crop[axis].start = zoom_start + random_between(r, -jitter, jitter);
        crop[axis].end = zoom_end + random_between(r, -jitter, jitter);
    }
}

/* A crop that has no whole pixel in it gives way to the whole image. */
static void keep_a_pixel(insets crop[AXES], const image_summary *im)
{
    if ((1 - crop[ACROSS].start - crop[ACROSS].end) * (float)im->width < 1 ||
        (1 - crop[DOWN].start - crop[DOWN].end) * (float)im->height < 1)
        crop[ACROSS] = crop[DOWN] = (insets){0};
}

static void pad_to_aspect(insets crop[AXES], const image_summary *im, const int size[AXES])
{
    float wider = (float)im->width * (float)size[DOWN] / ((float)im->height * (float)size[ACROSS]);
    insets *padded = &crop[wider > 1 ? DOWN : ACROSS];
    float margin = (fmaxf(wider, 1 / wider) - 1) / 2;
    padded->start -= margin;
    padded->end -= margin;
}

static placement place(insets crop, int size)
{
    float length = (float)size / (1 - crop.start - crop.end);
    return (placement){.origin = -crop.start * length, .length = length, .high = (float)size};
}

/* A mosaic's tile shows the end of its image that faces the cut, less any padding there. */
static placement place_in_mosaic(insets crop, int size, int cut, bool after_cut, bool bounded)
{
    placement p = place(crop, size);
    int hidden = after_cut ? cut : size - cut;
    float padding = -(after_cut ? crop.start : crop.end) * (float)size;
    float slide = (float)hidden - floorf(clamp(padding, 0, (float)hidden));
    p.origin += after_cut ? slide : -slide;
    if (after_cut)
        p.low = bounded ? (float)cut : slide;
    else
        p.high = bounded ? (float)cut : (float)size - slide;
    return p;
}

static void draw_placements(placement at[AXES], sample_draft *s, const image_summary *im, int tile)
{
    const net_settings *settings = s->source->settings;
    insets crop[AXES];
    draw_crop(crop, &s->random, s->source->detector);
    if (settings->letter_box) pad_to_aspect(crop, im, s->size);
    keep_a_pixel(crop, im);
    bool mirrored = settings->flip && toss(&s->random);
    if (mirrored) crop[ACROSS] = (insets){crop[ACROSS].end, crop[ACROSS].start};

    bool cornered = s->mosaic && toss(&s->random);
    for (int axis = 0; axis < AXES; axis++) {
        bool after_cut = (tile >> axis) & 1;
        float both = crop[axis].start + crop[axis].end;
        if (cornered) crop[axis] = after_cut ? (insets){.start = both} : (insets){.end = both};
        at[axis] = s->mosaic ? place_in_mosaic(crop[axis], s->size[axis], s->cut[axis], after_cut,
                                               settings->mosaic_bound)
                             : place(crop[axis], s->size[axis]);
    }
    at[ACROSS].mirrored = mirrored;
}

/* Pixel centres are at halves, in the source and in the input. */
static sample_axis axis_of(placement p, int source_size, int size)
{
    float first = clamp(ceilf(p.origin - 0.5f), 0, (float)size);
    float end = clamp(ceilf(p.origin + p.length - 0.5f), 0, (float)size);
    float step = (float)source_size / p.length, start = (first + 0.5f - p.origin) * step - 0.5f;
    if (p.mirrored)
        return (sample_axis){(int)first, (int)end, (float)source_size - 1 - start, -step};
    return (sample_axis){(int)first, (int)end, start, step};
}

/* Moves one axis of a box. Returns whether a pixel of it is left. */
static bool move_span(float *centre, float *extent, placement p, int size)
{
    float middle = p.mirrored ? 1 - *centre : *centre;
    float low = clamp(p.origin + p.length * clamp(middle - *extent / 2, 0, 1), p.low, p.high);
    float high = clamp(p.origin + p.length * clamp(middle + *extent / 2, 0, 1), p.low, p.high);
    *centre = (low + high) / (float)(2 * size);
    *extent = (high - low) / (float)size;
    return high - low >= 1;
}

/* Keeps the row a shuffled, even choice of all the boxes offered so far. */
static void offer_box(sample_draft *s, labelled_box offered)
{
    int count = s->boxes_offered++, slot = random_below(&s->random, count + 1);
    if (count < s->max_boxes) s->truth[count] = s->truth[slot];
    if (slot < s->max_boxes) s->truth[slot] = offered;
}

static void move_boxes(sample_draft *s, const dataset_item *item, const placement at[AXES])
{
    for (int i = 0; i < item->box_count; i++) {
        labelled_box moved = item->boxes[i];
        box *b = &moved.bounds;
        if (move_span(&b->x, &b->w, at[ACROSS], s->size[ACROSS]) &&
            move_span(&b->y, &b->h, at[DOWN], s->size[DOWN]))
            offer_box(s, moved);
    }
}

colour_change batch_draw_colour(random_stream *r, const net_settings *settings)
{
    colour_change change = {.hue = random_between(r, -settings->hue, settings->hue)};
    change.saturation = random_scale(r, settings->saturation);
    change.exposure = random_scale(r, settings->exposure);
    return change;
}

static void draw_tile(sample_tile *tile, placement at[AXES], sample_draft *s, int position,
                      int index)
{
    const image_summary *im = image_cache_summary(s->source->images, index);
    draw_placements(at, s, im, position);
    *tile = (sample_tile){
        .width = im->width,
        .height = im->height,
        .x = axis_of(at[ACROSS], im->width, s->size[ACROSS]),
        .y = axis_of(at[DOWN], im->height, s->size[DOWN]),
    };
    memcpy(tile->fill, im->mean, sizeof tile->fill);
    tile->colour = batch_draw_colour(&s->random, s->source->settings);
}

/* With a row to spare at each end, as a device may round a position differently. */
static row_span rows_read(const sample_tile *tile, int first, int end)
{
    int top = sample_locate(tile->y, tile->height, first).before;
    int bottom = sample_locate(tile->y, tile->height, MAX(first, end - 1)).after;
    return (row_span){MAX(0, top - 1), MIN(tile->height, bottom + 2)};
}

/* A blur over everything is no wider than this, so that it wipes out no object. */
static int widest_blur(const sample_draft *s)
{
    float side = (float)MIN(s->size[ACROSS], s->size[DOWN]);
    for (int i = 0; i < MIN(s->boxes_offered, s->max_boxes); i++) {
        box b = s->truth[i].bounds;
        side = fminf(side, fminf(b.w * (float)s->size[ACROSS], b.h * (float)s->size[DOWN]));
    }
    return (int)(side / 8);
}

static void draw_blur_and_noise(sample_effects *effects, const sample_draft *s)
{
    enum { BLUR_NOTHING, BLUR_BACKGROUND, BLUR_ALL, BLUR_KINDS };
    enum { BACKGROUND_RADIUS = 8, MOST_NOISE = 127 };
    const net_settings *settings = s->source->settings;
    random_stream r = random_start(~s->random.key, 0);
    int kind = settings->blur ? random_below(&r, BLUR_KINDS) : BLUR_NOTHING;
    effects->sharp_boxes = kind == BLUR_BACKGROUND || (kind == BLUR_ALL && settings->blur == 1);
    if (kind != BLUR_NOTHING)
        effects->blur_radius =
            effects->sharp_boxes ? BACKGROUND_RADIUS : MIN(settings->blur, widest_blur(s)) / 2;
    if (toss(&r)) effects->noise = (float)MIN(settings->gaussian_noise, MOST_NOISE) / 255;
    effects->noise_key = random_mix(r.key, r.position);
}

/* Fills all but the tiles' pixels, and returns how many images the sample needs. The boxes come
 * last, so that they cannot change the numbers that the pixels get. */
static int draw_sample(sample *out, int *indices, row_span *rows, sample_draft *s)
{
    const dataset *set = s->source->set;
    s->mosaic = s->source->settings->mosaic && toss(&s->random);
    bool blended = s->source->settings->mixup && toss(&s->random);
    int tiles = s->mosaic ? SAMPLE_TILES : 1 + blended;
    for (int i = 0; i < tiles; i++) indices[i] = random_below(&s->random, set->count);
    for (int axis = 0; axis < AXES; axis++) {
        float share = s->mosaic ? random_between(&s->random, 0.2f, 0.8f) : 1;
        s->cut[axis] = (int)(share * (float)s->size[axis]);
    }
    *out = (sample){.cut_x = s->cut[ACROSS], .cut_y = s->cut[DOWN]};
    if (blended)
        out->effects.overlay = (sample_overlay){0, 0, s->size[ACROSS], s->size[DOWN], 0.5f};
    placement at[SAMPLE_TILES][AXES];
    for (int i = 0; i < tiles; i++) {
        draw_tile(&out->tiles[i], at[i], s, i, indices[i]);
        rows[i] = i < 2 ? rows_read(&out->tiles[i], 0, out->cut_y)
                        : rows_read(&out->tiles[i], out->cut_y, s->size[DOWN]);
    }

    for (int i = 0; i < tiles; i++) move_boxes(s, &set->items[indices[i]], at[i]);
    if (s->boxes_offered < s->max_boxes) s->truth[s->boxes_offered] = (labelled_box){0};
    draw_blur_and_noise(&out->effects, s);
    return tiles;
}

int batch_max_boxes(const batch_source *source)
{
    int most = MAX(1, dataset_most_boxes(source->set)), limit = source->detector->max_boxes;
    if (source->settings->mosaic) most *= SAMPLE_TILES;
    if (source->settings->mixup) most *= 2;
    return limit > 0 ? MIN(most, limit) : most;
}

bool batch_draw(sample *samples, labelled_box *truth, int max_boxes, const batch_source *source,
                int64_t step, int width, int height, error *err)
{
    rank_share own = batch_share(source);
    int batch = own.count, picked = 0;
    size_t most = (size_t)batch * SAMPLE_TILES;
    arena scratch = {0};
    int *indices = ARENA_NEW(&scratch, int, most, err);
    row_span *rows = ARENA_NEW(&scratch, row_span, most, err);
    image *images = ARENA_NEW(&scratch, image, most, err);
    bool ready = indices && rows && images;

    uint64_t key = random_mix(random_mix(source->seed, RANDOM_SAMPLES), (uint64_t)step);
    for (int i = 0; ready && i < batch; i++) {
        sample_draft s = {.source = source, .size = {width, height}, .max_boxes = max_boxes};
        s.random = random_start(key, (uint64_t)own.first + (uint64_t)i);
        s.truth = truth + (size_t)i * (size_t)max_boxes;
        picked += draw_sample(&samples[i], indices + picked, rows + picked, &s);
    }
    ready = ready && image_cache_fetch_rows(source->images, images, indices, rows, picked, err);
    for (int i = 0; ready && i < batch; i++)
        for (int t = 0; t < SAMPLE_TILES && samples[i].tiles[t].width; t++)
            samples[i].tiles[t].pixels = images++->pixels;
    arena_free(&scratch);
    return ready;
}
