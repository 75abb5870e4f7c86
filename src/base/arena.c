#include "base/arena.h"

#include "base/memory.h"

#include <assert.h>
#include <limits.h>
#include <setjmp.h>
#include <stdio.h>
#include <string.h>

enum { BLOCK_BYTES = 32 << 10, ALIGNMENT = 16 };

/* AddressSanitizer sees an overrun within a block by a poisoned gap after each allocation. */
#ifndef __has_feature
#define __has_feature(name) 0
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#include <sanitizer/asan_interface.h>
enum { GAP_BYTES = 64 };
#else
enum { GAP_BYTES = 0 };
#define ASAN_POISON_MEMORY_REGION(start, bytes) (void)0
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes) (void)0
#endif

struct ArenaBlock {
    _Alignas(ALIGNMENT) struct ArenaBlock *previous;
    size_t bytes;
};

struct ArenaCleanup {
    struct ArenaCleanup *previous;
    void (*run)(void *state);
    void *state;
};

struct ArenaTrap {
    jmp_buf jump;
    Status volatile failure;
};

void arena_release(Arena *arena) {
    for (struct ArenaCleanup *cleanup = arena->cleanups; cleanup; cleanup = cleanup->previous)
        cleanup->run(cleanup->state);
    while (arena->blocks) {
        struct ArenaBlock *block = arena->blocks;
        arena->blocks = block->previous;
        for (Arena *holder = arena->parent; holder; holder = holder->parent)
            holder->held -= block->bytes;
        memory_free(block);
    }
    *arena = (Arena){.trap = arena->trap, .parent = arena->parent, .limit = arena->limit};
}

Status arena_try(Arena *arena, void (*body)(void *state), void *state) {
    struct ArenaTrap trap = {.failure = OK};
    struct ArenaTrap *outer = arena->trap;
    arena->trap = &trap;
    if (setjmp(trap.jump) == 0)
        body(state);
    arena->trap = outer;
    return trap.failure;
}

void arena_raise(Arena *arena, Status failure) {
    while (!arena->trap) {
        arena = arena->parent;
        assert(arena && "an arena was used outside arena_try");
    }
    arena->trap->failure = failure;
    longjmp(arena->trap->jump, 1);
}

void arena_fail(Arena *arena, ingot_error_kind kind, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    Status failure = fail_with(kind, format, arguments);
    va_end(arguments);
    arena_raise(arena, failure);
}

static uint8_t *add_block(Arena *arena, size_t bytes) {
    struct ArenaBlock *block = memory_alloc(sizeof *block + bytes);
    if (!block)
        return NULL;
    *block = (struct ArenaBlock){arena->blocks, bytes};
    arena->blocks = block;
    for (Arena *holder = arena; holder; holder = holder->parent)
        holder->held += bytes;
    return (uint8_t *)(block + 1);
}

static void check_limits(Arena *arena, size_t bytes) {
    for (const Arena *holder = arena; holder; holder = holder->parent)
        if (holder->limit && holder->held + bytes > holder->limit)
            arena_fail(arena, INGOT_ERROR_MEMORY,
                       "it takes over %zu MB of memory, which is the limit for a file of its size",
                       holder->limit / 1000000);
}

void arena_extend_limit(Arena *arena, size_t bytes) {
    while (arena && !arena->limit)
        arena = arena->parent;
    if (arena)
        arena->limit += bytes;
}

static void *try_alloc(Arena *arena, size_t bytes) {
    if (bytes > BLOCK_BYTES / 4)
        return add_block(arena, bytes);
    size_t room = (bytes ? (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT : ALIGNMENT) + GAP_BYTES;
    if (!arena->next || room > (size_t)(arena->end - arena->next)) {
        uint8_t *block = add_block(arena, BLOCK_BYTES);
        if (!block)
            return NULL;
        ASAN_POISON_MEMORY_REGION(block, BLOCK_BYTES);
        arena->next = block;
        arena->end = block + BLOCK_BYTES;
    }
    ASAN_UNPOISON_MEMORY_REGION(arena->next, bytes);
    arena->next += room;
    return arena->next - room;
}

void *arena_alloc(Arena *arena, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX / 2)
        arena_raise(arena, out_of_memory());
    if (bytes >= (size_t)(arena->end - arena->next))
        check_limits(arena, bytes);
    void *memory = try_alloc(arena, bytes);
    if (!memory)
        arena_raise(arena, out_of_memory());
    return memory;
}

void *arena_copy(Arena *arena, const void *data, size_t count, size_t size) {
    void *copy = arena_alloc(arena, count, size);
    if (count && size)
        memcpy(copy, data, count * size);
    return copy;
}

void *arena_grow(Arena *arena, const void *items, int *capacity, size_t size) {
    if (*capacity > INT_MAX / 2)
        arena_raise(arena, out_of_memory());
    int grown = *capacity ? *capacity * 2 : 4;
    void *moved = arena_alloc(arena, (size_t)grown, size);
    if (*capacity)
        memcpy(moved, items, (size_t)*capacity * size);
    *capacity = grown;
    return moved;
}

char *arena_vprintf(Arena *arena, const char *format, va_list arguments) {
    va_list measuring;
    va_copy(measuring, arguments);
    int length = vsnprintf(NULL, 0, format, measuring);
    va_end(measuring);
    if (length < 0)
        arena_raise(arena, out_of_memory());
    char *text = arena_alloc(arena, (size_t)length + 1, 1);
    vsnprintf(text, (size_t)length + 1, format, arguments);
    return text;
}

char *arena_printf(Arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = arena_vprintf(arena, format, arguments);
    va_end(arguments);
    return text;
}

void arena_defer(Arena *arena, void (*cleanup)(void *state), void *state) {
    struct ArenaCleanup *record = try_alloc(arena, sizeof *record);
    if (!record) {
        cleanup(state);
        arena_raise(arena, out_of_memory());
    }
    *record = (struct ArenaCleanup){arena->cleanups, cleanup, state};
    arena->cleanups = record;
}

static void release_child(void *child) {
    arena_release(child);
}

Arena *arena_child(Arena *parent) {
    Arena *child = NEW(parent, Arena, 1);
    child->parent = parent;
    arena_defer(parent, release_child, child);
    return child;
}
