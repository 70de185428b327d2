/* A .npy file is a magic string, a version, the length of a header, the header, which is a Python
 * dictionary, and then the values. */
#include "data/array.h"

#include "base/file.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char MAGIC[] = "\x93NUMPY";
enum { MAGIC_BYTES = 6, VERSION_BYTES = 2, SIDES = 4 };

bool path_is_array(const char *path)
{
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, ".npy") == 0;
}

static const char *value_of(const char *header, const char *key)
{
    const char *at = strstr(header, key);
    return at ? at + strlen(key) + strspn(at + strlen(key), "'\": (") : "";
}

static bool shape_fits(const char *text, const net_settings *input)
{
    const long sides[SIDES] = {input->channels / input->depth, input->depth, input->height,
                               input->width};
    for (int i = 0;; i++) {
        char *end = NULL;
        long side = 1;
        while (side == 1 && *text != ')') {
            side = strtol(text, &end, 10);
            if (end == text) return false;
            text = end + strspn(end, ", ");
        }
        while (i < SIDES && sides[i] == 1) i++;
        if (i == SIDES || side != sides[i]) return i == SIDES && side == 1;
    }
}

static bool copy_values(float *to, const char *from, size_t count, size_t width)
{
    if (width == sizeof(float)) memcpy(to, from, count * width);
    for (size_t i = 0; width == sizeof(double) && i < count; i++) {
        double value;
        memcpy(&value, from + i * width, width);
        to[i] = fabs(value) <= FLT_MAX ? (float)value : NAN;
    }
    int finite = 1;
    for (size_t i = 0; i < count; i++) finite &= fabsf(to[i]) <= FLT_MAX;
    return finite;
}

static bool parse(float *to, char *bytes, size_t size, const net_settings *input, error *err)
{
    size_t length_bytes = size > MAGIC_BYTES && bytes[MAGIC_BYTES] == 1 ? 2 : 4;
    size_t start = MAGIC_BYTES + VERSION_BYTES + length_bytes, length = 0;
    if (size > start) memcpy(&length, bytes + start - length_bytes, length_bytes);
    if (length == 0 || length > size - start || memcmp(bytes, MAGIC, MAGIC_BYTES) != 0)
        return error_set(err, "is not a NumPy array\n  fix: write it with numpy.save");
    char *header = bytes + start;
    header[length - 1] = '\0'; /* was a line end */

    const char *type = value_of(header, "descr"), *shape = value_of(header, "shape");
    size_t width = strncmp(type, "<f4", 3) == 0 ? 4 : strncmp(type, "<f8", 3) == 0 ? 8 : 0;
    if (!width || *value_of(header, "fortran_order") != 'F')
        return error_set(
            err,
            "is not of floats in C order\n  fix: save numpy.ascontiguousarray(array, \"float32\")");
    if (!shape_fits(shape, input))
        return error_set(
            err,
            "has the shape (%.*s), but the network takes (%d, %d, %d, %d)\n"
            "  fix: make [net]'s channels, depth, height and width those of the arrays",
            (int)strcspn(shape, ")"), shape, input->channels / input->depth, input->depth,
            input->height, input->width);
    if (size - start - length != array_floats(input) * width)
        return error_set(err, "is cut off, or has more than its array\n  fix: save it again");
    return copy_values(to, header + length, array_floats(input), width) ||
           error_set(
               err,
               "has values that are not finite\n  fix: replace them, with numpy.nan_to_num say");
}

bool array_read(float *to, const char *path, const net_settings *input, error *err)
{
    arena scratch = {0};
    size_t size = 0;
    char *bytes = file_read(&scratch, path, &size, err);
    bool read = bytes && (parse(to, bytes, size, input, err) ||
                          error_set(err, "%s: %s", path, err->message));
    arena_free(&scratch);
    return read;
}

bool arrays_check(const dataset *set, const net_settings *input, rank_group *ranks, error *err)
{
    arena scratch = {0};
    rank_share own = ranks_share(ranks, set->count);
    float *values = ARENA_NEW(&scratch, float, array_floats(input), err);
    bool sound = values != NULL;
    for (int i = own.first; sound && i < own.first + own.count; i++)
        sound = array_read(values, set->items[i].path, input, err);
    arena_free(&scratch);
    return ranks_all(ranks, sound, err);
}

void array_header(char header[ARRAY_HEADER_BYTES], int depth, int height, int width)
{
    enum { START = MAGIC_BYTES + VERSION_BYTES + 2, LENGTH = ARRAY_HEADER_BYTES - START };
    int used =
        snprintf(header, ARRAY_HEADER_BYTES,
                 "%s%c%c%c%c{'descr': '<f4', 'fortran_order': False, 'shape': (%d, %d, %d), }",
                 MAGIC, 1, 0, LENGTH, 0, depth, height, width);
    memset(header + used, ' ', (size_t)(ARRAY_HEADER_BYTES - used));
    header[ARRAY_HEADER_BYTES - 1] = '\n';
}
