/* Takes a command's inputs through decoding, the network and output, all at the same time. */
#pragma once

#include "cli/inputs.h"
#include "data/stage.h"
#include "tasks/model.h"

typedef struct {
    int batch; /* 0 to choose one */
    bool turbo;
} pipeline_options;

#define PIPELINE_FLAGS(owner)                                                                      \
    FLAG_INT("--batch", owner, pipeline.batch, FLAG_RANGE(1, MODEL_MOST_IMAGES),                   \
             .help = "images in one run of the network (default: by their count and the device)"), \
        FLAG_SWITCH("--turbo", owner, pipeline.turbo,                                              \
                    .help = "read JPEG faster, with libjpeg-turbo, whose pixels differ slightly")

/* An image, or one frame of a video. */
typedef struct {
    const char *path;
    int64_t id;      /* counts the frames of all inputs, from 1 */
    int video_frame; /* from 1, or 0 for an image */
    bool is_sound;   /* it was read, and is no mere mark of a video's end */
    image image;
    arena memory; /* lasts as long as the frame */
    void *result; /* the command's own */
    error err;    /* a fault of this frame alone: it is reported, and the rest go on */
} frame;

/* Steps that fail end the run. */
typedef struct {
    void *context;
    /* On the caller's thread, in order, for the sound frames. */
    bool (*run)(void *context, frame *const *frames, int count, error *err);
    /* Then on any thread, for each of those. May be NULL. */
    void (*prepare)(void *context, frame *f);
    /* Then on the caller's thread, in order, for every frame. A video's last is never sound. */
    bool (*deliver)(void *context, frame *f, error *err);

    device *device;
    int batch;
    int channels;       /* 0 if the inputs are not images, and run() reads them itself */
    const turbo *turbo; /* may be NULL */
    bool prints;        /* lines for people go to standard output, and so do prompts */
    double time_limit;  /* in seconds, after which no more is read; 0 for none */
} pipeline_job;

typedef struct {
    int64_t frames, failures; /* the first counts the sound ones */
    double seconds;
} pipeline_totals;

bool pipeline_run(pipeline_totals *totals, const input_list *inputs, const pipeline_job *job,
                  error *err);

/* The batch depends on the inputs' count alone, and never on when they arrive. */
int pipeline_choose_batch(pipeline_options options, const input_list *inputs, const net *n);

/* image_stage_put() for the frames' images. */
bool pipeline_stage(image_stage *stage, image *on_device, frame *const *frames, int count,
                    error *err);

/* "PATH: Predicted in ...", as Darknet has it. */
void pipeline_print_heading(FILE *to, const frame *f, double seconds);

/* The count and the speed, on standard error, if there were several frames. */
void pipeline_report(const pipeline_totals *totals);
