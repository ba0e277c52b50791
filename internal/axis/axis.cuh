// The twin of axis.go on the GPU. It must be compiled with --fmad=false.
#pragma once

template <typename F> struct Axis {
    int bins;
    F lo, hi, scale;

    // The bin, or outside + 0, 1 or 2 for a value that is below, above or NaN.
    template <bool MAY_BE_NAN = true> __device__ int slot(F x, int outside) const {
        int slot = min(int((x - lo) * scale), bins - 1);
        if (x < lo) slot = outside;
        if (x >= hi) slot = outside + 1;
        return MAY_BE_NAN && x != x ? outside + 2 : slot;
    }
};
