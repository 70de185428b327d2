/* libFuzzer targets for the parsers: see `make fuzz`. FUZZ_TARGET names the one to run. It works in
 * the current folder, where it puts a first input in corpus/. SAMPLES is the path of tests/samples.
 */
#include "base/file.h"
#include "data/array.h"
#include "data/flow_field.h"
#include "data/labels.h"
#include "data/pairs.h"
#include "data/ultralytics.h"
#include "train/checkpoint.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#define INPUT "input.txt"
#define REGION "[net]\ninputs=9\n[region]\nclasses=4\n"

static error failure;

static void require(bool done)
{
    if (done) return;
    fprintf(stderr, "%s\n", failure.message);
    abort();
}

static const char *sample_path(arena *a, const char *name)
{
    return arena_format(a, &failure, "%s/%s", getenv("SAMPLES"), name);
}

static stored_file read_file(arena *a, const char *path)
{
    stored_file file = {.path = path};
    require((file.bytes = file_read(a, path, &file.size, &failure)));
    return file;
}

static net *open_net(const char *path)
{
    net *n = net_open(path, &failure);
    require(n);
    return n;
}

static void fuzz_cfg(arena *a)
{
    (void)a;
    net_close(net_open(INPUT, &failure));
}

/* Each line is the value of one --set. */
static void fuzz_set(arena *a)
{
    const char *edits[8];
    cfg_source source = {.path = sample_path(a, "layers.cfg"), .edits = edits};
    for (char *rest = read_file(a, INPUT).bytes; rest && source.edit_count < COUNT_OF(edits);)
        edits[source.edit_count++] = strsep(&rest, "\n");
    net_close(net_open_edited(source, &failure));
}

static const char *write_once(const char *path, const char *text)
{
    if (!file_exists(path)) require(file_write(path, text, strlen(text), &failure));
    return path;
}

static void fuzz_classes(arena *a)
{
    (void)a;
    net_close(net_open(write_once("tree.cfg", REGION "tree=" INPUT), &failure));
    net_close(net_open(write_once("map.cfg", REGION "map=" INPUT), &failure));
}

static void fuzz_data(arena *a)
{
    data_file data;
    if (strstr(read_file(a, INPUT).bytes, "generate")) return; /* it would write where it is told */
    if (data_file_read(&data, a, INPUT, &failure)) data_file_scoring_list(&data, &failure);
}

static void fuzz_lists(arena *a)
{
    dataset set;
    dataset_read(&set, a, "./" INPUT, NULL, 2, &failure);
    pairs_read(&set, a, "./" INPUT, NULL, &failure);
    names_read(a, INPUT, 2, "n.cfg", &failure);
}

static void fuzz_labels(arena *a)
{
    label_reader reader = {.classes = 2};
    require(labels_read(&(dataset_item){.path = "input.jpg"}, a, &reader, &failure));
    labels_report(&reader, "list", &failure);
}

static void fuzz_coco(arena *a)
{
    coco_file file, results;
    label_reader reader = {.classes = INT_MAX, .list_path = INPUT};
    coco_file truth = {"truth", &(coco_image){.id = 1}, &(coco_category){.id = 1}, 1, 1};
    coco_read_results(&results, a, INPUT, &truth, &failure);
    if (!coco_read(&file, a, INPUT, &failure)) return;
    coco_category_ids(&file, a, (const char *[]){"a", "b"}, 2, &failure);
    require(labels_read(&(dataset_item){.coco = file.images}, a, &reader, &failure));
}

static void fuzz_yaml(arena *a)
{
    ultralytics_read(&(data_file){0}, a, INPUT, &failure);
}

static void *host_alloc(device *d, size_t bytes, error *err)
{
    (void)d, (void)err;
    return calloc(bytes, 1);
}

static void host_release(device *d, void *memory)
{
    (void)d;
    free(memory);
}

static void host_upload(device *d, void *to, const void *from, size_t bytes)
{
    (void)d;
    memcpy(to, from, bytes);
}

static void load_by_every_rule(const char *cfg_path)
{
    device host = {.alloc = host_alloc, .release = host_release, .upload = host_upload};
    net *n = open_net(cfg_path);
    for (int rule = WEIGHTS_COMPLETE; rule <= WEIGHTS_MAY_BE_RETARGETED; rule++)
        net_load(n, &host, INPUT, (weights_rule)rule, 0, &failure);
    net_close(n);
}

static void fuzz_weights(arena *a)
{
    load_by_every_rule(sample_path(a, "tiny.cfg"));
}

static void fuzz_safetensors(arena *a)
{
    (void)a;
    load_by_every_rule(write_once("n.cfg", "[net]\ninputs=1\n[convolutional]\nname=a\n"));
}

static void fuzz_checkpoint(arena *a)
{
    enum { CHECKSUM_AT = 8, CHECKED_FROM = 12 };
    stored_file state = read_file(a, INPUT);
    stored_file weights = read_file(a, sample_path(a, "tiny_last.weights"));
    if (state.size > CHECKED_FROM) { /* or no change would get past the checksum */
        uLong sum = crc32_z(0, (Bytef *)state.bytes + CHECKED_FROM, state.size - CHECKED_FROM);
        memcpy(state.bytes + CHECKSUM_AT, &sum, sizeof(uint32_t));
    }
    net *n = open_net(sample_path(a, "tiny.cfg"));
    snapshot s;
    require(snapshot_create(&s, a, n, &failure));
    checkpoint_decode(&s, &(run_history){0}, n, &state, &weights, &failure);
    net_close(n);
}

static void fuzz_flo(arena *a)
{
    flow_field field;
    if (flow_field_read(&field, a, INPUT, &failure)) flow_field_longest(&field);
}

static void fuzz_npy(arena *a)
{
    (void)a;
    float values[2];
    array_read(values, INPUT, &(net_settings){.width = 2, .height = 1, .depth = 1, .channels = 1},
               &failure);
}

#define BYTES(text) .seed = (text), .seed_size = sizeof(text) - 1

static const struct fuzz_target {
    const char *name;
    void (*run)(arena *a);
    const char *sample, *seed; /* one or the other */
    size_t seed_size;
} targets[] = {
    {"cfg", fuzz_cfg, .sample = "layers.cfg"},
    {"set", fuzz_set, BYTES("width=8\nconv.activation:logistic=mish\n1-4.clip=1\nyolo.classes=2")},
    {"classes", fuzz_classes, BYTES("a -1\nb -1\r\nc 0\nd 0\n")},
    {"data", fuzz_data, BYTES("train = \"a b.txt\" # c\nvalid=../v\nclasses=2\nbad_labels=skip\n")},
    {"lists", fuzz_lists, BYTES("images/a.jpg\r\n\"..\\b.png\" c.png d.flo\n")},
    {"labels", fuzz_labels, BYTES("0 .5 .5 .2 .2\n1,0,5;0,5;1;1\n1 0 0 1 0 1 1 0 1 # c\n")},
    {"coco", fuzz_coco,
     BYTES("{\"images\":[{\"id\":1,\"file_name\":\"a\",\"width\":4,\"height\":4}],\"annotations\":"
           "[{\"image_id\":1,\"category_id\":1,\"bbox\":[0,0,2,2],\"iscrowd\":0,\"score\":1}],"
           "\"categories\":[{\"id\":1,\"name\":\"a\"}]}")},
    {"yaml", fuzz_yaml,
     BYTES("path: ..\ntrain: [a, &b b]\nval: *b\nnc: 2\nnames:\n 0: a\n 1: b\n")},
    {"weights", fuzz_weights, .sample = "tiny_last.weights"},
    {"safetensors", fuzz_safetensors,
     BYTES("\x43\0\0\0\0\0\0\0{\"a.weight\":{\"dtype\":\"F32\",\"shape\":[1,1,1,1],"
           "\"data_offsets\":[0,4]}}\0\0\0\0")},
    {"checkpoint", fuzz_checkpoint, .sample = "tiny_last.state"},
    {"npy", fuzz_npy,
     BYTES("\x93NUMPY\1\0\x38\0{'descr': '<f4', 'fortran_order': False, 'shape': (2,)}\n"
           "\0\0\0\0\0\0\0\0")},
    {"flo", fuzz_flo, BYTES("PIEH\1\0\0\0\1\0\0\0\0\0\0\0\0\0\0\0")},
};

static const struct fuzz_target *target;

/* A large network is no fault, so memory runs out early, which tests those paths too. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier): the name is ASan's */
__attribute__((visibility("default"))) const char *__asan_default_options(void)
{
    return "allocator_may_return_null=1:max_allocation_size_mb=32:quarantine_size_mb=16";
}

int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
    (void)argc, (void)argv;
    const char *name = getenv("FUZZ_TARGET");
    for (int i = 0; name && i < COUNT_OF(targets); i++)
        if (strcmp(name, targets[i].name) == 0) target = &targets[i];
    require(target || error_set(&failure, "FUZZ_TARGET names no target"));
    arena a = {0};
    stored_file seed = {.bytes = (char *)target->seed, .size = target->seed_size};
    if (target->sample) seed = read_file(&a, sample_path(&a, target->sample));
    require(file_make_folder("corpus", &failure) &&
            file_write("corpus/seed", seed.bytes, seed.size, &failure));
    arena_free(&a);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    remove(INPUT); /* writing over it would wait for the disk, as would file_write() */
    FILE *file = fopen(INPUT, "wb");
    bool written = file && fwrite(bytes, 1, size, file) == size;
    require((file && fclose(file) == 0 && written) || error_set(&failure, "cannot write " INPUT));
    arena a = {0};
    failure = (error){0};
    target->run(&a);
    arena_free(&a);
    return 0;
}
