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
