/* The custom operators of a model that is being loaded. These raise what is wrong. */
#pragma once

#include "model/read.h"
#include "runtime/load/registry.h"

/* A registry that the arena frees. */
Registry *registry_in(Arena *arena);
/* Appends the custom types that the plan's steps use, unless they are there. */
void plan_custom_types(Arena *arena, const Plan *plan, Strings *types);

/* Has an instance of every type in the plan. NULL if there is none. */
Registry *plugins_load(Arena *arena, const ModelFile *file, const Plan *plan);
/* Whether the operator is still what the step was compiled for. */
void plugins_check_step(Arena *arena, Registry *registry, const PlanStep *step);
