/* The inner loops of the core kernels. Operand 0 of a panel is the output; the inputs follow. */
#pragma once

#include "kernels/builtin/scalar_ops.h"
#include "kernels/builtin/walk.h"
#include "kernels/simd/per_isa.h"

/* One element at a time, for every type. NULL if there is none for the operation or width. */
PanelFunction *scalar_panel(ScalarOp op, DType dtype);
PanelFunction *copy_panel(int element_bytes);
PanelFunction *select_panel(int element_bytes);

/* The most that a vector panel takes. A few operands of this size fit the first-level cache. */
enum { PANEL_ELEMENTS = 4096, REDUCE_COLUMNS = 256 };

/* Combines each column of operand 0, float32 and at most REDUCE_COLUMNS wide, into its total. */
typedef void ReduceFunction(const Panel *panel, double *totals);

typedef struct {
    DType from, to;
    PanelFunction *function;
} VectorCast;

/* A vector at a time, for the cases that networks spend their time in. */
typedef struct {
    PanelFunction *float32[SCALAR_OP_COUNT]; /* NULL where only the scalar loop exists */
    PanelFunction *copy32, *select32;
    const VectorCast *casts; /* ends with a NULL function */
} VectorPanels;

DECLARE_PER_ISA(const VectorPanels, vector_panels);
/* By ScalarOp. */
typedef ReduceFunction *VectorReductions[SCALAR_OP_COUNT];
DECLARE_PER_ISA(const VectorReductions, vector_reductions);
