#include "data/pairs.h"

#include "base/file.h"
#include "base/tally.h"
#include "base/text.h"
#include "data/paths.h"

#include <string.h>

enum { PAIR_FILES = 3 };

frame_pair pair_in_stack(const image *stack)
{
    int width = stack->width, height = stack->height / STACK_FRAMES;
    return (frame_pair){
        .frames = {{stack->pixels, width, .height = height},
                   {image_pixel(stack, 0, height), width, .height = height}},
        .truth = {(flow_vector *)image_pixel(stack, 0, 2 * height), width, height},
    };
}

/* Cuts the next path off a line: what is in quotes, or else up to a blank. NULL at the end. */
static char *next_path(char **rest)
{
    char *path = *rest + strspn(*rest, " \t");
    if (!*path) return NULL;
    char *end = strchr("\"'", *path) ? strchr(path + 1, *path) : NULL;
    if (end)
        path++;
    else
        end = path + strcspn(path, " \t");
    *rest = end + (*end != '\0');
    *end = '\0';
    return path;
}

typedef struct {
    text_reader text;
    const char *data_path;
    tally malformed, absent;
} pair_list;

/* Faults go to the list's tallies; this fails for lack of memory only. */
static bool read_line(dataset_item *item, arena *a, pair_list *list, char *line, error *err)
{
    const text_reader *text = &list->text;
    const char **paths[PAIR_FILES] = {&item->path, &item->second_path, &item->flow_path};
    const char *absent = NULL;
    int count = 0;
    item->line = text->line;
    for (const char *written; (written = next_path(&line)); count++) {
        if (count >= PAIR_FILES) continue;
        *paths[count] = path_resolve(a, written, text->path, list->data_path, err);
        if (!*paths[count]) return false;
        if (!absent && !file_exists(*paths[count])) absent = written;
    }
    if (count != PAIR_FILES)
        tally_add(&list->malformed, "%s:%d: has %d path%s, not %d", text->path, text->line, count,
                  count == 1 ? "" : "s", PAIR_FILES);
    else if (absent)
        tally_add(&list->absent, "%s:%d: there is no file %.200s", text->path, text->line, absent);
    return true;
}

/* A few pairs with a missing file are dropped when the others are decoded. */
bool pairs_read(dataset *set, arena *a, const char *list_path, const char *data_path, error *err)
{
    static const char form[] = "\n  fix: write two frames and their flow on each line, as in "
                               "a.png b.png a.flo, with quotes around a path that has spaces";
    *set = (dataset){.path = list_path};
    pair_list list = {.data_path = data_path};
    if (!text_open(&list.text, a, list_path, err)) return false;
    for (char *line; (line = text_next_line(&list.text));) {
        dataset_item *item = ARENA_PUSH(a, set->items, set->count, err);
        if (!item || !read_line(item, a, &list, line, err)) return false;
    }
    set->listed = set->count;
    if (set->count == 0) return error_set(err, "%s: lists no pair%s", list_path, form);
    if (list.malformed.count) return tally_fail(&list.malformed, err) || error_append(err, form);
    if (list.absent.count <= set->count / 2) return true;
    tally_fail(&list.absent, err);
    return error_append(err, "\n  fix: give each path in full, or from the working folder, the "
                             "list's folder or the .data file's");
}

static bool check_size(const char *path, int width, int height, const char *first_path,
                       const image *first, error *err)
{
    return (width == first->width && height == first->height) ||
           error_set(err,
                     "%s: is %d x %d, but %s is %d x %d\n"
                     "  fix: check that they belong together, and give them one size",
                     path, width, height, first_path, first->width, first->height);
}

bool pair_read_frames(image frames[2], const char *first, const char *second, error *err)
{
    frames[1] = (image){0};
    return image_read(&frames[0], first, 3, err) && image_read(&frames[1], second, 3, err) &&
           check_size(second, frames[1].width, frames[1].height, first, &frames[0], err);
}

static bool check_truth(const frame_pair *pair, const dataset_item *item, error *err)
{
    const flow_field *truth = &pair->truth;
    if (!check_size(item->flow_path, truth->width, truth->height, item->path, pair->frames, err))
        return false;
    for (size_t i = 0; i < flow_field_pixels(truth); i++)
        if (flow_is_known(truth->vectors[i])) return true;
    return error_set(err, "%s: has no pixel whose flow is known\n  fix: leave this pair out",
                     item->flow_path);
}

static bool stack_up(image *stack, const frame_pair *pair, error *err)
{
    if (!image_create(stack, pair->truth.width, STACK_FRAMES * pair->truth.height, err))
        return false;
    frame_pair parts = pair_in_stack(stack);
    for (int i = 0; i < 2; i++) {
        memcpy(parts.frames[i].pixels, pair->frames[i].pixels, image_bytes(&parts.frames[i]));
        stack->dim |= pair->frames[i].dim;
    }
    memcpy(parts.truth.vectors, pair->truth.vectors,
           flow_field_pixels(&parts.truth) * sizeof(flow_vector));
    return true;
}

bool pair_read_stack(image *stack, const dataset_item *item, error *err)
{
    arena scratch = {0};
    frame_pair pair;
    *stack = (image){0};
    bool stacked = pair_read_frames(pair.frames, item->path, item->second_path, err) &&
                   flow_field_read(&pair.truth, &scratch, item->flow_path, err) &&
                   check_truth(&pair, item, err) && stack_up(stack, &pair, err);
    for (int i = 0; i < 2; i++) image_free(&pair.frames[i]);
    arena_free(&scratch);
    return stacked;
}

sample_pair pair_sample(const frame_pair *on_device, sample_axis x, sample_axis y)
{
    sample_pair out = {.truth = on_device->truth.vectors};
    for (int i = 0; i < 2; i++) {
        const image *frame = &on_device->frames[i];
        out.frames[i] = (sample_tile){frame->pixels,
                                      frame->width,
                                      frame->height,
                                      x,
                                      y,
                                      .colour = {.saturation = 1, .exposure = 1}};
    }
    return out;
}

static sample_axis centred(int source, int size)
{
    int margin = (size - source) / 2;
    return (sample_axis){.first = margin, .end = margin + source, .step = 1};
}

sample_pair pair_sample_padded(const frame_pair *on_device, int width, int height)
{
    const image *frame = &on_device->frames[0];
    return pair_sample(on_device, centred(frame->width, width), centred(frame->height, height));
}
