/* Reading and writing UTF-8, a character at a time. */
#pragma once

#include "ingot/runtime.h"

enum { LAST_CODE_POINT = 0x10ffff };

/* Decodes the character at *position, which is before the end, and moves past it. A byte that
 * starts no valid character gives a number above LAST_CODE_POINT. */
int32_t utf8_next(ingot_string text, int64_t *position);

/* The length of the valid UTF-8 sequence at `text`, or 0. The point is then its first byte. */
int utf8_decode(const char *text, uint32_t *out_point);

/* Writes up to four bytes, and returns their end. */
char *utf8_put(char *to, uint32_t code);
