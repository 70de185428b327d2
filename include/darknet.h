/* libdarknet: detecting, classifying, optical flow and training, from C or C++.
 *
 *     darknet_error error;
 *     darknet_model *m = darknet_open("net.cfg", "net.weights", NULL, &error);
 *     darknet_detections found;
 *     if (m && darknet_detect_file(m, "dog.jpg", 0.25f, &found, &error))
 *         for (int i = 0; i < found.count; i++) puts(found.items[i].name);
 *     else
 *         puts(error.message);
 *     darknet_close(m);
 *
 * These functions never print or exit, and share no state. One thread may use a model at a time;
 * different models, and trainings, are independent.
 *
 * The library also has the functions that wrappers of the original Darknet declare for themselves:
 * see docs/library.md. */
#ifndef DARKNET_H
#define DARKNET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define DARKNET_VERSION "1.0.0"
#define DARKNET_API __attribute__((visibility("default")))

/* That of the library that is running. */
DARKNET_API const char *darknet_version(void);

/* A call that fails returns false or NULL, and fills this in unless it is given NULL for it. */
typedef struct {
    char message[4096]; /* "file:line: cause\n  fix: what to do" */
} darknet_error;

/* Loading */

/* Zero is the default for every field. */
typedef struct {
    const char *device;    /* "cpu", "gpu" or "gpu:N"; by default the first GPU, or else the CPU */
    const char *precision; /* "fp32", "fp16" or "bf16"; on a GPU fp16 runs and bf16 trains */
    const char *names;     /* a file of class names; by default they are "class 0" and so on */
    /* Hears of faults that were repaired, such as a move to fp32 when fp16 overflows. */
    void (*warn)(void *context, const char *message);
    void *warn_context;
} darknet_options;

typedef struct darknet_detector darknet_model, darknet_detector;

/* Loads a detector, a classifier or a flow network. `options` may be NULL. */
DARKNET_API darknet_model *darknet_open(const char *cfg_path, const char *weights_path,
                                        const darknet_options *options, darknet_error *failure);

/* Takes NULL. */
DARKNET_API void darknet_close(darknet_model *m);

typedef enum { DARKNET_DETECTOR = 1, DARKNET_CLASSIFIER, DARKNET_FLOW } darknet_task;

typedef struct {
    darknet_task task;
    int width, height; /* that images are resized to; flow is found at the frames' own size */
    int classes;
    const char *const *names;
    const char *device;
} darknet_info;

/* It lasts as long as the model. */
DARKNET_API const darknet_info *darknet_describe(const darknet_model *m);

/* Running */

typedef enum { DARKNET_RGB, DARKNET_BGR, DARKNET_GREY } darknet_colours;

/* A file, as {.path = "dog.jpg"}, or else pixels of a byte for each channel. */
typedef struct {
    const char *path;
    const uint8_t *pixels; /* the first channel of the top left one */
    int width, height;
    darknet_colours colours;
    /* In bytes, and of either sign. Each is by default that of dense rows of dense pixels, so RGBA
     * needs only pixel_step = 4, and OpenCV's images only DARKNET_BGR and row_step. */
    ptrdiff_t row_step, pixel_step, channel_step;
} darknet_image;

typedef struct {
    float left, top, width, height; /* in pixels of the upright image, which it may overhang */
    float score;                    /* from 0 to 1 */
    int class_id;
    const char *name; /* lasts as long as the model */
} darknet_detection;

/* By falling score. A box may be there once for each of several classes. The items last until the
 * model's next call. */
typedef struct {
    const darknet_detection *items;
    int count;
} darknet_detections;

/* The overlap at which `darknet detect` lets a box suppress a weaker one of its class. */
#define DARKNET_OVERLAP 0.45f

/* Fills found[i] with the boxes of images[i] that score above `threshold`. It and `overlap` are
 * from 0 to 1. The images may differ in size; they are read on all cores, and run in batches. */
DARKNET_API bool darknet_detect(darknet_model *m, const darknet_image *images, int count,
                                float threshold, float overlap, darknet_detections *found,
                                darknet_error *failure);

/* The same for one file, at DARKNET_OVERLAP. */
DARKNET_API bool darknet_detect_file(darknet_model *m, const char *path, float threshold,
                                     darknet_detections *found, darknet_error *failure);

typedef struct {
    const uint8_t *rgb;
    int width, height;
    size_t row_bytes; /* from one row to the next; 0 means 3 * width */
} darknet_pixels;

/* The same for one image of R, G and B. */
DARKNET_API bool darknet_detect_pixels(darknet_model *m, const darknet_pixels *pixels,
                                       float threshold, darknet_detections *found,
                                       darknet_error *failure);

/* Fills `probabilities` with a row of darknet_info.classes for each image's central crop. */
DARKNET_API bool darknet_classify(darknet_model *m, const darknet_image *images, int count,
                                  float *probabilities, darknet_error *failure);

typedef struct {
    const float *vectors; /* [height][width][x, y], in pixels; they last until the next call */
    int width, height;
} darknet_flow_field;

/* Finds where each pixel of frames[0] is in frames[1], which has the same size. */
DARKNET_API bool darknet_flow(darknet_model *m, const darknet_image frames[2],
                              darknet_flow_field *found, darknet_error *failure);

/* Training */

typedef struct {
    int64_t step, steps; /* done so far, and in all */
    double loss;         /* a moving average */
    char metric[32];     /* such as "mAP50"; empty until the first validation */
    double score;        /* at the latest validation */
    char weights[4096];  /* at the end: the best file, or after a stop the one to go on from */
} darknet_progress;

/* Zero is the default for every field, as it is for the option of `darknet train` of that name. */
typedef struct {
    const char *data;       /* the .data file */
    const char *weights;    /* to start or to go on from */
    const char *backup;     /* the folder for the weights */
    const char *const *set; /* changes to the cfg, such as "batch=32", up to a NULL */
    int steps, seed;
    bool clear;
    /* Called after every step, on the caller's thread. With false, the run saves and returns. */
    bool (*progress)(void *context, const darknet_progress *now);
    void *progress_context;
} darknet_training;

/* Trains as `darknet train` does. All but `cfg_path` may be NULL. A stop is no failure. */
DARKNET_API bool darknet_train(const char *cfg_path, const darknet_training *asked,
                               const darknet_options *options, darknet_progress *result,
                               darknet_error *failure);

#ifdef __cplusplus
}
#endif

#endif
