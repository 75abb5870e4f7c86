/* The scope of one job: its memory, its clean-ups and its way out on failure.
 *
 * Code that runs under arena_try neither checks allocations nor passes statuses up: a failure
 * unwinds to the innermost arena_try. That is safe because such code owns nothing but through
 * the arena, and it keeps the compiler's stages free of error plumbing. */
#pragma once

#include "base/status.h"

/* Starts zeroed. */
typedef struct Arena {
    struct ArenaBlock *blocks;
    struct ArenaCleanup *cleanups;
    struct ArenaTrap *trap;
    struct Arena *parent;
    uint8_t *next, *end;
    size_t held, limit; /* in bytes, with its children's; a limit of 0 is none */
} Arena;

/* Runs the clean-ups, newest first, and frees all memory. The arena can then be used again. */
void arena_release(Arena *arena);

/* Runs `body`, and returns what it raised, if anything. Calls may nest. */
MUST_CHECK Status arena_try(Arena *arena, void (*body)(void *state), void *state);

/* The functions below may be called only under arena_try. */

_Noreturn void arena_raise(Arena *arena, Status failure);
_Noreturn void arena_fail(Arena *arena, ingot_error_kind kind, const char *format, ...)
    PRINTF_LIKE(3);

static inline void arena_check(Arena *arena, Status status) {
    if (status)
        arena_raise(arena, status);
}

/* Zeroed, and aligned to 16 bytes. */
__attribute__((returns_nonnull)) void *arena_alloc(Arena *arena, size_t count, size_t size);
__attribute__((returns_nonnull)) void *arena_copy(Arena *arena, const void *data, size_t count,
                                                  size_t size);
#define NEW(arena, Type, count) ((Type *)arena_alloc(arena, (size_t)(count), sizeof(Type)))
#define COPY(arena, Type, items, count)                                                            \
    ((Type *)arena_copy(arena, items, (size_t)(count), sizeof(Type)))

char *arena_printf(Arena *arena, const char *format, ...) PRINTF_LIKE(2);
char *arena_vprintf(Arena *arena, const char *format, va_list arguments);

/* Calls `cleanup(state)` on release, or at once if it cannot be recorded. */
void arena_defer(Arena *arena, void (*cleanup)(void *state), void *state);

/* A short-lived arena for large temporaries. Its failures unwind through `parent`, which releases
 * it if the caller has not. */
Arena *arena_child(Arena *parent);

/* Lets the nearest arena that has a limit, this one or an ancestor, hold `bytes` more. */
void arena_extend_limit(Arena *arena, size_t bytes);

/* A growing array in an arena. It starts zeroed, and growth moves its items. */
#define LIST(Type)                                                                                 \
    struct {                                                                                       \
        Type *items;                                                                               \
        int count, capacity;                                                                       \
    }

#define PUSH(arena, list, ...)                                                                     \
    do {                                                                                           \
        __typeof__(*(list).items) pushed_ = __VA_ARGS__;                                           \
        if ((list).count == (list).capacity)                                                       \
            (list).items = arena_grow(arena, (list).items, &(list).capacity, sizeof pushed_);      \
        (list).items[(list).count++] = pushed_;                                                    \
    } while (0)

/* Moves a list's items to another arena, with no room to spare. */
#define MOVE_LIST(arena, list)                                                                     \
    ((list).capacity = (list).count,                                                               \
     (list).items = arena_copy(arena, (list).items, (size_t)(list).count, sizeof *(list).items))

/* Points `item` at each entry of anything with `items` and `count`. */
#define EACH(item, list)                                                                           \
    for (__typeof__(*(list).items) *item = (list).items;                                           \
         item && item < (list).items + (list).count; item++)

__attribute__((returns_nonnull)) void *arena_grow(Arena *arena, const void *items, int *capacity,
                                                  size_t size);
