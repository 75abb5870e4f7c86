/* Text from a model file, made safe to show. */
#pragma once

#include "base/common.h"

/* Whether a terminal would act on it instead of showing it: controls, and marks that reorder text.
 */
bool is_hidden(uint32_t point);

/* Writes `text` with escapes for hidden points and damaged UTF-8, and a NUL. Returns the length.
 * With a NULL `out` it only measures. */
size_t write_printable(char *out, const char *text, bool keep_newlines);
