/* darknet detector recall: how many truths have a box of any class, judged by objectness alone. */
#include "base/tally.h"
#include "cli/command.h"
#include "cli/darknet_banner.h"
#include "cli/darknet_flags.h"
#include "data/data_file.h"
#include "data/dataset.h"
#include "data/fit.h"
#include "math/overlap.h"
#include "tasks/forward.h"
#include "tasks/model.h"

#include <stdlib.h>

#define LEAST_OBJECTNESS 0.001f
#define MATCHING_IOU 0.5f

typedef struct {
    float overlap;
} recall_options;

static const flag flags[] = {
    FLAG_FLOAT("--nms", recall_options, overlap, .fallback = 0.4, FLAG_RANGE(0, 1),
               .help = "the overlap above which a box suppresses a weaker one"),
    DARKNET_IDLE_FLAGS,
    DARKNET_UNUSED_TEST_FLAGS,
    {0},
};

typedef struct {
    box bounds;
    float objectness;
    int slot;
} proposal;

typedef struct {
    proposal *items;
    int count;
} proposal_list;

typedef struct {
    model model;
    dataset set;
    forward *forward;
    float overlap;
    int images, found, truths;
    double proposals, iou_sum;
} recall;

static void propose(void *context, const candidate *c)
{
    proposal_list *list = context;
    list->items[list->count] = (proposal){c->bounds, c->objectness, list->count};
    list->count += c->objectness > LEAST_OBJECTNESS;
}

static int surer_first(const void *first, const void *second)
{
    const proposal *a = first, *b = second;
    if (a->objectness != b->objectness) return a->objectness > b->objectness ? -1 : 1;
    return a->slot - b->slot;
}

static float best_iou(proposal_list list, box b)
{
    float best = 0;
    for (int i = 0; i < list.count; i++) best = fmaxf(best, box_iou(list.items[i].bounds, b));
    return best;
}

static void judge(recall *r, proposal_list all, const dataset_item *item)
{
    qsort(all.items, (size_t)all.count, sizeof *all.items, surer_first);
    proposal_list kept = {all.items, 0};
    for (int i = 0; i < all.count; i++)
        if (best_iou(kept, all.items[i].bounds) <= r->overlap)
            kept.items[kept.count++] = all.items[i];
    for (int i = 0; i < item->box_count; i++) {
        float iou = best_iou(kept, item->boxes[i].bounds);
        r->iou_sum += iou;
        r->found += iou > MATCHING_IOU;
    }
    r->truths += item->box_count;
    r->proposals += kept.count;
    fprintf(stderr, "%5d %5d %5d\tRPs/Img: %.2f\tIOU: %.2f%%\tRecall:%.2f%%\n", r->images, r->found,
            r->truths, r->proposals / (r->images + 1), 100 * r->iou_sum / MAX(r->truths, 1),
            100.0 * r->found / MAX(r->truths, 1));
    r->images++;
}

static bool run_image(recall *r, planar_image im, const dataset_item *item, error *err)
{
    const net_settings *s = &r->model.net->settings;
    planar_fit(forward_input(r->forward, 0), im, s->letter_box);
    if (!forward_run(r->forward, err)) return false;
    fit_frame frame =
        fit_find_frame(&(image){.width = im.w, .height = im.h}, s->width, s->height, s->letter_box);
    decode_request request = {LEAST_OBJECTNESS, frame.left, frame.top, frame.width, frame.height};
    arena memory = {0};
    proposal_list all = {
        ARENA_NEW(&memory, proposal, forward_find(r->forward, 0, request, NULL, NULL), err), 0};
    if (!all.items) return false;
    forward_find(r->forward, 0, request, propose, &all);
    judge(r, all, item);
    arena_free(&memory);
    return true;
}

static bool run_set(recall *r, error *err)
{
    tally unreadable = {0};
    bool sound = true;
    for (const dataset_item *item = r->set.items; sound && item < r->set.items + r->set.count;
         item++) {
        planar_image im;
        if (planar_read(&im, item->path, r->model.net->settings.channels, err))
            sound = run_image(r, im, item, err);
        else
            tally_add(&unreadable, "  %.*s", (int)strcspn(err->message, "\n"), err->message);
        free(im.data);
    }
    if (sound && unreadable.count > r->set.count / 2) {
        tally_fail(&unreadable, err);
        return error_append(err, "\n  fix: mend the images, or take them out of %s", r->set.path);
    }
    tally_warn(&unreadable, r->set.path, "unreadable images are left out", err);
    return sound;
}

static bool prepare(recall *r, const invocation *call, error *err)
{
    const char *weights = call->operands[2];
    model *m = &r->model;
    data_file data;
    if (!model_open_detector(m, call->cfg, err) ||
        !data_file_read(&data, call->memory, call->operands[0], err))
        return false;
    const char *list = data_file_scoring_list(&data, err);
    return list &&
           dataset_read(&r->set, call->memory, list, &data, m->net->detector.classes, err) &&
           model_load(m, weights, call->device, call->precision, err) &&
           darknet_banner(m->net, weights, false, err) &&
           (r->forward = forward_open(m->net, m->type, 1, err));
}

static int run(const invocation *call, error *err)
{
    recall r = {.overlap = ((const recall_options *)call->options)->overlap};
    bool done = prepare(&r, call, err) && run_set(&r, err);
    forward_close(r.forward);
    model_close(&r.model);
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}

const command detector_recall_command = {
    .name = "detector recall",
    .operands = "DATA CFG WEIGHTS",
    .summary = "Count the labelled objects that get a box of any class.",
    .example = "obj.data obj.cfg obj.weights",
    .flags = flags,
    .options_size = sizeof(recall_options),
    .run = run,
};
