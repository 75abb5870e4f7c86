/* Built-in kernels. They fold constants, run whatever is not generated, and are the oracle for
 * generated code. */
#pragma once

#include "base/arena.h"
#include "kernels/library/library.h"
#include "tensor/dtype.h"

/* Model files name a kernel by family and position, and rely on its operands and parameters
 * keeping their meaning. Families and kernels are append only. */
typedef enum {
    FAMILY_CORE,      /* kernels/builtin/core.h */
    FAMILY_LINEAR,    /* kernels/builtin/linear.h */
    FAMILY_SEQUENCE,  /* kernels/builtin/sequence.h */
    FAMILY_IRREGULAR, /* kernels/builtin/irregular.h */
    FAMILY_ML,        /* kernels/builtin/ml.h */
    FAMILY_TEXT,      /* kernels/builtin/text.h */
    FAMILY_COUNT,
} KernelFamily;

typedef uint32_t KernelId;
#define NO_KERNEL UINT32_MAX
#define FIRST_KERNEL_OF(family) ((family) << 8)

/* In a family's table: `KERNEL_AT(K_CONV) = {...}`. */
#define KERNEL_AT(id) [(id) % FIRST_KERNEL_OF(1)]

/* Its `tile` checks all that it relies on, since a damaged file may say anything. */
typedef struct {
    const char *name;
    TilingFunction *tile;
    ingot_kernel *run;
    size_t tiling_bytes; /* the room that `tile` needs at tiling_data */
    bool impure;         /* gives other results on each run, so is never folded or shared */
} Builtin;

typedef struct {
    const Builtin *kernels;
    size_t count;
} BuiltinFamily;

/* Publishes an array of Builtin. A standalone library, which takes only the kernels that its model
 * uses, has a definition of its own in standalone/overrides.h. */
#ifndef DEFINE_FAMILY
#define DEFINE_FAMILY(name, number, table) const BuiltinFamily name = {table, COUNT(table)}
#endif

/* NULL for an id that this release does not know. */
const Builtin *builtin_find(KernelId id);

/* Tiles and runs a kernel on the calling thread. `tiling` has its operands and parameters, and
 * `data` their addresses. Raises what the kernel reports. */
void builtin_run_once(Arena *temporary, KernelId id, ingot_tiling *tiling, void *const *data,
                      const ingot_services *services);
