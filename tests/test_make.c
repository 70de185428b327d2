/* What `make` chooses to build, with stand-ins for nvcc and nvidia-smi. Nothing is compiled. */
#include "test.h"

#include <stdlib.h>
#include <sys/stat.h>

static void write_program(const char *name, const char *body)
{
    assert_int_equal(chmod(test_write(name, test_format("#!/bin/sh\n%s\n", body)), 0700), 0);
}

/* Prints CUDA and the targets. */
static program_result choice(const char *release, const char *card, const char *argument)
{
    write_program("nvcc", test_format("[ $1 = --version ] && echo 'release %s, V' || "
                                      "printf 'sm_%%s\\n' 61 75 80 86 90",
                                      release));
    write_program("nvidia-smi", test_format("echo %s", card));
    const char *const environment[] = {test_format("PATH=%s:%s", test_folder(), getenv("PATH")),
                                       "ARCH=x86_64", "CUDA=/opt/cuda", NULL};
    return test_run((program_setting){.environment = environment},
                    (const char *const[]){"env", "-u", "MAKEFLAGS", "-u", "NVCC", "make", "-sf",
                                          "Makefile", "--eval=choice: ; @echo $(CUDA) $(TARGETS)",
                                          "choice", argument, NULL});
}

TEST(the_build_suits_the_card_and_the_compiler)
{
    assert_string_equal(choice("12.0", "8.6", NULL).out, "1 86\n");
    assert_string_equal(choice("12.0", "6.1", NULL).out, "1 80 90a\n");
    assert_string_equal(choice("12.0", "12.0", NULL).out, "1 80 90a\n");
    assert_string_equal(choice("13.0", "8.6", "ARCH=sm_75 90").out, "1 75 90a\n");
}

TEST(an_old_compiler_gives_a_build_for_the_cpu_and_says_so)
{
    program_result result = choice("11.8", "8.6", NULL);
    assert_string_equal(result.out, "0\n");
    assert_contains(result.err, "older than CUDA 12");
}

TEST(an_unknown_card_is_refused_with_the_choices)
{
    program_result result = choice("12.0", "8.6", "ARCH=8.6");
    assert_int_not_equal(result.status, 0);
    assert_contains(result.err, "75 80 86 90");
}
