/* Ctrl-C and its kin. They end the work in good order, and then the program by the same signal. */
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
