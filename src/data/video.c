#include "data/video.h"

#include "base/file.h"
#include "base/input_limits.h"
#include "data/paths.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* Containers only: a playlist would lead ffmpeg to other files. Standard input is opened anew by
 * its name, as a pipe could not seek. */
#define READ_STANDARD_INPUT                                                                        \
    "-v", "error", "-protocol_whitelist", "file", "-format_whitelist",                             \
        "mov,matroska,avi,mpegts,mpeg,mpegvideo,flv,asf,ogg,h264,hevc,m4v,mjpeg,yuv4mpegpipe",     \
        "-i", "file:/dev/stdin"

/* Evenly spaced times keep ffmpeg from dropping or repeating frames. They are far apart, so that
 * the last frame's own duration does not fill a second place. A filter could not set them, as it
 * starts again when the frames change in size. */
#define EVERY_FRAME "-r", "1/1000"

typedef struct {
    const char *extension, *muxer; /* those with no muxer are only read */
} container;

static const container containers[] = {
    {".mp4", "mp4"},   {".m4v", "mp4"}, {".mov", "mov"}, {".mkv", "matroska"}, {".avi", "avi"},
    {".webm", "webm"}, {".mpg", NULL},  {".mpeg", NULL}, {".ts", NULL},        {".mts", NULL},
    {".m2ts", NULL},   {".flv", NULL},  {".wmv", NULL},  {".ogv", NULL},       {".3gp", NULL},
    {".h264", NULL},   {".hevc", NULL}, {".y4m", NULL},  {".mjpeg", NULL},
};

struct video {
    const char *path;
    new_file output; /* with no stream if the video is read */
    pid_t process;
    FILE *stream;    /* to or from the process */
    int complaints;  /* a file that takes its standard error */
    char fault[256]; /* the first, ours or its */
};

static const container *find_container(const char *path)
{
    for (int i = 0; i < COUNT_OF(containers); i++)
        if (strcasecmp(path + path_stem_length(path), containers[i].extension) == 0)
            return &containers[i];
    return NULL;
}

bool path_is_video(const char *path)
{
    return find_container(path) != NULL;
}

/* Returns 0 or an errno. */
static int spawn(video *v, const char *const *words, int input, int output)
{
    posix_spawn_file_actions_t streams;
    posix_spawn_file_actions_init(&streams);
    posix_spawn_file_actions_adddup2(&streams, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&streams, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&streams, v->complaints, STDERR_FILENO);
    int failure = posix_spawnp(&v->process, *words, &streams, NULL, (char *const *)words, environ);
    posix_spawn_file_actions_destroy(&streams);
    if (failure) v->process = 0;
    return failure;
}

/* The program has the file on one side and a socket on the other. Unlike a pipe, a socket can be
 * written without a signal if the program has died. */
static int connect_program(video *v, const char *const *words, int file)
{
    const int buffer_bytes = 4 << 20;
    int ends[2];
    if ((v->complaints = memfd_create("ffmpeg", MFD_CLOEXEC)) < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return errno;
    for (int i = 0; i < 2; i++)
        setsockopt(ends[i], SOL_SOCKET, SO_SNDBUF, &buffer_bytes, sizeof buffer_bytes);
    int failure =
        v->output.stream ? spawn(v, words, ends[1], file) : spawn(v, words, file, ends[1]);
    close(ends[1]);
    if ((v->stream = fdopen(ends[0], "r"))) return failure;
    close(ends[0]);
    return ENOMEM;
}

static video *start(const char *path, bool writes, const char *const *words, error *err)
{
    video *v = malloc(sizeof *v);
    if (!v) {
        error_set(err, "out of memory");
        return NULL;
    }
    *v = (video){.path = path, .complaints = -1};
    int file = !writes                             ? open(path, O_RDONLY | O_CLOEXEC)
               : file_begin(&v->output, path, err) ? fileno(v->output.stream)
                                                   : -1;
    int failure = file < 0 ? errno : connect_program(v, words, file);
    if (file >= 0 && !writes) close(file);
    if (file >= 0 && !failure) return v;
    if (file >= 0)
        error_set(err,
                  "%s: is a video, and %s cannot be run: %s\n"
                  "  fix: install FFmpeg, as with apt install ffmpeg",
                  path, *words, strerror(failure));
    else if (!writes)
        error_set(err, "%s: cannot be read: %s\n  fix: check the path and its permissions", path,
                  strerror(failure));
    video_abandon(v);
    return NULL;
}

video *video_open(const char *path, int channels, error *err)
{
    const char *filters = channels == 1 ? "format=gray" : "null";
    return start(path, false,
                 (const char *const[]){"ffmpeg", "-nostdin", EVERY_FRAME, READ_STANDARD_INPUT,
                                       "-map", "0:V:0", "-vf", filters, "-pix_fmt", "rgba", "-c:v",
                                       "pam", "-f", "image2pipe", "pipe:1", NULL},
                 err);
}

/* Each frame is a PAM file: lines of a name and a value, and then the pixels. */
bool video_read(video *v, image *im)
{
    long width = 0, height = 0;
    for (char line[64] = ""; strcmp(line, "ENDHDR\n") != 0;) {
        if (!fgets(line, sizeof line, v->stream)) return false;
        if (strncmp(line, "WIDTH ", 6) == 0) width = strtol(line + 6, NULL, 10);
        if (strncmp(line, "HEIGHT ", 7) == 0) height = strtol(line + 7, NULL, 10);
    }
    *im = (image){.width = (int)width, .height = (int)height};
    bool fits = width > 0 && height > 0 && height <= LIMIT_IMAGE_PIXELS / width &&
                (im->pixels = malloc(image_bytes(im)));
    if (fits && fread(im->pixels, image_bytes(im), 1, v->stream) == 1) return true;
    snprintf(v->fault, sizeof v->fault, "a frame of %ld x %ld pixels is %s", width, height,
             fits ? "cut short" : "too large");
    image_free(im);
    return false;
}

/* As a fraction. A stream with no rate of its own gets FFmpeg's usual one. */
static bool find_rate(char *rate, int size, const char *path, error *err)
{
    video *probe = start(path, false,
                         (const char *const[]){"ffprobe", READ_STANDARD_INPUT, "-select_streams",
                                               "V:0", "-show_entries", "stream=avg_frame_rate",
                                               "-of", "csv=p=0", NULL},
                         err);
    if (!probe) return false;
    if (!fgets(rate, size, probe->stream) || *rate == '0') snprintf(rate, (size_t)size, "25");
    rate[strspn(rate, "0123456789/")] = '\0';
    video_abandon(probe);
    return true;
}

video *video_create(const char *path, const image *first, const char *like, error *err)
{
    const container *c = find_container(path);
    if (!c || !c->muxer) {
        error_set(err,
                  "%s: is not a kind of video that can be written\n"
                  "  fix: end the name in .mp4, .mkv, .mov, .avi or .webm",
                  path);
        return NULL;
    }
    char rate[32], size[32];
    if (!find_rate(rate, sizeof rate, like, err)) return NULL;
    snprintf(size, sizeof size, "%dx%d", first->width, first->height);
    /* Players want 4:2:0, which wants even sides. -q:v is for MPEG-4, where there is no H.264. */
    return start(path, true,
                 (const char *const[]){"ffmpeg",
                                       "-v",
                                       "error",
                                       "-f",
                                       "rawvideo",
                                       "-pixel_format",
                                       "rgb0",
                                       "-video_size",
                                       size,
                                       "-framerate",
                                       rate,
                                       "-i",
                                       "pipe:0",
                                       "-vf",
                                       "pad=ceil(iw/2)*2:ceil(ih/2)*2",
                                       "-pix_fmt",
                                       "yuv420p",
                                       "-q:v",
                                       "3",
                                       "-preset",
                                       "veryfast",
                                       "-f",
                                       c->muxer,
                                       "-y",
                                       "file:/dev/stdout",
                                       NULL},
                 err);
}

bool video_write(video *v, const image *im)
{
    for (size_t done = 0; done < image_bytes(im);) {
        ssize_t sent =
            send(fileno(v->stream), im->pixels + done, image_bytes(im) - done, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR) return false;
        done += (size_t)MAX(sent, 0);
    }
    return true;
}

static bool ends_well(video *v)
{
    int status = 0;
    if (*v->fault) kill(v->process, SIGKILL);
    shutdown(fileno(v->stream), SHUT_RDWR);
    waitpid(v->process, &status, 0);
    v->process = 0;
    if (!*v->fault && pread(v->complaints, v->fault, sizeof v->fault - 1, 0) <= 0 && status != 0)
        snprintf(v->fault, sizeof v->fault, "it stopped without a message");
    return !*v->fault;
}

bool video_finish(video *v, error *err)
{
    bool writes = v->output.stream, done = ends_well(v);
    if (!done)
        error_set(err, "%s: ffmpeg cannot %s all of it: %.*s\n  fix: %s", v->path,
                  writes ? "write" : "read", (int)strcspn(v->fault, "\n"), v->fault,
                  writes ? "check the folder's space" : "check that it is a video, and whole");
    done = done && (!writes || file_commit(&v->output, err));
    video_abandon(v);
    return done;
}

void video_abandon(video *v)
{
    if (!v) return;
    if (v->process) {
        kill(v->process, SIGKILL);
        waitpid(v->process, NULL, 0);
    }
    if (v->stream) fclose(v->stream);
    if (v->complaints >= 0) close(v->complaints);
    file_abandon(&v->output);
    free(v);
}
