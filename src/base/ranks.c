#include "base/ranks.h"

rank_share ranks_share_of(const rank_group *r, int rank, int total)
{
    int each = total / r->count, left_over = total % r->count;
    return (rank_share){rank * each + MIN(rank, left_over), each + (rank < left_over)};
}

rank_share ranks_share(const rank_group *r, int total)
{
    return r ? ranks_share_of(r, r->rank, total) : (rank_share){0, total};
}

rank_share ranks_share_groups(const rank_group *r, int total, int groups)
{
    if (!r) return (rank_share){0, total};
    rank_share own = ranks_share(r, groups);
    return (rank_share){own.first * (total / groups), own.count * (total / groups)};
}

void ranks_broadcast(rank_group *r, void *bytes, size_t size)
{
    if (r) r->broadcast(r, bytes, size, 0);
}

void ranks_gather(rank_group *r, void *items, int total, size_t item_size)
{
    for (int root = 0; r && root < MIN(r->count, total); root++) {
        rank_share part = ranks_share_of(r, root, total);
        r->broadcast(r, (char *)items + (size_t)part.first * item_size,
                     (size_t)part.count * item_size, root);
    }
}

bool ranks_all(rank_group *r, bool succeeded, error *err)
{
    for (int root = 0; r && root < r->count; root++) {
        bool theirs = succeeded;
        r->broadcast(r, &theirs, sizeof theirs, root);
        if (theirs) continue;
        r->broadcast(r, err->message, sizeof err->message, root);
        return false;
    }
    return succeeded;
}

bool ranks_match(rank_group *r, uint64_t value)
{
    uint64_t leading = value;
    ranks_broadcast(r, &leading, sizeof leading);
    return value == leading;
}
