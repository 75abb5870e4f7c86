#include "onnx/state.h"

#include "onnx/image/image.h"

#include <string.h>

enum { MAX_NAMES_SHOWN = 12 };

/* What the pattern's `*` stands for in `name`, "" if it has none, or NULL if they do not match. */
static const char *match(Arena *arena, const char *pattern, const char *name) {
    const char *star = strchr(pattern, '*');
    if (!star)
        return strcmp(pattern, name) == 0 ? "" : NULL;
    size_t before = (size_t)(star - pattern), after = strlen(star + 1), length = strlen(name);
    if (length < before + after || strncmp(name, pattern, before) != 0 ||
        strcmp(name + length - after, star + 1) != 0)
        return NULL;
    return arena_printf(arena, "%.*s", (int)(length - before - after), name + before);
}

static const char *filled_in(Arena *arena, const char *pattern, const char *part) {
    const char *star = strchr(pattern, '*');
    return star ? arena_printf(arena, "%.*s%s%s", (int)(star - pattern), pattern, part, star + 1)
                : pattern;
}

static const char *names_text(Arena *arena, OnnxValueInfos ports) {
    Text text = {.arena = arena};
    for (int i = 0; i < smaller(ports.count, MAX_NAMES_SHOWN); i++)
        text_printf(&text, " '%s'", ports.items[i].name);
    if (ports.count > MAX_NAMES_SHOWN)
        text_printf(&text, " and %d more", ports.count - MAX_NAMES_SHOWN);
    return ports.count ? text_string(&text) : " none";
}

typedef struct {
    Arena *arena;
    const OnnxGraph *graph;
    Map outputs;                       /* by name */
    Map paired_inputs, paired_outputs; /* from a name to the port that it is paired with */
    OnnxValueInfos pasts, presents;
} Pairing;

static void add_pair(Pairing *p, OnnxValueInfo *input, const char *output_name) {
    OnnxValueInfo *output = name_get(&p->outputs, output_name);
    if (!output)
        arena_fail(p->arena, INGOT_ERROR_ARGUMENT,
                   "--state: the model has no output '%s' to pair with input '%s'; it has%s",
                   output_name, input->name, names_text(p->arena, p->graph->outputs));
    const OnnxValueInfo *earlier = name_get(&p->paired_inputs, input->name);
    if (earlier == output)
        return;
    if (earlier)
        arena_fail(p->arena, INGOT_ERROR_ARGUMENT,
                   "--state: input '%s' is paired with both '%s' and '%s'; choose one", input->name,
                   earlier->name, output_name);
    *name_slot(&p->paired_inputs, input->name) = output;
    *name_slot(&p->paired_outputs, output_name) = input;
    PUSH(p->arena, p->pasts, *input);
    PUSH(p->arena, p->presents, *output);
}

static void add_pairs(Pairing *p, const StatePair *pair) {
    bool found = false;
    EACH (input, p->graph->inputs) {
        const char *part = match(p->arena, pair->input, input->name);
        if (part)
            add_pair(p, input, filled_in(p->arena, pair->output, part));
        found |= part != NULL;
    }
    if (!found)
        arena_fail(p->arena, INGOT_ERROR_ARGUMENT, "--state: the model has no input '%s'; it has%s",
                   pair->input, names_text(p->arena, p->graph->inputs));
}

static OnnxValueInfos without(Arena *arena, OnnxValueInfos ports, const Map *names) {
    OnnxValueInfos kept = {0};
    EACH (port, ports)
        if (!name_get(names, port->name))
            PUSH(arena, kept, *port);
    return kept;
}

static void refuse_if_paired(const Pairing *p, const char *input, const char *because) {
    if (name_get(&p->paired_inputs, input))
        arena_fail(p->arena, INGOT_ERROR_ARGUMENT,
                   "--state: input '%s' %s, so it cannot be a state; leave it out", input, because);
}

OnnxValueInfos take_state_outputs(Arena *arena, OnnxGraph *graph, const ImportOptions *options) {
    if (!options->states.count) {
        if (options->state_capacity)
            arena_fail(arena, INGOT_ERROR_ARGUMENT, "--state-capacity needs --state");
        return (OnnxValueInfos){0};
    }
    Map empty = {.arena = arena};
    Pairing p = {arena, graph, empty, empty, empty};
    EACH (output, graph->outputs)
        *name_slot(&p.outputs, output->name) = output;
    EACH (pair, options->states)
        add_pairs(&p, pair);
    EACH (input, p.pasts)
        if (input->type->kind != TYPE_TENSOR)
            refuse_if_paired(&p, input->name, "is no tensor");
    EACH (tensor, graph->initializers)
        refuse_if_paired(&p, (*tensor)->name, "has a value in the model");
    EACH (value, options->values)
        refuse_if_paired(&p, value->input, "is fixed by --const");
    EACH (layout, options->layouts)
        refuse_if_paired(&p, layout->input, "is reordered by --input-layout");
    EACH (image, options->images)
        refuse_if_paired(&p, image->input, "takes frames by --image-input");

    graph->outputs = without(arena, graph->outputs, &p.paired_outputs);
    if (!graph->outputs.count && !options->outputs.count)
        arena_fail(arena, INGOT_ERROR_ARGUMENT,
                   "--state leaves the model no outputs; name those to return with --outputs");
    graph->inputs = without(arena, graph->inputs, &p.paired_inputs);
    EACH (input, p.pasts)
        PUSH(arena, graph->inputs, *input);
    return p.presents;
}

const Item *state_for_placeholder(const Lowering *l, int output, const Item *result) {
    const Scope *s = l->scope;
    const OnnxGraph *graph = s->im->model->graph;
    if (s->graph != graph || result->kind != ITEM_TENSOR || !made_by(result->tensor, P_CONSTANT) ||
        !shape_is_empty(result->tensor->shape))
        return result;
    for (int back = 1; back <= s->im->module->state_count; back++) {
        if (strcmp(graph->outputs.items[graph->outputs.count - back].name,
                   l->node->outputs.items[output]) != 0)
            continue;
        const Item *past = scope_find(s, graph->inputs.items[graph->inputs.count - back].name);
        return past ? past : result;
    }
    return result;
}

static void check_state(Builder *b, const Port *input, const Value *past, const Port *output,
                        const Value *present) {
    Arena *arena = b->arena;
    if (*output->part)
        arena_fail(arena, INGOT_ERROR_ARGUMENT, "--state: output '%s' is no tensor", output->name);
    if (output->rank)
        arena_fail(arena, INGOT_ERROR_ARGUMENT, "--state: the rank of output '%s' varies",
                   output->name);
    bool fits = past->dtype == present->dtype && past->shape.rank == present->shape.rank;
    for (int axis = 0; fits && axis < past->shape.rank; axis++)
        fits = !dim_is_static(past->shape.dims[axis]) ||
               !dim_is(dim_equal(past->shape.dims[axis], present->shape.dims[axis]), 0);
    if (!fits)
        arena_fail(arena, INGOT_ERROR_ARGUMENT,
                   "--state: output '%s' is %s %s, so it cannot be the next value of input '%s', "
                   "which is %s %s",
                   output->name, dtype_name(present->dtype), shape_text(arena, present->shape),
                   input->name, dtype_name(past->dtype), shape_text(arena, past->shape));
    if (past->dtype == INGOT_STRING)
        ir_unsupported(b, "--state: input '%s' holds strings, which cannot be a state",
                       input->name);
    for (int axis = 0; axis < past->shape.rank; axis++)
        if (dim_is_static(past->shape.dims[axis]))
            ir_require_equal(b, past->shape.dims[axis], present->shape.dims[axis],
                             arena_printf(arena,
                                          "the sizes along axis %d of state '%s' and of '%s'", axis,
                                          input->name, output->name));
}

void check_states(Builder *b, Values outputs) {
    const Module *module = b->module;
    for (int back = 1; back <= module->state_count; back++) {
        int input = module->inputs.count - back, output = module->outputs.count - back;
        check_state(b, &module->inputs.items[input], b->graph->inputs.items[input],
                    &module->outputs.items[output], outputs.items[output]);
    }
}
