/* The emitters of the heavy primitives. Each describes a step for a kernel of the library. */
#pragma once

#include "codegen/kernel.h"

/* For a matmul or convolution whose kernel has been chosen. */
void emit_product(const HeavyJob *job);

/* These take any float32 node of their primitive. */
void emit_pool(const HeavyJob *job);
void emit_attention(const HeavyJob *job);
void emit_recurrent(const HeavyJob *job);
