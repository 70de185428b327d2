/* Runs each test of test_bindings.py as a test of this program. */
#include "test.h"

#include "base/text.h"
#include "net/devices.h"

#include <dlfcn.h>
#include <libgen.h>
#include <string.h>

enum { SKIPPED = 77, NOT_FOUND = 127 };

static const char SCRIPT[] = "tests/test_bindings.py", PREFIX[] = "def test_";

/* A library that was built with AddressSanitizer needs its runtime loaded before Python. */
static const char *preloaded(void)
{
    Dl_info runtime;
    void *symbol = dlsym(RTLD_DEFAULT, "__asan_init");
    return symbol && dladdr(symbol, &runtime) ? runtime.dli_fname : "";
}

static void run_script(void)
{
    const char *environment[] = {
        test_format("DARKNET_DEVICE=%s", test_device()->is_gpu ? "gpu" : "cpu"),
        test_format("DARKNET_PRECISION=%s", dtype_name(test_type())),
        test_format("LD_PRELOAD=%s", preloaded()),
        "ASAN_OPTIONS=detect_leaks=0",
        NULL,
    };
    const char *library =
        test_format("%s/libdarknet.so", dirname(test_format("%s", test_get_options()->program)));
    program_result run =
        test_run((program_setting){.environment = environment},
                 (const char *const[]){"python3", SCRIPT, library, test_name(), NULL});
    if (run.status == NOT_FOUND) test_skip("python3 is not installed");
    if (run.status == SKIPPED) test_skip("the reference files in ../shared are absent");
    if (run.status != 0) test_fail("status %d\n%s%s", run.status, run.out, run.err);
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
