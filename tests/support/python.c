#include "python.h"

#include "base/text.h"
#include "net/devices.h"

#include <dlfcn.h>
#include <libgen.h>
#include <string.h>

enum { SKIPPED = 77, NOT_FOUND = 127 };

/* A library that was built with AddressSanitizer needs its runtime loaded before Python. */
static const char *preloaded(void)
{
    Dl_info runtime;
    void *symbol = dlsym(RTLD_DEFAULT, "__asan_init");
    return symbol && dladdr(symbol, &runtime) ? runtime.dli_fname : "";
}

const char *python_run(const char *const *words, bool loads_library)
{
    const char *environment[] = {
        test_format("DARKNET_LIBRARY=%s/libdarknet.so",
                    dirname(test_format("%s", test_get_options()->program))),
        test_format("DARKNET_DEVICE=%s", test_device()->is_gpu ? "gpu" : "cpu"),
        test_format("DARKNET_PRECISION=%s", dtype_name(test_type())),
        test_format("LD_PRELOAD=%s", loads_library ? preloaded() : ""),
        "ASAN_OPTIONS=detect_leaks=0",
        "PYTHONPATH=python",
        NULL,
    };
    program_result run = test_run((program_setting){.environment = environment}, words);
    if (run.status == NOT_FOUND) test_skip("python3 is not installed");
    if (run.status == SKIPPED) test_skip(strsep(&run.out, "\n"));
    if (run.status != 0) test_fail("status %d\n%s%s", run.status, run.out, run.err);
    return run.out;
}

/* A script that cannot be read becomes one test, which then fails. */
void python_register(const char *suite_file, const char *script, void (*run)(void))
{
    static const char prefix[] = "def test_";
    arena memory = {0};
    text_reader text;
    bool opened = text_open(&text, &memory, script, &(error){0});
    if (!opened) test_register(suite_file, "script", run, CPU_ONLY);
    for (char *line; opened && (line = text_next_line(&text));) {
        if (strncmp(line, prefix, strlen(prefix)) != 0) continue;
        line += strlen(prefix);
        test_register(suite_file, strsep(&line, "("), run, EVERY_DEVICE);
    }
    arena_free(&memory);
}
