/* darknet init: from a labelled folder to the files that darknet train needs. */
#include "base/file.h"
#include "cli/recipe.h"
#include "cli/training.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

typedef struct {
    const char *output, *name, *network;
} init_options;

static const flag flags[] = {
    FLAG_TEXT("--output", "FOLDER", init_options, output,
              .help = "where the files go (default: the working folder)"),
    FLAG_TEXT("--name", "NAME", init_options, name,
              .help = "what they are called (default: FOLDER's name)"),
    FLAG_TEXT("--network", "SIZE", init_options, network,
              .help = "of a detector: tiny (the default) or mid"),
    {0},
};

enum { FILE_CFG, FILE_DATA, FILE_NAMES, FILE_TRAIN, FILE_VALID, FILE_LABELS, FILE_COUNT };
static const char *const endings[FILE_COUNT] = {".cfg",       ".data",      ".names",
                                                "_train.txt", "_valid.txt", ".labels"};

typedef struct {
    arena *memory;
    survey survey;
    recipe recipe;
    struct {
        const char *name, *path;
        const char *text; /* NULL if the file is not needed */
    } files[FILE_COUNT];
} project;

/* A name that a cfg, a .data file and a shell all read as it is. */
static bool name_files(project *p, const init_options *o, error *err)
{
    char *stem = arena_format(p->memory, err, "%s", o->name ? o->name : basename(p->survey.folder));
    if (!stem) return false;
    for (char *c = stem; *c; c++)
        if (!isalnum((unsigned char)*c) && (unsigned char)*c < 0x80 && (*c != '-' || c == stem))
            *c = '_';
    for (int i = 0; i < FILE_COUNT; i++) {
        const char *name = arena_format(p->memory, err, "%s%s", *stem ? stem : "net", endings[i]);
        p->files[i].name = name;
        p->files[i].path =
            name ? folder_join(p->memory, o->output ? o->output : "", name, err) : NULL;
        if (!p->files[i].path) return false;
    }
    return true;
}

static const char *join_lines(arena *a, const name_list *lines, error *err)
{
    size_t size = 1;
    for (int i = 0; i < lines->count; i++) size += strlen(lines->items[i]) + 1;
    char *text = ARENA_NEW(a, char, size, err), *end = text;
    for (int i = 0; text && i < lines->count; i++) end = stpcpy(stpcpy(end, lines->items[i]), "\n");
    return text;
}

static const char *list_images(arena *a, const dataset *set, error *err)
{
    name_list paths = {0};
    for (int i = 0; i < set->count; i++)
        if (!name_list_add(&paths, a, set->items[i].path, err)) return NULL;
    return join_lines(a, &paths, err);
}

/* The labels are the classes' whole folders, since a short name may occur anywhere in a path. */
static const char *list_labels(arena *a, const survey *s, error *err)
{
    name_list labels = {0};
    for (int c = 0; c < s->names.count; c++)
        if (!name_list_add(&labels, a,
                           arena_format(a, err, "%s/%s/", s->class_roots[0], s->names.items[c]),
                           err))
            return NULL;
    return join_lines(a, &labels, err);
}

/* Folders of classes that are split already need no lists. */
static bool compose(project *p, const init_options *o, error *err)
{
    arena *a = p->memory;
    const survey *s = &p->survey;
    bool listed = s->has_boxes || s->split == SPLIT_AT_RANDOM, labelled = listed && !s->has_boxes;
    if (!recipe_make(&p->recipe, a, s, o->network, p->files[FILE_DATA].name, err)) return false;
    p->files[FILE_CFG].text = p->recipe.cfg;
    if (listed && (!(p->files[FILE_TRAIN].text = list_images(a, &s->training, err)) ||
                   !(p->files[FILE_VALID].text = list_images(a, &s->validation, err))))
        return false;
    if (labelled && !(p->files[FILE_LABELS].text = list_labels(a, s, err))) return false;
    p->files[FILE_NAMES].text = join_lines(a, &s->names, err);
    p->files[FILE_DATA].text = arena_format(
        a, err, "classes = %d\ntrain = %s\nvalid = %s\nnames = %s\n%s%s%sbackup = backup\n",
        s->names.count, listed ? p->files[FILE_TRAIN].name : s->class_roots[0],
        listed ? p->files[FILE_VALID].name : s->class_roots[1], p->files[FILE_NAMES].name,
        labelled ? "labels = " : "", labelled ? p->files[FILE_LABELS].name : "",
        labelled ? "\n" : "");
    return p->files[FILE_NAMES].text && p->files[FILE_DATA].text;
}

static bool has_text(arena *a, const char *path, const char *text)
{
    size_t size = 0;
    const char *found = file_read(a, path, &size, &(error){0});
    return found && size == strlen(text) && strcmp(found, text) == 0;
}

/* A file that is there already must be just what would be written. */
static bool write_files(const project *p, const init_options *o, error *err)
{
    bool wanted[FILE_COUNT];
    for (int i = 0; i < FILE_COUNT; i++) {
        struct stat status;
        const char *path = p->files[i].path, *text = p->files[i].text;
        wanted[i] = text && lstat(path, &status) != 0;
        if (text && !wanted[i] && !has_text(p->memory, path, text))
            return error_set(err,
                             "%s: exists already, so nothing is written\n"
                             "  fix: choose another --name or --output",
                             path);
    }
    if (o->output && !file_make_folder(o->output, err)) return false;
    for (int i = 0; i < FILE_COUNT; i++)
        if (wanted[i] &&
            !file_write(p->files[i].path, p->files[i].text, strlen(p->files[i].text), err))
            return false;
    return true;
}

static void print_summary(const project *p)
{
    static const char *const splits[] = {[SPLIT_BY_LISTS] = "as the folder's lists have it",
                                         [SPLIT_BY_FOLDERS] = "as its folders have it",
                                         [SPLIT_AT_RANDOM] = "drawn at random"};
    const survey *s = &p->survey;
    printf("%d images to train on and %d to validate, %s", s->training.count, s->validation.count,
           splits[s->split]);
    if (s->left_out) printf("; %d in neither", s->left_out);
    printf("\n%d class%s, ", s->names.count, s->names.count == 1 ? "" : "es");
    fputs(s->names_path  ? "named in "
          : s->has_boxes ? "numbered in "
                         : "one for each folder",
          stdout);
    if (s->has_boxes)
        cli_print_text(stdout, s->names_path ? s->names_path : p->files[FILE_NAMES].path);
    printf("\nA %s with an input of %d x %d, for %d steps",
           s->has_boxes ? "detector" : "classifier", p->recipe.width, p->recipe.height,
           p->recipe.steps);
    if (s->has_boxes) printf("; its anchors fit at a mean IoU of %.2f", p->recipe.anchor_iou);
    fputs("\nWrote", stdout);
    for (int i = 0; i < FILE_COUNT; i++)
        if (p->files[i].text) training_print_word(p->files[i].path);
    fputs("\nTo train:\n ", stdout);
    training_print_word(program_invocation_name);
    fputs(" train", stdout);
    training_print_word(p->files[FILE_CFG].path);
    putchar('\n');
}

/* The files name each other without a folder, and such a name is tried in the working folder first.
 */
static bool check_shadows(const project *p, error *err)
{
    for (int i = FILE_DATA; i < FILE_COUNT; i++) {
        const char *name = p->files[i].name, *text = p->files[i].text;
        if (text && file_exists(name) && !has_text(p->memory, name, text))
            return error_set(
                err, "%s: exists already, so nothing is written\n  fix: choose another --name",
                name);
    }
    return true;
}

static int run(const invocation *call, error *err)
{
    const init_options *o = call->options;
    project p = {.memory = call->memory};
    if (!survey_folder(&p.survey, p.memory, call->operands[0], err) || !name_files(&p, o, err) ||
        !compose(&p, o, err) || !check_shadows(&p, err) || !write_files(&p, o, err))
        return EXIT_FAILURE;
    print_summary(&p);
    return EXIT_SUCCESS;
}

const command init_command = {
    .name = "init",
    .operands = "FOLDER",
    .summary = "Look at a labelled folder, and write the lists, the .data file and a cfg for it.",
    .example = "photos",
    .flags = flags,
    .options_size = sizeof(init_options),
    .run = run,
};
