/* What the fuzzers share. Each defines `try_input`. */
#pragma once

#include "base/arena.h"

/* May raise any error but an internal one. */
void try_input(Arena *arena, Bytes input);

/* Ends the program unless `condition` holds, which libFuzzer reports. */
void expect(bool condition, const char *problem);

/* What libFuzzer calls, and its own mutator. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *other,
                                 size_t other_size, uint8_t *out, size_t room, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);
