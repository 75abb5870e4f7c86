/* The protobuf wire format, read in place. Damage raises INGOT_ERROR_INVALID_MODEL. */
#pragma once

#include "base/arena.h"

typedef enum { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_BYTES = 2, WIRE_FIXED32 = 5 } WireType;

/* A cursor over a message's fields, and the field last read. */
typedef struct {
    Arena *arena;
    Bytes rest;
    uint32_t number;
    WireType type;
    Bytes payload;
} Wire;

static inline Wire wire_open(Arena *arena, Bytes message) {
    return (Wire){.arena = arena, .rest = message};
}

/* False at the end of the message. */
bool wire_next(Wire *w);

/* The current field's value. */
int64_t wire_int(const Wire *w);
float wire_float(const Wire *w);
Bytes wire_bytes(const Wire *w);
const char *wire_text(const Wire *w); /* a copy, with U+FFFD for each NUL */

/* The encoded elements of one occurrence of a repeated field, whether or not it is packed. */
Bytes wire_run(const Wire *w, WireType element);
/* Takes a varint off the front of `bytes`. */
uint64_t wire_take_varint(Arena *arena, Bytes *bytes);
