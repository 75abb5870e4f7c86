#include "passes/per_target/fip_choice.h"

#include "base/map.h"
#include "passes/per_target/problems.h"

#include <string.h>

enum {
    SMALL_LAYER = 1 << 17, /* weights */
    MANY_ROWS = 128,
    COARSE_STEPS = 1 << 12, /* half of float32's bits, which leaves the rest to the inputs */
};

/* Whether products with other numbers of rows may read these weights: in another gear or branch, or
 * elsewhere in the graph. All must then choose alike, or the weights would be packed twice. */
static bool may_share_weights(const Rewriter *r, const Node *node) {
    return r->b->module->has_gears || r->b->outer || use_count(r, node->inputs[PRODUCT_B]) > 1;
}

bool fip_pays(const Rewriter *r, const Node *node, const Target *target, double rate) {
    if (!(node->product.allowed & SHORTCUT_FIP) || target_tuning(target)->fip_gain <= 1)
        return false;
    const Shape a = node->inputs[PRODUCT_A]->shape;
    GemmSizes sizes = likely_sizes(node);
    if (may_share_weights(r, node))
        sizes.rows = MANY_ROWS;
    else if (a.rank == 2 && !dim_is_static(a.dims[0]) && sizes.depth * sizes.columns < SMALL_LAYER)
        return false; /* an open batch is often one vector, and a small layer then loses */
    const Cpu cpu = target_cpu(target);
    return gemm_time_by_fip(sizes, &cpu, rate, target_tuning(target)->fip_gain) <
           gemm_time(sizes, &cpu, rate);
}

typedef struct {
    uint64_t hash;
    float largest, finest; /* of its weights' sizes, and of the values of their lowest set bits */
} Column;

static float lowest_bit(uint32_t size_bits) {
    const uint32_t bits[] = {size_bits, size_bits & 0x7FFFFF ? size_bits & (size_bits - 1) : 0};
    float sizes[2];
    memcpy(sizes, bits, sizeof sizes);
    return sizes[0] - sizes[1];
}

/* A column on a coarse grid, such as whole numbers, may have exact sums, which must stay exact.
 * Equal columns must tie, though their panels might be summed in different ways. Many zeros would
 * only send most rows the direct way, at a loss. */
static bool matrix_suits(Arena *arena, const float *w, int64_t depth, int64_t count) {
    Column *columns = NEW(arena, Column, count);
    for (int64_t n = 0; n < count; n++)
        columns[n].finest = INFINITY;
    int64_t zeros = 0;
    for (int64_t k = 0; k < depth; k++)
        for (Column *c = columns; c < columns + count; c++, w++) {
            uint32_t bits;
            memcpy(&bits, w, sizeof bits);
            const float size = fabsf(*w), bit = lowest_bit(bits & INT32_MAX);
            if (!(size < MODERATE))
                return false;
            zeros += size == 0;
            c->hash = (c->hash + (size == 0 ? 0 : bits)) * UINT64_C(0x9E3779B97F4A7C15);
            c->largest = size > c->largest ? size : c->largest;
            c->finest = size > 0 && bit < c->finest ? bit : c->finest;
        }
    Map seen = {.arena = arena};
    for (Column *c = columns; c < columns + count; c++) {
        if (c->largest < 1 / (MODERATE * MODERATE)) /* unused, or decayed to nothing */
            continue;
        void **twin = map_slot(&seen, &c->hash, sizeof c->hash);
        if (*twin || c->finest >= 1 || c->largest <= COARSE_STEPS * c->finest)
            return false;
        *twin = c;
    }
    return 4 * zeros < depth * count;
}

bool takes_fip(const Rewriter *r, const Node *node, const Target *target) {
    if (!fip_pays(r, node, target, 1))
        return false;
    const Value *weights = before_broadcast(node->inputs[PRODUCT_B]);
    const int64_t elements = shape_elements(weights->shape).constant;
    const int64_t columns = from_end(weights->shape, 1).constant;
    const int64_t depth =
        node->primitive == P_CONV ? elements / columns : from_end(weights->shape, 2).constant;
    Arena *arena = arena_child(r->scratch);
    const float *w = ir_evaluate(r->b->module, weights, arena);
    bool suits = true;
    for (int64_t first = 0; suits && first < elements; first += depth * columns)
        suits = matrix_suits(arena, w + first, depth, columns);
    arena_release(arena);
    return suits;
}
