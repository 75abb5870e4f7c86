/* The operators of ONNX Runtime that converters write where the standard has, or then had, none. */
#include "kernels/builtin/text.h"
#include "onnx/ops/spatial.h"
#include "onnx/ops/standard.h"

#include <inttypes.h>

static Value *lower_cdist(Lowering *l) {
    Builder *b = l->b;
    require_rank(l, l->inputs[0], 2, 2, "A");
    require_rank(l, l->inputs[1], 2, 2, "B");
    Value *x = l->inputs[0], *y = l->inputs[1];
    y = with_shape(l, y, SHAPE(y->shape.dims[0], x->shape.dims[1]), "B");
    Value *gaps = ir_sub(b, ir_unsqueeze(b, x, 2), ir_move_axis(b, y, 0, 1));
    Value *sums = ir_squeeze(b, ir_reduce(b, S_ADD, ir_mul(b, gaps, gaps), 1u << 1), 1);
    bool root = attr_choice(l, "metric", CHOICES("sqeuclidean", "euclidean"));
    return root ? ir_unary(b, S_SQRT, sums) : sums;
}

static Value *lower_murmur_hash(Lowering *l) {
    Value *x = l->inputs[0];
    if (dtype_size(x->dtype) < 4 || dtype_is_half(input_type(l, 0)))
        ir_invalid(l->b, "the input must hold strings, or numbers of 32 or 64 bits");
    TensorType type = {attr_int(l, "positive", 1) ? INGOT_UINT32 : INGOT_INT32, x->shape};
    return call_kernel(l->b, K_MURMUR_HASH, &x, 1, type,
                       SHAPE(dim_of((uint32_t)attr_int(l, "seed", 0))));
}

static Value *lower_range(Lowering *l) {
    Value **in = l->inputs, *delta = in[2] ? in[2] : ir_like(l->b, in[0], 1);
    return standard(l, (Standard){"Range", OPERANDS(in[0], in[1], delta)});
}

static Value *lower_expand_dims(Lowering *l) {
    Value *x = l->inputs[0];
    require_rank(l, x, 0, MAX_RANK - 1, "the input");
    return ir_unsqueeze(l->b, x, normal_axis(l, constant_int(l, 1), x->shape.rank + 1));
}

static Value *lower_unique(Lowering *l) {
    Value **results =
        standard_outputs(l, (Standard){"Unique", l->inputs, 1, ATTRS(INT_ATTR("sorted", 0))});
    l->outputs[1] = results[2];
    l->outputs[2] = results[3];
    return results[0];
}

/* PyTorch's Tensor.unfold: windows along an axis, with their elements on a new last one. */
static Value *lower_unfold(Lowering *l) {
    Builder *b = l->b;
    Value *x = l->inputs[0];
    require_rank(l, x, 1, MAX_RANK - 1, "the input");
    int axis = attr_axis(l, "dim", -1, x->shape.rank);
    require_attr(l, "size");
    int64_t size = attr_int(l, "size", 0), step = attr_int(l, "step", 1);
    if (smaller(size, step) < 1 || larger(size, step) > WINDOW_LIMIT)
        ir_invalid(b, "windows cannot have size %" PRId64 " and step %" PRId64, size, step);
    Dim length = x->shape.dims[axis], room = dim_sub(length, dim_of(size));
    ir_require(b, dim_less(dim_of(-1), room), "a window of {} does not fit an axis of length {}",
               SHAPE(dim_of(size), length));
    Value *starts = iota_along(b, dim_add(dim_div(room, dim_of(step)), dim_of(1)), 0, 2);
    Value *places = ir_add(b, times(b, starts, (double)step), ir_iota(b, dim_of(size)));
    return ir_move_axis(b, ir_gather(b, x, places, axis), axis + 1, x->shape.rank);
}

static Value *lower_time_warping(Lowering *l) {
    Builder *b = l->b;
    Value *x = l->inputs[0];
    require_rank(l, x, 2, 3, "the input");
    Dim rows = from_end(x->shape, 2), columns = from_end(x->shape, 1);
    if (x->shape.rank == 3)
        x = pick(b, with_shape(l, x, SHAPE(dim_of(1), rows, columns), "the input"), 0, 0);
    TensorType room = {INGOT_INT32, SHAPE(dim_of(2), dim_add(rows, columns))};
    Value *path =
        call_kernel(b, K_TIME_WARP, OPERANDS(ir_cast(b, x, INGOT_FLOAT)), room, SCALAR_SHAPE);
    Value *taken = ir_binary(b, S_LESS_EQUAL, ir_like(b, path, 0), pick(b, path, 0, 0));
    return ir_gather(b, path, true_positions(b, taken), 1);
}

/* The whole transposed convolution, less the pads that an input lists. */
static Value *lower_conv_transpose(Lowering *l) {
    enum { X, WEIGHTS, PADS, BIAS };
    Builder *b = l->b;
    Value **in = l->inputs;
    Value *y = standard(
        l, (Standard){"ConvTranspose", OPERANDS(in[X], in[WEIGHTS], in[BIAS]), .inherit = true});
    if (!in[PADS] || attr_auto_pad(l) != PAD_EXPLICIT)
        return y;
    int rank = y->shape.rank - 2;
    Dims pads = input_sizes(l, PADS);
    if (pads.count != 2 * rank)
        ir_invalid(b, "it has %d pads, but %d axes take %d", pads.count, rank, 2 * rank);
    for (int i = 0; i < rank; i++) {
        Dim before = pads.items[i], after = pads.items[rank + i], whole = y->shape.dims[2 + i];
        Dim length = dim_sub(whole, dim_add(before, after));
        ir_require(b, dim_less(dim_of(-1), dim_min(dim_min(before, after), length)),
                   "pads of {} and {} cannot be taken from a size of {}",
                   SHAPE(before, after, whole));
        y = slice_range(b, y, 2 + i, before, length);
    }
    return y;
}

#define MICROSOFT .domain = MICROSOFT_DOMAIN

const OpDef microsoft_converted_ops[] = {
    {"CDist", 1, {2, 2}, FLOATS, lower_cdist, MICROSOFT},
    {"MurmurHash3", 1, {1, 1}, NUMBERS | STRINGS, lower_murmur_hash, MICROSOFT},
    {"Range", 1, {2, 3}, NUMBERS, lower_range, MICROSOFT},
    {"ExpandDims", 1, {2, 2}, ANY_TYPE, lower_expand_dims, MICROSOFT},
    {"Unique", 1, {1, 1}, NUMBERS, lower_unique, .outputs = 3, MICROSOFT},
    {"UnfoldTensor", 1, {1, 1}, ANY_TYPE, lower_unfold, MICROSOFT},
    {"DynamicTimeWarping", 1, {1, 1}, FLOATS, lower_time_warping, MICROSOFT},
    {"ConvTransposeWithDynamicPads", 1, {2, 4}, FLOATS, lower_conv_transpose, MICROSOFT},
    {"GridSample", 1, {2, 2}, FLOATS, lower_namesake, MICROSOFT},
    {"Trilu", 1, {1, 2}, ANY_TYPE, lower_namesake, MICROSOFT},
    {"GatherND", 1, {2, 2}, ANY_TYPE, lower_namesake, MICROSOFT},
    {"Pad", 1, {2, 3}, ANY_TYPE, lower_namesake, MICROSOFT},
    {0},
};
