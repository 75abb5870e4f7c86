/* Picks rows from a table before widening them, so that the whole table is never wide. */
#include "kernels/builtin/core.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

/* A row of the table is a run of slices along the first axis of each value that it is made from. */
typedef struct {
    Builder *b;
    int64_t rows;
    Value *indices; /* a vector */
    bool checked;   /* whether some gather reads them */
} Lookup;

/* Whether each row of the node's result comes from that row of its inputs, and they take no more
 * room than it does or are widened from something that takes less. */
static bool works_by_rows(const Node *node, int64_t rows) {
    const Value *in = node->input_count ? node->inputs[0] : NULL, *out = node->outputs;
    if (!in || in->shape.rank == 0 || !shape_is_static(in->shape))
        return false;
    if (node->primitive == P_RESHAPE)
        return in->shape.dims[0].constant % rows == 0;
    if (!dim_same(in->shape.dims[0], out->shape.dims[0]))
        return false;
    switch (node->primitive) {
    case P_SCALAR:
    case P_BROADCAST: return true;
    case P_CONCAT: return node->axis != 0;
    case P_SLICE: return dim_is(node->slice.starts[0], 0) && dim_is(node->slice.steps[0], 1);
    case P_CALL: return node->call.kernel == K_COPY && shape_same(in->shape, out->shape);
    case P_CAST:
        return dtype_bits(in->dtype) <= dtype_bits(out->dtype) ||
               (dtype_is_half(out->dtype) && in->node->recipe.dequantizes);
    default: return false;
    }
}

/* Some rows of a constant, computed from those rows of what it is made from. The builder has
 * bounded the size of its recipe. */
static Value *rows_of(Lookup *lookup, Value *x) {
    Builder *b = lookup->b;
    const Node *node = x->node;
    Dim *dims = COPY(b->arena, Dim, x->shape.dims, x->shape.rank);
    dims[0] = dim_mul(lookup->indices->shape.dims[0], dim_of(dims[0].constant / lookup->rows));
    Shape shape = {x->shape.rank, dims};
    if (node->primitive == P_BROADCAST && dim_is(node->inputs[0]->shape.dims[0], 1))
        return ir_broadcast(b, node->inputs[0], shape);
    if (!works_by_rows(node, lookup->rows)) {
        Dim width = dim_of(shape_elements(x->shape).constant / lookup->rows);
        Value *table = ir_reshape(b, x, SHAPE(dim_of(lookup->rows), width));
        lookup->checked = true;
        return ir_reshape(b, ir_gather(b, table, lookup->indices, 0), shape);
    }
    Value **inputs = NEW(b->arena, Value *, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = rows_of(lookup, node->inputs[i]);
    if (node->primitive == P_CALL)
        return ir_call(b, &(Call){K_COPY, inputs, 1, &(TensorType){x->dtype, shape}, 1}).items[0];
    return ir_rebuild_as(b, node, inputs, shape);
}

static Value *gather_first(Rewriter *r, const Node *node) {
    if (node->primitive != P_GATHER || node->axis != 0 || node->outputs->constant)
        return NULL;
    Value *table = rewritten(r, node->inputs[0]), *indices = rewritten(r, node->inputs[1]);
    if (!table->constant || !table->node->recipe.dequantizes || shape_is_empty(table->shape))
        return NULL;
    Lookup lookup = {r->b, table->shape.dims[0].constant,
                     ir_reshape(r->b, indices, SHAPE(shape_elements(indices->shape)))};
    Value *rows = rows_of(&lookup, table);
    return lookup.checked ? ir_reshape(r->b, rows, node->outputs->shape) : NULL;
}

void gather_before_widening(Module *module) {
    rewrite_module(module, gather_first, NULL);
}
