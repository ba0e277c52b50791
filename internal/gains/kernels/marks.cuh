// The marks of bad and saturated pixels, and their counts. reference.go has the same functions in plain Go.
#pragma once

#include <type_traits>

// The fields of Counts.
enum Cause { invalid_code, lost, empty, saturated, overflow, uncalibrated, causes = uncalibrated + 3 };

// A Tally counts a block's marks in shared memory. All threads of the block must make it and flush it.
struct Tally {
	unsigned* counts;
	unsigned long long* total;

	__device__ explicit Tally(unsigned long long* total) : total(total) {
		__shared__ unsigned shared[causes];
		counts = shared;
		if (threadIdx.x < causes) counts[threadIdx.x] = 0;
		__syncthreads();
	}

	__device__ void flush() const {
		__syncthreads();
		if (threadIdx.x < causes && counts[threadIdx.x]) atomicAdd(&total[threadIdx.x], counts[threadIdx.x]);
	}
};

// A result whose size is below limit rounds to a value that is no mark. The limit's square is a float too.
template <class T> struct Marks;

template <> struct Marks<short> {
	static constexpr float limit = 32760.0f;
	static __device__ short bad() { return -32768; }
	static __device__ short saturated() { return 32767; }
	// The sum has no bits for a fraction, so its low bits are the rounded value. That is quicker than a conversion.
	static __device__ short round(float x) { return __float_as_int(x + 12582912.0f); }
};

template <> struct Marks<int> {
	static constexpr float limit = 2e9f;
	static __device__ int bad() { return -2147483647 - 1; }
	static __device__ int saturated() { return 2147483647; }
	static __device__ int round(float x) { return __float2int_rn(x); }
};

template <> struct Marks<float> {
	static constexpr float limit = 1e19f;
	static __device__ float bad() { return __int_as_float(0x7FFFFFFF); }
	static __device__ float saturated() { return __int_as_float(0x7F800000); }
	static __device__ float round(float x) { return x; }
};

template <class T> __device__ T narrow(double x, unsigned* counts) {
	if (x != x) return Marks<T>::bad();
	if (x > 1e308) return Marks<T>::saturated();
	if constexpr (!std::is_same_v<T, float>) {
		x = rint(x);
		if (x >= Marks<T>::saturated() || x <= Marks<T>::bad()) {
			atomicAdd(&counts[overflow], 1);
			return x > 0 ? Marks<T>::saturated() : Marks<T>::bad();
		}
	}
	return T(x);
}

template <class T> __device__ double widen(T v) {
	if (v == Marks<T>::bad()) return Marks<float>::bad();
	if (v == Marks<T>::saturated()) return Marks<float>::saturated();
	return v;
}

template <class T> __device__ T part(T v, unsigned share, int index) {
	constexpr unsigned empty_share = 0xFF;
	if (share == empty_share) return 0;
	if (v != v || v == Marks<T>::bad() || v == Marks<T>::saturated()) return v;
	const int number = share & 15, log = share >> 4, last = (1 << log) - 1;
	if constexpr (std::is_same_v<T, float>) {
		return v * (log == 1 ? 0.5f : 0.25f);
	} else {
		return (v >> log) + (((number + index) & last) < (v & last));
	}
}
