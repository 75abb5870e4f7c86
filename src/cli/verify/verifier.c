#include "cli/verify/verifier.h"

#include "compiler/folder.h"
#include "model/read.h"

#include <string.h>

/* The reader has bounded the nesting of graphs. */
static bool graph_grants_rounding(const OnnxGraph *graph) {
    EACH (node, graph->nodes)
        EACH (attr, node->attrs)
            if ((strcmp(attr->name, "accuracy_level") == 0 && attr->integer == 4) ||
                (attr->graph && graph_grants_rounding(attr->graph)))
                return true;
    return false;
}

static bool grants_rounding(const OnnxModel *model) {
    EACH (function, model->functions)
        if (graph_grants_rounding(&function->body))
            return true;
    return graph_grants_rounding(model->graph);
}

static const OnnxGraph *ordered_graph(Arena *arena, OnnxGraph *graph, Strings chosen_outputs) {
    if (chosen_outputs.count)
        graph->outputs.count = 0;
    EACH (name, chosen_outputs)
        PUSH(arena, graph->outputs, {*name, NEW(arena, OnnxType, 1)});
    order_graph(arena, graph);
    return graph;
}

static void set_option(Invocation *call, const char *name, const char *value) {
    arena_check(call->arena, ingot_compiler_set(call->compiler, name, value));
}

/* Gives the compiler the command's lossy options, or all the others. Returns them as typed. */
static Text set_options(Invocation *call, bool lossy) {
    Text typed = {call->arena};
    EACH (flag, call->flags)
        for (const CompileOption *option = compile_options; option->name; option++)
            if (option->lossy == lossy && strcmp(option->name, flag->name) == 0) {
                set_option(call, flag->name, flag->value);
                text_printf(&typed, "%s--%s%s%s", typed.length ? " " : "", flag->name,
                            option->value ? " " : "", flag->value);
            }
    return typed;
}

static Harness run_with(const Verifier *verifier, Arena *arena, const CompileOptions *options) {
    Harness harness = open_variant(verifier->call, arena, options);
    harness.inputs = verifier->exact.inputs;
    run_harness(&harness);
    return harness;
}

/* The treatments all start from the options that opening the model has fitted to its inputs. */
static void choose_treatments(Verifier *verifier, bool grants) {
    Invocation *call = verifier->call;
    CompileOptions *options = &call->compiler->options, fitted = *options;
    Text losses = set_options(call, true);
    if (grants)
        text_printf(&losses, "%sactivations rounded, as the model's accuracy_level allows",
                    losses.length ? " and " : "");
    verifier->losses = losses.data;
    verifier->options[AS_ASKED] = *options;

    *options = fitted;
    options->emit_c = options->dump_ir = options->import.padding_mask = NULL;
    sha256_add_text(&options->fingerprint, "with its padding");
    set_option(call, "disable-pass", "activations");
    verifier->options[EXACT] = *options;
    set_option(call, "disable-pass", "all");
    set_option(call, "no-codegen", NULL);
    verifier->options[PLAIN] = *options;
}

Verifier open_verifier(Invocation *call) {
    Arena *arena = call->arena;
    Verifier verifier = {
        call, {flag_number(call, "rtol", 1e-3, 0, 1), flag_number(call, "atol", 1e-4, 0, 1)}};
    const char *path = call->operands.items[0];
    Bytes file = map_in(arena, path);
    if (is_model_file(file))
        arena_fail(arena, INGOT_ERROR_INVALID_MODEL,
                   "'%s' is compiled already; verify the ONNX model that it came from", path);
    /* Falling back to built-in kernels would only compare them with themselves. */
    call->compiler->options = (CompileOptions){.require_codegen = true};
    set_options(call, false);
    verifier.exact = open_harness(call, true);
    run_harness(&verifier.exact);
    verifier.asked = verifier.exact;

    const OnnxModel *model = onnx_read(arena, file);
    bool grants = grants_rounding(model);
    verifier.graph = ordered_graph(arena, model->graph, call->compiler->options.import.outputs);
    choose_treatments(&verifier, grants);
    if (verifier.losses)
        verifier.asked = run_with(&verifier, arena, &verifier.options[AS_ASKED]);
    if (grants || verifier.options[AS_ASKED].import.padding_mask)
        verifier.exact = run_with(&verifier, arena, &verifier.options[EXACT]);
    return verifier;
}

Harness run_probed(const Verifier *verifier, Arena *arena, Treatment treatment, Strings tensors,
                   Summary *summary) {
    CompileOptions options = verifier->options[treatment];
    options.emit_c = options.dump_ir = NULL;
    options.import.padding_mask = NULL; /* a probe shows a tensor as the model has it */
    options.import.probes = tensors;
    options.import.probe_summary = summary;
    return run_with(verifier, arena, &options);
}

Map probed_tensors(const Harness *harness) {
    Map tensors = {.arena = harness->arena};
    for (size_t i = 0; i < harness->output_count; i++) {
        const ingot_port *port = ingot_model_output(harness->model, i);
        if (strcmp(port->part, PROBE_PART) == 0)
            *name_slot(&tensors, port->name) = &harness->outputs[i];
    }
    return tensors;
}

int writer_of(const Verifier *verifier, const char *tensor) {
    EACH (node, verifier->graph->nodes)
        EACH (name, node->outputs)
            if (strcmp(*name, tensor) == 0)
                return (int)(node - verifier->graph->nodes.items);
    return -1;
}
