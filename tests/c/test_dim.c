/* The algebra of symbolic sizes, against direct evaluation. */
#include "ir/dim.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

enum { SYMBOLS = 3, SAMPLES = 24, ROUNDS = 1500, STEPS = 14 };

typedef struct {
    Arena *arena;
    DimPool *pool;
    Dim batch, seq, offset;
} Setting;

typedef struct {
    void (*body)(Setting *s);
    Arena arena;
} Run;

static void run_body(void *state) {
    Run *run = state;
    Setting s = {&run->arena, dim_pool_create(&run->arena)};
    s.batch = dim_symbol(s.pool, "batch", 0, DIM_LIMIT);
    s.seq = dim_symbol(s.pool, "seq", 0, DIM_LIMIT);
    s.offset = dim_symbol(s.pool, "offset", INT64_MIN, INT64_MAX);
    run->body(&s);
}

/* The kind of error that `body` raises, or 0. */
static int outcome_of(void (*body)(Setting *s)) {
    Run run = {body};
    Status status = arena_try(&run.arena, run_body, &run);
    int kind = status ? (int)ingot_error_get_kind(status) : 0;
    if (status)
        ingot_error_free(status);
    arena_release(&run.arena);
    return kind;
}

#define DIM_TEST(name)                                                                             \
    static void name##_body(Setting *s);                                                           \
    static void name(void **state) {                                                               \
        (void)state;                                                                               \
        assert_int_equal(outcome_of(name##_body), 0);                                              \
    }                                                                                              \
    static void name##_body(Setting *s)

#define assert_dim(d, text) assert_string_equal(dim_text(s->arena, d), text)

static int64_t pick(int64_t count) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (int64_t)(state >> 33) % count;
}

static int64_t floor_quotient(int64_t a, int64_t b) {
    if (b == 0)
        return 0;
    int64_t q = a / b;
    return q * b != a && (a < 0) != (b < 0) ? q - 1 : q;
}

static int64_t evaluate(Dim d, const int64_t *symbols);

static int64_t evaluate_atom(const DimAtom *atom, const int64_t *symbols) {
    if (atom->op == SIZE_VARIABLE)
        return symbols[atom->id];
    int64_t a = evaluate(atom->a, symbols), b = evaluate(atom->b, symbols);
    switch (atom->op) {
    case SIZE_DIV: return floor_quotient(a, b);
    case SIZE_SMALLER: return smaller(a, b);
    case SIZE_LARGER: return larger(a, b);
    case SIZE_LESS: return a < b;
    case SIZE_EQUAL: return a == b;
    default: return a ? b : evaluate(atom->c, symbols);
    }
}

static int64_t evaluate(Dim d, const int64_t *symbols) {
    uint64_t sum = (uint64_t)d.constant;
    for (int t = 0; d.terms && t < d.terms->count; t++) {
        const DimTerm *term = &d.terms->items[t];
        uint64_t product = (uint64_t)term->coefficient;
        for (int i = 0; i < term->count; i++)
            product *= (uint64_t)evaluate_atom(term->atoms[i], symbols);
        sum += product;
    }
    return (int64_t)sum;
}

/* A size beside its true values at some points. */
typedef struct {
    Dim dim;
    int64_t at[SAMPLES];
} Traced;

enum { ADD, SUB, MUL, DIV, CEIL_DIV, MOD, MIN, MAX, LESS, EQUAL, SELECT, OPERATIONS };

static Traced combine(int op, const Traced *x, const Traced *y, const Traced *z) {
    static Dim (*const binary[])(Dim, Dim) = {dim_add, dim_sub, dim_mul, dim_div,  dim_ceil_div,
                                              dim_mod, dim_min, dim_max, dim_less, dim_equal};
    Traced out = {op == SELECT ? dim_select(x->dim, y->dim, z->dim) : binary[op](x->dim, y->dim)};
    for (int i = 0; i < SAMPLES; i++) {
        int64_t a = x->at[i], b = y->at[i], q = floor_quotient(a, b);
        const int64_t results[] = {
            a + b,         a - b,        a * b, q,      -floor_quotient(-a, b), a - b * q,
            smaller(a, b), larger(a, b), a < b, a == b, a ? b : z->at[i]};
        out.at[i] = results[op];
    }
    return out;
}

static Traced random_constant(void) {
    static const int64_t choices[] = {0, 1, 1, 2, 2, 3, 4, 6, 8, 12, -1, -2, -5};
    Traced out = {dim_of(choices[pick(COUNT(choices))])};
    for (int i = 0; i < SAMPLES; i++)
        out.at[i] = out.dim.constant;
    return out;
}

static bool stays_small(const Traced *t) {
    for (int i = 0; i < SAMPLES; i++)
        if (t->at[i] > 1000000 || t->at[i] < -1000000)
            return false;
    return true;
}

static void check_against(const Traced *x, const Traced *y, int64_t points[SAMPLES][SYMBOLS]) {
    Dim quotient;
    bool ordered = dim_at_most(x->dim, y->dim);
    bool divides = dim_divide_exactly(x->dim, y->dim, &quotient);
    for (int i = 0; i < SAMPLES; i++) {
        assert_true(!ordered || x->at[i] <= y->at[i]);
        assert_true(!divides || evaluate(quotient, points[i]) * y->at[i] == x->at[i]);
    }
}

DIM_TEST(random_expressions_keep_their_values) {
    for (int round = 0; round < ROUNDS; round++) {
        int64_t points[SAMPLES][SYMBOLS];
        Traced made[SYMBOLS + STEPS] = {{s->batch}, {s->seq}, {s->offset}};
        for (int i = 0; i < SAMPLES; i++)
            for (int symbol = 0; symbol < SYMBOLS; symbol++)
                made[symbol].at[i] = points[i][symbol] =
                    pick(i % 2 ? 4 : 30) - (symbol == 2 ? pick(12) : 0);
        for (int count = SYMBOLS; count < SYMBOLS + STEPS;) {
            Traced operands[3];
            for (int i = 0; i < 3; i++)
                operands[i] = pick(i ? 2 : 8) ? made[pick(count)] : random_constant();
            Traced t = combine((int)pick(OPERATIONS), operands, operands + 1, operands + 2);
            if (!stays_small(&t))
                continue;
            for (int i = 0; i < SAMPLES; i++) {
                assert_int_equal(evaluate(t.dim, points[i]), t.at[i]);
                assert_true(dim_lowest(t.dim) <= t.at[i] && t.at[i] <= dim_highest(t.dim));
            }
            for (int other = 0; other < count; other++) {
                check_against(&t, &made[other], points);
                check_against(&made[other], &t, points);
            }
            made[count++] = t;
        }
    }
}

DIM_TEST(equal_polynomials_are_the_same) {
    Dim sum = dim_add(s->batch, s->seq), difference = dim_sub(s->batch, s->seq), quotient;
    Dim squares = dim_sub(dim_mul(s->batch, s->batch), dim_mul(s->seq, s->seq));
    assert_true(dim_same(dim_mul(sum, difference), squares));
    assert_true(dim_divide_exactly(squares, sum, &quotient) && dim_same(quotient, difference));
    assert_false(dim_divide_exactly(dim_add(squares, dim_of(1)), sum, &quotient));
    assert_false(dim_divide_exactly(sum, dim_of(0), &quotient));
    assert_dim(dim_add(dim_mul(dim_mul(s->seq, dim_of(384)), s->batch), dim_of(1)),
               "384*batch*seq + 1");
}

DIM_TEST(quotients_are_simplified) {
    Dim two = dim_of(2), half = dim_div(s->seq, two);
    assert_dim(dim_div(dim_mul(s->seq, two), two), "seq");
    assert_dim(dim_div(half, dim_of(3)), "(seq / 6)");
    assert_dim(dim_div(dim_add(dim_mul(s->batch, dim_of(4)), s->seq), two), "2*batch + (seq / 2)");
    assert_dim(dim_ceil_div(dim_ceil_div(s->seq, two), two), "((seq + 3) / 4)");
    assert_true(dim_at_most(half, s->seq));
    assert_dim(dim_less(dim_mod(s->seq, dim_of(7)), dim_of(7)), "1");
    assert_dim(dim_less(dim_mod(s->seq, dim_of(7)), dim_of(0)), "0");
}

DIM_TEST(bounds_decide_comparisons) {
    Dim elements = dim_mul(s->batch, s->seq), cut = dim_min(s->seq, dim_of(512));
    assert_dim(dim_min(elements, dim_of(INT64_MAX)), "batch*seq");
    assert_dim(dim_max(s->offset, dim_of(INT64_MIN)), "offset");
    assert_dim(dim_max(s->seq, dim_of(0)), "seq");
    assert_dim(dim_equal(s->seq, dim_of(-1)), "0");
    assert_dim(dim_min(cut, s->seq), "min(seq, 512)");
    assert_dim(dim_min(cut, dim_of(100)), "min(seq, 100)");
    assert_dim(dim_min(dim_add(s->seq, dim_of(2)), dim_of(514)), "min(seq, 512) + 2");
    assert_false(dim_is_static(dim_less(s->offset, dim_of(INT64_MAX))));
    assert_false(dim_is_static(dim_less(dim_of(INT64_MIN), s->offset)));
    assert_true(dim_mentions(dim_div(cut, dim_of(3)), s->seq));
    assert_int_equal(dim_estimate(dim_mul(elements, dim_of(INT64_MAX / 2))), DIM_LIMIT);
    assert_false(dim_mentions(dim_div(cut, dim_of(3)), s->batch));
}

DIM_TEST(constants_saturate) {
    assert_dim(dim_add(dim_of(INT64_MAX), dim_of(5)), "9223372036854775807");
    assert_dim(dim_mul(dim_of(INT64_MAX), dim_of(-2)), "-9223372036854775808");
    assert_dim(dim_div(dim_of(INT64_MIN), dim_of(-1)), "9223372036854775807");
    assert_dim(dim_mod(dim_of(INT64_MIN), dim_of(-1)), "0");
}

DIM_TEST(repeated_squaring_stays_small) {
    Dim d = dim_add(dim_sub(s->batch, s->seq), s->offset);
    for (int i = 0; i < 8; i++)
        d = dim_mul(d, d);
    assert_int_equal(evaluate(d, (int64_t[]){3, 5, 1}), 1);
    assert_int_equal(evaluate(d, (int64_t[]){3, 5, 2}), 0);
    for (int i = 0; i < 200; i++)
        d = dim_mul(d, d);
    assert_in_range(strlen(dim_text(s->arena, d)), 1, 10000);
}

static void nest_without_end(Setting *s) {
    Dim d = s->seq;
    for (int i = 0; i < 100000; i++)
        d = dim_div(dim_add(d, s->offset), s->batch);
}

static void deep_nesting_is_refused(void **state) {
    (void)state;
    assert_int_equal(outcome_of(nest_without_end), INGOT_ERROR_UNSUPPORTED);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_expressions_keep_their_values),
        cmocka_unit_test(equal_polynomials_are_the_same),
        cmocka_unit_test(quotients_are_simplified),
        cmocka_unit_test(bounds_decide_comparisons),
        cmocka_unit_test(constants_saturate),
        cmocka_unit_test(repeated_squaring_stays_small),
        cmocka_unit_test(deep_nesting_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
