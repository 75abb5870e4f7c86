#include "onnx/halves.h"

#include "kernels/builtin/irregular.h"
#include "onnx/importer.h"

enum { MAX_MOVES = 4 * MAX_RANK };

/* Redoes, in a half type, the moves that a float32 value was made by. */
typedef struct {
    Builder *b;
    DType half;
    bool may_round; /* the computed values that are joined with half ones */
    Map done;
} Narrowing;

static bool replaces_rows(const Node *node) {
    return node->primitive == P_CALL && node->call.kernel == K_SCATTER &&
           dim_is(node->call.params.items[0], SCATTER_REPLACE);
}

/* Whether the result's elements are those of the node's float operands. */
static bool only_moves(const Node *node) {
    Primitive p = node->primitive;
    return is_view(p) || p == P_CONCAT || p == P_GATHER || p == P_SELECT || replaces_rows(node);
}

static Value *narrowed(Narrowing *n, Value *x, int depth);

static Value *move_narrow(Narrowing *n, const Node *node, int depth) {
    Builder *b = n->b;
    Value **inputs = NEW(n->done.arena, Value *, node->input_count);
    bool any = false;
    for (int i = 0; i < node->input_count; i++) {
        if (node->inputs[i]->dtype != INGOT_FLOAT)
            continue;
        inputs[i] = narrowed(n, node->inputs[i], depth + 1);
        if (!inputs[i] && !n->may_round)
            return NULL;
        any |= inputs[i] != NULL;
    }
    if (!any)
        return NULL;
    for (int i = 0; i < node->input_count; i++) {
        Value *x = node->inputs[i];
        if (!inputs[i])
            inputs[i] = x->dtype == INGOT_FLOAT ? ir_cast(b, x, n->half) : x;
    }
    const Origin *previous = b->origin;
    b->origin = node->origin;
    Value output = {.dtype = n->half, .shape = node->outputs->shape};
    Node draft = *node;
    draft.outputs = &output;
    Value *result = ir_rebuild(b, &draft, inputs, NULL).items[0];
    b->origin = previous;
    return result;
}

/* NULL if `x` holds no half values, or if it would take a rounding that is not allowed. */
static Value *narrowed(Narrowing *n, Value *x, int depth) {
    const Node *node = x->node;
    if (node->primitive == P_CAST)
        return node->inputs[0]->dtype == n->half ? node->inputs[0] : NULL;
    if (node->primitive == P_CONSTANT) { /* small ones are folded, and equal ones are one value */
        Value *half = ir_cast(n->b, x, n->half);
        return ir_cast(n->b, half, INGOT_FLOAT) == x ? half : NULL;
    }
    if (depth == MAX_MOVES || !only_moves(node))
        return NULL;
    Value *result = map_get(&n->done, &x, sizeof x);
    if (!result) {
        result = move_narrow(n, node, depth);
        *map_slot(&n->done, &x, sizeof x) = result ? result : x;
    }
    return result == x ? NULL : result;
}

static Value *narrow_moves(Builder *b, Value *x, DType half, bool may_round) {
    Arena *scratch = arena_child(b->arena);
    Value *result = narrowed(&(Narrowing){b, half, may_round, {.arena = scratch}}, x, 0);
    arena_release(scratch);
    return result;
}

/* Only the new part of a cache is rounded, so the rest is never widened and can stay in place. */
static Value *converted(Builder *b, Value *x, DType dtype) {
    Value *moved = dtype_is_half(dtype) ? narrow_moves(b, x, dtype, true) : NULL;
    return moved ? moved : ir_cast(b, x, dtype);
}

static const Item *stored_as(Builder *b, const Item *item, DType dtype, DType half) {
    Item result = *item;
    result.half = half;
    if (item->kind == ITEM_TENSOR) {
        result.tensor = converted(b, item->tensor, dtype);
    } else if (item->kind == ITEM_OPEN_RANK) {
        result.open.padded = converted(b, item->open.padded, dtype);
    } else if (item->kind == ITEM_LIST) {
        result.list.dtype = dtype;
        result.list.elements = (Values){0};
        EACH (x, item->list.elements)
            PUSH(b->arena, result.list.elements, converted(b, *x, dtype));
    } else if (item->kind == ITEM_PACKED) {
        result.packed.form.dtype = dtype;
        result.packed.values = converted(b, item->packed.values, dtype);
    } else {
        result.optional.content = stored_as(b, item->optional.content, dtype, half);
    }
    return new_item(b->arena, result);
}

const Item *widened_item(Builder *b, const Item *item) {
    DType dtype = item_type(item);
    return dtype_is_half(dtype) && !item->half ? stored_as(b, item, INGOT_FLOAT, dtype) : item;
}

const Item *rounded_item(Builder *b, const Item *item) {
    return item->half ? stored_as(b, item, item->half, NOT_HALF) : item;
}

DType input_type(const Lowering *l, int input) {
    return l->input_items ? item_type(l->input_items[input]) : l->inputs[input]->dtype;
}

Value *rounded_input(const Lowering *l, int input) {
    return rounded_item(l->b, l->input_items[input])->tensor;
}

void widen_inputs(Lowering *l) {
    DType first_float = INGOT_UNDEFINED;
    for (int i = 0; i < l->input_count; i++) {
        DType dtype = l->input_items[i] ? input_type(l, i) : INGOT_UNDEFINED;
        if (first_float == INGOT_UNDEFINED && dtype_kind(dtype) == KIND_FLOAT)
            first_float = dtype;
        if (l->inputs[i] && dtype_is_half(dtype))
            l->inputs[i] = ir_cast(l->b, l->inputs[i], INGOT_FLOAT);
    }
    for (int i = 0; i < l->output_count; i++)
        l->output_types[i] = first_float;
}

/* Whether the output is a cache: half values with more put in, which the model gives back. Its
 * readers take it from the port, so that it is in memory once. */
static bool is_cache(const Lowering *l, int output) {
    const OnnxGraph *graph = l->scope->graph;
    const Value *y = l->outputs[output];
    const Node *node = made_by(y, P_RESHAPE) ? y->node->inputs[0]->node : y->node;
    return (node->primitive == P_CONCAT || replaces_rows(node)) &&
           graph == l->scope->im->model->graph &&
           is_read_from(graph, l->node->outputs.items[output], graph->nodes.count);
}

const Item *output_item(const Lowering *l, int output) {
    Value *y = l->outputs[output];
    DType half = l->output_types[output];
    if (y->dtype != INGOT_FLOAT || !dtype_is_half(half))
        return tensor_item(l->arena, y);
    Value *moved = narrow_moves(l->b, y, half, is_cache(l, output));
    return moved ? tensor_item(l->arena, moved)
                 : new_item(l->arena, (Item){ITEM_TENSOR, half, .tensor = y});
}
