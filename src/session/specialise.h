/* The options under which an ONNX model suits the inputs at hand. */
#pragma once

#include "session/recipe.h"

typedef struct {
    ingot_compiler compiler; /* its options' fingerprint tells variants apart */
    bool is_usual;           /* the recipe's own options will do */
    int64_t needs;           /* needs_so_far, from before the options were chosen */
} Specialisation;

/* `feeds` is as for session_select, and `refused` is for session_select_again. The caller releases
 * the compiler's arena, even on failure. */
MUST_CHECK Status specialise_options(const Recipe *recipe, const ingot_tensor *feeds, bool refused,
                                     Specialisation *out);

/* After `failure` to compile a specialisation: whether the next one would differ, and may work. */
bool learn_from_failure(Recipe *recipe, const ingot_tensor *feeds, const Specialisation *tried,
                        Status failure);
