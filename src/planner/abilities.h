/* What a back end can do, as far as planning has to know. */
#pragma once

#include "ir/builtin_call.h"

/* Whatever it cannot do is left to built-in kernels. */
typedef struct {
    bool (*loops_move)(DType dtype);
    /* Asked only of nodes that a nest can express, on types that loops move. */
    bool (*loops_compute)(const Node *node);
    bool (*runs_heavy)(const Node *node);
} BackEnd;

/* Every primitive is a call of its built-in kernel. */
extern const BackEnd built_in_back_end;

bool type_fits_loops(const BackEnd *back_end, DType dtype);
bool node_fits_loops(const BackEnd *back_end, const Node *node);
/* Whether the node is for a heavy emitter, and whether that passes its result to an epilogue. */
bool node_has_emitter(const BackEnd *back_end, const Node *node);
bool node_takes_epilogue(const BackEnd *back_end, const Node *node);
