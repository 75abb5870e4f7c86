/* The product of hidden states and recurrent weights. */
#pragma once

#include "kernels/simd/per_isa.h"

#include <stdbool.h>
#include <stdint.h>

/* out [rows, columns] = states [rows, depth] times weights [depth, columns]. Each row of `out` is
 * written up to the end of the vector that holds its last column. */
typedef struct {
    const float *states, *weights;
    float *out;
    float *rounded; /* for weights in bytes: room for a row of `depth` floats, and a cache line */
    int64_t rows, depth, columns;
    int64_t stride;                   /* between rows of `states`, `out` and `rounded` */
    int64_t weight_row, weight_panel; /* strides; a panel is one vector wide */
    bool padded;                      /* whether the last panel may be read whole */
} StateProduct;

/* Going `backwards` on every other step starts with the weights that are still in cache. Each sum
 * runs through the depth in order, so it does not matter which rows share a tile. */
void PER_ISA(multiply_states)(const StateProduct *p, bool backwards);
/* The same for PACKED_BYTES. Rows of `out` are written up to the end of a unit of panels. */
void PER_ISA(multiply_states_by_bytes)(const StateProduct *p, bool backwards);
