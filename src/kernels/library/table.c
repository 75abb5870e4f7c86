/* The table of the kernel library. It is part of that alone, and not of the runtime. */
#include "kernels/library/library.h"
#include "kernels/simd/per_isa.h"

/* A bit for each kernel. A standalone library names fewer, so that the linker drops the rest. */
#ifndef LINKED_KERNELS
#define LINKED_KERNELS UINT64_MAX
#endif

#define LIBRARY_KERNEL(ID, name) extern const LibraryKernel PER_ISA(name);
#include "kernels/library/list.h"

static const LibraryKernel *const kernels[] = {
#define LIBRARY_KERNEL(ID, name) [ID] = (LINKED_KERNELS) >> (ID)&1 ? &PER_ISA(name) : NULL,
#include "kernels/library/list.h"
};

INGOT_API const KernelLibrary ingot_kernel_library = {INGOT_ABI_VERSION, LIBRARY_KERNEL_COUNT,
                                                      kernels};
