/* What the classifiers and regressors of ai.onnx.ml share. */
#pragma once

#include "onnx/lower.h"

/* In the order of TreeEnsemble's attribute. */
typedef enum {
    POST_NONE,
    POST_SOFTMAX,
    POST_LOGISTIC,
    POST_SOFTMAX_ZERO,
    POST_PROBIT,
    POST_COUNT
} PostTransform;

/* The first input as [rows, features], of float32 unless it is float64. */
Value *feature_rows(const Lowering *l);
PostTransform attr_post_transform(const Lowering *l);
Value *post_transform(Builder *b, PostTransform transform, Value *scores);
/* Turns the second class's score [rows, 1] into the scores of both, which sum to `total`. */
Value *both_classes(Builder *b, Value *score, double total);
/* The label of each row's largest score. */
Value *best_label(Builder *b, Value *scores, Value *labels);
