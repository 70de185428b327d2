/* Runs each test of test_bindings.py as a test of this program. */
#include "support/python.h"

#include "base/text.h"

#include <string.h>

static const char SCRIPT[] = "tests/test_bindings.py", PREFIX[] = "def test_";

static void run_script(void)
{
    python_run((const char *const[]){"python3", SCRIPT, test_name(), NULL}, true);
}

static void report_no_script(void)
{
    test_fail("%s cannot be read", SCRIPT);
}

__attribute__((constructor)) static void register_script(void)
{
    arena memory = {0};
    text_reader text;
    bool opened = text_open(&text, &memory, SCRIPT, &(error){0});
    if (!opened) test_register(__FILE__, "script", report_no_script, NO_DEVICE);
    for (char *line; opened && (line = text_next_line(&text));) {
        if (strncmp(line, PREFIX, strlen(PREFIX)) != 0) continue;
        line += strlen(PREFIX);
        test_register(__FILE__, strsep(&line, "("), run_script, EVERY_DEVICE);
    }
    arena_free(&memory);
}
