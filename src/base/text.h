/* A string that grows in an arena. */
#pragma once

#include "base/arena.h"

/* Starts as {.arena = arena}. */
typedef struct {
    Arena *arena;
    char *data;
    size_t length, capacity;
} Text;

void text_append(Text *text, const void *data, size_t length);
/* For names from a model, which must not start a line or steer a terminal. NULL adds nothing. */
void text_append_escaped(Text *text, const char *from);
void text_printf(Text *text, const char *format, ...) PRINTF_LIKE(2);
void text_vprintf(Text *text, const char *format, va_list arguments);

static inline const char *text_string(const Text *text) {
    return text->data ? text->data : "";
}
