/* The CPU as a device. Its work is done by the time it has been queued. */
#include "cpu/cpu.h"

#include "base/clock.h"
#include "base/host.h"
#include "cpu/kernels.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 256, PAGE = 4 << 10 };

typedef struct {
    device base;
    cpu_queue queue;
} cpu_device;

struct device_program {
    int count;
    op ops[];
};

static void data_grad(cpu_queue *q, const op *o)
{
    op plain = op_without_sums(o), sums = op_sums_of(o);
    cpu_conv_data_grad(q, &plain);
    if (tensor_exists(o->terms)) q->kernels->activate_grad(q, &sums);
}

static void dispatch(cpu_queue *q, const op *o)
{
    if (tensor_exists(o->pooled) && o->kind != OP_CONV) {
        cpu_activate_pooled(q, o);
        return;
    }
    switch (o->kind) {
    case OP_CONV: cpu_conv(q, o); break;
    case OP_CONV_DATA_GRAD: data_grad(q, o); break;
    case OP_CONV_WEIGHT_GRAD: cpu_conv_weight_grad(q, o); break;
    case OP_MOMENTS: q->kernels->moments(q, o); break;
    case OP_ACTIVATE: q->kernels->activate(q, o); break;
    case OP_NORM_SUMS:
    case OP_ACTIVATE_GRAD: q->kernels->activate_grad(q, o); break;
    case OP_POOL: q->kernels->pool(q, o); break;
    case OP_POOL_GRAD: q->kernels->pool_grad(q, o); break;
    case OP_CORRELATE:
    case OP_CORRELATE_FIRST_GRAD:
    case OP_CORRELATE_SECOND_GRAD:
    case OP_CORRELATE_COORDS_GRAD: q->kernels->correlate(q, o); break;
    case OP_CONVERT: (o->layout.panel ? cpu_lay_out_weights : cpu_portable)(q, o); break;
    case OP_COPY: q->kernels->copy(q, o); break;
    case OP_UPDATE: q->kernels->update(q, o); break;
    case OP_SUM_RANKS: op_sum_over_ranks(o, NULL); break;
    case OP_SAMPLE: q->kernels->sample(q, o); break;
    case OP_YOLO:
    case OP_YOLO_LOSS:
    case OP_DECODE:
    case OP_SUPPRESS: cpu_detect(q, o); break;
    default: cpu_portable(q, o);
    }
}

/* Returns the scratch memory that the op takes. */
static size_t run_op(device *d, const op *o, bool dry_run)
{
    cpu_queue q = ((cpu_device *)d)->queue;
    q.dry_run = dry_run;
    q.scratch = o->scratch.data;
    dispatch(&q, o);
    return q.scratch_used;
}

static size_t scratch_bytes(device *d, const op *o)
{
    return run_op(d, o, true);
}

static bool reads_narrow(device *d, const op *conv)
{
    (void)d;
    return conv->in.c <= NARROW_PACK && conv->conv.groups == 1;
}

static bool pools_in_conv(device *d, const op *conv)
{
    (void)d;
    return conv->conv.groups == 1;
}

static weight_layout wanted_layout(device *d, const op *conv)
{
    return cpu_conv_layout(((cpu_device *)d)->queue.kernels, conv);
}

static size_t free_bytes(device *d)
{
    (void)d;
    return host_free_bytes();
}

static void *out_of_memory(size_t bytes, error *err)
{
    error_set(err,
              "out of memory: the CPU cannot get another %zu MiB\n"
              "  fix: raise subdivisions, or lower the batch or the input size",
              (bytes >> 20) + 1);
    err->out_of_memory = true;
    return NULL;
}

static void touch_pages(void *memory, size_t huge_page, int thread)
{
    (void)thread;
    for (size_t at = 0; at < HUGE_PAGE; at += PAGE)
        ((volatile char *)memory)[huge_page * HUGE_PAGE + at] = 0;
}

/* The system grants more than it has and kills the process that touches it, so a large request is
 * checked first, and then taken at once. */
static void *allocate(device *d, size_t bytes, error *err)
{
    size_t alignment = bytes >= HUGE_PAGE ? HUGE_PAGE : ALIGNMENT;
    bool fits = bytes < (64 << 20) || bytes <= free_bytes(d);
    char *block = fits ? calloc(1, alignment + bytes) : NULL;
    if (!block) return out_of_memory(bytes, err);
    char *memory = block + (alignment - (uintptr_t)block % alignment);
    ((void **)memory)[-1] = block;
    host_prefer_huge_pages(memory, bytes);
    cpu_for(&((cpu_device *)d)->queue, bytes / HUGE_PAGE, touch_pages, memory);
    return memory;
}

static void release(device *d, void *memory)
{
    (void)d;
    if (memory) free(((void **)memory)[-1]);
}

static void upload(device *d, void *to, const void *from, size_t bytes)
{
    (void)d;
    if (bytes) memcpy(to, from, bytes);
}

static uint64_t download(device *d, void *to, const void *from, size_t bytes)
{
    upload(d, to, from, bytes);
    return 0;
}

static bool wait_for(device *d, uint64_t ticket, error *err)
{
    (void)d;
    (void)ticket;
    (void)err;
    return true;
}

static device_program *compile(device *d, const op *ops, int count, error *err)
{
    device_program *program = allocate(d, sizeof *program + (size_t)count * sizeof *ops, err);
    if (!program) return NULL;
    program->count = count;
    for (int i = 0; i < count; i++) program->ops[i] = ops[i];
    return program;
}

static void run(device *d, device_program *program)
{
    for (int i = 0; i < program->count; i++) run_op(d, &program->ops[i], false);
}

static void discard(device *d, device_program *program)
{
    release(d, program);
}

static int profile(device *d, device_program *program, kernel_time *times, int capacity)
{
    for (int i = 0; i < program->count; i++) {
        const op *o = &program->ops[i];
        double start = clock_seconds();
        run_op(d, o, false);
        if (i < capacity) times[i] = (kernel_time){i, op_name(o->kind), clock_seconds() - start};
    }
    return MIN(program->count, capacity);
}

static void close_device(device *d)
{
    thread_pool_close(((cpu_device *)d)->queue.pool);
    free(d);
}

const cpu_kernels *cpu_usable_kernels(int index)
{
#ifdef __x86_64__
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    bool avx512 = avx2 && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq");
    if (avx512 && index-- == 0) return &cpu_avx512_kernels;
    if (avx2 && index-- == 0) return &cpu_avx2_kernels;
#endif
    return index == 0 ? &cpu_baseline_kernels : NULL;
}

device *cpu_open_with(const cpu_kernels *kernels, int threads, error *err)
{
    thread_pool *pool = thread_pool_open(threads, err);
    if (!pool) return NULL;
    cpu_device *cpu = malloc(sizeof *cpu);
    if (!cpu) {
        thread_pool_close(pool);
        return out_of_memory(sizeof *cpu, err);
    }
    thread_pool_keep_awake(pool);
    threads = thread_pool_size(pool);
    cpu->queue = (cpu_queue){kernels, pool, threads, .cache_bytes = host_cache_bytes()};
    cpu->base = (device){
        .train_type = DTYPE_F32,
        .infer_type = DTYPE_F32,
        .close = close_device,
        .alloc = allocate,
        .release = release,
        .free_bytes = free_bytes,
        .upload = upload,
        .download = download,
        .wait = wait_for,
        .scratch_bytes = scratch_bytes,
        .reads_narrow = reads_narrow,
        .pools_in_conv = pools_in_conv,
        .wanted_layout = wanted_layout,
        .compile = compile,
        .run = run,
        .discard = discard,
        .profile = profile,
    };
    (void)snprintf(cpu->base.name, sizeof cpu->base.name, "CPU (%s, %d thread%s)", kernels->name,
                   threads, threads == 1 ? "" : "s");
    return &cpu->base;
}

device *cpu_open(int threads, error *err)
{
    return cpu_open_with(cpu_usable_kernels(0), threads, err);
}
