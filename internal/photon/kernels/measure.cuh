// measure does all the work on a cluster in one thread: its energy, its cuts, its position and its part in the sums.
//
// Each multiprocessor has one block, which keeps the counts and the spectrum in shared memory, and adds them to the
// sums at its end. The other sums are too large for that, and get an atomic addition for each cluster.
#pragma once
#include "internal/axis/axis.cuh"
#include "internal/photon/kernels/image.cuh"
#include "internal/photon/kernels/position.cuh"

constexpr int THREADS = 1024;
constexpr int FACTOR_MARGIN = 4;
constexpr int MOST_SHARED_BINS = 8192;

// The fields of Counts, which start the shared memory. A cluster's fate is one of them.
enum { CLUSTERS, IGNORED, OUTSIDE_ROI, OVERLAPPING, OUTSIDE_WINDOWS, KEPT, OFF_SENSOR, COUNTS };

// A pixel's factor between those of the pixels above and below it. A 3×3 then needs three loads of adjacent memory.
struct alignas(16) FactorColumn {
    float above, own, below, unused;
};

struct alignas(16) Photon {
    int x, y;
    float energy;
    int window;
};

// A null pointer is something that the options do not ask for.
struct Settings {
    int size, energy_size, rows, cols;
    ushort4 roi; // the least x and y, and then their ends
    const FactorColumn *factors;
    const u8 *ignored;
    const float2 *windows;
    int window_count;
    const Table *tables;
    int zoom;
    Axis<double> spectrum_axis, slice_axis;
};

struct Sums {
    u64 *counts, *spectrum, *hits;
    u32 *image;
    u64 *offsets, *moments;
    u32 *slices, *image_bytes;
};

struct Batch {
    const u8 *records;
    u32 n;
    const u8 *crowded;
    Photon *photons;
    u32 *strays; // in the host's memory
};

template <typename T> struct Record {
    static constexpr int HEADER = sizeof(T) > 4 ? sizeof(T) : 4;
    const u8 *bytes;
    int size;

    __device__ Record(const u8 *records, u32 i, int size)
        : bytes(records + size_t(i) * (HEADER + size * size * int(sizeof(T)))), size(size) {}

    __device__ float value(int dx, int dy) const {
        return float(__ldg(reinterpret_cast<const T *>(bytes + HEADER) + size * size / 2 + dy * size + dx));
    }

    // Returns the centre, and loads the central 3×3. The usual records take five wide loads in place of eleven, and
    // those tell the cache that it may drop them first.
    __device__ int2 load(Core &core) const {
        if constexpr (sizeof(T) == 4) {
            if (size == 3) {
                union {
                    uint2 pairs[5];
                    T values[10];
                } record;
#pragma unroll
                for (int i = 0; i < 5; i++) record.pairs[i] = __ldcs(reinterpret_cast<const uint2 *>(bytes) + i);
#pragma unroll
                for (int i = 0; i < 9; i++) core[i / 3][i % 3] = float(record.values[1 + i]);
                return make_int2(record.pairs[0].x & 0xffff, record.pairs[0].x >> 16);
            }
        }
#pragma unroll
        for (int i = 0; i < 9; i++) core[i / 3][i % 3] = value(i % 3 - 1, i / 3 - 1);
        return centre_of(bytes);
    }
};

__device__ inline const FactorColumn *factors_at(const Settings &s, int x, int y) {
    return s.factors + size_t(y + FACTOR_MARGIN) * (s.cols + 2 * FACTOR_MARGIN) + x + FACTOR_MARGIN;
}

__device__ inline void correct(const Settings &s, int2 centre, Core &core) {
    const float4 *columns = reinterpret_cast<const float4 *>(factors_at(s, centre.x - 1, centre.y));
#pragma unroll
    for (int c = 0; c < 3; c++) {
        const float4 column = __ldg(columns + c);
        core[0][c] *= column.x;
        core[1][c] *= column.y;
        core[2][c] *= column.z;
    }
}

template <typename T>
__device__ inline float energy_of(const Settings &s, const Record<T> &record, int2 centre, const Core &core) {
    float total = 0;
    if (s.energy_size == 3) {
#pragma unroll
        for (int r = 0; r < 3; r++) total += core[r][0] + core[r][1] + core[r][2];
        return total;
    }
    const int reach = s.energy_size / 2;
#pragma unroll 1
    for (int dy = -reach; dy <= reach; dy++) {
        const FactorColumn *factors = factors_at(s, centre.x, centre.y + dy);
        float row = 0;
        for (int dx = -reach; dx <= reach; dx++) row += record.value(dx, dy) * (s.factors ? __ldg(&factors[dx].own) : 1);
        total += row;
    }
    return total;
}

__device__ inline int window_of(const Settings &s, float energy) {
    int window = s.window_count == 0 ? 0 : -1;
#pragma unroll 1
    for (int i = 0; i < s.window_count; i++) {
        const float2 ends = __ldg(s.windows + i);
        if (energy >= ends.x && energy < ends.y) window = i;
    }
    return window;
}

__device__ inline void count_energy(const Settings &s, const Sums &sums, float energy, int pixel) {
    if (sums.spectrum) {
        const int bins = s.spectrum_axis.bins;
        const int slot = min(s.spectrum_axis.slot(energy, bins), bins + 1); // NaN counts as above
        if (bins <= MOST_SHARED_BINS)
            atomicAdd(&words[COUNTS + slot], 1);
        else
            atomicAdd(&sums.spectrum[slot], 1);
    }
    if (sums.slices) {
        const int slice = s.slice_axis.slot(energy, s.slice_axis.bins);
        if (slice < s.slice_axis.bins) atomicAdd(&sums.slices[slice * s.rows * s.cols + pixel], 1);
    }
}

// Fills p, and adds the cluster to all sums but the moments. Returns its pixel if it is kept, and otherwise -1.
template <typename T>
__device__ inline int add_cluster(const Settings &s, const Sums &sums, const Batch &batch, u32 i, Photon &p) {
    const Record<T> record(batch.records, i, s.size);
    Core core;
    const int2 centre = record.load(core);
    if (centre.x >= s.cols || centre.y >= s.rows) {
        *batch.strays = 1;
        return -1;
    }
    const int pixel = centre.y * s.cols + centre.x;
    int fate = KEPT;
    if (batch.crowded && batch.crowded[i]) fate = OVERLAPPING;
    if (centre.x < s.roi.x || centre.y < s.roi.y || centre.x >= s.roi.z || centre.y >= s.roi.w) fate = OUTSIDE_ROI;
    if (s.ignored && __ldg(s.ignored + pixel)) fate = IGNORED;

    if (s.factors) correct(s, centre, core);
    p.energy = energy_of(s, record, centre, core);
    if (fate == KEPT) {
        count_energy(s, sums, p.energy, pixel);
        p.window = window_of(s, p.energy);
        if (p.window < 0) fate = OUTSIDE_WINDOWS;
    }
    atomicAdd(&words[fate], 1);
    if (fate != KEPT) return -1;

    if (s.tables || sums.offsets) {
        const int2 raw = raw_offsets(core);
        if (sums.offsets)
            atomicAdd(&sums.offsets[(p.window * OFFSET_BINS + offset_bin(raw.x)) * OFFSET_BINS + offset_bin(raw.y)], 1);
        if (s.tables) {
            const int2 position = place(s.tables[p.window], raw);
            p.x = position.x;
            p.y = position.y;
        }
    }
    if (sums.image) {
        const Image image = {sums.image_bytes, sums.image, sums.hits, u32(max(s.window_count, 1)),
                             u32(s.rows), u32(s.cols), u32(s.zoom)};
        if (!image.add(p.window, centre, make_int2(p.x, p.y))) atomicAdd(&words[OFF_SENSOR], 1);
    } else if (sums.hits) {
        atomicAdd(&sums.hits[pixel], 1);
    }
    return pixel;
}

// A warp adds the moments of its 32 clusters together, with ten lanes side by side for each. Their additions then go
// to memory as one. `pixel` is that of the lane's own cluster, or -1.
template <typename T>
__device__ inline void add_moments(const Settings &s, u64 *moments, const u8 *records, u32 first, int pixel) {
    constexpr int FIELDS = 10;
    constexpr float SCALE = 256, LIMIT = 1 << 30;
#pragma unroll 2
    for (int item = threadIdx.x % 32; item < 32 * FIELDS; item += 32) {
        const int cluster = item / FIELDS, field = item % FIELDS;
        const int centre = __shfl_sync(~0u, pixel, cluster);
        if (centre < 0) continue;
        int term = 1;
        if (field > 0) {
            const float a = Record<T>(records, first + cluster, s.size).value((field - 1) % 3 - 1, (field - 1) / 3 - 1);
            term = a != a ? 0 : int(fminf(fmaxf(a * SCALE, -LIMIT), LIMIT));
        }
        atomicAdd(&moments[size_t(centre) * FIELDS + field], u64((long long)term));
    }
}

template <typename T> __device__ inline void measure(const Settings &s, const Sums &sums, const Batch &batch) {
    const int bins = s.spectrum_axis.bins;
    const int shared_words = COUNTS + (sums.spectrum && bins <= MOST_SHARED_BINS ? bins + 2 : 0);
    for (int i = threadIdx.x; i < shared_words; i += THREADS) words[i] = 0;
    __syncthreads();

    // Neighbouring warps of clusters go to different blocks, so that all blocks share a last turn that is not full.
    const u32 lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    for (u32 first = (warp * gridDim.x + blockIdx.x) * 32; first < batch.n; first += gridDim.x * THREADS) {
        int pixel = -1;
        if (const u32 i = first + lane; i < batch.n) {
            Photon p = {MIDDLE, MIDDLE, 0, -1};
            pixel = add_cluster<T>(s, sums, batch, i, p);
            if (batch.photons) {
                const u32 energy = p.energy != p.energy ? 0x7fc00000 : __float_as_uint(p.energy); // the host's NaN
                reinterpret_cast<uint4 *>(batch.photons)[i] = make_uint4(p.x, p.y, energy, p.window);
            }
        }
        if (sums.moments) add_moments<T>(s, sums.moments, batch.records, first, pixel);
    }
    __syncthreads();

    for (int i = threadIdx.x; i < shared_words; i += THREADS) {
        u32 n = words[i];
        if (i == CLUSTERS)
            for (int fate = IGNORED; fate <= KEPT; fate++) n += words[fate];
        if (n) atomicAdd(i < COUNTS ? &sums.counts[i] : &sums.spectrum[i - COUNTS], n);
    }
}

// The arguments are in the order of measureArguments. They are separate since a launch takes no larger ones.
#define MEASURE(NAME, T)                                                                                               \
    extern "C" __global__ void __launch_bounds__(THREADS, 1)                                                           \
        NAME(const u8 *records, u32 n, const u8 *crowded, Photon *photons, u32 *strays, int2 sizes, int2 shape,        \
             ushort4 roi, const FactorColumn *factors, const u8 *ignored, const float2 *windows, int window_count,     \
             const Table *tables, int zoom, int bins, int slice_count, double lo, double hi, double bin_scale,         \
             double slice_scale, u64 *counts, u64 *spectrum, u64 *hits, u32 *image, u64 *offsets, u64 *moments,        \
             u32 *slices, u32 *image_bytes) {                                                                          \
        const Axis<double> spectrum_axis = {bins, lo, hi, bin_scale}, slice_axis = {slice_count, lo, hi, slice_scale}; \
        measure<T>({sizes.x, sizes.y, shape.x, shape.y, roi, factors, ignored, windows, window_count, tables, zoom,    \
                    spectrum_axis, slice_axis},                                                                        \
                   {counts, spectrum, hits, image, offsets, moments, slices, image_bytes},                             \
                   {records, n, crowded, photons, strays});                                                            \
    }

MEASURE(measure_int16, short)
MEASURE(measure_int32, int)
MEASURE(measure_float32, float)
MEASURE(measure_float64, double)
