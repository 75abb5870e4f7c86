/* Operators that order, choose or run along elements. */
#include "kernels/builtin/text.h"
#include "onnx/ops/formulas.h"
#include "onnx/ops/tables.h"

static Value *lower_arg_extreme(Lowering *l) {
    Builder *b = l->b;
    Value *x = l->inputs[0];
    int axis = attr_axis(l, "axis", 0, x->shape.rank);
    Dim others = shape_elements(shape_with(l->arena, x->shape, axis, dim_of(1)));
    ir_require(b, dim_max(x->shape.dims[axis], dim_equal(others, dim_of(0))),
               "the axis is empty, so it has no extreme element", SCALAR_SHAPE);
    Value *y = arg_extreme(b, l->def->scalar, x, axis, attr_int(l, "select_last_index", 0));
    return attr_int(l, "keepdims", 1) ? y : ir_squeeze(b, y, axis);
}

/* Numbers that the sorting kernels take, in the order of x's elements. */
static Value *sortable(Builder *b, Value *x) {
    if (x->dtype == INGOT_STRING)
        return call_kernel(b, K_STRING_RANK, &x, 1, (TensorType){INGOT_INT64, x->shape},
                           SCALAR_SHAPE);
    return dtype_is_arithmetic(x->dtype) ? x : ir_cast(b, x, INGOT_FLOAT);
}

static Value *lower_top_k(Lowering *l) {
    Builder *b = l->b;
    Value *x = l->inputs[0];
    int axis = attr_axis(l, "axis", -1, x->shape.rank);
    if (l->opset < 10)
        require_attr(l, "k");
    Dim k = l->opset < 10 ? dim_of(attr_int(l, "k", 0)) : input_size(l, 1);
    Dim length = x->shape.dims[axis];
    ir_require(b, dim_mul(dim_less(dim_of(-1), k), dim_less(k, dim_add(length, dim_of(1)))),
               "k is {}, but the axis has {} elements", SHAPE(k, length));
    Value *keys = sortable(b, x);
    bool largest = attr_int(l, "largest", 1);
    /* NaN wins in an ArgMin, but here it is the largest number. */
    if (dim_is(k, 1) && (largest || dtype_kind(keys->dtype) != KIND_FLOAT))
        l->outputs[1] = arg_extreme(b, largest ? S_MAX : S_MIN, keys, axis, false);
    else
        l->outputs[1] = top_indices(b, keys, axis, k, largest);
    return gather_elements(b, x, l->outputs[1], axis);
}

static Value *lower_unique(Lowering *l) {
    Builder *b = l->b;
    Value *x = has_attr(l, "axis") ? l->inputs[0] : flattened(b, l->inputs[0]);
    int axis = attr_axis(l, "axis", 0, x->shape.rank);
    Value *rows = ir_move_axis(b, sortable(b, x), axis, 0);
    Dim n = rows->shape.dims[0];
    rows = ir_reshape(b, rows, SHAPE(n, shape_span(rows->shape, 1, rows->shape.rank)));
    TensorType per_row = {INGOT_INT64, SHAPE(n)};
    TensorType outputs[] = {per_row, per_row, per_row, {INGOT_INT64, SCALAR_SHAPE}};
    Shape params = SHAPE(dim_of(attr_int(l, "sorted", 1) != 0));
    Values found = ir_call(b, &(Call){K_UNIQUE, &rows, 1, outputs, 4, params});
    Dim distinct = ir_read_count(b, found.items[3]);
    l->outputs[1] = slice_range(b, found.items[0], 0, dim_of(0), distinct);
    l->outputs[2] = found.items[1];
    l->outputs[3] = slice_range(b, found.items[2], 0, dim_of(0), distinct);
    return ir_gather(b, x, l->outputs[1], axis);
}

/* Splits positions, counted row by row, into one coordinate for each axis of the shape. */
static void unravel(Builder *b, Value *positions, Shape shape, Value **coordinates) {
    for (int i = shape.rank - 1; i > 0; i--) {
        Value *size = ir_size(b, shape.dims[i]), *outer = ir_div(b, positions, size);
        coordinates[i] = ir_sub(b, positions, ir_mul(b, outer, size));
        positions = outer;
    }
    coordinates[0] = positions;
}

static Value *lower_non_zero(Lowering *l) {
    Builder *b = l->b;
    Value *x = l->inputs[0], *coordinates[MAX_RANK];
    Value *zero = x->dtype == INGOT_STRING ? text_constant(b, "") : ir_like(b, x, 0);
    Value *positions = true_positions(b, ir_unary(b, S_NOT, ir_binary(b, S_EQUAL, x, zero)));
    if (x->shape.rank == 0)
        return filled(b, INGOT_INT64, SHAPE(dim_of(0), positions->shape.dims[0]), 0);
    unravel(b, ir_unsqueeze(b, positions, 0), x->shape, coordinates);
    return ir_concat(b, coordinates, x->shape.rank, 0);
}

static Value *lower_compress(Lowering *l) {
    Builder *b = l->b;
    Value *x = has_attr(l, "axis") ? l->inputs[0] : flattened(b, l->inputs[0]);
    int axis = attr_axis(l, "axis", 0, x->shape.rank);
    Value *condition = l->inputs[1];
    require_rank(l, condition, 1, 1, "the condition");
    require_type(l, condition, BOOLS, "the condition");
    Dim length = dim_min(condition->shape.dims[0], x->shape.dims[axis]);
    return ir_gather(b, x, true_positions(b, slice_range(b, condition, 0, dim_of(0), length)),
                     axis);
}

/* NULL if the input is absent or empty. */
static Value *optional_scalar(const Lowering *l, int input, const char *what) {
    Value *x = l->inputs[input];
    return x && !shape_is_empty(x->shape) ? as_scalar(l, x, what) : NULL;
}

static Value *corners_from_centres(Builder *b, Value *boxes) {
    Value *centres = slice_range(b, boxes, 2, dim_of(0), dim_of(2));
    Value *halves = times(b, slice_range(b, boxes, 2, dim_of(2), dim_of(2)), 0.5);
    return ir_concat(b, OPERANDS(ir_sub(b, centres, halves), ir_add(b, centres, halves)), 2);
}

static Value *lower_non_max_suppression(Lowering *l) {
    Builder *b = l->b;
    Value *scores = l->inputs[1];
    require_rank(l, scores, 3, 3, "the scores");
    require_type(l, scores, FLOATS, "the scores");
    Dim batch = scores->shape.dims[0], classes = scores->shape.dims[1], n = scores->shape.dims[2];
    Value *boxes = with_shape(l, l->inputs[0], SHAPE(batch, n, dim_of(4)), "the boxes");
    if (attr_int(l, "center_point_box", 0))
        boxes = corners_from_centres(b, boxes);
    Dim most = optional_scalar(l, 2, "the most boxes") ? input_size(l, 2) : dim_of(0);
    Value *overlap = optional_scalar(l, 3, "the overlap's threshold");
    Value *least_score = optional_scalar(l, 4, "the scores' threshold");
    Value *operands[] = {boxes, scores, overlap ? overlap : ir_number(b, INGOT_FLOAT, 0),
                         least_score};
    for (size_t i = 0; i < COUNT(operands); i++)
        operands[i] = operands[i] ? ir_cast(b, operands[i], INGOT_FLOAT) : NULL;
    Shape slots = SHAPE(batch, classes, dim_min(dim_max(most, dim_of(0)), n));
    Value *kept =
        call_kernel(b, K_SUPPRESS, operands, 4, (TensorType){INGOT_INT64, slots}, SCALAR_SHAPE);

    Value *used = true_positions(b, ir_binary(b, S_LESS_EQUAL, ir_like(b, kept, 0), kept));
    Value *columns[3];
    used = ir_unsqueeze(b, used, 1);
    unravel(b, used, slots, columns);
    columns[2] = ir_gather(b, flattened(b, kept), used, 0);
    return ir_concat(b, columns, 3, 1);
}

static Value *lower_cumulation(Lowering *l) {
    Value *x = l->inputs[0];
    int64_t axis =
        l->def->variant == CUMULATE_LOG_SUM_EXP ? attr_int(l, "axis", 0) : constant_int(l, 1);
    return cumulate(l->b, x, normal_axis(l, axis, x->shape.rank), l->def->variant,
                    attr_int(l, "exclusive", 0), attr_int(l, "reverse", 0));
}

const OpDef selection_ops[] = {
    {"ArgMax", 1, {1, 1}, NUMBERS, lower_arg_extreme, S_MAX},
    {"ArgMin", 1, {1, 1}, NUMBERS, lower_arg_extreme, S_MIN},
    {"TopK", 1, {1, 1}, NUMBERS, lower_top_k, .outputs = 2},
    {"TopK", 10, {2, 2}, NUMBERS, lower_top_k, .outputs = 2},
    {"Unique", 11, {1, 1}, NUMBERS | BOOLS | STRINGS, lower_unique, .outputs = 4},
    {"NonZero", 9, {1, 1}, NUMBERS | BOOLS | STRINGS, lower_non_zero},
    {"Compress", 9, {2, 2}, ANY_TYPE, lower_compress},
    {"NonMaxSuppression", 10, {2, 5}, FLOATS, lower_non_max_suppression},
    {"CumSum", 11, {2, 2}, NUMBERS, lower_cumulation, .variant = CUMULATE_SUM},
    {"CumProd", 26, {2, 2}, NUMBERS, lower_cumulation, .variant = CUMULATE_PRODUCT},
    {"LogCumSumExp", 29, {1, 1}, FLOATS, lower_cumulation, .variant = CUMULATE_LOG_SUM_EXP},
    {0},
};
