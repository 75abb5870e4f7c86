/* What custom kernels find in their argument blocks, whole and in slices. */
#include "plans.h"
#include "runtime/bind/custom_node.h"

static uint64_t seen[64];
static size_t seen_bytes;
static int tilings, updates;
static bool refuse_update;

static int32_t spy(const void *args, ingot_work *work) {
    (void)work;
    memcpy(seen, args, seen_bytes);
    return INGOT_KERNEL_OK;
}

static int32_t tile(ingot_node *node) {
    tilings++;
    node->tiling->tiling_key = node->inputs[0].shape[0];
    *(int64_t *)node->tiling->tiling_data = 100 + node->inputs[0].shape[0];
    return INGOT_KERNEL_OK;
}

static int32_t unused(ingot_node *node) {
    return node->refuse(node, "only the compiler calls this");
}

static int32_t update(ingot_node *node) {
    updates++;
    if (refuse_update)
        return node->refuse(node, "not now");
    ((void **)node->args)[1] = node->inputs[0].data;
    return INGOT_KERNEL_OK;
}

static const ingot_operator spy_op = {sizeof spy_op,
                                      "Spy",
                                      INGOT_PORTS({"x", INGOT_DYNAMIC}, {"mask", INGOT_OPTIONAL}),
                                      INGOT_PORTS({"y"}),
                                      .annotate = unused,
                                      .tile = tile,
                                      .kernels = (ingot_kernel *const[]){spy, NULL}};

/* Spy([x [n, 3], a scalar]) -> y [n, 3], with one workspace. */
static Draft *spy_model(const char *format, size_t bytes, ArgsRefresh refresh) {
    static ArgPort inputs[] = {{INGOT_DYNAMIC, 2}, {INGOT_OPTIONAL, 0}},
                   outputs[] = {{INGOT_REQUIRED, 1}};
    Draft *d = draft_create();
    SizeIds shape = IDS(variable(d, "n"), number(d, 3));
    PlanOperand x = input(d, "x", INGOT_FLOAT, shape),
                scalar = input(d, "s", INGOT_FLOAT, (SizeIds){0});
    PlanStep *step =
        add_step(d, STEP_CUSTOM, 1, OPERANDS(x, scalar, output(d, "y", INGOT_FLOAT, shape)));
    PUSH(&d->arena, step->outputs, local(d, INGOT_UINT8, IDS(number(d, 10)), 0, 0));
    step->args_format = format;
    step->custom = (PlanCustom){"Spy", {inputs, 2, 2}, {outputs, 1, 1}, .refresh = refresh};
    seen_bytes = bytes;
    tilings = updates = 0;
    return d;
}

static float data[4][64];
#define AT(pointer) ((uint64_t)(uintptr_t)(pointer))
#define POINTER(Type, word) ((const Type *)(uintptr_t)(word))

static Status run(ingot_context *context, int64_t n, int shift) {
    ingot_tensor inputs[] = {FLOATS(data[0] + shift, n, 3),
                             tensor(INGOT_FLOAT, data[1] + shift, 0, NULL)};
    return ingot_run(context, inputs, 2, &(ingot_tensor){data[2] + shift, 200}, 1);
}

static ingot_context *open_with(Draft *d, const ingot_operator *op) {
    expect_ok(ingot_operator_register(op));
    ingot_context *context = draft_open(d, 1);
    ingot_operator_unregister(op->type);
    draft_free(d);
    return context;
}

static void tensors_and_literals_are_filled(void **state) {
    (void)state;
    const char *format =
        "{i0*}{i1}{i0}{i_desc0}{o_desc0*}{i_instance1}{o_instance*}{#.32b7}{.32b}{}{#9}{ws*}";
    ingot_context *context = open_with(spy_model(format, 41 * 8, REFRESH_ANNOTATED), &spy_op);
    for (int turn = 0; turn < 4; turn++) {
        uint64_t n = 2 + (uint64_t)turn / 2, x = AT(data[0] + turn), s = AT(data[1] + turn),
                 y = AT(data[2] + turn);
        expect_ok(run(context, (int64_t)n, turn));
        const uint64_t slots[] = {x, s, 0, seen[3], seen[3] + 16, s, y, 7, 0, 9};
        const uint64_t rest[] = {x, s,  48,          0x100000002, n, 3, 0x100000001, 1, x,
                                 s, 32, 0x100000002, n,           3, y};
        assert_memory_equal(seen, slots, sizeof slots);
        assert_true(seen[10] && seen[10] % 64 == 0);
        assert_memory_equal(seen + 11, (uint64_t[15]){0}, 15 * 8);
        assert_memory_equal(seen + 26, rest, sizeof rest);
        assert_memory_equal(POINTER(void, seen[3]), rest, sizeof rest);
    }
    ingot_context_free(context);
}

static void tiling_follows_shapes_alone(void **state) {
    (void)state;
    const char *format =
        "{tiling_context}{*op_type}{tiling_context.tiling_key}{tiling_context.block_dim}"
        "{tiling_context.tiling_data}{t}{t_ffts.tail}{t_ffts.non_tail}";
    ingot_context *context = open_with(spy_model(format, 8 * 8, REFRESH_ANNOTATED), &spy_op);
    for (int turn = 0; turn < 4; turn++) {
        int64_t n = 2 + turn / 2;
        expect_ok(run(context, n, turn));
        assert_int_equal(tilings, 1 + turn / 2);
        assert_int_equal(POINTER(ingot_tiling, seen[0])->outputs[0].shape[0], n);
        assert_string_equal(POINTER(char, seen[1]), "Spy");
        assert_int_equal(*POINTER(int64_t, seen[2]), n);
        assert_int_equal(*POINTER(int64_t, seen[3]), 1);
        for (int i = 4; i < 8; i++)
            assert_int_equal(*POINTER(int64_t, seen[i]), 100 + n);
    }
    ingot_context_free(context);
}

static void registered_addresses_are_filled(void **state) {
    (void)state;
    const char *entries[] = {"hi.hcom0",  "hi.hcom1",         "hi.tilefwk0",  "hi.hcclsk0",
                             "ffts_addr", "event_addr200000", "overflow_addr"};
    const char *format = "{hi.hcom0*}{hi.hcom1*}{hi.tilefwk0*}{hi.hcclsk0*}{ffts_addr}{event_"
                         "addr200000*}{overflow_addr}";
    ingot_context *context = open_with(spy_model(format, 7 * 8, REFRESH_ANNOTATED), &spy_op);
    for (size_t i = 0; i < COUNT(entries); i++) {
        expect_error(run(context, 2, 0), INGOT_ERROR_ARGUMENT, entries[i]);
        expect_ok(ingot_context_set_address(context, entries[i], data[3] + i));
    }
    expect_ok(run(context, 2, 0));
    for (size_t i = 0; i < COUNT(entries); i++)
        assert_int_equal(seen[i], AT(data[3] + i));
    expect_ok(ingot_context_set_address(context, "ffts_addr", data));
    expect_ok(run(context, 2, 0));
    assert_int_equal(seen[4], AT(data));
    expect_error(ingot_context_set_address(context, "i0", data), INGOT_ERROR_ARGUMENT, "only hi.*");
    expect_error(ingot_context_set_address(context, "hi", data), INGOT_ERROR_ARGUMENT, "syntax");
    ingot_context_free(context);
}

static void an_updater_takes_over_from_the_engine(void **state) {
    (void)state;
    ingot_operator op = spy_op;
    op.update_args = update;
    ingot_context *context = open_with(spy_model("{o0}{}", 16, REFRESH_CALLBACK), &op);
    expect_ok(run(context, 2, 0));
    expect_ok(run(context, 2, 0));
    assert_int_equal(updates, 1);
    expect_ok(run(context, 2, 1));
    assert_memory_equal(seen, ((uint64_t[]){AT(data[2]), AT(data[0] + 1)}), 16);
    refuse_update = true;
    expect_error(run(context, 2, 2), INGOT_ERROR_RUN, "Test node 'it': not now");
    assert_int_equal(seen[1], AT(data[0] + 1));
    refuse_update = false;
    expect_ok(run(context, 2, 2));
    assert_int_equal(seen[1], AT(data[0] + 2));
    ingot_context_free(context);

    ingot_model *model;
    Draft *d = spy_model("", 0, REFRESH_ANNOTATED);
    expect_ok(draft_write(d));
    expect_error(ingot_model_load(d->path, NULL, &model), INGOT_ERROR_UNSUPPORTED,
                 "'Spy' is unknown");
    expect_ok(ingot_operator_register(&op));
    expect_error(ingot_model_load(d->path, NULL, &model), INGOT_ERROR_INVALID_MODEL,
                 "other ports or capabilities");
    ingot_operator_unregister("Spy");
    op.capabilities = INGOT_CAN_ANNOTATE;
    ingot_context_free(open_with(d, &op));
}

/* y = -(bias + x), where only the second input is cut, and the sum is windowed. */
static Draft *sliced_model(int64_t slice_rows) {
    Draft *d = draft_create();
    SizeIds shape = IDS(variable(d, "n"), number(d, 8));
    PlanOperand bias = constant(d, INGOT_FLOAT, shape, (float[8]){[7] = 1000}, 32),
                x = input(d, "x", INGOT_FLOAT, shape);
    PlanOperand sum = local(d, INGOT_FLOAT, shape, 0, 0), y = output(d, "y", INGOT_FLOAT, shape);
    last_stage(d)->claims.items[0].bytes = bias.strides.items[0] = 0;
    bias.cut = x.cut = y.cut = OPERAND_CUT;
    sum.cut = OPERAND_WINDOWED;
    add_scalar(d, S_ADD, OPERANDS(bias, x, sum));
    add_scalar(d, S_NEG, OPERANDS(sum, y));
    PlanStep sliced = {STEP_SLICED, .args_format = "",
                       .members = {last_stage(d)->steps.items, 2, 2}, .rows = shape.items[0],
                       .slice_rows = number(d, slice_rows)};
    last_stage(d)->steps.items = COPY(&d->arena, PlanStep, &sliced, 1);
    last_stage(d)->steps.count = 1;
    return d;
}

static void slices_cover_all_rows_through_a_small_window(void **state) {
    (void)state;
    enum { ROWS = 70001 };
    Draft *d = sliced_model(4);
    float *x = NEW(&d->arena, float, ROWS * 8);
    for (int i = 0; i < ROWS * 8; i++)
        x[i] = (float)i;
    for (int threads = 1; threads <= 3; threads += 2) {
        ingot_context *context = draft_open(d, threads);
        const int64_t counts[] = {10, 0, 3, 4, ROWS, 5};
        for (size_t k = 0; k < COUNT(counts); k++) {
            ingot_tensor in = FLOATS(x, counts[k], 8), y = {0};
            size_t workspace;
            expect_ok(ingot_workspace_size(context, &in, 1, &workspace));
            assert_true(workspace < 1024);
            expect_ok(ingot_run(context, &in, 1, &y, 1));
            for (int i = 0; i < counts[k] * 8; i++)
                assert_true(((float *)y.data)[i] == -(float)(i + (i % 8 == 7) * 1000));
        }
        ingot_context_free(context);
    }
    for (int slice_rows = -1; slice_rows <= 1; slice_rows++) {
        Draft *bad = sliced_model(slice_rows);
        ingot_context *context = draft_open(bad, 1);
        ingot_tensor in = FLOATS(x, ROWS, 8);
        expect_error(ingot_run(context, &in, 1, &(ingot_tensor){0}, 1), INGOT_ERROR_INVALID_MODEL,
                     "from 1 to 65535 slices");
        ingot_context_free(context);
        draft_free(bad);
    }
    last_stage(d)->steps.items->members.items->inputs.items->cut_axis = 2;
    expect_error(draft_write(d), INGOT_ERROR_INVALID_MODEL, "axis that it does not have");
    draft_free(d);
}

static void argument_checks_name_the_tensor(void **state) {
    (void)state;
    Draft *d = spy_model("", 0, REFRESH_ANNOTATED);
    const CustomNode *shared =
        custom_node_create(&d->arena, &(Instance){&spy_op}, &last_stage(d)->steps.items->custom, 0);
    NodeRecord *record = arena_alloc(&d->arena, node_record_bytes(shared), 1);
    node_record_init(record, shared, NULL);
    ingot_node *node = &record->node;
    record->tensors[0] = record->tensors[3] = FLOATS(data, 2);
    record->tensors[1] = FLOATS(NULL, 2, 0);
    assert_true(ingot_is_empty(&record->tensors[1]) &&
                !ingot_is_empty(&(ingot_tensor){data, 0, DIMS(0), 1}));
#define EXPECT(check, code, text)                                                                  \
    assert_int_equal(check, code);                                                                 \
    assert_string_equal(record->message, text)
    EXPECT(ingot_check_arguments(node, 2, 1, NULL), 0, "");
    EXPECT(ingot_check_arguments(node, INGOT_ANY_INPUTS, INGOT_ANY_OUTPUTS, NULL), 0, "");
    EXPECT(ingot_check_arguments(node, 3, 1, NULL), 2, "Spy lacks its tensor 'mask'");
    EXPECT(ingot_check_arguments(node, 4, 1, NULL), 1, "Spy takes at least 4 inputs, not 3");
    EXPECT(ingot_check_arguments(node, 1, 2, NULL), 1, "Spy gives 2 outputs, not 1");
    EXPECT(ingot_check_arguments(node, 1, 1, (const char *[]){"k", NULL}), 1,
           "Spy needs the attribute 'k'");
    record->tensors[3].data = NULL;
    EXPECT(ingot_check_arguments(node, 1, 1, NULL), 1, "Spy has no data for 'y'");
    record->tensors[0].shape = NULL;
    EXPECT(ingot_check_arguments(node, 1, 1, NULL), 1, "Spy has no shape for 'x'");
    EXPECT(ingot_check_binary(node), 1, "Spy takes 2 inputs and gives 1 output, not 3 and 1");
    node->input_count = 2;
    assert_int_equal(ingot_check_binary(node), 0);
    record->tensors[1].dtype = INGOT_INT32;
    EXPECT(ingot_check_binary(node), 1, "Spy needs 'x' and 'x' to have one type");
    draft_free(d);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tensors_and_literals_are_filled),
        cmocka_unit_test(tiling_follows_shapes_alone),
        cmocka_unit_test(registered_addresses_are_filled),
        cmocka_unit_test(an_updater_takes_over_from_the_engine),
        cmocka_unit_test(slices_cover_all_rows_through_a_small_window),
        cmocka_unit_test(argument_checks_name_the_tensor),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
