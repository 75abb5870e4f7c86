#include "kernels/gemm/microkernel.h"
#include "kernels/library/linked.h"
#include "kernels/simd/bytes.h"

#define MICROKERNEL(name) extern const Microkernel PER_ISA(name);
#define PREPACKED MICROKERNEL
#include "kernels/gemm/microkernels/list.h"

enum {
#define MICROKERNEL(name) ROW_##name,
#define PREPACKED MICROKERNEL
#include "kernels/gemm/microkernels/list.h"
};

/* It takes no types, and keeps the numbers of the rows after it. */
static const Microkernel left_out;

static const Microkernel *const all[] = {
#define MICROKERNEL(name) (LINKED_MICROKERNELS) >> ROW_##name & 1 ? &PER_ISA(name) : &left_out,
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
