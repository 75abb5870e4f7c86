/* Turns work items into blocks of queries and groups of single ones. */
#include "kernels/attention/head.h"
#include "kernels/library/work_grid.h"

static Head head_at(const AttentionProblem *p, void *const *data, int64_t number) {
    int64_t offsets[AT_OPERANDS] = {0};
    for (int axis = p->head_rank - 1; axis >= 0; axis--) {
        const HeadAxis *along = &p->head_axes[axis];
        int64_t outer = axis ? number / along->size : 0, position = number - outer * along->size;
        UNROLL for (int i = 0; i < AT_OPERANDS; i++) offsets[i] += position * along->strides[i];
        number = outer;
    }
    return (Head){(const float *)data[AT_Q] + offsets[AT_Q],
                  (const float *)data[AT_K] + offsets[AT_K],
                  (const float *)data[AT_V] + offsets[AT_V],
                  p->has_bias ? (const float *)data[AT_BIAS] + offsets[AT_BIAS] : NULL,
                  p->has_keep ? (const uint8_t *)data[AT_KEEP] + offsets[AT_KEEP] : NULL,
                  p->has_ranges ? (const int64_t *)data[AT_RANGES] + offsets[AT_RANGES] : NULL,
                  (float *)data[p->result_slot] + offsets[AT_RESULT]};
}

static bool share_keys(const Head *a, const Head *b) {
    return a->k == b->k && a->v == b->v;
}

/* Here the queries of all heads are numbered together. */
static void run_single_queries(const AttentionProblem *p, void *const *data, int64_t begin,
                               int64_t end, float *scratch) {
    QueryGroup group;
    group.count = 0;
    for (int64_t query = begin; query < end; query++) {
        Head head = head_at(p, data, query / p->queries);
        if (group.count == QUERY_GROUP || (group.count && !share_keys(&head, group.heads))) {
            PER_ISA(attend_singly)(p, &group, scratch);
            group.count = 0;
        }
        group.heads[group.count] = head;
        group.queries[group.count++] = query % p->queries;
    }
    PER_ISA(attend_singly)(p, &group, scratch);
}

/* A short head is over before the hardware has caught up with its rows, so each of its blocks
 * fetches a share of the next head's. */
INLINE void prefetch_head(const AttentionProblem *p, const Head *head, Span queries) {
    for (int64_t i = queries.begin; i < queries.end; i++) {
        prefetch_row(prefetch_to_l2, head->q + i * p->q.row, p->depth);
        prefetch_row(prefetch_to_l2, head->result + i * p->result.row, p->width);
        if (i < p->keys) {
            prefetch_row(prefetch_to_l2, head->k + i * p->k.row, p->depth);
            prefetch_row(prefetch_to_l2, head->v + i * p->v.row, p->width);
        }
    }
}

static void run_blocks(const AttentionProblem *p, void *const *data, const ingot_work *work) {
    /* Vectors are dealt out evenly, since a block of one is the slowest. */
    const int64_t fewest = p->vectors / p->blocks, longer = p->vectors % p->blocks;
    int64_t number = work->begin / p->blocks, block = work->begin % p->blocks;
    Head previous = {0};
    KeysAndValues source = {0};
    for (int64_t item = work->begin; item < work->end; number++, block = 0) {
        Head head = head_at(p, data, number);
        if (item == work->begin || !share_keys(&head, &previous))
            source = PER_ISA(prepare_keys)(p, &head, work->scratch);
        previous = head;
        const bool prefetches = p->prefetches_heads && item + p->blocks < work->end;
        const Head next = prefetches ? head_at(p, data, number + 1) : head;
        for (; block < p->blocks && item < work->end; block++, item++) {
            int64_t first = (block * fewest + at_most(block, longer)) * LANES;
            int64_t count = at_most((fewest + (block < longer)) * LANES, p->queries - first);
            if (prefetches)
                prefetch_head(p, &next, (Span){first, first + count});
            PER_ISA(attend_block)(p, &head, &source, first, count, work->scratch);
        }
        if (block == p->blocks && p->vectors * LANES < p->queries)
            run_single_queries(p, data, number * p->queries + p->vectors * LANES,
                               (number + 1) * p->queries, work->scratch);
    }
}

static const char *tile(ingot_tiling *tiling) {
    attention_geometry(descriptor_of(tiling), LANES, tiling);
    return NULL;
}

static int32_t run(const void *arguments, ingot_work *work) {
    const BuiltinArgs *args = arguments;
    const AttentionProblem *p = args->tiling->tiling_data;
    CONTRACT(work->begin < work->end && work->end <= args->tiling->block_dim);
    CONTRACT(p->result.column == 1);
    CONTRACT(!p->keys || (p->q.column == 1 && p->k.column == 1 && p->v.column == 1));
    if (p->blocks)
        run_blocks(p, args->data, work);
    else
        run_single_queries(p, args->data, work->begin * p->item_queries,
                           work->end * p->item_queries, work->scratch);
    return INGOT_KERNEL_OK;
}

const LibraryKernel PER_ISA(attention_kernel) = {tile, run, sizeof(AttentionProblem)};
const int PER_ISA(attention_lanes) = LANES;
