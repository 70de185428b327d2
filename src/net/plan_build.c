/* A plan's graph: the input, the layers and the results, and then each pass in turn. */
#include "net/plan_state.h"

#include "graph/passes.h"
#include "net/build.h"

static tensor planar_records(graph *g, tensor_home home, tensor like)
{
    return graph_records(g, home, like.h * like.w * like.c, sizeof(float));
}

static void build_input(plan *p)
{
    graph *g = &p->graph;
    g->layer = -1;
    g->image = graph_map(g, p->request.height, p->request.width, p->net->settings.channels);
    if (g->training) g->state = graph_record(g, HOME_FEED, sizeof(step_state));
    if (p->request.planar_input) {
        p->ports.input = planar_records(g, HOME_FEED, g->image);
        graph_add(g, (op){OP_FROM_PLANAR, .out = g->image, .in = p->ports.input});
    } else if (net_task(p->net) == TASK_FLOW) {
        p->ports.input = g->truth = graph_records(g, HOME_FEED, 1, sizeof(sample_pair));
        graph_add(g, (op){OP_SAMPLE_PAIR, .out = g->image, .table = p->ports.input});
    } else {
        p->ports.input = graph_records(g, HOME_FEED, 1, sizeof(sample));
        net_build_samples(g, p->net, p->ports.input);
    }
}

static void build_taps(plan *p, tensor *outputs)
{
    graph *g = &p->graph;
    for (int i = 0; g->training && i < g->head_count; i++)
        outputs[g->heads[i].layer] = g->heads[i].gradient;
    p->ports.taps = graph_alloc(g, (size_t)p->request.tap_count, sizeof(tensor));
    for (int i = 0; i < p->request.tap_count && !g->failed; i++) {
        tensor source = outputs[p->request.taps[i]];
        p->ports.taps[i] = planar_records(g, HOME_RESULT, source);
        graph_add(g, (op){OP_TO_PLANAR, .out = p->ports.taps[i], .in = source});
    }
}

static bool build_forward(plan *p, error *err)
{
    graph *g = &p->graph;
    const net *n = p->net;
    tensor *outputs = graph_alloc(g, (size_t)n->layer_count, sizeof *outputs);
    build_input(p);
    if (!net_build_layers(outputs, &(detector_traits){0}, g, n)) return false;
    for (int i = 0; i < g->params.count; i++)
        if (!tensor_same_shape(g->params.items[i].shape, n->params.items[i].shape))
            return cfg_fail(err, &n->cfg.sections[g->params.items[i].layer + 1], NULL,
                            "has weights for an input of %dx%d, so it cannot take %dx%d\n"
                            "  fix: keep to the size in [net], without random=",
                            n->settings.width, n->settings.height, p->request.width,
                            p->request.height);
    if (g->training && !net_check_trainable(n, err)) return false;
    int frozen = g->first_trained_layer - 1;
    if (g->training && frozen >= 0 && g->params.count &&
        g->params.items[g->params.count - 1].layer <= frozen)
        return cfg_fail(err, &n->cfg.sections[frozen + 1], "stopbackward",
                        "stopbackward=1 leaves no layer with weights to train\n  fix: move it to "
                        "an earlier layer");
    build_taps(p, outputs);
    p->ports.truth = g->truth;
    p->ports.heads = g->heads;
    p->ports.head_count = g->head_count;
    return !g->failed && (!p->request.extend || p->request.extend(g, p->request.context));
}

bool plan_build(plan *p, int groups_per_pass, error *err)
{
    const plan_request *r = &p->request;
    graph *g = &p->graph;
    arena_free(&p->graph_memory);
    rank_share images = ranks_share_groups(plan_ranks(p), r->batch, r->subdivisions);
    p->passes = ranks_share(plan_ranks(p), r->subdivisions).count / groups_per_pass;
    *g = (graph){.memory = &p->graph_memory,
                 .err = err,
                 .type = r->type,
                 .training = r->training,
                 .images = images.count / p->passes,
                 .norm_groups = groups_per_pass,
                 .first_image = images.first,
                 .other_images = r->batch - images.count,
                 .max_boxes = r->max_boxes};
    if (!build_forward(p, err)) return false;
    graph_prune(g);
    /* Some fusions repeat arithmetic to save memory traffic, which a CPU does not gain by. */
    bool saves_passes = !r->unfused && (p->net->device->is_gpu || r->fused_as_for_gpu);
    if (!r->unfused) graph_fuse(g);
    if (r->training ? saves_passes : !r->unfused) graph_fuse_pools(g, p->net->device);
    if (r->training) {
        graph_differentiate(g);
        if (saves_passes) graph_fuse_norm_grads(g, p->net->device);
        if (saves_passes) graph_fuse_norm_sums(g);
        p->update_report = net_build_update(g, p->net, r->batch);
    } else if (!r->unfused) {
        graph_fuse_siblings(g);
        if (saves_passes) graph_set_aside(g);
    }
    graph_adapt(g, p->net->device);
    graph_allocate(g, p->net->device, p->passes, p->bytes);
    if (plan_ranks(p)) graph_add_exchange(g, plan_ranks(p), p->passes, p->bytes);
    return !g->failed;
}
