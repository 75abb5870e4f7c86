#include "harness.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct {
    Arena arena;
    Bytes input;
} Trial;

void expect(bool condition, const char *problem) {
    if (!condition) {
        fprintf(stderr, "finding: %s\n", problem);
        abort();
    }
}

static void run_trial(void *state) {
    Trial *trial = state;
    try_input(&trial->arena, trial->input);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Trial trial = {.input = {data, size}};
    Status status = arena_try(&trial.arena, run_trial, &trial);
    arena_release(&trial.arena);
    if (status)
        expect(ingot_error_get_kind(status) != INGOT_ERROR_INTERNAL, ingot_error_message(status));
    ingot_error_free(status);
    return 0;
}
