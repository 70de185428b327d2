#include "npy.h"

#include <stdlib.h>
#include <string.h>

enum { HEADER_LENGTH_AT = 8, HEADER_AT = 10 };

npy_array npy_read(const char *path)
{
    size_t size;
    char *file = test_read(path, &size);
    if (size < HEADER_AT || memcmp(file, "\x93NUMPY\1\0", HEADER_LENGTH_AT) != 0)
        test_fail("%s: is not a .npy file of version 1.0", path);
    uint16_t length;
    memcpy(&length, file + HEADER_LENGTH_AT, sizeof length);
    char *header = test_format("%.*s", length, file + HEADER_AT), *next = strchr(header, '(');
    size_t width = strstr(header, "'<f4'")   ? sizeof(float)
                   : strstr(header, "'<f8'") ? sizeof(double)
                                             : 0;
    if (!next || !width || !strstr(header, "False"))
        test_fail("%s: does not hold float32 or float64 values in C order", path);

    npy_array array = {.data.count = 1};
    for (int i = 0; i < COUNT_OF(array.sides); i++) {
        next += strspn(next, "(, ");
        array.rank += *next != ')';
        array.sides[i] = *next == ')' ? 1 : (int)strtol(next, &next, 10);
        array.data.count *= (size_t)array.sides[i];
    }
    size_t bytes = size - MIN(size, HEADER_AT + (size_t)length);
    if (bytes != array.data.count * width) test_fail("%s: does not fit its shape", path);
    void *stored = memcpy(test_alloc(bytes, 1), file + size - bytes, bytes);
    float *values = width == sizeof(float) ? stored : test_alloc(array.data.count, sizeof *values);
    for (size_t i = 0; values != stored && i < array.data.count; i++)
        values[i] = (float)((const double *)stored)[i];
    array.data.values = values;
    return array;
}
