/* Binding and running, on one thread. */
#include "base/memory.h"
#include "libraries/generated.h"
#include "plans.h"
#include "process.h"
#include "real_time.h"
#include "runtime/observe.h"

#include <fenv.h>
#include <signal.h>
#include <sys/time.h>

/* y = (a + b) * a, on [rows, 2]. */
static Draft *arithmetic(void) {
    Draft *d = draft_create();
    SizeIds shape = IDS(variable(d, "rows"), number(d, 2));
    PlanOperand a = input(d, "a", INGOT_FLOAT, shape), b = input(d, "b", INGOT_FLOAT, shape);
    PlanOperand sum = local(d, INGOT_FLOAT, shape, 0, 1);
    add_scalar(d, S_ADD, OPERANDS(a, b, sum));
    add_scalar(d, S_MUL, OPERANDS(sum, a, output(d, "y", INGOT_FLOAT, shape)));
    return d;
}

static const float ramp[] = {1, 2, 3, 4, 5, 6}, tens[] = {10, 10, 10, 10, 10, 10};
static const float ramp_result[] = {11, 24, 39, 56, 75, 96};

static Status run_rows(ingot_context *context, int64_t rows, ingot_tensor *y) {
    return ingot_run(context, (ingot_tensor[]){FLOATS(ramp, rows, 2), FLOATS(tens, rows, 2)}, 2, y,
                     1);
}

static void follows_shapes_and_addresses(void **state) {
    (void)state;
    Draft *d = arithmetic();
    ingot_context *context = draft_open(d, 1);
    ingot_tensor kept = {0};
    for (int turn = 0; turn < 12; turn++) {
        int64_t rows = (turn / 2 + 1) % 4;
        float own[2][6] = {0};
        ingot_tensor y = {own[turn % 2], sizeof own[0]};
        expect_ok(run_rows(context, rows, &y));
        assert_ptr_equal(y.data, own[turn % 2]);
        assert_memory_equal(y.data, ramp_result, (size_t)rows * 8);
        assert_memory_equal(y.shape, DIMS(rows, 2), 16);
        for (int again = 0; again < 2; again++) {
            float other[6] = {0};
            y = (ingot_tensor){other, sizeof other};
            expect_ok(run_rows(context, (rows + again) % 4, &y));
            assert_memory_equal(other, ramp_result, (size_t)y.shape[0] * 8);
            assert_int_equal(y.shape[0], (rows + again) % 4);
        }
        expect_ok(run_rows(context, rows, &kept));
        assert_int_equal(kept.bytes, rows * 8);
        assert_memory_equal(kept.data, ramp_result, kept.bytes);
    }
    ingot_context_free(context);
    draft_free(d);
}

static void copes_with_overlap_and_misalignment(void **state) {
    (void)state;
    Draft *d = arithmetic();
    ingot_context *context = draft_open(d, 1);
    ingot_tensor y = {0};
    expect_ok(run_rows(context, 1, &y));
    expect_ok(
        ingot_run(context, (ingot_tensor[]){FLOATS(y.data, 1, 2), FLOATS(tens, 1, 2)}, 2, &y, 1));
    assert_memory_equal(y.data, ((float[]){21 * 11, 34 * 24}), 8);

    _Alignas(8) uint8_t odd[64];
    memcpy(odd + 1, ramp, sizeof ramp);
    y = (ingot_tensor){odd + 33, sizeof ramp};
    expect_ok(
        ingot_run(context, (ingot_tensor[]){FLOATS(odd + 1, 3, 2), FLOATS(tens, 3, 2)}, 2, &y, 1));
    assert_memory_equal(odd + 33, ramp_result, sizeof ramp);
    ingot_context_free(context);
    draft_free(d);
}

static void explains_bad_inputs_and_stays_usable(void **state) {
    (void)state;
    Draft *d = arithmetic();
    SizeId rows = d->plan.inputs.items[0].shape.items[0];
    SizeIds values = IDS(rows, number(d, 3));
    PUSH(&d->arena, last_stage(d)->checks,
         (PlanCheck){apply(d, SIZE_LESS, rows, number(d, 4)), "Node 'n': {} rows exceed {}",
                     values});
    ingot_context *context = draft_open(d, 1);
    ingot_tensor good = FLOATS(ramp, 3, 2), small = good, none = good;
    small.bytes = 23;
    none.data = NULL;
    const struct {
        ingot_tensor a, b;
        const char *message;
    } cases[] = {
        {good, tensor(INGOT_INT32, ramp, 2, DIMS(3, 2)),
         "'b' has type int32, but the model takes float32"},
        {FLOATS(ramp, 6), good, "'a' has shape [6] of rank 1"},
        {FLOATS(ramp, 2, 3), good, "'a' has shape [2, 3], but the model takes [?, 2]"},
        {FLOATS(ramp, -1, 2), good, "'a' has shape [-1, 2]"},
        {good, FLOATS(ramp, 2, 2), "'b' has size 2 along axis 0, and input 'a' has 3"},
        {FLOATS(ramp, INT64_MAX, 2), FLOATS(ramp, INT64_MAX, 2), "overflows"},
        {small, good, "takes 24 bytes, but its tensor has 23"},
        {good, none, "takes 24 bytes, but its tensor has 0"},
        {FLOATS(ramp, 5, 2), FLOATS(ramp, 5, 2), "Node 'n': 5 rows exceed 3"},
    };
    ingot_tensor y = {(float[6]){0}, 24};
    for (size_t i = 0; i < COUNT(cases); i++) {
        for (int again = 0; again < 2; again++)
            expect_error(ingot_run(context, (ingot_tensor[]){cases[i].a, cases[i].b}, 2, &y, 1),
                         INGOT_ERROR_INPUT, cases[i].message);
        expect_ok(run_rows(context, 3, &y));
        assert_memory_equal(y.data, ramp_result, sizeof ramp);
    }
    expect_error(ingot_run(context, &good, 1, &y, 1), INGOT_ERROR_INPUT,
                 "has 2 inputs, but the call has 1");
    expect_error(run_rows(context, 3, &(ingot_tensor){(float[5]){0}, 20}), INGOT_ERROR_INPUT,
                 "output 'y' of shape [3, 2] takes 24 bytes");
    ingot_context_free(context);
    draft_free(d);
}

static void refuses_operands_outside_their_buffers(void **state) {
    (void)state;
    for (int victim = 0; victim < 4; victim++) {
        Draft *d = arithmetic();
        PlanStep *steps = last_stage(d)->steps.items;
        PlanOperand *operands[] = {&steps[0].inputs.items[0], &steps[0].outputs.items[0],
                                   &steps[1].outputs.items[0], &steps[1].inputs.items[0]};
        operands[victim]->offset = number(d, victim == 3 ? -1 : 1);
        ingot_context *context = draft_open(d, 1);
        expect_error(run_rows(context, 3, &(ingot_tensor){0}), INGOT_ERROR_INVALID_MODEL,
                     "its buffer");
        ingot_context_free(context);
        draft_free(d);
    }
}

static void uses_the_callers_workspace(void **state) {
    (void)state;
    Draft *d = arithmetic();
    ingot_context *context = draft_open(d, 1);
    ingot_tensor inputs[] = {FLOATS(NULL, 3, 2), FLOATS(NULL, 3, 2)}, y;
    expect_ok(ingot_prepare(context, inputs, 2, &y, 1));
    assert_int_equal(y.bytes, 24);
    assert_memory_equal(y.shape, DIMS(3, 2), 16);
    size_t bytes;
    expect_ok(ingot_workspace_size(context, inputs, 2, &bytes));
    uint8_t *memory = calloc(1, bytes + 1);
    ingot_context_set_workspace(context, memory + 1, bytes);
    expect_ok(run_rows(context, 3, &y));
    assert_non_null(memmem(memory, bytes, (float[]){11, 12, 13, 14, 15, 16}, 24));
    ingot_context_set_workspace(context, memory, 8);
    expect_error(run_rows(context, 3, &y), INGOT_ERROR_MEMORY, "more than was supplied");
    ingot_context_set_workspace(context, NULL, 0);
    free(memory);
    expect_ok(run_rows(context, 3, &y));
    assert_memory_equal(y.data, ramp_result, sizeof ramp);
    ingot_context_free(context);
    draft_free(d);
}

static void makes_no_allocation_lock_or_system_call(void **state) {
    (void)state;
    Draft *d = arithmetic();
    ingot_context *context = draft_open(d, 1);
    Lapse lapse =
        lapse_of_runs(context, (ingot_tensor[]){FLOATS(ramp, 3, 2), FLOATS(tens, 3, 2)}, 2);
    ingot_context_free(context);
    draft_free(d);
    expect_lapse(lapse, NO_LAPSE);
}

/* Reads n, and stacks x + i for each i below it. A negative n never ends. */
static Draft *loop(void) {
    Draft *d = draft_create();
    SizeId n = variable(d, "n"), i = variable(d, "i"), one = number(d, 1);
    PlanOperand count = input(d, "n", INGOT_INT64, (SizeIds){0});
    PlanOperand x = input(d, "x", INGOT_INT64, IDS(one));
    PUSH(&d->arena, last_stage(d)->reads, (PlanRead){n, count.buffer});
    last_stage(d)->condition = n;
    last_stage(d)->next = 1;

    PlanStage *body = add_stage(d);
    SizeId next = apply(d, SIZE_ADD, i, one), row = apply(d, SIZE_SMALLER, i, number(d, 9999));
    PlanOperand stack = output(d, "stack", INGOT_INT64, IDS(apply(d, SIZE_ADD, row, one)));
    d->plan.outputs.items[0].shape.items[0] = i;
    stack.shape = x.shape;
    stack.offset = row;
    PlanOperand index = local(d, INGOT_INT64, x.shape, 0, 1);
    PlanStep *sizes = add_step(d, STEP_BUILTIN, K_SIZES, OPERANDS(index));
    PUSH(&d->arena, sizes->params, i);
    add_scalar(d, S_ADD, OPERANDS(x, index, stack));
    PUSH(&d->arena, body->assignments, (PlanAssignment){i, next});
    body->condition = apply(d, SIZE_EQUAL, i, n);
    body->otherwise = 1;
    return d;
}

static Status run_loop(ingot_context *context, int64_t n, ingot_tensor *stack) {
    return ingot_run(context,
                     (ingot_tensor[]){tensor(INGOT_INT64, &n, 0, NULL),
                                      tensor(INGOT_INT64, DIMS(100), 1, DIMS(1))},
                     2, stack, 1);
}

static void loops_and_grows_its_result(void **state) {
    (void)state;
    Draft *d = loop();
    ingot_context *context = draft_open(d, 1);
    const int64_t counts[] = {3, 0, 1000, 1, 1};
    for (size_t k = 0; k < COUNT(counts); k++) {
        ingot_tensor stack = {0};
        expect_ok(run_loop(context, counts[k], &stack));
        assert_int_equal(stack.shape[0], counts[k]);
        for (int64_t i = 0; i < counts[k]; i++)
            assert_int_equal(((int64_t *)stack.data)[i], 100 + i);
    }
    int64_t room[4] = {0};
    expect_ok(run_loop(context, 3, &(ingot_tensor){room, 24}));
    expect_error(run_loop(context, 4, &(ingot_tensor){room, 24}), INGOT_ERROR_INPUT,
                 "takes 32 bytes");
    assert_memory_equal(room, DIMS(100, 101, 102, 0), sizeof room);
    ingot_context_free(context);
    draft_free(d);
}

static ingot_context *interrupted;

static void on_alarm(int signal_number) {
    (void)signal_number;
    ingot_cancel(interrupted);
}

static void cancels_an_endless_loop(void **state) {
    (void)state;
    Draft *d = loop();
    interrupted = draft_open(d, 1);
    /* The result outgrows what the first run lends, so the failure must not leave that address. */
    ingot_tensor stack = {0};
    expect_ok(run_loop(interrupted, 2, &stack));
    signal(SIGALRM, on_alarm);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 5000}, {0, 5000}}, NULL);
    expect_error(run_loop(interrupted, -1, &stack), INGOT_ERROR_CANCELLED, "cancelled");
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    ingot_cancel(interrupted);
    expect_ok(run_loop(interrupted, 100, &stack));
    assert_int_equal(((int64_t *)stack.data)[99], 199);
    ingot_context_free(interrupted);
    draft_free(d);
}

static void numbers_strings_without_growing(void **state) {
    (void)state;
    Draft *d = draft_create();
    PUSH(&d->arena, d->plan.strings, (Bytes){0});
    PUSH(&d->arena, d->plan.strings, (Bytes){(const uint8_t *)"known", 5});
    SizeIds shape = IDS(number(d, 4));
    PlanOperand x = input(d, "x", INGOT_STRING, shape);
    add_step(d, STEP_BUILTIN, K_COPY, OPERANDS(x, output(d, "y", INGOT_STRING, shape)));
    x.dtype = INGOT_INT64;
    add_step(d, STEP_BUILTIN, K_COPY, OPERANDS(x, output(d, "numbers", INGOT_INT64, shape)));
    ingot_context *context = draft_open(d, 1);
    size_t settled = 0;
    for (int i = 0; i < 3000; i++) {
        char text[16];
        int length = sprintf(text, "text %d", i);
        ingot_string strings[] = {{text, length}, {"known!", 5}, {NULL, 0}, {text, length}};
        ingot_tensor in = tensor(INGOT_STRING, strings, 1, DIMS(4)), out[2] = {0};
        expect_ok(ingot_run(context, &in, 1, out, 2));
        assert_memory_equal(out[1].data, DIMS(2, 1, 0, 2), 32);
        const ingot_string *back = out[0].data;
        assert_int_equal(back[3].length, length);
        assert_memory_equal(back[3].text, text, (size_t)length);
        assert_memory_equal(back[1].text, "known", 5);
        settled = i == 10 ? heap_in_use() : settled;
    }
    assert_true(heap_in_use() <= settled + 4096);
    ingot_context_free(context);
    draft_free(d);
}

static void checks_fixed_inputs_and_cleans_bools(void **state) {
    (void)state;
    Draft *d = draft_create();
    SizeIds shape = IDS(number(d, 2));
    PlanOperand flags = input(d, "flags", INGOT_BOOL, shape);
    d->plan.inputs.items[0].fixed = constant(d, INGOT_BOOL, shape, "\1\0", 2).buffer;
    PUSH(&d->arena, d->plan.outputs, port_of("same", flags));
    ingot_context *context = draft_open(d, 1);
    const ingot_tensor accepted[] = {
        {0}, tensor(INGOT_BOOL, "\1\0", 1, DIMS(2)), tensor(INGOT_BOOL, "\7\0", 1, DIMS(2))};
    ingot_tensor y = {0}, other = tensor(INGOT_BOOL, "\1\1", 1, DIMS(2));
    for (size_t i = 0; i < COUNT(accepted); i++) {
        expect_ok(ingot_run(context, &accepted[i], 1, &y, 1));
        assert_memory_equal(y.data, "\1\0", 2);
    }
    expect_error(ingot_run(context, &other, 1, &y, 1), INGOT_ERROR_INPUT, "fixed to another value");
    ingot_context_free(context);
    draft_free(d);
}

static void keep_timing(void *user, const StepTiming *timing) {
    *(StepTiming *)user = *timing;
}

static void runs_and_times_a_super_kernel(void **state) {
    (void)state;
    Draft *d = draft_create();
    d->library = build_library(&d->arena, "tests/c/libraries/generated.c", NULL);
    SizeId n = variable(d, "n");
    PlanOperand chain[] = {input(d, "x", INGOT_FLOAT, IDS(n)), local(d, INGOT_FLOAT, IDS(n), 0, 0),
                           output(d, "y", INGOT_FLOAT, IDS(n))};
    PlanStep super = {STEP_GENERATED, G_ADD_TWICE, .items = number(d, 1),
                      .scratch_bytes = number(d, 4), .flops = n};
    for (int i = 0; i < 2; i++) {
        PlanStep member = make_step(d, STEP_GENERATED, G_ADD, chain + i, 2);
        PUSH(&d->arena, member.params, i ? n : number(d, 100));
        PUSH(&d->arena, member.params, n);
        PUSH(&d->arena, super.members, member);
    }
    super.args_format = super_kernel_format(&d->arena, &super);
    PUSH(&d->arena, last_stage(d)->steps, super);
    ingot_context *context = draft_open(d, 1);
    StepTiming timing = {0};
    context_observe(context, keep_timing, &timing);
    for (int64_t length = 1; length <= 6; length++) {
        ingot_tensor x = FLOATS(ramp, length), y = {0};
        expect_ok(ingot_run(context, &x, 1, &y, 1));
        assert_true(((float *)y.data)[length - 1] == (float)(100 + 2 * length));
        assert_int_equal(timing.flops, length);
        assert_true(timing.start_ns > 0 && timing.end_ns >= timing.start_ns);
    }
    ingot_context_free(context);
    draft_free(d);
}

static void survives_every_failed_allocation(void **state) {
    (void)state;
    Draft *d = loop();
    expect_ok(draft_write(d));
    int64_t failures = 0;
    for (;; failures++) {
        ingot_model *model = NULL;
        ingot_context *context = NULL;
        memory_fail_after(failures);
        Status status = ingot_model_load(d->path, NULL, &model);
        status = status ? status : ingot_context_create(model, NULL, &context);
        status = status ? status : run_loop(context, 20, &(ingot_tensor){0});
        bool failed = memory_fail_after(-1) < 0;
        if (status)
            expect_error(status, INGOT_ERROR_MEMORY, "out of memory");
        if (context)
            expect_ok(run_loop(context, 20, &(ingot_tensor){0}));
        ingot_context_free(context);
        ingot_model_free(model);
        if (!failed)
            break;
    }
    assert_true(failures > 5);
    draft_free(d);
}

static void leaves_the_float_state_as_it_was(void **state) {
    (void)state;
#ifndef __x86_64__
    skip();
#endif
    Draft *d = arithmetic();
    ingot_context *context = draft_open(d, 1);
    ingot_tensor huge = FLOATS(((float[]){3e38F, 3e38F}), 1, 2), y = {0};
    feclearexcept(FE_ALL_EXCEPT);
    feenableexcept(FE_OVERFLOW);
    expect_ok(ingot_run(context, (ingot_tensor[]){huge, huge}, 2, &y, 1));
    assert_int_equal(fetestexcept(FE_ALL_EXCEPT), 0);
    assert_int_equal(fedisableexcept(FE_OVERFLOW), FE_OVERFLOW);
    assert_true(__builtin_isinf(*(float *)y.data));
    ingot_context_free(context);
    draft_free(d);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(follows_shapes_and_addresses),
        cmocka_unit_test(copes_with_overlap_and_misalignment),
        cmocka_unit_test(explains_bad_inputs_and_stays_usable),
        cmocka_unit_test(refuses_operands_outside_their_buffers),
        cmocka_unit_test(uses_the_callers_workspace),
        cmocka_unit_test(makes_no_allocation_lock_or_system_call),
        cmocka_unit_test(loops_and_grows_its_result),
        cmocka_unit_test(cancels_an_endless_loop),
        cmocka_unit_test(numbers_strings_without_growing),
        cmocka_unit_test(checks_fixed_inputs_and_cleans_bools),
        cmocka_unit_test(runs_and_times_a_super_kernel),
        cmocka_unit_test(survives_every_failed_allocation),
        cmocka_unit_test(leaves_the_float_state_as_it_was),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
