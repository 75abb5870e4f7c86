/* Part of every standalone library, and of no build of Ingot itself. It replaces the functions that
 * overrides.h names: the model file, its generated code and its built-in kernels are all linked
 * into the program. */
#include "standalone/linked.h"

#include "base/file.h"
#include "runtime/load/library.h"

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
    return ingot_model_load("the linked model", NULL, out_model);
}

Status file_map(const char *path, Bytes *out_bytes) {
    (void)path;
    *out_bytes = (Bytes){model_start, (uintptr_t)model_end - (uintptr_t)model_start};
    return OK;
}

void file_unmap(Bytes bytes) {
    (void)bytes;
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
