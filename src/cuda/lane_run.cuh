#pragma once

/* Neighbouring channels, moved in one access. */
template <class T, int N>
struct alignas(N * sizeof(T)) lane_run {
    T lane[N];
};
