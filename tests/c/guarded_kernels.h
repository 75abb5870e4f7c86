/* Runs a kernel of the library with its operands, and exactly the scratch memory that it asked for,
 * against guard pages. */
#pragma once

#include "kernels/library/library.h"
#include "kernels/simd/per_isa.h"
#include "tensor/dtype.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

/* A kernel's variants that this CPU runs, narrowest first; the others are NULL. */
enum { ISA_BASELINE, ISA_AVX2, ISA_AVX512, ISA_COUNT };
#if defined(__x86_64__)
#define RUNNABLE(name)                                                                             \
    {                                                                                              \
        &name##_baseline, cpu_features() & CPU_X86_V3 ? &name##_avx2 : NULL,                       \
            cpu_features() & CPU_X86_V4 ? &name##_avx512 : NULL                                    \
    }
#else
#define RUNNABLE(name)                                                                             \
    { &name##_baseline }
#endif

/* Seeded, from 0 to `limit` - 1. */
static inline int64_t draw(int64_t limit) {
    static uint64_t state;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (int64_t)(state >> 33) % limit;
}

enum { MOST_OPERANDS = 10, MOST_AXES = 6 };

typedef struct {
    DType dtype;
    int rank;
    int64_t shape[MOST_AXES];
    void *data; /* dense; NULL for an absent input */
} Dense;

static inline int64_t elements_of(const Dense *x) {
    int64_t count = 1;
    for (int axis = 0; axis < x->rank; axis++)
        count *= x->shape[axis];
    return count;
}

/* Gives it memory, which the caller frees. Floats are from -1 to 1, and all else is 0. */
static inline Dense drawn(Dense x) {
    x.data = calloc((size_t)elements_of(&x) + 1, (size_t)dtype_size(x.dtype));
    for (int64_t i = 0; x.dtype == INGOT_FLOAT && i < elements_of(&x); i++)
        ((float *)x.data)[i] = (float)draw(1 << 20) * 0x1p-19f - 1;
    return x;
}

typedef struct {
    const void *descriptor;
    size_t descriptor_bytes;
    int input_count, output_count;
    Dense operands[MOST_OPERANDS]; /* the inputs, then the outputs */
    const ingot_services *services;
} KernelCall;

static inline void free_operands(const KernelCall *call) {
    for (int i = 0; i < MOST_OPERANDS; i++)
        free(call->operands[i].data);
}

typedef struct {
    uint8_t *mapping, *data;
    size_t mapped, bytes, slack; /* the slack lies between the data and the page after it */
} Guarded;

/* Memory that starts right after a guard page, or else ends as near one as its alignment lets it.
 */
static inline Guarded guarded(size_t bytes, size_t alignment, bool at_end, uint8_t filler) {
    const size_t page = (size_t)sysconf(_SC_PAGESIZE), room = (bytes + page - 1) / page * page;
    uint8_t *mapping = mmap(NULL, room + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(mapping != MAP_FAILED);
    assert_true(!room || mprotect(mapping + page, room, PROT_READ | PROT_WRITE) == 0);
    memset(mapping + page, filler, room);
    size_t start = at_end ? (room - bytes) / alignment * alignment : 0;
    return (Guarded){mapping, mapping + page + start, room + 2 * page, bytes, room - start - bytes};
}

static inline void release_guarded(Guarded memory, uint8_t filler) {
    for (size_t i = 0; i < memory.slack; i++)
        if (memory.data[memory.bytes + i] != filler)
            fail_msg("byte %zu after the end was written", i);
    munmap(memory.mapping, memory.mapped);
}

/* The first run takes all items together, with memory full of NaN that ends at guard pages. The
 * second takes them apart, last first, with zeros that start at such pages, and must agree. */
static inline void run_guarded_once(const LibraryKernel *kernel, const KernelCall *call,
                                    bool first) {
    const int count = call->input_count + call->output_count;
    const uint8_t filler = first ? 0xFF : 0;
    ingot_tensor_desc descs[MOST_OPERANDS];
    int64_t strides[MOST_OPERANDS][MOST_AXES];
    Guarded memory[MOST_OPERANDS];
    BuiltinArgs *args = malloc(sizeof *args + MOST_OPERANDS * sizeof(void *));
    for (int i = 0; i < count; i++) {
        const Dense *x = &call->operands[i];
        descs[i] = (ingot_tensor_desc){x->data ? x->dtype : INGOT_UNDEFINED, x->rank, x->shape,
                                       strides[i]};
        for (int64_t axis = x->rank - 1, stride = 1; axis >= 0; stride *= x->shape[axis--])
            strides[i][axis] = stride;
        memory[i] = guarded(x->data ? (size_t)(elements_of(x) * dtype_size(x->dtype)) : 0, 1, first,
                            filler);
        args->data[i] = x->data ? memory[i].data : NULL;
        if (x->data && i < call->input_count)
            memcpy(memory[i].data, x->data, memory[i].bytes);
    }
    ingot_tiling tiling = {.inputs = descs,
                           .outputs = descs + call->input_count,
                           .input_count = call->input_count,
                           .output_count = call->output_count,
                           .params = call->descriptor,
                           .param_count = (int64_t)(call->descriptor_bytes / sizeof(int64_t)),
                           .tiling_data = calloc(1, kernel->tiling_bytes),
                           .block_dim = 1};
    args->tiling = &tiling;
    assert_null(kernel->tile(&tiling));
    Guarded scratch = guarded((size_t)tiling.scratch_bytes, 64, first, filler);
    for (int64_t end = tiling.block_dim, begin; end > 0; end = begin) {
        begin = first ? 0 : end - 1;
        ingot_work work = {begin, end, scratch.data, call->services,
                           .resumes = end < tiling.block_dim};
        assert_int_equal(kernel->run(args, &work), INGOT_KERNEL_OK);
    }
    for (int i = 0; i < count; i++) {
        if (first && i >= call->input_count)
            memcpy(call->operands[i].data, memory[i].data, memory[i].bytes);
        else if (memory[i].bytes)
            assert_true(memcmp(call->operands[i].data, memory[i].data, memory[i].bytes) == 0);
        release_guarded(memory[i], filler);
    }
    release_guarded(scratch, filler);
    free(tiling.tiling_data);
    free(args);
}

/* Fills the outputs. Their bits must not depend on what memory held, or on how items are shared. */
static inline void run_guarded(const LibraryKernel *kernel, const KernelCall *call) {
    run_guarded_once(kernel, call, true);
    run_guarded_once(kernel, call, false);
}
