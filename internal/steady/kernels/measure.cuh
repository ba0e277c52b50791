// rough, measure and survey find the dark pixels of a series of frames, and sum them.
#pragma once

#include "grid.cuh"

constexpr int SAMPLES = 31;

#define SERIES                                                                                                         \
    const u16 *frames, const int *levels, int phase, int epoch, int first, int step, int count, int *roughs,          \
        int frame_words, int pitch
#define SERIES_VALUES {frames, levels, phase, epoch, first, step, count, roughs, frame_words, pitch}

// The frames first, first + step and so on. Each has frame_words in roughs, of which each block has pitch. The last
// of those is its rough offset.
struct Series {
    const u16 *frames;
    const int *levels;
    int phase, epoch, first, step, count;
    int *roughs;
    int frame_words, pitch;

    __device__ const u16 *frame(const Grid &g, int i) const { return frames + size_t(first + i * step) * g.pixels(); }
    __device__ const int *level(const Grid &g, int i) const {
        return levels + size_t(epoch ? (phase + first + i * step) / epoch : 0) * g.pixels();
    }
    __device__ int *block(int i, int b) const { return roughs + size_t(i) * frame_words + b * pitch; }
};

// rough takes a block of a frame with each warp, and a sample with each lane. The lane whose value has the middle
// rank writes it.
KERNEL rough(GRID, SERIES, const int *samples) {
    const Grid grid{rows, cols, height, width, top};
    const Series series SERIES_VALUES;
    const int lane = threadIdx.x % 32, i = warp_index() / grid.blocks(), b = warp_index() % grid.blocks();
    if (i >= count) return;
    const int pixel = samples[b * 32 + lane], n = __popc(__ballot_sync(WARP, pixel >= 0));
    const int v = pixel < 0 ? 0 : series.frame(grid, i)[pixel] * track::SCALE - series.level(grid, i)[pixel];
    int rank = 0;
#pragma unroll
    for (int other = 0; other < SAMPLES; other++) {
        const int w = __shfl_sync(WARP, v, other);
        rank += other < n && (w < v || (w == v && other < lane));
    }
    int *out = series.block(i, b);
    if (pitch > 1 && lane < n) out[lane] = v;
    if (n ? lane < n && rank == n / 2 : lane == 0) out[pitch - 1] = v;
}

__device__ inline int warp_scan(int x) {
#pragma unroll
    for (int step = 1; step < 32; step *= 2) {
        const int before = __shfl_up_sync(WARP, x, step);
        if (threadIdx.x % 32 >= step) x += before;
    }
    return x;
}

constexpr int WIDE = 30; // columns that a warp owns; it reads one more on each side, and one more row at each end

// A lane walks down a column of a strip that is `tall` rows high, in FRAMES frames that share their levels. It loads
// AHEAD rows together. The warp's hot pixels are a word for each row, so a pixel's neighbours are nine bits.
//
// Sums says what becomes of the dark values: row() gets each row's, and column() the sums of each block's rows.
template <int FRAMES, int AHEAD, typename Sums>
__device__ inline void sum_dark(const Grid &grid, const Series &series, const u16 *gates, int tall, Sums sums) {
    const int lane = threadIdx.x % 32, wide = (grid.cols + WIDE - 1) / WIDE, strips = wide * ((grid.rows + tall - 1) / tall);
    const int first = warp_index() / strips * FRAMES, strip = warp_index() % strips;
    if (first >= series.count) return;
    const int x = strip % wide * WIDE + lane - 1, y0 = strip / wide * tall, end = min(y0 + tall, grid.rows);
    const bool inside = u32(x) < u32(grid.cols), owner = inside && lane >= 1 && lane <= WIDE;
    const int column = min(max(x, 0), grid.cols - 1), k = column / grid.width, across = grid.across();
    const int *level = series.level(grid, first);
    const u32 neighbours = lane ? 7u << (lane - 1) : 0;
    auto own = [&](int f) { return min(first + f, series.count - 1); }; // a frame beyond the last repeats it, and adds nothing

    int block_row = max(y0 - 1, 0) / grid.height, next = (block_row + 1) * grid.height;
    const u16 *frames[FRAMES];
    int rough[FRAMES], ready[FRAMES] = {}, sum[FRAMES] = {}, count[FRAMES] = {}, ready_gate = -1, deep = 0;
    u32 older[FRAMES] = {}, old[FRAMES] = {};
    auto enter = [&] {
#pragma unroll
        for (int f = 0; f < FRAMES; f++) rough[f] = series.block(own(f), block_row * across + k)[series.pitch - 1];
    };
#pragma unroll
    for (int f = 0; f < FRAMES; f++) frames[f] = series.frame(grid, own(f));
    enter();
#pragma unroll 1
    for (int from = y0 - 1; from <= end; from += AHEAD) {
        int raws[AHEAD][FRAMES], own_levels[AHEAD], own_gates[AHEAD];
#pragma unroll
        for (int r = 0; r < AHEAD; r++) {
            const int at = min(max(from + r, 0), grid.rows - 1) * grid.cols + column;
            own_levels[r] = __ldg(level + at), own_gates[r] = __ldg(gates + at);
#pragma unroll
            for (int f = 0; f < FRAMES; f++) raws[r][f] = __ldg(frames[f] + at);
        }
#pragma unroll
        for (int r = 0; r < AHEAD; r++) {
            const int y = from + r, ready_block_row = block_row;
            if (y > end) break;
            const bool enters = y == next && y < grid.rows;
            if (enters) {
                block_row++, next += grid.height;
                enter();
            }
            const int gate = inside && u32(y) < u32(grid.rows) ? own_gates[r] * track::SCALE : 0;
#pragma unroll
            for (int f = 0; f < FRAMES; f++) {
                const int e = raws[r][f] * track::SCALE - own_levels[r] - rough[f];
                const u32 hot = __ballot_sync(WARP, (gate != 0) & ((e > gate) | (raws[r][f] > grid.top)));
                const bool dark = (ready_gate > 0) & (ready[f] >= -ready_gate) & !((older[f] | old[f] | hot) & neighbours);
                if (y > y0) sums.row(first, y - 1, dark ? ready[f] : 0, dark);
                if (dark) sum[f] += ready[f], count[f]++;
                older[f] = old[f], old[f] = hot, ready[f] = e;
                deep += owner && gate && e < -2 * gate && y >= y0 && y < end;
            }
            ready_gate = owner && y >= y0 ? gate : 0;
            if (y <= y0 || (!enters && y < end)) continue;
#pragma unroll
            for (int f = 0; f < FRAMES; f++) {
                if (first + f < series.count) sums.column(first + f, ready_block_row, column, k, owner, sum[f], count[f]);
                sum[f] = count[f] = 0;
            }
        }
    }
    sums.deep(first, deep);
}

// BlockSums keeps a sum and a count for each block of each frame.
struct BlockSums {
    int blocks, across;
    u64 *sums;

    __device__ void row(int, int, int, bool) const {}
    __device__ void deep(int, int) const {}
    // The last lane of each block adds for all of its lanes.
    __device__ void column(int i, int block_row, int, int k, bool, int sum, int count) const {
        const int lane = threadIdx.x % 32;
        const u32 ends = __ballot_sync(WARP, __shfl_down_sync(WARP, k, 1) != k || lane == 31);
        const int before = 31 - __clz(ends & ((1u << lane) - 1)); // the end of the block to the left, or -1
        sum = warp_scan(sum), count = warp_scan(count);
        const int sum_before = __shfl_sync(WARP, sum, before & 31), count_before = __shfl_sync(WARP, count, before & 31);
        if (before >= 0) sum -= sum_before, count -= count_before;
        if (!(ends >> lane & 1) || !count) return;
        u64 *out = sums + 2 * (size_t(i) * blocks + block_row * across + k);
        atomicAdd(out, u64((long long)sum));
        atomicAdd(out + 1, u64(count));
    }
};

// Four frames share each load of a level and a gate. More warps hide the latency better than more rows ahead do.
extern "C" __global__ void __launch_bounds__(THREADS, 8) measure(GRID, SERIES, const u16 *gates, int tall, u64 *sums) {
    const Grid grid{rows, cols, height, width, top};
    sum_dark<4, 2>(grid, SERIES_VALUES, gates, tall, BlockSums{grid.blocks(), grid.across(), sums});
}

// SurveySums fills the words of a Survey, as survey.go lays them out.
struct SurveySums {
    Grid grid;
    int *words;
    int frame_words;

    __device__ int *lines(int i) const { return words + size_t(i) * frame_words + 32 * grid.blocks(); }
    __device__ void row(int i, int y, int value, bool dark) const {
        const int sum = warp_scan(value), count = __popc(__ballot_sync(WARP, dark));
        if (threadIdx.x % 32 == 31) atomicAdd(lines(i) + 2 * y, sum), atomicAdd(lines(i) + 2 * y + 1, count);
    }
    __device__ void column(int i, int block_row, int x, int, bool owner, int sum, int count) const {
        int *out = lines(i) + 2 * (grid.rows + block_row * grid.cols + x);
        if (owner) atomicAdd(out, sum), atomicAdd(out + 1, count);
    }
    __device__ void deep(int i, int n) const {
        if (n) atomicAdd(words + size_t(i + 1) * frame_words - 1, n);
    }
};

KERNEL survey(GRID, SERIES, const u16 *gates, int tall, int *words) {
    const Grid grid{rows, cols, height, width, top};
    sum_dark<1, 8>(grid, SERIES_VALUES, gates, tall, SurveySums{grid, words, frame_words});
}

// report moves the words of the surveys to the host, and leaves zeros for the next.
KERNEL report(GRID, int n, int *words, int *host) {
    const int i = thread_index();
    if (i >= n) return;
    host[i] = words[i];
    words[i] = 0;
}
