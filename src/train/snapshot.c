#include "train/snapshot.h"

static size_t value_bytes(const net *n)
{
    return n->params.floats * sizeof(float);
}

static size_t optimizer_bytes(const net *n)
{
    return (size_t)net_optimizer_arrays(n) * value_bytes(n);
}

bool snapshot_create(snapshot *s, arena *a, const net *n, error *err)
{
    *s = (snapshot){.values = arena_alloc(a, value_bytes(n), 1, err),
                    .optimizer = arena_alloc(a, optimizer_bytes(n), 1, err)};
    return s->values && s->optimizer;
}

uint64_t snapshot_take(snapshot *s, const net *n)
{
    device *d = n->device;
    s->seen = n->seen;
    if (n->params.floats == 0) return DEVICE_ALL_WORK;
    d->download(d, s->values, n->homes[HOME_VALUES], value_bytes(n));
    return d->download(d, s->optimizer, n->homes[HOME_VELOCITIES], optimizer_bytes(n));
}

void snapshot_restore(const snapshot *s, net *n)
{
    device *d = n->device;
    n->seen = s->seen;
    if (n->params.floats == 0) return;
    d->upload(d, n->homes[HOME_VALUES], s->values, value_bytes(n));
    d->upload(d, n->homes[HOME_VELOCITIES], s->optimizer, optimizer_bytes(n));
    n->version++;
}

void snapshot_spread(snapshot *s, net *n)
{
    ranks_broadcast(n->ranks, &s->seen, sizeof s->seen);
    ranks_broadcast(n->ranks, s->values, value_bytes(n));
    ranks_broadcast(n->ranks, s->optimizer, optimizer_bytes(n));
    snapshot_restore(s, n);
}
