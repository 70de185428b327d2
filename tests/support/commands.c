#include "commands.h"

#include <stdlib.h>
#include <string.h>

program_result succeeded(program_result r)
{
    if (r.status != 0) test_fail("exit status %d\n%s%s", r.status, r.out, r.err);
    return r;
}

void assert_refused(program_result r, const char *cause)
{
    assert_int_equal(r.status, 1);
    assert_contains(r.err, cause);
    assert_contains(r.err, "  fix: ");
}

double number_after(const char *text, const char *label)
{
    assert_contains(text, label);
    return strtod(strstr(text, label) + strlen(label), NULL);
}

const char *text_of(const char *name)
{
    return test_read(test_path(name), NULL);
}
