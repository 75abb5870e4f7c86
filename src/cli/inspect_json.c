#include "cli/inspect.h"
#include "cli/output.h"
#include "model/sizes.h"
#include "model/step_format.h"

#include <inttypes.h>
#include <stdio.h>

#define COMMA(item, list) ((item) == (list).items ? "" : ", ")

static const char *truth(bool value) {
    return value ? "true" : "false";
}

/* A number, or an expression as a string. */
static const char *size_json(Arena *arena, const Plan *plan, SizeId id) {
    const PlanSize *size = &plan->sizes.items[id];
    return size->op == SIZE_CONSTANT ? arena_printf(arena, "%" PRId64, size->constant)
                                     : json_string(arena, size_text(arena, plan, id));
}

static void print_type(Arena *arena, const Plan *plan, DType dtype, SizeIds shape) {
    printf("\"dtype\": \"%s\", \"shape\": [", dtype_name(dtype));
    EACH (size, shape)
        printf("%s%s", COMMA(size, shape), size_json(arena, plan, *size));
    printf("]");
}

static void print_port(Arena *arena, const Plan *plan, const PlanPort *port, bool is_input) {
    printf("\n  {\"name\": %s, \"onnx_type\": %s, \"part\": %s, ", json_string(arena, port->name),
           json_string(arena, port->onnx_type), json_string(arena, port->part));
    if (is_input)
        printf("\"fixed\": %s, ", truth(port->fixed != NOT_FIXED));
    print_type(arena, plan, port->dtype, port->shape);
    printf("}");
}

static void print_state(Arena *arena, const Plan *plan, int index) {
    const PlanState *state = &plan->states.items[index];
    const PlanPort *past = &plan->inputs.items[plan_given_inputs(plan) + index];
    printf("\n  {\"input\": %s, \"output\": %s, \"grows\": %s, \"in_place\": %s, ",
           json_string(arena, past->name),
           json_string(arena, plan->outputs.items[plan_given_outputs(plan) + index].name),
           truth(state_grows(plan, index)), truth(state->capacity));
    if (state->capacity)
        printf("\"axis\": %u, \"capacity\": %" PRId64 ", ", state->axis, state->capacity);
    print_type(arena, plan, past->dtype, past->shape);
    printf("}");
}

static void print_operands(Arena *arena, const Plan *plan, const char *key,
                           const PlanOperand *operands, int count) {
    printf(", \"%s\": [", key);
    for (int i = 0; i < count; i++) {
        printf("%s{\"buffer\": %u, ", i ? ", " : "", operands[i].buffer);
        if (operands[i].cut)
            printf("\"cut_axis\": %u, \"windowed\": %s, ", operands[i].cut_axis,
                   truth(operands[i].cut == OPERAND_WINDOWED));
        print_type(arena, plan, operands[i].dtype, operands[i].shape);
        printf("}");
    }
    printf("]");
}

static void print_step(Arena *arena, const Plan *plan, const PlanStep *step) {
    printf("\n    {\"label\": %s, \"generated\": %s, \"slow_path\": %s, \"args_format\": %s, "
           "\"sources\": %s",
           json_string(arena, step->label), truth(step_format(step)->embedded),
           json_string(arena, step->slow_path), json_string(arena, step->args_format),
           json_strings(arena, step->sources));
    if (step->kind == STEP_GENERATED)
        printf(", \"cost\": %s", size_json(arena, plan, step->cost));
    print_operands(arena, plan, "inputs", step->inputs.items, step->inputs.count);
    print_operands(arena, plan, "outputs", step->outputs.items, step->outputs.count);
    if (step->kind == STEP_SLICED)
        printf(", \"slices\": {\"axis\": %u, \"rows\": %s, \"slice_rows\": %s}", sliced_axis(step),
               json_string(arena, size_text(arena, plan, step->rows)),
               json_string(arena, size_text(arena, plan, step->slice_rows)));
    printf(", \"members\": [");
    EACH (member, step->members) {
        printf("%s", COMMA(member, step->members));
        print_step(arena, plan, member);
    }
    printf("]}");
}

static const char *stage_json(Arena *arena, uint32_t stage) {
    return stage == STAGE_END ? "null" : arena_printf(arena, "%u", stage);
}

static void print_stage(Arena *arena, const Plan *plan, const PlanStage *stage,
                        StageMemory memory) {
    printf("\n  {\"next\": %s, \"otherwise\": %s, \"peak_bytes\": %" PRId64 ", \"steps\": [",
           stage_json(arena, stage->next), stage_json(arena, stage->otherwise), memory.peak_bytes);
    EACH (step, stage->steps) {
        printf("%s", COMMA(step, stage->steps));
        print_step(arena, plan, step);
    }
    printf("],\n   \"workspace\": [");
    const char *comma = "";
    EACH (claim, stage->claims) {
        if (plan->buffers.items[claim->buffer].kind != BUFFER_LOCAL)
            continue;
        printf("%s\n    {\"buffer\": %u, \"bytes\": %s, \"first_step\": %u, \"last_step\": %u}",
               comma, claim->buffer, size_json(arena, plan, claim->bytes), claim->first_step,
               claim->last_step);
        comma = ",";
    }
    printf("]}");
}

void print_description_json(const Inspection *inspection) {
    Arena *arena = inspection->arena;
    const ModelFile *file = inspection->file;
    const Plan *plan = &inspection->variant->plan;
    printf("{\"format_version\": %u,\n \"bytes\": {\"file\": %" PRId64
           ", \"weights\": %zu, \"code\": %zu, \"plan\": %zu},\n \"targets\": [",
           file->version, inspection->file_bytes, file->weight_bytes, file->code_bytes,
           file->plan_bytes);
    EACH (variant, file->variants)
        printf("%s%s", COMMA(variant, file->variants),
               json_string(arena, *variant->target ? variant->target : "any"));
    printf("],\n \"batchable\": %s,\n \"batching_obstacle\": %s", truth(!file->batching_obstacle),
           file->batching_obstacle ? json_string(arena, file->batching_obstacle) : "null");
    printf(",\n \"runs_here\": %s,\n \"generated_loops\": %s,\n \"metadata\": {",
           truth(model_pick_variant(file)), truth(inspection->variant->library.size));
    EACH (entry, plan->metadata)
        printf("%s%s: %s", COMMA(entry, plan->metadata), json_string(arena, entry->key),
               json_string(arena, entry->value));
    printf("},\n \"inputs\": [");
    for (int i = 0; i < plan_given_inputs(plan); i++) {
        const PlanPort *port = &plan->inputs.items[i];
        printf("%s", COMMA(port, plan->inputs));
        print_port(arena, plan, port, true);
    }
    printf("],\n \"outputs\": [");
    for (int i = 0; i < plan_given_outputs(plan); i++) {
        const PlanPort *port = &plan->outputs.items[i];
        printf("%s", COMMA(port, plan->outputs));
        print_port(arena, plan, port, false);
    }
    printf("],\n \"state\": [");
    for (int i = 0; i < plan->states.count; i++) {
        printf("%s", i ? ", " : "");
        print_state(arena, plan, i);
    }
    printf("],\n \"stages\": [");
    const StageMemory *memory = plan_memory(arena, plan);
    EACH (stage, plan->stages) {
        printf("%s", COMMA(stage, plan->stages));
        print_stage(arena, plan, stage, memory[stage - plan->stages.items]);
    }
    printf("]}\n");
}
