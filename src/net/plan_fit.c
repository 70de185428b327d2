/* Fitting a plan into the device's memory, or saying what would fit. */
#include "net/plan_state.h"

#include <limits.h>

size_t plan_device_bytes(const plan *p)
{
    size_t total = 0;
    for (int home = 0; home < HOME_COUNT; home++) total += p->bytes[home];
    return total;
}

static void size_param_homes(plan *p)
{
    size_t bytes = p->net->params.floats * sizeof(float);
    p->bytes[HOME_VALUES] = bytes;
    if (!p->request.training) return;
    p->bytes[HOME_GRADIENTS] = bytes;
    p->bytes[HOME_VELOCITIES] = (size_t)net_optimizer_arrays(p->net) * bytes;
    p->bytes[HOME_VALUES_16] = p->request.type == DTYPE_F32 ? 0 : bytes / 2;
}

/* What the device has, or could have, for this plan. */
static size_t available_bytes(const plan *p)
{
    const net *n = p->net;
    size_t available = n->device->free_bytes(n->device) + n->workspace_bytes;
    for (int home = HOME_VALUES; home < HOME_COUNT; home++)
        if (n->homes[home]) available += p->bytes[home];
    return available;
}

/* Kernels count a tensor's pixels in an int. */
static bool within_limits(const plan_request *r, int groups)
{
    return (double)r->batch / r->subdivisions * groups * r->width * r->height <= INT_MAX;
}

/* Only the GPU's kernels are tested on more values than an int counts. */
static bool suits_device(const plan *p, error *err)
{
    const graph *g = &p->graph;
    for (int i = 0; i < g->site_count && !p->net->device->is_gpu; i++) {
        tensor t = g->sites[i].shape;
        if (t.type != DTYPE_BYTE && g->sites[i].home == HOME_WORKSPACE &&
            tensor_pixels(t) * (size_t)t.stride > INT_MAX)
            return cfg_fail(
                err, &p->net->cfg.sections[0], "subdivisions",
                "%d images at a time need a tensor past the CPU's limit of 2^31 values\n"
                "  fix: use more subdivisions, a smaller batch, or a GPU",
                t.n);
    }
    return true;
}

static bool would_fit(const plan *p, plan_request request, size_t available)
{
    plan trial = {.net = p->net, .request = request};
    size_param_homes(&trial);
    bool fits = within_limits(&request, 1) && plan_build(&trial, 1, &(error){0}) &&
                plan_device_bytes(&trial) <= available;
    arena_free(&trial.graph_memory);
    return fits;
}

static bool offer_what_fits(const plan *p, size_t available, error *err)
{
    enum { SIZE_STEP = 32 };
    plan_request r = p->request;
    while (r.training && r.subdivisions < r.batch)
        if (r.batch % ++r.subdivisions == 0 && would_fit(p, r, available))
            return error_append(err, "use subdivisions=%d", r.subdivisions);
    while (r.training && MIN(r.width, r.height) >= 2 * SIZE_STEP) {
        r.width = r.width * 3 / 4 / SIZE_STEP * SIZE_STEP;
        r.height = r.height * 3 / 4 / SIZE_STEP * SIZE_STEP;
        if (would_fit(p, r, available))
            return error_append(err, "use subdivisions=%d and an input of at most %dx%d",
                                r.subdivisions, r.width, r.height);
    }
    return error_append(err, "lower the width and height, or use a smaller network");
}

/* A GPU is fastest with all groups at once. A CPU gains nothing from that, and loses its cache. */
bool plan_build_to_fit(plan *p, error *err)
{
    size_param_homes(p);
    const plan_request *r = &p->request;
    int own = ranks_share(plan_ranks(p), r->subdivisions).count;
    int most = r->max_groups_per_pass ? r->max_groups_per_pass : p->net->device->is_gpu ? own : 1;
    size_t available = available_bytes(p);
    available -= available / 32; /* for the programs, and for rounding in the allocator */
    for (int groups = MIN(most, own); groups >= 1; groups--) {
        if (own % groups != 0 || !within_limits(r, groups)) continue;
        if (!plan_build(p, groups, err)) return false;
        if (plan_device_bytes(p) <= available) return suits_device(p, err);
    }
    int images = r->batch / r->subdivisions;
    bool planned = within_limits(r, 1);
    double input_bytes = (double)images * r->width * r->height * PACK * (double)dtype_size(r->type);
    cfg_fail(err, &p->net->cfg.sections[0], "subdivisions",
             "%d images of %dx%d at a time need %s%.0f MiB, but %s has %zu MiB\n  fix: ", images,
             r->width, r->height, planned ? "" : "over ",
             (planned ? (double)plan_device_bytes(p) : input_bytes) / (1 << 20),
             p->net->device->name, available >> 20);
    offer_what_fits(p, available, err);
    err->out_of_memory = true;
    return false;
}
