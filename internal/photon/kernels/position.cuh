// The twin of position.go, and of the look-up in table.go.
#pragma once
#include "internal/photon/kernels/types.cuh"

constexpr int PIXEL_STEPS = 1 << 16;
constexpr int MIDDLE = PIXEL_STEPS / 2;
constexpr int OFFSET_BINS = 512;
constexpr int TABLE_STRIPS = 32;

typedef float Core[3][3];

struct Shares {
    float low, high;
};

template <bool ALONG_Y> __device__ inline Shares side_shares(const Core &v) {
    float p[3];
#pragma unroll
    for (int line = 0; line < 3; line++) {
        auto at = [&](int i) { return ALONG_Y ? v[i][line] : v[line][i]; };
        const float charge = at(0) + at(1) + at(2);
        const float weight = charge < 0 ? 0 : charge; // fmaxf would drop a NaN
#pragma unroll
        for (int i = 0; i < 3; i++) p[i] = line == 0 ? weight * at(i) : p[i] + weight * at(i);
    }
    if (!(p[1] > 0)) return {0, 0};
    auto limit = [](float ratio) { return fminf(fmaxf(ratio, -0.25f), 2); };
    return {limit(p[0] / p[1]), limit(p[2] / p[1])};
}

__device__ inline int raw_offset(Shares own, Shares other) {
    const float near = fmaxf(own.low, own.high), far = fminf(own.low, own.high);
    const float gap = near - far;
    const float pull = gap + far * fminf(4 * gap, 1);
    const float width = fminf(fmaxf(other.low + other.high + 2 * far, 0), 0.125f);
    const float k = fmaxf(1 - near, 0);
    const float inner = (k * k) * (k * k);
    const int steps = int(pull / ((1 + near) * (1 + 16 * width * inner)) * PIXEL_STEPS);
    return own.high > own.low ? MIDDLE + steps : MIDDLE - 1 - steps;
}

__device__ inline int2 raw_offsets(const Core &v) {
    const Shares x = side_shares<false>(v), y = side_shares<true>(v);
    return make_int2(raw_offset(x, y), raw_offset(y, x));
}

__device__ inline int offset_bin(int raw) { return (raw & (PIXEL_STEPS - 1)) >> 7; }

// A table has both edges of each bin, so that one load gets them.
struct Table {
    ushort2 x[OFFSET_BINS];
    ushort2 y[TABLE_STRIPS][OFFSET_BINS];
};

__device__ inline int interpolate(ushort2 edges, int raw) {
    return (raw & ~(PIXEL_STEPS - 1)) + edges.x + ((edges.y - edges.x) * (2 * (raw & 127) + 1) >> 8);
}

__device__ inline int2 place(const Table &table, int2 raw) {
    const ushort2 x = __ldg(&table.x[offset_bin(raw.x)]);
    const ushort2 y = __ldg(&table.y[(x.x + x.y) >> 12][offset_bin(raw.y)]);
    return make_int2(interpolate(x, raw.x), interpolate(y, raw.y));
}
