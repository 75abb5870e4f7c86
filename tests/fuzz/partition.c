/* Decodes a custom-ops partition, which must encode to as many bytes again. */
#include "model/partition.h"

#include "harness.h"

void try_input(Arena *arena, Bytes input) {
    Bytes again = partition_encode(arena, partition_decode(arena, input));
    expect(again.size == input.size, "a record was lost or made up");
}
