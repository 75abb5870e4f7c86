/* Makes one gather of those that follow each other along neighbouring axes, as in resizing or
 * padding an image. Each element is then copied once, not once for each axis. */
#include "kernels/builtin/irregular.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

enum {
    MIN_ROW = 16,       /* elements that pay for an index of their own */
    MIN_GRID_ROWS = 32, /* that pay for working out how to shuffle their columns */
    MIN_GRID_COLUMNS = 8,
    MOST_COLOURS = 4,
};

/* A constant index that is out of range must fail in its gather, and only if that runs. */
static bool can_join(const Rewriter *r, const Node *node) {
    if (node->primitive != P_GATHER || node->inputs[1]->shape.rank != 1 || node->outputs->constant)
        return false;
    Dim length = node->inputs[0]->shape.dims[node->axis];
    Value *indices = rewritten(r, node->inputs[1]);
    return !indices->constant || !dim_is_static(length) ||
           has_sizes_within(r, indices, 0, (double)length.constant - 1);
}

static Dim row_after(Shape shape, int axis) {
    return shape_span(shape, axis + 1, shape.rank);
}

static bool picks_rows(const Node *gather) {
    return dim_estimate(row_after(gather->inputs[0]->shape, gather->axis)) >= MIN_ROW;
}

/* Gathers, by their axes from `first` to `last`, and what the earliest reads. */
typedef struct {
    const Node *gathers[MAX_RANK];
    int first, last;
    const Value *source;
} Chain;

static Chain chain_to(const Rewriter *r, const Node *node, bool only_rows) {
    Chain c = {.first = node->axis, .last = node->axis, .source = node->inputs[0]};
    c.gathers[node->axis] = node;
    for (const Node *earlier = c.source->node;
         use_count(r, c.source) == 1 && earlier->graph == node->graph && can_join(r, earlier) &&
         (!only_rows || picks_rows(earlier)) &&
         (earlier->axis == c.first - 1 || earlier->axis == c.last + 1);
         earlier = c.source->node) {
        c.gathers[earlier->axis < c.first ? --c.first : ++c.last] = earlier;
        c.source = earlier->inputs[0];
    }
    return c;
}

/* A view may have to be copied to join its axes, which picking a few rows does not repay. */
static bool joining_pays(const Chain *c, Shape result) {
    return c->first < c->last &&
           !(is_view(c->source->node->primitive) &&
             dim_estimate(shape_elements(result)) < dim_estimate(shape_elements(c->source->shape)));
}

/* Where each row of the result lies among those of the axes from `first` to `last`. */
static Value *joined_indices(Rewriter *r, const Node *const *gathers, int first, int last) {
    Builder *b = r->b;
    const Origin *origin = b->origin;
    Value *rows = NULL;
    for (int axis = first; axis <= last; axis++) {
        const Node *gather = gathers[axis];
        Dim length = gather->inputs[0]->shape.dims[axis];
        b->origin = gather->origin; /* which a bad index is blamed on */
        Value *own = ir_wrap_index(b, rewritten(r, gather->inputs[1]), length);
        b->origin = origin;
        rows = rows ? ir_add(b, ir_unsqueeze(b, ir_mul(b, rows, ir_size(b, length)), axis - first),
                             own)
                    : own;
    }
    return rows;
}

static Value *gather_rows(Rewriter *r, const Chain *c) {
    Shape data = c->source->shape;
    Dim dims[MAX_RANK];
    int rank = data.rank - (c->last - c->first);
    for (int i = 0; i < rank; i++)
        dims[i] = i == c->first ? shape_span(data, c->first, c->last + 1)
                                : data.dims[i < c->first ? i : i + c->last - c->first];
    Value *table = ir_reshape(r->b, rewritten(r, c->source), (Shape){rank, dims});
    return ir_gather(r->b, table, joined_indices(r, c->gathers, c->first, c->last), c->first);
}

/* The axis that a grid's columns start at. Pixels are too short to be its rows. */
static int first_column_axis(const Chain *c) {
    const Dim pixel = row_after(c->source->shape, c->last - 1);
    return c->last - (c->last - 1 > c->first && dim_highest(pixel) <= MOST_COLOURS);
}

static bool suits_grid(const Chain *c, Shape result) {
    const int split = first_column_axis(c);
    return !picks_rows(c->gathers[c->last]) && dtype_size(c->source->dtype) <= 4 &&
           dim_estimate(shape_span(result, 0, split)) >= MIN_GRID_ROWS &&
           dim_estimate(row_after(result, split - 1)) >= MIN_GRID_COLUMNS;
}

static Value *gather_grid(Rewriter *r, const Chain *c, Shape result) {
    Builder *b = r->b;
    const Shape data = c->source->shape;
    const int split = first_column_axis(c);
    const Dim planes = shape_span(data, 0, c->first), pixel = row_after(data, c->last);
    const Dim rows = shape_span(result, c->first, split), width = row_after(result, split - 1);
    Value *starts = ir_mul(b, joined_indices(r, c->gathers, split, c->last), ir_size(b, pixel));
    Value *columns = ir_add(b, ir_unsqueeze(b, starts, starts->shape.rank), ir_iota(b, pixel));
    Value *operands[] = {
        ir_reshape(b, rewritten(r, c->source),
                   SHAPE(planes, shape_span(data, c->first, split), row_after(data, split - 1))),
        ir_reshape(b, joined_indices(r, c->gathers, c->first, split - 1), SHAPE(rows)),
        ir_reshape(b, columns, SHAPE(width))};
    const TensorType type = {c->source->dtype, SHAPE(planes, rows, width)};
    const Call call = {K_GATHER_GRID, operands, COUNT(operands), &type, 1};
    return ir_reshape(b, ir_call(b, &call).items[0], result);
}

static Value *join(Rewriter *r, const Node *node) {
    if (!can_join(r, node))
        return NULL;
    const Shape result = node->outputs->shape;
    const Chain all = chain_to(r, node, false), rows = chain_to(r, node, true);
    if (joining_pays(&all, result) && suits_grid(&all, result))
        return gather_grid(r, &all, result);
    return picks_rows(node) && joining_pays(&rows, result) ? gather_rows(r, &rows) : NULL;
}

void join_gathers(Module *module) {
    rewrite_module(module, join, NULL);
}
