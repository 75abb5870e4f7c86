#include "model/args_layout.h"

#include <inttypes.h>

enum { WORD = 8, MAX_SLOTS = 1 << 20 };

typedef struct {
    Arena *arena;
    ArgsLayout layout;
    ArgEntry entry;
    const ArgSignature *owner;
} Pass;

/* The tensors of the current entry's port. */
typedef struct {
    int first, count;
    const int *ranks;
    bool dynamic;
} Tensors;

static void add_slot(Pass *pass, ArgSlot slot) {
    if (pass->layout.slots.count == MAX_SLOTS)
        arena_fail(pass->arena, INGOT_ERROR_ARGUMENT, "an argument block may have %d slots at most",
                   MAX_SLOTS);
    slot.offset = pass->layout.bytes;
    slot.bytes = slot.bytes ? slot.bytes : WORD;
    slot.entry = pass->entry;
    pass->layout.bytes += slot.bytes;
    PUSH(pass->arena, pass->layout.slots, slot);
}

static void add_value(Pass *pass, uint64_t value, const char *meaning) {
    add_slot(pass, (ArgSlot){SLOT_VALUE, .value = value, .meaning = meaning});
}

static void add_addresses(Pass *pass, int first, int count) {
    for (int i = 0; i < count; i++)
        add_slot(pass, (ArgSlot){SLOT_TENSOR, .tensor = first + i});
}

static int first_tensor_of_side(const Pass *pass) {
    return arg_is_output(pass->entry) ? pass->owner->inputs.ranks.count : 0;
}

static Tensors port_tensors(const Pass *pass) {
    const ArgSide *side = arg_is_output(pass->entry) ? &pass->owner->outputs : &pass->owner->inputs;
    int before = 0;
    for (int i = 0; i < pass->entry.index; i++)
        before += (int)side->ports.items[i].count;
    ArgPort port = side->ports.items[pass->entry.index];
    return (Tensors){first_tensor_of_side(pass) + before, (int)port.count,
                     port.count ? side->ranks.items + before : NULL, port.kind == INGOT_DYNAMIC};
}

static int described_rank(int rank) {
    return rank == UNKNOWN_RANK ? UNKNOWN_RANK_DIMS : rank == 0 ? 1 : rank;
}

static void add_descriptor(Pass *pass, Tensors tensors) {
    uint64_t words = 1;
    for (int i = 0; i < tensors.count; i++)
        words += 1 + (uint64_t)described_rank(tensors.ranks[i]);
    add_value(pass, words * WORD, "offset of the descriptor's addresses");
    for (int i = 0; i < tensors.count; i++) {
        int rank = tensors.ranks[i];
        add_value(pass, UINT64_C(1) << 32 | (uint64_t)described_rank(rank), "rank header");
        if (rank == 0)
            add_value(pass, 1, "size of a scalar");
        for (int axis = 0; rank == UNKNOWN_RANK && axis < UNKNOWN_RANK_DIMS; axis++)
            add_value(pass, 0, "reserved for an unknown rank");
        for (int axis = 0; axis < rank; axis++)
            add_slot(pass, (ArgSlot){SLOT_DIM, .tensor = tensors.first + i, .value = axis});
    }
    add_addresses(pass, tensors.first, tensors.count);
}

static bool is_descriptor(ArgEntry entry) {
    return entry.kind == ARG_INPUT_DESC || entry.kind == ARG_OUTPUT_DESC;
}

static bool has_appendix(ArgEntry entry) {
    return is_descriptor(entry) ||
           (entry.folded && (entry.kind == ARG_INPUT || entry.kind == ARG_OUTPUT));
}

static void add_own_slots(Pass *pass) {
    ArgEntry entry = pass->entry;
    if (has_appendix(entry)) {
        const char *meaning = is_descriptor(entry) ? "descriptor" : "address list";
        if (entry.folded)
            add_slot(pass, (ArgSlot){SLOT_WITHIN, .meaning = meaning});
    } else if (entry.kind == ARG_INPUT || entry.kind == ARG_OUTPUT) {
        Tensors tensors = port_tensors(pass);
        if (tensors.count == 0 && !tensors.dynamic)
            add_value(pass, 0, "absent optional input");
        add_addresses(pass, tensors.first, tensors.count);
    } else if (entry.kind == ARG_INPUT_INSTANCE || entry.kind == ARG_OUTPUT_INSTANCE) {
        add_addresses(pass, first_tensor_of_side(pass) + entry.index, 1);
        if (entry.folded)
            add_value(pass, 0, "unused");
    } else if (entry.kind == ARG_PLACEHOLDER || entry.kind == ARG_LITERAL) {
        bool literal = entry.kind == ARG_LITERAL;
        add_slot(pass, (ArgSlot){SLOT_VALUE, .bytes = entry.index == ARG_32_BITS ? 4 : WORD,
                                 .value = literal ? entry.value : 0,
                                 .meaning = literal ? "literal" : "placeholder"});
    } else if (entry.kind == ARG_WORKSPACE && entry.index == ARG_ALL) {
        for (pass->entry.index = 0; pass->entry.index < MAX_WORKSPACES; pass->entry.index++)
            add_slot(pass, (ArgSlot){SLOT_SERVICE});
    } else {
        add_slot(pass, (ArgSlot){SLOT_SERVICE});
    }
}

static const ArgSignature *owner_of(Arena *arena, ArgEntry entry, const ArgSignature *signature) {
    const ArgSignature *owner = entry.wrapped ? args_member(signature, entry.member) : signature;
    if (!owner)
        arena_fail(arena, INGOT_ERROR_ARGUMENT, "there is no sub-operator %d", entry.member);
    return owner;
}

ArgsLayout args_layout(Arena *arena, ArgsFormat format, const ArgSignature *signature) {
    ArgsFormat entries = {0};
    EACH (entry, format) {
        args_check_entry(arena, *entry);
        const char *problem =
            args_expand(arena, *entry, owner_of(arena, *entry, signature), &entries);
        if (problem)
            arena_fail(arena, INGOT_ERROR_ARGUMENT, "%s", problem);
    }

    Pass pass = {.arena = arena};
    int *first_slot = NEW(arena, int, entries.count);
    for (int i = 0; i < entries.count; i++) {
        pass.entry = entries.items[i];
        pass.owner = owner_of(arena, pass.entry, signature);
        first_slot[i] = pass.layout.slots.count;
        add_own_slots(&pass);
    }
    /* Descriptors and folded address lists follow the slots. */
    for (int i = 0; i < entries.count; i++) {
        pass.entry = entries.items[i];
        if (!has_appendix(pass.entry))
            continue;
        pass.owner = owner_of(arena, pass.entry, signature);
        if (pass.entry.folded)
            pass.layout.slots.items[first_slot[i]].value = pass.layout.bytes;
        Tensors tensors = port_tensors(&pass);
        if (is_descriptor(pass.entry))
            add_descriptor(&pass, tensors);
        else
            add_addresses(&pass, tensors.first, tensors.count);
    }
    return pass.layout;
}

static const char *service_meaning(Arena *arena, ArgEntry entry) {
    static const char *const fields[] = {"the tiling context", "the context's tiling data",
                                         "the context's tiling key",
                                         "the context's number of work items"};
    switch (entry.kind) {
    case ARG_WORKSPACE: return arena_printf(arena, "workspace %d", entry.index);
    case ARG_TILING: return "the tiling data";
    case ARG_SLICE_TILING:
        return entry.index == SLICE_TAIL ? "the last slice's tiling data"
                                         : "the other slices' tiling data";
    case ARG_CONTEXT: return fields[entry.index - CONTEXT_WHOLE];
    case ARG_OP_TYPE: return "the operator's type name";
    default: return "what the application registered";
    }
}

const char *slot_meaning(Arena *arena, const ArgSlot *slot, const ArgSignature *signature) {
    int inputs = owner_of(arena, slot->entry, signature)->inputs.ranks.count;
    const char *side = slot->tensor < inputs ? "input" : "output";
    int tensor = slot->tensor < inputs ? slot->tensor : slot->tensor - inputs;
    switch (slot->kind) {
    case SLOT_VALUE: return arena_printf(arena, "%s: %" PRIu64, slot->meaning, slot->value);
    case SLOT_WITHIN:
        return arena_printf(arena, "address of the %s at offset %" PRIu64, slot->meaning,
                            slot->value);
    case SLOT_TENSOR:
        if (slot->entry.kind == ARG_WORKSPACE)
            break;
        return arena_printf(arena, "address of %s %d", side, tensor);
    case SLOT_DIM:
        return arena_printf(arena, "size of %s %d along axis %" PRIu64, side, tensor, slot->value);
    case SLOT_SERVICE: break;
    }
    return arena_printf(arena, "address of %s", service_meaning(arena, slot->entry));
}
