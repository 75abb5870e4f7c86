#include "cli/harness.h"

#include "base/memory.h"
#include "cli/inspect.h"
#include "cli/interrupt.h"
#include "cli/output.h"
#include "compiler/compilation.h"
#include "compiler/typed.h"
#include "onnx/tensor.h"
#include "runtime/observe.h"

#include <string.h>

typedef struct {
    Compilation compilation;
    ingot_model *model;
    Signature signature;
} Opening;

static void load(void *state) {
    Opening *opening = state;
    open_model(&opening->compilation, NULL, &opening->model);
}

static void vet(void *state) {
    Opening *opening = state;
    const Compilation *compilation = &opening->compilation;
    refuse_disguised_program(compilation->arena, compilation->source);
    if (!compilation->source->compiled)
        opening->signature =
            onnx_signature(compilation->arena, compilation->source->bytes,
                           compilation->source->path, &compilation->compiler->options.import);
}

static void close_session(void *state) {
    Harness *harness = state;
    cancel_on_interrupt(NULL);
    ingot_context_free(harness->context);
    ingot_model_free(harness->model);
}

static Harness start_session(Invocation *call, Arena *arena, ingot_model *model) {
    Harness *harness = NEW(arena, Harness, 1);
    *harness = (Harness){arena, model, NULL, ingot_model_input_count(model),
                         ingot_model_output_count(model)};
    arena_defer(arena, close_session, harness);
    for (int i = 0; i < model_plan(model)->states.count; i++)
        harness->state_grows |= state_grows(model_plan(model), i);
    harness->inputs = NEW(arena, ingot_tensor, harness->input_count);
    harness->outputs = NEW(arena, ingot_tensor, harness->output_count);
    ingot_context_options options = {sizeof options,
                                     (int32_t)flag_integer(call, "threads", 0, 0, 1024)};
    arena_check(arena, ingot_context_create(model, &options, &harness->context));
    show_activity(NULL);
    return *harness;
}

Harness open_variant(Invocation *call, Arena *arena, const CompileOptions *options) {
    ingot_compiler compiler = *call->compiler;
    compiler.options = *options;
    ingot_model *model;
    arena_check(arena, ingot_model_open(&compiler, call->operands.items[0], NULL, &model));
    return start_session(call, arena, model);
}

/* INGOT_UNDEFINED for anything but a tensor. */
static DType declared_type(Arena *arena, const DeclaredPort *port) {
    for (DType dtype = 0; dtype <= INGOT_FLOAT8_E5M2FNUZ; dtype++)
        if (dtype_size(dtype) &&
            !strcmp(port->onnx_type, arena_printf(arena, "tensor(%s)", onnx_dtype_name(dtype))))
            return dtype;
    return INGOT_UNDEFINED;
}

/* Names and converts the feeds of an ONNX model. An input that is fed needs no default. */
static void match_declared(Invocation *call, Feeds feeds, const Signature *signature) {
    Arena *arena = call->arena;
    Strings names = {0};
    bool *optional = NEW(arena, bool, signature->inputs.count);
    EACH (port, signature->inputs) {
        optional[names.count] = port->has_default;
        EACH (fixed, call->compiler->options.import.values)
            optional[names.count] |= strcmp(fixed->input, port->name) == 0;
        PUSH(arena, names, port->name);
    }
    name_feeds(arena, feeds, names, optional);
    EACH (port, signature->inputs) {
        Feed *feed = find_feed(feeds, port->name);
        DType dtype = feed ? declared_type(arena, port) : INGOT_UNDEFINED;
        if (dtype != INGOT_UNDEFINED)
            convert_feed(arena, feed, dtype);
        if (feed && port->has_default)
            arena_check(arena, compiler_open_input(call->compiler, feed->name));
    }
}

/* Fixes the inputs that decide the model's structure. False if one of them is not fed. */
static bool meet_needs(Invocation *call, Needs needs, Feeds feeds) {
    EACH (need, needs) {
        const Feed *feed = find_feed(feeds, need->input);
        if (!feed)
            return false;
        arena_check(call->arena, compiler_meet_need(call->compiler, *need, &feed->tensor));
    }
    return needs.count > 0;
}

static bool only_sizes_are_given(const Invocation *call) {
    for (const CompileOption *option = compile_options; option->name; option++)
        if (flag_text(call, option->name) && strcmp(option->name, "shape") != 0 &&
            strcmp(option->name, "dim") != 0)
            return false;
    return true;
}

static ingot_model *open_for_feeds(Invocation *call, Feeds feeds, bool invent) {
    const char *path = call->operands.items[0];
    Arena *arena = arena_child(call->arena);
    Opening opening = {compilation_start(arena, call->compiler, path, (Bytes){0})};
    Source *source = opening.compilation.source;
    arena_check(arena, about_model(arena_try(arena, vet, &opening), path));
    if (!source->compiled) {
        match_declared(call, feeds, &opening.signature);
    } else if (invent && only_sizes_are_given(call)) {
        call->compiler->options.first_set = NULL; /* they size the invented inputs */
    }
    /* A compilation may fail three times for each feed: for want of its rank, its shape and its
     * value. */
    for (int tries = 3 * feeds.count;; tries--) {
        Status status = arena_try(arena, load, &opening);
        if (!status)
            break;
        ingot_model_free(opening.model);
        if (!tries || !meet_needs(call, opening.compilation.needs, feeds))
            arena_raise(arena, about_model(status, path));
        ingot_error_free(status);
        opening = (Opening){compilation_of(arena, call->compiler, source)};
    }
    arena_release(arena);
    return opening.model;
}

/* Sizes that the given inputs have also apply to the invented ones. */
static ImportOptions size_hints(Invocation *call, const Harness *harness, Feeds feeds) {
    Arena *arena = call->arena;
    const ImportOptions *given = &call->compiler->options.import;
    ImportOptions hints = {
        .shapes = {given->shapes.items, given->shapes.count, given->shapes.count}};
    EACH (dim, given->dims)
        PUSH(arena, hints.dims, *dim);
    for (size_t i = 0; i < harness->input_count; i++) {
        const ingot_port *port = ingot_model_input(harness->model, i);
        const Feed *feed = find_feed(feeds, feed_name(arena, port));
        FixedShape shape = {0};
        EACH (fixed, given->shapes)
            if (strcmp(fixed->input, port->name) == 0)
                shape = *fixed;
        if (feed)
            shape = (FixedShape){port->name, feed->tensor.rank, feed->tensor.shape};
        for (int axis = 0; axis < port->rank && axis < shape.rank; axis++)
            if (*port->dim_names[axis] && shape.sizes[axis] >= 0)
                PUSH(arena, hints.dims, {port->dim_names[axis], shape.sizes[axis]});
    }
    return hints;
}

static void check_hinted_name(Arena *arena, const char *what, const char *name, Strings known) {
    EACH (candidate, known)
        if (strcmp(*candidate, name) == 0)
            return;
    arena_fail(arena, INGOT_ERROR_INPUT, "the model has no %s '%s'%s", what, name,
               suggest(arena, name, known));
}

/* For a compiled model, whose --shape and --dim no importer has seen. */
static void check_hints(Invocation *call, const Harness *harness, Strings input_names) {
    const ImportOptions *given = &call->compiler->options.import;
    Strings dim_names = {0};
    for (size_t i = 0; i < harness->input_count; i++) {
        const ingot_port *port = ingot_model_input(harness->model, i);
        for (int axis = 0; axis < port->rank; axis++)
            PUSH(call->arena, dim_names, port->dim_names[axis]);
        EACH (shape, given->shapes)
            if (strcmp(shape->input, port->name) == 0 && shape->rank != port->rank)
                arena_fail(call->arena, INGOT_ERROR_INPUT,
                           "input '%s' has %d axes, but --shape gives %d", port->name, port->rank,
                           shape->rank);
    }
    EACH (shape, given->shapes)
        check_hinted_name(call->arena, "input", shape->input, input_names);
    EACH (dim, given->dims)
        check_hinted_name(call->arena, "open size", dim->name, dim_names);
}

Harness open_harness(Invocation *call, bool invent) {
    Arena *arena = call->arena;
    Feeds feeds = read_feeds(call, "input");
    Harness harness = start_session(call, arena, open_for_feeds(call, feeds, invent));
    Strings names = {0}, missing = {0};
    bool *fixed = NEW(arena, bool, harness.input_count);
    for (size_t i = 0; i < harness.input_count; i++) {
        PUSH(arena, names, feed_name(arena, ingot_model_input(harness.model, i)));
        fixed[i] = ingot_model_input(harness.model, i)->fixed;
    }
    name_feeds(arena, feeds, names, fixed);
    if (!call->compiler->options.first_set)
        check_hints(call, &harness, names);
    ImportOptions hints = size_hints(call, &harness, feeds);
    for (size_t i = 0; i < harness.input_count; i++) {
        const ingot_port *port = ingot_model_input(harness.model, i);
        Feed *feed = find_feed(feeds, names.items[i]);
        if (feed) {
            convert_feed(arena, feed, port->dtype);
            harness.inputs[i] = feed->tensor;
        } else if (fixed[i]) {
            harness.inputs[i] = (ingot_tensor){NULL, 0, port->shape, port->rank, port->dtype};
        } else if (invent) {
            harness.inputs[i] = invent_input(arena, port, i + 1, &hints);
        } else {
            PUSH(arena, missing, arena_printf(arena, "'%s'", names.items[i]));
        }
    }
    if (missing.count)
        arena_fail(arena, INGOT_ERROR_INPUT,
                   "missing input %s; give each with --input NAME=FILE.npy",
                   sources_text(arena, missing, 20));
    return harness;
}

void run_harness(Harness *harness) {
    memset(harness->outputs, 0, harness->output_count * sizeof *harness->outputs);
    cancel_on_interrupt(harness->context);
    check_interrupt(harness->arena);
    arena_check(harness->arena, ingot_run(harness->context, harness->inputs, harness->input_count,
                                          harness->outputs, harness->output_count));
}

void warm_up(Harness *harness) {
    run_harness(harness);
    ingot_context_reset_state(harness->context);
    harness->lent = NEW(harness->arena, void *, harness->output_count);
    arena_check(harness->arena,
                ingot_prepare(harness->context, harness->inputs, harness->input_count,
                              harness->outputs, harness->output_count));
    for (size_t i = 0; i < harness->output_count; i++) {
        const ingot_tensor *output = &harness->outputs[i];
        if (!output->bytes || output->dtype == INGOT_STRING)
            continue;
        uint8_t *room = NEW(harness->arena, uint8_t, output->bytes + MEMORY_ALIGNMENT);
        harness->lent[i] = room + -(uintptr_t)room % MEMORY_ALIGNMENT;
    }
}

void repeat_run(Harness *harness, int64_t count) {
    check_interrupt(harness->arena);
    for (; count > 0; count--) {
        if (harness->state_grows)
            ingot_context_reset_state(harness->context);
        for (size_t i = 0; i < harness->output_count; i++)
            harness->outputs[i].data = harness->lent[i];
        arena_check(harness->arena,
                    ingot_run(harness->context, harness->inputs, harness->input_count,
                              harness->outputs, harness->output_count));
    }
}
