/* The kernels in the shape that AVX-512 gives them. qemu cannot run that instruction set, so this
 * tests their logic on machines that lack it. */
#include "cpu/kernels.h"

#define KERNELS arm_wide_kernels
#define KERNELS_NAME "16 lanes"
#define KERNEL_TARGET
#define VECTOR_LANES 16
#define VECTOR_REGISTERS 32
#define NARROW_KERNELS cpu_baseline_kernels

#define PACKS_BYTES(lanes) (((lanes) > PACK ? 2 * PACK : PACK) * sizeof(float))
#define VECTOR_LOAD_PACKS(address, lanes) (*(wide *)memcpy(&(wide){0}, address, PACKS_BYTES(lanes)))
#define VECTOR_STORE_PACKS(address, lanes, x) memcpy(address, &(x), PACKS_BYTES(lanes))

#include "cpu/kernels/all.h"
