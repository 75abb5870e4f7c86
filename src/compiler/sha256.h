/* SHA-256, for cache keys: they cover untrusted models, so collisions must be out of reach. */
#pragma once

#include "base/common.h"

typedef struct {
    uint8_t bytes[32];
} Digest;

/* Starts zeroed. */
typedef struct {
    uint32_t state[8];
    uint64_t length;
    uint8_t block[64];
} Sha256;

void sha256_add(Sha256 *hash, const void *data, size_t size);
Digest sha256_finish(Sha256 hash);

/* These add a length too, so that neighbouring fields cannot run together. */
void sha256_add_field(Sha256 *hash, const void *data, size_t size);
void sha256_add_text(Sha256 *hash, const char *text);
