// gather writes the records, and spectrum bins their totals. In both, a warp takes one band of one frame. The counts
// have placed every band, so records land in raster order with no atomics and no cap.
#pragma once

#include "internal/axis/axis.cuh"
#include "layout.cuh"

constexpr int GATHER_WARPS = 8; // the same band of consecutive frames, whose levels then stay in the cache
constexpr int LIST_FULL = 128, LIST = LIST_FULL + 32 * 16;

// Calls take(list, n) for runs of a band's centres, in raster order. An entry is x | y << 16, as a record starts.
template <typename Take>
__device__ inline void for_centres(const Layout &layout, const u64 *__restrict__ centres, int f, int band, Take take) {
    __shared__ u32 lists[GATHER_WARPS][LIST];
    u32 *list = lists[threadIdx.x / 32];
    const int lane = threadIdx.x % 32;
    const u64 *words = centres + (size_t(f) * layout.bands() + band) * layout.words();
    int n = 0;
#pragma unroll 1
    for (int r = 0, first = 0; r < TILE;) {
        const int w = first + lane;
        u64 bits = w < layout.words() ? __ldg(words + w) >> r * TILE & 0x000f000f000f000f : 0;
        const int own = __popcll(bits), end = warp_scan(own);
        u32 *entry = list + n + end - own;
        const u32 lo = bits, hi = bits >> 32;
        for (u32 row = (lo | lo >> 12) & 0xff | ((hi | hi >> 12) & 0xff) << 8; row; row &= row - 1)
            *entry++ = w * 16 + __ffs(row) - 1 | (band * TILE + r) << 16;
        n += __shfl_sync(WARP, end, 31);
        if ((first += 32) >= layout.words()) first = 0, r++;
        if (n > LIST_FULL || r == TILE) {
            __syncwarp();
            take(list, n);
            __syncwarp();
            n = 0;
        }
    }
}

__device__ inline int rounded(int v) { return (v + track::SCALE / 2 + (v >> 31)) >> 8; }

// An element of a record, as the bits that are stored: part `k` of the coordinates, or a value.
template <typename T> struct Element;
template <> struct Element<int> {
    typedef u32 Bits;
    __device__ static Bits of(int v, int &) { return rounded(v); }
};
template <> struct Element<float> {
    typedef u32 Bits;
    __device__ static Bits of(int v, int &) { return __float_as_uint(v * (1.0f / track::SCALE)); }
};
template <> struct Element<double> {
    typedef u64 Bits;
    __device__ static Bits of(int v, int &) { return __double_as_longlong(v * (1.0 / track::SCALE)); }
};
template <> struct Element<short> {
    typedef u16 Bits;
    __device__ static Bits of(int v, int &saturated) {
        const int whole = rounded(v), held = min(max(whole, -32768), 32767);
        saturated += held != whole;
        return held;
    }
};

// Each lane keeps to the same elements of every record, so it works out its place in the window once.
template <typename T>
__device__ inline void gather_band(const Batch &batch, const u64 *centres, const int *band_starts, const u64 *starts,
                                   int from, int to, int run, void *records, u64 *all_saturated) {
    typedef typename Element<T>::Bits Bits;
    constexpr int HEAD = sizeof(T) == 2 ? 2 : 1, LENGTH = HEAD + SIZE * SIZE;
    constexpr int TOGETHER = LENGTH < 32 ? 32 / LENGTH : 1, PARTS = (LENGTH + 31) / 32; // records a warp, elements a lane
    constexpr int AHEAD = PARTS == 1 ? 4 : 2;                                           // loads are issued before stores
    // `run` blocks in a row take the same band, since the levels of a whole large frame do not stay in the cache.
    const int band = blockIdx.x / run % batch.bands(), group = blockIdx.x / run / batch.bands() * run + blockIdx.x % run;
    const int f = from + group * GATHER_WARPS + threadIdx.x / 32;
    if (f >= to) return;
    const u16 *__restrict__ frame = batch.frame(f);
    const int *__restrict__ level = batch.level(f);
    const int lane = threadIdx.x % 32, which = lane / LENGTH, element = lane % LENGTH;
    Bits *__restrict__ out = static_cast<Bits *>(records) +
                             (starts[f - from] + band_starts[size_t(f) * batch.bands() + band] + which) * LENGTH + element;
    int dx[PARTS], dy[PARTS];
#pragma unroll
    for (int p = 0; p < PARTS; p++) {
        const int k = element + 32 * p - HEAD;
        dx[p] = k >= 0 && k < SIZE * SIZE ? k % SIZE - HALF : 1 << 16; // off the frame
        dy[p] = k / SIZE - HALF;
    }
    int saturated = 0;
    for_centres(batch, centres, f, band, [&](const u32 *list, int n) {
#pragma unroll 1
        for (int first = 0; first < n; first += AHEAD * TOGETHER) {
            u32 xy[AHEAD], raw[AHEAD][PARTS];
            int levels[AHEAD][PARTS];
#pragma unroll
            for (int a = 0; a < AHEAD; a++) {
                const int i = first + a * TOGETHER + which;
                xy[a] = i < n && which < TOGETHER ? list[i] : ~0u; // off the frame too
#pragma unroll
                for (int p = 0; p < PARTS; p++) {
                    const int x = (xy[a] & 0xffff) + dx[p], y = (xy[a] >> 16) + dy[p];
                    raw[a][p] = levels[a][p] = 0;
                    if (batch.holds(x, y)) raw[a][p] = __ldg(frame + (y * batch.cols + x)), levels[a][p] = __ldg(level + (y * batch.cols + x));
                }
            }
#pragma unroll
            for (int a = 0; a < AHEAD; a++) {
#pragma unroll
                for (int p = 0; p < PARTS; p++) {
                    Bits bits = Element<T>::of(value(raw[a][p], levels[a][p]), saturated);
                    if (p == 0 && element < HEAD) bits = xy[a] >> 16 * element;
                    if (xy[a] != ~0u && element + 32 * p < LENGTH) out[(first + a * TOGETHER) * LENGTH + 32 * p] = bits;
                }
            }
        }
        out += n * LENGTH;
    });
    if (saturated) atomicAdd(all_saturated, u64(saturated));
}

#define GATHER(name, T)                                                                                                \
    extern "C" __global__ void __launch_bounds__(GATHER_WARPS * 32)                                                    \
        name(int rows, int cols, const u16 *frames, const int *levels, int phase, int epoch, const u64 *centres,       \
             const int *band_starts, const u64 *starts, int from, int to, int run, void *records, u64 *saturated) {    \
        gather_band<T>({{rows, cols}, frames, levels, phase, epoch}, centres, band_starts, starts, from, to, run,      \
                       records, saturated);                                                                            \
    }

GATHER(gather_int16, short)
GATHER(gather_int32, int)
GATHER(gather_float32, float)
GATHER(gather_float64, double)

// Most clusters fall in a few bins, so a block counts in shared memory if the spectrum fits there.
constexpr int LOCAL_SLOTS = 4096 + 2;

// SIZE lanes take a cluster, a column each.
extern "C" __global__ void __launch_bounds__(GATHER_WARPS * 32)
    spectrum(int rows, int cols, const u16 *frames, const int *levels, int phase, int epoch, const u64 *centres, int n,
             int bins, double lo, double hi, double scale, u64 *slots) {
    constexpr int TOGETHER = 32 / SIZE;
    const Batch batch{{rows, cols}, frames, levels, phase, epoch};
    const Axis<double> axis{bins, lo, hi, scale};
    const int lane = threadIdx.x % 32, which = lane / SIZE, column = lane % SIZE;
    __shared__ u32 local[LOCAL_SLOTS];
    const int n_local = bins + 2 <= LOCAL_SLOTS ? bins + 2 : 0;
    for (int i = threadIdx.x; i < n_local; i += blockDim.x) local[i] = 0;
    __syncthreads();

    const int jobs = (n + GATHER_WARPS - 1) / GATHER_WARPS * batch.bands();
    for (int job = blockIdx.x; job < jobs; job += gridDim.x) {
        const int f = job / batch.bands() * GATHER_WARPS + threadIdx.x / 32;
        if (f >= n) break;
        const u16 *frame = batch.frame(f);
        const int *level = batch.level(f);
        for_centres(batch, centres, f, job % batch.bands(), [&](const u32 *list, int count) {
#pragma unroll 1
            for (int first = 0; first < count; first += TOGETHER) {
                const bool active = which < TOGETHER && first + which < count;
                const u32 xy = active ? list[first + which] : ~0u;
                const int x = (xy & 0xffff) + column - HALF, top = (xy >> 16) - HALF;
                u32 raw[SIZE];
                int own[SIZE], total = 0;
#pragma unroll
                for (int r = 0; r < SIZE; r++) {
                    raw[r] = own[r] = 0;
                    if (batch.holds(x, top + r)) raw[r] = __ldg(frame + ((top + r) * cols + x)), own[r] = __ldg(level + ((top + r) * cols + x));
                }
#pragma unroll
                for (int r = 0; r < SIZE; r++) total += value(raw[r], own[r]);
#pragma unroll
                for (int step = 1; step < SIZE; step *= 2) {
                    const int next = __shfl_down_sync(WARP, total, step);
                    if (column + step < SIZE) total += next;
                }
                if (!active || column != 0) continue;
                const int slot = axis.slot(total * (1.0 / track::SCALE), bins);
                if (n_local) atomicAdd(&local[slot], 1);
                else atomicAdd(&slots[slot], 1ull);
            }
        });
    }
    __syncthreads();
    for (int i = threadIdx.x; i < n_local; i += blockDim.x)
        if (local[i]) atomicAdd(&slots[i], u64(local[i]));
}
