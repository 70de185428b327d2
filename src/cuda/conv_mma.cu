/* The implicit matrix product on mma.sync, for 16-bit types from sm_80 on.
 *
 * Panels stream through a ring of stages in shared memory by cp.async, with one barrier a step.
 * A warp sums up to 64 x 64 results, and reads the next 16 units of depth while it multiplies the
 * last. Wide tiles are limited by the tensor cores and narrow ones by L2. Every tile fits the 99 KB
 * that consumer cards give a block. */
#include "cuda/conv.cuh"
#include "cuda/conv_gemm_kernels.cuh"
#include "cuda/conv_tensor_core.cuh"

namespace
{

constexpr int SIDE = 16; /* of the square that one ldmatrix reads */

/* One operand's panel in a stage. */
template <class Operand, int WARP_WIDTH, bool IS_LEFT>
struct staged_panel {
    static constexpr int LINE_BYTES = Operand::PACKS * 16;
    static constexpr int SQUARES = WARP_WIDTH / SIDE;
    static_assert(Operand::DOWN % 8 == 0 && (SQUARES & (SQUARES - 1)) == 0);

    const Operand &operand;
    uint32_t write_at, read_at;
    uint32_t fragments[2][SQUARES][4];

    /* The warp's share of the tile begins at row or column `first`. */
    __device__ staged_panel(const Operand &source, uint32_t first) : operand(source)
    {
        uint32_t lane = threadIdx.x % WARP;
        uint32_t wide_half = IS_LEFT ? lane / 8 % 2 : lane / 16;
        uint32_t deep_half = IS_LEFT ? lane / 16 : lane / 8 % 2;
        uint32_t line = (Operand::ALONG_DEPTH ? first + wide_half * 8 : deep_half * 8) + lane % 8;
        uint32_t pack = Operand::ALONG_DEPTH ? deep_half : first / PACK + wide_half;
        read_at = swizzled<Operand::PACKS>(line, pack);
        write_at = swizzled<Operand::PACKS>(Operand::line(0), Operand::pack_in_line(0));
    }

    __device__ void fill(uint32_t base, int step) const
    {
        operand.gather(step, [&](int i, int j, const void *from, bool exists) {
            uint32_t to =
                base + write_at + i * Operand::DOWN * LINE_BYTES + j * Operand::ACROSS * 16;
            copy_async<16>(to, from, exists);
        });
    }

    __device__ void read(uint32_t base, int slice)
    {
#pragma unroll
        for (int square = 0; square < SQUARES; square++) {
            int down = Operand::ALONG_DEPTH ? square : slice;
            int across = Operand::ALONG_DEPTH ? slice : square;
            load_matrices<!Operand::ALONG_DEPTH>(fragments[slice % 2][square],
                                                 base + (read_at ^ (across * 32)) +
                                                     down * SIDE * LINE_BYTES);
        }
    }
};

template <class T, int TILE_ROWS, int TILE_COLUMNS, int STEP_DEPTH, int WARP_ROWS, int WARP_COLUMNS,
          int STAGES, int RESIDENT>
struct mma_engine {
    using element = T;
    static constexpr bool AVAILABLE = HAS_MMA;
    static constexpr int ROWS = TILE_ROWS, COLUMNS = TILE_COLUMNS, DEPTH = STEP_DEPTH;
    static constexpr int WARPS_ACROSS = COLUMNS / WARP_COLUMNS;
    static constexpr int THREADS = ROWS / WARP_ROWS * WARPS_ACROSS * WARP;
    static constexpr int RESIDENT_BLOCKS = RESIDENT;
    static constexpr int SLICES = DEPTH / SIDE;
    static constexpr uint32_t LEFT_BYTES = ROWS * DEPTH * sizeof(T);
    static constexpr uint32_t STAGE_BYTES = (ROWS + COLUMNS) * DEPTH * sizeof(T);
    static constexpr size_t SHARED_BYTES = STAGES * STAGE_BYTES;

    /* A batch is 16 rows of the warp's results, which pass through shared memory to become packs.
     */
    static constexpr int WARP_PACKS = WARP_COLUMNS / PACK, ROWS_AT_ONCE = WARP / WARP_PACKS;
    static constexpr int BATCHES = WARP_ROWS / SIDE, BATCH = SIDE / ROWS_AT_ONCE;
    static constexpr int BATCH_PITCH = WARP_COLUMNS + PACK;
    static_assert(SHARED_BYTES <= 99 * 1024 && SLICES % 2 == 0);
    static_assert(SHARED_BYTES >= THREADS / WARP * SIDE * BATCH_PITCH * sizeof(float));

    float sums[BATCHES][WARP_PACKS][4] = {};

    static __device__ int warp_down()
    {
        return (int)(threadIdx.x / WARP / WARPS_ACROSS);
    }
    static __device__ int warp_across()
    {
        return (int)(threadIdx.x / WARP % WARPS_ACROSS);
    }
    static __device__ int lane_row()
    {
        return (int)(threadIdx.x % WARP / WARP_PACKS);
    }
    static __device__ int lane_column()
    {
        return (int)(threadIdx.x % WARP_PACKS) * PACK;
    }
    static __device__ int slot()
    {
        return warp_down() * ROWS_AT_ONCE + lane_row();
    }
    static __device__ int column()
    {
        return warp_across() * WARP_COLUMNS + lane_column();
    }
    static __device__ int row(int batch, int i)
    {
        return warp_down() * WARP_ROWS + batch * SIDE + i * ROWS_AT_ONCE + lane_row();
    }

    __device__ void add_products(const uint32_t (&a)[BATCHES][4],
                                 const uint32_t (&b)[WARP_PACKS / 2][4])
    {
#pragma unroll
        for (int n = 0; n < BATCHES * WARP_PACKS; n++) {
            int i = n / WARP_PACKS, j = i % 2 ? WARP_PACKS - 1 - n % WARP_PACKS : n % WARP_PACKS;
            mma_column<T>(sums[i], a[i], b, j);
        }
    }

    template <class A, class B>
    __device__ void multiply(char *shared, const A &left, const B &right, step_range steps)
    {
        staged_panel<A, WARP_ROWS, true> a(left, warp_down() * WARP_ROWS);
        staged_panel<B, WARP_COLUMNS, false> b(right, warp_across() * WARP_COLUMNS);
        auto fill = [&](uint32_t stage, int step) {
            if (step < steps.end) {
                a.fill(stage, step);
                b.fill(stage + LEFT_BYTES, step);
            }
            copies_commit();
        };
        auto read = [&](uint32_t stage, int slice) {
            a.read(stage, slice);
            b.read(stage + LEFT_BYTES, slice);
        };

        uint32_t ring = shared_address(shared), stage = ring;
#pragma unroll 1
        for (int i = 0; i < STAGES; i++) fill(ring + i * STAGE_BYTES, steps.first + i);
        copies_await<STAGES - 1>();
        __syncthreads();
        read(stage, 0);
#pragma unroll 1
        for (int step = steps.first; step < steps.end; step++) {
#pragma unroll
            for (int slice = 0; slice < SLICES - 1; slice++) {
                read(stage, slice + 1);
                add_products(a.fragments[slice % 2], b.fragments[slice % 2]);
            }
            /* Past this barrier the next stage is full, and this one is all in registers. */
            copies_await<STAGES - 2>();
            __syncthreads();
            uint32_t spent = stage;
            stage = stage == ring + (STAGES - 1) * STAGE_BYTES ? ring : stage + STAGE_BYTES;
            read(stage, 0);
            add_products(a.fragments[1], b.fragments[1]);
            fill(spent, step + STAGES);
        }
        copies_await<0>();
        __syncthreads();
    }

    /* Every other run of four packs has its halves swapped, which keeps reads free of conflicts. */
    static __device__ int batch_place(int row, int column)
    {
        return row * BATCH_PITCH + (column ^ ((row * WARP_PACKS + column / PACK) & 4));
    }

    __device__ void take(pack<float> (&values)[BATCH], char *shared, int batch) const
    {
        float *own = reinterpret_cast<float *>(shared) + threadIdx.x / WARP * SIDE * BATCH_PITCH;
        int g = (int)(threadIdx.x % WARP / 4), t = (int)(threadIdx.x % 4);
        __syncwarp();
#pragma unroll
        for (int i = 0; i < BATCHES; i++) {
            if (i != batch) continue; /* registers cannot be indexed */
#pragma unroll
            for (int n = 0; n < 2 * WARP_PACKS; n++) {
                const float *pair = &sums[i][n / 2][n % 2 * 2];
                *reinterpret_cast<float2 *>(own + batch_place(g, n / 2 * PACK + 2 * t) +
                                            n % 2 * 8 * BATCH_PITCH) = {pair[0], pair[1]};
            }
        }
        __syncwarp();
#pragma unroll
        for (int n = 0; n < 2 * BATCH; n++)
            reinterpret_cast<float4 *>(values)[n] = *reinterpret_cast<const float4 *>(
                own + batch_place(lane_row(), lane_column() + n % 2 * 4) +
                n / 2 * ROWS_AT_ONCE * BATCH_PITCH);
    }
};

template <class T>
constexpr gemm_tile TILES[] = {
    gemm_tile_of<mma_engine<T, 128, 128, 64, 64, 64, 3, 2>>("conv mma 128x128x64"),
    gemm_tile_of<mma_engine<T, 128, 128, 32, 64, 64, 3, 2>>("conv mma 128x128x32"),
    gemm_tile_of<mma_engine<T, 256, 64, 64, 64, 64, 2, 2>>("conv mma 256x64x64"),
    gemm_tile_of<mma_engine<T, 128, 64, 64, 64, 32, 3, 3>>("conv mma 128x64x64"),
    gemm_tile_of<mma_engine<T, 128, 32, 32, 32, 32, 4, 4>>("conv mma 128x32x32"),
    gemm_tile_of<mma_engine<T, 64, 64, 64, 32, 32, 3, 4>>("conv mma 64x64x64"),
};

/* With fp32 sums. */
int products_per_clock(const gpu_card &card)
{
    return card.capability == 90 ? 2048 : card.capability == 80 ? 1024 : 256;
}

} // namespace

void conv_mma(gpu_queue *q, const op &o)
{
    with_16_bit_type(conv_source(o).type, [&](auto element) {
        using T = decltype(element);
        conv_gemm(q, o, {TILES<T>, COUNT_OF(TILES<T>), products_per_clock(q->card)});
    });
}
