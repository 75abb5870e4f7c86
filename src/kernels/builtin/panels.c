#include "kernels/builtin/panels.h"

#include "kernels/simd/scalar.h"

#include <string.h>

/* Within the loop, AT(i) is the address of operand i's element. */
#define EACH_ELEMENT(panel)                                                                        \
    const Panel p = panel_oriented(panel);                                                         \
    for (int64_t row = 0; row < p.rows.length; row++)                                              \
        for (int64_t column = 0; column < p.columns.length; column++)
#define AT(operand) panel_at(&p, operand, row, column)

#define CALL_1(function, x) function(x[0])
#define CALL_2(function, x) function(x[0], x[1])
#define DEFINE_LOOP(ID, name, operands, T, DTYPE)                                                  \
    static void name##_##T##_panel(const Panel *panel) {                                           \
        EACH_ELEMENT(panel) {                                                                      \
            T x[2];                                                                                \
            memcpy(&x[0], AT(1), sizeof(T));                                                       \
            memcpy(&x[1], AT(operands), sizeof(T));                                                \
            __auto_type y = CALL_##operands(name##_##T, x);                                        \
            memcpy(AT(0), &y, sizeof y);                                                           \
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

static PanelFunction *const scalar_panels[SCALAR_OP_COUNT][INGOT_BOOL + 1] = {
#define ENTRY(ID, name, T, DTYPE) [S_##ID][DTYPE] = name##_##T##_panel,
#define X(ID, name, operands, types, gives_bool, cost) FOR_##types(ENTRY, ID, name)
    SCALAR_OPS(X)
#undef X
};
/* clang-format on */

PanelFunction *scalar_panel(ScalarOp op, DType dtype) {
    return scalar_op_accepts(op, dtype) ? scalar_panels[op][dtype] : NULL;
}

enum { WORTH_A_CALL_BYTES = 32, WIDEST_ELEMENT = 16 };

static bool copy_whole_rows(const Panel *panel, int64_t width) {
    int64_t bytes = panel->columns.length * width;
    if (panel->columns.step[0] != width || panel->columns.step[1] != width ||
        bytes < WORTH_A_CALL_BYTES)
        return false;
    for (int64_t row = 0; row < panel->rows.length; row++)
        memmove(panel_row(panel, 0, row), panel_row(panel, 1, row), (size_t)bytes);
    return true;
}

#define DEFINE_MOVES(width)                                                                        \
    static void copy_##width(const Panel *panel) {                                                 \
        if (copy_whole_rows(panel, width))                                                         \
            return;                                                                                \
        EACH_ELEMENT(panel) {                                                                      \
            memmove(AT(0), AT(1), width);                                                          \
        }                                                                                          \
    }                                                                                              \
    static void select_##width(const Panel *panel) {                                               \
        EACH_ELEMENT(panel) {                                                                      \
            memmove(AT(0), *AT(1) ? AT(2) : AT(3), width);                                         \
        }                                                                                          \
    }

DEFINE_MOVES(1)
DEFINE_MOVES(2)
DEFINE_MOVES(4)
DEFINE_MOVES(8)
DEFINE_MOVES(16)

static const struct {
    PanelFunction *copy, *select;
} moves[WIDEST_ELEMENT + 1] = {
    [1] = {copy_1, select_1}, [2] = {copy_2, select_2},    [4] = {copy_4, select_4},
    [8] = {copy_8, select_8}, [16] = {copy_16, select_16},
};

PanelFunction *copy_panel(int element_bytes) {
    return moves[element_bytes].copy;
}

PanelFunction *select_panel(int element_bytes) {
    return moves[element_bytes].select;
}
