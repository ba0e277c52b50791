// fill counts frames into one histogram for each pixel.
//
// A block keeps the histograms of 32 pixels in shared memory as 16-bit counters, and adds those that are not zero to
// the pixel-major result at its end. A lane is a pixel, and has a memory bank to itself, so the atomics never
// conflict. An axis too long for shared memory is cut into windows, each with blocks of its own.
#include "internal/axis/axis.cuh"
#include "internal/monitor/monitor.cuh"
#include "internal/padding/padding.cuh"
#include "internal/track/track.cuh"

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

constexpr int WARPS = 8;
constexpr int AHEAD = 32; // frames that a lane loads at once
constexpr int GROUP = 8;  // counters that are added to the result at once

// Word [slot / 2][lane] has two slots. The bins come first, and then, in a group of their own, the three totals.
// One more row of words, which is never read, takes what belongs to other windows.
extern __shared__ u32 words[];

template <typename C> __device__ inline C saturating_sum(C a, u32 b) {
    const C room = C(~a);
    return a + (b < room ? C(b) : room);
}

// Adds a group of counters to the first n of `counts`. Whole groups are aligned, and move as vectors.
template <typename C> __device__ inline void add_group(C *counts, const u32 (&pairs)[GROUP / 2], int n, bool whole) {
    struct alignas(sizeof(C) == 1 ? 8 : 16) Group {
        C at[GROUP];
    };
    auto counter = [&](int i) { return pairs[i / 2] >> i % 2 * 16 & 0xffff; };
    if (whole) {
        Group g = *reinterpret_cast<Group *>(counts);
#pragma unroll
        for (int i = 0; i < GROUP; i++) g.at[i] = saturating_sum(g.at[i], counter(i));
        *reinterpret_cast<Group *>(counts) = g;
        return;
    }
    C old[GROUP];
#pragma unroll
    for (int i = 0; i < GROUP; i++)
        if (i < n && counter(i)) old[i] = counts[i];
#pragma unroll
    for (int i = 0; i < GROUP; i++)
        if (i < n && counter(i)) counts[i] = saturating_sum(old[i], counter(i));
}

struct Result {
    const u8 *mask;
    void *counts;
    int count_bytes;
    u64 *outside;
};

__device__ inline float number(float x) { return x; }
__device__ inline double number(double x) { return x; }
// Placing it in the mantissa of 2^23 is quicker than a conversion.
__device__ inline float number(u16 raw) { return __uint_as_float(0x4b000000 | raw) - 0x1p23f; }

// Counts n frames, at most 65535.
template <typename T, typename F, typename Level>
__device__ inline void fill(const T *frames, int pixels, int n, Axis<F> axis, int window, int windows, Result result, Level level) {
    const int lane = threadIdx.x % 32, warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
    const int first_slot = blockIdx.x % windows * window, own = blockIdx.x / windows * 32 + lane;
    const int pixel = min(own, pixels - 1), totals = (axis.bins + GROUP - 1) / GROUP * GROUP;
    for (int i = threadIdx.x; i < window * 4; i += blockDim.x) reinterpret_cast<uint4 *>(words)[i] = {};
    __syncthreads();

    auto enter = [&](T sample, float less) {
        const u32 slot = axis.template slot<sizeof(T) != 2>(number(sample) - less, totals) - first_slot;
        const u32 held = min(slot, window); // cheaper than a branch
        atomicAdd(&words[lane] + (held & ~1) * 16, held % 2 * 0xffff + 1);
    };
    for (int first = warp * AHEAD; first < n; first += WARPS * AHEAD) {
        const T *at = frames + size_t(first) * pixels + pixel;
        if (first + AHEAD > n) {
#pragma unroll 4
            for (int f = first; f < n; f++, at += pixels) enter(__ldg(at), level.at(f));
            break;
        }
        T samples[AHEAD];
#pragma unroll
        for (int i = 0; i < AHEAD; i++, at += pixels) samples[i] = __ldg(at);
        if (level.same(first, first + AHEAD - 1)) {
            const float less = level.at(first);
#pragma unroll
            for (int i = 0; i < AHEAD; i++) enter(samples[i], less);
        } else {
#pragma unroll
            for (int i = 0; i < AHEAD; i++) enter(samples[i], level.at(first + i));
        }
    }
    __syncthreads();

    const bool live = own < pixels && !(result.mask && result.mask[pixel]);
    u32 pairs[GROUP / 2];
    auto read_group = [&](int slot) {
        u32 any = 0;
#pragma unroll
        for (int i = 0; i < GROUP / 2; i++) any |= pairs[i] = live ? words[(slot / 2 + i) * 32 + lane] : 0;
        return any != 0;
    };
    // The additions below wait for memory one after another, so all that they need is asked for first.
    for (int slot = warp * GROUP; slot < window && first_slot + slot < totals; slot += WARPS * GROUP) {
        const size_t at = (size_t(pixel) * axis.bins + first_slot + slot) * result.count_bytes;
        if (read_group(slot)) asm volatile("prefetch.global.L2 [%0];" ::"l"(static_cast<char *>(result.counts) + at));
    }
    for (int slot = warp * GROUP; slot < window; slot += WARPS * GROUP) {
        const bool any = read_group(slot);
        const int bin = first_slot + slot;
        if (bin == totals) {
#pragma unroll
            for (int i = 0; i < 3; i++) {
                u32 sum = pairs[i / 2] >> i % 2 * 16 & 0xffff;
                for (int step = 16; step > 0; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
                if (lane == 0 && sum) atomicAdd(&result.outside[i], u64(sum));
            }
        } else if (any) {
            const size_t at = size_t(pixel) * axis.bins + bin;
            const int left = axis.bins - bin;
            const bool whole = axis.bins % GROUP == 0;
            switch (result.count_bytes) {
            case 1: add_group(static_cast<u8 *>(result.counts) + at, pairs, left, whole); break;
            case 2: add_group(static_cast<u16 *>(result.counts) + at, pairs, left, whole); break;
            case 4: add_group(static_cast<u32 *>(result.counts) + at, pairs, left, whole); break;
            default: add_group(static_cast<u64 *>(result.counts) + at, pairs, left, whole);
            }
        }
    }
}

// What is subtracted from a pixel's samples. Levels are in ADU: a float holds them, and a sample less them, exactly.
struct Nothing {
    __device__ Nothing(const float *, int, int, int, int) {}
    __device__ float at(int) const { return 0; }
    __device__ bool same(int, int) const { return true; }
};

struct Fixed {
    float level;
    __device__ Fixed(const float *levels, int pixel, int, int, int) : level(levels ? levels[pixel] : 0) {}
    __device__ float at(int) const { return level; }
    __device__ bool same(int, int) const { return true; }
};

// Each epoch has a plane of levels.
struct Tracked {
    const float *levels;
    u32 pixels, phase, per_epoch; // multiplying by the last divides exactly, for any frame of a launch
    __device__ Tracked(const float *levels, int pixel, int pixels, int phase, int epoch)
        : levels(levels + pixel), pixels(pixels), phase(phase), per_epoch(((1u << 31) + epoch - 1) / epoch) {}
    __device__ u32 plane(int f) const { return __umulhi(2 * (phase + f), per_epoch); }
    __device__ float at(int f) const { return __ldg(levels + u64(plane(f)) * pixels); }
    __device__ bool same(int f, int g) const { return plane(f) == plane(g); }
};

#define FILL(name, T, F, Level)                                                                                         \
    extern "C" __global__ void __launch_bounds__(WARPS * 32, sizeof(F) == 4 ? 3 : 2)                                   \
        name(const T *frames, int pixels, int n, int bins, F lo, F hi, F scale, int window, int windows,               \
             const u8 *mask, void *counts, int count_bytes, u64 *outside, const float *levels, int phase, int epoch) { \
        const int pixel = min(blockIdx.x / windows * 32 + threadIdx.x % 32, pixels - 1);                               \
        fill(frames, pixels, n, Axis<F>{bins, lo, hi, scale}, window, windows, {mask, counts, count_bytes, outside},   \
             Level(levels, pixel, pixels, phase, epoch));                                                               \
    }

FILL(fill_float32, float, float, Nothing)
FILL(fill_float64, double, double, Nothing)
FILL(fill_uint16, u16, float, Fixed)
FILL(fill_tracked, u16, float, Tracked)

// follow takes a pixel's pedestal through n frames, and leaves the level of each epoch for fill_tracked.
extern "C" __global__ void follow(const u16 *__restrict__ frames, int pixels, int n, const u8 *mask, double *means,
                                  const double *variances, int2 *open, double n_sigma, double window, float *levels,
                                  int phase, int epoch) {
    const int pixel = blockIdx.x * blockDim.x + threadIdx.x;
    if (pixel >= pixels) return;
    const int t = mask && mask[pixel] ? -1 : track::cuts(variances[pixel], n_sigma, 1).x;
    double mean = means[pixel];
    int k = open[pixel].x, s1 = open[pixel].y;
    frames += pixel, levels += pixel;
    for (int f = 0; f < n; levels += pixels) {
        const int level = track::level(mean), base = track::base(mean), end = min(n, f + epoch - phase);
        *levels = level * (1.0f / track::SCALE);
        phase += end - f;
        auto take = [&](int raw) {
            if (abs(raw * track::SCALE - level) <= t) k++, s1 += raw - base;
        };
        for (; f + AHEAD <= end; f += AHEAD) {
            int raw[AHEAD];
#pragma unroll
            for (int i = 0; i < AHEAD; i++, frames += pixels) raw[i] = __ldg(frames);
#pragma unroll
            for (int i = 0; i < AHEAD; i++) take(raw[i]);
        }
        for (; f < end; f++, frames += pixels) take(__ldg(frames));
        if (phase == epoch) mean = track::fold_mean(mean, k, s1, window), k = s1 = phase = 0;
    }
    means[pixel] = mean;
    open[pixel] = make_int2(k, s1);
}

// probe writes the summary of one frame a block, as in cuda_probes.go, to host memory. Levels are those that fill takes.
extern "C" __global__ void probe(const u16 *frames, int pixels, const u8 *mask, const float *levels, int phase, int epoch,
                                 const int *probes, const int *gates, int n_probes, const int *padding_probes,
                                 int n_padding_probes, int *summaries) {
    enum { PADDED, READING, FIELDS = READING + monitor::FIELDS };
    const size_t f = blockIdx.x, plane = epoch ? (phase + blockIdx.x) / epoch : 0;
    const u16 *frame = frames + f * pixels;
    __shared__ int summary[FIELDS];
    if (threadIdx.x < FIELDS) summary[threadIdx.x] = 0;
    __syncthreads();

    monitor::read(summary + READING, probes, gates, n_probes,
                  [&](int i) { return frame[i] * track::SCALE - int(levels[plane * pixels + i] * track::SCALE); });
    auto masked = [&](int i) { return mask && mask[i]; };
    for (int i = threadIdx.x; i < n_padding_probes; i += blockDim.x)
        if (padding::covers(frame, pixels, padding_probes[i], masked)) atomicOr(&summary[PADDED], 1);
    __syncthreads();
    if (threadIdx.x < FIELDS) summaries[f * FIELDS + threadIdx.x] = summary[threadIdx.x];
}
