// y = x where x is above the cut, and 0 elsewhere.
extern "C" __global__ void threshold(const float *x, float *y, long long n, float cut) {
    long long i = blockIdx.x * (long long)blockDim.x + threadIdx.x;
    if (i < n) y[i] = x[i] > cut ? x[i] : 0;
}
