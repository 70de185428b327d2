/* Finding objects in images: resizing, the network, decoding and suppression, all on the device. */
#pragma once

#include "data/image.h"
#include "net/net.h"

#include <string.h>

typedef struct detector detector;

typedef struct {
    dtype type;
    int batch; /* the most images in one run */
    bool letter_box;
    bool plain_iou;     /* suppress by IoU, whatever `nms_kind` says */
    bool darknet_order; /* allows detector_order_as_darknet() */
    bool second_rule;   /* it is then run by detector_run_twice() alone */
} detector_request;

/* Fails unless the network has a detection head. */
bool detector_check(const net *n, error *err);

/* `n` is loaded, and must outlive the detector. */
detector *detector_open(net *n, const detector_request *request, error *err);
void detector_close(detector *d); /* takes NULL */

/* The same, but halves the request's batch until memory holds it. */
detector *detector_open_to_fit(net *n, detector_request *request, error *err);

typedef struct {
    float threshold; /* that a score must exceed */
    float overlap;   /* by more than which a box suppresses a weaker one of its class */
    bool in_pixels;  /* measure the boxes so, in suppression too */
} detect_limits;

/* What Darknet's commands suppress at. */
#define DETECT_OVERLAP 0.45f

/* Those of `detector valid`, with which COCO's metrics are published. */
#define DETECT_LIMITS_FOR_COCO ((detect_limits){0.001f, 0.6f, .in_pixels = true})

/* By class, then by falling score. Boxes are fractions of the image, and may overhang it. */
typedef struct {
    detection *items;
    int count;
} detection_list;

/* Fills a list for each image. The lists are the caller's to reorder, and last until the next run.
 * If the network overflows fp16, the detector warns, runs it again in fp32, and stays in that. */
bool detector_run(detector *d, detection_list *found, const image *on_device, int count,
                  detect_limits limits, error *err);

/* The same by two limits, with one pass of the network. The second's lists follow the first's. */
bool detector_run_twice(detector *d, detection_list *found, const image *on_device, int count,
                        const detect_limits limits[2], error *err);

/* The same for `count` parts of one image, each of which is measured as if it were an image. */
bool detector_run_parts(detector *d, detection_list *found, const image *on_device,
                        const image_region *parts, int count, detect_limits limits, error *err);

/* The same for one image in the host's memory. */
bool detector_run_one(detector *d, detection_list *found, const image *im, detect_limits limits,
                      error *err);

/* Puts the list of one of the last run's images in the order that Darknet's suppression leaves. */
bool detector_order_as_darknet(detector *d, detection_list list, int image_index, error *err);

/* That order, for two boxes' scores before suppression. Darknet sorts its array by each class in
 * turn, stably, so the last class decides first. Returns 0 if the boxes keep their places. */
static inline int detection_compare_scores(const float *a, const float *b, int classes)
{
    for (int c = classes - 1; c >= 0; c--)
        if (a[c] != b[c]) return a[c] > b[c] ? -1 : 1;
    return 0;
}

/* What lies within an image of this size, of a box in fractions of it. */
static inline pixel_box box_in_pixels(box b, int width, int height)
{
    double left = fmin(fmax(b.x - b.w / 2.0, 0), 1), right = fmin(fmax(b.x + b.w / 2.0, 0), 1);
    double top = fmin(fmax(b.y - b.h / 2.0, 0), 1), bottom = fmin(fmax(b.y + b.h / 2.0, 0), 1);
    return (pixel_box){left * width, top * height, (right - left) * width, (bottom - top) * height};
}

/* Darknet leaves the classes with such names out of what it prints. */
static inline bool detection_is_hidden(const char *class_name)
{
    return strncmp(class_name, "dont_show", strlen("dont_show")) == 0;
}

/* Sorts by left edge. The classes of one box come together, the best first and the rest by id. */
void detections_order_by_box(detection_list list);

/* In such an order, whether item i is the first of its box. */
static inline bool detection_starts_box(detection_list list, int i)
{
    return i == 0 || list.items[i].slot != list.items[i - 1].slot;
}

/* The feeds and the result of the ops that detect_extend adds. The caller sets the flags. */
typedef struct {
    bool plain_iou, keeps_slots;
    tensor slots;    /* the slot records, which outlast a run if they are kept */
    tensor decode;   /* a decode_request for each image */
    tensor suppress; /* one suppress_request */
    tensor reports;  /* a suppress_report for each image */
} detect_ports;

/* For plan_request.extend, with a detect_ports as its context. */
bool detect_extend(graph *g, void *ports);
