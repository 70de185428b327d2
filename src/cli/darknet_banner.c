#include "cli/darknet_banner.h"

#include "base/text.h"
#include "cli/command.h"
#include "net/summary.h"

#include <inttypes.h>

typedef struct {
    const net *net;
    int index;
    const net_layer *layer;
    const layer_summary *summary;
} row;

static int whole_key(const row *r, const char *key)
{
    return *(const int *)net_layer_key(r->layer, key);
}

static bool flag_key(const row *r, const char *key)
{
    const bool *value = net_layer_key(r->layer, key);
    return value && *value;
}

static void print_shape(const char *before, tensor t)
{
    fprintf(stderr, "%s%4d x%4d x%4d", before, t.w, t.h, t.c);
}

static void print_shapes(const row *r)
{
    print_shape("", r->summary->in);
    print_shape(" -> ", r->summary->out);
}

static void print_flops(const row *r)
{
    fprintf(stderr, " %5.3f BF", r->summary->darknet_flops / 1e9);
}

static void print_reference(const row *r, const char *reference)
{
    double number = 0;
    if (text_to_number(reference, &number))
        fprintf(stderr, "%.0f", number < 0 ? r->index + number : number);
    else
        cli_print_text(stderr, reference);
}

static void print_convolution(const row *r)
{
    conv_settings conv = r->summary->main.conv;
    window_axis x = conv.window.x, y = conv.window.y;
    bool shares = *(const char *const *)net_layer_key(r->layer, "share_index") != NULL;
    int mark = flag_key(r, "xnor") ? 'X' : flag_key(r, "binary") ? 'B' : shares ? 'S' : ' ';
    fprintf(stderr, "conv%c %5d", mark, r->summary->out.c);
    if (conv.groups > 1)
        fprintf(stderr, "/%4d ", conv.groups);
    else
        fputs("      ", stderr);
    if (x.stride != y.stride)
        fprintf(stderr, "%2dx%2d/%2dx%2d ", x.size, y.size, x.stride, y.stride);
    else if (x.dilation > 1)
        fprintf(stderr, "%2d x%2d/%2d(%1d)", x.size, y.size, x.stride, x.dilation);
    else
        fprintf(stderr, "%2d x%2d/%2d   ", x.size, y.size, x.stride);
    print_shapes(r);
    print_flops(r);
}

static void print_pool(const row *r)
{
    pool_settings pool = r->summary->main.pool;
    fprintf(stderr, "%-18s%2dx%2d/%2d   ", pool.kind == POOL_MAX ? "max" : "avg",
            pool.window.x.size, pool.window.y.size, pool.window.x.stride);
    print_shapes(r);
    print_flops(r);
}

static void print_route(const row *r)
{
    const cfg_words *layers = net_layer_key(r->layer, "layers");
    fputs("route ", stderr);
    for (int i = 0; i < layers->count; i++) {
        fputc(' ', stderr);
        print_reference(r, layers->items[i]);
    }
    fprintf(stderr, " \t%s%*s", layers->count > 1 ? "" : "\t", layers->count > 3 ? 15 : 23, "");
    if (whole_key(r, "groups") > 1)
        fprintf(stderr, "%d/%d", whole_key(r, "group_id"), whole_key(r, "groups"));
    else
        fputs("   ", stderr);
    print_shape(" -> ", r->summary->out);
    fputc(' ', stderr);
}

static void print_shortcut(const row *r)
{
    static const int darknet_codes[] = {0, 1, 1, 2}; /* two of either key's choices are the same */
    const cfg_words *from = net_layer_key(r->layer, "from");
    fputs("Shortcut Layer: ", stderr);
    for (int i = 0; i < from->count; i++) {
        print_reference(r, from->items[i]);
        fputs(", ", stderr);
    }
    fprintf(stderr, " wt = %d, wn = %d, ", darknet_codes[whole_key(r, "weights_type")],
            darknet_codes[whole_key(r, "weights_normalization")]);
    print_shape("outputs:", r->summary->out);
    print_flops(r);
}

static void print_gate(const row *r)
{
    fputs("scale Layer: ", stderr);
    print_reference(r, *(const char *const *)net_layer_key(r->layer, "from"));
}

static void print_upsample(const row *r)
{
    fprintf(stderr, "%-24s%2dx  ", "upsample", whole_key(r, "stride"));
    print_shapes(r);
}

static void print_dropout(const row *r)
{
    size_t values = tensor_values(r->summary->out);
    fprintf(stderr, "dropout    p = %.3f        %zu  ->   %zu",
            *(const float *)net_layer_key(r->layer, "probability"), values, values);
}

static void print_average(const row *r)
{
    fprintf(stderr, "%-29s", "avg");
    print_shape("", r->summary->in);
    fprintf(stderr, " ->   %4d", r->summary->out.c);
}

static void print_connected(const row *r)
{
    fprintf(stderr, "%-37s%4zu  ->  %4d", "connected", tensor_values(r->summary->in),
            r->summary->out.c);
}

static void print_vector(const row *r)
{
    fprintf(stderr, "%-47s%4zu", r->layer->type->name, tensor_values(r->summary->in));
}

static void print_yolo(const row *r)
{
    static const char *const losses[] = {"iou (0)", "giou (1)", "diou (3)", "ciou (4)"};
    const graph_head *head = r->net->heads;
    while (head->layer != r->index) head++;
    const yolo_settings *s = &head->outputs.yolo;
    fprintf(stderr,
            "yolo\n[yolo] params: iou loss: %s, iou_norm: %2.2f, obj_norm: %2.2f, cls_norm: %2.2f, "
            "delta_norm: %2.2f, scale_x_y: %2.2f",
            s->train.mse ? "mse (2)" : losses[s->train.iou_loss], s->train.iou_normalizer,
            s->train.obj_normalizer, s->train.cls_normalizer, s->train.delta_normalizer,
            s->scale_x_y);
}

static void print_other(const row *r)
{
    fprintf(stderr, "%-29s", r->layer->type->name);
    print_shapes(r);
}

static void print_row(const row *r)
{
    static const struct {
        const char *type;
        void (*print)(const row *r);
    } forms[] = {
        {"convolutional", print_convolution},
        {"maxpool", print_pool},
        {"local_avgpool", print_pool},
        {"route", print_route},
        {"shortcut", print_shortcut},
        {"scale_channels", print_gate},
        {"sam", print_gate},
        {"upsample", print_upsample},
        {"dropout", print_dropout},
        {"avgpool", print_average},
        {"connected", print_connected},
        {"softmax", print_vector},
        {"cost", print_vector},
        {"yolo", print_yolo},
        {NULL, print_other},
    };
    int form = 0;
    while (forms[form].type && !net_layer_is(r->layer, forms[form].type)) form++;
    fprintf(stderr, "%4d ", r->index);
    forms[form].print(r);
    fputc('\n', stderr);
}

static void print_table(const net *n, const net_summary *summary)
{
    fputs("   layer   filters  size/strd(dil)      input                output\n", stderr);
    for (int i = 0; i < n->layer_count; i++)
        print_row(&(row){n, i, &n->layers[i], &summary->layers[i]});
    fprintf(stderr, "Total BFLOPS %5.3f \n", summary->darknet_flops / 1e9);
}

bool darknet_banner(const net *n, const char *weights_path, bool training, error *err)
{
    arena memory = {0};
    net_summary summary;
    bool known = net_summarise(&summary, &memory, n, err);
    if (known) {
        int groups = n->settings.subdivisions, images = training ? n->settings.batch / groups : 1;
        printf("mini_batch = %d, batch = %d, time_steps = 1, train = %d \n", images,
               images * groups, training);
        fflush(stdout);
        print_table(n, &summary);
    }
    arena_free(&memory);
    if (!known || !weights_path) return known;

    fputs("Loading weights from ", stderr);
    cli_print_text(stderr, weights_path);
    printf("\n seen 64, trained: %" PRIu64 " K-images (%" PRIu64 " Kilo-batches_64) \n",
           n->seen / 1000, n->seen / 64000);
    fflush(stdout);
    fputs("...Done!", stderr);
    /* Training may start from a backbone, and has then said how many layers that holds. */
    if (!training) fprintf(stderr, " Loaded %d layers from weights-file ", n->layer_count);
    fputc('\n', stderr);
    return true;
}
