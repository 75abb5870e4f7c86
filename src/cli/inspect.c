#include "cli/inspect.h"

#include "cli/cli.h"
#include "cli/output.h"
#include "compiler/compilation.h"
#include "compiler/folder.h"
#include "model/sizes.h"
#include "model/step_format.h"

#include <stdio.h>

const char *shaped_text(Arena *arena, const Plan *plan, DType dtype, SizeIds shape) {
    Text sizes = {.arena = arena};
    EACH (size, shape)
        text_printf(&sizes, "%s%s", sizes.length ? ", " : "", size_text(arena, plan, *size));
    return arena_printf(arena, "%s [%s]", dtype_name(dtype), text_string(&sizes));
}

static StageMemory stage_memory(Arena *arena, const Plan *plan, const PlanStage *stage,
                                const int64_t *values) {
    StageMemory memory = {0};
    int64_t *changes = NEW(arena, int64_t, stage->steps.count + 1), alive = 0;
    EACH (claim, stage->claims) {
        if (plan->buffers.items[claim->buffer].kind != BUFFER_LOCAL ||
            claim->last_step >= (uint32_t)stage->steps.count)
            continue;
        int64_t bytes = smaller(larger(values[claim->bytes], 0), INT64_MAX / stage->claims.count);
        memory.tensors++;
        memory.total_bytes += bytes;
        memory.depends_on_sizes |= plan->sizes.items[claim->bytes].op != SIZE_CONSTANT;
        changes[claim->first_step] += bytes;
        changes[claim->last_step + 1] -= bytes;
    }
    for (int i = 0; i < stage->steps.count; i++) {
        alive += changes[i];
        memory.peak_bytes = larger(memory.peak_bytes, alive);
    }
    return memory;
}

StageMemory *plan_memory(Arena *arena, const Plan *plan) {
    int64_t *values = NEW(arena, int64_t, plan->sizes.count);
    for (int id = 0; id < plan->sizes.count; id++) {
        values[id] = 1;
        if (!size_evaluate(plan, (SizeId)id, values))
            values[id] = 0;
    }
    StageMemory *memory = NEW(arena, StageMemory, plan->stages.count);
    for (int i = 0; i < plan->stages.count; i++)
        memory[i] = stage_memory(arena, plan, &plan->stages.items[i], values);
    return memory;
}

static void print_ports(Arena *arena, const Plan *plan, const char *title, const PlanPort *ports,
                        int count) {
    printf("\n%s\n", title);
    for (const PlanPort *port = ports; port && port < ports + count; port++) {
        printf("  %s%s%s  %s", plain(arena, port->name), *port->part ? "." : "",
               plain(arena, port->part),
               plain(arena, shaped_text(arena, plan, port->dtype, port->shape)));
        if (port->rank.count)
            printf("  or fewer axes");
        if (*port->part)
            printf("  of %s", plain(arena, port->onnx_type));
        printf("%s\n",
               ports == plan->inputs.items && port->fixed != NOT_FIXED ? "  (compiled in)" : "");
    }
}

bool state_grows(const Plan *plan, int index) {
    const PlanState *state = &plan->states.items[index];
    SizeIds shape = plan->inputs.items[plan_given_inputs(plan) + index].shape;
    for (int axis = 0; axis < shape.count; axis++) {
        const PlanSize *initial = &plan->sizes.items[state->initial.items[axis]];
        if (shape.items[axis] != state->initial.items[axis] && initial->op == SIZE_CONSTANT &&
            initial->constant == 0)
            return true;
    }
    return state->capacity;
}

static void print_states(Arena *arena, const Plan *plan) {
    for (int i = 0; i < plan->states.count; i++) {
        const PlanState *state = &plan->states.items[i];
        const PlanPort *past = &plan->inputs.items[plan_given_inputs(plan) + i];
        printf("%s  %s = %s  %s", i ? "" : "\nstate\n", plain(arena, past->name),
               plain(arena, plan->outputs.items[plan_given_outputs(plan) + i].name),
               plain(arena, shaped_text(arena, plan, past->dtype, past->shape)));
        if (state->capacity)
            printf("  grows in place along axis %u, up to %lld", state->axis,
                   (long long)state->capacity);
        else if (state_grows(plan, i))
            printf("  cannot grow in place: each run writes all of it");
        printf("\n");
    }
}

uint32_t sliced_axis(const PlanStep *step) {
    const PlanStep *first = step->members.items;
    return first->outputs.count ? first->outputs.items->cut_axis : 0;
}

static void print_slices(Arena *arena, const Plan *plan, const PlanStep *step) {
    const PlanSize *rows = &plan->sizes.items[step->rows];
    const PlanSize *each = &plan->sizes.items[step->slice_rows];
    printf("          %s rows along axis %u, ", plain(arena, size_text(arena, plan, step->rows)),
           sliced_axis(step));
    SizeId slice_rows = step->slice_rows;
    if (each->op == SIZE_SELECT && each->b == step->rows) {
        printf("whole if %s, or else ", plain(arena, size_text(arena, plan, each->a)));
        slice_rows = each->c;
    }
    if (rows->op == SIZE_CONSTANT && each->op == SIZE_CONSTANT && each->constant > 0)
        printf("in %lld", (long long)ceil_div(rows->constant, each->constant));
    else
        printf("in enough");
    printf(" slices of %s\n", plain(arena, size_text(arena, plan, slice_rows)));
}

/* `number` is "" for a member of another step. */
static void print_step(Arena *arena, const Plan *plan, const PlanStep *step, const char *number) {
    const char *label = step->kind == STEP_SLICED ? "slices" : step->label; /* its members follow */
    printf("  %4s  %s%s%s", number, *number ? "" : "- ", plain(arena, label),
           step_format(step)->note);
    EACH (output, step->outputs)
        printf("%s%s%s", output == step->outputs.items ? " -> " : ", ",
               plain(arena, shaped_text(arena, plan, output->dtype, output->shape)),
               output->cut == OPERAND_WINDOWED ? " (windowed)" : "");
    printf("\n");
    if (step->sources.count && !step->members.count)
        printf("          from %s\n", sources_text(arena, step->sources, 8));
    if (step->kind == STEP_SLICED)
        print_slices(arena, plan, step);
    if (*step->args_format && !step->members.count)
        printf("          args %s\n", plain(arena, step->args_format));
    if (*step->slow_path)
        printf("          slow path: %s\n", plain(arena, step->slow_path));
    EACH (member, step->members)
        print_step(arena, plan, member, "");
}

static const char *stage_name(Arena *arena, uint32_t stage) {
    return stage == STAGE_END ? "the end" : arena_printf(arena, "stage %u", stage);
}

static void print_stages(Arena *arena, const Plan *plan) {
    const StageMemory *memory = plan_memory(arena, plan);
    int number = 0;
    for (int i = 0; i < plan->stages.count; i++) {
        const PlanStage *stage = &plan->stages.items[i];
        printf("\n%s\n", plan->stages.count > 1 ? stage_name(arena, (uint32_t)i) : "steps");
        EACH (step, stage->steps)
            print_step(arena, plan, step, arena_printf(arena, "%d", number++));
        printf("  workspace: %d tensors of %s in all, with at most %s alive at once%s\n",
               memory[i].tensors, bytes_text(arena, memory[i].total_bytes),
               bytes_text(arena, memory[i].peak_bytes),
               memory[i].depends_on_sizes ? ", if each open size is 1" : "");
        if (stage->next != stage->otherwise)
            printf("  then %s if %s, or else %s\n", stage_name(arena, stage->next),
                   plain(arena, size_text(arena, plan, stage->condition)),
                   stage_name(arena, stage->otherwise));
        else if (plan->stages.count > 1)
            printf("  then %s\n", stage_name(arena, stage->next));
    }
}

void print_description(const Inspection *inspection) {
    Arena *arena = inspection->arena;
    const ModelFile *file = inspection->file;
    const Plan *plan = &inspection->variant->plan;
    printf("size    %s: weights %s, code %s, plan %s\n", bytes_text(arena, inspection->file_bytes),
           bytes_text(arena, (int64_t)file->weight_bytes),
           bytes_text(arena, (int64_t)file->code_bytes),
           bytes_text(arena, (int64_t)file->plan_bytes));
    EACH (variant, file->variants)
        printf("target  %s%s%s\n",
               *variant->target ? plain(arena, variant->target) : "any CPU, by built-in kernels",
               *variant->target && !variant->library.size ? ", without generated loops" : "",
               variant == model_pick_variant(file) ? " (runs here)" : "");
    if (file->batching_obstacle)
        printf("batch   no: %s\n", plain(arena, file->batching_obstacle));
    else
        printf("batch   yes: no row of the inputs can affect another\n");
    print_ports(arena, plan, "inputs", plan->inputs.items, plan_given_inputs(plan));
    print_ports(arena, plan, "outputs", plan->outputs.items, plan_given_outputs(plan));
    print_states(arena, plan);
    bool titled = false;
    EACH (entry, plan->metadata) {
        if (!*entry->value)
            continue;
        printf("%s  %s  %s\n", titled ? "" : "\nmetadata\n", plain(arena, entry->key),
               plain(arena, arena_printf(arena, "%.200s", entry->value)));
        titled = true;
    }
    print_stages(arena, plan);
}

typedef struct {
    Compilation compilation;
    Inspection inspection;
} Reading;

static void read_file(void *state) {
    Reading *reading = state;
    Arena *arena = reading->compilation.arena;
    Bytes bytes = model_file_of(&reading->compilation);
    const ModelFile *file = model_read(arena, bytes);
    const StoredVariant *variant = model_pick_variant(file);
    reading->inspection =
        (Inspection){arena, file, (int64_t)bytes.size, variant ? variant : file->variants.items};
}

static void inspect(Invocation *call) {
    const char *path = call->operands.items[0];
    bool json = flag_text(call, "json"), dot = flag_text(call, "dot");
    if (json && dot)
        usage_error(call, "choose one of --json and --dot");
    Reading reading = {compilation_start(call->arena, call->compiler, path, (Bytes){0})};
    arena_check(call->arena, about_model(arena_try(call->arena, read_file, &reading), path));
    show_activity(NULL);
    (json ? print_description_json : dot ? print_graph : print_description)(&reading.inspection);
}

const Command inspect_command = {
    "inspect",
    "MODEL",
    1,
    1,
    .summary = "Check a model, and show its inputs, outputs, fused steps, memory and sizes",
    .examples = "ingot inspect model.ingot\n"
                "ingot inspect model.onnx --dot | dot -Tsvg -o model.svg\n",
    .flags = (const Flag[]){{"json", NULL, "print JSON"},
                            {"dot", NULL, "draw the steps for Graphviz"},
                            {0}},
    .compiles = true,
    .run = inspect,
};
