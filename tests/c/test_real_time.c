/* With shapes unchanged, a one-thread run makes no allocation, lock or system call. */
#include "base/memory.h"
#include "base/text.h"
#include "digits.h"
#include "real_time.h"

enum { ONNX_FLOAT = 1 };

static Arena arena;
static Batch batch;

/* Enough of Protocol Buffers to write a model. The tags are those of onnx.proto. */
static Bytes varint(uint64_t value) {
    uint8_t *bytes = NEW(&arena, uint8_t, 10);
    size_t size = 0;
    for (; value >= 0x80; value >>= 7)
        bytes[size++] = (uint8_t)(value | 0x80);
    bytes[size] = (uint8_t)value;
    return (Bytes){bytes, size + 1};
}

static Bytes join(const Bytes *parts) {
    Text all = {.arena = &arena};
    for (; parts->data; parts++)
        text_append(&all, parts->data, parts->size);
    return (Bytes){(const uint8_t *)all.data, all.length};
}

#define JOIN(...) join((Bytes[]){__VA_ARGS__, {0}})
#define NESTED(tag, ...) bytes_field(tag, JOIN(__VA_ARGS__))

static Bytes int_field(uint64_t tag, uint64_t value) {
    return JOIN(varint(tag << 3), varint(value));
}

static Bytes bytes_field(uint64_t tag, Bytes value) {
    return JOIN(varint(tag << 3 | 2), varint(value.size), value);
}

static Bytes text_field(uint64_t tag, const char *text) {
    return bytes_field(tag, (Bytes){(const uint8_t *)text, strlen(text)});
}

static Bytes initializer(const char *name, size_t a, size_t b, size_t c) {
    float *values = NEW(&arena, float, (a * b * c));
    for (size_t i = 0; i < a * b * c; i++)
        values[i] = (float)(i * i % 13) / 64 - 0.1F;
    return NESTED(5, int_field(1, a), int_field(1, b), int_field(1, c), int_field(2, ONNX_FLOAT),
                  text_field(8, name),
                  bytes_field(9, (Bytes){(const uint8_t *)values, a * b * c * sizeof *values}));
}

/* y = LSTM(Conv(x, filters), w, r), on x [steps, 4, 16]. */
static Bytes convolution_and_lstm(void) {
    Bytes shape = NESTED(2, NESTED(1, text_field(2, "steps")), NESTED(1, int_field(1, 4)),
                         NESTED(1, int_field(1, 16)));
    Bytes x = NESTED(11, text_field(1, "x"), NESTED(2, NESTED(1, int_field(1, ONNX_FLOAT), shape)));
    Bytes conv = NESTED(1, text_field(1, "x"), text_field(1, "filters"), text_field(2, "features"),
                        text_field(4, "Conv"));
    Bytes hidden_size = NESTED(5, text_field(1, "hidden_size"), int_field(3, 9), int_field(20, 2));
    Bytes lstm = NESTED(1, text_field(1, "features"), text_field(1, "w"), text_field(1, "r"),
                        text_field(2, "y"), text_field(4, "LSTM"), hidden_size);
    Bytes graph =
        NESTED(7, conv, lstm, initializer("filters", 5, 4, 3), initializer("w", 1, 36, 14),
               initializer("r", 1, 36, 9), x, NESTED(12, text_field(1, "y")));
    return JOIN(int_field(1, 10), graph, NESTED(8, int_field(2, 21)));
}

/* Tries one row, a few, and enough to be worth threads. */
static void expect_real_time(Bytes onnx, const char *option, int64_t *shape, int rank) {
    ingot_compiler *compiler;
    ingot_model *model;
    ingot_context *context;
    expect_ok(ingot_compiler_create(&compiler));
    expect_ok(ingot_compiler_set(compiler, option, NULL));
    expect_ok(ingot_model_open_memory(compiler, onnx.data, onnx.size, NULL, &model));
    expect_ok(create_context(model, 1, &context));
    ingot_tensor input = {batch.pixels, sizeof batch.pixels, shape, rank, INGOT_FLOAT};
    Lapse lapse = NO_LAPSE;
    for (shape[0] = 1; shape[0] < MOST_IMAGES && !lapse; shape[0] *= 17)
        lapse = lapse_of_runs(context, &input, 1);
    ingot_context_free(context);
    ingot_model_free(model);
    ingot_compiler_free(compiler);
    expect_lapse(lapse, NO_LAPSE);
}

static void classifies_digits(void **option) {
    expect_real_time(read_file(&arena, digits_path), *option, (int64_t[]){0, PIXELS}, 2);
}

static void convolves_and_recurs(void **option) {
    expect_real_time(convolution_and_lstm(), *option, (int64_t[]){0, 4, 16}, 3);
}

static Lapse commit(void *lapse) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    switch (*(Lapse *)lapse) {
    case ALLOCATION: memory_free(memory_alloc(1)); break;
    case LOCK: pthread_mutex_lock(&mutex); break;
    case SYSTEM_CALL: syscall(SYS_getpid); break;
    default: break;
    }
    return NO_LAPSE;
}

static void notices_each_lapse(void **state) {
    (void)state;
    for (Lapse lapse = ALLOCATION; lapse <= SYSTEM_CALL; lapse++)
        expect_lapse(lapse_of(commit, &lapse), lapse);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(notices_each_lapse),
        {"digits_by_generated_code", classifies_digits, .initial_state = "require-codegen"},
        {"digits_by_built_in_kernels", classifies_digits, .initial_state = "no-codegen"},
        {"lstm_by_generated_code", convolves_and_recurs, .initial_state = "require-codegen"},
        {"lstm_by_built_in_kernels", convolves_and_recurs, .initial_state = "no-codegen"},
    };
    setenv("INGOT_CACHE_MB", "0", 1);
    draw_images(&batch);
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    arena_release(&arena);
    return failed;
}
