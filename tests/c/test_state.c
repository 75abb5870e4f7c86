/* State in the executor. tests/runtime/test_state.py has whole models. */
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

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(streams_and_resets_with_no_allocation),
        cmocka_unit_test(a_failed_allocation_leaves_the_state),
        cmocka_unit_test(refuses_a_state_that_does_not_match_its_ports),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
