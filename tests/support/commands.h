/* For tests that run the program in their own folder and read what it prints. */
#pragma once

#include "../test.h"

#define RUN_IN_FOLDER(text, ...)                                                                   \
    test_darknet((program_setting){.folder = test_folder(), .input = (text)},                      \
                 (const char *const[]){__VA_ARGS__, "--device",                                    \
                                       test_device()->is_gpu ? "gpu" : "cpu", NULL})

program_result succeeded(program_result r);
void assert_refused(program_result r, const char *cause);
double number_after(const char *text, const char *label);
const char *text_of(const char *name); /* of a file in the test's folder */
