/* A reference case of one operator: PREFIX.cfg, and arrays PREFIX.NAME.npy. docs/testing.md has the
 * format. */
#pragma once

void operator_case_run(const char *prefix);
