/* Reads the recipe of narrow weights, and packs them as templates/compact_sizes.h says. */
#pragma once

#include "codegen/kernel.h"
#include "kernels/gemm/compact_sizes.h"

/* A matrix that lies in a dense constant: element [k][n] is at rows[k] + n * column_stride. */
typedef struct {
    const Value *value; /* NULL if absent */
    const int64_t *rows;
    int64_t column_stride;
} Table;

typedef struct {
    const Module *module;
    Table codes, scales, zero_points;
    float centre; /* what is taken from both codes and zero points, to make the codes signed */
    CompactFormat format;
    CompactProduct sizes;
    int64_t lanes, width; /* of a vector and a panel */
} CompactWeights;

/* NULL unless the product's weights can stay narrower than float32. */
const CompactWeights *read_compact_weights(const HeavyJob *job);

/* For a Packing whose state is the result of the above. */
void pack_compact_weights(const void *state, void *bytes, Arena *temporary);
