/* A file's contents, held for longer than anyone can promise that the file stays as it is.
 *
 * A small file is copied, and then nothing affects it. A large one is mapped, so it outlives being
 * renamed or deleted, but shows what is written to it: its holder has to look out for that. */
#pragma once

#include "base/status.h"

/* Starts zeroed. With `bytes` alone, it borrows them. */
typedef struct {
    Bytes bytes;
    void *copy;              /* the heap block that holds the bytes, or NULL */
    struct Mapping *mapping; /* NULL unless the bytes are the file's own pages */
} Held;

/* Copies a regular file of up to `copy_limit` bytes, and maps a larger one. */
MUST_CHECK Status held_open(const char *path, size_t copy_limit, Held *out_held);
/* Aligned to MEMORY_ALIGNMENT, as all that is not borrowed is. */
MUST_CHECK Status held_copy(Bytes bytes, Held *out_held);
MUST_CHECK Status held_copy_if_borrowed(Held *held);
void held_release(Held *held);

/* The functions below are for mapped files. */

/* Whether a read has gone past the end of a file that was cut short. That would have ended the
 * process with SIGBUS; instead, all the bytes are zeros from then on. Makes no system call. */
bool held_was_cut(const Held *held);

/* When the file was last written, in nanoseconds since 1970: as it was opened, and now. The second
 * is a system call. It gives the first where it cannot tell, and 0 if the size has changed. */
int64_t held_first_stamp(const Held *held);
int64_t held_stamp(const Held *held);

/* Closes the descriptor that held_stamp asks. */
void held_stop_watching(Held *held);
/* Drops the pages from the process's resident memory, until they are read again. */
void held_rest(const Held *held);
