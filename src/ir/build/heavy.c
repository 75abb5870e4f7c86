/* The heavy primitives, and calls of built-in kernels. */
#include "ir/build/emit.h"

#include <assert.h>

static Shape matrices(Dim *dims, Shape batch, Dim rows, Dim columns) {
    shape_into(dims, batch);
    dims[batch.rank] = rows;
    dims[batch.rank + 1] = columns;
    return (Shape){batch.rank + 2, dims};
}

/* `x` as [batch..., rows, columns], where only the batch axes may be broadcast. */
static Value *as_matrices(Builder *b, Value *x, Shape batch, Dim rows, Dim columns,
                          const char *what) {
    Dim dims[MAX_RANK];
    x = ir_conform(b, x, matrices(dims, batch_axes(x->shape), rows, columns), what);
    return ir_broadcast(b, x, matrices(dims, batch, rows, columns));
}

static Value *product_operand(Builder *b, Value *x) {
    if (dtype_kind(x->dtype) != KIND_FLOAT && !dtype_is_integer(x->dtype))
        ir_invalid(b, "tensors of %s cannot be multiplied", dtype_name(x->dtype));
    x = ir_widen(b, x);
    return dtype_bits(x->dtype) < 32 ? ir_cast(b, x, INGOT_INT32) : x;
}

static Value *multiply_matrices(Builder *b, Value *x, Value *y) {
    static const char what[] = "the inner sizes of a matrix product";
    if (dim_is(dim_equal(from_end(x->shape, 1), from_end(y->shape, 2)), 0))
        ir_invalid(b, "matrices of shapes %s and %s cannot be multiplied",
                   shape_text(b->arena, x->shape), shape_text(b->arena, y->shape));
    Dim rows = from_end(x->shape, 2), columns = from_end(y->shape, 1);
    Dim depth = ir_require_equal(b, from_end(x->shape, 1), from_end(y->shape, 2), what);
    Shape batch = ir_broadcast_shapes(b, batch_axes(x->shape), batch_axes(y->shape));
    Dim dims[MAX_RANK];
    Shape shape = matrices(dims, batch, rows, columns);
    x = as_matrices(b, x, batch, rows, depth, what);
    y = as_matrices(b, y, batch, depth, columns, what);
    if (batch.rank == 0 || !dim_is(shape_elements(batch_axes(before_broadcast(y)->shape)), 1))
        return emit_value(b, (Node){P_MATMUL, INPUTS(x, y), .product.groups = 1}, x->dtype, shape);
    Value *matrix = before_broadcast(y);
    matrix = ir_reshape(b, matrix, SHAPE(from_end(matrix->shape, 2), from_end(matrix->shape, 1)));
    matrix = ir_broadcast(b, matrix, SHAPE(depth, columns));
    x = ir_reshape(b, x, SHAPE(dim_mul(shape_elements(batch), rows), depth));
    return ir_reshape(b, multiply_matrices(b, x, matrix), shape);
}

Value *ir_matmul(Builder *b, Value *x, Value *y) {
    check_same_type(b, x, y);
    if (x->shape.rank == 0 || y->shape.rank == 0)
        ir_invalid(b, "a matrix product cannot have a scalar operand");
    Value *left = product_operand(b, x), *right = product_operand(b, y);
    if (x->shape.rank == 1)
        left = ir_unsqueeze(b, left, 0);
    if (y->shape.rank == 1)
        right = ir_unsqueeze(b, right, 1);
    Value *product = multiply_matrices(b, left, right);
    if (x->shape.rank == 1)
        product = ir_squeeze(b, product, product->shape.rank - 2);
    if (y->shape.rank == 1)
        product = ir_squeeze(b, product, product->shape.rank - 1);
    return ir_cast(b, product, x->dtype);
}

static Shape windowed_shape(Builder *b, Dim *dims, const Value *x, const Window *window,
                            const Dim *positions) {
    if (window->rank < 1 || window->rank > MAX_WINDOW_RANK)
        ir_unsupported(b, "a window has %d axes, and 1 to %d are supported", window->rank,
                       MAX_WINDOW_RANK);
    if (x->shape.rank != window->rank + 2)
        ir_invalid(b, "a window of %d axes cannot slide over shape %s", window->rank,
                   shape_text(b->arena, x->shape));
    Shape shape = shape_into(dims, x->shape);
    for (int i = 0; i < window->rank; i++) {
        if (window->strides[i] < 1 || window->dilations[i] < 1 ||
            dim_highest(window->taps[i]) < 0 || dim_highest(window->pads_before[i]) < 0 ||
            dim_highest(window->pads_after[i]) < 0)
            ir_invalid(b, "strides and dilations must be positive, and padding not negative");
        dims[i + 1] = positions[i];
    }
    return shape;
}

Value *ir_conv(Builder *b, Value *x, Value *weights, const Window *window, int64_t groups,
               const Dim *positions) {
    check_same_type(b, x, weights);
    Dim dims[MAX_RANK], wanted[MAX_RANK];
    Shape shape = windowed_shape(b, dims, x, window, positions);
    if (weights->shape.rank != shape.rank || groups < 1)
        ir_invalid(b, "weights of shape %s in %lld groups do not fit an input of shape %s",
                   shape_text(b->arena, weights->shape), (long long)groups,
                   shape_text(b->arena, x->shape));
    Shape filter = matrices(wanted, (Shape){window->rank, window->taps},
                            from_end(weights->shape, 2), from_end(weights->shape, 1));
    Value *kernel =
        ir_conform(b, product_operand(b, weights), filter, "the window and the weights");
    Dim channels = dim_mul(from_end(weights->shape, 2), dim_of(groups)),
        features = from_end(weights->shape, 1);
    Dim fits = dim_equal(from_end(x->shape, 1), channels);
    if (dim_is(fits, 0))
        ir_invalid(b, "the input has %s channels, but the weights expect %s",
                   dim_text(b->arena, from_end(x->shape, 1)), dim_text(b->arena, channels));
    ir_require(b, fits, "the input has {} channels, but the weights expect {}",
               SHAPE(from_end(x->shape, 1), channels));
    Dim divides = dim_equal(dim_mod(features, dim_of(groups)), dim_of(0));
    if (dim_is(divides, 0))
        ir_invalid(b, "%s output channels cannot be split into %lld groups",
                   dim_text(b->arena, features), (long long)groups);
    ir_require(b, divides, "{} output channels cannot be split into {} groups",
               SHAPE(features, dim_of(groups)));
    Value *image =
        ir_slice(b, product_operand(b, x), shape.rank - 1, dim_of(0), channels, dim_of(1));
    dims[shape.rank - 1] = features;
    Node draft = {P_CONV, INPUTS(image, kernel), .product = {window, groups}};
    return ir_cast(b, emit_value(b, draft, image->dtype, shape), x->dtype);
}

Value *ir_allow(Builder *b, Value *product, unsigned shortcuts) {
    const Value *core = made_by(product, P_RESHAPE) ? product->node->inputs[0] : product;
    Node draft = *core->node;
    if (!is_product(draft.primitive) || !(shortcuts & ~draft.product.allowed))
        return product;
    draft.product.allowed |= shortcuts;
    return ir_reshape(b, emit_value(b, draft, core->dtype, core->shape), product->shape);
}

Value *ir_product_like(Builder *b, const Node *like, Value *x, Value *weights) {
    const Product *p = &like->product;
    return ir_allow(b,
                    like->primitive == P_MATMUL ? ir_matmul(b, x, weights)
                                                : ir_conv(b, x, weights, p->window, p->groups,
                                                          like->outputs->shape.dims + 1),
                    p->allowed);
}

Value *ir_product_as(Builder *b, const Node *like, Product product, Value **inputs, int count) {
    Node draft = {like->primitive, .input_count = count, .inputs = inputs, .product = product};
    return emit_value(b, draft, like->outputs->dtype, like->outputs->shape);
}

Value *ir_pool(Builder *b, Value *x, PoolKind kind, const Window *window, const Dim *positions) {
    if (dtype_kind(x->dtype) != KIND_FLOAT && !dtype_is_integer(x->dtype))
        ir_invalid(b, "a tensor of %s cannot be pooled", dtype_name(x->dtype));
    Dim dims[MAX_RANK];
    Shape shape = windowed_shape(b, dims, x, window, positions);
    Value *wide = ir_widen(b, x);
    Node draft = {P_POOL, INPUTS(wide), .pool = {window, kind}};
    return ir_cast(b, emit_value(b, draft, wide->dtype, shape), x->dtype);
}

static Value *as_float32(Builder *b, Value *x) {
    if (dtype_kind(x->dtype) != KIND_FLOAT)
        ir_invalid(b, "the operand must be a float, but is %s", dtype_name(x->dtype));
    return ir_cast(b, x, INGOT_FLOAT);
}

Value *ir_attention(Builder *b, Value *const inputs[ATTENTION_INPUTS], Attention attention) {
    static const char what[] = "the sizes that queries, keys and values share";
    Value *in[ATTENTION_INPUTS] = {0};
    Shape batch = SCALAR_SHAPE;
    for (int i = 0; i < ATTENTION_INPUTS; i++) {
        if (!inputs[i])
            continue;
        if (i == ATTENTION_KEEP && inputs[i]->dtype != INGOT_BOOL)
            ir_invalid(b, "the mask must be bool, but is %s", dtype_name(inputs[i]->dtype));
        in[i] = i == ATTENTION_RANGES ? ir_cast(b, inputs[i], INGOT_INT64)
                : i == ATTENTION_KEEP ? inputs[i]
                                      : as_float32(b, inputs[i]);
        if (in[i]->shape.rank >= 2)
            batch = ir_broadcast_shapes(b, batch, batch_axes(in[i]->shape));
        else if (i <= ATTENTION_V)
            ir_invalid(b, "queries, keys and values need at least two axes");
    }
    Value *q = in[ATTENTION_Q], *k = in[ATTENTION_K], *v = in[ATTENTION_V];
    Dim queries = from_end(q->shape, 2), width = from_end(v->shape, 1), dims[MAX_RANK];
    Dim depth = ir_require_equal(b, from_end(q->shape, 1), from_end(k->shape, 1), what);
    Dim keys = ir_require_equal(b, from_end(k->shape, 2), from_end(v->shape, 2), what);
    in[ATTENTION_Q] = as_matrices(b, q, batch, queries, depth, what);
    in[ATTENTION_K] = as_matrices(b, k, batch, keys, depth, what);
    in[ATTENTION_V] = as_matrices(b, v, batch, keys, width, what);
    for (int i = ATTENTION_BIAS; i < ATTENTION_INPUTS; i++)
        if (in[i])
            in[i] = ir_broadcast(
                b, in[i], matrices(dims, batch, queries, i == ATTENTION_RANGES ? dim_of(2) : keys));
    Node draft = {P_ATTENTION, .input_count = ATTENTION_INPUTS, .inputs = in,
                  .attention = attention};
    return ir_cast(b, emit_value(b, draft, INGOT_FLOAT, matrices(dims, batch, queries, width)),
                   inputs[ATTENTION_Q]->dtype);
}

Values ir_recurrent(Builder *b, Value *const inputs[RECURRENT_INPUTS], const Recurrent *recurrent) {
    static const int gate_counts[] = {[CELL_RNN] = 1, [CELL_GRU] = 3, [CELL_LSTM] = 4};
    const Value *gates = inputs[RECURRENT_GATES], *weights = inputs[RECURRENT_WEIGHTS];
    if (gates->shape.rank != 3 || weights->shape.rank != 2)
        ir_invalid(b, "a recurrent layer cannot have gates of shape %s and weights of shape %s",
                   shape_text(b->arena, gates->shape), shape_text(b->arena, weights->shape));
    if (dtype_kind(gates->dtype) != KIND_FLOAT)
        ir_invalid(b, "a recurrent layer needs floats, but is given %s", dtype_name(gates->dtype));
    Dim steps = gates->shape.dims[0], batch = gates->shape.dims[1], hidden = weights->shape.dims[0];
    Dim width = dim_mul(hidden, dim_of(gate_counts[recurrent->cell]));
    const Shape shapes[RECURRENT_INPUTS] = {
        [RECURRENT_GATES] = SHAPE(steps, batch, width),
        [RECURRENT_WEIGHTS] = SHAPE(hidden, width),
        [RECURRENT_HIDDEN] = SHAPE(batch, hidden),
        [RECURRENT_CELL] = SHAPE(batch, hidden),
        [RECURRENT_BIAS] = SHAPE(hidden),
        [RECURRENT_PEEPHOLES] = SHAPE(dim_mul(hidden, dim_of(3))),
        [RECURRENT_LENGTHS] = SHAPE(batch),
    };
    Value *in[RECURRENT_INPUTS] = {0};
    for (int i = 0; i < RECURRENT_INPUTS; i++) {
        if (!inputs[i])
            continue;
        if (i != RECURRENT_LENGTHS)
            check_same_type(b, gates, inputs[i]);
        in[i] =
            i == RECURRENT_LENGTHS ? ir_cast(b, inputs[i], INGOT_INT64) : ir_widen(b, inputs[i]);
        in[i] = ir_conform(b, in[i], shapes[i], "the sizes that a recurrent layer's inputs share");
    }
    DType dtype = in[RECURRENT_GATES]->dtype;
    Value outputs[] = {{.dtype = dtype, .shape = SHAPE(steps, batch, hidden)},
                       {.dtype = dtype, .shape = shapes[RECURRENT_HIDDEN]},
                       {.dtype = dtype, .shape = shapes[RECURRENT_CELL]}};
    Values results = emit(b, &(Node){P_RECURRENT, .input_count = RECURRENT_INPUTS, .inputs = in,
                                     .output_count = recurrent->cell == CELL_LSTM ? 3 : 2,
                                     .outputs = outputs, .recurrent = recurrent});
    EACH (result, results)
        *result = ir_cast(b, *result, gates->dtype);
    return results;
}

Values ir_call(Builder *b, const Call *call) {
    assert(builtin_find(call->kernel));
    Value *outputs = NEW(b->scope->arena, Value, call->output_count);
    for (int i = 0; i < call->output_count; i++)
        outputs[i] = (Value){.dtype = call->outputs[i].dtype, .shape = call->outputs[i].shape};
    Dims params = {(Dim *)call->params.dims, call->params.rank, call->params.rank};
    return emit(b, &(Node){P_CALL, .input_count = call->input_count,
                           .inputs = (Value **)call->inputs, .output_count = call->output_count,
                           .outputs = outputs, .call = {call->kernel, params}});
}
