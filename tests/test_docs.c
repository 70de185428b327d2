#include "test.h"

#include <string.h>

TEST(the_cfg_reference_is_that_of_the_key_tables)
{
    const char *listed = strstr(test_read("docs/cfg.md", NULL), "\n## Keys\n");
    if (!listed || strcmp(listed + 1, DARKNET("keys").out) != 0)
        test_fail("docs/cfg.md is out of date\n  fix: run make docs");
}
