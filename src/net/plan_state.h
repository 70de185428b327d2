/* What the files of a plan share. */
#pragma once

#include "net/plan.h"

/* One more than can be under way, so that the collected results stay while the next are queued. */
enum { RESULT_COPIES = PLAN_DEPTH + 1 };

struct plan {
    arena memory, graph_memory;
    net *net;
    plan_request request;
    graph graph;
    plan_ports ports;
    tensor update_report;
    int passes;

    size_t bytes[HOME_COUNT];
    void *homes[HOME_COUNT]; /* as compiled; the plan owns those from HOME_PLAN to HOME_RESULT */
    op *ops;                 /* the set-up, then a run */
    int op_count;
    device_program *setup, *program;
    uint64_t version; /* of the parameters that the set-up last saw */

    char *feed, *results[RESULT_COPIES];
    const void *lent; /* in place of a part of `feed` */
    size_t lent_first, lent_end;
    uint64_t tickets[RESULT_COPIES];
    uint64_t submitted, collected;
};

/* The ranks that share a run. */
static inline rank_group *plan_ranks(const plan *p)
{
    return p->request.training ? p->net->ranks : NULL;
}

/* Makes the graph and sizes its homes, for passes of this many groups of images. */
bool plan_build(plan *p, int groups_per_pass, error *err);

/* The same with the best passes that the device has room for. */
bool plan_build_to_fit(plan *p, error *err);

size_t plan_device_bytes(const plan *p);
