/* libdarknet: running a trained detector from C or C++.
 *
 *     darknet_error error;
 *     darknet_detector *d = darknet_open("net.cfg", "net.weights", NULL, &error);
 *     darknet_detections found;
 *     if (d && darknet_detect_file(d, "dog.jpg", 0.25f, &found, &error))
 *         for (int i = 0; i < found.count; i++) puts(found.items[i].name);
 *     else
 *         puts(error.message);
 *     darknet_close(d);
 *
 * These functions never print or exit, and share no state. One thread may use a detector at a
 * time; different detectors are independent.
 *
 * The shared library also has the functions that wrappers of the original Darknet declare for
 * themselves: see docs/library.md. */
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

/* A call that fails returns false or NULL, and fills this in unless it is given NULL for it. */
typedef struct {
    char message[4096]; /* "file:line: cause\n  fix: what to do" */
} darknet_error;

/* Zero is the default for every field. */
typedef struct {
    const char *device;    /* "cpu", "gpu" or "gpu:N"; by default the first GPU, or else the CPU */
    const char *precision; /* "fp32", "fp16" or "bf16"; by default fp16 on a GPU */
    const char *names;     /* a file of class names; by default they are "class 0" and so on */
    /* Hears of faults that were repaired, such as a move to fp32 when fp16 overflows. */
    void (*warn)(void *context, const char *message);
    void *warn_context;
} darknet_options;

typedef struct {
    float left, top, width, height; /* in pixels of the upright image, which it may overhang */
    float score;                    /* from 0 to 1 */
    int class_id;
    const char *name; /* lasts as long as the detector */
} darknet_detection;

/* By falling score. A box may be there once for each of several classes. The items last until the
 * detector's next call. */
typedef struct {
    const darknet_detection *items;
    int count;
} darknet_detections;

typedef struct darknet_detector darknet_detector;

/* `options` may be NULL. */
DARKNET_API darknet_detector *darknet_open(const char *cfg_path, const char *weights_path,
                                           const darknet_options *options, darknet_error *failure);

/* Takes NULL. */
DARKNET_API void darknet_close(darknet_detector *d);

/* Finds the boxes that score above `threshold`, from 0 to 1, as `darknet detect` does. */
DARKNET_API bool darknet_detect_file(darknet_detector *d, const char *path, float threshold,
                                     darknet_detections *found, darknet_error *failure);

/* An image in memory: a byte each of R, G and B for every pixel. */
typedef struct {
    const uint8_t *rgb;
    int width, height;
    size_t row_bytes; /* from one row to the next; 0 means 3 * width */
} darknet_pixels;

DARKNET_API bool darknet_detect_pixels(darknet_detector *d, const darknet_pixels *pixels,
                                       float threshold, darknet_detections *found,
                                       darknet_error *failure);

#ifdef __cplusplus
}
#endif

#endif
