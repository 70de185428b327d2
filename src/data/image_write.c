#include "data/image.h"

#include "base/file.h"
#include "data/turbo.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef __clang_analyzer__
#define STB_IMAGE_WRITE_STATIC
#define STB_IMAGE_WRITE_IMPLEMENTATION
#endif
#include <stb/stb_image_write.h>

enum { JPEG_QUALITY = 90 };

static void append_bytes(void *stream, void *bytes, int count)
{
    fwrite(bytes, 1, (size_t)count, stream);
}

static bool encode_jpeg(FILE *stream, const image *im)
{
    return stbi_write_jpg_to_func(append_bytes, stream, im->width, im->height, IMAGE_PIXEL_BYTES,
                                  im->pixels, JPEG_QUALITY);
}

/* The unused byte is left out, or it would be taken for alpha. */
static bool encode_png(FILE *stream, const image *im)
{
    size_t pixels = image_bytes(im) / IMAGE_PIXEL_BYTES;
    uint8_t *packed = malloc(3 * pixels);
    if (!packed) return false;
    for (size_t i = 0; i < pixels; i++)
        memcpy(packed + 3 * i, im->pixels + IMAGE_PIXEL_BYTES * i, 3);
    bool encoded =
        stbi_write_png_to_func(append_bytes, stream, im->width, im->height, 3, packed, 0);
    free(packed);
    return encoded;
}

static void *encode(const image *im, bool (*encoder)(FILE *, const image *), size_t *size,
                    error *err)
{
    char *bytes = NULL;
    FILE *stream = open_memstream(&bytes, size);
    bool encoded = stream && encoder(stream, im) && !ferror(stream);
    if (stream && fclose(stream) == 0 && encoded) return bytes;
    free(bytes);
    error_set(err, "out of memory for encoding %d x %d pixels", im->width, im->height);
    return NULL;
}

void *image_encode_jpeg(const image *im, const turbo *t, size_t *size, error *err)
{
    void *bytes = t ? turbo_encode(t, im, JPEG_QUALITY, size) : NULL;
    return bytes ? bytes : encode(im, encode_jpeg, size, err);
}

bool image_write(const image *im, const char *path, error *err)
{
    const char *ending = strrchr(path, '.');
    bool png = ending && strcasecmp(ending, ".png") == 0;
    size_t size = 0;
    void *bytes = encode(im, png ? encode_png : encode_jpeg, &size, err);
    bool written = bytes && file_write(path, bytes, size, err);
    free(bytes);
    return written;
}
