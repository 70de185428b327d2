#include "cli/bench_layers.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { RUNS = 5, MAX_KERNELS_PER_OP = 32 };

static int compare_doubles(const void *first, const void *second)
{
    double a = *(const double *)first, b = *(const double *)second;
    return (a > b) - (a < b);
}

double bench_median(double *values, int count)
{
    qsort(values, (size_t)count, sizeof *values, compare_doubles);
    return values[count / 2];
}

/* The median of several runs, for each kernel. */
static kernel_time *time_kernels(int *count, arena *a, device *d, plan_contents contents,
                                 error *err)
{
    int capacity = contents.op_count * MAX_KERNELS_PER_OP;
    kernel_time *times = ARENA_NEW(a, kernel_time, capacity, err);
    double *seconds = ARENA_NEW(a, double, (size_t)capacity *RUNS, err);
    if (!times || !seconds) return NULL;
    for (int run = 0; run < RUNS; run++) {
        *count = d->profile(d, contents.program, times, capacity);
        for (int i = 0; i < *count; i++) seconds[(size_t)i * RUNS + run] = times[i].seconds;
    }
    for (int i = 0; i < *count; i++)
        times[i].seconds = bench_median(seconds + (size_t)i * RUNS, RUNS);
    return d->wait(d, DEVICE_ALL_WORK, err) ? times : NULL;
}

static json_t *describe_window(tensor in, int out_channels, window w, int groups)
{
    char grouping[24] = "";
    if (groups > 1) snprintf(grouping, sizeof grouping, " g%d", groups);
    return json_sprintf("%dx%d %d>%d %dx%d/%d%s", in.w, in.h, in.c, out_channels, w.x.size,
                        w.y.size, w.x.stride, grouping);
}

/* An op and its gradients get the same words: those of the forward pass. */
static json_t *describe_shape(const op *o)
{
    const conv_settings *conv = &o->conv;
    switch (o->kind) {
    case OP_CONV: return describe_window(o->in, o->weights.c, conv->window, conv->groups);
    case OP_CONV_DATA_GRAD: return describe_window(o->out, o->grad.c, conv->window, conv->groups);
    case OP_CONV_WEIGHT_GRAD: return describe_window(o->in, o->grad.c, conv->window, conv->groups);
    case OP_POOL: return describe_window(o->in, o->in.c, o->pool.window, 1);
    case OP_POOL_GRAD: return describe_window(o->out, o->out.c, o->pool.window, 1);
    default: break;
    }
    tensor t = tensor_exists(o->in) ? o->in : tensor_exists(o->out) ? o->out : o->grad;
    return t.type == DTYPE_BYTE || o->kind == OP_UPDATE ? json_string("")
                                                        : json_sprintf("%dx%d %d", t.w, t.h, t.c);
}

static double number_of(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static const char *text_of(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static bool add_to(json_t *object, const char *key, double amount)
{
    return json_object_set_new(object, key, json_real(number_of(object, key) + amount)) == 0;
}

static bool add_to_kind(json_t *kinds, const json_t *row)
{
    const char *name = text_of(row, "kind");
    if (!json_object_get(kinds, name)) json_object_set_new(kinds, name, json_object());
    json_t *kind = json_object_get(kinds, name);
    return add_to(kind, "us", number_of(row, "us")) &&
           add_to(kind, "floor_us", number_of(row, "floor_us"));
}

/* `times` starts at the op's kernels, and is moved past them. A floor of 0 is unknown. */
static json_t *describe_op(const op *o, const kernel_time **times, const kernel_time *end,
                           device_rates rates)
{
    json_t *kernels = json_array();
    double total = 0;
    for (int index = (*times)->op; *times < end && (*times)->op == index; ++*times) {
        double us = 1e6 * (*times)->seconds;
        json_array_append_new(kernels, json_pack("{ss sf}", "name", (*times)->kernel, "us", us));
        total += us;
    }
    op_cost cost = op_estimate(o);
    double least = rates.bytes > 0 ? fmax(cost.bytes / rates.bytes, cost.flops / rates.flops) : 0;
    return json_pack("{si ss so sf sf so}", "layer", o->layer, "kind", op_name(o->kind), "shape",
                     describe_shape(o), "us", total, "floor_us", 1e6 * least, "kernels", kernels);
}

json_t *bench_layers_measure(plan *p, device *d, dtype type, error *err)
{
    arena memory = {0};
    plan_contents contents = plan_describe(p);
    device_rates rates = d->rates ? d->rates(d, type) : (device_rates){0};
    int count = 0;
    const kernel_time *times = time_kernels(&count, &memory, d, contents, err);
    json_t *layers = times ? json_pack("{sf sf s[] s{}}", "tb_per_s", rates.bytes / 1e12,
                                       "tflop_per_s", rates.flops / 1e12, "ops", "kinds")
                           : NULL;
    bool whole = layers != NULL;
    for (const kernel_time *next = times; whole && next < times + count;) {
        json_t *row = describe_op(&contents.ops[next->op], &next, times + count, rates);
        whole = json_array_append_new(json_object_get(layers, "ops"), row) == 0 &&
                add_to_kind(json_object_get(layers, "kinds"), row);
    }
    if (times && !whole) error_set(err, "out of memory");
    arena_free(&memory);
    if (whole) return layers;
    json_decref(layers);
    return NULL;
}

static void print_times(double us, double floor_us)
{
    printf(" %9.1f", us);
    if (floor_us > 0)
        printf(" %9.1f %8.1f", floor_us, us - floor_us);
    else
        printf(" %9s %8s", "", "");
}

static void print_op(const json_t *row)
{
    if (number_of(row, "layer") >= 0)
        printf("%5.0f", number_of(row, "layer"));
    else
        printf("%5s", "");
    printf("  %-16s %-24s", text_of(row, "kind"), text_of(row, "shape"));
    print_times(number_of(row, "us"), number_of(row, "floor_us"));
    const json_t *kernels = json_object_get(row, "kernels");
    for (size_t i = 0; i < json_array_size(kernels); i++) {
        const json_t *kernel = json_array_get(kernels, i);
        printf("%s%s", i ? ", " : "  ", text_of(kernel, "name"));
        if (json_array_size(kernels) > 1) printf(" %.1f", number_of(kernel, "us"));
    }
    putchar('\n');
}

void bench_layers_print(const json_t *layers)
{
    printf("%5s  %-16s %-24s %9s %9s %8s  %s\n", "layer", "op", "input", "us", "floor", "over",
           "kernels");
    const json_t *ops = json_object_get(layers, "ops");
    for (size_t i = 0; i < json_array_size(ops); i++) print_op(json_array_get(ops, i));

    putchar('\n');
    double total = 0, total_floor = 0;
    const char *name = NULL;
    json_t *kind = NULL;
    json_object_foreach(json_object_get(layers, "kinds"), name, kind)
    {
        printf("%5s  %-41s", "all", name);
        print_times(number_of(kind, "us"), number_of(kind, "floor_us"));
        putchar('\n');
        total += number_of(kind, "us");
        total_floor += number_of(kind, "floor_us");
    }
    printf("%5s  %-41s", "all", "ops, one after another");
    print_times(total, total_floor);
    if (total_floor > 0)
        printf("  floors are at %.2f TB/s and %.0f TFLOP/s", number_of(layers, "tb_per_s"),
               number_of(layers, "tflop_per_s"));
    printf("\n\n");
}
