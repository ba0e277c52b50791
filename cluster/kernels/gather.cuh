// gather writes the records, and spectrum bins their totals. In both, a warp takes one band of one frame. The counts
// have placed every band, so records land in raster order with no atomics and no cap.
#pragma once

#include "internal/axis/axis.cuh"
#include "layout.cuh"

constexpr int GATHER_WARPS = 8; // the same band of consecutive frames, whose levels then stay in the cache
constexpr int LIST_FULL = 64;
constexpr int LIST = LIST_FULL + 32 * 16 + 32; // with room for gather to read beyond the last entry

// A lane's word of a band's first 32.
__device__ inline u64 first_word(const Layout &layout, const u64 *__restrict__ words) {
    return threadIdx.x % 32 < layout.words() ? __ldg(words + threadIdx.x % 32) : 0;
}

// Lists all four rows of a band in one go, and returns the number of centres. Each lane has a word with at most
// FEW of them, so that a byte for each row can count them all.
constexpr int FEW = 255 / 32;
__device__ inline int list_few(u64 word, int band, u32 *list) {
    const u32 halves[] = {u32(word), u32(word >> 32)};
    const u32 upper = __byte_perm(halves[0], halves[1], 0x6420), lower = __byte_perm(halves[0], halves[1], 0x7531);
    const u32 own = __popc(upper & 0x0f0f0f0f) + (__popc(upper & 0xf0f0f0f0) << 8) +
                    (__popc(lower & 0x0f0f0f0f) << 16) + (__popc(lower & 0xf0f0f0f0) << 24);
    const u32 ends = warp_scan(own), totals = __shfl_sync(WARP, ends, 31);
    u32 next = ends - own + totals * 0x01010100; // the product has the sum of the rows above each
#pragma unroll
    for (int half = 0; half < 2; half++) {
        const u32 corner = threadIdx.x % 32 * 16 + half * 8 | band * TILE << 16;
        for (u32 left = halves[half]; left; left &= left - 1) {
            const u32 bit = __ffs(left) - 1, r = bit / TILE % TILE;
            list[next >> 8 * r & 0xff] = corner + bit / 16 * TILE + bit % TILE + (r << 16);
            next += 1 << 8 * r;
        }
    }
    return totals * 0x01010101 >> 24;
}

// Calls take(list, n) for runs of a band's centres, in raster order. An entry is x | y << 16, as a record starts.
template <typename Take>
__device__ inline void for_centres(const Layout &layout, const u64 *__restrict__ words, u64 word, int band, Take take) {
    __shared__ u32 lists[GATHER_WARPS][LIST];
    u32 *list = lists[threadIdx.x / 32];
    const int lane = threadIdx.x % 32;
    const bool few = layout.words() <= 32 && __all_sync(WARP, __popcll(word) <= FEW);
#pragma unroll 1
    for (int r = 0, first = 0; r < TILE;) {
        int n = 0;
        if (few) n = list_few(word, band, list), r = TILE;
#pragma unroll 1
        while (r < TILE && n <= LIST_FULL) {
            const int w = first + lane;
            u64 bits = w < layout.words() ? __ldg(words + w) >> r * TILE & 0x000f000f000f000f : 0;
            const int own = __popcll(bits), end = warp_scan(own);
            u32 *entry = list + n + end - own;
            const u32 lo = bits, hi = bits >> 32;
            for (u32 row = (lo | lo >> 12) & 0xff | ((hi | hi >> 12) & 0xff) << 8; row; row &= row - 1)
                *entry++ = w * 16 + __ffs(row) - 1 | (band * TILE + r) << 16;
            n += __shfl_sync(WARP, end, 31);
            if ((first += 32) >= layout.words()) first = 0, r++;
        }
        __syncwarp();
        take(list, n);
        __syncwarp();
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

// Keeps the compiler from taking a pointer apart, and adding its parts again at each use.
template <typename T> __device__ inline T *whole(T *p) {
    asm("" : "+l"(p));
    return p;
}

// 3×3 asks the cache to drop its records first, which keeps more of the frames there. 9×9 gains nothing by that.
template <typename T> __device__ inline void store(T *p, T x) {
    if (SIZE == 3) __stcs(p, x);
    else *p = x;
}

// One element of a window. It tests x and y together, in the halves of a word, whose top bits stay set for a
// coordinate within the frame. A carry comes only from a coordinate that is outside.
struct Neighbour {
    static constexpr u32 TOPS = 0x80008000;
    int offset;
    u32 low, high;

    // Number k in raster order. Any other k is never inside.
    __device__ void set(const Layout &layout, int k) {
        const int dx = k % SIZE - HALF, dy = k / SIZE - HALF;
        const u32 step = dx + dy * 0x10000;
        offset = dy * layout.cols + dx;
        low = k >= 0 && k < SIZE * SIZE ? TOPS + step : 0;
        high = TOPS + (layout.cols - 1 | layout.rows - 1 << 16) - step;
    }
    __device__ bool inside(u32 xy) const { return !(~((low + xy) & (high - xy)) & TOPS); }
};

// A warp's records on their way out, at most N elements at a time. They leave 16 aligned bytes for each lane, since
// writing parts of a sector is slow.
template <typename Bits, int N> struct Outbox {
    static constexpr int WIDE = 16 / sizeof(Bits), VECTORS = (N + 2 * WIDE - 2) / WIDE;
    uint4 vectors[VECTORS];

    __device__ static int skew(const Bits *out) { return size_t(out) / sizeof(Bits) % WIDE; }
    // Where the elements must be put that are to start at out.
    __device__ Bits *room(const Bits *out) { return reinterpret_cast<Bits *>(vectors) + skew(out); }

    __device__ void send(Bits *out, int n) {
        const int lane = threadIdx.x % 32, begin = skew(out), end = begin + n;
        Bits *aligned = out - begin;
        __syncwarp();
#pragma unroll
        for (int i = 0; i < VECTORS; i += 32)
            if ((i > 0 || lane * WIDE >= begin) && i + lane < end / WIDE)
                reinterpret_cast<uint4 *>(aligned)[i + lane] = vectors[i + lane];
        // The first lanes take what lies before those vectors, and the next ones what lies after.
        const int i = lane < WIDE ? lane : end / WIDE * WIDE + lane - WIDE;
        const bool left_over = lane < WIDE ? begin && i >= begin : i >= WIDE || !begin;
        if (left_over && i < end) aligned[i] = reinterpret_cast<Bits *>(vectors)[i];
        __syncwarp();
    }
};

// Each lane keeps to the same elements of every record, so it works out its place in the window once. A task is one
// band of `run` frames for each warp. The grid may be smaller than the number of tasks.
template <typename T>
__device__ inline void gather_bands(const Batch &batch, const u64 *centres, const int *band_starts, const u64 *starts,
                                    int from, int to, int run, void *records, u64 *all_saturated) {
    typedef typename Element<T>::Bits Bits;
    constexpr int HEAD = sizeof(T) == 2 ? 2 : 1, LENGTH = HEAD + SIZE * SIZE;
    constexpr int TOGETHER = LENGTH < 32 ? 32 / LENGTH : 1, PARTS = (LENGTH + 31) / 32; // records a warp, elements a lane
    // Records whose loads are issued before any store. Six of float64 would not fit in shared memory.
    constexpr int AHEAD = PARTS == 1 ? 8 : SIZE == 9 && sizeof(T) < 8 ? 6 : 4;
    const int lane = threadIdx.x % 32, warp = __shfl_sync(WARP, threadIdx.x / 32, 0); // so known to be uniform
    const int which = lane / LENGTH, element = lane % LENGTH;
    Neighbour neighbours[PARTS];
#pragma unroll
    for (int p = 0; p < PARTS; p++) neighbours[p].set(batch, element + 32 * p - HEAD);
    constexpr bool BOXED = PARTS > 2; // 3×3 gains nothing by it, and 7×7 runs out of registers
    __shared__ Outbox<Bits, AHEAD * LENGTH> outboxes[GATHER_WARPS];
    int saturated = 0;

    const int bands = batch.bands(), tasks = (to - from + run * GATHER_WARPS - 1) / (run * GATHER_WARPS) * bands;
#pragma unroll 1
    for (int task = blockIdx.x; task < tasks; task += gridDim.x) {
        const int band = task % bands, first_frame = from + task / bands * run * GATHER_WARPS + warp;
        const int end = min(first_frame + run * GATHER_WARPS, to);
        if (first_frame >= end) break;
        // Lane i looks up what the warp needs for its frame number i.
        const int own = min(first_frame + lane % run * GATHER_WARPS, to - 1), own_plane = batch.plane(own);
        const u64 own_start = starts[own - from] + band_starts[size_t(own) * bands + band];
        const u64 *words = centres + (size_t(first_frame) * bands + band) * batch.words();
        u64 next_word = first_word(batch, words);
#pragma unroll 1
        for (int f = first_frame, i = 0; f < end; f += GATHER_WARPS, i++) {
            const u64 *own_words = words, word = next_word;
            words += size_t(GATHER_WARPS * bands) * batch.words();
            if (f + GATHER_WARPS < end) next_word = first_word(batch, words);
            const u16 *frame = whole(batch.frame(f) + neighbours[0].offset);
            const int *level = whole(batch.levels + size_t(__shfl_sync(WARP, own_plane, i)) * batch.pixels() +
                                     neighbours[0].offset);
            Bits *out = static_cast<Bits *>(records) + __shfl_sync(WARP, own_start, i) * LENGTH;
            for_centres(batch, own_words, word, band, [&](const u32 *list, int n) {
                Bits *at = out;
                out += n * LENGTH;
                list += which;
#pragma unroll 1
                for (; n > 0; n -= AHEAD * TOGETHER, list += AHEAD * TOGETHER, at += AHEAD * TOGETHER * LENGTH) {
                    const int left = which < TOGETHER ? n - which : 0; // this lane has a record if a·TOGETHER < left
                    u32 raw[AHEAD][PARTS];
                    int levels[AHEAD][PARTS];
#pragma unroll
                    for (int a = 0; a < AHEAD; a++) {
                        const u32 xy = list[a * TOGETHER];
                        const int centre = xy + (xy >> 16) * (batch.cols - 0x10000);
#pragma unroll
                        for (int p = 0; p < PARTS; p++) {
                            const int pixel = centre + (neighbours[p].offset - neighbours[0].offset);
                            // A lane that writes coordinates loads nothing, and keeps them in raw.
                            raw[a][p] = p == 0 ? xy : 0, levels[a][p] = track::MASKED;
                            if (a * TOGETHER < left & neighbours[p].inside(xy))
                                raw[a][p] = __ldg(frame + pixel), levels[a][p] = __ldg(level + pixel);
                        }
                    }
#pragma unroll
                    for (int a = 0; a < AHEAD; a++) {
#pragma unroll
                        for (int p = 0; p < PARTS; p++) {
                            Bits bits = Element<T>::of(value(raw[a][p], levels[a][p]), saturated);
                            if (p == 0 && element < HEAD) bits = raw[a][p] >> (HEAD == 1 ? 0 : 16 * element);
                            const int place = a * TOGETHER * LENGTH + 32 * p;
                            if (BOXED && 32 * p + lane < LENGTH) outboxes[warp].room(at)[place + lane] = bits;
                            if (!BOXED && a * TOGETHER < left && (PARTS == 1 || 32 * p + lane < LENGTH))
                                store(at + lane + place, bits);
                        }
                    }
                    if (BOXED) outboxes[warp].send(at, min(n, AHEAD) * LENGTH);
                }
            });
        }
    }
    if (saturated) atomicAdd(all_saturated, u64(saturated));
}

#define GATHER(name, T)                                                                                                \
    extern "C" __global__ void __launch_bounds__(GATHER_WARPS * 32, SIZE == 9 ? 3 : 4)                                 \
        name(int rows, int cols, const u16 *frames, const int *levels, int phase, int epoch, const u64 *centres,       \
             const int *band_starts, const u64 *starts, int from, int to, int run, void *records, u64 *saturated) {    \
        gather_bands<T>({{rows, cols}, frames, levels, phase, epoch}, centres, band_starts, starts, from, to, run,     \
                        records, saturated);                                                                           \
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
        const int band = job % batch.bands();
        const u64 *words = centres + (size_t(f) * batch.bands() + band) * batch.words();
        for_centres(batch, words, first_word(batch, words), band, [&](const u32 *list, int count) {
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
