#include "passes/padding/rows.h"

#include "kernels/builtin/irregular.h"

static Value *integer(Builder *b, int64_t number) {
    return ir_integer(b, INGOT_INT64, number);
}

static Value *flat(Builder *b, Value *x) {
    return ir_reshape(b, x, SHAPE(shape_elements(x->shape)));
}

static Value *any(Builder *b, Value *flags) {
    return ir_reduce(b, S_MAX, flat(b, before_broadcast(flags)), 1);
}

void require_none(Builder *b, Value *faults, const char *message) {
    Dim found = ir_read_count(b, ir_cast(b, ir_squeeze(b, any(b, faults), 0), INGOT_INT64));
    ir_require(b, dim_equal(found, dim_of(0)), message, SCALAR_SHAPE);
}

static Value *running_sum(Builder *b, Value *x) {
    TensorType line = {x->dtype, SHAPE(dim_of(1), shape_elements(x->shape), dim_of(1))};
    Value *input = ir_reshape(b, x, line.shape);
    Call call = {K_CUMULATE, &input, 1,
                 &line,      1,      SHAPE(dim_of(CUMULATE_SUM), dim_of(0), dim_of(0))};
    return ir_reshape(b, ir_call(b, &call).items[0], x->shape);
}

static Value *true_positions(Builder *b, Value *flags) {
    TensorType outputs[] = {{INGOT_INT64, flags->shape}, {INGOT_INT64, SCALAR_SHAPE}};
    Values found = ir_call(b, &(Call){K_TRUE_POSITIONS, &flags, 1, outputs, 2});
    return ir_slice(b, found.items[0], 0, dim_of(0), ir_read_count(b, found.items[1]), dim_of(1));
}

static Value *coordinate_of_rows(const RowIndex *index, int coordinate) {
    Value *length = ir_size(index->b, index->real->shape.dims[POSITION]);
    return ir_binary(index->b, coordinate == SEQUENCE ? S_DIV : S_REM, index->token, length);
}

RowIndex index_rows(Builder *b, Value *mask) {
    RowIndex index = {b, .real = ir_cast(b, mask, INGOT_BOOL)};
    if (mask->dtype != INGOT_BOOL)
        require_none(
            b, ir_unary(b, S_NOT, ir_binary(b, S_EQUAL, mask, ir_cast(b, index.real, mask->dtype))),
            "it may hold only 1 for a real token and 0 for padding");
    Value *is_first = ir_binary(b, S_EQUAL, ir_iota(b, shape_elements(mask->shape)), integer(b, 0));
    Value *stands_in = ir_binary(b, S_AND, is_first, ir_unary(b, S_NOT, any(b, index.real)));
    Value *kept = ir_binary(b, S_OR, flat(b, index.real), stands_in);
    Value *ones = ir_reshape(b, ir_cast(b, kept, INGOT_INT64), mask->shape);
    Value *so_far = running_sum(b, ones);
    Value *ends = ir_reduce(b, S_MAX, so_far, 1 << POSITION);
    Value *firsts = ir_sub(b, ends, ir_reduce(b, S_ADD, ones, 1 << POSITION));
    Value *limits = ir_concat(b, (Value *[]){firsts, ends}, 2, 1);
    index.row = ir_binary(b, S_MAX, ir_sub(b, so_far, integer(b, 1)), integer(b, 0));
    index.token = true_positions(b, kept);
    index.count = index.token->shape.dims[0];
    index.peers = ir_gather(b, limits, coordinate_of_rows(&index, SEQUENCE), 0);
    return index;
}

Shape rows_shape(const RowIndex *index, Shape shape, Tokens tokens) {
    Dims dims = {0};
    PUSH(index->b->arena, dims, index->count);
    Shape one = token_shape(index->b->arena, shape, tokens);
    for (int axis = 0; axis < one.rank; axis++)
        PUSH(index->b->arena, dims, one.dims[axis]);
    return (Shape){dims.count, dims.items};
}

/* Any tensor with tokens, as five axes: the two coordinates, and what lies round and between them.
 */
enum { FACTORS = 2 * COORDINATES + 1 };
typedef struct {
    Dim dims[FACTORS];    /* in the tensor's own order */
    Dim grouped[FACTORS]; /* [B, L, the rest...] */
    int order[FACTORS];   /* the transpose from the first to the second */
} Factors;

static Factors factors_of(Shape shape, Tokens tokens) {
    Dim span = shape_elements(shape), strides[COORDINATES], ratio;
    for (int i = 0; i < COORDINATES; i++)
        strides[i] = tokens.of[i].axis == NO_AXIS ? span : coordinate_stride(tokens.of[i], shape);
    Dim sequence_span = dim_mul(strides[SEQUENCE], tokens.of[SEQUENCE].size);
    int outer = dim_divide_exactly(strides[POSITION], sequence_span, &ratio) ? POSITION : SEQUENCE;
    Factors f = {.order = {outer == SEQUENCE ? 1 : 3, outer == SEQUENCE ? 3 : 1, 0, 2, 4}};
    for (int i = 0; i < COORDINATES; i++) {
        int coordinate = i ? !outer : outer;
        f.dims[2 * i + 1] = tokens.of[coordinate].size;
        dim_divide_exactly(span, dim_mul(strides[coordinate], f.dims[2 * i + 1]), &f.dims[2 * i]);
        span = strides[coordinate];
    }
    f.dims[FACTORS - 1] = span;
    for (int i = 0; i < FACTORS; i++)
        f.grouped[i] = f.dims[f.order[i]];
    return f;
}

/* From [B, L, the rest...], where the rest may be broadcast. */
static Value *ungrouped(Builder *b, Value *x, const Factors *f, Shape shape) {
    int back[FACTORS];
    for (int i = 0; i < FACTORS; i++)
        back[f->order[i]] = i;
    x = ir_transpose(b, ir_broadcast(b, x, (Shape){FACTORS, f->grouped}), back);
    return ir_reshape(b, x, shape);
}

Value *along_tokens(Builder *b, Value *x, Shape shape, Tokens tokens) {
    Factors f = factors_of(shape, tokens);
    x = ir_broadcast(b, x, (Shape){COORDINATES, f.grouped});
    x = ir_reshape(b, x, SHAPE(f.grouped[0], f.grouped[1], dim_of(1), dim_of(1), dim_of(1)));
    return ungrouped(b, x, &f, shape);
}

Value *unpack_rows(const RowIndex *index, Value *rows, Shape shape, Tokens tokens, double fill) {
    Builder *b = index->b;
    Factors f = factors_of(shape, tokens);
    rows = ir_reshape(b, rows, SHAPE(index->count, f.grouped[2], f.grouped[3], f.grouped[4]));
    Value *blank = rows->dtype == INGOT_STRING
                       ? ir_constant(b, INGOT_STRING, SCALAR_SHAPE, NEW(b->arena, int64_t, 1))
                       : ir_like(b, rows, fill);
    return ir_select(b, along_tokens(b, index->real, shape, tokens),
                     ungrouped(b, ir_gather(b, rows, index->row, 0), &f, shape), blank);
}

/* What a broadcast repeats for every sequence or position, such as a bias, is never written out. */
static Value *before_repeating(Value *x, Tokens *tokens) {
    Value *source = before_broadcast(x);
    Tokens varying = *tokens;
    for (Coordinate *c = varying.of; c < varying.of + COORDINATES; c++) {
        if (c->axis == NO_AXIS || dim_same(source->shape.dims[c->axis], x->shape.dims[c->axis]))
            continue;
        if (!dim_is(source->shape.dims[c->axis], 1))
            return x;
        *c = (Coordinate){NO_AXIS, dim_of(1), dim_of(1)};
    }
    *tokens = varying;
    return source;
}

Value *pack_rows(const RowIndex *index, Value *x, Tokens tokens) {
    Builder *b = index->b;
    Shape shape = rows_shape(index, x->shape, tokens);
    if (made_by(x, P_RESHAPE) && tokens_before_view(x->node, &tokens))
        return ir_reshape(b, pack_rows(index, x->node->inputs[0], tokens), shape);
    x = before_repeating(x, &tokens);
    bool by_sequence = tokens.of[SEQUENCE].axis != NO_AXIS,
         by_position = tokens.of[POSITION].axis != NO_AXIS;
    if (!by_sequence && !by_position)
        return ir_broadcast(b, x, shape);
    Factors f = factors_of(x->shape, tokens);
    Shape grouped = {FACTORS, f.grouped};
    Value *table = ir_transpose(b, ir_reshape(b, x, (Shape){FACTORS, f.dims}), f.order);
    table = ir_reshape(b, table, SHAPE(shape_span(grouped, 0, 2), elements_after(grouped, 1)));
    Value *keys = by_sequence && by_position
                      ? index->token
                      : coordinate_of_rows(index, by_sequence ? SEQUENCE : POSITION);
    Value *rows = ir_reshape(b, ir_gather(b, table, keys, 0), rows_shape(index, x->shape, tokens));
    return ir_broadcast(b, rows, shape);
}
