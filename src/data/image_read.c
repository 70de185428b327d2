#include "data/image.h"

#include "base/file.h"
#include "base/input_limits.h"
#include "data/turbo.h"

#include <libexif/exif-data.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
#define STBI_ONLY_BMP
#define STBI_ONLY_PNM
#define STBI_NO_LINEAR
#ifndef __clang_analyzer__
#define STB_IMAGE_STATIC
#define STB_IMAGE_IMPLEMENTATION
#endif
#pragma GCC diagnostic ignored "-Wunused-function" /* stb declares what it leaves out */
#include <stb/stb_image.h>

/* stb makes up zeros for the bytes that a file lacks, so it reads through this, which notices. */
typedef struct {
    const uint8_t *bytes;
    size_t size, used;
    bool ran_out;
    const turbo *turbo; /* is tried first, and leaves to stb what it cannot read */
} encoded_file;

static int encoded_read(void *context, char *to, int wanted)
{
    enum { READ_AHEAD = 128 }; /* stb fills a buffer of this size, and may not need all of it */
    encoded_file *file = context;
    size_t count = MIN((size_t)wanted, file->size - file->used);
    memcpy(to, file->bytes + file->used, count);
    file->used += count;
    file->ran_out |= count < (size_t)wanted && (count == 0 || wanted != READ_AHEAD);
    return (int)count;
}

static void encoded_skip(void *context, int count)
{
    encoded_file *file = context;
    file->used += MIN((size_t)count, file->size - file->used);
}

static int encoded_is_over(void *context)
{
    const encoded_file *file = context;
    return file->used == file->size;
}

static const stbi_io_callbacks reader = {encoded_read, encoded_skip, encoded_is_over};

static bool has_signature(const encoded_file *file, size_t at, const char *signature)
{
    size_t length = strlen(signature);
    return file->size >= at + length && memcmp(file->bytes + at, signature, length) == 0;
}

static const char *foreign_format(const encoded_file *file)
{
    if (has_signature(file, 8, "WEBP")) return "WebP";
    if (has_signature(file, 0, "II*") || has_signature(file, 0, "MM")) return "TIFF";
    if (has_signature(file, 0, "GIF8")) return "GIF";
    if (has_signature(file, 4, "ftyp")) return "HEIF, AVIF or MP4";
    return NULL;
}

static bool explain_failure(const encoded_file *file, const char *path, error *err)
{
    const char *format = foreign_format(file), *reason = stbi_failure_reason();
    int width = 0, height = 0;
    if (file->size == 0) return error_set(err, "%s: is empty\n  fix: copy the image again", path);
    if (format)
        return error_set(err, "%s: is in %s format\n  fix: convert it to JPEG or PNG", path,
                         format);
    if (reason && strcmp(reason, "unknown image type") == 0)
        return error_set(err,
                         "%s: is not a JPEG, PNG, BMP or PNM image\n"
                         "  fix: check that this is the file you meant",
                         path);
    if (file->ran_out)
        return error_set(err, "%s: is truncated after %zu bytes\n  fix: copy the image again", path,
                         file->size);
    if (reason && (strcmp(reason, "outofmem") == 0 || strcmp(reason, "too large") == 0)) {
        stbi_info_from_memory(file->bytes, (int)file->size, &width, &height, NULL);
        return error_set(err, "%s: %d x %d pixels do not fit in memory\n  fix: scale it down", path,
                         width, height);
    }
    return error_set(err, "%s: is damaged (%s)\n  fix: copy the image again, or save it anew", path,
                     reason ? reason : "no details");
}

/* From 1, which is upright, to 8. */
static int exif_orientation(const encoded_file *file)
{
    if (!has_signature(file, 0, "\xFF\xD8")) return 1;
    ExifData *exif = exif_data_new_from_data(file->bytes, (unsigned)file->size);
    if (!exif) return 1;
    ExifEntry *entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
    int orientation = 1;
    if (entry && entry->format == EXIF_FORMAT_SHORT && entry->size >= sizeof(ExifShort))
        orientation = exif_get_short(entry->data, exif_data_get_byte_order(exif));
    exif_data_unref(exif);
    return orientation >= 1 && orientation <= 8 ? orientation : 1;
}

static bool turn_upright(image *im, int orientation, error *err)
{
    if (orientation == 1) return true;
    bool transposed = orientation >= 5;
    bool from_right = orientation == 2 || orientation == 3 || orientation >= 7;
    bool from_bottom = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
    image stored = *im;
    bool created = image_create(im, transposed ? stored.height : stored.width,
                                transposed ? stored.width : stored.height, err);
    for (int y = 0; created && y < im->height; y++) {
        for (int x = 0; x < im->width; x++) {
            int column = transposed ? y : x, row = transposed ? x : y;
            memcpy(image_pixel(im, x, y),
                   image_pixel(&stored, from_right ? stored.width - 1 - column : column,
                               from_bottom ? stored.height - 1 - row : row),
                   IMAGE_PIXEL_BYTES);
        }
    }
    im->turned = true;
    image_free(&stored);
    return created;
}

/* The image's pixels are one byte each on entry. */
static bool spread_grey(image *im, error *err)
{
    image grey = *im;
    bool created = image_create(im, grey.width, grey.height, err);
    for (size_t i = 0; created && i < image_bytes(im); i++)
        im->pixels[i] = grey.pixels[i / IMAGE_PIXEL_BYTES];
    image_free(&grey);
    return created;
}

static bool is_dim(const image *im)
{
    enum { BRIGHTEST_OF_12_BITS = 15 };
    for (size_t i = 0; i < image_bytes(im); i++)
        if (i % IMAGE_PIXEL_BYTES < 3 && im->pixels[i] > BRIGHTEST_OF_12_BITS) return false;
    return true;
}

static bool check_size(const encoded_file *file, const char *path, error *err)
{
    if (file->size > INT_MAX)
        return error_set(err, "%s: is over 2 GiB, too large for an image\n  fix: scale it down",
                         path);
    int width = 0, height = 0;
    stbi_info_from_memory(file->bytes, (int)file->size, &width, &height, NULL);
    return width * llabs(height) <= LIMIT_IMAGE_PIXELS ||
           error_set(err,
                     "%s: has %d x %lld pixels, and the limit is %d in all\n  fix: scale it down",
                     path, width, llabs(height), LIMIT_IMAGE_PIXELS);
}

static bool decode(image *im, encoded_file *file, const char *path, int channels, error *err)
{
    if (!check_size(file, path, err)) return false;
    bool deep = stbi_is_16_bit_from_memory(file->bytes, (int)file->size);
    if (deep && has_signature(file, 0, "P")) /* stb scrambles these */
        return error_set(err, "%s: is a 16-bit PNM image\n  fix: convert it to PNG", path);
    if (!file->turbo || !turbo_decode(file->turbo, im, file->bytes, file->size, channels))
        im->pixels = stbi_load_from_callbacks(&reader, file, &im->width, &im->height, NULL,
                                              channels == 1 ? 1 : IMAGE_PIXEL_BYTES);
    if (!im->pixels || file->ran_out) return explain_failure(file, path, err);
    if (image_bytes(im) == 0)
        return error_set(err, "%s: has no pixels\n  fix: copy the image again", path);
    if (channels == 1 && !spread_grey(im, err)) return false;
    if (!turn_upright(im, exif_orientation(file), err)) return false;
    im->dim = deep && is_dim(im);
    if (im->dim)
        error_warn(err, "%s: uses under 7%% of its 16-bit range, so it is nearly black", path);
    return true;
}

static bool decode_or_free(image *im, encoded_file file, const char *path, int channels, error *err)
{
    *im = (image){0};
    if (channels != 1 && channels != 3)
        return error_set(err,
                         "%s: cannot be read as %d channels\n"
                         "  fix: in [net], use channels=3, or channels=1 for grey",
                         path, channels);
    bool decoded = decode(im, &file, path, channels, err);
    if (!decoded) image_free(im);
    return decoded;
}

bool image_decode(image *im, const uint8_t *bytes, size_t size, const char *path, int channels,
                  error *err)
{
    return decode_or_free(im, (encoded_file){bytes, .size = size}, path, channels, err);
}

bool image_read(image *im, const char *path, int channels, error *err)
{
    return image_read_with(im, path, channels, NULL, err);
}

bool image_read_with(image *im, const char *path, int channels, const turbo *t, error *err)
{
    *im = (image){0};
    arena memory = {0};
    size_t size = 0;
    const uint8_t *bytes = (const uint8_t *)file_read(&memory, path, &size, err);
    bool decoded =
        bytes && decode_or_free(im, (encoded_file){bytes, size, .turbo = t}, path, channels, err);
    arena_free(&memory);
    return decoded;
}

static bool keep_deep(deep_image *im, arena *a, const uint16_t *decoded, error *err)
{
    size_t count = 3 * (size_t)im->width * (size_t)im->height;
    im->rgb = ARENA_NEW(a, uint16_t, count, err);
    return im->rgb && memcpy(im->rgb, decoded, count * sizeof *decoded);
}

bool deep_image_decode(deep_image *im, arena *a, const void *bytes, size_t size, const char *path,
                       error *err)
{
    encoded_file file = {bytes, .size = size};
    if (!check_size(&file, path, err)) return false;
    int channels = 0;
    uint16_t *decoded =
        stbi_load_16_from_callbacks(&reader, &file, &im->width, &im->height, &channels, 3);
    bool kept = false;
    if (!decoded || file.ran_out)
        explain_failure(&file, path, err);
    else if (channels != 3 || !stbi_is_16_bit_from_memory(bytes, (int)size))
        error_set(err,
                  "%s: does not have three channels of 16 bits\n  fix: give the file with the "
                  "numbers, not a picture of them",
                  path);
    else
        kept = keep_deep(im, a, decoded, err);
    stbi_image_free(decoded);
    return kept;
}
