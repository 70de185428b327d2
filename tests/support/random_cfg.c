#include "random_cfg.h"

#include "base/random.h"

#include <stdio.h>

enum { TEXT_SIZE = 1 << 13, MAX_CHANNELS = 96, MAX_SIDE = 16 };

typedef struct {
    random_cfg cfg;
    random_stream random;
    random_layer previous;
    bool plain;
    FILE *text;
} writer;

#define PICK(w, ...)                                                                               \
    ((const int[]){__VA_ARGS__})[random_below(&(w)->random, COUNT_OF(((const int[]){__VA_ARGS__})))]

static const char *pick_activation(writer *w)
{
    static const char *const names[] = {"linear", "linear", "mish", "swish", "tanh"};
    return names[random_below(&w->random, COUNT_OF(names))];
}

static void finish_layer(writer *w, random_layer layer)
{
    w->cfg.layers[w->cfg.layer_count++] = layer;
    w->previous = (random_layer){.h = layer.h, .w = layer.w, .c = layer.c};
}

static random_layer strided(random_layer in, int stride)
{
    return (random_layer){.h = DIVIDE_UP(in.h, stride), .w = DIVIDE_UP(in.w, stride), .c = in.c};
}

static int pick_stride(writer *w)
{
    return w->previous.h > 4 ? PICK(w, 1, 1, 1, 2) : 1;
}

static void add_conv(writer *w)
{
    int stride = pick_stride(w), size = PICK(w, 1, 3), normalised = PICK(w, 0, 1);
    random_layer out = strided(w->previous, stride);
    out.c = PICK(w, 8, 8, 16, 16, 32, 3, 6, 12, out.c);
    int groups = out.c == w->previous.c ? PICK(w, 1, out.c) : 1;
    fprintf(w->text, "[conv]\nfilters=%d\nsize=%d\nstride=%d\npad=1\ngroups=%d\n", out.c, size,
            stride, groups);
    fprintf(w->text, "batch_normalize=%d\nactivation=%s\n", normalised, pick_activation(w));
    finish_layer(w, out);
}

/* An earlier layer with the previous one's size, most often a recent one. */
static int pick_peer(writer *w)
{
    for (int count = w->cfg.layer_count;;) {
        int index = count - 1 - random_below(&w->random, PICK(w, MIN(count, 4), count));
        random_layer layer = w->cfg.layers[index];
        if (layer.h == w->previous.h && layer.w == w->previous.w) return index;
    }
}

static void add_route(writer *w)
{
    random_layer out = w->previous;
    out.c = 0;
    out.groups = PICK(w, 1, 1, 2);
    for (int wanted = PICK(w, 1, 2, 2, 3, 4); out.source_count < wanted && out.c < MAX_CHANNELS;) {
        int source = out.sources[out.source_count++] = pick_peer(w);
        out.c += w->cfg.layers[source].c;
        if (w->cfg.layers[source].c % 2) out.groups = 1;
    }
    out.c /= out.groups;
    out.group_id = random_below(&w->random, out.groups);
    fprintf(w->text, "[route]\ngroups=%d\ngroup_id=%d\nlayers=", out.groups, out.group_id);
    for (int i = 0; i < out.source_count; i++)
        fprintf(w->text, "%d%s", out.sources[i], i + 1 < out.source_count ? "," : "\n");
    finish_layer(w, out);
}

static void add_shortcut(writer *w)
{
    static const char *const weights[] = {"", "weights_type=per_channel\n",
                                          "weights_type=per_feature\nweights_normalization=relu\n"};
    fprintf(w->text, "[shortcut]\nfrom=%d", pick_peer(w));
    if (PICK(w, 0, 0, 0, 1)) fprintf(w->text, ",%d", pick_peer(w));
    fprintf(w->text, "\n%s", weights[PICK(w, 0, 0, 0, 0, 1, 2)]);
    fprintf(w->text, "activation=%s\n", PICK(w, 0, 1) ? "linear" : pick_activation(w));
    finish_layer(w, w->previous);
}

static void add_pool(writer *w)
{
    static const char *const kinds[] = {"softpool", "local_avgpool", "maxpool"};
    const char *kind = kinds[random_below(&w->random, COUNT_OF(kinds) - w->plain)];
    int stride = pick_stride(w);
    fprintf(w->text, "[%s]\nsize=%d\nstride=%d\n", kind, PICK(w, 2, 3), stride);
    finish_layer(w, strided(w->previous, stride));
}

static void add_upsample(writer *w)
{
    random_layer out = w->previous;
    int stride = 2 * MAX(out.h, out.w) <= MAX_SIDE ? 2 : 1;
    fprintf(w->text, "[upsample]\nstride=%d\nscale=%s\n", stride, PICK(w, 0, 1) ? "1" : "0.5");
    out.h *= stride;
    out.w *= stride;
    finish_layer(w, out);
}

static void add_elementwise(writer *w)
{
    static const char *const sections[] = {"[dropout]\n", "[dropout]\n", "[batchnorm]\n",
                                           "[activation]\nactivation=mish\n", "[sam]\nfrom=-1\n"};
    fputs(sections[random_below(&w->random, COUNT_OF(sections))], w->text);
    finish_layer(w, w->previous);
}

static void add_net_section(writer *w)
{
    w->previous.h = PICK(w, 5, 8, 8);
    w->previous.w = PICK(w, 7, 8, 12);
    /* From one channel a filter can give an almost constant map, and batch norm then magnifies
     * both the rounding and the curvature. */
    w->previous.c = PICK(w, w->plain ? 4 : 1, 3, 3, 8);
    int subdivisions = PICK(w, 1, 2, 4);
    fprintf(w->text, "[net]\nheight=%d\nwidth=%d\nchannels=%d\nbatch=%d\nsubdivisions=%d\n",
            w->previous.h, w->previous.w, w->previous.c, 2 * subdivisions, subdivisions);
    fputs(w->plain ? "momentum=0\ndecay=0\n" : "momentum=0.9\ndecay=0.01\n", w->text);
}

random_cfg random_cfg_write(int seed, bool plain)
{
    static void (*const adders[])(writer *) = {
        add_conv,     add_conv,     add_conv, add_route,    add_route,       add_route,
        add_shortcut, add_shortcut, add_pool, add_upsample, add_elementwise,
    };
    char *text = test_alloc(TEXT_SIZE, 1);
    writer w = {.random = random_start(plain, seed), .plain = plain};
    w.text = fmemopen(text, TEXT_SIZE, "w");
    assert_non_null(w.text);
    add_net_section(&w);
    add_conv(&w);
    while (w.cfg.layer_count < 4 + seed % 16) {
        fprintf(w.text, "# %d\n", w.cfg.layer_count);
        adders[random_below(&w.random, COUNT_OF(adders))](&w);
    }
    fputs("[connected]\noutput=5\nactivation=linear\n[softmax]\n", w.text);
    fclose(w.text);
    w.cfg.layer_count += 2;
    w.cfg.text = text;
    w.cfg.path = test_write("random.cfg", text);
    return w.cfg;
}
