/* A network's parameters: drawn at random, or moved between files and the device. */
#include "net/stored.h"
#include "net/trained_with.h"

#include "base/file.h"
#include "base/random.h"

#include <math.h>
#include <string.h>

static bool add_arrays(stored_arrays *layout, arena *a, const param *p, int row, int end,
                       error *err)
{
    for (; row < end; row++) {
        stored_array *array = ARENA_PUSH(a, layout->items, layout->count, err);
        if (!array) return false;
        size_t rows = p->kind == PARAM_KERNEL ? tensor_pixels(p->shape) : 1;
        *array = (stored_array){.param = p, .row = row, .count = rows * (size_t)p->shape.c};
        layout->floats += array->count;
    }
    return true;
}

static bool list_arrays(stored_arrays *layout, arena *a, const net *n, bool loading, error *err)
{
    *layout = (stored_arrays){0};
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
    enum { BLOCK = 32 };
    size_t taps = (size_t)shape.n * (size_t)shape.h, inputs = (size_t)shape.w;
    size_t filters = (size_t)shape.c;
    size_t filter_step = transposed ? 1 : inputs * taps, cell_step = transposed ? filters : 1;
    for (size_t first = 0; first < filters; first += BLOCK)
        for (size_t cell = 0, tap = 0, input = 0; cell < inputs * taps; cell++) {
            float *row = ours + (tap * inputs + input) * (size_t)shape.stride;
            if (++tap == taps) tap = 0, input++;
            float *column = stored + cell * cell_step;
            for (size_t f = first; f < MIN(first + BLOCK, filters); f++) {
                if (loading)
                    row[f] = column[f * filter_step];
                else
                    column[f * filter_step] = row[f];
            }
        }
}

static void move_array(float *values, const stored_array *array, bool loading)
{
    const param *p = array->param;
    float *ours = row_of(values, p, array->row), *stored = array->floats;
    if (p->kind == PARAM_KERNEL)
        move_kernel(ours, stored, p->shape, array->transposed, loading);
    else
        memcpy(loading ? ours : stored, loading ? stored : ours, array->count * sizeof(float));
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
    float limit = p->spread > 0 ? p->spread : sqrtf(2.0f / (float)rows);
    random_stream random = random_start(key, (uint64_t)p->layer);
    for (size_t row = 0; row < rows; row++)
        for (int c = 0; c < p->shape.c; c++)
            row_of(values, p, (int)row)[c] = p->mean + random_between(&random, -limit, limit);
}

/* Sets every parameter but the kernels that the file has, which are most of the work. */
static void initialise(float *values, const net *n, const stored_arrays *arrays, uint64_t seed)
{
    const stored_array *array = arrays->items, *end = array + arrays->count;
    for (int i = 0; i < n->params.count; i++) {
        const param *p = &n->params.items[i];
        if (p->kind == PARAM_KERNEL) {
            while (array < end && (array->param->kind != PARAM_KERNEL || array->param < p)) array++;
            if (array == end || array->param != p || !array->floats)
                draw_kernel(values, p, random_mix(seed, RANDOM_WEIGHTS));
        }
        for (int row = 0; p->kind == PARAM_SHARES && row < p->shape.w; row++)
            fill_row(values, p, row, 1);
        if (p->kind == PARAM_NORM) {
            fill_row(values, p, NORM_SCALE, 1);
            fill_row(values, p, NORM_VARIANCE, 1);
        }
    }
}

static bool load_array(float *values, const stored_array *array, const char *path, const net *n,
                       error *err)
{
    const param *p = array->param;
    if (!all_finite(array->floats, array->count))
        return error_set(err,
                         "%s: layer %d (%s:%d) has values that are not finite\n"
                         "  fix: use weights from before the training diverged",
                         path, p->layer, n->path, net_layer_line(n, p->layer));
    move_array(values, array, true);
    if (p->kind == PARAM_NORM && array->row == NORM_MEAN)
        fill_row(values, p, NORM_AGE, NORM_SETTLED_AGE);
    return true;
}

static bool is_left_out(const net *n, const stored_array *array)
{
    const layer_options *options = &n->layers[array->param->layer].options;
    return options->dontload ||
           (options->dontloadscales && array->param->kind == PARAM_NORM && array->row > NORM_BIAS);
}

/* A file that training has saved holds every layer, whatever dontload says. Running takes them all.
 * Training starts those layers afresh, and finds the others in their true places. */
static bool find_in_whole_file(stored_arrays *arrays, net *n, arena *a, const stored_file *file,
                               weights_rule rule, error *err)
{
    if (!list_arrays(arrays, a, n, false, err) ||
        !darknet_weights_find(arrays, &n->seen, n, file, rule, err))
        return false;
    for (int i = 0, warned = -1; i < arrays->count && rule != WEIGHTS_COMPLETE; i++) {
        stored_array *array = &arrays->items[i];
        if (!is_left_out(n, array)) continue;
        array->floats = NULL;
        if (array->param->layer == warned) continue;
        warned = array->param->layer;
        error_warn(err, "%s:%d: dontload or dontloadscales discards what %s has for layer %d",
                   n->path, net_layer_line(n, warned), file->path, warned);
    }
    return true;
}

static bool find_arrays(stored_arrays *arrays, net *n, arena *a, const char *path,
                        weights_rule rule, error *err)
{
    stored_file file = {.path = path};
    file.bytes = file_read(a, path, &file.size, err);
    if (!file.bytes) return false;
    if (safetensors_recognise(&file)) return safetensors_find(arrays, a, n, &file, rule, err);
    return file.size == STORED_HEADER_BYTES + net_packed_floats(n) * sizeof(float)
               ? find_in_whole_file(arrays, n, a, &file, rule, err)
               : darknet_weights_find(arrays, &n->seen, n, &file, rule, err);
}

static bool read_values(float *values, net *n, arena *a, const char *path, weights_rule rule,
                        uint64_t seed, error *err)
{
    stored_arrays arrays;
    n->seen = 0;
    if (!list_arrays(&arrays, a, n, true, err) ||
        (path && !find_arrays(&arrays, n, a, path, rule, err)))
        return false;
    initialise(values, n, &arrays, seed);
    for (int i = 0; i < arrays.count; i++)
        if (arrays.items[i].floats && !load_array(values, &arrays.items[i], path, n, err))
            return false;
    return true;
}

bool net_load(net *n, device *d, const char *weights_path, weights_rule rule, uint64_t seed,
              error *err)
{
    size_t bytes = n->params.floats * sizeof(float);
    n->device = d;
    if (weights_path && rule != WEIGHTS_MAY_BE_RETARGETED &&
        !net_check_trained_with(n, weights_path, false, err))
        return false;
    /* A CPU's memory is the host's, and at the first load it has no values that a failure must
     * spare. */
    bool in_place = !d->is_gpu && !n->homes[HOME_VALUES];
    if (!n->homes[HOME_VALUES]) n->homes[HOME_VALUES] = d->alloc(d, MAX(bytes, 1), err);
    arena scratch = {0};
    float *values = n->homes[HOME_VALUES];
    if (values && !in_place) values = arena_alloc(&scratch, bytes, 1, err);
    bool loaded = values && read_values(values, n, &scratch, weights_path, rule, seed, err);
    if (loaded && !in_place) d->upload(d, n->homes[HOME_VALUES], values, bytes);
    n->version++;
    arena_free(&scratch);
    return loaded;
}

size_t net_packed_floats(const net *n)
{
    size_t floats = 0;
    for (int i = 0; i < n->params.count; i++) {
        const param *p = &n->params.items[i];
        floats += (p->kind == PARAM_NORM ? NORM_AGE : tensor_pixels(p->shape)) * (size_t)p->shape.c;
    }
    return floats;
}

bool net_pack(float *packed, float *values, const net *n, pack_direction direction, error *err)
{
    arena scratch = {0};
    stored_arrays arrays;
    bool listed = list_arrays(&arrays, &scratch, n, false, err);
    for (int i = 0; listed && i < arrays.count; packed += arrays.items[i++].count) {
        arrays.items[i].floats = packed;
        arrays.items[i].transposed = arrays.items[i].param->transposed;
        move_array(values, &arrays.items[i], direction == NET_UNPACK);
    }
    arena_free(&scratch);
    return listed;
}

int net_first_layer_not_finite(const net *n, const float *values)
{
    for (int i = 0; i < n->params.count; i++) {
        const param *p = &n->params.items[i];
        if (!all_finite(values + p->offset, tensor_pixels(p->shape) * (size_t)p->shape.stride))
            return p->layer;
    }
    return -1;
}

void *net_serialize_values(const net *n, float *values, uint64_t seen, arena *a, size_t *size,
                           error *err)
{
    int layer = net_first_layer_not_finite(n, values);
    if (layer >= 0) {
        error_set(err,
                  "%s:%d: layer %d has weights that are not finite, so they are not "
                  "saved\n  fix: train with a lower learning_rate or a longer burn_in",
                  n->path, net_layer_line(n, layer), layer);
        return NULL;
    }
    *size = STORED_HEADER_BYTES + net_packed_floats(n) * sizeof(float);
    char *bytes = arena_alloc(a, *size, 1, err);
    if (!bytes) return NULL;
    darknet_weights_start(bytes, seen);
    return net_pack((float *)(bytes + STORED_HEADER_BYTES), values, n, NET_PACK, err) ? bytes
                                                                                      : NULL;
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
