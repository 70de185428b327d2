#include "data/data_file.h"

#include "base/file.h"
#include "base/text.h"
#include "data/coco.h"
#include "data/motion.h"
#include "data/paths.h"
#include "data/presets.h"
#include "data/shapes.h"
#include "data/ultralytics.h"
#include "data/waves.h"

#include <string.h>
#include <unistd.h>

static const char *const generator_names[] = {"none",    "shapes",  "motion",
                                              "signals", "volumes", NULL};
static const generator *const generators[] = {NULL, &shapes_generator, &motion_generator,
                                              &signals_generator, &volumes_generator};
static const char *const bad_label_rules[] = {"stop", "skip", NULL};

const cfg_key data_file_keys[] = {
    CFG_TEXT(data_file, train, .help = "the training images: a list, a folder or a COCO JSON file"),
    CFG_TEXT(data_file, valid, .help = "the images to score on, likewise"),
    CFG_TEXT(data_file, images, .help = "the folder in which the file names of COCO JSON begin"),
    CFG_TEXT(data_file, names, .help = "the file of class names, one a line"),
    CFG_TEXT(data_file, backup, .help = "the folder for weights"),
    CFG_TEXT(data_file, difficult, .help = "a list whose boxes count neither for nor against"),
    CFG_WORD(data_file, eval,
             .help = "what `detector valid` writes: voc, coco, imagenet, bdd or kitti"),
    CFG_TEXT(data_file, results, .help = "the folder that it writes in, if not results"),
    CFG_INT(data_file, classes, CFG_RANGE(0, INT_MAX), .help = "checked against the cfg's"),
    CFG_INT(data_file, saveweights, CFG_RANGE(0, INT_MAX), .help = "steps between numbered files"),
    CFG_INT(data_file, savelast, CFG_RANGE(0, INT_MAX), .help = "steps between saves of _last"),
    CFG_CHOICE(data_file, bad_labels, .choices = bad_label_rules,
               .help = "what to do at a wrong row of a label file"),
    CFG_CHOICE(data_file, generate, .choices = generator_names,
               .help = "a set to write, beside this file, when its lists are absent"),
    CFG_TEXT(data_file, labels,
             .help = "a line for each of a classifier's classes, which its images' paths contain"),
    CFG_INT(data_file, top, CFG_RANGE(0, INT_MAX), .help = "the k of a classifier's top-k"),
    CFG_TEXT(data_file, map, .help = "is refused by `detector valid` if the cfg has a tree"),
    CFG_TEXT(data_file, leaves,
             .help = "the labels of the classes that compete in a score, if not a tree's leaves"),
    CFG_IGNORED("test"),
    {0},
};

static bool read_keys(data_file *data, arena *a, const char *path, error *err)
{
    cfg_section section;
    if (!cfg_read_flat(&section, a, path, err)) return false;
    if (cfg_find(&section, "val") && !cfg_find(&section, "valid"))
        return cfg_fail(err, &section, "val", "there is no key `val`\n  fix: write `valid`");
    if (!cfg_check_keys(&section, data_file_keys, NULL, err) ||
        !cfg_parse(data, a, &section, data_file_keys, err))
        return false;
    data->section = section;
    return true;
}

/* A generated set belongs beside its .data file, wherever the program is run. An installed file has
 * no room there, so its set goes into the working folder. */
static bool generate(data_file *data, arena *a, error *err)
{
    if (!data->train || !data->valid)
        return cfg_fail(err, &data->section, "generate",
                        "a generated set needs places for its lists\n  fix: add train= and valid=");
    const char *neighbour = data->section.path, *folder = path_beside(a, ".", neighbour, err);
    const char *list = path_beside(a, data->valid, neighbour, err);
    if (!folder || !list) return false;
    if (!file_exists(list) && access(folder, W_OK) != 0) neighbour = "generated/";
    data->train = path_beside(a, data->train, neighbour, err);
    data->valid = path_beside(a, data->valid, neighbour, err);
    return data->train && data->valid &&
           generated_write(generators[data->generate], data->train, data->valid, err);
}

/* A file that is in neither place is reported by the command that needs it. */
static bool locate(const char **path, const data_file *data, arena *a, error *err)
{
    if (!*path) return true;
    *path = path_resolve(a, *path, NULL, data->section.path, err);
    if (*path && !file_exists(*path)) *path = path_unquote(a, *path, err);
    return *path != NULL;
}

bool data_file_read(data_file *data, arena *a, const char *path, error *err)
{
    *data = (data_file){0};
    if (preset_find(data, path)) return true;
    data->section = (cfg_section){.path = path, .name = ""};
    if (path_is_yaml(path)) return ultralytics_read(data, a, path, err);
    if (path_is_coco(path)) {
        data->train = path;
        return file_exists(path) || file_read(a, path, &(size_t){0}, err);
    }
    if (!read_keys(data, a, path, err)) return false;
    if (generators[data->generate] && !generate(data, a, err)) return false;
    return locate(&data->train, data, a, err) && locate(&data->valid, data, a, err) &&
           locate(&data->names, data, a, err) && locate(&data->labels, data, a, err) &&
           locate(&data->backup, data, a, err) && locate(&data->difficult, data, a, err) &&
           locate(&data->images, data, a, err) && locate(&data->leaves, data, a, err);
}

bool data_file_choose(data_file *data, arena *a, const char *path, const char *cfg_data,
                      const char *cfg_path, error *err)
{
    if (!path && !cfg_data)
        return error_set(err,
                         "%s: names no data set\n"
                         "  fix: give --data FILE, or add data=FILE to [net]",
                         cfg_path);
    if (!path) path = path_resolve(a, cfg_data, NULL, cfg_path, err);
    return path && data_file_read(data, a, path, err);
}

static const char *require_file(const data_file *data, const char *key, const char *path,
                                error *err)
{
    const char *data_path = data->section.path, *slash = strrchr(data_path, '/');
    if (file_exists(path)) return path;
    cfg_fail(err, &data->section, key, "there is no file %s", path);
    if (slash && path[0] != '/')
        error_append(err, " or %.*s/%s", (int)(slash - data_path), data_path, path);
    error_append(err, "\n  fix: give its path in full, or from the working folder or this file's");
    return NULL;
}

const char *data_file_training_list(const data_file *data, error *err)
{
    if (data->train) return require_file(data, "train", data->train, err);
    error_set(err, "%s: names no list of images\n  fix: add %s", data->section.path,
              path_is_yaml(data->section.path) ? "train: and val:" : "train=FILE and valid=FILE");
    return NULL;
}

const char *data_file_scoring_list(const data_file *data, error *err)
{
    if (data->valid) return require_file(data, "valid", data->valid, err);
    const char *list = data_file_training_list(data, err);
    if (list)
        error_warn(err, "%s: has no %s, so scores are measured on the training images",
                   data->section.path,
                   path_is_yaml(data->section.path)   ? "val:"
                   : path_is_coco(data->section.path) ? "second set"
                                                      : "valid=");
    return list;
}

static const char **number_classes(arena *a, int classes, error *err)
{
    const char **names = ARENA_NEW(a, const char *, classes, err);
    for (int i = 0; names && i < classes; i++)
        if (!(names[i] = arena_format(a, err, "class %d", i))) return NULL;
    return names;
}

static const char **read_names(arena *a, const char *path, int classes, bool takes_more,
                               const char *cfg_path, error *err)
{
    if (!path) return number_classes(a, classes, err);
    const char **names = ARENA_NEW(a, const char *, classes, err);
    text_reader text;
    if (!names || !text_open(&text, a, path, err)) return NULL;
    int count = 0, first_blank = 0;
    for (const char *name; (name = text_next_line(&text)); count++) {
        if (count < classes) names[count] = name;
        if (!first_blank && text.line > count + 1) first_blank = count + 1;
    }
    if (count > classes && takes_more) {
        error_warn(err, "%s: has %d names, of which the first %d are used", path, count, classes);
    } else if (count != classes) {
        error_set(err,
                  "%s: has %d name%s, but %s has classes=%d\n"
                  "  fix: use the names that go with this network, one a line",
                  path, count, count == 1 ? "" : "s", cfg_path, classes);
        return NULL;
    }
    if (first_blank) error_warn(err, "%s:%d: a blank line is ignored", path, first_blank);
    return names;
}

const char **names_read(arena *a, const char *path, int classes, const char *cfg_path, error *err)
{
    return read_names(a, path, classes, false, cfg_path, err);
}

const char **names_read_first(arena *a, const char *path, int classes, const char *cfg_path,
                              error *err)
{
    return read_names(a, path, classes, true, cfg_path, err);
}

static const char **split_preset_names(const data_file *data, arena *a, int classes,
                                       const char *cfg_path, error *err)
{
    const char **names = ARENA_NEW(a, const char *, classes, err);
    char *rest = names ? arena_format(a, err, "%s", data->preset_names) : NULL;
    if (!rest) return NULL;
    int count = 0;
    for (; rest; count++) {
        const char *name = text_trim(strsep(&rest, ","));
        if (count < classes) names[count] = name;
    }
    if (count == classes) return names;
    error_set(err,
              "%s: has %d names, but %s has classes=%d\n  fix: use a `detector` command, with a "
              ".data file of your own",
              data->section.path, count, cfg_path, classes);
    return NULL;
}

static const char **take_names(name_list names, const char *path, int classes, const char *cfg_path,
                               error *err)
{
    if (names.count == classes) return names.items;
    error_set(err,
              "%s: has %d class%s, but %s has classes=%d\n  fix: add --set classes=%d, or use the "
              "data that goes with this network",
              path, names.count, names.count == 1 ? "" : "es", cfg_path, classes, names.count);
    return NULL;
}

static bool read_categories(name_list *names, arena *a, const char *path, error *err)
{
    arena scratch = {0};
    coco_file file;
    bool sound = coco_read(&file, &scratch, path, err);
    *names = (name_list){0};
    for (int i = 0; sound && i < file.category_count; i++)
        sound = name_list_add(names, a, arena_format(a, err, "%s", file.categories[i].name), err);
    arena_free(&scratch);
    return sound;
}

const char **data_file_names(const data_file *data, arena *a, int classes, const char *cfg_path,
                             error *err)
{
    if (data->preset_names) return split_preset_names(data, a, classes, cfg_path, err);
    const cfg_entry *stated = cfg_find(&data->section, "classes");
    if (stated && data->classes != classes)
        error_warn(err, "%s:%d: classes=%d is ignored, as %s has classes=%d", data->section.path,
                   stated->line, data->classes, cfg_path, classes);
    if (data->names && !require_file(data, "names", data->names, err)) return NULL;
    name_list names = data->listed_names;
    const char *source = data->section.path,
               *lists[] = {data->valid, data->train}; /* smaller first */
    for (int i = 0; i < COUNT_OF(lists) && !data->names && names.count != classes; i++)
        if (lists[i] && path_is_coco(lists[i]) &&
            !read_categories(&names, a, source = lists[i], err))
            return NULL;
    if (names.count) return take_names(names, source, classes, cfg_path, err);
    return names_read(a, data->names, classes, cfg_path, err);
}
