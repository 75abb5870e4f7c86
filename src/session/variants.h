/* The programs that a session has compiled for particular inputs, or is compiling now. */
#pragma once

#include "session/session.h"

/* Starts zeroed. */
typedef struct {
    struct KeptVariant *newest;
} Variants;

/* Gives the program for `key`, for the caller to release, and waits if another thread is compiling
 * it. Gives NULL if there is none: the caller is then to compile it, and to call variants_finish.
 */
MUST_CHECK Status variants_find(Variants *variants, Digest key, Listener listener,
                                Program **out_program);
/* `program` is NULL after a failure. The variants used longest ago make room for it. */
void variants_finish(Variants *variants, Digest key, Program *program);

void variants_free(Variants *variants);
