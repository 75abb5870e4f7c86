/* Joins neighbouring launches that would never be worth threads, so that a small model is one
 * call. */
#include "codegen/generator.h"

#include <inttypes.h>

enum {
    MAX_MEMBER_COST = 100 * 1000,
    MAX_MEMBERS = 64, /* all their tensors are alive at once */
};

static bool is_small(const Launch *launch) {
    return launch->kind == STEP_GENERATED && !launch->slow_path && dim_is_static(launch->items) &&
           dim_is_static(launch->cost) && launch->cost.constant <= MAX_MEMBER_COST;
}

static void call_member(Kernel *k, const Launch *member, int first_slot) {
    if (dim_is(member->items, 0))
        return;
    kernel_define(k, arena_printf(k->arena, "ingot_kernel k%" PRIu32 ";", member->kernel));
    kernel_line(k, "part.end = %s;", kernel_size(k, member->items));
    kernel_line(k, "if ((status = k%" PRIu32 "((void *const *)args + %d, &part))) {",
                member->kernel, first_slot);
    kernel_line(k, "work->fault = part.fault;");
    kernel_line(k, "work->fault.source += %d;", k->launch.sources.count);
    kernel_line(k, "return status;");
    kernel_line(k, "}");
}

static Launch join(Generator *g, const Launch *members, int count) {
    Kernel *k = kernel_create(g, NULL);
    KernelWork work = {.items = dim_of(1)};
    Text label = {g->arena};
    kernel_line(k, "ingot_work part = {.scratch = work->scratch, .services = work->services};");
    kernel_line(k, "int32_t status;");
    int slot = 0;
    for (const Launch *member = members; member < members + count; member++) {
        call_member(k, member, slot);
        slot += 1 + member->inputs.count + member->outputs.count;
        PUSH(g->arena, k->launch.members, *member);
        EACH (origin, member->sources)
            PUSH(g->arena, k->launch.sources, *origin);
        text_printf(&label, "%s%s", member == members ? "" : "; ", member->label);
        work.scratch_bytes = dim_max(work.scratch_bytes, member->scratch_bytes);
        work.cost = dim_add(work.cost, member->cost);
        work.flops = dim_add(work.flops, member->flops);
    }
    k->launch.label = text_string(&label);
    return kernel_finish(k, work);
}

void join_small_launches(Generator *g) {
    Launches all = {0};
    EACH (task, g->stage->tasks)
        EACH (launch, task->launches)
            PUSH(g->arena, all, *launch);
    Task joined = {0};
    for (int first = 0, count; first < all.count; first += count) {
        const Launch *run = &all.items[first];
        count = 1;
        while (is_small(run) && first + count < all.count && count < MAX_MEMBERS &&
               is_small(run + count))
            count++;
        PUSH(g->arena, joined.launches, count > 1 ? join(g, run, count) : *run);
    }
    g->stage->tasks.count = 0;
    PUSH(g->arena, g->stage->tasks, joined);
}
