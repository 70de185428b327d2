/* Opening a cfg: its sections become layers, which are built once to check their shapes. */
#include "net/net.h"

#include "base/input_limits.h"
#include "base/tally.h"
#include "base/text.h"
#include "net/build.h"
#include "net/cfg_edits.h"

#include <string.h>

static const cfg_key no_keys[] = {{0}};

const cfg_key net_layer_option_keys[] = {
    CFG_WORD(layer_options, name,
             .help = "for other layers to refer to, and in a safetensors file"),
    CFG_FLOAT(layer_options, learning_rate, .fallback = 1, CFG_RANGE(0, FLT_MAX),
              .help = "multiplies the network's rate"),
    CFG_FLOAT(layer_options, clip, CFG_RANGE(0, FLT_MAX), .help = "limits the kernel's values"),
    CFG_INT(layer_options, stopbackward, CFG_RANGE(0, INT_MAX - 1),
            .help = "train only the later layers: 1 always, N for the first N steps"),
    CFG_FLAG(layer_options, dontload, .help = "the weights file has nothing for this layer"),
    CFG_FLAG(layer_options, dontloadscales, .help = "it has no batch norm for this layer"),
    CFG_FLAG(layer_options, onlyforward, .help = "no gradient passes through this layer"),
    CFG_INT(layer_options, dont_update, CFG_RANGE(0, INT_MAX - 1),
            .help = "steps for which its gradients pile up unused"),
    CFG_INT(layer_options, burnin_update, CFG_RANGE(0, INT_MAX),
            .help = "the same, in multiples of burn_in"),
    CFG_FLAG(layer_options, train_only_bn,
             .help = "up to this layer, only the rolling statistics change"),
    {0},
};

static const layer_type *find_type(const cfg_section *section, error *err)
{
    const char *name = section->name, *nearest = layer_types[0]->name;
    const layer_type *type = layer_type_named(name);
    if (type) return type;
    for (const layer_type *const *each = layer_types; *each; each++)
        if (text_distance(name, (*each)->name) < text_distance(name, nearest))
            nearest = (*each)->name;
    cfg_fail(err, section, NULL, "is not a supported layer\n  fix: ");
    int edits = text_distance(name, nearest);
    if (edits <= TEXT_NEAR_MISS && 2 * edits < (int)strlen(name)) /* [lstm] is no slip for [sam] */
        error_append(err, "write [%s]", nearest);
    else
        for (int i = 0; layer_types[i]; i++)
            error_append(err, "%s%s", i ? ", " : "use ", layer_types[i]->name);
    return NULL;
}

static bool parse_layer(net_layer *layer, arena *a, const cfg_section *section, error *err)
{
    const cfg_key *keys = layer->type->keys ? layer->type->keys : no_keys;
    void *values = arena_alloc(a, 1, layer->type->keys_size, err);
    layer->keys = values;
    return values && cfg_check_keys(section, keys, net_layer_option_keys, err) &&
           cfg_parse(values, a, section, keys, err) &&
           cfg_parse(&layer->options, a, section, net_layer_option_keys, err);
}

static void warn_of_commented_activations(const cfg_file *cfg, error *err)
{
    int count = 0, first_line = 0;
    for (int i = cfg->count - 1; i > 0; i--) {
        const cfg_entry *entry = cfg_find(&cfg->sections[i], "activation");
        if (!entry || strcmp(entry->value, "relu") == 0) continue;
        if (!entry->commented && !strchr(entry->value, '#')) continue;
        count++;
        first_line = entry->line;
    }
    if (count)
        error_warn(
            err,
            "%s:%d: an activation has a comment after it (%d in all). It is used as written, "
            "but Darknet reads such a line as relu\n"
            "  fix: delete the comment, and write activation=relu if Darknet trained the weights",
            cfg->sections[0].path, first_line, count);
}

/* These come first, as an unknown layer explains the rest of a cfg's faults. */
static bool find_types(net *n, error *err)
{
    tally faults = {0};
    for (int i = 0; i < n->layer_count; i++)
        if (!(n->layers[i].type = find_type(&n->cfg.sections[i + 1], err)))
            tally_add(&faults, "%s", err->message);
    return faults.count == 0 || tally_fail(&faults, err);
}

static bool parse_sections(net *n, error *err)
{
    tally faults = {0};
    const cfg_section *sections = n->cfg.sections;
    if (!net_section_parse(&n->settings, &n->memory, &sections[0], err))
        cfg_tally_faults(&faults, &sections[0], net_section_keys, NULL, err);
    for (int i = 0; i < n->layer_count; i++)
        if (!parse_layer(&n->layers[i], &n->memory, &sections[i + 1], err))
            cfg_tally_faults(&faults, &sections[i + 1], n->layers[i].type->keys,
                             net_layer_option_keys, err);
    return faults.count == 0 || tally_fail(&faults, err);
}

static bool parse(net *n, cfg_source source, error *err)
{
    if (!cfg_read(&n->cfg, &n->memory, n->path, err)) return false;
    if (n->cfg.count == 0)
        return error_set(err, "%s: is empty\n  fix: give it a [net] section and layers", n->path);
    n->layer_count = n->cfg.count - 1;
    if (n->layer_count < 1 || n->layer_count > LIMIT_LAYERS)
        return cfg_fail(err, &n->cfg.sections[0], NULL,
                        "is followed by %d layers\n  fix: use 1 to %d", n->layer_count,
                        LIMIT_LAYERS);
    n->layers = ARENA_NEW(&n->memory, net_layer, n->layer_count, err);
    if (!n->layers || !net_section_is_first(&n->cfg.sections[0], err) || !find_types(n, err))
        return false;
    for (int i = 0; i < source.edit_count; i++)
        if (!net_apply_edit(n, source.edits[i], err)) return false;
    if (!net_resolve_auto_widths(n, err) || !parse_sections(n, err)) return false;
    warn_of_commented_activations(&n->cfg, err);
    return true;
}

/* Builds `g`, which has only its memory and its error so far. Returns each layer's output. */
static const tensor *build_for_one_image(graph *g, detector_traits *detector, const net *n,
                                         int width, int height)
{
    g->type = DTYPE_F32;
    g->images = g->norm_groups = 1;
    tensor *outputs = graph_alloc(g, (size_t)n->layer_count, sizeof *outputs);
    g->image = graph_map(g, height, width, n->settings.channels);
    return net_build_layers(outputs, detector, g, n) ? outputs : NULL;
}

static bool work_out_shapes(net *n, error *err)
{
    graph g = {.memory = &n->memory, .err = err};
    const tensor *outputs =
        build_for_one_image(&g, &n->detector, n, n->settings.width, n->settings.height);
    if (!outputs) return false;
    for (int i = 0; i < n->layer_count; i++) n->layers[i].shape = outputs[i];
    n->heads = g.heads;
    n->head_count = g.head_count;
    n->params = g.params;
    return true;
}

net *net_open_edited(cfg_source source, error *err)
{
    arena memory = {0};
    net *n = ARENA_NEW(&memory, net, 1, err);
    if (!n) return NULL;
    n->memory = memory;
    n->path = arena_format(&n->memory, err, "%s", source.path);
    if (n->path && parse(n, source, err) && work_out_shapes(n, err)) return n;
    net_close(n);
    return NULL;
}

int net_layer_named(const net *n, const char *name)
{
    size_t length = strlen(name);
    for (int i = 0; i < n->layer_count; i++) {
        const cfg_entry *entry = cfg_find(&n->cfg.sections[i + 1], "name");
        if (entry && strncmp(entry->value, name, length) == 0 &&
            strcspn(entry->value, "#") == length)
            return i;
    }
    return -1;
}

bool net_note_setting(net *n, const char *key, int number, error *err)
{
    const char *text = arena_format(&n->memory, err, "%d", number);
    return text && cfg_set(&n->cfg.sections[0], &n->memory, key, text, NULL, err);
}

task_kind net_task(const net *n)
{
    if (n->detector.classes > 0) return TASK_DETECT;
    if (n->head_count == 0) return TASK_NONE;
    return n->heads[0].loss == OP_FLOW_LOSS ? TASK_FLOW : TASK_CLASSIFY;
}

bool net_check_trainable(const net *n, error *err)
{
    return n->head_count > 0 || error_set(err,
                                          "%s: has no head, so there is no loss to train with\n"
                                          "  fix: end it with [yolo], [softmax] or [flow]",
                                          n->path);
}

bool net_check_size(const net *n, int width, int height, error *err)
{
    arena scratch = {0};
    graph g = {.memory = &scratch, .err = err};
    bool fits = build_for_one_image(&g, &(detector_traits){0}, n, width, height) != NULL;
    arena_free(&scratch);
    return fits;
}

void net_close(net *n)
{
    if (!n) return;
    for (int home = 0; n->device && home < HOME_COUNT; home++)
        n->device->release(n->device, n->homes[home]);
    arena memory = n->memory; /* `n` is in it */
    arena_free(&memory);
}
