/* What the generated files of a standalone library give to linked.c. */
#pragma once

#include "kernels/builtin.h"

INGOT_API ingot_error *ingot_load(ingot_model **out_model);

/* NULL without generated code. */
extern const ingot_generated_table *const linked_code;

typedef struct {
    KernelId id;
    Builtin kernel;
} LinkedKernel;

/* Ends with an empty entry. */
extern LinkedKernel linked_kernels[];

/* Follows the source of a family's table. The C compiler reads the one entry at compile time, so
 * nothing refers to the table, and the linker drops the family's other kernels. gcc does that only
 * field by field. */
#define LINK_KERNEL(slot, family, id)                                                              \
    __attribute__((constructor(101))) static void link_kernel_##slot(void) {                       \
        const Builtin *k = &(family).kernels[(id) % FIRST_KERNEL_OF(1)];                           \
        linked_kernels[slot] =                                                                     \
            (LinkedKernel){id, {k->name, k->tile, k->run, k->tiling_bytes, k->impure}};            \
    }
_Static_assert(sizeof(Builtin) == 5 * sizeof(void *), "LINK_KERNEL copies every field");
