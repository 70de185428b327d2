#include "cpu/queue.h"

/* Arithmetic on denormal numbers is up to a hundred times slower, and decaying gradients are full
 * of them. The mode belongs to the thread, which may be the user's, so each task restores it. */
#if defined(__x86_64__)
enum { FLUSH_DENORMALS = 0x8040 };

static uint64_t float_mode(void)
{
    return __builtin_ia32_stmxcsr();
}

static void set_float_mode(uint64_t mode)
{
    __builtin_ia32_ldmxcsr((unsigned)mode);
}
#elif defined(__aarch64__)
enum { FLUSH_DENORMALS = 1 << 24 };

static uint64_t float_mode(void)
{
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

static void set_float_mode(uint64_t mode)
{
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}
#else
#error "the CPU back end is written for x86-64 and 64-bit Arm"
#endif

typedef struct {
    thread_task *task;
    void *context;
} loop;

static void run_flushed(void *context, size_t item, int thread)
{
    const loop *l = context;
    uint64_t mode = float_mode();
    set_float_mode(mode | FLUSH_DENORMALS);
    l->task(l->context, item, thread);
    set_float_mode(mode);
}

void cpu_for(cpu_queue *q, size_t items, thread_task *task, void *context)
{
    if (!q->dry_run) thread_pool_run(q->pool, items, run_flushed, &(loop){task, context});
}

void *cpu_scratch(cpu_queue *q, size_t count, size_t size)
{
    size_t offset = q->scratch_used;
    q->scratch_used += ROUND_UP(count * size, 64);
    return q->dry_run || q->scratch_used == offset ? NULL : q->scratch + offset;
}
