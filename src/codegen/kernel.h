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
    /* Each as layout_needed asks. A constant's view costs nothing unless a kernel reads it. */
    const View *inputs;
    /* Dense, though attention's axes may be in another order. Matmul, convolution and pooling have
     * none: their results go to an epilogue. */
    const View *outputs;
    struct Generator *generator;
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

/* A header of kernels/, such as "gemm/inlined.h". */
void kernel_include(Kernel *k, const char *header);
/* Adds a line to the body. Indentation follows the braces. */
void kernel_line(Kernel *k, const char *format, ...) PRINTF_LIKE(2);
/* Adds a function or table at file scope and returns its name. In `text`, "@" stands for that name.
 * Equal texts are defined once per translation unit. */
const char *kernel_define(Kernel *k, const char *text);

/* An int64 expression: a literal if the size is static. */
const char *kernel_size(Kernel *k, Dim size);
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

/* The name of the Epilogue (kernels/gemm/inlined.h) that takes the node's result. Its blocks
 * must start at a multiple of the lanes, and end at one or with the row. */
const char *kernel_epilogue(Kernel *k);
