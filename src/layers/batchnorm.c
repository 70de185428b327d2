/* [batchnorm]: batch norm on its own. */
#include "layers/layer.h"

static bool build(tensor *out, graph *g, const layer_site *at, const void *parsed)
{
    (void)parsed;
    tensor norm = layer_shift_param(g, at->previous.c, true, false);
    *out = graph_batch_norm(g, at->previous, norm, ACTIVATION_LINEAR);
    return true;
}

const layer_type batchnorm_layer = {.name = "batchnorm", .build = build};
