/* Hopper's matrix instruction. A warpgroup adds A (64 x 16) times B (16 x COLUMNS), both in shared
 * memory, to sums in its registers. Of a warp's 16 rows, lane l holds rows l / 4 and l / 4 + 8:
 * sums[4 j + 2 r + e] is row l / 4 + 8 r, column 8 j + 2 (l % 4) + e.
 *
 * An operand is made of lines of 64 or 128 bytes, swizzled as the copy engine leaves them. The
 * swizzle is a function of the address alone, so an operand may start on any line: this is what
 * lets every tap of a window read the same patch of pixels. */
#pragma once

#include "cuda/queue.cuh"

enum { WGMMA_ROWS = 64, WGMMA_DEPTH = 16, WGMMA_MAX_COLUMNS = 256 };

/* Whether an operand's lines run along the summed dimension or across it. */
enum line_direction { ALONG_DEPTH, ACROSS_DEPTH };

/* A descriptor without its address. Groups of 8 lines are `group_bytes` apart. If lines run across
 * the depth and the operand is wider than one, its strips are `strip_bytes` apart. */
inline uint64_t operand_layout(uint32_t line_bytes, uint32_t group_bytes, uint32_t strip_bytes = 16)
{
    uint64_t swizzle = line_bytes == 128 ? 1 : 2;
    return swizzle << 62 | (uint64_t)(group_bytes / 16) << 32 | (uint64_t)(strip_bytes / 16) << 16;
}

struct operand {
    uint32_t low, high;

    __device__ operand after(uint32_t bytes) const
    {
        return after_units(bytes / 16);
    }
    __device__ operand after_units(uint32_t units) const
    {
        return {low + units, high};
    }
    __device__ uint64_t descriptor() const
    {
        return (uint64_t)high << 32 | low;
    }
};

__device__ __forceinline__ operand operand_at(uint64_t layout, uint32_t address)
{
    return {(uint32_t)layout + (address & 0x3FFFF) / 16, (uint32_t)(layout >> 32)};
}

__device__ __forceinline__ void wgmma_begin()
{
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ __forceinline__ void wgmma_commit()
{
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/* Waits for all but the last PENDING commits. */
template <int PENDING>
__device__ __forceinline__ void wgmma_await()
{
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

/* Keeps the compiler from reading sums before the wait that completes them. */
template <int COUNT>
__device__ __forceinline__ void wgmma_settle(float (&sums)[COUNT])
{
#pragma unroll
    for (int i = 0; i < COUNT; i++) asm volatile("" : "+f"(sums[i])::"memory");
}

/* The instruction names every register, so each width needs its own text.
 * ROW(columns, the operand numbers of the five inputs) */
/* clang-format off */
#define NAMES_16 "%0,%1,%2,%3,%4,%5,%6,%7"
#define NAMES_32 NAMES_16 ",%8,%9,%10,%11,%12,%13,%14,%15"
#define NAMES_48 NAMES_32 ",%16,%17,%18,%19,%20,%21,%22,%23"
#define NAMES_64 NAMES_48 ",%24,%25,%26,%27,%28,%29,%30,%31"
#define NAMES_80 NAMES_64 ",%32,%33,%34,%35,%36,%37,%38,%39"
#define NAMES_96 NAMES_80 ",%40,%41,%42,%43,%44,%45,%46,%47"
#define NAMES_112 NAMES_96 ",%48,%49,%50,%51,%52,%53,%54,%55"
#define NAMES_128 NAMES_112 ",%56,%57,%58,%59,%60,%61,%62,%63"
#define NAMES_144 NAMES_128 ",%64,%65,%66,%67,%68,%69,%70,%71"
#define NAMES_160 NAMES_144 ",%72,%73,%74,%75,%76,%77,%78,%79"
#define NAMES_176 NAMES_160 ",%80,%81,%82,%83,%84,%85,%86,%87"
#define NAMES_192 NAMES_176 ",%88,%89,%90,%91,%92,%93,%94,%95"
#define NAMES_208 NAMES_192 ",%96,%97,%98,%99,%100,%101,%102,%103"
#define NAMES_224 NAMES_208 ",%104,%105,%106,%107,%108,%109,%110,%111"
#define NAMES_240 NAMES_224 ",%112,%113,%114,%115,%116,%117,%118,%119"
#define NAMES_256 NAMES_240 ",%120,%121,%122,%123,%124,%125,%126,%127"

#define EIGHT_SUMS(i) "+f"(sums[i]), "+f"(sums[(i) + 1]), "+f"(sums[(i) + 2]), "+f"(sums[(i) + 3]), \
    "+f"(sums[(i) + 4]), "+f"(sums[(i) + 5]), "+f"(sums[(i) + 6]), "+f"(sums[(i) + 7])
#define SUMS_16 EIGHT_SUMS(0)
#define SUMS_32 SUMS_16, EIGHT_SUMS(8)
#define SUMS_48 SUMS_32, EIGHT_SUMS(16)
#define SUMS_64 SUMS_48, EIGHT_SUMS(24)
#define SUMS_80 SUMS_64, EIGHT_SUMS(32)
#define SUMS_96 SUMS_80, EIGHT_SUMS(40)
#define SUMS_112 SUMS_96, EIGHT_SUMS(48)
#define SUMS_128 SUMS_112, EIGHT_SUMS(56)
#define SUMS_144 SUMS_128, EIGHT_SUMS(64)
#define SUMS_160 SUMS_144, EIGHT_SUMS(72)
#define SUMS_176 SUMS_160, EIGHT_SUMS(80)
#define SUMS_192 SUMS_176, EIGHT_SUMS(88)
#define SUMS_208 SUMS_192, EIGHT_SUMS(96)
#define SUMS_224 SUMS_208, EIGHT_SUMS(104)
#define SUMS_240 SUMS_224, EIGHT_SUMS(112)
#define SUMS_256 SUMS_240, EIGHT_SUMS(120)

#define WGMMA_WIDTHS(ROW) \
    ROW(16, 8, 9, 10, 11, 12) ROW(32, 16, 17, 18, 19, 20) \
    ROW(48, 24, 25, 26, 27, 28) ROW(64, 32, 33, 34, 35, 36) \
    ROW(80, 40, 41, 42, 43, 44) ROW(96, 48, 49, 50, 51, 52) \
    ROW(112, 56, 57, 58, 59, 60) ROW(128, 64, 65, 66, 67, 68) \
    ROW(144, 72, 73, 74, 75, 76) ROW(160, 80, 81, 82, 83, 84) \
    ROW(176, 88, 89, 90, 91, 92) ROW(192, 96, 97, 98, 99, 100) \
    ROW(208, 104, 105, 106, 107, 108) ROW(224, 112, 113, 114, 115, 116) \
    ROW(240, 120, 121, 122, 123, 124) ROW(256, 128, 129, 130, 131, 132)

#define WGMMA_OF_TYPE(type, columns, a_at, b_at, keep_at, a_lines_at, b_lines_at) \
    asm volatile("{.reg .pred keep; setp.ne.u32 keep, %" #keep_at ", 0;\n" \
                 "wgmma.mma_async.sync.aligned.m64n" #columns "k16.f32." type "." type \
                 " {" NAMES_##columns "}, %" #a_at ", %" #b_at ", keep, 1, 1, %" #a_lines_at \
                 ", %" #b_lines_at ";}" \
                 : SUMS_##columns \
                 : "l"(a.descriptor()), "l"(b.descriptor()), "r"((uint32_t)keep), \
                   "n"((int)A_LINES), "n"((int)B_LINES))

#define WGMMA_IF_WIDTH(columns, ...) \
    if constexpr (COLUMNS == columns) { \
        if constexpr (std::is_same_v<T, __half>) WGMMA_OF_TYPE("f16", columns, __VA_ARGS__); \
        else WGMMA_OF_TYPE("bf16", columns, __VA_ARGS__); \
    }
/* clang-format on */

/* sums = a b, plus their old values if `keep`. */
template <class T, int COLUMNS, line_direction A_LINES, line_direction B_LINES, int COUNT>
__device__ __forceinline__ void wgmma(float (&sums)[COUNT], operand a, operand b, bool keep)
{
    static_assert(COLUMNS % 16 == 0 && COLUMNS <= WGMMA_MAX_COLUMNS && COLUMNS / 2 <= COUNT);
    WGMMA_WIDTHS(WGMMA_IF_WIDTH)
}

/* Calls body(std::integral_constant<int, value>) for a `value` among FIRST, FIRST + STEP ... LAST.
 * Registers can only be chosen by constants, and this lets one kernel serve many tile widths. */
template <int FIRST, int LAST, int STEP, class Body>
__device__ __forceinline__ void with_constant(int value, Body body)
{
    if constexpr (FIRST == LAST) {
        body(std::integral_constant<int, FIRST>{});
    } else {
        constexpr int MIDDLE = FIRST + (LAST - FIRST) / STEP / 2 * STEP;
        if (value <= MIDDLE)
            with_constant<FIRST, MIDDLE, STEP>(value, body);
        else
            with_constant<MIDDLE + STEP, LAST, STEP>(value, body);
    }
}
