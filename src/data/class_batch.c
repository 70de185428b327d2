/* A classifier's training batch: turned and zoomed crops, mixed in pairs or fours. */
#include "data/batch.h"

#include "data/array.h"

typedef enum { MIX_NONE, MIX_BLEND, MIX_CUT, MIX_MOSAIC } mix_kind;

/* One sample, while it is drawn. */
typedef struct {
    random_stream random;
    mix_kind mix;
    int tiles;
} class_draft;

static mix_kind draw_mix(random_stream *r, const net_settings *s)
{
    if (random_below(r, 2)) return MIX_NONE;
    if (s->cutmix && s->mosaic) return random_below(r, 2) ? MIX_CUT : MIX_MOSAIC;
    return s->cutmix ? MIX_CUT : s->mosaic ? MIX_MOSAIC : s->mixup ? MIX_BLEND : MIX_NONE;
}

/* Of a crop, in the source's pixels: where its centre is, and how far apart its pixels are. */
typedef struct {
    float offset, step;
} crop_axis;

/* The crop is a square of `side` pixels, each `step` of the source, stretched to `size`. */
static crop_axis draw_axis(random_stream *r, int source, float step, int side, int size)
{
    float room = fmaxf(0, ((float)source - step * (float)side) / 2);
    float stretch = (float)(side - 1) / (float)MAX(size - 1, 1);
    return (crop_axis){random_between(r, -room, room), step * stretch};
}

static void draw_tile(sample *out, int index, random_stream *r, const net_settings *s,
                      const image *im, int width, int height)
{
    const float degree = 3.14159265f / 180;
    int least = MIN(s->min_crop, s->max_crop), most = MAX(s->min_crop, s->max_crop);
    float aspect = s->aspect > 0 ? random_scale(r, s->aspect) : 1;
    float shorter_side = (float)(least + random_below(r, most - least + 1));
    float step = fminf((float)im->height, (float)im->width * aspect) / shorter_side;
    float angle = degree * random_between(r, -s->angle, s->angle);
    crop_axis x = draw_axis(r, im->width, step * aspect, MAX(width, height), width);
    crop_axis y = draw_axis(r, im->height, step, MAX(width, height), height);
    if (s->flip && random_below(r, 2)) x.step = -x.step;

    float cosine = cosf(angle), sine = sinf(angle);
    float left = x.offset - x.step * (float)(width - 1) / 2;
    float top = y.offset - y.step * (float)(height - 1) / 2;
    out->tiles[index] = (sample_tile){
        .pixels = im->pixels,
        .width = im->width,
        .height = im->height,
        .x = {0, width, (float)(im->width - 1) / 2 + cosine * left - sine * top, cosine * x.step},
        .y = {0, height, (float)(im->height - 1) / 2 + sine * left + cosine * top, cosine * y.step},
        .colour = batch_draw_colour(r, s),
    };
    out->effects.leans[index] = (sample_lean){-sine * y.step, sine * x.step};
}

static sample_overlay draw_patch(random_stream *r, int width, int height)
{
    int w = (int)(random_between(r, 0.3f, 0.8f) * (float)width);
    int h = (int)(random_between(r, 0.3f, 0.8f) * (float)height);
    int left = random_below(r, width - w + 1), top = random_below(r, height - h + 1);
    return (sample_overlay){left, top, left + w, top + h, .share = 1};
}

static void draw_layout(sample *out, class_draft *d, const net_settings *s, int width, int height)
{
    enum { USUAL_BLUR = 15, ONE_IN_BLURRED = 4 };
    random_stream *r = &d->random;
    *out = (sample){.cut_x = width, .cut_y = height};
    if (d->mix == MIX_BLEND) out->effects.overlay = (sample_overlay){0, 0, width, height, 0.5f};
    if (d->mix == MIX_CUT) out->effects.overlay = draw_patch(r, width, height);
    if (d->mix == MIX_MOSAIC) {
        out->cut_x = (int)(random_between(r, 0.2f, 0.8f) * (float)width);
        out->cut_y = (int)(random_between(r, 0.2f, 0.8f) * (float)height);
    }
    if (random_below(r, ONE_IN_BLURRED) == 0)
        out->effects.blur_radius = (s->blur == 1 ? USUAL_BLUR : s->blur) / 2;
}

/* How much of the picture a tile makes up. */
static float tile_share(const sample *s, int index, int width, int height)
{
    sample_overlay o = s->effects.overlay;
    float across = (float)(index & 1 ? width - s->cut_x : s->cut_x);
    float down = (float)(index & 2 ? height - s->cut_y : s->cut_y);
    float overlaid = o.share * (float)(o.right - o.left) * (float)(o.bottom - o.top);
    float area = across * down + (index == 0 ? -overlaid : index == 1 ? overlaid : 0);
    return area / ((float)width * (float)height);
}

static uint64_t step_key(const batch_source *source, int64_t step)
{
    return random_mix(random_mix(source->seed, RANDOM_SAMPLES), (uint64_t)step);
}

static int draw_indices(int *indices, class_draft *drafts, const batch_source *source, int64_t step)
{
    uint64_t key = step_key(source, step);
    rank_share own = batch_share(source);
    int picked = 0;
    for (int i = 0; i < own.count; i++) {
        class_draft *d = &drafts[i];
        d->random = random_start(key, (uint64_t)own.first + (uint64_t)i);
        d->mix = draw_mix(&d->random, source->settings);
        d->tiles = d->mix == MIX_NONE ? 1 : d->mix == MIX_MOSAIC ? SAMPLE_TILES : 2;
        for (int t = 0; t < d->tiles; t++)
            indices[picked++] = random_below(&d->random, source->set->count);
    }
    return picked;
}

/* Gives every class its share of label smoothing, and returns what is left for the true ones. */
static float smooth_row(float *row, int classes, const net_settings *s)
{
    float others = s->label_smooth_eps / (float)MAX(classes - 1, 1);
    for (int c = 0; c < classes; c++) row[c] = others;
    return 1 - others * (float)classes;
}

bool batch_draw_classes(sample *samples, class_rows truth, const batch_source *source, int64_t step,
                        int width, int height, error *err)
{
    const net_settings *s = source->settings;
    int batch = batch_share(source).count;
    arena scratch = {0};
    class_draft *drafts = ARENA_NEW(&scratch, class_draft, batch, err);
    int *indices = ARENA_NEW(&scratch, int, (size_t)batch *SAMPLE_TILES, err);
    image *images = ARENA_NEW(&scratch, image, (size_t)batch * SAMPLE_TILES, err);
    bool ready = drafts && indices && images &&
                 image_cache_fetch(source->images, images, indices,
                                   draw_indices(indices, drafts, source, step), err);

    for (int i = 0, next = 0; ready && i < batch; i++) {
        float *row = truth.values + (size_t)i * (size_t)truth.stride;
        float own = smooth_row(row, truth.classes, s);
        draw_layout(&samples[i], &drafts[i], s, width, height);
        for (int t = 0; t < drafts[i].tiles; t++, next++) {
            draw_tile(&samples[i], t, &drafts[i].random, s, &images[next], width, height);
            row[source->set->items[indices[next]].class_id] +=
                own * tile_share(&samples[i], t, width, height);
        }
    }
    arena_free(&scratch);
    return ready;
}

bool batch_draw_arrays(float *inputs, class_rows truth, const batch_source *source, int64_t step,
                       error *err)
{
    const net_settings *s = source->settings;
    random_stream random = random_start(step_key(source, step), 0);
    rank_share share = batch_share(source);
    random.position = (uint64_t)share.first;
    for (size_t i = 0; i < (size_t)share.count; i++) {
        const dataset_item *item = &source->set->items[random_below(&random, source->set->count)];
        if (!array_read(inputs + i * array_floats(s), item->path, s, err)) return false;
        float *row = truth.values + i * (size_t)truth.stride,
              own = smooth_row(row, truth.classes, s);
        row[item->class_id] += own;
    }
    return true;
}
