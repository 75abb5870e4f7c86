#include "session/specialise.h"

#include "base/map.h"
#include "runtime/load/model.h"

#include <string.h>

/* Grows whenever a need is added or raised. */
static int64_t needs_so_far(const Recipe *recipe) {
    int64_t sum = 0;
    for (int i = 0; i < recipe->signature.inputs.count; i++)
        sum += recipe->needs[i];
    return sum;
}

static bool is_tensor(const DeclaredPort *port) {
    return strncmp(port->onnx_type, "tensor", strlen("tensor")) == 0;
}

static bool is_same_value(const ingot_tensor *a, const ingot_tensor *b) {
    return a->dtype == b->dtype && a->dtype != INGOT_STRING && a->rank == b->rank &&
           a->bytes == b->bytes &&
           (!a->rank || memcmp(a->shape, b->shape, (size_t)a->rank * sizeof *a->shape) == 0) &&
           memcmp(a->data, b->data, a->bytes) == 0;
}

/* Whether a feed replaces a default. Feeding an input that the option "const" has fixed does
 * not. */
static bool replaces_default(const Recipe *recipe, int input, const ingot_tensor *fed) {
    const DeclaredPort *port = &recipe->signature.inputs.items[input];
    if (!port->has_default || !fed->data)
        return false;
    EACH (fixed, recipe->compiler->options.import.values)
        if (strcmp(fixed->input, port->name) == 0)
            return !is_same_value(&fixed->value, fed);
    return true;
}

typedef struct {
    Arena *arena;
    const Recipe *recipe;
    const ingot_tensor *feeds;
    bool refused; /* by the program that was chosen for them */
    bool differ;
} SizeSurvey;

static const PlanPort *usual_port(const Recipe *recipe, const char *name) {
    for (int i = 0; recipe->usual && i < recipe->usual->plan->inputs.count; i++)
        if (strcmp(recipe->usual->plan->inputs.items[i].name, name) == 0)
            return &recipe->usual->plan->inputs.items[i];
    return NULL;
}

/* ONNX Runtime ignores the names of sizes, so a model may use one for several. The usual program
 * shows which of them it always takes to be equal; whether a branch does, only a run shows. */
static void compare_named_sizes(void *state) {
    SizeSurvey *survey = state;
    Map sizes = {.arena = survey->arena};
    const ingot_tensor *fed = survey->feeds;
    EACH (port, survey->recipe->signature.inputs) {
        const PlanPort *usual = survey->refused ? NULL : usual_port(survey->recipe, port->name);
        for (int axis = 0; fed->data && fed->rank == port->rank && axis < port->rank; axis++) {
            const char *name = port->dim_names[axis];
            if (!is_tensor(port) || port->sizes[axis] >= 0 || !onnx_names_a_size(name))
                continue;
            void **slot = usual ? map_slot(&sizes, &usual->shape.items[axis], sizeof(SizeId))
                                : map_slot(&sizes, name, strlen(name));
            const int64_t **first = (const int64_t **)slot;
            survey->differ |= *first && **first != fed->shape[axis];
            *first = &fed->shape[axis];
        }
        fed++;
    }
}

static Status meet_need(const DeclaredPort *port, NeedKind kind, const ingot_tensor *fed,
                        ingot_compiler *compiler) {
    /* What is absent or empty has no rank, and any will do. */
    static const int64_t one = 1;
    static const ingot_tensor any = {.shape = &one, .rank = 1};
    if (!fed->data && is_tensor(port))
        return fail(INGOT_ERROR_INPUT, "the model needs the input '%s', which was not given",
                    port->name);
    return compiler_meet_need(compiler, (Need){port->name, kind}, fed->data ? fed : &any);
}

Status specialise_options(const Recipe *recipe, const ingot_tensor *feeds, bool refused,
                          Specialisation *out) {
    *out = (Specialisation){{.options = recipe->compiler->options}, true, needs_so_far(recipe)};
    if (!recipe->can_vary)
        return OK;
    ingot_compiler *compiler = &out->compiler;
    SizeSurvey survey = {&compiler->arena, recipe, feeds, refused};
    if (!compiler->options.import.separate_dims)
        TRY(arena_try(survey.arena, compare_named_sizes, &survey));
    if (survey.differ)
        TRY(ingot_compiler_set(compiler, "separate-dims", NULL));
    out->is_usual = recipe->usual && !survey.differ;
    for (int i = 0; i < recipe->signature.inputs.count; i++) {
        const DeclaredPort *port = &recipe->signature.inputs.items[i];
        bool replaces = replaces_default(recipe, i, &feeds[i]);
        int need = recipe->needs[i];
        out->is_usual &= !replaces;
        if (replaces)
            TRY(compiler_open_input(compiler, port->name));
        if (need && (replaces || !port->has_default))
            TRY(meet_need(port, (NeedKind)(need - 1), &feeds[i], compiler));
    }
    return OK;
}

bool learn_from_failure(Recipe *recipe, const ingot_tensor *feeds, const Specialisation *tried,
                        Status failure) {
    ingot_error_kind kind = ingot_error_get_kind(failure);
    if (kind == INGOT_ERROR_CANCELLED)
        return false;
    /* Some operators take an operand only as a constant, and do not say where it came from. */
    if (kind == INGOT_ERROR_UNSUPPORTED && needs_so_far(recipe) == tried->needs)
        for (int i = 0; i < recipe->signature.inputs.count; i++)
            if (replaces_default(recipe, i, &feeds[i]))
                recipe_add_need(recipe, i, NEED_VALUE);
    return needs_so_far(recipe) != tried->needs;
}
