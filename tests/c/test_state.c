/* State in the executor. tests/runtime/test_state.py has whole models. */
#include "base/hash.h"
#include "base/memory.h"
#include "plans.h"

/* y = total * x, where the state `total` is the sum of every x so far. */
static Draft *running_sum(void) {
    Draft *d = draft_create();
    SizeIds shape = IDS(number(d, 2));
    PlanOperand x = input(d, "x", INGOT_FLOAT, shape), past = input(d, "past", INGOT_FLOAT, shape);
    PlanOperand y = output(d, "y", INGOT_FLOAT, shape);
    PlanOperand total = output(d, "total", INGOT_FLOAT, shape);
    add_scalar(d, S_ADD, OPERANDS(past, x, total));
    add_scalar(d, S_MUL, OPERANDS(total, x, y));
    PUSH(&d->arena, d->plan.states, (PlanState){past.shape});
    return d;
}

static Status step(ingot_context *context, float y[2]) {
    static const float x[] = {1, 2};
    return ingot_run(context, (ingot_tensor[]){FLOATS(x, 2)}, 1, &(ingot_tensor){y, 8}, 1);
}

static void streams_and_resets_with_no_allocation(void **state) {
    (void)state;
    Draft *d = running_sum();
    ingot_context *context = draft_open(d, 1);
    float y[2];
    expect_ok(step(context, y));
    memory_fail_after(0);
    for (int run = 0; run < 20; run++) {
        if (run % 5 == 0)
            ingot_context_reset_state(context);
        expect_ok(step(context, y));
        assert_int_equal(y[1], 4 * (run % 5 + 1));
    }
    assert_int_equal(memory_fail_after(-1), 0);
    ingot_context_free(context);
    draft_free(d);
}

static void a_failed_allocation_leaves_the_state(void **state) {
    (void)state;
    Draft *d = running_sum();
    int failures = 0;
    for (bool failed = true; failed; failures += failed) {
        ingot_context *context = draft_open(d, 1);
        float y[2];
        memory_fail_after(failures);
        Status status = step(context, y);
        memory_fail_after(-1);
        if ((failed = status != OK))
            expect_error(status, INGOT_ERROR_MEMORY, "out of memory");
        expect_ok(step(context, y));
        assert_int_equal(y[0], failed ? 1 : 2);
        ingot_context_free(context);
    }
    assert_true(failures >= 2);
    draft_free(d);
}

static void refuses_a_state_that_does_not_match_its_ports(void **state) {
    (void)state;
    for (int damage = 0; damage < 4; damage++) {
        Draft *d = running_sum();
        PlanState *kept = d->plan.states.items, proper = *kept;
        kept->initial.count -= damage == 0;
        kept->capacity = kept->axis = damage == 1;
        d->plan.outputs.items[1].dtype = damage == 2 ? INGOT_INT32 : INGOT_FLOAT;
        while (damage == 3 && d->plan.states.count < 3)
            PUSH(&d->arena, d->plan.states, proper);
        expect_error(draft_write(d), INGOT_ERROR_INVALID_MODEL, "a state does not match");
        draft_free(d);
    }
}

static void saves_restores_and_copies_with_no_allocation(void **state) {
    (void)state;
    Draft *d = running_sum();
    ingot_context *context = draft_open(d, 1), *other = draft_open(d, 1);
    float y[2];
    uint8_t saved[100];
    size_t bytes, needed;
    expect_ok(step(other, y));
    expect_ok(step(context, y));
    expect_ok(step(context, y));
    expect_ok(ingot_context_save_state(context, NULL, 0, &needed));
    expect_error(ingot_context_save_state(context, saved, needed - 1, &bytes), INGOT_ERROR_ARGUMENT,
                 "but there is room for");
    memory_fail_after(0);
    expect_ok(ingot_context_save_state(context, saved + 1, sizeof saved - 1, &bytes));
    assert_int_equal(bytes, needed);
    for (int run = 0; run < 3; run++) {
        expect_ok(ingot_context_restore_state(context, saved + 1, bytes));
        expect_ok(step(context, y));
        assert_int_equal(y[0], 3);
        expect_ok(ingot_context_copy_state(other, context));
        expect_ok(step(other, y));
        assert_int_equal(y[0], 4);
    }
    assert_int_equal(memory_fail_after(-1), 0);
    ingot_context_free(context);
    ingot_context_free(other);
    draft_free(d);
}

static void a_copy_that_runs_out_of_memory_leaves_a_reset_state(void **state) {
    (void)state;
    Draft *d = running_sum();
    ingot_context *source = draft_open(d, 1), *context = draft_open(d, 1);
    float y[2];
    expect_ok(step(source, y));
    memory_fail_after(0);
    Status status = ingot_context_copy_state(context, source);
    memory_fail_after(-1);
    expect_error(status, INGOT_ERROR_MEMORY, "out of memory");
    expect_ok(step(context, y));
    assert_int_equal(y[0], 1);
    ingot_context_free(source);
    ingot_context_free(context);
    draft_free(d);
}

/* The words are those of docs/file-format.md. */
static void refuses_a_saved_state_whose_checksum_is_right_and_whose_sizes_are_not(void **state) {
    (void)state;
    enum { HASH = 1, BYTES, MODEL, VERSION_AND_COUNT, REPLACED_AT, SIZE, ELEMENTS, WORDS };
    const struct {
        int word;
        int64_t value;
        const char *message;
    } cases[] = {
        {SIZE, 1, "does not fit"},
        {SIZE, -2, "does not fit"},
        {SIZE, INT64_MAX, "does not fit"},
        {BYTES, ELEMENTS * 8L, "does not fit"},
        {BYTES, SIZE * 8L, "does not fit"},
        {BYTES, WORDS * 8L + 8, "does not fit"},
        {VERSION_AND_COUNT, 1, "does not fit"},
        {VERSION_AND_COUNT, 1 + (2L << 32), "does not fit"},
        {MODEL, 7, "another model"},
        {VERSION_AND_COUNT, 2 + (1L << 32), "upgrade Ingot"},
    };
    Draft *d = running_sum();
    ingot_context *context = draft_open(d, 1);
    float y[2];
    for (int i = 0; i < (int)COUNT(cases); i++) {
        expect_ok(step(context, y));
        assert_int_equal(y[0], i + 1);
        int64_t saved[WORDS + 1] = {0};
        size_t bytes;
        expect_ok(ingot_context_save_state(context, saved, sizeof saved, &bytes));
        assert_int_equal(bytes, WORDS * 8);
        saved[cases[i].word] = cases[i].value;
        bytes = (size_t)saved[BYTES];
        saved[HASH] = (int64_t)hash_bulk(saved + BYTES, bytes - 16);
        bool later = i == (int)COUNT(cases) - 1;
        expect_error(ingot_context_restore_state(context, saved, bytes),
                     later ? INGOT_ERROR_UNSUPPORTED : INGOT_ERROR_ARGUMENT, cases[i].message);
    }
    ingot_context_free(context);
    draft_free(d);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(streams_and_resets_with_no_allocation),
        cmocka_unit_test(a_failed_allocation_leaves_the_state),
        cmocka_unit_test(refuses_a_state_that_does_not_match_its_ports),
        cmocka_unit_test(saves_restores_and_copies_with_no_allocation),
        cmocka_unit_test(a_copy_that_runs_out_of_memory_leaves_a_reset_state),
        cmocka_unit_test(refuses_a_saved_state_whose_checksum_is_right_and_whose_sizes_are_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
