/* SIGINT and the other signals that end a program. They stop the work cleanly, and are then raised
 * again. */
#pragma once

#include "base/arena.h"

void catch_interrupts(void);
bool is_interrupted(void);
/* Raises INGOT_ERROR_CANCELLED after an interrupt. */
void check_interrupt(Arena *arena);
/* The context whose run an interrupt cancels, or NULL. */
void cancel_on_interrupt(ingot_context *context);
/* Returns only if there was none. */
void pass_on_interrupt(void);
