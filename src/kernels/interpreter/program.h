/* The programs of the vector interpreter, which runs the planner's loops without a C compiler.
 *
 * Two axes of a nest give the rows and columns of a block of a few thousand elements. Each
 * instruction is one vector loop over the whole block, so dispatch costs little, and what passes
 * between instructions stays in the first-level cache.
 *
 * A program is int64 words in a step's parameters, where sizes may be symbolic:
 *
 *   region:    RegionProgram | bytes of a row of each row local | nest | nest ...
 *   epilogue:  nest
 *   nest:      NestProgram | extents | Instruction ... | Access ...
 */
#pragma once

#include "kernels/epilogue/sink.h"

enum {
    INTERPRETER_AXES = 25,
    INTERPRETER_LANES = 16,       /* the most of any target */
    INTERPRETER_BYTES = 48 << 10, /* of stack: a Grid for each instruction, and then buffers */
    PRODUCT_TENSOR = -1,          /* the block that a heavy kernel delivers */
};

/* An element of up to 32 bits has a lane to itself, and a bool is 0 or 1 there. */
typedef enum {
    I_LITERAL, /* `argument`, of `size` bytes */
    I_INDEX,   /* the position that `source` gives, as an int64 */
    I_LOAD,    /* elements of `size` bytes from `source`, extended with zeros */
    I_GATHER,  /* likewise, but further on by operand 0 times `argument` elements */
    I_STORE,   /* the low `size` bytes of operand 0, to `destination` */
    I_WRAP,    /* checks an index against the limit `argument`, for the step's node `source` */
#define OPERATION(ID, ...) I_##ID,
#include "kernels/interpreter/operations.h"
    OPCODE_COUNT
} Opcode;

/* A block of elements, with its strides in bytes. Broadcasts are never written out: a stride of 0
 * says that all rows, or all columns, are the same. Operations take 32-bit elements side by side,
 * or else as one vector for each row, with the same element in all its lanes. */
typedef struct {
    char *data;
    int64_t row, column;
} Grid;

/* Of an element: the tensor's start + offset + the sum of strides times loop variables. */
typedef struct {
    int64_t tensor; /* counts the step's operands, and then the row locals */
    int64_t offset;
    int64_t strides[];
} Access;

typedef struct {
    int64_t opcode;
    int64_t operands[3]; /* earlier instructions; the last one used is repeated */
    int64_t buffer;      /* where its result goes, in bytes into the stack */
    /* Accesses, in words from the nest's start. Where an instruction has a destination, it writes
     * there if it can, which leaves nothing to do for the I_STORE that follows. */
    int64_t source, destination;
    int64_t size, argument;
} Instruction;

typedef struct {
    int64_t words;      /* up to the next nest */
    int64_t axis_count; /* parallel axes, reduced axes, and last a spare one of extent 1 */
    int64_t row_axes;   /* these count the rows of the region, or of the heavy kernel's result */
    int64_t parallel_axes;
    int64_t row_axis, column_axis; /* of a block */
    int64_t capacity, max_columns; /* of a block, in elements */
    /* The instructions are literals, then those that start reductions, and then the body. */
    int64_t first_start, first_of_body, instruction_count;
    int64_t extents[];
} NestProgram;

/* Of L_INTERPRETER. A work item is a group of rows, which each nest passes over in turn. */
typedef struct {
    int64_t rows, group_rows;
    int64_t cost;
    int64_t nest_count, local_count;
    int64_t local_bytes[];
} RegionProgram;

#ifdef KERNEL_ISA
/* The epilogue whose parameters are a NestProgram. */
ingot_kernel PER_ISA(interpret_epilogue);
#endif
