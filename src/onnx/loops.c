/* Builds loops. A body is first lowered for the sizes that it starts with. If it gives back others,
 * those sizes become symbols and it is lowered again, until nothing changes. If it gives back
 * another rank, as a sum that starts from a scalar does, one iteration is lowered ahead of it. */
#include "onnx/halves.h"
#include "onnx/importer.h"
#include "onnx/ops/formulas.h"

enum { MAX_PEELED = 2 };

Items lower_body(Scope *s, const OnnxGraph *graph, Items inputs) {
    Items outputs;
    Outcome outcome = lower_graph(scope_within(s, s->b), graph, inputs, &outputs);
    if (outcome == FORKED)
        need_value(s, s->im->fork.condition,
                   arena_printf(s->b->arena,
                                "the condition of %s, which decides a rank in its body,",
                                s->im->fork.origin->text));
    abandon_unless_lowered(s->im, outcome);
    return outputs;
}

static bool is_always_true(const Value *condition) {
    double value;
    return !condition || (ir_uniform_number(condition, &value) && value != 0);
}

/* A loop that cannot stop early has stacks whose length is known beforehand. */
static Value *with_known_length(Builder *b, Value *stack, Value *trip_count) {
    const Dim *count = trip_count ? ir_known_elements(b, trip_count) : NULL;
    if (!count || dim_lowest(*count) > DIM_LIMIT)
        return stack;
    return ir_reshape(b, stack, shape_with(b->arena, stack->shape, 0, dim_max(*count, dim_of(0))));
}

/* If `next` is `current` with more after it in memory, that; else NULL. A loop that adds only this
 * takes linear time, where one that copied the whole would take quadratic time. */
static Value *appended_part(Builder *b, const Value *current, Value *next) {
    int axis = shape_outer_axis(current->shape);
    Values joins = {0}, parts = {0};
    for (; made_by(next, P_CONCAT) && next->node->axis == axis; next = next->node->inputs[0])
        PUSH(b->arena, joins, next);
    if (next != current || joins.count == 0)
        return NULL;
    for (int i = joins.count - 1; i >= 0; i--)
        for (int j = 1; j < joins.items[i]->node->input_count; j++)
            PUSH(b->arena, parts, joins.items[i]->node->inputs[j]);
    return ir_concat(b, parts.items, parts.count, axis);
}

/* Loop.updates. The next values that are partial are cut down to what changes. */
static const Update *find_updates(Builder *body, Value **next) {
    Values current = body->graph->inputs;
    Update *updates = NEW(body->arena, Update, current.count);
    for (int i = 0; i < current.count; i++) {
        Value *part = appended_part(body, current.items[i], next[i]);
        int axis = shape_outer_axis(current.items[i]->shape);
        if (part)
            updates[i] =
                (Update){true, current.items[i]->shape.dims[axis], next[i]->shape.dims[axis]};
        next[i] = part ? part : next[i];
    }
    return updates;
}

static Iteration lower_iteration(const Scope *outer, Builder *b, const LoopSpec *spec,
                                 Dim iteration, Items carried) {
    iteration = dim_add(iteration, dim_of(spec->peeled));
    Scope *s = scope_within(outer, b);
    s->iterations = (Dims){0};
    EACH (enclosing, outer->iterations)
        PUSH(b->arena, s->iterations, *enclosing);
    PUSH(b->arena, s->iterations, iteration);
    return spec->body(s, iteration, carried, spec->state);
}

static void require_an_iteration(Builder *b, const LoopSpec *spec) {
    Dim runs = spec->start ? *ir_elements(b, spec->start) : dim_of(1);
    if (spec->trip_count)
        runs = dim_min(runs, dim_less(dim_of(0), *ir_elements(b, spec->trip_count)));
    ir_require(b, runs,
               "it ends after {} iterations, before a carried value has its final rank and type; "
               "give that a first value like the later ones",
               SHAPE(dim_of(spec->peeled)));
}

static Iteration peel_iteration(Scope *s, const LoopSpec *spec) {
    Builder *b = s->b;
    require_an_iteration(b, spec);
    Iteration first = lower_iteration(s, b, spec, dim_of(0), spec->carried);
    LoopSpec rest = *spec;
    rest.trip_count = spec->trip_count ? plus(b, spec->trip_count, -1) : NULL;
    rest.start = first.go_on;
    rest.carried = first.carried;
    rest.peeled++;
    Iteration last = lower_loop(s, &rest);
    for (int i = 0; i < last.stacked.count; i++) {
        const Item *one = first.stacked.items[i], *others = last.stacked.items[i];
        if (one->half || others->half)
            one = widened_item(b, one), others = widened_item(b, others);
        Value *head = ir_unsqueeze(b, one->tensor, 0), *tail = others->tensor;
        Dim length = tail->shape.dims[0];
        for (int axis = 1; axis < smaller(head->shape.rank, tail->shape.rank); axis++)
            ir_require(b,
                       dim_select(length, dim_equal(head->shape.dims[axis], tail->shape.dims[axis]),
                                  dim_of(1)),
                       "all iterations must give a stacked output one shape", SCALAR_SHAPE);
        tail = ir_reshape(b, tail, shape_with(b->arena, head->shape, 0, length));
        last.stacked.items[i] = tensor_from(b->arena, one, ir_concat(b, OPERANDS(head, tail), 0));
    }
    return last;
}

Iteration lower_loop(Scope *s, const LoopSpec *spec) {
    Builder *b = s->b, *body;
    Arena *arena = b->arena;
    int count = spec->carried.count;
    Form *forms = NEW(arena, Form, count);
    for (int i = 0; i < count; i++)
        forms[i] = form_of(b, spec->carried.items[i]);

    Dim iteration;
    Dims changing;
    Iteration next;
    bool stable;
    do {
        body = builder_nested(b);
        body->origin = b->origin;
        iteration = dim_symbol(b->module->dims, "iteration", 0, DIM_LIMIT);
        changing = (Dims){0};
        Items given = {0};
        for (int i = 0; i < count; i++)
            PUSH(arena, given,
                 input_item(body, forms[i], arena_printf(arena, "carried%d", i), &changing));
        next = lower_iteration(s, body, spec, iteration, given);
        stable = true;
        for (int i = 0; i < count; i++) {
            Form before = forms[i], returned = form_of(body, next.carried.items[i]);
            if (form_join(arena, &forms[i], form_outside(arena, returned, iteration)))
                stable &= form_same(before, forms[i]);
            else if (spec->peeled < MAX_PEELED)
                return peel_iteration(s, spec);
            else
                ir_unsupported(b,
                               "a carried value still changes its rank or type after %d "
                               "iterations, from %s to %s; keep both the same",
                               MAX_PEELED, item_text(arena, given.items[i]),
                               item_text(arena, next.carried.items[i]));
        }
    } while (!stable);

    Values initial = {0}, outputs = {0};
    PUSH(arena, outputs, next.go_on ? next.go_on : ir_integer(body, INGOT_BOOL, true));
    for (int i = 0; i < count; i++) {
        append_parts(b, spec->carried.items[i], forms[i], &initial);
        append_parts(body, next.carried.items[i], forms[i], &outputs);
    }
    EACH (item, next.stacked)
        PUSH(arena, outputs, (*item)->tensor);
    const Update *updates = find_updates(body, outputs.items + 1);
    Loop loop = {builder_finish(body, outputs.items, outputs.count), initial.count, iteration,
                 updates};
    Value *trip_count = spec->trip_count ? spec->trip_count : ir_integer(b, INGOT_INT64, INT64_MAX);
    Value *start = spec->start ? spec->start : ir_integer(b, INGOT_BOOL, true);
    Value *const *parts =
        ir_loop(b, trip_count, start, initial.items, loop, (Shape){changing.count, changing.items})
            .items;

    Iteration last = {0};
    for (int i = 0; i < count; i++)
        PUSH(arena, last.carried, item_from_parts(arena, forms[i], &parts));
    bool runs_out = is_always_true(spec->start) && is_always_true(next.go_on);
    for (int i = 0; i < next.stacked.count; i++)
        PUSH(arena, last.stacked,
             tensor_from(arena, next.stacked.items[i],
                         runs_out ? with_known_length(b, parts[i], spec->trip_count) : parts[i]));
    return last;
}
