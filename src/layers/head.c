#include "layers/head.h"

#include "base/text.h"
#include "math/yolo.h"

#include <strings.h>

static int own_anchor(const head_keys *k, int slot)
{
    return k->mask.count ? k->mask.items[slot] : slot;
}

/* Darknet keeps only `num` anchors, and reads past them for a mask that names a later one. */
static void raise_num_to_mask(head_keys *k, const layer_site *at, error *err)
{
    int needed = k->num;
    for (int i = 0; i < k->mask.count; i++)
        if (k->mask.items[i] < MIN(k->anchors.count / 2, HEAD_MAX_ANCHORS))
            needed = MAX(needed, k->mask.items[i] + 1);
    if (needed == k->num) return;
    if (at->first_build)
        error_warn(err,
                   "%s:%d: mask names anchors past num=%d, so the first %d pairs are used\n  fix: "
                   "write num=%d",
                   at->cfg->path, cfg_find(at->cfg, "mask")->line, k->num, needed,
                   k->anchors.count / 2);
    k->num = needed;
}

static bool check_anchors(const layer_site *at, const head_keys *k, int slots, error *err)
{
    const char *key = k->mask.count ? "mask" : "num";
    if (slots > HEAD_MAX_SLOTS)
        return cfg_fail(err, at->cfg, key,
                        "has %d anchors of its own\n  fix: give a head %d or fewer", slots,
                        HEAD_MAX_SLOTS);
    int pairs = k->anchors.count ? MIN(k->num, k->anchors.count / 2) : k->num;
    for (int slot = 0; slot < slots; slot++)
        if (own_anchor(k, slot) >= pairs)
            return cfg_fail(err, at->cfg, key,
                            "anchor %d has no pair, as num=%d and anchors has %d numbers\n"
                            "  fix: list a width and a height for each anchor, set num to their "
                            "count, and count mask entries from 0",
                            own_anchor(k, slot), k->num, k->anchors.count);
    return true;
}

static bool check_classes(const layer_site *at, const graph *g, int classes)
{
    if (!at->detector->classes || at->detector->classes == classes) return true;
    const cfg_section *earlier = &at->sections[g->heads[g->head_count - 1].layer];
    const cfg_entry *entry = cfg_find(earlier, "classes");
    return cfg_fail(g->err, at->cfg, "classes",
                    "has classes=%d, but the head before it has classes=%d (line %d)\n"
                    "  fix: give all heads the same classes, and change the filters before each",
                    classes, at->detector->classes, entry ? entry->line : earlier->line);
}

/* The labels are renumbered once, for all heads. */
static bool check_map(const layer_site *at, cfg_ints map, error *err)
{
    cfg_ints earlier = at->detector->class_map;
    bool same = map.count == earlier.count;
    for (int i = 0; same && i < map.count; i++) same = map.items[i] == earlier.items[i];
    return same || !at->detector->classes ||
           cfg_fail(err, at->cfg, "map",
                    "has another map than the head before it\n  fix: give all heads the same map=");
}

/* 0 if the key is absent or is no count. Its own layer reports that. */
static int written_count(const cfg_section *section, const char *key)
{
    const cfg_entry *entry = cfg_find(section, key);
    double number = 0;
    bool sound = entry && text_to_number(entry->value, &number);
    return sound && number >= 1 && number <= LAYER_MAX_CHANNELS ? (int)number : 0;
}

static int written_slots(const cfg_section *head)
{
    const cfg_entry *mask = cfg_find(head, "mask");
    if (!mask) return written_count(head, "num");
    int slots = 1;
    for (const char *c = mask->value; *c && *c != '#'; c++) slots += *c == ',' && c[1];
    return slots;
}

static void offer_filters(error *err, const cfg_entry *filters, int classes, int extra, int slots)
{
    error_append(err, "\n  fix: write filters=%lld on line %d, which is (%d+%d)x%d",
                 (long long)(classes + extra) * slots, filters->line, classes, extra, slots);
}

/* Whoever changed `classes` has to mend every head, so this lists the later ones too. */
static bool refuse_channels(const layer_site *at, const yolo_settings *s, error *err)
{
    int extra = yolo_entries(s) - s->classes;
    cfg_fail(err, at->cfg, NULL, "needs %d channels for %d classes and %d anchors, but gets %d",
             s->anchors * yolo_entries(s), s->classes, s->anchors, at->previous.c);
    const cfg_entry *filters = at->index > 0 ? cfg_find(at->cfg - 1, "filters") : NULL;
    if (filters)
        offer_filters(err, filters, s->classes, extra, s->anchors);
    else
        error_append(err, "\n  fix: put a [convolutional] with that many filters before it");

    for (const cfg_section *head = at->cfg + 1; head < at->sections + at->layer_count; head++) {
        if (strcasecmp(head->name, at->cfg->name) != 0) continue;
        int classes = written_count(head, "classes"), slots = written_slots(head);
        int given = written_count(head - 1, "filters");
        if (classes && slots && given && given != (long long)(classes + extra) * slots)
            offer_filters(err, cfg_find(head - 1, "filters"), classes, extra, slots);
    }
    return false;
}

/* `grid` is the map in whose cells or pixels the cfg measures anchors. */
static yolo_anchor read_anchor(const head_keys *k, int listed, tensor grid)
{
    float size[2];
    for (int i = 0; i < 2; i++)
        size[i] = 2 * listed + i < k->anchors.count ? k->anchors.items[2 * listed + i] : 0.5f;
    return (yolo_anchor){size[0] / (float)grid.w, size[1] / (float)grid.h, listed};
}

static tensor build_table(graph *g, const head_keys *k, const yolo_settings *s, tensor grid,
                          const void *per_class)
{
    size_t anchors = (size_t)s->anchors + (size_t)s->listed_anchors;
    size_t class_bytes = per_class ? s->classes * (s->tree ? sizeof(tree_node) : sizeof(float)) : 0;
    size_t bytes = anchors * sizeof(yolo_anchor) + class_bytes;
    yolo_anchor *table = graph_alloc(g, 1, bytes);
    if (!table) return (tensor){0};
    for (int i = 0; i < s->anchors; i++) table[i] = read_anchor(k, own_anchor(k, i), grid);
    for (int i = 0; i < s->listed_anchors; i++) table[s->anchors + i] = read_anchor(k, i, grid);
    if (per_class) memcpy(table + anchors, per_class, class_bytes);
    return graph_constant(g, table, 1, bytes);
}

bool head_build(tensor *out, graph *g, const layer_site *at, const head_keys *written,
                yolo_settings settings, const void *per_class)
{
    head_keys mended = *written, *k = &mended;
    raise_num_to_mask(k, at, g->err);
    tensor in = at->previous;
    settings.classes = k->classes;
    settings.anchors = k->mask.count ? k->mask.count : k->num;
    settings.listed_anchors = k->num;
    if (!check_anchors(at, k, settings.anchors, g->err) || !check_classes(at, g, k->classes))
        return false;
    if (in.c != settings.anchors * yolo_entries(&settings))
        return refuse_channels(at, &settings, g->err);
    cfg_ints map = {0};
    if (k->map && !head_read_map(&map, g, at, k->map, k->classes)) return false;
    if (!check_map(at, map, g->err)) return false;
    *at->detector =
        (detector_traits){k->classes, k->max, k->jitter, k->resize, k->random, map, settings.tree};

    tensor grid = settings.kind == HEAD_REGION ? in : at->image;
    tensor table = build_table(g, k, &settings, grid, per_class);
    tensor outputs = graph_tensor(g, HOME_WORKSPACE, DTYPE_F32, g->images, in.h, in.w, in.c);
    *out =
        graph_add_head(g, (op){OP_YOLO, .out = outputs, .in = in, .table = table, .yolo = settings},
                       (op){OP_YOLO_LOSS, .table = table, .state = g->state, .yolo = settings});
    return true;
}
