/* What the builder requires of operands: now if it can tell, otherwise while running. */
#include "ir/build/emit.h"

#include "kernels/builtin/irregular.h"

#include <string.h>

void ir_invalid(Builder *b, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    Status failure = fail_with(INGOT_ERROR_INVALID_MODEL, format, arguments);
    va_end(arguments);
    arena_raise(b->arena, failure);
}

void ir_unsupported(Builder *b, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    Status failure = fail_with(INGOT_ERROR_UNSUPPORTED, format, arguments);
    va_end(arguments);
    arena_raise(b->arena, failure);
}

static const char *filled_in(Arena *arena, const char *message, Shape values) {
    Text out = {arena};
    const char *hole;
    for (int i = 0; i < values.rank && (hole = strstr(message, "{}")); i++, message = hole + 2)
        text_printf(&out, "%.*s%s", (int)(hole - message), message,
                    dim_text(arena, values.dims[i]));
    text_printf(&out, "%s", message);
    return text_string(&out);
}

void ir_require(Builder *b, Dim condition, const char *message, Shape values) {
    if (dim_lowest(condition) > 0 || dim_highest(condition) < 0)
        return;
    if (dim_is(condition, 0) && !b->outer)
        ir_invalid(b, "%s", filled_in(b->arena, message, values));
    int before = b->graph->nodes.count;
    Dims list = {(Dim *)values.dims, values.rank, values.rank};
    emit(b, &(Node){P_CHECK, .check = {condition, message, list}});
    if (b->graph->nodes.count > before)
        b->graph->nodes.items[before]->check.message = arena_printf(b->arena, "%s", message);
}

static int complexity(Dim d) {
    return dim_is_static(d) ? 0 : dim_as_symbol(d) ? 1 : 2;
}

static const char *mismatch_message(Builder *b, const char *what) {
    return arena_printf(b->arena, "%s must be equal, but are {} and {}",
                        without_holes(b->arena, what));
}

Dim ir_require_equal(Builder *b, Dim x, Dim y, const char *what) {
    if (dim_same(x, y))
        return x;
    ir_require(b, dim_equal(x, y), mismatch_message(b, what), SHAPE(x, y));
    if (complexity(x) != complexity(y))
        return complexity(x) < complexity(y) ? x : y;
    return dim_is_static(x) || dim_precedes(x, y) ? x : y;
}

Value *ir_conform(Builder *b, Value *x, Shape shape, const char *what) {
    if (shape_same(x->shape, shape))
        return x;
    bool possible = x->shape.rank == shape.rank;
    for (int i = 0; possible && i < shape.rank; i++)
        possible = !dim_is(dim_equal(x->shape.dims[i], shape.dims[i]), 0);
    if (!possible)
        ir_invalid(b, "%s must be equal, but shape %s is given where %s is needed", what,
                   shape_text(b->arena, x->shape), shape_text(b->arena, shape));
    Dim starts[MAX_RANK], steps[MAX_RANK];
    for (int i = 0; i < shape.rank; i++) {
        ir_require_equal(b, x->shape.dims[i], shape.dims[i], what);
        starts[i] = dim_of(0);
        steps[i] = dim_of(1);
    }
    return ir_slice_all(b, x, starts, shape, steps);
}

static void require_rule(Builder *b, Dim number, ValueRule rule) {
    if (rule == RULE_DIVISOR)
        ir_require(b, number, "an integer is divided by zero", SCALAR_SHAPE);
    else
        ir_require(b, dim_less(dim_of(-1), number), "index {} is negative, and so out of range",
                   SHAPE(number));
}

/* Constants are checked now, sizes when they are bound, and data by a kernel. */
static Value *checked_values(Builder *b, Value *x, ValueRule rule) {
    Value *core = before_broadcast(x);
    if (core->constant || made_by(core, P_SIZES)) {
        Arena *temporary = arena_child(b->arena);
        const uint8_t *data = core->constant ? ir_evaluate(b->module, core, temporary) : NULL;
        int64_t count = shape_elements(core->shape).constant, width = dtype_size(core->dtype);
        for (int64_t i = 0; i < count; i++)
            require_rule(b,
                         data ? dim_of(dtype_read_int(core->dtype, data + i * width))
                              : core->node->sizes[i],
                         rule);
        arena_release(temporary);
        return x;
    }
    Call call = {K_CHECK_VALUES,     &core, 1, &(TensorType){core->dtype, core->shape}, 1,
                 SHAPE(dim_of(rule))};
    return ir_broadcast(b, ir_call(b, &call).items[0], x->shape);
}

Value *ir_checked_divisor(Builder *b, Value *x) {
    return checked_values(b, x, RULE_DIVISOR);
}

Value *ir_checked_position(Builder *b, Value *x) {
    if (!dtype_is_integer(x->dtype))
        ir_invalid(b, "indices must be integers, but are %s", dtype_name(x->dtype));
    x = ir_cast(b, x, INGOT_INT64);
    AffineForm form;
    return affine_form(x, &form) ? x : checked_values(b, x, RULE_POSITION);
}

void check_rank(Builder *b, int rank) {
    if (rank > MAX_RANK)
        ir_unsupported(b, "a tensor has %d axes, and at most %d are supported", rank, MAX_RANK);
}

void check_axis(Builder *b, const Value *x, int axis) {
    if (axis < 0 || axis >= x->shape.rank)
        ir_invalid(b, "a tensor of shape %s has no axis %d", shape_text(b->arena, x->shape), axis);
}

void check_same_type(Builder *b, const Value *x, const Value *y) {
    if (x->dtype != y->dtype)
        ir_invalid(b, "the operands must have one type, but are %s and %s", dtype_name(x->dtype),
                   dtype_name(y->dtype));
}

void check_shape(Builder *b, Shape shape) {
    check_rank(b, shape.rank);
    int64_t count = 1;
    for (int i = 0; i < shape.rank; i++) {
        Dim size = shape.dims[i];
        int64_t lowest = dim_lowest(size);
        if (lowest < 0 && dim_highest(size) < 0)
            ir_invalid(b, "shape %s has a negative size", shape_text(b->arena, shape));
        if (lowest < 0)
            ir_require(b, dim_less(dim_of(-1), size), "a size is {}, but cannot be negative",
                       SHAPE(size));
        if (!checked_mul(count, larger(lowest, 1), &count) || count > DIM_LIMIT)
            ir_invalid(b, "shape %s has more than 2^48 elements", shape_text(b->arena, shape));
    }
}

const char *without_holes(Arena *arena, const char *name) {
    Text text = {arena};
    for (const char *c = name; *c; c++)
        text_printf(&text, "%c%s", *c, c[0] == '{' && c[1] == '}' ? " " : "");
    return text_string(&text);
}
