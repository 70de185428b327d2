#include "cli/class_names.h"

#include "base/file.h"
#include "data/classes.h"
#include "data/paths.h"
#include "tasks/classify.h"

const char **class_names_in(arena *a, const data_file *data, const net *n, error *err)
{
    if (net_task(n) != TASK_CLASSIFY)
        return data_file_names(data, a, n->detector.classes, n->path, err);
    return classes_names(&(class_source){data, classifier_classes(n), n->path}, a, err);
}

static const char **names_in_file(arena *a, const char *path, const net *n, error *err)
{
    data_file data;
    return data_file_read(&data, a, path, err) ? class_names_in(a, &data, n, err) : NULL;
}

const char **class_names_find(arena *a, const char *names_path, const char *data_path, const net *n,
                              error *err)
{
    bool classifies = net_task(n) == TASK_CLASSIFY;
    int classes = classifies ? classifier_classes(n) : n->detector.classes;
    const char *darknet_default = classifies ? "cfg/imagenet1k.data" : "cfg/coco.data";
    if (names_path) return names_read(a, names_path, classes, n->path, err);
    if (data_path) return names_in_file(a, data_path, n, err);
    const char **names = NULL;
    if (n->settings.data) {
        /* A model is often copied without its data set. */
        const char *path = path_resolve(a, n->settings.data, NULL, n->path, err);
        if (!path || file_exists(path)) return path ? names_in_file(a, path, n, err) : NULL;
        error_warn(err,
                   "%s: there is no file %s, so the classes are numbered\n  fix: give --names FILE",
                   n->path, path);
    } else if (file_exists(darknet_default)) {
        names = names_in_file(a, darknet_default, n, &(error){0});
    }
    return names ? names : names_read(a, NULL, classes, n->path, err);
}
