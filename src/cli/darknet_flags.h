/* Flags that all of Darknet's `detector` commands accept, and that change no result. */
#pragma once

#include "cli/flags.h"

#define DARKNET_STREAM_FLAG(spelling)                                                              \
    FLAG_REFUSED(spelling, "leave it out, with its value; results go to files and standard "       \
                           "output")

#define DARKNET_IDLE_FLAGS                                                                         \
    FLAG_IGNORED("-dont_show", NULL), FLAG_IGNORED("-hier", "X"),                                  \
        DARKNET_STREAM_FLAG("-mjpeg_port"), DARKNET_STREAM_FLAG("-json_port"),                     \
        DARKNET_STREAM_FLAG("-http_post_host"),                                                    \
        FLAG_REFUSED("-benchmark_layers", "time the layers with darknet bench")

/* Those of other `detector` commands that `valid` and `recall` accept and do not use. */
#define DARKNET_UNUSED_TEST_FLAGS                                                                  \
    FLAG_IGNORED("-thresh", "X"), FLAG_IGNORED("-iou_thresh", "X"), FLAG_IGNORED("-gpus", "N"),    \
        FLAG_IGNORED("-ext_output", NULL), FLAG_IGNORED("-letter_box", NULL)
