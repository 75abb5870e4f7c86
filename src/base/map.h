/* A hash map from byte strings to pointers, in an arena. It has no iteration, so its order can
 * never leak into a result. */
#pragma once

#include "base/arena.h"

/* Starts as {.arena = arena}. */
typedef struct {
    Arena *arena;
    struct MapEntry *entries;
    size_t count, capacity;
} Map;

/* NULL if the key is absent. */
void *map_get(const Map *map, const void *key, size_t length);
/* Fetches what a look-up of the key with this hash_key will read. */
void map_prefetch(const Map *map, uint64_t hash);

/* The place of the key's value, which is NULL for a new key. The key is copied. The place moves
 * when another key is added. */
void **map_slot(Map *map, const void *key, size_t length);
