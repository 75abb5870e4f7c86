#include "codegen/vector_ir.h"

#include "codegen/generator.h"

VectorProgram *vector_program(Kernel *k) {
    VectorProgram program = {k, k->arena, k->generator->target->lanes};
    return COPY(k->arena, VectorProgram, &program, 1);
}

void set_bytewise(VectorProgram *p, bool bytewise) {
    p->bytewise = bytewise;
    p->lanes = p->kernel->generator->target->lanes * (bytewise ? BYTES_PER_LANE : 1);
}

VectorOp *emit_instruction(VectorProgram *p, VectorOp instruction) {
    instruction.bytewise = p->bytewise && instruction.vector;
    instruction.position = p->instructions.count;
    VectorOp *added = COPY(p->arena, VectorOp, &instruction, 1);
    PUSH(p->arena, p->instructions, added);
    return added;
}

void emit_end(VectorProgram *p) {
    EMIT(p, V_END, NULL);
}

VectorOp *emit_size(VectorProgram *p, Dim size) {
    return emit_instruction(p, (VectorOp){V_SIZE, INGOT_INT64, .size = size});
}

VectorOp *emit_number(VectorProgram *p, int64_t number) {
    return emit_size(p, dim_of(number));
}

VectorOp *emit_literal(VectorProgram *p, DType dtype, double value) {
    VectorOp literal = {V_LITERAL, dtype, .bits = value > 0};
    if (dtype != INGOT_BOOL)
        dtype_write_double(dtype, &literal.bits, value);
    return emit_instruction(p, literal);
}

VectorOp *emit_arithmetic(VectorProgram *p, VectorOpcode opcode, VectorOp *a, VectorOp *b) {
    static Dim (*const fold[V_OPCODE_COUNT])(Dim, Dim) = {
        [V_PLUS] = dim_add,     [V_MINUS] = dim_sub,     [V_TIMES] = dim_mul,
        [V_QUOTIENT] = dim_div, [V_REMAINDER] = dim_mod, [V_LESSER] = dim_min,
        [V_GREATER] = dim_max,
    };
    if (is_known(a) && is_known(b))
        return emit_size(p, fold[opcode](a->size, b->size));
    bool adds = opcode == V_PLUS || opcode == V_MINUS;
    bool scales = opcode == V_TIMES || opcode == V_QUOTIENT;
    if ((adds && is_number(b, 0)) || (scales && (is_number(b, 1) || is_number(a, 0))))
        return a;
    if ((opcode == V_PLUS && is_number(a, 0)) || (opcode == V_TIMES && is_number(b, 0)))
        return b;
    return EMIT(p, opcode, a, b);
}

VectorOp *emit_term(VectorProgram *p, VectorOp *sum, VectorOp *a, VectorOp *b) {
    return emit_arithmetic(p, V_PLUS, sum, emit_arithmetic(p, V_TIMES, a, b));
}

VectorOp *as_vector(VectorProgram *p, VectorOp *value) {
    return value->vector ? value : EMIT_VECTOR(p, V_SPLAT, value->dtype, value);
}
