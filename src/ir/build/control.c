/* If and Loop. */
#include "ir/build/emit.h"

typedef struct {
    Arena *arena;
    Values inputs;
    Map seen;
} Captures;

static void capture(Captures *captures, const Graph *body, Value *const *values, int count) {
    for (int i = 0; i < count; i++) {
        if (!values[i] || values[i]->node->graph == body)
            continue;
        void **slot = map_slot(&captures->seen, &values[i], sizeof(Value *));
        if (!*slot)
            PUSH(captures->arena, captures->inputs, values[i]);
        *slot = values[i];
    }
}

static void capture_from(Captures *captures, const Graph *body) {
    EACH (node, body->nodes)
        capture(captures, body, (*node)->inputs, (*node)->input_count);
    capture(captures, body, body->outputs.items, body->outputs.count);
}

Values emit_control(Builder *b, Node draft) {
    Captures captures = {b->scope->arena, .seen = {b->scope->arena}};
    for (int i = 0; i < draft.input_count; i++)
        PUSH(captures.arena, captures.inputs, draft.inputs[i]);
    if (draft.primitive == P_IF) {
        capture_from(&captures, draft.branches.then_body);
        capture_from(&captures, draft.branches.else_body);
    } else {
        capture_from(&captures, draft.loop.body);
    }
    draft.inputs = captures.inputs.items;
    draft.input_count = captures.inputs.count;
    return emit(b, &draft);
}

static bool mentions_any(Dim size, Dims symbols) {
    EACH (symbol, symbols)
        if (dim_mentions(size, *symbol))
            return true;
    return false;
}

static void add_symbols_of(Builder *b, const Graph *body, Dims *symbols) {
    EACH (node, body->nodes)
        EACH (symbol, (*node)->defines)
            PUSH(b->scope->arena, *symbols, *symbol);
}

static Dim define_size(Builder *b, Node *draft, const char *prefix) {
    const char *name =
        arena_printf(b->arena, "%s%d_%d", prefix, b->module->value_count, draft->defines.count);
    Dim symbol = dim_symbol(b->module->dims, name, 0, DIM_LIMIT);
    PUSH(b->arena, draft->defines, symbol);
    return symbol;
}

static Value *as_scalar(Builder *b, Value *x, DType dtype, const char *what) {
    if (x->dtype != dtype)
        ir_invalid(b, "%s must be %s, but is %s", what, dtype_name(dtype), dtype_name(x->dtype));
    return ir_reshape(b, x, SCALAR_SHAPE);
}

static void check_alike(Builder *b, const Value *x, const Value *y, const char *what) {
    if (x->dtype != y->dtype || x->shape.rank != y->shape.rank)
        ir_invalid(b, "%s must agree in type and rank, but are %s %s and %s %s", what,
                   dtype_name(x->dtype), shape_text(b->arena, x->shape), dtype_name(y->dtype),
                   shape_text(b->arena, y->shape));
}

Values ir_if(Builder *b, Value *condition, Graph *then_body, Graph *else_body) {
    int count = then_body->outputs.count;
    if (count != else_body->outputs.count)
        ir_invalid(b, "the branches have %d and %d outputs", count, else_body->outputs.count);
    condition = as_scalar(b, condition, INGOT_BOOL, "the condition");
    Node draft = {P_IF, INPUTS(condition), .output_count = count,
                  .outputs = NEW(b->scope->arena, Value, count),
                  .branches = {then_body, else_body}};
    Dims inner = {0};
    add_symbols_of(b, then_body, &inner);
    add_symbols_of(b, else_body, &inner);
    for (int i = 0; i < count; i++) {
        const Value *x = then_body->outputs.items[i], *y = else_body->outputs.items[i];
        check_alike(b, x, y, "the branches' outputs");
        Dim *dims = COPY(b->scope->arena, Dim, x->shape.dims, x->shape.rank);
        for (int axis = 0; axis < x->shape.rank; axis++)
            if (!dim_same(dims[axis], y->shape.dims[axis]) || mentions_any(dims[axis], inner))
                dims[axis] = define_size(b, &draft, "branch");
        draft.outputs[i] = (Value){.dtype = x->dtype, .shape = {x->shape.rank, dims}};
    }
    return emit_control(b, draft);
}

/* The first value of a carried tensor, with the sizes that do not change written as in the body. */
static Value *initial_value(Builder *b, Value *first, const Value *input, const Value *next,
                            Dims changing) {
    check_alike(b, first, input, "a carried value and the body's input");
    check_alike(b, input, next, "a carried value's input and output");
    Dim dims[MAX_RANK];
    Shape shape = shape_into(dims, input->shape);
    for (int axis = 0; axis < shape.rank; axis++) {
        if (mentions_any(dims[axis], changing))
            dims[axis] = first->shape.dims[axis];
        else if (dim_is(dim_equal(dims[axis], next->shape.dims[axis]), 0))
            ir_invalid(b, "a carried value changes its shape from %s to %s",
                       shape_text(b->arena, input->shape), shape_text(b->arena, next->shape));
    }
    return ir_conform(b, first, shape, "the sizes of a carried value");
}

Values ir_loop(Builder *b, Value *trip_count, Value *start, Value *const *carried, Loop loop,
               Shape changing) {
    const Graph *body = loop.body;
    int count = body->outputs.count - 1;
    if (body->inputs.count != loop.carried || count < loop.carried)
        ir_invalid(b, "the body's inputs and outputs do not match the %d carried values",
                   loop.carried);
    Arena *arena = b->scope->arena;
    Node draft = {P_LOOP,
                  .input_count = 2 + loop.carried,
                  .output_count = count,
                  .inputs = NEW(arena, Value *, 2 + loop.carried),
                  .outputs = NEW(arena, Value, count),
                  .loop = loop};
    draft.inputs[0] = as_scalar(b, trip_count, INGOT_INT64, "the trip count");
    draft.inputs[1] = as_scalar(b, start, INGOT_BOOL, "the condition");
    PUSH(b->arena, draft.defines, loop.iteration);
    for (int i = 0; i < changing.rank; i++)
        PUSH(b->arena, draft.defines, changing.dims[i]);
    for (int i = 0; i < loop.carried; i++) {
        const Value *input = body->inputs.items[i];
        draft.inputs[2 + i] =
            initial_value(b, carried[i], input, body->outputs.items[1 + i], draft.defines);
        draft.outputs[i] = *input;
    }
    Dims inner = {0};
    EACH (symbol, draft.defines)
        PUSH(arena, inner, *symbol);
    add_symbols_of(b, body, &inner);
    for (int i = loop.carried; i < count; i++) {
        const Value *slice = body->outputs.items[1 + i];
        check_rank(b, slice->shape.rank + 1);
        Dim *dims = NEW(arena, Dim, slice->shape.rank + 1);
        dims[0] = loop.iteration;
        for (int axis = 0; axis < slice->shape.rank; axis++) {
            Dim size = slice->shape.dims[axis];
            dims[axis + 1] = mentions_any(size, inner) ? define_size(b, &draft, "stacked") : size;
        }
        draft.outputs[i] = (Value){.dtype = slice->dtype, .shape = {slice->shape.rank + 1, dims}};
    }
    return emit_control(b, draft);
}
