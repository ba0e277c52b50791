// mark finds the centres in frames that share an epoch, and sums their quiet samples:
//
//     lit = max(window) > T or sum(window) > U      centre = lit and v = max(window)      quiet = not lit and v >= -T
//
// A lane keeps the levels, cuts and sums of one tile in registers while it goes through the frames. Windows are
// separable: down the columns in registers, then across, with the neighbouring tiles' columns by shuffle. So a warp
// owns 30 tiles, and its outer lanes only supply columns. Tiles are dealt out in raster order with an empty one
// between bands, which fills the warps at any width. The warps of a block share their tiles and split the frames.
#pragma once

#include "layout.cuh"

constexpr int MARK_WARPS = TILE; // at the end, each takes one row of the tiles
constexpr int OWNERS = 30;
constexpr int ROWS = TILE + 2 * HALF;

struct Max {
    __device__ int operator()(int a, int b) const { return max(a, b); }
};
struct Add {
    __device__ int operator()(int a, int b) const { return a + b; }
};

// out[i] = op over in[i] to in[i + SIZE - 1], with the part that the four windows share done once.
template <typename Op> __device__ inline void down(const int (&in)[ROWS], int (&out)[TILE], Op op) {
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

// The three helpers below are PTX because the compiler turns their C++ into selects and copies, which makes the
// loop over frames half as long again.

// Judges one pixel: sets `bit` in `found` for a centre, and adds the sample to `sum` if it is quiet.
__device__ inline void judge(int v, u32 sample, int peak, int total, int t, int u, u32 bit, u32 &found, u32 &sum) {
    asm("{ .reg .pred lit, centre, quiet;\n"
        "  setp.gt.s32 lit, %2, %4;\n"
        "  setp.gt.or.s32 lit, %3, %5, lit;\n"
        "  setp.eq.and.s32 centre, %6, %2, lit;\n"
        "  setp.ge.and.s32 quiet, %7, 0, !lit;\n"
        "  @centre add.u32 %0, %0, %8;\n"
        "  @quiet add.u32 %1, %1, %9; }"
        : "+r"(found), "+r"(sum)
        : "r"(peak), "r"(total), "r"(t), "r"(u), "r"(v), "r"(v + t), "r"(bit), "r"(sample));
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

// The tracked pedestal and the sums, an element for each pixel.
struct State {
    double *mean, *variance;
    int2 *cuts;
    int2 *open;        // k and S1 of the open epoch
    long long *open_2; // its S2
    u64 *quiet;
    double n_sigma, window;
    int flags;
};

// Takes in one pixel's k quiet samples, given the sums of their raw values and of the squares of those.
template <bool GENERAL>
__device__ inline void settle(const State &s, int pixel, bool masked, double mean, int k, int sum, u64 sum_2, int *next_level) {
    if (k) atomicAdd(&s.quiet[pixel], u64(k));
    if (!(s.flags & (track::CARRY_OUT | track::FOLD))) return;
    const bool noise = GENERAL && s.flags & track::NOISE;
    const long long base = track::base(mean);
    int s1 = sum - k * int(base);
    long long s2 = sum_2 - base * (sum + s1);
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
    s.mean[pixel] = mean = track::fold_mean(mean, k, s1, s.window);
    if (next_level) next_level[pixel] = masked ? track::MASKED : track::level(mean);
}

// A warp may take 255 frames, for which its packed sums have room. GENERAL adds what the usual case does without:
// noise tracking, and rows that are not aligned to 8 bytes.
template <bool GENERAL>
__device__ inline void mark_frames(Layout layout, const u16 *__restrict__ frames, int n, bool aligned,
                                   const int *__restrict__ levels, int *next_level, u16 *__restrict__ centres,
                                   const State &state) {
    const int lane = threadIdx.x % 32, warp = __shfl_sync(WARP, threadIdx.x / 32, 0); // so known to be uniform
    const int place = blockIdx.x * OWNERS + lane, pitch = layout.tiles() + 1;
    const int band = place / pitch, tile = place % pitch - 1; // -1 is the empty tile
    const int x0 = tile * TILE, y0 = band * TILE;
    const bool owner = lane >= 1 && lane <= OWNERS && layout.holds(x0, y0);

    // The smallest window leaves registers for the loads of a second frame, which hides more of their latency.
    constexpr bool TWO = SIZE == 3 && !GENERAL;
    constexpr int STEP = TWO ? 2 * MARK_WARPS : MARK_WARPS;

    // Words outside the frame are never loaded and stay 0.
    uint2 first[ROWS] = {}, second[ROWS] = {};
    u32 inside = 0;
#pragma unroll
    for (int r = 0; r < ROWS; r++) inside |= layout.holds(x0, y0 - HALF + r) << r;
    const size_t stride = size_t(MARK_WARPS) * layout.pixels();
    const u16 *corner = frames + size_t(warp) * layout.pixels() + ((y0 - HALF) * layout.cols + x0);
    auto load = [&](uint2 (&words)[ROWS], bool more) {
        const u32 wanted = more ? inside : 0;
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
    load(first, warp < n);
    if (TWO) load(second, warp + MARK_WARPS < n);

    // A launch lasts only some twenty trips to memory, so all of the state is asked for at once: a pixel outside the
    // frame reads the first one's rather than branch.
    auto pixel_at = [&](int x, int y) { return layout.holds(x, y) ? y * layout.cols + x : 0; };
    constexpr int SHARE = (ROWS + MARK_WARPS - 1) / MARK_WARPS; // of the rows, for each warp
    int l[SHARE][TILE], own_level[TILE];
    int2 own[TILE];
#pragma unroll
    for (int c = 0; c < TILE; c++) {
#pragma unroll
        for (int i = 0; i < SHARE; i++) l[i][c] = __ldg(levels + pixel_at(x0 + c, y0 - HALF + i * MARK_WARPS + warp));
        own_level[c] = __ldg(levels + pixel_at(x0 + c, y0 + warp));
        own[c] = owner && layout.holds(x0 + c, y0 + warp) ? state.cuts[pixel_at(x0 + c, y0 + warp)] : int2{};
    }

    __shared__ int4 all_levels[ROWS][32], all_t[TILE][32], all_u[TILE][32];
    __shared__ uint2 keep[ROWS][32]; // clears the masked pixels
    bool any_masked = false;
#pragma unroll
    for (int i = 0; i < SHARE; i++) {
        const int r = i * MARK_WARPS + warp;
        if (r >= ROWS) break;
        u32 k[2] = {~0u, ~0u};
#pragma unroll
        for (int c = 0; c < TILE; c++) {
            if (!layout.holds(x0 + c, y0 - HALF + r)) l[i][c] = 0;
            if (l[i][c] == track::MASKED) k[c / 2] &= c % 2 ? 0xffff : 0xffff0000, l[i][c] = 0, any_masked = true;
        }
        // A sample enters as 256·raw + 1, so that one sum holds both the values and their number.
        all_levels[r][lane] = make_int4(l[i][0] + 1, l[i][1] + 1, l[i][2] + 1, l[i][3] + 1);
        keep[r][lane] = make_uint2(k[0], k[1]);
    }
#pragma unroll
    for (int c = 0; c < TILE; c++) // a cut of -1 makes a pixel lit, and so never quiet
        if (!owner || !layout.holds(x0 + c, y0 + warp) || own_level[c] == track::MASKED) own[c] = make_int2(-1, -1);
    all_t[warp][lane] = make_int4(own[0].x, own[1].x, own[2].x, own[3].x);
    all_u[warp][lane] = make_int4(own[0].y, own[1].y, own[2].y, own[3].y);
    any_masked = __syncthreads_or(any_masked);

    int level[TILE][ROWS];
#pragma unroll
    for (int r = 0; r < ROWS; r++) {
        const int4 l = all_levels[r][lane];
        level[0][r] = l.x, level[1][r] = l.y, level[2][r] = l.z, level[3][r] = l.w;
    }
    u32 live = 0;
    int4 own_t[TILE], own_u[TILE];
#pragma unroll
    for (int r = 0; r < TILE; r++) {
        const int4 t = own_t[r] = all_t[r][lane];
        own_u[r] = all_u[r][lane];
        live |= ((t.x >= 0) | (t.y >= 0) << 1 | (t.z >= 0) << 2 | (t.w >= 0) << 3) << r * TILE;
    }
    const u32 one = n > 0; // not a constant, of which a byte permutation can have only one

    u32 sums[TILE][TILE] = {};
    u64 squares[TILE][TILE] = {};
    const size_t per_frame = size_t(layout.bands()) * layout.words() * 4;
    u16 *out = centres + warp * per_frame + (band * layout.words() * 4 + tile);
    auto search = [&](uint2 (&words)[ROWS], int f) {
        if (any_masked) {
#pragma unroll
            for (int r = 0; r < ROWS; r++) {
                const volatile uint2 &k = keep[r][lane]; // in registers they would crowd out the levels
                words[r].x &= k.x, words[r].y &= k.y;
            }
        }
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
        load(words, f + STEP < n);

        u32 found = 0;
#pragma unroll
        for (int r = 0; r < TILE; r++) {
            int peak[TILE], total[TILE];
            across(peaks[r], peak, Max());
            across(totals[r], total, Add());
            constexpr bool CROWDED = TWO || SIZE > 5; // a second frame, or a large window's levels, needs the registers
            const int4 t4 = CROWDED ? reread(all_t[r][lane]) : own_t[r], u4 = CROWDED ? reread(all_u[r][lane]) : own_u[r];
            const int t[TILE] = {t4.x, t4.y, t4.z, t4.w}, u[TILE] = {u4.x, u4.y, u4.z, u4.w};
#pragma unroll
            for (int c = 0; c < TILE; c++) {
                const u32 before = sums[r][c];
                judge(v[r][c], v[r][c] + level[c][HALF + r], peak[c], total[c], t[c], u[c], 1 << (r * TILE + c), found, sums[r][c]);
                const u32 raw = (sums[r][c] - before) >> 8; // 0 unless quiet
                if (GENERAL) squares[r][c] += u64(raw) * raw;
            }
        }
        if (owner) *out = found & live;
        out += MARK_WARPS * per_frame;
    };
#pragma unroll 1
    for (int f = warp; f < n; f += STEP) {
        search(first, f);
        if (TWO && f + MARK_WARPS < n) search(second, f + MARK_WARPS);
    }

    // Each warp now takes one row of the tiles, turned so that neighbouring lanes have neighbouring pixels.
    int pixels[TILE];
    double means[TILE];
#pragma unroll
    for (int i = 0; i < TILE; i++) {
        const int from = i * 8 + lane / TILE;
        const int x = __shfl_sync(WARP, x0, from) + lane % TILE, y = __shfl_sync(WARP, y0, from) + warp;
        pixels[i] = from >= 1 && from <= OWNERS && layout.holds(x, y) ? y * layout.cols + x : -1;
        means[i] = pixels[i] >= 0 ? state.mean[pixels[i]] : 0;
    }
    __shared__ u32 all_sums[MARK_WARPS][TILE][TILE][32];
    __shared__ u64 all_squares[GENERAL ? MARK_WARPS : 1][GENERAL ? TILE : 1][TILE][32];
#pragma unroll
    for (int i = 0; i < TILE * TILE; i++) {
        all_sums[warp][i / TILE][i % TILE][lane] = sums[i / TILE][i % TILE];
        if (GENERAL) all_squares[warp][i / TILE][i % TILE][lane] = squares[i / TILE][i % TILE];
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < TILE; i++) {
        const int from = i * 8 + lane / TILE, c = lane % TILE;
        const bool masked = !(__shfl_sync(WARP, live, from) >> (warp * TILE + c) & 1);
        if (pixels[i] < 0) continue;
        int k = 0, sum = 0;
        u64 sum_2 = 0;
#pragma unroll
        for (int w = 0; w < MARK_WARPS; w++) {
            k += all_sums[w][warp][c][from] & 0xff;
            sum += all_sums[w][warp][c][from] >> 8;
            if (GENERAL) sum_2 += all_squares[w][warp][c][from];
        }
        settle<GENERAL>(state, pixels[i], masked, means[i], k, sum, sum_2, next_level);
    }
}

#define MARK(name, GENERAL, blocks)                                                                                    \
    extern "C" __global__ void __launch_bounds__(MARK_WARPS * 32, blocks)                                              \
        name(int rows, int cols, const u16 *frames, int n, int aligned, const int *levels, int *next_level,            \
             u16 *centres, double *mean, double *variance, int2 *cuts, int2 *open, long long *open_2, u64 *quiet,      \
             double n_sigma, double window, int flags) {                                                               \
        mark_frames<GENERAL>({rows, cols}, frames, n, aligned, levels, next_level, centres,                            \
                             {mean, variance, cuts, open, open_2, quiet, n_sigma, window, flags});                     \
    }

MARK(mark, false, 3)
MARK(mark_general, true, 2)

// prepare makes the levels and the cuts with which a batch starts.
extern "C" __global__ void prepare(int pixels, const double *mean, const double *variance, const unsigned char *mask,
                                   double n_sigma, int *levels, int2 *cuts) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= pixels) return;
    levels[i] = mask && mask[i] ? track::MASKED : track::level(mean[i]);
    cuts[i] = track::cuts(variance[i], n_sigma, SIZE);
}
