// tally, summarize and place turn the centres into the hit map, a summary of each frame, and a place for each record.
#pragma once

#include "internal/monitor/monitor.cuh"
#include "internal/padding/padding.cuh"
#include "layout.cuh"

// The fields of a summary, as in engine.go.
enum { CLUSTERS, PADDED, SWITCHED, READING, FIELDS = READING + monitor::FIELDS };

constexpr int TALLY_WARPS = 8, TALLY_AHEAD = 8, TALLY_FRAMES = 512;

// Counts how often each of a word's 32 bits is set, in at most 255 words.
struct BitCounts {
    u32 bytes[8] = {}; // bit b is counted in byte b / 8 of element b % 8

    // Four bits count the words that come together.
    __device__ void add(const u32 (&words)[TALLY_AHEAD]) {
#pragma unroll
        for (int b = 0; b < 4; b++) {
            u32 nibbles = 0;
#pragma unroll
            for (int i = 0; i < TALLY_AHEAD; i++) nibbles += words[i] >> b & 0x11111111;
            bytes[b] += nibbles & 0x0f0f0f0f, bytes[b + 4] += nibbles >> 4 & 0x0f0f0f0f;
        }
    }
};

// tally counts the centres in one band of 512 frames, by frame and by pixel. A lane keeps to one word of the band.
// Collecting the pixels' counts in shared memory lets neighbouring lanes add to neighbouring pixels of the hit map.
extern "C" __global__ void __launch_bounds__(TALLY_WARPS * 32, 4)
    tally(int rows, int cols, const uint2 *__restrict__ centres, int n, int *band_counts, u64 *hits) {
    const Layout layout{rows, cols};
    const int lane = threadIdx.x % 32, warp = __shfl_sync(WARP, threadIdx.x / 32, 0), bands = layout.bands();
    const int band = blockIdx.x % bands, start = blockIdx.x / bands * TALLY_FRAMES, end = min(start + TALLY_FRAMES, n);
    constexpr int WIDE = 32 * 16; // the columns of a warp's words
    __shared__ u32 local[TALLY_WARPS][16][33]; // the odd length spreads them over the banks
#pragma unroll 1
    for (int from = 0; from < layout.words(); from += 32) {
        BitCounts low, high;
#pragma unroll 1
        for (int first = start + warp * TALLY_AHEAD; first < end; first += TALLY_WARPS * TALLY_AHEAD) {
            const uint2 *words = centres + (size_t(first) * bands + band) * layout.words() + from + lane;
            const int there = from + lane < layout.words() ? end - first : 0;
            u32 lows[TALLY_AHEAD], highs[TALLY_AHEAD];
#pragma unroll
            for (int i = 0; i < TALLY_AHEAD; i++) {
                const uint2 word = i < there ? __ldg(words + i * bands * layout.words()) : uint2{};
                lows[i] = word.x, highs[i] = word.y;
            }
            low.add(lows), high.add(highs);
            int own = 0; // lane i gets the count of frame first + i
#pragma unroll
            for (int i = 0; i < TALLY_AHEAD; i += 2) {
                const int two = warp_sum(__popc(lows[i]) + __popc(highs[i]) + (__popc(lows[i + 1]) + __popc(highs[i + 1]) << 16));
                if (lane / 2 == i / 2) own = two >> lane % 2 * 16 & 0xffff;
            }
            if (lane < TALLY_AHEAD && first + lane < end) {
                int *count = band_counts + size_t(first + lane) * bands + band;
                *count = from ? *count + own : own;
            }
        }
#pragma unroll
        for (int b = 0; b < 8; b++) local[warp][b][lane] = low.bytes[b], local[warp][b + 8][lane] = high.bytes[b];
        __syncthreads();
#pragma unroll 1
        for (int i = threadIdx.x; i < TILE * WIDE; i += TALLY_WARPS * 32) {
            const int y = i / WIDE, x = i % WIDE, bit = x / 4 % 4 * 16 + y * 4 + x % 4;
            u32 k = 0;
#pragma unroll
            for (int w = 0; w < TALLY_WARPS; w++)
                k += reinterpret_cast<const unsigned char *>(&local[w][bit / 32 * 8 + bit % 8][x / 16])[bit / 8 % 4];
            if (k) atomicAdd(&hits[(band * TILE + y) * cols + from * 16 + x], u64(k));
        }
        __syncthreads();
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
