/* The kernels for AVX2 with FMA. */
#include "cpu/kernels.h"

#ifdef __x86_64__
#define KERNELS cpu_avx2_kernels
#define KERNELS_NAME "AVX2"
#define KERNEL_TARGET __attribute__((target("avx2,fma")))
#define VECTOR_LANES 8
#define VECTOR_REGISTERS 16
#define VECTOR_MAX __builtin_ia32_maxps256
#define NARROW_KERNELS KERNELS

#include "cpu/kernels/all.h"
#endif
