#include "compiler/compilation.h"

#include "base/file.h"
#include "codegen/generate.h"
#include "compiler/budget/budget.h"
#include "compiler/expressions.h"
#include "compiler/folder.h"
#include "compiler/kernel_library.h"
#include "compiler/plugins.h"
#include "compiler/toolchain.h"
#include "passes/batching/batching.h"
#include "passes/pipeline.h"
#include "runtime/load/model.h"

#include <fenv.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_GEARS = 100 };

static void restore_floats(void *environment) {
    fesetenv(environment);
}

/* The caller's rounding or flushing would end up in folded weights, and so in the cache. */
static void use_default_floats(Arena *arena) {
    fenv_t *callers = NEW(arena, fenv_t, 1);
    fegetenv(callers);
    arena_defer(arena, restore_floats, callers);
    fesetenv(FE_DFL_ENV);
}

Compilation compilation_of(Arena *arena, const ingot_compiler *compiler, Source *source) {
    static const ingot_compiler defaults;
    use_default_floats(arena);
    return (Compilation){arena, compiler ? compiler : &defaults, source};
}

Compilation compilation_start(Arena *arena, const ingot_compiler *compiler, const char *path,
                              Bytes bytes) {
    Strings data_roots = compiler ? compiler->options.import.data_roots : (Strings){0};
    return compilation_of(arena, compiler, source_open(arena, path, bytes, data_roots));
}

void report_warning(const Compilation *compilation, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *message = arena_vprintf(compilation->arena, format, arguments);
    va_end(arguments);
    if (compilation->compiler->on_warning)
        compilation->compiler->on_warning(compilation->compiler->warning_user, message);
}

void report_progress(const Compilation *compilation, Arena *arena, const char *format, ...) {
    const ingot_compiler *compiler = compilation->compiler;
    char activity[128];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(activity, sizeof activity, format, arguments);
    va_end(arguments);
    if (compiler->on_progress && compiler->on_progress(compiler->progress_user, activity))
        arena_fail(arena, INGOT_ERROR_CANCELLED, "the compilation was cancelled");
}

void compilation_open_cache(Compilation *compilation) {
    compilation->cache = cache_open(compilation->arena);
    if (compilation->cache.distrusted)
        report_warning(compilation, "not using the cache: %s", compilation->cache.why_off);
}

Targets compilation_targets(const Compilation *compilation) {
    const CompileOptions *options = &compilation->compiler->options;
    Targets targets = options->no_codegen ? (Targets){0} : options->targets;
    if (!targets.count && !options->no_codegen) {
        const Target *native;
        arena_check(compilation->arena, target_find("native", &native));
        PUSH(compilation->arena, targets, native);
    }
    return targets;
}

static void observe_pass(void *user, const char *pass, const Module *module) {
    Compilation *compilation = user;
    report_progress(compilation, compilation->arena, "rewriting: %s", pass);
    const char *folder = compilation->compiler->options.dump_ir;
    if (!folder)
        return;
    Text text = {.arena = arena_child(compilation->arena)};
    ir_print(module, &text);
    write_into(text.arena, folder,
               arena_printf(text.arena, "%02d-%s.ir", compilation->dumps++, pass),
               text_string(&text));
    arena_release(text.arena);
}

static void discard(void *status) {
    ingot_error_free(status);
}

const char *survive_toolchain(const Compilation *compilation, Status failure) {
    ingot_error_kind kind = ingot_error_get_kind(failure);
    if (kind == INGOT_ERROR_CANCELLED || kind == INGOT_ERROR_MEMORY)
        arena_raise(compilation->arena, failure);
    arena_defer(compilation->arena, discard, failure);
    return ingot_error_message(failure);
}

static PassOptions pass_options(Compilation *compilation) {
    const CompileOptions *options = &compilation->compiler->options;
    /* A budget starts from all the layers that may be narrow. */
    const Precision precision = options->has_budget ? PRECISION_FAST : options->precision;
    return (PassOptions){options->no_passes,    options->disabled_passes,
                         observe_pass,          compilation,
                         options->weights,      precision,
                         options->keep_float32, options->import.padding_mask};
}

static const Module *import_and_rewrite(Compilation *compilation, ImportOptions import,
                                        bool has_gears) {
    report_progress(compilation, compilation->arena, "reading the model");
    import.out_needs = &compilation->needs;
    const Source *source = compilation->source;
    import.external = source->external;
    Module *module = onnx_import(compilation->arena, source->bytes, source->path, &import);
    module->has_gears = has_gears;
    if (!compilation->batching) /* what holds for the general module holds for its gears */
        compilation->batching = batching_obstacle(module);
    const PassOptions passes = pass_options(compilation);
    run_passes(module, &passes);
    return module;
}

/* There is a gear for every combination of the sizes listed. */
static Modules prepare_modules(Compilation *compilation) {
    Arena *arena = compilation->arena;
    const CompileOptions *options = &compilation->compiler->options;
    int64_t gears = 1;
    EACH (choice, options->dims)
        if ((gears *= choice->rank) > MAX_GEARS)
            arena_fail(arena, INGOT_ERROR_ARGUMENT,
                       "--dim asks for more than %d combinations of sizes; list fewer", MAX_GEARS);
    Modules modules = {0};
    compilation->batching = NULL;
    ImportOptions import = options->import;
    import.custom_operators = compilation->operators;
    PUSH(arena, modules, import_and_rewrite(compilation, import, gears > 1));
    for (int64_t gear = 0; gears > 1 && gear < gears; gear++) {
        import.dims = (__typeof__(import.dims)){0};
        int64_t rest = gear;
        EACH (choice, options->dims) {
            PUSH(arena, import.dims, {choice->input, choice->sizes[rest % choice->rank]});
            rest /= choice->rank;
        }
        PUSH(arena, modules, import_and_rewrite(compilation, import, gears > 1));
    }
    return modules;
}

/* `target` is NULL for the built-in kernels. */
static Schedule *schedule_all(Compilation *compilation, Arena *arena, Modules modules,
                              const Target *target, const BackEnd *back_end) {
    const PassOptions passes = pass_options(compilation);
    Schedule *schedule = NULL;
    EACH (module, modules) {
        Schedule *own = schedule_module(module_for_target(arena, *module, target, &passes),
                                        back_end, target_tuning(target));
        if (schedule)
            schedule_add_gear(schedule, own);
        else
            schedule = own;
    }
    return schedule;
}

/* Fails, and leaves the image as it is, if it needs the C compiler and that does. */
static Status try_variant(Compilation *compilation, Modules modules, const Target *target,
                          LoopChoice loops, ModelImage *image) {
    Arena *arena = compilation->arena;
    const CompileOptions *options = &compilation->compiler->options;
    report_progress(compilation, arena, "generating code for %s", target->name);
    Arena *attempt = arena_child(arena);
    Schedule *schedule = schedule_all(compilation, attempt, modules, target, back_end_for(loops));
    if (options->dump_ir) {
        Text text = {arena};
        schedule_print(schedule, &text);
        write_into(arena, options->dump_ir, "nests.ir", text_string(&text));
    }
    Strings units = generate_code(schedule, target, loops);
    if (options->emit_c && loops != COMPILE_NO_LOOPS)
        write_sources(arena,
                      options->targets.count > 1
                          ? arena_printf(arena, "%s/%s", options->emit_c, target->name)
                          : options->emit_c,
                      units, target);
    Blobs blobs = image->blobs; /* a copy, so that a failed build leaves the image unchanged */
    Variant variant = {assemble_plan(schedule, &blobs)};
    bool needs_kernels = library_use(variant.plan).kernels;
    variant.target = units.count || needs_kernels ? target : NULL;
    Status failure = OK;
    if (compilation->out_units)
        *compilation->out_units = units;
    else if (units.count)
        failure = build_library(compilation, units, target, &variant.library);
    if (!failure && needs_kernels && !compilation->out_units)
        failure = kernel_library_for(compilation, target, &variant.kernels);
    if (failure) {
        arena_release(attempt);
        return failure;
    }
    image->blobs = blobs;
    PUSH(arena, image->variants, variant);
    return OK;
}

/* False if the target is left to built-in kernels. That takes a failure of the C compiler, and a
 * target so unlike this machine that Ingot holds no kernel library for it. */
static bool add_variant(Compilation *compilation, Modules modules, const Target *target,
                        ModelImage *image) {
    const CompileOptions *options = &compilation->compiler->options;
    Status failure = try_variant(compilation, modules, target, options->loops, image);
    if (!failure)
        return true;
    if (options->require_codegen)
        arena_raise(compilation->arena, failure);
    const char *cause = survive_toolchain(compilation, failure);
    bool interprets = has_built_library(target);
    if (interprets)
        arena_check(compilation->arena,
                    try_variant(compilation, modules, target, COMPILE_NO_LOOPS, image));
    if (!compilation->fell_back || !interprets)
        report_warning(compilation, "%s, because %s",
                       interprets ? "loops are interpreted instead of compiled, which is slower"
                                  : "using built-in kernels, which are much slower",
                       cause);
    compilation->fell_back = true;
    return interprets;
}

static void report_writing(void *user) {
    const Compilation *compilation = user;
    report_progress(compilation, compilation->arena, "writing the file");
}

/* Weights are read from the source until the last blob is made. */
static void check_source(void *user) {
    const Compilation *compilation = user;
    source_check(compilation->arena, compilation->source);
}

void load_interpreted(const Compilation *compilation, Arena *arena, Modules modules,
                      const Target *target, ingot_model **out_model) {
    ingot_compiler compiler = *compilation->compiler;
    compiler.options.dump_ir = NULL;
    Compilation own = *compilation;
    own.arena = arena_child(arena);
    own.compiler = &compiler;
    own.out_units = NULL;
    ModelImage image = {0};
    arena_check(arena, try_variant(&own, modules, target, COMPILE_NO_LOOPS, &image));
    embed_operators(own.arena, &compiler.options, own.operators, modules.count > 1, &image);
    Held *file = held_in(own.arena);
    model_write_memory(own.arena, &image, file);
    const ingot_load_options options = {sizeof options, .skip_weight_check = true};
    arena_check(arena, model_adopt(file, NULL, &options, out_model));
    arena_release(own.arena);
}

ModelImage compile_image(Compilation *compilation) {
    Arena *arena = compilation->arena;
    const CompileOptions *options = &compilation->compiler->options;
    if (compilation->source->compiled)
        arena_fail(arena, INGOT_ERROR_INVALID_MODEL,
                   "it is compiled already; compile the ONNX model that it came from");
    check_budget_options(arena, options);
    compilation->operators = open_operators(arena, options);
    Modules modules = prepare_modules(compilation);
    if (options->has_budget)
        modules = meet_budget(compilation, modules);
    ModelImage image = {
        .on_progress = report_writing, .on_blobs_made = check_source, .user = compilation};
    image.batching = compilation->batching;
    Targets targets = compilation_targets(compilation);
    Map verdicts = {.arena = arena};
    for (int i = 0; targets.count && options->loops != COMPILE_NO_LOOPS && i < modules.count; i++)
        settle_expressions(compilation, modules.items[i]->graph, targets.items[0], &verdicts);
    bool needs_portable = options->no_codegen || compilation->adds_portable;
    EACH (target, targets)
        needs_portable |= !add_variant(compilation, modules, *target, &image);
    if (needs_portable) {
        Schedule *schedule = schedule_all(compilation, arena, modules, NULL, &built_in_back_end);
        Variant portable = {assemble_plan(schedule, &image.blobs)};
        PUSH(arena, image.variants, portable);
    }
    embed_operators(arena, options, compilation->operators, modules.count > 1, &image);
    return image;
}

Status about_model(Status status, const char *path) {
    if (!status || !path || strstr(ingot_error_message(status), path))
        return status;
    ingot_error_kind kind = ingot_error_get_kind(status);
    bool about = kind == INGOT_ERROR_INVALID_MODEL || kind == INGOT_ERROR_UNSUPPORTED ||
                 kind == INGOT_ERROR_INTERNAL;
    return about ? status_in(status, "'%s'", path) : status;
}

static bool is_same_file(const char *a, const char *b) {
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

/* Finds a bad output path before the long work, not after it. */
static void check_output(Compilation *compilation, const char *output) {
    Arena *arena = compilation->arena;
    EACH (file, compilation->source->files)
        if (file->path && is_same_file(file->path, output))
            arena_fail(arena, INGOT_ERROR_ARGUMENT,
                       "writing '%s' would replace the model itself; name another file", output);
    AtomicFile trial;
    arena_check(arena, atomic_file_open(output, &trial));
    atomic_file_abandon(&trial);
}

void compile_to_file(Compilation *compilation, const char *output) {
    check_output(compilation, output);
    compilation_open_cache(compilation);
    ModelImage image = compile_image(compilation);
    model_write(compilation->arena, &image, output);
}

typedef struct {
    const ingot_compiler *compiler;
    const char *path;
    Bytes source;
    const char *output;
    Arena arena;
} Request;

static void compile_requested(void *state) {
    Request *request = state;
    Compilation compilation =
        compilation_start(&request->arena, request->compiler, request->path, request->source);
    compile_to_file(&compilation, request->output);
}

static Status serve(Request *request) {
    Status status = arena_try(&request->arena, compile_requested, request);
    arena_release(&request->arena);
    return about_model(status, request->path);
}

ingot_error *ingot_compile(const ingot_compiler *compiler, const char *onnx_path,
                           const char *output_path) {
    if (!onnx_path || !output_path)
        return fail(INGOT_ERROR_ARGUMENT, "ingot_compile needs two paths");
    return serve(&(Request){compiler, .path = onnx_path, .output = output_path});
}

ingot_error *ingot_compile_memory(const ingot_compiler *compiler, const void *onnx, size_t bytes,
                                  const char *output_path) {
    if ((!onnx && bytes) || !output_path)
        return fail(INGOT_ERROR_ARGUMENT, "ingot_compile_memory needs a model and a path");
    return serve(&(Request){compiler, .source = {onnx, bytes}, .output = output_path});
}
