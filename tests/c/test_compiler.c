#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail

#include "compiler/options.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char model_path[] = "examples/digits/digits.onnx";

static void assert_digest(const char *piece, int repeats, const char *expected) {
    Sha256 hash = {0};
    for (int i = 0; i < repeats; i++)
        sha256_add(&hash, piece, strlen(piece));
    Digest digest = sha256_finish(hash);
    char text[2 * sizeof digest + 1];
    for (size_t i = 0; i < sizeof digest; i++)
        snprintf(text + 2 * i, 3, "%02x", digest.bytes[i]);
    assert_string_equal(text, expected);
}

/* The expected values are those of Python's hashlib. */
static void sha256_is_right_around_block_edges(void **state) {
    (void)state;
    assert_digest("", 1, "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
    assert_digest("a", 55, "9f4390f8d30c2dd92ec9f095b65e2b9ae9b0a925a5258e241c9f1e910f734318");
    assert_digest("a", 56, "b35439a4ac6f0948b6d6f9e3c6af0f5f590ce20f1bde7090ef7970686ec6738a");
    assert_digest("a", 64, "ffe054fe7ae0cb6dc65c3af9b61d5209f439851db43d0ba5997337df154668eb");
    assert_digest("abcdefg", 1000,
                  "c01db5aebeeaaa392bfc8e9b85aef33fb483a2b196cd6916ffa6749651404880");
    assert_digest("0123456789012345678901234567890123456789012345678901234567890123456789", 9,
                  "6d17f808edb2b354f426357b4b56e4a2ce97e1a19ecd342213fc2846b1722b1f");
}

static void a_refused_option_changes_nothing(void **state) {
    (void)state;
    ingot_compiler *compiler;
    assert_null(ingot_compiler_create(&compiler));
    assert_null(ingot_compiler_set(compiler, "dim", "batch=2"));
    Digest before = sha256_finish(compiler->options.fingerprint);
    ingot_tensor short_of_bytes = {(float[1]){0}, sizeof(float), (int64_t[]){2}, 1, INGOT_FLOAT};
    ingot_error *errors[] = {
        ingot_compiler_set(compiler, "target", "x86-64,abacus"),
        ingot_compiler_set(compiler, "dim", "batch=3,rest"),
        ingot_compiler_set(compiler, "shape", NULL),
        ingot_compiler_set(compiler, "colour", "red"),
        ingot_compiler_set_const(compiler, "pixels", &short_of_bytes),
    };
    for (size_t i = 0; i < COUNT(errors); i++) {
        assert_non_null(errors[i]);
        assert_int_equal(ingot_error_get_kind(errors[i]), INGOT_ERROR_ARGUMENT);
        ingot_error_free(errors[i]);
    }
    Digest after = sha256_finish(compiler->options.fingerprint);
    assert_memory_equal(&before, &after, sizeof before);
    assert_int_equal(compiler->options.targets.count, 0);
    assert_int_equal(compiler->options.import.dims.items[0].size, 2);
    ingot_compiler_free(compiler);
}

static ingot_error *open_without_code(ingot_progress_handler *handler, void *user) {
    ingot_compiler *compiler;
    ingot_model *model = NULL;
    TRY(ingot_compiler_create(&compiler));
    ingot_compiler_on_progress(compiler, handler, user);
    ingot_error *error = ingot_compiler_set(compiler, "no-codegen", NULL);
    if (!error)
        error = ingot_model_open(compiler, model_path, NULL, &model);
    assert_true(!error != !model);
    ingot_model_free(model);
    ingot_compiler_free(compiler);
    return error;
}

static int cancel_at_zero(void *user, const char *activity) {
    assert_true(*activity);
    return (*(int *)user)-- == 0;
}

static void any_stage_may_be_cancelled(void **state) {
    (void)state;
    int stages = 0;
    for (ingot_error *error; (error = open_without_code(cancel_at_zero, &(int){stages}));
         stages++) {
        assert_int_equal(ingot_error_get_kind(error), INGOT_ERROR_CANCELLED);
        ingot_error_free(error);
    }
    assert_true(stages > 3);
}

int main(void) {
    setenv("INGOT_CACHE_MB", "0", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sha256_is_right_around_block_edges),
        cmocka_unit_test(a_refused_option_changes_nothing),
        cmocka_unit_test(any_stage_may_be_cancelled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
