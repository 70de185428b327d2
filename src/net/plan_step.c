/* What a training step is told, and what it reports. */
#include "net/plan_state.h"

#include "base/random.h"
#include "net/build.h"

#include <limits.h>
#include <math.h>

void plan_set_step(plan *p, int64_t step, float rate, uint64_t seed)
{
    const net_settings *s = &p->net->settings;
    average_steps average = net_average_steps(p->net);
    *(step_state *)plan_feed(p, p->graph.state) = (step_state){
        .random_key = random_mix(random_mix(seed, RANDOM_DROPOUT), (uint64_t)step),
        .step = (int)MIN(step, INT_MAX),
        .seen = p->net->seen,
        .rate = rate,
        .beta1_correction = (float)(1 / (1 - pow(s->B1, (double)step))),
        .beta2_correction = (float)(1 / (1 - pow(s->B2, (double)step))),
        .average_keeps = step <= average.start     ? 0
                         : step < average.adoption ? s->ema_alpha
                                                   : 1,
        .adopts_average = step == average.adoption,
    };
}

void plan_set_vote(plan *p, bool vote)
{
    if (plan_ranks(p)) *(float *)plan_feed(p, p->graph.vote) = vote;
}

bool plan_has_votes(const plan *p)
{
    return plan_ranks(p) && *(const float *)plan_result(p, p->graph.votes) > 0;
}

static double group_cost(const loss_report *reports, size_t records)
{
    double sum = 0, mean_sum = 0, count = 0;
    for (size_t i = 0; i < records; i++) {
        sum += reports[i].sum;
        mean_sum += reports[i].mean_sum;
        count += reports[i].count;
    }
    return count > 0 ? sum + mean_sum / count : sum;
}

static double head_cost(const plan *p, const graph_head *head)
{
    int batch = p->request.batch, group = batch / p->request.subdivisions;
    const loss_report *reports = plan_result(p, head->report);
    size_t each = (size_t)head->report.w;
    double total = 0;
    for (int first = 0; first < batch; first += group)
        total += group_cost(reports + each * first, each * group);
    return total;
}

double plan_loss(const plan *p)
{
    double total = 0;
    for (int i = 0; i < p->ports.head_count; i++) total += head_cost(p, &p->ports.heads[i]);
    return total / (net_task(p->net) == TASK_FLOW ? 1 : p->ports.head_count) / p->request.batch;
}

int plan_first_bad_layer(const plan *p)
{
    for (int i = 0; i < p->ports.head_count; i++)
        if (!isfinite(head_cost(p, &p->ports.heads[i]))) return p->ports.heads[i].layer;
    const int *layers = tensor_exists(p->update_report) ? plan_result(p, p->update_report) : NULL;
    int last = -1;
    for (int run = 0; layers && run < p->update_report.w; run++) last = MAX(last, layers[run]);
    return last;
}
