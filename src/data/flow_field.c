#include "data/flow_field.h"

#include "base/file.h"

#include <limits.h>
#include <string.h>

typedef struct {
    char tag[4];
    int32_t width, height;
} flo_header;

static const char FLO_TAG[] = "PIEH";
static const float FLO_LARGEST = 1e9f; /* a larger magnitude means "unknown" */
static const flow_vector UNKNOWN = {NAN, NAN};

bool flow_field_create(flow_field *f, arena *a, int width, int height, error *err)
{
    *f = (flow_field){.width = width, .height = height};
    f->vectors = ARENA_NEW(a, flow_vector, flow_field_pixels(f), err);
    return f->vectors != NULL;
}

/* The vectors stay where they are in the file's bytes. */
static bool decode_flo(flow_field *f, char *bytes, size_t size, const char *path, error *err)
{
    flo_header header = {0};
    if (size >= sizeof header) memcpy(&header, bytes, sizeof header);
    if (header.width < 1 || header.height < 1 || (int64_t)header.width * header.height > INT_MAX)
        return error_set(err, "%s: has a damaged header\n  fix: copy the file again", path);
    *f = (flow_field){(flow_vector *)(bytes + sizeof header), header.width, header.height};
    size_t needed = sizeof header + flow_field_pixels(f) * sizeof(flow_vector);
    if (size != needed)
        return error_set(err,
                         "%s: has %zu bytes, but a flow of %d x %d takes %zu\n"
                         "  fix: copy the file again",
                         path, size, f->width, f->height, needed);
    for (flow_vector *at = f->vectors; at < f->vectors + flow_field_pixels(f); at++)
        if (!(fabsf(at->u) <= FLO_LARGEST && fabsf(at->v) <= FLO_LARGEST)) *at = UNKNOWN;
    return true;
}

/* Red and green are u and v in 64ths of a pixel, from the middle of their range. Blue is 0 where
 * the flow is unknown. */
static bool decode_kitti(flow_field *f, arena *a, const char *bytes, size_t size, const char *path,
                         error *err)
{
    deep_image im;
    if (!deep_image_decode(&im, a, bytes, size, path, err) ||
        !flow_field_create(f, a, im.width, im.height, err))
        return false;
    for (size_t i = 0; i < flow_field_pixels(f); i++) {
        const uint16_t *rgb = im.rgb + 3 * i;
        flow_vector stored = {(float)(rgb[0] - 32768) / 64, (float)(rgb[1] - 32768) / 64};
        f->vectors[i] = rgb[2] ? stored : UNKNOWN;
    }
    return true;
}

static bool starts_with(const char *bytes, const char *signature)
{
    return strncmp(bytes, signature, strlen(signature)) == 0;
}

bool flow_field_read(flow_field *f, arena *a, const char *path, error *err)
{
    size_t size = 0;
    char *bytes = file_read(a, path, &size, err);
    if (!bytes) return false;
    if (starts_with(bytes, FLO_TAG)) return decode_flo(f, bytes, size, path, err);
    if (starts_with(bytes, "\x89PNG")) return decode_kitti(f, a, bytes, size, path, err);
    if (starts_with(bytes, "\x1F\x8B"))
        return error_set(err, "%s: is compressed\n  fix: unpack it with gzip -d", path);
    return error_set(err,
                     "%s: is neither a .flo file nor a 16-bit PNG of flow\n"
                     "  fix: check that this is the file you meant",
                     path);
}

void *flow_field_encode(const flow_field *f, arena *a, size_t *size, error *err)
{
    *size = sizeof(flo_header) + flow_field_pixels(f) * sizeof(flow_vector);
    flo_header *header = arena_alloc(a, *size, 1, err);
    if (!header) return NULL;
    *header = (flo_header){.width = f->width, .height = f->height};
    memcpy(header->tag, FLO_TAG, sizeof header->tag);
    flow_vector *stored = (flow_vector *)(header + 1),
                unknown = {10 * FLO_LARGEST, 10 * FLO_LARGEST};
    for (size_t i = 0; i < flow_field_pixels(f); i++)
        stored[i] = flow_is_known(f->vectors[i]) ? f->vectors[i] : unknown;
    return header;
}

float flow_field_longest(const flow_field *f)
{
    float longest = 0;
    for (size_t i = 0; i < flow_field_pixels(f); i++)
        longest = fmaxf(longest, flow_length(f->vectors[i]));
    return longest;
}

/* The wheel turns clockwise from red at the right. Its stops are spaced as the eye tells the hues
 * apart. */
static void paint_vector(uint8_t *pixel, flow_vector f, float longest)
{
    static const struct {
        float at, rgb[3];
    } stops[] = {{0, {1, 0, 0}},  {15, {1, 1, 0}}, {21, {0, 1, 0}}, {25, {0, 1, 1}},
                 {36, {0, 0, 1}}, {49, {1, 0, 1}}, {55, {1, 0, 0}}};
    int last = COUNT_OF(stops) - 1, i = 0;
    float turns = atan2f(f.v, f.u) / (2 * (float)M_PI);
    float at = (turns - floorf(turns)) * stops[last].at;
    while (i + 1 < last && at > stops[i + 1].at) i++;
    float along = (at - stops[i].at) / (stops[i + 1].at - stops[i].at);
    float strength = longest > 0 ? flow_length(f) / longest : 0;
    for (int c = 0; c < 3; c++) {
        float full = stops[i].rgb[c] + along * (stops[i + 1].rgb[c] - stops[i].rgb[c]);
        pixel[c] = (uint8_t)(255 * clamp(1 - strength * (1 - full), 0, 1) + 0.5f);
    }
}

bool flow_field_draw(image *picture, const flow_field *f, error *err)
{
    if (!image_create(picture, f->width, f->height, err)) return false;
    float longest = flow_field_longest(f);
    for (size_t i = 0; i < flow_field_pixels(f); i++)
        if (flow_is_known(f->vectors[i]))
            paint_vector(picture->pixels + i * IMAGE_PIXEL_BYTES, f->vectors[i], longest);
    return true;
}
