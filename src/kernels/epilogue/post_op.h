/* Post-ops: an epilogue as a short list of steps, each of which changes every sum in place. They
 * cover what follows most layers, and kernels apply them to a tile while it is in registers. */
#pragma once

#include <stdint.h>

/* In the comments, x is the sum, y the operand, and a, b, c and d the numbers. */
typedef enum {
    /* The operand is one number, or one for each column. */
    POST_ADD,
    POST_MUL,
    POST_DIV,
    POST_MAX,
    POST_MIN,
    POST_LEAKY, /* x < 0 ? x * y : x */

    /* The operand has an element for each sum. */
    POST_ADD_TENSOR,
    POST_MUL_TENSOR,
    POST_STORE, /* the last step; of floats or int32 */

    POST_GATE, /* x * min(max(x * a + b, c), d), as in hard swish */

    /* For quantised layers. Bytes are signed if d is not 0. */
    POST_ADD_INTEGER, /* to int32 sums, as POST_ADD */
    POST_TO_FLOAT,
    POST_ADD_BYTES,   /* x + (y - a) * b */
    POST_STORE_BYTES, /* the last step: round(x) + a, saturated */
} PostOpKind;

/* Sets of kinds. */
enum {
    FLOAT_POST_OPS = (1 << POST_ADD_INTEGER) - 1,
    INTEGER_POST_OPS = (2 << POST_STORE_BYTES) - 1 - (1 << POST_GATE) - (1 << POST_LEAKY) -
                       (1 << POST_DIV) - (1 << POST_MUL_TENSOR),
    ALL_POST_OPS = (2 << POST_STORE_BYTES) - 1,
};

/* A step's parameters hold these, one after another. */
typedef struct {
    int64_t kind;
    int64_t tensor;                    /* the operand's place, or NO_TENSOR if it is numbers[0] */
    int64_t row_stride, column_stride; /* the latter is 0 or 1 */
    int64_t numbers[4];                /* each holds the bits of a float or an int32 */
} PostOp;

enum { NO_TENSOR = -1 };
