// mark finds the centres in frames, and sums their quiet samples:
//
//     lit = max(window) > T or sum(window) > U      centre = lit and v = max(window)      quiet = not lit and v >= -T
//
// A lane keeps the levels, cuts and sums of one tile in registers while it goes through the frames. Windows are
// separable: down the columns in registers, then across, with the neighbouring tiles' columns by shuffle. So a warp
// owns 30 tiles, and its outer lanes only supply columns. Tiles are dealt out in raster order with an empty one
// between bands, which fills the warps at any width. The warps of a block share their tiles and split the frames.
//
// A block takes the frames of one span, which share an epoch. spans.cuh has how it follows on from the span before.
#pragma once

#include "layout.cuh"
#include "spans.cuh"

constexpr int MARK_WARPS = TILE; // at the end, each takes one row of the tiles
constexpr int ROWS = TILE + 2 * HALF;
constexpr int EARLY = SIZE == 3 ? 2 : 3; // a warp prefetches so many of its frames ahead
constexpr int REREAD = SIZE == 9 ? HALF : 0; // rows whose levels stay in shared memory, since registers would spill

struct Max {
    static constexpr bool OF_THREE = true; // newer GPUs have one instruction for that
    __device__ int operator()(int a, int b) const { return max(a, b); }
    __device__ int three(int a, int b, int c) const { return max(max(a, c), b); }
};
struct Add {
    static constexpr bool OF_THREE = false;
    __device__ int operator()(int a, int b) const { return a + b; }
    __device__ int three(int a, int b, int c) const { return a + b + c; }
};

// out[i] = op over in[i] to in[i + SIZE - 1], with the part that the four windows share done once.
template <typename Op> __device__ inline void down(const int (&in)[ROWS], int (&out)[TILE], Op op) {
    if (SIZE == 3 && Op::OF_THREE) {
#pragma unroll
        for (int i = 0; i < TILE; i++) out[i] = op.three(in[i], in[i + 1], in[i + 2]);
        return;
    }
    int shared = 0;
    if (SIZE > 3) {
        shared = in[3];
#pragma unroll
        for (int i = 4; i < SIZE; i++) shared = op(shared, in[i]);
    }
#pragma unroll
    for (int i = 0; i < TILE; i += 2) {
        int pair = i == 0 ? op(in[1], in[2]) : op(in[SIZE], in[SIZE + 1]);
        if (SIZE > 3) pair = op(pair, shared);
        out[i] = op(pair, in[i]);
        out[i + 1] = op(pair, in[i + SIZE]);
    }
}

// out[i] = op over the SIZE columns around column i of this lane's four.
template <typename Op> __device__ inline void across(const int (&in)[TILE], int (&out)[TILE], Op op) {
    if (SIZE == 3 && Op::OF_THREE) {
        const int left = __shfl_up_sync(WARP, in[3], 1), right = __shfl_down_sync(WARP, in[0], 1);
        const int row[] = {left, in[0], in[1], in[2], in[3], right};
#pragma unroll
        for (int i = 0; i < TILE; i++) out[i] = op.three(row[i], row[i + 1], row[i + 2]);
        return;
    }
    int first[TILE + 1], last[TILE + 1]; // op over the first n columns, and over the last n
    first[1] = in[0];
    last[1] = in[TILE - 1];
#pragma unroll
    for (int n = 2; n <= TILE; n++) {
        first[n] = op(first[n - 1], in[n - 1]);
        last[n] = n == TILE ? first[n] : op(last[n - 1], in[TILE - n]);
    }
#pragma unroll
    for (int i = 0; i < TILE; i++) {
        const int left = HALF - i, right = i + HALF + 1 - TILE; // columns beyond the tile
        out[i] = left >= 0 ? first[right >= 0 ? TILE : TILE + right] : last[TILE + left];
        if (left > 0) out[i] = op(out[i], __shfl_up_sync(WARP, last[left > 0 ? left : 1], 1));
        if (right > 0) out[i] = op(out[i], __shfl_down_sync(WARP, first[right > 0 ? right : 1], 1));
    }
}

// The helpers below are PTX because the compiler turns their C++ into selects and copies, which makes the
// loop over frames half as long again.

// Judges one pixel: sets `bit` in `found` for a centre, and adds the sample to `sum` if it is quiet.
//
// With far = max(peak, -v), one comparison with T serves for both signs. A centre's v is above 0, so its far is its
// peak. And v = far only if v is not negative, so a pixel under -T is no centre.
__device__ inline void judge(int v, u32 sample, int level, int peak, int total, int t, int u, u32 bit,
                             u32 &found, u32 &sum) {
    asm("{ .reg .pred loud, centre; .reg .s32 far;\n"
        "  sub.s32 far, %9, %8;\n"
        "  max.s32 far, far, %2;\n"
        "  setp.gt.s32 loud, far, %4;\n"
        "  setp.gt.or.s32 loud, %3, %5, loud;\n"
        "  setp.eq.and.s32 centre, %6, far, loud;\n"
        "  @centre add.u32 %0, %0, %7;\n"
        "  @!loud add.u32 %1, %1, %8; }"
        : "+r"(found), "+r"(sum)
        : "r"(peak), "r"(total), "r"(t), "r"(u), "r"(v), "r"(bit), "r"(sample), "r"(level));
}

// Loads four pixels, or leaves `word` as it is.
__device__ inline void load_if(u32 wanted, const u16 *p, uint2 &word) {
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p ld.global.nc.v2.u32 {%0, %1}, [%3]; }"
                 : "+r"(word.x), "+r"(word.y)
                 : "r"(wanted), "l"(p));
}

// Reads shared memory each time that it is asked to, rather than once into registers that are needed for more.
__device__ inline int4 reread(const int4 &shared) {
    int4 x;
    asm volatile("ld.volatile.shared.v4.s32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(x.x), "=r"(x.y), "=r"(x.z), "=r"(x.w)
                 : "r"(u32(__cvta_generic_to_shared(&shared))));
    return x;
}

// Asks for the bytes around p to be brought into L2.
__device__ inline void prefetch_if(bool wanted, const u16 *p) {
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p prefetch.global.L2 [%1]; }" : : "r"(u32(wanted)), "l"(p));
}

template <typename T> struct alignas(16) Row {
    T at[TILE];
};

// One row of a tile, with zeros outside the frame. Unless GENERAL, it is all inside or all outside, and aligned.
template <bool GENERAL, typename T> __device__ inline Row<T> tile_row(const Layout &layout, const T *plane, int x0, int y) {
    Row<T> row = {};
    const T *first = plane + (y * layout.cols + x0);
    if (GENERAL) {
#pragma unroll
        for (int c = 0; c < TILE; c++)
            if (layout.holds(x0 + c, y)) row.at[c] = first[c];
    } else if (layout.holds(x0, y)) {
        row = *reinterpret_cast<const Row<T> *>(first);
    }
    return row;
}

// The tracked pedestal and the sums, an element for each pixel.
struct State {
    double *mean, *variance;
    int2 *cuts;
    int2 *open;        // k and S1 of the open epoch
    long long *open_2; // its S2
    u64 *quiet;
    u64 *lap; // gets a copy of quiet, if the span ends a lap
    double n_sigma, window;
    int flags;
};

// One pixel's k quiet samples in a span, with the sums of their raw values and of the squares of those.
struct Quiet {
    int pixel;
    bool inside, masked;
    double mean;
    int k, sum;
    u64 sum_2;
};

// Takes in a pixel that is inside the frame.
template <bool GENERAL> __device__ inline void settle(const State &s, const Quiet &q, int *next_level) {
    const int pixel = q.pixel;
    const double mean = q.mean;
    int k = q.k;
    if (s.lap) s.lap[pixel] = s.quiet[pixel] += k;
    else if (k) atomicAdd(&s.quiet[pixel], u64(k));
    if (!(s.flags & (track::CARRY_OUT | track::FOLD))) return;
    const bool noise = GENERAL && s.flags & track::NOISE;
    const long long base = track::base(mean);
    int s1 = q.sum - k * int(base);
    long long s2 = q.sum_2 - base * (q.sum + s1);
    if (s.flags & track::CARRY_IN) {
        k += s.open[pixel].x;
        s1 += s.open[pixel].y;
        if (noise) s2 += s.open_2[pixel];
    }
    if (s.flags & track::CARRY_OUT) {
        s.open[pixel] = make_int2(k, s1);
        if (noise) s.open_2[pixel] = s2;
        return;
    }
    if (noise) {
        const double variance = s.variance[pixel] = track::fold_variance(mean, s.variance[pixel], k, s1, s2, s.window);
        s.cuts[pixel] = track::cuts(variance, s.n_sigma, SIZE);
    }
    const double folded = s.mean[pixel] = track::fold_mean(mean, k, s1, s.window);
    if (next_level) next_level[pixel] = q.masked ? track::MASKED : track::level(folded);
}

// settle for the usual span, which is a whole epoch with no noise tracking. The next span waits for it, so it takes
// four pixels through each step of track::fold_mean together.
__device__ inline void settle_epoch(const State &s, const Quiet (&quiet)[TILE], int *next_level) {
    u64 before[TILE];
    double folded[TILE];
#pragma unroll
    for (int i = 0; i < TILE; i++) {
        const Quiet &q = quiet[i];
        before[i] = s.lap && q.inside ? s.quiet[q.pixel] : 0;
        const int base = track::base(q.mean), s1 = q.inside ? q.sum - q.k * base : 1; // 0 divides slowly
        folded[i] = s1 - q.k * (q.mean - base);
    }
#pragma unroll
    for (int i = 0; i < TILE; i++) folded[i] /= s.window;
#pragma unroll
    for (int i = 0; i < TILE; i++) {
        const Quiet &q = quiet[i];
        const double mean = q.mean + folded[i];
        const int level = q.masked ? track::MASKED : track::level(mean);
        if (q.inside) s.mean[q.pixel] = mean;
        if (q.inside && next_level) next_level[q.pixel] = level;
    }
#pragma unroll
    for (int i = 0; i < TILE; i++) {
        const Quiet &q = quiet[i];
        if (!q.inside) continue;
        if (s.lap) s.lap[q.pixel] = s.quiet[q.pixel] = before[i] + q.k;
        else atomicAdd(&s.quiet[q.pixel], u64(q.k));
    }
}

// A warp may take 255 frames, for which its packed sums have room. GENERAL adds what the usual case does without:
// noise tracking, and rows that are not aligned to 8 bytes.
template <bool GENERAL>
__device__ inline void mark_span(Layout layout, const Span &span, const u16 *__restrict__ frames, bool aligned,
                                 const int *levels, int *next_level, u16 *__restrict__ centres, const State &state) {
    const int lane = threadIdx.x % 32, warp = __shfl_sync(WARP, threadIdx.x / 32, 0); // so known to be uniform
    const int n = span.length, place = span.strip * OWNERS + lane, pitch = layout.tiles() + 1;
    const int band = place / pitch, tile = place % pitch - 1; // -1 is the empty tile
    const int x0 = tile * TILE, y0 = band * TILE;
    const bool owner = lane >= 1 && lane <= OWNERS && layout.holds(x0, y0);

    // Words outside the frame are never loaded and stay 0.
    uint2 words[ROWS] = {};
    u32 inside = 0;
#pragma unroll
    for (int r = 0; r < ROWS; r++) inside |= layout.holds(x0, y0 - HALF + r) << r;
    const size_t stride = size_t(MARK_WARPS) * layout.pixels();
    const u16 *corner = frames + size_t(warp) * layout.pixels() + ((y0 - HALF) * layout.cols + x0);
    // Eight lanes in a row span 64 bytes, and the first four prefetch a row each. Measured, that beats one
    // prefetch for 32 bytes, and one for 128.
    const int own_row = HALF + lane % TILE, prefetched = inside >> own_row & 1 && lane % 8 < TILE ? n : 0;
    const u16 *early = corner + own_row * layout.cols;
    auto prefetch = [&](int f) {
        prefetch_if(f < prefetched, early);
        early += stride;
    };
    auto load = [&](int f) {
        const u32 wanted = f < n ? inside : 0;
        prefetch(f + EARLY * MARK_WARPS);
#pragma unroll
        for (int r = 0; r < ROWS; r++) {
            const u16 *p = corner + r * layout.cols;
            if (!GENERAL || aligned) {
                load_if(wanted & 1 << r, p, words[r]);
            } else if (wanted & 1 << r) {
                auto at = [&](int c) -> u32 { return x0 + c < layout.cols ? __ldg(p + c) : 0; };
                words[r] = make_uint2(at(0) | at(1) << 16, at(2) | at(3) << 16);
            }
        }
        corner += stride;
    };
#pragma unroll
    for (int i = 0; i < EARLY; i++) prefetch(warp + i * MARK_WARPS);
    load(warp);

    span.wait(pitch);

    // A block lasts only some twenty trips to memory, so all of the state is asked for at once.
    constexpr int SHARE = (ROWS + MARK_WARPS - 1) / MARK_WARPS; // of the rows, for each warp
    Row<int> l[SHARE];
#pragma unroll
    for (int i = 0; i < SHARE; i++) {
        const int r = i * MARK_WARPS + warp;
        l[i] = tile_row<GENERAL>(layout, levels, x0, r < ROWS ? y0 - HALF + r : -1);
    }
    const int y = owner ? y0 + warp : -1; // the row whose state this lane fetches
    const Row<int> own_level = tile_row<GENERAL>(layout, levels, x0, y);
    Row<int2> own = tile_row<GENERAL>(layout, state.cuts, x0, y);
    __shared__ Row<double> means[TILE][32];
    means[warp][lane] = tile_row<GENERAL>(layout, state.mean, x0, y);

    __shared__ int4 all_levels[ROWS][32], all_t[TILE][32], all_u[TILE][32];
    __shared__ uint2 keep[ROWS][32]; // clears the masked pixels
    bool any_masked = false;
#pragma unroll
    for (int i = 0; i < SHARE; i++) {
        const int r = i * MARK_WARPS + warp;
        if (r >= ROWS) break;
        u32 k[2] = {~0u, ~0u};
#pragma unroll
        for (int c = 0; c < TILE; c++)
            if (l[i].at[c] == track::MASKED) k[c / 2] &= c % 2 ? 0xffff : 0xffff0000, l[i].at[c] = 0, any_masked = true;
        // A sample enters as 256·raw + 1, so that one sum holds both the values and their number.
        all_levels[r][lane] = make_int4(l[i].at[0] + 1, l[i].at[1] + 1, l[i].at[2] + 1, l[i].at[3] + 1);
        keep[r][lane] = make_uint2(k[0], k[1]);
    }
#pragma unroll
    for (int c = 0; c < TILE; c++) // a cut of -1 makes a pixel lit, and so never quiet
        if (!layout.holds(x0 + c, y) || own_level.at[c] == track::MASKED) own.at[c] = make_int2(-1, -1);
    all_t[warp][lane] = make_int4(own.at[0].x, own.at[1].x, own.at[2].x, own.at[3].x);
    all_u[warp][lane] = make_int4(own.at[0].y, own.at[1].y, own.at[2].y, own.at[3].y);
    any_masked = __syncthreads_or(any_masked);

    int level[TILE][ROWS];
    auto take_levels = [&](int r, int4 l) { level[0][r] = l.x, level[1][r] = l.y, level[2][r] = l.z, level[3][r] = l.w; };
#pragma unroll
    for (int r = REREAD; r < ROWS; r++) take_levels(r, all_levels[r][lane]);
    u32 live = 0;
#pragma unroll
    for (int r = 0; r < TILE; r++) {
        const int4 t = all_t[r][lane];
        live |= ((t.x >= 0) | (t.y >= 0) << 1 | (t.z >= 0) << 2 | (t.w >= 0) << 3) << r * TILE;
    }
    const u32 one = n > 0; // not a constant, of which a byte permutation can have only one

    u32 sums[TILE][TILE] = {};
    u64 squares[TILE][TILE] = {};
    const size_t per_frame = size_t(layout.bands()) * layout.words() * 4;
    u16 *out = centres + warp * per_frame + (band * layout.words() * 4 + tile);
#pragma unroll 1
    for (int f = warp; f < n; f += MARK_WARPS) {
        if (any_masked) {
#pragma unroll
            for (int r = 0; r < ROWS; r++) {
                const volatile uint2 &k = keep[r][lane]; // in registers they would crowd out the levels
                words[r].x &= k.x, words[r].y &= k.y;
            }
        }
#pragma unroll
        for (int r = 0; r < REREAD; r++) take_levels(r, reread(all_levels[r][lane]));
        int v[TILE][TILE], peaks[TILE][TILE], totals[TILE][TILE];
#pragma unroll
        for (int c = 0; c < TILE; c++) {
            int column[ROWS], peak[TILE], total[TILE];
#pragma unroll
            for (int r = 0; r < ROWS; r++)
                column[r] = __byte_perm(c < 2 ? words[r].x : words[r].y, one, c % 2 ? 0x5324 : 0x5104) - level[c][r];
            down(column, peak, Max());
            down(column, total, Add());
#pragma unroll
            for (int r = 0; r < TILE; r++) v[r][c] = column[HALF + r], peaks[r][c] = peak[r], totals[r][c] = total[r];
        }
        load(f + MARK_WARPS);

        u32 found = 0;
#pragma unroll
        for (int r = 0; r < TILE; r++) {
            int peak[TILE], total[TILE];
            across(peaks[r], peak, Max());
            across(totals[r], total, Add());
            const int4 t4 = reread(all_t[r][lane]), u4 = reread(all_u[r][lane]);
            const int t[TILE] = {t4.x, t4.y, t4.z, t4.w}, u[TILE] = {u4.x, u4.y, u4.z, u4.w};
#pragma unroll
            for (int c = 0; c < TILE; c++) {
                const u32 before = sums[r][c];
                const int its_level = level[c][HALF + r];
                judge(v[r][c], v[r][c] + its_level, its_level, peak[c], total[c], t[c], u[c], 1 << (r * TILE + c), found, sums[r][c]);
                const u32 raw = (sums[r][c] - before) >> 8; // 0 unless quiet
                if (GENERAL) squares[r][c] += u64(raw) * raw;
            }
        }
        if (owner) *out = found & live;
        out += MARK_WARPS * per_frame;
    }

    __shared__ u32 all_sums[MARK_WARPS][TILE][TILE][32];
    __shared__ u64 all_squares[GENERAL ? MARK_WARPS : 1][GENERAL ? TILE : 1][TILE][32];
    auto bank = [](int lane, int c) { return lane ^ 8 * c; }; // so that reading them turned has no conflicts
#pragma unroll
    for (int i = 0; i < TILE * TILE; i++) {
        const int r = i / TILE, c = i % TILE;
        all_sums[warp][r][c][bank(lane, c)] = sums[r][c];
        if (GENERAL) all_squares[warp][r][c][bank(lane, c)] = squares[r][c];
    }
    __syncthreads();

    // Each warp now takes one row of the tiles, turned so that neighbouring lanes have neighbouring pixels.
    const int c = lane % TILE, row_start = y * layout.cols + x0;
    const int width = layout.holds(x0, y) ? layout.cols - x0 : 0;
    Quiet quiet[TILE];
#pragma unroll
    for (int i = 0; i < TILE; i++) {
        Quiet &q = quiet[i];
        const int from = i * 8 + lane / TILE;
        q.pixel = __shfl_sync(WARP, row_start, from) + c;
        q.inside = c < __shfl_sync(WARP, width, from);
        q.masked = !(__shfl_sync(WARP, live, from) >> (warp * TILE + c) & 1);
        q.mean = means[warp][from].at[c];
        q.k = q.sum = q.sum_2 = 0;
#pragma unroll
        for (int w = 0; w < MARK_WARPS; w++) {
            q.k += all_sums[w][warp][c][bank(from, c)] & 0xff;
            q.sum += all_sums[w][warp][c][bank(from, c)] >> 8;
            if (GENERAL) q.sum_2 += all_squares[w][warp][c][bank(from, c)];
        }
    }
    if (state.flags == track::FOLD) {
        settle_epoch(state, quiet, next_level);
    } else {
#pragma unroll
        for (int i = 0; i < TILE; i++)
            if (quiet[i].inside) settle<GENERAL>(state, quiet[i], next_level);
    }
    span.finish();
}

constexpr int LAP = 512; // as lapFrames in engine.go

// `levels` has a plane for each span. The last span writes one more if `more` is set. The launch starts `lap_phase`
// frames into a lap. The laps that it ends go to the two planes in turn.
#define MARK(name, GENERAL, blocks)                                                                                    \
    extern "C" __global__ void __launch_bounds__(MARK_WARPS * 32, blocks)                                              \
        name(int rows, int cols, const u16 *frames, int aligned, int *levels, int more, u16 *centres, double *mean,    \
             double *variance, int2 *cuts, int2 *open, long long *open_2, u64 *quiet, double n_sigma, double window,   \
             int n, int first_length, int epoch, int flags, u64 *progress, u64 before, int lap_phase, u64 *odd_laps,   \
             u64 *even_laps) {                                                                                         \
        const Layout layout{rows, cols};                                                                               \
        const Span span(n, first_length, epoch, flags, progress, before);                                              \
        const u32 end = lap_phase + span.from + span.length;                                                           \
        u64 *lap = end % LAP ? nullptr : end / LAP % 2 ? odd_laps : even_laps;                                         \
        levels += size_t(span.index) * layout.pixels();                                                                \
        mark_span<GENERAL>(layout, span, frames + size_t(span.from) * layout.pixels(), aligned, levels,                \
                           more || !span.last ? levels + layout.pixels() : nullptr,                                    \
                           centres + size_t(span.from) * layout.bands() * layout.words() * 4,                          \
                           {mean, variance, cuts, open, open_2, quiet, lap, n_sigma, window, span.flags});             \
    }

MARK(mark, false, SIZE == 3 ? 4 : 3)
MARK(mark_general, true, 2)

// prepare makes the levels and the cuts with which a batch starts.
extern "C" __global__ void prepare(int pixels, const double *mean, const double *variance, const unsigned char *mask,
                                   double n_sigma, int *levels, int2 *cuts) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= pixels) return;
    levels[i] = mask && mask[i] ? track::MASKED : track::level(mean[i]);
    cuts[i] = track::cuts(variance[i], n_sigma, SIZE);
}
