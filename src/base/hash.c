#include "base/hash.h"

#include <string.h>

enum { LANES = 4, WORD = sizeof(uint64_t), STRIPE = LANES * WORD };

/* A bijection in each argument, so damage to one word always changes the state. */
static uint64_t absorb(uint64_t state, uint64_t word) {
    state = (state ^ word) * 0x9E3779B97F4A7C15U;
    state ^= state >> 32;
    state *= 0xD6E8FEB86659FD93U;
    return state ^ state >> 29;
}

static uint64_t read_word(const uint8_t *bytes, size_t length) {
    uint64_t word = 0;
    memcpy(&word, bytes, length);
    return word;
}

uint64_t hash_bytes(const void *data, size_t length, uint64_t seed) {
    const uint8_t *bytes = data;
    uint64_t state = absorb(seed + 1, length);
    size_t done = 0;
    if (length >= STRIPE) {
        uint64_t lanes[LANES] = {state, state + 1, state + 2, state + 3};
        for (; length - done >= STRIPE; done += STRIPE)
            for (size_t i = 0; i < LANES; i++)
                lanes[i] = absorb(lanes[i], read_word(bytes + done + i * WORD, WORD));
        for (size_t i = 0; i < LANES; i++)
            state = absorb(state, lanes[i]);
    }
    for (; length - done >= WORD; done += WORD)
        state = absorb(state, read_word(bytes + done, WORD));
    return done < length ? absorb(state, read_word(bytes + done, length - done)) : state;
}

enum { BULK_LANES = 8, BULK_STRIPE = BULK_LANES * WORD };

/* One multiplication, whose two halves between them spread every bit both ways. */
static uint64_t fold(uint64_t word) {
    __uint128_t product = (__uint128_t)word * 0x9E3779B97F4A7C15U;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* Reads that overlap cover any length with loads of fixed sizes. */
uint64_t hash_key(const void *data, size_t length) {
    const uint8_t *bytes = data;
    uint64_t state = fold(length + 1), last = 0;
    if (length >= WORD) {
        for (size_t done = 0; done + WORD < length; done += WORD)
            state = absorb(state, read_word(bytes + done, WORD));
        last = read_word(bytes + length - WORD, WORD);
    } else if (length >= 4) {
        last = read_word(bytes, 4) << 32 | read_word(bytes + length - 4, 4);
    } else if (length > 0) {
        last = (uint64_t)(bytes[0] << 16 | bytes[length / 2] << 8 | bytes[length - 1]);
    }
    return absorb(state, last);
}

uint64_t hash_bulk(const void *data, size_t length) {
    const uint8_t *bytes = data;
    uint64_t lanes[BULK_LANES];
    for (size_t i = 0; i < BULK_LANES; i++)
        lanes[i] = absorb(i + 1, length);
    size_t left = length;
    for (; left >= BULK_STRIPE; left -= BULK_STRIPE, bytes += BULK_STRIPE) {
#pragma GCC unroll 8
        for (size_t i = 0; i < BULK_LANES; i++)
            lanes[i] = fold(lanes[i] ^ read_word(bytes + i * WORD, WORD));
    }
    uint64_t state = hash_bytes(bytes, left, 0);
#pragma GCC unroll 8
    for (size_t i = 0; i < BULK_LANES; i++)
        state = absorb(state, lanes[i]);
    return state;
}
