/* safetensors files: a 64-bit length, a JSON object of that length that lists the tensors, then
 * their data. A layer with name=NAME takes the tensors that PyTorch gives a module of that name. */
#include "net/stored.h"

#include <jansson.h>
#include <string.h>

enum { LENGTH_BYTES = 8 };

/* torch.nn.DataParallel puts this before every name. */
static const char WRAPPER[] = "module.";

typedef struct {
    const net *net;
    const char *path;
    json_t *unused; /* the header, less the tensors that have been taken */
    const char *data;
    size_t data_bytes;
    arena *memory;
    error *err;
} reader;

bool safetensors_recognise(const stored_file *file)
{
    uint64_t length = 0;
    memcpy(&length, file->bytes, MIN(file->size, sizeof length));
    return file->size > LENGTH_BYTES && file->bytes[LENGTH_BYTES] == '{' && length <= UINT32_MAX;
}

static const char *role_of(const stored_array *array)
{
    static const char *const norm_roles[] = {[NORM_BIAS] = "bias",
                                             [NORM_SCALE] = "weight",
                                             [NORM_MEAN] = "running_mean",
                                             [NORM_VARIANCE] = "running_var"};
    return array->param->kind == PARAM_KERNEL ? "weight" : norm_roles[array->row];
}

/* PyTorch's order is Darknet's, so the sides only have to agree. */
static bool shape_fits(const json_t *shape, const stored_array *array)
{
    tensor t = array->param->shape;
    json_int_t sides[] = {t.c, t.w, t.n, t.h};
    size_t rank = array->param->kind != PARAM_KERNEL ? 1 : array->param->connected ? 2 : 4;
    if (rank == 2) sides[1] = (json_int_t)tensor_pixels(t);
    for (size_t i = 0; i < rank; i++)
        if (json_integer_value(json_array_get(shape, i)) != sides[i]) return false;
    return json_array_size(shape) == rank;
}

static bool copy_tensor(stored_array *array, const reader *r, const char *name, json_t *entry)
{
    const char *type = "";
    json_t *shape = NULL;
    json_int_t start = 0, end = 0;
    int line = net_layer_line(r->net, array->param->layer);
    if (json_unpack(entry, "{s:s, s:o, s:[II]}", "dtype", &type, "shape", &shape, "data_offsets",
                    &start, &end) != 0 ||
        start < 0 || end < start || (uint64_t)end > r->data_bytes)
        return error_set(r->err, "%s: %s is damaged or cut off\n  fix: download the file again",
                         r->path, name);
    if (strcmp(type, "F32") != 0)
        return error_set(r->err, "%s: %s is not of type F32\n  fix: save the model in float32",
                         r->path, name);
    size_t bytes = array->count * sizeof(float);
    if (!shape_fits(shape, array) || (size_t)(end - start) != bytes)
        return error_set(r->err,
                         "%s: %s has another shape than the layer at %s:%d\n  fix: check its "
                         "filters, size and input",
                         r->path, name, r->net->path, line);
    array->floats = arena_alloc(r->memory, bytes, 1, r->err); /* the file's need not be aligned */
    if (array->floats) memcpy(array->floats, r->data + start, bytes);
    return array->floats != NULL;
}

/* Leaves the array without floats if the file has no such tensor. */
static bool take_tensor(stored_array *array, const reader *r, const char *layer_name)
{
    char *name = arena_format(r->memory, r->err, "%s%s.%s", WRAPPER, layer_name, role_of(array));
    if (!name) return false;
    if (!json_object_get(r->unused, name)) name += strlen(WRAPPER);
    json_t *entry = json_object_get(r->unused, name);
    return !entry || (copy_tensor(array, r, name, entry) && json_object_del(r->unused, name) == 0);
}

static bool has_module_form(const param_table *params, const param *p)
{
    bool before_kernel = p + 1 < params->items + params->count && p[1].layer == p->layer;
    return p->kind != PARAM_SHARES && !(p->kind == PARAM_NORM && before_kernel);
}

static bool take_tensors(stored_arrays *arrays, const reader *r, weights_rule rule)
{
    int fresh = 0;
    for (int i = 0; i < arrays->count; i++) {
        stored_array *array = &arrays->items[i];
        const cfg_section *section = &r->net->cfg.sections[array->param->layer + 1];
        const char *name = r->net->layers[array->param->layer].options.name;
        if (name && !has_module_form(&r->net->params, array->param))
            return cfg_fail(r->err, section, "name",
                            "has parameters that no one module in %s can hold\n"
                            "  fix: write batch norm as a [batchnorm] layer with its own name",
                            r->path);
        if (name && !take_tensor(array, r, name)) return false;
        if (array->floats || array->param->kind == PARAM_BIAS)
            continue; /* a module may have no bias */
        if (rule == WEIGHTS_COMPLETE)
            return cfg_fail(r->err, section, "name",
                            "needs the tensor %s.%s, which is not in %s\n  fix: set name= to the "
                            "module's name in that file",
                            name ? name : "NAME", role_of(array), r->path);
        fresh++;
    }
    if (fresh)
        error_warn(r->err, "%s: lacks %d arrays of %s, which start fresh", r->path, fresh,
                   r->net->path);
    return true;
}

/* A tensor left over means that the cfg is not the network that was saved. */
static bool check_all_taken(const reader *r, weights_rule rule, size_t listed)
{
    if (rule != WEIGHTS_COMPLETE && json_object_size(r->unused) < listed) return true;
    for (void *at = json_object_iter(r->unused); at; at = json_object_iter_next(r->unused, at)) {
        const char *name = json_object_iter_key(at);
        if (strcmp(name, "__metadata__") != 0 && !strstr(name, "num_batches_tracked"))
            return error_set(r->err,
                             "%s: has the tensor %.200s, which no layer of %s takes\n  fix: add "
                             "that layer, or correct its name=",
                             r->path, name, r->net->path);
    }
    return true;
}

bool safetensors_find(stored_arrays *arrays, arena *a, const net *n, const stored_file *file,
                      weights_rule rule, error *err)
{
    uint64_t length = 0;
    memcpy(&length, file->bytes, sizeof length);
    const char *text = file->bytes + LENGTH_BYTES;
    size_t rest = file->size - LENGTH_BYTES;
    json_t *header = length <= rest ? json_loadb(text, length, 0, NULL) : NULL;
    if (!header)
        return error_set(
            err, "%s: its list of tensors is damaged or cut off\n  fix: download the file again",
            file->path);
    reader r = {n, file->path, header, text + length, rest - length, a, err};
    size_t listed = json_object_size(header);
    bool found = take_tensors(arrays, &r, rule) && check_all_taken(&r, rule, listed);
    json_decref(header);
    return found;
}
