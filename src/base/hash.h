/* A fast 64-bit hash for tables and checksums. It detects accidents, not attacks. Model files
 * store its values, so it never changes. */
#pragma once

#include "base/common.h"

uint64_t hash_bytes(const void *data, size_t length, uint64_t seed);
