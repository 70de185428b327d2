#include "cli/score_report.h"

#include "cli/command.h"
#include "cli/detect_report.h"

#include <inttypes.h>

void score_report_darknet(const score *s, const net *n, const char *const *names)
{
    const class_score *all = &s->all;
    printf("\n calculation mAP (mean average precision)...\n");
    detect_report_heads(stdout, n);
    printf("\n detections_count = %" PRId64 ", unique_truth_count = %" PRId64 "  \n",
           all->detections, all->truths);
    for (int i = 0; i < s->class_count; i++) {
        const class_score *c = &s->classes[i];
        printf("class_id = %d, name = ", i);
        cli_print_text(stdout, names[i]);
        printf(", ap = %2.2f%%   \t (TP = %" PRId64 ", FP = %" PRId64 ") \n",
               100 * c->average_precision, c->true_positives, c->false_positives);
    }

    hit_rates at = hit_rates_of(all->true_positives, all->false_positives, all->truths);
    printf("\n for conf_thresh = %1.2f, precision = %1.2f, recall = %1.2f, F1-score = %1.2f \n",
           s->rule.threshold, at.precision, at.recall, at.f1);
    printf(" for conf_thresh = %0.2f, TP = %" PRId64 ", FP = %" PRId64 ", FN = %" PRId64
           ", average IoU = %2.2f %% \n",
           s->rule.threshold, all->true_positives, all->false_positives,
           all->truths - all->true_positives, 100 * all->iou_sum / (double)MAX(at.boxes, 1));

    printf("\n IoU threshold = %2.0f %%, ", 100 * s->rule.iou);
    if (s->rule.points)
        printf("used %d Recall-points \n", s->rule.points);
    else
        printf("used Area-Under-Curve for each unique Recall \n");
    printf(" mean average precision (mAP@%0.2f) = %f, or %2.2f %% \n", s->rule.iou,
           all->average_precision, 100 * all->average_precision);
}

void score_report_coco(const coco_metrics *metrics)
{
    for (int m = 0; m < COCO_METRICS; m++) {
        printf("%s  %s ", m == COCO_AP || m == COCO_AR1 ? "COCO" : "", coco_metric_names[m]);
        printf(metrics->values[m] < 0 ? "none" : "%.4f", metrics->values[m]);
        if (m == COCO_AP_LARGE || m == COCO_AR_LARGE) putchar('\n');
    }
}
