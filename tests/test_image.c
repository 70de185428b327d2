/* Reading, writing and reducing images. */
#include "test.h"

#include "data/image.h"

#include <stdlib.h>
#include <string.h>

/* Its quadrants are red, green, blue and white, in reading order. */
static image quadrants(int width, int height)
{
    image im = {.width = width, .height = height};
    im.pixels = test_alloc(image_bytes(&im), 1);
    for (int y = 0; y < height; y++)
        for (int x = 0; x < width; x++) {
            int quadrant = (2 * x >= width) + 2 * (2 * y >= height);
            for (int c = 0; c < 3; c++)
                image_pixel(&im, x, y)[c] = quadrant == c || quadrant == 3 ? 255 : 0;
        }
    return im;
}

static char colour_letter(const image *im, int x, int y)
{
    const uint8_t *p = image_pixel(im, x, y);
    return "?RG?B??W"[(p[0] > 127) + 2 * (p[1] > 127) + 4 * (p[2] > 127)];
}

static char *corner_letters(const image *im)
{
    int right = im->width - 1, bottom = im->height - 1;
    return test_format("%c%c%c%c", colour_letter(im, 0, 0), colour_letter(im, right, 0),
                       colour_letter(im, 0, bottom), colour_letter(im, right, bottom));
}

static char *written_bytes(const char *name, size_t *size)
{
    image im = quadrants(48, 32);
    assert_ok(image_write(&im, test_path(name), test_error()));
    return test_read(test_path(name), size);
}

static const char *read_failure(const char *path)
{
    image im;
    assert_false(image_read(&im, path, 3, test_error()));
    assert_null(im.pixels);
    assert_contains(test_error()->message, path);
    return test_error()->message;
}

TEST(png_keeps_every_pixel_whatever_its_name)
{
    size_t size;
    const char *png = written_bytes("a.PNG", &size);
    image original = quadrants(48, 32), read;
    assert_ok(image_read(&read, test_write_bytes("a.jpg", png, size), 3, test_error()));
    assert_int_equal(image_bytes(&read), image_bytes(&original));
    for (size_t at = 0; at < image_bytes(&read); at += IMAGE_PIXEL_BYTES)
        assert_memory_equal(read.pixels + at, original.pixels + at, 3);
    image_free(&read);
}

TEST(grey_is_luma_in_all_three_channels)
{
    written_bytes("a.png", NULL);
    image read;
    assert_ok(image_read(&read, test_path("a.png"), 1, test_error()));
    for (int c = 0; c < 3; c++) assert_near(image_pixel(&read, 47, 0)[c], 0.587 * 255, 1);
    image_free(&read);
    assert_false(image_read(&read, test_path("a.png"), 4, test_error()));
}

TEST(all_eight_orientations_are_turned_upright)
{
    static const char *const upright[] = {"RGBW", "GRWB", "WBGR", "BWRG",
                                          "RBGW", "BRWG", "WGBR", "GWRB"};
    /* An APP1 segment whose big-endian TIFF directory has one entry. */
    char exif[] = "\xFF\xD8\xFF\xE1\0\x22"
                  "Exif\0\0MM\0\x2A\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0?\0\0\0\0\0\0";
    size_t size, header = sizeof exif - 1;
    const char *jpeg = written_bytes("a.jpg", &size);
    char *file = test_alloc(header + size, 1), *value = memchr(exif, '?', header);
    memcpy(file + header, jpeg + 2, size - 2);
    for (int i = 0; i < 8; i++) {
        *value = (char)(i + 1);
        memcpy(file, exif, header);
        image im;
        assert_ok(
            image_read(&im, test_write_bytes("b.jpg", file, header + size - 2), 3, test_error()));
        assert_string_equal(corner_letters(&im), upright[i]);
        assert_int_equal(im.width, i < 4 ? 48 : 32);
        assert_int_equal(im.turned, i > 0);
        image_free(&im);
    }
}

TEST(a_file_cut_short_is_an_error)
{
    static const char *const names[] = {"a.jpg", "a.png"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        size_t size;
        const char *whole = written_bytes(names[i], &size);
        for (size_t kept = 1; kept < size - 8; kept += 7)
            read_failure(test_write_bytes("cut", whole, kept));
        assert_contains(read_failure(test_write_bytes("cut", whole, size - 30)), "truncated");
    }
    char ppm[1000] = "P6 20 20 255\n";
    assert_contains(read_failure(test_write_bytes("cut", ppm, sizeof ppm)), "truncated");
}

TEST(what_is_no_image_is_named)
{
    assert_contains(read_failure(test_write("empty.jpg", "")), "empty");
    assert_contains(read_failure(test_write("text.jpg", "hello")), "not a JPEG");
    assert_contains(read_failure(test_write("web.jpg", "RIFF1234WEBPVP8 ")), "WebP");
    assert_contains(read_failure(test_path("absent.jpg")), "No such file");
}

TEST(a_16_bit_file_that_is_nearly_black_is_noted)
{
    /* One grey pixel, not compressed, with no checksums. */
    char png[] = "\x89PNG\r\n\x1A\n\0\0\0\x0DIHDR\0\0\0\1\0\0\0\1\x10\0\0\0\0sum."
                 "\0\0\0\x0EIDAT\x78\1\1\3\0\xFC\xFF\0?\xFFsum.sum.\0\0\0\0IENDsum.";
    char *high_byte = memchr(png, '?', sizeof png);
    for (int level = 15; level <= 16; level++) {
        image im;
        *high_byte = (char)level;
        assert_ok(image_read(&im, test_write_bytes("a.png", png, sizeof png - 1), 3, test_error()));
        assert_int_equal(image_pixel(&im, 0, 0)[1], level);
        assert_int_equal(im.dim, level == 15);
        image_free(&im);
    }
    assert_contains(test_warnings(), "under 7%");
    assert_contains(read_failure(test_write("a.pgm", "P5 1 1 65535\nab")), "16-bit PNM");
}

TEST(reducing_keeps_the_whole_picture)
{
    image im = quadrants(103, 62), smaller;
    assert_ok(image_reduce(&smaller, &im, 4, test_error()));
    assert_int_equal(smaller.width, 25);
    assert_int_equal(smaller.height, 15);
    assert_string_equal(corner_letters(&smaller), "RGBW");
    assert_near(image_pixel(&smaller, 12, 0)[0], 150, 30); /* the middle is still the middle */
    image_free(&smaller);
}
