#include "runtime/exec/string_table.h"

#include <string.h>

typedef struct {
    StringTable *table;
    ingot_string string;
    int64_t number;
} Addition;

static int64_t first_own_number(const StringTable *table) {
    return larger(table->model->plan->strings.count, 1);
}

static void add(void *state) {
    Addition *addition = state;
    StringTable *table = addition->table;
    Arena *arena = table->numbers.arena = &table->arenas[table->turn];
    size_t length = (size_t)addition->string.length;
    void **slot = map_slot(&table->numbers, addition->string.text, length);
    if (!*slot) {
        int64_t number = first_own_number(table) + table->texts.count;
        const char *copy = memcpy(NEW(arena, char, length + 1), addition->string.text, length);
        PUSH(arena, table->texts, (ingot_string){copy, addition->string.length});
        *slot = COPY(arena, int64_t, &number, 1);
    }
    addition->number = *(const int64_t *)*slot;
}

int64_t string_table_number(StringTable *table, const char *text, int64_t length) {
    if (length <= 0)
        return 0;
    const Bytes *constant = map_get(&table->model->strings, text, (size_t)length);
    if (constant)
        return constant - table->model->plan->strings.items;
    Addition addition = {table, {text, length}, -1};
    ingot_error_free(arena_try(&table->arenas[table->turn], add, &addition));
    return addition.number;
}

ingot_string string_table_text(const StringTable *table, int64_t number) {
    int64_t first = first_own_number(table);
    if (number > 0 && number < first) {
        Bytes constant = table->model->plan->strings.items[number];
        return (ingot_string){(const char *)constant.data, (int64_t)constant.size};
    }
    return number >= first && number - first < table->texts.count
               ? table->texts.items[number - first]
               : (ingot_string){"", 0};
}

void string_table_restart(StringTable *table) {
    table->turn = !table->turn;
    arena_release(&table->arenas[table->turn]);
    table->numbers = (Map){0};
    memset(&table->texts, 0, sizeof table->texts);
}

void string_table_release(StringTable *table) {
    for (size_t i = 0; i < COUNT(table->arenas); i++)
        arena_release(&table->arenas[i]);
}
