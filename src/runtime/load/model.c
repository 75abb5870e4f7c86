#include "runtime/load/model.h"

#include "base/memory.h"
#include "runtime/load/library.h"
#include "runtime/load/plugins.h"
#include "runtime/observe.h"
#include "runtime/step_class.h"
#include "target/target.h"

#include <stdatomic.h>
#include <string.h>

typedef struct {
    ingot_model *model;
    const char *name;
    ingot_load_options options;
} Loading;

Status options_read(const void *options, void *out, size_t size) {
    if (!options)
        return OK;
    size_t given = *(const size_t *)options;
    if (given <= sizeof given)
        return fail(INGOT_ERROR_ARGUMENT, "a struct's `size` is not set; set it to its sizeof");
    for (size_t i = size; i < given; i++)
        if (((const uint8_t *)options)[i])
            return fail(INGOT_ERROR_UNSUPPORTED,
                        "an option is set that this release does not know; upgrade Ingot");
    memcpy(out, options, given < size ? given : size);
    return OK;
}

static void close_library(void *library) {
    library_close(library);
}

static const StoredVariant *choose_variant(Arena *arena, const ModelFile *file, bool refuse_code) {
    if (refuse_code && file->code_bytes)
        arena_fail(arena, INGOT_ERROR_UNSUPPORTED,
                   "it embeds native code, which the load options refuse; compile it with "
                   "--no-codegen");
    const StoredVariant *variant = model_pick_variant(file);
    if (variant)
        return variant;
    const Target *native = NULL;
    ingot_error_free(target_find("native", &native));
    arena_fail(arena, INGOT_ERROR_UNSUPPORTED,
               "it was compiled for %s, which this CPU cannot run; compile it with %s%s",
               file->variants.items[file->variants.count - 1].target,
               native ? "--target " : "--no-codegen", native ? native->name : "");
}

/* Opens embedded code, if there is any, and finds its table, which starts with its ABI version. */
static const void *open_table(Arena *arena, Bytes image, const char *symbol, const char *what) {
    if (!image.size)
        return NULL;
    Library *library;
    arena_check(arena, status_in(library_open(image, &library), "%s", what));
    arena_defer(arena, close_library, library);
    const uint32_t *abi_version = library_symbol(library, symbol);
    if (!abi_version)
        arena_fail(arena, INGOT_ERROR_INVALID_MODEL, "%s has no table of kernels", what);
    if (*abi_version < 1 || *abi_version > INGOT_ABI_VERSION)
        arena_fail(arena, INGOT_ERROR_UNSUPPORTED,
                   "%s has ABI version %u, and this release has %d; upgrade Ingot", what,
                   *abi_version, INGOT_ABI_VERSION);
    return abi_version;
}

static ingot_port *describe_ports(Arena *arena, const Plan *plan, bool inputs) {
    const PlanPort *ports = inputs ? plan->inputs.items : plan->outputs.items;
    int count = inputs ? plan->inputs.count : plan->outputs.count;
    ingot_port *described = NEW(arena, ingot_port, count);
    for (int i = 0; i < count; i++) {
        const PlanPort *port = &ports[i];
        int rank = port->shape.count;
        int64_t *shape = NEW(arena, int64_t, rank);
        const char **names = NEW(arena, const char *, rank);
        for (int axis = 0; axis < rank; axis++) {
            const PlanSize *size = &plan->sizes.items[port->shape.items[axis]];
            bool open = size->op != SIZE_CONSTANT;
            shape[axis] = open ? -1 : size->constant;
            names[axis] = open && port->dim_names.count ? port->dim_names.items[axis] : "";
        }
        described[i] = (ingot_port){
            port->name,      port->dtype,     rank,       shape,
            names,           port->onnx_type, port->part, inputs && port->fixed != NOT_FIXED,
            port->rank.count};
    }
    return described;
}

static void load(void *state) {
    Loading *loading = state;
    ingot_model *model = loading->model;
    Arena *arena = &model->arena;
    model->file = model_read(arena, model->contents.bytes);
    memcpy(&model->header, model->contents.bytes.data, sizeof model->header);
    if (model->contents.mapping) {
        model->name = arena_printf(arena, "%s", loading->name);
        model->stamp = held_first_stamp(&model->contents);
    }
    const StoredVariant *variant = choose_variant(arena, model->file, loading->options.refuse_code);
    const Plan *plan = model->plan = &variant->plan;
    if (!loading->options.skip_weight_check)
        model_check_weights(arena, model->file, plan);
    model->generated = open_table(arena, variant->library, "ingot_generated", "its generated code");
    model->library =
        open_table(arena, variant->kernels, KERNEL_LIBRARY_SYMBOL, "its kernel library");
    model->operators = plugins_load(arena, model->file, plan);
    EACH (stage, plan->stages)
        EACH (step, stage->steps)
            step_class(step)->check(model, step);

    model->inputs = describe_ports(arena, plan, true);
    model->outputs = describe_ports(arena, plan, false);
    model->strings.arena = arena;
    EACH (string, plan->strings)
        *map_slot(&model->strings, string->data, string->size) = string;
}

Status model_adopt(Held *contents, const char *name, const ingot_load_options *options,
                   ingot_model **out_model) {
    *out_model = NULL;
    ingot_model *model = memory_alloc(sizeof *model);
    if (!model) {
        held_release(contents);
        return out_of_memory();
    }
    model->references = 1;
    model->contents = *contents;
    *contents = (Held){0};
    Loading loading = {model, name};
    Status status = options_read(options, &loading.options, sizeof loading.options);
    if (status || (status = arena_try(&model->arena, load, &loading)))
        ingot_model_free(model);
    else
        *out_model = model;
    return name ? status_in(status, "cannot load '%s'", name)
                : status_in(status, "cannot load the model");
}

ingot_error *ingot_model_load(const char *path, const ingot_load_options *options,
                              ingot_model **out_model) {
    if (!path || !out_model)
        return fail(INGOT_ERROR_ARGUMENT,
                    "ingot_model_load needs a path and a place for the model");
    *out_model = NULL;
    Held contents;
    TRY(held_open(path, LARGEST_COPIED_MODEL, &contents));
    return model_adopt(&contents, path, options, out_model);
}

ingot_error *ingot_model_load_memory(const void *data, size_t bytes,
                                     const ingot_load_options *options, ingot_model **out_model) {
    if ((!data && bytes) || !out_model)
        return fail(INGOT_ERROR_ARGUMENT,
                    "ingot_model_load_memory needs data and a place for the model");
    *out_model = NULL;
    Held contents;
    TRY(held_copy((Bytes){data, bytes}, &contents));
    return model_adopt(&contents, NULL, options, out_model);
}

void ingot_model_free(ingot_model *model) {
    if (!model || atomic_fetch_sub(&model->references, 1) > 1)
        return;
    arena_release(&model->arena);
    held_release(&model->contents);
    memory_free(model);
}

const Plan *model_plan(const ingot_model *model) {
    return model->plan;
}

size_t ingot_model_input_count(const ingot_model *model) {
    return (size_t)plan_given_inputs(model->plan);
}

size_t ingot_model_output_count(const ingot_model *model) {
    return (size_t)plan_given_outputs(model->plan);
}

const ingot_port *ingot_model_input(const ingot_model *model, size_t index) {
    return index < ingot_model_input_count(model) ? &model->inputs[index] : NULL;
}

const ingot_port *ingot_model_output(const ingot_model *model, size_t index) {
    return index < ingot_model_output_count(model) ? &model->outputs[index] : NULL;
}

int ingot_model_metadata(const ingot_model *model, size_t index, const char **out_key,
                         const char **out_value) {
    if (index >= (size_t)model->plan->metadata.count)
        return 0;
    *out_key = model->plan->metadata.items[index].key;
    *out_value = model->plan->metadata.items[index].value;
    return 1;
}
