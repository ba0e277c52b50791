// The cluster finder's kernels. Each -DSIZE makes a module of its own, so that a finder compiles only what it runs.
#include "mark.cuh"

#include "count.cuh"

#include "gather.cuh"
