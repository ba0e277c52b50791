// The conversion of raw frames. reference.go has the same arithmetic in plain Go.
#include "marks.cuh"

constexpr int block = 16;

struct StageBlock {
	int level[block];
	float factor[block];
};

struct Table {
	const StageBlock* blocks;
	const unsigned short* usable;
	int pixels;
	unsigned top;
	bool codes;

	__device__ const StageBlock& of(int i, int stage) const { return blocks[i / block * (codes ? 3 : 1) + stage]; }
	__device__ bool is_usable(int i) const { return usable[i / block] >> (i % block) & 1; }
};

// convert_pixel is the whole rule, for words that need not be ordinary.
template <class T> __device__ T convert_pixel(const Table& t, int i, unsigned word, unsigned* counts) {
	if (!t.is_usable(i)) return Marks<T>::bad();
	const int stage = t.codes ? min(word >> 14, 2u) : 0;
	const float factor = t.of(i, stage).factor[i % block];
	int cause;
	if (word == 0xFFFF) cause = lost;
	else if (word == t.top || (t.codes && word == 0xC000)) cause = saturated;
	else if (t.codes && word == 0x4000) cause = empty;
	else if (t.codes && word >> 14 == 2) cause = invalid_code;
	else if (factor != factor) cause = uncalibrated + stage;
	else {
		const int difference = (word << (t.codes ? 17 : 15)) - unsigned(t.of(i, stage).level[i % block]);
		return narrow<T>(float(difference) * factor, counts);
	}
	atomicAdd(&counts[cause], 1);
	return cause == saturated ? Marks<T>::saturated() : Marks<T>::bad();
}

template <class T>
__device__ __noinline__ void convert_pixels(Table t, int first, int n, T* dst, const unsigned short* words, unsigned* counts) {
	for (int k = 0; k < n; k++) dst[k] = convert_pixel<T>(t, first + k, words[k], counts);
}

constexpr int lane_pixels = 8;

template <class T> struct alignas(16) Group {
	T at[lane_pixels];
};

// A Lane has the constants of a thread's pixels in its registers.
template <class T> struct Lane {
	int level[3][lane_pixels];
	float factor[3][lane_pixels];
	// A pixel that is bad in every frame gets a factor of 0, so that it stays on the fast path, and then its mark.
	unsigned unusable;

	__device__ Lane(const Table& t, int first) {
		unusable = ~(t.usable[first / block] >> (first % block)) & 0xFF;
#pragma unroll
		for (int stage = 0; stage < 3; stage++) {
			const StageBlock& b = t.of(first, t.codes ? stage : 0);
			const Group<int> levels = *reinterpret_cast<const Group<int>*>(&b.level[first % block]);
			const Group<float> factors = *reinterpret_cast<const Group<float>*>(&b.factor[first % block]);
#pragma unroll
			for (int k = 0; k < lane_pixels; k++) {
				level[stage][k] = levels.at[k];
				factor[stage][k] = unusable >> k & 1 ? 0 : factors.at[k];
			}
		}
	}

	// convert takes all words for ordinary ones, and reports whether they and their results were.
	template <bool Codes> __device__ bool convert(Group<T>& out, uint4 words, unsigned top) const {
		const unsigned pairs[4] = {words.x, words.y, words.z, words.w};
		bool ordinary = true;
#pragma unroll
		for (int k = 0; k < lane_pixels; k++) {
			const unsigned word = k % 2 ? pairs[k / 2] & 0xFFFF0000 : pairs[k / 2] << 16;
			const unsigned shifted = Codes ? word << 1 : word >> 1;
			int l = level[0][k];
			float f = factor[0][k];
			if (Codes) {
				if (int(shifted) < 0) l = level[1][k], f = factor[1][k];
				if (int(word) < 0) l = level[2][k], f = factor[2][k];
				// As signed numbers, the words of code 2 and the saturated one are the lowest.
				ordinary &= int(word) > int(0xC0000000) && word != 0x40000000;
			}
			const float x = float(int(shifted - unsigned(l))) * f;
			ordinary &= word != 0xFFFF0000 && word != top << 16 && fabsf(x) < Marks<T>::limit;
			out.at[k] = Marks<T>::round(x);
		}
		if (unusable) {
#pragma unroll
			for (int k = 0; k < lane_pixels; k++) {
				if (unusable >> k & 1) out.at[k] = Marks<T>::bad();
			}
		}
		return ordinary;
	}
};

// convert_groups gives each thread 8 pixels of each frame of its share. It needs aligned frames.
template <class T, bool Codes>
__device__ void convert_groups(const Table& t, T* dst, const unsigned short* words, int from, int to, unsigned* counts) {
	constexpr int ahead = 4; // frames whose loads are in flight at once
	const int first = (blockIdx.x * blockDim.x + threadIdx.x) * lane_pixels;
	if (first >= t.pixels) return;
	const Lane<T> lane(t, first);
	const auto load = [&](int f) {
		return __ldcs(reinterpret_cast<const uint4*>(words + size_t(min(f, to - 1)) * t.pixels + first));
	};
	uint4 loaded[ahead];
#pragma unroll
	for (int j = 0; j < ahead; j++) loaded[j] = load(from + j);
	for (int f = from; f < to; f += ahead) {
#pragma unroll
		for (int j = 0; j < ahead; j++) {
			if (f + j >= to) break;
			const uint4 now = loaded[j];
			loaded[j] = load(f + j + ahead);
			const size_t at = size_t(f + j) * t.pixels + first;
			Group<T> out;
			if (lane.template convert<Codes>(out, now, t.top)) {
				*reinterpret_cast<Group<T>*>(dst + at) = out;
			} else {
				convert_pixels(t, first, lane_pixels, dst + at, words + at, counts);
			}
		}
	}
}

// convert gives each row of blocks an equal share of n frames.
template <class T>
__device__ void convert(const Table& t, T* dst, const unsigned short* words, int n, bool aligned, Tally tally) {
	const int each = (n + gridDim.y - 1) / gridDim.y, from = blockIdx.y * each, to = min(from + each, n);
	const int first = (blockIdx.x * blockDim.x + threadIdx.x) * lane_pixels;
	if (!aligned) {
		for (int f = from; f < to && first < t.pixels; f++) {
			const size_t at = size_t(f) * t.pixels + first;
			convert_pixels(t, first, min(lane_pixels, t.pixels - first), dst + at, words + at, tally.counts);
		}
	} else if (from < to && t.codes) {
		convert_groups<T, true>(t, dst, words, from, to, tally.counts);
	} else if (from < to) {
		convert_groups<T, false>(t, dst, words, from, to, tally.counts);
	}
	tally.flush();
}

// add_up adds n frames to the sum that is under way, which has open frames, and writes each sum that ends.
template <class T, class Wide>
__device__ void add_up(T* dst, const Wide* frames, double* sums, int pixels, int n, int open, int length, bool flush, Tally tally) {
	const int i = blockIdx.x * blockDim.x + threadIdx.x;
	if (i < pixels) {
		double sum = sums[i];
		for (int f = 0; f < n + flush; f++) {
			if (f < n) sum += widen(frames[size_t(f) * pixels + i]);
			if (++open == length || f == n) {
				dst[i] = narrow<T>(sum, tally.counts);
				dst += pixels;
				sum = 0;
				open = 0;
			}
		}
		sums[i] = sum;
	}
	tally.flush();
}

// place gives each thread one square of n frames. Dst and image may be null, and so may sources, for no layout.
template <class T>
__device__ void place(T* dst, const T* __restrict__ frames, double* image, const int* sources, const unsigned char* shares,
	int pixels, int squares, int n, int index) {
	const int i = blockIdx.x * blockDim.x + threadIdx.x;
	if (i >= squares) return;
	const int source = sources ? sources[i] : i;
	const unsigned share = sources ? shares[i] : 0;
	double sum = image ? image[i] : 0;
#pragma unroll 4
	for (int f = 0; f < n; f++) {
		T v = source < 0 ? Marks<T>::bad() : frames[size_t(f) * pixels + source];
		if (share) v = part(v, share, index + f);
		if (dst) dst[size_t(f) * squares + i] = v;
		if (image) sum += widen(v);
	}
	if (image) image[i] = sum;
}

#define KERNELS(NAME, T, WIDE)                                                                                         \
	extern "C" __global__ void __launch_bounds__(128, 4) convert_##NAME(T* dst, const unsigned short* words,           \
		const StageBlock* blocks, const unsigned short* usable, int pixels, unsigned top, int codes, int n,            \
		int aligned, unsigned long long* counts) {                                                                     \
		convert(Table{blocks, usable, pixels, top, codes != 0}, dst, words, n, aligned, Tally(counts));                \
	}                                                                                                                  \
	extern "C" __global__ void add_up_##NAME(T* dst, const WIDE* frames, double* sums, int pixels, int n, int open,    \
		int length, int flush, unsigned long long* counts) {                                                           \
		add_up(dst, frames, sums, pixels, n, open, length, flush, Tally(counts));                                      \
	}                                                                                                                  \
	extern "C" __global__ void place_##NAME(T* dst, const T* frames, double* image, const int* sources,                \
		const unsigned char* shares, int pixels, int squares, int n, int index) {                                      \
		place(dst, frames, image, sources, shares, pixels, squares, n, index);                                         \
	}

KERNELS(int16, short, int)
KERNELS(int32, int, int)
KERNELS(float32, float, float)
