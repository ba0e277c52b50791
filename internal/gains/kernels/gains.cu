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
	__device__ int stage(unsigned word) const { return codes ? min(word >> 14, 2u) : 0; }
	__device__ bool is_usable(int i) const { return usable[i / block] >> (i % block) & 1; }
};

// convert_word is the whole rule for a usable pixel, whose word need not be ordinary. Result is what it gives if it is.
template <class T> __device__ T convert_word(const Table& t, unsigned word, float result, unsigned* counts) {
	int cause;
	if (word == 0xFFFF) cause = lost;
	else if (word == t.top || (t.codes && word == 0xC000)) cause = saturated;
	else if (t.codes && word == 0x4000) cause = empty;
	else if (t.codes && word >> 14 == 2) cause = invalid_code;
	else if (result != result) cause = uncalibrated + t.stage(word);
	else return narrow<T>(result, counts);
	atomicAdd(&counts[cause], 1);
	return cause == saturated ? Marks<T>::saturated() : Marks<T>::bad();
}

template <class T> __device__ T convert_pixel(const Table& t, int i, unsigned word, unsigned* counts) {
	if (!t.is_usable(i)) return Marks<T>::bad();
	const StageBlock& b = t.of(i, t.stage(word));
	const int difference = (word << (t.codes ? 17 : 15)) - unsigned(b.level[i % block]);
	return convert_word<T>(t, word, float(difference) * b.factor[i % block], counts);
}

constexpr int lane_pixels = 8;

template <class T> struct alignas(16) Group {
	T at[lane_pixels];
};

// zero_halves sets the top bit of each half of x that is 0, and perhaps of the upper half if the lower one is.
__device__ inline unsigned zero_halves(unsigned x) { return (x - 0x00010001) & ~x; }

// A Lane has the constants of a thread's pixels in its registers.
template <class T> struct Lane {
	static constexpr int words = sizeof(Group<T>) / 4;

	int level[3][lane_pixels];
	float factor[3][lane_pixels];
	// A pixel that is bad in every frame gets a factor of 0, so that it stays on the fast path. Its mark is then set.
	unsigned usable, marks[words];

	__device__ Lane(const Table& t, int first) {
		usable = t.usable[first / block] >> (first % block);
		Group<T> marked;
#pragma unroll
		for (int stage = 0; stage < 3; stage++) {
			const StageBlock& b = t.of(first, t.codes ? stage : 0);
			const Group<int> levels = *reinterpret_cast<const Group<int>*>(&b.level[first % block]);
			const Group<float> factors = *reinterpret_cast<const Group<float>*>(&b.factor[first % block]);
#pragma unroll
			for (int k = 0; k < lane_pixels; k++) {
				level[stage][k] = levels.at[k];
				factor[stage][k] = usable >> k & 1 ? factors.at[k] : 0;
				marked.at[k] = usable >> k & 1 ? 0 : Marks<T>::bad();
			}
		}
		memcpy(marks, &marked, sizeof marks);
	}

	// convert takes all words for ordinary ones, and then looks again unless they and their results surely were.
	template <bool Codes> __device__ void convert(const Table& t, T* dst, uint4 loaded, unsigned* counts) const {
		const unsigned tops = t.top * 0x00010001;
		const unsigned pairs[4] = {loaded.x, loaded.y, loaded.z, loaded.w};
		unsigned odd = 0;
#pragma unroll
		for (const unsigned pair : pairs) {
			odd |= zero_halves(~pair) | zero_halves(pair ^ tops);
			// 0x4000 and 0xC000, and the gain code 2
			if (Codes) odd |= zero_halves(pair & 0x7FFF7FFF ^ 0x40004000) | pair & ~(pair << 1);
		}
		Group<T> results;
		float xs[lane_pixels], squares = 0;
#pragma unroll
		for (int k = 0; k < lane_pixels; k++) {
			const unsigned word = k % 2 ? pairs[k / 2] & 0xFFFF0000 : pairs[k / 2] << 16;
			const unsigned shifted = Codes ? word << 1 : word >> 1;
			int l = level[0][k];
			float f = factor[0][k];
			if (Codes && int(shifted) < 0) l = level[1][k], f = factor[1][k];
			if (Codes && int(word) < 0) l = level[2][k], f = factor[2][k];
			const float x = xs[k] = float(int(shifted - unsigned(l))) * f;
			squares = fmaf(x, x, squares);
			results.at[k] = Marks<T>::round(x);
		}
		unsigned bits[words];
		memcpy(bits, &results, sizeof bits);
#pragma unroll
		for (int i = 0; i < words; i++) {
			if constexpr (std::is_same_v<T, float>) bits[i] = marks[i] ? marks[i] : bits[i]; // a result of 0 has a sign
			else bits[i] |= marks[i];
		}
#pragma unroll
		for (int i = 0; i < words; i += 4) {
			__stcs(reinterpret_cast<uint4*>(dst) + i / 4, make_uint4(bits[i], bits[i + 1], bits[i + 2], bits[i + 3]));
		}
		if (!(odd & 0x80008000) && squares < Marks<T>::limit * Marks<T>::limit) return;
#pragma unroll
		for (int k = 0; k < lane_pixels; k++) {
			const unsigned word = pairs[k / 2] >> 16 * (k % 2) & 0xFFFF;
			if (usable >> k & 1) dst[k] = convert_word<T>(t, word, xs[k], counts);
		}
	}
};

// convert_groups gives each thread 8 pixels of n frames, which must be aligned.
template <class T, bool Codes>
__device__ void convert_groups(const Table& t, int first, T* dst, const unsigned short* words, int n, unsigned* counts) {
	// Loads into registers cannot overlap enough, since the wait for one is a wait for all. Prefetches can.
	constexpr int ahead = 6;
	const auto prefetch = [&](int f) {
		if (f < n) asm volatile("prefetch.global.L2 [%0];" : : "l"(words + size_t(f) * t.pixels));
	};
	const auto load = [&](int f) { return __ldcs(reinterpret_cast<const uint4*>(words + size_t(f) * t.pixels)); };
	if (n <= 0) return;
	for (int f = 0; f < ahead; f++) prefetch(f);
	const Lane<T> lane(t, first);
	uint4 next = load(0);
#pragma unroll 1
	for (int f = 0; f < n; f++, dst += t.pixels) {
		const uint4 now = next;
		next = load(min(f + 1, n - 1));
		prefetch(f + ahead);
		lane.template convert<Codes>(t, dst, now, counts);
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
			for (int k = 0; k < min(lane_pixels, t.pixels - first); k++) {
				dst[at + k] = convert_pixel<T>(t, first + k, words[at + k], tally.counts);
			}
		}
	} else if (first < t.pixels) {
		const size_t at = size_t(from) * t.pixels + first;
		if (t.codes) convert_groups<T, true>(t, first, dst + at, words + at, to - from, tally.counts);
		else convert_groups<T, false>(t, first, dst + at, words + at, to - from, tally.counts);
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
