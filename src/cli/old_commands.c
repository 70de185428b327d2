#include "cli/old_commands.h"

#include <string.h>

/* The user's own flags come after these, and so override them. */
static const struct {
    const char *group, *name, *words;
} aliases[] = {
    {"yolo", "train", "builtin:voc"},
    {"yolo", "test", "builtin:voc -thresh 0.2 --nms 0.4"},
    {"yolo", "demo", "builtin:voc -thresh 0.2 --nms 0.4"},
    {"yolo", "valid", "builtin:voc --nms 0.5"},
    {"yolo", "recall", "builtin:voc-recall --nms 1"},
    {"coco", "train", "builtin:coco"},
    {"coco", "test", "builtin:coco -thresh 0.2 --nms 0.4"},
    {"coco", "demo", "builtin:coco -thresh 0.2 --nms 0.4"},
    {"coco", "valid", "builtin:coco --nms 0.5 --min-score 0.01"},
    {"coco", "recall", "builtin:coco-recall --nms 1"},
};

static const struct {
    const char *groups; /* the words that may come first, or NULL for a command of one word */
    const char *names, *what, *fix;
} refused[] = {
    {NULL,
     "rnn go nightmare cifar captcha art tag super voxel vid dice writing compare 3d imtest "
     "visualize statistics oneoff",
     "is one of Darknet's old demonstrations", "see the commands with darknet --help"},
    {"classifier", "demo", "shows a window", "give the video to darknet classify"},
    {"detector", "draw", "is one of Darknet's old demonstrations",
     "draw boxes with darknet detect"},
    {"classifier", "valid10 validmulti validfull validcrop test label try threat gun",
     "is one of Darknet's old variants", "use classifier valid or classifier predict"},
};

static bool is_among(const char *word, const char *list)
{
    for (size_t length; *list; list += length + (list[length] == ' ')) {
        length = strcspn(list, " ");
        if (strlen(word) == length && strncmp(word, list, length) == 0) return true;
    }
    return false;
}

static const char *word_at(word_list words, int index)
{
    return index < words.count ? words.items[index] : "";
}

static bool append(word_list *list, arena *a, char *word, error *err)
{
    char **added = ARENA_PUSH(a, list->items, list->count, err);
    if (added) *added = word;
    return added != NULL;
}

bool old_command_expand(word_list *words, int at, arena *a, error *err)
{
    for (int i = 0; i < COUNT_OF(aliases); i++) {
        if (strcmp(word_at(*words, at), aliases[i].group) != 0 ||
            strcmp(word_at(*words, at + 1), aliases[i].name) != 0)
            continue;
        char *meaning = arena_format(a, err, "detector %s %s", aliases[i].name, aliases[i].words);
        word_list given = *words;
        *words = (word_list){0};
        bool sound = meaning != NULL;
        while (sound && meaning) sound = append(words, a, strsep(&meaning, " "), err);
        for (int w = 0; sound && w < given.count; w++)
            if (w != at && w != at + 1) sound = append(words, a, given.items[w], err);
        return sound;
    }
    return true;
}

bool old_command_is_refused(word_list words, int at, error *err)
{
    const char *first = word_at(words, at), *second = word_at(words, at + 1);
    for (int i = 0; i < COUNT_OF(refused); i++) {
        const char *groups = refused[i].groups;
        if (!is_among(groups ? second : first, refused[i].names) ||
            (groups && !is_among(first, groups)))
            continue;
        error_set(err, "'%s%s%s' %s, and is not supported\n  fix: %s", first, groups ? " " : "",
                  groups ? second : "", refused[i].what, refused[i].fix);
        return true;
    }
    return false;
}
