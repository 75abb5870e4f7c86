/* A context's values of the plan's sizes, and what each depends on. */
#pragma once

#include "model/records.h"
#include "model/sizes.h"

/* A set of variables. Several may share a bit, which at worst costs a needless rebinding. */
typedef uint64_t Variables;
#define ALL_VARIABLES UINT64_MAX
/* Joins the bit of every variable that is set during the run rather than by an input. */
#define SET_BY_STAGES (UINT64_C(1) << 63)

typedef struct {
    const Plan *plan;
    int64_t *values;
    Variables *depends;
    SizeIds set_by_stages;
    uint32_t *visits, visit; /* for size_table_gather */
} SizeTable;

/* What it takes to evaluate some sizes. */
typedef struct {
    SizeIds variables;
    SizeIds computed; /* in order */
} Formula;

SizeTable size_table_create(Arena *arena, const Plan *plan);

/* For every size that `value`, which is part of a plan, mentions. */
Formula size_table_gather(Arena *arena, SizeTable *table, const FieldType *type, const void *value);
Variables size_table_depends(const SizeTable *table, const FieldType *type, const void *value);

MUST_CHECK Status size_table_evaluate(SizeTable *table, const Formula *formula);
MUST_CHECK Status sizes_overflow(void);
