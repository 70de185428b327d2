#include "tasks/draw.h"

#include <stdio.h>

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-function"
#include <stb/stb_easy_font.h>
#pragma GCC diagnostic pop

enum { LONGEST_CAPTION = 96, CAPTION_HEIGHT = 12, CAPTION_MARGIN = 2 }; /* in the font's units */

typedef struct {
    uint8_t rgb[3];
} colour;

/* `right` and `bottom` are just outside it. */
typedef struct {
    int left, top, right, bottom;
} rectangle;

static void fill(image *im, rectangle r, colour c)
{
    for (int y = MAX(r.top, 0); y < MIN(r.bottom, im->height); y++)
        for (int x = MAX(r.left, 0); x < MIN(r.right, im->width); x++)
            memcpy(image_pixel(im, x, y), c.rgb, sizeof c.rgb);
}

/* Hues a golden angle apart, all light enough to carry black letters. */
static colour class_colour(int class_id)
{
    float hue = 0.3f + 0.618034f * (float)class_id;
    colour c;
    for (int i = 0; i < 3; i++) {
        float wave = cosf(2 * (float)M_PI * (hue - (float)i / 3));
        c.rgb[i] = (uint8_t)clamp(185 + 125 * wave, 0, 255);
    }
    return c;
}

static int to_pixels(float fraction, int side)
{
    return (int)lroundf(clamp(fraction, 0, 1) * (float)side);
}

static rectangle box_rectangle(const image *im, box b)
{
    return (rectangle){to_pixels(b.x - b.w / 2, im->width), to_pixels(b.y - b.h / 2, im->height),
                       to_pixels(b.x + b.w / 2, im->width), to_pixels(b.y + b.h / 2, im->height)};
}

static void draw_frame(image *im, rectangle r, int line, colour c)
{
    fill(im, (rectangle){r.left, r.top, r.right, r.top + line}, c);
    fill(im, (rectangle){r.left, r.bottom - line, r.right, r.bottom}, c);
    fill(im, (rectangle){r.left, r.top, r.left + line, r.bottom}, c);
    fill(im, (rectangle){r.right - line, r.top, r.right, r.bottom}, c);
}

/* Leaves what the font has, and one question mark for each other character. */
static void keep_ascii(char *text)
{
    char *to = text;
    for (const uint8_t *from = (const uint8_t *)text; *from; from++)
        if ((*from & 0xC0) != 0x80) *to++ = (char)(*from >= ' ' && *from <= '~' ? *from : '?');
    *to = '\0';
}

static void draw_text(image *im, const char *text, int x, int y, int scale)
{
    enum { MOST_STROKES = 32 };
    struct {
        float x, y, z;
        uint8_t rgba[4];
    } strokes[MOST_STROKES][4];
    for (; *text; text++) {
        char letter[] = {*text, '\0'};
        int count = stb_easy_font_print(0, 0, letter, NULL, strokes, sizeof strokes);
        for (int i = 0; i < count; i++) {
            rectangle stroke = {x + scale * (int)strokes[i][0].x, y + scale * (int)strokes[i][0].y,
                                x + scale * (int)strokes[i][2].x, y + scale * (int)strokes[i][2].y};
            fill(im, stroke, (colour){{0}});
        }
        x += scale * stb_easy_font_width(letter);
    }
}

static bool rectangles_meet(rectangle a, rectangle b)
{
    return a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
}

/* The latest captions. Boxes come from left to right, so older ones are seldom in the way. */
typedef struct {
    rectangle places[64];
    int count, scale;
} caption_history;

/* Above the box if there is room, and moved down from there until it covers no other caption. */
static rectangle place_caption(caption_history *history, const image *im, rectangle around,
                               int width, int height)
{
    int left = MAX(MIN(around.left, im->width - width), 0), top = MAX(around.top - height, 0);
    rectangle place = {left, top, left + width, top + height};
    for (int i = 0; i < MIN(history->count, COUNT_OF(history->places)); i++) {
        rectangle other = history->places[i];
        if (!rectangles_meet(place, other)) continue;
        if (other.bottom > around.bottom || other.bottom + height > im->height) break;
        place.top = other.bottom;
        place.bottom = other.bottom + height;
        i = -1;
    }
    return history->places[history->count++ % COUNT_OF(history->places)] = place;
}

/* Lines and letters are one unit thicker for every `step` pixels of the image's mean side. */
static int scale_for(const image *im, int step)
{
    return MAX((int)lround(sqrt((double)im->width * im->height) / step), 1);
}

/* So that captions do not bury the small objects of a large image. */
static int scale_for_boxes(const image *im, detection_list list)
{
    enum { STEP = 32 };
    double logs = 0;
    for (int i = 0; i < list.count; i++) {
        pixel_box b = box_in_pixels(list.items[i].bounds, im->width, im->height);
        logs += log(fmax(b.width * b.height, 1));
    }
    return MAX((int)lround(exp(logs / (2.0 * MAX(list.count, 1))) / STEP), 1);
}

/* A negative `score` is left out. */
static void draw_caption(image *im, caption_history *history, box around, const char *name,
                         float score, colour c)
{
    char text[LONGEST_CAPTION];
    snprintf(text, sizeof text, score < 0 ? "%.*s" : "%.*s %.0f%%", LONGEST_CAPTION - 16, name,
             100 * score);
    keep_ascii(text);
    int scale = history->scale, margin = scale * CAPTION_MARGIN;
    int width = scale * stb_easy_font_width(text) + 2 * margin;
    rectangle place =
        place_caption(history, im, box_rectangle(im, around), width, scale * CAPTION_HEIGHT);
    fill(im, place, c);
    draw_text(im, text, place.left + margin, place.top + margin, scale);
}

void draw_detections(image *im, detection_list list, const char *const *names)
{
    int scale = MIN(scale_for(im, 420), scale_for_boxes(im, list));
    for (int i = 0; i < list.count; i++)
        if (detection_starts_box(list, i))
            draw_frame(im, box_rectangle(im, list.items[i].bounds), scale + 1,
                       class_colour(list.items[i].class_id));
    caption_history history = {.scale = scale};
    for (const detection *d = list.items; d < list.items + list.count; d++)
        draw_caption(im, &history, d->bounds, names[d->class_id], d->score,
                     class_colour(d->class_id));
}

void draw_matches(image *im, match_list matches, const char *const *names)
{
    int scale = scale_for(im, 700);
    const colour right = {{80, 220, 100}}, wrong = {{255, 90, 90}}, missed = {{255, 225, 60}};
    const match *end = matches.items + matches.count;
    for (const match *m = matches.items; m < end; m++) {
        bool is_right = m->true_class == m->found_class;
        if (!is_right && m->true_class != MATCH_NOTHING)
            draw_frame(im, box_rectangle(im, m->truth), scale + 1, missed);
        if (m->found_class != MATCH_NOTHING)
            draw_frame(im, box_rectangle(im, m->found), scale + !is_right,
                       is_right ? right : wrong);
    }
    caption_history history = {.scale = scale};
    for (const match *m = matches.items; m < end; m++) {
        if (m->true_class == m->found_class) continue;
        if (m->found_class != MATCH_NOTHING)
            draw_caption(im, &history, m->found, names[m->found_class], m->score, wrong);
        if (m->true_class != MATCH_NOTHING)
            draw_caption(im, &history, m->truth, names[m->true_class], -1, missed);
    }
}
