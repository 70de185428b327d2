#include "network.h"

#include "base/random.h"

#include <math.h>
#include <string.h>

static void close_net(void *n)
{
    net_close(n);
}

static void close_plan(void *p)
{
    plan_close(p);
}

net *network_open(const char *cfg_path)
{
    net *n = net_open(cfg_path, test_error());
    assert_ok(n);
    test_defer(close_net, n);
    return n;
}

/* Fresh biases of 0 and scales of 1 would hide a mix-up of rows. */
static void vary_rows(net *n)
{
    device *d = n->device;
    size_t bytes = n->params.floats * sizeof(float);
    float *values = test_alloc(bytes, 1);
    assert_ok(device_read(d, values, n->homes[HOME_VALUES], bytes, test_error()));
    random_stream random = random_start(0, 0);
    for (const param *p = n->params.items; p < n->params.items + n->params.count; p++) {
        int rows = p->kind == PARAM_KERNEL ? 0 : p->kind == PARAM_NORM ? NORM_AGE : p->shape.w;
        for (int row = 0; row < rows; row++)
            for (int c = 0; c < p->shape.c; c++)
                values[p->offset + (size_t)row * p->shape.stride + c] +=
                    random_between(&random, -0.4f, 0.4f);
    }
    d->upload(d, n->homes[HOME_VALUES], values, bytes);
    n->version++;
}

net *network_load(device *d, const char *cfg_path, const char *weights_path)
{
    net *n = network_open(cfg_path);
    assert_ok(net_load(n, d, weights_path, WEIGHTS_COMPLETE, 1, test_error()));
    if (!weights_path) vary_rows(n);
    return n;
}

plan_request network_request(const net *n, dtype type, bool training)
{
    const net_settings *s = &n->settings;
    return (plan_request){.training = training,
                          .type = type,
                          .width = s->width,
                          .height = s->height,
                          .batch = s->batch,
                          .subdivisions = training ? s->subdivisions : 1,
                          .planar_input = true};
}

plan *network_plan(net *n, const plan_request *request)
{
    plan *p = plan_open(n, request, test_error());
    assert_ok(p);
    test_defer(close_plan, p);
    return p;
}

void network_feed_randomly(plan *p, const plan_request *request)
{
    const plan_ports *ports = plan_get_ports(p);
    float *pixels = plan_feed(p, ports->input);
    for (int i = 0; i < request->batch * ports->input.w; i++) pixels[i] = random_unit_at(1, i);
    if (!request->training) return;
    float *truth = plan_feed(p, ports->truth);
    for (int i = 0; i < request->batch; i++)
        truth[i * ports->truth.stride + i % ports->truth.c] = 1;
}

void network_run(plan *p)
{
    assert_ok(plan_submit(p, test_error()) && plan_collect(p, test_error()));
}

double network_step(plan *p, int step, float rate)
{
    plan_set_step(p, step, rate, 1);
    network_run(p);
    return plan_loss(p);
}

floats network_tap(const plan *p, int tap, int batch)
{
    tensor result = plan_get_ports(p)->taps[tap];
    size_t count = (size_t)batch * result.w;
    float *copy = test_alloc(count, sizeof *copy);
    return (floats){memcpy(copy, plan_result(p, result), count * sizeof *copy), count};
}

floats network_weights(const net *n)
{
    size_t size;
    const char *file = net_serialize(n, test_arena(), &size, test_error());
    assert_ok(file);
    return (floats){(const float *)(file + WEIGHTS_HEADER_BYTES),
                    (size - WEIGHTS_HEADER_BYTES) / sizeof(float)};
}

static double larger(double largest, double next)
{
    return next > largest || isnan(next) ? next : largest;
}

double floats_largest(floats a)
{
    double largest = 0;
    for (size_t i = 0; i < a.count; i++) largest = larger(largest, fabsf(a.values[i]));
    return largest;
}

double floats_largest_difference(floats a, floats b)
{
    assert_int_equal(a.count, b.count);
    double largest = 0;
    for (size_t i = 0; i < a.count; i++)
        largest = larger(largest, fabsf(a.values[i] - b.values[i]));
    return largest;
}

double floats_distance(floats a, floats b)
{
    assert_int_equal(a.count, b.count);
    double squares = 0;
    for (size_t i = 0; i < a.count; i++) squares += pow(a.values[i] - b.values[i], 2);
    return sqrt(squares);
}
