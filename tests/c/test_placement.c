#include "runtime/bind/placement.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

static void assert_apart(const Placed *buffers, int count, int64_t total) {
    for (const Placed *a = buffers; a < buffers + count; a++) {
        assert_true(a->offset >= 0 && a->offset % 64 == 0 && a->offset + a->bytes + 64 <= total);
        for (const Placed *b = buffers; b < a; b++)
            if (a->first_step <= b->last_step && b->first_step <= a->last_step &&
                a->offset + a->bytes + 64 > b->offset && b->offset + b->bytes + 64 > a->offset)
                fail_msg("buffers %td and %td overlap", a - buffers, b - buffers);
    }
}

static void live_buffers_never_overlap(void **state) {
    (void)state;
    unsigned seed = 1;
    for (int round = 0; round < 60; round++) {
        Arena arena = {0};
        int count = 1 + rand_r(&seed) % 600, span = 1 + rand_r(&seed) % 100;
        Placed *buffers = NEW(&arena, Placed, count);
        for (int i = 0; i < count; i++) {
            buffers[i].first_step = (uint32_t)rand_r(&seed) % 100;
            buffers[i].last_step = buffers[i].first_step + (uint32_t)(rand_r(&seed) % span);
        }
        BufferPlacer placer = placer_create(&arena, buffers, count);
        for (int again = 0; again < 2; again++) {
            for (int i = 0; i < count; i++)
                buffers[i].bytes = rand_r(&seed) % (1 << rand_r(&seed) % 20);
            assert_apart(buffers, count, placer_place(&placer));
        }
        arena_release(&arena);
    }
}

static void a_long_chain_takes_two_staggered_buffers(void **state) {
    (void)state;
    enum { STEPS = 50000, BYTES = 1 << 20 };
    Arena arena = {0};
    Placed *buffers = NEW(&arena, Placed, STEPS);
    for (uint32_t i = 0; i < STEPS; i++)
        buffers[i] = (Placed){i, i + 1, BYTES};
    BufferPlacer placer = placer_create(&arena, buffers, STEPS);
    assert_in_range(placer_place(&placer), 2 * BYTES, 2 * BYTES + 10000);
    for (int i = 1; i < STEPS; i++)
        assert_in_range(llabs(buffers[i].offset - buffers[i - 1].offset) % 4096, 512, 4096 - 512);
    buffers[0].bytes = INT64_MAX;
    assert_int_equal(placer_place(&placer), -1);
    arena_release(&arena);
}

static void crowds_that_take_turns_share_memory(void **state) {
    (void)state;
    enum { CROWD = 1000, TURNS = 5 };
    Arena arena = {0};
    Placed *buffers = NEW(&arena, Placed, CROWD * TURNS);
    for (uint32_t i = 0; i < CROWD * TURNS; i++)
        buffers[i] = (Placed){i, (i / CROWD + 1) * CROWD - 1, 64};
    BufferPlacer placer = placer_create(&arena, buffers, CROWD * TURNS);
    assert_in_range(placer_place(&placer), CROWD * 128, CROWD * 140);
    arena_release(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(live_buffers_never_overlap),
        cmocka_unit_test(a_long_chain_takes_two_staggered_buffers),
        cmocka_unit_test(crowds_that_take_turns_share_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
