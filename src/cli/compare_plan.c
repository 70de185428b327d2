/* From compare's arguments to its variants and their folders. */
#include "cli/compare.h"

#include "base/file.h"
#include "base/text.h"
#include "data/paths.h"
#include "net/cfg_text.h"
#include "net/summary.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <zlib.h>

static const char *stem_of(arena *a, const char *path, error *err)
{
    const char *file = basename(path);
    return arena_format(a, err, "%.*s", path_stem_length(file), file);
}

/* "[NAME: ]CHANGE CHANGE...". Its changes follow those of --set. */
static bool parse_variant(compare_variant *v, arena *a, const char *written, error *err)
{
    const char *changes = written;
    for (const char *mark = written; (mark = strstr(mark, ": ")); mark++) changes = mark + 2;
    int name_length = changes == written ? (int)strlen(written) : (int)(changes - written) - 2;
    char *name = arena_format(a, err, "%.*s", name_length, written);
    char *rest = arena_format(a, err, "%s", changes);
    const char **edits =
        ARENA_NEW(a, const char *, (size_t)v->cfg.edit_count + strlen(changes) + 1, err);
    if (!name || !rest || !edits) return false;
    int shared = v->cfg.edit_count;
    for (int i = 0; i < shared; i++) edits[i] = v->cfg.edits[i];
    for (const char *word; (word = strsep(&rest, " \t\r\n"));)
        if (*word) edits[v->cfg.edit_count++] = word;
    v->cfg.edits = edits;
    v->name = text_trim(name);
    v->changes = changes;
    return (*v->name && v->cfg.edit_count > shared) ||
           error_set(err,
                     "--variant '%s': is not of the form [NAME: ]CHANGE...\n"
                     "  fix: write it as in 'mish: leaky=mish'",
                     written);
}

/* Any name gives a plain folder, which lies in the comparison's and is not the report. */
static bool name_folder(comparison *c, compare_variant *v, error *err)
{
    enum { LONGEST = 60 };
    char plain[LONGEST + 8] = "";
    size_t used = 0;
    for (const char *at = v->name; *at && used < LONGEST;) {
        size_t length = text_character_length(at);
        if (length > 1 || isalnum((unsigned char)*at))
            used = (size_t)((char *)mempcpy(plain + used, at, length) - plain);
        else if (used && plain[used - 1] != '-')
            plain[used++] = '-';
        at += MAX(length, 1);
    }
    if (used && plain[used - 1] == '-') plain[--used] = '\0';
    v->folder = arena_format(c->call->memory, err, "%s/%s", c->folder, used ? plain : "variant");
    for (const compare_variant *other = c->variants; v->folder && other < v; other++)
        if (strcasecmp(other->folder, v->folder) == 0)
            return error_set(err,
                             "%s: would hold the runs of both \"%s\" and \"%s\"\n"
                             "  fix: give one another name, as in --variant 'NAME: CHANGE'",
                             v->folder, other->name, v->name);
    return v->folder != NULL;
}

static bool list_variants(comparison *c, error *err)
{
    const invocation *call = c->call;
    arena *a = call->memory;
    c->count = call->operand_count + c->options->variants.count;
    if (!(c->variants = ARENA_NEW(a, compare_variant, c->count, err))) return false;
    for (int i = 0; i < c->count; i++) {
        compare_variant *v = &c->variants[i];
        *v = (compare_variant){.name = "baseline", .changes = "", .cfg = call->cfg};
        if (i >= call->operand_count) {
            if (!parse_variant(v, a, c->options->variants.items[i - call->operand_count], err))
                return false;
        } else if (i > 0) {
            v->name = v->changes = v->cfg.path = call->operands[i];
        }
        if (!name_folder(c, v, err)) return false;
    }
    return true;
}

/* Of the files' names and the labels, wherever the set lies. */
static uint32_t checksum_of(const dataset *set)
{
    uLong sum = 0;
    for (const dataset_item *item = set->items; item < set->items + set->count; item++) {
        const char *file = basename(item->path);
        sum = crc32_z(sum, (const Bytef *)file, strlen(file));
        sum = crc32_z(sum, (const Bytef *)&item->class_id, sizeof item->class_id);
        if (item->box_count)
            sum = crc32_z(sum, (const Bytef *)item->boxes,
                          (size_t)item->box_count * sizeof *item->boxes);
    }
    return (uint32_t)sum;
}

static bool check_same_test(comparison *c, const compare_variant *v, const training *t, error *err)
{
    uint32_t checksum = checksum_of(&t->task->validation) + net_task(t->net);
    if (v != c->variants)
        return checksum == c->validation_checksum ||
               error_set(err,
                         "%s: has another task or validation set than the baseline, so their "
                         "scores do not compare\n  fix: give all variants the same valid=",
                         v->cfg.path);
    c->validation_checksum = checksum;
    c->lower_is_better = net_task(t->net) == TASK_FLOW;
    c->scored_on = arena_format(c->call->memory, err, "%d %s %s", t->task->validation.count,
                                t->data.valid ? "validation" : "training", t->task->noun);
    return c->scored_on != NULL;
}

/* The checksums stand for the data, so that a project may be moved between runs. */
static char *without_data_line(char *cfg)
{
    char *line = cfg ? strstr(cfg, "\ndata=") : NULL;
    const char *next = line ? strchrnul(line + 1, '\n') : NULL;
    if (line) memmove(line, next, strlen(next) + 1);
    return cfg;
}

static bool describe(comparison *c, compare_variant *v, const training *t, error *err)
{
    arena *scratch = t->call->memory;
    net_summary summary;
    size_t size = 0;
    const char *start =
        c->options->weights ? file_read(scratch, c->options->weights, &size, err) : "";
    const char *cfg = start ? without_data_line(net_cfg_text(scratch, t->net, err)) : NULL;
    if (!cfg || !net_summarise(&summary, scratch, t->net, err)) return false;
    v->steps = t->net->settings.max_batches;
    v->mebibytes = (double)summary.weights * sizeof(float) / (1 << 20);
    v->flops = summary.flops;
    v->settings = arena_format(c->call->memory, err,
                               "# Written by darknet compare, in format 1.\n"
                               "# Checksum of the training set: %08" PRIx32 "\n"
                               "# Checksum of the validation set: %08" PRIx32 "\n"
                               "# Checksum of --weights: %08lx\n# Precision: %s\n\n%s",
                               checksum_of(&t->task->training), checksum_of(&t->task->validation),
                               crc32_z(0, (const Bytef *)start, size),
                               c->call->precision ? c->call->precision : "auto", cfg);
    return v->settings != NULL;
}

static bool examine(comparison *c, compare_variant *v, error *err)
{
    arena scratch = {0};
    invocation call = *c->call;
    call.cfg = v->cfg;
    call.memory = &scratch;
    training t = {.call = &call, .options = &(training_options){.steps = c->options->steps}};
    bool sound = training_read(&t, c->options->data, &SCORE_RULE_AT(0.5f), err) &&
                 trainer_check_settings(t.net, err) && check_same_test(c, v, &t, err) &&
                 describe(c, v, &t, err);
    training_close(&t);
    arena_free(&scratch);
    return sound ||
           (v != c->variants && error_set(err, "variant \"%s\": %s", v->name, err->message));
}

static const char *seed_folder(arena *a, const compare_variant *v, int seed, error *err)
{
    return arena_format(a, err, "%s/seed%d", v->folder, seed);
}

static bool list_runs(const comparison *c, compare_variant *v, error *err)
{
    arena *a = c->call->memory;
    const char *name = stem_of(a, v->cfg.path, err);
    if (!name || !(v->runs = ARENA_NEW(a, compare_run, c->options->seeds, err))) return false;
    for (int i = 0; i < c->options->seeds; i++) {
        const char *folder = seed_folder(a, v, i + 1, err);
        if (!folder || !run_folder_name(&v->runs[i].files, a, folder, name, err)) return false;
        v->runs[i].score = NAN;
    }
    return true;
}

static bool refuse_other_settings(const compare_variant *v, const char *old, error *err)
{
    size_t line = 0;
    for (size_t i = 0; old[i] == v->settings[i]; i++)
        if (old[i] == '\n') line = i + 1;
    const char *now = v->settings + line;
    return error_set(err,
                     "%s: holds runs of other settings: \"%.*s\", where this command has \"%.*s\"\n"
                     "  fix: give another --output, or remove that folder",
                     v->folder, (int)strcspn(old + line, "\n"), old + line, (int)strcspn(now, "\n"),
                     now);
}

/* Runs of other settings must not be taken for this variant's. */
static bool claim_folder(const comparison *c, const compare_variant *v, error *err)
{
    arena *a = c->call->memory;
    size_t size = 0;
    const char *path = arena_format(a, err, "%s/variant.cfg", v->folder);
    const char *old = path && file_exists(path) ? file_read(a, path, &size, err) : "";
    if (!path || !old) return false;
    if (strcmp(old, v->settings) == 0) return true;
    for (int seed = 1; seed <= COMPARE_MOST_SEEDS; seed++) {
        const char *folder = seed_folder(a, v, seed, err);
        if (!folder || file_exists(folder)) return folder && refuse_other_settings(v, old, err);
    }
    return file_make_folder(v->folder, err) &&
           file_write(path, v->settings, strlen(v->settings), err);
}

bool compare_plan(comparison *c, error *err)
{
    arena *a = c->call->memory;
    const char *output = c->options->output, *stem = stem_of(a, c->call->cfg.path, err);
    if (!stem) return false;
    int length = output ? (int)strlen(output) : 0;
    while (length > 1 && output[length - 1] == '/') length--;
    c->folder = output ? arena_format(a, err, "%.*s", length, output)
                       : arena_format(a, err, "%s_compare", stem);
    if (!c->folder || !list_variants(c, err)) return false;
    for (compare_variant *v = c->variants; v < c->variants + c->count; v++)
        if (!examine(c, v, err) || !list_runs(c, v, err)) return false;
    for (int i = 0; i < c->count; i++)
        if (!claim_folder(c, &c->variants[i], err)) return false;
    return true;
}
