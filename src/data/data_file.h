/* A .data file, which names the parts of a data set, and the file of class names. An Ultralytics
 * data.yaml or a COCO JSON file may stand in its place. */
#pragma once

#include "cfg/cfg.h"
#include "data/folder.h"

/* Paths are ready to open, and NULL where the key is absent. */
typedef struct {
    cfg_section section; /* with the file's path */
    const char *train, *valid, *names, *labels, *backup, *difficult, *images, *leaves;
    const char *eval, *results, *map; /* as written */
    const char *preset_names;         /* in place of `names`, with commas between them */
    /* Of a data.yaml. `train` and `valid` are the first of their parts. */
    name_list listed_names, train_parts, valid_parts;
    int classes;                    /* 0 if absent; the cfg decides */
    int top, saveweights, savelast; /* 0 if absent */
    int generate;
    enum { BAD_LABELS_STOP, BAD_LABELS_SKIP } bad_labels;
} data_file;

extern const cfg_key data_file_keys[];

/* If the file describes a generated set that is not on the disk yet, this writes it. `path` may
 * also be a name from presets.h. */
bool data_file_read(data_file *data, arena *a, const char *path, error *err);

/* Reads `path`, or if that is NULL the file that the cfg names: `cfg_data` is its `data=`. */
bool data_file_choose(data_file *data, arena *a, const char *path, const char *cfg_data,
                      const char *cfg_path, error *err);

/* These fail if the list does not exist. Without `valid`, scores use `train`, with a warning. */
const char *data_file_training_list(const data_file *data, error *err);
const char *data_file_scoring_list(const data_file *data, error *err);

/* Exactly `classes` names, as the cfg at `cfg_path` needs. If `path` is NULL they are "class 0" and
 * so on. */
const char **names_read(arena *a, const char *path, int classes, const char *cfg_path, error *err);

/* The same, but a file with more names gets only a warning. */
const char **names_read_first(arena *a, const char *path, int classes, const char *cfg_path,
                              error *err);

/* names_read of the file's `names`, with a warning if its `classes` disagrees. Without that key,
 * the categories of its COCO files are the names. */
const char **data_file_names(const data_file *data, arena *a, int classes, const char *cfg_path,
                             error *err);
