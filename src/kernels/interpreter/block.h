/* The vector loops over one block, which the interpreter and the built-in kernels share. */
#pragma once

#include "kernels/builtin/scalar_ops.h"
#include "kernels/interpreter/program.h"

/* Elements need not be aligned. An operation with fewer than three inputs has the last repeated. */
typedef struct {
    union {
        struct {
            Grid result, a, b, c;
        };
        Grid operands[4];
    };
    int64_t rows, columns;
} Pass;

typedef void BlockLoop(const Pass *pass);

typedef struct {
    BlockLoop *run;
    uint8_t size; /* of an element of the result */
    bool folds_rows, folds_columns;
} Operation;

typedef Operation Operations[OPCODE_COUNT];
DECLARE_PER_ISA(const Operations, operations);

/* The operation that computes `op` on operands of this type, or else I_LITERAL. */
Opcode opcode_for(ScalarOp op, DType dtype);

/* Copies between any strides. The sizes are equal, or else one is 4 and the other 1 or 2. */
typedef void BlockMove(Grid to, int64_t to_size, Grid from, int64_t from_size, int64_t rows,
                       int64_t columns);
DECLARE_PER_ISA(BlockMove, move_block);

static inline char *grid_at(Grid grid, int64_t row, int64_t column) {
    return grid.data + row * grid.row + column * grid.column;
}

/* With rows and columns exchanged. */
static inline Grid grid_turned(Grid grid) {
    return (Grid){grid.data, grid.column, grid.row};
}

static inline bool is_one_row(Grid grid, int64_t columns) {
    return grid.row == grid.column * columns;
}

/* Makes one long row of an elementwise pass, if all its operands allow. */
static inline void join_rows(Pass *p) {
    if (is_one_row(p->result, p->columns) && is_one_row(p->a, p->columns) &&
        is_one_row(p->b, p->columns) && is_one_row(p->c, p->columns))
        p->columns *= p->rows, p->rows = 1;
}

#define AT(Type, address) (*(Type *)(address))
