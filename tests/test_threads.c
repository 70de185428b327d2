#include "test.h"

#include "base/host.h"
#include "base/threads.h"

#include <limits.h>
#include <sched.h>
#include <stdatomic.h>
#include <unistd.h>

enum { MAX_ITEMS = 67, MAX_THREADS = 9 };

/* The counts are not atomic: each item and each thread's slot has one user at a time. */
typedef struct {
    int of_item[MAX_ITEMS], of_thread[MAX_THREADS];
} visits;

static void visit(void *context, size_t item, int thread)
{
    visits *v = context;
    v->of_item[item]++;
    v->of_thread[thread]++;
}

TEST(runs_every_item_once)
{
    for (int threads = 1; threads <= MAX_THREADS; threads += 2) {
        thread_pool *pool = thread_pool_open(threads, test_error());
        assert_ok(pool);
        assert_int_equal(thread_pool_size(pool), threads);
        for (int round = 0; round < 1000; round++) {
            int items = round % (MAX_ITEMS + 1), total = 0;
            visits v = {0};
            if (round == 500) thread_pool_keep_awake(pool);
            thread_pool_run(pool, (size_t)items, visit, &v);
            for (int i = 0; i < MAX_ITEMS; i++) assert_int_equal(v.of_item[i], i < items);
            for (int i = 0; i < threads; i++) total += v.of_thread[i];
            assert_int_equal(total, items);
        }
        thread_pool_close(pool);
    }
}

/* Returns only if every thread is inside at once. */
static void meet(void *context, size_t item, int thread)
{
    (void)item;
    (void)thread;
    atomic_int *awaited = context;
    atomic_fetch_sub(awaited, 1);
    while (atomic_load(awaited) > 0) sched_yield();
}

TEST(wakes_sleeping_threads)
{
    thread_pool *pool = thread_pool_open(4, test_error());
    assert_ok(pool);
    for (int round = 0; round < 4; round++) {
        usleep(2000);
        atomic_int awaited = 4;
        thread_pool_run(pool, 4, meet, &awaited);
        assert_int_equal(atomic_load(&awaited), 0);
    }
    thread_pool_close(pool);
}

TEST(follows_the_affinity_mask)
{
    cpu_set_t all, one;
    assert_int_equal(sched_getaffinity(0, sizeof all, &all), 0);
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    thread_pool *pool = thread_pool_open(0, test_error());
    assert_int_equal(sched_setaffinity(0, sizeof all, &all), 0);
    assert_ok(pool);
    assert_int_equal(thread_pool_size(pool), 1);
    thread_pool_close(pool);
}

static int quota_given(const char *membership)
{
    return host_cpu_quota(test_write("cgroup", membership), test_path("mount"));
}

TEST(takes_the_least_quota_of_the_groups_above)
{
    test_write("mount/slice/job/cpu.max", "max 100000\n");
    assert_int_equal(quota_given("0::/slice/job\n"), INT_MAX);
    test_write("mount/cpu.max", "800000 100000\n");
    assert_int_equal(quota_given("0::/not/mounted\n"), 8);
    test_write("mount/slice/cpu.max", "250000 100000\n");
    assert_int_equal(quota_given("0::/slice/job\n"), 3);
    assert_int_equal(quota_given("0::/\n"), 8);
    assert_int_equal(quota_given("nonsense"), INT_MAX);
}

TEST(reads_the_quota_of_first_version_groups)
{
    const char *membership = "3:cpuset:/other\n2:cpu,cpuacct:/docker/1f\n";
    test_write("mount/cpu/cpu.cfs_period_us", "100000\n");
    test_write("mount/cpu/cpu.cfs_quota_us", "-1\n");
    assert_int_equal(quota_given(membership), INT_MAX);
    test_write("mount/cpu/cpu.cfs_quota_us", "50000\n");
    assert_int_equal(quota_given(membership), 1);
    assert_int_equal(quota_given("3:cpuset:/\n"), INT_MAX);
}

static size_t room_given(const char *membership)
{
    return host_memory_quota(test_write("cgroup", membership), test_path("mount"));
}

TEST(finds_the_memory_that_a_job_has_left)
{
    test_write("mount/slurm/job/step/memory.max", "max\n");
    assert_int_equal(room_given("0::/slurm/job/step\n"), SIZE_MAX);
    test_write("mount/slurm/job/memory.max", "8000\n");
    test_write("mount/slurm/job/memory.stat", "anon_thp 7\nanon 3000\nfile 4000\n");
    assert_int_equal(room_given("0::/slurm/job/step\n"), 5000);

    const char *first_version = "4:memory:/docker/1f\n0::/\n";
    test_write("mount/memory/memory.limit_in_bytes", "9223372036854771712\n");
    assert_int_equal(room_given(first_version), SIZE_MAX);
    test_write("mount/memory/memory.limit_in_bytes", "900\n");
    test_write("mount/memory/memory.stat", "rss 1\ntotal_cache 500\ntotal_rss 200\n");
    assert_int_equal(room_given(first_version), 700);
}
