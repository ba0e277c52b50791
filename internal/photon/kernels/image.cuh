// The image, and the hit map that goes with it.
//
// Photons land all over the image, so its time goes to atomic additions that miss the cache. Two things spare most of it:
//
//   - A photon adds to a byte, and the bytes fit the cache where whole counts do not. A count is its byte plus its `rest`.
//   - The same byte counts for the hit map, at the pixel that the photon landed on. A pixel's hits are its bytes plus
//     its entry in `hits`, which changes only with a rest, or for the few photons that leave their centre pixel.
#pragma once
#include "internal/photon/kernels/position.cuh"

struct Image {
    u32 *low; // four bytes in each
    u32 *rest;
    u64 *hits; // may be null
    u32 windows, rows, cols, zoom;

    // Returns false if the position is off the sensor.
    __device__ bool add(int window, int2 centre, int2 position) const {
        const u32 col = centre.x * zoom + (position.x * int(zoom) >> 16);
        const u32 row = centre.y * zoom + (position.y * int(zoom) >> 16);
        const bool on_sensor = col < cols * zoom && row < rows * zoom;
        if (hits && (position.x | position.y) >> 16) {
            atomicAdd(&hits[centre.y * cols + centre.x], 1);
            const int2 landed = make_int2(centre.x + (position.x >> 16), centre.y + (position.y >> 16));
            if (on_sensor) atomicAdd(&hits[landed.y * cols + landed.x], u64(-1));
        }
        if (on_sensor) increment((window * rows * zoom + row) * cols * zoom + col);
        return on_sensor;
    }

    // Atomics have no bytes. So a byte that wraps around adds one to the next in its word, whose rest takes that back.
    __device__ void increment(u32 element) const {
        u32 before = atomicAdd(&low[element / 4], 1u << element % 4 * 8) >> element % 4 * 8;
        for (; (before & 255) == 255; before >>= 8) {
            add_to_rest(element, 256);
            if (++element % 4 != 0) add_to_rest(element, -1);
        }
    }

    __device__ void add_to_rest(u32 element, int n) const {
        const u32 row = element / (cols * zoom), col = element % (cols * zoom);
        if (row >= windows * rows * zoom) return; // the padding of the last word
        atomicAdd(&rest[element], u32(n));
        if (hits) atomicAdd(&hits[row / zoom % rows * cols + col / zoom], u64((long long)n));
    }
};

extern "C" __global__ void read_image(const u8 *low, const u32 *rest, u32 elements, u32 *counts) {
    const u32 i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < elements) counts[i] = rest[i] + low[i];
}

extern "C" __global__ void read_hits(const u8 *low, const u64 *hits, u32 windows, u32 rows, u32 cols, u32 zoom,
                                     u64 *counts) {
    const u32 pixel = blockIdx.x * blockDim.x + threadIdx.x;
    if (pixel >= rows * cols) return;
    u32 total = 0;
    for (u32 window = 0; window < windows; window++) {
        const u8 *corner = low + ((window * rows + pixel / cols) * zoom * cols + pixel % cols) * zoom;
        for (u32 y = 0; y < zoom; y++)
            for (u32 x = 0; x < zoom; x++) total += corner[y * cols * zoom + x];
    }
    counts[pixel] = hits[pixel] + total;
}
