/* What the CPU back end promises beyond the ops: the caller's floating-point mode is left alone,
 * and a lack of memory is an error. */
#include "test.h"

#include "cpu/kernels.h"

#include <float.h>

static void halve_smallest_normal(void *context, size_t item, int thread)
{
    (void)thread;
    volatile float smallest = FLT_MIN;
    ((float *)context)[item] = smallest / 2;
}

TEST(flushes_denormals_in_tasks_alone)
{
    float halves[17];
    cpu_queue q = {.pool = thread_pool_open(3, test_error()), .threads = 3};
    assert_ok(q.pool);
    cpu_for(&q, 16, halve_smallest_normal, halves);
    thread_pool_close(q.pool);
    halve_smallest_normal(halves, 16, 0);
    for (int i = 0; i < 16; i++) assert_int_equal(float_to_bits(halves[i]), 0);
    assert_int_not_equal(float_to_bits(halves[16]), 0);
}

DEVICE_TEST(survives_a_request_beyond_memory, CPU_ONLY)
{
    device *d = test_device();
    assert_null(d->alloc(d, SIZE_MAX / 4, test_error()));
    assert_true(test_error()->out_of_memory);
    assert_contains(test_error()->message, "fix:");

    unsigned char *memory = d->alloc(d, 1000, test_error());
    assert_non_null(memory);
    assert_int_equal((uintptr_t)memory % 256, 0);
    assert_memory_equal(memory, test_alloc(1000, 1), 1000);
    d->release(d, memory);
}
