/* The images and videos that a command is given, in files, folders, lists or on standard input. */
#pragma once

#include "cli/flags.h"
#include "data/coco.h"
#include "data/folder.h"

typedef struct {
    name_list paths;
    word_list operands;
    const coco_file *coco; /* if that is the only operand: its images are the paths */
    bool has_video;
    bool asks; /* there were no operands, so each path follows a prompt */
    bool live; /* the paths come from input_list_read(), and cannot be known before */
} input_list;

/* A folder stands for the images directly in it, by name. A .txt or .list file, or "-" for standard
 * input, stands for its lines, and a COCO JSON file for its images. */
bool input_list_open(input_list *inputs, arena *a, word_list operands, error *err);

/* Whether the file is one of the operands. */
bool input_list_has(const input_list *inputs, const char *path);

/* Whether input_list_read() would answer at once. */
bool input_list_is_ready(void);

/* Reads one line of standard input. `path` is NULL if that is blank, or if there is none. */
bool input_list_read(const char **path, bool *ended, arena *a, error *err);
