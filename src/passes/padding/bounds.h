/* What a value can be at real tokens, or at padded ones. It is worked back to the mask by interval
 * arithmetic, so it does not matter how an exporter spells its masking. */
#pragma once

#include "base/map.h"
#include "passes/padding/tokens.h"

/* Tokens' data is taken to be no NaN: 0 times it is 0. */
typedef struct {
    double low, high;
} Bounds;

static inline bool bounds_are(Bounds bounds, double number) {
    return bounds.low == number && bounds.high == number;
}

Bounds bounds_sum(Bounds a, Bounds b);
Bounds bounds_select(Bounds condition, Bounds a, Bounds b);

/* Narrows the elements in question to those whose token is real, or padded. */
typedef struct {
    enum { ANY_TOKEN, REAL_TOKEN, PADDED_TOKEN } kind;
    Tokens tokens;
} Premise;

/* A score of attention has two tokens. */
typedef struct {
    Premise of[2];
} Premises;

typedef struct {
    const Module *module;
    const Value *mask;
    Map known; /* its arena holds what is worked out */
} Bounder;

Bounds bounds_of(Bounder *bounder, const Value *value, Premises premises);
