// The kernels of the served operations. Each has a twin in Go beside it, which gives the same bits.
#include <stdint.h>

__device__ int64_t thread() { return int64_t(blockIdx.x) * blockDim.x + threadIdx.x; }

// y = 2x. A thread takes four elements, as one access of 16 bytes if both arrays allow it.
extern "C" __global__ void twice(const float *__restrict__ x, float *__restrict__ y, int64_t n) {
    int64_t i = thread();
    if ((uintptr_t(x) | uintptr_t(y)) % 16 == 0) {
        if (4 * i + 4 <= n) {
            float4 v = reinterpret_cast<const float4 *>(x)[i];
            reinterpret_cast<float4 *>(y)[i] = make_float4(2 * v.x, 2 * v.y, 2 * v.z, 2 * v.w);
        } else {
            for (int64_t k = 4 * i; k < n; k++) y[k] = 2 * x[k];
        }
        return;
    }
    int64_t first = 4 * int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
    for (int k = 0; k < 4; k++) {
        int64_t at = first + k * blockDim.x;
        if (at < n) y[at] = 2 * x[at];
    }
}

// Sets the diagonal of an n×n matrix to 2.
extern "C" __global__ void twice_jacobian(float *jacobian, int64_t n) {
    int64_t i = thread();
    if (i < n) jacobian[i * n + i] = 2;
}

// The kernels of correct have a thread for each pixel, and all but the VJP share the frames out over blockIdx.y.
#define STACK const float *__restrict__ raw, const float *__restrict__ pedestal, const float *__restrict__ gain, int64_t frames, int64_t pixels
#define EACH_FRAME(i) for (int64_t i = blockIdx.y * pixels + p; i < frames * pixels; i += gridDim.y * pixels)

extern "C" __global__ void correct(STACK, float *__restrict__ y) {
    int64_t p = thread();
    if (p >= pixels) return;
    float level = pedestal[p], g = gain[p];
    EACH_FRAME(i) y[i] = (raw[i] - level) / g;
}

// dy = (d_raw - d_pedestal - y d_gain) / gain. A tangent that is null is 0.
extern "C" __global__ void correct_jvp(STACK, const float *d_raw, const float *d_pedestal, const float *d_gain, float *dy) {
    int64_t p = thread();
    if (p >= pixels) return;
    float level = pedestal[p], g = gain[p];
    EACH_FRAME(i) {
        float d = d_raw ? d_raw[i] : 0;
        if (d_pedestal) d -= d_pedestal[p];
        if (d_gain) d -= (raw[i] - level) / g * d_gain[p];
        dy[i] = d / g;
    }
}

// The sums over frames are in float64 and in order. A result that is null is not wanted.
extern "C" __global__ void correct_vjp(STACK, const float *__restrict__ dy, float *__restrict__ d_raw, float *d_pedestal, float *d_gain) {
    int64_t p = thread();
    if (p >= pixels) return;
    float level = pedestal[p], g = gain[p];
    double sum = 0, weighted = 0;
    for (int64_t i = p; i < frames * pixels; i += pixels) {
        float d = dy[i];
        if (d_raw) d_raw[i] = d / g;
        sum += d;
        if (d_gain) weighted += double(d) * double(raw[i] - level);
    }
    if (d_pedestal) d_pedestal[p] = float(-sum / g);
    if (d_gain) d_gain[p] = float(-weighted / (double(g) * g));
}

// Sets the one element in each row that is not 0. A Jacobian that is null is not wanted.
extern "C" __global__ void correct_jacobian(STACK, float *by_raw, float *by_pedestal,
        float *by_gain, int64_t raw_width, int64_t pedestal_width, int64_t gain_width) {
    int64_t p = thread();
    if (p >= pixels) return;
    float level = pedestal[p], g = gain[p];
    EACH_FRAME(i) {
        if (by_raw) by_raw[i * raw_width + i] = 1 / g;
        if (by_pedestal) by_pedestal[i * pedestal_width + p] = -1 / g;
        if (by_gain) by_gain[i * gain_width + p] = -((raw[i] - level) / g) / g;
    }
}

extern "C" __global__ void add_to(float *sum, const float *part, int64_t n) {
    int64_t i = thread();
    if (i < n) sum[i] += part[i];
}

// Splits n records, each a word of x and y and then area values, into three arrays. A thread takes one word.
extern "C" __global__ void unpack(const uint32_t *records, int64_t n, int64_t area, uint16_t *x, uint16_t *y, uint32_t *values) {
    int64_t i = thread(), record = i / (area + 1), k = i - record * (area + 1);
    if (record >= n) return;
    uint32_t word = records[i];
    if (k == 0) {
        x[record] = uint16_t(word);
        y[record] = uint16_t(word >> 16);
    } else {
        values[record * area + k - 1] = word;
    }
}

// Gives each of n clusters its frame: the first whose end is beyond it, or -1 if there is none.
extern "C" __global__ void label(const int32_t *ends, int64_t frames, int32_t *frame, int64_t n) {
    int64_t i = thread(), lo = 0, hi = frames;
    if (i >= n) return;
    while (lo < hi) {
        int64_t mid = (lo + hi) / 2;
        if (ends[mid] > i) hi = mid;
        else lo = mid + 1;
    }
    frame[i] = lo < frames ? int32_t(lo) : -1;
}
