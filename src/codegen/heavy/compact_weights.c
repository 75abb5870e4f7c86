#include "codegen/heavy/compact_weights.h"

#include "ir/compact.h"

#include <math.h>
#include <string.h>

enum { MAX_VIEWS = 8, COLUMNS_AT_ONCE = 16 };

static const Value *view_source(Arena *arena, const Value *x, int views, Strided *out) {
    if (!is_view(x->node->primitive)) {
        *out = strided_dense(arena, x->shape);
        return x;
    }
    const Value *source = views ? view_source(arena, x->node->inputs[0], views - 1, out) : NULL;
    return source && strided_view(arena, x->node, *out, out) ? source : NULL;
}

static bool computes(const Value *x, ScalarOp op) {
    return made_by(x, P_SCALAR) && x->node->op == op && x->node->inputs[0]->constant &&
           x->node->inputs[1]->constant;
}

/* All axes but the last make the depth. */
static Table table_of(Arena *arena, Strided layout, int64_t depth) {
    int last = layout.shape.rank - 1;
    int64_t *rows = NEW(arena, int64_t, depth);
    for (int64_t k = 0; k < depth; k++) {
        rows[k] = layout.offset.constant;
        for (int64_t axis = last - 1, rest = k; axis >= 0; axis--) {
            rows[k] += rest % layout.shape.dims[axis].constant * layout.strides[axis].constant;
            rest /= layout.shape.dims[axis].constant;
        }
    }
    return (Table){NULL, rows, layout.strides[last].constant};
}

/* A parameter that is repeated along its last axes alone is read before it is, since that may take
 * as much memory as the float weights would. */
static Table parameter_table(Arena *arena, const CompactWeights *w, Value *parameter) {
    Table table = w->codes;
    table.value = parameter;
    const Value *small = before_broadcast(parameter);
    int axis = small->shape.rank;
    int64_t repeats = 1;
    while (axis > 0 && dim_is(small->shape.dims[axis - 1], 1))
        repeats *= parameter->shape.dims[--axis].constant;
    if (!shape_same((Shape){axis, small->shape.dims}, (Shape){axis, parameter->shape.dims}) ||
        (axis > 0 && table.column_stride % repeats != 0))
        return table;
    int64_t *rows = NEW(arena, int64_t, w->sizes.depth);
    for (int64_t k = 0; k < w->sizes.depth; k++)
        rows[k] = table.rows[k] / repeats;
    return (Table){small, rows, axis > 0 ? table.column_stride / repeats : 0};
}

/* The weights are a view of halves that were cast, or of (codes - zero points) * scales. */
static bool read_recipe(const HeavyJob *job, CompactWeights *w) {
    Strided layout;
    const Value *x = view_source(job->arena, job->node->inputs[1], MAX_VIEWS, &layout);
    if (!x || !x->constant || !(made_by(x, P_CAST) || computes(x, S_MUL)))
        return false;
    w->codes = table_of(job->arena, layout, w->sizes.depth);
    const Value *codes = w->codes.value = x->node->inputs[0];
    if (made_by(x, P_CAST)) {
        w->format.codes = codes->dtype == INGOT_FLOAT16 ? COMPACT_FLOAT16 : COMPACT_BFLOAT16;
        return codes->constant && dtype_is_half(codes->dtype);
    }
    w->scales = parameter_table(job->arena, w, x->node->inputs[1]);
    if (computes(codes, S_SUB)) {
        w->zero_points = parameter_table(job->arena, w, codes->node->inputs[1]);
        w->codes.value = codes->node->inputs[0];
    }
    return true;
}

static int64_t place_of(Table table, int64_t k, int64_t n) {
    return table.rows[k] + n * table.column_stride;
}

static const void *evaluate(const CompactWeights *w, Table table, Arena *arena) {
    return table.value ? ir_evaluate(w->module, table.value, arena) : NULL;
}

static int64_t elements_of(Table table) {
    return shape_elements(table.value->shape).constant;
}

/* The longest blocks, dividing `block` unless that is 0, within which no column's value changes. */
static int64_t constant_run(const CompactWeights *w, Table table, const float *values,
                            int64_t block) {
    for (int64_t first = 0; first < w->sizes.columns; first += COLUMNS_AT_ONCE) {
        int64_t end = smaller(first + COLUMNS_AT_ONCE, w->sizes.columns);
        for (int64_t k = 1; k < w->sizes.depth; k++) {
            bool changes = false;
            for (int64_t n = first; n < end && table.rows[k] != table.rows[k - 1]; n++)
                changes |= values[place_of(table, k, n)] != values[place_of(table, k - 1, n)];
            block = changes ? common_divisor(block, k) : block;
        }
    }
    return block;
}

static const DType parameter_dtypes[] = {[COMPACT_INT8] = INGOT_INT8,
                                         [COMPACT_FLOAT16] = INGOT_FLOAT16,
                                         [COMPACT_BFLOAT16] = INGOT_BFLOAT16,
                                         [COMPACT_FLOAT32] = INGOT_FLOAT};

/* The narrowest type that holds every value less `centre` exactly. */
static CompactType narrowest_type(const float *values, int64_t count, float centre) {
    for (CompactType type = COMPACT_INT8; type < COMPACT_FLOAT32; type++) {
        bool holds = true;
        for (int64_t i = 0; i < count && holds; i++) {
            if (i > 0 && values[i] == values[i - 1])
                continue;
            uint32_t stored;
            dtype_write_double(parameter_dtypes[type], &stored, values[i] - centre);
            holds = dtype_read_double(parameter_dtypes[type], &stored) == values[i] - centre;
        }
        if (holds)
            return type;
    }
    return COMPACT_FLOAT32;
}

typedef struct {
    float low, high;
} Span;

static bool span_of_codes(const CompactWeights *w, Arena *arena, Span *out) {
    const float *codes = evaluate(w, w->codes, arena);
    Span span = {*codes, *codes};
    for (int64_t i = 0, count = elements_of(w->codes); i < count; i++) {
        if (!(fabsf(codes[i]) <= UINT8_MAX) || (float)(int)codes[i] != codes[i])
            return false;
        span.low = codes[i] < span.low ? codes[i] : span.low;
        span.high = codes[i] > span.high ? codes[i] : span.high;
    }
    *out = span;
    return span.high - span.low <= UINT8_MAX;
}

/* Finds the narrowest types and the longest blocks that hold the weights exactly. */
static bool choose_integers(CompactWeights *w, Arena *arena) {
    Span span;
    if (!span_of_codes(w, arena, &span))
        return false;
    arena_release(arena);
    w->format.codes = span.high - span.low < 16 ? COMPACT_INT4 : COMPACT_INT8;
    const float *scales = evaluate(w, w->scales, arena);
    w->format.scales = narrowest_type(scales, elements_of(w->scales), 0);
    int64_t block = constant_run(w, w->scales, scales, 0);
    arena_release(arena);

    const float *zeros = evaluate(w, w->zero_points, arena);
    int64_t count = zeros ? elements_of(w->zero_points) : 0;
    float zero = zeros ? *zeros : 0, half = (float)(1 << (compact_bits(w->format.codes) - 1));
    bool uniform = !zeros || memcmp(zeros, zeros + 1, (size_t)(count - 1) * sizeof *zeros) == 0;
    w->centre = zero;
    if (!(uniform && zero == truncf(zero) && span.low >= zero - half && span.high < zero + half)) {
        w->centre = span.low + half;
        w->format.zero_points = narrowest_type(zeros ? zeros : &zero, larger(count, 1), w->centre);
    }
    block = uniform ? block : constant_run(w, w->zero_points, zeros, block);
    w->sizes.block = block ? block : w->sizes.depth;
    return w->sizes.block % COMPACT_DEPTH_UNIT == 0;
}

const CompactWeights *read_compact_weights(const HeavyJob *job) {
    if (!has_compact_weights(job->node))
        return NULL;
    Shape shape = job->node->inputs[1]->shape;
    int64_t columns = shape.dims[shape.rank - 1].constant;
    int64_t depth = shape_elements(shape).constant / columns;
    CompactWeights w = {job->module, .sizes = {.columns = columns, .depth = depth, .block = depth},
                        .lanes = job->target->lanes,
                        .width = job->target->lanes * (job->target->registers >= 32 ? 4 : 2)};
    bool wasteful = 4 * round_up(columns, w.width) > 5 * columns;
    if (depth % COMPACT_DEPTH_UNIT != 0 || wasteful || !read_recipe(job, &w))
        return NULL;
    Arena *temporary = arena_child(job->arena);
    bool fits = !w.scales.value || choose_integers(&w, temporary);
    arena_release(temporary);
    w.format.rounds_rows = job->node->rounding == ROUNDING_CHOSEN &&
                           w.format.codes == COMPACT_INT4 && depth % COMPACT_GROUP == 0 &&
                           w.sizes.block % COMPACT_GROUP == 0;
    return fits ? COPY(job->arena, CompactWeights, &w, 1) : NULL;
}

/* Some columns of one depth. */
typedef struct {
    int64_t k, first, count;
} Stretch;

static uint8_t *pack_parameters(const CompactWeights *w, Table table, const float *values,
                                float centre, CompactType type, Stretch at, uint8_t *out) {
    int64_t size = compact_bits(type) / 8;
    for (int64_t n = 0; size && n < at.count; n++) {
        float value = values ? values[place_of(table, at.k, at.first + n)] : 0;
        uint32_t stored;
        dtype_write_double(parameter_dtypes[type], &stored, value - centre);
        memcpy(out + n * size, &stored, (size_t)size);
    }
    return out + w->width * size;
}

static void pack_codes(const CompactWeights *w, const void *codes, Stretch at, uint8_t *step) {
    int bits = compact_bits(w->format.codes), field = (int)(at.k % (32 / bits));
    bool rounds = w->format.rounds_rows;
    int bit = rounds ? field % 4 * 8 + field / 4 * 4 : field * bits;
    float centre = rounds ? w->centre - 8 : w->centre;
    for (int64_t n = 0; n < at.count; n++) {
        int64_t place = place_of(w->codes, at.k, at.first + n), byte = 4 * n + bit / 8;
        if (w->format.codes == COMPACT_FLOAT16)
            byte = 2 * (n + (n & -w->lanes) + field * w->lanes);
        if (bits == 16) {
            memcpy(step + byte, (const uint16_t *)codes + place, 2);
        } else {
            uint32_t code = (uint32_t)(int32_t)(((const float *)codes)[place] - centre);
            step[byte] |= (uint8_t)((code & ((1U << bits) - 1)) << bit % 8);
        }
    }
}

void pack_compact_weights(const void *state, void *bytes, Arena *temporary) {
    const CompactWeights *w = state;
    const void *codes = evaluate(w, w->codes, temporary);
    const float *scales = evaluate(w, w->scales, temporary);
    const float *zeros = w->format.zero_points ? evaluate(w, w->zero_points, temporary) : NULL;
    int fields = 32 / compact_bits(w->format.codes);
    uint8_t *out = bytes;
    for (int64_t first = 0; first < w->sizes.columns; first += w->width) {
        for (int64_t k = 0; k < w->sizes.depth; k++) {
            Stretch at = {k, first, smaller(w->width, w->sizes.columns - first)};
            if (k % w->sizes.block == 0) {
                out = pack_parameters(w, w->scales, scales, 0, w->format.scales, at, out);
                out = pack_parameters(w, w->zero_points, zeros, w->centre, w->format.zero_points,
                                      at, out);
            }
            pack_codes(w, codes, at, out);
            out += (k + 1) % fields == 0 ? 4 * w->width : 0;
        }
    }
}
