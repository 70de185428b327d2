/* A detector whose answers are known, in the test's folder: n.cfg, w.weights, o.names and o.data.
 *
 * It sees a 32 x 32 input as 4 x 4 cells, and reports a box over every cell that has red in it as
 * class 0, "ruby", and over every cell that has green as class 1, "jade". */
#pragma once

#include "../test.h"

#include "data/image.h"

enum { TOY_SIDE = 32, TOY_CELL = 8 };

/* Its layers pass on the image times `gain` squared, before they take that factor out again. */
void toy_write_model(float gain);

/* Black, but for a spot of colour (0 red, 1 green) in one cell. It lasts as long as the test. */
image toy_image(int column, int row, int colour);

/* Writes a toy_image as a PNG file, whatever the name, and returns its path. */
const char *toy_write_image(const char *name, int column, int row, int colour);

/* img/a0.png to a7.png with their labels, all of them listed in train.txt and in valid.txt. Image i
 * has colour i % 2 in column i % 4 and row i / 2. */
enum { TOY_IMAGES = 8 };
void toy_write_set(void);

/* Runs the program in the test's folder, on the CPU. */
#define TOY_RUN(text, ...)                                                                         \
    test_darknet((program_setting){.folder = test_folder(), .input = (text)},                      \
                 (const char *const[]){"--device", "cpu", __VA_ARGS__, NULL})

/* That set, with an o.data and an n.cfg that train on it: 20 steps of 4 images. */
void toy_write_project(void);
