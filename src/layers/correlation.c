/* [correlation]: how well each pixel of one map matches pixels of another, on a fixed grid around
 * it (a cost volume) or around positions that a third layer gives (a lookup). */
#include "layers/layer.h"

enum { MAX_RADIUS = 255, MAX_LEVELS = 20 };

typedef struct {
    cfg_words layers;
    const char *coords;
    enum { MODE_VOLUME, MODE_LOOKUP } mode;
    enum { NORMALIZE_MEAN, NORMALIZE_SQRT, NORMALIZE_NONE } normalize;
    int activation;
    int max_displacement, stride1, stride2, kernel_size;
    int radius, levels;
    enum { COORDS_OFFSET, COORDS_ABSOLUTE } coords_mode;
    bool coords_gradient;
} correlation_keys;

static const char *const modes[] = {"volume", "lookup", NULL};
static const char *const normalizations[] = {"mean", "sqrt", "none", NULL};
static const char *const coords_modes[] = {"offset", "absolute", NULL};

static const cfg_key keys[] = {
    CFG_WORDS(correlation_keys, layers, .required = true, .help = "the two maps to compare"),
    CFG_CHOICE(correlation_keys, mode, .choices = modes,
               .help = "search a fixed grid, or around the positions in `coords`"),
    CFG_CHOICE(correlation_keys, normalize, .choices = normalizations,
               .help = "divide by the count of products, its root (a lookup's default), or 1"),
    LAYER_ACTIVATION(correlation_keys, ACTIVATION_LINEAR),
    CFG_INT(correlation_keys, max_displacement, .fallback = 4, CFG_RANGE(0, MAX_RADIUS),
            .help = "volume: the furthest shift, in pixels"),
    CFG_INT(correlation_keys, stride1, .fallback = 1, CFG_RANGE(1, LAYER_MAX_WINDOW),
            .help = "volume: the step between output pixels"),
    CFG_INT(correlation_keys, stride2, .fallback = 1, CFG_RANGE(1, LAYER_MAX_WINDOW),
            .help = "volume: the step between shifts"),
    CFG_INT(correlation_keys, kernel_size, .fallback = 1, CFG_RANGE(1, LAYER_MAX_WINDOW),
            .help = "volume: the side of the compared patch, which is odd"),
    CFG_INT(correlation_keys, radius, .fallback = 4, CFG_RANGE(0, MAX_RADIUS),
            .help = "lookup: the half-width of the window"),
    CFG_INT(correlation_keys, levels, .fallback = 1, CFG_RANGE(1, MAX_LEVELS),
            .help = "lookup: levels in the second map's pyramid"),
    CFG_WORD(correlation_keys, coords,
             .help = "lookup: a layer with an x and a y channel for each set of positions"),
    CFG_CHOICE(correlation_keys, coords_mode, .choices = coords_modes,
               .help = "lookup: whether those are a flow from each pixel, or positions"),
    CFG_FLAG(correlation_keys, coords_gradient, .fallback = 1,
             .help = "lookup: 0 sends no gradient to `coords`"),
    {0},
};

static const char *const *const keys_of_mode[] = {
    [MODE_VOLUME] =
        (const char *const[]){"max_displacement", "stride1", "stride2", "kernel_size", NULL},
    [MODE_LOOKUP] =
        (const char *const[]){"radius", "levels", "coords", "coords_mode", "coords_gradient", NULL},
};

static bool check_mode(const layer_site *at, const correlation_keys *k, error *err)
{
    int other = k->mode == MODE_VOLUME ? MODE_LOOKUP : MODE_VOLUME;
    for (const char *const *key = keys_of_mode[other]; *key; key++)
        if (cfg_find(at->cfg, *key))
            return cfg_fail(err, at->cfg, *key,
                            "%s has no meaning with mode=%s\n  fix: remove it, or write mode=%s",
                            *key, modes[k->mode], modes[other]);
    return true;
}

static bool find_maps(tensor maps[2], const layer_site *at, const correlation_keys *k, error *err)
{
    if (k->layers.count != 2)
        return cfg_fail(err, at->cfg, "layers",
                        "compares 2 layers, not %d\n  fix: name two, such as layers=-5,-1",
                        k->layers.count);
    for (int i = 0; i < 2; i++)
        if (!layer_find_output(&maps[i], at, "layers", k->layers.items[i], err)) return false;
    return maps[0].c == maps[1].c ||
           cfg_fail(err, at->cfg, "layers",
                    "compares maps of %d and %d channels\n  fix: name layers with equally many",
                    maps[0].c, maps[1].c);
}

static float scale_for(const layer_site *at, const correlation_keys *k, int channels)
{
    bool by_default = k->mode == MODE_LOOKUP && !cfg_find(at->cfg, "normalize");
    double products = (double)k->kernel_size * k->kernel_size * channels;
    if (by_default || k->normalize == NORMALIZE_SQRT) return (float)(1 / sqrt(products));
    return k->normalize == NORMALIZE_MEAN ? (float)(1 / products) : 1.0f;
}

static bool build_volume(tensor *out, graph *g, const layer_site *at, const correlation_keys *k,
                         const tensor maps[2])
{
    if (!layer_check_same_size(at, "layers", maps[0], maps[1], g->err)) return false;
    if (k->kernel_size % 2 == 0)
        return cfg_fail(g->err, at->cfg, "kernel_size",
                        "kernel_size=%d has no middle pixel\n  fix: use %d or %d", k->kernel_size,
                        k->kernel_size - 1, k->kernel_size + 1);
    correlation_settings s = {.radius = k->max_displacement / k->stride2,
                              .step = k->stride2,
                              .levels = 1,
                              .scale = scale_for(at, k, maps[0].c)};
    *out = graph_correlate(g, maps[0], maps[1], (tensor){0}, s);
    if (k->kernel_size == 1 && k->stride1 == 1) return true;

    /* A patch's score is the sum of its pixels'. */
    window_axis axis = {k->kernel_size, k->stride1, 1, k->kernel_size / 2};
    *out = graph_pool(g, *out, (pool_settings){{axis, axis}, POOL_SUM, .scale = 1},
                      DIVIDE_UP(out->h, k->stride1), DIVIDE_UP(out->w, k->stride1));
    return true;
}

static bool find_coords(tensor *coords, const layer_site *at, const correlation_keys *k,
                        tensor first, error *err)
{
    if (!layer_find_output(coords, at, "coords", k->coords, err)) return false;
    if (coords->c % 2 != 0)
        return cfg_fail(err, at->cfg, "coords",
                        "coords has %d channels, which are not pairs of x and y\n"
                        "  fix: name a layer with 2 channels for each set of positions",
                        coords->c);
    return (coords->h == first.h && coords->w == first.w) ||
           cfg_fail(err, at->cfg, "coords",
                    "coords is %dx%d, but the first map is %dx%d\n  fix: name a layer of that size",
                    coords->w, coords->h, first.w, first.h);
}

static bool build_lookup(tensor *out, graph *g, const layer_site *at, const correlation_keys *k,
                         const tensor maps[2])
{
    tensor coords = {0};
    if (k->coords && !find_coords(&coords, at, k, maps[0], g->err)) return false;
    int most = 1;
    while (MIN(maps[1].h, maps[1].w) >> most) most++;
    if (k->levels > most)
        return cfg_fail(g->err, at->cfg, "levels",
                        "levels=%d leaves no pixel of a map of %dx%d\n"
                        "  fix: use levels=%d or less, or a larger input",
                        k->levels, maps[1].w, maps[1].h, most);
    correlation_settings s = {.lookup = true,
                              .radius = k->radius,
                              .step = 1,
                              .levels = k->levels,
                              .scale = scale_for(at, k, maps[0].c),
                              .absolute = k->coords && k->coords_mode == COORDS_ABSOLUTE,
                              .coords_gradient = k->coords_gradient};
    double channels = (double)correlation_first_channel(&s, 1, 0) * fmax(coords.c / 2.0, 1);
    if (channels > LAYER_MAX_CHANNELS)
        return cfg_fail(g->err, at->cfg, "radius",
                        "would have %.0f channels, and the limit is %d\n"
                        "  fix: use a smaller radius, or fewer levels or sets of positions",
                        channels, LAYER_MAX_CHANNELS);
    *out = graph_correlate(g, maps[0], maps[1], graph_exact(g, coords), s);
    return true;
}

static bool build(tensor *out, graph *g, const layer_site *at, const void *parsed)
{
    const correlation_keys *k = parsed;
    tensor maps[2] = {0};
    if (!check_mode(at, k, g->err) || !find_maps(maps, at, k, g->err) ||
        !(k->mode == MODE_VOLUME ? build_volume : build_lookup)(out, g, at, k, maps))
        return false;
    *out = layer_activate(g, *out, (tensor){0}, k->activation);
    return true;
}

const layer_type correlation_layer = {
    .name = "correlation",
    .keys = keys,
    .keys_size = sizeof(correlation_keys),
    .ignores_previous = true,
    .build = build,
};
