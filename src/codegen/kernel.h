/* Writing one generated kernel.
 *
 * A kernel's body is C text in which `args` (its argument block) and `work` (ingot_work *) are in
 * scope. The functions here hand out C expressions for what the step supplies, and record the
 * operands and parameters behind them. Kernels whose text is equal are compiled once. No name from
 * the model may reach the text. */
#pragma once

#include "planner/schedule.h"
#include "target/target.h"

typedef struct Kernel Kernel;

/* A heavy node to generate code for. */
typedef struct {
    Arena *arena;
    const Module *module;
    const Target *target;
    const Node *node;
    /* Each as layout_to_give asks. A constant's view costs nothing unless a kernel reads it. */
    const View *inputs;
    /* Dense, though attention's axes may be in another order. Matmul, convolution and pooling have
     * none: their results go to kernel_epilogue. */
    const View *outputs;
    struct Generator *generator;
    bool has_cc; /* if not, the emitter must print no C */
} HeavyJob;

/* `label` says what it computes, such as "conv 3x3 winograd". */
Kernel *kernel_begin(const HeavyJob *job, const char *label);

typedef struct {
    Dim items;         /* work items; the step is skipped when there are none */
    Dim scratch_bytes; /* per thread */
    Dim cost;          /* see ingot_tiling */
    Dim flops;
    const char *slow_path; /* why it is slower than it could be, or NULL */
} KernelWork;
void kernel_end(Kernel *k, KernelWork work);

/* A header of kernels/, such as "gemm/gemm.h". */
void kernel_include(Kernel *k, const char *header);
/* Adds a line to the body. Indentation follows the braces. */
void kernel_line(Kernel *k, const char *format, ...) PRINTF_LIKE(2);
/* Adds a function or table at file scope and returns its name. In `text`, "@" stands for that name.
 * Equal texts are defined once per translation unit. */
const char *kernel_define(Kernel *k, const char *text);

/* An int64 expression: a literal if the size is static. */
const char *kernel_size(Kernel *k, Dim size);
/* An exact float literal, for infinities and NaN too. */
const char *kernel_float(Kernel *k, float value);
/* A typed pointer to the view's first element. */
const char *kernel_read(Kernel *k, View view);
const char *kernel_write(Kernel *k, View view);

/* A `const void *` to constant data, aligned to 64 bytes. `pack` fills the zeroed bytes while the
 * file is written; it gets weights through ir_evaluate. Packings of one `source` with equal `key`
 * are stored once. */
typedef struct {
    const Value *source;
    const char *key;
    size_t bytes;
    void (*pack)(const void *state, void *out, Arena *temporary);
    const void *state;
} Packing;
View packed_view(struct Generator *g, Packing packing);
const char *kernel_packed(Kernel *k, Packing packing);

/* The name of the Epilogue (kernels/epilogue/epilogue.h) that takes the node's result. */
const char *kernel_epilogue(Kernel *k);

/* Optional, before kernel_epilogue: every block starts at a multiple of the vector width, and ends
 * at one or with the row. If `columns` is not 0, every block is a row's full width, which is that.
 */
void kernel_align_blocks(Kernel *k, int64_t columns);
/* Optional, before kernel_epilogue: compiles the epilogue into the kernel, which promises to pass
 * it single vectors through finish_vector. False, and no promise, unless the epilogue is short and
 * works on whole vectors in order. With `repeats`, it must also bear getting an element twice. */
bool kernel_inline_epilogue(Kernel *k, bool repeats);
/* Pointers to the float32 tensors of the result's size that the epilogue reads or writes. */
Strings kernel_epilogue_streams(Kernel *k);

/* Adds to the estimate of the milliseconds that the kernel takes to compile, where its text and
 * what it shares with other kernels do not tell. */
void kernel_weigh(Kernel *k, int64_t milliseconds);
