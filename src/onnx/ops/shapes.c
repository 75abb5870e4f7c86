/* Operators that read a shape, or give the same elements another one. */
#include "onnx/importer.h"
#include "onnx/ops/formulas.h"

#include <inttypes.h>
#include <string.h>

static int clamped_axis(int64_t axis, int rank) {
    return (int)larger(0, smaller(axis < 0 ? axis + rank : axis, rank));
}

static Value *lower_shape(Lowering *l) {
    Shape shape = l->inputs[0]->shape;
    int start = clamped_axis(attr_int(l, "start", 0), shape.rank);
    int end = clamped_axis(attr_int(l, "end", shape.rank), shape.rank);
    return ir_sizes(l->b, INGOT_INT64, SHAPE(dim_of(larger(end - start, 0))),
                    end > start ? shape.dims + start : NULL);
}

static Value *lower_size(Lowering *l) {
    return ir_size(l->b, shape_elements(l->inputs[0]->shape));
}

/* Whether a symbolic size is arithmetic on other tensors' sizes, rather than data or a choice. */
static bool follows_from_shapes(Dim size, int depth) {
    if (dim_lowest(size) >= 0)
        return true;
    for (int t = 0; size.terms && t < size.terms->count; t++) {
        for (int i = 0; i < size.terms->items[t].count; i++) {
            const DimAtom *atom = size.terms->items[t].atoms[i];
            if (atom->low < 0 && (atom->op == SIZE_VARIABLE || atom->op == SIZE_SELECT ||
                                  depth == 0 || !follows_from_shapes(atom->a, depth - 1) ||
                                  !follows_from_shapes(atom->b, depth - 1)))
                return false;
        }
    }
    return true;
}

static Dim quotient(Dim total, Dim part) {
    Dim exact;
    return !dim_is(part, 0) && dim_divide_exactly(total, part, &exact) ? exact
                                                                       : dim_div(total, part);
}

/* Whether a size regroups the input's own, as batch * heads and height / 7 do. It cannot be -1. */
static bool regroups(Dim size, Dim count) {
    enum { SEARCH_DEPTH = 6 };
    Dim rest;
    return !dim_is_static(size) && follows_from_shapes(size, SEARCH_DEPTH) &&
           dim_symbols_within(size, count) &&
           (dim_lowest(size) >= 0 || dim_divide_exactly(count, size, &rest));
}

/* A Reshape's sizes. A set of axes has a bit for each. */
typedef struct {
    Shape from, to;
    uint32_t regrouped; /* axes whose size regroups the input's, and copies it if it comes to 0 */
    bool infers;        /* whether some size may be -1 */
} ReshapeTarget;

static Dim elements_if_copied(const ReshapeTarget *t, uint32_t copied) {
    Dim count = dim_of(1);
    for (int axis = 0; axis < t->to.rank; axis++)
        count = dim_mul(count, (copied >> axis & 1 ? t->from : t->to).dims[axis]);
    return count;
}

/* Whether there is a plain way for this size to be 0 in a valid reshape, where it then copies. */
static bool is_likely_to_copy(const ReshapeTarget *t, int axis) {
    Dim size = t->to.dims[axis], count = shape_elements(t->from), rest;
    if (!dim_divide_exactly(count, size, &rest) && /* so the input need not be empty */
        (t->infers || dim_same(elements_if_copied(t, 1u << axis), count) ||
         dim_same(elements_if_copied(t, t->regrouped), count)))
        return true;
    for (int other = 0; other < t->to.rank; other++) /* it is 0 whenever another size is */
        if (!dim_is_static(t->to.dims[other]) &&
            dim_divide_exactly(size, t->to.dims[other], &rest) && !dim_is(rest, 1))
            return true;
    return false;
}

static bool is_layer(const OnnxNode *node) {
    static const char *const words[] = {"MatMul", "Gemm", "Conv", "Einsum", "Attention",
                                        "Norm",   "LSTM", "GRU",  "RNN"};
    for (size_t i = 0; i < COUNT(words); i++)
        if (strstr(node->op_type, words[i]))
            return true;
    return false;
}

/* Whether a layer with weights may be computed from the node's result. Its speed depends on static
 * sizes, and it would seldom take the shape that copying a zero gives. */
static bool may_feed_a_layer(const Lowering *l) {
    enum { MAX_LOOKAHEAD = 256 };
    const OnnxGraph *graph = l->scope->graph;
    const OnnxNode *end = graph->nodes.items + graph->nodes.count;
    if (graph != l->scope->im->model->graph || end - l->node > MAX_LOOKAHEAD)
        return true;
    Map fed = {.arena = l->arena};
    for (const OnnxNode *node = l->node; node < end; node++) {
        bool depends = node == l->node;
        EACH (name, node->reads)
            depends |= name_get(&fed, *name) != NULL;
        if (depends && is_layer(node))
            return true;
        EACH (name, node->outputs)
            *name_slot(&fed, *name) = depends ? &fed : NULL;
    }
    return false;
}

/* A size that may copy is no longer equal to those that it came from, which hides the structure of
 * what follows from the passes. So it is taken as it stands, unless copying is likely or there is
 * little to lose. A run in which that would give a wrong shape fails. */
static void copy_regrouped_zeros(const Lowering *l, const ReshapeTarget *t, Dim *sizes) {
    Dim differs = dim_of(0), count = dim_of(1);
    for (int axis = 0; axis < t->to.rank; axis++) {
        Dim size = t->to.dims[axis], exact = size, rest;
        if (t->regrouped >> axis & 1 && !dim_divide_exactly(t->from.dims[axis], size, &rest))
            exact = dim_select(dim_equal(size, dim_of(0)), t->from.dims[axis], size);
        if (!dim_same(exact, size) &&
            (is_likely_to_copy(t, axis) || (t->infers && !may_feed_a_layer(l))))
            sizes[axis] = exact;
        differs = dim_max(differs, dim_less(sizes[axis], exact));
        count = dim_mul(count, exact);
    }
    Dim valid = t->infers ? dim_of(1) : dim_equal(count, shape_elements(t->from));
    ir_require(l->b, dim_equal(dim_min(differs, valid), dim_of(0)),
               "a computed size is 0, which asks to copy the input's; set 'allowzero' if 0 is "
               "meant, or fix the sizes with --shape",
               SCALAR_SHAPE);
}

static Value *lower_reshape(Lowering *l) {
    Value *x = l->inputs[0];
    Dims sizes = input_sizes(l, 1);
    if (sizes.count > MAX_RANK)
        ir_unsupported(l->b, "the shape has %d axes, and at most %d are supported", sizes.count,
                       MAX_RANK);
    bool zero_copies = !attr_int(l, "allowzero", 0);
    Dim inferred[MAX_RANK], inferred_count = dim_of(0), known = dim_of(1);
    uint32_t regrouped = 0;
    for (int axis = 0; axis < sizes.count; axis++) {
        Dim *size = &sizes.items[axis];
        inferred[axis] = dim_of(0);
        if (regroups(*size, shape_elements(x->shape))) {
            regrouped |= (uint32_t)(zero_copies && axis < x->shape.rank) << axis;
            continue;
        }
        inferred[axis] = dim_equal(*size, dim_of(-1));
        inferred_count = dim_add(inferred_count, inferred[axis]);
        if (zero_copies && axis < x->shape.rank)
            *size = dim_select(dim_equal(*size, dim_of(0)), x->shape.dims[axis], *size);
        else if (zero_copies)
            ir_require(l->b, dim_equal(dim_equal(*size, dim_of(0)), dim_of(0)),
                       "size 0 copies axis {}, which the input lacks", SHAPE(dim_of(axis)));
    }
    ir_require(l->b, dim_less(inferred_count, dim_of(2)), "only one size may be -1", SCALAR_SHAPE);
    Shape given = {sizes.count, COPY(l->arena, Dim, sizes.items, sizes.count)};
    if (regrouped)
        copy_regrouped_zeros(
            l, &(ReshapeTarget){x->shape, given, regrouped, !dim_is(inferred_count, 0)},
            sizes.items);
    for (int axis = 0; axis < sizes.count; axis++)
        known = dim_mul(known, dim_select(inferred[axis], dim_of(1), sizes.items[axis]));
    Dim rest = quotient(shape_elements(x->shape), known);
    for (int axis = 0; axis < sizes.count; axis++)
        sizes.items[axis] = dim_select(inferred[axis], rest, sizes.items[axis]);
    return ir_reshape(l->b, x, (Shape){sizes.count, sizes.items});
}

static Value *lower_flatten(Lowering *l) {
    Shape shape = l->inputs[0]->shape;
    int64_t given = attr_int(l, "axis", 1);
    int axis = given == shape.rank ? shape.rank : normal_axis(l, given, shape.rank);
    return ir_reshape(l->b, l->inputs[0],
                      SHAPE(shape_span(shape, 0, axis), shape_span(shape, axis, shape.rank)));
}

/* The axes of length 1. Where that depends on a symbol, what follows is lowered both ways. */
static uint32_t unit_axes(const Lowering *l, Shape shape) {
    uint32_t axes = 0;
    for (int axis = 0; axis < shape.rank; axis++)
        axes |= (uint32_t)decide(l, dim_equal(shape.dims[axis], dim_of(1)), (uint64_t)axis) << axis;
    return axes;
}

static Value *lower_squeeze(Lowering *l) {
    Shape shape = l->inputs[0]->shape;
    Ints given = unordered_axes(l, 1, shape.rank);
    uint32_t axes = given.count ? axis_mask(l, given, shape.rank) : unit_axes(l, shape);
    Dims kept = {0};
    for (int axis = 0; axis < shape.rank; axis++) {
        if (axes >> axis & 1)
            ir_require(l->b, dim_equal(shape.dims[axis], dim_of(1)),
                       "axis {} has length {}, so it cannot be squeezed",
                       SHAPE(dim_of(axis), shape.dims[axis]));
        else
            PUSH(l->arena, kept, shape.dims[axis]);
    }
    return ir_reshape(l->b, l->inputs[0], (Shape){kept.count, kept.items});
}

static Value *lower_unsqueeze(Lowering *l) {
    if (!l->inputs[1])
        require_attr(l, "axes");
    Shape shape = l->inputs[0]->shape;
    Ints given = l->inputs[1] ? constant_ints(l, 1) : attr_ints(l, "axes");
    int rank = shape.rank + given.count;
    uint32_t axes = axis_mask(l, given, rank);
    Dim dims[MAX_RANK];
    for (int axis = 0, from = 0; axis < rank; axis++)
        dims[axis] = axes >> axis & 1 ? dim_of(1) : shape.dims[from++];
    return ir_reshape(l->b, l->inputs[0], (Shape){rank, dims});
}

static Value *lower_transpose(Lowering *l) {
    int rank = l->inputs[0]->shape.rank, order[MAX_RANK];
    Ints perm = attr_ints(l, "perm");
    if (perm.count && axis_mask(l, perm, rank) != axes_from(0, rank))
        ir_invalid(l->b, "attribute 'perm' lists %d axes, but the input has %d", perm.count, rank);
    for (int axis = 0; axis < rank; axis++)
        order[axis] = perm.count ? normal_axis(l, perm.items[axis], rank) : rank - 1 - axis;
    return ir_transpose(l->b, l->inputs[0], order);
}

static Value *lower_expand(Lowering *l) {
    Value *x = l->inputs[0];
    Dims sizes = input_sizes(l, 1);
    return ir_broadcast(l->b, x,
                        ir_broadcast_shapes(l->b, x->shape, (Shape){sizes.count, sizes.items}));
}

static Value *lower_tile(Lowering *l) {
    Builder *b = l->b;
    Value *x = l->inputs[0];
    settle_length(l, 1, x->shape.rank, "the repeats");
    Dims repeats = input_small_sizes(l, 1, 2);
    if (repeats.count != x->shape.rank)
        ir_invalid(b, "it has %d repeats for %d axes", repeats.count, x->shape.rank);
    for (int axis = 0; axis < repeats.count; axis++) {
        Dim count = repeats.items[axis];
        Shape tiled = shape_with(l->arena, x->shape, axis, dim_mul(count, x->shape.dims[axis]));
        x = ir_unsqueeze(b, x, axis);
        x = ir_reshape(b, ir_broadcast(b, x, shape_with(l->arena, x->shape, axis, count)), tiled);
    }
    return x;
}

static Dim block_size(const Lowering *l) {
    require_rank(l, l->inputs[0], 4, 4, "the input");
    int64_t size = attr_int(l, "blocksize", 0);
    if (size < 1 || size > 1 << 20)
        ir_invalid(l->b, "attribute 'blocksize' cannot be %" PRId64, size);
    return dim_of(size);
}

static bool channels_come_first(const Lowering *l) {
    return attr_choice(l, "mode", CHOICES("DCR", "CRD"));
}

static Dim whole_blocks(Builder *b, Dim size, Dim block) {
    ir_require(b, dim_equal(dim_mod(size, block), dim_of(0)), "size {} is not a multiple of {}",
               SHAPE(size, block));
    return dim_div(size, block);
}

static Value *lower_depth_to_space(Lowering *l) {
    Builder *b = l->b;
    Dim k = block_size(l);
    Value *x = l->inputs[0];
    const Dim *in = x->shape.dims;
    Dim n = in[0], c = whole_blocks(b, in[1], dim_mul(k, k)), h = in[2], w = in[3];
    if (channels_come_first(l))
        x = ir_transpose(b, ir_reshape(b, x, SHAPE(n, c, k, k, h, w)), (int[]){0, 1, 4, 2, 5, 3});
    else
        x = ir_transpose(b, ir_reshape(b, x, SHAPE(n, k, k, c, h, w)), (int[]){0, 3, 4, 1, 5, 2});
    return ir_reshape(b, x, SHAPE(n, c, dim_mul(h, k), dim_mul(w, k)));
}

static Value *lower_space_to_depth(Lowering *l) {
    Builder *b = l->b;
    Dim k = block_size(l);
    const Dim *in = l->inputs[0]->shape.dims;
    Dim n = in[0], c = in[1], h = whole_blocks(b, in[2], k), w = whole_blocks(b, in[3], k);
    Value *x = ir_reshape(b, l->inputs[0], SHAPE(n, c, h, k, w, k));
    x = ir_transpose(
        b, x, channels_come_first(l) ? (int[]){0, 1, 3, 5, 2, 4} : (int[]){0, 3, 5, 1, 2, 4});
    return ir_reshape(b, x, SHAPE(n, dim_mul(c, dim_mul(k, k)), h, w));
}

const OpDef shape_ops[] = {
    {"Shape", 1, {1, 1}, ANY_TYPE, lower_shape},
    {"Size", 1, {1, 1}, ANY_TYPE, lower_size},
    {"Reshape",
     5,
     {2, 2},
     ANY_TYPE,
     lower_reshape,
     .note = "a size computed from the input's open sizes that comes to 0 copies, or in rare cases "
             "is an error of that run"},
    {"Flatten", 1, {1, 1}, ANY_TYPE, lower_flatten},
    {"Squeeze", 1, {1, 2}, ANY_TYPE, lower_squeeze},
    {"Unsqueeze", 1, {1, 2}, ANY_TYPE, lower_unsqueeze},
    {"Transpose", 1, {1, 1}, ANY_TYPE, lower_transpose},
    {"Expand", 8, {2, 2}, ANY_TYPE, lower_expand},
    {"Tile", 6, {2, 2}, ANY_TYPE, lower_tile},
    {"DepthToSpace", 1, {1, 1}, ANY_TYPE, lower_depth_to_space},
    {"SpaceToDepth", 1, {1, 1}, ANY_TYPE, lower_space_to_depth},
    {0},
};
