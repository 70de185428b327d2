/* The settings and records of the detector's ops. */
#pragma once

#include "math/box.h"

typedef struct {
    int classes;
} yolo_settings;
