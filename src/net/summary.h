/* What each layer of a network holds and costs, for one image of the cfg's size. */
#pragma once

#include "net/net.h"

typedef struct {
    tensor in, out;
    op main;        /* its convolution or pooling; main.out is absent if it has neither */
    size_t weights; /* floats in a weights file */
    double flops;   /* over all runs of a [repeat] block */
    /* Darknet leaves connected and local layers out of its BFLOPs, and divides xnor ones by 32. */
    double darknet_flops;
} layer_summary;

typedef struct {
    layer_summary *layers;
    size_t weights;
    double flops, darknet_flops;
} net_summary;

/* This needs no device. */
bool net_summarise(net_summary *summary, arena *a, const net *n, error *err);

bool net_layer_is(const net_layer *layer, const char *type_name);

/* The field that holds one of the layer's keys, or NULL if its type has no such key. */
const void *net_layer_key(const net_layer *layer, const char *key);

/* The last layer that is not a [cost]. */
int net_output_layer(const net *n);

static inline size_t tensor_values(tensor t)
{
    return tensor_pixels(t) * (size_t)t.c;
}
