/* [net]: the input's shape, and how to train. */
#pragma once

#include "cfg/cfg.h"

typedef enum {
    POLICY_CONSTANT,
    POLICY_STEPS,
    POLICY_STEP,
    POLICY_EXP,
    POLICY_POLY,
    POLICY_SIGMOID,
    POLICY_RANDOM,
    POLICY_SGDR,
} rate_policy;

typedef struct {
    int width, height, depth;
    int channels; /* of all slices together */
    int inputs;   /* as written */
    int batch;    /* a multiple of subdivisions */
    int subdivisions;
    const char *data;

    int max_batches, burn_in;
    float learning_rate, momentum, decay, power;
    rate_policy policy;
    int step;
    float scale, gamma;
    cfg_ints steps;
    cfg_floats scales;
    float learning_rate_min;
    int sgdr_cycle, sgdr_mult;
    bool adam, adamw;
    float clip_gradient;
    float B1, B2, eps;

    bool letter_box, flip, mosaic, mosaic_bound;
    float hue, saturation, exposure;
    int resize_step;

    float ema_alpha, angle, aspect, label_smooth_eps;
    int min_crop, max_crop, blur, gaussian_noise;
    int mixup; /* 0 or 1, and 0 with cutmix or mosaic */
    bool cutmix, dynamic_minibatch, try_fix_nan;
} net_settings;

extern const cfg_key net_section_keys[];

/* Fails unless a cfg's first section is [net]. */
bool net_section_is_first(const cfg_section *first, error *err);

bool net_section_parse(net_settings *settings, arena *a, const cfg_section *section, error *err);
