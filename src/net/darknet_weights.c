/* Darknet's weights files: a header, then each layer's arrays of floats, with no names or shapes.
 * Only the length can show that a file is for another network, so it must be exact. */
#include "net/stored.h"

#include <string.h>

enum { VERSION_BYTES = 12, TRANSPOSING_VERSION = 1000 };
static const int32_t WRITTEN_VERSION[] = {0, 2, 5};

typedef struct {
    const char *path;
    uint64_t seen;
    bool connected_transposed;
    float *floats;
    size_t header_bytes, body_bytes;
    int extra_classes; /* that its heads have, over the cfg's; may be negative */
} weights_file;

static const char *describe_impostor(const char *bytes, size_t size)
{
    if (size == 0) return "is empty";
    if (bytes[strspn(bytes, " \t\r\n")] == '<') return "is a web page";
    if (strncmp(bytes, "version https://git-lfs", 23) == 0) return "is a Git LFS pointer";
    if (strncmp(bytes, "PK", 2) == 0) return "is a zip archive, such as PyTorch writes";
    return "does not start with a Darknet weights header";
}

static bool read_header(weights_file *file, const stored_file *source, error *err)
{
    const char *path = source->path;
    char *bytes = source->bytes;
    size_t size = source->size;
    uint32_t version[2] = {0};
    memcpy(version, bytes, MIN(size, sizeof version));
    bool plausible = version[0] < 10 * TRANSPOSING_VERSION && version[1] < 10 * TRANSPOSING_VERSION;
    size_t seen_bytes = plausible && version[0] * 10 + version[1] >= 2 ? 8 : 4;
    size_t header = VERSION_BYTES + seen_bytes;
    if (!plausible || size < header)
        return error_set(err,
                         "%s: %s\n  fix: give a .weights file in Darknet's format here, and "
                         "download it again if it was one",
                         path, describe_impostor(bytes, size));
    *file = (weights_file){
        .path = path,
        .connected_transposed = MAX(version[0], version[1]) > TRANSPOSING_VERSION,
        .floats = (float *)(bytes + header),
        .header_bytes = header,
        .body_bytes = size - header,
    };
    memcpy(&file->seen, bytes + VERSION_BYTES, seen_bytes);
    return true;
}

static bool skips_arrays(const net *n)
{
    for (int i = 0; i < n->layer_count; i++)
        if (n->layers[i].options.dontload || n->layers[i].options.dontloadscales) return true;
    return false;
}

/* What each class adds to an array. That is nothing unless its layer feeds a detection head. */
static int64_t floats_per_class(const net *n, const stored_array *array)
{
    const param *p = array->param;
    for (int i = 0; i < n->head_count; i++) {
        const graph_head *h = &n->heads[i];
        if (h->layer == p->layer + 1 && h->outputs.kind == OP_YOLO && h->outputs.in.c == p->shape.c)
            return (int64_t)array->count / p->shape.c * h->outputs.yolo.anchors;
    }
    return 0;
}

/* The number of classes with which the cfg would need just this file, or 0. */
static int fitting_classes(const net *n, const stored_arrays *layout, const weights_file *file)
{
    int64_t each = 0, extra = (int64_t)file->body_bytes - (int64_t)(layout->floats * sizeof(float));
    for (int i = 0; i < layout->count; i++)
        each += floats_per_class(n, &layout->items[i]) * (int64_t)sizeof(float);
    if (each == 0 || extra % each != 0) return 0;
    int64_t classes = n->detector.classes + extra / each;
    return classes > 0 && classes <= INT_MAX ? (int)classes : 0;
}

/* Sets how many layers the file holds, or fails if its length does not fit the rule. */
static bool count_layers(int *layers, const net *n, const stored_arrays *layout, weights_file *file,
                         weights_rule rule, error *err)
{
    size_t needed = layout->floats * sizeof(float), before = 0, layer_start = 0;
    *layers = n->layer_count;
    if (file->body_bytes == needed || (file->body_bytes > needed && skips_arrays(n))) return true;
    for (int i = 0; i < layout->count && before <= file->body_bytes; i++) {
        int layer = layout->items[i].param->layer;
        if (i == 0 || layer != *layers) layer_start = before;
        *layers = layer;
        before += layout->items[i].count * sizeof(float);
    }
    bool backbone = file->body_bytes == layer_start && layer_start > 0;
    if (backbone && rule != WEIGHTS_COMPLETE) {
        error_warn(err, "%s: holds the layers before %d (%s:%d); the rest start fresh", file->path,
                   *layers, n->path, net_layer_line(n, *layers));
        return true;
    }
    int classes = backbone ? 0 : fitting_classes(n, layout, file);
    if (classes && rule == WEIGHTS_MAY_BE_RETARGETED) {
        error_warn(err,
                   "%s: is for %d classes, not %d, so the layers that feed the heads start fresh",
                   file->path, classes, n->detector.classes);
        file->extra_classes = classes - n->detector.classes;
        *layers = n->layer_count;
        return true;
    }
    error_set(err, "%s: has %zu bytes, but %s needs %zu", file->path,
              file->header_bytes + file->body_bytes, n->path, file->header_bytes + needed);
    if (classes)
        return error_append(err,
                            "; it would fit classes=%d\n  fix: use the cfg that has that, or train "
                            "from these weights with --clear, which starts the heads afresh",
                            classes);
    if (file->body_bytes > needed)
        return error_append(err, "\n  fix: use the cfg that these weights were trained with, with "
                                 "the same classes and filters");
    error_append(err, "; it ends %s layer %d (line %d)", backbone ? "just before" : "inside",
                 *layers, net_layer_line(n, *layers));
    return error_append(err, backbone ? ", so it is a backbone, not a trained model\n"
                                        "  fix: train from it, and use the weights that gives"
                                      : "\n  fix: download it again, or use the cfg that it was "
                                        "trained with, with the same classes and filters");
}

bool darknet_weights_find(stored_arrays *arrays, uint64_t *seen, const net *n,
                          const stored_file *source, weights_rule rule, error *err)
{
    weights_file file = {0};
    int layers = 0;
    if (!read_header(&file, source, err) || !count_layers(&layers, n, arrays, &file, rule, err))
        return false;
    float *next = file.floats;
    for (int i = 0; i < arrays->count && arrays->items[i].param->layer < layers; i++) {
        stored_array *array = &arrays->items[i];
        int64_t extra = file.extra_classes ? file.extra_classes * floats_per_class(n, array) : 0;
        array->floats = extra ? NULL : next;
        array->transposed =
            array->param->transposed || (array->param->connected && file.connected_transposed);
        next += (int64_t)array->count + extra;
    }
    *seen = file.seen;
    return true;
}

void darknet_weights_start(char *bytes, uint64_t seen)
{
    memcpy(bytes, WRITTEN_VERSION, VERSION_BYTES);
    memcpy(bytes + VERSION_BYTES, &seen, sizeof seen);
}
