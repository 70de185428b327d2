/* The kernels for AVX-512. */
#include "cpu/kernels.h"

#ifdef __x86_64__
#include <immintrin.h>

#define KERNELS cpu_avx512_kernels
#define KERNELS_NAME "AVX-512"
#define KERNEL_TARGET __attribute__((target("avx2,fma,avx512f,avx512vl,avx512dq")))
#define VECTOR_LANES 16
#define VECTOR_REGISTERS 32
#define VECTOR_MAX _mm512_max_ps
#define VECTOR_MASK(lanes) ((__mmask16)((lanes) > PACK ? 0xFFFF : 0xFF))
#define VECTOR_LOAD_PACKS(address, lanes) _mm512_maskz_loadu_ps(VECTOR_MASK(lanes), address)
#define VECTOR_STORE_PACKS(address, lanes, x) _mm512_mask_storeu_ps(address, VECTOR_MASK(lanes), x)
#define NARROW_KERNELS cpu_avx2_kernels

#include "cpu/kernels/all.h"
#endif
