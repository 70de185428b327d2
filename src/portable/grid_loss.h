/* The loss of YOLOv1's head. Its one vector holds the classes of each cell, then the confidences of
 * each cell's boxes, then those boxes, whose sizes may be square roots. Members share the cells. */
#pragma once

#include "math/overlap.h"
#include "portable/softmax.h"

typedef struct {
    const op *o;
    size_t image;
    int index;
    int classes, confidences, boxes; /* where the cell's values start */
    float loss;
} grid_cell;

MATH_FN float grid_value(const grid_cell *cell, int at)
{
    return element_load(&cell->o->in, cell->image, at);
}

MATH_FN void grid_store_gradient(grid_cell *cell, int at, float gradient)
{
    element_store(&cell->o->out, cell->image, at, gradient);
    cell->loss += gradient * gradient;
}

MATH_FN void grid_pull(grid_cell *cell, int at, float target, float scale)
{
    grid_store_gradient(cell, at, scale * (grid_value(cell, at) - target));
}

MATH_FN void grid_train_classes(grid_cell *cell, int class_id)
{
    const grid_settings *s = &cell->o->grid;
    weighted_run run = {
        {true, true, 0.0f, 1.0f, 0.0f}, cell->image, cell->classes, s->classes, false, 0.0f, 0.0f};
    if (s->softmax) run_weigh(&run, &cell->o->in, work_alone(cell->image, 0));
    for (int c = 0; c < s->classes; c++) {
        float p = grid_value(cell, cell->classes + c);
        if (s->softmax) p = run_share(&run, p);
        grid_store_gradient(cell, cell->classes + c, s->class_scale * (p - (float)(c == class_id)));
    }
}

/* Positions are measured from the cell's corner, so that these can be compared as they are. */
MATH_FN box grid_guess(const grid_cell *cell, int number)
{
    int at = cell->boxes + 4 * number;
    float side = (float)cell->o->grid.side, w = grid_value(cell, at + 2),
          h = grid_value(cell, at + 3);
    box guess = {grid_value(cell, at) / side, grid_value(cell, at + 1) / side, w, h};
    if (cell->o->grid.sqrt) {
        guess.w *= w;
        guess.h *= h;
    }
    return guess;
}

/* The box that overlaps the truth most, or else the nearest. */
MATH_FN int grid_responsible_box(const grid_cell *cell, box truth)
{
    const grid_settings *s = &cell->o->grid;
    enum { RANDOM_IMAGES = 64000, STREAM = -1 };
    if (s->random && ((const step_state *)cell->o->state.data)->seen < RANDOM_IMAGES) {
        random_stream of_image = image_random(cell->o, STREAM, (uint32_t)cell->image);
        random_stream of_cell = random_start(of_image.key, (uint64_t)cell->index);
        return random_below(&of_cell, s->num);
    }
    if (s->forced) return s->num > 1 && truth.w * truth.h < 0.1f;
    int best = 0;
    float best_fit = -INFINITY;
    for (int number = 0; number < s->num; number++) {
        box b = grid_guess(cell, number);
        float x = b.x - truth.x, y = b.y - truth.y, w = b.w - truth.w, h = b.h - truth.h;
        float iou = box_iou(b, truth), fit = iou > 0.0f ? iou : -(x * x + y * y + w * w + h * h);
        if (fit > best_fit) best = number;
        best_fit = fmaxf(best_fit, fit);
    }
    return best;
}

/* The first truth whose centre is in the cell, moved to the cell's corner. Its class is -1 if none.
 */
MATH_FN labelled_box grid_truth(const op *o, size_t image, int index)
{
    const labelled_box *truths = (const labelled_box *)o->truth.data + image * o->truth.w;
    int side = o->grid.side;
    for (int t = 0; t < o->truth.w && truths[t].bounds.w != 0; t++) {
        labelled_box truth = truths[t];
        int column = MIN((int)(truth.bounds.x * (float)side), side - 1);
        int row = MIN((int)(truth.bounds.y * (float)side), side - 1);
        truth.bounds.x -= (float)column / (float)side;
        truth.bounds.y -= (float)row / (float)side;
        if (row * side + column == index) return truth;
    }
    labelled_box none = {{0, 0, 0, 0}, -1};
    return none;
}

MATH_FN void grid_train_cell(grid_cell *cell, labelled_box truth)
{
    const grid_settings *s = &cell->o->grid;
    box aim = truth.bounds;
    int responsible = truth.class_id < 0 ? -1 : grid_responsible_box(cell, aim);
    for (int number = 0; number < s->num; number++)
        if (number != responsible)
            grid_pull(cell, cell->confidences + number, 0.0f, s->noobject_scale);
    if (responsible < 0) return;

    grid_train_classes(cell, truth.class_id);
    float confidence = s->rescore ? box_iou(grid_guess(cell, responsible), aim) : 1.0f;
    grid_pull(cell, cell->confidences + responsible, confidence, s->object_scale);
    float targets[] = {aim.x * (float)s->side, aim.y * (float)s->side,
                       s->sqrt ? sqrtf(aim.w) : aim.w, s->sqrt ? sqrtf(aim.h) : aim.h};
    for (int i = 0; i < 4; i++)
        grid_pull(cell, cell->boxes + 4 * responsible + i, targets[i], s->coord_scale);
}

MATH_FN void grid_loss_item(const op *o, work_item item)
{
    const grid_settings *s = &o->grid;
    int cells = s->side * s->side;
    float loss = 0.0f;
    team_clear_pixel(o, item);
    TEAM_FOR (item, index, cells) {
        grid_cell cell = {o,
                          item.row,
                          index,
                          index * s->classes,
                          cells * s->classes + index * s->num,
                          cells * (s->classes + s->num) + 4 * index * s->num,
                          0.0f};
        grid_train_cell(&cell, grid_truth(o, item.row, index));
        loss += cell.loss;
    }
    team_report_loss(o, item, loss);
}
