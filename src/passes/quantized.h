/* What the passes over quantised products share. */
#pragma once

#include "ir/bytes.h"
#include "passes/rewrite.h"

/* Whether it is absent, or a single element before it is broadcast. */
bool is_one_number(Value *x);
/* Here a gather counts as a view, since it too only picks elements. */
Value *before_views(Value *x);
/* Views `x` as `viewed` views `source`. */
Value *view_alike(Builder *b, const Value *viewed, const Value *source, Value *x);
bool is_product_of(const Node *node, DType dtype);
/* Reads `viewed`, with `source` replaced by `x`, as centred bytes of the viewed shape. */
bool read_centred(Rewriter *r, const Value *viewed, const Value *source, Value *x, Centred *out);
Value *centred_as(Builder *b, Centred x, DType dtype);
bool has_constant_matrix(const Node *product, const Value *weights);
Value *product_like(Builder *b, const Node *product, Value *x, Value *weights);
/* Whether its groups have so few channels that most lanes of the integer kernel would be idle. */
bool has_thin_groups(const Node *product);
