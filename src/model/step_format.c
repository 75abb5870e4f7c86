#include "model/step_format.h"

const StepFormat step_formats[] = {
    [STEP_BUILTIN] = {" (built-in)", BUILTIN_ARGS_FORMAT, .fixed_format = true},
    [STEP_LIBRARY] = {"", BUILTIN_ARGS_FORMAT, .fixed_format = true, .embedded = true},
    [STEP_GENERATED] = {"", GENERATED_ARGS_FORMAT, .member_kinds = KIND_BIT(STEP_GENERATED),
                        .embedded = true},
    [STEP_CUSTOM] = {""},
    [STEP_SLICED] = {"", "", .fixed_format = true,
                     .member_kinds = KIND_BIT(STEP_BUILTIN) | KIND_BIT(STEP_CUSTOM) |
                                     KIND_BIT(STEP_GENERATED) | KIND_BIT(STEP_LIBRARY)},
};
