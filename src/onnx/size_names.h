/* Which of the inputs' sizes of one name are taken to be equal.
 *
 * Sizes that are one symbol make for faster code, but names may be untrue, since ONNX Runtime
 * ignores them: a merged decoder's first call feeds a dummy cache, and an export may give a mask
 * the name of the shorter input beside it. So the model is first surveyed with a symbol for each
 * size. Two sizes of one name are then tied where one of the model's own checks depends on their
 * agreeing: everywhere, or only within one branch of an If. */
#pragma once

#include "onnx/importer.h"

SizeNames *size_names_create(Arena *arena);
/* Whether the graph's inputs use a name twice. Otherwise there is nothing to survey. */
bool size_names_repeat(Arena *arena, const OnnxGraph *graph);
/* Ties are then noted, and not yet used. */
void size_names_begin_survey(SizeNames *names);
/* If the survey was not `complete`, every name is believed. */
void size_names_end_survey(SizeNames *names, bool complete);

/* The symbol for the inputs' next open size that has a name. */
Dim named_size(Scope *s, const char *name, int rank, int axis);
/* In a survey, notes the ties that the checks among the builder's nodes from `first` on make. */
void note_ties(const Scope *s, int first);
/* Requires the sizes that a branch of the If node ties to be equal, and gives it the tensors that
 * it reads with one symbol for them. */
void enter_branch(Scope *side, const OnnxNode *node, const OnnxGraph *branch);
