#include "data/motion.h"

#include "base/random.h"
#include "data/pairs.h"

#include <complex.h>

enum { WIDTH = 192, HEIGHT = 128 };
enum { FEWEST_SHAPES = 3, MOST_SHAPES = 7, OCTAVES = 3 };

typedef enum { OUTLINE_DISC, OUTLINE_SQUARE, OUTLINE_TRIANGLE, OUTLINE_NONE } outline;

/* Points are complex numbers, so that one product turns and scales. */
typedef struct {
    float complex centre, axis; /* in the frame: the sprite's origin, and its unit along x */
    float complex inverse;      /* of the axis */
} pose;

typedef struct {
    outline outline;
    float radius;
    pose poses[2];
    float colour[3], contrast, grain; /* the grain is the finest octave's cell, in pixels */
    uint64_t texture;
} sprite;

static float complex draw_direction(random_stream *r, float most_radians)
{
    return cexpf(I * random_between(r, -most_radians, most_radians));
}

static pose pose_of(float complex centre, float complex axis)
{
    return (pose){centre, axis, 1 / axis};
}

/* `agility` is 1 for a shape, and less for the background. */
static sprite draw_sprite(random_stream *r, const image *frame, outline kind, float agility)
{
    const float half_turn = (float)M_PI, most_pixels = 12, most_radians = 0.12f,
                most_growth = 0.08f;
    float side = (float)MIN(frame->width, frame->height);
    sprite s = {.outline = kind, .radius = side * random_between(r, 0.12f, 0.3f)};
    float complex centre = random_between(r, 0, (float)frame->width);
    centre += I * random_between(r, 0, (float)frame->height);
    s.poses[0] = pose_of(centre, draw_direction(r, half_turn));

    float complex shift = draw_direction(r, half_turn);
    shift *= random_between(r, 0, agility * most_pixels);
    float complex turn = draw_direction(r, agility * agility * most_radians);
    turn *= random_scale(r, 1 + agility * agility * most_growth);
    s.poses[1] = pose_of(centre + shift, s.poses[0].axis * turn);

    for (int c = 0; c < 3; c++) s.colour[c] = random_between(r, 50, 205);
    s.contrast = random_between(r, 40, 110);
    s.grain = random_between(r, 2.5f, 5);
    s.texture = random_mix(r->key, r->position++);
    return s;
}

static bool covers(const sprite *s, float complex at)
{
    float x = crealf(at) / s->radius, y = fabsf(cimagf(at)) / s->radius;
    switch (s->outline) {
    case OUTLINE_DISC: return x * x + y * y < 0.8f;
    case OUTLINE_SQUARE: return fmaxf(fabsf(x), y) < 0.8f;
    case OUTLINE_TRIANGLE: return x > -0.6f && x + 1.732f * y < 1.2f;
    default: return true;
    }
}

/* Random colours at whole coordinates, blended between them. */
static void add_noise(float rgb[3], uint64_t key, float complex at, float strength)
{
    float x = floorf(crealf(at)), y = floorf(cimagf(at));
    float across = crealf(at) - x, down = cimagf(at) - y;
    for (int corner = 0; corner < 4; corner++) {
        int right = corner % 2, below = corner / 2;
        uint64_t bits =
            random_mix(key, (uint64_t)(((int64_t)y + below) * 65536 + (int64_t)x + right));
        float weight = strength * (right ? across : 1 - across) * (below ? down : 1 - down);
        for (int c = 0; c < 3; c++, bits >>= 8)
            rgb[c] += weight * ((float)(bits & 0xFF) / 255 - 0.5f);
    }
}

static void paint_pixel(uint8_t *pixel, const sprite *s, float complex at)
{
    float rgb[3] = {s->colour[0], s->colour[1], s->colour[2]}, cell = s->grain;
    for (int octave = 0; octave < OCTAVES; octave++) {
        add_noise(rgb, s->texture + (uint64_t)octave, at / cell, s->contrast);
        cell *= 2.7f;
    }
    for (int c = 0; c < 3; c++) pixel[c] = (uint8_t)(clamp(rgb[c], 0, 255) + 0.5f);
}

/* The first sprite that covers a pixel is the one that shows there. The last covers all. */
static void paint_frame(const frame_pair *pair, int frame, const sprite *sprites)
{
    const image *im = &pair->frames[frame];
    for (int y = 0; y < im->height; y++)
        for (int x = 0; x < im->width; x++) {
            float complex here = (float)x + I * (float)y, on_sprite;
            const sprite *s = sprites;
            for (;; s++) {
                on_sprite = (here - s->poses[frame].centre) * s->poses[frame].inverse;
                if (covers(s, on_sprite)) break;
            }
            paint_pixel(image_pixel(im, x, y), s, on_sprite);
            if (frame == 1) continue;
            float complex moved = s->poses[1].centre + on_sprite * s->poses[1].axis - here;
            pair->truth.vectors[(size_t)y * im->width + x] =
                (flow_vector){crealf(moved), cimagf(moved)};
        }
}

static void paint_stack(dataset_item *item, uint64_t key)
{
    frame_pair pair = pair_in_stack(&item->contents);
    random_stream r = random_start(key, 0);
    sprite sprites[MOST_SHAPES + 1];
    int shapes = FEWEST_SHAPES + random_below(&r, MOST_SHAPES - FEWEST_SHAPES + 1);
    for (int i = 0; i < shapes; i++)
        sprites[i] = draw_sprite(&r, pair.frames, (outline)random_below(&r, OUTLINE_NONE), 1);
    sprites[shapes] = draw_sprite(&r, pair.frames, OUTLINE_NONE, 0.55f);
    for (int frame = 0; frame < 2; frame++) paint_frame(&pair, frame, sprites);
}

bool motion_create(dataset *set, arena *a, int count, int width, int height, error *err)
{
    return generated_create(set, a, count, width, STACK_FRAMES * height, err) &&
           generated_paint(set, paint_stack, err);
}

static bool write_files(generated_item item, arena *scratch, const frame_pair *pair)
{
    size_t size = 0;
    const void *flo = flow_field_encode(&pair->truth, scratch, &size, &(error){0});
    return flo && generated_write_jpeg(item, motion_generator.listed[0], &pair->frames[0]) &&
           generated_write_jpeg(item, motion_generator.listed[1], &pair->frames[1]) &&
           generated_write_file(item, motion_generator.listed[2], flo, size);
}

static bool write_pair(generated_item item, uint64_t key)
{
    arena scratch = {0};
    dataset one;
    bool written = generated_create(&one, &scratch, 1, WIDTH, STACK_FRAMES * HEIGHT, &(error){0});
    if (written) {
        paint_stack(one.items, key);
        frame_pair pair = pair_in_stack(&one.items->contents);
        written = write_files(item, &scratch, &pair);
    }
    arena_free(&scratch);
    return written;
}

const generator motion_generator = {400, 50, {"a.jpg", "b.jpg", ".flo"}, .write = write_pair};
