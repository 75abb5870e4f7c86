/* What the emitters of matmuls and convolutions share. */
#pragma once

#include "codegen/library_call.h"
#include "kernels/conv/window.h"

/* Begins a step with a label such as "conv 3x3". Each descriptor has its Cpu at `cpu_offset`. */
Launch *begin_product(const HeavyJob *job, LibraryKernelId kernel, size_t descriptor_bytes,
                      size_t cpu_offset);
#define BEGIN_PRODUCT(job, kernel, Descriptor)                                                     \
    begin_product(job, kernel, sizeof(Descriptor), offsetof(Descriptor, cpu))

/* Adds words to the label, unless they are NULL. */
void extend_label(const HeavyJob *job, Launch *call, const char *words);

/* Fills in the ConvWindow that lies `offset` bytes into the descriptor. */
void describe_window(const HeavyJob *job, Launch *call, size_t offset);

/* An input of the node, which may be absent. */
const Value *product_input(const Node *node, int input);
View product_view(const HeavyJob *job, int input);

/* The descriptors' shortcuts for those that the node takes. */
Dim gemm_shortcuts(const Node *node);

void emit_gemm(const HeavyJob *job);
void emit_depthwise(const HeavyJob *job);
void emit_winograd(const HeavyJob *job);
