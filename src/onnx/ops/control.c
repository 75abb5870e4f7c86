/* If, Loop and Scan. */
#include "onnx/halves.h"
#include "onnx/importer.h"
#include "onnx/ops/formulas.h"
#include "onnx/size_names.h"
#include "onnx/state.h"

static Value *typed_scalar(const Lowering *l, const Item *item, DType dtype, const char *what) {
    if (!is_any_tensor(item) || padded_tensor(item)->dtype != dtype)
        ir_invalid(l->b, "%s must be a tensor of %s, but is %s", what, dtype_name(dtype),
                   item_text(l->arena, item));
    return as_scalar(l, padded_tensor(item), what);
}

static bool ends_the_model(const Lowering *l) {
    const OnnxGraph *graph = l->scope->im->model->graph;
    return l->node == &graph->nodes.items[graph->nodes.count - 1];
}

static Outcome lower_branch(Scope *side, bool holds, void *state, Items *out_results) {
    const Lowering *l = state;
    const OnnxGraph *graph = attr_graph(l, holds ? "then_branch" : "else_branch");
    enter_branch(side, l->node, graph);
    Outcome outcome = lower_graph(side, graph, (Items){0}, out_results);
    out_results->count = l->output_count;
    for (int i = 0; outcome == LOWERED && i < l->output_count; i++) {
        const Item **result = &out_results->items[i];
        /* Rounding for the ports within the branches keeps a merged decoder's caches narrow. */
        if (ends_the_model(l))
            *result = rounded_item(side->b, *result);
        *result = state_for_placeholder(l, i, *result);
    }
    return outcome;
}

static Value *lower_if(Lowering *l) {
    Scope *s = l->scope;
    if (attr_graph(l, "then_branch")->outputs.count < l->output_count ||
        attr_graph(l, "else_branch")->outputs.count < l->output_count)
        ir_invalid(l->b, "a branch has fewer outputs than the node's %d", l->output_count);
    Value *condition = typed_scalar(l, l->input_items[0], INGOT_BOOL, "the condition");
    TwoWays ways = {{condition, site_of(l), l->b->origin}, lower_branch, l};
    Items results = {0};
    bool holds;
    if (!fork_is_decided(s, ways.fork, &holds))
        abandon_unless_lowered(s->im, lower_both_ways(s, &ways, &results));
    if (fork_is_decided(s, ways.fork, &holds))
        abandon_unless_lowered(s->im, lower_branch(scope_within(s, l->b), holds, l, &results));
    for (int i = 0; i < l->output_count; i++)
        l->output_items[i] = results.items[i];
    return NULL;
}

static Items inputs_between(const Lowering *l, int from, int to) {
    Items items = {0};
    for (int i = from; i < to; i++) {
        if (!l->input_items[i])
            ir_invalid(l->b, "its input %d is required", i);
        PUSH(l->arena, items, l->input_items[i]);
    }
    return items;
}

/* Shares out a body's outputs from `first` on: the carried items, then the tensors to stack. */
static Iteration split_outputs(Builder *b, Items outputs, int first, int carried) {
    if (outputs.count < first + carried)
        ir_invalid(b, "its body has %d outputs, but needs at least %d", outputs.count,
                   first + carried);
    Iteration next = {0};
    for (int i = first; i < outputs.count; i++) {
        if (i < first + carried)
            PUSH(b->arena, next.carried, outputs.items[i]);
        else if (is_any_tensor(outputs.items[i]))
            PUSH(b->arena, next.stacked, outputs.items[i]);
        else
            ir_invalid(b, "its body's output %d is stacked, so it must be a tensor", i);
    }
    return next;
}

static Value *set_outputs(Lowering *l, Iteration last) {
    for (int i = 0; i < l->output_count; i++) {
        if (i < last.carried.count)
            l->output_items[i] = last.carried.items[i];
        else if (i - last.carried.count < last.stacked.count)
            l->output_items[i] = last.stacked.items[i - last.carried.count];
    }
    return NULL;
}

/* Some exporters declare the iteration number and the condition with shape [1]. */
static const Item *as_declared(Builder *b, Value *scalar, const OnnxGraph *body, int input) {
    if (input < body->inputs.count && body->inputs.items[input].type->dims.count == 1)
        scalar = ir_unsqueeze(b, scalar, 0);
    return tensor_item(b->arena, scalar);
}

static Iteration loop_step(Scope *s, Dim iteration, Items carried, void *state) {
    Lowering within = *(const Lowering *)state;
    Builder *b = within.b = s->b;
    const OnnxGraph *body = attr_graph(&within, "body");
    Items inputs = {0};
    PUSH(b->arena, inputs, as_declared(b, ir_size(b, iteration), body, 0));
    PUSH(b->arena, inputs, as_declared(b, ir_integer(b, INGOT_BOOL, true), body, 1));
    EACH (item, carried)
        PUSH(b->arena, inputs, *item);
    Items outputs = lower_body(s, body, inputs);
    Iteration next = split_outputs(b, outputs, 1, carried.count);
    /* The standard's table ignores this where the node has no condition input. ONNX Runtime does
     * not, and ONNX Script writes a `for` loop with a `break` in just that way. */
    next.go_on = typed_scalar(&within, outputs.items[0], INGOT_BOOL, "its body's condition");
    return next;
}

static Value *lower_onnx_loop(Lowering *l) {
    LoopSpec spec = {.carried = inputs_between(l, 2, l->input_count), loop_step, l};
    if (l->input_items[0])
        spec.trip_count = typed_scalar(l, l->input_items[0], INGOT_INT64, "the trip count");
    if (l->input_items[1])
        spec.start = typed_scalar(l, l->input_items[1], INGOT_BOOL, "the condition");
    return set_outputs(l, lower_loop(l->scope, &spec));
}

typedef struct {
    const Lowering *l;
    Items states;
    Items scanned;  /* tensors, each along axis 0 */
    Value *lengths; /* opset 8 only, and optional */
} Scan;

static Value *row_at(Builder *b, Value *x, Dim position) {
    return ir_squeeze(b, slice_range(b, x, 0, position, dim_of(1)), 0);
}

static const Item *item_row(Builder *b, const Item *x, Dim position) {
    return tensor_from(b->arena, x, row_at(b, x->tensor, position));
}

static Value *reversed(Builder *b, Value *x) {
    Dim length = x->shape.dims[0];
    return ir_slice(b, x, 0, dim_sub(length, dim_of(1)), length, dim_of(-1));
}

/* Entry `index` of an attribute that has one for each scan input or output; 0 by default. */
static int64_t entry_of(const Lowering *l, const char *name, int index) {
    Ints entries = attr_ints(l, name);
    if (entries.count && index >= entries.count)
        ir_invalid(l->b, "attribute '%s' has too few entries", name);
    return entries.count ? entries.items[index] : 0;
}

static Dim common_length(Builder *b, Items tensors, int axis, const char *what) {
    Dim length = tensors.items[0]->tensor->shape.dims[axis];
    EACH (x, tensors)
        length = ir_require_equal(b, length, (*x)->tensor->shape.dims[axis], what);
    return length;
}

static Iteration scan_step(Scope *s, Dim iteration, Items states, void *state) {
    const Scan *scan = state;
    Items inputs = {0};
    EACH (item, states)
        PUSH(s->b->arena, inputs, *item);
    EACH (x, scan->scanned)
        PUSH(s->b->arena, inputs, item_row(s->b, *x, iteration));
    return split_outputs(s->b, lower_body(s, attr_graph(scan->l, "body"), inputs), 0, states.count);
}

static Iteration run_scan(Scope *s, Scan *scan, const char *directions) {
    Dim length = common_length(s->b, scan->scanned, 0, "the lengths of the scan inputs");
    EACH (x, scan->scanned)
        if (entry_of(scan->l, directions, (int)(x - scan->scanned.items)))
            *x = tensor_from(s->b->arena, *x, reversed(s->b, (*x)->tensor));
    return lower_loop(s, &(LoopSpec){ir_size(s->b, length), NULL, scan->states, scan_step, scan});
}

static Scan read_scan(const Lowering *l, int first) {
    int64_t count = attr_int(l, "num_scan_inputs", 0);
    if (count < 1 || count > l->input_count - first)
        ir_invalid(l->b, "attribute 'num_scan_inputs' does not fit its %d inputs", l->input_count);
    int states_end = l->input_count - (int)count;
    return (Scan){l, inputs_between(l, first, states_end),
                  inputs_between(l, states_end, l->input_count)};
}

/* A tensor like `item`, which is of either kind, with other elements or sizes. */
static const Item *with_padded(Arena *arena, const Item *item, Value *padded) {
    Item result = *item;
    *(item->kind == ITEM_TENSOR ? &result.tensor : &result.open.padded) = padded;
    return new_item(arena, result);
}

static const Item *scan_output(const Lowering *l, const Item *stack, int index) {
    Value *y = padded_tensor(stack);
    int64_t given = entry_of(l, "scan_output_axes", index);
    if (stack->kind == ITEM_OPEN_RANK && (given < 0 || given >= __builtin_ctz(stack->open.ranks)))
        ir_unsupported(l->b,
                       "the rank of scan output %d varies, so its axis must count from the front, "
                       "and be one that every rank has",
                       index);
    int axis = normal_axis(l, given, y->shape.rank);
    y = entry_of(l, "scan_output_directions", index) ? reversed(l->b, y) : y;
    return with_padded(l->arena, stack, ir_move_axis(l->b, y, 0, axis));
}

static Value *lower_scan(Lowering *l) {
    Builder *b = l->b;
    Scan scan = read_scan(l, 0);
    for (int i = 0; i < scan.scanned.count; i++) {
        const Item *x = scan.scanned.items[i];
        int axis = normal_axis(l, entry_of(l, "scan_input_axes", i), x->tensor->shape.rank);
        scan.scanned.items[i] = tensor_from(l->arena, x, ir_move_axis(b, x->tensor, axis, 0));
    }
    Iteration last = run_scan(l->scope, &scan, "scan_input_directions");
    for (int i = 0; i < last.stacked.count; i++)
        last.stacked.items[i] = scan_output(l, last.stacked.items[i], i);
    return set_outputs(l, last);
}

/* Scans one member of the batch, and gives all its results to be stacked. */
static Iteration batch_step(Scope *s, Dim member, Items none, void *state) {
    (void)none;
    const Scan *batch = state;
    Builder *b = s->b;
    Dim longest = common_length(b, batch->scanned, 1, "the lengths of the scan inputs");
    Dim length = batch->lengths ? *ir_elements(b, row_at(b, batch->lengths, member)) : longest;
    ir_require(b, dim_less(length, dim_add(longest, dim_of(1))),
               "a sequence length is {}, but the inputs hold only {}", SHAPE(length, longest));
    Scan scan = {batch->l};
    EACH (item, batch->states)
        PUSH(b->arena, scan.states, item_row(b, *item, member));
    EACH (x, batch->scanned)
        PUSH(b->arena, scan.scanned,
             tensor_from(b->arena, *x,
                         slice_range(b, row_at(b, (*x)->tensor, member), 0, dim_of(0), length)));
    Iteration last = run_scan(s, &scan, "directions");
    Iteration results = split_outputs(b, last.carried, 0, 0);
    EACH (item, last.stacked) {
        Value *y = padded_tensor(*item);
        y = ir_pad(b, y, 0, dim_of(0), dim_sub(longest, y->shape.dims[0]),
                   zero_scalar(b, y->dtype));
        PUSH(b->arena, results.stacked, with_padded(b->arena, *item, y));
    }
    return results;
}

/* In opset 8 every input and output has a batch axis first. */
static Value *lower_batched_scan(Lowering *l) {
    Scan scan = read_scan(l, 1);
    scan.lengths = l->inputs[0];
    Items all = {0};
    for (int i = 0; i < l->input_count; i++) {
        if (!l->inputs[i])
            continue;
        require_rank(l, l->inputs[i], i > scan.states.count ? 2 : 1, i ? MAX_RANK : 1, "an input");
        PUSH(l->arena, all, l->input_items[i]);
    }
    Value *size = ir_size(l->b, common_length(l->b, all, 0, "the batch sizes"));
    return set_outputs(l, lower_loop(l->scope, &(LoopSpec){size, .body = batch_step, &scan}));
}

const OpDef control_ops[] = {
    {"If", 1, {1, 1}, BOOLS, lower_if, .outputs = VARIADIC},
    {"Loop",
     1,
     {0, VARIADIC},
     0,
     lower_onnx_loop,
     .outputs = VARIADIC,
     .containers = true,
     .note = "as in ONNX Runtime, the body's condition counts even without a condition input"},
    {"Scan", 8, {0, VARIADIC}, 0, lower_batched_scan, .outputs = VARIADIC},
    {"Scan", 9, {1, VARIADIC}, ANY_TYPE, lower_scan, .outputs = VARIADIC},
    {0},
};
