#pragma once

#include "ir/builder.h"

/* Turns a pattern in RE2's syntax into the program that K_REGEX_MATCH runs. */
Value *compile_regex(Builder *b, const char *pattern);
