// One launch of mark takes several spans, with a block for each strip of tiles in each span. A block needs the pedestal
// that the span before has left in its own strip and in those around it, and waits for these alone. So the GPU does not
// run empty at the end of each epoch.
//
// A block waits only for blocks of a lower number. CUDA does not promise to start blocks in the order of their indices,
// so each draws its number when it starts.
#pragma once

#include "layout.cuh"

constexpr int OWNERS = 30; // the tiles of a strip

struct Span {
    int index, strip, strips;
    int from, length; // in frames
    bool last;
    int flags;
    u64 *progress; // for each strip, the number of the last span that it has finished; then the next number to draw
    u64 number;

    // The launch has n frames, and follows `before` spans. Its flags say how its first span opens and its last closes.
    __device__ Span(int n, int first_length, int epoch, int launch_flags, u64 *progress, u64 before)
        : index(0), strip(blockIdx.x), strips(gridDim.x), progress(progress) {
        if (gridDim.y > 1) draw();
        const int to = min(first_length + index * epoch, n);
        from = index ? first_length + (index - 1) * epoch : 0;
        length = to - from;
        last = to == n;
        flags = launch_flags;
        if (index) flags &= ~track::CARRY_IN;
        if (!last) flags = flags & ~track::CARRY_OUT | track::FOLD;
        number = before + index + 1;
    }

    // The last block to draw leaves the counter at 0, for the next launch.
    __device__ void draw() {
        __shared__ u32 drawn[2];
        if (threadIdx.x == 0) {
            const u32 own = atomicInc(reinterpret_cast<u32 *>(progress + strips), strips * gridDim.y - 1);
            drawn[0] = own / strips, drawn[1] = own % strips;
        }
        __syncthreads();
        index = __shfl_sync(WARP, drawn[0], 0), strip = __shfl_sync(WARP, drawn[1], 0); // so known to be uniform
    }

    // All threads of the block call it. A band has `pitch` places.
    __device__ void wait(int pitch) const {
        if (index == 0) return;
        // The 32 places that the block reads in a band lie in the strips of the first, the middle and the last one.
        const int place = strip * OWNERS + int(threadIdx.x / 3 - 1) * pitch + min(threadIdx.x % 3 * 16, 31);
        if (threadIdx.x < 9) {
            const u64 *other = progress + min(max(place - 1, 0) / OWNERS, strips - 1);
            // Acquiring empties the L1 cache, so the inner loop does without.
            while (acquire(other) < number - 1)
                while (*static_cast<const volatile u64 *>(other) < number - 1) __nanosleep(100);
        }
        __syncthreads();
    }

    // All threads of the block call it, after their last write.
    __device__ void finish() const {
        if (last) return;
        __syncthreads();
        if (threadIdx.x == 0) asm volatile("st.release.gpu.global.u64 [%0], %1;" : : "l"(progress + strip), "l"(number) : "memory");
    }

    __device__ static u64 acquire(const u64 *p) {
        u64 x;
        asm volatile("ld.acquire.gpu.global.u64 %0, [%1];" : "=l"(x) : "l"(p) : "memory");
        return x;
    }
};
