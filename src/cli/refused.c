#include "cli/refused.h"

#include <string.h>

static const struct {
    const char *groups; /* the words that may come first, or NULL for a command of one word */
    const char *names, *what, *fix;
} refused[] = {
    {NULL,
     "rnn go nightmare cifar captcha art tag super voxel vid dice writing compare 3d imtest "
     "visualize statistics oneoff",
     "is one of Darknet's old demonstrations", "see the commands with darknet --help"},
    {"detector yolo coco classifier", "demo", "reads video",
     "save the frames as images, as with ffmpeg -i in.mp4 frames/%06d.jpg, and give that folder"},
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

bool refused_command(word_list words, error *err)
{
    const char *first = words.count > 0 ? words.items[0] : "";
    const char *second = words.count > 1 ? words.items[1] : "";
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
