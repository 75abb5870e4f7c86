/* Parses an args format, prints it, parses that again, and lays out its block. */
#include "harness.h"
#include "model/args_layout.h"

#include <string.h>

/* A port of each kind, and two members like that. */
static ArgSignature sample_signature(Arena *arena) {
    static ArgPort ports[] = {{INGOT_REQUIRED, 1}, {INGOT_OPTIONAL, 0}, {INGOT_DYNAMIC, 2}};
    static int ranks[] = {4, 0, UNKNOWN_RANK};
    ArgSide side = {{ports, COUNT(ports)}, {ranks, COUNT(ranks)}};
    ArgSignature signature = {side, side};
    for (int32_t id = 0; id < 2; id++)
        PUSH(arena, signature.members, (ArgSignature){side, side, id});
    return signature;
}

void try_input(Arena *arena, Bytes input) {
    const char *text = memcpy(NEW(arena, char, input.size + 1), input.data, input.size);
    const char *canonical = args_print(arena, args_parse(arena, text, NULL));
    expect(strcmp(args_print(arena, args_parse(arena, canonical, NULL)), canonical) == 0,
           "the canonical text is not its own canonical text");

    ArgSignature signature = sample_signature(arena);
    ArgsLayout layout = args_layout(arena, args_parse(arena, text, &signature), &signature);
    size_t end = 0;
    EACH (slot, layout.slots) {
        expect(slot->offset == end, "the slots overlap or leave a gap");
        end += slot->bytes;
        slot_meaning(arena, slot, &signature);
    }
    expect(end == layout.bytes, "the slots do not fill the block");
    args_append_member(arena, &(ArgsFormat){0}, signature.members.items, text);
}
