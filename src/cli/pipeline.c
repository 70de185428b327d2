/* Frames pass through a ring. The caller's thread admits them, runs the network and delivers them;
 * the workers decode them before the network, and prepare their output after it. In the ring,
 *
 *     delivered <= preparing <= run <= decoding <= admitted
 *
 * count the frames that have reached each step. Workers finish out of order, which `busy` shows. */
#include "cli/pipeline.h"

#include "base/clock.h"
#include "base/host.h"
#include "cli/command.h"
#include "data/video.h"

#include <inttypes.h>
#include <malloc.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

/* Past this many bytes of pixels, nothing more is decoded ahead. */
enum { PIXEL_BUDGET = 1 << 30 };

enum { MANY_IMAGES = 1 << 20 };

/* One thread cannot copy pixels to a GPU's staging memory as fast as many decode them. So after the
 * first lap each place has pinned memory, and the worker that decodes an image leaves it there. */
typedef struct {
    frame frame;
    bool busy;
    void *pinned;
    size_t pinned_bytes;
} place;

typedef struct {
    const pipeline_job *job;
    const input_list *inputs;
    pipeline_totals *totals;
    arena memory;
    int inputs_begun;
    int64_t ids;
    video *video; /* that is being read */
    const char *video_path;
    int video_frames;
    double start;
    bool ended, shows_progress;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t has_work, has_result;
    place *ring;
    int size;
    int64_t delivered, preparing, run, decoding, admitted;
    size_t pixel_bytes;
    bool closing;
} pipeline;

static place *place_of(const pipeline *p, int64_t index)
{
    return &p->ring[index % p->size];
}

static bool may_decode(const pipeline *p)
{
    return p->decoding < p->admitted && (p->pixel_bytes < PIXEL_BUDGET || p->decoding == p->run);
}

/* Returns the bytes that it adds. */
static size_t decode(const pipeline_job *job, place *at)
{
    frame *f = &at->frame;
    if (!f->video_frame)
        f->is_sound = !job->channels ||
                      image_read_with(&f->image, f->path, job->channels, job->turbo, &f->err);
    image decoded = f->image;
    if (decoded.pixels && image_bytes(&decoded) <= at->pinned_bytes) {
        f->image.pixels = memcpy(at->pinned, decoded.pixels, image_bytes(&decoded));
        f->image.pinned = true;
        image_free(&decoded);
    }
    return f->video_frame ? 0 : image_bytes(&f->image);
}

static void *work(void *argument)
{
    pipeline *p = argument;
    pthread_mutex_lock(&p->lock);
    while (!p->closing) {
        bool prepares = p->preparing < p->run;
        if (!prepares && !may_decode(p)) {
            pthread_cond_wait(&p->has_work, &p->lock);
            continue;
        }
        place *at = place_of(p, prepares ? p->preparing++ : p->decoding++);
        at->busy = true;
        if (p->preparing < p->run || may_decode(p)) pthread_cond_signal(&p->has_work);
        pthread_mutex_unlock(&p->lock);
        size_t added = prepares ? 0 : decode(p->job, at);
        if (prepares && at->frame.is_sound && p->job->prepare)
            p->job->prepare(p->job->context, &at->frame);
        pthread_mutex_lock(&p->lock);
        p->pixel_bytes += added;
        at->busy = false;
        pthread_cond_signal(&p->has_result);
    }
    pthread_mutex_unlock(&p->lock);
    return NULL;
}

static void admit_video_frame(pipeline *p, frame *f)
{
    f->path = p->video_path;
    f->video_frame = ++p->video_frames;
    double limit = p->job->time_limit;
    if (limit > 0 && clock_seconds() - p->start > limit)
        video_abandon(p->video);
    else if (p->video && !(f->is_sound = video_read(p->video, &f->image)))
        video_finish(p->video, &f->err);
    if (!f->is_sound) p->video = NULL;
    if (f->is_sound || f->video_frame == 1) f->id = ++p->ids;
}

/* Leaves the frame without a path after the last input, and for a blank line. */
static bool admit(pipeline *p, frame *f, error *err)
{
    const name_list *paths = &p->inputs->paths;
    *f = (frame){0};
    if (!p->video) {
        if (p->inputs->live && !input_list_read(&f->path, &p->ended, &p->memory, err)) return false;
        if (!p->inputs->live && !(p->ended = p->inputs_begun == paths->count))
            f->path = paths->items[p->inputs_begun++];
        if (!f->path || !path_is_video(f->path) || !p->job->channels) {
            if (f->path) f->id = ++p->ids;
            return true;
        }
        p->video = video_open(f->path, p->job->channels, &f->err);
        p->video_path = f->path;
        p->video_frames = 0;
    }
    admit_video_frame(p, f);
    return true;
}

static bool run_batch(const pipeline *p, int count, error *err)
{
    frame *sound[MODEL_MOST_IMAGES];
    int kept = 0;
    for (int i = 0; i < count; i++) {
        frame *f = &place_of(p, p->run + i)->frame;
        if (f->is_sound) sound[kept++] = f;
    }
    return kept == 0 || p->job->run(p->job->context, sound, kept, err);
}

/* Wrappers wait for the prompt, and then expect the last input's lines and files to be whole. */
static void prompt(const pipeline *p)
{
    if (p->inputs->asks && p->job->prints) fputs("Enter Image Path: ", stdout);
    if (p->inputs->live) fflush(stdout);
}

static void release(frame *f)
{
    image_free(&f->image);
    arena_free(&f->memory);
}

/* For a later image of this size or a little more, if enough are to come. */
static void pin_place(const pipeline *p, place *at, size_t bytes)
{
    enum { LAPS_TO_PAY = 4, GRAIN = 2 << 20 };
    device *d = p->job->device;
    size_t room = ROUND_UP(bytes, GRAIN);
    bool pays = p->video || p->inputs->paths.count - p->inputs_begun > LAPS_TO_PAY * p->size;
    if (!d->pin || !pays || bytes <= at->pinned_bytes || room > PIXEL_BUDGET / (size_t)p->size)
        return;
    if (at->pinned) d->unpin(d, at->pinned);
    at->pinned = d->pin(d, room);
    at->pinned_bytes = at->pinned ? room : 0;
}

static bool deliver(pipeline *p, frame *f, error *err)
{
    if (f->image.dim)
        error_warn(err, "%s: is nearly black, as it uses under 7%% of its 16-bit range", f->path);
    if (!p->job->deliver(p->job->context, f, err)) return false;
    if (*f->err.message) cli_report(f->err.message);
    p->totals->failures += *f->err.message != '\0';
    p->totals->frames += f->is_sound;
    if (!f->video_frame || !f->is_sound) prompt(p);
    if (p->shows_progress)
        error_progress(err, f->video_frame ? "frames" : "images", (int)f->id,
                       p->inputs->has_video ? 0 : p->inputs->paths.count);
    release(f);
    return true;
}

/* The rest of this file's steps are entered and left with the lock held. */

static bool may_admit(const pipeline *p)
{
    int64_t held = p->admitted - p->delivered;
    if (p->ended || held == 0) return !p->ended;
    return held < p->size && p->pixel_bytes < PIXEL_BUDGET &&
           (p->video || !p->inputs->live || input_list_is_ready());
}

/* For when no frame can be admitted. A short batch costs as much as a whole one, so it runs only if
 * there is nothing else to wait for. */
static int ready_batch(const pipeline *p)
{
    int count = 0;
    while (count < p->job->batch && p->run + count < p->decoding &&
           !place_of(p, p->run + count)->busy)
        count++;
    bool is_all =
        p->run + count == p->decoding && !may_decode(p) && (p->ended || p->delivered == p->run);
    return count == p->job->batch || is_all ? count : 0;
}

static bool take_step(pipeline *p, error *err)
{
    place *oldest = place_of(p, p->delivered), *newest = place_of(p, p->admitted);
    bool sound = true;
    int count = 0;
    if (p->delivered < p->preparing && !oldest->busy) {
        size_t bytes = image_bytes(&oldest->frame.image);
        pthread_mutex_unlock(&p->lock);
        sound = deliver(p, &oldest->frame, err);
        if (sound) pin_place(p, oldest, bytes);
        pthread_mutex_lock(&p->lock);
        p->pixel_bytes -= bytes;
        p->delivered += sound;
    } else if (may_admit(p)) {
        pthread_mutex_unlock(&p->lock);
        sound = admit(p, &newest->frame, err);
        pthread_mutex_lock(&p->lock);
        p->pixel_bytes += image_bytes(&newest->frame.image);
        p->admitted += newest->frame.path != NULL;
    } else if ((count = ready_batch(p)) > 0) {
        pthread_mutex_unlock(&p->lock);
        sound = run_batch(p, count, err);
        pthread_mutex_lock(&p->lock);
        if (sound) p->run += count;
    } else {
        pthread_cond_wait(&p->has_result, &p->lock);
    }
    if (p->preparing < p->run || may_decode(p)) pthread_cond_signal(&p->has_work);
    return sound;
}

static bool run_with_workers(pipeline *p, int count, error *err)
{
    pthread_t *workers = ARENA_NEW(&p->memory, pthread_t, count, err);
    int started = 0;
    while (workers && started < count && pthread_create(&workers[started], NULL, work, p) == 0)
        started++;
    bool sound = started > 0 || error_set(err, "cannot start a thread\n  fix: raise `ulimit -u`");
    pthread_mutex_lock(&p->lock);
    while (sound && (!p->ended || p->delivered < p->admitted)) sound = take_step(p, err);
    p->closing = true;
    pthread_cond_broadcast(&p->has_work);
    pthread_mutex_unlock(&p->lock);
    for (int i = 0; i < started; i++) pthread_join(workers[i], NULL);
    return sound;
}

bool pipeline_run(pipeline_totals *totals, const input_list *inputs, const pipeline_job *job,
                  error *err)
{
    /* Otherwise each image's memory goes back to the system, and is faulted in again. */
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 64 << 20);

    int workers = host_usable_cpus();
    if (!inputs->live && !inputs->has_video) workers = MIN(workers, MAX(inputs->paths.count, 1));
    *totals = (pipeline_totals){0};
    pipeline p = {job,
                  inputs,
                  totals,
                  .start = clock_seconds(),
                  .shows_progress = !job->prints || !isatty(STDOUT_FILENO),
                  .lock = PTHREAD_MUTEX_INITIALIZER,
                  .has_work = PTHREAD_COND_INITIALIZER,
                  .has_result = PTHREAD_COND_INITIALIZER,
                  .size = 2 * (job->batch + workers)};
    p.ring = ARENA_NEW(&p.memory, place, p.size, err);
    prompt(&p);
    bool done = p.ring && run_with_workers(&p, workers, err);
    if (p.shows_progress) error_progress(err, "images", INT_MAX, INT_MAX);
    totals->seconds = clock_seconds() - p.start;
    for (int i = 0; p.ring && i < p.size; i++) {
        release(&p.ring[i].frame);
        if (p.ring[i].pinned) job->device->unpin(job->device, p.ring[i].pinned);
    }
    video_abandon(p.video);
    arena_free(&p.memory);
    return done;
}

int pipeline_choose_batch(pipeline_options options, const input_list *inputs, const net *n)
{
    int count = inputs->has_video ? MANY_IMAGES : MAX(inputs->paths.count, 1);
    return options.batch ? options.batch
                         : model_choose_batch(n, n->settings.width, n->settings.height, count);
}

bool pipeline_stage(image_stage *stage, image *on_device, frame *const *frames, int count,
                    error *err)
{
    for (int i = 0; i < count; i++) on_device[i] = frames[i]->image;
    return image_stage_put(stage, on_device, on_device, count, err);
}

void pipeline_print_heading(FILE *to, const frame *f, double seconds)
{
    cli_print_text(to, f->path);
    if (f->video_frame) fprintf(to, ", frame %d", f->video_frame);
    fprintf(to, ": Predicted in %f milli-seconds.\n", 1000 * seconds);
}

void pipeline_report(const pipeline_totals *totals)
{
    if (totals->frames < 2) return;
    fflush(stdout);
    fprintf(stderr, "%" PRId64 " images in %.2f s, %.1f a second\n", totals->frames,
            totals->seconds, (double)totals->frames / totals->seconds);
}
