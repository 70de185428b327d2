/* [avgpool]: the mean of each channel over the whole image. */
#include "layers/layer.h"

static bool build(tensor *out, graph *g, const layer_site *at, const void *parsed)
{
    (void)parsed;
    tensor in = at->previous;
    window whole = {{in.h, in.h, 1, 0}, {in.w, in.w, 1, 0}};
    *out = graph_pool(g, in, (pool_settings){whole, POOL_AVERAGE, .scale = 1}, 1, 1);
    return true;
}

const layer_type avgpool_layer = {.name = "avgpool", .alias = "avg", .build = build};
