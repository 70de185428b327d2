#include "layers/net_section.h"

#include <math.h>
#include <strings.h>

enum { MAX_SIDE = 1 << 16, MAX_BATCH = 1 << 20 };

static const char *const policy_names[] = {"constant", "steps",  "step", "exp", "poly",
                                           "sigmoid",  "random", "sgdr", NULL};

#define SIDE CFG_RANGE(1, MAX_SIDE)
#define COUNT CFG_RANGE(0, INT_MAX)
#define POSITIVE CFG_RANGE(0, FLT_MAX)
#define FRACTION CFG_RANGE(0, 1)

const cfg_key net_section_keys[] = {
    CFG_INT(net_settings, width, SIDE, .help = "of the input, in pixels"),
    CFG_INT(net_settings, height, SIDE, .help = "of the input, in pixels"),
    CFG_INT(net_settings, channels, SIDE, .help = "3 for colour, 1 for grey"),
    CFG_INT(net_settings, inputs, CFG_RANGE(1, INT_MAX),
            .help = "the length of a vector, in place of those three"),
    CFG_INT(net_settings, depth, .fallback = 1, CFG_RANGE(1, 4096),
            .help = "slices, if the input is a volume"),
    CFG_INT(net_settings, batch, .fallback = 1, CFG_RANGE(1, MAX_BATCH),
            .help = "images in a step"),
    CFG_INT(net_settings, subdivisions, .fallback = 1, CFG_RANGE(1, MAX_BATCH),
            .help = "groups of images with their own batch statistics"),
    CFG_TEXT(net_settings, data, .help = "the .data file to use when none is given"),

    CFG_INT(net_settings, max_batches, COUNT, .help = "steps to train for"),
    CFG_INT(net_settings, burn_in, COUNT, .help = "steps over which the rate rises from 0"),
    CFG_FLOAT(net_settings, learning_rate, .fallback = 0.001, POSITIVE, .help = "the full rate"),
    CFG_FLOAT(net_settings, momentum, .fallback = 0.9, FRACTION, .help = "of SGD"),
    CFG_FLOAT(net_settings, decay, .fallback = 0.0001, POSITIVE, .help = "of the kernels"),
    CFG_CHOICE(net_settings, policy, .choices = policy_names, .help = "how the rate changes"),
    CFG_FLOAT(net_settings, power, .fallback = 4, .help = "of burn-in, poly and random"),
    CFG_INT(net_settings, step, .fallback = 1, CFG_RANGE(1, INT_MAX),
            .help = "of step and sigmoid"),
    CFG_FLOAT(net_settings, scale, .fallback = 1, POSITIVE, .help = "of step"),
    CFG_FLOAT(net_settings, gamma, .fallback = 1, .help = "of exp and sigmoid"),
    CFG_INTS(net_settings, steps, .help = "when policy=steps changes the rate"),
    CFG_FLOATS(net_settings, scales, POSITIVE, .help = "what it multiplies the rate by each time"),
    CFG_FLOAT(net_settings, learning_rate_min, .fallback = 1e-5, POSITIVE, .help = "of sgdr"),
    CFG_INT(net_settings, sgdr_cycle, CFG_RANGE(1, INT_MAX),
            .help = "steps in the first cycle, if not max_batches"),
    CFG_INT(net_settings, sgdr_mult, .fallback = 2, CFG_RANGE(1, 1024),
            .help = "how many times longer each cycle is"),
    CFG_FLAG(net_settings, adam, .help = "train convolutions with Adam"),
    CFG_FLAG(net_settings, adamw,
             .help = "train all parameters with Adam, and decay kernels apart from it"),
    CFG_FLOAT(net_settings, clip_gradient, POSITIVE,
              .help = "limits the length of the whole mean gradient"),
    CFG_FLOAT(net_settings, B1, .fallback = 0.9, CFG_RANGE(0, 0.999999),
              .help = "Adam's first beta"),
    CFG_FLOAT(net_settings, B2, .fallback = 0.999, CFG_RANGE(0, 0.999999),
              .help = "Adam's second beta"),
    CFG_FLOAT(net_settings, eps, .fallback = 1e-6, CFG_RANGE(1e-30, 1), .help = "Adam's epsilon"),
    CFG_FLOAT(net_settings, ema_alpha, FRACTION, .help = "of a moving average of the weights"),

    CFG_FLAG(net_settings, letter_box, .help = "keep the aspect ratio of images"),
    CFG_FLAG(net_settings, flip, .fallback = 1, .help = "mirror half of the training images"),
    CFG_FLAG(net_settings, mosaic, .help = "make half of them from four images"),
    CFG_FLAG(net_settings, mosaic_bound, .help = "clip boxes to their quarter of a mosaic"),
    CFG_FLOAT(net_settings, hue, POSITIVE,
              .help = "the largest shift, as a fraction of the circle"),
    CFG_FLOAT(net_settings, saturation, .fallback = 1, POSITIVE, .help = "the largest factor"),
    CFG_FLOAT(net_settings, exposure, .fallback = 1, POSITIVE, .help = "the largest factor"),
    CFG_INT(net_settings, resize_step, .fallback = 32, CFG_RANGE(1, MAX_SIDE),
            .help = "random input sizes are multiples of this"),
    CFG_INT(net_settings, mixup, CFG_RANGE(0, 4),
            .help = "1 blends pairs of images; 2 is cutmix, 3 mosaic, and 4 both"),
    CFG_FLAG(net_settings, cutmix, .help = "paste part of one image into another"),
    CFG_INT(net_settings, blur, CFG_RANGE(0, MAX_SIDE), .help = "side of a random blur"),
    CFG_INT(net_settings, gaussian_noise, COUNT, .help = "deviation of random noise"),
    CFG_FLOAT(net_settings, angle, .help = "a classifier's largest rotation, in degrees"),
    CFG_FLOAT(net_settings, aspect, .fallback = 1, POSITIVE, .help = "its largest stretch"),
    CFG_INT(net_settings, min_crop, CFG_RANGE(0, 2 * MAX_SIDE),
            .help = "its least zoom, if not the width"),
    CFG_INT(net_settings, max_crop, CFG_RANGE(0, 2 * MAX_SIDE),
            .help = "its greatest zoom, if not twice the width"),
    CFG_FLOAT(net_settings, label_smooth_eps, FRACTION, .help = "its label smoothing"),
    CFG_FLAG(net_settings, dynamic_minibatch,
             .help = "only gets a warning: `batch` holds at every size"),
    CFG_FLAG(net_settings, try_fix_nan, .help = "only gets a warning: a bad step is skipped"),

    CFG_REFUSED("time_steps", 1),
    CFG_REFUSED("track", 0),
    CFG_REFUSED("contrastive", 0),
    CFG_REFUSED("unsupervised", 0),
    CFG_REFUSED("adversarial_lr", 0),
    CFG_REFUSED("attention", 0),
    CFG_REFUSED("weights_reject_freq", 0),
    CFG_REFUSED("equidistant_point", 0),
    CFG_REFUSED("badlabels_rejection_percentage", 0),
    CFG_REFUSED("num_sigmas_reject_badlabels", 0),
    CFG_IGNORED("seen"), /* in a stock cfg, and no misspelling of step */
    CFG_IGNORED("augment_speed"),
    CFG_IGNORED("sequential_subdivisions"),
    CFG_IGNORED("seq_scales"),
    CFG_IGNORED("contrastive_jit_flip"),
    CFG_IGNORED("contrastive_color"),
    CFG_IGNORED("loss_scale"),
    CFG_IGNORED("max_chart_loss"),
    CFG_IGNORED("optimized_memory"),
    CFG_IGNORED("workspace_size_limit_MB"),
    CFG_IGNORED("use_cuda_graph"),
    CFG_IGNORED("show_receptive_field"),
    {0},
};

/* Darknet trains on whole groups, and so do we, or a cfg would give another result here. */
static void round_batch(net_settings *s, const cfg_section *section, error *err)
{
    int batch = MAX(s->batch / s->subdivisions, 1) * s->subdivisions;
    const cfg_entry *entry = cfg_find(section, "subdivisions");
    int fewer = MIN(s->subdivisions, s->batch), more = fewer;
    while (s->batch % fewer != 0) fewer--;
    while (s->batch % more != 0) more++;
    if (batch != s->batch && entry)
        error_warn(err,
                   "%s:%d: subdivisions=%d does not divide batch=%d, so a training step has %d "
                   "images\n  fix: use subdivisions=%d or %s%d",
                   section->path, entry->line, s->subdivisions, s->batch, batch, fewer,
                   fewer == more ? "batch=" : "", fewer == more ? batch : more);
    s->batch = batch;
}

/* As in Darknet, cutmix and mosaic override mixup, whose higher numbers stand for them. */
static void settle_mixing(net_settings *s)
{
    if (s->cutmix || s->mosaic) s->mixup = 0;
    s->cutmix |= s->mixup == 2 || s->mixup == 4;
    s->mosaic |= s->mixup >= 3;
    s->mixup = s->mixup == 1;
}

/* A vector is an image of one pixel. */
static bool settle_input(net_settings *s, const cfg_section *section, error *err)
{
    if (s->inputs && !s->width && !s->height && !s->channels) {
        s->width = s->height = 1;
        s->channels = s->inputs / s->depth;
    }
    const char *missing = !s->width      ? "width"
                          : !s->height   ? "height"
                          : !s->channels ? "channels"
                                         : NULL;
    if (missing)
        return cfg_fail(err, section, NULL,
                        "has no %s\n  fix: add %s=, as an image needs width, height and channels",
                        missing, missing);
    s->channels *= s->depth;
    return !s->inputs || s->inputs == (double)s->width * s->height * s->channels ||
           cfg_fail(err, section, "inputs",
                    "inputs=%d is not the size of the input\n  fix: delete the line", s->inputs);
}

bool net_section_is_first(const cfg_section *first, error *err)
{
    return strcasecmp(first->name, "net") == 0 || strcasecmp(first->name, "network") == 0 ||
           cfg_fail(err, first, NULL, "comes first\n  fix: start the file with [net]");
}

bool net_section_parse(net_settings *s, arena *a, const cfg_section *section, error *err)
{
    if (!cfg_check_keys(section, net_section_keys, NULL, err) ||
        !cfg_parse(s, a, section, net_section_keys, err) || !settle_input(s, section, err))
        return false;
    if (s->policy == POLICY_STEPS && (s->steps.count == 0 || s->scales.count < s->steps.count))
        return cfg_fail(err, section, s->steps.count ? "steps" : "policy",
                        "policy=steps has %d steps and %d scales\n"
                        "  fix: give one scale for each step, as in steps=800,900 and scales=.1,.1",
                        s->steps.count, s->scales.count);
    if (s->adam && s->adamw)
        return cfg_fail(err, section, "adamw", "has two optimisers\n  fix: delete adam or adamw");
    if (!s->sgdr_cycle) s->sgdr_cycle = MAX(s->max_batches, 1);
    if (!s->min_crop) s->min_crop = s->width;
    if (!s->max_crop) s->max_crop = 2 * s->width;
    settle_mixing(s);
    round_batch(s, section, err);
    return true;
}
