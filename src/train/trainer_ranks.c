/* What ranks settle before they share a run. */
#include "train/trainer_state.h"

#include "base/random.h"
#include "ranks/mpi.h"

#include <string.h>
#include <zlib.h>

/* Darknet's own cfgs go down to 4 images a group. */
enum { SMALLEST_GROUP = 4 };

static bool has_batch_norm(const net *n)
{
    for (int i = 0; i < n->params.count; i++)
        if (n->params.items[i].kind == PARAM_NORM) return true;
    return false;
}

/* Each rank takes whole groups, so there must be enough of them. */
static bool provide_groups(net *n, error *err)
{
    net_settings *s = &n->settings;
    int count = n->ranks->count, groups = count;
    if (s->subdivisions >= count) return true;
    while (groups < s->batch && s->batch % groups != 0) groups++;
    int smallest = has_batch_norm(n) ? SMALLEST_GROUP : 1;
    if (s->batch / groups < smallest)
        return cfg_fail(err, &n->cfg.sections[0], "batch",
                        "batch=%d is the total for all ranks, and is too small for %d of them\n"
                        "  fix: use fewer ranks, or batch=%d or a multiple of it",
                        s->batch, count, count * smallest);
    if (has_batch_norm(n))
        error_warn(err,
                   "%s: %d ranks need a group of images each, so they train with subdivisions=%d "
                   "in place of %d",
                   n->path, count, groups, s->subdivisions);
    s->subdivisions = groups;
    return net_note_setting(n, "subdivisions", groups, err);
}

static uint64_t mix_bytes(uint64_t key, const void *bytes, size_t size)
{
    return random_mix(key, crc32_z(0, bytes, size));
}

static uint64_t mix_text(uint64_t key, const char *text)
{
    return mix_bytes(key, text, strlen(text));
}

/* Neither this nor the next counts folders, as each machine may have its own copy of the data. */
static uint64_t cfg_key_of(const cfg_file *cfg)
{
    uint64_t key = 0;
    for (const cfg_section *s = cfg->sections; s < cfg->sections + cfg->count; s++) {
        key = mix_text(key, s->name);
        for (const cfg_entry *e = s->entries; e && e < s->entries + s->count; e++)
            if (strcmp(e->key, "data") != 0) key = mix_text(mix_text(key, e->key), e->value);
    }
    return key;
}

static uint64_t mix_set(uint64_t key, const dataset *set)
{
    for (const dataset_item *item = set->items; item < set->items + set->count; item++) {
        key = random_mix(mix_text(key, basename(item->path)), (uint64_t)item->class_id);
        key = mix_bytes(key, item->boxes, (size_t)item->box_count * sizeof *item->boxes);
    }
    return random_mix(key, (uint64_t)set->count);
}

static uint64_t options_key(const trainer *t)
{
    const train_request *r = &t->request;
    const int numbers[] = {t->net->settings.max_batches, r->numbered_period, r->validation_epochs,
                           r->seed};
    return mix_bytes(mix_text(0, r->precision ? r->precision : ""), numbers, sizeof numbers);
}

static bool check_alike(rank_group *r, uint64_t key, const char *what, error *err)
{
    return ranks_match(r, key) ||
           error_set(err,
                     "%s from rank 0's\n"
                     "  fix: give every rank the same command, and the same cfg and data",
                     what);
}

bool trainer_join_ranks(trainer *t, error *err)
{
    rank_group *r = t->net->ranks = t->request.ranks;
    t->task->source.ranks = r;
    if (!r) return mpi_check_alone(err);
    uint64_t data = mix_set(mix_set(0, &t->task->training), &t->task->validation);
    return check_alike(r, cfg_key_of(&t->net->cfg), "its cfg differs", err) &&
           check_alike(r, options_key(t), "its options differ", err) &&
           check_alike(r, data, "its images or labels differ", err) && provide_groups(t->net, err);
}
