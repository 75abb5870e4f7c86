/* Builds loops. A body is first lowered for the sizes that it starts with. If it gives back others,
 * those sizes become symbols and it is lowered again, until nothing changes. */
#include "onnx/importer.h"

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

typedef struct {
    const Item *initial;
    Form form;
    bool replaced; /* the initial item was a dummy of another rank, so the loop has to run */
} Carried;

/* Widens the form to cover what the body gives back, and says whether it already did. */
static bool is_stable(Builder *b, Carried *carried, Form next, bool unread) {
    Form before = carried->form;
    if (form_join(b->arena, &carried->form, next))
        return form_same(before, carried->form);
    if (!unread || carried->replaced)
        ir_unsupported(b,
                       "a carried value starts as %s but comes back as %s of rank %d; give it a "
                       "first value of that type and rank",
                       item_text(b->arena, carried->initial), dtype_name(next.dtype),
                       next.shape.rank);
    carried->initial = absent_item(b, next)->optional.content;
    carried->form = form_of(b, carried->initial);
    carried->replaced = true;
    return false;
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

Iteration lower_loop(Scope *s, const LoopSpec *spec) {
    Builder *b = s->b, *body;
    Arena *arena = b->arena;
    int count = spec->carried.count;
    Carried *carried = NEW(arena, Carried, count);
    for (int i = 0; i < count; i++)
        carried[i] = (Carried){spec->carried.items[i], form_of(b, spec->carried.items[i])};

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
                 input_item(body, carried[i].form, arena_printf(arena, "carried%d", i), &changing));
        next = spec->body(scope_within(s, body), iteration, given, spec->state);
        stable = true;
        for (int i = 0; i < count; i++) {
            Form returned = form_outside(arena, form_of(body, next.carried.items[i]), iteration);
            stable &= is_stable(b, &carried[i], returned, spec->unread && spec->unread[i]);
        }
    } while (!stable);

    Values initial = {0}, outputs = {0};
    PUSH(arena, outputs, next.go_on ? next.go_on : ir_integer(body, INGOT_BOOL, true));
    for (int i = 0; i < count; i++) {
        append_parts(b, carried[i].initial, carried[i].form, &initial);
        append_parts(body, next.carried.items[i], carried[i].form, &outputs);
    }
    EACH (value, next.stacked)
        PUSH(arena, outputs, *value);
    Loop loop = {builder_finish(body, outputs.items, outputs.count), initial.count, iteration};
    Value *trip_count = spec->trip_count ? spec->trip_count : ir_integer(b, INGOT_INT64, INT64_MAX);
    Value *start = spec->start ? spec->start : ir_integer(b, INGOT_BOOL, true);
    Value *const *parts =
        ir_loop(b, trip_count, start, initial.items, loop, (Shape){changing.count, changing.items})
            .items;

    Iteration last = {0};
    for (int i = 0; i < count; i++) {
        if (carried[i].replaced)
            ir_require(b, iteration,
                       "it ran no iteration, so a carried value has the wrong rank or type",
                       SCALAR_SHAPE);
        PUSH(arena, last.carried, item_from_parts(arena, carried[i].form, &parts));
    }
    bool runs_out = is_always_true(spec->start) && is_always_true(next.go_on);
    for (int i = 0; i < next.stacked.count; i++)
        PUSH(arena, last.stacked,
             runs_out ? with_known_length(b, parts[i], spec->trip_count) : parts[i]);
    return last;
}
