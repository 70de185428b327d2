#include "net/edit.h"

#include "net/summary.h"

#include <string.h>

bool edit_open(weights_edit *e, arena *a, const net *n, error *err)
{
    const param_table *table = &n->params;
    *e = (weights_edit){*n, ARENA_NEW(a, float, table->floats, err), a};
    e->net.params.items = ARENA_NEW(a, param, table->count, err);
    if (!e->values || !e->net.params.items) return false;
    for (int i = 0; i < table->count; i++) e->net.params.items[i] = table->items[i];
    return device_read(n->device, e->values, n->homes[HOME_VALUES], table->floats * sizeof(float),
                       err);
}

void *edit_serialize(const weights_edit *e, size_t *size, error *err)
{
    return net_serialize_values(&e->net, e->values, e->net.seen, e->memory, size, err);
}

void edit_keep_layers(weights_edit *e, int end)
{
    param_table *table = &e->net.params;
    while (table->count > 0 && table->items[table->count - 1].layer >= end) table->count--;
    e->net.seen = 0;
}

void edit_average(weights_edit *e, const weights_edit *other, int count)
{
    for (size_t i = 0; i < e->net.params.floats; i++)
        e->values[i] += (other->values[i] - e->values[i]) / (float)count;
}

static float *row_of(const weights_edit *e, const param *p, size_t row)
{
    return e->values + p->offset + row * (size_t)p->shape.stride;
}

/* Whether this is the bias or batch norm of a convolution or connected layer, whose kernel is then
 * the next parameter. */
static bool shifts_kernel(const weights_edit *e, const param *p)
{
    const net_layer *layer = &e->net.layers[p->layer];
    const bool *by_instance = net_layer_key(layer, "instance_normalize");
    return p->kind != PARAM_KERNEL && net_layer_key(layer, "batch_normalize") &&
           !(by_instance && *by_instance);
}

static void clear_norm(const weights_edit *e, const param *norm)
{
    for (int c = 0; c < norm->shape.c; c++) {
        row_of(e, norm, NORM_SCALE)[c] = 1;
        row_of(e, norm, NORM_MEAN)[c] = 0;
        row_of(e, norm, NORM_VARIANCE)[c] = 1 - NORM_EPSILON;
    }
}

static void fold_norm(const weights_edit *e, const param *norm, const param *kernel)
{
    for (int c = 0; c < norm->shape.c; c++) {
        float rows[NORM_ROWS], stats[STAT_ROWS];
        for (int row = 0; row < NORM_ROWS; row++) rows[row] = row_of(e, norm, (size_t)row)[c];
        norm_set_stats(stats, rows, 1, rows[NORM_MEAN], rows[NORM_VARIANCE]);
        row_of(e, norm, NORM_BIAS)[c] = stats[STAT_SHIFT];
        row_of(e, norm, NORM_SCALE)[c] = stats[STAT_SCALE];
    }
    const float *scales = row_of(e, norm, NORM_SCALE);
    for (size_t row = 0; row < tensor_pixels(kernel->shape); row++)
        for (int c = 0; c < norm->shape.c; c++) row_of(e, kernel, row)[c] *= scales[c];
    clear_norm(e, norm);
}

void edit_fold_norms(weights_edit *e, bool drop)
{
    for (param *p = e->net.params.items; p < e->net.params.items + e->net.params.count; p++) {
        if (p->kind != PARAM_NORM || !shifts_kernel(e, p)) continue;
        fold_norm(e, p, p + 1);
        if (!drop) continue;
        p->kind = PARAM_BIAS;
        p->shape.w = 1;
    }
}

/* The new rows go after all the old values. */
bool edit_add_norms(weights_edit *e, error *err)
{
    param_table *table = &e->net.params;
    size_t room = table->floats;
    for (int i = 0; i < table->count; i++) room += NORM_ROWS * (size_t)table->items[i].shape.stride;
    float *values = ARENA_NEW(e->memory, float, room, err);
    if (!values) return false;
    e->values = memcpy(values, e->values, table->floats * sizeof *values);
    for (param *p = table->items; p < table->items + table->count; p++) {
        if (p->kind != PARAM_BIAS || !shifts_kernel(e, p)) continue;
        memcpy(values + table->floats, row_of(e, p, 0), (size_t)p->shape.c * sizeof *values);
        p->kind = PARAM_NORM;
        p->offset = table->floats;
        p->shape.w = NORM_ROWS;
        table->floats += NORM_ROWS * (size_t)p->shape.stride;
        clear_norm(e, p);
    }
    return true;
}

static const param *find_first_kernel(const weights_edit *e, error *err)
{
    const param_table *table = &e->net.params;
    const param *kernel = table->count > 1 ? &table->items[1] : NULL;
    if (kernel && kernel->kind == PARAM_KERNEL && kernel->shape.w == 3 &&
        e->net.settings.channels == 3 &&
        net_layer_is(&e->net.layers[kernel->layer], "convolutional"))
        return kernel;
    error_set(err,
              "%s: its first weights are not those of a convolution over red, green and blue\n"
              "  fix: give the cfg of a network that starts with one",
              e->net.path);
    return NULL;
}

bool edit_swap_red_and_blue(weights_edit *e, error *err)
{
    const param *kernel = find_first_kernel(e, err);
    for (size_t row = 0; kernel && row < tensor_pixels(kernel->shape); row += 3)
        for (int c = 0; c < kernel->shape.c; c++) {
            float red = row_of(e, kernel, row)[c];
            row_of(e, kernel, row)[c] = row_of(e, kernel, row + 2)[c];
            row_of(e, kernel, row + 2)[c] = red;
        }
    return kernel != NULL;
}

/* w . (2x - 1) = 2w . x - sum w. With batch norm, the sum belongs in the rolling mean. */
bool edit_rescale_input(weights_edit *e, error *err)
{
    const param *kernel = find_first_kernel(e, err);
    if (!kernel) return false;
    const param *shift = kernel - 1;
    for (size_t row = 0; row < tensor_pixels(kernel->shape); row++)
        for (int c = 0; c < kernel->shape.c; c++) {
            float *weight = &row_of(e, kernel, row)[c];
            if (shift->kind == PARAM_NORM)
                row_of(e, shift, NORM_MEAN)[c] += *weight;
            else
                row_of(e, shift, 0)[c] -= *weight;
            *weight *= 2;
        }
    return true;
}
