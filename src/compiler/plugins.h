/* The custom operators of a compilation. */
#pragma once

#include "compiler/options.h"
#include "model/write.h"
#include "runtime/load/registry.h"

/* Those of the options' libraries, and then the process's. The arena frees it. */
Registry *open_operators(Arena *arena, const CompileOptions *options);
/* Adds the libraries and saved states of the operators that the image's plans run. */
void embed_operators(Arena *arena, const CompileOptions *options, Registry *registry,
                     bool has_gears, ModelImage *image);
/* Such operators have no content that a cache could be keyed by. */
bool process_has_operators(Arena *arena);
