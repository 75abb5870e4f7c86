/* The table of the kernel library. It is part of that alone, and not of the runtime. */
#include "kernels/library/library.h"
#include "kernels/library/linked.h"
#include "kernels/simd/per_isa.h"

#define LIBRARY_KERNEL(ID, name) extern const LibraryKernel PER_ISA(name);
#include "kernels/library/list.h"

static const LibraryKernel *const kernels[] = {
#define LIBRARY_KERNEL(ID, name) [ID] = IS_LINKED(ID) ? &PER_ISA(name) : NULL,
#include "kernels/library/list.h"
};

INGOT_API const KernelLibrary ingot_kernel_library = {INGOT_ABI_VERSION, LIBRARY_KERNEL_COUNT,
                                                      kernels};
