/* Running the tests that are written in Python. */
#pragma once

#include "../test.h"

/* `words` are python3, a script and its arguments, up to a NULL. The script finds the library under
 * test in DARKNET_LIBRARY, and a device test's target in DARKNET_DEVICE and DARKNET_PRECISION. Its
 * failure is the test's, and its status 77 skips the test, for the reason that it prints. Returns
 * what it prints. */
const char *python_run(const char *const *words, bool loads_library);

/* Makes each test_NAME function of a script a test, which runs it as `python3 SCRIPT NAME`. */
#define PYTHON_SUITE(script)                                                                       \
    static void run_script(void)                                                                   \
    {                                                                                              \
        python_run((const char *const[]){"python3", script, test_name(), NULL}, true);             \
    }                                                                                              \
    __attribute__((constructor)) static void register_script(void)                                 \
    {                                                                                              \
        python_register(__FILE__, script, run_script);                                             \
    }

void python_register(const char *suite_file, const char *script, void (*run)(void));
