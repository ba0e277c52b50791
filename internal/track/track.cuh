// The twin of track.go on the GPU. It must be compiled with --fmad=false.
#pragma once

namespace track {

constexpr int SCALE = 256;

// In a plane of levels, this marks a masked pixel.
constexpr int MASKED = -1;

// What a launch does with the sums of its frames, which share an epoch.
constexpr int CARRY_IN = 1;  // add those of the epoch's earlier frames
constexpr int CARRY_OUT = 2; // keep them for its later frames
constexpr int FOLD = 4;      // end the epoch
constexpr int NOISE = 8;     // track the variance too

__device__ inline int level(double mean) { return __double2int_rd(mean * SCALE + 0.5); }

__device__ inline int base(double mean) { return __double2int_rd(mean + 0.5); }

// The cuts on one pixel (x) and on a window's sum (y). No value reaches 2^24, so the first is held there, where
// adding a value to it cannot overflow. The conversion saturates.
__device__ inline int2 cuts(double variance, double n_sigma, int size) {
    double cut = n_sigma * sqrt(variance) * SCALE;
    return make_int2(min(__double2int_rz(cut), 1 << 24), __double2int_rz(cut * size));
}

__device__ inline double fold_mean(double mean, int k, int s1, double window) {
    double f = mean - base(mean);
    return mean + (s1 - k * f) / window;
}

__device__ inline double fold_variance(double mean, double variance, int k, int s1, long long s2, double window) {
    double f = mean - base(mean);
    double d1 = s1 - k * f;
    double step = d1 / window;
    double d2 = s2 - f * (s1 + d1);
    return fmax(variance + (d2 - k * variance) / window - step * step, 0.0);
}

} // namespace track
