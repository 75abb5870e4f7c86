/* How the instructions of the vector IR are written in C. */
#pragma once

#include "codegen/vector_ir.h"

/* In a pattern, $0 to $4 stand for the operands, $* for all of them, and:
 *   $N  the instruction's name     $O  the name of its `op`
 *   $T  its element type           $S  its first operand's element type
 *   $C  its C type                 $B  the bits in an element of its first operand
 *   $R  the type of one of its registers, and $U the unsigned type of that size.
 * A pattern that starts with "|" is applied to each register of a wide vector. */
typedef struct {
    const char *pattern;
    const char *header; /* of kernels/, if it needs more than simd/loops.h */
} CForm;

/* The pattern is NULL if there is no form. */
CForm c_form_of(const VectorOp *instruction);

typedef struct {
    const char *vector, *in_register, *as_unsigned;
    const char *header;
} VectorType;

VectorType vector_type(const VectorOp *instruction);
