/* Finds the formats that save the most time for the error that they add. */
#pragma once

#include "compiler/budget/trial.h"
#include "passes/precision/layers.h"

/* Gives a layer a quicker format than it had. */
typedef struct {
    int layer;
    Format format;
} Move;
typedef LIST(Move) Moves;

/* The formats after the first `count` moves, from a model that is all float32. */
void make_moves(Moves moves, int count, Layers layers, int32_t *out_formats);

/* Moves, the best first, that together keep every sample's error within `limit`. The trial's model
 * has switches. */
Moves search_moves(Arena *arena, Trial *trial, Layers layers, References references, double limit);
