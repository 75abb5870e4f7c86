#include "cli/cli.h"
#include "compiler/standalone.h"

#include <ctype.h>
#include <string.h>

/* By default the model file's own name, made into a C identifier. */
static const char *library_name(Invocation *call) {
    const char *given = flag_text(call, "name"), *path = call->operands.items[0];
    const char *file = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    const char *source = given ? given : file;
    int length = (int)(given ? strlen(given) : strcspn(file, "."));
    char *name = arena_printf(call->arena, "%s%.*s",
                              isalpha((unsigned char)*source) ? "" : "model_", length, source);
    for (char *letter = name; *letter; letter++)
        if (!isalnum((unsigned char)*letter))
            *letter = '_';
    if (given && strcmp(name, given) != 0)
        usage_error(call, "--name is '%s'; give a C identifier, such as '%s'", given, name);
    return name;
}

static void compile(Invocation *call) {
    const char *path = call->operands.items[0];
    const char *output = flag_text(call, "output"), *folder = flag_text(call, "standalone");
    if (!output == !folder)
        usage_error(call, "say what to write, with either -o FILE or --standalone DIR");
    if (output && flag_text(call, "name"))
        usage_error(call, "--name goes with --standalone");
    if (output) {
        arena_check(call->arena, ingot_compile(call->compiler, path, output));
    } else {
        Compilation compilation = compilation_start(call->arena, call->compiler, path, (Bytes){0});
        compile_standalone(&compilation, folder, library_name(call));
    }
}

const Command compile_command = {
    "compile",
    "MODEL.onnx -o FILE",
    1,
    1,
    .summary = "Compile an ONNX model into one file",
    .examples = "ingot compile model.onnx -o model.ingot\n"
                "ingot compile model.onnx -o model.ingot --dim batch=1 --shape image=1x3x224x224\n"
                "ingot compile model.onnx -o model.ingot --target x86-64-v4,x86-64-v3,x86-64\n"
                "ingot compile policy.onnx --standalone out --target aarch64\n",
    .flags =
        (const Flag[]){{"output", "FILE", "the file to write", 'o'},
                       {"standalone", "DIR", "instead, write a static library and its header"},
                       {"name", "NAME", "that library's prefix; by default the model's file name"},
                       {0}},
    .compiles = true,
    .run = compile,
};
