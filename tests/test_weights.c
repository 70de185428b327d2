/* Weights files: what is saved comes back, and a file that does not fit is refused. */
#include "support/network.h"
#include "support/random_cfg.h"

#include <math.h>
#include <string.h>

/* Layer 0 has 4 * 4 + 4 * 27 floats, layer 2 (at line 12) 6 + 6 * 4, and layer 3 the rest. */
enum { FIRST_LAYER_BYTES = WEIGHTS_HEADER_BYTES + 124 * sizeof(float) };
static const char cfg_format[] = "[net]\nwidth=8\nheight=8\nchannels=3\n"
                                 "[convolutional]\nfilters=4\nsize=3\nbatch_normalize=1\n"
                                 "[maxpool]\nsize=2\nstride=2\n"
                                 "[convolutional]\nfilters=%d\nsize=1\n"
                                 "[connected]\noutput=3\nbatch_normalize=1\n";

typedef struct {
    char *bytes;
    size_t size;
} file;

static const char *write_cfg(int filters)
{
    return test_write("net.cfg", test_format(cfg_format, filters));
}

static file serialized(const net *n)
{
    file f;
    f.bytes = net_serialize(n, test_arena(), &f.size, test_error());
    assert_ok(f.bytes);
    return f;
}

static file good_file(int filters)
{
    return serialized(network_load(test_device(), write_cfg(filters), NULL));
}

static net *load(const void *bytes, size_t size, weights_rule rule)
{
    net *n = network_open(write_cfg(6));
    const char *path = test_write_bytes("given.weights", bytes, size);
    return net_load(n, test_device(), path, rule, 2, test_error()) ? n : NULL;
}

static const char *refusal(const void *bytes, size_t size, weights_rule rule)
{
    assert_null(load(bytes, size, rule));
    assert_contains(test_error()->message, "given.weights: ");
    assert_contains(test_error()->message, "\n  fix: ");
    return test_error()->message;
}

DEVICE_TEST(any_network_comes_back_byte_for_byte, EVERY_DEVICE)
{
    for (int seed = 0; seed < 16; seed++) {
        const char *cfg = random_cfg_write(seed, false).path, *path = test_path("saved.weights");
        net *n = network_load(test_device(), cfg, NULL);
        n->seen = (1ULL << 40) + (uint64_t)seed;
        assert_ok(net_save(n, path, test_error()));
        net *again = network_load(test_device(), cfg, path);
        assert_int_equal(again->seen, n->seen);
        assert_near(floats_largest_difference(network_weights(again), network_weights(n)), 0, 0);
    }
}

static const char *cfg_with_key(const char *key)
{
    return test_write("net.cfg", test_format("[net]\nwidth=8\nheight=8\nchannels=3\n"
                                             "[conv]\nfilters=4\nsize=3\nbatch_normalize=1\n%s\n"
                                             "[conv]\nfilters=6\n",
                                             key));
}

DEVICE_TEST(keys_that_describe_a_file_do_not_spoil_the_saved_one, CPU_ONLY)
{
    static const char *const keys[] = {"flipped=1", "dontload=1", "dontloadscales=1"};
    for (int i = 0; i < COUNT_OF(keys); i++) {
        const char *cfg = cfg_with_key(keys[i]), *path = test_path("saved.weights");
        net *n = network_load(test_device(), cfg, NULL);
        ((float *)n->homes[HOME_VALUES])[n->params.items[1].offset + 1] = 7;
        assert_ok(net_save(n, path, test_error()));
        net *again = network_load(test_device(), cfg, path);
        assert_near(floats_largest_difference(network_weights(again), network_weights(n)), 0, 0);
    }
}

DEVICE_TEST(training_from_a_whole_file_restarts_only_the_layers_with_dontload, CPU_ONLY)
{
    file f = serialized(network_load(test_device(), cfg_with_key(""), NULL));
    net *n = network_open(cfg_with_key("dontload=1"));
    const char *path = test_write_bytes("given.weights", f.bytes, f.size);
    assert_ok(net_load(n, test_device(), path, WEIGHTS_MAY_BE_PARTIAL, 2, test_error()));
    assert_contains(test_warnings(), "dontload");
    assert_true(network_weights(n).values[0] == 0);
    assert_memory_equal(serialized(n).bytes + FIRST_LAYER_BYTES, f.bytes + FIRST_LAYER_BYTES,
                        f.size - FIRST_LAYER_BYTES);
}

DEVICE_TEST(a_file_from_darknet_is_saved_unchanged, CPU_ONLY)
{
    const char *folder = test_shared("compat/golden/classifier");
    const char *path = test_format("%s/net.weights", folder);
    file theirs,
        ours = serialized(network_load(test_device(), test_format("%s/net.cfg", folder), path));
    theirs.bytes = test_read(path, &theirs.size);
    assert_int_equal(ours.size, theirs.size);
    assert_memory_equal(ours.bytes, theirs.bytes, ours.size);
}

DEVICE_TEST(the_old_header_has_a_32_bit_count, CPU_ONLY)
{
    file f = good_file(6);
    const int32_t header[] = {0, 1, 0, 640};
    size_t shorter = WEIGHTS_HEADER_BYTES - sizeof header;
    net *n =
        load(memcpy(f.bytes + shorter, header, sizeof header), f.size - shorter, WEIGHTS_COMPLETE);
    assert_ok(n);
    assert_int_equal(n->seen, 640);
    assert_memory_equal(network_weights(n).values, f.bytes + WEIGHTS_HEADER_BYTES,
                        f.size - WEIGHTS_HEADER_BYTES);
}

DEVICE_TEST(a_file_cut_anywhere_is_refused, CPU_ONLY)
{
    file f = good_file(6);
    for (size_t size = 0; size < f.size; size += 7) refusal(f.bytes, size, WEIGHTS_COMPLETE);
    const char *message = refusal(f.bytes, FIRST_LAYER_BYTES + 40, WEIGHTS_MAY_BE_PARTIAL);
    assert_contains(message, test_format("%d bytes", FIRST_LAYER_BYTES + 40));
    assert_contains(message, test_format("needs %zu", f.size));
    assert_contains(message, "inside layer 2 (line 12)");
}

DEVICE_TEST(other_kinds_of_file_are_named, CPU_ONLY)
{
    static const char *const impostors[][2] = {
        {"", "empty"},
        {"\n<!DOCTYPE html><html><body>Download anyway?</body></html>", "web page"},
        {"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "Git LFS"},
        {"PK\3\4 archive/data.pkl and what follows it", "zip"},
    };
    for (int i = 0; i < COUNT_OF(impostors); i++)
        assert_contains(refusal(impostors[i][0], strlen(impostors[i][0]), WEIGHTS_MAY_BE_PARTIAL),
                        impostors[i][1]);
}

DEVICE_TEST(weights_for_other_filters_are_refused_with_both_sizes, CPU_ONLY)
{
    size_t needed = good_file(6).size;
    for (int filters = 5; filters <= 7; filters += 2) {
        file f = good_file(filters);
        const char *message = refusal(f.bytes, f.size, WEIGHTS_MAY_BE_PARTIAL);
        assert_contains(message, test_format("%zu bytes", f.size));
        assert_contains(message, test_format("needs %zu", needed));
    }
}

DEVICE_TEST(a_backbone_serves_for_training_only, CPU_ONLY)
{
    file f = good_file(6);
    assert_contains(refusal(f.bytes, FIRST_LAYER_BYTES, WEIGHTS_COMPLETE), "backbone");
    net *n = load(f.bytes, FIRST_LAYER_BYTES, WEIGHTS_MAY_BE_PARTIAL);
    assert_ok(n);
    assert_contains(test_warnings(), "layers before 2");
    assert_memory_equal(serialized(n).bytes, f.bytes, FIRST_LAYER_BYTES);
    assert_memory_not_equal(serialized(n).bytes, f.bytes, f.size);
}

DEVICE_TEST(a_nan_is_refused_with_its_layer, CPU_ONLY)
{
    file f = good_file(6);
    memcpy(f.bytes + FIRST_LAYER_BYTES + 40, &(float){NAN}, sizeof(float));
    assert_contains(refusal(f.bytes, f.size, WEIGHTS_COMPLETE), "layer 2");
}

DEVICE_TEST(a_diverged_network_does_not_replace_a_good_file, CPU_ONLY)
{
    net *n = network_load(test_device(), write_cfg(6), NULL);
    const char *path = test_write("last.weights", "good");
    *(float *)n->homes[HOME_VALUES] = INFINITY;
    assert_false(net_save(n, path, test_error()));
    assert_contains(test_error()->message, "layer 0");
    assert_string_equal(test_read(path, NULL), "good");
}

static const char *write_two_heads(const char *name, int classes)
{
    const char *branch = test_format("[convolutional]\nbatch_normalize=1\nfilters=5\nsize=1\n"
                                     "[convolutional]\nfilters=%d\nsize=1\n"
                                     "[yolo]\nclasses=%d\nnum=2\n",
                                     2 * (classes + 5), classes);
    return test_write(name, test_format("[net]\nwidth=4\nheight=4\nchannels=3\n%s"
                                        "[route]\nlayers=0\n%s",
                                        branch, branch));
}

DEVICE_TEST(weights_for_other_classes_give_all_but_the_heads, CPU_ONLY)
{
    /* In floats: each branch's first convolution, and what a filter of its second has. */
    enum { FIRST = 4 * 5 + 3 * 5, SECOND = 4 * 5 + 5 * 5, FILTER = 1 + 5, SAVED_CLASSES = 3 };
    net *saved = network_load(test_device(), write_two_heads("a.cfg", SAVED_CLASSES), NULL);
    assert_ok(net_save(saved, test_path("a.weights"), test_error()));
    const float *before = network_weights(saved).values;
    for (size_t classes = 1; classes <= 5; classes += 4) {
        net *n = network_open(write_two_heads("b.cfg", (int)classes));
        assert_ok(net_load(n, test_device(), test_path("a.weights"), WEIGHTS_MAY_BE_RETARGETED, 0,
                           test_error()));
        const float *after = network_weights(n).values;
        assert_memory_equal(after, before, FIRST * sizeof(float));
        assert_near(after[FIRST], 0, 0); /* a fresh bias */
        assert_memory_equal(after + FIRST + 2 * (classes + 5) * FILTER,
                            before + FIRST + (size_t)2 * (SAVED_CLASSES + 5) * FILTER,
                            SECOND * sizeof(float));
    }
}
