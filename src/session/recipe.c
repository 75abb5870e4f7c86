#include "session/recipe.h"

#include "base/hash.h"
#include "base/memory.h"
#include "compiler/compilation.h"
#include "runtime/load/model.h"
#include "session/lenient.h"

#include <string.h>

void recipe_add_need(Recipe *recipe, int input, NeedKind kind) {
    int known = recipe->needs[input], wanted = 1 + (int)kind;
    while (known < wanted && !atomic_compare_exchange_weak(&recipe->needs[input], &known, wanted)) {
    }
}

typedef struct {
    Arena arena;
    Source *source;
    ingot_compiler compiler;
    const ingot_load_options *load;
    Compilation compilation;
    ingot_model *model;
} Attempt;

static void open_source(void *state) {
    Attempt *attempt = state;
    attempt->compilation = compilation_of(&attempt->arena, &attempt->compiler, attempt->source);
    open_model(&attempt->compilation, attempt->load, &attempt->model);
}

static Status try_opening(Recipe *recipe, const CompileOptions *options, Listener listener,
                          const ingot_load_options *load, ingot_model **out_model) {
    Attempt attempt = {.source = recipe->source, .compiler.options = *options, .load = load};
    ingot_compiler_on_warning(&attempt.compiler, listener.on_warning, listener.user);
    ingot_compiler_on_progress(&attempt.compiler, listener.on_progress, listener.user);
    ingot_compiler_on_report(&attempt.compiler, listener.on_report, listener.user);
    Status status = arena_try(&attempt.arena, open_source, &attempt);
    EACH (need, attempt.compilation.needs)
        for (int i = 0; status && i < recipe->signature.inputs.count; i++)
            if (strcmp(recipe->signature.inputs.items[i].name, need->input) == 0)
                recipe_add_need(recipe, i, need->kind);
    arena_release(&attempt.arena);
    if (status)
        ingot_model_free(attempt.model);
    *out_model = status ? NULL : attempt.model;
    return about_model(status, recipe->source->path);
}

typedef struct {
    Arena arena;
    const Source *source;
} Checking;

static void check_source(void *state) {
    Checking *checking = state;
    source_check(&checking->arena, checking->source);
}

Status recipe_compile(Recipe *recipe, const CompileOptions *options, Listener listener,
                      ingot_model **out_model) {
    if (listener.on_progress && listener.on_progress(listener.user, "checking the model"))
        return fail(INGOT_ERROR_CANCELLED, "the compilation was cancelled");
    Checking checking = {.source = recipe->source};
    TRY(arena_try(&checking.arena, check_source, &checking));
    return try_opening(recipe, options, listener, NULL, out_model);
}

typedef struct {
    Recipe *recipe;
    const SessionRequest *request;
    Listener listener;
} Opening;

static Digest fingerprint_of(const Recipe *recipe) {
    const Source *source = recipe->source;
    Sha256 hash = recipe->compiler->options.fingerprint;
    if (source->compiled) /* the header's checksum covers all the others */
        sha256_add(&hash, source->bytes.data,
                   (size_t)smaller((int64_t)source->bytes.size, sizeof(FileHeader)));
    else
        EACH (file, source->files) {
            uint64_t checksum =
                file->path ? file->checksum : hash_bulk(source->bytes.data, source->bytes.size);
            sha256_add(&hash, &checksum, sizeof checksum);
        }
    return sha256_finish(hash);
}

static void open_source_as_requested(Recipe *recipe, const SessionRequest *request) {
    Arena *arena = &recipe->arena;
    Source *source = recipe->source = source_open(arena, request->path, request->bytes,
                                                  recipe->compiler->options.import.data_roots);
    if (!request->compiled)
        refuse_disguised_program(arena, source);
    else if (!source->compiled)
        arena_fail(arena, INGOT_ERROR_INVALID_MODEL,
                   "it was to be a compiled model, and is not; 'ingot compile' makes one from an "
                   "ONNX file");
    recipe->fingerprint = fingerprint_of(recipe);
    if (request->fingerprint &&
        memcmp(request->fingerprint, &recipe->fingerprint, sizeof(Digest)) != 0)
        arena_fail(arena, INGOT_ERROR_IO,
                   "'%s', or a file that goes with it, has changed since the session was made; "
                   "open the model again",
                   source->path ? source->path : "the model");
}

/* The ports of a sequence, an optional or a map are neighbours of one name, with different parts.
 */
static DeclaredPorts values_of(Arena *arena, const ingot_port *ports, size_t count) {
    DeclaredPorts values = {0};
    for (const ingot_port *port = ports, *first = NULL; port < ports + count; port++) {
        if (first && strcmp(port->name, first->name) == 0 && strcmp(port->part, first->part) != 0)
            continue;
        first = port;
        PUSH(arena, values,
             {port->name, port->onnx_type, *port->part || port->open_rank ? -1 : port->rank,
              port->shape, port->dim_names, port->fixed});
    }
    return values;
}

/* The compiler knows more of the shapes than the model declares, and has applied the options. */
static Signature signature_of_model(Arena *arena, const ingot_model *model) {
    Signature signature = {values_of(arena, model->inputs, ingot_model_input_count(model)),
                           values_of(arena, model->outputs, ingot_model_output_count(model))};
    EACH (entry, model->plan->metadata)
        PUSH(arena, signature.metadata, *entry);
    return signature;
}

static void set_signature(Recipe *recipe, Signature signature) {
    recipe->needs = NEW(&recipe->arena, _Atomic int, signature.inputs.count);
    recipe->signature = signature;
}

static bool has_needs(const Recipe *recipe) {
    for (int i = 0; i < recipe->signature.inputs.count; i++)
        if (recipe->needs[i])
            return true;
    return false;
}

static void open_recipe(void *state) {
    const Opening *opening = state;
    Recipe *recipe = opening->recipe;
    Arena *arena = &recipe->arena;
    const CompileOptions *options = &recipe->compiler->options;
    apply_lenient_flags(arena, recipe->compiler, opening->request);
    open_source_as_requested(recipe, opening->request);
    Source *source = recipe->source;
    /* Each variant would have a state of its own. */
    recipe->can_vary = !source->compiled && !options->import.states.count;
    if (!source->compiled) {
        Signature declared = onnx_signature(arena, source->bytes, source->path, &options->import);
        apply_lenient_sizes(arena, recipe->compiler, opening->request->lenient, &declared);
        if (recipe->can_vary)
            set_signature(recipe, declared);
    }
    Status status =
        try_opening(recipe, options, opening->listener, &opening->request->load, &recipe->usual);
    if (status && !has_needs(recipe))
        arena_raise(arena, status);
    ingot_error_free(status);
    if (recipe->usual)
        set_signature(recipe, signature_of_model(arena, recipe->usual));

    bool will_vary = !recipe->usual;
    EACH (input, recipe->signature.inputs) {
        EACH (value, options->import.values)
            input->has_default |= strcmp(value->input, input->name) == 0;
        will_vary |= input->has_default;
    }
    /* A model that is expected to be compiled again keeps a private copy of its files. Any other is
     * recompiled only if sizes of one name differ, which is too rare to be worth the memory. */
    if (recipe->can_vary && will_vary)
        source_own(arena, source);
    EACH (file, source->files)
        held_rest(&file->held);
}

Status recipe_open(ingot_compiler *compiler, const SessionRequest *request, Listener listener,
                   Recipe **out_recipe) {
    Recipe *recipe = *out_recipe = memory_alloc(sizeof *recipe);
    if (!recipe) {
        ingot_compiler_free(compiler);
        return out_of_memory();
    }
    recipe->references = 1;
    recipe->compiler = compiler;
    recipe->threads = request->threads;
    Status status = arena_try(&recipe->arena, open_recipe, &(Opening){recipe, request, listener});
    if (status) {
        recipe_release(recipe);
        *out_recipe = NULL;
    }
    return about_model(status, request->path);
}

void recipe_release(Recipe *recipe) {
    if (!recipe || atomic_fetch_sub(&recipe->references, 1) > 1)
        return;
    ingot_model_free(recipe->usual);
    arena_release(&recipe->arena);
    ingot_compiler_free(recipe->compiler);
    memory_free(recipe);
}
