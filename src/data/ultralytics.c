#include "data/ultralytics.h"

#include "base/file.h"
#include "base/input_limits.h"
#include "base/text.h"
#include "data/dataset.h"
#include "data/paths.h"

#include <strings.h>
#include <yaml.h>

typedef struct {
    yaml_document_t document;
    const char *path, *root; /* the second is the value of `path:` */
    arena *memory;
    error *err;
} reader;

bool path_is_yaml(const char *path)
{
    const char *extension = path + path_stem_length(path);
    return strcasecmp(extension, ".yaml") == 0 || strcasecmp(extension, ".yml") == 0;
}

static bool fail(const reader *r, const yaml_node_t *at, const char *cause, const char *fix)
{
    return error_set(r->err, "%s:%zu: %s\n  fix: %s", r->path, at->start_mark.line + 1, cause, fix);
}

static yaml_node_t *node_at(reader *r, int index)
{
    return yaml_document_get_node(&r->document, index);
}

/* Empty unless the node is a scalar. */
static const char *text_of(const yaml_node_t *node)
{
    return node && node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : "";
}

/* NULL if the key is absent, or has no value. */
static const yaml_node_t *find(reader *r, const char *key)
{
    const yaml_node_t *top = yaml_document_get_root_node(&r->document), *found = NULL;
    for (const yaml_node_pair_t *pair = top->data.mapping.pairs.start;
         pair < top->data.mapping.pairs.top; pair++)
        if (strcmp(text_of(node_at(r, pair->key)), key) == 0) found = node_at(r, pair->value);
    const char *text = text_of(found);
    bool is_null = found && found->type == YAML_SCALAR_NODE &&
                   (!*text || strcmp(text, "~") == 0 || strcasecmp(text, "null") == 0);
    return is_null ? NULL : found;
}

/* `path:` is relative to a folder of Ultralytics' settings, and is often another machine's. So a
 * part is also looked for beside this file, and there without the "../" that Roboflow writes. */
static const char *locate(const reader *r, const char *part)
{
    arena *a = r->memory;
    const char *rooted = *part == '/' ? part : folder_join(a, r->root, part, r->err);
    const char *places[] = {rooted, part, part + (strncmp(part, "../", 3) == 0 ? 3 : 0)};
    for (int i = 0; rooted && i < COUNT_OF(places); i++) {
        const char *place = path_beside(a, places[i], r->path, r->err);
        if (!place || file_exists(place)) return place;
    }
    return rooted ? path_resolve(a, rooted, NULL, r->path, r->err) : NULL;
}

static bool add_part(reader *r, name_list *parts, const yaml_node_t *node)
{
    if (!*text_of(node))
        return fail(r, node, "this is no path",
                    "give a folder of images, or a file that lists them");
    const char *written = arena_format(r->memory, r->err, "%s", text_of(node));
    return written && name_list_add(parts, r->memory, locate(r, written), r->err);
}

static bool read_parts(reader *r, name_list *parts, const char *key)
{
    const yaml_node_t *node = find(r, key);
    if (!node || node->type != YAML_SEQUENCE_NODE) return !node || add_part(r, parts, node);
    for (const int *item = node->data.sequence.items.start; item < node->data.sequence.items.top;
         item++)
        if (!add_part(r, parts, node_at(r, *item))) return false;
    return true;
}

/* A list, or a mapping from the classes' numbers. */
static bool read_names(reader *r, name_list *names, const yaml_node_t *node)
{
    static const char fix[] = "give each class from 0 up one name, as in names: [cat, dog]";
    bool is_list = node->type == YAML_SEQUENCE_NODE;
    if (!is_list && node->type != YAML_MAPPING_NODE) return fail(r, node, "names is no list", fix);
    const int *items = node->data.sequence.items.start;
    const yaml_node_pair_t *pairs = node->data.mapping.pairs.start;
    names->count = (int)(is_list ? node->data.sequence.items.top - items
                                 : node->data.mapping.pairs.top - pairs);
    if (names->count > DATASET_UNKNOWN_CLASSES) return fail(r, node, "has too many names", fix);
    if (!(names->items = ARENA_NEW(r->memory, const char *, names->count, r->err))) return false;
    for (int i = 0; i < names->count; i++) {
        const yaml_node_t *name = node_at(r, is_list ? items[i] : pairs[i].value);
        double id = i;
        if (!is_list && !text_to_number(text_of(node_at(r, pairs[i].key)), &id)) id = -1;
        if (id < 0 || id >= names->count || id != floor(id) || names->items[(int)id] ||
            !*text_of(name))
            return fail(r, name, "a class is missing, repeated or has no name", fix);
        if (!(names->items[(int)id] = arena_format(r->memory, r->err, "%.1000s", text_of(name))))
            return false;
    }
    return true;
}

static bool read_document(reader *r, data_file *data)
{
    const yaml_node_t *top = yaml_document_get_root_node(&r->document);
    if (!top || top->type != YAML_MAPPING_NODE)
        return error_set(r->err,
                         "%s: is not a data set\n  fix: give it train:, val: and names:", r->path);
    const yaml_node_t *names = find(r, "names"), *classes = find(r, "nc");
    r->root = text_of(find(r, "path"));
    if (!read_parts(r, &data->train_parts, "train") ||
        !read_parts(r, &data->valid_parts, find(r, "val") ? "val" : "valid") ||
        (names && !read_names(r, &data->listed_names, names)))
        return false;
    double count = 0;
    if (names && classes &&
        (!text_to_number(text_of(classes), &count) || count != data->listed_names.count))
        return fail(r, classes, "nc is not the count of the names", "correct it, or leave it out");
    data->train = data->train_parts.count ? data->train_parts.items[0] : NULL;
    data->valid = data->valid_parts.count ? data->valid_parts.items[0] : NULL;
    return true;
}

/* libyaml's time is the square of the depth of nesting. */
static bool check_size(const char *text, size_t size, const char *path, error *err)
{
    int brackets = 0;
    for (size_t i = 0; i < size; i++) brackets += text[i] == '[' || text[i] == '{';
    return (size <= LIMIT_YAML_BYTES && brackets <= LIMIT_YAML_BRACKETS) ||
           error_set(err,
                     "%s: is past the limit of %d bytes and %d opening brackets\n"
                     "  fix: check that this is the file you meant",
                     path, LIMIT_YAML_BYTES, LIMIT_YAML_BRACKETS);
}

bool ultralytics_read(data_file *data, arena *a, const char *path, error *err)
{
    size_t size = 0;
    const char *text = file_read(a, path, &size, err);
    yaml_parser_t parser;
    if (!text || !check_size(text, size, path, err)) return false;
    if (!yaml_parser_initialize(&parser)) return error_set(err, "out of memory");
    yaml_parser_set_input_string(&parser, (const unsigned char *)text, size);
    reader r = {.path = path, .memory = a, .err = err};
    bool loaded = yaml_parser_load(&parser, &r.document), sound = loaded && read_document(&r, data);
    if (loaded)
        yaml_document_delete(&r.document);
    else
        error_set(err, "%s:%zu: %s\n  fix: write valid YAML, with spaces and not tabs", path,
                  parser.problem_mark.line + 1, parser.problem ? parser.problem : "out of memory");
    yaml_parser_delete(&parser);
    return sound;
}
