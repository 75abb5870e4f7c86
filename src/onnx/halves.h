/* Float16 and bfloat16 between nodes.
 *
 * Lowerings compute in float32, and their results stay float32: Item.half notes the type that the
 * model gives them. Only a Cast, a port or a state rounds. A result that merely moves half values,
 * such as a transposed weight or the rows of a table, is moved in the half type instead. */
#pragma once

#include "onnx/item.h"
#include "onnx/lower.h"

/* The same item, with float32 in place of a half type. */
const Item *widened_item(Builder *b, const Item *item);
/* The same item, in the type that the model gives it. */
const Item *rounded_item(Builder *b, const Item *item);

/* Sets a lowering's `inputs` and its default `output_types`. */
void widen_inputs(Lowering *l);
/* What a lowering's tensor output stands for. */
const Item *output_item(const Lowering *l, int output);
