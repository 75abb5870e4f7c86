/* Adds runs of elements into a signal or an image, as Col2Im does. A work item is one plane. */
#include "kernels/builtin/irregular/functions.h"
#include "kernels/simd/types.h"

#include <string.h>

enum { RUNS, STARTS, RESULT };

typedef void RunAdder(void *to, int64_t stride, const void *from, int64_t count);

#define RUN_ADDER(T)                                                                               \
    static void add_run_##T(void *to, int64_t stride, const void *from, int64_t count) {           \
        typedef T Block __attribute__((vector_size(16), aligned(1), may_alias));                   \
        const int64_t block = sizeof(Block) / sizeof(T);                                           \
        T *y = to;                                                                                 \
        const T *x = from;                                                                         \
        int64_t i = 0;                                                                             \
        for (; stride == 1 && i + 2 * block <= count; i += 2 * block) {                            \
            *(Block *)(y + i) += *(const Block *)(x + i);                                          \
            *(Block *)(y + i + block) += *(const Block *)(x + i + block);                          \
        }                                                                                          \
        _Pragma("GCC unroll 4") for (; i < count; i++) y[i * stride] += x[i];                      \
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
    const int64_t *starts = args->data[STARTS], stride = args->tiling->params[0];
    int64_t size = dtype_size(x->dtype), length = args->tiling->outputs->shape[1];
    int64_t count = x->shape[2], runs = count ? x->shape[1] : 0;
    int64_t limit = larger(length - saturating_mul(larger(count - 1, 0), stride), 0);
    RunAdder *add = dtype_kind(x->dtype) == KIND_FLOAT ? (size == 4 ? add_run_f32 : add_run_f64)
                                                       : (size == 4 ? add_run_u32 : add_run_u64);
    for (int64_t plane = work->begin; plane < work->end; plane++) {
        char *y = (char *)args->data[RESULT] + plane * length * size;
        memset(y, 0, (size_t)(length * size));
        for (int64_t run = 0; run < runs; run++) {
            if (starts[run] < 0 || starts[run] >= limit)
                return kernel_bad_index(work, starts[run], limit);
            add(y + starts[run] * size, stride,
                (const char *)args->data[RUNS] + (plane * runs + run) * count * size, count);
        }
    }
    return INGOT_KERNEL_OK;
}
