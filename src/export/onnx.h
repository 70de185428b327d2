/* Writing an ONNX model, node by node. This knows nothing of our graphs.
 *
 * A call that fails leaves its message in the error, and later calls do nothing harmful, so that a
 * caller checks once, at onnx_serialize(). */
#pragma once

#include "base/arena.h"

typedef struct onnx onnx;

/* An input, a constant or a node's result. 0 stands for an operand that is left out. */
typedef int onnx_value;

typedef struct {
    const int64_t *items;
    int count;
} int_list;

#define INTS(...) ((int_list){(int64_t[]){__VA_ARGS__}, COUNT_OF(((int64_t[]){__VA_ARGS__}))})

/* In the shape of an input or an output, the side that is chosen when the model runs. */
enum { ONNX_BATCH = -1 };

onnx *onnx_open(arena *a, error *err);

/* Zeroed memory that lasts as long as the model, or NULL. */
void *onnx_alloc(onnx *m, size_t count, size_t size);

/* The values that follow have this layer's number in their names. */
void onnx_set_layer(onnx *m, int layer);

onnx_value onnx_input(onnx *m, const char *name, int_list shape);
void onnx_output(onnx *m, const char *name, onnx_value value, int_list shape);
void onnx_describe(onnx *m, const char *key, const char *text);

/* Constants. The first two keep the caller's array, which comes from onnx_alloc(). */
onnx_value onnx_floats(onnx *m, float *values, int_list shape);
onnx_value onnx_indices(onnx *m, int32_t *values, int_list shape);
onnx_value onnx_scalar(onnx *m, float value);
onnx_value onnx_list(onnx *m, int_list values);
onnx_value onnx_cell_positions(onnx *m, int rows, int columns); /* [cells][1][x, y] */

/* An operator of opset 16. */
onnx_value onnx_node(onnx *m, const char *type, const onnx_value *operands, int count);
#define NODE(m, type, ...)                                                                         \
    onnx_node(m, type, (onnx_value[]){__VA_ARGS__}, COUNT_OF(((onnx_value[]){__VA_ARGS__})))

/* These give a node an attribute, and return the node. */
onnx_value onnx_set_int(onnx *m, onnx_value node, const char *name, int64_t value);
onnx_value onnx_set_ints(onnx *m, onnx_value node, const char *name, int_list values);
onnx_value onnx_set_float(onnx *m, onnx_value node, const char *name, float value);
onnx_value onnx_set_text(onnx *m, onnx_value node, const char *name, const char *text);

/* Common nodes. In a new shape, 0 keeps a side and -1 takes what is left. */
onnx_value onnx_reshape(onnx *m, onnx_value x, int_list shape);
onnx_value onnx_transpose(onnx *m, onnx_value x, int_list order);
onnx_value onnx_slice(onnx *m, onnx_value x, int axis, int first, int end);
onnx_value onnx_concat(onnx *m, const onnx_value *parts, int count, int axis);
onnx_value onnx_gather(onnx *m, onnx_value x, int axis, onnx_value indices);
onnx_value onnx_affine(onnx *m, onnx_value x, float scale, float shift);
onnx_value onnx_sum_along(onnx *m, onnx_value x, int axis, bool keeps_axis);
onnx_value onnx_max_along(onnx *m, onnx_value x, int axis); /* keeps the axis */

/* `path` is for messages. */
bool onnx_check_size(size_t bytes, const char *path, error *err);

/* The file's bytes, without the values that lead to no output. */
void *onnx_serialize(onnx *m, const char *path, size_t *size);
