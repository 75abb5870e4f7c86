#include "codegen/generate.h"

#include "codegen/heavy.h"
#include "codegen/interpreted/interpreted.h"
#include "planner/slicing.h"

static void (*const emitters[PRIMITIVE_COUNT])(const HeavyJob *job) = {
    [P_MATMUL] = emit_product,      [P_CONV] = emit_product,        [P_POOL] = emit_pool,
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
    emitters[heavy->node->primitive](&job);
}

static bool has_c_type(DType dtype) {
    return dtype_suffix(dtype) != NULL;
}

static bool has_c_form(const Node *node) {
    (void)node;
    return true;
}

static bool has_emitter(const Node *node) {
    return is_product(node->primitive) ? node->product.kernel : node->outputs->dtype == INGOT_FLOAT;
}

/* The interpreter's epilogues take results of 32 bits. */
static bool has_interpreted_epilogue(const Node *node) {
    return has_emitter(node) && dtype_size(node->outputs->dtype) == 4 &&
           interpreter_moves(node->outputs->dtype);
}

const BackEnd *back_end_for(LoopChoice loops) {
    static const BackEnd compiled = {has_c_type, has_c_form, has_emitter};
    static const BackEnd interpreted = {interpreter_moves, interpreter_computes,
                                        has_interpreted_epilogue};
    return loops == COMPILE_NO_LOOPS ? &interpreted : &compiled;
}

Generator generator_for(Arena *arena, Schedule *schedule, const Target *target) {
    return (Generator){.arena = arena,
                       .scratch = arena_child(arena),
                       .schedule = schedule,
                       .target = target,
                       .sources_by_text = {arena},
                       .definitions_by_text = {arena},
                       .packings = {arena}};
}

Strings generate_code(Schedule *schedule, const Target *target, LoopChoice loops) {
    Arena *arena = schedule->arena;
    if (loops == COMPILE_HOT_LOOPS)
        choose_cold_loops(schedule, target);
    Generator g = generator_for(arena, schedule, target);
    EACH (stage, schedule->stages) {
        g.stage = *stage;
        EACH (task, g.stage->tasks) {
            g.task = task;
            task->interpreted |= loops == COMPILE_NO_LOOPS;
            if (task->region && task->interpreted)
                PUSH(arena, task->launches, interpreted_region(&g, task->region));
            else if (task->region)
                emit_region(&g, task->region);
            else if (task->heavy)
                emit_heavy(&g, task->heavy);
            arena_release(g.scratch);
        }
        join_chains(arena, g.stage);
        join_small_launches(&g);
    }
    return write_units(&g);
}
