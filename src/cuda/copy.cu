/* OP_COPY of whole packs. It walks the output in strips (strips.cuh) and is bound by memory. */
#include "cuda/ops.cuh"
#include "cuda/strips.cuh"

enum { RESIDENT = 4 };

template <class T>
static __global__ void __launch_bounds__(STRIP_THREADS, RESIDENT)
    copy_kernel(const __grid_constant__ op o, strip_walk walk)
{
    await_previous_kernel();
    int channel = walk.channel(), position = channel - o.copy.to;
    bool moved = tensor_exists(o.in) && position >= 0 && position < o.copy.count;
    bool unchanged = !moved && o.addend.data == o.out.data;
    if (channel >= walk.lanes || unchanged) return;

    auto fetch = [&](uint32_t pixel) {
        return two_packs<T>{moved ? pack_fetch(tensor_at<T>(o.in, pixel, o.copy.from + position))
                                  : pack<T>{},
                            pack_fetch_optional<T>(o.addend, pixel, channel)};
    };
    walk.visit<STRIP_DEPTH<T>>(fetch, [&](uint32_t pixel, const two_packs<T> &raw) {
        pack<float> values = pack_widen(raw.first);
        pack_clear_spare(values, o.copy.count - position);
        if (tensor_exists(o.addend)) pack_add(values, pack_widen(raw.second));
        pack_store(tensor_at<T>(o.out, pixel, channel), values);
    });
}

bool gpu_copy_packs(gpu_queue *q, const op &o)
{
    if (o.copy.from % PACK != 0 || o.copy.to % PACK != 0) return false;
    for (const tensor &t : {o.in, o.addend})
        if (tensor_exists(t) && t.type != o.out.type) return false;
    strip_launch plan = strip_plan_map(q->card, o.out, 1, SWEEP_DOWN, RESIDENT);
    with_element_type(o.out.type, [&](auto element) {
        queue_launch(q, "copy", copy_kernel<decltype(element)>, plan.shape, o, plan.walk);
    });
    return true;
}
