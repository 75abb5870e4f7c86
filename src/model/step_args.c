#include "model/step_args.h"

ArgSignature step_signature(Arena *arena, const PlanStep *step) {
    ArgSignature signature = args_plain_signature(arena, step->inputs.count, step->outputs.count);
    for (int i = 0; i < step->inputs.count; i++)
        signature.inputs.ranks.items[i] = step->inputs.items[i].shape.count;
    for (int i = 0; i < step->outputs.count; i++)
        signature.outputs.ranks.items[i] = step->outputs.items[i].shape.count;
    for (int i = 0; i < step->members.count; i++) {
        ArgSignature member = step_signature(arena, &step->members.items[i]);
        member.id = i;
        PUSH(arena, signature.members, member);
    }
    return signature;
}

ArgsLayout step_layout(Arena *arena, const PlanStep *step) {
    ArgSignature signature = step_signature(arena, step);
    return args_layout(arena, args_parse(arena, step->args_format, &signature), &signature);
}

const char *super_kernel_format(Arena *arena, const PlanStep *step) {
    ArgSignature signature = step_signature(arena, step);
    ArgsFormat format = {0};
    EACH (member, signature.members)
        args_append_member(arena, &format, member, step->members.items[member->id].args_format);
    return args_print(arena, format);
}
