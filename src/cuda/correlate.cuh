/* What the correlation kernels share. They work on tiles of 8 x 8 queries. Motion is mostly smooth,
 * so a tile's windows nearly coincide, and the tile meets the cells of their bounding box in one
 * matrix product.
 *
 * With a step between cells, a query only meets pixels that are a multiple of the step away. An
 * image then falls into step x step planes, each a problem of its own with a step of 1. */
#pragma once

#include "cuda/conv_tensor_core.cuh"

#include <limits.h>

namespace correlate
{

enum { WARPS = 8, THREADS = WARPS * WARP, TILE = 8, QUERIES = TILE * TILE };
constexpr unsigned ALL_LANES = 0xFFFFFFFFU;

/* Channels move in units of 16 bytes. */
enum { UNIT_BYTES = 16 };
template <class T>
constexpr int UNIT = UNIT_BYTES / sizeof(T);

/* One plane of one tensor. */
struct plane {
    int first, w, h;
    int across, down; /* pixels to the next cell */

    /* -1 outside the plane. */
    __device__ int pixel(int x, int y) const
    {
        bool inside = (unsigned)x < (unsigned)w && (unsigned)y < (unsigned)h;
        return inside ? first + y * down + x * across : -1;
    }
};

/* How a map is cut into planes, and those into tiles. */
struct tiling {
    int step, planes;
    divisor phases_x, phases_y;
    divisor tiles_x, tiles; /* in the largest plane */

    tiling(const tensor &map, int cell_step)
        : step(cell_step), planes(map.n * MIN(step, map.w) * MIN(step, map.h)),
          phases_x(MIN(step, map.w)), phases_y(MIN(step, map.h)),
          tiles_x(DIVIDE_UP(map.w, step * TILE)),
          tiles(tiles_x.value * DIVIDE_UP(map.h, step * TILE))
    {
    }

    __device__ plane plane_of(const tensor &map, unsigned index) const
    {
        if (step == 1) return {(int)index * map.h * map.w, map.w, map.h, 1, map.w};
        int x = phases_x.split(index), y = phases_y.split(index);
        return {((int)index * map.h + y) * map.w + x, DIVIDE_UP(map.w - x, step),
                DIVIDE_UP(map.h - y, step), step, step * map.w};
    }

    __device__ int2 corner_of(unsigned tile) const
    {
        int x = tiles_x.split(tile);
        return {x * TILE, (int)tile * TILE};
    }
};

/* The op as each plane sees it. */
static inline op within_planes(op o)
{
    o.correlation.step = 1;
    return o;
}

struct query_tile {
    plane map;
    int2 corner;

    __device__ int pixel(unsigned query) const
    {
        return map.pixel(corner.x + query % TILE, corner.y + query / TILE);
    }
};

/* The ends are not included. */
struct alignas(16) cell_box {
    int left, top, right, bottom;

    __device__ bool is_empty() const
    {
        return left >= right || top >= bottom;
    }
    __device__ int cells() const
    {
        return is_empty() ? 0 : (right - left) * (bottom - top);
    }
    __device__ cell_box clipped(cell_box to) const
    {
        return {max(left, to.left), max(top, to.top), min(right, to.right), min(bottom, to.bottom)};
    }
};

static __device__ __forceinline__ cell_box square_at(int x, int y, int side)
{
    return {x, y, x + side, y + side};
}

/* A box's cells, row by row. Their count times its width must be below 2^30. */
struct cell_list {
    int left, top, width, count;
    unsigned inverse;

    __device__ explicit cell_list(cell_box box)
        : left(box.left), top(box.top), width(box.right - box.left), count(box.cells()),
          inverse(0x80000000U / max(width, 1) + 1)
    {
    }
    /* Those past the last are in no map and in no window. */
    __device__ int2 operator[](int index) const
    {
        int row = (int)__umulhi(2 * index, inverse);
        return {left + index - row * width, index < count ? top + row : 3 << 28};
    }
};

static __device__ __forceinline__ bool is_in_window(int2 cell, int2 corner, int side)
{
    return max((unsigned)(cell.x - corner.x), (unsigned)(cell.y - corner.y)) < (unsigned)side;
}

/* So that it moves in one piece. */
struct alignas(16) placed_window : correlation_window {
};

static __device__ __forceinline__ int warp_least(int value)
{
#if __CUDA_ARCH__ >= 800
    return __reduce_min_sync(ALL_LANES, value);
#else
    for (int d = WARP / 2; d > 0; d /= 2) value = min(value, __shfl_xor_sync(ALL_LANES, value, d));
    return value;
#endif
}

/* Zeros unless they exist. */
template <class T>
__device__ __forceinline__ float2 load_pair(const T *from, bool exists = true)
{
    if constexpr (std::is_same_v<T, float>)
        return exists ? *reinterpret_cast<const float2 *>(from) : float2{};
    else
        return pair_widen<T>(exists ? *reinterpret_cast<const uint32_t *>(from) : 0);
}

template <class T>
__device__ __forceinline__ void store_pair(T *to, float first, float second)
{
    if constexpr (std::is_same_v<T, float>)
        *reinterpret_cast<float2 *>(to) = {first, second};
    else
        *reinterpret_cast<uint32_t *>(to) = pair_round<T>(first, second);
}

/* Which windows of a tile are meant, or which square piece of each. */
struct window_choice {
    int set, level;
    int side;
    int2 offset;
};

/* Called by one whole warp. Stores the windows, and the bounding box of their cells in `cells`. */
template <class T>
__device__ __forceinline__ void place_windows(placed_window *to, cell_box *box, const op &o,
                                              query_tile tile, plane cells, window_choice choice)
{
    cell_box all = {INT_MAX, INT_MAX, 0, 0};
#pragma unroll
    for (int half = 0; half < QUERIES / WARP; half++) {
        int query = half * WARP + threadIdx.x % WARP, pixel = tile.pixel(query);
        float2 uv = {0.0f, 0.0f};
        if (pixel >= 0 && tensor_exists(o.coords))
            uv = o.coords.type == DTYPE_F32
                     ? load_pair(tensor_at<float>(o.coords, pixel, 2 * choice.set))
                     : load_pair(tensor_at<T>(o.coords, pixel, 2 * choice.set));
        correlation_window w =
            pixel < 0
                ? correlation_nowhere()
                : correlation_place(&o.correlation, choice.level, tile.corner.x + query % TILE,
                                    tile.corner.y + query / TILE, uv.x, uv.y);
        w.x += choice.offset.x;
        w.y += choice.offset.y;
        to[query] = {w};
        cell_box own = square_at(w.x, w.y, choice.side).clipped({0, 0, cells.w, cells.h});
        if (!own.is_empty())
            all = {min(all.left, own.left), min(all.top, own.top), max(all.right, own.right),
                   max(all.bottom, own.bottom)};
    }
    all = {warp_least(all.left), warp_least(all.top), -warp_least(-all.right),
           -warp_least(-all.bottom)};
    if (threadIdx.x % WARP == 0) *box = all;
}

/* Whether it is cheaper for each query to read its own window than for the tile to take the box. */
template <bool TENSOR_CORES>
__device__ __forceinline__ bool is_scattered(cell_box box, int side)
{
    constexpr int MOST_LISTED = 1 << 15;
    return box.cells() > min((TENSOR_CORES ? 24 : 10) * side * side + 2 * QUERIES, MOST_LISTED);
}

/* Keeps a value in a register. Short of those, the compiler works it out again in every round of a
 * loop, which here would take longer than the round's own work. */
static __device__ __forceinline__ uint32_t kept(uint32_t value)
{
    asm volatile("" : "+r"(value));
    return value;
}

/* The warp's own row of a tile. */
struct query_row {
    int first, count; /* queries */
    int pixel, across;

    __device__ explicit query_row(query_tile tile)
        : first(threadIdx.x / WARP * TILE), pixel(tile.pixel(first)), across(tile.map.across)
    {
        count = pixel < 0 ? 0 : tile.map.w - tile.corner.x;
    }
    __device__ int pixel_of(int k) const
    {
        return pixel + k * across;
    }
    template <class T>
    __device__ void store(channel_run<T> to, const float (&values)[TILE]) const
    {
        auto store_first = [&](int queries) {
#pragma unroll
            for (int k = 0; k < TILE; k++)
                if (k < queries) *to.at(pixel_of(k)) = T(values[k]);
        };
        if (count >= TILE) /* the usual case then has no conditions */
            store_first(TILE);
        else
            store_first(count);
    }
};

template <class T>
__device__ __forceinline__ T &shared_at(uint32_t address)
{
    return *static_cast<T *>(__cvta_shared_to_generic(address));
}

static __device__ __forceinline__ uint4 fetch_unit(const void *from, bool exists)
{
    return exists ? *static_cast<const uint4 *>(from) : uint4{};
}

/* The same into shared memory, where it is once await_units() has returned. */
static __device__ __forceinline__ void copy_unit(uint32_t to, const void *from, bool exists)
{
#if __CUDA_ARCH__ >= 800
    copy_async<UNIT_BYTES>(to, from, exists);
#else
    shared_at<uint4>(to) = fetch_unit(from, exists);
#endif
}

/* For the whole block. */
static __device__ __forceinline__ void await_units()
{
#if __CUDA_ARCH__ >= 800
    copies_commit();
    copies_await<0>();
#endif
    __syncthreads();
}

template <int N>
struct floats {
    float at[N];
};

/* `Bits` is a vector of CUDA's that holds elements of type T. */
template <class T, class Bits>
__device__ __forceinline__ auto widen(Bits bits)
{
    floats<sizeof bits / sizeof(T)> wide;
#pragma unroll
    for (int i = 0; i < (int)(sizeof bits / sizeof(T)); i += 2) {
        float2 pair = load_pair(reinterpret_cast<const T *>(&bits) + i);
        wide.at[i] = pair.x;
        wide.at[i + 1] = pair.y;
    }
    return wide;
}

/* A warp's share of a product with 64 rows: 32 of them, for a quarter of the columns. A lane has
 * 4 rows and PAIRS pairs of neighbouring columns, held as the tensor cores hold them. */
template <int PAIRS>
struct warp_sums {
    enum { ROWS = 4 };
    float fragments[2][PAIRS][4] = {};

    __device__ float &at(int i, int pair, int second)
    {
        return fragments[i / 2][pair][i % 2 * 2 + second];
    }
    static __device__ int first_row()
    {
        return threadIdx.x / WARP % 2 * 32;
    }
    static __device__ int row(int i)
    {
        return first_row() + threadIdx.x % WARP / 4 + 8 * i;
    }
    static __device__ int quarter()
    {
        return threadIdx.x / WARP / 2;
    }
};

static inline bool is_from_ampere_on(const gpu_card &card)
{
    return card.capability >= 80 && card.tier != TIER_GENERAL;
}

/* Calls body(T{}, std::bool_constant<TENSOR_CORES>{}). */
template <class Body>
void with_arithmetic(const gpu_card &card, dtype type, Body body)
{
    if (type != DTYPE_F32 && is_from_ampere_on(card))
        with_16_bit_type(type, [&](auto element) { body(element, std::true_type{}); });
    else
        with_element_type(type, [&](auto element) { body(element, std::false_type{}); });
}

} // namespace correlate
