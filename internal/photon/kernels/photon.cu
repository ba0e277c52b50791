// The photon engine's kernels. They must be compiled with --fmad=false.
#include "internal/photon/kernels/isolate.cuh"
#include "internal/photon/kernels/measure.cuh"

extern "C" __global__ void read_slices(const u32 *slices, int pixels, int from, int to, u64 *totals) {
    const int pixel = blockIdx.x * blockDim.x + threadIdx.x;
    if (pixel >= pixels) return;
    u64 total = 0;
    for (int slice = from; slice < to; slice++) total += slices[slice * pixels + pixel];
    totals[pixel] = total;
}
