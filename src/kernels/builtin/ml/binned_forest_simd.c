/* Scores a block of rows on binned features, a byte for each row; see BinnedMove.
 *
 * A vector of bytes covers a group of four vectors of floats: byte b of lane i belongs to row
 * b * LANES + i of the group. Shifts therefore do all narrowing and widening. */
#include "kernels/builtin/ml/forest.h"
#include "kernels/simd/vector.h"

#include <math.h>

enum {
    GROUP_ROWS = 4 * LANES,
    GROUPS = 8, /* in a block: enough to hide the latency of a move */
    BLOCK_ROWS = GROUPS * GROUP_ROWS,
    /* Up to this size, a table is searched by permuting its vectors. */
    SMALL_TABLE = LANES > 4 ? 8 * LANES : 0,
    MOST_LEVELS = 8,
    SIGN = 0x80, /* is flipped in a bin, since x86 compares only signed bytes */
};
_Static_assert(MOST_BINNED_ROWS % BLOCK_ROWS == 0, "a work item is whole blocks");

typedef int8_t GroupBytes __attribute__((vector_size(GROUP_ROWS)));

#define EACH_QUARTER(q) UNROLL for (int q = 0; q < 4; q++)

/* out = table[index], for a table that has `size` entries and can be read for BYTE_VALUES. */
INLINE void look_up(const float *table, int64_t size, const vi32 index[4], vf32 out[4]) {
    if (size > SMALL_TABLE) {
#define TABLE_LANE(i, q) table[lanes[q][i]]
        int32_t lanes[4][LANES];
        memcpy(lanes, index, sizeof lanes);
        __asm__("" : "+m"(lanes)); /* loading an index is cheaper than extracting it */
        EACH_QUARTER(q) out[q] = (vf32){EACH_LANE(TABLE_LANE, q)};
        return;
    }
    EACH_QUARTER(q) out[q] = v_permute(v_load(table), index[q] & (LANES - 1));
    for (int32_t first = LANES; first < size; first += LANES)
        EACH_QUARTER(q) {
            vf32 entries = v_permute(v_load(table + first), index[q] & (LANES - 1));
            out[q] = v_select(index[q] >= first, entries, out[q]);
        }
}

/* A binary search, in which the path taken spells the bin. */
INLINE GroupBytes find_bins(const vf32 x[4], const float *cuts, uint32_t levels) {
    vi32 path[4] = {0};
    for (int64_t size = 1; size < 1 << levels; cuts += size, size *= 2) {
        vf32 cut[4];
        look_up(cuts, size, path, cut);
        EACH_QUARTER(q) path[q] = 2 * path[q] + 1 + (x[q] <= cut[q]);
    }
    vu32 packed = {0};
    EACH_QUARTER(q) packed |= (vu32)(path[q] ^ SIGN) << 8 * q;
    return (GroupBytes)packed;
}

/* Transposes up to LANES features, from `feature` on, of a group. The last row fills it up. */
static void load_features(const float *rows, int64_t count, int64_t width, int64_t feature,
                          vf32 out[4][LANES]) {
    int64_t lanes = at_most(LANES, width - feature);
    for (int q = 0; q < 4; q++) {
        vf32 tile[LANES];
        UNROLL for (int i = 0; i < LANES; i++) {
            tile[i] =
                v_load_part(rows + at_most(q * LANES + i, count - 1) * width + feature, lanes);
        }
        v_transpose(tile);
        UNROLL for (int i = 0; i < LANES; i++) out[q][i] = tile[i];
    }
}

/* `bins` is this group's vector in the first column. */
static bool bin_group(const BuiltinArgs *args, int64_t first, int64_t count, GroupBytes *bins) {
    const Operand *in = args->tiling->inputs;
    const BinnedColumn *columns = args->data[COLUMNS];
    const float *cuts = args->data[CUTS];
    int64_t width = in[FEATURES].shape[1], loaded = -1, cut = 0;
    vf32 features[4][LANES];
    for (int64_t c = 0; c < in[COLUMNS].shape[0]; c++) {
        BinnedColumn column = columns[c];
        if (column.feature >= width || column.levels > MOST_LEVELS ||
            cut + BYTE_VALUES > in[CUTS].shape[0])
            return false;
        if (loaded != column.feature / LANES) {
            loaded = column.feature / LANES;
            load_features((const float *)args->data[FEATURES] + first * width, count, width,
                          loaded * LANES, features);
        }
        vf32 x[4];
        EACH_QUARTER(q) {
            x[q] = features[q][column.feature % LANES];
            if (column.nan_is_lowest)
                x[q] = v_greater_of(x[q], v_splat(-INFINITY));
        }
        bins[c * GROUPS] = find_bins(x, cuts + cut, column.levels);
        cut += (1 << column.levels) - 1;
    }
    return true;
}

INLINE GroupBytes apply_move(GroupBytes state, GroupBytes bins, BinnedMove move) {
    GroupBytes zero = {0}, bin = zero + (int8_t)(move.bin ^ SIGN);
    GroupBytes from = zero + (int8_t)move.from, to = zero + (int8_t)move.to;
#if defined(VECTOR_AVX512) && defined(__AVX512BW__) && !defined(__clang__)
    /* gcc would turn each mask into a vector. */
    typedef char Chars __attribute__((vector_size(GROUP_ROWS)));
    uint64_t moves = __builtin_ia32_pcmpgtb512_mask((Chars)bins, (Chars)bin, UINT64_MAX);
    moves = __builtin_ia32_pcmpeqb512_mask((Chars)state, (Chars)from, moves);
    return (GroupBytes)__builtin_ia32_movdquqi512_mask((Chars)to, (Chars)state, moves);
#else
    return state ^ ((bins > bin) & (from ^ to) & (state == from));
#endif
}

static bool find_leaves(const BinnedMove *moves, int64_t count, const GroupBytes *bins,
                        int64_t columns, GroupBytes out[GROUPS]) {
    GroupBytes states[GROUPS] = {0};
    for (const BinnedMove *move = moves; move < moves + count; move++) {
        if (move->column >= columns)
            return false;
        const GroupBytes *column = bins + (int64_t)move->column * GROUPS;
        UNROLL for (int g = 0; g < GROUPS; g++) states[g] = apply_move(states[g], column[g], *move);
    }
    UNROLL for (int g = 0; g < GROUPS; g++) out[g] = states[g];
    return true;
}

static void add_weights(const float *weights, int64_t size, const GroupBytes *leaves,
                        int64_t groups, float *sums) {
    for (int64_t g = 0; g < groups; g++, sums += GROUP_ROWS) {
        vi32 index[4];
        vf32 found[4];
        EACH_QUARTER(q) index[q] = (vi32)((vu32)leaves[g] >> 8 * q & 0xFF);
        look_up(weights, size, index, found);
        EACH_QUARTER(q) v_store(sums + q * LANES, v_load(sums + q * LANES) + found[q]);
    }
}

/* `sums` is [targets, BLOCK_ROWS]. */
static bool add_trees(const BuiltinArgs *args, const GroupBytes *bins, int64_t groups,
                      float *sums) {
    const Operand *in = args->tiling->inputs;
    const BinnedTree *trees = args->data[BINNED_TREES];
    const BinnedMove *moves = args->data[MOVES];
    const float *weights = args->data[BINNED_WEIGHTS];
    int64_t span = in[WEIGHTS].shape[1], move = 0, weight = 0;
    for (int64_t t = 0; t < in[BINNED_TREES].shape[0]; move += trees[t++].moves) {
        BinnedTree tree = trees[t];
        GroupBytes leaves[GROUPS];
        if (move + tree.moves > in[MOVES].shape[0] ||
            tree.first_target + span > args->tiling->outputs->shape[1] ||
            !find_leaves(moves + move, tree.moves, bins, in[COLUMNS].shape[0], leaves))
            return false;
        for (int64_t i = 0; i < span; i++, weight += tree.leaves) {
            if (weight + BYTE_VALUES > in[BINNED_WEIGHTS].shape[0])
                return false;
            add_weights(weights + weight, tree.leaves, leaves, groups,
                        sums + (tree.first_target + i) * BLOCK_ROWS);
        }
    }
    return true;
}

static bool score_block(const BuiltinArgs *args, int64_t first, int64_t count, void *scratch) {
    int64_t targets = args->tiling->outputs->shape[1], groups = ceil_div(count, GROUP_ROWS);
    /* [columns, GROUPS]. Groups past the last row hold anything, and their leaves are not read. */
    GroupBytes *bins = scratch;
    float *sums = (float *)(bins + args->tiling->inputs[COLUMNS].shape[0] * GROUPS);
    for (int64_t g = 0; g < groups; g++)
        if (!bin_group(args, first + g * GROUP_ROWS, count - g * GROUP_ROWS, bins + g))
            return false;
    memset(sums, 0, (size_t)targets * BLOCK_ROWS * sizeof *sums);
    if (!add_trees(args, bins, groups, sums))
        return false;
    float *scores = (float *)args->data[BINNED_INPUTS] + first * targets;
    for (int64_t target = 0; target < targets; target++)
        for (int64_t row = 0; row < count; row++)
            scores[row * targets + target] = sums[target * BLOCK_ROWS + row];
    return true;
}

const BinnedScorer PER_ISA(binned_scorer) = {BLOCK_ROWS, score_block};
