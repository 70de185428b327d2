/* Darknet's commands that have no file here: those that stand for others, and those refused. */
#pragma once

#include "cli/flags.h"

/* The command's name is at words.items[at] for both of these. */

/* Rewrites YOLOv1's `yolo` and `coco` commands as `detector` commands, and leaves the others. */
bool old_command_expand(word_list *words, int at, arena *a, error *err);

/* Whether the command is refused. If so, `err` says why. */
bool old_command_is_refused(word_list words, int at, error *err);
