#include "cuda/sm90/tensor_map.cuh"

#include "cuda/conv_phase.cuh"

#include <cudaTypedefs.h>

pixel_grid grid_of(const tensor &t)
{
    size_t stride = t.stride;
    return {t.data, tensor_lanes(t), t.w, t.h, t.n, stride, stride * t.w, stride * t.w * t.h};
}

pixel_grid grid_of_rows(const tensor &t, int rows)
{
    tensor flat = t;
    flat.w = (int)(tensor_pixels(t) / rows);
    flat.h = rows;
    flat.n = 1;
    return grid_of(flat);
}

/* Calls one of the driver's two encoders, which differ only in how they describe a copy's shape.
 * The runtime finds them, so that the program starts on machines that have no driver. */
template <class Encoder, class... Shape>
static CUtensorMap encode(gpu_queue *q, const char *name, const pixel_grid &grid, int channels,
                          int x_step, int y_step, Shape... shape)
{
    CUtensorMap map = {};
    if (q->dry_run || q->status != cudaSuccess) return map;

    void *encoder = nullptr;
    cudaDriverEntryPointQueryResult found;
#if CUDART_VERSION >= 12050
    q->status = cudaGetDriverEntryPointByVersion(name, &encoder, 12000, cudaEnableDefault, &found);
#else
    q->status = cudaGetDriverEntryPoint(name, &encoder, cudaEnableDefault, &found);
#endif
    if (q->status != cudaSuccess) return map;

    cuuint64_t sizes[] = {(cuuint64_t)grid.c, (cuuint64_t)grid.w, (cuuint64_t)grid.h,
                          (cuuint64_t)grid.n};
    cuuint64_t strides[] = {grid.x_stride * ELEMENT_BYTES, grid.y_stride * ELEMENT_BYTES,
                            grid.n_stride * ELEMENT_BYTES};
    cuuint32_t steps[] = {1, (cuuint32_t)x_step, (cuuint32_t)y_step, 1};
    /* Fetching more than a pixel's own bytes would read other tensors' channels. */
    bool wide = grid.c * ELEMENT_BYTES >= 128 || grid.x_stride == (size_t)grid.c;
    if (found != cudaDriverEntryPointSuccess ||
        reinterpret_cast<Encoder>(encoder)(
            &map, CU_TENSOR_MAP_DATA_TYPE_UINT16, 4, grid.data, sizes, strides, shape..., steps,
            CU_TENSOR_MAP_INTERLEAVE_NONE,
            channels == 64 ? CU_TENSOR_MAP_SWIZZLE_128B : CU_TENSOR_MAP_SWIZZLE_64B,
            wide ? CU_TENSOR_MAP_L2_PROMOTION_L2_128B : CU_TENSOR_MAP_L2_PROMOTION_L2_64B,
            CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) != CUDA_SUCCESS)
        q->status = cudaErrorInvalidValue;
    return map;
}

CUtensorMap map_boxes(gpu_queue *q, const pixel_grid &grid, int channels, sweep x, sweep y)
{
    const cuuint32_t box[] = {(cuuint32_t)channels, (cuuint32_t)(x.count * x.step),
                              (cuuint32_t)(y.count * y.step), 1};
    return encode<PFN_cuTensorMapEncodeTiled_v12000>(q, "cuTensorMapEncodeTiled", grid, channels,
                                                     x.step, y.step, box);
}

/* The last stop of a sweep, counted from the image's last pixel. */
static int upper_corner(run_axis axis, int size)
{
    return axis.first + (axis.count - 1) * axis.step - (size - 1);
}

CUtensorMap map_runs(gpu_queue *q, const pixel_grid &grid, int channels, int pixels, run_axis x,
                     run_axis y)
{
    const int lower[] = {x.first, y.first};
    const int upper[] = {upper_corner(x, grid.w), upper_corner(y, grid.h)};
    return encode<PFN_cuTensorMapEncodeIm2col_v12000>(q, "cuTensorMapEncodeIm2col", grid, channels,
                                                      x.step, y.step, lower, upper,
                                                      (cuuint32_t)channels, (cuuint32_t)pixels);
}

/* The corners of a run are signed bytes, and its steps are at most 8. */
static bool axis_fits(window_axis axis)
{
    enum { MAX_REACH = 100 };
    return axis.size <= MAX_WINDOW && axis.stride <= 8 && axis.padding >= 0 &&
           axis.padding <= MAX_REACH && (axis.size - 1) * axis.dilation <= MAX_REACH;
}

bool sm90_accepts(const op &o)
{
    conv_shapes shapes = conv_shapes_of(o);
    return o.conv.groups == 1 && dtype_size(shapes.in.type) == ELEMENT_BYTES &&
           shapes.out.type == shapes.in.type && shapes.in.c > PACK && axis_fits(o.conv.window.y) &&
           axis_fits(o.conv.window.x);
}
