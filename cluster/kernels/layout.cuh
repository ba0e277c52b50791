// How a frame is cut up. cuda.go computes the same sizes.
//
// A tile is 4×4 pixels, and a band is one row of tiles. The centres of a tile are 16 bits, bit 4·row + column.
// A band's tiles are padded with empty ones to a multiple of 4, so that they can be read 64 bits at a time.
#pragma once

#include "internal/track/track.cuh"

typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

constexpr int TILE = 4;
constexpr int HALF = SIZE / 2;
constexpr u32 WARP = 0xffffffff;

struct Layout {
    int rows, cols;

    __device__ int pixels() const { return rows * cols; }
    __device__ int bands() const { return (rows + TILE - 1) / TILE; }
    __device__ int tiles() const { return (cols + TILE - 1) / TILE; }
    __device__ int words() const { return (tiles() + 3) / 4; }
    __device__ bool holds(int x, int y) const { return u32(x) < u32(cols) && u32(y) < u32(rows); }
};

// The frames of a batch, with the levels that each was searched with: one plane for each epoch.
struct Batch : Layout {
    const u16 *frames;
    const int *levels;
    int phase, epoch;

    __device__ const u16 *frame(int f) const { return frames + size_t(f) * pixels(); }
    __device__ int plane(int f) const { return epoch ? (phase + f) / epoch : 0; }
    __device__ const int *level(int f) const { return levels + size_t(plane(f)) * pixels(); }
};

__device__ inline int value(u32 raw, int level) { return level == track::MASKED ? 0 : int(raw) * track::SCALE - level; }

// The sum of x over this lane and those before it.
template <typename T> __device__ inline T warp_scan(T x) {
#pragma unroll
    for (int step = 1; step < 32; step *= 2) {
        T before = __shfl_up_sync(WARP, x, step);
        if (threadIdx.x % 32 >= step) x += before;
    }
    return x;
}

__device__ inline int warp_sum(int x) {
#pragma unroll
    for (int step = 16; step > 0; step /= 2) x += __shfl_xor_sync(WARP, x, step);
    return x;
}

// Writes to starts[i] the sum of the counts before i, and returns the sum of all. The two arrays may be the same.
template <typename T> __device__ inline T block_starts(const int *counts, T *starts, int n) {
    __shared__ T warp_totals[32];
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    T total = 0;
    for (int first = 0; first < n; first += blockDim.x) {
        const int i = first + threadIdx.x;
        const T own = i < n ? counts[i] : 0, in_warp = warp_scan(own);
        if (lane == 31) warp_totals[warp] = in_warp;
        __syncthreads();
        const T warps = warp_scan(lane < blockDim.x / 32 ? warp_totals[lane] : 0);
        const T before = __shfl_sync(WARP, warps, warp) - warp_totals[warp];
        if (i < n) starts[i] = total + before + in_warp - own;
        total += __shfl_sync(WARP, warps, 31);
        __syncthreads();
    }
    return total;
}
