/* The vector IR: what lies between a nest and its C text.
 *
 * A program is a list of instructions, in which V_END closes a loop or a condition. An instruction
 * is also the value that it computes: a scalar, or a vector with the target's number of lanes,
 * whatever its type. Only a loop of nothing but bytes has `bytewise` vectors, which hold four times
 * as many, and are always whole and dense. lower.h decides what a program holds, and print_c.c only
 * spells it. */
#pragma once

#include "codegen/kernel.h"

/* Operands are listed in order. A `count` is the number of leading lanes in use: a load or a store
 * touches no memory for the others, and no other instruction lets them matter. */
typedef enum {
    /* What a kernel is given. */
    V_SIZE,    /* `size` */
    V_LITERAL, /* `bits` */
    V_TENSOR,  /* a pointer to `view` */
    V_WORDS,   /* (pointer): the same address, as one of wider elements */
    V_SCRATCH, /* (byte offset): a pointer into the thread's scratch */
    V_FIRST_ITEM,
    V_END_ITEM,
    V_BLOCK_VALUES, /* this and the next five are the fields of an epilogue's Block */
    V_BLOCK_STRIDE,
    V_BLOCK_ROW,
    V_BLOCK_ROWS,
    V_BLOCK_COLUMN,
    V_BLOCK_COLUMNS,

    /* Arithmetic on two positions, which cannot overflow. Only those from 0 on are divided. */
    V_PLUS,
    V_MINUS,
    V_TIMES,
    V_QUOTIENT,
    V_REMAINDER,
    V_LESSER,
    V_GREATER,

    /* Memory. A vector moves as bits, which V_FROM_BITS and V_TO_BITS turn into and from values,
     * unless it is dense. */
    V_ARRAY,             /* (length): a pointer to new memory on the stack */
    V_ELEMENT,           /* (pointer, position): a place to load from or store to */
    V_LOAD,              /* (element) */
    V_LOAD_MASKED,       /* (element, count) */
    V_LOAD_STRIDED,      /* (element, count, stride) */
    V_LOAD_INTERLEAVED,  /* (element, count, a small constant stride) */
    V_GATHER,            /* (element, count, a vector of distances from it) */
    V_GATHER_NEAR,       /* (element, count, distances, a limit below which all may be read) */
    V_TILE,              /* room for a vector of bits for each column of a square */
    V_LOAD_TILE,         /* (element, count, stride, columns): a tile */
    V_TILE_COLUMN,       /* (tile, column) */
    V_STORE,             /* (element, value) */
    V_STORE_MASKED,      /* (element, value, count) */
    V_STORE_STRIDED,     /* (element, bits, count, stride) */
    V_SET_COLUMN,        /* (tile, column, bits) */
    V_STORE_TILE,        /* (element, count, stride, columns, tile) */
    V_STORE_INTERLEAVED, /* likewise, for a few columns whose number is the stride */
    V_PREFETCH,          /* (pointer, position), which may lie past the end */
    V_FROM_BITS,
    V_TO_BITS,

    /* Values. A vector of bools is a mask, with all bits of a lane alike. */
    V_COPY,       /* (value): computes it here, once */
    V_SPLAT,      /* (scalar) */
    V_RAMP,       /* (first, step) */
    V_FIRST,      /* (count): the mask of the lanes in use */
    V_OPERATION,  /* `op` of its operands */
    V_EXP_TO_ONE, /* (a value that is not positive) */
    V_CONVERT,    /* (value), as a cast does */
    V_SELECT,     /* (condition, if true, if false); a mask is as wide as what it selects */
    V_CALL,       /* the expression of the custom `node`, on its operands */
    V_WRAP_INDEX, /* (index, limit, source, count): fails the kernel if it is out of range */

    /* Reductions. */
    V_ACCUMULATOR, /* (first value) */
    V_ASSIGN,      /* (accumulator, value) */
    V_SWAP_LANES,  /* (vector, distance): lane i is its lane i ^ distance */
    V_QUARTER,     /* (a bytewise vector, n): byte n of each four, as an ordinary vector */
    V_FOLD,        /* (vector): `op` over its float32 lanes */

    V_LOOP,    /* (first, end, step): the loop's variable */
    V_IF_LESS, /* (a, b) */
    V_RARELY_IF_LESS,
    V_ELSE,
    V_END,
    V_OPCODE_COUNT
} VectorOpcode;

enum { MAX_OPERANDS = 5, BYTES_PER_LANE = 4 };

typedef struct VectorOp {
    VectorOpcode opcode;
    DType dtype; /* of its value, or of the elements that it points to */
    bool vector;
    struct VectorOp *operands[MAX_OPERANDS]; /* NULL after the last */
    ScalarOp op;
    Dim size;
    uint64_t bits;
    View view;
    const Node *node;
    bool bytewise;
    int position; /* in its program */
} VectorOp;

typedef struct {
    Kernel *kernel;
    Arena *arena;
    int lanes;
    bool bytewise; /* of the instructions that are being added */
    LIST(VectorOp *) instructions;
} VectorProgram;

VectorProgram *vector_program(Kernel *k);
/* This changes the program's lanes. */
void set_bytewise(VectorProgram *p, bool bytewise);
VectorOp *emit_instruction(VectorProgram *p, VectorOp instruction);

#define EMIT_SCALAR(p, opcode, dtype, ...)                                                         \
    emit_instruction(p, (VectorOp){opcode, dtype, false, {__VA_ARGS__}})
#define EMIT_VECTOR(p, opcode, dtype, ...)                                                         \
    emit_instruction(p, (VectorOp){opcode, dtype, true, {__VA_ARGS__}})
/* For positions, and for instructions without a value. */
#define EMIT(p, opcode, ...) EMIT_SCALAR(p, opcode, INGOT_INT64, __VA_ARGS__)

void emit_end(VectorProgram *p);
VectorOp *emit_size(VectorProgram *p, Dim size);
VectorOp *emit_number(VectorProgram *p, int64_t number);
/* The nearest value of the type, or the end of its range. */
VectorOp *emit_literal(VectorProgram *p, DType dtype, double value);
/* One of V_PLUS to V_GREATER, folded where an operand is known. */
VectorOp *emit_arithmetic(VectorProgram *p, VectorOpcode opcode, VectorOp *a, VectorOp *b);
/* sum + a * b */
VectorOp *emit_term(VectorProgram *p, VectorOp *sum, VectorOp *a, VectorOp *b);
/* Splats a scalar. */
VectorOp *as_vector(VectorProgram *p, VectorOp *value);

static inline bool is_known(const VectorOp *position) {
    return position->opcode == V_SIZE && dim_is_static(position->size);
}

static inline bool is_number(const VectorOp *position, int64_t number) {
    return position->opcode == V_SIZE && dim_is(position->size, number);
}

/* A vector of these takes two registers. */
static inline bool is_wide(DType dtype) {
    return dtype_size(dtype) == 8;
}

/* c_forms.c: what can be done to all lanes at once. All else has a vector form for every type. */
bool has_vector_operation(ScalarOp op, DType dtype);
bool has_vector_conversion(DType from, DType to);

/* print_c.c: adds the program to its kernel's text. */
void print_program(const VectorProgram *p);
