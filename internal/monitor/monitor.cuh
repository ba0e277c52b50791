// The twin of Reading in probes.go on the GPU.
#pragma once

namespace monitor {

enum { LOW, HIGH, UNDER, DEPTH, COUNT, SUM = COUNT + 2, FIELDS = SUM + 2 };

// Adds a frame's n probes to a reading in shared memory. All threads of the block call it, and thread i takes probe i.
template <typename Value> __device__ inline void read(int *reading, const int *pixels, const int *gates, int n, Value value) {
    const int i = threadIdx.x;
    if (i / 32 * 32 >= n) return;
    int part[FIELDS] = {};
    if (i < n) {
        const int v = value(pixels[i]);
        part[LOW] = v < -gates[i], part[HIGH] = v > gates[i];
        if (v < 0) part[UNDER] = 1, part[DEPTH] = min(-v, gates[i]) / 2;
        if (!part[LOW] && !part[HIGH]) {
            if (i % 2) part[COUNT + 1] = 1, part[SUM + 1] = v;
            else part[COUNT] = 1, part[SUM] = v;
        }
    }
#pragma unroll
    for (int field = 0; field < FIELDS; field++) {
        int sum = part[field];
#pragma unroll
        for (int step = 16; step > 0; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
        if (i % 32 == 0) atomicAdd(&reading[field], sum);
    }
}

} // namespace monitor
