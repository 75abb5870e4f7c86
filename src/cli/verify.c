/* Compares a model as optimised with the same model run plainly, primitive by primitive. What is
 * rounded on purpose is left out of that, and its error is reported instead. */

#include "cli/harness.h"
#include "cli/output.h"
#include "compiler/folder.h"
#include "model/read.h"
#include "onnx/order.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    Invocation *call;
    const Harness *asked;     /* as the options have it; holds the inputs */
    const Harness *optimised; /* the same, without rounding on purpose */
    double relative, absolute;
    const OnnxGraph *graph;
} Verifier;

typedef struct {
    const char *tensor; /* NULL if all agree */
    const char *how;
} Difference;

/* The two halves of a complex number count as elements. */
static double number_at(const ingot_tensor *tensor, int64_t index) {
    DType dtype = tensor->dtype == INGOT_COMPLEX64    ? INGOT_FLOAT
                  : tensor->dtype == INGOT_COMPLEX128 ? INGOT_DOUBLE
                                                      : tensor->dtype;
    return dtype_read_double(dtype, (const uint8_t *)tensor->data + index * dtype_size(dtype));
}

static bool is_identical(const ingot_tensor *a, const ingot_tensor *b, int64_t index) {
    size_t size = (size_t)dtype_size(a->dtype), offset = (size_t)index * size;
    if (a->dtype != INGOT_STRING)
        return !memcmp((const uint8_t *)a->data + offset, (const uint8_t *)b->data + offset, size);
    ingot_string x = ((const ingot_string *)a->data)[index],
                 y = ((const ingot_string *)b->data)[index];
    return x.length == y.length && (!x.length || !memcmp(x.text, y.text, (size_t)x.length));
}

/* NULL if they agree. */
static const char *compare(const Verifier *verifier, const ingot_tensor *got,
                           const ingot_tensor *wanted) {
    Arena *arena = verifier->call->arena;
    if (strcmp(tensor_text(arena, got), tensor_text(arena, wanted)) != 0)
        return arena_printf(arena, "it is %s instead of %s", tensor_text(arena, got),
                            tensor_text(arena, wanted));
    DTypeKind kind = dtype_kind(got->dtype);
    bool exact = kind != KIND_FLOAT && kind != KIND_COMPLEX;
    int64_t count = element_count(got) * (kind == KIND_COMPLEX ? 2 : 1), wrong = 0, first = 0;
    double largest = 0;
    for (int64_t i = 0; i < count && !exact; i++)
        if (isfinite(number_at(wanted, i)))
            largest = fmax(largest, fabs(number_at(wanted, i)));
    for (int64_t i = 0; i < count; i++) {
        double a = exact ? 0 : number_at(got, i), b = exact ? 0 : number_at(wanted, i);
        bool agrees = exact         ? is_identical(got, wanted, i)
                      : isfinite(b) ? fabs(a - b) <= verifier->relative * fabs(b) +
                                                         verifier->absolute * largest
                                    : a == b || (isnan(a) && isnan(b));
        if (!agrees && !wrong++)
            first = i;
    }
    if (!wrong)
        return NULL;
    const char *how =
        arena_printf(arena, "%" PRId64 " of %" PRId64 " elements differ, first number %" PRId64,
                     wrong, count, first);
    return kind == KIND_STRING ? how
                               : arena_printf(arena, "%s: %.9g instead of %.9g", how,
                                              number_at(got, first), number_at(wanted, first));
}

static Harness run_variant(const Verifier *verifier, Arena *arena, Strings outputs, bool optimise) {
    CompileOptions options = verifier->call->compiler->options;
    options.emit_c = options.dump_ir = NULL;
    options.no_passes |= !optimise;
    options.no_codegen |= !optimise;
    options.weights = WEIGHTS_AS_GIVEN;
    options.disabled_passes = (Strings){0};
    EACH (name, verifier->call->compiler->options.disabled_passes)
        PUSH(arena, options.disabled_passes, *name);
    PUSH(arena, options.disabled_passes, "activations");
    if (outputs.count)
        options.import.outputs = outputs;
    sha256_add_text(&options.fingerprint, optimise ? "optimised unrounded" : "plain unrounded");
    EACH (name, outputs)
        sha256_add_text(&options.fingerprint, *name);
    Harness harness = open_variant(verifier->call, arena, &options);
    harness.inputs = verifier->asked->inputs;
    run_harness(&harness);
    return harness;
}

/* With no names, it compares the model's outputs. */
static Difference first_difference(const Verifier *verifier, Strings outputs) {
    Arena *arena = arena_child(verifier->call->arena);
    Harness got =
        outputs.count ? run_variant(verifier, arena, outputs, true) : *verifier->optimised;
    Harness wanted = run_variant(verifier, arena, outputs, false);
    Difference difference = {0};
    for (size_t i = 0; i < got.output_count && !difference.tensor; i++) {
        difference.how = compare(verifier, &got.outputs[i], &wanted.outputs[i]);
        if (difference.how)
            difference.tensor =
                arena_printf(verifier->call->arena, "%s", ingot_model_output(got.model, i)->name);
    }
    arena_release(arena);
    return difference;
}

/* What the first `count` nodes hand to the rest. */
static Strings cut_after(const Verifier *verifier, int count) {
    Strings names = {0};
    for (int i = 0; i < count; i++)
        EACH (name, verifier->graph->nodes.items[i].outputs)
            if (**name && is_read_from(verifier->graph, *name, count))
                PUSH(verifier->call->arena, names, *name);
    return names;
}

static const OnnxGraph *ordered_graph(Invocation *call) {
    Arena *arena = call->arena;
    OnnxGraph *graph = onnx_read(arena, map_in(arena, call->operands.items[0]))->graph;
    Strings chosen = call->compiler->options.import.outputs;
    if (chosen.count)
        graph->outputs.count = 0;
    EACH (name, chosen)
        PUSH(arena, graph->outputs, {*name, NEW(arena, OnnxType, 1)});
    order_graph(arena, graph);
    return graph;
}

/* Exposing every tensor at once would undo the fusion that may be at fault. So this searches for
 * the shortest beginning of the model whose results differ. */
static _Noreturn void blame_node(Verifier *verifier, Difference difference) {
    Arena *arena = verifier->call->arena;
    verifier->graph = ordered_graph(verifier->call);
    const char *output = difference.tensor;
    int good = 0, bad = verifier->graph->nodes.count;
    while (bad - good > 1) {
        int middle = good + (bad - good) / 2;
        Strings cut = cut_after(verifier, middle);
        Difference found = cut.count ? first_difference(verifier, cut) : (Difference){0};
        *(found.tensor ? &bad : &good) = middle;
        if (found.tensor)
            difference = found;
    }
    arena_fail(arena, INGOT_ERROR_RUN,
               "output '%s' changes when the model is optimised\n"
               "the first difference comes with %s\nin '%s', %s\n"
               "narrow it down with --disable-pass, --no-codegen and --dump-ir",
               output, bad ? node_text(arena, &verifier->graph->nodes.items[bad - 1]) : "no node",
               difference.tensor, difference.how);
}

static const char *describe_error(Arena *arena, const ingot_tensor *got,
                                  const ingot_tensor *wanted) {
    if (strcmp(tensor_text(arena, got), tensor_text(arena, wanted)) != 0)
        return arena_printf(arena, "%s instead of %s", tensor_text(arena, got),
                            tensor_text(arena, wanted));
    int64_t count = element_count(got), changed = 0;
    for (int64_t i = 0; i < count; i++)
        changed += !is_identical(got, wanted, i);
    if (!changed)
        return "unchanged";
    if (dtype_kind(got->dtype) != KIND_FLOAT)
        return arena_printf(arena, "%" PRId64 " of %" PRId64 " elements change", changed, count);
    double error_squares = 0, squares = 0, worst = 0, largest = 0;
    for (int64_t i = 0; i < count; i++) {
        double a = number_at(got, i), b = number_at(wanted, i);
        if (!isfinite(b) && (a == b || (isnan(a) && isnan(b))))
            continue;
        if (!isfinite(a - b))
            return arena_printf(arena, "element %" PRId64 " is %.9g instead of %.9g", i, a, b);
        error_squares += (a - b) * (a - b), squares += b * b;
        worst = fmax(worst, fabs(a - b)), largest = fmax(largest, fabs(b));
    }
    return arena_printf(arena, "relative RMS error %.3g, largest error %.3g in values up to %.3g",
                        error_squares ? sqrt(error_squares / squares) : 0, worst, largest);
}

/* The reader has bounded the nesting of graphs. */
static bool graph_grants_rounding(const OnnxGraph *graph) {
    EACH (node, graph->nodes)
        EACH (attr, node->attrs)
            if ((strcmp(attr->name, "accuracy_level") == 0 && attr->integer == 4) ||
                (attr->graph && graph_grants_rounding(attr->graph)))
                return true;
    return false;
}

static bool grants_rounding(Invocation *call) {
    const OnnxModel *model = onnx_read(call->arena, map_in(call->arena, call->operands.items[0]));
    EACH (function, model->functions)
        if (graph_grants_rounding(&function->body))
            return true;
    return graph_grants_rounding(model->graph);
}

static void report_rounding(const Verifier *verifier) {
    const Harness *asked = verifier->asked;
    bool compressed = verifier->call->compiler->options.weights != WEIGHTS_AS_GIVEN;
    printf("with %s:\n", compressed ? "the weights rounded"
                                    : "activations rounded, as the model's accuracy_level allows");
    for (size_t i = 0; i < asked->output_count; i++)
        printf("  '%s': %s\n",
               plain(verifier->call->arena, ingot_model_output(asked->model, i)->name),
               describe_error(verifier->call->arena, &asked->outputs[i],
                              &verifier->optimised->outputs[i]));
}

static void verify(Invocation *call) {
    Verifier verifier = {call, NULL, NULL, flag_number(call, "rtol", 1e-3, 0, 1),
                         flag_number(call, "atol", 1e-4, 0, 1)};
    const char *path = call->operands.items[0];
    if (is_model_file(map_in(call->arena, path)))
        arena_fail(call->arena, INGOT_ERROR_INVALID_MODEL,
                   "'%s' is compiled already; verify the ONNX model that it came from", path);
    /* Falling back to built-in kernels would only compare them with themselves. */
    call->compiler->options.require_codegen = true;
    Harness asked = open_harness(call, true);
    run_harness(&asked);
    verifier.asked = &asked;
    bool rounds = call->compiler->options.weights != WEIGHTS_AS_GIVEN || grants_rounding(call);
    Harness optimised = rounds ? run_variant(&verifier, call->arena, (Strings){0}, true) : asked;
    verifier.optimised = &optimised;
    Difference difference = first_difference(&verifier, (Strings){0});
    if (difference.tensor)
        blame_node(&verifier, difference);
    printf("optimised and unoptimised agree on %zu output%s\n", optimised.output_count,
           optimised.output_count == 1 ? "" : "s");
    if (rounds)
        report_rounding(&verifier);
}

const Command verify_command = {
    "verify",
    "MODEL.onnx",
    1,
    1,
    .summary = "Check that optimising leaves a model's answers alone, or name the node at fault",
    .examples = "ingot verify model.onnx --input image=image.npy\n"
                "ingot verify model.onnx --input image=image.npy --weights int4\n"
                "ingot verify model.onnx --dim batch=2 --rtol 1e-5 --atol 1e-6\n",
    .flags =
        (const Flag[]){INPUT_FLAG,
                       THREADS_FLAG,
                       {"rtol", "X", "allow this share of each value; by default 1e-3"},
                       {"atol", "X", "and this share of the tensor's largest; by default 1e-4"},
                       {0}},
    .compiles = true,
    .run = verify,
};
