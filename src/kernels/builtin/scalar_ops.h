/* The scalar operations: the one list behind the IR, the built-in kernels and generated code. */
#pragma once

#include "tensor/dtype.h"

enum {
    ON_FLOAT = 1 << 0,
    ON_INTEGER = 1 << 1,
    ON_BOOL = 1 << 2,
    ON_NUMBER = ON_FLOAT | ON_INTEGER,
    ON_BITS = ON_INTEGER | ON_BOOL,
    ON_ALL = ON_NUMBER | ON_BOOL,
};

/* X(ID, name, operands, types, gives_bool, cost in vector instructions).
 * Positions are stored in model files: append only.
 *
 * Integer arithmetic wraps. Integer division truncates, and dividing by 0 gives 0. REM has the
 * dividend's sign and MOD the divisor's. MIN and MAX propagate NaN. ROUND takes ties to even. A
 * shift by the type's width or more shifts every bit out. */
#define SCALAR_OPS(X)                                                                              \
    X(ADD, add, 2, ON_NUMBER, false, 1)                                                            \
    X(SUB, sub, 2, ON_NUMBER, false, 1)                                                            \
    X(MUL, mul, 2, ON_NUMBER, false, 1)                                                            \
    X(DIV, div, 2, ON_NUMBER, false, 10)                                                           \
    X(REM, rem, 2, ON_NUMBER, false, 40)                                                           \
    X(MOD, mod, 2, ON_NUMBER, false, 40)                                                           \
    X(POW, pow, 2, ON_NUMBER, false, 60)                                                           \
    X(MIN, min, 2, ON_ALL, false, 1)                                                               \
    X(MAX, max, 2, ON_ALL, false, 1)                                                               \
    X(NEG, neg, 1, ON_NUMBER, false, 1)                                                            \
    X(ABS, abs, 1, ON_NUMBER, false, 1)                                                            \
    X(FLOOR, floor, 1, ON_FLOAT, false, 2)                                                         \
    X(CEIL, ceil, 1, ON_FLOAT, false, 2)                                                           \
    X(ROUND, round, 1, ON_FLOAT, false, 2)                                                         \
    X(SQRT, sqrt, 1, ON_FLOAT, false, 12)                                                          \
    X(EXP, exp, 1, ON_FLOAT, false, 14)                                                            \
    X(EXPM1, expm1, 1, ON_FLOAT, false, 16)                                                        \
    X(LOG, log, 1, ON_FLOAT, false, 20)                                                            \
    X(LOG1P, log1p, 1, ON_FLOAT, false, 24)                                                        \
    X(TANH, tanh, 1, ON_FLOAT, false, 18)                                                          \
    X(ERF, erf, 1, ON_FLOAT, false, 20)                                                            \
    X(SIGMOID, sigmoid, 1, ON_FLOAT, false, 22)                                                    \
    X(SIN, sin, 1, ON_FLOAT, false, 30)                                                            \
    X(COS, cos, 1, ON_FLOAT, false, 30)                                                            \
    X(TAN, tan, 1, ON_FLOAT, false, 200)                                                           \
    X(ASIN, asin, 1, ON_FLOAT, false, 200)                                                         \
    X(ACOS, acos, 1, ON_FLOAT, false, 200)                                                         \
    X(ATAN, atan, 1, ON_FLOAT, false, 200)                                                         \
    X(SINH, sinh, 1, ON_FLOAT, false, 200)                                                         \
    X(COSH, cosh, 1, ON_FLOAT, false, 200)                                                         \
    X(ASINH, asinh, 1, ON_FLOAT, false, 200)                                                       \
    X(ACOSH, acosh, 1, ON_FLOAT, false, 200)                                                       \
    X(ATANH, atanh, 1, ON_FLOAT, false, 200)                                                       \
    X(EQUAL, equal, 2, ON_ALL, true, 1)                                                            \
    X(LESS, less, 2, ON_NUMBER, true, 1)                                                           \
    X(LESS_EQUAL, less_equal, 2, ON_NUMBER, true, 1)                                               \
    X(AND, and, 2, ON_BITS, false, 1)                                                              \
    X(OR, or, 2, ON_BITS, false, 1)                                                                \
    X(XOR, xor, 2, ON_BITS, false, 1)                                                              \
    X(NOT, not, 1, ON_BITS, false, 1)                                                              \
    X(SHIFT_LEFT, shift_left, 2, ON_INTEGER, false, 2)                                             \
    X(SHIFT_RIGHT, shift_right, 2, ON_INTEGER, false, 2)

typedef enum {
#define X(ID, name, operands, types, gives_bool, cost) S_##ID,
    SCALAR_OPS(X)
#undef X
        SCALAR_OP_COUNT
} ScalarOp;

typedef struct {
    const char *name;
    int operands;
    unsigned types;
    bool gives_bool;
    int cost;
} ScalarOpInfo;

extern const ScalarOpInfo scalar_ops[SCALAR_OP_COUNT];

bool scalar_op_accepts(ScalarOp op, DType dtype);
