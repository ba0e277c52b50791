// tally, summarize and place turn the centres into the hit map, a summary of each frame, and a place for each record.
#pragma once

#include "internal/monitor/monitor.cuh"
#include "internal/padding/padding.cuh"
#include "layout.cuh"

// The fields of a summary, as in engine.go.
enum { CLUSTERS, PADDED, SWITCHED, READING, FIELDS = READING + monitor::FIELDS };

constexpr int TALLY_WARPS = 8, TALLY_AHEAD = 8;

// tally counts the centres in one band of 64 frames, by frame and by pixel. Collecting the pixels' counts in shared
// memory lets neighbouring lanes add to neighbouring pixels of the hit map.
extern "C" __global__ void __launch_bounds__(TALLY_WARPS * 32, 5)
    tally(int rows, int cols, const u64 *__restrict__ centres, int n, int *band_counts, u64 *hits) {
    const Layout layout{rows, cols};
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    const int band = blockIdx.x % layout.bands(), first = (blockIdx.x / layout.bands() * TALLY_WARPS + warp) * TALLY_AHEAD;
    constexpr int WIDE = 32 * 16; // the columns of a warp's words
    __shared__ u32 local[64][33]; // by bit and word; the odd length spreads them over the banks
    int counts[TALLY_AHEAD] = {};
    for (int from = 0; from < layout.words(); from += 32) {
        u64 bits[TALLY_AHEAD];
#pragma unroll
        for (int i = 0; i < TALLY_AHEAD; i++) {
            const bool there = first + i < n && from + lane < layout.words();
            bits[i] = there ? __ldg(centres + (size_t(first + i) * layout.bands() + band) * layout.words() + from + lane) : 0;
        }
        for (int bit = warp; bit < 64; bit += TALLY_WARPS) local[bit][lane] = 0;
        __syncthreads();
#pragma unroll
        for (int i = 0; i < TALLY_AHEAD; i++) {
            counts[i] += __popcll(bits[i]);
            for (u64 left = bits[i]; left; left &= left - 1) atomicAdd(&local[__ffsll(left) - 1][lane], 1);
        }
        __syncthreads();
#pragma unroll 1
        for (int i = threadIdx.x; i < TILE * WIDE; i += TALLY_WARPS * 32) {
            const int y = i / WIDE, x = i % WIDE;
            const u32 k = local[x / 4 % 4 * 16 + y * 4 + x % 4][x / 16];
            if (k) atomicAdd(&hits[(band * TILE + y) * cols + from * 16 + x], u64(k));
        }
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < TALLY_AHEAD; i++) {
        const int total = warp_sum(counts[i]);
        if (lane == 0 && first + i < n) band_counts[size_t(first + i) * layout.bands() + band] = total;
    }
}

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

// summarize takes one frame a block. It turns tally's counts into each band's start, and looks for the signs of a bad
// frame. The summaries are in host memory: a copy would queue behind the records of earlier batches.
extern "C" __global__ void __launch_bounds__(1024)
    summarize(int rows, int cols, const u16 *frames, const int *levels, int phase, int epoch, const u64 *,
              int *band_starts, int *counts, int *summaries, const int *probes, const int *gates, int n_probes,
              const int *padding_probes, int n_padding_probes, int gain_bits, int aligned) {
    const Batch batch{{rows, cols}, frames, levels, phase, epoch};
    const int f = blockIdx.x;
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
    const int total = block_starts(starts, starts, batch.bands()); // its barriers complete the summary too
    if (threadIdx.x == 0) counts[f] = total;
    if (threadIdx.x < FIELDS) summaries[size_t(f) * FIELDS + threadIdx.x] = threadIdx.x == CLUSTERS ? total : summary[threadIdx.x];
}

// place finds where the records of each of n frames start, and clears gather's count of saturated values.
extern "C" __global__ void __launch_bounds__(1024) place(const int *counts, int n, u64 *starts, u64 *saturated) {
    block_starts(counts, starts, n);
    if (threadIdx.x == 0) *saturated = 0;
}
