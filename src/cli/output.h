/* Printing. Names come from untrusted models, so all text passes through one of these escapes. */
#pragma once

#include "base/text.h"
#include "model/plan.h"

/* For a terminal: control characters and broken UTF-8 are spelled out. */
const char *plain(Arena *arena, const char *text);
/* In double quotes. */
const char *json_string(Arena *arena, const char *text);
const char *json_strings(Arena *arena, Strings texts);
/* For the inside of a quoted Graphviz label. */
const char *dot_text(Arena *arena, const char *text);

/* Writes "ingot: KIND: MESSAGE" to standard error. The message may have several lines. */
void tell(const char *kind, const char *message);
/* Shows one line on standard error, if that is a terminal, until the next message or NULL. */
void show_activity(const char *activity);

/* Such as "1.5 MB", "12.3 ms" and "float32 [1, 3]". */
const char *bytes_text(Arena *arena, int64_t bytes);
const char *time_text(Arena *arena, double nanoseconds);
const char *tensor_text(Arena *arena, const ingot_tensor *tensor);
/* Such as "[1, 3]", which is also JSON. */
const char *sizes_text(Arena *arena, int rank, const int64_t *sizes);
/* The first few, and how many more there are. */
const char *sources_text(Arena *arena, Strings sources, int shown);
