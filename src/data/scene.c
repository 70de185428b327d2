#include "data/scene.h"

#include "base/random.h"

enum { MAX_CORNERS = 32, SUBROWS = 4, STRIP = 256 };

static const float TURN = 6.2831853f;

typedef struct {
    float x, y;
} point;

typedef struct {
    point corners[MAX_CORNERS];
    int count;
} polygon;

typedef struct {
    float rgb[3], opacity;
} paint;

typedef struct {
    point low, high;
} bounds;

static bounds polygon_bounds(const polygon *p)
{
    bounds b = {p->corners[0], p->corners[0]};
    for (int i = 1; i < p->count; i++) {
        b.low = (point){fminf(b.low.x, p->corners[i].x), fminf(b.low.y, p->corners[i].y)};
        b.high = (point){fmaxf(b.high.x, p->corners[i].x), fmaxf(b.high.y, p->corners[i].y)};
    }
    return b;
}

/* Adds, for each edge that crosses the line at `y`, the step that it makes in the coverage of a
 * strip of pixels. Returns the first and last pixel touched through `from` and `to`. */
static void add_crossings(float steps[STRIP + 2], int *from, int *to, const polygon *p, int left,
                          float y)
{
    for (int i = 0; i < p->count; i++) {
        point a = p->corners[i], b = p->corners[i + 1 < p->count ? i + 1 : 0];
        if ((a.y <= y) == (b.y <= y)) continue;
        float x = clamp(a.x + (y - a.y) * (b.x - a.x) / (b.y - a.y) - (float)left, 0, STRIP);
        float step = (a.y <= y ? 1.0f : -1.0f) / SUBROWS;
        int pixel = (int)x;
        steps[pixel] += step * ((float)pixel + 1 - x);
        steps[pixel + 1] += step * (x - (float)pixel);
        *from = MIN(*from, pixel);
        *to = MAX(*to, pixel);
    }
}

static void fill_strip(image *im, const polygon *p, paint colour, int left, int y)
{
    float steps[STRIP + 2] = {0}, coverage = 0;
    int from = STRIP, to = 0;
    for (int i = 0; i < SUBROWS; i++)
        add_crossings(steps, &from, &to, p, left, (float)y + ((float)i + 0.5f) / SUBROWS);
    for (int x = from; x <= to && x < STRIP && left + x < im->width; x++) {
        coverage += steps[x];
        float opacity = colour.opacity * clamp(fabsf(coverage), 0, 1);
        uint8_t *pixel = image_pixel(im, left + x, y);
        for (int c = 0; c < 3; c++)
            pixel[c] =
                (uint8_t)((float)pixel[c] + opacity * (colour.rgb[c] - (float)pixel[c]) + 0.5f);
    }
}

/* With smooth edges. */
static void fill_polygon(image *im, const polygon *p, paint colour)
{
    bounds b = polygon_bounds(p);
    int right = MIN(im->width - 1, (int)b.high.x), bottom = MIN(im->height - 1, (int)b.high.y);
    for (int y = MAX(0, (int)b.low.y); y <= bottom; y++)
        for (int left = MAX(0, (int)b.low.x); left <= right; left += STRIP)
            fill_strip(im, p, colour, left, y);
}

static point step_from(point from, float distance, float angle)
{
    return (point){from.x + distance * cosf(angle), from.y + distance * sinf(angle)};
}

static point draw_point(random_stream *r, const image *im, float margin)
{
    float x = random_between(r, margin, (float)im->width - margin);
    return (point){x, random_between(r, margin, (float)im->height - margin)};
}

static paint draw_paint(random_stream *r, float opacity)
{
    paint p = {.opacity = opacity};
    for (int c = 0; c < 3; c++) p.rgb[c] = random_between(r, 0, 255);
    return p;
}

static float shorter_side(const image *im)
{
    return (float)MIN(im->width, im->height);
}

static void paint_gradient(image *im, random_stream *r)
{
    paint base = draw_paint(r, 1), across = draw_paint(r, 1), down = draw_paint(r, 1);
    float dx = 0.3f / (float)im->width, dy = 0.3f / (float)im->height;
    for (int y = 0; y < im->height; y++)
        for (int x = 0; x < im->width; x++)
            for (int c = 0; c < 3; c++)
                image_pixel(im, x, y)[c] =
                    (uint8_t)(base.rgb[c] + (across.rgb[c] - base.rgb[c]) * dx * (float)x +
                              (down.rgb[c] - base.rgb[c]) * dy * (float)y);
}

/* A bar anywhere, at any angle. Its length and thickness are shares of the image's shorter side. */
static void paint_bar(image *im, random_stream *r, float length, float thickness, float opacity)
{
    point centre = draw_point(r, im, 0);
    float angle = random_between(r, 0, TURN), side = shorter_side(im);
    float reach = random_between(r, 0.25f, 0.5f) * length * side;
    float half = random_between(r, 0.25f, 0.5f) * thickness * side;
    point ends[] = {step_from(centre, reach, angle), step_from(centre, -reach, angle)};
    float normal = angle + TURN / 4;
    polygon bar = {{step_from(ends[0], half, normal), step_from(ends[1], half, normal),
                    step_from(ends[1], -half, normal), step_from(ends[0], -half, normal)},
                   4};
    fill_polygon(im, &bar, draw_paint(r, opacity));
}

static void paint_clutter(image *im, random_stream *r)
{
    paint_gradient(im, r);
    for (int i = 0; i < 4; i++) paint_bar(im, r, 1.6f, 0.35f, 0.25f); /* faint bands */
    for (int i = 0; i < 6; i++) paint_bar(im, r, 0.6f, 0.04f, 0.9f);  /* sticks */
    for (int i = 0; i < 14; i++) paint_bar(im, r, 0.07f, 0.04f, 1);   /* specks */
}

static polygon shape_outline(int shape, point centre, float radius, float angle)
{
    static const int corner_counts[SHAPE_CLASSES] = {MAX_CORNERS, 4, 3, 10};
    polygon p = {.count = corner_counts[shape]};
    for (int i = 0; i < p.count; i++) {
        float reach = shape == SHAPE_STAR && i % 2 ? 0.45f * radius : radius;
        p.corners[i] = step_from(centre, reach, angle + TURN * (float)i / (float)p.count);
    }
    return p;
}

/* A colour that stands out from the pixel behind it. */
static paint draw_contrasting_paint(random_stream *r, const uint8_t *behind)
{
    const float least_contrast = 160;
    for (;;) {
        paint p = draw_paint(r, 1);
        float contrast = 0;
        for (int c = 0; c < 3; c++) contrast += fabsf(p.rgb[c] - (float)behind[c]);
        if (contrast >= least_contrast) return p;
    }
}

/* Shapes may touch and overlap a little, but none hides another. */
static bool is_crowded(box b, const labelled_box *others, int count)
{
    for (int i = 0; i < count; i++) {
        box o = others[i].bounds;
        if (fabsf(b.x - o.x) < 0.42f * (b.w + o.w) && fabsf(b.y - o.y) < 0.42f * (b.h + o.h))
            return true;
    }
    return false;
}

static bool try_shape(image *im, labelled_box *boxes, int count, random_stream *r)
{
    int shape = random_below(r, SHAPE_CLASSES);
    float radius = shorter_side(im) * 0.11f * exp2f(random_between(r, 0, 1.2f));
    point centre = draw_point(r, im, radius);
    polygon outline = shape_outline(shape, centre, radius, random_between(r, 0, TURN));
    bounds b = polygon_bounds(&outline);
    float width = (float)im->width, height = (float)im->height;
    box extent = {(b.low.x + b.high.x) / (2 * width), (b.low.y + b.high.y) / (2 * height),
                  (b.high.x - b.low.x) / width, (b.high.y - b.low.y) / height};
    if (is_crowded(extent, boxes, count)) return false;
    const uint8_t *behind = image_pixel(im, (int)centre.x, (int)centre.y);
    fill_polygon(im, &outline, draw_contrasting_paint(r, behind));
    boxes[count] = (labelled_box){extent, shape};
    return true;
}

static void add_noise(image *im, random_stream *r)
{
    int strength = 6 + random_below(r, 24);
    for (size_t at = 0; at < image_bytes(im); at += IMAGE_PIXEL_BYTES) {
        uint64_t bits = random_mix(r->key, r->position++);
        for (int c = 0; c < 3; c++, bits >>= 8) {
            int noisy = im->pixels[at + (size_t)c] + ((int)(bits & 0xFF) - 128) * strength / 128;
            im->pixels[at + (size_t)c] = (uint8_t)MIN(255, MAX(0, noisy));
        }
    }
}

int scene_paint(image *im, labelled_box boxes[SCENE_MAX_SHAPES], uint64_t key)
{
    enum { ATTEMPTS = 20 };
    random_stream r = random_start(key, 0);
    paint_clutter(im, &r);
    int wanted = 1 + random_below(&r, SCENE_MAX_SHAPES), count = 0;
    for (int i = 0; i < ATTEMPTS && count < wanted; i++) count += try_shape(im, boxes, count, &r);
    for (int i = 0; i < 2; i++) paint_bar(im, &r, 0.9f, 0.012f, 0.8f); /* scratches on top */
    add_noise(im, &r);
    return count;
}
