/* Counts n-grams by walking a trie from every token. Equal strings have equal numbers, so tokens
 * of both kinds are just integers, and rows can be shared between threads. */
#include "kernels/builtin/text/functions.h"

#include <string.h>

/* Where there are tokens enough to pay for it, the edges are first put into a hash table. */
typedef struct {
    const NgramEdge *edges;
    int64_t count;
    int64_t *slots; /* or NULL; each is 0, or the number of an edge plus 1 */
    int bits;
} Trie;

static int slot_bits(int64_t edges) {
    return 66 - __builtin_clzll((uint64_t)edges | 1);
}

const char *tile_count_ngrams(ingot_tiling *step) {
    REQUIRE(step_has(step, 2, 1, 3) && step_dense(step), "counting n-grams has the wrong operands");
    const Operand *tokens = step->inputs, *trie = tokens + 1, *counts = step->outputs;
    REQUIRE((operand_is(tokens, INGOT_INT64, 2) || operand_is(tokens, INGOT_STRING, 2)) &&
                operand_is(trie, INGOT_INT64, 2) && trie->shape[1] == 4 &&
                operand_is(counts, INGOT_FLOAT, 2) && counts->shape[0] == tokens->shape[0],
            "counting n-grams has operands of the wrong type or shape");
    step->block_dim = operand_elements(counts) ? counts->shape[0] : 0;
    step->scratch_bytes = trie->shape[0] <= operand_elements(tokens)
                              ? (int64_t)sizeof(int64_t) << slot_bits(trie->shape[0])
                              : 0;
    step->cost = saturating_mul(operand_elements(tokens), STRING_COST);
    return NULL;
}

static const NgramEdge *search_edges(const NgramEdge *edges, int64_t count, int64_t state,
                                     int64_t token) {
    while (count > 0) {
        const NgramEdge *middle = edges + count / 2;
        if (middle->state == state && middle->token == token)
            return middle;
        bool later = middle->state != state ? middle->state < state : middle->token < token;
        edges = later ? middle + 1 : edges;
        count = later ? (count - 1) / 2 : count / 2;
    }
    return NULL;
}

/* The slot that has this edge, or else the free one where it belongs. */
static inline int64_t *find_slot(const Trie *trie, int64_t state, int64_t token) {
    const uint64_t golden = 0x9E3779B97F4A7C15U, mask = (UINT64_C(1) << trie->bits) - 1;
    uint64_t place = (((uint64_t)state << 32) + (uint64_t)token) * golden >> (64 - trie->bits);
    for (; trie->slots[place]; place = (place + 1) & mask) {
        const NgramEdge *edge = &trie->edges[trie->slots[place] - 1];
        if (edge->state == state && edge->token == token)
            break;
    }
    return &trie->slots[place];
}

static void hash_edges(Trie *trie, int64_t *room) {
    trie->bits = slot_bits(trie->count);
    trie->slots = memset(room, 0, sizeof *room << trie->bits);
    for (int64_t i = 0; i < trie->count; i++)
        *find_slot(trie, trie->edges[i].state, trie->edges[i].token) = i + 1;
}

static const NgramEdge *find_edge(const Trie *trie, int64_t state, int64_t token) {
    if (!trie->slots)
        return search_edges(trie->edges, trie->count, state, token);
    int64_t slot = *find_slot(trie, state, token);
    return slot ? &trie->edges[slot - 1] : NULL;
}

/* Counts the n-grams whose tokens lie `gap` apart. Single tokens are counted with gap 1 only. */
static void count_with_gap(const ingot_tiling *step, const Trie *trie, const int64_t *tokens,
                           int64_t gap, float *counts) {
    int64_t n = step->inputs[0].shape[1];
    int64_t shortest = larger(step->params[0], gap == 1 ? 1 : 2), longest = step->params[1];
    for (int64_t start = 0; start < n; start++)
        for (int64_t at = start, length = 1, state = 0; at < n && length <= longest;
             at += gap, length++) {
            const NgramEdge *edge = find_edge(trie, state, tokens[at]);
            if (!edge)
                break;
            if (length >= shortest && edge->column >= 0 && edge->column < step->outputs->shape[1])
                counts[edge->column]++;
            state = edge->next;
        }
}

int32_t run_count_ngrams(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    int64_t n = args->tiling->inputs->shape[1], columns = args->tiling->outputs->shape[1];
    Trie trie = {args->data[1], args->tiling->inputs[1].shape[0]};
    if (trie.count <= (work->end - work->begin) * n)
        hash_edges(&trie, work->scratch);
    for (int64_t row = work->begin; row < work->end; row++) {
        float *counts = (float *)args->data[2] + row * columns;
        for (int64_t i = 0; i < columns; i++)
            counts[i] = 0;
        for (int64_t skipped = 0; skipped <= args->tiling->params[2] && skipped < n; skipped++)
            count_with_gap(args->tiling, &trie, (const int64_t *)args->data[0] + row * n,
                           skipped + 1, counts);
    }
    return INGOT_KERNEL_OK;
}
