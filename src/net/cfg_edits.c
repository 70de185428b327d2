#include "net/cfg_edits.h"

#include "base/text.h"
#include "net/summary.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char AUTO[] = "auto";

typedef struct {
    net *net;
    const char *text;
    const char *layers, *old; /* either may be NULL */
    const char *key;          /* NULL to change the layers' type */
    const char *value;        /* "" deletes the key */
    int first, last;          /* the sections to look at */
    const layer_type *only;   /* or NULL for any type */
    error *err;
} edit;

static const cfg_key *known_key(const net *n, int section, const char *name)
{
    if (section == 0) return cfg_find_key(net_section_keys, name);
    const cfg_key *own = cfg_find_key(n->layers[section - 1].type->keys, name);
    return own ? own : cfg_find_key(net_layer_option_keys, name);
}

const char *net_setting(arena *a, const net *n, net_change place, error *err)
{
    if (!place.key) return place.section ? n->layers[place.section - 1].type->name : "net";
    return cfg_value_text(a, &n->cfg.sections[place.section], place.key,
                          known_key(n, place.section, place.key), err);
}

static bool is_activation(const char *word)
{
    for (int i = 0; layer_activations[i]; i++)
        if (strcmp(word, layer_activations[i]) == 0) return true;
    return false;
}

static bool refuse_form(const edit *e)
{
    return error_set(e->err,
                     "--set %s: is not of the form [LAYERS.]KEY[:OLD]=VALUE\n"
                     "  fix: write it as in batch=32, 12.filters=64, yolo.classes=3, leaky=mish or "
                     "maxpool=softpool",
                     e->text);
}

/* A layer's name may hold dots, so the key follows the last. */
static bool split(edit *e)
{
    char *value = arena_format(&e->net->memory, e->err, "%s", e->text);
    if (!value) return false;
    char *old = strsep(&value, "="), *head = strsep(&old, ":"), *dot = strrchr(head, '.');
    if (!value || strpbrk(e->text, "\r\n")) return refuse_form(e);
    if (dot) *dot = '\0';
    e->layers = dot ? text_trim(head) : NULL;
    e->key = text_trim(dot ? dot + 1 : head);
    e->old = old ? text_trim(old) : NULL;
    e->value = text_trim(value);
    if (!*e->key) return refuse_form(e);
    /* An empty value is more often a shell's unset variable than a wish. */
    if (!*e->value)
        return error_set(e->err,
                         "--set %s: has no value\n  fix: give one, or `default` to delete the key",
                         e->text);
    if (strcmp(e->value, "default") == 0) e->value = "";
    return true;
}

/* leaky=mish and maxpool=softpool have an old value in place of the key. */
static bool expand_short_form(edit *e)
{
    bool is_also_key = strcmp(e->key, "activation") == 0 || strcmp(e->key, "softmax") == 0;
    const layer_type *type = layer_type_named(e->key), *new_type = layer_type_named(e->value);
    if (e->old) return true;
    if (is_activation(e->key)) {
        e->old = e->key;
        e->key = "activation";
    } else if (type && new_type) {
        e->old = type->name;
        e->key = NULL;
        e->value = new_type->name;
    } else if (type && !is_also_key) {
        return error_set(e->err,
                         "--set %s: does not end in a type of layer\n  fix: name one, as in "
                         "maxpool=softpool, or a key, as in maxpool.size=3",
                         e->text);
    }
    return true;
}

static bool select_by_index(edit *e)
{
    char *end = NULL;
    long first = strtol(e->layers, &end, 10), last = first;
    if (end[0] == '-' && isdigit((unsigned char)end[1])) last = strtol(end + 1, &end, 10);
    if (*end || first > last || last >= e->net->layer_count)
        return error_set(e->err,
                         "--set %s: %s has no layer %s\n  fix: use 0 to %d, as darknet summary "
                         "lists them, or a range such as 0-%d",
                         e->text, e->net->path, e->layers, e->net->layer_count - 1,
                         e->net->layer_count - 1);
    e->first = (int)first + 1;
    e->last = (int)last + 1;
    return true;
}

static bool select_sections(edit *e)
{
    const net *n = e->net;
    if (e->layers ? strcmp(e->layers, "net") == 0 : e->key && known_key(n, 0, e->key)) return true;
    e->first = 1;
    e->last = n->layer_count;
    if (!e->layers) return true;
    if (isdigit((unsigned char)e->layers[0])) return select_by_index(e);
    int named = net_layer_named(n, e->layers);
    if (named >= 0) e->first = e->last = named + 1;
    return named >= 0 || (e->only = layer_type_named(e->layers)) ||
           error_set(e->err,
                     "--set %s: \"%s\" is neither a type of layer nor the name of one in %s\n"
                     "  fix: give an index, a name or a type, as darknet summary lists them",
                     e->text, e->layers, n->path);
}

/* Section i + 1 is layer i, so the layer after a section has the section's index. */
static bool precedes_head(const net *n, int section)
{
    return section < n->layer_count && cfg_find_key(n->layers[section].type->keys, "classes");
}

static bool is_selected(const edit *e, int section)
{
    if (e->first < e->last && strcmp(e->value, AUTO) == 0 && !precedes_head(e->net, section))
        return false;
    return !e->only || e->net->layers[section - 1].type == e->only;
}

/* A key that the new type does not know would be ignored. */
static bool change_type(const edit *e, int index)
{
    cfg_section *section = &e->net->cfg.sections[index];
    const layer_type *type = layer_type_named(e->value);
    const cfg_key *old_keys = e->net->layers[index - 1].type->keys;
    for (const cfg_entry *entry = section->entries;
         entry && entry < section->entries + section->count; entry++)
        if (cfg_find_key(old_keys, entry->key) && !cfg_find_key(type->keys, entry->key))
            return cfg_fail(e->err, section, entry->key,
                            "has %s=%s, which [%s] does not take\n"
                            "  fix: delete the key first, with --set %s.%s=default",
                            entry->key, entry->value, type->name, e->old, entry->key);
    section->name = type->name;
    e->net->layers[index - 1].type = type;
    return true;
}

/* The layers before heads, and shortcuts, are linear on purpose. */
static bool spares_linear_layers(const edit *e, int index, const char *now)
{
    if (e->old || e->first == e->last || strcmp(e->key, "activation") != 0) return true;
    return strcmp(now, "linear") != 0 || strcmp(e->value, now) == 0 ||
           error_set(e->err,
                     "--set %s: would also change layer %d, which is linear\n"
                     "  fix: name the activation to replace, as in leaky=%s",
                     e->text, index - 1, e->value);
}

static bool apply_to(const edit *e, int index)
{
    net *n = e->net;
    if (!is_selected(e, index) || (e->key && !known_key(n, index, e->key))) return true;
    const char *now = net_setting(&n->memory, n, (net_change){index, e->key}, e->err);
    if (!now) return false;
    if (e->old && !cfg_same_value(now, e->old)) return true;
    if (!*e->value && !cfg_find(&n->cfg.sections[index], e->key)) return true;
    net_change *change = ARENA_PUSH(&n->memory, n->changes, n->change_count, e->err);
    if (!change) return false;
    *change = (net_change){index, e->key};
    if (!e->key) return change_type(e, index);
    return spares_linear_layers(e, index, now) &&
           cfg_set(&n->cfg.sections[index], &n->memory, e->key, e->value, e->text, e->err);
}

static const char *nearest_key(const edit *e)
{
    const char *nearest = NULL;
    if (!e->layers || e->first == 0) nearest = cfg_nearest_key(nearest, e->key, net_section_keys);
    for (int i = MAX(e->first, 1); i <= e->last; i++)
        if (is_selected(e, i))
            nearest = cfg_nearest_key(cfg_nearest_key(nearest, e->key, net_layer_option_keys),
                                      e->key, e->net->layers[i - 1].type->keys);
    return nearest;
}

static bool refuse_no_match(const edit *e)
{
    const char *nearest = e->key ? nearest_key(e) : NULL;
    error_set(e->err, "--set %s: matches nothing in %s", e->text, e->net->path);
    if (nearest && strcmp(nearest, e->key) != 0) {
        error_append(e->err, ", as %s is not a key there\n  fix: ", e->key);
        return text_distance(e->key, nearest) <= TEXT_NEAR_MISS
                   ? error_append(e->err, "write %s", nearest)
                   : error_append(e->err, "see each section's keys with darknet keys");
    }
    if (e->old && e->key) error_append(e->err, ", as it finds no %s=%s", e->key, e->old);
    if (!e->key) error_append(e->err, ", as it finds no [%s]", e->old);
    return error_append(e->err, "\n  fix: compare it with the cfg; each --set sees the result of "
                                "those before it");
}

bool net_apply_edit(net *n, const char *text, error *err)
{
    edit e = {n, arena_format(&n->memory, err, "%s", text), .key = "", .value = "", .err = err};
    if (!e.text || !split(&e) || !expand_short_form(&e) || !select_sections(&e)) return false;
    int before = n->change_count;
    for (int i = e.first; i <= e.last; i++)
        if (!apply_to(&e, i)) return false;
    return n->change_count > before || refuse_no_match(&e);
}

/* A head whose keys are wrong reports that itself. */
static int64_t inputs_of_head(net *n, int index, error *err)
{
    net_layer head = {.type = n->layers[index].type};
    void *values = arena_alloc(&n->memory, 1, head.type->keys_size, err);
    if (!values ||
        !cfg_parse(values, &n->memory, &n->cfg.sections[index + 1], head.type->keys, &(error){0}))
        return 1;
    head.keys = values;
    const int *classes = net_layer_key(&head, "classes"), *num = net_layer_key(&head, "num");
    const int *side = net_layer_key(&head, "side");
    const cfg_ints *mask = net_layer_key(&head, "mask");
    if (side) return (int64_t)*side * *side * (*classes + 5 * *num);
    int64_t slots = mask && mask->count ? mask->count : *num;
    return slots * (*classes + (net_layer_is(&head, "Gaussian_yolo") ? 9 : 5));
}

bool net_resolve_auto_widths(net *n, error *err)
{
    for (int i = 0; i < n->layer_count; i++) {
        cfg_section *section = &n->cfg.sections[i + 1];
        const char *key = net_layer_is(&n->layers[i], "connected") ? "output" : "filters";
        const char *written = net_setting(&n->memory, n, (net_change){i + 1, key}, err);
        if (!written) return false;
        if (strcmp(written, AUTO) != 0) continue;
        if (!precedes_head(n, i + 1))
            return cfg_fail(err, section, key,
                            "%s=auto needs a head with classes= as the next layer\n"
                            "  fix: write a number",
                            key);
        const char *number =
            arena_format(&n->memory, err, "%" PRId64, inputs_of_head(n, i + 1, err));
        if (!number || !cfg_set(section, &n->memory, key, number, NULL, err)) return false;
    }
    return true;
}
