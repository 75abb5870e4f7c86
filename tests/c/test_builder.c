/* What the builder simplifies, what it must leave alone, and what it refuses. */
#include "ir/builder.h"
#include "ir/builtin_call.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

typedef struct {
    void (*body)(Builder *b);
    Arena arena;
} Run;

static Dim batch, seq;

static void run_body(void *state) {
    Run *run = state;
    Module *module = module_create(&run->arena);
    batch = dim_symbol(module->dims, "batch", 0, DIM_LIMIT);
    seq = dim_symbol(module->dims, "seq", 0, DIM_LIMIT);
    run->body(builder_create(module));
}

/* Runs `body`, which must fail as an invalid model with `complaint` if there is one. */
static void expect(void (*body)(Builder *b), const char *complaint) {
    Run run = {body};
    Status status = arena_try(&run.arena, run_body, &run);
    const char *message = status ? ingot_error_message(status) : "no error";
    if (complaint ? !strstr(message, complaint) : status != OK)
        fail_msg("%s", message);
    if (status) {
        assert_int_equal(ingot_error_get_kind(status), INGOT_ERROR_INVALID_MODEL);
        ingot_error_free(status);
    }
    arena_release(&run.arena);
}

#define REFUSAL(name, complaint)                                                                   \
    static void name##_body(Builder *b);                                                           \
    static void name(void **state) {                                                               \
        (void)state;                                                                               \
        expect(name##_body, complaint);                                                            \
    }                                                                                              \
    static void name##_body(Builder *b)
#define TEST(name) REFUSAL(name, NULL)

#define D dim_of
#define assert_shape(value, text) assert_string_equal(shape_text(b->arena, (value)->shape), text)
#define assert_dims(dims, count, text)                                                             \
    assert_string_equal(shape_text(b->arena, (Shape){count, dims}), text)

static Value *floats(Builder *b, Shape shape) {
    return ir_input(b, INGOT_FLOAT, shape);
}

static Value *list(Builder *b, Shape elements) {
    return ir_sizes(b, INGOT_INT64, SHAPE(D(elements.rank)), elements.dims);
}

static Value *counting(Builder *b, Shape shape) {
    return ir_reshape(b, ir_cast(b, ir_iota(b, shape_elements(shape)), INGOT_FLOAT), shape);
}

static int count_nodes(const Graph *graph, Primitive primitive) {
    int count = 0;
    EACH (node, graph->nodes)
        count += (*node)->primitive == primitive;
    return count;
}

/* Finishes, verifies and prints the module. */
static const char *finish(Builder *b, Value *output) {
    Module *module = b->module;
    module->graph = builder_finish(b, &output, 1);
    for (int i = 0; i < module->graph->inputs.count; i++)
        PUSH(b->arena, module->inputs, (Port){"in\nput"});
    PUSH(b->arena, module->outputs, (Port){"output"});
    ir_verify(module);
    Text text = {b->arena};
    ir_print(module, &text);
    return text_string(&text);
}

TEST(equal_nodes_are_shared_and_dead_ones_dropped) {
    Value *x = floats(b, SHAPE(seq));
    ir_unary(b, S_EXP, x);
    Value *sum = ir_add(b, x, ir_like(b, x, 2));
    assert_ptr_equal(sum, ir_add(b, x, ir_like(b, x, 2)));
    assert_string_equal(finish(b, sum), "inputs: \"in\\x0aput\"\n"
                                        "outputs: \"output\"\n"
                                        "graph {\n"
                                        "  %0: float32[seq] = input\n"
                                        "  %1: const float32[1] = constant [2]\n"
                                        "  %2: float32[seq] = broadcast %1  # the model\n"
                                        "  %3: float32[seq] = add %0, %2  # the model\n"
                                        "  return %3\n"
                                        "}\n");
}

TEST(small_constants_fold_and_large_ones_wait) {
    Value *small = ir_transpose(b, counting(b, SHAPE(D(2), D(3))), (int[]){1, 0});
    assert_non_null(made_by(small, P_CONSTANT));
    assert_memory_equal(small->node->data, ((float[]){0, 3, 1, 4, 2, 5}), 6 * sizeof(float));

    enum { SIDE = 200 };
    char *bytes = arena_alloc(b->arena, SIDE * SIDE + 1, sizeof(float));
    for (int i = 0; i < SIDE * SIDE; i++)
        memcpy(bytes + 1 + i * sizeof(float), &(float){(float)i}, sizeof(float));
    Value *weights = ir_constant(b, INGOT_FLOAT, SHAPE(D(SIDE), D(SIDE)), bytes + 1);
    Value *turned = ir_slice(b, ir_move_axis(b, weights, 0, 1), 0, D(SIDE - 1), D(SIDE), D(-1));
    Value *scaled = ir_mul(b, turned, counting(b, SHAPE(D(SIDE))));
    assert_true(scaled->constant && made_by(scaled, P_SCALAR));
    const float *data = ir_evaluate(b->module, scaled, b->arena);
    assert_true(data[5 * SIDE + 7] == (7 * SIDE + SIDE - 1 - 5) * 7);
}

TEST(costly_constants_are_left_for_the_run) {
    assert_false(ir_iota(b, D(INT64_C(1) << 40))->constant);
    Value *x = counting(b, SHAPE(D(1 << 16)));
    for (int i = 0; i < 100; i++)
        x = ir_add(b, x, x);
    assert_false(x->constant);
}

TEST(broadcasts_are_never_materialised) {
    Shape large = SHAPE(batch, seq, D(8));
    Value *x = ir_broadcast(b, floats(b, SHAPE(seq, D(1))), large);
    Value *y = ir_unary(b, S_EXP, ir_mul(b, x, ir_like(b, x, 3)));
    assert_shape(before_broadcast(y), "[1, seq, 1]");
    assert_shape(before_broadcast(ir_move_axis(b, y, 1, 2)), "[1, 1, seq]");
    Value *row = ir_broadcast(b, counting(b, SHAPE(D(8))), large);
    assert_shape(before_broadcast(ir_reshape(b, row, SHAPE(dim_mul(batch, seq), D(8)))), "[1, 8]");
    assert_non_null(made_by(ir_reshape(b, y, SHAPE(dim_mul(batch, seq), D(8))), P_RESHAPE));
}

TEST(shape_arithmetic_folds) {
    Value *shape = list(b, SHAPE(batch, seq, D(12)));
    Value *last = ir_gather(b, shape, list(b, SHAPE(D(-1), D(0), D(0))), 0);
    Value *product = ir_reduce(b, S_MUL, shape, 1);
    Value *third = ir_div(b, product, ir_integer(b, INGOT_INT64, 3));
    assert_dims(ir_known_elements(b, ir_concat(b, (Value *[]){last, third}, 2, 0)), 4,
                "[12, batch, batch, 4*batch*seq]");
    Value *negative = ir_unary(b, S_NEG, ir_size(b, seq));
    assert_dims(ir_known_elements(b, ir_div(b, negative, ir_integer(b, INGOT_INT64, 2))), 1,
                "[-(seq / 2)]");
    assert_int_equal(count_nodes(b->graph, P_CHECK), 0);
    assert_null(ir_known_elements(b, ir_cast(b, shape, INGOT_UINT8)));
    assert_null(ir_known_elements(b, ir_mul(b, shape, ir_integer(b, INGOT_INT64, INT64_MAX / 3))));
    assert_non_null(ir_known_elements(b, ir_cast(b, shape, INGOT_INT32)));
    assert_int_equal(count_nodes(b->graph, P_CHECK), 2);
}

TEST(only_unknown_sizes_are_read) {
    Value *given = ir_input(b, INGOT_INT64, SHAPE(D(1)));
    const Dim *sizes = ir_elements(b, ir_concat(b, (Value *[]){list(b, SHAPE(seq)), given}, 2, 0));
    assert_true(dim_same(sizes[0], seq) && dim_same(sizes[1], ir_elements(b, given)[0]));
    assert_int_equal(count_nodes(b->graph, P_READ_SIZES), 1);
}

TEST(views_merge) {
    Value *x = floats(b, SHAPE(batch, seq, D(12))), *y = floats(b, SHAPE(batch, D(5), D(12)));
    assert_ptr_equal(ir_reshape(b, ir_reshape(b, x, SHAPE(shape_elements(x->shape))), x->shape), x);
    assert_ptr_equal(ir_move_axis(b, ir_move_axis(b, x, 0, 2), 2, 0), x);
    assert_ptr_equal(ir_slice(b, ir_slice(b, x, 2, D(11), D(6), D(-2)), 2, D(1), D(2), D(3)),
                     ir_gather(b, x, list(b, SHAPE(D(9), D(-9))), 2));
    Value *joined = ir_concat(b, (Value *[]){x, y}, 2, 1);
    assert_ptr_equal(ir_slice(b, joined, 1, seq, D(5), D(1)), y);
    assert_ptr_equal(ir_slice(b, joined, 1, D(0), D(5), D(1))->node->inputs[0], joined);
    assert_non_null(made_by(ir_gather(b, x, list(b, SHAPE(D(0), D(1), D(3))), 2), P_GATHER));
    assert_non_null(made_by(ir_gather(b, x, list(b, SHAPE(D(12))), 2), P_GATHER));
}

TEST(identities_are_exact) {
    Value *x = floats(b, SHAPE(seq));
    assert_ptr_equal(ir_mul(b, ir_like(b, x, 1), x), x);
    assert_ptr_equal(ir_sub(b, x, ir_like(b, x, 0)), x);
    assert_ptr_not_equal(ir_add(b, x, ir_like(b, x, 0)), x);
    assert_non_null(made_by(ir_mul(b, x, ir_like(b, x, 0)), P_SCALAR));
    assert_ptr_equal(ir_cast(b, ir_cast(b, x, INGOT_DOUBLE), INGOT_FLOAT), x);
    assert_ptr_not_equal(ir_cast(b, ir_cast(b, x, INGOT_FLOAT16), INGOT_FLOAT), x);
    Value *as_float = ir_cast(b, ir_input(b, INGOT_INT8, SHAPE(seq)), INGOT_FLOAT);
    assert_ptr_equal(ir_cast(b, as_float, INGOT_UINT8)->node->inputs[0], as_float);

    Value *edges = ir_constant(b, INGOT_FLOAT, SHAPE(D(3)), (float[]){-INFINITY, -0.0f, 9});
    Value *roots = ir_binary(b, S_POW, edges, ir_like(b, x, 0.5));
    assert_memory_equal(roots->node->data, ((float[]){INFINITY, 0, 3}), 3 * sizeof(float));
}

TEST(a_rounding_to_a_half_type_is_kept) {
    Value *x = floats(b, SHAPE(seq)), *half = ir_cast(b, x, INGOT_FLOAT16);
    assert_ptr_not_equal(ir_widen(b, half), x);
    assert_ptr_equal(ir_cast(b, ir_widen(b, half), INGOT_FLOAT16), half);
}

TEST(broadcast_sizes_do_not_grow) {
    Value *x = floats(b, SHAPE(batch)), *y = floats(b, SHAPE(seq)), *sum = ir_add(b, x, y);
    int checks = count_nodes(b->graph, P_CHECK);
    assert_true(shape_same(ir_mul(b, y, ir_sub(b, sum, x))->shape, sum->shape));
    assert_true(shape_same(ir_add(b, y, x)->shape, sum->shape));
    assert_true(checks > 0 && checks == count_nodes(b->graph, P_CHECK));
}

TEST(a_position_table_leaves_the_length_plain) {
    Value *positions = ir_slice(b, ir_iota(b, D(512)), 0, D(0), dim_min(seq, D(512)), D(1));
    Value *table = floats(b, SHAPE(D(512), D(4)));
    Value *rows = ir_gather(b, table, ir_unsqueeze(b, positions, 0), 0);
    Value *sum = ir_add(b, floats(b, SHAPE(batch, seq, D(4))), rows);
    assert_shape(sum, "[batch, seq, 4]");
    assert_non_null(strstr(finish(b, sum), "has only {} entries"));
    assert_int_equal(count_nodes(b->graph, P_CHECK), 1);
    assert_int_equal(count_nodes(b->graph, P_GATHER), 0);
}

TEST(a_product_with_a_matrix_is_flat) {
    Value *y = ir_matmul(b, floats(b, SHAPE(batch, seq, D(4))), floats(b, SHAPE(D(4), D(6))));
    assert_shape(y, "[batch, seq, 6]");
    assert_shape(y->node->inputs[0], "[batch*seq, 6]");
}

TEST(a_fully_masked_softmax_is_nan) {
    Value *x = ir_constant(b, INGOT_FLOAT, SHAPE(D(2), D(2)),
                           (float[]){-INFINITY, -INFINITY, -INFINITY, 1e30f});
    const float *y = ir_softmax(b, x, 2)->node->data;
    assert_true(isnan(y[0]) && isnan(y[1]) && y[2] == 0 && y[3] == 1);
}

TEST(bodies_capture_and_may_fail_later) {
    Value *x = floats(b, SHAPE(seq)), *outer = ir_unary(b, S_EXP, x);
    Builder *yes = builder_nested(b), *no = builder_nested(b);
    Value *same = ir_unary(yes, S_EXP, x);
    assert_ptr_equal(same, outer);
    ir_require(no, D(0), "never", SCALAR_SHAPE);
    Value *bad = ir_gather(no, counting(no, SHAPE(D(3))), list(no, SHAPE(D(7))), 0);
    assert_false(bad->constant);
    Value *condition = ir_input(b, INGOT_BOOL, SCALAR_SHAPE);
    Value *y =
        ir_if(b, condition, builder_finish(yes, &same, 1), builder_finish(no, &bad, 1)).items[0];
    assert_ptr_equal(y->node->inputs[1], outer);
    assert_true(dim_same(y->shape.dims[0], y->node->defines.items[0]));
    assert_non_null(strstr(finish(b, y), "never"));
}

TEST(strides_survive_compatible_reshapes) {
    Value *x = floats(b, SHAPE(batch, seq, D(4)));
    Strided columns = {D(8), x->shape, SHAPE(dim_mul(seq, D(12)), D(12), D(1)).dims}, out;
    Value *split = ir_reshape(b, x, SHAPE(dim_mul(batch, seq), D(1), D(2), D(2)));
    assert_true(strided_view(b->arena, split->node, columns, &out));
    assert_dims(out.strides, 4, "[12, 4, 2, 1]");
    assert_true(strided_meets(out, LAYOUT_UNIT_INNER) && !strided_meets(out, LAYOUT_DENSE));
    Value *merged = ir_reshape(b, x, SHAPE(batch, dim_mul(seq, D(4))));
    assert_false(strided_view(b->arena, merged->node, columns, &out));
}

REFUSAL(a_false_requirement_is_refused, "3 is not 4") {
    ir_require(b, D(0), "{} is not {}", SHAPE(D(3), D(4)));
}

REFUSAL(a_bad_constant_index_is_refused, "7") {
    ir_gather(b, counting(b, SHAPE(D(3))), list(b, SHAPE(D(7))), 0);
}

REFUSAL(a_bad_broadcast_is_refused, "[seq, 3] and [2] cannot be broadcast") {
    ir_add(b, floats(b, SHAPE(seq, D(3))), floats(b, SHAPE(D(2))));
}

REFUSAL(a_huge_shape_is_refused, "more than 2^48") {
    floats(b, SHAPE(D(INT64_C(1) << 40), D(0), D(INT64_C(1) << 40)));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equal_nodes_are_shared_and_dead_ones_dropped),
        cmocka_unit_test(small_constants_fold_and_large_ones_wait),
        cmocka_unit_test(costly_constants_are_left_for_the_run),
        cmocka_unit_test(broadcasts_are_never_materialised),
        cmocka_unit_test(shape_arithmetic_folds),
        cmocka_unit_test(only_unknown_sizes_are_read),
        cmocka_unit_test(views_merge),
        cmocka_unit_test(identities_are_exact),
        cmocka_unit_test(a_rounding_to_a_half_type_is_kept),
        cmocka_unit_test(broadcast_sizes_do_not_grow),
        cmocka_unit_test(a_position_table_leaves_the_length_plain),
        cmocka_unit_test(a_product_with_a_matrix_is_flat),
        cmocka_unit_test(a_fully_masked_softmax_is_nan),
        cmocka_unit_test(bodies_capture_and_may_fail_later),
        cmocka_unit_test(strides_survive_compatible_reshapes),
        cmocka_unit_test(a_false_requirement_is_refused),
        cmocka_unit_test(a_bad_constant_index_is_refused),
        cmocka_unit_test(a_bad_broadcast_is_refused),
        cmocka_unit_test(a_huge_shape_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
