/* Between a value and the neighbouring ports that a model has for it.
 *
 * An optional starts with the part "present". A sequence is "values", every element flattened, and
 * "shapes", a row for each element that is padded with -1. A map is "keys" and "values", and in a
 * sequence of maps "values" has a row for each map. */
#pragma once

#include "stand_in/values.h"

/* How many ports make up the value that starts with this one. */
int part_count(const ingot_port *first);

/* A tensor's view in which `data` is never NULL, since that would mean that it is not fed. */
ingot_tensor fed_tensor(const OrtValue *value);

/* Gives each port a tensor, which lasts as long as the arena and the value. The value is NULL if it
 * is not fed. Raises through the arena. */
void value_to_parts(Arena *arena, const ingot_port *ports, const OrtValue *value,
                    ingot_tensor *out_parts);

/* A copy of what the ports hold. */
MUST_CHECK Status value_from_parts(const ingot_port *ports, const ingot_tensor *parts,
                                   OrtValue **out_value);
