/* Label files: a row `class x y w h` for each box. */
#pragma once

#include "base/tally.h"
#include "data/dataset.h"

/* What has been found in a set's label files so far. It starts zeroed but for its first three
 * fields.
 */
typedef struct {
    int classes;
    bool skips_errors;
    const char *list_path; /* which has the boxes of an item from COCO JSON */
    tally errors, missing, conflicting, polygons, unfindable, overhanging, repeated;
    bool saw_first_class, saw_one_too_high;
} label_reader;

/* Gives the item its boxes. Faults go to the reader's tallies; this fails for lack of memory only.
 */
bool labels_read(dataset_item *item, arena *a, label_reader *reader, error *err);

static inline bool labels_stop(const label_reader *reader)
{
    return reader->errors.count > 0 && !reader->skips_errors;
}

/* Fails if labels_stop(), and otherwise warns of what was repaired or skipped. */
bool labels_report(const label_reader *reader, const char *list_path, error *err);
