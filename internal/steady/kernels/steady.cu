// The twins of package steady's Go code. docs/algorithm.md defines the arithmetic.
//
// A correction is rough, measure, offsets and apply. A survey is rough, survey and report.
#include "measure.cuh"

#include "correct.cuh"
