/* The custom-ops partition: the saved state of each portable operator. */
#pragma once

#include "base/arena.h"

typedef struct {
    const char *type;
    Bytes payload;
} OperatorState;
typedef LIST(OperatorState) OperatorStates;

/* Sorts the states by type. */
Bytes partition_encode(Arena *arena, OperatorStates states);
/* Checks all of it before it returns anything. The payloads point into `bytes`. */
OperatorStates partition_decode(Arena *arena, Bytes bytes);
