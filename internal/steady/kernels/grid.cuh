// How frames are cut into blocks. Every kernel's arguments start with GRID.
#pragma once

#include "internal/track/track.cuh"

typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

constexpr u32 WARP = 0xffffffff;
constexpr int THREADS = 128;

#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS)
#define GRID int rows, int cols, int height, int width, int top

struct Grid {
    int rows, cols, height, width, top;

    __device__ int pixels() const { return rows * cols; }
    __device__ int across() const { return (cols + width - 1) / width; }
    __device__ int down() const { return (rows + height - 1) / height; }
    __device__ int blocks() const { return across() * down(); }
    __device__ int block_of(int x, int y) const { return y / height * across() + x / width; }
};

__device__ inline int thread_index() { return blockIdx.x * THREADS + threadIdx.x; }

// It is known to be the same in all lanes.
__device__ inline int warp_index() { return __shfl_sync(WARP, blockIdx.x * (THREADS / 32) + threadIdx.x / 32, 0); }

// The fields of Counts, as in corrector.go.
enum { BLIND, RELOCKED };
