/* darknet export: ONNX Runtime must give what we give. tests/check_onnx.py runs the models. */
#include "support/network.h"
#include "support/npy.h"
#include "support/python.h"
#include "support/random_cfg.h"

#include "base/file.h"
#include "base/random.h"
#include "tasks/forward.h"

#include <glob.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_MODELS = 100 };

/* Python starts once for all of a test's models. */
typedef struct {
    const char *words[MOST_MODELS + 3];
    int count;
} model_list;

typedef struct {
    const char *name, *cfg;
    const char *weights; /* NULL for random ones */
    floats images;       /* none for two random ones */
    bool every_layer;
} export_case;

static void store(const export_case *c, const char *port, const float *values, size_t count)
{
    test_write_bytes(test_format("%s/%s.f32", c->name, port), values, count * sizeof *values);
}

typedef struct {
    float *boxes, *scores;
    int classes;
    size_t count;
} slot_list;

static void keep_slot(void *context, const candidate *found)
{
    slot_list *s = context;
    memcpy(s->boxes + 4 * s->count, &found->bounds, sizeof found->bounds);
    memcpy(s->scores + s->classes * s->count++, found->scores, s->classes * sizeof(float));
}

static void store_boxes(const export_case *c, net *n, int batch)
{
    forward *f = forward_open(n, DTYPE_F32, batch, test_error());
    assert_ok(f);
    memcpy(forward_input(f, 0).data, c->images.values, c->images.count * sizeof(float));
    assert_ok(forward_run(f, test_error()));
    decode_request all = {-INFINITY, 0, 0, 1, 1};
    size_t slots = (size_t)batch * forward_find(f, 0, all, NULL, NULL);
    int classes = n->detector.classes;
    slot_list s = {test_alloc(slots, sizeof(box)), test_alloc(slots * classes, sizeof(float)),
                   .classes = classes};
    for (int i = 0; i < batch; i++) forward_find(f, i, all, keep_slot, &s);
    forward_close(f);
    store(c, "boxes", s.boxes, 4 * slots);
    store(c, "scores", s.scores, classes * slots);
}

/* Returns the list for --layers. */
static const char *store_layers(const export_case *c, net *n, int batch)
{
    static const char *const ports[] = {[TASK_NONE] = "output",
                                        [TASK_DETECT] = "last_head",
                                        [TASK_CLASSIFY] = "probabilities",
                                        [TASK_FLOW] = "flow"};
    int *taps = test_alloc((size_t)n->layer_count + 1, sizeof *taps), count = 1;
    taps[0] = n->head_count ? n->heads[n->head_count - 1].layer : n->layer_count - 1;
    for (int i = 0; c->every_layer && i < n->layer_count; i++)
        if (tensor_exists(n->layers[i].shape)) taps[count++] = i;
    plan_request request = {.type = DTYPE_F32,
                            .width = n->settings.width,
                            .height = n->settings.height,
                            .batch = batch,
                            .planar_input = true,
                            .taps = taps,
                            .tap_count = count};
    plan *p = network_plan(n, &request);
    memcpy(plan_feed(p, plan_get_ports(p)->input), c->images.values,
           c->images.count * sizeof(float));
    network_run(p);
    const char *list = NULL;
    for (int i = 0; i < count; i++) {
        floats tap = network_tap(p, i, batch);
        store(c, i ? test_format("layer_%d", taps[i]) : ports[net_task(n)], tap.values, tap.count);
        if (i) list = test_format("%s%s%d", list ? list : "--layers=", list ? "," : "", taps[i]);
    }
    return list;
}

static floats random_images(size_t count)
{
    float *values = test_alloc(count, sizeof *values);
    for (size_t i = 0; i < count; i++) values[i] = random_unit_at(1, i);
    return (floats){values, count};
}

static void add_model(model_list *list, export_case c)
{
    net *n = network_load(test_device(), c.cfg, c.weights);
    size_t each = (size_t)n->settings.width * n->settings.height * n->settings.channels;
    if (!c.images.count) c.images = random_images(2 * each);
    store(&c, "images", c.images.values, c.images.count);
    const char *folder = test_path(c.name);
    if (!c.weights)
        assert_ok(net_save(n, c.weights = test_format("%s/net.weights", folder), test_error()));
    int batch = (int)(c.images.count / each);
    if (net_task(n) == TASK_DETECT) store_boxes(&c, n, batch);
    program_result r = DARKNET("export", c.cfg, c.weights, "--out",
                               test_format("%s/model.onnx", folder), store_layers(&c, n, batch));
    if (r.status != 0) test_fail("%s: %s", c.name, r.err);
    assert_in_range(list->count, 0, MOST_MODELS - 1);
    list->words[2 + list->count++] = folder;
}

static void check_models(model_list *list)
{
    assert_true(list->count > 0);
    list->words[0] = "python3";
    list->words[1] = "tests/check_onnx.py";
    test_case_note("%s", python_run(list->words, false));
}

static void add_sections(model_list *list, const char *input, const char *sections)
{
    const char *name = test_format("%d", list->count);
    const char *cfg =
        test_write(test_format("%s/net.cfg", name), test_format("[net]\n%s%s", input, sections));
    add_model(list, (export_case){name, cfg, .every_layer = true});
}

#define CONV(filters) "[conv]\nfilters=" #filters "\nsize=3\npad=1\nactivation=linear\n"
#define SPREAD(scale) CONV(6) "[affine]\nscale=" #scale "\n"

/* Each follows an input of 12 x 8 x 3. */
static const char *const layer_cases[] = {
    SPREAD(3) "[softpool]\nsize=2\nstride=2\n[softpool]\nsize=5\nstride=1\n",
    SPREAD(1e30) "[softpool]\nsize=3\nstride=2\n",
    SPREAD(300) "[activation]\nactivation=mish\n[softpool]\nsize=2\nstride=1\n",
    CONV(5) CONV(5) "[correlation]\nlayers=0,1\nmax_displacement=2\nactivation=leaky\n"
                    "[correlation]\nlayers=0,1\nstride1=2\nstride2=2\nkernel_size=3\n",
    CONV(5) CONV(5) SPREAD(5) "[correlation]\nmode=lookup\nlayers=0,1\ncoords=3\nlevels=4\n"
                              "[correlation]\nmode=lookup\nlayers=1,0\ncoords=3\nlevels=2\n"
                              "coords_mode=absolute\nradius=1\n"
                              "[correlation]\nmode=lookup\nlayers=1,0\nradius=2\n",
    "[conv]\nfilters=4\nsize=3\ninstance_normalize=1\nactivation=relu\n[batchnorm]\n",
    "[conv]\nfilters=32\nsize=1\nbinary=1\n[conv]\nfilters=4\nsize=3\npad=1\nxnor=1\n",
    "[upsample]\nstride=3\nmode=bilinear\n[upsample]\nstride=-5\nscale=2\n"
    "[upsample]\nstride=2\nmode=bilinear_corners\nscale=3\n",
    "[crop]\ncrop_width=7\ncrop_height=6\n[normalization]\nsize=3\nalpha=0.5\n",
    "[local]\nfilters=3\nsize=3\nstride=2\npad=1\n[reorg3d]\nstride=2\n[avgpool]\n[cost]\n",
    CONV(6) "[maxpool]\nmaxpool_depth=1\nout_channels=2\n[implicit]\nfilters=4\n",
    CONV(4) "[maxpool]\nsize=2\nstride=2\n" CONV(7) "[shortcut]\nfrom=0\n",
    "[connected]\noutput=48\nactivation=linear\n[detection]\nside=2\nnum=2\nclasses=2\nsqrt=1\n",
    "[connected]\noutput=48\n[detection]\nside=2\nnum=2\nclasses=2\nsoftmax=1\n",
    CONV(16) "coordconv=1\ncbn=1\n[reorg3d]\nstride=2\nreverse=1\n[shortcut]\nfrom=0\nalpha=3\n"
             "[maxpool]\nsize=3\nmaxpool_zero_nonmax=1\n",
    CONV(12) "[softmax]\ngroups=3\ntemperature=2\n",
    CONV(14) "[yolo]\nclasses=2\nnum=2\nanchors=3,4,5,2\nscale_x_y=1.2\n[route]\nlayers=0\n"
             "[maxpool]\nstride=2\n[activation]\nactivation=logistic\n"
             "[yolo]\nclasses=2\nnum=2\nanchors=3,4,5,2\nnew_coords=1\nscale_x_y=2\n",
    CONV(22) "[gaussian_yolo]\nclasses=2\nnum=2\nanchors=3,4,5,2\nyolo_point=right_bottom\n",
    CONV(16) "[region]\nclasses=3\nnum=2\nanchors=3,4,5,2\nsoftmax=1\n",
};

DEVICE_TEST(every_kind_of_op_and_activation, CPU_ONLY)
{
    static const char input[] = "width=12\nheight=8\nchannels=3\n";
    model_list list = {0};
    for (int i = 0; i < COUNT_OF(layer_cases); i++) add_sections(&list, input, layer_cases[i]);
    const char *activations = SPREAD(5);
    for (const char *const *name = layer_activations; *name; name++)
        activations =
            test_format("%s[route]\nlayers=1\n[activation]\nactivation=%s\n", activations, *name);
    add_sections(&list, input, activations);
    const char *tree = test_write("classes.tree", "a -1\nb -1\nc 0\nd 0\ne 0\nf 3\ng 5\nh 5\n");
    add_sections(&list, input, test_format("[connected]\noutput=8\n[softmax]\ntree=%s\n", tree));
    add_sections(&list, "width=6\nheight=5\nchannels=10\ndepth=5\n",
                 "[softpool]\nsize=3\nstride=2\n");
    check_models(&list);
}

DEVICE_TEST(tangled_networks, CPU_ONLY)
{
    model_list list = {0};
    for (int seed = 0; seed < 16; seed++)
        add_model(&list, (export_case){test_format("%d", seed), random_cfg_write(seed, false).path,
                                       .every_layer = seed % 2});
    check_models(&list);
}

DEVICE_TEST(golden_cases, CPU_ONLY)
{
    model_list list = {0};
    glob_t found;
    assert_int_equal(
        glob(test_format("%s/*/net.cfg", test_shared("compat/golden")), 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *folder = dirname(test_format("%s", found.gl_pathv[i]));
        add_model(&list, (export_case){strrchr(folder, '/') + 1, found.gl_pathv[i],
                                       test_format("%s/net.weights", folder),
                                       npy_read(test_format("%s/input.npy", folder)).data, true});
    }
    globfree(&found);
    check_models(&list);
}

/* One photo, or two as the frames of a flow network. */
static floats photos(const char *cfg, const char *first, const char *second)
{
    const net_settings *s = &network_open(cfg)->settings;
    planar_image fitted = {s->width, s->height, .c = 3};
    size_t each = planar_values(fitted), frames = second ? 2 : 1;
    float *values = test_alloc(frames * each, sizeof *values);
    for (size_t i = 0; i < frames; i++) {
        planar_image whole;
        assert_ok(planar_read(&whole, test_shared(i ? second : first), 3, test_error()));
        fitted.data = values + i * each;
        planar_fit(fitted, whole, false);
        free(whole.data);
    }
    return (floats){values, frames * each};
}

DEVICE_TEST(real_models, CPU_ONLY)
{
    static const char *const models[] = {"yolo-fastest-1.1/yolo-fastest-1.1",
                                         "yoloface-500k-v2/yoloface-500k-v2", "tiny-darknet/tiny"};
    model_list list = {0};
    for (int i = 0; i < COUNT_OF(models); i++) {
        const char *cfg = test_shared(test_format("real/models/%s.cfg", models[i]));
        add_model(&list,
                  (export_case){strchr(models[i], '/') + 1, cfg,
                                test_shared(test_format("real/models/%s.weights", models[i])),
                                .images = photos(cfg, "real/images/dog.jpg", NULL)});
    }
    const char *text = test_read("cfg/raft-small.cfg", NULL);
    const char *raft = test_write(
        "raft.cfg", test_format("[net]\nwidth=136\nheight=128\n%s", strstr(text, "channels=6")));
    add_model(&list, (export_case){"raft", raft, test_shared("real/flow/raft-small.safetensors"),
                                   .images = photos(raft, "real/flow/crop/frame1.png",
                                                    "real/flow/crop/frame2.png")});
    check_models(&list);
}

TEST(a_slip_of_the_hand_loses_nothing)
{
    const char *cfg = "tests/samples/tiny.cfg", *weights = "tests/samples/tiny_last.weights";
    const char *precious = test_write("best.weights", "precious");
    program_result r = DARKNET("export", cfg, weights, "--out", precious);
    assert_int_equal(r.status, 1);
    assert_contains(r.err, "end it in .onnx");
    assert_string_equal(test_read(precious, NULL), "precious");
    r = DARKNET("export", cfg, weights, "--out", test_path("m.onnx"), "--layers", "0,99");
    assert_contains(r.err, "'99' is no layer");
    assert_false(file_exists(test_path("m.onnx")));
}

TEST(a_network_past_the_size_of_a_file_is_refused_before_its_weights_are_read)
{
    const char *cfg = test_write(
        "n.cfg", "[net]\nwidth=100\nheight=100\nchannels=3\n[connected]\noutput=20000\n");
    program_result r = DARKNET("export", cfg, "none.weights", "--out", test_path("m.onnx"));
    assert_int_equal(r.status, 1);
    assert_contains(r.err, "n.cfg: would take 2288 MiB");
}

DEVICE_TEST(what_has_no_onnx_form_is_refused_by_name, CPU_ONLY)
{
    const char *cfg = test_write(
        "n.cfg",
        test_format("[net]\nwidth=2\nheight=2\nchannels=7\n[region]\nclasses=2\nnum=1\ntree=%s\n",
                    test_write("n.tree", "a -1\nb 0\n")));
    assert_ok(
        net_save(network_load(test_device(), cfg, NULL), test_path("n.weights"), test_error()));
    program_result r = DARKNET("export", cfg, test_path("n.weights"), "--out", test_path("m.onnx"));
    assert_int_equal(r.status, 1);
    assert_contains(r.err, "n.cfg:5: [region] cannot be exported, as its tree=");
}
