/* Proves that a model may be batched: if a run on inputs joined along their first axes succeeds, so
 * would the separate runs, and its outputs are theirs, joined likewise.
 *
 * The proof is about tensors that are not empty, with as many rows in each input. It errs only
 * towards refusing. */
#pragma once

#include "ir/graph.h"

/* "" if it may be. Otherwise the first thing that stands in the way, in the module's arena.
 * The module must be as it was imported, since passes pack rows together and cut them apart. */
const char *batching_obstacle(const Module *module);
