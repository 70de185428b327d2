/* A network as an ONNX model. docs/export.md describes the model's inputs and outputs. */
#pragma once

#include "net/net.h"

typedef struct {
    const char *const *names; /* of the classes; may be NULL */
    int classes;
    const bool *tapped; /* for each layer, whether its output is one of the model's too */
} export_request;

/* The bytes of the file. `n` is loaded on the CPU. */
void *export_onnx(const net *n, const export_request *request, arena *a, size_t *size, error *err);
