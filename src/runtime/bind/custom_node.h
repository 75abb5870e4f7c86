/* The ingot_node that a custom operator's functions get, while compiling and while running. */
#pragma once

#include "runtime/load/registry.h"

/* What all calls for one node share. */
typedef struct CustomNode {
    const ingot_operator *op;
    ingot_node node;  /* without its tensors */
    int tensor_count; /* inputs with the absent ones, outputs and workspaces */
    int *operands;    /* of each tensor: its index among those present, or -1 */
} CustomNode;

/* What one call has to itself. */
typedef struct NodeRecord {
    ingot_node node; /* first, so that the host's functions can find the rest */
    const CustomNode *shared;
    void *host;
    char message[256];
    ingot_tensor tensors[];
} NodeRecord;

CustomNode *custom_node_create(Arena *arena, const Instance *instance, const PlanCustom *plan,
                               int workspace_count);
/* A multiple of 32. */
size_t node_record_bytes(const CustomNode *node);
/* Takes the tensors' types and shapes from `operands`, if given, and leaves them without data. */
void node_record_init(NodeRecord *record, const CustomNode *node,
                      const ingot_tensor_desc *operands);
/* Per output element; see ingot_tiling.cost. */
int64_t operator_cost(const ingot_operator *op);
/* The room at tiling_data. */
size_t operator_tiling_bytes(const ingot_operator *op);

/* OK, or the error for what one of the operator's functions has returned. */
MUST_CHECK Status node_record_status(const NodeRecord *record, int32_t code, ingot_error_kind kind);
