/* A softmax among the siblings of each class of a hierarchy. */
#pragma once

#include "portable/softmax.h"

MATH_FN tree_node tree_node_of(const op *o, int class_id)
{
    return ((const tree_node *)o->table.data)[class_id];
}

MATH_FN void tree_item(const op *o, work_item item)
{
    work_item alone = work_alone(item.row, 0);
    TEAM_FOR (item, c, tensor_lanes(o->out)) {
        if (c >= o->out.c) element_store(&o->out, item.row, c, 0.0f);
        if (c >= o->out.c || tree_node_of(o, c).first_sibling != c) continue;
        weighted_run run = softmax_channels(o, alone, c, tree_node_of(o, c).siblings);
        for (int i = 0; i < run.count; i++)
            element_store(&o->out, item.row, c + i, run_share(&run, run_load(&run, &o->in, i)));
    }
    /* Parents come first, so from the last class down they still hold their own shares. */
    for (int top = o->out.c - 1; top >= 0; top -= item.team) {
        team_barrier(item);
        int c = top - item.member;
        float path = 1.0f;
        for (int at = c; at >= 0; at = tree_node_of(o, at).parent)
            path *= element_load(&o->out, item.row, at);
        team_barrier(item);
        if (c >= 0) element_store(&o->out, item.row, c, path);
    }
}

MATH_FN int tree_likeliest_truth(const op *o, work_item item)
{
    float most = 0.0f;
    TEAM_FOR (item, c, o->in.c) most = fmaxf(most, element_load(&o->truth, item.row, c));
    most = team_reduce(item, TEAM_MAX, most);
    int last = -1;
    TEAM_FOR (item, c, o->in.c)
        if (most > 0.0f && element_load(&o->truth, item.row, c) == most) last = c;
    return (int)team_reduce(item, TEAM_MAX, (float)last);
}

MATH_FN void tree_loss_item(const op *o, work_item item)
{
    team_clear_pixel(o, item);
    float loss = 0.0f;
    for (int c = tree_likeliest_truth(o, item); c >= 0; c = tree_node_of(o, c).parent) {
        tree_node node = tree_node_of(o, c);
        weighted_run run = softmax_channels(o, item, node.first_sibling, node.siblings);
        TEAM_FOR (item, i, run.count)
            loss += softmax_train_class(o, &run, i, (float)(run.channel + i == c));
    }
    team_report_loss(o, item, loss);
}
