/* What the files of this folder share. Every map in the model is [batch][c][h][w]. */
#pragma once

#include "export/onnx.h"
#include "graph/passes.h"

/* A channel of one of our tensors, as a channel of a value. With no value it is zero. */
typedef struct {
    onnx_value value;
    int index, value_channels;
} channel_source;

/* What the model has so far for one of our tensors. */
typedef struct {
    channel_source *channels; /* if it is a root */
    onnx_value value;
    onnx_value pairs; /* if it is a level of a pyramid: its products with the tensor `paired` */
    int paired;
} tensor_record;

typedef struct {
    onnx *model;
    const graph *graph;
    void *homes[HOME_COUNT]; /* on the host, after the graph's set-up has run */
    tensor_record *tensors;  /* by id */
    onnx_value input;
    onnx_value *boxes, *scores; /* of each detection head so far */
    int heads, slots;
} exporter;

/* tensors.c. Views and joins become nodes only when an op reads them. */
onnx_value export_read(exporter *e, tensor t);
void export_write(exporter *e, tensor t, onnx_value value);
void export_copy(exporter *e, const op *o);
onnx_value export_zeros(exporter *e, tensor like, int channels);
onnx_value export_kernel(exporter *e, tensor kernel);
onnx_value export_row(exporter *e, tensor rows, int row, int_list shape);

/* ops.c. An op is exported only if it has no obstacle: the name of what has no ONNX form. */
const char *export_obstacle(const op *o);
void export_op(exporter *e, const op *o);

/* These give an op's result, before its activation and its addend. */
onnx_value export_softpool(exporter *e, const op *o);
onnx_value export_correlation(exporter *e, const op *o);
onnx_value export_softmax(exporter *e, const op *o);
onnx_value export_tree(exporter *e, const op *o);
onnx_value export_head(exporter *e, const op *o); /* also adds to e->boxes and e->scores */

onnx_value export_activation(onnx *m, onnx_value x, activation kind);
