/* A context's values of the plan's sizes, and what each depends on. */
#pragma once

#include "model/records.h"
#include "model/sizes.h"

/* A set of variables. Several may share a bit, which at worst costs a needless rebinding. */
typedef uint64_t Variables;
/* Accompanies the bit of every variable that is set during the run rather than by an input. */
#define SET_BY_STAGES (UINT64_C(1) << 63)

/* The value of an input's size variable while the inputs are being measured. */
enum { SIZE_UNSET = -1 };

typedef struct {
    const Plan *plan;
    int64_t *values;
    Variables *depends;
    SizeIds set_by_stages;
    uint32_t *visits, visit; /* for size_values_gather */
} SizeValues;

/* What it takes to evaluate some sizes. */
typedef struct {
    SizeIds variables;
    SizeIds computed; /* in order */
} Formula;

SizeValues size_values_create(Arena *arena, const Plan *plan);

/* For every size that `value`, which is part of a plan, mentions. */
Formula size_values_gather(Arena *arena, SizeValues *table, const FieldType *type,
                           const void *value);
Variables size_values_depends(const SizeValues *table, const FieldType *type, const void *value);

MUST_CHECK Status size_values_evaluate(SizeValues *table, const Formula *formula);
/* With every SIZE_SLICE at `rows`. size_values_evaluate undoes it. */
MUST_CHECK Status size_values_evaluate_slice(SizeValues *table, const Formula *formula,
                                             int64_t rows);
MUST_CHECK Status sizes_overflow(void);
