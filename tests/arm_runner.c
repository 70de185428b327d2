/* As much of test.h as the suite cpu_kernels uses, so that it can be cross-compiled with no library
 * but libc. The first failure ends the run. */
#include "test.h"

#include "cpu/cpu.h"

#include <stdio.h>
#include <stdlib.h>

static struct {
    const char *name;
    void (*run)(void);
} tests[8];
static int test_count, case_number;
static char description[1024];
static error last_error;
static arena memory;
static device *cpu;

void test_register(const char *file, const char *name, void (*run)(void), target_set set)
{
    (void)file;
    (void)set;
    if (test_count == COUNT_OF(tests)) test_fail("too many tests");
    tests[test_count].name = name;
    tests[test_count++].run = run;
}

void test_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    printf("FAILED case %d (%s): ", case_number, description);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
    exit(EXIT_FAILURE);
}

void test_case_fail(const char *format, ...) __attribute__((alias("test_fail"), noreturn));

void test_case_describe(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(description, sizeof description, format, arguments);
    va_end(arguments);
}

void test_case_note(const char *format, ...)
{
    (void)format;
}

bool test_case(int number)
{
    arena_free(&memory);
    case_number = number;
    return true;
}

void *test_alloc(size_t count, size_t size)
{
    void *block = arena_alloc(&memory, count, size, &last_error);
    assert_ok(block);
    return block;
}

void *test_device_memory(size_t bytes)
{
    return test_alloc(bytes, 1);
}

device *test_device(void)
{
    return cpu;
}

dtype test_type(void)
{
    return DTYPE_F32;
}

error *test_error(void)
{
    return &last_error;
}

const test_options *test_get_options(void)
{
    static const test_options options = {.quick = true};
    return &options;
}

int main(void)
{
    assert_ok(cpu = cpu_open(1, &last_error));
    for (int i = 0; i < test_count; i++) {
        tests[i].run();
        printf("passed on Arm: %s\n", tests[i].name);
    }
    return test_count ? EXIT_SUCCESS : EXIT_FAILURE;
}
