/* Fast 64-bit hashes for tables and checksums. They detect accidents, not attacks. Model files
 * store their values, so they never change. */
#pragma once

#include "base/common.h"

uint64_t hash_bytes(const void *data, size_t length, uint64_t seed);

/* For keys of tables in memory, which are mostly short. Its values are never stored. */
uint64_t hash_key(const void *data, size_t length);

/* For large blocks: several times as quick as hash_bytes, and about as quick as memory. */
uint64_t hash_bulk(const void *data, size_t length);
