#include "kernels/builtin/builtin.h"

#include "base/memory.h"
#include "kernels/builtin/core.h"
#include "kernels/builtin/irregular.h"
#include "kernels/builtin/linear.h"
#include "kernels/builtin/ml.h"
#include "kernels/builtin/sequence.h"
#include "kernels/builtin/text.h"

#include <inttypes.h>

static const BuiltinFamily *const families[FAMILY_COUNT] = {
    [FAMILY_CORE] = &core_kernels,
    [FAMILY_LINEAR] = &linear_kernels,
    [FAMILY_SEQUENCE] = &sequence_kernels,
    [FAMILY_IRREGULAR] = &irregular_kernels,
    [FAMILY_ML] = &ml_kernels,
    [FAMILY_TEXT] = &text_kernels,
};

const Builtin *builtin_find(KernelId id) {
    KernelId family_number = id / FIRST_KERNEL_OF(1), position = id % FIRST_KERNEL_OF(1);
    const BuiltinFamily *family = family_number < FAMILY_COUNT ? families[family_number] : NULL;
    if (!family || position >= family->count || !family->kernels[position].run)
        return NULL;
    return &family->kernels[position];
}

static void *aligned_scratch(Arena *arena, int64_t bytes) {
    if (bytes == 0)
        return NULL;
    void *scratch = memory_alloc_aligned((size_t)bytes);
    if (!scratch)
        arena_raise(arena, out_of_memory());
    arena_defer(arena, memory_free, scratch);
    return scratch;
}

static _Noreturn void raise_fault(Arena *arena, int32_t code, ingot_fault fault) {
    if (code == INGOT_KERNEL_BAD_INDEX)
        arena_fail(arena, INGOT_ERROR_INVALID_MODEL,
                   "index %" PRId64 " is out of range for an axis of size %" PRId64, fault.index,
                   fault.limit);
    arena_fail(arena,
               code == INGOT_KERNEL_INVALID ? INGOT_ERROR_INVALID_MODEL : INGOT_ERROR_INTERNAL,
               "%s", fault.message ? fault.message : "a kernel failed");
}

void builtin_run_once(Arena *temporary, KernelId id, ingot_tiling *tiling, void *const *data,
                      const ingot_services *services) {
    const Builtin *kernel = builtin_find(id);
    if (!kernel)
        arena_fail(temporary, INGOT_ERROR_INTERNAL, "there is no built-in kernel %" PRIu32, id);
    tiling->tiling_data = arena_alloc(temporary, 1, kernel->tiling_bytes);
    tiling->block_dim = 1;
    tiling->tiling_key = tiling->scratch_bytes = tiling->cost = 0;
    const char *problem = kernel->tile(tiling);
    if (problem)
        arena_fail(temporary, INGOT_ERROR_INVALID_MODEL, "%s: %s", kernel->name, problem);
    if (tiling->block_dim == 0)
        return;

    size_t operands = (size_t)tiling->input_count + (size_t)tiling->output_count;
    BuiltinArgs *args = arena_alloc(temporary, 1, sizeof *args + operands * sizeof(void *));
    args->tiling = tiling;
    for (size_t i = 0; i < operands; i++)
        args->data[i] = data[i];
    ingot_work work = {.end = tiling->block_dim,
                       .scratch = aligned_scratch(temporary, tiling->scratch_bytes),
                       .services = services};
    int32_t code = kernel->run(args, &work);
    if (code != INGOT_KERNEL_OK)
        raise_fault(temporary, code, work.fault);
}
