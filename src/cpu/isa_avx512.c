/* The kernels for AVX-512. */
#include "cpu/kernels.h"

#ifdef __x86_64__
#define KERNELS cpu_avx512_kernels
#define KERNELS_NAME "AVX-512"
#define KERNEL_TARGET __attribute__((target("avx2,fma,avx512f,avx512vl,avx512dq")))
#define VECTOR_LANES 16
#define VECTOR_REGISTERS 32

#include "cpu/kernels/all.h"
#endif
