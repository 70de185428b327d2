/* One build of the kernels. The file that includes this defines KERNELS, KERNELS_NAME and
 * NARROW_KERNELS, the function attribute KERNEL_TARGET, VECTOR_LANES and VECTOR_REGISTERS, and
 * the VECTOR_ instructions that vector.h asks for. */
#pragma once

#include "cpu/kernels/activate.h"
#include "cpu/kernels/copy.h"
#include "cpu/kernels/correlate.h"
#include "cpu/kernels/depthwise.h"
#include "cpu/kernels/moments.h"
#include "cpu/kernels/pool_grad.h"
#include "cpu/kernels/product.h"
#include "cpu/kernels/sample.h"
#include "cpu/kernels/update.h"
#include "cpu/kernels/winograd.h"

const cpu_kernels KERNELS = {
    .name = KERNELS_NAME,
    .vector_lanes = VECTOR_LANES,
    .panel_lanes = PANEL_VECTORS * VECTOR_LANES,
    .winograd_lanes = WINOGRAD_LANES,
    .winograd_chunk = WINOGRAD_CHUNK,
    .narrow = &NARROW_KERNELS,
    .multiply = multiply,
    .store_tile = store_tile,
    .copy_rows = copy_rows,
    .depthwise = depthwise,
    .winograd_inputs = winograd_inputs,
    .winograd_multiply = winograd_multiply,
    .winograd_results = winograd_results,
    .winograd_gradients = winograd_gradients,
    .winograd_filters = winograd_filters,
    .moments = moments,
    .activate = activate,
    .activate_grad = activate_grad,
    .pool = pool,
    .pool_grad = pool_grad,
    .correlate = correlate,
    .copy = copy,
    .update = update,
    .sample = make_samples,
};
