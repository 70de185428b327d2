/* OP_YOLO and OP_DECODE. A warp takes one cell. Both read the input once, and are bound by that:
 * decoding goes no further than the objectness of most slots, and writes one byte for them. */
#include "cuda/detect.cuh"
#include "cuda/ops.cuh"

namespace
{

__device__ size_t warp_pixel()
{
    return (size_t)blockIdx.x * (blockDim.x / WARP) + threadIdx.x / WARP;
}

template <class T>
__global__ void activate_cells(tensor out, tensor in, float *spilled,
                               const __grid_constant__ yolo_head head)
{
    await_previous_kernel();
    size_t pixel = warp_pixel();
    if (pixel >= tensor_pixels(in)) return;
    float *row = warp_rows(spilled, ROUND_UP(in.c, PACK));
    cell_load<T>(row, in, pixel);
    yolo_activate_cell(&head, row);
    cell_store<float>(out, pixel, row, 1.0f);
}

template <class T>
__global__ void decode_cells(tensor slots, tensor states, int first_slot, tensor in,
                             const decode_request *requests, float *spilled,
                             const __grid_constant__ yolo_head head)
{
    await_previous_kernel();
    size_t pixel = warp_pixel();
    if (pixel >= tensor_pixels(in)) return;
    int image = (int)pixel / (in.h * in.w), cell = (int)pixel % (in.h * in.w);
    decode_request request = requests[image];
    float *inputs = warp_rows(spilled, ROUND_UP(in.c, PACK));
    bool finite = cell_load<T>(inputs, in, pixel);

    int entries = yolo_entries(&head.is), first = first_slot + cell * head.is.anchors;
    int own = warp_lane(); /* the anchor whose state this lane writes */
    bool promising =
        finite && own < head.is.anchors && slot_may_pass(&head.is, inputs + own * entries, request);
    uint8_t state = finite ? SLOT_EMPTY : SLOT_NOT_FINITE;
    warp_sync();
    for (unsigned bits = __ballot_sync(WHOLE_WARP, promising); bits; bits &= bits - 1) {
        int a = __ffs(bits) - 1;
        bool found = decode_slot(slot_box(slots, image, first + a), &head, cell, a,
                                 inputs + a * entries, request);
        if (found && a == own) state = SLOT_FOUND;
    }
    if (own < head.is.anchors) slot_states(states, image)[first + own] = state;
}

} // namespace

void gpu_detect(gpu_queue *q, const op &o)
{
    if (o.kind == OP_YOLO_LOSS) return gpu_detect_loss(q, o);
    if (o.kind == OP_SUPPRESS) return gpu_detect_suppress(q, o);

    size_t row_bytes = ROUND_UP(o.in.c, PACK) * sizeof(float);
    unsigned warps = cell_warps(row_bytes);
    launch_shape shape = {(unsigned)DIVIDE_UP(tensor_pixels(o.in), warps), warps * WARP,
                          warps * row_bytes};
    float *spilled = spill_rows(q, shape);
    with_element_type(o.in.type, [&](auto element) {
        using T = decltype(element);
        if (o.kind == OP_YOLO)
            queue_launch(q, "head outputs", activate_cells<T>, shape, o.out, o.in, spilled,
                         op_head(&o));
        else
            queue_launch(q, "decode", decode_cells<T>, shape, o.out, o.report, o.decode.first_slot,
                         o.in, static_cast<const decode_request *>(o.other.data), spilled,
                         op_head(&o));
    });
}
