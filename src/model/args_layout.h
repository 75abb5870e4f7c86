/* The one pass that gives an argument block both its size and the meaning of each slot. */
#pragma once

#include "model/args_format.h"

enum { MAX_WORKSPACES = 16, UNKNOWN_RANK_DIMS = 25 };

typedef enum {
    SLOT_VALUE,   /* holds `value` */
    SLOT_WITHIN,  /* the address of the block's own byte `value` */
    SLOT_TENSOR,  /* the address of `tensor` */
    SLOT_DIM,     /* the size of `tensor` along axis `value` */
    SLOT_SERVICE, /* an address that the runtime finds from `entry` */
} SlotKind;

typedef struct {
    SlotKind kind;
    size_t offset, bytes;
    ArgEntry entry; /* that it comes from, with no wildcard */
    int tensor;     /* counts the inputs present, then the outputs */
    uint64_t value;
    const char *meaning; /* of a SLOT_VALUE or SLOT_WITHIN */
} ArgSlot;

typedef struct {
    LIST(ArgSlot) slots; /* by offset, with no gaps */
    size_t bytes;
} ArgsLayout;

/* Raises INGOT_ERROR_ARGUMENT for an entry that the signature cannot satisfy. */
ArgsLayout args_layout(Arena *arena, ArgsFormat format, const ArgSignature *signature);

/* Such as "address of input 2". */
const char *slot_meaning(Arena *arena, const ArgSlot *slot, const ArgSignature *signature);
