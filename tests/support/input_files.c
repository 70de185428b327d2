/* The files of test_inputs.c that are not text. */
#include "input_rows.h"
#include "toy_detector.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

void input_write_utf16_list(void)
{
    const char *list = test_read(test_path("train.txt"), NULL);
    uint16_t *wide = test_alloc(strlen(list) + 1, sizeof *wide);
    wide[0] = 0xFEFF;
    for (size_t i = 0; list[i]; i++) wide[i + 1] = (uint8_t)list[i];
    test_write_bytes("train.txt", wide, (strlen(list) + 1) * sizeof *wide);
}

void input_write_300_boxes(void)
{
    const char *rows = "";
    for (int i = 0; i < 300; i++) rows = test_format("%s0 %g .5 .2 .2\n", rows, 0.2 + i / 500.0);
    for (int i = 0; i < TOY_IMAGES; i++) test_write(test_format("img/a%d.txt", i), rows);
}

static char *encode_jpeg(image im, size_t *size)
{
    char *bytes = image_encode_jpeg(&im, NULL, size, test_error());
    assert_ok(bytes);
    test_defer(free, bytes);
    return bytes;
}

/* Orientation 6 brings the bottom left corner to the top left. */
void input_write_sideways_jpeg(void)
{
    static const char start[] = "\xFF\xD8\xFF\xE1\0\x22"
                                "Exif\0\0MM\0*\0\0\0\x08\0\x01"
                                "\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
    size_t size, length = sizeof start - 1;
    const char *plain = encode_jpeg(toy_image(0, 3, 0), &size);
    char *tagged = memcpy(test_alloc(length + size, 1), start, length);
    memcpy(tagged + length, plain + 2, size - 2);
    test_write_bytes("img/a0.png", tagged, length + size - 2);
}

void input_write_half_a_jpeg(void)
{
    size_t size;
    const char *bytes = encode_jpeg(toy_image(0, 0, 0), &size);
    test_write_bytes("img/a0.png", bytes, size / 2);
}

static uint8_t *put_number(uint8_t *to, size_t number)
{
    for (int shift = 24; shift >= 0; shift -= 8) *to++ = (uint8_t)(number >> shift);
    return to;
}

static uint8_t *put_chunk(uint8_t *to, const char type[4], const void *data, size_t size)
{
    to = put_number(to, size);
    memcpy(to, type, 4);
    memcpy(to + 4, data, size);
    return put_number(to + 4 + size, crc32_z(0, to, 4 + size));
}

enum { PNG_RGB = 2, PNG_PALETTE = 3, PNG_RGBA = 6 };

/* The first image of the set, under this name, with `spot` as the bytes of its red pixels. */
static void write_png(const char *name, int kind, int depth, const uint8_t *spot, size_t pixel)
{
    image im = toy_image(0, 0, 0);
    size_t row = 1 + TOY_SIDE * pixel;
    uint8_t *rows = test_alloc(TOY_SIDE, row);
    for (int y = 0; y < TOY_SIDE; y++)
        for (int x = 0; x < TOY_SIDE; x++)
            if (image_pixel(&im, x, y)[0]) memcpy(rows + y * row + 1 + x * pixel, spot, pixel);
    uLongf size = compressBound(TOY_SIDE * row);
    uint8_t *packed = test_alloc(size, 1), *file = test_alloc(size + 128, 1);
    assert_int_equal(compress(packed, &size, rows, TOY_SIDE * row), Z_OK);

    uint8_t header[13] = {[3] = TOY_SIDE, [7] = TOY_SIDE, (uint8_t)depth, (uint8_t)kind};
    uint8_t *end = put_chunk(mempcpy(file, "\x89PNG\r\n\x1A\n", 8), "IHDR", header, sizeof header);
    if (kind == PNG_PALETTE) end = put_chunk(end, "PLTE", "\0\0\0\xFF\0\0", 6);
    end = put_chunk(put_chunk(end, "IDAT", packed, size), "IEND", "", 0);
    test_write_bytes(name, file, (size_t)(end - file));
}

void input_write_png_variants(void)
{
    write_png("img/a0.png", PNG_PALETTE, 8, (uint8_t[]){1}, 1);
    write_png("img/a1.png", PNG_RGB, 16, (uint8_t[6]){255, 255}, 6);
    write_png("img/a2.png", PNG_RGBA, 8, (uint8_t[4]){255}, 4);
    test_write("img/a1.txt", test_read(test_path("img/a0.txt"), NULL));
    test_write("img/a2.txt", test_read(test_path("img/a0.txt"), NULL));
}

/* The first image of the set, in two forms that our own encoder does not write. */
void input_write_jpeg_variants(void)
{
    static const char *const names[] = {"cmyk.jpg", "progressive.jpg"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        size_t size;
        const char *bytes = test_read(test_format("tests/samples/%s", names[i]), &size);
        test_write_bytes(names[i], bytes, size);
    }
}

void input_write_12_bit_png(void)
{
    write_png("img/a0.png", PNG_RGB, 16, (uint8_t[6]){15, 255}, 6);
}

void input_write_thin_images(void)
{
    image strip = {test_alloc((size_t)4000 * 20, IMAGE_PIXEL_BYTES), .width = 4000, .height = 20};
    image dot = {strip.pixels, .width = 1, .height = 1};
    assert_ok(image_write(&strip, test_path("strip.png"), test_error()) &&
              image_write(&dot, test_path("dot.png"), test_error()));
}

void input_write_huge_jpeg(void)
{
    enum { WIDTH = 12000, HEIGHT = 9000 };
    test_skip_unless_thorough();
    image im = {test_alloc((size_t)WIDTH * HEIGHT, IMAGE_PIXEL_BYTES), .width = WIDTH,
                .height = HEIGHT};
    for (int y = HEIGHT / 16; y < 3 * HEIGHT / 16; y++)
        for (int x = WIDTH / 16; x < 3 * WIDTH / 16; x++) image_pixel(&im, x, y)[0] = 255;
    assert_ok(image_write(&im, test_path("huge.jpg"), test_error()));
}

void input_write_nan_weight(void)
{
    enum { FIRST_KERNEL = 28 };
    size_t size;
    char *bytes = test_read(test_path("w.weights"), &size);
    memcpy(bytes + FIRST_KERNEL, &(float){NAN}, sizeof(float));
    test_write_bytes("w.weights", bytes, size);
}
