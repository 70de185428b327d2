#include "cli/detect_report.h"

#include "base/file.h"
#include "cli/command.h"
#include "data/paths.h"

void detect_report_heads(const net *n)
{
    static const int darknet_types[] = {[HEAD_REGION] = 27, [HEAD_YOLO] = 28, [HEAD_GAUSSIAN] = 29};
    for (const graph_head *head = n->heads; head < n->heads + n->head_count; head++)
        if (head->outputs.kind == OP_YOLO)
            printf(" Detection layer: %d - type = %d \n", head->layer,
                   darknet_types[head->outputs.yolo.kind]);
}

void detect_report_lines(detection_list list, const char *const *names, const image *im)
{
    for (const detection *d = list.items; d < list.items + list.count; d++) {
        box b = d->bounds;
        cli_print_text(stdout, names[d->class_id]);
        printf(": %.0f%%", 100 * d->score);
        if (im) {
            float width = (float)im->width, height = (float)im->height;
            printf("\t(left_x: %4.0f   top_y: %4.0f   width: %4.0f   height: %4.0f)",
                   (b.x - b.w / 2) * width, (b.y - b.h / 2) * height, b.w * width, b.h * height);
        }
        putchar('\n');
    }
}

static bool write_labels(const char *path, arena *a, detection_list list, error *err)
{
    enum { LONGEST_ROW = 256 }; /* a float has at most 39 digits before its point */
    char *text = ARENA_NEW(a, char, (size_t)list.count *LONGEST_ROW + 1, err);
    size_t size = 0;
    for (int i = 0; text && i < list.count; i++) {
        box b = list.items[i].bounds;
        if (detection_starts_box(list, i))
            size += (size_t)snprintf(text + size, LONGEST_ROW, "%d %2.4f %2.4f %2.4f %2.4f\n",
                                     list.items[i].class_id, b.x, b.y, b.w, b.h);
    }
    return text && file_write(path, text, size, err);
}

bool detect_report_labels(detection_list list, const char *image_path, bool replace, tally *kept,
                          error *err)
{
    arena memory = {0};
    label_paths paths;
    bool done = path_of_labels(&paths, &memory, image_path, err);
    if (done) {
        bool apart = paths.apart && !file_exists(paths.beside) && file_exists(paths.apart);
        const char *path = apart ? paths.apart : paths.beside;
        if (strcmp(path, image_path) == 0)
            done = error_set(err, "%s: has the name of its own label file\n  fix: rename the image",
                             path);
        else if (!replace && file_exists(path))
            tally_add(kept, "  %s", path);
        else
            done = write_labels(path, &memory, list, err);
    }
    arena_free(&memory);
    return done;
}
