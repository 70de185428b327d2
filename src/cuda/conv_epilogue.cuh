/* What becomes of a convolution's sums: bias, activation and addend, or batch statistics. A thread
 * finishes whole packs, always of the same channels. */
#pragma once

#include "cuda/activation.cuh"
#include "cuda/conv_window.cuh"
#include "cuda/ops.cuh"

struct conv_epilogue {
    tensor out, addend;
    const float *bias;
    ::activation activation;
    float *moments; /* as gpu_finish_moments takes them, or null */
};

inline conv_epilogue conv_epilogue_of(const op &o)
{
    return {o.out, o.addend, static_cast<const float *>(o.bias.data),
            o.kind == OP_CONV ? o.activation : ACTIVATION_LINEAR, nullptr};
}

/* A block works within one of these groups of images. */
inline int conv_statistic_groups(const op &o)
{
    return tensor_exists(o.stats) ? o.stats.n : 1;
}

/* Calls `launch` with the op's epilogue. If the op has statistics, the kernel is to leave `parts`
 * sums for each group. */
template <class Launch>
void with_conv_epilogue(gpu_queue *q, const op &o, int parts, Launch launch)
{
    conv_epilogue epilogue = conv_epilogue_of(o);
    if (!tensor_exists(o.stats)) return launch(epilogue);
    epilogue.moments = queue_scratch<float>(q, (size_t)o.stats.n * parts * 2 * tensor_lanes(o.out));
    launch(epilogue);
    gpu_finish_moments(q, o, o.out, epilogue.moments, parts);
}

/* The functions below take N packs of one channel range. A pixel of -1 is skipped. */

template <class T, int N>
__device__ __forceinline__ void store_packs(const tensor &out, const pack<float> (&values)[N],
                                            const int (&pixels)[N], int channel)
{
#pragma unroll
    for (int i = 0; i < N; i++)
        if (pixels[i] >= 0)
            pack_store(pixels_after(tensor_at<T>(out, 0, channel), pixels[i], out.stride),
                       values[i]);
}

template <class T, int N>
__device__ __forceinline__ void epilogue_fetch_addends(pack<T> (&addends)[N],
                                                       const conv_epilogue &e,
                                                       const int (&pixels)[N], int channel)
{
#pragma unroll
    for (int i = 0; i < N; i++)
        if (tensor_exists(e.addend) && pixels[i] >= 0)
            addends[i] = pack_fetch(
                pixels_after(tensor_at<T>(e.addend, 0, channel), pixels[i], e.addend.stride));
}

template <int N>
__device__ __forceinline__ void epilogue_activate(pack<float> (&values)[N], const conv_epilogue &e,
                                                  int channel)
{
    if (channel >= e.out.c) return;
    if (e.bias) {
        pack<float> bias = pack_load(e.bias + channel);
#pragma unroll
        for (int i = 0; i < N * PACK; i++) values[i / PACK].lane[i % PACK] += bias.lane[i % PACK];
    }
    replace_by_values(e.activation, reinterpret_cast<float(&)[N * PACK]>(values));
}

template <class T, int N>
__device__ __forceinline__ void epilogue_store(const conv_epilogue &e, pack<float> (&values)[N],
                                               const pack<T> (&addends)[N], const int (&pixels)[N],
                                               int channel)
{
    if (tensor_exists(e.addend)) {
#pragma unroll
        for (int i = 0; i < N; i++) {
            pack<float> addend = pack_widen(addends[i]);
#pragma unroll
            for (int k = 0; k < PACK; k++) values[i].lane[k] += addend.lane[k];
        }
    }
    if (e.out.c % PACK != 0) {
#pragma unroll
        for (int i = 0; i < N; i++) pack_clear_spare(values[i], e.out.c - channel);
    }
    store_packs<T>(e.out, values, pixels, channel);
}

template <class T, int N>
__device__ __forceinline__ void epilogue_finish(const conv_epilogue &e, pack<float> (&values)[N],
                                                const int (&pixels)[N], int channel)
{
    pack<T> addends[N];
    epilogue_fetch_addends(addends, e, pixels, channel);
    epilogue_activate(values, e, channel);
    epilogue_store(e, values, addends, pixels, channel);
}

/* Sums that a block takes over its threads, in a fixed order. A thread holds ROWS rows of one pack
 * of columns, and the threads that hold the same pack are told apart by their slot. */
template <int ROWS>
struct column_sums {
    pack<float> rows[ROWS] = {};

    static constexpr __host__ __device__ size_t shared_bytes(int threads)
    {
        return threads * sizeof(pack<float>) * ROWS;
    }

    /* Every thread of the block calls this, and `take(row, column, total)` gets each sum once. */
    template <class Take>
    __device__ void reduce(float *shared, int slot, int slots, int column, int columns,
                           Take take) const
    {
        __syncthreads();
#pragma unroll
        for (int row = 0; row < ROWS; row++)
            if (slot < slots)
                pack_store(shared + (slot * ROWS + row) * columns + column, rows[row]);
        __syncthreads();
        for (int i = threadIdx.x; i < ROWS * columns; i += blockDim.x) {
            float total = 0.0f;
#pragma unroll 8
            for (int s = 0; s < slots; s++) total += shared[s * ROWS * columns + i];
            take(i / columns, i % columns, total);
        }
    }
};

/* A block's share of the channels, and a thread's place in it. */
struct channel_share {
    int first, width, end; /* channels from `end` on are not the block's */
    int column, slot, slots;
};

struct moment_sums : column_sums<2> {
    template <int N>
    __device__ void add(const pack<float> (&values)[N], const int (&pixels)[N])
    {
#pragma unroll
        for (int i = 0; i < N * PACK; i++) {
            float value = values[i / PACK].lane[i % PACK];
            if (pixels[i / PACK] < 0) continue;
            rows[0].lane[i % PACK] += value;
            rows[1].lane[i % PACK] += value * value;
        }
    }

    /* `part` counts across the statistic groups. */
    __device__ void publish(const conv_epilogue &e, float *shared, size_t part,
                            const channel_share &share) const
    {
        int lanes = tensor_lanes(e.out), end = ROUND_UP(share.end, PACK);
        reduce(shared, share.slot, share.slots, share.column, share.width,
               [&](int row, int column, float total) {
                   int channel = share.first + column;
                   if (channel < end) e.moments[(part * 2 + row) * lanes + channel] = total;
               });
    }
};
