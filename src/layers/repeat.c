/* [repeat] ... [end]: the layers between them run several times with the same weights, each time on
 * the output of the time before. The block is unrolled, so it trains like any other layers. */
#include "layers/layer.h"

typedef struct {
    int times;
} repeat_keys;

static const cfg_key repeat_table[] = {
    CFG_INT(repeat_keys, times, .required = true, CFG_RANGE(1, 1000),
            .help = "how often the block runs"),
    {0},
};

static bool build_repeat(tensor *out, graph *g, const layer_site *at, const void *parsed)
{
    const repeat_keys *k = parsed;
    layer_loop *loop = at->loop;
    *out = at->previous;
    if (loop->again) {
        loop->again = false;
        loop->run++;
    } else if (loop->results) {
        return cfg_fail(
            g->err, at->cfg, NULL,
            "is inside the block that starts on line %d\n  fix: close that one with [end] first",
            at->sections[loop->first].line);
    } else {
        *loop = (layer_loop){.first = at->index,
                             .times = k->times,
                             .results = graph_alloc(g, (size_t)k->times, sizeof(tensor))};
    }
    return true;
}

const layer_type repeat_layer = {
    .name = "repeat",
    .keys = repeat_table,
    .keys_size = sizeof(repeat_keys),
    .ignores_previous = true,
    .build = build_repeat,
};

typedef struct {
    enum { OUTPUTS_LAST, OUTPUTS_ALL } outputs;
} end_keys;

static const char *const output_names[] = {"last", "all", NULL};

static const cfg_key end_table[] = {
    CFG_CHOICE(end_keys, outputs, .choices = output_names,
               .help = "the last run's output, or those of all runs side by side"),
    {0},
};

static bool join_runs(tensor *out, graph *g, const layer_site *at)
{
    const layer_loop *loop = at->loop;
    if (!tensor_exists(at->previous))
        return cfg_fail(g->err, at->cfg, "outputs",
                        "follows a head, so it has no outputs to join\n  fix: delete outputs=all");
    for (int run = 1; run < loop->times; run++)
        if (!layer_check_same_size(at, "outputs", loop->results[0], loop->results[run], g->err))
            return false;
    *out = graph_concat(g, loop->results, loop->times);
    return true;
}

static bool build_end(tensor *out, graph *g, const layer_site *at, const void *parsed)
{
    const end_keys *k = parsed;
    layer_loop *loop = at->loop;
    if (!loop->results)
        return cfg_fail(g->err, at->cfg, NULL,
                        "closes no block\n  fix: add [repeat] before the first layer to repeat");
    *out = loop->results[loop->run] = at->previous;
    loop->again = loop->run + 1 < loop->times;
    if (loop->again) return true;
    if (k->outputs == OUTPUTS_ALL && !join_runs(out, g, at)) return false;
    *loop = (layer_loop){.times = 1};
    return true;
}

const layer_type end_layer = {
    .name = "end",
    .keys = end_table,
    .keys_size = sizeof(end_keys),
    .ignores_previous = true,
    .build = build_end,
};
