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
    int count;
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

void draw_detections(image *im, detection_list list, const char *const *names)
{
    int scale = MAX((int)lround(sqrt((double)im->width * im->height) / 420), 1);
    for (int i = 0; i < list.count; i++)
        if (detection_starts_box(list, i))
            draw_frame(im, box_rectangle(im, list.items[i].bounds), scale + 1,
                       class_colour(list.items[i].class_id));

    caption_history history = {0};
    for (const detection *d = list.items; d < list.items + list.count; d++) {
        char text[LONGEST_CAPTION];
        snprintf(text, sizeof text, "%.*s %.0f%%", LONGEST_CAPTION - 16, names[d->class_id],
                 100 * d->score);
        keep_ascii(text);
        int margin = scale * CAPTION_MARGIN, width = scale * stb_easy_font_width(text) + 2 * margin;
        rectangle place = place_caption(&history, im, box_rectangle(im, d->bounds), width,
                                        scale * CAPTION_HEIGHT);
        fill(im, place, class_colour(d->class_id));
        draw_text(im, text, place.left + margin, place.top + margin, scale);
    }
}
