/* Generated sets of arrays to classify. */
#pragma once

#include "data/generated.h"

/* Noisy signals of 256 samples, of four waveforms. */
extern const generator signals_generator;

/* Volumes of 8 x 16 x 16, in which a blob moves in one of four directions from slice to slice. No
 * single slice tells which. */
extern const generator volumes_generator;
