/* How the kernels name the choices of a Recurrent. */
#pragma once

#include "ir/graph.h"
#include "kernels/templates/recurrent_problem.h"

Recurrence recurrence_of(const Recurrent *recurrent);
/* Raises an error for an unknown name. One that the cell does not use may be NULL. */
GateActivation gate_activation(Arena *arena, Activation activation);
