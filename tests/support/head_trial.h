/* Random detection heads, as networks whose input goes straight to the head. */
#pragma once

#include "../oracle/head.h"
#include "../test.h"

#include "base/random.h"
#include "net/plan.h"

/* Every option of `section` is drawn, on a grid of this size. */
head_case head_trial_draw(random_stream *r, const char *section, int columns, int rows);

/* The section, as a cfg has it. */
char *head_trial_text(const head_case *h);

/* A network with the input of `h` and these layers, on the test's device. */
net *head_trial_open(const head_case *h, const char *layers);

/* One image's inputs, which the test's type holds exactly. They are rounded to multiples of
 * `grain`, unless that is 0. */
void head_trial_fill(float *inputs, random_stream *r, const head_case *h, float grain);

#define RANDOM_PICK(r, type, ...)                                                                  \
    ((type[]){__VA_ARGS__})[random_below(r, COUNT_OF(((type[]){__VA_ARGS__})))]
