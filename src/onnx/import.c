#include "onnx/custom.h"
#include "onnx/image/image.h"
#include "onnx/input_layout.h"
#include "onnx/operators.h"
#include "onnx/padding_mask.h"
#include "onnx/size_names.h"
#include "onnx/state.h"

#include <string.h>

/* Functions, and bodies that are lowered several times, may add this much to a model. */
enum { SPARE_NODES = 200000, LOWERINGS_PER_NODE = 32 };
enum { MAX_PROBLEMS_SHOWN = 40 };
#define SPARE_MEMORY ((size_t)2 << 30)

typedef struct {
    Arena *arena;
    Bytes file;
    const char *path;
    const ImportOptions *options;
    Module *module;
    Signature signature;
    ExternalData external_files;
    int state_count;
} Job;

static void check_opsets(Arena *arena, const OnnxOpsets *opsets) {
    static const OnnxOpset newest[] = {{"", NEWEST_OPSET}, {ML_DOMAIN, NEWEST_ML_OPSET}};
    for (size_t i = 0; i < COUNT(newest); i++) {
        int version = opset_version(opsets, newest[i].domain);
        if (version > newest[i].version)
            arena_fail(arena, INGOT_ERROR_UNSUPPORTED,
                       "it uses opset %d of %s, and this release knows opsets up to %d; export it "
                       "with an earlier one, or update Ingot",
                       version, i ? newest[i].domain : "ai.onnx", (int)newest[i].version);
    }
}

static void choose_outputs(Arena *arena, OnnxGraph *graph, Strings names) {
    static const OnnxType undeclared = {TYPE_UNKNOWN};
    Map types = {.arena = arena};
    EACH (node, graph->nodes)
        EACH (name, node->outputs)
            *name_slot(&types, *name) = (void *)&undeclared;
    EACH (tensor, graph->initializers)
        *name_slot(&types, (*tensor)->name) = (void *)&undeclared;
    EACH (input, graph->inputs)
        *name_slot(&types, input->name) = (void *)input->type;
    EACH (output, graph->outputs)
        *name_slot(&types, output->name) = (void *)output->type;
    graph->outputs = (OnnxValueInfos){0};
    EACH (name, names) {
        const OnnxType *type = name_get(&types, *name);
        if (!type || !**name)
            arena_fail(arena, INGOT_ERROR_ARGUMENT, "--outputs: the main graph has no tensor '%s'",
                       *name);
        PUSH(arena, graph->outputs, (OnnxValueInfo){*name, type});
    }
}

/* Has the graph declare its inputs as they are fed, and completes the job's images. */
static void declare_feeds(Job *job, OnnxGraph *graph) {
    ImportOptions *options = COPY(job->arena, ImportOptions, job->options, 1);
    job->options = options;
    MOVE_LIST(job->arena, options->images);
    EACH (layout, options->layouts) {
        EACH (image, options->images)
            if (strcmp(image->input, layout->input) == 0)
                arena_fail(job->arena, INGOT_ERROR_ARGUMENT,
                           "--image-input already takes '%s' with its channels last; leave out "
                           "--input-layout",
                           image->input);
        declare_input_layout(job->arena, graph, layout);
    }
    EACH (image, options->images)
        declare_image_input(job->arena, graph, image);
}

static const OnnxModel *read_and_order(Job *job) {
    OnnxModel *model = onnx_read(job->arena, job->file);
    check_opsets(job->arena, &model->opsets);
    if (job->options->padding_mask)
        share_sizes_of_mask(job->arena, model->graph, job->options->padding_mask);
    OnnxValueInfos states = take_state_outputs(job->arena, model->graph, job->options);
    job->state_count = states.count;
    if (job->options->outputs.count)
        choose_outputs(job->arena, model->graph, job->options->outputs);
    if (model->graph->outputs.count == 0)
        arena_fail(job->arena, INGOT_ERROR_INVALID_MODEL, "the model has no outputs");
    declare_feeds(job, model->graph);
    EACH (state, states)
        PUSH(job->arena, model->graph->outputs, *state);
    order_graph(job->arena, model->graph);
    EACH (function, model->functions) {
        check_opsets(job->arena, &function->opsets);
        order_graph(job->arena, &function->body);
    }
    return model;
}

static void refuse_fork(void *state) {
    const Scope *s = state;
    need_value(s, s->im->fork.condition, "its condition, which decides an output's type,");
}

static const char *fork_context(void *state) {
    return ((const Scope *)state)->im->fork.origin->text;
}

static Needs all_needs(const Importer *im) {
    Needs needs = {0};
    Map seen = {.arena = im->arena};
    EACH (problem, im->problems) {
        if (problem->needs.count == 0)
            return (Needs){0};
        EACH (need, problem->needs) {
            void **slot =
                name_slot(&seen, arena_printf(im->arena, "%d%s", need->kind, need->input));
            if (!*slot)
                PUSH(im->arena, needs, *need);
            *slot = need;
        }
    }
    return needs;
}

static _Noreturn void report_problems(const Importer *im, Needs *out_needs) {
    Strings lines = list_unknown_operators(im);
    ingot_error_kind kind = lines.count ? INGOT_ERROR_UNSUPPORTED : im->problems.items[0].kind;
    if (out_needs && lines.count == 0)
        *out_needs = all_needs(im);
    int most = lines.count + MAX_PROBLEMS_SHOWN;
    Map seen = {.arena = im->arena};
    EACH (problem, im->problems) {
        if (!problem->message || name_get(&seen, problem->message))
            continue;
        *name_slot(&seen, problem->message) = problem;
        PUSH(im->arena, lines, problem->message);
    }
    if (lines.count == 1)
        arena_fail(im->arena, kind, "%s", lines.items[0]);
    Text text = {.arena = im->arena};
    text_printf(&text, "%d problems:", lines.count);
    for (int i = 0; i < smaller(lines.count, most); i++)
        text_printf(&text, "\n  %s", lines.items[i]);
    if (lines.count > most)
        text_printf(&text, "\n  and %d more", lines.count - most);
    arena_fail(im->arena, kind, "%s", text_string(&text));
}

static Probes find_probes(const Scope *s, const ImportOptions *options) {
    Probes probes = {0};
    EACH (name, options->probes) {
        const Item *item = name_get(&s->items, *name);
        if (item && item->kind == ITEM_TENSOR)
            PUSH(s->b->arena, probes, {*name, item->tensor, options->probe_summary});
    }
    return probes;
}

static const Origin boundary = {"Model", "", "the model's inputs and outputs"};

/* Makes a new module, and gives the scope of the model's graph with its inputs bound. */
static Scope *begin_import(const Job *job, const OnnxModel *model, SizeNames *names) {
    Arena *arena = job->arena;
    Importer *im = NEW(arena, Importer, 1);
    *im = (Importer){
        .arena = arena,
        .module = module_create(arena),
        .model = model,
        .files = external_files_create(arena, job->path, job->options->data_roots,
                                       job->options->external),
        .unranked_sequences = {.arena = arena},
        .names = names,
        .budget = SPARE_NODES + smaller(LOWERINGS_PER_NODE * model->node_count, MAX_NODES),
    };
    im->module->state_count = job->state_count;
    im->module->state_capacity = job->options->state_capacity;
    ir_extend_fold_budget(im->module, job->file.size);
    index_operators(im);
    index_custom_operators(im, job->options->custom_operators);
    Scope *s = NEW(arena, Scope, 1);
    *s = (Scope){
        im, builder_create(im->module), model->graph, {.arena = arena}, .opsets = &model->opsets};
    s->closed_graph = model->graph;
    s->b->origin = &boundary;
    bind_model_inputs(s, job->options);
    lower_initializers(s);
    return s;
}

typedef struct {
    Job job;
    const OnnxModel *model;
    SizeNames *names;
    bool complete;
} Survey;

static void lower_for_survey(void *state) {
    Survey *survey = state;
    Scope *s = begin_import(&survey->job, survey->model, survey->names);
    survey->complete = lower_nodes(s, 0, s->graph->nodes.count) == LOWERED;
}

/* What makes a survey fail is left for the import itself to report. */
static SizeNames *survey_size_names(const Job *job, const OnnxModel *model) {
    Survey survey = {*job, model, size_names_create(job->arena)};
    if (job->options->separate_dims || !size_names_repeat(job->arena, model->graph))
        return survey.names;
    if (job->options->padding_mask) { /* the names say which inputs the mask is for */
        size_names_end_survey(survey.names, false);
        return survey.names;
    }
    survey.job.arena = arena_child(job->arena);
    size_names_begin_survey(survey.names);
    Status status = arena_try(job->arena, lower_for_survey, &survey);
    if (status && ingot_error_get_kind(status) == INGOT_ERROR_MEMORY)
        arena_raise(job->arena, status);
    ingot_error_free(status);
    size_names_end_survey(survey.names, survey.complete);
    EACH (tensor, model->tensors)
        (*tensor)->decoded = NULL;
    arena_release(survey.job.arena);
    return survey.names;
}

static void import_model(void *state) {
    Job *job = state;
    const OnnxModel *model = read_and_order(job);
    Scope *s = begin_import(job, model, survey_size_names(job, model));
    Importer *im = s->im;
    Builder *b = s->b;
    if (lower_nodes(s, 0, model->graph->nodes.count) == FORKED) {
        attempt(im, refuse_fork, fork_context, s);
        report_problems(im, job->options->out_needs);
    }
    Values outputs = collect_model_outputs(s);
    if (im->problems.count)
        report_problems(im, job->options->out_needs);

    b->origin = &boundary;
    check_states(b, outputs);
    Probes probes = find_probes(s, job->options);
    EACH (probe, probes) /* so that finishing the graph does not drop them */
        PUSH(job->arena, outputs, probe->value);
    im->module->graph = builder_finish(b, outputs.items, outputs.count);
    if (probes.count)
        ir_add_probes(im->module, probes);
    EACH (entry, model->metadata)
        PUSH(job->arena, im->module->metadata, *entry);
    job->module = im->module;
}

/* The module keeps the arena made here, so its limit covers the later stages too. */
static void run_naming_file(Job *job, void (*body)(void *state)) {
    job->arena = arena_child(job->arena);
    job->arena->limit = SPARE_MEMORY + MEMORY_PER_SOURCE_BYTE * job->file.size;
    Status status = arena_try(job->arena, body, job);
    arena_check(job->arena, job->path ? status_in(status, "%s", job->path) : status);
}

Module *onnx_import(Arena *arena, Bytes onnx, const char *path, const ImportOptions *options) {
    Job job = {arena, onnx, path, options};
    run_naming_file(&job, import_model);
    return job.module;
}

static void describe_model(void *state) {
    Job *job = state;
    OnnxModel *model = onnx_read(job->arena, job->file);
    declare_feeds(job, model->graph);
    job->signature = signature_of(job->arena, model);
}

Signature onnx_signature(Arena *arena, Bytes onnx, const char *path, const ImportOptions *options) {
    Job job = {arena, onnx, path, options};
    run_naming_file(&job, describe_model);
    return job.signature;
}

static void list_external_files(void *state) {
    Job *job = state;
    const OnnxModel *model = onnx_read(job->arena, job->file);
    ExternalFiles *files =
        external_files_create(job->arena, job->path, job->options->data_roots, (ExternalData){0});
    Map seen = {.arena = job->arena};
    EACH (tensor, model->tensors) {
        const char *location = tensor_placement(*tensor, "location");
        if (!(*tensor)->external || !*location || !job->path || name_get(&seen, location))
            continue;
        *name_slot(&seen, location) = *tensor;
        const char *path = external_path(files, location);
        if (path)
            PUSH(job->arena, job->external_files, {location, path});
    }
}

ExternalData onnx_external_files(Arena *arena, Bytes onnx, const char *path, Strings data_roots) {
    Job job = {arena, onnx, path, &(ImportOptions){.data_roots = data_roots}};
    run_naming_file(&job, list_external_files);
    return job.external_files;
}
