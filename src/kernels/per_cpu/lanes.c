#include "kernels/per_cpu.h"
#include "kernels/templates/vector.h"

DECLARE_PER_CPU(const int, vector_lanes);
const int PER_CPU(vector_lanes) = LANES;
