/* Between the runner, which hands out jobs, and the worker processes, which do them. A crash or a
 * sticky CUDA error costs only the worker. */
#pragma once

#include "../test.h"

#include <stdatomic.h>

typedef struct {
    const char *name;
    bool gpu;
    dtype type;
    conv_tier tier;
} target;

typedef enum { OUTCOME_FAILED, OUTCOME_PASSED, OUTCOME_SKIPPED, OUTCOME_COUNT } outcome;

/* One test on one target. Jobs and workers are in memory that all the processes share. */
typedef struct {
    char suite[64], name[192], title[288];
    void (*run)(void);
    const target *on; /* NULL if it needs no device */

    outcome outcome;
    char skip_reason[192];
    int case_number; /* that was started last, or -1 */
    char case_label[384];
    int failed_cases, crashes;
} job;

typedef struct {
    job *current;
    int log; /* receives the current job's output, which is shown if it fails */
    int process;
} worker;

typedef struct {
    atomic_int next;
    int count;
    job jobs[];
} job_queue;

/* The status of a worker that has reported its own trouble and must be replaced. */
enum { WORKER_SPOILED = 75 };

/* Goes on with w->current, if any, and then with the queue. */
_Noreturn void worker_main(worker *w, job_queue *queue);

/* Prints the failure of the worker's job, and leaves the worker without one. */
void worker_report_failure(worker *w, int to);

/* Frees what the test_ functions handed out, other than the device. */
void fixtures_clear(void);
