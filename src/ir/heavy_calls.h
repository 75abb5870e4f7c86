/* The built-in calls of the heavy primitives; see builtin_call_for. */
#pragma once

#include "ir/builtin_call.h"

BuiltinCall matmul_call(Arena *arena, const Node *node);
BuiltinCall conv_call(Arena *arena, const Node *node);
BuiltinCall pool_call(Arena *arena, const Node *node);
BuiltinCall attention_call(Arena *arena, const Node *node);
BuiltinCall recurrent_call(Arena *arena, const Node *node);
