/* [yolo] and [Gaussian_yolo]: detection heads with anchors in pixels, which several heads share. */
#include "layers/head.h"

typedef enum { NMS_DEFAULT, NMS_GREEDY, NMS_DIOU, NMS_CORNERS } nms_choice;
typedef enum { POINT_CENTER, POINT_LEFT_TOP, POINT_RIGHT_BOTTOM } point_choice;
enum { LOSS_MSE = OVERLAP_CIOU + 1 };

static const char *const overlaps[] = {"iou", "giou", "diou", "ciou", NULL};
static const char *const losses[] = {"iou", "giou", "diou", "ciou", "mse", NULL};
static const char *const nms_kinds[] = {"default", "greedynms", "diounms", "cornersnms", NULL};
static const char *const points[] = {"center", "left_top", "right_bottom", NULL};

typedef struct {
    head_keys head;
    float scale_x_y, beta_nms;
    nms_choice nms_kind;
    point_choice yolo_point;
    bool new_coords, objectness_smooth, focal_loss, show_details;
    float ignore_thresh, truth_thresh, iou_thresh;
    overlap_kind iou_thresh_kind;
    int iou_loss;
    float iou_normalizer, obj_normalizer, cls_normalizer, uc_normalizer, delta_normalizer;
    float max_delta, label_smooth_eps;
    cfg_ints counters_per_class;
} yolo_keys;

/* clang-format off */
#define FROM_ZERO(field, usual, text) \
    CFG_FLOAT(yolo_keys, field, .fallback = (usual), CFG_RANGE(0, FLT_MAX), .help = (text))

#define SHARED_KEYS \
    HEAD_KEYS("pixels of the input"), \
    CFG_INTS(head_keys, mask, CFG_RANGE(0, INT_MAX), .help = "this head's anchors; all if absent"), \
    FROM_ZERO(scale_x_y, 1, "how many cells a box's centre may range over"), \
    CFG_CHOICE(yolo_keys, nms_kind, .choices = nms_kinds, .help = "how suppression sees overlap"), \
    FROM_ZERO(beta_nms, 0.6, "the power of the distance in diounms"), \
    FROM_ZERO(ignore_thresh, 0.5, "a box that overlaps a truth by more is not background"), \
    FROM_ZERO(truth_thresh, 1, "a box that overlaps a truth by more is trained on it"), \
    FROM_ZERO(iou_thresh, 1, "an anchor that fits a truth better is trained on it, beside the best"), \
    CFG_CHOICE(yolo_keys, iou_thresh_kind, .choices = overlaps, .help = "how that fit is measured"), \
    CFG_CHOICE(yolo_keys, iou_loss, .choices = losses, .fallback = LOSS_MSE, .help = "for boxes"), \
    FROM_ZERO(iou_normalizer, 0.75, "the weight of boxes"), \
    FROM_ZERO(obj_normalizer, 1, "the weight of objectness"), \
    FROM_ZERO(cls_normalizer, 1, "the weight of the true class; only with counters_per_class"), \
    FROM_ZERO(delta_normalizer, 1, "the weight of the whole head"), \
    FROM_ZERO(max_delta, FLT_MAX, "limits the deltas of an IoU loss, and the classes' weights"), \
    CFG_FLAG(yolo_keys, objectness_smooth, .help = "train objectness towards the overlap"), \
    CFG_FLOAT(yolo_keys, label_smooth_eps, CFG_RANGE(0, 1), .help = "softens the class targets"), \
    CFG_INTS(yolo_keys, counters_per_class, .help = "boxes of each class; rare ones weigh more")
/* clang-format on */

static const cfg_key keys[] = {
    SHARED_KEYS,
    CFG_FLAG(yolo_keys, new_coords, .help = "the inputs have been through the logistic"),
    CFG_FLAG(yolo_keys, focal_loss, .help = "weigh classes down as they become certain"),
    CFG_FLAG(yolo_keys, show_details, .fallback = 1, .help = "report an IoU loss as 1 - IoU"),
    CFG_IGNORED("beta1"),
    CFG_IGNORED("uc_normalizer"),
    CFG_IGNORED("embedding_layer"),
    CFG_IGNORED("track_history_size"),
    CFG_IGNORED("sim_thresh"),
    CFG_IGNORED("dets_for_track"),
    CFG_IGNORED("dets_for_show"),
    CFG_IGNORED("track_ciou_norm"),
    {0},
};

static const cfg_key gaussian_keys[] = {
    SHARED_KEYS,
    FROM_ZERO(uc_normalizer, 1, "the weight of the uncertainties"),
    CFG_CHOICE(yolo_keys, yolo_point, .choices = points, .help = "the point that x and y give"),
    {0},
};

static yolo_training training_of(const yolo_keys *k)
{
    bool mse = k->iou_loss == LOSS_MSE;
    return (yolo_training){
        .ignore_thresh = k->ignore_thresh,
        .truth_thresh = k->truth_thresh,
        .iou_thresh = k->iou_thresh,
        .iou_thresh_kind = k->iou_thresh_kind,
        .iou_loss = mse ? OVERLAP_IOU : (overlap_kind)k->iou_loss,
        .iou_normalizer = k->iou_normalizer,
        .obj_normalizer = k->obj_normalizer,
        .cls_normalizer = k->cls_normalizer,
        .uc_normalizer = k->uc_normalizer,
        .delta_normalizer = k->delta_normalizer,
        .max_delta = k->max_delta,
        .label_smooth_eps = k->label_smooth_eps,
        .mse = mse,
        .objectness_smooth = k->objectness_smooth,
        .focal_loss = k->focal_loss,
        .reports_iou = !mse && k->show_details,
    };
}

/* Despite its name, greedynms is diounms with a fixed power. */
static suppression_rule suppression_of(const yolo_keys *k)
{
    return (suppression_rule){k->nms_kind == NMS_GREEDY || k->nms_kind == NMS_DIOU,
                              k->nms_kind == NMS_GREEDY ? 0.6f : k->beta_nms};
}

static const float *weigh_classes(graph *g, const yolo_keys *k)
{
    cfg_ints counts = k->counters_per_class;
    float *weights = counts.count ? graph_alloc(g, (size_t)counts.count, sizeof *weights) : NULL;
    int most = 1;
    for (int c = 0; c < counts.count; c++) most = MAX(most, counts.items[c]);
    for (int c = 0; weights && c < counts.count; c++)
        weights[c] = fminf((float)most / (float)MAX(counts.items[c], 1), k->max_delta);
    return weights;
}

static bool build_kind(tensor *out, graph *g, const layer_site *at, const yolo_keys *k,
                       head_kind kind)
{
    static const float corners[] = {
        [POINT_CENTER] = 0, [POINT_LEFT_TOP] = -0.5f, [POINT_RIGHT_BOTTOM] = 0.5f};
    int counters = k->counters_per_class.count;
    if (counters && counters != k->head.classes)
        return cfg_fail(g->err, at->cfg, "counters_per_class",
                        "counters_per_class has %d numbers, for %d classes\n"
                        "  fix: give one for each class, or delete the line",
                        counters, k->head.classes);
    yolo_settings settings = {
        .kind = kind,
        .scale_x_y = k->scale_x_y,
        .corner = corners[k->yolo_point],
        .new_coords = k->new_coords,
        .suppression = suppression_of(k),
        .train = training_of(k),
    };
    return head_build(out, g, at, &k->head, settings, weigh_classes(g, k));
}

static bool build(tensor *out, graph *g, const layer_site *at, const void *parsed)
{
    return build_kind(out, g, at, parsed, HEAD_YOLO);
}

static bool build_gaussian(tensor *out, graph *g, const layer_site *at, const void *parsed)
{
    return build_kind(out, g, at, parsed, HEAD_GAUSSIAN);
}

const layer_type yolo_layer = {
    .name = "yolo",
    .keys = keys,
    .keys_size = sizeof(yolo_keys),
    .build = build,
};

const layer_type gaussian_yolo_layer = {
    .name = "Gaussian_yolo",
    .keys = gaussian_keys,
    .keys_size = sizeof(yolo_keys),
    .build = build_gaussian,
};
