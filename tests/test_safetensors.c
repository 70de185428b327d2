/* Loading safetensors files by the names of layers. */
#include "support/network.h"

#include <string.h>

#define ENTRY(name, shape, start, end)                                                             \
    "\"" name "\":{\"dtype\":\"F32\",\"shape\":[" shape "],\"data_offsets\":[" #start "," #end "]" \
    "}"
#define KERNEL ENTRY("module.stem.weight", "2,3,1,1", 0, 24)
#define BIAS ENTRY("stem.bias", "2", 24, 32)

static const float numbers[] = {1, 2, 3, 4, 5, 6, 7, 8};

/* Returns NULL, with a message, if the file is refused. */
static net *load(const char *header, size_t missing_bytes, weights_rule rule)
{
    uint64_t length = strlen(header);
    size_t size = sizeof length + length + sizeof numbers;
    char *file = test_alloc(size, 1);
    memcpy(file, &length, sizeof length);
    memcpy(file + sizeof length, header, length + 1);
    memcpy(file + sizeof length + length, numbers, sizeof numbers);
    const char *path = test_write_bytes("w.safetensors", file, size - missing_bytes);
    net *n = network_open(test_write(
        "n.cfg", "[net]\nwidth=1\nheight=1\nchannels=3\n[conv]\nname=stem\nfilters=2\n"));
    return net_load(n, test_device(), path, rule, 1, test_error()) ? n : NULL;
}

DEVICE_TEST(tensors_go_to_the_layer_of_their_name, CPU_ONLY)
{
    net *n = load("{" BIAS ",\"__metadata__\":{}," KERNEL "}", 0, WEIGHTS_COMPLETE);
    assert_ok(n);
    static const float in_darknet_order[] = {7, 8, 1, 2, 3, 4, 5, 6};
    assert_memory_equal(network_weights(n).values, in_darknet_order, sizeof in_darknet_order);
}

DEVICE_TEST(a_file_for_another_network_is_refused, CPU_ONLY)
{
    static const char *const faults[][2] = {
        {"{" BIAS "}", "needs the tensor stem.weight"},
        {"{" KERNEL "," ENTRY("other.bias", "2", 24, 32) "}", "other.bias, which no layer"},
        {"{" ENTRY("stem.weight", "3,2,1,1", 0, 24) "}", "another shape"},
        {"{" ENTRY("stem.weight", "2,3,1,1", 16, 40) "}", "damaged"},
        {"{" KERNEL, "damaged"},
    };
    for (int i = 0; i < COUNT_OF(faults); i++) {
        assert_null(load(faults[i][0], 0, WEIGHTS_COMPLETE));
        assert_contains(test_error()->message, faults[i][1]);
    }
    assert_null(load("{" KERNEL "," BIAS "}", 1, WEIGHTS_COMPLETE));
    assert_contains(test_error()->message, "cut off");
}

DEVICE_TEST(training_may_start_from_some_of_the_tensors_but_not_from_none, CPU_ONLY)
{
    assert_ok(load("{" BIAS "}", 0, WEIGHTS_MAY_BE_PARTIAL));
    assert_contains(test_warnings(), "start fresh");
    assert_null(load("{" ENTRY("other.bias", "2", 24, 32) "}", 0, WEIGHTS_MAY_BE_PARTIAL));
}
