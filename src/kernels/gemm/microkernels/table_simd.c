#include "kernels/gemm/microkernel.h"
#include "kernels/simd/bytes.h"

#define MICROKERNEL(name) extern const Microkernel PER_ISA(name);
#define PREPACKED MICROKERNEL
#include "kernels/gemm/microkernels/list.h"

static const Microkernel *const all[] = {
#define MICROKERNEL(name) &PER_ISA(name),
#define PREPACKED MICROKERNEL
#include "kernels/gemm/microkernels/list.h"
};

static const Microkernel *const packing_as_they_run[] = {
#define MICROKERNEL(name) &PER_ISA(name),
#define PREPACKED(name)
#include "kernels/gemm/microkernels/list.h"
};

const MicrokernelTable PER_ISA(microkernels) = {all, COUNT(all), LANES, VECTOR_REGISTERS,
                                                EXTENSIONS};
const MicrokernelTable PER_ISA(built_in_microkernels) = {
    packing_as_they_run, COUNT(packing_as_they_run), LANES, VECTOR_REGISTERS, EXTENSIONS};
