/* Turns symbolic sizes into the straight-line arithmetic that a plan stores. */
#pragma once

#include "base/map.h"
#include "ir/dim.h"

typedef struct {
    Arena *arena;
    Plan *plan;
    Map operations, polynomials, atoms;
} SizeTable;

SizeTable size_table_make(Arena *arena, Plan *plan);
SizeId size_id(SizeTable *table, Dim size);
SizeIds size_ids(SizeTable *table, const Dim *sizes, int count);
