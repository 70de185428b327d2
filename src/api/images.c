#include "api/images.h"

#include "base/input_limits.h"

#include <string.h>

/* Below this many pixels in all, waking other threads takes longer than copying. */
enum { PIXELS_WORTH_THREADS = 1 << 19 };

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

static bool make_room(image *im, const darknet_image *from, int channels, error *err)
{
    if (channels != 1 && channels != 3)
        return error_set(err,
                         "the network has channels=%d, so it takes no images\n"
                         "  fix: use one with 3 channels or 1",
                         channels);
    if (!from->pixels || from->width < 1 || from->height < 1 ||
        (int64_t)from->width * from->height > LIMIT_IMAGE_PIXELS || from->colours > DARKNET_GREY)
        return error_set(err,
                         "%d x %d pixels are no image\n  fix: give a path, or else the pixels, "
                         "their colours, and a size of at most %d pixels",
                         from->width, from->height, LIMIT_IMAGE_PIXELS);
    if (im->pixels && im->width == from->width && im->height == from->height) return true;
    image_free(im);
    return image_create(im, from->width, from->height, err);
}

static void keep_warning(void *note, const char *message)
{
    error_set(note, "%s", message);
}

/* The note is the failure if `im` is left empty, and otherwise any warning. */
static void read_file(image *im, const char *path, int channels, error *note)
{
    *note = (error){.warn = keep_warning, .warn_context = note};
    if (!image_read(im, path, channels, note)) image_free(im);
}

typedef struct {
    image_loader *loader;
    const darknet_image *sources;
    int bands; /* of each image in memory */
} loading;

static void load_band(void *context, size_t item, int thread)
{
    (void)thread;
    loading *job = context;
    int index = (int)item / job->bands, band = (int)item % job->bands;
    darknet_image from = with_steps(job->sources[index]);
    image *im = &job->loader->images[index];
    if (from.path) {
        if (band == 0) read_file(im, from.path, job->loader->channels, &job->loader->notes[index]);
        return;
    }
    int rows = DIVIDE_UP(im->height, job->bands);
    for (int y = band * rows; y < MIN((band + 1) * rows, im->height); y++)
        copy_row(image_pixel(im, 0, y), &from, y, job->loader->channels == 1);
}

bool image_loader_read(image_loader *loader, const darknet_image *sources, int count, error *err)
{
    int64_t pixels = 0, files = 0;
    for (int i = 0; i < count; i++) {
        image *im = &loader->images[i];
        if (sources[i].path)
            image_free(im);
        else if (!make_room(im, &sources[i], loader->channels, err))
            return false;
        files += sources[i].path != NULL;
        pixels += (int64_t)im->width * im->height;
    }
    loading job = {loader, sources, .bands = 1};
    if (files > 1 || pixels >= PIXELS_WORTH_THREADS) {
        if (!loader->pool && !(loader->pool = thread_pool_open(0, err))) return false;
        job.bands = DIVIDE_UP(thread_pool_size(loader->pool), count);
        thread_pool_run(loader->pool, (size_t)count * job.bands, load_band, &job);
    } else {
        for (int i = 0; i < count; i++) load_band(&job, (size_t)i, 0);
    }
    for (int i = 0; i < count; i++) {
        const char *note = sources[i].path ? loader->notes[i].message : "";
        if (!loader->images[i].pixels) return error_set(err, "%s", note);
        if (*note) error_warn(err, "%s", note);
    }
    return true;
}

void image_loader_close(image_loader *loader)
{
    for (int i = 0; i < COUNT_OF(loader->images); i++) image_free(&loader->images[i]);
    if (loader->pool) thread_pool_close(loader->pool);
}
