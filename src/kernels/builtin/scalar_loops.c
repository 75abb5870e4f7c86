/* The core kernels' loops for the types and operations that block.h has no vector loop for. */
#include "kernels/builtin/core_step.h"
#include "kernels/simd/scalar.h"

#include <string.h>

/* With its sides exchanged, if the columns are too few to pay for a loop. */
static inline Pass oriented(const Pass *p) {
    if (p->columns >= 4 || p->rows <= p->columns)
        return *p;
    return (Pass){.operands = {grid_turned(p->result), grid_turned(p->a), grid_turned(p->b),
                               grid_turned(p->c)},
                  .rows = p->columns,
                  .columns = p->rows};
}

/* Within the loop, ELEMENT(i) is the address of operand i's element. */
#define EACH_ELEMENT(pass)                                                                         \
    const Pass p = oriented(pass);                                                                 \
    for (int64_t row = 0; row < p.rows; row++)                                                     \
        for (int64_t column = 0; column < p.columns; column++)
#define ELEMENT(operand) grid_at(p.operands[operand], row, column)

#define CALL_1(function, x) function(x[0])
#define CALL_2(function, x) function(x[0], x[1])
#define DEFINE_LOOP(ID, name, operands, T, DTYPE)                                                  \
    static void name##_##T##_loop(const Pass *pass) {                                              \
        EACH_ELEMENT(pass) {                                                                       \
            T x[2];                                                                                \
            memcpy(&x[0], ELEMENT(1), sizeof(T));                                                  \
            memcpy(&x[1], ELEMENT(operands), sizeof(T));                                           \
            __auto_type y = CALL_##operands(name##_##T, x);                                        \
            memcpy(ELEMENT(0), &y, sizeof y);                                                      \
        }                                                                                          \
    }

/* clang-format off */
#define FOR_ON_FLOAT(F, ...) F(__VA_ARGS__, f32, INGOT_FLOAT) F(__VA_ARGS__, f64, INGOT_DOUBLE)
#define FOR_ON_BOOL(F, ...) F(__VA_ARGS__, b8, INGOT_BOOL)
#define FOR_ON_INTEGER(F, ...)                                                                     \
    F(__VA_ARGS__, i8, INGOT_INT8)   F(__VA_ARGS__, u8, INGOT_UINT8)                               \
    F(__VA_ARGS__, i16, INGOT_INT16) F(__VA_ARGS__, u16, INGOT_UINT16)                             \
    F(__VA_ARGS__, i32, INGOT_INT32) F(__VA_ARGS__, u32, INGOT_UINT32)                             \
    F(__VA_ARGS__, i64, INGOT_INT64) F(__VA_ARGS__, u64, INGOT_UINT64)
#define FOR_ON_NUMBER(...) FOR_ON_FLOAT(__VA_ARGS__) FOR_ON_INTEGER(__VA_ARGS__)
#define FOR_ON_BITS(...) FOR_ON_INTEGER(__VA_ARGS__) FOR_ON_BOOL(__VA_ARGS__)
#define FOR_ON_ALL(...) FOR_ON_NUMBER(__VA_ARGS__) FOR_ON_BOOL(__VA_ARGS__)

#define X(ID, name, operands, types, gives_bool, cost) FOR_##types(DEFINE_LOOP, ID, name, operands)
SCALAR_OPS(X)
#undef X

static BlockLoop *const scalar_loops[SCALAR_OP_COUNT][INGOT_BOOL + 1] = {
#define ENTRY(ID, name, T, DTYPE) [S_##ID][DTYPE] = name##_##T##_loop,
#define X(ID, name, operands, types, gives_bool, cost) FOR_##types(ENTRY, ID, name)
    SCALAR_OPS(X)
#undef X
};
/* clang-format on */

BlockLoop *scalar_loop(ScalarOp op, DType dtype) {
    return scalar_loops[op][dtype];
}

#define DEFINE_SELECT(width)                                                                       \
    void select_##width(const Pass *pass) {                                                        \
        EACH_ELEMENT(pass) {                                                                       \
            memmove(ELEMENT(0), *ELEMENT(1) ? ELEMENT(2) : ELEMENT(3), width);                     \
        }                                                                                          \
    }
DEFINE_SELECT(8)
DEFINE_SELECT(16)
