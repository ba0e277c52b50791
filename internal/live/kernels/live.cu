// The kernels of a live run. Each has a twin in Go, in pixels.go, which gives the same bits.
#include <stdint.h>

// y = raw - level for each frame, and 0 where the level is NaN. Words up to top are mirrored first. A thread keeps one pixel.
extern "C" __global__ void subtract(const uint16_t *__restrict__ raw, const float *__restrict__ level, int64_t frames, int64_t pixels, int64_t top,
                                    float *__restrict__ y) {
    int64_t p = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (p >= pixels) return;
    float l = level[p];
    for (int64_t i = p; i < frames * pixels; i += pixels) {
        int word = raw[i];
        y[i] = l == l ? float(word <= int(top) ? int(top) - word : word) - l : 0.0f;
    }
}

// values[f] = the pixel of frame f.
extern "C" __global__ void pick(const uint16_t *__restrict__ raw, int64_t pixel, int64_t frames, int64_t pixels, uint16_t *__restrict__ values) {
    int64_t f = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (f < frames) values[f] = raw[f * pixels + pixel];
}
