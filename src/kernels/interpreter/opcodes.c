#include "kernels/interpreter/block.h"

/* What a type is computed as. Half types are only moved and cast. */
typedef enum { AS_FLOAT, AS_INT, AS_LONG, LANE_TYPES } LaneType;

/* No operation is I_LITERAL, so that marks those that the interpreter lacks. */
static const Opcode opcodes[SCALAR_OP_COUNT][LANE_TYPES] = {
    [S_ADD] = {I_ADD, I_INT_ADD, I_LONG_ADD},
    [S_SUB] = {I_SUB, I_INT_SUB, I_LONG_SUB},
    [S_MUL] = {I_MUL, I_INT_MUL, I_LONG_MUL},
    [S_DIV] = {I_DIV, [AS_LONG] = I_LONG_DIV},
    [S_MIN] = {I_MIN, I_INT_MIN, I_LONG_MIN},
    [S_MAX] = {I_MAX, I_INT_MAX, I_LONG_MAX},
    [S_EQUAL] = {I_EQUAL, I_INT_EQUAL, I_LONG_EQUAL},
    [S_LESS] = {I_LESS, I_INT_LESS, I_LONG_LESS},
    [S_LESS_EQUAL] = {I_LESS_EQUAL, I_INT_LESS_EQUAL, I_LONG_LESS_EQUAL},
    [S_AND] = {[AS_INT] = I_AND},
    [S_OR] = {[AS_INT] = I_OR},
    [S_XOR] = {[AS_INT] = I_XOR},
    [S_NOT] = {[AS_INT] = I_XOR},
    [S_POW] = {I_POW},
    [S_NEG] = {I_NEG},
    [S_ABS] = {I_ABS},
    [S_FLOOR] = {I_FLOOR},
    [S_CEIL] = {I_CEIL},
    [S_ROUND] = {I_ROUND},
    [S_SQRT] = {I_SQRT},
    [S_EXP] = {I_EXP},
    [S_EXPM1] = {I_EXPM1},
    [S_LOG] = {I_LOG},
    [S_LOG1P] = {I_LOG1P},
    [S_TANH] = {I_TANH},
    [S_ERF] = {I_ERF},
    [S_SIGMOID] = {I_SIGMOID},
    [S_SIN] = {I_SIN},
    [S_COS] = {I_COS},
};

Opcode opcode_for(ScalarOp op, DType dtype) {
    return opcodes[op][dtype == INGOT_FLOAT ? AS_FLOAT : dtype == INGOT_INT64 ? AS_LONG : AS_INT];
}
