// offsets and apply correct the frames, and end_epoch moves the pedestal.
#pragma once

#include "grid.cuh"

constexpr int LEAST_DARK = 8, LEAST_DARK_SHARE = 8;

// offsets turns the rough offset of each block of n frames into its exact one, and clears its sums.
KERNEL offsets(GRID, int n, const int *live, long long *sums, int *roughs, u64 *taken, u64 *counts) {
    const int blocks = Grid{rows, cols, height, width, top}.blocks(), i = thread_index(), b = i % blocks;
    if (i >= n * blocks) return;
    const long long sum = sums[2 * i], count = sums[2 * i + 1];
    sums[2 * i] = sums[2 * i + 1] = 0;
    int offset = 0;
    if (count >= LEAST_DARK && LEAST_DARK_SHARE * count >= live[b]) {
        const long long twice = 2 * sum + count, by = 2 * count;
        offset = roughs[i] + int(twice / by - (twice % by < 0));
        atomicAdd(&taken[b], u64((long long)offset));
    } else if (live[b]) {
        atomicAdd(&counts[BLIND], 1ull);
    }
    roughs[i] = offset;
}

constexpr int APPLY_PIXELS = 4, APPLY_FRAMES = 8;

// apply subtracts the offsets, or without any mirrors the frames. A thread takes the same pixels of several frames, so it
// works out their blocks once. Dst may be src.
KERNEL apply(GRID, u16 *dst, const u16 *src, int n, const int *offsets, int aligned) {
    const Grid grid{rows, cols, height, width, top};
    const int pixels = grid.pixels(), groups = (pixels + APPLY_PIXELS - 1) / APPLY_PIXELS, blocks = grid.blocks();
    const int first = thread_index() % groups * APPLY_PIXELS, from = thread_index() / groups * APPLY_FRAMES;
    if (from >= n) return;

    uint2 words[APPLY_FRAMES];
#pragma unroll
    for (int f = 0; f < APPLY_FRAMES; f++) {
        const u16 *in = src + size_t(min(from + f, n - 1)) * pixels + first;
        auto at = [&](int c) -> u32 { return first + c < pixels ? in[c] : 0; };
        words[f] = aligned ? *reinterpret_cast<const uint2 *>(in) : make_uint2(at(0) | at(1) << 16, at(2) | at(3) << 16);
    }
    int block[APPLY_PIXELS], dither[APPLY_PIXELS];
#pragma unroll
    for (int c = 0; c < APPLY_PIXELS; c++) {
        const int pixel = min(first + c, pixels - 1), x = pixel % cols, y = pixel / cols;
        block[c] = grid.block_of(x, y), dither[c] = (193 * x + 146 * y) & 255;
    }
#pragma unroll
    for (int f = 0; f < APPLY_FRAMES; f++) {
        if (from + f >= n) break;
        u32 out[APPLY_PIXELS];
#pragma unroll
        for (int c = 0; c < APPLY_PIXELS; c++) {
            const int word = (c < 2 ? words[f].x : words[f].y) >> 16 * (c % 2) & 0xffff;
            const int cured = offsets ? word - ((__ldg(offsets + (from + f) * blocks + block[c]) + dither[c]) >> 8) : top - word;
            out[c] = word > top ? word : min(max(cured, 0), top);
        }
        u16 *to = dst + size_t(from + f) * pixels + first;
        if (aligned) {
            *reinterpret_cast<uint2 *>(to) = make_uint2(out[0] | out[1] << 16, out[2] | out[3] << 16);
            continue;
        }
#pragma unroll
        for (int c = 0; c < APPLY_PIXELS; c++)
            if (first + c < pixels) to[c] = out[c];
    }
}

constexpr int MOST_GATE = 4095;

__device__ inline bool off(int sample, int base, int gate) { return 2 * abs(sample - base) > gate; }

// The twin of Corrector.seat, for all lanes of a warp together: each holds one of the n samples of a pixel.
__device__ inline bool seat(int sample, int n, int base, int gate, int top, double &mean) {
    const int lane = threadIdx.x % 32;
    const bool held = lane < n;
    if (2 * __popc(__ballot_sync(WARP, held && off(sample, base, gate))) < n - 1) return false; // nor is the median
    int rank = 0;
    for (int other = 0; other < n; other++) {
        const int w = __shfl_sync(WARP, sample, other);
        rank += w < sample || (w == sample && other < lane);
    }
    const int median = __shfl_sync(WARP, sample, __ffs(__ballot_sync(WARP, held && rank == n / 2)) - 1);
    if (!off(median, base, gate) || __any_sync(WARP, held && 4 * (median - sample) > 5 * gate)) return false;
    const bool near = held && 4 * abs(sample - median) <= 3 * gate && sample <= top;
    const int count = __popc(__ballot_sync(WARP, near));
    int sum = near ? sample : 0, highest = near ? sample : median;
#pragma unroll
    for (int step = 16; step > 0; step /= 2) {
        sum += __shfl_xor_sync(WARP, sum, step);
        highest = max(highest, __shfl_xor_sync(WARP, highest, step));
    }
    mean = double(sum) / count;
    return 8 * count >= 7 * n && highest - median >= gate / 8;
}

// The twin of Corrector.besideLight, for all lanes of a warp together: each takes one of the n
// frames. Other threads may renew a gate meanwhile, but only a masked pixel's is ever 0.
__device__ inline bool beside_light(int pixel, int rows, int cols, const u16 *recent, int n,
                                    const u16 *gates, int gate) {
    const int lane = threadIdx.x % 32, x = pixel % cols, y = pixel / cols;
    const size_t pixels = size_t(rows) * cols;
    const size_t now = min(lane, n - 1) * pixels, before = min(max(lane - 1, 0), n - 1) * pixels;
    bool lit = false;
    for (int row = max(y - 1, 0); row <= min(y + 1, rows - 1); row++) {
        for (int col = max(x - 1, 0); col <= min(x + 1, cols - 1); col++) {
            const int other = row * cols + col;
            const int change = int(recent[now + other]) - int(recent[before + other]);
            const bool flickers = gates[other] && 2 * abs(change) > 3 * gate;
            lit |= 8 * __popc(__ballot_sync(WARP, flickers)) >= 3 * n;
        }
    }
    return lit;
}

// end_epoch takes a pixel with each thread. Variance is null unless the noise is tracked, and history is 0 unless
// pixels are relocked. It clears next_taken, which is where the next epoch adds its offsets.
KERNEL end_epoch(GRID, double *means, const double *variance, int *levels, u16 *gates, const long long *taken,
                 long long *next_taken, double divisor, int negative, const u16 *recent, int history, u64 *counts) {
    const Grid grid{rows, cols, height, width, top};
    const int lane = threadIdx.x % 32, pixels = grid.pixels(), pixel = min(thread_index(), pixels - 1);
    if (thread_index() < grid.blocks()) next_taken[thread_index()] = 0;
    int gate = thread_index() < pixels ? gates[pixel] : 0;
    if (gate && variance) gates[pixel] = gate = __double2int_rz(fmin(4 * sqrt(variance[pixel]) + 1, double(MOST_GATE)));
    double mean = gate ? means[pixel] : 0;
    if (history) {
        const int base = track::base(mean);
        const u16 *last = recent + size_t(history - 1) * pixels + pixel;
        const int a = last[0], b = last[-pixels];
        for (u32 strays = __ballot_sync(WARP, gate && off(a, base, gate) && off(b, base, gate)); strays; strays &= strays - 1) {
            const int owner = __ffs(strays) - 1;
            const int stray = __shfl_sync(WARP, pixel, owner);
            const int its_base = __shfl_sync(WARP, base, owner);
            const int its_gate = __shfl_sync(WARP, gate, owner);
            const int sample = recent[size_t(min(lane, history - 1)) * pixels + stray];
            double seated;
            const bool jumped = seat(sample, history, its_base, its_gate, top, seated) &&
                                !beside_light(stray, rows, cols, recent, history, gates, its_gate);
            if (jumped && lane == owner) mean = seated, atomicAdd(&counts[RELOCKED], 1ull);
        }
    }
    if (!gate) return;
    mean = fmin(fmax(mean + taken[grid.block_of(pixel % cols, pixel / cols)] / divisor, 0.0), 65535.0);
    if (negative && mean <= top) mean = top - (top - mean);
    means[pixel] = mean;
    if (levels) levels[pixel] = track::level(mean);
}
