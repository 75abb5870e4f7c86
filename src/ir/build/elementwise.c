/* Elementwise operations and casts. */
#include "ir/build/emit.h"
#include "kernels/builtin/core.h"

#include <assert.h>

/* Emits an operation on operands of one shape, and broadcasts its result rather than them. */
static Value *emit_elementwise(Builder *b, Node draft, DType dtype) {
    Shape shape = draft.inputs[0]->shape;
    Dim dims[MAX_RANK];
    for (int axis = 0; axis < shape.rank; axis++) {
        dims[axis] = dim_of(1);
        for (int i = 0; i < draft.input_count; i++) {
            Dim size = before_broadcast(draft.inputs[i])->shape.dims[axis];
            if (!dim_is(size, 1))
                dims[axis] =
                    dim_is(dims[axis], 1) || dim_same(dims[axis], size) ? size : shape.dims[axis];
        }
    }
    Shape smallest = {shape.rank, dims};
    if (!shape_same(smallest, shape))
        for (int i = 0; i < draft.input_count; i++)
            draft.inputs[i] = ir_broadcast(b, before_broadcast(draft.inputs[i]), smallest);
    return ir_broadcast(b, emit_value(b, draft, dtype, smallest), shape);
}

/* Of a type whose values are all the numbers of so many digits; 0 for other types. */
static int significant_bits(DType dtype) {
    switch (dtype) {
    case INGOT_BFLOAT16: return 8;
    case INGOT_FLOAT16: return 11;
    case INGOT_FLOAT: return 24;
    case INGOT_DOUBLE: return 53;
    default: return 0;
    }
}

bool cast_is_exact(DType from, DType to) {
    if (from == to)
        return true;
    if (!dtype_is_arithmetic(to) && !dtype_is_half(to))
        return false;
    if (from == INGOT_BOOL)
        return true;
    if (significant_bits(from))
        return significant_bits(to) && dtype_bits(to) > dtype_bits(from);
    if (!dtype_is_integer(from) || to == INGOT_BOOL)
        return false;
    if (significant_bits(to))
        return dtype_bits(from) <= significant_bits(to);
    return dtype_bits(to) > dtype_bits(from) &&
           (dtype_kind(to) == KIND_SIGNED || dtype_kind(from) == KIND_UNSIGNED);
}

/* Whether from -> through -> to gives what from -> to does. */
static bool can_skip(DType from, DType through, DType to) {
    /* An integer wraps where the same number as a float saturates. */
    bool saturates = dtype_is_integer(from) && !dtype_is_integer(through) && dtype_is_integer(to);
    return cast_is_exact(from, through) && (!saturates || cast_is_exact(from, to));
}

Value *ir_cast_with(Builder *b, Value *x, DType dtype, unsigned flags) {
    if (x->dtype == dtype)
        return x;
    for (int side = 0; side < 2; side++) {
        DType type = side ? dtype : x->dtype;
        if (type != INGOT_BOOL && dtype_kind(type) != KIND_FLOAT && !dtype_is_integer(type))
            ir_unsupported(b, "%s cannot be cast to %s", dtype_name(x->dtype), dtype_name(dtype));
    }
    Value *core = before_broadcast(x);
    const Node *earlier = made_by(core, P_CAST);
    if (earlier && can_skip(earlier->inputs[0]->dtype, x->dtype, dtype))
        core = earlier->inputs[0];
    if (dtype_is_arithmetic(dtype) || dtype_is_half(dtype))
        flags = CAST_SATURATE; /* they make no difference, and equal casts should be one node */
    if (core->dtype != dtype)
        core = emit_value(b, (Node){P_CAST, INPUTS(core), .cast_flags = flags}, dtype, core->shape);
    return ir_broadcast(b, core, x->shape);
}

Value *ir_cast(Builder *b, Value *x, DType dtype) {
    return ir_cast_with(b, x, dtype, CAST_SATURATE);
}

static DType working_type(DType dtype) {
    if (dtype_is_arithmetic(dtype))
        return dtype;
    return dtype_is_integer(dtype)           ? INGOT_INT32
           : dtype_kind(dtype) == KIND_FLOAT ? INGOT_FLOAT
                                             : dtype;
}

Value *ir_widen(Builder *b, Value *x) {
    return ir_cast(b, x, working_type(x->dtype));
}

static Value *operand_for(Builder *b, ScalarOp op, Value *x) {
    bool compares_strings = op == S_EQUAL && x->dtype == INGOT_STRING;
    if (!compares_strings && !scalar_op_accepts(op, working_type(x->dtype)))
        ir_invalid(b, "%s is not defined on %s", scalar_ops[op].name, dtype_name(x->dtype));
    return ir_widen(b, x);
}

static Value *scalar(Builder *b, ScalarOp op, Value *x, Value *y, DType dtype) {
    Value *result = simplify_scalar(b, op, x, y);
    if (!result) {
        Node draft = {P_SCALAR, .input_count = y ? 2 : 1, .inputs = (Value *[]){x, y}, .op = op};
        result = emit_elementwise(b, draft, scalar_ops[op].gives_bool ? INGOT_BOOL : x->dtype);
    }
    return scalar_ops[op].gives_bool ? result : ir_cast(b, result, dtype);
}

Value *ir_unary(Builder *b, ScalarOp op, Value *x) {
    assert(scalar_ops[op].operands == 1);
    return scalar(b, op, operand_for(b, op, x), NULL, x->dtype);
}

Value *ir_binary(Builder *b, ScalarOp op, Value *x, Value *y) {
    assert(scalar_ops[op].operands == 2);
    check_same_type(b, x, y);
    Shape shape = ir_broadcast_shapes(b, x->shape, y->shape);
    Value *left = ir_broadcast(b, operand_for(b, op, x), shape);
    Value *right = ir_broadcast(b, operand_for(b, op, y), shape);
    return scalar(b, op, left, right, x->dtype);
}

Value *ir_select(Builder *b, Value *condition, Value *x, Value *y) {
    if (condition->dtype != INGOT_BOOL)
        ir_invalid(b, "the condition must be bool, but is %s", dtype_name(condition->dtype));
    check_same_type(b, x, y);
    Shape shape =
        ir_broadcast_shapes(b, ir_broadcast_shapes(b, x->shape, y->shape), condition->shape);
    double truth = 1;
    if (x == y || ir_uniform_number(condition, &truth))
        return ir_broadcast(b, truth ? x : y, shape);
    const Node *inner = before_broadcast(condition)->node;
    if (inner->primitive == P_SCALAR && inner->op == S_NOT) {
        Value *other = x;
        condition = inner->inputs[0], x = y, y = other;
    }
    condition = ir_broadcast(b, condition, shape);
    x = ir_broadcast(b, x, shape);
    y = ir_broadcast(b, y, shape);
    return emit_elementwise(b, (Node){P_SELECT, INPUTS(condition, x, y)}, x->dtype);
}

Value *ir_wrap_index(Builder *b, Value *index, Dim limit) {
    if (!dtype_is_integer(index->dtype))
        ir_invalid(b, "indices must be integers, but are %s", dtype_name(index->dtype));
    index = ir_cast(b, index, INGOT_INT64);
    AffineForm form;
    if (affine_form(index, &form) && dim_is(dim_less(form.last, limit), 1))
        return index;
    return emit_elementwise(b, (Node){P_WRAP_INDEX, INPUTS(index), .limit = limit}, INGOT_INT64);
}
