/* Operators that write to computed places. Each works out which rows of its data, seen as a matrix,
 * the updates go to; one kernel does the rest. */
#include "onnx/ops/formulas.h"
#include "onnx/ops/spatial.h"

static Value *as_matrix(Builder *b, Value *x, int row_axes) {
    return ir_reshape(
        b, x,
        SHAPE(shape_span(x->shape, 0, row_axes), shape_span(x->shape, row_axes, x->shape.rank)));
}

/* Every term is divided before it is summed, so that the sum cannot overflow. Integers keep their
 * remainders, which makes the result exact. */
static Value *scatter_mean(Builder *b, Value *data, Value *targets, Value *updates) {
    DType dtype = data->dtype;
    bool real = dtype_kind(dtype) == KIND_FLOAT;
    DType wide = real ? INGOT_DOUBLE : dtype == INGOT_UINT64 ? INGOT_UINT64 : INGOT_INT64;
    Value *counts =
        scatter_rows(b, filled(b, wide, SHAPE(data->shape.dims[0], dim_of(1)), 1), targets,
                     filled(b, wide, SHAPE(updates->shape.dims[0], dim_of(1)), 1), SCATTER_ADD);
    Value *terms[] = {ir_cast(b, data, wide), ir_cast(b, updates, wide)};
    Value *divisors[] = {counts, ir_gather(b, counts, flattened(b, targets), 0)};
    Value *shares[2], *remainders[2];
    for (int i = 0; i < 2; i++) {
        shares[i] = ir_div(b, terms[i], divisors[i]);
        remainders[i] = ir_binary(b, S_REM, terms[i], divisors[i]);
    }
    Value *mean = scatter_rows(b, shares[0], targets, shares[1], SCATTER_ADD);
    if (!real) {
        Value *left = scatter_rows(b, remainders[0], targets, remainders[1], SCATTER_ADD);
        left = ir_sub(b, left, ir_binary(b, S_MOD, left, counts));
        mean = ir_add(b, mean, ir_div(b, left, counts));
    }
    return ir_cast(b, mean, dtype);
}

/* Applies the node's reduction, and gives the result the shape of its data. */
static Value *scatter(const Lowering *l, int row_axes, Value *targets, Value *updates) {
    Builder *b = l->b;
    int mode = attr_choice(l, "reduction", CHOICES("none", "add", "mul", "max", "min", "mean"));
    bool mean = mode == SCATTER_MODE_COUNT;
    Value *data = as_matrix(b, l->inputs[0], row_axes);
    if (mode != SCATTER_REPLACE)
        require_type(l, data, mean ? NUMBERS : NUMBERS | BOOLS, "data that is reduced");
    updates = ir_reshape(b, updates, SHAPE(shape_elements(targets->shape), data->shape.dims[1]));
    Value *y = mean ? scatter_mean(b, data, targets, updates)
                    : scatter_rows(b, data, targets, updates, mode);
    return ir_reshape(b, y, l->inputs[0]->shape);
}

/* Appends an axis to positions that are counted row by row. */
static Value *extend_position(Builder *b, Value *position, Dim size, Value *coordinate) {
    return position ? ir_add(b, ir_mul(b, position, ir_size(b, size)), coordinate) : coordinate;
}

static Value *lower_scatter_elements(Lowering *l) {
    Builder *b = l->b;
    Shape shape = l->inputs[0]->shape;
    Value *indices = l->inputs[1], *targets = NULL;
    int axis = attr_axis(l, "axis", 0, shape.rank);
    require_rank(l, indices, shape.rank, shape.rank, "the indices");
    require_type(l, indices, INTEGERS, "the indices");
    Value *updates = with_shape(l, l->inputs[2], indices->shape, "the updates");
    for (int i = 0; i < shape.rank; i++) {
        Dim count = indices->shape.dims[i];
        if (i != axis)
            ir_require(b, dim_less(count, dim_add(shape.dims[i], dim_of(1))),
                       "the indices have size {} on an axis where the data has only {}",
                       SHAPE(count, shape.dims[i]));
        Value *coordinate = i == axis ? ir_wrap_index(b, indices, shape.dims[i])
                                      : iota_along(b, count, i, shape.rank);
        targets = extend_position(b, targets, shape.dims[i], coordinate);
    }
    return scatter(l, shape.rank, targets, updates);
}

static Value *lower_scatter_nd(Lowering *l) {
    Builder *b = l->b;
    Shape shape = l->inputs[0]->shape;
    Value *indices = l->inputs[1];
    require_rank(l, indices, 1, MAX_RANK, "the indices");
    require_type(l, indices, INTEGERS, "the indices");
    int last = indices->shape.rank - 1;
    int64_t depth = static_size(l, indices->shape.dims[last], "the length of an index tuple");
    if (depth > shape.rank)
        ir_invalid(b, "an index tuple is longer than the data's rank");
    Dim dims[2 * MAX_RANK];
    Shape expected = {0, dims};
    for (int i = 0; i < last; i++)
        dims[expected.rank++] = indices->shape.dims[i];
    for (int i = (int)depth; i < shape.rank; i++)
        dims[expected.rank++] = shape.dims[i];
    Value *updates = with_shape(l, l->inputs[2], expected, "the updates");
    Value *targets = depth ? NULL : filled(b, INGOT_INT64, (Shape){last, dims}, 0);
    for (int i = 0; i < depth; i++)
        targets = extend_position(b, targets, shape.dims[i],
                                  ir_wrap_index(b, pick(b, indices, last, i), shape.dims[i]));
    return scatter(l, (int)depth, targets, updates);
}

static Value *lower_tensor_scatter(Lowering *l) {
    Builder *b = l->b;
    Shape shape = l->inputs[0]->shape;
    int axis = attr_axis(l, "axis", -2, shape.rank);
    if (axis == 0)
        ir_invalid(b, "'axis' names the batch axis; it must name a later one");
    require_rank(l, l->inputs[1], shape.rank, shape.rank, "the update");
    Dim count = l->inputs[1]->shape.dims[axis], room = shape.dims[axis];
    Value *update =
        with_shape(l, l->inputs[1], shape_with(l->arena, shape, axis, count), "the update");
    ir_require(b, dim_less(count, dim_add(room, dim_of(1))),
               "the update has {} entries, but the cache holds only {}", SHAPE(count, room));
    Value *places = iota_along(b, count, axis, axis + 1), *targets = NULL;
    if (l->inputs[2]) {
        Value *starts = with_shape(l, l->inputs[2], SHAPE(shape.dims[0]), "the write indices");
        places = ir_add(b, along_axis(b, starts, 0, axis + 1), places);
    }
    bool circular = attr_choice(l, "mode", CHOICES("linear", "circular"));
    places = circular ? ir_binary(b, S_MOD, places, ir_size(b, room))
                      : ir_wrap_index(b, ir_checked_position(b, places), room);
    for (int i = 0; i <= axis; i++)
        targets = extend_position(b, targets, shape.dims[i],
                                  i == axis ? places : iota_along(b, shape.dims[i], i, axis + 1));
    return scatter(l, axis + 1, targets, update);
}

static Shape given_shape(const Lowering *l, int input, int rank, const char *what) {
    Dims sizes = input_sizes(l, input);
    if (sizes.count != rank)
        ir_invalid(l->b, "%s has %d sizes but needs %d", what, sizes.count, rank);
    EACH (size, sizes)
        ir_require(l->b, dim_less(dim_of(-1), *size), "a size is {}, but must not be negative",
                   SHAPE(*size));
    return (Shape){rank, sizes.items};
}

static Shape unpooled_shape(const Lowering *l) {
    Value *x = l->inputs[0];
    Shape sizes = spatial_shape(l, x);
    Window window = attr_window(l, attr_taps(l, sizes.rank));
    if (l->inputs[2])
        return given_shape(l, 2, x->shape.rank, "the output's shape");
    Dim *dims = COPY(l->arena, Dim, x->shape.dims, x->shape.rank);
    for (int i = 0; i < sizes.rank; i++) {
        Dim last_start = dim_mul(dim_sub(sizes.dims[i], dim_of(1)), dim_of(window.strides[i]));
        dims[2 + i] = dim_sub(dim_add(last_start, window.taps[i]),
                              dim_add(window.pads_before[i], window.pads_after[i]));
        ir_require(l->b, dim_less(dim_of(-1), dims[2 + i]), "the output would have size {}",
                   SHAPE(dims[2 + i]));
    }
    return (Shape){x->shape.rank, dims};
}

static Value *lower_max_unpool(Lowering *l) {
    Builder *b = l->b;
    Value *x = l->inputs[0], *indices = with_shape(l, l->inputs[1], x->shape, "the indices");
    require_type(l, indices, INTEGERS, "the indices");
    Shape shape = unpooled_shape(l);
    Value *zeros = filled(b, x->dtype, SHAPE(shape_elements(shape), dim_of(1)), 0);
    Value *y = scatter_rows(b, zeros, ir_cast(b, indices, INGOT_INT64),
                            as_matrix(b, x, x->shape.rank), SCATTER_REPLACE);
    return ir_reshape(b, y, shape);
}

/* Adds the blocks into a padded image, a line of positions at a time, then drops the padding. */
static Value *lower_col2im(Lowering *l) {
    Builder *b = l->b;
    Value *x = l->inputs[0], *starts = NULL;
    require_rank(l, x, 3, 3, "the input");
    int rank = input_sizes(l, 1).count;
    if (rank < 1 || rank > MAX_WINDOW_RANK)
        ir_unsupported(b, "the image has %d axes, and 1 to %d are supported", rank,
                       MAX_WINDOW_RANK);
    Shape sizes = given_shape(l, 1, rank, "the image's shape"),
          taps = given_shape(l, 2, rank, "the block's shape");
    Sliding sliding = slide_window(l, sizes, taps);
    Dim batch = x->shape.dims[0], block = shape_elements(taps), padded[MAX_RANK];
    Dim channels = dim_div(x->shape.dims[1], block),
        blocks = shape_elements((Shape){rank, sliding.positions});
    x = with_shape(l, x, SHAPE(batch, dim_mul(channels, block), blocks), "the input");
    Dim line = sliding.positions[rank - 1], lines = dim_of(1), planes = dim_mul(batch, channels);
    sliding.positions[rank - 1] = dim_of(1);
    for (int i = 0; i < rank; i++) {
        Dim before = sliding.window.pads_before[i];
        padded[2 + i] = dim_add(sizes.dims[i], dim_add(before, sliding.window.pads_after[i]));
        Value *coordinates = ir_add(b, spread_taps(b, &sliding, i), ir_size(b, before));
        starts = extend_position(b, starts, padded[2 + i], coordinates);
        lines = dim_mul(lines, sliding.positions[i]);
    }
    starts = flattened(b, ir_move_axis(b, ir_reshape(b, starts, SHAPE(lines, block)), 1, 0));
    Value *runs = at_least_32_bits(b, ir_reshape(b, x, SHAPE(planes, dim_mul(block, lines), line)));
    TensorType image = {runs->dtype, SHAPE(planes, shape_elements((Shape){rank, padded + 2}))};
    Value *y = call_kernel(b, K_OVERLAP_ADD, OPERANDS(runs, starts), image,
                           SHAPE(dim_of(sliding.window.strides[rank - 1])));
    padded[0] = batch;
    padded[1] = channels;
    y = ir_reshape(b, y, (Shape){rank + 2, padded});
    for (int i = 0; i < rank; i++)
        y = slice_range(b, y, 2 + i, sliding.window.pads_before[i], sizes.dims[i]);
    return ir_cast(b, y, x->dtype);
}

const OpDef scatter_ops[] = {
    {"Scatter", 9, {3, 3}, ANY_TYPE, lower_scatter_elements},
    {"ScatterElements", 11, {3, 3}, ANY_TYPE, lower_scatter_elements},
    {"ScatterND", 11, {3, 3}, ANY_TYPE, lower_scatter_nd},
    {"TensorScatter", 24, {2, 3}, ANY_TYPE, lower_tensor_scatter},
    {"MaxUnpool", 9, {2, 3}, FLOATS, lower_max_unpool},
    {"Col2Im", 18, {3, 3}, NUMBERS | BOOLS, lower_col2im},
    {0},
};
