/* What the passes over quantised products share. */
#pragma once

#include "passes/rewrite.h"

/* `cast(bytes) - zero_point`, in int32 or float32. */
typedef struct {
    Value *bytes;
    Value *zero_point; /* broadcast to their shape; NULL for 0 */
} Centred;

/* Whether it is absent, or a single element before it is broadcast. */
bool is_one_number(Value *x);
/* Whether it is absent, or has one row before it is broadcast. */
bool varies_by_column_alone(Value *x);
/* Here a gather counts as a view, since it too only picks elements. */
Value *before_views(Value *x);
/* Views `x` as `viewed` views `source`. */
Value *view_alike(Builder *b, const Value *viewed, const Value *source, Value *x);
bool is_product_of(const Node *node, DType dtype);
/* Whether a product is in float32, and its weights are not dequantised integers. */
bool has_plain_operands(const Node *product);
/* Reads `viewed`, with `source` replaced by `x`, as centred bytes of the viewed shape. */
bool read_centred(Rewriter *r, const Value *viewed, const Value *source, Value *x, Centred *out);
Value *centred_as(Builder *b, Centred x, DType dtype);
bool has_constant_matrix(const Node *product, const Value *weights);
/* Whether its groups have so few channels that most lanes of the integer kernel would be idle. */
bool has_thin_groups(const Node *product);

/* Whether a node is a matmul or convolution that is worth running on weights of fewer bits. */
bool suits_weight_only(const Node *node);
/* Whether its weights are also widened from such. Passes leave those as they are. */
bool has_narrow_weights(const Node *node);
