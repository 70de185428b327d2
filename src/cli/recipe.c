#include "cli/recipe.h"

#include "data/anchors.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The program carries these files, so that it needs no source tree. */
#define EMBED(name, path)                                                                          \
    __asm__(".pushsection .rodata\n" #name ": .incbin \"" path "\"\n.byte 0\n.popsection");        \
    extern const char(name)[] __attribute__((visibility("hidden")))

EMBED(tiny_detector_cfg, "cfg/detector-tiny.cfg");
EMBED(mid_detector_cfg, "cfg/detector-mid.cfg");
EMBED(classifier_cfg, "cfg/classifier.cfg");

/* A cfg's text while it is changed. `text` is NULL once memory has run out. */
typedef struct {
    const char *text;
    arena *memory;
    error *err;
} draft;

/* The value of the first line at or after `from` that sets `key`, or NULL. */
static const char *find_value(const char *from, const char *key)
{
    char start[64];
    int length = snprintf(start, sizeof start, "\n%s=", key);
    const char *line = from ? strstr(from, start) : NULL;
    return line ? line + length : NULL;
}

/* Of a key that is a count. */
static int get(const draft *d, const char *key)
{
    const char *value = find_value(d->text, key);
    int count = value ? (int)strtol(value, NULL, 10) : 1;
    return MAX(count, 1);
}

/* Returns the place of the new value. */
static const char *replace_value(draft *d, const char *old, const char *value)
{
    int kept = (int)(old - d->text);
    const char *rest = old + strcspn(old, "\n");
    d->text =
        value ? arena_format(d->memory, d->err, "%.*s%s%s", kept, d->text, value, rest) : NULL;
    return d->text ? d->text + kept : NULL;
}

static void set_text(draft *d, const char *key, const char *value)
{
    for (const char *at = d->text; (at = find_value(at, key));) at = replace_value(d, at, value);
}

static const char *number(const draft *d, double value)
{
    return arena_format(d->memory, d->err, "%.10g", value);
}

static void set(draft *d, const char *key, double value)
{
    set_text(d, key, number(d, value));
}

/* The last `filters` before each head has a box, its objectness and the classes for each anchor. */
static void set_classes(draft *d, int classes)
{
    int old_classes = get(d, "classes");
    for (const char *at = d->text; (at = find_value(at, "filters"));) {
        if (strncmp(strstr(at, "\n["), "\n[yolo]", strlen("\n[yolo]")) != 0) continue;
        long anchors = strtol(at, NULL, 10) / (5 + old_classes);
        at = replace_value(d, at, number(d, (double)anchors * (5 + classes)));
    }
    set(d, "classes", classes);
}

/* The network's own steps, or more if it takes more to see each image `epochs` times. Its decay is
 * what a short run on a small set needs, and would hold a longer one back. */
static void set_steps(draft *d, const survey *s, int epochs)
{
    enum { ROUND = 500 };
    int64_t own = get(d, "max_batches"),
            needed = (int64_t)epochs * s->training.count / get(d, "batch");
    const char *decay = find_value(d->text, "decay");
    if (needed <= own || !decay) return;
    double weaker = strtod(decay, NULL) * sqrt((double)own / (double)needed);
    set_text(d, "decay", arena_format(d->memory, d->err, "%.2g", weaker));
    int64_t steps = ROUND_UP(needed, ROUND);
    set(d, "max_batches", (double)steps);
}

/* The input has the images' proportions and the network's own area. It is up to twice as wide if
 * the smallest anchor would be lost in it, and never larger than the images. */
static void set_input(draft *d, const survey *s, anchor smallest)
{
    enum { STRIDE = 32, SMALLEST_SIDE = 16 };
    double area = (double)s->width * s->height;
    double zoom = sqrt((double)get(d, "width") * get(d, "height") / area);
    double needed = SMALLEST_SIDE / sqrt(area * smallest.width * smallest.height);
    zoom = fmin(1, fmin(fmax(zoom, needed), 2 * zoom));
    set(d, "width", STRIDE * fmax(2, round(zoom * s->width / STRIDE)));
    set(d, "height", STRIDE * fmax(2, round(zoom * s->height / STRIDE)));
}

static bool fit_detector(recipe *r, draft *d, const survey *s)
{
    enum { EPOCHS = 100 };
    anchor_fit fit;
    if (!d->text || !anchors_fit(&fit, d->memory, &s->training, get(d, "num"), d->err))
        return false;
    r->anchor_iou = fit.mean_iou;
    set_input(d, s, fit.items[0]);
    set_text(d, "anchors",
             anchors_format(d->memory, &fit, get(d, "width"), get(d, "height"), false, d->err));
    set_classes(d, s->names.count);
    set_steps(d, s, EPOCHS);
    return true;
}

/* The network sees too little of a larger image to gain by it. */
static void fit_classifier(draft *d, const survey *s)
{
    enum { EPOCHS = 25, SMALLEST = 16, LARGEST = 64, FEWEST_BATCHES = 16, SMALLEST_BATCH = 32 };
    int side = MAX(SMALLEST, MIN(MIN(s->width, s->height), LARGEST)), batch = get(d, "batch");
    double zoom = (double)side / get(d, "width");
    set(d, "min_crop", round(zoom * get(d, "min_crop")));
    set(d, "max_crop", round(zoom * get(d, "max_crop")));
    set(d, "width", side);
    set(d, "height", side);
    set(d, "channels", s->grey ? 1 : 3);
    set(d, "output", s->names.count);
    while (batch > SMALLEST_BATCH && batch * FEWEST_BATCHES > s->training.count) batch /= 2;
    set(d, "batch", batch);
    set_steps(d, s, EPOCHS);
}

bool recipe_make(recipe *r, arena *a, const survey *s, const char *network, const char *data_name,
                 error *err)
{
    bool mid = network && strcmp(network, "mid") == 0;
    if (network && !mid && strcmp(network, "tiny") != 0)
        return error_set(err, "--network %s: is not a network\n  fix: write tiny or mid", network);
    if (network && !s->has_boxes)
        return error_set(err,
                         "%s: has no label files, so it is for a classifier\n"
                         "  fix: leave out --network",
                         s->folder);
    const char *whole = !s->has_boxes ? classifier_cfg : mid ? mid_detector_cfg : tiny_detector_cfg;
    /* The file's opening comment is about its own data set. */
    draft d = {arena_format(a, err, "# Written by darknet init.\n%s", strstr(whole, "\n[net]")), a,
               err};
    *r = (recipe){0};
    set_text(&d, "data", data_name);
    if (!s->has_boxes)
        fit_classifier(&d, s);
    else if (!fit_detector(r, &d, s))
        return false;
    *r = (recipe){d.text, get(&d, "width"), get(&d, "height"), get(&d, "max_batches"),
                  r->anchor_iou};
    return d.text != NULL;
}
