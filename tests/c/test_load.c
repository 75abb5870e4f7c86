/* Compiled models under load: many threads, and many runs. */
#include "digits.h"
#include "plans.h"
#include "process.h"

#include <pthread.h>
#include <stdatomic.h>

enum { KINDS = 2, CALLERS = 8, ROUNDS = 12 };

/* With generated code, and with built-in kernels. */
static Arena shared;
static char paths[KINDS][64];
static ingot_model *models[KINDS];

static ingot_error *compile_kind(int kind) {
    ingot_compiler *compiler;
    TRY(ingot_compiler_create(&compiler));
    ingot_error *error =
        ingot_compiler_set(compiler, kind ? "no-codegen" : "require-codegen", NULL);
    error = error ? error : ingot_compile(compiler, digits_path, paths[kind]);
    ingot_compiler_free(compiler);
    return error;
}

static int compile_models(void **state) {
    (void)state;
    for (int kind = 0; kind < KINDS; kind++) {
        temporary_file(&shared, paths[kind]);
        expect_ok(compile_kind(kind));
        expect_ok(ingot_model_load(paths[kind], NULL, &models[kind]));
    }
    return 0;
}

static const int64_t sizes[] = {1, 7, 90, MOST_IMAGES};
static Batch expected[KINDS][COUNT(sizes)];
static atomic_int wrong, callers_done;

static void count_failure(ingot_error *error) {
    if (error)
        fprintf(stderr, "%s\n", ingot_error_message(error));
    wrong += error != NULL;
    ingot_error_free(error);
}

static void check_every_size(ingot_context *context, int kind) {
    Batch *batch = malloc(sizeof *batch);
    draw_images(batch);
    for (size_t i = 0; i < COUNT(sizes); i++) {
        count_failure(classify(context, batch, sizes[i]));
        wrong += memcmp((const void *)batch->scores, (const void *)expected[kind][i].scores,
                        (size_t)sizes[i] * sizeof *batch->scores) != 0;
    }
    free(batch);
}

/* Takes turns between the shared models and a copy of its own, which it frees before using. */
static void *call(void *number) {
    for (int round = *(int *)number; round < *(int *)number + ROUNDS; round++) {
        int kind = round % KINDS;
        ingot_model *own = NULL;
        ingot_context *context = NULL;
        if (round % 3 == 0)
            count_failure(ingot_model_load(paths[kind], NULL, &own));
        count_failure(create_context(own ? own : models[kind], 1 + round / KINDS % 2, &context));
        ingot_model_free(own);
        if (context)
            check_every_size(context, kind);
        ingot_context_free(context);
    }
    callers_done++;
    return NULL;
}

static void eight_threads_share_models_while_others_come_and_go(void **state) {
    (void)state;
    for (int kind = 0; kind < KINDS; kind++) {
        ingot_context *context;
        expect_ok(create_context(models[kind], 1, &context));
        for (size_t i = 0; i < COUNT(sizes); i++) {
            draw_images(&expected[kind][i]);
            expect_ok(classify(context, &expected[kind][i], sizes[i]));
        }
        ingot_context_free(context);
    }
    int descriptors = count_entries("/proc/self/fd"), numbers[CALLERS];
    pthread_t threads[CALLERS];
    for (int i = 0; i < CALLERS; i++) {
        numbers[i] = i;
        assert_int_equal(pthread_create(&threads[i], NULL, call, &numbers[i]), 0);
    }
    while (callers_done < CALLERS) {
        ingot_model *model = NULL;
        count_failure(compile_kind(1)); /* over a file that is in use */
        count_failure(ingot_model_open(NULL, paths[0], NULL, &model));
        ingot_model_free(model);
    }
    for (int i = 0; i < CALLERS; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(wrong, 0);
    assert_int_equal(count_entries("/proc/self/fd"), descriptors);
}

/* Now and then the shape changes, the workers help, or the call is refused. */
static void run_many(ingot_context *context, Batch *batch, int runs) {
    for (int run = 0; run < runs; run++) {
        if (run % 1000 == 500)
            expect_error(classify(context, batch, -1), INGOT_ERROR_INPUT, "shape");
        expect_ok(classify(context, batch, run % 10000 == 1 ? MOST_IMAGES : 1 + (run % 16 == 0)));
    }
}

static void a_million_runs_leave_memory_flat(void **state) {
    (void)state;
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    skip(); /* they have heaps of their own */
#endif
    static Batch batch;
    draw_images(&batch);
    for (int kind = 0; kind < KINDS; kind++) {
        ingot_context *context;
        expect_ok(create_context(models[kind], 2, &context));
        run_many(context, &batch, 20000);
        size_t heap = heap_in_use();
        int mappings = count_mappings("");
        run_many(context, &batch, kind ? 100000 : 1000000);
        assert_in_range(heap_in_use(), 1, heap + 4096); /* malloc keeps a few freed blocks */
        assert_int_equal(count_mappings(""), mappings);
        ingot_context_free(context);
    }
}

static void a_child_runs_and_loads_after_fork(void **state) {
    (void)state;
#ifdef __SANITIZE_THREAD__
    skip();
#endif
    ingot_context *context;
    expect_ok(create_context(models[0], 3, &context));
    check_every_size(context, 0);
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        check_every_size(context, 0);
        ingot_context_free(context);
        call(&(int){0});
        _exit(wrong != 0);
    }
    int status;
    check_every_size(context, 0);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status | wrong, 0);
    ingot_context_free(context);
}

int main(void) {
    setenv("INGOT_CACHE_MB", "0", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(eight_threads_share_models_while_others_come_and_go),
        cmocka_unit_test(a_million_runs_leave_memory_flat),
        cmocka_unit_test(a_child_runs_and_loads_after_fork),
    };
    int failed = cmocka_run_group_tests(tests, compile_models, NULL);
    for (int kind = 0; kind < KINDS; kind++)
        ingot_model_free(models[kind]);
    arena_release(&shared);
    return failed;
}
