#include "compiler/kernel_library.h"

#include "compiler/toolchain.h"
#include "kernels/library/library.h"

#include <string.h>

static uint64_t kernels_in(const PlanStep *step) {
    uint64_t kernels = step->kind == STEP_LIBRARY ? UINT64_C(1) << step->kernel : 0;
    EACH (member, step->members)
        kernels |= kernels_in(member);
    return kernels;
}

uint64_t library_kernels_in(const Plan *plan) {
    uint64_t kernels = 0;
    EACH (stage, plan->stages)
        EACH (step, stage->steps)
            kernels |= kernels_in(step);
    return kernels;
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
