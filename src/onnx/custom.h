/* Lowers the nodes of custom operators. */
#pragma once

#include "onnx/importer.h"

/* `registry` may be NULL. */
void index_custom_operators(Importer *im, struct Registry *registry);
/* NULL unless a custom operator has the node's type. */
const OpDef *find_custom_operator(const Importer *im, const OnnxNode *node);
