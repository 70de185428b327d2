/* Running the tests that are written in Python. */
#pragma once

#include "../test.h"

/* `words` are python3, a script and its arguments, up to a NULL. The script finds the library under
 * test in DARKNET_LIBRARY, and a device test's target in DARKNET_DEVICE and DARKNET_PRECISION. Its
 * failure is the test's, and its status 77 skips the test, for the reason that it prints. Returns
 * what it prints. */
const char *python_run(const char *const *words, bool loads_library);
