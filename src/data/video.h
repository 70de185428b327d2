/* Video files, read and written through the ffmpeg program. It is handed open files and never their
 * names, so no name can be taken for an option, a protocol or a pattern. */
#pragma once

#include "data/image.h"

/* By its extension. */
bool path_is_video(const char *path);

typedef struct video video;

/* `channels` is the network's. The paths of a video must outlive it. */
video *video_open(const char *path, int channels, error *err);

/* Gives every frame once, upright. False after the last, or at a fault that video_finish() tells.
 */
bool video_read(video *v, image *im);

/* A video of frames as large as `first`, at the rate of the video `like`. Its extension chooses the
 * container. Nothing is at `path` until it is finished. */
video *video_create(const char *path, const image *first, const char *like, error *err);

/* False at a fault that video_finish() tells. */
bool video_write(video *v, const image *im);

/* Waits for ffmpeg, fails if it found fault, and closes the video either way. */
bool video_finish(video *v, error *err);

/* Gives up part of the way. Takes NULL. */
void video_abandon(video *v);
