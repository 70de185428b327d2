/* The ops that make a network's input from sample records. A cfg pays only for the effects that it
 * asks for. */
#include "net/build.h"

void net_build_samples(graph *g, const net *n, tensor records)
{
    const net_settings *s = &n->settings;
    bool detects = g->training && net_task(n) == TASK_DETECT;
    bool mixes = g->training && (!detects || s->mixup), blurs = g->training && s->blur;
    op make = {mixes ? OP_SAMPLE_MIX : OP_SAMPLE, .out = g->image, .table = records};
    if (!blurs && !(detects && s->gaussian_noise)) {
        graph_add(g, make);
        return;
    }
    make.out = graph_map(g, g->image.h, g->image.w, g->image.c);
    tensor sharp = graph_add(g, make), blurred = sharp;
    if (blurs) {
        blurred = graph_map(g, sharp.h, sharp.w, sharp.c);
        graph_add(g, (op){OP_BLUR_ROWS, .out = blurred, .in = sharp, .table = records});
    }
    if (detects) g->truth = graph_records(g, HOME_FEED, MAX(g->max_boxes, 1), sizeof(labelled_box));
    graph_add(g, (op){OP_DEGRADE, .out = g->image, .in = blurred, .other = sharp, .table = records,
                      .truth = g->truth});
}
