/* What generated code can do, as far as planning has to know. */
#pragma once

#include "ir/builtin_call.h"

/* Whether generated loops can move elements of this type. */
bool type_fits_loops(DType dtype);
/* Whether generated loops can compute the node. */
bool node_fits_loops(const Node *node);
/* Whether the node is for a heavy emitter, and whether that passes its result to an epilogue. */
bool node_is_generated_heavy(const Node *node);
bool node_takes_epilogue(const Node *node);
/* Whether generated code reads this convolution's image an element at a time, in any layout. */
bool conv_splats_image(const Node *node);
/* As layout_needed, for the kernel that will run the node. */
LayoutNeed layout_to_give(const Node *node, int input, bool generated);
