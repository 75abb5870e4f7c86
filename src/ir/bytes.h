/* Products of 8-bit integers.
 *
 * Such a product is an ordinary int32 P_MATMUL or P_CONV with Node.on_bytes set. Its left operand
 * is `cast(x) - zero_point`, where x has 8 bits and the zero point is one number in x's range. Its
 * weights are constant, and those of a column lie within 255 of each other. Built-in kernels ignore
 * the mark; generated ones read x itself. */
#pragma once

#include "ir/builder.h"

/* `cast(bytes) - zero_point`, in int32 or float32. */
typedef struct {
    Value *bytes;
    Value *zero_point; /* broadcast to their shape; NULL for 0 */
} Centred;

/* Whether `x` is written so, whatever its zero point is. */
bool as_centred(const Value *x, Centred *out);

/* A marked product that is otherwise like `product`. */
Value *ir_byte_product(Builder *b, const Node *product, Value *left, Value *weights);

/* What a generated kernel reads: a node's own inputs, or for a marked product these. */
enum { BYTES_INPUT, BYTES_WEIGHTS, BYTES_ZERO_POINT, BYTES_OPERANDS };
int generated_operand_count(const Node *node);
const Value *generated_operand(const Node *node, int operand);
