#pragma once

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

// All the shared memory of a block, which each kernel lays out for itself.
extern __shared__ u32 words[];

// A record starts with its centre's column and row.
__device__ inline int2 centre_of(const u8 *record) {
    const u16 *xy = reinterpret_cast<const u16 *>(record);
    return make_int2(__ldg(xy), __ldg(xy + 1));
}
