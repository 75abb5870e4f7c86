/* Part of every standalone library, and of no build of Ingot itself. It replaces the functions that
 * overrides.h names: the model file, its generated code and its built-in kernels are all linked
 * into the program. */
#include "standalone/linked.h"

#include "runtime/load/library.h"
#include "runtime/load/watch.h"

#include <string.h>

__asm__(".section .rodata.model, \"a\"\n"
        ".balign 64\n"
        "model_start: .incbin \"model.ingot\"\n"
        "model_end:\n"
        ".previous\n");

#pragma GCC visibility push(hidden)
extern const uint8_t model_start[], model_end[];
#pragma GCC visibility pop

ingot_error *ingot_load(ingot_model **out_model) {
    if (!out_model)
        return fail(INGOT_ERROR_ARGUMENT, "loading needs a place for the model");
    Held contents = {{model_start, (uintptr_t)model_end - (uintptr_t)model_start}};
    return model_adopt(&contents, NULL, NULL, out_model);
}

void held_release(Held *held) {
    (void)held;
}

/* The weights are as safe as the program's own code. */
void model_check_weights(Arena *arena, const ModelFile *file, const Plan *plan) {
    (void)arena, (void)file, (void)plan;
}

Status model_check_file(ingot_model *model, bool ask_system) {
    (void)model, (void)ask_system;
    return OK;
}

Status library_open(Bytes image, Library **out_library) {
    (void)image;
    *out_library = NULL;
    return OK;
}

void library_close(Library *library) {
    (void)library;
}

void *library_symbol(const Library *library, const char *name) {
    (void)library;
    return strcmp(name, KERNEL_LIBRARY_SYMBOL) == 0 ? (void *)linked_library : (void *)linked_code;
}

const Builtin *builtin_find(KernelId id) {
    for (const LinkedKernel *linked = linked_kernels; linked->kernel.run; linked++)
        if (linked->id == id)
            return &linked->kernel;
    return NULL;
}
