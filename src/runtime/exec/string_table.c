#include "runtime/exec/string_table.h"

#include "base/hash.h"

#include <string.h>

enum { FEWEST_SLOTS = 64, CACHED_SLOTS = 1 << 16, SMALLEST_BLOCK = 256, LARGEST_BLOCK = 64 << 10 };

typedef struct {
    uint32_t hash, number; /* 0, the number of the empty string, marks a free slot */
} StringSlot;

static int64_t first_own_number(const StringTable *table) {
    return larger(table->model->plan->strings.count, 1);
}

ingot_string string_table_text(const StringTable *table, int64_t number) {
    int64_t first = first_own_number(table);
    if (number > 0 && number < first) {
        Bytes constant = table->model->plan->strings.items[number];
        return (ingot_string){(const char *)constant.data, (int64_t)constant.size};
    }
    return number >= first && number - first < table->text_count
               ? ((const ingot_string *)table->texts.data)[number - first]
               : (ingot_string){"", 0};
}

static bool succeeded(Status status) {
    ingot_error_free(status);
    return !status;
}

static bool double_slots(StringTable *table) {
    int64_t count = larger(2 * table->slot_count, FEWEST_SLOTS);
    Slab grown = {0};
    if (!succeeded(slab_reserve(&grown, count * (int64_t)sizeof(StringSlot), 0)))
        return false;
    StringSlot *slots = memset(grown.data, 0, (size_t)count * sizeof *slots);
    const StringSlot *old = (const StringSlot *)table->slots.data;
    for (int64_t i = 0; i < table->slot_count; i++) {
        int64_t place = old[i].hash & (count - 1);
        while (old[i].number && slots[place].number)
            place = (place + 1) & (count - 1);
        if (old[i].number)
            slots[place] = old[i];
    }
    slab_release(&table->slots);
    table->slots = grown;
    table->slot_count = count;
    return true;
}

/* The slot that has this text, or else the free one where it belongs. */
static StringSlot *find_slot(const StringTable *table, ingot_string wanted, uint32_t hash) {
    for (int64_t place = hash;; place++) {
        StringSlot *slot = (StringSlot *)table->slots.data + (place & (table->slot_count - 1));
        if (!slot->number)
            return slot;
        if (slot->hash != hash)
            continue;
        ingot_string found = string_table_text(table, slot->number);
        if (found.length == wanted.length &&
            memcmp(found.text, wanted.text, (size_t)wanted.length) == 0)
            return slot;
    }
}

typedef struct {
    StringTable *table;
    int64_t bytes;
} BlockRequest;

static void add_block(void *state) {
    const BlockRequest *request = state;
    StringTable *table = request->table;
    table->spare = NEW(&table->arenas[table->turn], char, request->bytes);
    table->spare_end = table->spare + request->bytes;
}

/* Copies it, with a NUL after it. Returns its number, or -1. */
static int64_t add_text(StringTable *table, ingot_string text) {
    int64_t number = first_own_number(table) + table->text_count;
    int64_t kept = table->text_count * (int64_t)sizeof text;
    if (number > INT32_MAX ||
        !succeeded(slab_reserve(&table->texts, kept + (int64_t)sizeof text, kept)))
        return -1;
    if (table->spare_end - table->spare <= text.length) {
        int64_t usual = smaller(larger(kept, SMALLEST_BLOCK), LARGEST_BLOCK);
        BlockRequest request = {table, usual + text.length};
        if (!succeeded(arena_try(&table->arenas[table->turn], add_block, &request)))
            return -1;
    }
    text.text = memcpy(table->spare, text.text, (size_t)text.length);
    table->spare += text.length + 1;
    ((ingot_string *)table->texts.data)[table->text_count++] = text;
    return number;
}

int64_t string_table_number(StringTable *table, const char *text, int64_t length) {
    if (length <= 0)
        return 0;
    if (2 * table->used_slots >= table->slot_count && !double_slots(table))
        return -1;
    uint32_t hash = (uint32_t)hash_key(text, (size_t)length);
    StringSlot *slot = find_slot(table, (ingot_string){text, length}, hash);
    if (slot->number)
        return slot->number;
    const Bytes *constant = map_get(&table->model->strings, text, (size_t)length);
    int64_t number = constant ? constant - table->model->plan->strings.items
                              : add_text(table, (ingot_string){text, length});
    if (number > 0) {
        *slot = (StringSlot){hash, (uint32_t)number};
        table->used_slots++;
    }
    return number;
}

void string_table_prefetch(const StringTable *table, ingot_string text) {
    if (table->slot_count < CACHED_SLOTS || text.length <= 0 || !text.text)
        return;
    uint64_t hash = hash_key(text.text, (size_t)text.length);
    __builtin_prefetch((const StringSlot *)table->slots.data +
                       ((uint32_t)hash & (table->slot_count - 1)));
    map_prefetch(&table->model->strings, hash);
}

static void release_index(StringTable *table) {
    slab_release(&table->slots);
    slab_release(&table->texts);
    table->slot_count = 0;
}

/* The slots are kept for the next run, unless the last one has left most of them unused. */
void string_table_restart(StringTable *table) {
    table->turn = !table->turn;
    arena_release(&table->arenas[table->turn]);
    table->spare = table->spare_end = NULL;
    if (table->slot_count > 16 * table->used_slots + FEWEST_SLOTS)
        release_index(table);
    else
        memset(table->slots.data, 0, (size_t)table->slot_count * sizeof(StringSlot));
    table->text_count = table->used_slots = 0;
}

void string_table_release(StringTable *table) {
    release_index(table);
    for (size_t i = 0; i < COUNT(table->arenas); i++)
        arena_release(&table->arenas[i]);
}
