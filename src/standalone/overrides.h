/* The seam between the runtime and a standalone library. The C compiler reads this ahead of each of
 * the runtime's source files, which are otherwise built as they are, wherever they lie. */
#pragma once

/* linked.c defines these again, and its definitions win. */
#pragma weak held_release
#pragma weak model_check_file
#pragma weak model_check_weights
#pragma weak library_open
#pragma weak library_close
#pragma weak library_symbol
#pragma weak builtin_find

/* A family copies the kernels that the model uses into linked_kernels. The C compiler reads those
 * entries at compile time, so nothing refers to the table, and the linker drops the other kernels.
 * gcc does that only field by field. USED_KERNELS, from the command line, is `X(slot, id, ...)` for
 * each kernel. */
#define DEFINE_FAMILY(name, number, table)                                                         \
    __attribute__((constructor(101))) static void link_##name(void) {                              \
        USED_KERNELS(LINK_KERNEL, number, table)                                                   \
    }                                                                                              \
    _Static_assert(sizeof(Builtin) == 5 * sizeof(void *), "LINK_KERNEL copies every field")

#define LINK_KERNEL(slot, id, number, table)                                                       \
    if ((id) / FIRST_KERNEL_OF(1) == (number)) {                                                   \
        const Builtin *k = &(table)[(id) % FIRST_KERNEL_OF(1) % COUNT(table)];                     \
        linked_kernels[slot] =                                                                     \
            (LinkedKernel){id, {k->name, k->tile, k->run, k->tiling_bytes, k->impure}};            \
    }

#include "standalone/linked.h"
