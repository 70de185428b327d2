#include "net/extensions.h"

#include "base/text.h"
#include "net/cfg_edits.h"
#include "net/cfg_text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char OUR_LAYERS[] = "affine blend carry correlation end flow repeat softpool";

/* Darknet ignores these keys, and so differs wherever one has another value than `harmless`. */
static const struct {
    const char *type, *key, *harmless;
} our_keys[] = {
    {"net", "depth", "1"},           {"net", "adamw", "0"},
    {"net", "clip_gradient", "0"},   {"convolutional", "instance_normalize", "0"},
    {"route", "first", "0"},         {"route", "count", "0"},
    {"shortcut", "alpha", "1"},      {"shortcut", "beta", "1"},
    {"upsample", "mode", "nearest"},
};

/* Darknet gives zeros for some activations in some layers. */
static bool darknet_activates(const char *type, const char *name)
{
    if (text_is_one_of(name, "mish swish")) return text_is_one_of(type, "convolutional shortcut");
    return !text_is_one_of(name, "hard_mish normalize_channels*") ||
           strcmp(type, "convolutional") == 0;
}

/* Darknet cannot name the image, and its shortcuts join only maps of one size. */
static bool darknet_follows(arena *a, const net *n, int layer, const char *references)
{
    bool is_shortcut = strcmp(n->layers[layer].type->name, "shortcut") == 0;
    for (char *list = arena_format(a, &(error){0}, "%s", references); list && *list;) {
        const char *word = text_trim(strsep(&list, ","));
        if (strcmp(word, "image") == 0) return false;
        long index = net_layer_named(n, word);
        if (index < 0) index = strtol(word, NULL, 10);
        if (is_shortcut &&
            n->layers[index < 0 ? layer + index : index].shape.w != n->layers[layer].shape.w)
            return false;
    }
    return true;
}

static bool darknet_reads(arena *a, const net *n, net_change place, const char *type,
                          const char *value)
{
    for (int i = 0; i < COUNT_OF(our_keys); i++)
        if (strcmp(type, our_keys[i].type) == 0 && strcmp(place.key, our_keys[i].key) == 0)
            return cfg_same_value(value, our_keys[i].harmless);
    if (strcmp(place.key, "activation") == 0) return darknet_activates(type, value);
    if (strcmp(place.key, "weights_type") == 0 && strcmp(value, "none") != 0) {
        const cfg_entry *rule = cfg_find(&n->cfg.sections[place.section], "weights_normalization");
        return rule && strncmp(rule->value, "none", strlen("none")) != 0;
    }
    return place.section == 0 || !net_key_names_layers(place.key) ||
           !cfg_find_key(n->layers[place.section - 1].type->keys, place.key) ||
           darknet_follows(a, n, place.section - 1, value);
}

/* One thing that Darknet lacks, such as "[upsample] mode", and the first layers that have it. */
typedef struct {
    char what[96], layers[64];
    int count;
} extension;

enum { MOST_EXTENSIONS = 32, LAYERS_LISTED = 8 };

static void add_extension(extension *found, int section, const char *type, const char *key)
{
    char what[sizeof found->what];
    snprintf(what, sizeof what, "[%s]%s%s", type, *key ? " " : "", key);
    extension *e = found;
    while (e->count && strcmp(e->what, what) != 0 && e < found + MOST_EXTENSIONS - 1) e++;
    memcpy(e->what, what, sizeof what);
    size_t used = strlen(e->layers);
    if (++e->count <= LAYERS_LISTED && section > 0)
        snprintf(e->layers + used, sizeof e->layers - used, " %d", section - 1);
}

static void find_extensions(extension *found, arena *a, const net *n, int index, error *err)
{
    const cfg_section *section = &n->cfg.sections[index];
    const char *type = net_setting(a, n, (net_change){index, NULL}, err);
    if (text_is_one_of(type, OUR_LAYERS)) {
        add_extension(found, index, type, "");
        return;
    }
    for (int i = 0; i < section->count; i++) {
        net_change place = {index, section->entries[i].key};
        const char *value = net_setting(a, n, place, err);
        if (value && !darknet_reads(a, n, place, type, value))
            add_extension(found, index, type, place.key);
    }
}

void net_warn_of_extensions(const net *n, const char *subject, error *err)
{
    arena scratch = {0};
    extension found[MOST_EXTENSIONS + 1] = {0};
    for (int i = 0; i < n->cfg.count; i++) find_extensions(found, &scratch, n, i, err);
    arena_free(&scratch);
    error list = {0};
    for (const extension *e = found; e->count; e++) {
        error_append(&list, "\n  %s", e->what);
        if (*e->layers) error_append(&list, ", in layer%s%s", e->count > 1 ? "s" : "", e->layers);
        if (e->count > LAYERS_LISTED) error_append(&list, " and %d more", e->count - LAYERS_LISTED);
        if (!*e->layers && !strstr(e->what, "depth"))
            error_append(&list, ", which only training reads");
    }
    if (found->count)
        error_warn(err,
                   "%s: Darknet would refuse these as they are written, or give other results:%s",
                   subject, list.message);
}
