/* What graph/device.h promises about order, whatever runs at the same time underneath. */
#include "test.h"

#include "base/random.h"

#include <string.h>

static float *random_floats(size_t count, uint64_t key)
{
    float *values = test_alloc(count, sizeof *values);
    for (size_t i = 0; i < count; i++) values[i] = random_unit_at(key, i) - 0.5f;
    return values;
}

DEVICE_TEST(transfers_keep_their_order_without_a_wait, EVERY_DEVICE)
{
    enum { TRANSFERS = 300, FLOATS = 3 << 20 };
    device *d = test_device();
    float *memory = test_device_memory(FLOATS * sizeof(float));
    float *model = random_floats(FLOATS, 1), *source = random_floats(FLOATS, 2);
    float *sent = test_alloc(FLOATS, sizeof(float));
    d->upload(d, memory, model, FLOATS * sizeof(float));

    struct {
        float *got, *expected;
        size_t bytes;
    } reads[TRANSFERS];
    random_stream random = random_start(3, 0);
    uint64_t ticket = 0;
    for (int i = 0; i < TRANSFERS; i++) {
        int count = random_below(&random, i % 50 == 0 ? FLOATS / 2 : i % 5 == 0 ? 100000 : 500);
        int written = random_below(&random, FLOATS / 2), read = MAX(written - count / 2, 0);
        size_t bytes = (size_t)count * sizeof(float);
        memcpy(sent, source + i, bytes);
        memcpy(model + written, sent, bytes);
        d->upload(d, memory + written, sent, bytes);
        memset(sent, 0, bytes);

        reads[i].bytes = bytes;
        reads[i].got = test_alloc(bytes + 1, 1);
        reads[i].expected = memcpy(test_alloc(bytes + 1, 1), model + read, bytes);
        ticket = d->download(d, reads[i].got, memory + read, bytes);
    }
    assert_ok(d->wait(d, ticket, test_error()));
    for (int i = 0; i < TRANSFERS; i++)
        assert_int_equal(memcmp(reads[i].got, reads[i].expected, reads[i].bytes), 0);
}

DEVICE_TEST(a_refused_allocation_leaves_the_device_usable, EVERY_DEVICE)
{
    device *d = test_device();
    error refusal = {0};
    assert_null(d->alloc(d, (size_t)1 << 46, &refusal));
    assert_true(refusal.out_of_memory);

    uint64_t *memory = d->alloc(d, sizeof *memory, test_error()), value = 1;
    assert_ok(memory && device_read(d, &value, memory, sizeof value, test_error()));
    d->release(d, memory);
    assert_int_equal(value, 0);
}

enum { MAPS = 5, SIDE = 40, CHANNELS = 16, MAP_FLOATS = SIDE * SIDE * CHANNELS, OPS = 60 };

/* Activations and weight gradients that read and write a few maps at random. A weight gradient
 * lands in the first pixels of one. */
static op random_op(float *maps, random_stream *random)
{
    tensor t[3];
    int index = random_below(random, MAPS);
    for (int i = 0; i < COUNT_OF(t); i++) {
        t[i] = (tensor){
            maps + (size_t)index * MAP_FLOATS, 1, SIDE, SIDE, CHANNELS, CHANNELS, DTYPE_F32, 0};
        index = (index + 1 + random_below(random, 2)) % MAPS;
    }
    if (random_below(random, 2))
        return (op){OP_ACTIVATE, .out = t[0], .in = t[1], .activation = ACTIVATION_TANH};
    t[0].h = 1;
    t[0].w = CHANNELS;
    window_axis point = {.size = 1, .stride = 1, .dilation = 1};
    return (op){OP_CONV_WEIGHT_GRAD, .out = t[0], .in = t[1], .grad = t[2],
                .conv = {{point, point}, 1}};
}

static float *run_in_programs_of(int length, const op *ops, float *maps, const float *start)
{
    device *d = test_device();
    size_t bytes = sizeof(float) * MAPS * MAP_FLOATS;
    d->upload(d, maps, start, bytes);
    for (int first = 0; first < OPS; first += length) {
        device_program *program = d->compile(d, ops + first, length, test_error());
        assert_ok(program);
        d->run(d, program);
        d->discard(d, program);
    }
    float *result = test_alloc(bytes, 1);
    assert_ok(device_read(d, result, maps, bytes, test_error()));
    return result;
}

DEVICE_TEST(a_program_equals_its_ops_run_one_at_a_time, EVERY_DEVICE)
{
    enum { SCRATCH_BYTES = 32 << 20, MAPS_BYTES = sizeof(float) * MAPS * MAP_FLOATS };
    device *d = test_device();
    char *scratch = test_device_memory(SCRATCH_BYTES + MAPS_BYTES);
    float *maps = (float *)(scratch + SCRATCH_BYTES);
    for (int number = 0; number < 4; number++) {
        random_stream random = random_start(4, (uint64_t)number);
        op *ops = test_alloc(OPS, sizeof *ops);
        for (int i = 0; i < OPS; i++) {
            ops[i] = random_op(maps, &random);
            int bytes = (int)d->scratch_bytes(d, &ops[i]);
            assert_true(bytes <= SCRATCH_BYTES);
            if (bytes) ops[i].scratch = (tensor){scratch, 1, 1, 1, bytes, bytes, DTYPE_BYTE, 0};
        }
        const float *start = random_floats((size_t)MAPS * MAP_FLOATS, (uint64_t)number);
        const float *apart = run_in_programs_of(1, ops, maps, start);
        const void *together = run_in_programs_of(OPS, ops, maps, start);
        assert_int_equal(memcmp(together, (const void *)apart, MAPS_BYTES), 0);
    }
}
