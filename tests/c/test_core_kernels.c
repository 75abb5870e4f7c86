/* The core kernels on random shapes and strides, against loops over plain indices. CTest also runs
 * this with INGOT_MAX_TARGET set, for the narrower vectors. */
#include "kernels/builtin/core.h"
#include "kernels/builtin/core_step.h"
#include "kernels/simd/scalar.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { ROUNDS = 300, RANK = 6, UNTOUCHED = 0xA5 };

static int64_t pick(int64_t count) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (int64_t)(state >> 33) % count;
}

typedef struct {
    DType dtype;
    int rank;
    int64_t shape[RANK], strides[RANK], elements, bytes;
    char *buffer, *data;
} Tensor;

static Tensor random_shape(int max_rank) {
    static const int64_t sizes[] = {1, 1, 2, 3, 4, 5, 8, 16, 17, 33, 70, 300, 5000};
    Tensor t = {.rank = (int)pick(max_rank + 1)};
    int64_t room = 12000;
    for (int axis = 0; axis < t.rank; axis++) {
        do
            t.shape[axis] = pick(40) ? sizes[pick(COUNT(sizes))] : 0;
        while (t.shape[axis] > room);
        room /= larger(t.shape[axis], 1);
    }
    return t;
}

static char *element(const Tensor *t, int64_t flat) {
    int64_t offset = 0;
    for (int axis = t->rank - 1; axis >= 0; flat /= t->shape[axis--])
        offset += flat % t->shape[axis] * t->strides[axis];
    return t->data + offset * dtype_size(t->dtype);
}

/* Transposed, reversed, spread out, misaligned or, if an input, broadcast. Its buffer ends with its
 * last element, so a sanitizer sees any read beyond. */
static Tensor tensor_like(Tensor t, DType dtype, bool input) {
    int order[RANK] = {0, 1, 2, 3, 4, 5};
    for (int i = 1; i < t.rank; i++)
        if (pick(3) == 0) {
            int other = (int)pick(i), axis = order[i];
            order[i] = order[other];
            order[other] = axis;
        }
    int64_t extent = 1, first = 0, width = dtype_size(dtype), skew = pick(4) ? 0 : pick(width);
    t.dtype = dtype;
    t.elements = 1;
    for (int i = t.rank - 1; i >= 0; i--) {
        int64_t last = larger(t.shape[order[i]] - 1, 0);
        int64_t stride = input && pick(6) == 0 ? 0 : extent + (pick(6) == 0);
        bool reversed = pick(8) == 0;
        t.strides[order[i]] = reversed ? -stride : stride;
        first += reversed ? last * stride : 0;
        extent += last * stride;
        t.elements *= t.shape[order[i]];
    }
    t.bytes = skew + (t.elements ? extent * width : 0);
    t.buffer = malloc((size_t)larger(t.bytes, 1));
    memset(t.buffer, UNTOUCHED, (size_t)t.bytes);
    t.data = t.buffer + (t.elements ? skew + first * width : 0);
    for (int64_t i = 0; input && i < t.elements; i++)
        dtype_write_int(dtype, element(&t, i), dtype == INGOT_BOOL ? pick(2) : pick(19) - 9);
    return t;
}

/* The last tensor is the output. Work items run in random shares, last first. */
static int32_t run(KernelId id, const Tensor *tensors, int count, const int64_t *params,
                   int param_count) {
    Operand operands[WALK_OPERANDS];
    int64_t room[512];
    ingot_tiling step = {NULL,        operands, operands + count - 1, count - 1, 1, params,
                         param_count, room,     .block_dim = 1};
    BuiltinArgs *args = malloc(sizeof *args + sizeof(void *) * WALK_OPERANDS);
    args->tiling = &step;
    for (int i = 0; i < count; i++) {
        const Tensor *t = &tensors[i];
        operands[i] = (Operand){t->dtype, t->rank, t->shape, t->strides};
        args->data[i] = t->data;
    }
    const Builtin *kernel = builtin_find(id);
    assert_true(kernel->tiling_bytes <= sizeof room);
    int32_t code = kernel->tile(&step) ? INGOT_KERNEL_INVALID : INGOT_KERNEL_OK;
    for (int64_t end = step.block_dim, begin; end > 0 && !code; end = begin) {
        begin = pick(end);
        code = kernel->run(args, &(ingot_work){.begin = begin, .end = end});
    }
    free(args);
    return code;
}

static double value_at(const Tensor *t, int64_t flat) {
    return dtype_read_double(t->dtype, element(t, flat));
}

/* Also checks that no byte between the output's elements was written. */
static void release(Tensor *tensors, int count) {
    Tensor *y = &tensors[count - 1];
    for (int64_t i = 0; i < y->elements; i++)
        memset(element(y, i), UNTOUCHED, (size_t)dtype_size(y->dtype));
    for (int64_t i = 0; i < y->bytes; i++)
        assert_int_equal((uint8_t)y->buffer[i], UNTOUCHED);
    for (int i = 0; i < count; i++)
        free(tensors[i].buffer);
}

static DType random_type(void) {
    static const DType types[] = {INGOT_FLOAT, INGOT_FLOAT, INGOT_FLOAT,   INGOT_INT8,
                                  INGOT_INT32, INGOT_INT64, INGOT_FLOAT16, INGOT_COMPLEX128};
    return types[pick(COUNT(types))];
}

static void copies_and_casts(void **state) {
    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        Tensor shape = random_shape(4);
        DType from = random_type(), to = round % 2 ? from : random_type();
        Tensor t[] = {tensor_like(shape, from, true), tensor_like(shape, to, false)};
        assert_int_equal(run(from == to ? K_COPY : K_CAST, t, 2, (int64_t[]){0}, from != to), 0);
        for (int64_t i = 0; i < t[1].elements; i++)
            assert_true(value_at(&t[1], i) == value_at(&t[0], i));
        release(t, 2);
    }
}

static void subtracts_and_compares(void **state) {
    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        Tensor shape = random_shape(4);
        DType dtype = pick(3) ? INGOT_FLOAT : INGOT_INT16;
        int64_t op = pick(2) ? S_SUB : S_LESS;
        Tensor t[] = {tensor_like(shape, dtype, true), tensor_like(shape, dtype, true),
                      tensor_like(shape, op == S_LESS ? INGOT_BOOL : dtype, false)};
        assert_int_equal(run(K_SCALAR, t, 3, &op, 1), 0);
        for (int64_t i = 0; i < t[2].elements; i++) {
            double a = value_at(&t[0], i), b = value_at(&t[1], i);
            assert_true(value_at(&t[2], i) == (op == S_LESS ? a < b : a - b));
        }
        release(t, 3);
    }
}

static void selects(void **state) {
    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        Tensor shape = random_shape(3);
        DType dtype = random_type();
        Tensor t[] = {tensor_like(shape, INGOT_BOOL, true), tensor_like(shape, dtype, true),
                      tensor_like(shape, dtype, true), tensor_like(shape, dtype, false)};
        assert_int_equal(run(K_SELECT, t, 4, NULL, 0), 0);
        for (int64_t i = 0; i < t[3].elements; i++)
            assert_true(value_at(&t[3], i) == value_at(&t[value_at(&t[0], i) ? 1 : 2], i));
        release(t, 4);
    }
}

static void reduces(void **state) {
    (void)state;
    for (int round = 0; round < 2 * ROUNDS; round++) {
        Tensor shape = random_shape(4), kept = shape;
        DType dtype = pick(4) ? INGOT_FLOAT : INGOT_INT32;
        int64_t op = pick(2) ? S_ADD : S_MAX, axes = pick(1 << shape.rank);
        for (int axis = 0; axis < shape.rank; axis++)
            kept.shape[axis] = axes >> axis & 1 ? 1 : shape.shape[axis];
        Tensor t[] = {tensor_like(shape, dtype, true), tensor_like(kept, dtype, false)};
        assert_int_equal(run(K_REDUCE, t, 2, (int64_t[]){op, axes}, 2), 0);

        double *expected = malloc(sizeof(double) * (size_t)(t[1].elements + 1));
        for (int64_t i = 0; i < t[1].elements; i++)
            expected[i] = op == S_ADD ? 0 : dtype == INGOT_FLOAT ? -INFINITY : (double)INT32_MIN;
        for (int64_t i = 0; i < t[0].elements; i++) {
            int64_t at = 0, stride = 1, rest = i;
            for (int axis = shape.rank - 1; axis >= 0; rest /= shape.shape[axis--]) {
                at += rest % shape.shape[axis] % kept.shape[axis] * stride;
                stride *= kept.shape[axis];
            }
            double x = value_at(&t[0], i);
            expected[at] = op == S_ADD ? expected[at] + x : fmax(expected[at], x);
        }
        for (int64_t i = 0; i < t[1].elements; i++)
            assert_true(value_at(&t[1], i) == expected[i]);
        free(expected);
        release(t, 2);
    }
}

static void long_sums_stay_accurate(void **state) {
    (void)state;
    enum { LENGTH = 1 << 22, WIDTH = 4 };
    float tenths[WIDTH] = {0.1f, 0.1f, 0.1f, 0.1f}, sums[WIDTH];
    for (int64_t width = 1; width <= WIDTH; width += WIDTH - 1) {
        Tensor t[] = {{INGOT_FLOAT, 2, {LENGTH, width}, {0, 1}, .data = (char *)tenths},
                      {INGOT_FLOAT, 2, {1, width}, {0, 1}, .data = (char *)sums}};
        assert_int_equal(run(K_REDUCE, t, 2, (int64_t[]){S_ADD, 1}, 2), 0);
        assert_true(fabs(sums[0] / (0.1 * LENGTH) - 1) < 2e-6);
    }
}

static void gathers(void **state) {
    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        Tensor data = random_shape(3), index = {.rank = (int)pick(3), .shape = {pick(12), pick(4)}};
        int64_t axis = pick(3), limit = data.shape[axis], inner = 1;
        if (axis >= data.rank || limit == 0)
            continue;
        Tensor result = {0};
        for (int i = 0; i < data.rank; i++) {
            for (int k = 0; k < (i == axis ? index.rank : 1); k++)
                result.shape[result.rank++] = i == axis ? index.shape[k] : data.shape[i];
            inner *= i > axis ? data.shape[i] : 1;
        }
        DType dtype = random_type();
        Tensor t[] = {tensor_like(data, dtype, true), tensor_like(index, INGOT_INT64, true),
                      tensor_like(result, dtype, false)};
        for (int64_t i = 0; i < t[1].elements; i++)
            dtype_write_int(INGOT_INT64, element(&t[1], i), pick(2 * limit) - limit);
        assert_int_equal(run(K_GATHER, t, 3, &axis, 1), 0);
        for (int64_t i = 0; i < t[2].elements; i++) {
            int64_t chosen = ((int64_t)value_at(&t[1], i / inner % t[1].elements) + limit) % limit;
            int64_t source = (i / inner / t[1].elements * limit + chosen) * inner + i % inner;
            assert_true(value_at(&t[2], i) == value_at(&t[0], source));
        }
        if (t[2].elements) {
            dtype_write_int(INGOT_INT64, element(&t[1], 0), round % 2 ? limit : -limit - 1);
            assert_int_equal(run(K_GATHER, t, 3, &axis, 1), INGOT_KERNEL_BAD_INDEX);
        }
        release(t, 3);
    }
}

static void refuses_inconsistent_steps(void **state) {
    (void)state;
    Tensor three = {INGOT_FLOAT, 1, {3}, {1}}, four = {INGOT_FLOAT, 1, {4}, {1}};
    Tensor wide = {INGOT_INT64, 1, {3}, {1}};
    assert_true(run(K_COPY, (Tensor[]){three, four}, 2, NULL, 0));
    assert_true(run(K_COPY, (Tensor[]){three, wide}, 2, NULL, 0));
    assert_true(run(K_SCALAR, (Tensor[]){three, three}, 2, (int64_t[]){-1}, 1));
    assert_true(run(K_SCALAR, (Tensor[]){three, three}, 2, (int64_t[]){S_ADD}, 1));
    assert_true(run(K_SCALAR, (Tensor[]){wide, wide}, 2, (int64_t[]){S_EXP}, 1));
    assert_true(run(K_REDUCE, (Tensor[]){three, three}, 2, (int64_t[]){S_ADD, 1}, 2));
    assert_true(run(K_GATHER, (Tensor[]){four, wide, four}, 3, (int64_t[]){0}, 1));
    assert_true(run(K_SIZES, (Tensor[]){wide}, 1, (int64_t[]){1, 2}, 2));
    assert_null(builtin_find(FIRST_KERNEL_OF(FAMILY_COUNT)));
    assert_null(builtin_find(FIRST_KERNEL_OF(FAMILY_LINEAR) - 1));
}

static void integer_edges_are_defined(void **state) {
    (void)state;
    assert_true(div_i64(INT64_MIN, -1) == INT64_MIN && rem_i32(INT32_MIN, -1) == 0);
    assert_true(div_u8(7, 0) == 0 && mod_i32(7, 0) == 0 && div_i32(-7, 2) == -3);
    assert_true(mod_i32(-7, 3) == 2 && mod_i32(7, -3) == -2 && rem_i32(-7, 3) == -1);
    assert_true(mul_u16(65535, 65535) == 1 && abs_i8(-128) == -128);
    assert_true(shift_left_u8(1, 8) == 0 && shift_right_u64(UINT64_MAX, 64) == 0);
    assert_true(shift_right_i32(-8, 40) == -1 && shift_left_i32(-1, -1) == 0);
    assert_true(pow_i64(3, 39) == 4052555153018976267 && pow_i32(-1, -3) == -1);
    assert_true(pow_i32(2, -1) == 0 && pow_i32(0, 0) == 1);
    assert_true(i32_from_f32(3e9f) == INT32_MAX && i64_from_f64(-1e30) == INT64_MIN);
    assert_true(u8_from_f32(-3) == 0 && i16_from_f32(NAN) == 0 && i8_from_f64(-2.9) == -2);
}

enum { SAMPLES = 1369 };

static bool close_to(double got, double expected, double tolerance) {
    return got == expected || (isnan(got) && isnan(expected)) ||
           fabs(got - expected) <= tolerance * (fabs(expected) + 1e-30);
}

static void fill_with_edges(float *x) {
    static const float edges[] = {0,    -0.0f, 1,    -1,  0.5f,     2.5f,     300,
                                  7e4f, 1e-6f, -200, NAN, INFINITY, -INFINITY};
    for (int i = 0; i < SAMPLES; i++)
        x[i] = pick(4) ? (float)(pick(20000) - 10000) / 999 : edges[pick(COUNT(edges))];
}

static Tensor row_of(DType dtype, void *data) {
    return (Tensor){dtype, 1, {SAMPLES}, {1}, .data = data};
}

static void vector_operations_agree_with_scalar_code(void **state) {
    (void)state;
    float a[SAMPLES], b[SAMPLES], got[SAMPLES], expected[SAMPLES];
    fill_with_edges(a);
    fill_with_edges(b);
    for (ScalarOp op = 0; op < SCALAR_OP_COUNT; op++) {
        if (!scalar_op_accepts(op, INGOT_FLOAT))
            continue;
        const int inputs = scalar_ops[op].operands;
        const DType result = scalar_ops[op].gives_bool ? INGOT_BOOL : INGOT_FLOAT;
        Tensor t[3] = {row_of(INGOT_FLOAT, a), row_of(INGOT_FLOAT, b)};
        t[inputs] = row_of(result, got);
        assert_int_equal(run(K_SCALAR, t, inputs + 1, (int64_t[]){op}, 1), 0);
        scalar_loop(op, INGOT_FLOAT)(
            &(Pass){.operands = {{(char *)expected, 0, 4}, {(char *)a, 0, 4}, {(char *)b, 0, 4}},
                    .rows = 1,
                    .columns = SAMPLES});
        for (int i = 0; i < SAMPLES; i++)
            if (!close_to(value_at(&t[inputs], i), dtype_read_double(result, &expected[i]), 1e-5))
                fail_msg("%s(%g, %g) gave %g", scalar_ops[op].name, a[i], b[i],
                         value_at(&t[inputs], i));
    }
}

/* The bits of the floats serve as elements of every type. */
static void vector_casts_agree_with_scalar_code(void **state) {
    (void)state;
    static const DType types[] = {INGOT_FLOAT, INGOT_FLOAT16, INGOT_BFLOAT16, INGOT_INT32,
                                  INGOT_INT8,  INGOT_UINT8,   INGOT_BOOL};
    float x[SAMPLES], got[SAMPLES], expected[SAMPLES];
    fill_with_edges(x);
    for (size_t pair = 0; pair < COUNT(types) * COUNT(types); pair++) {
        const DType from = types[pair / COUNT(types)], to = types[pair % COUNT(types)];
        Tensor t[] = {row_of(from, x), row_of(to, got), row_of(to, expected)};
        assert_int_equal(run(K_CAST, t, 2, (int64_t[]){0}, 1), 0);
        cast_elements((Elements){from, x, dtype_size(from)},
                      (Elements){to, expected, dtype_size(to)}, SAMPLES, 0);
        for (int i = 0; i < SAMPLES; i++)
            assert_true(close_to(value_at(&t[1], i), value_at(&t[2], i), 0));
    }
}

static void a_maximum_keeps_nan(void **state) {
    (void)state;
    enum { SIDE = 37 };
    float x[SAMPLES], got[SIDE];
    fill_with_edges(x);
    for (int across = 0; across < 2; across++) {
        Tensor t[] = {{INGOT_FLOAT, 2, {SIDE, SIDE}, {across ? SIDE : 1, across ? 1 : SIDE}},
                      {INGOT_FLOAT, 2, {1, SIDE}, {0, 1}, .data = (char *)got}};
        t[0].data = (char *)x;
        assert_int_equal(run(K_REDUCE, t, 2, (int64_t[]){S_MAX, 1}, 2), 0);
        for (int column = 0; column < SIDE; column++) {
            float most = -INFINITY;
            for (int row = 0; row < SIDE; row++)
                most = max_f32(most, (float)value_at(&t[0], row * SIDE + column));
            assert_true(close_to(got[column], most, 0));
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(copies_and_casts),
        cmocka_unit_test(subtracts_and_compares),
        cmocka_unit_test(selects),
        cmocka_unit_test(reduces),
        cmocka_unit_test(long_sums_stay_accurate),
        cmocka_unit_test(gathers),
        cmocka_unit_test(refuses_inconsistent_steps),
        cmocka_unit_test(integer_edges_are_defined),
        cmocka_unit_test(vector_operations_agree_with_scalar_code),
        cmocka_unit_test(vector_casts_agree_with_scalar_code),
        cmocka_unit_test(a_maximum_keeps_nan),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
