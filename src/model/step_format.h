/* What the file format says of each kind of step. The runtime's side is runtime/step_class.h. */
#pragma once

#include "model/plan.h"

#define KIND_BIT(kind) (1u << (kind))

typedef struct {
    const char *note;        /* follows the step's label in `ingot inspect` */
    const char *args_format; /* that the compiler gives it, unless it is custom or has members */
    bool fixed_format;       /* no other is valid */
    uint32_t member_kinds;   /* the KIND_BITs that its members may have */
    bool embedded;           /* its code is Ingot's own, and travels in the model's file */
} StepFormat;

/* By StepKind. */
extern const StepFormat step_formats[STEP_LIBRARY + 1];

static inline const StepFormat *step_format(const PlanStep *step) {
    return &step_formats[step->kind];
}
