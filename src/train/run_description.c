#include "train/run_description.h"

#include "base/file.h"
#include "base/text.h"
#include "darknet.h"
#include "net/devices.h"
#include "net/trained_with.h"

#include <limits.h>
#include <time.h>
#include <unistd.h>

enum { FORMAT = 1 };

static json_t *any_text(arena *a, const char *text)
{
    return json_string(text_mend_utf8(a, text, &(error){0}));
}

static json_t *append_texts(json_t *array, arena *a, const char *const *texts, int count)
{
    for (int i = 0; i < count; i++) json_array_append_new(array, any_text(a, texts[i]));
    return array;
}

static json_t *describe_start(arena *a, const net *n, const train_status *s, const run_command *c)
{
    char folder[PATH_MAX], date[32];
    time_t now = time(NULL);
    strftime(date, sizeof date, "%FT%TZ", gmtime_r(&now, &(struct tm){0}));
    json_t *words = append_texts(json_array(), a, &c->program, 1), *start = json_object();
    append_texts(words, a, (const char *const *)c->arguments, c->argument_count);
    json_object_set_new(start, "command", words);
    json_object_set_new(start, "folder", any_text(a, getcwd(folder, sizeof folder) ? folder : ""));
    json_object_set_new(start, "date", json_string(date));
    json_object_set_new(start, "first_step", json_integer(s->first_step));
    json_object_set_new(start, "seed", json_integer((json_int_t)s->history.seed));
    json_object_set_new(start, "version", json_string(DARKNET_VERSION));
    json_object_set_new(start, "device", any_text(a, n->device->name));
    json_object_set_new(start, "ranks", json_integer(n->ranks ? n->ranks->count : 1));
    json_object_set_new(start, "precision", json_string(dtype_name(s->type)));
    return start;
}

/* The first start is described at the top level, and later ones under "resumed". */
static json_t *add_start(const run_folder *files, json_t *start)
{
    json_t *run = files->continues ? json_load_file(files->description, 0, NULL) : NULL;
    if (json_array_append(json_object_get(run, "resumed"), start) != 0) {
        json_decref(run);
        run = json_pack("{si}", "format", FORMAT);
        json_object_update(run, start);
        json_object_set_new(run, "resumed", json_array());
    }
    json_decref(start);
    return run;
}

const char *run_description_text(arena *a, const net *n, const train_status *status,
                                 const run_command *command, error *err)
{
    file_draft text;
    if (!file_draft_open(&text, err)) return NULL;
    json_t *run = add_start(&status->files, describe_start(a, n, status, command));
    json_object_set_new(run, "set",
                        append_texts(json_array(), a, command->cfg.edits, command->cfg.edit_count));
    bool whole = json_object_set_new(run, "changes", net_changes_as_json(n)) == 0 &&
                 json_dumpf(run, text.stream, JSON_INDENT(2)) == 0;
    json_decref(run);
    fputc('\n', text.stream);
    if (whole) return file_draft_text(&text, a, err);
    file_draft_discard(&text);
    error_set(err, "out of memory");
    return NULL;
}

const char *run_description_device(arena *a, const run_folder *files)
{
    json_t *run = json_load_file(files->description, 0, NULL);
    const char *device_name = NULL, *precision = NULL, *both = NULL;
    if (json_unpack(run, "{ss ss}", "device", &device_name, "precision", &precision) == 0)
        both = arena_format(a, &(error){0}, "%s in %s", device_name, precision);
    json_decref(run);
    return both;
}
