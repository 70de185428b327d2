#include "api/classic_support.h"

#include <stdio.h>
#include <stdlib.h>

void classic_warn(void *function, const char *message)
{
    fprintf(stderr, "libdarknet: %s: warning: %s\n", (const char *)function, message);
}

bool classic_fail(const error *err)
{
    fprintf(stderr, "libdarknet: %s: %s\n", (const char *)err->warn_context, err->message);
    return false;
}

bool classic_check_image(planar_image im, error *err)
{
    return (im.data && im.w > 0 && im.h > 0 && im.c > 0) ||
           error_set(err, "the image is empty\n  fix: check that the call that made it succeeded");
}

bool classic_load(model *m, const char *cfg, const char *weights, int gpu, error *err)
{
    char card[32];
    snprintf(card, sizeof card, "gpu:%d", gpu);
    const char *name = getenv("DARKNET_DEVICE");
    if (!name && gpu != 0) name = gpu < 0 ? "cpu" : card;
    if (!cfg) return error_set(err, "the cfg's path is NULL\n  fix: give a cfg and its weights");
    if (weights && !*weights) weights = NULL;
    if (!(m->net = net_open(cfg, err))) return false;
    if (!weights) error_warn(err, "%s: has been given no weights, so they are random", cfg);
    return model_load(m, weights, name, getenv("DARKNET_PRECISION"), err);
}
