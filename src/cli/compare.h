/* A comparison: variants of a network, each trained from the same seeds. All that it knows of a run
 * comes from the run's own folder, so it can be stopped anywhere and started again. */
#pragma once

#include "base/statistics.h"
#include "cli/training.h"
#include "train/metrics.h"

enum { COMPARE_MOST_SEEDS = 1000 };

typedef struct {
    text_list variants;
    int seeds, steps;
    const char *data, *weights, *output, *metric;
} compare_options;

typedef struct {
    run_folder files;
    metrics table;
    double score; /* of the final weights; NaN until the run has finished */
    bool failed;
} compare_run;

typedef struct {
    const char *name, *folder;
    const char *changes; /* from the baseline, as the user wrote them */
    cfg_source cfg;
    const char *settings; /* all that decides its runs but their seeds, as the text of a cfg */
    int steps;
    double mebibytes, flops;
    compare_run *runs; /* seed 1 first */

    sample_summary score, difference; /* the second over the seeds that the baseline has too */
    double step_seconds;              /* of the quickest run, which other work disturbed least */
    int failures;
} compare_variant;

typedef struct {
    const invocation *call;
    const compare_options *options;
    const char *folder;
    compare_variant *variants; /* the baseline first */
    int count;
    bool lower_is_better;
    const char *scored_on; /* such as "72 validation images" */
    uint32_t validation_checksum;

    /* These are known once a run has finished. */
    const char *metric, *device;
    bool devices_differ;
} comparison;

/* Reads every variant's cfg and data, and then gives each its folder. */
bool compare_plan(comparison *c, error *err);

/* Works out each variant's figures from the runs that have finished. */
void compare_summarise(comparison *c);

/* Such as "better" or "within the noise". */
const char *compare_verdict(const comparison *c, const compare_variant *v);

/* What the table and the page both show. The first and the last column are text, the rest figures.
 */
enum { COMPARE_COLUMNS = 10, COMPARE_CELL = 64 };
extern const char *const compare_headings[COMPARE_COLUMNS];
const char *compare_cell(char text[COMPARE_CELL], const comparison *c, const compare_variant *v,
                         int column);

void compare_print_caption(FILE *to, const comparison *c, text_printer *print);
void compare_print_notes(FILE *to, const comparison *c);

void compare_print_table(const comparison *c);
bool compare_write_page(const comparison *c, const char *path, error *err);
