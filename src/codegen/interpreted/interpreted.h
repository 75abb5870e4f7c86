/* Encodes the planner's loops as programs for the interpreter of the kernel library. */
#pragma once

#include "codegen/generator.h"
#include "kernels/interpreter/program.h"

/* instructions.c */

/* An instruction, before its accesses and its buffer have their places. */
typedef struct {
    Opcode opcode;
    int operand_count, operands[3];
    int size; /* as Instruction has it, or else of the result's elements */
    Dim argument;
    const Expr *expr;   /* what it loads, counts or checks */
    const Store *store; /* what it writes or, for a load, reads back */
} Draft;

typedef struct {
    LIST(Draft) drafts;
    int first_start, first_of_body;
} Listing;

/* The axes of a nest that give a block's rows and columns; `axis_count` stands for none. */
typedef struct {
    int row, column;
} BlockAxes;

bool interpreter_moves(DType dtype);
/* For a node that loops can compute. */
bool interpreter_computes(const Node *node);
bool can_interpret(const Nest *nest);
Listing select_instructions(Arena *arena, const Nest *nest, BlockAxes block);

/* program.c */

/* Ends the label of a step. */
#define INTERPRETED_MARK " (interpreted)"

/* In vector instructions. */
typedef struct {
    double to_start, per_iteration;
} InterpreterCost;

InterpreterCost interpreter_cost(const Nest *nest, int lanes);
Launch interpreted_region(Generator *g, const Region *region);
Launch interpreted_epilogue(Generator *g, const Nest *original);
