#include "net/trained_with.h"

#include "base/file.h"
#include "base/text.h"
#include "net/cfg_edits.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define UNREADABLE                                                                                 \
    ", so the cfg that the weights need is not known\n  fix: mend the file, or remove it if the "  \
    "cfg is right"

static const char INPUT_KEYS[] = "width height channels depth letter_box";
/* Of layers. A key that is missing here is held to its value, which is the safe side. */
static const char TRAINING_KEYS[] =
    "jitter resize random max *_thresh iou_thresh_kind iou_loss *_normalizer *_scale max_delta "
    "objectness_smooth label_smooth_eps counters_per_class focal_loss show_details rescore "
    "bias_match *gradient probability dropblock* loss gamma max_flow flip angle saturation "
    "exposure";

static bool matters(net_change place, bool resuming)
{
    if (!place.key) return true;
    if (place.section == 0)
        return resuming ? !text_is_one_of(place.key, "max_batches data")
                        : text_is_one_of(place.key, INPUT_KEYS);
    return resuming || !(cfg_find_key(net_layer_option_keys, place.key) ||
                         text_is_one_of(place.key, TRAINING_KEYS));
}

json_t *net_changes_as_json(const net *n)
{
    arena scratch = {0};
    error ignored = {0};
    json_t *list = json_array();
    for (const net_change *c = n->changes; list && c < n->changes + n->change_count; c++) {
        const char *value = net_setting(&scratch, n, *c, &ignored);
        if (value) value = text_mend_utf8(&scratch, value, &ignored);
        json_t *item =
            json_pack("{si ss? ss}", "section", c->section, "key", c->key, "value", value);
        if (json_array_append_new(list, item) == 0) continue;
        json_decref(list);
        list = NULL;
    }
    arena_free(&scratch);
    return list;
}

static bool is_set_anew(const net *n, net_change place)
{
    for (const net_change *c = n->changes; c < n->changes + n->change_count; c++)
        if (c->section == place.section &&
            strcmp(c->key ? c->key : "", place.key ? place.key : "") == 0)
            return true;
    return false;
}

static void describe_difference(error *text, const net *n, const char *weights_path,
                                net_change place, const char *trained, const char *now)
{
    error_set(text, place.key ? "%s: was trained with " : "%s: was trained with [", weights_path);
    if (place.key) error_append(text, "%s=", place.key);
    error_append(text, place.key ? "%s in " : "%s] as ", trained);
    if (place.section)
        error_append(text, "layer %d", place.section - 1);
    else
        error_append(text, "[net]");
    error_append(text, ", by --set, but %s:%d has %s", n->path, n->cfg.sections[place.section].line,
                 *now ? now : "none");
}

static bool offer_fix(const json_t *run, const char *stem, bool resuming, error *err)
{
    const json_t *edits = json_object_get(run, "set");
    error_append(err, "\n  fix: add");
    for (size_t i = 0; i < json_array_size(edits); i++) {
        const char *edit = json_string_value(json_array_get(edits, i));
        if (edit) error_append(err, strchr(edit, ' ') ? " --set '%s'" : " --set %s", edit);
    }
    if (resuming)
        return error_append(err, " to go on, or --clear to start a new run from these weights");
    return error_append(err, ", or use the cfg %s" RUN_CFG, stem);
}

static bool check_changes(arena *a, const net *n, const char *weights_path, const json_t *run,
                          const char *stem, bool resuming, error *err)
{
    const json_t *changes = json_object_get(run, "changes");
    error warning = {0};
    for (size_t i = 0; i < json_array_size(changes); i++) {
        net_change place = {0};
        const char *trained = NULL;
        json_t *key = NULL;
        if (json_unpack(json_array_get(changes, i), "{si so ss}", "section", &place.section, "key",
                        &key, "value", &trained) != 0)
            return error_set(
                err, "%s" RUN_DESCRIPTION ": a change lacks its section, key or value" UNREADABLE,
                stem);
        if (place.section < 0 || place.section > n->layer_count) continue;
        place.key = json_string_value(key);
        const char *now = net_setting(a, n, place, err);
        if (!now) return false;
        if (!matters(place, resuming) || cfg_same_value(now, trained)) continue;
        if (!is_set_anew(n, place)) {
            describe_difference(err, n, weights_path, place, trained, now);
            return offer_fix(run, stem, resuming, err);
        }
        if (!*warning.message) describe_difference(&warning, n, weights_path, place, trained, now);
    }
    if (*warning.message && !resuming) error_warn(err, "%s, by another", warning.message);
    return true;
}

/* "FOLDER/NAME_", for the file that a link leads to; or "" if it has no such name. */
static const char *stem_of(arena *a, const char *path, error *err)
{
    char target[PATH_MAX];
    if (file_is_link(path) && realpath(path, target)) path = target;
    const char *mark = strrchr(basename(path), '_');
    return arena_format(a, err, "%.*s", mark ? (int)(mark + 1 - path) : 0, path);
}

bool net_check_trained_with(const net *n, const char *weights_path, bool resuming, error *err)
{
    arena scratch = {0};
    const char *stem = stem_of(&scratch, weights_path, err);
    const char *path = stem ? arena_format(&scratch, err, "%s" RUN_DESCRIPTION, stem) : NULL;
    bool suits = path != NULL;
    if (path && *stem && file_exists(path)) {
        json_error_t fault;
        json_t *run = json_load_file(path, 0, &fault);
        suits = run ? check_changes(&scratch, n, weights_path, run, stem, resuming, err)
                    : error_set(err, "%s:%d: %s" UNREADABLE, path, MAX(fault.line, 1), fault.text);
        json_decref(run);
    }
    arena_free(&scratch);
    return suits;
}
