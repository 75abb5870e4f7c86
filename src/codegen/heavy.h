/* The emitters of the heavy primitives. Each takes any float32 node of its primitive. */
#pragma once

#include "codegen/kernel.h"

void emit_matmul(const HeavyJob *job);
void emit_conv(const HeavyJob *job);
void emit_pool(const HeavyJob *job);
void emit_attention(const HeavyJob *job);
void emit_recurrent(const HeavyJob *job);

/* False, having written nothing, unless the weights can stay narrower than float32. */
bool emit_compact_product(const HeavyJob *job);
/* For a matmul or convolution that is marked as ir/bytes.h says. */
void emit_byte_product(const HeavyJob *job);
