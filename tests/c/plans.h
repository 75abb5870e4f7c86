/* Hand-built plans, for the tests of the file format and the executor. */
#pragma once

#include "base/file.h"
#include "kernels/builtin/core.h"
#include "kernels/builtin/scalar_ops.h"
#include "model/step_args.h"
#include "model/write.h"

#include <setjmp.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

/* A model under construction. SizeId 0 is the constant 0. */
typedef struct {
    Arena arena;
    Plan plan;
    ModelImage image;
    Bytes library;
    char path[64];
} Draft;

#define IDS(...) ((SizeIds){(SizeId[]){__VA_ARGS__}, COUNT(((SizeId[]){__VA_ARGS__}))})
#define DIMS(...) ((const int64_t[]){__VA_ARGS__})

static inline void expect_ok(Status status) {
    if (status)
        fail_msg("%s", ingot_error_message(status));
}

static inline void expect_error(Status status, ingot_error_kind kind, const char *part) {
    if (!status)
        fail_msg("expected an error with '%s'", part);
    if (!strstr(ingot_error_message(status), part))
        fail_msg("expected '%s' in '%s'", part, ingot_error_message(status));
    assert_int_equal(ingot_error_get_kind(status), kind);
    ingot_error_free(status);
}

static inline SizeId add_size(Draft *d, PlanSize size) {
    PUSH(&d->arena, d->plan.sizes, size);
    return (SizeId)d->plan.sizes.count - 1;
}

static inline SizeId number(Draft *d, int64_t value) {
    return add_size(d, (PlanSize){SIZE_CONSTANT, .constant = value});
}

static inline SizeId variable(Draft *d, const char *name) {
    return add_size(d, (PlanSize){SIZE_VARIABLE, .name = name});
}

static inline SizeId apply(Draft *d, SizeOp op, SizeId a, SizeId b) {
    return add_size(d, (PlanSize){op, a, b});
}

static inline PlanStage *add_stage(Draft *d) {
    PUSH(&d->arena, d->plan.stages, (PlanStage){.next = STAGE_END, .otherwise = STAGE_END});
    return &d->plan.stages.items[d->plan.stages.count - 1];
}

static inline PlanStage *last_stage(Draft *d) {
    return &d->plan.stages.items[d->plan.stages.count - 1];
}

static inline void remove_file(void *path) {
    unlink(path);
}

static inline void temporary_file(Arena *arena, char path[64]) {
    const char *folder = getenv("TMPDIR");
    snprintf(path, 64, "%s/ingot-XXXXXX.ingot", folder && strlen(folder) < 42 ? folder : "/tmp");
    int descriptor = mkstemps(path, strlen(".ingot"));
    assert_true(descriptor >= 0);
    close(descriptor);
    arena_defer(arena, remove_file, path);
}

static inline Draft *draft_create(void) {
    Draft *d = calloc(1, sizeof *d);
    temporary_file(&d->arena, d->path);
    number(d, 0);
    add_stage(d);
    return d;
}

static inline void draft_free(Draft *d) {
    arena_release(&d->arena);
    free(d);
}

static inline PlanOperand dense(Draft *d, PlanBuffer buffer, DType dtype, SizeIds shape) {
    PUSH(&d->arena, d->plan.buffers, buffer);
    PlanOperand operand = {(uint32_t)d->plan.buffers.count - 1, dtype};
    int rank = shape.count;
    operand.shape = (SizeIds){COPY(&d->arena, SizeId, shape.items, rank), rank, rank};
    operand.strides = (SizeIds){NEW(&d->arena, SizeId, rank), rank, rank};
    for (int axis = rank - 1; axis >= 0; axis--)
        operand.strides.items[axis] =
            axis == rank - 1
                ? number(d, 1)
                : apply(d, SIZE_MUL, operand.strides.items[axis + 1], shape.items[axis + 1]);
    return operand;
}

static inline void claim(Draft *d, PlanOperand operand, uint32_t first, uint32_t last) {
    SizeId bytes = number(d, dtype_size(operand.dtype));
    EACH (size, operand.shape)
        bytes = apply(d, SIZE_MUL, bytes, *size);
    PUSH(&d->arena, last_stage(d)->claims, (PlanClaim){operand.buffer, bytes, first, last});
}

static inline PlanPort port_of(const char *name, PlanOperand operand) {
    return (PlanPort){name, .dtype = operand.dtype, .shape = operand.shape,
                      .buffer = operand.buffer, .fixed = NOT_FIXED};
}

static inline PlanOperand input(Draft *d, const char *name, DType dtype, SizeIds shape) {
    PlanOperand operand =
        dense(d, (PlanBuffer){BUFFER_INPUT, (uint32_t)d->plan.inputs.count}, dtype, shape);
    PUSH(&d->arena, d->plan.inputs, port_of(name, operand));
    return operand;
}

/* The last stage claims it. */
static inline PlanOperand output(Draft *d, const char *name, DType dtype, SizeIds shape) {
    PlanOperand operand =
        dense(d, (PlanBuffer){BUFFER_OUTPUT, (uint32_t)d->plan.outputs.count}, dtype, shape);
    PUSH(&d->arena, d->plan.outputs, port_of(name, operand));
    claim(d, operand, 0, 0);
    return operand;
}

static inline PlanOperand local(Draft *d, DType dtype, SizeIds shape, uint32_t first,
                                uint32_t last) {
    PlanOperand operand = dense(d, (PlanBuffer){BUFFER_LOCAL}, dtype, shape);
    claim(d, operand, first, last);
    return operand;
}

static inline const void *produce_as_is(const void *state, Arena *temporary) {
    (void)temporary;
    return state;
}

static inline PlanOperand constant(Draft *d, DType dtype, SizeIds shape, const void *data,
                                   size_t bytes) {
    PUSH(&d->arena, d->image.blobs,
         (Blob){bytes, produce_as_is, arena_copy(&d->arena, data, bytes, 1)});
    return dense(d, (PlanBuffer){BUFFER_CONSTANT, (uint32_t)d->image.blobs.count - 1}, dtype,
                 shape);
}

/* The last operand is the output. */
#define OPERANDS(...) (PlanOperand[]){__VA_ARGS__}, COUNT(((PlanOperand[]){__VA_ARGS__}))

static inline PlanStep make_step(Draft *d, StepKind kind, uint32_t kernel,
                                 const PlanOperand *operands, int count) {
    PlanStep step = {kind, kernel,
                     kind == STEP_BUILTIN ? BUILTIN_ARGS_FORMAT : GENERATED_ARGS_FORMAT};
    for (int i = 0; i < count - 1; i++)
        PUSH(&d->arena, step.inputs, operands[i]);
    PUSH(&d->arena, step.outputs, operands[count - 1]);
    PUSH(&d->arena, step.sources, "Test node 'it'");
    return step;
}

static inline PlanStep *add_step(Draft *d, StepKind kind, uint32_t kernel,
                                 const PlanOperand *operands, int count) {
    PlanStage *stage = last_stage(d);
    PUSH(&d->arena, stage->steps, make_step(d, kind, kernel, operands, count));
    return &stage->steps.items[stage->steps.count - 1];
}

static inline void add_scalar(Draft *d, ScalarOp op, const PlanOperand *operands, int count) {
    PlanStep *step = add_step(d, STEP_BUILTIN, K_SCALAR, operands, count);
    PUSH(&d->arena, step->params, number(d, op));
}

static inline void write_draft(void *draft) {
    Draft *d = draft;
    const Target *target = NULL;
    if (d->library.size)
        expect_ok(target_find("native", &target));
    ModelImage image = d->image;
    if (!image.variants.count)
        PUSH(&d->arena, image.variants, (Variant){&d->plan, target, d->library});
    model_write(&d->arena, &image, d->path);
}

static inline Status draft_write(Draft *d) {
    return arena_try(&d->arena, write_draft, d);
}

static inline ingot_context *draft_open(Draft *d, int threads) {
    ingot_model *model;
    ingot_context *context;
    expect_ok(draft_write(d));
    expect_ok(ingot_model_load(d->path, NULL, &model));
    expect_ok(ingot_context_create(
        model, &(ingot_context_options){sizeof(ingot_context_options), threads}, &context));
    ingot_model_free(model);
    return context;
}

static inline ingot_tensor tensor(DType dtype, const void *data, int rank, const int64_t *shape) {
    size_t bytes = dtype == INGOT_STRING ? sizeof(ingot_string) : (size_t)dtype_size(dtype);
    for (int axis = 0; axis < rank; axis++)
        bytes *= (size_t)shape[axis];
    return (ingot_tensor){(void *)data, bytes, shape, rank, dtype};
}

#define FLOATS(data, ...) tensor(INGOT_FLOAT, data, COUNT(DIMS(__VA_ARGS__)), DIMS(__VA_ARGS__))

/* A writable copy of a file. */
static inline Bytes read_file(Arena *arena, const char *path) {
    Bytes mapped;
    expect_ok(file_map(path, &mapped));
    Bytes copy = {arena_copy(arena, mapped.data, mapped.size, 1), mapped.size};
    file_unmap(mapped);
    return copy;
}

/* Builds a shared library from one file. `flag` may be NULL. */
static inline Bytes build_library(Arena *arena, const char *source, const char *flag) {
    char *path = NEW(arena, char, 64);
    temporary_file(arena, path);
    const char *arguments[] = {"cc",        "-shared", "-fPIC", "-O1",  "-fvisibility=hidden",
                               "-Iinclude", "-o",      path,    source, flag,
                               NULL};
    pid_t child;
    int status;
    assert_int_equal(posix_spawnp(&child, "cc", NULL, NULL, (char **)arguments, environ), 0);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    return read_file(arena, path);
}
