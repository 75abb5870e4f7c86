/* What can be done with a sequence. It stays a list of tensors for as long as its length and the
 * positions used are known; see onnx/item.h for its packed form. Positions count from the front,
 * and the caller has required them to be in range. */
#pragma once

#include "onnx/importer.h"

const Item *list_item(Arena *arena, DType dtype, Values elements);
bool is_sequence(const Item *item);
Dim sequence_length(const Item *sequence);

/* A tensor of either kind. */
const Item *sequence_at(const Scope *s, const Item *sequence, Dim position);
/* Removes `removed` elements at a position, and puts `added` there. A tensor of open rank
 * is added alone. */
const Item *sequence_splice(Builder *b, const Item *sequence, Dim position, int removed,
                            Items added);

/* Cuts an axis into parts of one size, of which the last may be smaller. */
const Item *split_packed(Builder *b, Value *x, int axis, Dim size, bool keep_axis);
/* Cuts an axis into parts of the listed sizes, whose number may be known only while running. */
const Item *split_by_list(Scope *s, Value *x, int axis, Value *sizes);
/* Joins the elements along the node's attribute 'axis'. */
Value *concat_packed(Lowering *l, const Item *packed, bool new_axis);

/* Requires low <= x < end; see ir_require. */
void require_between(Builder *b, Dim low, Dim x, Dim end, const char *message, Shape values);
