/* Applies a request's lenient options. Both functions raise through the arena. */
#pragma once

#include "session/session.h"

/* Before the model is opened, since the flags may say where its external data lies. */
void apply_lenient_flags(Arena *arena, ingot_compiler *compiler, const SessionRequest *request);
void apply_lenient_sizes(Arena *arena, ingot_compiler *compiler, LenientOptions lenient,
                         const Signature *signature);
