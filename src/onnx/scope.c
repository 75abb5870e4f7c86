/* Lowers graphs node by node. A node that fails is recorded and its outputs are marked, so that
 * everything that does not depend on it is still checked. */
#include "base/hash.h"
#include "onnx/halves.h"
#include "onnx/operators.h"
#include "onnx/size_names.h"

#include <string.h>

/* What the outputs of a failed node, and a function's absent inputs, are bound to. */
static const Item failed_item, missing_item;

enum { MAX_SCOPE_DEPTH = 4 * MAX_NESTING, MAX_INPUTS_SHOWN = 8 };

/* Ends the whole import, rather than one node. */
static _Noreturn void exceed_limit(Importer *im, const char *message) {
    im->budget = -1;
    arena_fail(im->arena, INGOT_ERROR_UNSUPPORTED, "%s", message);
}

Scope *scope_within(const Scope *outer, Builder *b) {
    Scope *s = COPY(b->arena, Scope, outer, 1);
    s->b = b;
    s->items = (Map){.arena = b->arena};
    s->outer = outer;
    if (++s->depth > MAX_SCOPE_DEPTH)
        exceed_limit(s->im, "functions and control flow are nested too deeply, or a function "
                            "calls itself");
    return s;
}

void scope_bind(Scope *s, const char *name, const Item *item) {
    if (*name)
        *name_slot(&s->items, name) = (void *)(item ? item : &failed_item);
}

const Item *scope_find(const Scope *s, const char *name) {
    for (const Scope *within = s; within; within = within->outer) {
        const Item *item = name_get(&within->items, name);
        if (item)
            return item == &failed_item ? NULL : item;
    }
    ir_invalid(s->b, "no node, input or initializer gives the tensor '%s'", name);
}

uint64_t site_of(const Lowering *l) {
    return hash_bytes(&l->node, sizeof l->node, l->scope->site);
}

static void free_status(void *status) {
    ingot_error_free(status);
}

Outcome attempt(Importer *im, void (*body)(void *state), const char *(*context)(void *state),
                void *state) {
    Status status = arena_try(im->arena, body, state);
    if (!status)
        return LOWERED;
    ingot_error_kind kind = ingot_error_get_kind(status);
    if (im->budget < 0 || kind == INGOT_ERROR_MEMORY || kind == INGOT_ERROR_CANCELLED)
        arena_raise(im->arena, status);

    Outcome abandoned = im->abandoned;
    Needs needs = im->needs;
    im->abandoned = LOWERED;
    im->needs = (Needs){0};
    if (abandoned != LOWERED) {
        ingot_error_free(status);
        return abandoned;
    }
    arena_defer(im->arena, free_status, status);
    const char *message =
        arena_printf(im->arena, "%s: %s", context(state), ingot_error_message(status));
    PUSH(im->arena, im->problems, (Problem){kind, message, needs});
    return FAILED;
}

void abandon_unless_lowered(Importer *im, Outcome outcome) {
    if (outcome == LOWERED)
        return;
    im->abandoned = outcome;
    arena_fail(im->arena, INGOT_ERROR_INTERNAL, "a lowering was abandoned outside any node");
}

static const char *count_text(Arena *arena, Arity arity) {
    if (arity.max == VARIADIC)
        return arena_printf(arena, "at least %d", arity.min);
    return arity.min == arity.max ? arena_printf(arena, "%d", arity.min)
                                  : arena_printf(arena, "%d to %d", arity.min, arity.max);
}

static void check_operands(const Lowering *l) {
    const OpDef *def = l->def;
    if (l->input_count < def->inputs.min || l->input_count > def->inputs.max)
        ir_invalid(l->b, "it has %d inputs, but takes %s", l->input_count,
                   count_text(l->arena, def->inputs));
    if (l->output_count > larger(def->outputs, 1))
        ir_invalid(l->b, "it has %d outputs, but gives at most %d", l->output_count,
                   (int)larger(def->outputs, 1));
    for (int i = 0; i < l->input_count; i++) {
        bool required = i < def->inputs.min || (def->inputs.max == VARIADIC && def->inputs.min > 0);
        if (!l->input_items[i] && required)
            ir_invalid(l->b, "its input %d is required", i);
        if (l->input_items[i] && !l->inputs[i] && !def->containers)
            ir_invalid(l->b, "its input %d must be a tensor", i);
    }
    if (def->types && l->inputs[0])
        require_type(l, l->inputs[0], def->types, "its first input");
}

static Value *apply_scalar(Lowering *l) {
    return l->input_count == 1 ? ir_unary(l->b, l->def->scalar, l->inputs[0])
                               : ir_binary(l->b, l->def->scalar, l->inputs[0], l->inputs[1]);
}

static void apply_operator(Lowering *l) {
    check_operands(l);
    check_attribute_names(l);
    widen_inputs(l);
    Value *first = l->def->lower ? l->def->lower(l) : apply_scalar(l);
    if (first)
        l->outputs[0] = first;
    for (int i = 0; i < l->output_count; i++)
        if (l->outputs[i] && output_wanted(l, i))
            l->output_items[i] = output_item(l, i);
}

static void call_function(Lowering *l, const OnnxFunction *function) {
    const OnnxGraph *body = &function->body;
    if (l->input_count > body->inputs.count || l->output_count > body->outputs.count)
        ir_invalid(l->b, "its function has only %d inputs and %d outputs", body->inputs.count,
                   body->outputs.count);
    Scope *s = scope_within(l->scope, l->b);
    s->outer = NULL;
    s->opsets = &function->opsets;
    s->function = function;
    s->caller = l;
    s->site = site_of(l);
    Items inputs = {0}, outputs;
    for (int i = 0; i < body->inputs.count; i++)
        PUSH(l->arena, inputs, i < l->input_count ? l->input_items[i] : NULL);
    abandon_unless_lowered(s->im, lower_graph(s, body, inputs, &outputs));
    for (int i = 0; i < l->output_count; i++)
        l->output_items[i] = outputs.items[i];
}

/* A variadic entry's arrays are as long as the node's, and have room for the first few. */
static int room_for(int most, int listed) {
    return most == VARIADIC ? listed + 2 : (int)larger(larger(most, listed), 1);
}

/* An operator sees one rank, and so is lowered for each that a tensor may have. */
static const Item *with_settled_rank(const Lowering *l, const Item *item, const char *name) {
    if (item->kind != ITEM_OPEN_RANK || !l->def)
        return item;
    uint32_t ranks = item->open.ranks;
    int highest = item->open.padded->shape.rank;
    int64_t rank = highest;
    decide_size(l, item->open.rank, 0, ranks & ~(1u << highest), (uintptr_t)name, &rank);
    return tensor_from(l->arena, item, tensor_of_rank(l->b, item, (int)rank));
}

static void gather_operands(Lowering *l) {
    const OnnxNode *node = l->node;
    EACH (name, node->reads)
        if (!scope_find(l->scope, *name))
            abandon_unless_lowered(l->scope->im, FAILED);
    int inputs = room_for(l->def ? l->def->inputs.max : 0, node->inputs.count);
    int outputs = room_for(l->def ? l->def->outputs : 0, node->outputs.count);
    l->inputs = NEW(l->arena, Value *, inputs);
    l->outputs = NEW(l->arena, Value *, outputs);
    l->output_types = NEW(l->arena, DType, outputs);
    l->input_items = NEW(l->arena, const Item *, inputs);
    l->output_items = NEW(l->arena, const Item *, outputs);
    for (int i = 0; i < node->inputs.count; i++) {
        const char *name = node->inputs.items[i];
        const Item *item = *name ? scope_find(l->scope, name) : &missing_item;
        if (item != &missing_item) {
            l->input_items[i] = item = with_settled_rank(l, item, name);
            l->inputs[i] = item->kind == ITEM_TENSOR ? item->tensor : NULL;
        }
    }
    l->input_count = node->inputs.count;
    l->output_count = node->outputs.count;
}

static void run_lowering(void *state) {
    Lowering *l = state;
    Importer *im = l->scope->im;
    l->opset = opset_version(l->scope->opsets, l->node->domain);
    l->def = find_operator(im, l->node, l->opset);
    const OnnxFunction *function = l->def ? NULL : find_function(im, l->node);
    if (!l->def && !function) {
        PUSH(l->arena, im->problems, (Problem){INGOT_ERROR_UNSUPPORTED});
        abandon_unless_lowered(im, FAILED);
    }
    gather_operands(l);
    if (function)
        call_function(l, function);
    else
        apply_operator(l);
    for (int i = 0; i < l->output_count; i++)
        if (output_wanted(l, i) && !l->output_items[i])
            ir_invalid(l->b, "it has no output %d with these inputs and attributes", i);
}

static const char *node_context(void *state) {
    const Lowering *l = state;
    Text text = {.arena = l->arena};
    text_printf(&text, "%s", node_text(l->arena, l->node));
    if (l->scope->caller)
        text_printf(&text, " within %s", node_text(l->arena, l->scope->caller->node));
    for (int i = 0; i < smaller(l->input_count, MAX_INPUTS_SHOWN); i++)
        text_printf(&text, "%s%s", i ? ", " : " (given ",
                    l->input_items[i] ? item_text(l->arena, l->input_items[i]) : "nothing");
    if (l->input_count)
        text_printf(&text, "%s)", l->input_count > MAX_INPUTS_SHOWN ? ", ..." : "");
    return text_string(&text);
}

static Outcome lower_node(Scope *s, const OnnxNode *node) {
    Arena *arena = s->b->arena;
    if (s->im->budget-- == 0)
        exceed_limit(s->im, "its functions and control flow expand to too many nodes");
    const Origin *previous = s->b->origin;
    Origin origin = {node->op_type, node_label(node), node_text(arena, node)};
    s->b->origin = COPY(arena, Origin, &origin, 1);
    Lowering l = {s->b, arena, .scope = s, .node = node};
    int first = s->b->graph->nodes.count;
    Outcome outcome = attempt(s->im, run_lowering, node_context, &l);
    note_ties(s, first);
    for (int i = 0; i < node->outputs.count; i++)
        scope_bind(s, node->outputs.items[i], outcome == LOWERED ? l.output_items[i] : NULL);
    s->b->origin = previous;
    return outcome;
}

Outcome lower_nodes(Scope *s, int from, int to) {
    Outcome result = LOWERED;
    for (int i = from, next; i < to; i = next) {
        next = i + 1;
        Outcome outcome = lower_node(s, &s->graph->nodes.items[i]);
        if (outcome == FORKED)
            outcome = specialise(s, i, to, &next);
        if (outcome == FORKED && result == LOWERED)
            return FORKED;
        if (outcome != LOWERED)
            result = FAILED;
    }
    return result;
}

typedef struct {
    Scope *scope;
    OnnxTensor *tensor;
} Initializer;

static const char *initializer_context(void *state) {
    const Initializer *i = state;
    return arena_printf(i->scope->b->arena, "initializer '%s'", i->tensor->name);
}

static void bind_initializer(void *state) {
    const Initializer *i = state;
    Builder *b = i->scope->b;
    Origin origin = {"Initializer", i->tensor->name, initializer_context(state)};
    b->origin = COPY(b->arena, Origin, &origin, 1);
    Value *value = tensor_value(b, i->scope->im->files, i->tensor);
    scope_bind(i->scope, i->tensor->name, tensor_item(b->arena, value));
}

Outcome lower_initializers(Scope *s) {
    const Origin *previous = s->b->origin;
    Outcome result = LOWERED;
    EACH (tensor, s->graph->initializers) {
        const char *name = (*tensor)->name;
        if (!is_read_from(s->graph, name, 0) || name_get(&s->items, name))
            continue;
        if (attempt(s->im, bind_initializer, initializer_context, &(Initializer){s, *tensor})) {
            scope_bind(s, name, NULL);
            result = FAILED;
        }
    }
    s->b->origin = previous;
    return result;
}

Outcome lower_graph(Scope *s, const OnnxGraph *graph, Items inputs, Items *out_outputs) {
    /* Old models list a body's initializers after its inputs. */
    if (inputs.count > graph->inputs.count ||
        inputs.count < graph->inputs.count - graph->initializers.count)
        ir_invalid(s->b, "its graph has %d inputs, but is given %d", graph->inputs.count,
                   inputs.count);
    s->graph = graph;
    for (int i = 0; i < inputs.count; i++)
        scope_bind(s, graph->inputs.items[i].name,
                   inputs.items[i] ? inputs.items[i] : &missing_item);
    Outcome initializers = lower_initializers(s);
    Outcome outcome = lower_nodes(s, 0, graph->nodes.count);
    if (initializers != LOWERED || outcome != LOWERED)
        return initializers == LOWERED ? outcome : FAILED;
    *out_outputs = (Items){0};
    EACH (output, graph->outputs) {
        const Item *item = scope_find(s, output->name);
        if (!item)
            return FAILED;
        if (item == &missing_item)
            ir_invalid(s->b, "its output '%s' is an absent input", output->name);
        PUSH(s->b->arena, *out_outputs, item);
    }
    return LOWERED;
}
