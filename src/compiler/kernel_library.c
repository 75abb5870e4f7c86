#include "compiler/kernel_library.h"

#include "compiler/toolchain.h"
#include "kernels/gemm/gemm.h"

#include <string.h>

static uint64_t microkernels_of(const Plan *plan, const PlanStep *step) {
    /* Winograd's method may take any microkernel of float32 operands. */
    GemmDescriptor d = {
        {.a_type = INGOT_FLOAT, .b_type = INGOT_FLOAT, .shortcuts = GEMM_IN_16_BITS},
        {.features = -1}};
    for (size_t i = 0; step->kernel == L_GEMM && i < sizeof d / sizeof(int64_t); i++)
        memcpy((int64_t *)&d + i, &plan->sizes.items[step->params.items[i]].constant,
               sizeof(int64_t));
    return gemm_candidates(PACKING_MICROKERNELS, &d.problem, &d.cpu);
}

static void note_step(const Plan *plan, const PlanStep *step, LibraryUse *use) {
    EACH (member, step->members)
        note_step(plan, member, use);
    if (step->kind != STEP_LIBRARY)
        return;
    use->kernels |= UINT64_C(1) << step->kernel;
    if (step->kernel == L_GEMM || step->kernel == L_WINOGRAD)
        use->microkernels |= microkernels_of(plan, step);
}

LibraryUse library_use(const Plan *plan) {
    LibraryUse use = {0};
    EACH (stage, plan->stages)
        EACH (step, stage->steps)
            note_step(plan, step, &use);
    return use;
}

static const EmbeddedHeader *find_built(const Target *target) {
    for (const EmbeddedHeader *built = embedded_libraries; built->path; built++)
        if (strcmp(built->path, target_of_library(target)->name) == 0)
            return built;
    return NULL;
}

bool has_built_library(const Target *target) {
    return find_built(target) != NULL;
}

Status kernel_library_for(Compilation *compilation, const Target *target, Bytes *out_library) {
    Arena *arena = compilation->arena;
    const EmbeddedHeader *built = find_built(target);
    if (built) {
        *out_library = (Bytes){(const uint8_t *)built->text, built->size};
        return OK;
    }
    Strings units = {0};
    for (const EmbeddedHeader *source = embedded_library_sources; source->path; source++)
        PUSH(arena, units,
             arena_printf(arena, "#define KERNEL_ISA baseline\n#define ONE_ISA\n#line 1 \"%s\"\n%s",
                          source->path, source->text));
    return build_library(compilation, units, target_of_library(target), out_library);
}
