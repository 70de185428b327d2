/* The implicit matrix product on plain fp32 multiply-adds, for any card and any storage type.
 *
 * A thread sums 8 rows by 8 columns, so four 16-byte reads of shared memory feed 64 multiply-adds,
 * and those are the limit. Panels pass through registers, where they are widened, into two buffers
 * laid out as [depth][width]; the next step's loads are in flight during this step's arithmetic. */
#include "cuda/conv.cuh"
#include "cuda/conv_gemm_kernels.cuh"

namespace
{

constexpr int STEP_DEPTH = 16, PRODUCTS_PER_CLOCK = 128;

/* A line holds the first halves of all its packs and then the second halves, so that neighbouring
 * threads read neighbouring banks. The gaps do the same for threads that write along the depth. */
template <int WIDTH>
struct alignas(16) float_panel {
    static constexpr int HALF = WIDTH / 2 + 8, PITCH = WIDTH + 8, SKEW = 16;
    float cells[STEP_DEPTH * PITCH + SKEW];

    static __device__ uint32_t place(uint32_t depth, uint32_t index)
    {
        return depth * PITCH + depth / PACK * SKEW + index / 4 % 2 * HALF + index / PACK * 4 +
               index % 4;
    }
    __device__ pack<float> read(int depth, int first) const
    {
        pack<float> values;
#pragma unroll
        for (int half = 0; half < 2; half++)
            reinterpret_cast<float4 *>(&values)[half] =
                *reinterpret_cast<const float4 *>(cells + place(depth, first) + half * HALF);
        return values;
    }
    __device__ void write_across(int depth, int first, const pack<float> &values)
    {
#pragma unroll
        for (int half = 0; half < 2; half++)
            *reinterpret_cast<float4 *>(cells + place(depth, first) + half * HALF) =
                reinterpret_cast<const float4 *>(&values)[half];
    }
    __device__ void write_along(int depth, int index, const pack<float> &values)
    {
#pragma unroll
        for (int k = 0; k < PACK; k++) cells[place(depth, index) + k * PITCH] = values.lane[k];
    }
};

/* A thread's packs of one panel, between global and shared memory. */
template <class T, class Operand>
struct packs_in_flight {
    pack<T> packs[Operand::OWN_LINES][Operand::OWN_PACKS];

    __device__ void fetch(const Operand &operand, int step)
    {
        operand.gather(step, [&](int i, int j, const T *from, bool exists) {
            packs[i][j] = pack_fetch_or_zero(from, exists);
        });
    }

    template <class Panel>
    __device__ void deliver(Panel &to) const
    {
#pragma unroll
        for (int n = 0; n < Operand::OWN_LINES * Operand::OWN_PACKS; n++) {
            int i = n / Operand::OWN_PACKS, j = n % Operand::OWN_PACKS;
            int line = Operand::line(i), first = Operand::pack_in_line(j) * PACK;
            if constexpr (Operand::ALONG_DEPTH)
                to.write_along(first, line, pack_widen(packs[i][j]));
            else
                to.write_across(line, first, pack_widen(packs[i][j]));
        }
    }
};

template <class T, int TILE_ROWS, int TILE_COLUMNS>
struct fma_engine {
    using element = T;
    static constexpr bool AVAILABLE = true;
    static constexpr int ROWS = TILE_ROWS, COLUMNS = TILE_COLUMNS, DEPTH = STEP_DEPTH;
    static constexpr int THREADS = ROWS / PACK * (COLUMNS / PACK), RESIDENT_BLOCKS = 384 / THREADS;
    static constexpr int BATCH = 2, BATCHES = PACK / BATCH;

    struct buffer {
        float_panel<ROWS> a;
        float_panel<COLUMNS> b;
    };
    static constexpr size_t SHARED_BYTES = 2 * sizeof(buffer);

    pack<float> sums[PACK] = {};

    /* Four neighbouring threads form a square, which lets pairs of them share every read. */
    static __device__ int slot()
    {
        return (int)(threadIdx.x / (2 * COLUMNS / PACK) * 2 + threadIdx.x % 2);
    }
    static __device__ int column()
    {
        return (int)(threadIdx.x / 2 % (COLUMNS / PACK)) * PACK;
    }
    static __device__ int row(int batch, int i)
    {
        return slot() * PACK + batch * BATCH + i;
    }

    __device__ void add_products(const buffer &from)
    {
#pragma unroll 8
        for (int depth = 0; depth < DEPTH; depth++) {
            pack<float> a = from.a.read(depth, row(0, 0)), b = from.b.read(depth, column());
#pragma unroll
            for (int n = 0; n < PACK * PACK; n++)
                sums[n / PACK].lane[n % PACK] += a.lane[n / PACK] * b.lane[n % PACK];
        }
    }

    template <class A, class B>
    __device__ void multiply(char *shared, const A &a, const B &b, step_range steps)
    {
        buffer *buffers = reinterpret_cast<buffer *>(shared);
        packs_in_flight<T, A> next_a;
        packs_in_flight<T, B> next_b;
        for (int step = steps.first - 1; step < steps.end; step++) {
            bool has_next = step + 1 < steps.end;
            if (has_next) {
                next_a.fetch(a, step + 1);
                next_b.fetch(b, step + 1);
            }
            if (step >= steps.first) add_products(buffers[step & 1]);
            if (has_next) {
                next_a.deliver(buffers[~step & 1].a);
                next_b.deliver(buffers[~step & 1].b);
            }
            __syncthreads();
        }
    }

    /* Registers cannot be indexed, so each batch moves the rest up. */
    __device__ void take(pack<float> (&values)[BATCH], char *, int)
    {
#pragma unroll
        for (int i = 0; i < PACK; i++) (i < BATCH ? values[i] : sums[i - BATCH]) = sums[i];
    }
};

template <class T>
constexpr gemm_tile TILES[] = {
    gemm_tile_of<fma_engine<T, 128, 64>>("conv general 128x64"),
    gemm_tile_of<fma_engine<T, 128, 32>>("conv general 128x32"),
};

} // namespace

void conv_general(gpu_queue *q, const op &o)
{
    with_element_type(conv_source(o).type, [&](auto element) {
        using T = decltype(element);
        conv_gemm(q, o, {TILES<T>, COUNT_OF(TILES<T>), PRODUCTS_PER_CLOCK});
    });
}
