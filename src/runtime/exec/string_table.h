/* The numbers that stand for strings within a run. The model's constants come first. */
#pragma once

#include "runtime/bind/slab.h"
#include "runtime/load/model.h"

/* Starts as {.model = model}. */
typedef struct {
    const ingot_model *model;
    /* They hold the bytes of the texts. Runs take turns, so that one run's output strings can be
     * the next one's inputs. */
    Arena arenas[2];
    int turn;
    char *spare, *spare_end; /* the unused part of the newest block */

    Slab texts; /* an ingot_string for each number past the constants */
    int64_t text_count;

    /* A hash table of the strings that this run has met, constants included. */
    Slab slots;
    int64_t slot_count, used_slots;
} StringTable;

/* -1 if memory ran out. */
int64_t string_table_number(StringTable *table, const char *text, int64_t length);
/* Fetches what string_table_number will soon look at, since a large table is not in cache. */
void string_table_prefetch(const StringTable *table, ingot_string text);
/* An unknown number is the empty string. */
ingot_string string_table_text(const StringTable *table, int64_t number);
/* Forgets the last run's strings. */
void string_table_restart(StringTable *table);
void string_table_release(StringTable *table);
