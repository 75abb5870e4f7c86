#include "codegen/generate.h"

#include "codegen/generator.h"
#include "codegen/heavy.h"

static void (*const emitters[PRIMITIVE_COUNT])(const HeavyJob *job) = {
    [P_MATMUL] = emit_matmul,       [P_CONV] = emit_conv,           [P_POOL] = emit_pool,
    [P_ATTENTION] = emit_attention, [P_RECURRENT] = emit_recurrent,
};

static void emit_heavy(Generator *g, const HeavyTask *heavy) {
    HeavyJob job = {.arena = g->arena,
                    .module = g->stage->module,
                    .target = g->target,
                    .node = heavy->node,
                    .inputs = heavy->inputs,
                    .outputs = heavy->outputs,
                    .generator = g};
    if (heavy->node->on_bytes)
        emit_byte_product(&job);
    else if (!emit_compact_product(&job))
        emitters[heavy->node->primitive](&job);
}

Strings generate_code(Schedule *schedule, const Target *target) {
    Arena *arena = schedule->arena;
    Generator g = {.arena = arena,
                   .scratch = arena_child(arena),
                   .schedule = schedule,
                   .target = target,
                   .sources_by_text = {arena},
                   .definitions_by_text = {arena},
                   .packings = {arena}};
    EACH (stage, schedule->stages) {
        g.stage = *stage;
        EACH (task, g.stage->tasks) {
            g.task = task;
            if (task->region)
                emit_region(&g, task->region);
            else if (task->heavy)
                emit_heavy(&g, task->heavy);
            arena_release(g.scratch);
        }
        join_small_launches(&g);
    }
    return write_units(&g);
}
