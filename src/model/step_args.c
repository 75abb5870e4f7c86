#include "model/step_args.h"

ArgSignature step_signature(Arena *arena, const PlanStep *step) {
    ArgSignature signature = args_plain_signature(arena, step->inputs.count, step->outputs.count);
    for (int i = 0; i < step->inputs.count; i++)
        signature.inputs.ranks.items[i] = step->inputs.items[i].shape.count;
    for (int i = 0; i < step->outputs.count; i++)
        signature.outputs.ranks.items[i] = step->outputs.items[i].shape.count;
    if (step->kind == STEP_CUSTOM) {
        signature.inputs.ports = step->custom.inputs;
        signature.outputs.ports = step->custom.outputs;
        signature.outputs.ranks.count = (int)tensors_in(step->custom.outputs);
    }
    for (int i = 0; i < step->members.count; i++) {
        ArgSignature member = step_signature(arena, &step->members.items[i]);
        member.id = i;
        PUSH(arena, signature.members, member);
    }
    return signature;
}

ArgsLayout step_layout(Arena *arena, const PlanStep *step) {
    ArgSignature signature = step_signature(arena, step);
    ArgsLayout layout =
        args_layout(arena, args_parse(arena, step->args_format, &signature), &signature);
    int first_workspace = signature.inputs.ranks.count + signature.outputs.ranks.count;
    EACH (slot, layout.slots) {
        if (slot->entry.kind != ARG_WORKSPACE)
            continue;
        bool exists =
            slot->entry.index < step_operand_count(step) - first_workspace && !slot->entry.wrapped;
        slot->kind = exists ? SLOT_TENSOR : SLOT_VALUE;
        slot->tensor = exists ? first_workspace + slot->entry.index : 0;
        slot->meaning = "no such workspace";
    }
    return layout;
}

const char *super_kernel_format(Arena *arena, const PlanStep *step) {
    ArgSignature signature = step_signature(arena, step);
    ArgsFormat format = {0};
    EACH (member, signature.members)
        args_append_member(arena, &format, member, step->members.items[member->id].args_format);
    return args_print(arena, format);
}
