/* Darknet's weights files: a header, then each layer's arrays of floats, with no names or shapes.
 * Only the length can show that a file is for another network, so it must be exact. */
#include "net/net.h"

#include "base/file.h"
#include "base/random.h"

#include <math.h>
#include <string.h>

enum { VERSION_BYTES = 12, TRANSPOSING_VERSION = 1000 };
static const int32_t WRITTEN_VERSION[] = {0, 2, 5};

/* One array of a file: a kernel, or one row of another parameter. */
typedef struct {
    const param *param;
    int row;
    size_t floats;
} stored_array;

typedef struct {
    stored_array *items;
    int count;
    size_t floats;
} file_layout;

static bool add_arrays(file_layout *layout, arena *a, const param *p, int row, int end, error *err)
{
    for (; row < end; row++) {
        stored_array *array = ARENA_PUSH(a, layout->items, layout->count, err);
        if (!array) return false;
        size_t rows = p->kind == PARAM_KERNEL ? tensor_pixels(p->shape) : 1;
        *array = (stored_array){p, row, rows * (size_t)p->shape.c};
        layout->floats += array->floats;
    }
    return true;
}

static bool list_arrays(file_layout *layout, arena *a, const net *n, bool loading, error *err)
{
    *layout = (file_layout){0};
    for (int i = 0; i < n->params.count; i++) {
        const param *p = &n->params.items[i];
        const layer_options *options = &n->layers[p->layer].options;
        if (p->connected || (loading && options->dontload)) continue;
        int rows = p->kind == PARAM_SHARES ? p->shape.w : 1;
        if (p->kind == PARAM_NORM && !(loading && options->dontloadscales))
            rows = NORM_VARIANCE + 1;
        bool kernel_follows_bias = i + 1 < n->params.count && p[1].connected;
        if (!add_arrays(layout, a, p, 0, 1, err) ||
            (kernel_follows_bias && !add_arrays(layout, a, p + 1, 0, 1, err)) ||
            !add_arrays(layout, a, p, 1, rows, err))
            return false;
    }
    return true;
}

static float *row_of(float *values, const param *p, int row)
{
    return values + p->offset + (size_t)row * (size_t)p->shape.stride;
}

/* Copies a kernel between its [tap][input][filter] and a file's [filter][input][tap], or with
 * `transposed`, [input][tap][filter]. A block of filters at a time keeps both sides in the cache.
 */
static void move_kernel(float *ours, float *stored, tensor shape, bool transposed, bool loading)
{
    enum { BLOCK = 16 };
    size_t taps = (size_t)shape.n * (size_t)shape.h, inputs = (size_t)shape.w;
    size_t filters = (size_t)shape.c;
    size_t filter_step = transposed ? 1 : inputs * taps, cell_step = transposed ? filters : 1;
    for (size_t first = 0; first < filters; first += BLOCK)
        for (size_t cell = 0; cell < inputs * taps; cell++) {
            float *row = ours + (cell % taps * inputs + cell / taps) * (size_t)shape.stride;
            float *column = stored + cell * cell_step;
            for (size_t f = first; f < MIN(first + BLOCK, filters); f++) {
                if (loading)
                    row[f] = column[f * filter_step];
                else
                    column[f * filter_step] = row[f];
            }
        }
}

static bool all_finite(const float *values, size_t count)
{
    int finite = 1;
    for (size_t i = 0; i < count; i++) finite &= fabsf(values[i]) <= FLT_MAX;
    return finite;
}

static void fill_row(float *values, const param *p, int row, float value)
{
    for (int c = 0; c < p->shape.c; c++) row_of(values, p, row)[c] = value;
}

static void draw_kernel(float *values, const param *p, uint64_t key)
{
    size_t rows = tensor_pixels(p->shape);
    float limit = sqrtf(2.0f / (float)rows);
    random_stream random = random_start(key, (uint64_t)p->layer);
    for (size_t row = 0; row < rows; row++)
        for (int c = 0; c < p->shape.c; c++)
            row_of(values, p, (int)row)[c] = random_between(&random, -limit, limit);
}

/* Sets every parameter but the kernels that the file has, which are most of the work. */
static void initialise(float *values, const net *n, int loaded_layers, uint64_t seed)
{
    for (int i = 0; i < n->params.count; i++) {
        const param *p = &n->params.items[i];
        bool loaded = p->layer < loaded_layers && !n->layers[p->layer].options.dontload;
        if (p->kind == PARAM_KERNEL && !loaded)
            draw_kernel(values, p, random_mix(seed, RANDOM_WEIGHTS));
        for (int row = 0; p->kind == PARAM_SHARES && row < p->shape.w; row++)
            fill_row(values, p, row, 1);
        if (p->kind == PARAM_NORM) {
            fill_row(values, p, NORM_SCALE, 1);
            fill_row(values, p, NORM_VARIANCE, 1);
        }
    }
}

typedef struct {
    const char *path;
    uint64_t seen;
    bool connected_transposed;
    float *floats;
    size_t header_bytes, body_bytes;
} weights_file;

static const char *describe_impostor(const char *bytes, size_t size)
{
    if (size == 0) return "is empty";
    if (bytes[strspn(bytes, " \t\r\n")] == '<') return "is a web page";
    if (strncmp(bytes, "version https://git-lfs", 23) == 0) return "is a Git LFS pointer";
    if (strncmp(bytes, "PK", 2) == 0) return "is a zip archive, such as PyTorch writes";
    return "does not start with a Darknet weights header";
}

static bool open_weights(weights_file *file, arena *a, const char *path, error *err)
{
    size_t size = 0;
    char *bytes = file_read(a, path, &size, err);
    if (!bytes) return false;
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

static int line_of(const net *n, int layer)
{
    return n->cfg.sections[layer + 1].line;
}

/* Sets how many layers the file holds, or fails if its length does not fit the rule. */
static bool count_layers(int *layers, const net *n, const file_layout *layout,
                         const weights_file *file, weights_rule rule, error *err)
{
    size_t needed = layout->floats * sizeof(float), before = 0, layer_start = 0;
    *layers = n->layer_count;
    if (file->body_bytes == needed || (file->body_bytes > needed && skips_arrays(n))) return true;
    for (int i = 0; i < layout->count && before <= file->body_bytes; i++) {
        int layer = layout->items[i].param->layer;
        if (i == 0 || layer != *layers) layer_start = before;
        *layers = layer;
        before += layout->items[i].floats * sizeof(float);
    }
    bool backbone = file->body_bytes == layer_start && layer_start > 0;
    if (backbone && rule == WEIGHTS_MAY_BE_PARTIAL) {
        error_warn(err, "%s: holds the layers before %d (%s:%d); the rest start fresh", file->path,
                   *layers, n->path, line_of(n, *layers));
        return true;
    }
    error_set(err, "%s: has %zu bytes, but %s needs %zu", file->path,
              file->header_bytes + file->body_bytes, n->path, file->header_bytes + needed);
    if (file->body_bytes > needed)
        return error_append(err, "\n  fix: use the cfg that these weights were trained with, with "
                                 "the same classes and filters");
    error_append(err, "; it ends %s layer %d (line %d)", backbone ? "just before" : "inside",
                 *layers, line_of(n, *layers));
    return error_append(err, backbone ? ", so it is a backbone, not a trained model\n"
                                        "  fix: train from it, and use the weights that gives"
                                      : "\n  fix: download it again, or use the cfg that it was "
                                        "trained with, with the same classes and filters");
}

static bool load_array(float *values, const stored_array *array, float *stored,
                       const weights_file *file, const net *n, error *err)
{
    const param *p = array->param;
    if (!all_finite(stored, array->floats))
        return error_set(err,
                         "%s: layer %d (%s:%d) has values that are not finite\n"
                         "  fix: use weights from before the training diverged",
                         file->path, p->layer, n->path, line_of(n, p->layer));
    if (p->kind == PARAM_KERNEL)
        move_kernel(row_of(values, p, 0), stored, p->shape,
                    p->transposed || (p->connected && file->connected_transposed), true);
    else
        /* NOLINTNEXTLINE(*NonNull*): the analyser cannot see that error_set() is false */
        memcpy(row_of(values, p, array->row), stored, array->floats * sizeof(float));
    if (p->kind == PARAM_NORM && array->row == NORM_MEAN)
        fill_row(values, p, NORM_AGE, NORM_SETTLED_AGE);
    return true;
}

static bool read_values(float *values, net *n, arena *a, const char *path, weights_rule rule,
                        uint64_t seed, error *err)
{
    weights_file file = {0};
    file_layout layout = {0};
    int layers = 0;
    if (path && (!open_weights(&file, a, path, err) || !list_arrays(&layout, a, n, true, err) ||
                 !count_layers(&layers, n, &layout, &file, rule, err)))
        return false;
    initialise(values, n, layers, seed);
    float *stored = file.floats;
    for (int i = 0; i < layout.count && layout.items[i].param->layer < layers; i++) {
        if (!load_array(values, &layout.items[i], stored, &file, n, err)) return false;
        stored += layout.items[i].floats;
    }
    n->seen = file.seen;
    return true;
}

bool net_load(net *n, device *d, const char *weights_path, weights_rule rule, uint64_t seed,
              error *err)
{
    size_t bytes = n->params.floats * sizeof(float);
    n->device = d;
    if (!n->homes[HOME_VALUES]) n->homes[HOME_VALUES] = d->alloc(d, MAX(bytes, 1), err);
    arena scratch = {0};
    float *values = n->homes[HOME_VALUES] ? arena_alloc(&scratch, bytes, 1, err) : NULL;
    bool loaded = values && read_values(values, n, &scratch, weights_path, rule, seed, err);
    if (loaded) d->upload(d, n->homes[HOME_VALUES], values, bytes);
    n->version++;
    arena_free(&scratch);
    return loaded;
}

static bool store_arrays(float *stored, float *values, const file_layout *layout, const net *n,
                         error *err)
{
    for (int i = 0; i < layout->count; stored += layout->items[i++].floats) {
        const stored_array *array = &layout->items[i];
        const param *p = array->param;
        if (p->kind == PARAM_KERNEL)
            move_kernel(row_of(values, p, 0), stored, p->shape, false, false);
        else
            memcpy(stored, row_of(values, p, array->row), array->floats * sizeof(float));
        if (!all_finite(stored, array->floats))
            return error_set(err,
                             "%s:%d: layer %d has weights that are not finite, so they are not "
                             "saved\n  fix: train with a lower learning_rate or a longer burn_in",
                             n->path, line_of(n, p->layer), p->layer);
    }
    return true;
}

void *net_serialize_values(const net *n, float *values, uint64_t seen, arena *a, size_t *size,
                           error *err)
{
    const size_t header = VERSION_BYTES + sizeof seen;
    file_layout layout;
    if (!list_arrays(&layout, a, n, false, err)) return NULL;
    *size = header + layout.floats * sizeof(float);
    char *bytes = arena_alloc(a, *size, 1, err);
    if (!bytes) return NULL;
    memcpy(bytes, WRITTEN_VERSION, VERSION_BYTES);
    memcpy(bytes + VERSION_BYTES, &seen, sizeof seen);
    return store_arrays((float *)(bytes + header), values, &layout, n, err) ? bytes : NULL;
}

void *net_serialize(const net *n, arena *a, size_t *size, error *err)
{
    arena scratch = {0};
    float *values = ARENA_NEW(&scratch, float, n->params.floats, err);
    bool read = values && device_read(n->device, values, n->homes[HOME_VALUES],
                                      n->params.floats * sizeof(float), err);
    void *bytes = read ? net_serialize_values(n, values, n->seen, a, size, err) : NULL;
    arena_free(&scratch);
    return bytes;
}

bool net_save(const net *n, const char *weights_path, error *err)
{
    arena scratch = {0};
    size_t size = 0;
    void *bytes = net_serialize(n, &scratch, &size, err);
    bool saved = bytes && file_write(weights_path, bytes, size, err);
    arena_free(&scratch);
    return saved;
}
