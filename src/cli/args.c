/* `ingot args`: shows what an args format means. */
#include "cli/cli.h"
#include "cli/output.h"
#include "compiler/compilation.h"
#include "compiler/folder.h"
#include "model/read.h"
#include "model/step_args.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Ports are parted by commas. Each is a rank, "-" for an absent optional input, or the ranks of a
 * dynamic port in brackets. A rank of "?" is unknown. */
static ArgSide parse_side(Invocation *call, const char *text) {
    ArgSide side = {0};
    for (const char *at = text ? text : ""; *at;) {
        ArgPort port = {*at == '[' ? INGOT_DYNAMIC : *at == '-' ? INGOT_OPTIONAL : INGOT_REQUIRED};
        at += port.kind != INGOT_REQUIRED;
        while (port.kind == INGOT_DYNAMIC ? *at != ']'
                                          : port.kind == INGOT_REQUIRED && !port.count) {
            char *end = (char *)at + 1;
            long rank = *at == '?' ? UNKNOWN_RANK : strtol(at, &end, 10);
            if (end == at || (rank < 0 && *at != '?') || rank > UNKNOWN_RANK_DIMS)
                usage_error(call, "cannot read the ports '%s'; write them like 4,-,[2,0,?]", text);
            PUSH(call->arena, side.ranks, (int)rank);
            port.count++;
            at = end + (port.kind == INGOT_DYNAMIC && *end == ',');
        }
        at += port.kind == INGOT_DYNAMIC;
        if (*at && *at++ != ',')
            usage_error(call, "cannot read the ports '%s'; write them like 4,-,[2,0,?]", text);
        PUSH(call->arena, side.ports, port);
    }
    return side;
}

/* Steps are numbered as `ingot inspect` shows them. */
static const PlanStep *find_step(Invocation *call, const char *path) {
    Compilation compilation = compilation_start(call->arena, call->compiler, path, (Bytes){0});
    const ModelFile *file = model_read(call->arena, model_file_of(&compilation));
    const StoredVariant *variant = model_pick_variant(file);
    int64_t wanted = flag_integer(call, "step", 0, 0, INT32_MAX), count = 0;
    EACH (stage, (variant ? variant : file->variants.items)->plan.stages)
        EACH (step, stage->steps) {
            if (count++ != wanted)
                continue;
            if (!flag_text(call, "member") && step->kind != STEP_SLICED)
                return step;
            return &step->members
                        .items[flag_integer(call, "member", 0, 0, step->members.count - 1)];
        }
    arena_fail(call->arena, INGOT_ERROR_ARGUMENT,
               "'%s' has no step %d; `ingot inspect` lists its %d", path, (int)wanted, (int)count);
}

typedef struct {
    Arena *arena;
    const char *text;
    const ArgSignature *signature;
    ArgsFormat format;
} Parsing;

static void parse(void *state) {
    Parsing *p = state;
    p->format = args_parse(p->arena, p->text, p->signature);
}

static void discard(void *status) {
    ingot_error_free(status);
}

static ArgsFormat parse_or_point(Arena *arena, const char *text, const ArgSignature *signature) {
    Parsing parsing = {arena, text, signature};
    Status status = arena_try(arena, parse, &parsing);
    int column;
    if (!status || sscanf(ingot_error_message(status), "column %d", &column) != 1) {
        arena_check(arena, status);
        return parsing.format;
    }
    arena_defer(arena, discard, status);
    arena_fail(arena, INGOT_ERROR_ARGUMENT, "%s\n  %s\n  %*s", ingot_error_message(status), text,
               column, "^");
}

static void show_args(Invocation *call) {
    Arena *arena = call->arena;
    const char *model = flag_text(call, "model");
    const char *inputs = flag_text(call, "inputs"), *outputs = flag_text(call, "outputs");
    if (!model && !call->operands.count)
        usage_error(call, "give an args format, or --model");
    if (model && (inputs || outputs))
        usage_error(call, "give either --model or ports");
    PlanStep step = model ? *find_step(call, model) : (PlanStep){0};
    if (call->operands.count)
        step.args_format = call->operands.items[0];
    ArgSignature signature =
        model ? step_signature(arena, &step)
              : (ArgSignature){parse_side(call, inputs), parse_side(call, outputs)};
    bool has_signature = model || inputs || outputs;
    ArgsFormat format = parse_or_point(arena, step.args_format, has_signature ? &signature : NULL);
    printf("%s\n", args_print(arena, format));
    if (!has_signature)
        return;
    ArgsLayout layout = model ? step_layout(arena, &step) : args_layout(arena, format, &signature);
    printf("offset  bytes  %-28s meaning\n", "entry");
    EACH (slot, layout.slots)
        printf("%6zu  %5zu  %-28s %s\n", slot->offset, slot->bytes,
               args_print(arena, (ArgsFormat){&slot->entry, 1, 1}),
               slot_meaning(arena, slot, &signature));
    printf("%6zu bytes in all\n", layout.bytes);
}

const Command args_command = {
    "args",
    "[FORMAT]",
    0,
    1,
    .summary = "Show an args format's canonical text, and the slots of its block",
    .examples = "ingot args '{i01}{#007}'\n"
                "ingot args '{i*}{o_desc0}{ws0}' --inputs '4,-,[2,0]' --outputs 4\n"
                "ingot args --model model.ingot --step 3\n",
    .flags =
        (const Flag[]){
            {"inputs", "4,-,[2,?]", "input ports: a rank, - if absent, or a dynamic port's ranks"},
            {"outputs", "4,[2,2]", "output ports, likewise"},
            {"model", "MODEL", "take the operator, and by default the format, from a step"},
            {"step", "N", "that step's number in `ingot inspect`; 0 by default"},
            {"member", "N", "a member of that step, counted from 0"},
            {0}},
    .run = show_args,
};
