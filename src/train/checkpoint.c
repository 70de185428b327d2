#include "train/checkpoint.h"

#include "base/file.h"
#include "data/paths.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#define MAGIC "DNSTATE"
enum { VERSION = 1, HAS_SQUARES = 1, HAS_AVERAGE = 2 };

typedef struct {
    char magic[8];
    uint32_t checksum; /* of all that follows it */
    uint32_t version;
    uint64_t weights_bytes;
    uint32_t weights_checksum;
    uint32_t batch;
    uint64_t step;
    run_history history;
    uint32_t arrays; /* HAS_ bits */
    uint32_t ages;
} state_header;

_Static_assert(sizeof(state_header) == 72, "the header has no padding");

static uint32_t checksum(const stored_file *file, size_t from)
{
    return (uint32_t)crc32_z(0, (const Bytef *)file->bytes + from, file->size - from);
}

static uint32_t state_checksum(const stored_file *state)
{
    return checksum(state, offsetof(state_header, version));
}

static uint32_t arrays_of(const net *n)
{
    const net_settings *s = &n->settings;
    return (s->adam || s->adamw ? HAS_SQUARES : 0) | (s->ema_alpha > 0 ? HAS_AVERAGE : 0);
}

static uint32_t count_ages(const net *n)
{
    uint32_t count = 0;
    for (int i = 0; i < n->params.count; i++) count += n->params.items[i].kind == PARAM_NORM;
    return count;
}

static size_t state_bytes(const net *n)
{
    size_t floats = count_ages(n) + (size_t)net_optimizer_arrays(n) * net_packed_floats(n);
    return sizeof(state_header) + floats * sizeof(float);
}

/* Moves all that follows the header, either way. A batch norm's channels are of one age. */
static bool move_body(float *body, const snapshot *s, const net *n, pack_direction direction,
                      error *err)
{
    for (int i = 0; i < n->params.count; i++) {
        const param *p = &n->params.items[i];
        if (p->kind != PARAM_NORM) continue;
        float *ages = s->values + p->offset + (size_t)NORM_AGE * (size_t)p->shape.stride;
        if (direction == NET_PACK) *body = ages[0];
        for (int c = 0; direction == NET_UNPACK && c < p->shape.c; c++) ages[c] = *body;
        body++;
    }
    for (int i = 0; i < net_optimizer_arrays(n); i++, body += net_packed_floats(n))
        if (!net_pack(body, snapshot_optimizer_array(s, n, i), n, direction, err)) return false;
    return true;
}

static bool encode(stored_file *state, arena *a, const stored_file *weights, const snapshot *s,
                   run_history history, const net *n, error *err)
{
    state->size = state_bytes(n);
    state_header *header = arena_alloc(a, state->size, 1, err);
    if (!header) return false;
    state->bytes = (char *)header;
    *header = (state_header){.magic = MAGIC,
                             .version = VERSION,
                             .weights_bytes = weights->size,
                             .weights_checksum = checksum(weights, 0),
                             .batch = (uint32_t)n->settings.batch,
                             .step = s->seen / (uint64_t)n->settings.batch,
                             .history = history,
                             .arrays = arrays_of(n),
                             .ages = count_ages(n)};
    if (!move_body((float *)(header + 1), s, n, NET_PACK, err)) return false;
    header->checksum = state_checksum(state);
    return true;
}

static const char *path_ending(arena *a, const char *weights_path, const char *ending, error *err)
{
    return arena_format(a, err, "%.*s%s", path_stem_length(weights_path), weights_path, ending);
}

/* The old state stays until the new weights are in place. */
bool checkpoint_write(const stored_file *weights, const snapshot *s, run_history history,
                      const net *n, error *err)
{
    arena scratch = {0};
    const char *path = path_ending(&scratch, weights->path, CHECKPOINT_STATE, err);
    stored_file next = {.path = path_ending(&scratch, weights->path, CHECKPOINT_NEXT_STATE, err)};
    bool written = path && next.path && encode(&next, &scratch, weights, s, history, n, err) &&
                   file_write(next.path, next.bytes, next.size, err);
    if (written && !file_write(weights->path, weights->bytes, weights->size, err)) {
        unlink(next.path);
        written = false;
    }
    written = written && file_rename(next.path, path, err);
    arena_free(&scratch);
    return written;
}

static bool read_header(state_header *header, const stored_file *state, error *err)
{
    *header = (state_header){0};
    memcpy(header, state->bytes, MIN(state->size, sizeof *header));
    if (state->size < sizeof *header || memcmp(header->magic, MAGIC, sizeof MAGIC) != 0 ||
        header->checksum != state_checksum(state))
        return error_set(err,
                         "%s: is damaged or cut off\n"
                         "  fix: copy it again, or remove it to go on from the weights alone",
                         state->path);
    return header->version == VERSION ||
           error_set(err,
                     "%s: is in format %" PRIu32 ", and this program reads format %d\n"
                     "  fix: use a later version, or remove it to go on from the weights alone",
                     state->path, header->version, VERSION);
}

static bool belongs_to(const state_header *header, const stored_file *weights)
{
    return header->weights_bytes == weights->size &&
           header->weights_checksum == checksum(weights, 0);
}

static bool suits_cfg(const state_header *header, size_t size, const net *n, error *err)
{
    if (header->batch != (uint32_t)n->settings.batch)
        return error_set(err, "was trained with batch=%" PRIu32 ", not %d", header->batch,
                         n->settings.batch);
    if (header->arrays != arrays_of(n))
        return error_set(err, "was trained with other settings of adam, adamw or ema_alpha");
    bool same_layers =
        header->ages == count_ages(n) && size == state_bytes(n) &&
        header->weights_bytes == STORED_HEADER_BYTES + net_packed_floats(n) * sizeof(float);
    return same_layers || error_set(err, "was trained with other layers");
}

checkpoint_result checkpoint_decode(snapshot *s, run_history *history, const net *n,
                                    const stored_file *state, const stored_file *weights,
                                    error *err)
{
    state_header header;
    if (!read_header(&header, state, err)) return CHECKPOINT_FAILED;
    if (!belongs_to(&header, weights) || !suits_cfg(&header, state->size, n, err))
        return CHECKPOINT_ABSENT;
    *history = header.history;
    s->seen = header.step * header.batch;
    bool read =
        net_pack((float *)(weights->bytes + STORED_HEADER_BYTES), s->values, n, NET_UNPACK, err) &&
        move_body((float *)(state->bytes + sizeof header), s, n, NET_UNPACK, err);
    return read ? CHECKPOINT_READ : CHECKPOINT_FAILED;
}

static bool read_once(stored_file *file, arena *a, error *err)
{
    if (!file->bytes) file->bytes = file_read(a, file->path, &file->size, err);
    return file->bytes != NULL;
}

/* NAME_last.weights, for NAME_final.weights and the like. */
static const char *last_of_run(arena *a, const char *path, error *err)
{
    const char *mark = strrchr(basename(path), '_');
    return mark ? arena_format(a, err, "%.*s_last.weights", (int)(mark - path), path) : path;
}

static checkpoint_result search(snapshot *s, run_history *history, const net *n, const char *path,
                                arena *a, error *err)
{
    static const char *const endings[] = {CHECKPOINT_STATE, CHECKPOINT_NEXT_STATE};
    stored_file weights = {.path = path};
    const char *owners[] = {path, last_of_run(a, path, err)};
    if (!owners[1]) return CHECKPOINT_FAILED;
    int candidates = COUNT_OF(endings) * (strcmp(owners[0], owners[1]) == 0 ? 1 : 2);
    checkpoint_result result = CHECKPOINT_ABSENT;
    error_set(err, "has no " CHECKPOINT_STATE " file of its own");
    for (int i = 0; i < candidates && result == CHECKPOINT_ABSENT; i++) {
        stored_file state = {.path = path_ending(a, owners[i / 2], endings[i % 2], err)};
        if (!state.path) return CHECKPOINT_FAILED;
        if (!file_exists(state.path)) continue;
        if (!read_once(&state, a, err) || !read_once(&weights, a, err)) return CHECKPOINT_FAILED;
        result = checkpoint_decode(s, history, n, &state, &weights, err);
    }
    return result;
}

checkpoint_result checkpoint_read(snapshot *s, run_history *history, const net *n,
                                  const char *weights_path, error *err)
{
    arena scratch = {0};
    checkpoint_result result = search(s, history, n, weights_path, &scratch, err);
    arena_free(&scratch);
    return result;
}

static bool settle(const char *weights_path, arena *a, error *err)
{
    stored_file weights = {.path = weights_path};
    stored_file next = {.path = path_ending(a, weights_path, CHECKPOINT_NEXT_STATE, err)};
    const char *path = path_ending(a, weights_path, CHECKPOINT_STATE, err);
    if (!next.path || !path) return false;
    if (!file_exists(next.path)) return true;
    if (file_exists(weights_path)) {
        state_header header;
        if (!read_once(&next, a, err) || !read_once(&weights, a, err)) return false;
        if (read_header(&header, &next, err) && belongs_to(&header, &weights))
            return file_rename(next.path, path, err);
    }
    unlink(next.path);
    return true;
}

bool checkpoint_settle(const char *weights_path, error *err)
{
    arena scratch = {0};
    bool settled = settle(weights_path, &scratch, err);
    arena_free(&scratch);
    return settled;
}
