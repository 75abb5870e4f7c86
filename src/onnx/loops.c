/* Builds loops. A body is first lowered for the sizes and ranks that it starts with. If it gives
 * back others, those become open and it is lowered again, until nothing changes.
 *
 * Code for open ranks and axes is slow and large. So where a body needs it, as for a sum that
 * starts from a scalar or an axis that is the counter, an iteration that is sure to run is peeled:
 * it is lowered ahead of the loop, with all that is known of it. That unrolls a short loop. */
#include "onnx/halves.h"
#include "onnx/importer.h"
#include "onnx/ops/formulas.h"

enum { MAX_PEELED = 2, MAX_UNROLLED = 32 };

Items lower_body(Scope *s, const OnnxGraph *graph, Items inputs) {
    Scope *body = scope_within(s, s->b);
    body->closed_graph = graph;
    body->span = NULL;
    Items outputs;
    Outcome outcome = lower_graph(body, graph, inputs, &outputs);
    if (outcome == FORKED)
        need_value(s, s->im->fork.condition,
                   arena_printf(s->b->arena,
                                "the condition of %s, which decides a type in its body,",
                                s->im->fork.origin->text));
    abandon_unless_lowered(s->im, outcome);
    return outputs;
}

static bool is_always(const Value *condition, bool truth) {
    double value;
    return condition ? ir_uniform_number(condition, &value) && (value != 0) == truth : truth;
}

/* NULL unless it follows from shapes. */
static const Dim *known_trip_count(Builder *b, const LoopSpec *spec) {
    return spec->trip_count ? ir_known_elements(b, spec->trip_count) : NULL;
}

static bool surely_runs(Builder *b, const LoopSpec *spec) {
    const Dim *count = known_trip_count(b, spec);
    return is_always(spec->start, true) && (!spec->trip_count || (count && dim_lowest(*count) > 0));
}

/* A loop that cannot stop early has stacks whose length is known beforehand. */
static Value *with_known_length(Builder *b, Value *stack, const Dim *count) {
    if (!count || dim_lowest(*count) > DIM_LIMIT)
        return stack;
    return ir_reshape(b, stack, shape_with(b->arena, stack->shape, 0, dim_max(*count, dim_of(0))));
}

static Iteration lower_iteration(const Scope *outer, Builder *b, const LoopSpec *spec,
                                 Dim iteration, Items carried, bool may_peel) {
    iteration = dim_add(iteration, dim_of(spec->peeled));
    Scope *s = scope_within(outer, b);
    s->may_peel = may_peel;
    s->iterations = (Dims){0};
    EACH (enclosing, outer->iterations)
        PUSH(b->arena, s->iterations, *enclosing);
    PUSH(b->arena, s->iterations, iteration);
    return spec->body(s, iteration, carried, spec->state);
}

/* A loop in the making. */
typedef struct {
    Scope *scope;
    const LoopSpec *spec;
    bool may_peel; /* so that it is given up, rather than built for open ranks or axes */
    Form *forms;   /* of the carried items */
    Builder *body;
    Dim iteration;
    Dims changing;
    Iteration next, last;
} Draft;

/* Lowers the body once. False if that has widened the forms. */
static bool draft_body(Draft *d) {
    Builder *b = d->scope->b;
    Arena *arena = b->arena;
    d->body = builder_nested(b);
    d->iteration = dim_symbol(b->module->dims, "iteration", 0, DIM_LIMIT);
    d->changing = (Dims){0};
    Items given = {0};
    for (int i = 0; i < d->spec->carried.count; i++)
        PUSH(arena, given,
             input_item(d->body, d->forms[i], arena_printf(arena, "carried%d", i), &d->changing));
    d->next = lower_iteration(d->scope, d->body, d->spec, d->iteration, given, d->may_peel);
    bool stable = true;
    for (int i = 0; i < given.count; i++) {
        const Item *next = d->next.carried.items[i];
        Form *form = &d->forms[i], before = *form;
        if (!form_join(arena, form, form_outside(arena, form_of(d->body, next), d->iteration)) ||
            (d->may_peel && form->ranks && !form->sequence))
            ir_unsupported(b, "a carried value changes from %s to %s; keep its type the same",
                           item_text(arena, given.items[i]), item_text(arena, next));
        stable &= form_same(before, *form);
    }
    return stable;
}

static void build_loop(void *state) {
    Draft *d = state;
    const LoopSpec *spec = d->spec;
    Builder *b = d->scope->b;
    Arena *arena = b->arena;
    int count = spec->carried.count;
    d->forms = NEW(arena, Form, count);
    for (int i = 0; i < count; i++)
        d->forms[i] = form_of(b, spec->carried.items[i]);
    while (!draft_body(d)) {
    }

    Values initial = {0}, outputs = {0};
    PUSH(arena, outputs, d->next.go_on ? d->next.go_on : ir_integer(d->body, INGOT_BOOL, true));
    for (int i = 0; i < count; i++) {
        append_parts(b, spec->carried.items[i], d->forms[i], &initial);
        append_parts(d->body, d->next.carried.items[i], d->forms[i], &outputs);
    }
    EACH (item, d->next.stacked)
        append_parts(d->body, *item, form_of(d->body, *item), &outputs);
    Loop loop = {builder_finish(d->body, outputs.items, outputs.count), initial.count,
                 d->iteration};
    Value *trip_count = spec->trip_count ? spec->trip_count : ir_integer(b, INGOT_INT64, INT64_MAX);
    Value *start = spec->start ? spec->start : ir_integer(b, INGOT_BOOL, true);
    Shape changing = {d->changing.count, d->changing.items};
    Value *const *parts = ir_loop(b, trip_count, start, initial.items, loop, changing).items;

    for (int i = 0; i < count; i++)
        PUSH(arena, d->last.carried, item_from_parts(arena, d->forms[i], &parts));
    bool runs_out = is_always(spec->start, true) && is_always(d->next.go_on, true);
    EACH (entry, d->next.stacked) {
        Value *stack = with_known_length(b, *parts++, runs_out ? known_trip_count(b, spec) : NULL);
        Dim rank = (*entry)->kind == ITEM_TENSOR ? item_rank(*entry) : (*parts++)->shape.dims[1];
        PUSH(arena, d->last.stacked, stack_item(arena, *entry, stack, rank));
    }
}

/* A peeled iteration's entry, and then the `others`, which may be NULL. */
static const Item *stack_after(Builder *b, const Item *entry, const Item *others) {
    static const char message[] = "all iterations must give a stacked output one shape";
    if (others && (entry->half || others->half))
        entry = widened_item(b, entry), others = widened_item(b, others);
    Value *stack = ir_unsqueeze(b, padded_tensor(entry), 0);
    if (others) {
        Value *tail = padded_tensor(others);
        Dim length = tail->shape.dims[0];
        Dim alike = dim_equal(dim_add(item_rank(entry), dim_of(1)), item_rank(others));
        for (int axis = 1; axis < smaller(stack->shape.rank, tail->shape.rank); axis++)
            alike = dim_min(alike, dim_equal(stack->shape.dims[axis], tail->shape.dims[axis]));
        ir_require(b, dim_select(length, alike, dim_of(1)), message, SCALAR_SHAPE);
        tail = ir_reshape(b, tail, shape_with(b->arena, stack->shape, 0, length));
        stack = ir_concat(b, OPERANDS(stack, tail), 0);
    }
    return stack_item(b->arena, entry, stack, item_rank(entry));
}

static Iteration peel_iteration(Scope *s, const LoopSpec *spec) {
    Builder *b = s->b;
    Iteration first = lower_iteration(s, b, spec, dim_of(0), spec->carried, s->may_peel);
    LoopSpec rest = *spec;
    rest.trip_count = spec->trip_count ? plus(b, spec->trip_count, -1) : NULL;
    rest.start = first.go_on;
    rest.carried = first.carried;
    rest.peeled++;
    const Dim *left = known_trip_count(b, &rest);
    bool ends = is_always(rest.start, false) || (left && dim_is(*left, 0));
    Iteration last = ends ? first : lower_loop(s, &rest);
    for (int i = 0; i < last.stacked.count; i++)
        last.stacked.items[i] =
            stack_after(b, first.stacked.items[i], ends ? NULL : last.stacked.items[i]);
    return last;
}

static bool can_peel(Builder *b, const LoopSpec *spec) {
    const Dim *count = known_trip_count(b, spec);
    return surely_runs(b, spec) &&
           (spec->peeled < MAX_PEELED || (count && dim_highest(*count) <= MAX_UNROLLED));
}

static const char *no_context(void *state) {
    (void)state;
    return "";
}

Iteration lower_loop(Scope *s, const LoopSpec *spec) {
    Draft draft = {s, spec, can_peel(s->b, spec)};
    int problems = s->im->problems.count;
    if (!draft.may_peel) {
        build_loop(&draft);
    } else if (attempt(s->im, build_loop, no_context, &draft) != LOWERED) {
        s->im->problems.count = problems;
        return peel_iteration(s, spec);
    }
    return draft.last;
}
