/* The kernel library: the heavy kernels, built once for each instruction set when Ingot is built.
 * The compiler copies it into a model that needs it, so the model has its own reader for the
 * weights that were packed for it, and none of that needs a C compiler.
 *
 * A step describes its problem in a descriptor: a struct of int64 fields, which are the step's
 * first parameters. Descriptors, packed layouts and the numbers of kernels are private to one build
 * of Ingot. Only the three structs here are read by later releases, and never change. */
#pragma once

#include "base/common.h"
#include "ingot/plugin.h"

#include <string.h>

/* The argument block of BUILTIN_ARGS_FORMAT. */
typedef struct {
    const ingot_tiling *tiling;
    void *data[]; /* the inputs, then the outputs */
} BuiltinArgs;

/* Runs whenever shapes change, and fills in the rest of `tiling`. The caller has checked that every
 * operand lies within its buffer. Returns NULL, or what is wrong. */
typedef const char *TilingFunction(ingot_tiling *tiling);

typedef struct {
    TilingFunction *tile;
    ingot_kernel *run;
    uint64_t tiling_bytes; /* the zeroed room that `tile` needs at tiling_data */
} LibraryKernel;

/* The one symbol that the library exports. */
#define KERNEL_LIBRARY_SYMBOL "ingot_kernel_library"
typedef struct {
    uint32_t abi_version, kernel_count;
    const LibraryKernel *const *kernels;
} KernelLibrary;

typedef enum {
#define LIBRARY_KERNEL(ID, name) ID,
#include "kernels/library/list.h"
    LIBRARY_KERNEL_COUNT
} LibraryKernelId;

static inline const void *descriptor_of(const ingot_tiling *tiling) {
    return tiling->params;
}

/* Adds `count` items of `bytes` to `*total` bytes of scratch memory. Returns their offset, which
 * starts a cache line. */
static inline int64_t reserve_scratch(int64_t *total, int64_t count, int64_t bytes) {
    const int64_t offset = *total;
    *total = saturating_add(saturating_add(offset, saturating_mul(count, bytes)), 63) & -64;
    return offset;
}

/* What a geometry function tells the runtime; see ingot_tiling. */
typedef struct {
    int64_t items, cost, scratch_bytes;
} Workload;

static inline void set_workload(ingot_tiling *tiling, Workload workload) {
    tiling->block_dim = workload.items;
    tiling->cost = workload.cost;
    tiling->scratch_bytes = workload.scratch_bytes;
}

/* A parameter that is a float holds its bits. */
static inline int64_t float_to_param(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float float_from_param(int64_t param) {
    uint32_t bits = (uint32_t)param;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* States what a kernel relies on. Test builds check it. */
#ifdef CHECK_CONTRACTS
#include <assert.h>
#define CONTRACT(condition) assert(condition)
#else
#define CONTRACT(condition) ((void)sizeof(condition))
#endif
