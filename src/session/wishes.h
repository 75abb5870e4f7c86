/* Turns a request's wishes into options. Both functions raise through the arena. */
#pragma once

#include "session/session.h"

/* Before the model is opened, since the flags may say where its external data lies. */
void grant_flags(Arena *arena, ingot_compiler *compiler, const SessionRequest *request);
void grant_sizes(Arena *arena, ingot_compiler *compiler, Wishes wishes, const Signature *signature);
