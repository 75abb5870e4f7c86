/* Turns C structs into bytes and back, by one description of their fields.
 *
 * A record is a count of fields and then those fields. Empty fields at its end are left out, so a
 * later release can add fields, and its files still load here unless they use them. */
#pragma once

#include "base/arena.h"

typedef enum {
    FIELD_U32,  /* also enums */
    FIELD_I64,  /* also uint64_t */
    FIELD_TEXT, /* const char *; NULL comes back as "" */
    FIELD_BYTES,
    FIELD_RECORD,
    FIELD_LIST,
} FieldKind;

typedef struct FieldType FieldType;

typedef struct {
    size_t offset;
    const FieldType *type;
} Field;

struct FieldType {
    FieldKind kind;
    size_t size;
    const FieldType *item; /* of a list */
    const Field *fields;   /* of a record */
    size_t field_count;
};

extern const FieldType u32_type, i64_type, text_type, bytes_type;

typedef LIST(void) AnyList;
#define LIST_OF(item_type) (&(const FieldType){FIELD_LIST, sizeof(AnyList), .item = &(item_type)})
#define FIELD(Struct, name, type)                                                                  \
    { offsetof(Struct, name), type }
#define RECORD(Struct, ...)                                                                        \
    {                                                                                              \
        FIELD_RECORD, sizeof(Struct), NULL, (const Field[]){__VA_ARGS__},                          \
            COUNT(((const Field[]){__VA_ARGS__}))                                                  \
    }

Bytes record_encode(Arena *arena, const FieldType *type, const void *value);
/* Fills the zeroed `out_value`, whose Bytes then point into `bytes`. Raises what is wrong. */
void record_decode(Arena *arena, const FieldType *type, Bytes bytes, void *out_value);

/* Calls `visit` on everything within `value` that has the type `wanted`. */
void record_visit(const FieldType *type, const void *value, const FieldType *wanted,
                  void (*visit)(void *state, const void *found), void *state);
