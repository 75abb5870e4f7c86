/* Adds runs of elements into a signal or an image, as Col2Im does. A work item is one plane. */
#include "kernels/builtin/irregular/functions.h"
#include "kernels/simd/types.h"

#include <string.h>

enum { RUNS, STARTS, RESULT };

typedef struct {
    const int64_t *starts;
    int64_t count, length, stride;
} Runs;

typedef void RunAdder(void *to, const void *from, Runs runs);

#define RUN_ADDER(T)                                                                               \
    static void add_runs_##T(void *to, const void *from, Runs runs) {                              \
        typedef T Block __attribute__((vector_size(16), aligned(1), may_alias));                   \
        enum { WIDTH = sizeof(Block) / sizeof(T) };                                                \
        const int64_t blocks = runs.stride == 1 ? runs.length / WIDTH : 0;                         \
        const T *x = from;                                                                         \
        for (int64_t run = 0; run < runs.count; run++, x += runs.length) {                         \
            T *y = (T *)to + runs.starts[run];                                                     \
            _Pragma("GCC unroll 4") for (int64_t i = 0; i < blocks; i++)((Block *)y)[i] +=         \
                ((const Block *)x)[i];                                                             \
            _Pragma("GCC unroll 4") for (int64_t i = blocks * WIDTH; i < runs.length; i++)         \
                y[i * runs.stride] += x[i];                                                        \
        }                                                                                          \
    }
RUN_ADDER(f32)
RUN_ADDER(f64)
RUN_ADDER(u32)
RUN_ADDER(u64)

const char *tile_overlap_add(ingot_tiling *step) {
    REQUIRE(step_has(step, 2, 1, 1) && step_dense(step), "an overlap-add has the wrong operands");
    const Operand *x = &step->inputs[RUNS], *y = step->outputs;
    REQUIRE(dtype_is_arithmetic(x->dtype) && dtype_size(x->dtype) >= 4 && x->rank == 3 &&
                HAS_SHAPE(&step->inputs[STARTS], INGOT_INT64, x->shape[1]) &&
                operand_is(y, x->dtype, 2) && y->shape[0] == x->shape[0] && step->params[0] > 0,
            "an overlap-add has operands of the wrong type or shape");
    step->block_dim = operand_elements(y) ? y->shape[0] : 0;
    step->cost = saturating_mul(operand_elements(x), SCALAR_STEP_COST / 2);
    return NULL;
}

int32_t run_overlap_add(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    const Operand *x = &args->tiling->inputs[RUNS];
    Runs runs = {args->data[STARTS], x->shape[2] ? x->shape[1] : 0, x->shape[2],
                 args->tiling->params[0]};
    int64_t size = dtype_size(x->dtype), length = args->tiling->outputs->shape[1];
    int64_t limit = larger(length - saturating_mul(larger(runs.length - 1, 0), runs.stride), 0);
    for (int64_t run = 0; run < runs.count; run++)
        if (runs.starts[run] < 0 || runs.starts[run] >= limit)
            return kernel_bad_index(work, runs.starts[run], limit);
    RunAdder *add = dtype_kind(x->dtype) == KIND_FLOAT ? (size == 4 ? add_runs_f32 : add_runs_f64)
                                                       : (size == 4 ? add_runs_u32 : add_runs_u64);
    for (int64_t plane = work->begin; plane < work->end; plane++) {
        char *y = (char *)args->data[RESULT] + plane * length * size;
        memset(y, 0, (size_t)(length * size));
        add(y, (const char *)args->data[RUNS] + plane * runs.count * runs.length * size, runs);
    }
    return INGOT_KERNEL_OK;
}
