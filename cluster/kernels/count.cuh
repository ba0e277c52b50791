// count sums up one frame a block: how many centres it has and where each band's start among them, the hit map,
// and the signs of a bad frame.
#pragma once

#include "internal/monitor/monitor.cuh"
#include "internal/padding/padding.cuh"
#include "layout.cuh"

// The fields of a summary, as in engine.go.
enum { CLUSTERS, PADDED, SWITCHED, READING, FIELDS = READING + monitor::FIELDS };

constexpr u32 GAIN_BITS = 0xC000;

// This thread's share of the unmasked pixels that have left G0.
__device__ inline int switched(const u16 *frame, const int *level, int pixels, bool aligned) {
    int n = 0;
    auto look = [&](int i) { n += frame[i] & GAIN_BITS && level[i] != track::MASKED; };
    if (!aligned) {
        for (int i = threadIdx.x; i < pixels; i += blockDim.x) look(i);
        return n;
    }
    constexpr int AHEAD = 8;
    for (int first = threadIdx.x; first < pixels / 4; first += AHEAD * blockDim.x) {
        u64 any = 0;
#pragma unroll
        for (int j = 0; j < AHEAD; j++) {
            const int i = first + j * blockDim.x;
            if (i < pixels / 4) any |= __ldg(reinterpret_cast<const u64 *>(frame) + i);
        }
        if (!(any & GAIN_BITS * 0x0001000100010001ull)) continue;
#pragma unroll 1
        for (int j = 0; j < AHEAD * 4; j++) {
            const int i = (first + j / 4 * blockDim.x) * 4 + j % 4;
            if (i < pixels) look(i);
        }
    }
    return n;
}

// The summaries are in host memory: a copy would queue behind the records of earlier batches.
extern "C" __global__ void __launch_bounds__(1024)
    count(int rows, int cols, const u16 *frames, const int *levels, int phase, int epoch, const u64 *centres,
          int *band_starts, int *counts, int *summaries, u64 *hits, const int *probes, const int *gates, int n_probes,
          const int *padding_probes, int n_padding_probes, int gain_bits, int aligned) {
    const Batch batch{{rows, cols}, frames, levels, phase, epoch};
    const int f = blockIdx.x, lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    const u16 *frame = batch.frame(f);
    const int *level = batch.level(f);
    __shared__ int summary[FIELDS];
    if (threadIdx.x < FIELDS) summary[threadIdx.x] = 0;
    __syncthreads();

    monitor::read(summary + READING, probes, gates, n_probes, [&](int i) { return value(frame[i], level[i]); });
    auto masked = [&](int i) { return level[i] == track::MASKED; };
    for (int i = blockDim.x - 1 - threadIdx.x; i < n_padding_probes; i += blockDim.x)
        if (padding::covers(frame, batch.pixels(), padding_probes[i], masked)) atomicOr(&summary[PADDED], 1);
    if (gain_bits) {
        const int n = switched(frame, level, batch.pixels(), aligned);
        if (n) atomicAdd(&summary[SWITCHED], n);
    }

    int *starts = band_starts + size_t(f) * batch.bands();
    for (int band = warp; band < batch.bands(); band += 32) {
        const u64 *words = centres + (size_t(f) * batch.bands() + band) * batch.words();
        int n = 0;
        for (int w = lane; w < batch.words(); w += 32) {
            u64 bits = words[w];
            n += __popcll(bits);
            for (; bits; bits &= bits - 1) {
                const int bit = __ffsll(bits) - 1;
                atomicAdd(&hits[(band * TILE + bit / 4 % 4) * cols + w * 16 + bit / 16 * 4 + bit % 4], 1ull);
            }
        }
        n = warp_sum(n);
        if (lane == 0) starts[band] = n;
    }
    __syncthreads();
    const int total = block_starts(starts, starts, batch.bands());
    if (threadIdx.x == 0) counts[f] = total;
    if (threadIdx.x < FIELDS) summaries[size_t(f) * FIELDS + threadIdx.x] = threadIdx.x == CLUSTERS ? total : summary[threadIdx.x];
}

// place finds where the records of each of n frames start, and clears gather's count of saturated values.
extern "C" __global__ void __launch_bounds__(1024) place(const int *counts, int n, u64 *starts, u64 *saturated) {
    block_starts(counts, starts, n);
    if (threadIdx.x == 0) *saturated = 0;
}
