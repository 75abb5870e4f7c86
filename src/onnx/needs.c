/* Traces something that had to be known while compiling back to the model's inputs. */
#include "onnx/importer.h"

#include <string.h>

/* A trace takes time in proportion to the graph, so a model gets only so many. */
enum { MAX_TRACES = 64 };

typedef struct {
    Arena *arena;
    Map values, atoms; /* those that matter */
    LIST(Dim) pending;
    bool varies;    /* it depends on a loop's carried values */
    bool from_data; /* or on an input that is no list of integers */
} Trace;

static bool is_marked(const Map *map, const void *pointer) {
    return map_get(map, &pointer, sizeof pointer);
}

static void mark(Map *map, const void *pointer) {
    *map_slot(map, &pointer, sizeof pointer) = map;
}

static void mark_size(Trace *t, Dim size) {
    PUSH(t->arena, t->pending, size);
    while (t->pending.count) {
        const DimTerms *terms = t->pending.items[--t->pending.count].terms;
        for (int i = 0; terms && i < terms->count; i++) {
            for (int k = 0; k < terms->items[i].count; k++) {
                const DimAtom *atom = terms->items[i].atoms[k];
                if (is_marked(&t->atoms, atom))
                    continue;
                mark(&t->atoms, atom);
                PUSH(t->arena, t->pending, atom->a);
                PUSH(t->arena, t->pending, atom->b);
                PUSH(t->arena, t->pending, atom->c);
            }
        }
    }
}

static void mark_sizes(Trace *t, const Dim *sizes, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        mark_size(t, sizes[i]);
}

static bool has_marked_symbol(const Trace *t, const Dim *sizes, int count) {
    for (int i = 0; i < count; i++)
        if (dim_as_symbol(sizes[i]) && is_marked(&t->atoms, dim_as_symbol(sizes[i])))
            return true;
    return false;
}

static void trace_node(Trace *t, const Node *node) {
    bool matters = has_marked_symbol(t, node->defines.items, node->defines.count);
    for (int i = 0; i < node->output_count; i++)
        matters |= is_marked(&t->values, &node->outputs[i]);
    if (!matters || node->primitive == P_INPUT)
        return;
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i])
            mark(&t->values, node->inputs[i]);
    for (int i = 0; i < node->output_count; i++)
        mark_sizes(t, node->outputs[i].shape.dims, node->outputs[i].shape.rank);
    if (node->primitive == P_SIZES)
        mark_sizes(t, node->sizes, shape_elements(node->outputs->shape).constant);
    if (node->primitive == P_WRAP_INDEX)
        mark_size(t, node->limit);
    if (node->primitive == P_CALL)
        mark_sizes(t, node->call.params.items, node->call.params.count);
    if (node->primitive == P_SLICE) {
        mark_sizes(t, node->slice.starts, node->outputs->shape.rank);
        mark_sizes(t, node->slice.steps, node->outputs->shape.rank);
    }
}

/* Returns the model's graph. */
static const Graph *trace_back(Trace *t, const Builder *b) {
    for (;; b = b->outer) {
        for (int i = b->graph->nodes.count - 1; i >= 0; i--)
            trace_node(t, b->graph->nodes.items[i]);
        if (!b->outer)
            return b->graph;
        EACH (input, b->graph->inputs)
            t->varies |= is_marked(&t->values, *input);
    }
}

static Trace start_trace(const Scope *s) {
    Importer *im = s->im;
    if (im->problems.count >= MAX_TRACES)
        abandon_unless_lowered(im, FAILED);
    return (Trace){im->arena, {.arena = im->arena}, {.arena = im->arena}};
}

void raise_needs(Importer *im, Needs needs, const char *what) {
    static const char *const remedies[] = {
        [NEED_RANK] = "give the rank of input '%s' with --shape, writing ? for each open size",
        [NEED_SHAPE] = "fix the sizes of input '%s' with --shape or --dim",
        [NEED_VALUE] = "give the value of input '%s' with --const",
    };
    Text text = {.arena = im->arena};
    text_printf(&text, "%s must be known when compiling", what);
    EACH (need, needs) {
        text_printf(&text, "%s", need == needs.items ? "; " : ", and ");
        text_printf(&text, remedies[need->kind], need->input);
    }
    if (needs.count == 0)
        text_printf(&text, ", but here it is computed while running; export it as a constant");
    im->needs = needs;
    arena_fail(im->arena, needs.count ? INGOT_ERROR_ARGUMENT : INGOT_ERROR_UNSUPPORTED, "%s",
               text_string(&text));
}

static Needs finish_trace(const Scope *s, Trace *t) {
    const Graph *graph = trace_back(t, s->b);
    Needs needs = {0};
    for (int i = 0; i < graph->inputs.count && !t->varies; i++) {
        const Value *input = graph->inputs.items[i];
        const Port *port = &s->im->module->inputs.items[i];
        if (*port->part)
            continue;
        int before = needs.count;
        if (is_marked(&t->values, input))
            PUSH(t->arena, needs, (Need){port->name, NEED_VALUE});
        else if (has_marked_symbol(t, input->shape.dims, input->shape.rank))
            PUSH(t->arena, needs, (Need){port->name, NEED_SHAPE});
        t->from_data |=
            needs.count > before && (!dtype_is_integer(input->dtype) || input->shape.rank > 1);
    }
    return needs;
}

static Trace trace_of(const Scope *s, const Value *value, Dim size) {
    Trace t = start_trace(s);
    if (value)
        mark(&t.values, value);
    mark_size(&t, size);
    return t;
}

void need_value(const Scope *s, const Value *value, const char *what) {
    Trace t = trace_of(s, value, dim_of(0));
    raise_needs(s->im, finish_trace(s, &t), what);
}

void need_size(const Scope *s, Dim size, const char *what) {
    Trace t = trace_of(s, NULL, size);
    raise_needs(s->im, finish_trace(s, &t), what);
}

/* Lists of integers, such as axes, are worth a compilation each. Data and lengths are not. */
static void raise_if_worth_fixing(const Scope *s, Trace *t, const char *what) {
    Needs needs = finish_trace(s, t);
    if (s->may_peel || (needs.count && !t->from_data))
        raise_needs(s->im, needs, what);
}

void need_value_or_fork(const Scope *s, const Value *value, const char *what) {
    Trace t = trace_of(s, value, dim_of(0));
    raise_if_worth_fixing(s, &t, what);
}

void need_size_or_fork(const Scope *s, Dim size, const char *what) {
    Trace t = trace_of(s, NULL, size);
    raise_if_worth_fixing(s, &t, what);
}

void need_element_rank(const Scope *s, const Item *packed) {
    Trace t = start_trace(s);
    mark(&t.values, packed->packed.table);
    const Graph *graph = trace_back(&t, s->b);
    Needs needs = {0};
    for (int i = 0; i < graph->inputs.count; i++) {
        const Port *port = &s->im->module->inputs.items[i];
        bool matters = t.varies || is_marked(&t.values, graph->inputs.items[i]);
        if (matters && strcmp(port->part, "shapes") == 0 &&
            name_get(&s->im->unranked_sequences, port->name))
            PUSH(t.arena, needs, (Need){port->name, NEED_RANK});
    }
    if (needs.count == 0)
        ir_unsupported(s->b, "the sequence's tensors may differ in rank; give them all one rank");
    raise_needs(s->im, needs, "the rank of the sequence's tensors");
}
