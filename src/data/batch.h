/* Drawing a training batch. The host picks the images, draws a few numbers for each and moves its
 * boxes; OP_SAMPLE or OP_SAMPLE_PAIR does the pixel work. */
#pragma once

#include "base/random.h"
#include "data/cache.h"
#include "graph/op_sample.h"
#include "layers/layer.h"
#include "layers/net_section.h"

typedef struct {
    const dataset *set;
    image_cache *images;
    const net_settings *settings;    /* the batch, and most of the augmentation */
    const detector_traits *detector; /* jitter, resize and max */
    uint64_t seed;
    const rank_group *ranks; /* that share the batch, or NULL */
} batch_source;

/* The samples that this rank draws. They are the same however many ranks there are. */
static inline rank_share batch_share(const batch_source *source)
{
    const net_settings *s = source->settings;
    return ranks_share_groups(source->ranks, s->batch, s->subdivisions);
}

/* The length of a row of truth, for plan_request.max_boxes. It needs no `images`. */
int batch_max_boxes(const batch_source *source);

/* Fills the samples of batch_share(), and as many rows of `max_boxes` boxes. They depend on the
 * seed, the step and the input's size alone. */
bool batch_draw(sample *samples, labelled_box *truth, int max_boxes, const batch_source *source,
                int64_t step, int width, int height, error *err);

/* A row of `stride` floats for each sample, which starts with a probability for each class. */
typedef struct {
    float *values;
    int classes, stride;
} class_rows;

/* The same for a classifier's set. */
bool batch_draw_classes(sample *samples, class_rows truth, const batch_source *source, int64_t step,
                        int width, int height, error *err);

/* The same for a set of arrays, which are read as they are. It needs no `images`. */
bool batch_draw_arrays(float *inputs, class_rows truth, const batch_source *source, int64_t step,
                       error *err);

/* The same for a set of pairs.h: crops of the frames, at their own scale but for `resize`. */
bool batch_draw_pairs(sample_pair *pairs, const batch_source *source, int64_t step, int width,
                      int height, error *err);

colour_change batch_draw_colour(random_stream *r, const net_settings *settings);
