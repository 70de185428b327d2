/* What must hold of any network, on random ones. `--case N --verbose` prints that case's cfg. */
#include "support/network.h"
#include "support/random_cfg.h"
#include "support/storage.h"

#include "base/random.h"
#include "cpu/cpu.h"
#include "graph/passes.h"
#include "net/build.h"
#include "tasks/detect.h"

enum { STEPS = 2 };
#define RATE 0.002f
/* For fp32 sums in another order, through some twenty layers. */
#define REORDERING 1e-4
/* A few roundings of a loss near 1, divided by a step of 2^-10. */
#define SLOPE_NOISE 2e-4

typedef struct {
    device *device;
    dtype type;
    bool unfused;
    int max_groups_per_pass;
    bool fused_as_for_gpu;
} variant;

typedef struct {
    floats logits, start, weights;
} behaviour;

static void for_random_cfgs(bool plain, void (*check)(const random_cfg *cfg))
{
    int count = test_device()->is_gpu ? 24 : 160;
    for (int seed = 0; seed < count; seed++) {
        if (!test_case(seed)) continue;
        random_cfg cfg = random_cfg_write(seed, plain);
        if (test_get_options()->only_case == seed) test_case_note("\n%s", cfg.text);
        check(&cfg);
    }
}

static plan *fed_plan(net *n, variant v, plan_request request)
{
    request.unfused = v.unfused;
    request.fused_as_for_gpu = v.fused_as_for_gpu;
    request.max_groups_per_pass = v.max_groups_per_pass;
    plan *p = network_plan(n, &request);
    network_feed_randomly(p, &request);
    return p;
}

/* The inference plan is opened first, so it must notice the new weights and workspace. */
static behaviour observe(const random_cfg *cfg, variant v)
{
    net *n = network_load(v.device, cfg->path, NULL);
    plan_request request = network_request(n, v.type, false);
    request.taps = &(int){cfg->layer_count - 2};
    request.tap_count = 1;
    plan *inference = fed_plan(n, v, request);
    network_run(inference);

    behaviour b = {.start = network_weights(n)};
    plan *training = fed_plan(n, v, network_request(n, v.type, true));
    for (int step = 1; step <= STEPS; step++) network_step(training, step, RATE);
    network_run(inference);
    b.logits = network_tap(inference, 0, request.batch);
    b.weights = network_weights(n);
    return b;
}

static void require_alike(const char *what, behaviour a, behaviour b, double tolerance)
{
    double logits = floats_largest_difference(a.logits, b.logits) / floats_largest(b.logits);
    double weights = floats_distance(a.weights, b.weights) / floats_distance(b.start, b.weights);
    bool alike = logits <= tolerance && weights <= tolerance;
    (alike ? test_case_note : test_case_fail)("%s: outputs differ by %.2g and updates by %.2g",
                                              what, logits, weights);
}

static void check_plans_agree(const random_cfg *cfg)
{
    device *d = test_device();
    behaviour simplest = observe(cfg, (variant){d, DTYPE_F32, true, 1, false});
    require_alike("fused", observe(cfg, (variant){d, DTYPE_F32, false, 1, false}), simplest,
                  REORDERING);
    require_alike("in fewer passes", observe(cfg, (variant){d, DTYPE_F32, false, 4, true}),
                  simplest, REORDERING);
}

DEVICE_TEST(fusion_and_passes_change_nothing, EVERY_DEVICE)
{
    for_random_cfgs(false, check_plans_agree);
}

#define NORMALISED(filters)                                                                        \
    "[conv]\nbatch_normalize=1\nfilters=" #filters "\nsize=3\npad=1\nactivation=mish\n"
#define HALVED(kind) "[" #kind "]\nsize=2\nstride=2\n"
#define ROUTE(keys) "[route]\nlayers=" keys "\n"
#define DOUBLED "[upsample]\nstride=2\n"

static int count_ops(const plan *p, op_kind kind)
{
    plan_contents contents = plan_describe(p);
    int count = 0;
    for (int i = 0; i < contents.op_count; i++) count += contents.ops[i].kind == kind;
    return count;
}

/* Gives the layers an input and a head, and checks that all plans of them agree. */
static net *check_body(const char *layers)
{
    const char *text = test_format("[net]\nheight=6\nwidth=8\nchannels=3\nbatch=4\nsubdivisions=2\n"
                                   "%s[connected]\noutput=5\nactivation=linear\n[softmax]\n",
                                   layers);
    random_cfg cfg = {.path = test_write("body.cfg", text)};
    net *n = network_load(test_device(), cfg.path, NULL);
    cfg.layer_count = n->layer_count;
    check_plans_agree(&cfg);
    return n;
}

#define SIBLINGS NORMALISED(8) NORMALISED(16) ROUTE("0") NORMALISED(8)

DEVICE_TEST(convolutions_of_one_tensor_join_if_their_outputs_can, EVERY_DEVICE)
{
    static const struct {
        const char *body;
        bool joins;
    } cases[] = {

        /* One ends a concatenation, as in a CSP block, or starts it. */
        {SIBLINGS NORMALISED(24) ROUTE("-1,1"), true},
        {SIBLINGS NORMALISED(24) ROUTE("1,-1"), true},
        /* They are neighbours in one, either way round, or they are not. */
        {SIBLINGS NORMALISED(24) ROUTE("-1,3,1"), true},
        {SIBLINGS NORMALISED(24) ROUTE("1,3,-1"), true},
        {SIBLINGS NORMALISED(24) ROUTE("1,-1,3"), false},
        /* One is in the middle of a concatenation. */
        {SIBLINGS NORMALISED(24) ROUTE("-1,1,0"), false},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        if (!test_case(i)) continue;
        net *n = check_body(cases[i].body);
        plan_request request = network_request(n, DTYPE_F32, false);
        assert_int_equal(count_ops(fed_plan(n, (variant){0}, request), OP_CONV) + cases[i].joins,
                         count_ops(fed_plan(n, (variant){.unfused = true}, request), OP_CONV));
    }
}

static int count_aside(int later_layers)
{
#define HEAD "[conv]\nfilters=6\nactivation=linear\n[yolo]\nclasses=1\nnum=1\nanchors=2,2\n"
    const char *text = "[net]\nheight=6\nwidth=8\nchannels=3\n" NORMALISED(8) HEAD ROUTE("0");
    for (int i = 0; i < later_layers; i++) text = test_format("%s" NORMALISED(8), text);
    net *n =
        network_load(test_device(), test_write("heads.cfg", test_format("%s" HEAD, text)), NULL);
    plan_request request = network_request(n, DTYPE_F32, false);
    request.fused_as_for_gpu = true;
    request.extend = detect_extend;
    request.context = &(detect_ports){0};
    plan_contents contents = plan_describe(network_plan(n, &request));
    int count = 0;
    for (const op *o = contents.ops; o < contents.ops + contents.op_count; o++) {
        if (o->aside) assert_in_range(o->layer, 1, 2);
        count += o->aside;
    }
    return count;
}

DEVICE_TEST(an_earlier_head_is_set_aside_if_it_is_a_small_part, EVERY_DEVICE)
{
    assert_int_equal(count_aside(4), 2);
    assert_int_equal(count_aside(0), 0);
}

DEVICE_TEST(pools_join_the_batch_norms_before_them, EVERY_DEVICE)
{
    static const char *const bodies[] = {
        /* Alone; with half read at full size; also in a second concatenation. */
        NORMALISED(12) HALVED(softpool),
        NORMALISED(32) ROUTE("-1\ngroups=2\ngroup_id=1") NORMALISED(12) ROUTE("0,-1")
            HALVED(maxpool),
        NORMALISED(8) NORMALISED(16) ROUTE("0,1") HALVED(maxpool) NORMALISED(8)
            DOUBLED ROUTE("-1,1"),
        /* With the whole concatenation, or a run across its parts, read at full size too. */
        NORMALISED(8) NORMALISED(16) ROUTE("0,1") HALVED(softpool) DOUBLED "[shortcut]\nfrom=2\n",
        NORMALISED(16) NORMALISED(16) ROUTE("0,1") ROUTE("2\nfirst=8\ncount=16") NORMALISED(8)
            HALVED(maxpool) ROUTE("2") HALVED(softpool) ROUTE("5,-1"),
    };
    for (int i = 0; i < COUNT_OF(bodies); i++) {
        if (!test_case(i)) continue;
        net *n = check_body(bodies[i]);

        /* What remains of pooling is each upsampling and its gradient. */
        variant fused = {.max_groups_per_pass = 2, .fused_as_for_gpu = true};
        plan *p = fed_plan(n, fused, network_request(n, DTYPE_F32, true));
        assert_int_equal(count_ops(p, OP_POOL_GRAD), strstr(bodies[i], DOUBLED) != NULL);
        assert_int_equal(count_ops(p, OP_POOL), count_ops(p, OP_POOL_GRAD));
    }
}

/* The image then reaches its readers through a view that passes no gradient. */
DEVICE_TEST(an_image_without_gradient_is_the_same_image, EVERY_TYPE)
{
    static const char *const keys[] = {"", "onlyforward=1", "train_only_bn=1"};
    double losses[COUNT_OF(keys)];
    for (int i = 0; i < COUNT_OF(keys); i++) {
        const char *text =
            test_format("[net]\nheight=6\nwidth=8\nchannels=3\nbatch=2\n[empty]\n%s\n"
                        "%s[connected]\noutput=5\n[softmax]\n",
                        keys[i], HALVED(softpool));
        net *n = network_load(test_device(), test_write("n.cfg", text), NULL);
        plan *p = fed_plan(n, (variant){0}, network_request(n, test_type(), true));
        assert_int_equal(plan_describe(p).ops[0].out.stride, PACK);
        losses[i] = network_step(p, 1, RATE);
        assert_near(losses[i], losses[0], 0);
    }
}

static bool reads_wide(device *d, const op *conv)
{
    (void)d;
    (void)conv;
    return false;
}

TEST(a_kernel_shared_with_a_binary_layer_keeps_its_own_values_in_16_bits)
{
    net *n = network_open(test_write("n.cfg", "[net]\nheight=4\nwidth=4\nchannels=8\n"
                                              "[conv]\nfilters=8\nbinary=1\n"
                                              "[conv]\nfilters=8\nshare_index=0\n"));
    graph g = {.memory = test_arena(), .err = test_error(), .type = DTYPE_F16, .images = 1};
    g.image = graph_map(&g, 4, 4, 8);
    assert_ok(net_build_layers((tensor[2]){0}, &(detector_traits){0}, &g, n));
    graph_adapt(&g, &(device){.reads_narrow = reads_wide});

    const op *conversion = &g.setup.items[g.setup.count - 1], *second = &g.pass.items[2];
    assert_int_equal(second->weights.type, DTYPE_F16);
    assert_int_equal(second->weights.id, conversion->out.id);
    assert_int_equal(graph_site(&g, conversion->in)->home, HOME_VALUES);
}

DEVICE_TEST(a_connected_layer_refuses_its_input_on_its_side, CPU_ONLY)
{
    const char *path = test_write("n.cfg", "[net]\nheight=4\nwidth=6\nchannels=3\n[connected]\n");
    net *n = network_load(test_device(), path, NULL);
    plan_request request = network_request(n, DTYPE_F32, false);
    request.width = 4;
    request.height = 6;
    assert_null(plan_open(n, &request, test_error()));
    assert_contains(test_error()->message, "cannot take 4x6");
}

DEVICE_TEST(sibling_convolutions_become_one, EVERY_TYPE)
{
#define GATE(keys) "[route]\nlayers=0\n[convolutional]\nsize=3\npad=1\n" keys "\n"
    static const char cfg[] =
        "[net]\nwidth=9\nheight=7\nchannels=3\nbatch=2\n[convolutional]\nfilters=11\n"
        "[repeat]\ntimes=2\n" GATE("name=a\nfilters=8") GATE("name=b\nfilters=16")
            GATE("name=c\nfilters=8\nactivation=tanh")
                GATE("name=d\nfilters=8\nactivation=relu\nshare_index=a") "[shortcut]\nfrom=a,b,"
                                                                          "c\n[end]\noutputs=all";
#undef GATE
    net *n = network_load(test_device(), test_write("n.cfg", cfg), NULL);
    floats outputs[2];
    for (int unfused = 0; unfused < 2; unfused++) {
        plan_request request = network_request(n, test_type(), false);
        request.unfused = unfused;
        request.taps = &(int){n->layer_count - 1};
        request.tap_count = 1;
        plan *p = network_plan(n, &request);
        assert_int_equal(count_ops(p, OP_CONV), unfused ? 9 : 7);
        network_feed_randomly(p, &request);
        network_run(p);
        outputs[unfused] = network_tap(p, 0, request.batch);
    }
    assert_near(floats_largest_difference(outputs[0], outputs[1]), 0,
                floats_largest(outputs[1]) * (test_type() == DTYPE_F32 ? 1e-6 : 1.0 / 32));
}

/* The weights after one step, whose forward pass is the same either way. */
static floats train_once(const char *path, float rate, bool allow_fusion, int *fused_count)
{
    device *d = test_device();
    net *n = network_load(d, path, NULL);
    bool (*own_answer)(device *, const op *) = d->fuses_norm_grad;
    if (!allow_fusion) d->fuses_norm_grad = NULL;
    plan *p =
        fed_plan(n, (variant){.max_groups_per_pass = 2}, network_request(n, test_type(), true));
    d->fuses_norm_grad = own_answer;
    network_step(p, 1, rate);

    plan_contents contents = plan_describe(p);
    *fused_count = 0;
    for (const op *o = contents.ops; o < contents.ops + contents.op_count; o++)
        *fused_count += o->kind == OP_CONV_WEIGHT_GRAD && tensor_exists(o->stats);
    *fused_count /= contents.passes;
    return network_weights(n);
}

DEVICE_TEST(a_first_layer_takes_its_batch_norms_gradient, TENSOR_CORES)
{
    static const struct {
        const char *body;
        bool fuses;
    } cases[] = {
        {NORMALISED(32) NORMALISED(8), true},
        {NORMALISED(12) NORMALISED(12) "[shortcut]\nfrom=0\n", true},
        {NORMALISED(8) NORMALISED(16) ROUTE("1,0") NORMALISED(8), true},
        {"[conv]\nbatch_normalize=1\nfilters=40\nsize=3\nstride=2\nactivation=swish\n", true},
        /* With weights that are made in the step or shared, and with other statistics. */
        {NORMALISED(16) "binary=1\n", true},
        {NORMALISED(3) NORMALISED(3) "share_index=0\n", true},
        {NORMALISED(16) "cbn=1\n", true},
        {"[conv]\ninstance_normalize=1\nfilters=16\nsize=3\nactivation=mish\n", true},
        /* Pooled; too large a window; with a data gradient, though its input is narrow. */
        {NORMALISED(16) HALVED(maxpool), false},
        {"[conv]\nbatch_normalize=1\nfilters=8\nsize=7\nactivation=leaky\n", false},
        {"[conv]\nfilters=3\nsize=1\nactivation=linear\n" NORMALISED(8), false},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        if (!test_case(i)) continue;
        const char *path = test_write(
            "first.cfg",
            test_format("[net]\nheight=38\nwidth=26\nchannels=3\nbatch=8\nsubdivisions=4\n"
                        "%s[avgpool]\n[connected]\noutput=5\nactivation=linear\n[softmax]\n",
                        cases[i].body));
        int count = 0;
        floats still = train_once(path, 0, false, &count);
        floats apart = train_once(path, 1, false, &count);
        floats joined = train_once(path, 1, true, &count);
        if (i == 0 && count == 0) test_skip("the device has no kernel for it");
        assert_int_equal(count, cases[i].fuses);
        double difference = floats_distance(joined, apart) / floats_distance(still, apart);
        bool alike = difference <= (count ? storage_rounding(test_type()) : 0);
        (alike ? test_case_note : test_case_fail)("updates differ by %.2g", difference);
    }
}

static void close_device(void *resource)
{
    device *d = resource;
    d->close(d);
}

/* The same plan twice must give the same bytes, or something on the GPU is racing. */
static void check_devices_agree(const random_cfg *cfg)
{
    device *cpu = cpu_open(1, test_error());
    assert_ok(cpu);
    test_defer(close_device, cpu);
    variant gpu = {test_device(), test_type(), false, 2, false};
    behaviour first = observe(cfg, gpu);
    require_alike("a second run", observe(cfg, gpu), first, 0);
    require_alike("the CPU", first, observe(cfg, (variant){cpu, DTYPE_F32, true, 1, false}),
                  fmax(REORDERING, 32 * storage_rounding(test_type())));
}

DEVICE_TEST(the_gpu_agrees_with_the_cpu_and_with_itself, EVERY_GPU_TYPE)
{
    for_random_cfgs(true, check_devices_agree);
}

static void check_route(const random_cfg *cfg, const plan *p, int index, int batch)
{
    const random_layer *route = &cfg->layers[index];
    const float *next = network_tap(p, index, batch).values;
    for (int member = 0; member < batch; member++) {
        for (int i = 0; i < route->source_count; i++) {
            floats source = network_tap(p, route->sources[i], batch);
            size_t run = source.count / batch / route->groups;
            const float *part = source.values + (member * route->groups + route->group_id) * run;
            if (floats_largest_difference((floats){next, run}, (floats){part, run}) != 0)
                test_case_fail("route %d lacks layer %d", index, route->sources[i]);
            next += run;
        }
    }
}

static void check_routes(const random_cfg *cfg)
{
    net *n = network_load(test_device(), cfg->path, NULL);
    int layers[RANDOM_CFG_MAX_LAYERS];
    plan_request request = network_request(n, test_type(), false);
    for (int i = 0; i < cfg->layer_count; i++) layers[request.tap_count++] = i;
    request.taps = layers;
    plan *p = fed_plan(n, (variant){0}, request);
    network_run(p);
    for (int i = 0; i < cfg->layer_count; i++) check_route(cfg, p, i, request.batch);
}

DEVICE_TEST(routes_hold_their_sources, CPU_ONLY)
{
    for_random_cfgs(false, check_routes);
}

/* On the CPU, where the parameters are in the host's memory. */
typedef struct {
    net *net;
    plan *plan;
    float *values;
    const float *start, *after; /* a step at rate 1 */
} landscape;

static size_t trained_count(const param *p)
{
    return (p->kind == PARAM_NORM ? NORM_SCALE + 1 : tensor_pixels(p->shape)) * p->shape.c;
}

static size_t trained_place(const param *p, size_t i)
{
    return p->offset + i / p->shape.c * p->shape.stride + i % p->shape.c;
}

static float direction(size_t place)
{
    return random_unit_at(0, place) < 0.5f ? -1 : 1;
}

static double loss_after_moving(const landscape *l, const param *p, float step)
{
    memcpy(l->values, l->start, l->net->params.floats * sizeof(float));
    for (size_t i = 0; i < trained_count(p); i++)
        l->values[trained_place(p, i)] += step * direction(trained_place(p, i));
    l->net->version++;
    return network_step(l->plan, 1, 0);
}

/* A long step meets the curvature and a short one the rounding, so any of several may agree. */
static void check_slope(const landscape *l, const param *p)
{
    static const float steps[] = {0x1p-10f, 0x1p-8f, 0x1p-12f, 0x1p-14f};
    double claimed = 0, length = 0, slope = 0;
    for (size_t i = 0; i < trained_count(p); i++) {
        size_t place = trained_place(p, i);
        float gradient = l->start[place] - l->after[place];
        claimed += gradient * direction(place);
        length = hypot(length, gradient);
    }
    for (int i = 0; i < COUNT_OF(steps); i++) {
        slope = (loss_after_moving(l, p, steps[i]) - loss_after_moving(l, p, -steps[i])) /
                (2 * steps[i]);
        if (fabs(slope - claimed) <= 0.01 * length + SLOPE_NOISE) return;
    }
    test_case_fail("parameter kind %d of layer %d has slope %.5g, not %.5g", p->kind, p->layer,
                   slope, claimed);
}

static const float *snapshot(const net *n)
{
    size_t bytes = n->params.floats * sizeof(float);
    return memcpy(test_alloc(bytes, 1), n->homes[HOME_VALUES], bytes);
}

static void check_gradient(const random_cfg *cfg)
{
    net *n = network_load(test_device(), cfg->path, NULL);
    landscape l = {.net = n, .values = n->homes[HOME_VALUES], .start = snapshot(n)};
    l.plan = fed_plan(n, (variant){.max_groups_per_pass = 2}, network_request(n, DTYPE_F32, true));
    network_step(l.plan, 1, 1);
    l.after = snapshot(n);
    for (int i = 0; i < n->params.count; i++) check_slope(&l, &n->params.items[i]);
}

DEVICE_TEST(updates_follow_the_derivative_of_the_loss, CPU_ONLY)
{
    for_random_cfgs(true, check_gradient);
}
