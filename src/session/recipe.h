/* What a session and its copies share: the model as it was opened, and how to compile it. */
#pragma once

#include "compiler/source.h"
#include "session/session.h"

typedef struct {
    _Atomic int64_t references;
    Arena arena; /* not used once the recipe is open */
    ingot_compiler *compiler;
    Source *source;
    int threads;
    Digest fingerprint;
    ingot_model *usual; /* NULL if the structure depends on the inputs */
    Signature signature;
    bool can_vary; /* whether the model may be compiled again */
    /* For each input, 0 or 1 + the strictest NeedKind that any compilation has had. */
    _Atomic int *needs;
} Recipe;

MUST_CHECK Status recipe_open(ingot_compiler *compiler, const SessionRequest *request,
                              Listener listener, Recipe **out_recipe);
void recipe_release(Recipe *recipe);

/* Compiles the source with these options, and loads it. A failure for want of fixed inputs adds to
 * the recipe's needs. */
MUST_CHECK Status recipe_compile(Recipe *recipe, const CompileOptions *options, Listener listener,
                                 ingot_model **out_model);

/* Raises what is needed of an input, if it is less. */
void recipe_add_need(Recipe *recipe, int input, NeedKind kind);
