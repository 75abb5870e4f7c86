/* Puts a graph's nodes in an order in which they can be lowered. */
#pragma once

#include "onnx/proto.h"

/* Drops the nodes that the outputs do not need, and sorts the rest so that each follows what it
 * reads, keeping the file's order where it can. Does the same in subgraphs, and fills in each
 * node's `reads`. Raises an error for a cycle, or for a name that two nodes write. */
void order_graph(Arena *arena, OnnxGraph *graph);

/* Whether an ordered graph's outputs, or its nodes from `position` on, read this name. */
bool is_read_from(const OnnxGraph *graph, const char *name, int position);

/* Such as "Conv node 'stem'". A node without a name goes by its first output. */
const char *node_label(const OnnxNode *node);
const char *node_text(Arena *arena, const OnnxNode *node);

void *name_get(const Map *map, const char *name);
void **name_slot(Map *map, const char *name);
