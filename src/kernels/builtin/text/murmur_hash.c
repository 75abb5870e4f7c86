/* MurmurHash3 in its 32-bit form, by which scikit-learn hashes features. */
#include "kernels/builtin/text/functions.h"

#include <string.h>

const char *tile_murmur_hash(ingot_tiling *step) {
    const char *problem = tile_each_string(step, 1, 1);
    REQUIRE(!problem, problem);
    DType from = step->inputs->dtype, to = step->outputs->dtype;
    REQUIRE((dtype_size(from) == 4 || dtype_size(from) == 8) &&
                (to == INGOT_INT32 || to == INGOT_UINT32),
            "a hash has operands of the wrong type");
    return NULL;
}

static uint32_t rotate_left(uint32_t x, int bits) {
    return x << bits | x >> (32 - bits);
}

/* Of up to four bytes, the first of which is the lowest. */
static uint32_t scrambled_word(const char *bytes, size_t count) {
    uint32_t word = 0;
    memcpy(&word, bytes, count);
    return rotate_left(word * 0xcc9e2d51, 15) * 0x1b873593;
}

static uint32_t murmur_hash(ingot_string key, uint32_t hash) {
    int64_t done = 0;
    for (; done + 4 <= key.length; done += 4)
        hash = rotate_left(hash ^ scrambled_word(key.text + done, 4), 13) * 5 + 0xe6546b64;
    if (done < key.length)
        hash ^= scrambled_word(key.text + done, (size_t)(key.length - done));
    hash ^= (uint32_t)key.length;
    hash = (hash ^ hash >> 16) * 0x85ebca6b;
    hash = (hash ^ hash >> 13) * 0xc2b2ae35;
    return hash ^ hash >> 16;
}

int32_t run_murmur_hash(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    const Operand *x = args->tiling->inputs;
    const char *keys = args->data[0];
    uint32_t *hashes = args->data[1], seed = (uint32_t)args->tiling->params[0];
    int64_t size = (int64_t)dtype_size(x->dtype);
    for (int64_t i = 0, n = operand_elements(x); i < n; i++) {
        ingot_string key = x->dtype == INGOT_STRING ? text_at(work, keys, i)
                                                    : (ingot_string){keys + i * size, size};
        hashes[i] = murmur_hash(key, seed);
    }
    return INGOT_KERNEL_OK;
}
