/* Making a step that calls the kernel library; see kernels/library/library.h. */
#pragma once

#include "codegen/kernel.h"
#include "kernels/library/library.h"
#include "planner/task.h"

/* Its descriptor starts as zeros. `label` says what it computes, such as "conv 3x3 winograd". */
Launch *call_begin(const HeavyJob *job, LibraryKernelId kernel, size_t descriptor_bytes,
                   const char *label);

/* A field of the descriptor, as a Dim to assign. */
#define DESCRIBE(call, Descriptor, field) DESCRIBE_PART(call, 0, Descriptor, field)
/* The same for a field of the struct that lies `offset` bytes into the descriptor. */
#define DESCRIBE_PART(call, offset, Part, field)                                                   \
    ((call)->params.items[((offset) + offsetof(Part, field)) / sizeof(int64_t)])

/* For a part of the descriptor that is known while compiling, such as its Cpu. */
void call_describe_numbers(Launch *call, size_t offset, const void *fields, size_t bytes);
/* The descriptor as it stands, with likely values for the sizes that are open. */
const void *call_likely_descriptor(Arena *arena, const Launch *call);

/* For a descriptor that starts with the parameters of a built-in kernel. */
void call_describe_as(Launch *call, Dims params);

/* These add the kernel's operands, in its order. A view without storage is an absent input. */
void call_input(const HeavyJob *job, Launch *call, View view);
void call_output(const HeavyJob *job, Launch *call, View view);

/* What a kernel promises of the blocks that it delivers. */
typedef struct {
    bool aligned;    /* each starts at a multiple of the lanes, and ends at one or with the row */
    int64_t columns; /* if not 0, each is a row's full width, which is this */
} BlockPromise;

/* After the inputs, and instead of outputs: adds the task's epilogue, and describes it in the
 * EpilogueDescriptor that lies `offset` bytes into the descriptor. */
void call_epilogue(const HeavyJob *job, Launch *call, size_t offset, BlockPromise blocks);

/* Adds the step to the task. */
void call_end(const HeavyJob *job, const Launch *call);
