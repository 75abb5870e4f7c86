/* The first half of the attention pass: from the product of queries and keys up to the softmax. */
#pragma once

#include "passes/rewrite.h"

/* Scores as the operands of a P_ATTENTION, in the new graph, with one batch shape and no values. */
typedef struct {
    Value *inputs[ATTENTION_INPUTS];
    Attention attention;
    const Origin *origin; /* of the product */
} Scores;

/* False unless the old value `x` is such scores, and has one use, as has all that leads to it. */
bool read_scores(Rewriter *r, const Value *x, Scores *out);
/* False if the new shape would mix the rows of different matrices. */
bool reshape_scores(Builder *b, Scores *scores, Shape shape);

/* Whether `x` reduces the last axis of `source` by `op`, and has one use. */
bool reduces_rows(const Rewriter *r, const Value *x, ScalarOp op, const Value *source);
/* For s - max(s), where s has no other use, gives s. Otherwise NULL. */
const Value *before_centring(const Rewriter *r, const Value *x);
/* Whether `x` is a reshape that leaves the last axis as it is, or the last two. */
bool keeps_rows(const Value *x);
bool keeps_matrices(const Value *x);

/* The same matrices under other batch axes. */
Value *with_batch(Builder *b, Value *x, Shape batch);
Value *transposed_matrices(Builder *b, Value *x);
