// The twin of axis.go on the GPU. It must be compiled with --fmad=false.
#pragma once

template <typename F> struct Axis {
    int bins;
    F lo, hi, scale;

    __device__ bool holds(F x) const { return x >= lo && x < hi; }

    // The bin of a value that the axis holds.
    __device__ int bin(F x) const { return min(int((x - lo) * scale), bins - 1); }

    // The bin, or bins + 0, 1 or 2 for a value that is below, above or NaN.
    __device__ int slot(F x) const { return holds(x) ? bin(x) : bins + (x < lo ? 0 : x >= hi ? 1 : 2); }
};
