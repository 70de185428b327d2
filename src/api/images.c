#include "api/images.h"

#include "base/input_limits.h"

#include <stdlib.h>
#include <string.h>

/* Fewer than this are copied before another thread has woken. */
enum { PIXELS_WORTH_A_THREAD = 1 << 16 };

static darknet_image with_steps(darknet_image im)
{
    if (!im.channel_step) im.channel_step = 1;
    if (!im.pixel_step) im.pixel_step = im.colours == DARKNET_GREY ? 1 : 3;
    if (!im.row_step) im.row_step = im.width * (im.pixel_step < 0 ? -im.pixel_step : im.pixel_step);
    if (im.colours == DARKNET_GREY) im.channel_step = 0;
    return im;
}

/* Every pixel but the last, each as one word that takes in a byte of the next. */
static int copy_words(uint8_t *to, const uint8_t *from, int width, ptrdiff_t step, bool reversed)
{
    for (int x = 0; x < width - 1; x++, from += step, to += IMAGE_PIXEL_BYTES) {
        uint32_t word;
        memcpy(&word, from, sizeof word);
        if (reversed) word = __builtin_bswap32(word) >> 8;
        memcpy(to, &word, sizeof word);
    }
    return width - 1;
}

static void copy_row(uint8_t *to, const darknet_image *from, int y, bool grey)
{
    const uint8_t *red = from->pixels + y * from->row_step;
    ptrdiff_t next = from->channel_step, step = from->pixel_step;
    if (from->colours == DARKNET_BGR) {
        red += 2 * next;
        next = -next;
    }
    if (!grey && next == 1 && step == IMAGE_PIXEL_BYTES) {
        memcpy(to, red, (size_t)from->width * IMAGE_PIXEL_BYTES - 1);
        return;
    }
    int x = 0;
    if (!grey && next == 1 && step >= 3) x = copy_words(to, red, from->width, step, false);
    if (!grey && next == -1 && step >= 3) x = copy_words(to, red - 2, from->width, step, true);
    for (; x < from->width; x++) {
        uint8_t *pixel = to + (size_t)x * IMAGE_PIXEL_BYTES;
        for (int c = 0; c < 3; c++) pixel[c] = red[x * step + c * next];
        /* The weights that the image decoder has. */
        if (grey) memset(pixel, (77 * pixel[0] + 150 * pixel[1] + 29 * pixel[2]) >> 8, 3);
    }
}

typedef struct {
    image_loader *loader;
    darknet_image sources[MODEL_MOST_IMAGES];
    int count;
    int bands; /* of each image */
} loading;

static bool share_out(loading *job, thread_task *task, int items, bool worth_threads, error *err)
{
    thread_pool **pool = &job->loader->pool;
    if (worth_threads && !*pool && !(*pool = thread_pool_open(0, err))) return false;
    if (worth_threads) thread_pool_run(*pool, (size_t)items, task, job);
    for (int i = 0; !worth_threads && i < items; i++) task(job, (size_t)i, 0);
    return true;
}

static void keep_warning(void *note, const char *message)
{
    error_set(note, "%s", message);
}

static void read_file(void *context, size_t index, int thread)
{
    (void)thread;
    loading *job = context;
    const char *path = job->sources[index].path;
    loaded_file *file = &job->loader->files[index];
    if (!path) return;
    image_free(&file->decoded);
    file->note = (error){.warn = keep_warning, .warn_context = &file->note};
    if (!image_read(&file->decoded, path, job->loader->channels, &file->note))
        image_free(&file->decoded);
}

/* Leaves every source as pixels in memory. */
static bool read_files(loading *job, error *err)
{
    int files = 0;
    for (int i = 0; i < job->count; i++) files += job->sources[i].path != NULL;
    if (!share_out(job, read_file, job->count, files > 1, err)) return false;
    for (int i = 0; i < job->count; i++) {
        const loaded_file *file = &job->loader->files[i];
        const image *im = &file->decoded;
        if (!job->sources[i].path) continue;
        if (!im->pixels) return error_set(err, "%s", file->note.message);
        if (*file->note.message) error_warn(err, "%s", file->note.message);
        job->sources[i] = (darknet_image){NULL, im->pixels, im->width, im->height,
                                          .pixel_step = IMAGE_PIXEL_BYTES};
    }
    return true;
}

static bool check_pixels(const darknet_image *im, int channels, error *err)
{
    if (channels != 1 && channels != 3)
        return error_set(err,
                         "the network has channels=%d, so it takes no images\n"
                         "  fix: use one with 3 channels or 1",
                         channels);
    bool sized =
        im->width > 0 && im->height > 0 && (int64_t)im->width * im->height <= LIMIT_IMAGE_PIXELS;
    return (im->pixels && sized && im->colours <= DARKNET_GREY) ||
           error_set(err,
                     "%d x %d pixels are no image\n  fix: give a path, or else the pixels, their "
                     "colours, and a size of at most %d pixels",
                     im->width, im->height, LIMIT_IMAGE_PIXELS);
}

static void free_room(image_loader *loader)
{
    if (loader->pinned)
        loader->device->unpin(loader->device, loader->room);
    else
        free(loader->room);
    loader->room = NULL;
    loader->room_bytes = 0;
}

/* A GPU fetches pinned memory by itself, which saves a second copy. */
static bool make_room(image_loader *loader, size_t bytes, error *err)
{
    if (bytes <= loader->room_bytes) return true;
    if (loader->room) bytes += bytes / 4;
    free_room(loader);
    device *d = loader->device;
    loader->pinned = d->pin && (loader->room = d->pin(d, bytes));
    if (!loader->room && !(loader->room = malloc(bytes)))
        return error_set(err, "no memory for %zu MiB of images\n  fix: give fewer in one call",
                         bytes >> 20);
    loader->room_bytes = bytes;
    return true;
}

static void copy_band(void *context, size_t item, int thread)
{
    (void)thread;
    loading *job = context;
    int index = (int)item / job->bands, band = (int)item % job->bands;
    darknet_image from = with_steps(job->sources[index]);
    const image *im = &job->loader->images[index];
    int rows = DIVIDE_UP(im->height, job->bands);
    for (int y = band * rows; y < MIN((band + 1) * rows, im->height); y++)
        copy_row(image_pixel(im, 0, y), &from, y, job->loader->channels == 1);
}

bool image_loader_read(image_loader *loader, const darknet_image *sources, int count, error *err)
{
    loading job = {loader, .count = count};
    memcpy(job.sources, sources, (size_t)count * sizeof *sources);
    if (!read_files(&job, err)) return false;
    size_t pixels = 0;
    for (const darknet_image *from = job.sources; from < job.sources + count; from++) {
        if (!check_pixels(from, loader->channels, err)) return false;
        pixels += (size_t)from->width * (size_t)from->height;
    }
    if (!make_room(loader, pixels * IMAGE_PIXEL_BYTES, err)) return false;
    uint8_t *next = loader->room;
    for (int i = 0; i < count; next += image_bytes(&loader->images[i++]))
        loader->images[i] =
            (image){next, job.sources[i].width, job.sources[i].height, .pinned = loader->pinned};
    size_t shares = pixels / PIXELS_WORTH_A_THREAD;
    job.bands = (int)(shares / (size_t)count) + 1;
    return share_out(&job, copy_band, count * job.bands, shares > 1, err);
}

bool image_loader_stage(image_loader *loader, int count, error *err)
{
    loader->stage.device = loader->device;
    return !loader->device->is_gpu ||
           image_stage_put(&loader->stage, loader->images, loader->images, count, err);
}

void image_loader_close(image_loader *loader)
{
    for (int i = 0; i < COUNT_OF(loader->files); i++) image_free(&loader->files[i].decoded);
    image_stage_free(&loader->stage);
    free_room(loader);
    if (loader->pool) thread_pool_close(loader->pool);
}
