/* What the generated files of a standalone library give to linked.c. */
#pragma once

#include "kernels/builtin/builtin.h"

INGOT_API ingot_error *ingot_load(ingot_model **out_model);

/* NULL without generated code. */
extern const ingot_generated_table *const linked_code;
/* NULL if no step needs it. */
extern const KernelLibrary *const linked_library;

typedef struct {
    KernelId id;
    Builtin kernel;
} LinkedKernel;

/* Ends with an empty entry. */
extern LinkedKernel linked_kernels[];
