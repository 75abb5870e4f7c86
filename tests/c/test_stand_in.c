/* Fails each allocation of the stand-in for ONNX Runtime's library in turn. Under AddressSanitizer,
 * a leak on any of those paths fails too. tests/stand_in compares its answers with the real ones.
 */
#include "digits.h"
#include "plans.h"
#include "stand_in/objects.h"

#include <stdlib.h>

static const ONNXTensorElementDataType floats = 1, text = 8;

/* Starts zeroed, and holds whatever a job has made so far. */
typedef struct {
    OrtSessionOptions *options, *clone;
    OrtModelMetadata *metadata;
    OrtTypeInfo *type, *inner;
    OrtIoBinding *binding;
    OrtValue *values[6], **outputs;
    size_t output_count;
} Made;

static OrtEnv *environment;
static OrtSession *session;

static void release(Made *made) {
    ReleaseSessionOptions(made->options);
    ReleaseSessionOptions(made->clone);
    ReleaseModelMetadata(made->metadata);
    ReleaseTypeInfo(made->type);
    ReleaseTypeInfo(made->inner);
    ReleaseIoBinding(made->binding);
    for (size_t i = 0; i < COUNT(made->values); i++)
        ReleaseValue(made->values[i]);
    for (size_t i = 0; i < made->output_count; i++)
        ReleaseValue(made->outputs[i]);
    memory_free(made->outputs);
}

static Status describe(Made *made) {
    TRY(CreateSessionOptions(&made->options));
    TRY(AddSessionConfigEntry(made->options, "a", "b"));
    TRY(AddFreeDimensionOverrideByName(made->options, "batch", 1));
    TRY(CloneSessionOptions(made->options, &made->clone));
    TRY(SessionGetModelMetadata(session, &made->metadata));
    return SessionGetInputTypeInfo(session, 0, &made->type);
}

static Status nest_values(Made *made) {
    OrtValue **v = made->values;
    const OrtValue *const *items = (const OrtValue *const *)v;
    float numbers[] = {1, 2};
    const int64_t count = 2;
    TRY(CreateTensorAsOrtValue(&default_allocator, &count, 1, text, &v[0]));
    TRY(FillStringTensor(v[0], (const char *[]){"b", "a"}, 2));
    TRY(CreateTensorWithDataAsOrtValue(&cpu_memory, numbers, sizeof numbers, &count, 1, floats,
                                       &v[1]));
    TRY(CreateValue(items, 2, ONNX_TYPE_MAP, &v[2]));
    TRY(CreateValue(items + 2, 1, ONNX_TYPE_SEQUENCE, &v[3]));
    TRY(GetValue(v[3], 0, &default_allocator, &v[4]));
    TRY(GetValue(v[4], 1, &default_allocator, &v[5]));
    void *first;
    TRY(TensorAt(v[5], (int64_t[]){0}, 1, &first));
    assert_true(*(float *)first == 2);
    TRY(GetTypeInfo(v[3], &made->type));
    return GetSequenceElementType(made->type, &made->inner);
}

static Status run_bound(Made *made) {
    static float pixels[2][PIXELS];
    const int64_t shape[] = {2, PIXELS};
    TRY(CreateTensorWithDataAsOrtValue(&cpu_memory, pixels, sizeof pixels, shape, 2, floats,
                                       made->values));
    TRY(CreateIoBinding(session, &made->binding));
    TRY(BindInput(made->binding, "pixels", made->values[0]));
    TRY(BindOutputToDevice(made->binding, "probabilities", &cpu_memory));
    TRY(RunWithBinding(session, NULL, made->binding));
    TRY(GetBoundOutputValues(made->binding, &default_allocator, &made->outputs,
                             &made->output_count));
    size_t bytes;
    TRY(GetTensorSizeInBytes(made->outputs[0], &bytes));
    assert_int_equal(bytes, sizeof(float[2][DIGITS]));
    return OK;
}

static void fail_each_allocation(Status (*job)(Made *made)) {
    int errors = 0;
    bool failed = true;
    for (int64_t allowed = 0; failed; allowed++) {
        Made made = {0};
        memory_fail_after(allowed);
        Status status = job(&made);
        failed = memory_fail_after(-1) < 0;
        assert_true(failed || !status);
        errors += status != OK;
        if (status)
            expect_error(status, INGOT_ERROR_MEMORY, "out of memory");
        release(&made);
    }
    assert_true(errors > 5);
}

static void any_allocation_may_fail(void **state) {
    (void)state;
    setenv("INGOT_CACHE_MB", "0", 1);
    setenv(STAND_IN_VARIABLE, "--no-codegen", 1);
    expect_ok(CreateEnv(ORT_LOGGING_LEVEL_WARNING, "test", &environment));
    expect_ok(CreateSession(environment, digits_path, NULL, &session));
    fail_each_allocation(describe);
    fail_each_allocation(nest_values);
    fail_each_allocation(run_bound);
    ReleaseSession(session);
    ReleaseEnv(environment);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_allocation_may_fail)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
