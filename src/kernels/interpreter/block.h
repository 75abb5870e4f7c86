/* The interpreter's loops over one block. */
#pragma once

#include "kernels/interpreter/program.h"
#include "kernels/simd/loops.h"
#include "kernels/simd/scalar.h"
#include "kernels/simd/vector_bits.h"
#include "kernels/simd/vector_math.h"

typedef struct {
    Grid result, a, b, c;
    i64 rows, columns;
} Pass;

typedef struct {
    void (*run)(const Pass *pass);
    u8 size; /* of an element of the result */
    bool folds_rows, folds_columns;
} Operation;

extern const Operation PER_ISA(operations)[OPCODE_COUNT];

/* Copies between any strides. One of the sizes is 4 unless both are 8. */
void PER_ISA(move_block)(Grid to, i64 to_size, Grid from, i64 from_size, i64 rows, i64 columns);

#define AT(Type, address) (*(Type *)(address))
