/* Takes an ONNX model through every stage but the C compiler, and runs it on built-in kernels. */
#include "base/hash.h"
#include "base/memory.h"
#include "compiler/compilation.h"
#include "harness.h"
#include "model/schema.h"

#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

enum { MAX_INPUT_ELEMENTS = 1 << 14, RUN_MICROSECONDS = 20000 };

static ingot_context *volatile running;

/* Replaces the C library's, since waiting for the disk would take most of the time. */
int fdatasync(int fildes) {
    (void)fildes;
    return 0;
}

static void cancel_run(int number) {
    (void)number;
    if (running)
        ingot_cancel(running);
}

/* Small numbers, of which some are indices within range and some are not. */
static ingot_tensor invent_input(Arena *arena, const ingot_port *port, uint64_t seed) {
    int64_t *shape = NEW(arena, int64_t, port->rank), count = 1;
    for (int axis = 0; axis < port->rank; axis++) {
        shape[axis] = port->shape[axis] < 0 ? (int64_t)(seed % 7) : port->shape[axis];
        if (!checked_mul(count, shape[axis], &count) || count > MAX_INPUT_ELEMENTS)
            arena_fail(arena, INGOT_ERROR_INPUT, "too slow to run");
    }
    size_t width = (size_t)dtype_packed_bytes(port->dtype, 1);
    uint8_t *data = arena_alloc(arena, (size_t)count, width);
    int64_t kinds = 1 + (int64_t)(seed / 7 % 9), lowest = seed / 63 % 4 ? 0 : -kinds / 2;
    for (int64_t i = 0; i < count; i++) {
        int64_t value = lowest + (int64_t)(hash_bytes(&i, sizeof i, seed) >> 1) % kinds;
        if (port->dtype == INGOT_STRING)
            ((ingot_string *)data)[i] = (ingot_string){"a 1.5 b\xc3\xa9", value - lowest};
        else if (dtype_is_numeric(port->dtype))
            dtype_write_int(port->dtype, data + (size_t)i * width, value);
    }
    return (ingot_tensor){port->fixed ? NULL : data, (size_t)count * width, shape, port->rank,
                          port->dtype};
}

static void free_model(void *model) {
    ingot_model_free(model);
}

static void free_context(void *context) {
    running = NULL;
    ingot_context_free(context);
}

static void load_and_run(Arena *arena, const char *path, uint64_t seed) {
    ingot_model *model;
    Status status = ingot_model_load(path, NULL, &model);
    unlink(path);
    if (status && ingot_error_get_kind(status) != INGOT_ERROR_MEMORY)
        expect(false, ingot_error_message(status));
    arena_check(arena, status);
    arena_defer(arena, free_model, model);
    ingot_context *context;
    ingot_context_options options = {sizeof options, .threads = 1};
    arena_check(arena, ingot_context_create(model, &options, &context));
    arena_defer(arena, free_context, context);

    size_t input_count = ingot_model_input_count(model);
    size_t output_count = ingot_model_output_count(model);
    ingot_tensor *inputs = NEW(arena, ingot_tensor, input_count);
    for (size_t i = 0; i < input_count; i++)
        inputs[i] = invent_input(arena, ingot_model_input(model, i), seed);
    running = context;
    sigaction(SIGVTALRM, &(struct sigaction){.sa_handler = cancel_run, .sa_flags = SA_RESTART},
              NULL);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_usec = RUN_MICROSECONDS}, NULL);
    arena_check(arena, ingot_run(context, inputs, input_count,
                                 NEW(arena, ingot_tensor, output_count), output_count));
}

static void stop_failing(void *unused) {
    (void)unused;
    memory_fail_after(-1);
}

/* For one seed in eight, one of the next `among` allocations fails. */
static void fail_sometimes(Arena *arena, uint64_t seed, uint64_t among) {
    arena_defer(arena, stop_failing, NULL);
    if (seed % 8 == 0)
        memory_fail_after((int64_t)(seed / 8 % among));
}

void try_input(Arena *arena, Bytes input) {
    uint64_t seed = hash_bytes(input.data, input.size, 0);
    fail_sometimes(arena, seed >> 20, 100);
    static const char *const targets[] = {"x86-64", "x86-64-v3", "x86-64-v4", "aarch64"};
    const Target *target;
    expect(!target_find(targets[input.size % COUNT(targets)], &target), "a target is unknown");
    ingot_compiler compiler = {0};
    PUSH(arena, compiler.options.targets, target);
    compiler.options.loops = (LoopChoice)(seed % (COMPILE_NO_LOOPS + 1));

    Compilation compilation = compilation_start(arena, &compiler, NULL, input);
    compilation.out_units = NEW(arena, Strings, 1);
    compilation.adds_portable = true;
    ModelImage image = compile_image(&compilation);
    plan_check(arena, image.variants.items->plan, image.blobs.count);
    image.variants.items++;
    image.variants.count--;
    const char *path = arena_printf(arena, "fuzzed-%d.ingot", (int)getpid());
    model_write(arena, &image, path);
    fail_sometimes(arena, seed >> 40, 30);
    load_and_run(arena, path, seed);
}
