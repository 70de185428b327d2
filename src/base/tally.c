#include "base/tally.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void tally_add(tally *t, const char *format, ...)
{
    int index = t->count++;
    if (index >= TALLY_ERROR_EXAMPLES) return;
    size_t used = strlen(t->examples);
    if (index > 0 && used + 1 < sizeof t->examples) t->examples[used++] = '\n';
    va_list args;
    va_start(args, format);
    vsnprintf(t->examples + used, sizeof t->examples - used, format, args);
    va_end(args);
    t->ends[index] = (int)strlen(t->examples);
}

void tally_warn(const tally *t, const char *subject, const char *what, error *err)
{
    if (t->count == 0) return;
    int shown = MIN(t->count, TALLY_WARNING_EXAMPLES);
    error_warn(err, "%s: %s: %d%s\n%.*s", subject, what, t->count,
               shown < t->count ? ", starting with" : "", t->ends[shown - 1], t->examples);
}

bool tally_fail(const tally *t, error *err)
{
    error_set(err, "%s", t->examples);
    if (t->count > 1) error_append(err, "\n%d faults in all", t->count);
    return false;
}
