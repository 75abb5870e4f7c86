#include "base/map.h"

#include "base/hash.h"

#include <string.h>

struct MapEntry {
    const void *key; /* NULL in a free entry */
    size_t length;
    uint64_t hash;
    void *value;
};

static struct MapEntry *probe(const Map *map, const void *key, size_t length, uint64_t hash) {
    for (size_t i = hash;; i++) {
        struct MapEntry *entry = &map->entries[i & (map->capacity - 1)];
        if (!entry->key || (entry->hash == hash && entry->length == length &&
                            (length == 0 || memcmp(entry->key, key, length) == 0)))
            return entry;
    }
}

static void grow(Map *map) {
    Map old = *map;
    size_t capacity = old.capacity ? 2 * old.capacity : 16;
    map->entries = NEW(map->arena, struct MapEntry, capacity);
    map->capacity = capacity;
    for (size_t i = 0; i < old.capacity; i++) {
        const struct MapEntry *entry = &old.entries[i];
        if (entry->key)
            *probe(map, entry->key, entry->length, entry->hash) = *entry;
    }
}

void *map_get(const Map *map, const void *key, size_t length) {
    return map->count ? probe(map, key, length, hash_key(key, length))->value : NULL;
}

void map_prefetch(const Map *map, uint64_t hash) {
    if (map->count)
        __builtin_prefetch(&map->entries[hash & (map->capacity - 1)]);
}

void **map_slot(Map *map, const void *key, size_t length) {
    if (2 * (map->count + 1) > map->capacity)
        grow(map);
    uint64_t hash = hash_key(key, length);
    struct MapEntry *entry = probe(map, key, length, hash);
    if (!entry->key) {
        *entry = (struct MapEntry){arena_copy(map->arena, key, length, 1), length, hash, NULL};
        map->count++;
    }
    return &entry->value;
}
