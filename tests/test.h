/* The test framework. A file tests/test_NAME.c is the suite NAME, and needs no other mention:
 *
 *     TEST(trims_both_ends) { assert_string_equal(...); }
 *     DEVICE_TEST(trains, EVERY_TYPE) { test_device() ... test_type() ... }
 *
 * Tests use cmocka's assertions. They run in several processes at once, in no fixed order. What the
 * test_ functions hand out is freed when the test ends, however it ends. */
#pragma once

#include "base/arena.h"
#include "graph/device.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* A device test runs once for each target in its set. */
typedef enum {
    NO_DEVICE = 0,
    CPU_ONLY = 0x01,
    GPU_ONLY = 0x02,             /* in fp32 */
    EVERY_DEVICE = 0x03,         /* in fp32 */
    USUAL_TRAINING_TYPES = 0x09, /* the CPU, and the GPU in bf16 */
    GPU_TRAINING_TYPES = 0x0A,   /* fp32 and bf16 */
    EVERY_GPU_TYPE = 0x0E,
    EVERY_TYPE = 0x0F,   /* the CPU, and the GPU in fp32, fp16 and bf16 */
    TENSOR_CORES = 0x3C, /* the GPU's 16-bit types, on the two upper tiers */
    EVERY_TIER = 0xFF,   /* and the 16-bit types with the lower tiers of convolution kernels */
} target_set;

#define DEVICE_TEST(name, targets)                                                                 \
    static void test_##name(void);                                                                 \
    __attribute__((constructor)) static void register_##name(void)                                 \
    {                                                                                              \
        test_register(__FILE__, #name, test_##name, targets);                                      \
    }                                                                                              \
    static void test_##name(void)

#define TEST(name) DEVICE_TEST(name, NO_DEVICE)

/* For tests that are found at run time. `name` is copied, and test_name() gives it back. */
void test_register(const char *file, const char *name, void (*run)(void), target_set set);
const char *test_name(void);

_Noreturn void test_fail(const char *format, ...) PRINTF_LIKE(1);
_Noreturn void test_skip(const char *reason);

/* For a test that takes seconds, and for one that takes minutes or gigabytes. */
void test_skip_if_quick(void);
void test_skip_unless_thorough(void);

/* The test's device and precision. */
device *test_device(void);
dtype test_type(void);
/* A block on the device, holding anything. It lasts until the next call. */
void *test_device_memory(size_t bytes);

/* For library calls: assert_ok(file_write(path, data, size, test_error())). */
error *test_error(void);
#define assert_ok(call)                                                                            \
    ((call) ? (void)0 : test_fail("%s:%d: %s", __FILE__, __LINE__, test_error()->message))
/* The warnings that test_error() has received, one to a line. */
const char *test_warnings(void);

#define assert_near(value, expected, tolerance)                                                    \
    test_near(value, expected, tolerance, __FILE__, __LINE__)
#define assert_contains(text, part) test_contains(text, part, __FILE__, __LINE__)
void test_near(double value, double expected, double tolerance, const char *file, int line);
void test_contains(const char *text, const char *part, const char *file, int line);

/* Calls `release` when the test ends, the latest first, while its device is still open. */
void test_defer(void (*release)(void *), void *resource);

arena *test_arena(void);
void *test_alloc(size_t count, size_t size); /* zeroed */
char *test_format(const char *format, ...) PRINTF_LIKE(1);

/* An empty folder of the test's own, and paths in it. Writing creates the folders on the way. */
const char *test_folder(void);
const char *test_path(const char *name);
const char *test_write(const char *name, const char *text);
const char *test_write_bytes(const char *name, const void *data, size_t size);
char *test_read(const char *path, size_t *size); /* `size` may be NULL */

/* The absolute path of ../shared/`name`. Skips the test if that is absent. */
const char *test_shared(const char *name);

typedef struct {
    int status; /* 128 + the signal, if one ended it */
    char *out, *err;
} program_result;

typedef struct {
    const char *folder;             /* to work in; NULL for the repository's root */
    const char *input;              /* may be NULL */
    const char *const *environment; /* NAME=value, up to a NULL; may be NULL */
    const char *output;             /* a file to take the place of standard output; may be NULL */
    size_t file_bytes, memory_bytes, cpu_seconds; /* as `ulimit` sets them; 0 for no limit */
} program_setting;

/* Runs a program that is on the PATH, or gives a status of 127. The words end with a NULL. */
program_result test_run(program_setting setting, const char *const *words);

const char *test_program(void); /* darknet's absolute path */

/* Runs the darknet program: DARKNET("detect", cfg, weights). The arguments end with a NULL. */
program_result test_darknet(program_setting setting, const char *const *arguments);
#define DARKNET(...) test_darknet((program_setting){0}, (const char *const[]){__VA_ARGS__, NULL})

/* The same in two halves, for a run that is to be signalled. One left running is killed. */
typedef struct {
    int process;
    int streams[3];
} running_program;

running_program *test_start(program_setting setting, const char *const *words);
running_program *test_darknet_start(program_setting setting, const char *const *arguments);
program_result test_darknet_finish(running_program *run);

/* A test of many cases goes on after one fails or crashes, and fails at its end:
 *
 *     for (int i = 0; i < 100; i++)
 *         if (test_case(i) && !agrees(i)) test_case_fail("...");
 *
 * Numbers must rise. test_case() is false for those that this run leaves out. */
bool test_case(int number);
void test_case_describe(const char *format, ...) PRINTF_LIKE(1);
void test_case_fail(const char *format, ...) PRINTF_LIKE(1);
/* Printed under --verbose. */
void test_case_note(const char *format, ...) PRINTF_LIKE(1);

typedef struct {
    bool quick, thorough, verbose;
    int only_case; /* or -1 */
    int timeout;   /* in seconds, for a test or a case */
    bool needs_gpu, no_skips;
    const char *program;
} test_options;

const test_options *test_get_options(void);
