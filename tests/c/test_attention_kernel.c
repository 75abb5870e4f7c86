/* Attention with each kind of product, against guard pages and a plain loop in float64. */
#include "guarded_kernels.h"
#include "kernels/attention/attention.h"

#include <math.h>

enum { HEADS = 2, MOST_KEYS = 200, MOST_WIDTH = 72 };

typedef struct {
    int64_t queries, keys, depth, width;
    bool bias, keep, ranges;
    float cap;
} Sizes;

typedef struct {
    Sizes sizes;
    AttentionDescriptor descriptor;
    KernelCall call;
} Case;

static Dense matrices(DType dtype, int64_t rows, int64_t columns) {
    return drawn((Dense){dtype, 3, {HEADS, rows, columns}});
}

/* Rows are numbered through all heads. */
static float *row_of(const Case *c, int operand, int64_t row) {
    return (float *)c->call.operands[operand].data + row * c->call.operands[operand].shape[2];
}

/* The queries are the last keys. Each sees its own, and in the second head only 40 before that. */
static void fill_ranges(int64_t *ranges, Sizes s) {
    for (int64_t row = 0; row < HEADS * s.queries; row++) {
        int64_t own = row % s.queries + s.keys - s.queries;
        ranges[2 * row] = row < s.queries ? 0 : own - 40;
        ranges[2 * row + 1] = own + 1;
    }
}

static void make_case(Case *c, Sizes s) {
    *c = (Case){s,
                {float_to_param(0.7f), float_to_param(-INFINITY), .cap = float_to_param(s.cap),
                 .zero_hidden_rows = true},
                {&c->descriptor, sizeof c->descriptor, AT_RESULT, 1}};
    Dense *x = c->call.operands;
    x[AT_Q] = matrices(INGOT_FLOAT, s.queries, s.depth);
    x[AT_K] = matrices(INGOT_FLOAT, s.keys, s.depth);
    x[AT_V] = matrices(INGOT_FLOAT, s.keys, s.width);
    x[AT_RESULT] = matrices(INGOT_FLOAT, s.queries, s.width);
    if (s.bias)
        x[AT_BIAS] = matrices(INGOT_FLOAT, s.queries, s.keys);
    if (s.keep)
        x[AT_KEEP] = matrices(INGOT_BOOL, s.queries, s.keys);
    for (int64_t i = 0; s.keep && i < elements_of(&x[AT_KEEP]); i++)
        ((uint8_t *)x[AT_KEEP].data)[i] = i % s.keys < 100 && draw(4);
    if (s.ranges) {
        x[AT_RANGES] = matrices(INGOT_INT64, s.queries, 2);
        fill_ranges(x[AT_RANGES].data, s);
    }
}

static double score(const Case *c, int64_t row, int64_t key) {
    const Sizes s = c->sizes;
    const float *q = row_of(c, AT_Q, row), *k = row_of(c, AT_K, row / s.queries * s.keys + key);
    if (s.keep && !((const uint8_t *)c->call.operands[AT_KEEP].data)[row * s.keys + key])
        return -INFINITY;
    double sum = 0;
    for (int64_t i = 0; i < s.depth; i++)
        sum += 0.7f * (double)q[i] * k[i];
    return (s.cap > 0 ? s.cap * tanh(sum / s.cap) : sum) +
           (s.bias ? row_of(c, AT_BIAS, row)[key] : 0);
}

/* Returns the weighted mean of the values' finite sizes, which errors are measured by. */
static double expect_row(const Case *c, int64_t row, double *result) {
    const Sizes s = c->sizes;
    const int64_t *ranges = c->call.operands[AT_RANGES].data;
    const int64_t first = ranges ? larger(ranges[2 * row], 0) : 0;
    const int64_t end = ranges ? ranges[2 * row + 1] : s.keys;
    double scores[MOST_KEYS], peak = -INFINITY, total = 0, size = 0;
    bool hidden = true;
    for (int64_t key = first; key < end; key++) {
        scores[key] = score(c, row, key);
        peak = fmax(peak, scores[key]);
        hidden &= scores[key] == -INFINITY;
    }
    memset(result, 0, MOST_WIDTH * sizeof *result);
    if (hidden)
        return 0;
    for (int64_t key = first; key < end; key++)
        total += exp(scores[key] - peak);
    for (int64_t key = first; key < end; key++) {
        const float *v = row_of(c, AT_V, row / s.queries * s.keys + key);
        const double weight = exp(scores[key] - peak) / total;
        for (int64_t i = 0; i < s.width; i++) {
            result[i] += weight * v[i];
            size += isfinite(v[i]) ? weight * fabs((double)v[i]) / (double)s.width : 0;
        }
    }
    return size;
}

/* Returns the largest error. What is not finite must be just as expected. */
static double run_case(Case *c, const LibraryKernel *kernel, AttentionProducts products) {
    c->descriptor.products = products;
    run_guarded(kernel, &c->call);
    double worst = 0, wanted[MOST_WIDTH];
    for (int64_t row = 0; row < HEADS * c->sizes.queries; row++) {
        const double size = expect_row(c, row, wanted);
        for (int64_t i = 0; i < c->sizes.width; i++) {
            const double actual = row_of(c, AT_RESULT, row)[i];
            if (isfinite(wanted[i]) ? !isfinite(actual)
                : isnan(wanted[i])  ? !isnan(actual)
                                    : actual != wanted[i])
                fail_msg("row %d has %g, not %g", (int)row, actual, wanted[i]);
            if (isfinite(actual) && actual != wanted[i])
                worst = fmax(worst, fabs(actual - wanted[i]) / size);
        }
    }
    return worst;
}

static void float32_stays_within_its_memory(void **state) {
    (void)state;
    const LibraryKernel *kernels[ISA_COUNT] = RUNNABLE(attention_kernel);
    for (int trial = 0; trial < 150; trial++) {
        Case c;
        make_case(&c, (Sizes){1 + draw(draw(2) ? 5 : 200), draw(MOST_KEYS), 1 + draw(40),
                              draw(2) ? 1 + draw(MOST_WIDTH) : 8 + 8 * draw(4), draw(2), draw(2),
                              draw(2), draw(4) ? 0 : 3});
        const LibraryKernel *kernel = kernels[trial % ISA_COUNT];
        assert_true(run_case(&c, kernel ? kernel : kernels[ISA_BASELINE], PRODUCTS_FLOAT32) < 1e-4);
        free_operands(&c.call);
    }
}

/* Runs the case in every kind of int16 that this CPU has. The error must exceed `least`. */
static void run_in_int16(Case *c, double least) {
    const LibraryKernel *kernels[ISA_COUNT] = RUNNABLE(attention_kernel);
    const uint64_t dots[ISA_COUNT] = {[ISA_AVX2] = CPU_AVX_VNNI, [ISA_AVX512] = CPU_AVX512_VNNI};
    for (int isa = ISA_AVX2; isa < ISA_COUNT && kernels[isa]; isa++) {
        double error = run_case(c, kernels[isa], PRODUCTS_INT16);
        if (!(error >= least && error < 3e-3))
            fail_msg("the error is %g", error);
        c->descriptor.products = PRODUCTS_INT16_DOT;
        if (cpu_features() & dots[isa]) /* the same bits */
            run_guarded_once(kernels[isa], &c->call, false);
    }
    free_operands(&c->call);
}

static void int16_is_near_float64(void **state) {
    (void)state;
    for (int trial = 0; trial < 24; trial++) {
        Case c;
        make_case(&c, (Sizes){64 + draw(70), 64 + draw(MOST_KEYS - 64), 32 + 2 * draw(20),
                              32 + 8 * draw(6), draw(2), draw(2), draw(2), draw(4) ? 0 : 3});
        run_in_int16(&c, 2e-5); /* with less, it would have run in float32 */
    }
}

static const Sizes CAUSAL = {100, 130, 32, 32, .ranges = true};

static void int16_takes_special_elements_as_float32_does(void **state) {
    (void)state;
    const float specials[] = {NAN, INFINITY, -INFINITY, 1e30f, -1e8f};
    for (int operand = AT_Q; operand <= AT_V; operand++)
        for (size_t i = 0; i < COUNT(specials); i++) {
            Case c;
            make_case(&c, CAUSAL);
            /* A rounded query or key that is huge would decide near ties by its rounding. */
            row_of(&c, operand, 71)[5] = operand != AT_V && specials[i] == -1e8f ? 0 : specials[i];
            run_in_int16(&c, 0);
        }
}

static void scale_rows(const Case *c, int operand, int64_t first, int64_t end, float factor) {
    for (float *x = row_of(c, operand, first); x < row_of(c, operand, end); x++)
        *x *= factor;
}

static void int16_takes_rows_of_any_magnitude(void **state) {
    (void)state;
    const float factors[] = {0, 1e-30f, 1e-20f, 1e-9f, 1e8f, 1e20f, 1e30f};
    for (size_t i = 0; i < COUNT(factors); i++) {
        Case c;
        make_case(&c, CAUSAL);
        scale_rows(&c, AT_Q, 0, CAUSAL.queries, factors[i]);
        scale_rows(&c, AT_K, 0, CAUSAL.keys, factors[i] ? 1 / factors[i] : 0);
        scale_rows(&c, AT_V, CAUSAL.keys, CAUSAL.keys + 90, factors[i]);
        run_in_int16(&c, 0);
    }
}

/* Parallel rows, equal weights and values that lie near one axis give the largest sums there can
 * be. */
static void int16_sums_do_not_overflow(void **state) {
    (void)state;
    for (int64_t large = 1; large <= 32; large += 31) {
        Case c;
        make_case(&c, (Sizes){64, 128, 32, 32});
        for (int operand = AT_Q; operand <= AT_V; operand++)
            for (int64_t i = 0; i < elements_of(&c.call.operands[operand]); i++)
                row_of(&c, operand, 0)[i] = i % 32 < large ? 1 : 0.008f;
        scale_rows(&c, AT_K, 0, 1, 0.5f);
        scale_rows(&c, AT_V, 0, 1, -1);
        run_in_int16(&c, 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(float32_stays_within_its_memory),
        cmocka_unit_test(int16_is_near_float64),
        cmocka_unit_test(int16_takes_special_elements_as_float32_does),
        cmocka_unit_test(int16_takes_rows_of_any_magnitude),
        cmocka_unit_test(int16_sums_do_not_overflow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
