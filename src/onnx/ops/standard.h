/* Lowers another domain's operator as the standard ones that it is made of. */
#pragma once

#include "onnx/ops/formulas.h"

typedef struct {
    const char *op;
    Value *const *inputs; /* NULL for an absent one */
    int input_count;
    const OnnxAttr *attrs; /* ends with {0}; may be NULL */
    bool inherit;          /* the node's own attributes apply too, where `attrs` has none */
    int opset;             /* 0 for 23 */
    const char *domain;    /* NULL for the default one */
    int outputs;           /* how many count as wanted, where the operator asks; 0 for 1 */
} Standard;

#define ATTRS(...) ((const OnnxAttr[]){__VA_ARGS__, {0}})
#define INT_ATTR(key, value)                                                                       \
    { .name = (key), .kind = ATTR_INT, .integer = (value) }
#define FLOAT_ATTR(key, value)                                                                     \
    { .name = (key), .kind = ATTR_FLOAT, .number = (value) }

/* As many outputs as the operator can have. */
Value **standard_outputs(const Lowering *l, Standard standard);

static inline Value *standard(const Lowering *l, Standard standard) {
    return standard_outputs(l, standard)[0];
}

/* The lowering of an operator that the standard has under the same name. The entry's `variant` is
 * the standard's opset, as in Standard. */
Value *lower_namesake(Lowering *l);

/* An input that must be present although an earlier one need not be. */
Value *required_input(const Lowering *l, int input, const char *what);
/* Refuses the inputs from `first` on. `what` names them. */
void refuse_inputs(const Lowering *l, int first, const char *what);
/* Refuses an integer attribute that is not 0. */
void refuse_attr(const Lowering *l, const char *name);
/* Adds an optional vector along the last axis. */
Value *with_bias(const Lowering *l, Value *x, Value *bias);
/* Integer sums of products, times the scales of their left and right operands. */
Value *scale_sums(const Lowering *l, Value *sums, Value *left_scale, Value *right_scale);
