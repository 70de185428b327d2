/* darknet eval results: COCO's metrics of a results file, whatever made it. */
#include "cli/command.h"
#include "cli/score_report.h"

#include <stdlib.h>

static int run(const invocation *call, error *err)
{
    coco_file truth, found;
    if (!coco_read(&truth, call->memory, call->operands[0], err) ||
        !coco_read_results(&found, call->memory, call->operands[1], &truth, err))
        return EXIT_FAILURE;
    const coco_metrics *metrics = coco_score_files(call->memory, &found, &truth, err);
    if (!metrics) return EXIT_FAILURE;
    score_report_coco(&metrics[truth.category_count]);
    return EXIT_SUCCESS;
}

const command eval_results_command = {
    .name = "eval results",
    .operands = "ANNOTATIONS RESULTS",
    .summary = "Score a COCO results file by COCO's twelve metrics.",
    .example = "instances_val2017.json results.json",
    .flags = no_flags,
    .run = run,
};
