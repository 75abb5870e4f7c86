#include "cli/cli.h"

static void compile(Invocation *call) {
    const char *output = flag_text(call, "output");
    if (!output)
        usage_error(call, "name the file to write with -o FILE");
    arena_check(call->arena, ingot_compile(call->compiler, call->operands.items[0], output));
}

const Command compile_command = {
    "compile",
    "MODEL.onnx -o FILE",
    1,
    1,
    .summary = "Compile an ONNX model into one file",
    .examples = "ingot compile model.onnx -o model.ingot\n"
                "ingot compile model.onnx -o model.ingot --dim batch=1 --shape image=1x3x224x224\n"
                "ingot compile model.onnx -o model.ingot --target x86-64-v4,x86-64-v3,x86-64\n",
    .flags = (const Flag[]){{"output", "FILE", "the file to write", 'o'}, {0}},
    .compiles = true,
    .run = compile,
};
