/* The kernels for what every 64-bit CPU has: SSE2 on x86, NEON on Arm. */
#define KERNELS cpu_baseline_kernels
#define VECTOR_LANES 4
#ifdef __aarch64__
#define KERNELS_NAME "NEON"
#define VECTOR_REGISTERS 32
#else
#define KERNELS_NAME "SSE2"
#define VECTOR_REGISTERS 16
#endif
#define KERNEL_TARGET
#define NARROW_KERNELS KERNELS

#include "cpu/kernels/all.h"
