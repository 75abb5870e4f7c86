#include "passes/pipeline.h"

#include "passes/passes.h"

#include <string.h>

static const struct {
    const char *name;
    void (*run)(Module *module);
    void (*run_lossy)(Module *module, WeightFormat format);
} pipeline[] = {
#define PASS(name, function) {name, .run = (function)},
#define LOSSY_PASS(name, function) {name, .run_lossy = (function)},
#include "passes/list.h"
};

static bool is_listed(Strings names, const char *name) {
    EACH (listed, names)
        if (strcmp(*listed, name) == 0)
            return true;
    return false;
}

static void check_names(Arena *arena, Strings names) {
    Strings known = {0};
    Text list = {arena};
    for (size_t i = 0; i < COUNT(pipeline); i++) {
        text_printf(&list, "%s%s", i ? ", " : "", pipeline[i].name);
        PUSH(arena, known, pipeline[i].name);
    }
    EACH (name, names)
        if (!is_listed(known, *name))
            arena_fail(arena, INGOT_ERROR_ARGUMENT, "there is no pass '%s'; the passes are %s",
                       *name, text_string(&list));
}

static void finish_stage(Module *module, const PassOptions *options, const char *name) {
    if (options->observe)
        options->observe(options->user, name, module);
    ir_verify(module);
}

void run_passes(Module *module, const PassOptions *options) {
    check_names(module->arena, options->disabled);
    finish_stage(module, options, "import");
    if (options->padding_mask) {
        skip_padding(module, options->padding_mask);
        finish_stage(module, options, "skip-padding");
    }
    for (size_t i = 0; i < COUNT(pipeline); i++) {
        bool wanted = pipeline[i].run ? !options->skip_all : options->weights != WEIGHTS_AS_GIVEN;
        if (!wanted || is_listed(options->disabled, pipeline[i].name))
            continue;
        if (pipeline[i].run)
            pipeline[i].run(module);
        else
            pipeline[i].run_lossy(module, options->weights);
        finish_stage(module, options, pipeline[i].name);
    }
}
