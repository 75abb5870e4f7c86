#include "base/common.h"
#include "kernels/attention/attention.h"

enum {
    /* Queries are taken singly unless they fill more than this part of a vector. */
    FEW_QUERIES_DIVISOR = 4,
    /* So are those left over after whole vectors, such as a class token, up to this part of one. */
    LEFT_OVER_DIVISOR = 8,
    /* So are this many that follow earlier keys, as a draft does in decoding. That is quicker, and
       each gets the bits that it would get alone. */
    MOST_DRAFTED_QUERIES = 12,
    MOST_HEADS_IN_ITEM = 4, /* few enough to leave work for other threads */
    BLOCKS_WORTH_PACKING = 4,
    SHORT_HEAD_FLOATS = 1 << 16, /* two of which fit in L2 */
    CACHED_FLOATS = 1 << 17,     /* that the layer before is likely to have left there */
    /* Rounding keys and values to int16 pays from this many of them and of queries, and from
     * this size of head. */
    FEWEST_INT16_TOKENS = 64,
    SMALLEST_INT16_HEAD = 32,
    LARGEST_INT16_DEPTH = 1 << 20, /* so that rounding adds little to a row's length */
    SOFTMAX_COST = 16,             /* of one score, in multiply-adds */
    SINGLE_QUERY_COST = 4,         /* times that of a query in a block */
};

static void read_operands(const ingot_tiling *tiling, AttentionProblem *p) {
    MatrixStrides *const strides[AT_OPERANDS] = {&p->q,    &p->k,      &p->v,     &p->bias,
                                                 &p->keep, &p->ranges, &p->result};
    const ingot_tensor_desc *operands[AT_OPERANDS] = {[AT_RESULT] = tiling->outputs};
    for (int i = 0; i < tiling->input_count; i++)
        operands[i] = tiling->inputs[i].dtype == INGOT_UNDEFINED ? NULL : &tiling->inputs[i];
    const int64_t *result = tiling->outputs->shape;
    int rank = tiling->outputs->rank - 2;
    p->queries = result[rank];
    p->width = result[rank + 1];
    p->keys = tiling->inputs[AT_K].shape[rank];
    p->depth = tiling->inputs[AT_K].shape[rank + 1];
    p->has_bias = operands[AT_BIAS] != NULL;
    p->has_keep = operands[AT_KEEP] != NULL;
    p->has_ranges = operands[AT_RANGES] != NULL;
    p->result_slot = tiling->input_count;
    for (int i = 0; i < AT_OPERANDS; i++) {
        if (!operands[i])
            continue;
        CONTRACT(operands[i]->rank == rank + 2);
        strides[i]->row = operands[i]->strides[rank];
        strides[i]->column = operands[i]->shape[rank + 1] > 1 ? operands[i]->strides[rank + 1] : 1;
    }
    for (int axis = 0; axis < rank; axis++) {
        if (result[axis] == 1)
            continue;
        HeadAxis *head = &p->head_axes[p->head_rank++];
        head->size = result[axis];
        for (int i = 0; i < AT_OPERANDS; i++)
            head->strides[i] = operands[i] ? operands[i]->strides[axis] : 0;
    }
}

/* Neighbouring heads with the same keys and values stay on one thread, which reads those once. */
static int64_t heads_in_item(const AttentionProblem *p) {
    const HeadAxis *last = p->head_rank ? &p->head_axes[p->head_rank - 1] : NULL;
    int64_t count = last && !last->strides[AT_K] && !last->strides[AT_V] ? MOST_HEADS_IN_ITEM : 1;
    while (count > 1 && last->size % count)
        count--;
    return count;
}

static bool int16_pays(const AttentionProblem *p) {
    bool fits =
        p->depth % 2 == 0 && p->depth <= LARGEST_INT16_DEPTH && p->width % (ROW_ALIGNMENT / 2) == 0;
    return fits && smaller(p->queries, p->keys) >= FEWEST_INT16_TOKENS &&
           smaller(p->depth, p->width) >= SMALLEST_INT16_HEAD;
}

/* Returns the offset of a new matrix that follows the `*floats` reserved so far. */
static int64_t reserve(int64_t *floats, int64_t rows, int64_t columns) {
    int64_t offset = *floats;
    *floats = saturating_add(offset, saturating_mul(rows, round_up(columns, ROW_ALIGNMENT)));
    return offset;
}

static int64_t lay_out_scratch(AttentionProblem *p, int lanes) {
    int64_t floats = 0, block = QUERY_BLOCK_VECTORS * lanes;
    p->scratch.weights = reserve(&floats, QUERY_GROUP, p->keys);
    if (p->blocks) {
        p->scratch.queries = reserve(&floats, block, p->depth);
        p->scratch.sums = reserve(&floats, block, p->width);
        p->scratch.scores = reserve(&floats, block, KEY_BLOCK);
        p->scratch.bias = reserve(&floats, block, p->has_bias ? KEY_BLOCK : 0);
        p->scratch.keep = reserve(&floats, block, p->has_keep ? KEY_BLOCK : 0);
    }
    if (p->packs) {
        p->scratch.keys = reserve(&floats, p->keys, p->depth);
        p->scratch.values = reserve(&floats, p->keys, p->width);
    }
    if (p->products != PRODUCTS_FLOAT32) {
        p->scratch.query_pairs = reserve(&floats, p->depth / 2, block);
        p->scratch.key_pairs = reserve(&floats, p->keys, p->depth / 2);
        p->scratch.value_pairs = reserve(&floats, ceil_div(p->keys, 2), p->width);
        p->scratch.key_steps = reserve(&floats, 1, p->keys);
        p->scratch.value_steps = reserve(&floats, 1, p->keys);
        p->scratch.chunks = reserve(&floats, 1, ceil_div(p->keys, KEY_CHUNK));
    }
    return saturating_mul(floats, sizeof(float));
}

void attention_geometry(const AttentionDescriptor *d, int lanes, ingot_tiling *tiling) {
    AttentionProblem *p = tiling->tiling_data;
    *p = (AttentionProblem){.scale = float_from_param(d->scale),
                            .fill = float_from_param(d->fill),
                            .cap = float_from_param(d->cap),
                            .zero_nan_rows = d->zero_nan_rows != 0};
    read_operands(tiling, p);
    p->bias_on_fill = d->bias_on_fill && p->has_bias;
    p->zero_hidden_rows = d->zero_hidden_rows || p->has_ranges;

    int64_t heads = p->queries > 0 && p->width > 0;
    for (int axis = 0; axis < p->head_rank; axis++)
        heads = saturating_mul(heads, p->head_axes[axis].size);
    int64_t queries = saturating_mul(heads, p->queries);
    bool drafted = p->queries <= MOST_DRAFTED_QUERIES && p->keys > p->queries;
    if (p->queries > lanes / FEW_QUERIES_DIVISOR && p->keys > 0 && !drafted) {
        p->vectors = ceil_div(p->queries - lanes / LEFT_OVER_DIVISOR, lanes);
        p->blocks = ceil_div(p->vectors, QUERY_BLOCK_VECTORS);
        /* Rows of a wider matrix crowd the cache and the TLB, where dense ones do not. V also
         * needs padding, since a tile reads up to half a ROW_ALIGNMENT of its columns at once. */
        bool dense = p->k.row == p->depth && p->v.row == p->width;
        p->packs = (!dense && p->blocks >= BLOCKS_WORTH_PACKING) || p->width % (ROW_ALIGNMENT / 2);
        if (d->products != PRODUCTS_FLOAT32 && int16_pays(p)) {
            p->products = (AttentionProducts)d->products;
            p->packs = false;
        }
        const int64_t head_floats = saturating_mul(p->queries + p->keys, p->depth + p->width);
        p->prefetches_heads =
            head_floats <= SHORT_HEAD_FLOATS && saturating_mul(heads, head_floats) > CACHED_FLOATS;
        tiling->block_dim = saturating_mul(heads, p->blocks);
    } else {
        p->item_queries = heads_in_item(p);
        tiling->block_dim = queries / p->item_queries;
    }
    tiling->scratch_bytes = heads ? lay_out_scratch(p, lanes) : 0;
    int64_t score_cost = saturating_add(saturating_add(p->depth, p->width), SOFTMAX_COST);
    tiling->cost = saturating_mul(saturating_mul(queries, p->keys),
                                  saturating_mul(score_cost, p->blocks ? 1 : SINGLE_QUERY_COST));
}
