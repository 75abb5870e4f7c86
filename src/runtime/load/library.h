/* Opens shared libraries from memory. Equal images are opened once. Thread-safe. */
#pragma once

#include "base/status.h"

typedef struct Library Library;

/* Whether `image` is a whole shared object for this ELF machine. This catches mistakes, not malice:
 * opening a library runs its code. */
MUST_CHECK Status library_check(Bytes image, uint16_t elf_machine);

/* `image` is copied. */
MUST_CHECK Status library_open(Bytes image, Library **out_library);
/* Whether this thread is running the constructors or destructors of a library. */
bool library_is_linking(void);
void library_close(Library *library);
/* NULL if it has no such symbol. */
void *library_symbol(const Library *library, const char *name);
