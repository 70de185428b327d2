/* Groups too narrow for a tile, or that do not begin on packs. Neighbouring groups are joined into
 * one whose weights are zero off the diagonal. Those products are wasted, but a tile would have
 * computed them anyway, and every access stays 16 bytes wide. */
#include "cuda/conv.cuh"

namespace
{

constexpr int THREADS = 256;
constexpr int NARROWEST_TILE = 32;

struct joining {
    int inputs, filters; /* of one original group */
    int joined;          /* original groups in a wide one */
    int stride;          /* of a row of weights */
    size_t count;        /* of wide weights */

    /* Where a wide weight lies among the original ones, or -1 if it is off the diagonal. */
    __device__ ptrdiff_t original_index(size_t index) const
    {
        size_t row = index / stride, block = row / inputs;
        int column = (int)(index % stride);
        if ((int)(block % joined) != column / filters % joined) return -1;
        return (ptrdiff_t)((block / joined * inputs + row % inputs) * stride + column);
    }
};

/* Without `original`, this clears `wide`. */
template <class T>
__global__ void spread_kernel(T *wide, const T *original, joining join)
{
    await_previous_kernel();
    size_t index = (size_t)blockIdx.x * THREADS + threadIdx.x;
    if (index >= join.count) return;
    ptrdiff_t from = original ? join.original_index(index) : -1;
    wide[index] = from < 0 ? T(0.0f) : original[from];
}

__global__ void collect_kernel(float *original, const float *wide, joining join)
{
    await_previous_kernel();
    size_t index = (size_t)blockIdx.x * THREADS + threadIdx.x;
    if (index >= join.count) return;
    ptrdiff_t to = join.original_index(index);
    if (to >= 0) original[to] += wide[index];
}

/* The most groups that fit the narrowest tile, or else the fewest that end on a pack. */
int groups_to_join(int groups, int inputs, int filters)
{
    int best = 0;
    for (int joined = 1; joined <= groups; joined++) {
        bool on_packs = joined * inputs % PACK == 0 && joined * filters % PACK == 0;
        if (groups % joined != 0 || !(on_packs || joined == groups)) continue;
        if (best && joined * MAX(inputs, filters) > NARROWEST_TILE) break;
        best = joined;
    }
    return best;
}

} // namespace

void conv_with_wide_groups(gpu_queue *q, const op &o, void (*convolve)(gpu_queue *, const op &))
{
    const tensor &weights = conv_shapes_of(o).weights;
    int filters = weights.c / o.conv.groups;
    int joined = groups_to_join(o.conv.groups, weights.w, filters);
    if (joined == 1) return convolve(q, o);

    bool is_gradient = o.kind == OP_CONV_WEIGHT_GRAD;
    op wide_op = o;
    tensor &wide = is_gradient ? wide_op.out : wide_op.weights;
    wide_op.conv.groups /= joined;
    wide.w *= joined;
    joining join = {weights.w, filters, joined, weights.stride, tensor_pixels(wide) * wide.stride};
    launch_shape shape = {(unsigned)DIVIDE_UP(join.count, THREADS), THREADS};

    with_element_type(weights.type, [&](auto element) {
        using T = decltype(element);
        wide.data = queue_scratch<T>(q, join.count);
        queue_launch(q, "join groups", spread_kernel<T>, shape, static_cast<T *>(wide.data),
                     is_gradient ? nullptr : static_cast<const T *>(weights.data), join);
    });
    convolve(q, wide_op);
    if (is_gradient)
        queue_launch(q, "part groups", collect_kernel, shape, static_cast<float *>(weights.data),
                     static_cast<const float *>(wide.data), join);
}
