#include "api/classic_support.h"

#include <stdio.h>
#include <stdlib.h>

/* A message may quote a path, whose control characters must not reach a terminal. */
static void report(const char *function, const char *kind, const char *message)
{
    char text[sizeof((error *)NULL)->message];
    snprintf(text, sizeof text, "%s", message);
    for (char *c = text; *c; c++)
        if (*c != '\n' && ((unsigned char)*c < ' ' || *c == '\x7F')) *c = '?';
    fprintf(stderr, "libdarknet: %s: %s%s\n", function, kind, text);
}

void classic_warn(void *function, const char *message)
{
    report(function, "warning: ", message);
}

void classic_fail(const error *err)
{
    report(err->warn_context, "", err->message);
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
