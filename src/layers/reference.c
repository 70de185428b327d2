/* How one layer names others, and what it asks of those that it joins. */
#include "layers/layer.h"

#include "base/text.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

static const char IMAGE[] = "image";

static int index_of_name(const layer_site *at, const char *name)
{
    for (int i = 0; i < at->layer_count; i++)
        if (at->names[i] && strcmp(at->names[i], name) == 0) return i;
    return -1;
}

bool layer_check_name(const layer_site *at, error *err)
{
    const char *name = at->names[at->index];
    if (!name) return true;
    double number = 0;
    if (!isalpha((unsigned char)name[0]) || strchr(name, ',') || text_to_number(name, &number) ||
        strcmp(name, IMAGE) == 0)
        return cfg_fail(err, at->cfg, "name",
                        "name=%s cannot be told from other references\n"
                        "  fix: start with a letter, use no comma, and keep \"%s\" for the input",
                        name, IMAGE);
    int first = index_of_name(at, name);
    return first == at->index ||
           cfg_fail(err, at->cfg, "name",
                    "name=%s is taken by the layer on line %d\n  fix: rename one of them", name,
                    at->sections[first].line);
}

static bool fail_unknown_name(const layer_site *at, const char *key, const char *name, error *err)
{
    const char *nearest = IMAGE;
    for (int i = 0; i < at->layer_count; i++)
        if (at->names[i] && text_distance(name, at->names[i]) < text_distance(name, nearest))
            nearest = at->names[i];
    cfg_fail(err, at->cfg, key, "%s has \"%s\", which is no layer's number or name\n  fix: ", key,
             name);
    if (text_distance(name, nearest) <= TEXT_NEAR_MISS && isalpha((unsigned char)name[0]))
        return error_append(err, "write %s", nearest);
    return error_append(err, "use a whole number, or give a layer that name with name=");
}

static bool fail_not_earlier(const layer_site *at, const char *key, const char *reference,
                             error *err)
{
    if (at->index == 0)
        return cfg_fail(
            err, at->cfg, key,
            "is the first layer, so it has none to name\n  fix: use %s=%s for the input", key,
            IMAGE);
    return cfg_fail(err, at->cfg, key,
                    "%s names layer %s, which does not come before this one, layer %d\n"
                    "  fix: use 0 to %d, or -1 to -%d to count back",
                    key, reference, at->index, at->index - 1, at->index);
}

bool layer_find_index(int *index, const layer_site *at, const char *key, const char *reference,
                      error *err)
{
    double number = 0;
    if (!text_to_number(reference, &number) || strpbrk(reference, ".eExX")) {
        *index = index_of_name(at, reference);
        _Static_assert(LAYER_IMAGE == -1, "no layer may have the image's name");
        return *index >= 0 || strcmp(reference, IMAGE) == 0 ||
               fail_unknown_name(at, key, reference, err);
    }
    if (number < -at->index || number >= at->layer_count)
        return fail_not_earlier(at, key, reference, err);
    *index = (int)number + (number < 0 ? at->index : 0);
    return true;
}

bool layer_find_output(tensor *out, const layer_site *at, const char *key, const char *reference,
                       error *err)
{
    int index = 0;
    if (!layer_find_index(&index, at, key, reference, err)) return false;
    if (index >= at->index) return fail_not_earlier(at, key, reference, err);
    *out = index == LAYER_IMAGE ? at->image : at->outputs[index];
    return tensor_exists(*out) || cfg_fail(err, at->cfg, key,
                                           "%s names layer %d, which is the head on line %d\n"
                                           "  fix: name a layer before that head",
                                           key, index, at->sections[index].line);
}

static bool names_layer(const layer_site *later, const cfg_entry *list, int index)
{
    error ignored = {0};
    for (const char *rest = list ? list->value : ""; *rest; rest += *rest == ',') {
        char word[64];
        int length = (int)strcspn(rest, ",#"), found = 0;
        snprintf(word, sizeof word, "%.*s", length, rest);
        if (layer_find_index(&found, later, list->key, text_trim(word), &ignored) && found == index)
            return true;
        rest += rest[length] == '#' ? strlen(rest) : (size_t)length;
    }
    return false;
}

bool layer_is_joined(const layer_site *at)
{
    for (layer_site later = *at; ++later.index < at->layer_count;) {
        later.cfg = &at->sections[later.index];
        const cfg_entry *from = cfg_find(later.cfg, "from");
        if ((from && later.index == at->index + 1) || names_layer(&later, from, at->index) ||
            names_layer(&later, cfg_find(later.cfg, "layers"), at->index))
            return true;
    }
    return false;
}

/* How far the network has shrunk its input so far, to a power of two. */
static int deepest_stride(const layer_site *at)
{
    int stride = 1;
    for (int i = 0; i < at->index; i++) {
        tensor t = at->outputs[i];
        if (t.h * t.w <= 1) continue;
        while (DIVIDE_UP(at->image.w, stride) > t.w || DIVIDE_UP(at->image.h, stride) > t.h)
            stride *= 2;
    }
    return stride;
}

bool layer_check_same_size(const layer_site *at, const char *key, tensor a, tensor b, error *err)
{
    if (a.h == b.h && a.w == b.w) return true;
    cfg_fail(err, at->cfg, key, "joins maps of %dx%d and %dx%d\n  fix: ", a.w, a.h, b.w, b.h);
    const char *side = a.w != b.w ? "width" : "height";
    int length = a.w != b.w ? at->image.w : at->image.h, stride = deepest_stride(at);
    const cfg_entry *entry = cfg_find(at->net, side);
    if (!entry || length % stride == 0) return error_append(err, "name layers of the same size");
    int below = MAX(length / stride, 1) * stride;
    return error_append(err, "make %s=%d (line %d) a multiple of %d, such as %d or %d", side,
                        length, entry->line, stride, below, below + stride);
}
