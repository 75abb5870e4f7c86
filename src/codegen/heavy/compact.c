/* Emits matmuls whose weights the model widens from 4, 8 or 16 bits, and keeps them that small.
 * They call templates/compact_product.h. */
#include "codegen/heavy.h"
#include "ir/bytes.h"
#include "kernels/templates/compact_sizes.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { MAX_VIEWS = 8, COLUMNS_AT_ONCE = 16 };

/* The matrix is a view of `codes` if they are halves, or else of (codes - zeros) * scales. */
typedef struct {
    const Module *module;
    const Value *codes, *zeros, *scales;
    int64_t offset, depth_stride, column_stride;
    CompactFormat format;
    float centre; /* what is taken from both codes and zeros, to make the codes signed */
    CompactProduct sizes;
    int64_t lanes, width;
} Weights;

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

static bool read_recipe(const HeavyJob *job, Weights *w) {
    Strided layout;
    const Value *x = view_source(job->arena, job->node->inputs[1], MAX_VIEWS, &layout);
    if (!x || !x->constant)
        return false;
    w->offset = layout.offset.constant;
    w->depth_stride = layout.strides[0].constant;
    w->column_stride = layout.strides[1].constant;
    if (made_by(x, P_CAST)) {
        w->codes = x->node->inputs[0];
        w->format = w->codes->dtype == INGOT_FLOAT16 ? COMPACT_FLOAT16 : COMPACT_BFLOAT16;
        bool converts_float16 = job->target->features & CPU_X86_V3;
        return w->codes->constant && (w->codes->dtype == INGOT_BFLOAT16 ||
                                      (w->codes->dtype == INGOT_FLOAT16 && converts_float16));
    }
    if (!computes(x, S_MUL))
        return false;
    w->codes = x->node->inputs[0];
    w->scales = x->node->inputs[1];
    if (computes(w->codes, S_SUB)) {
        w->zeros = w->codes->node->inputs[1];
        w->codes = w->codes->node->inputs[0];
    }
    return true;
}

static int64_t place_of(const Weights *w, int64_t k, int64_t n) {
    return w->offset + k * w->depth_stride + n * w->column_stride;
}

static int64_t common_divisor(int64_t a, int64_t b) {
    return b ? common_divisor(b, a % b) : a;
}

/* The longest blocks, dividing `block` unless that is 0, within which no column's value changes. */
static int64_t constant_run(const Weights *w, const float *values, int64_t block) {
    for (int64_t first = 0; first < w->sizes.columns; first += COLUMNS_AT_ONCE) {
        int64_t end = smaller(first + COLUMNS_AT_ONCE, w->sizes.columns);
        for (int64_t k = 1; k < w->sizes.depth; k++) {
            bool changes = false;
            for (int64_t n = first; n < end; n++)
                changes |= values[place_of(w, k, n)] != values[place_of(w, k - 1, n)];
            block = changes ? common_divisor(block, k) : block;
        }
    }
    return block;
}

/* Finds the narrowest integers and the longest blocks that hold the weights exactly. */
static bool choose_integers(Weights *w, Arena *arena) {
    int64_t count = shape_elements(w->codes->shape).constant;
    const float *codes = ir_evaluate(w->module, w->codes, arena);
    float low = *codes, high = *codes;
    for (int64_t i = 0; i < count; i++) {
        if (!(fabsf(codes[i]) <= UINT8_MAX) || (float)(int)codes[i] != codes[i])
            return false;
        low = codes[i] < low ? codes[i] : low;
        high = codes[i] > high ? codes[i] : high;
    }
    if (high - low > UINT8_MAX)
        return false;
    w->format = high - low < 16 ? COMPACT_INT4 : COMPACT_INT8;
    int64_t block = constant_run(w, ir_evaluate(w->module, w->scales, arena), 0);

    const float *zeros = w->zeros ? ir_evaluate(w->module, w->zeros, arena) : NULL;
    float zero = zeros ? *zeros : 0, half = (float)(1 << (compact_bits(w->format) - 1));
    bool uniform = !zeros || memcmp(zeros, zeros + 1, (size_t)(count - 1) * sizeof *zeros) == 0;
    w->sizes.has_zero_points =
        !(uniform && zero == truncf(zero) && low >= zero - half && high < zero + half);
    w->centre = w->sizes.has_zero_points ? low + half : zero;
    block = uniform ? block : constant_run(w, zeros, block);
    w->sizes.block = block ? block : w->sizes.depth;
    return w->sizes.block % COMPACT_DEPTH_UNIT == 0;
}

typedef struct {
    const void *codes;
    const float *zeros, *scales;
} Evaluated;

static void pack_depth(const Weights *w, const Evaluated *e, int64_t k, int64_t first,
                       int64_t count, uint32_t *words) {
    int bits = compact_bits(w->format), field = (int)(k % (32 / bits));
    for (int64_t n = 0; n < count; n++) {
        int64_t at = place_of(w, k, first + n);
        uint32_t code = w->scales ? (uint32_t)(int32_t)(((const float *)e->codes)[at] - w->centre)
                                  : ((const uint16_t *)e->codes)[at];
        if (w->format == COMPACT_FLOAT16) {
            int64_t vector = n & -w->lanes, half = n + vector + field * w->lanes;
            words[half / 2] |= code << half % 2 * 16;
        } else {
            words[n] |= (code & ((1U << bits) - 1)) << field * bits;
        }
    }
}

static void pack_weights(const void *state, void *bytes, Arena *temporary) {
    const Weights *w = state;
    Evaluated e = {ir_evaluate(w->module, w->codes, temporary),
                   w->zeros ? ir_evaluate(w->module, w->zeros, temporary) : NULL,
                   w->scales ? ir_evaluate(w->module, w->scales, temporary) : NULL};
    int parameters = compact_parameters(w->format, w->sizes.has_zero_points);
    int fields = 32 / compact_bits(w->format);
    uint32_t *out = bytes;
    for (int64_t first = 0; first < w->sizes.columns; first += w->width) {
        int64_t count = smaller(w->width, w->sizes.columns - first);
        for (int64_t k = 0; k < w->sizes.depth; k++) {
            for (int i = 0; k % w->sizes.block == 0 && i < parameters; i++, out += w->width) {
                for (int64_t n = 0; n < count; n++) {
                    int64_t at = place_of(w, k, first + n);
                    float value = i == 0 ? e.scales[at] : (e.zeros ? e.zeros[at] : 0) - w->centre;
                    memcpy(out + n, &value, sizeof value);
                }
            }
            pack_depth(w, &e, k, first, count, out);
            out += (k + 1) % fields == 0 ? w->width : 0;
        }
    }
}

static void write_kernel(const HeavyJob *job, const Weights *w) {
    static const char *const labels[] = {"matmul int4 weights", "matmul int8 weights",
                                         "matmul float16 weights", "matmul bfloat16 weights"};
    const CompactProduct *p = &w->sizes;
    Strided a = job->inputs[0].layout;
    Dim rows = a.shape.dims[0];
    size_t bytes =
        (size_t)(round_up(p->columns, w->width) * compact_column_words(p, w->format)) * 4;
    Packing packing = {job->node->inputs[1], "compact", bytes, pack_weights, w};

    Kernel *k = kernel_begin(job, labels[w->format]);
    kernel_include(k, "compact_product.h");
    const char *function = kernel_define(
        k, arena_printf(job->arena,
                        "SHARED void @(const CompactProduct *p, Epilogue *epilogue, const void "
                        "*args, const ingot_work *work) {\n"
                        "    compact_product(p, epilogue, args, work, %d);\n}\n",
                        (int)w->format));
    kernel_line(k,
                "_Static_assert(LANES == %" PRId64 " && COMPACT_WIDTH == %" PRId64
                ", \"another target\");",
                w->lanes, w->width);
    kernel_line(k, "const CompactProduct p = {");
    kernel_line(k, "%s, %" PRId64 ", %" PRId64 ", %" PRId64 ", %d,", kernel_size(k, rows),
                p->columns, p->depth, p->block, p->has_zero_points);
    kernel_line(k, ".a = %s,", kernel_read(k, job->inputs[0]));
    kernel_line(k, ".a_stride = %s,", kernel_size(k, a.strides[0]));
    kernel_line(k, ".weights = %s,", kernel_packed(k, packing));
    kernel_line(k, "};");
    kernel_line(k, "%s(&p, %s, args, work);", function, kernel_epilogue(k));

    enum { WIDENING_COST = 4 };
    Dim weights = dim_of(p->depth * p->columns), panels = dim_of(ceil_div(p->columns, w->width));
    kernel_end(k,
               (KernelWork){.items = dim_mul(dim_ceil_div(rows, dim_of(COMPACT_ITEM_ROWS)), panels),
                            .scratch_bytes =
                                dim_of(compact_scratch_floats(p->depth) * (int64_t)sizeof(float)),
                            .cost = dim_mul(weights, dim_add(rows, dim_of(WIDENING_COST))),
                            .flops = dim_mul(dim_mul(weights, rows), dim_of(2))});
}

bool emit_compact_matmul(const HeavyJob *job) {
    if (!has_compact_weights(job->node))
        return false;
    const Dim *dims = job->node->inputs[1]->shape.dims;
    const Target *target = job->target;
    Weights w = {job->module,
                 .sizes = {.columns = dims[1].constant,
                           .depth = dims[0].constant,
                           .block = dims[0].constant},
                 .lanes = target->lanes,
                 .width = target->lanes * (target->registers >= 32 ? 4 : 2)};
    bool wasteful = 4 * round_up(w.sizes.columns, w.width) > 5 * w.sizes.columns;
    if (w.sizes.depth % COMPACT_DEPTH_UNIT != 0 || wasteful || !read_recipe(job, &w))
        return false;
    Arena *temporary = arena_child(job->arena);
    bool fits = !w.scales || choose_integers(&w, temporary);
    arena_release(temporary);
    if (fits)
        write_kernel(job, COPY(job->arena, Weights, &w, 1));
    return fits;
}
