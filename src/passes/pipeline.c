#include "passes/pipeline.h"

#include "passes/kept_nodes.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

#include <string.h>

static const char *const pass_names[] = {
#define PASS(name, function) name,
#define LOSSY_PASS(name, function, option) name,
#define TARGET_PASS PASS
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
    for (size_t i = 0; i < COUNT(pass_names); i++) {
        text_printf(&list, "%s%s", i ? ", " : "", pass_names[i]);
        PUSH(arena, known, pass_names[i]);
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

#define RUN_IF(wanted, name, call)                                                                 \
    if ((wanted) && !is_listed(options->disabled, name)) {                                         \
        call;                                                                                      \
        finish_stage(module, options, name);                                                       \
    }

void run_passes(Module *module, const PassOptions *options) {
    check_names(module->arena, options->disabled);
    check_kept_nodes(module, options->keep_float32);
    finish_stage(module, options, "import");
    if (options->padding_mask) {
        skip_padding(module, options->padding_mask);
        finish_stage(module, options, "skip-padding");
    }
#define PASS(name, function) RUN_IF(!options->skip_all, name, function(module))
#define LOSSY_PASS(name, function, option) RUN_IF(options->option, name, function(module, options))
#define TARGET_PASS(name, function)
#include "passes/list.h"
}

const Module *module_for_target(Arena *arena, const Module *common, const Target *target,
                                const PassOptions *options) {
    Module *module = module_copy(arena, common);
#define PASS(name, function)
#define LOSSY_PASS(name, function, option)
#define TARGET_PASS(name, function) RUN_IF(!options->skip_all, name, function(module, target))
#include "passes/list.h"
    if (target) {
        choose_kernels(module, target);
        finish_stage(module, options, "kernels");
    }
    return module;
}
