#include "data/batch.h"

#include "base/random.h"
#include "data/pairs.h"

enum { ONE_IN_UPSIDE_DOWN = 10, ONE_IN_LIT_APART = 5 };

/* A crop of `size` pixels, each `step` of the source, that lies within it. */
static sample_axis draw_axis(random_stream *r, int source, int size, float step, bool mirrored)
{
    float reach = step * (float)(size - 1), room = fmaxf(0, (float)(source - 1) - reach);
    float start = random_between(r, 0, room);
    if (step == 1) start = roundf(start); /* so that the pixels are not blurred */
    return (sample_axis){0, size, mirrored ? start + reach : start, mirrored ? -step : step};
}

static float largest_step(int source, int size)
{
    return size > 1 && source > 1 ? (float)(source - 1) / (float)(size - 1) : 1;
}

/* Frames that are too small for the crop are enlarged. */
static sample_pair draw_pair(random_stream *r, const batch_source *source, const frame_pair *pair,
                             int width, int height)
{
    const net_settings *settings = source->settings;
    const image *frame = &pair->frames[0];
    float fitting = fminf(largest_step(frame->width, width), largest_step(frame->height, height));
    float step = fminf(fminf(fitting, 1) * random_scale(r, source->detector->resize), fitting);
    bool mirrored = settings->flip && random_below(r, 2) == 0;
    bool upside_down = settings->flip && random_below(r, ONE_IN_UPSIDE_DOWN) == 0;
    sample_axis x = draw_axis(r, frame->width, width, step, mirrored);
    sample_pair out = pair_sample(pair, x, draw_axis(r, frame->height, height, step, upside_down));
    out.frames[0].colour = out.frames[1].colour = batch_draw_colour(r, settings);
    if (random_below(r, ONE_IN_LIT_APART) == 0)
        out.frames[1].colour = batch_draw_colour(r, settings);
    return out;
}

/* The batch has one stream of numbers, so the pairs of earlier ranks are drawn too, and dropped. */
bool batch_draw_pairs(sample_pair *pairs, const batch_source *source, int64_t step, int width,
                      int height, error *err)
{
    int batch = source->settings->batch;
    rank_share own = batch_share(source);
    arena scratch = {0};
    int *indices = ARENA_NEW(&scratch, int, batch, err);
    image *stacks = ARENA_NEW(&scratch, image, own.count, err);
    random_stream r = random_start(random_mix(source->seed, RANDOM_SAMPLES), (uint64_t)step);
    for (int i = 0; indices && i < batch; i++) indices[i] = random_below(&r, source->set->count);
    bool ready = indices && stacks &&
                 image_cache_fetch(source->images, stacks, indices + own.first, own.count, err);
    for (int i = -own.first; ready && i < own.count; i++) {
        frame_pair pair = pair_in_stack(&stacks[MAX(i, 0)]);
        pairs[MAX(i, 0)] = draw_pair(&r, source, &pair, width, height);
    }
    arena_free(&scratch);
    return ready;
}
