/* Finds what a node means: an entry of the operator table, or one of the model's functions. */
#pragma once

#include "onnx/importer.h"

/* The newest opsets whose meanings the table holds. */
enum { NEWEST_OPSET = 29, NEWEST_ML_OPSET = 5 };

/* Every family, then NULL. */
extern const OpDef *const operator_families[];

/* Fills in the importer's `operators` and `functions`. */
void index_operators(Importer *im);

/* 0 if the domain is not imported. */
int opset_version(const OnnxOpsets *opsets, const char *domain);
/* NULL if there is none. */
const OpDef *find_operator(const Importer *im, const OnnxNode *node, int opset);
const OnnxFunction *find_function(const Importer *im, const OnnxNode *node);

/* A line for each operator that the model uses and nothing implements. */
Strings list_unknown_operators(const Importer *im);
