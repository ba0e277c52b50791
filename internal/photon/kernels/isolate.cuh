// find_crowded tells for each record whether its cluster overlaps another of its frame, whatever their order.
//
// A block takes one square tile of one frame. It has two bits of shared memory for each pixel of the tile and of a
// margin round it: the lower says that a cluster is centred there, and the higher that several are.
#pragma once
#include "internal/photon/kernels/types.cuh"

constexpr int WORD_PIXELS = 16;

extern "C" __global__ void find_crowded(const u8 *records, int record_size, const int *starts, int rows, int cols,
                                        int reach, int tile, int row_words, int map_words, u8 *crowded) {
    const u32 first = starts[blockIdx.x], end = starts[blockIdx.x + 1];
    if (first == end) return;
    for (int i = threadIdx.x; i < map_words; i += blockDim.x) words[i] = 0;
    __syncthreads();

    const int left = blockIdx.y * tile, top = blockIdx.z * tile;
    // Tells whether a record's centre is on the sensor and within `margin` of the tile.
    // x and y count from the corner of that margin.
    auto find = [&](u32 i, int margin, u32 &x, u32 &y) {
        const int2 centre = centre_of(records + size_t(i) * record_size);
        x = centre.x - left + margin;
        y = centre.y - top + margin;
        return centre.x < cols && centre.y < rows && x < tile + 2 * margin && y < tile + 2 * margin;
    };
    u32 x, y;
    for (u32 i = first + threadIdx.x; i < end; i += blockDim.x) {
        if (!find(i, reach, x, y)) continue;
        u32 *word = &words[y * row_words + x / WORD_PIXELS];
        const u32 one = 1u << x % WORD_PIXELS * 2;
        if (atomicOr(word, one) & one) atomicOr(word, one << 1);
    }
    __syncthreads();

    const u64 own = 1ull << 2 * reach, width = (1ull << 2 * (2 * reach + 1)) - 1;
    for (u32 i = first + threadIdx.x; i < end; i += blockDim.x) {
        if (!find(i, 0, x, y)) continue;
        // Thanks to the margin, x and y are also the corner of the square in which other centres would overlap.
        u64 others = 0;
        for (int dy = 0; dy <= 2 * reach; dy++) {
            const u32 *word = &words[(y + dy) * row_words + x / WORD_PIXELS];
            const u64 row = (u64(word[1]) << 32 | word[0]) >> x % WORD_PIXELS * 2;
            others |= dy == reach ? row & ~own : row;
        }
        crowded[i] = (others & width) != 0;
    }
}
