#include "cli/inputs.h"

#include "base/file.h"
#include "base/text.h"
#include "data/dataset.h"
#include "data/paths.h"
#include "data/video.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool add_folder(name_list *paths, arena *a, const char *folder, error *err)
{
    name_list names;
    int before = paths->count;
    if (!folder_list(&names, a, folder, err)) return false;
    for (int i = 0; i < names.count; i++)
        if (path_is_image(names.items[i]) &&
            !name_list_add(paths, a, folder_join(a, folder, names.items[i], err), err))
            return false;
    return paths->count > before ||
           error_set(err, "%s: holds no images\n  fix: give images, or a folder of them", folder);
}

static bool add_list(input_list *inputs, arena *a, const char *list, error *err)
{
    dataset set;
    if (!dataset_read_paths(&set, a, list, NULL, err)) return false;
    if (inputs->operands.count == 1) inputs->coco = set.coco;
    for (int i = 0; i < set.count; i++)
        if (!name_list_add(&inputs->paths, a, set.items[i].path, err)) return false;
    return true;
}

static bool add_standard_input(name_list *paths, arena *a, error *err)
{
    const char *path = NULL;
    for (bool ended = false; !ended;)
        if (!input_list_read(&path, &ended, a, err) ||
            (path && !name_list_add(paths, a, path, err)))
            return false;
    return true;
}

static bool add_operand(input_list *inputs, arena *a, const char *operand, error *err)
{
    name_list *paths = &inputs->paths;
    const char *extension = operand + path_stem_length(operand);
    if (strcmp(operand, "-") == 0) return add_standard_input(paths, a, err);
    if (folder_exists(operand)) return add_folder(paths, a, operand, err);
    if (strcasecmp(extension, ".txt") == 0 || strcasecmp(extension, ".list") == 0 ||
        path_is_coco(operand))
        return add_list(inputs, a, operand, err);
    return name_list_add(paths, a, operand, err);
}

bool input_list_open(input_list *inputs, arena *a, word_list operands, error *err)
{
    struct stat status;
    *inputs = (input_list){.operands = operands, .asks = operands.count == 0};
    inputs->live = inputs->asks && (fstat(STDIN_FILENO, &status) != 0 || !S_ISREG(status.st_mode));
    if (inputs->live) setbuf(stdin, NULL); /* poll() would not see what is in a buffer */
    if (inputs->asks && !inputs->live && !add_standard_input(&inputs->paths, a, err)) return false;
    for (int i = 0; i < operands.count; i++)
        if (!add_operand(inputs, a, operands.items[i], err)) return false;
    for (int i = 0; i < inputs->paths.count; i++)
        inputs->has_video |= path_is_video(inputs->paths.items[i]);
    return true;
}

bool input_list_has(const input_list *inputs, const char *path)
{
    for (int i = 0; i < inputs->operands.count; i++)
        if (file_is_same(path, inputs->operands.items[i])) return true;
    return inputs->asks && !inputs->live && file_is_same(path, "/dev/stdin");
}

bool input_list_is_ready(void)
{
    return poll(&(struct pollfd){STDIN_FILENO, .events = POLLIN}, 1, 0) != 0;
}

/* Leaves `path` NULL for a blank line. */
static bool resolve_line(const char **path, arena *a, char *line, size_t length, error *err)
{
    if (strlen(line) != length)
        return error_set(err, "standard input holds zero bytes, so it is UTF-16 or not text\n"
                              "  fix: give it paths in UTF-8, one a line");
    const char *text = text_trim(line + (strncmp(line, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0));
    if (!*text) return true;
    const char *written = arena_format(a, err, "%s", text);
    *path = written ? path_resolve(a, written, NULL, NULL, err) : NULL;
    return *path != NULL;
}

bool input_list_read(const char **path, bool *ended, arena *a, error *err)
{
    char *line = NULL;
    size_t capacity = 0;
    ssize_t length = getline(&line, &capacity, stdin);
    *path = NULL;
    *ended = length <= 0;
    bool sound = *ended || resolve_line(path, a, line, (size_t)length, err);
    free(line);
    return sound;
}
