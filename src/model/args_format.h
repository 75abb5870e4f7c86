/* Args formats: the text that says what goes in each slot of a kernel's argument block. */
#pragma once

#include "base/arena.h"
#include "ingot/plugin.h"

typedef enum {
    ARG_INPUT,
    ARG_OUTPUT,
    ARG_WORKSPACE,
    ARG_TILING,
    ARG_INPUT_DESC,
    ARG_OUTPUT_DESC,
    ARG_FFTS_ADDRESS,
    ARG_OVERFLOW_ADDRESS,
    ARG_SLICE_TILING, /* index: a SliceKind */
    ARG_HIDDEN,       /* value: a HiddenKind */
    ARG_CONTEXT,      /* index: a ContextField */
    ARG_OP_TYPE,
    ARG_PLACEHOLDER, /* index: a width */
    ARG_LITERAL,     /* index: a width */
    ARG_INPUT_INSTANCE,
    ARG_OUTPUT_INSTANCE,
    /* 16 is the "skn" prefix, which is ArgEntry.member. */
    ARG_EVENT_ADDRESS = 17,
} ArgKind;

typedef enum { SLICE_NON_TAIL, SLICE_TAIL } SliceKind;
typedef enum { HIDDEN_HCOM, HIDDEN_TILEFWK, HIDDEN_HCCLSK } HiddenKind;
typedef enum { CONTEXT_WHOLE = -1, CONTEXT_DATA, CONTEXT_KEY, CONTEXT_BLOCK_DIM } ContextField;
enum { ARG_ALL = -1, ARG_64_BITS = -1, ARG_32_BITS = -2, ARG_NO_MEMBER = INT32_MAX };

typedef struct {
    ArgKind kind;
    int32_t index; /* -1 for all, or none */
    bool folded;
    uint64_t value;
    bool wrapped;   /* whether it belongs to a member of a super kernel */
    int32_t member; /* that member's id */
} ArgEntry;

typedef LIST(ArgEntry) ArgsFormat;

static inline bool arg_is_output(ArgEntry entry) {
    return entry.kind == ARG_OUTPUT || entry.kind == ARG_OUTPUT_DESC ||
           entry.kind == ARG_OUTPUT_INSTANCE;
}

typedef struct {
    ingot_port_kind kind;
    uint32_t count; /* of the tensors present */
} ArgPort;
typedef LIST(ArgPort) ArgPorts;

enum { UNKNOWN_RANK = -1 };

/* An operator's inputs, or its outputs. */
typedef struct {
    ArgPorts ports;
    LIST(int) ranks; /* of the tensors present, in the order of their ports */
} ArgSide;

/* What a format has to know about its operator. */
typedef struct ArgSignature {
    ArgSide inputs, outputs;
    int32_t id;                        /* as a member */
    LIST(struct ArgSignature) members; /* of a super kernel, by rising id */
} ArgSignature;

/* Required ports of one tensor each, as built-in and generated kernels have. */
ArgSignature args_plain_signature(Arena *arena, int input_count, int output_count);
/* NULL if there is none of that id. */
const ArgSignature *args_member(const ArgSignature *signature, int32_t id);

/* Failures here are raised as INGOT_ERROR_ARGUMENT; one in a text gives its column. */

/* With a signature, wildcards are expanded and indices checked. With NULL they stay as written. */
ArgsFormat args_parse(Arena *arena, const char *text, const ArgSignature *signature);
/* The canonical text. */
const char *args_print(Arena *arena, ArgsFormat format);

/* Refuses an entry, made in code, that no text stands for. */
void args_check_entry(Arena *arena, ArgEntry entry);

/* Adds to `out` the entries that `entry` stands for, given its operator's own signature. Returns
 * NULL, or why its index is out of range. */
const char *args_expand(Arena *arena, ArgEntry entry, const ArgSignature *owner, ArgsFormat *out);

/* A format is built in code by PUSH, and by these. `position` -1 is the end. */
void args_insert_literal(Arena *arena, ArgsFormat *format, int position, uint64_t value,
                         int32_t width);
void args_insert_hidden(Arena *arena, ArgsFormat *format, int position, HiddenKind kind, int count);

/* Converts a member's format and appends it to a super kernel's, which a failure leaves alone. */
void args_append_member(Arena *arena, ArgsFormat *super, const ArgSignature *member,
                        const char *text);
/* The entry as its own operator has it. `out_member` gets ARG_NO_MEMBER for an ordinary one. */
ArgEntry args_unwrap(ArgEntry entry, int32_t *out_member);
