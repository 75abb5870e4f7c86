/* Gets the kernel library (kernels/library/library.h) that a model is to carry. */
#pragma once

#include "codegen/generate.h"
#include "compiler/compilation.h"

/* What a plan may call, as the bits of kernels/library/linked.h. */
typedef struct {
    uint64_t kernels, microkernels;
} LibraryUse;
LibraryUse library_use(const Plan *plan);

/* The library that was built with Ingot, if there is one for the target. For any other target it is
 * built from source, once for all models, and fails as build_library does. */
MUST_CHECK Status kernel_library_for(Compilation *compilation, const Target *target,
                                     Bytes *out_library);

/* From the build. The libraries' paths are the names of their targets. */
extern const EmbeddedHeader embedded_libraries[], embedded_library_sources[];

/* Whether the target's library was built with Ingot, and so takes no C compiler. */
bool has_built_library(const Target *target);
