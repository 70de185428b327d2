/* The functions and constants are those of turbojpeg.h, which the build thus does not need. */
#include "data/turbo.h"

#include <dlfcn.h>
#include <stdlib.h>

enum { TJPF_GRAY = 6, TJPF_RGBA = 7, TJSAMP_420 = 2, TJFLAG_NOREALLOC = 1024 };

struct turbo {
    void *library;
    void *(*tjInitDecompress)(void), *(*tjInitCompress)(void);
    int (*tjDestroy)(void *handle);
    int (*tjDecompressHeader2)(void *handle, const uint8_t *bytes, unsigned long size, int *width,
                               int *height, int *sampling);
    int (*tjDecompress2)(void *handle, const uint8_t *bytes, unsigned long size, uint8_t *pixels,
                         int width, int pitch, int height, int format, int flags);
    unsigned long (*tjBufSize)(int width, int height, int sampling);
    int (*tjCompress2)(void *handle, const uint8_t *pixels, int width, int pitch, int height,
                       int format, uint8_t **bytes, unsigned long *size, int sampling, int quality,
                       int flags);
};

#define FIND(t, name) ((t)->name = dlsym((t)->library, #name))

turbo *turbo_open(error *err)
{
    turbo *t = calloc(1, sizeof *t);
    if (t && (t->library = dlopen("libturbojpeg.so.0", RTLD_NOW)) && FIND(t, tjInitDecompress) &&
        FIND(t, tjInitCompress) && FIND(t, tjDestroy) && FIND(t, tjDecompressHeader2) &&
        FIND(t, tjDecompress2) && FIND(t, tjBufSize) && FIND(t, tjCompress2))
        return t;
    error_set(err, "%s\n  fix: install libjpeg-turbo, which Debian calls libturbojpeg0",
              t ? dlerror() : "out of memory");
    turbo_close(t);
    return NULL;
}

void turbo_close(turbo *t)
{
    if (t && t->library) dlclose(t->library);
    free(t);
}

bool turbo_decode(const turbo *t, image *im, const uint8_t *bytes, size_t size, int channels)
{
    void *handle = t->tjInitDecompress();
    int sampling = 0;
    *im = (image){0};
    bool decoded =
        handle &&
        t->tjDecompressHeader2(handle, bytes, size, &im->width, &im->height, &sampling) == 0 &&
        (im->pixels = malloc(image_bytes(im))) &&
        t->tjDecompress2(handle, bytes, size, im->pixels, im->width, 0, im->height,
                         channels == 1 ? TJPF_GRAY : TJPF_RGBA, 0) == 0;
    if (handle) t->tjDestroy(handle);
    if (!decoded) image_free(im);
    return decoded;
}

void *turbo_encode(const turbo *t, const image *im, int quality, size_t *size)
{
    void *handle = t->tjInitCompress();
    unsigned long room = t->tjBufSize(im->width, im->height, TJSAMP_420);
    uint8_t *bytes = handle ? malloc(room) : NULL;
    if (bytes && t->tjCompress2(handle, im->pixels, im->width, 0, im->height, TJPF_RGBA, &bytes,
                                &room, TJSAMP_420, quality, TJFLAG_NOREALLOC) != 0) {
        free(bytes);
        bytes = NULL;
    }
    if (handle) t->tjDestroy(handle);
    *size = room;
    return bytes;
}
