/* One build of the kernels. The file that includes this defines KERNELS and KERNELS_NAME, the
 * function attribute KERNEL_TARGET, VECTOR_LANES and VECTOR_REGISTERS. */
#pragma once

#include "cpu/kernels/activate.h"
#include "cpu/kernels/copy.h"
#include "cpu/kernels/correlate.h"
#include "cpu/kernels/moments.h"
#include "cpu/kernels/pool_grad.h"
#include "cpu/kernels/product.h"
#include "cpu/kernels/sample.h"
#include "cpu/kernels/update.h"

const cpu_kernels KERNELS = {
    .name = KERNELS_NAME,
    .vector_lanes = VECTOR_LANES,
    .panel_lanes = PANEL_VECTORS * VECTOR_LANES,
    .multiply = multiply,
    .store_tile = store_tile,
    .copy_rows = copy_rows,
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
