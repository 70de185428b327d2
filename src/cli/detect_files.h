/* The files that `detect` writes for each input: pictures, drawn videos, label files and crops. */
#pragma once

#include "base/tally.h"
#include "cli/detect_options.h"
#include "cli/output_names.h"
#include "data/video.h"

typedef struct {
    const detect_options *options;
    const char *const *names;

    /* The rest starts zeroed. */
    turbo *turbo; /* NULL unless it is installed, and asked for or of use in drawing */
    const input_list *inputs;
    output_names taken;
    const char *folder; /* of the pictures, or NULL for the one name `predictions` */
    const char *drawn;  /* where to tell the user to look, once there is something */
    video *video;       /* that is being written */
    tally kept_labels;
} detect_files;

/* One frame's. It starts zeroed, and the paths of what is not wanted stay NULL. */
typedef struct {
    const char *picture, *video, *labels, **crops;
    bool in_turn; /* an earlier frame has one of its names, so it is written when it is delivered */
    bool is_drawn, kept_labels;
} frame_files;

bool detect_files_open(detect_files *files, const input_list *inputs, error *err);

/* The three steps of a pipeline. The boxes are ordered by box for the last two. `ff` is NULL for a
 * frame that is not sound. */
bool detect_files_plan(detect_files *files, frame_files *ff, frame *f, detection_list found,
                       error *err);
void detect_files_prepare(const detect_files *files, frame_files *ff, frame *f,
                          detection_list found);
bool detect_files_deliver(detect_files *files, frame_files *ff, frame *f, detection_list found,
                          error *err);

void detect_files_close(detect_files *files);

/* The input's name without its extension, but with a video's frame. It is in the frame's memory. */
const char *detect_frame_name(frame *f, error *err);
