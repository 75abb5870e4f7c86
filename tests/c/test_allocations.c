/* Fails each allocation in turn. Under AddressSanitizer, a leak on any of those paths fails too. */
#include "base/memory.h"
#include "compiler/cache.h"
#include "compiler/folder.h"
#include "digits.h"
#include "plans.h"
#include "process.h"

#include <errno.h>
#include <sys/stat.h>

static Arena shared;
static const char *folder, *scratch, *model_path;
static Batch batch;

/* Compiles once, and from then on hands over the same library. */
static const char quick_compiler[] =
    "#!/bin/sh\n"
    "test -f \"$0.so\" && exec cp \"$0.so\" library.so\n"
    "cc \"$@\" && if test -f library.so; then cp library.so \"$0.so\"; fi\n";

static void move_in(void *state) {
    (void)state;
    folder = temporary_folder(&shared);
    scratch = arena_printf(&shared, "%s/scratch", folder);
    model_path = arena_printf(&shared, "%s/model.ingot", folder);
    const char *compiler = arena_printf(&shared, "%s/cc", folder);
    write_into(&shared, folder, "cc", quick_compiler);
    chmod(compiler, 0700);
    mkdir(scratch, 0700);
    setenv("CC", compiler, 1);
    setenv("TMPDIR", scratch, 1);
    setenv("INGOT_CACHE_DIR", arena_printf(&shared, "%s/cache", folder), 1);
    draw_images(&batch);
}

static void empty_the_cache(void *arena) {
    Cache cache = cache_open(arena);
    cache_trim(&cache, 0);
}

/* Frees the model. */
static Status run(ingot_model *model) {
    ingot_context *context = NULL;
    Status status = create_context(model, 2, &context);
    status = status ? status : classify(context, &batch, 1);
    status = status ? status : classify(context, &batch, MOST_IMAGES);
    ingot_context_free(context);
    ingot_model_free(model);
    return status;
}

static Status compile_load_and_run(const ingot_compiler *compiler) {
    ingot_model *model;
    TRY(ingot_compile(compiler, digits_path, model_path));
    TRY(ingot_model_load(model_path, NULL, &model));
    return run(model);
}

static Status open_cold_and_warm(const ingot_compiler *compiler) {
    for (int i = 0; i < 2; i++) {
        ingot_model *model;
        TRY(ingot_model_open(compiler, digits_path, NULL, &model));
        TRY(run(model));
    }
    return OK;
}

typedef Status Job(const ingot_compiler *compiler);

static Status with_option(Job *job, const char *option, const char *value) {
    ingot_compiler *compiler;
    TRY(ingot_compiler_create(&compiler));
    Status status = ingot_compiler_set(compiler, option, value);
    status = status ? status : job(compiler);
    ingot_compiler_free(compiler);
    return status;
}

static void fail_each_allocation(Job *job, const char *option, const char *value) {
    expect_ok(with_option(compile_load_and_run, option, value));
    Bytes file = read_file(&shared, model_path);
    const void *scores = arena_copy(&shared, batch.scores, 1, sizeof batch.scores);
    int descriptors = count_entries("/proc/self/fd"), files = count_entries(folder), errors = 0;
    bool failed = true;
    for (int64_t allowed = 0; failed; allowed++) {
        Arena arena = {0};
        expect_ok(arena_try(&arena, empty_the_cache, &arena));
        memset(batch.scores, 0, sizeof batch.scores);
        memory_fail_after(allowed);
        Status status = with_option(job, option, value);
        failed = memory_fail_after(-1) < 0;
        errors += status != OK;
        assert_true(failed || !status);
        if (status)
            expect_error(status, INGOT_ERROR_MEMORY, "out of memory");
        else /* what failed was the cache's, or a wish for more room */
            assert_memory_equal(batch.scores, scores, sizeof batch.scores);

        Bytes now = read_file(&arena, model_path);
        assert_int_equal(now.size, file.size);
        assert_memory_equal(now.data, file.data, file.size);
        arena_release(&arena);
        assert_int_equal(count_entries("/proc/self/fd"), descriptors);
        assert_int_equal(count_entries(folder), files);
        assert_int_equal(count_entries(scratch), 0);
        assert_int_equal(count_mappings(folder) + count_mappings("memfd:ingot"), 0);
        assert_true(waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD);
    }
    assert_true(errors > 10);
}

static void with_generated_code(void **state) {
    (void)state;
    fail_each_allocation(compile_load_and_run, "target", "native");
}

static void with_built_in_kernels(void **state) {
    (void)state;
    fail_each_allocation(compile_load_and_run, "no-codegen", NULL);
}

static void through_the_cache(void **state) {
    (void)state;
    fail_each_allocation(open_cold_and_warm, "target", "native");
}

int main(void) {
    expect_ok(arena_try(&shared, move_in, NULL));
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(with_generated_code),
        cmocka_unit_test(with_built_in_kernels),
        cmocka_unit_test(through_the_cache),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    arena_release(&shared);
    return failed;
}
