/* The built-in calls of the heavy primitives; see builtin_call_for. */
#pragma once

#include "ir/builtin_call.h"
#include "kernels/recurrent/recurrent.h"

BuiltinCall conv_call(Arena *arena, const Node *node);
BuiltinCall pool_call(Arena *arena, const Node *node);
BuiltinCall attention_call(Arena *arena, const Node *node);
BuiltinCall recurrent_call(Arena *arena, const Node *node);

/* How the kernels, built-in and generated, name the choices of a Recurrent. */
Recurrence recurrence_of(const Recurrent *recurrent);
/* Raises an error for an unknown name. One that the cell does not use may be NULL. */
GateActivation gate_activation(Arena *arena, Activation activation);
