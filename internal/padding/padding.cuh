// The twin of padding.go on the GPU.
#pragma once

namespace padding {

constexpr int RUN = 512;

// Whether the unmasked pixel `at` lies in a run of padding. Masked pixels neither count nor break a run.
template <typename Masked> __device__ inline bool covers(const unsigned short *frame, int pixels, int at, Masked masked) {
    if (frame[at] != 0xffff) return false;
    int run = 1;
    for (int step = -1; step <= 1; step += 2) {
        for (int i = at + step; unsigned(i) < unsigned(pixels) && run < RUN; i += step) {
            if (masked(i)) continue;
            if (frame[i] != 0xffff) break;
            run++;
        }
    }
    return run >= RUN;
}

} // namespace padding
