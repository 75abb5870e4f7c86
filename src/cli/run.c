#include "cli/harness.h"
#include "cli/output.h"
#include "compiler/folder.h"
#include "tensor/npy.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

enum { SHOWN_VALUES = 10 };

static void print_element(Arena *arena, const ingot_tensor *tensor, int64_t index) {
    const void *element = (const uint8_t *)tensor->data + index * dtype_size(tensor->dtype);
    const ingot_string *strings = tensor->data;
    switch (dtype_kind(tensor->dtype)) {
    case KIND_STRING:
        printf(" %s", json_string(arena, arena_printf(arena, "%.*s",
                                                      (int)smaller(strings[index].length, 60),
                                                      strings[index].text)));
        break;
    case KIND_SIGNED: printf(" %" PRId64, dtype_read_int(tensor->dtype, element)); break;
    case KIND_UNSIGNED:
        printf(" %" PRIu64, (uint64_t)dtype_read_int(tensor->dtype, element));
        break;
    default: printf(" %g", dtype_read_double(tensor->dtype, element));
    }
}

static void print_values(Arena *arena, const ingot_tensor *tensor) {
    int64_t count = dtype_kind(tensor->dtype) == KIND_COMPLEX ? 0 : element_count(tensor);
    for (int64_t i = 0; i < smaller(count, SHOWN_VALUES); i++)
        print_element(arena, tensor, i);
    printf("%s\n", element_count(tensor) > smaller(count, SHOWN_VALUES) ? " ..." : "");
}

static void run(Invocation *call) {
    Arena *arena = call->arena;
    Harness harness = open_harness(call, false);
    run_harness(&harness);
    const char *folder = flag_text(call, "output-dir");
    if (folder && !make_folders(arena, folder, 0777))
        arena_fail(arena, INGOT_ERROR_IO, "cannot make '%s': %s", folder, error_text(arena, errno));
    for (size_t i = 0; i < harness.output_count; i++) {
        const ingot_port *port = ingot_model_output(harness.model, i);
        const ingot_tensor *output = &harness.outputs[i];
        const char *path = folder ? arena_printf(arena, "%s/output_%zu.npy", folder, i) : NULL;
        if (path)
            npy_write(arena, output, path);
        printf("%s%s%s  %s ", plain(arena, port->name), *port->part ? "." : "",
               plain(arena, port->part), tensor_text(arena, output));
        if (path)
            printf(" %s\n", plain(arena, path));
        else
            print_values(arena, output);
    }
}

const Command run_command = {
    "run",
    "MODEL",
    1,
    1,
    .summary = "Run a model once, and print or save its outputs",
    .examples = "ingot run model.ingot --input ids=ids.npy --input mask=mask.npy --output-dir out\n"
                "ingot run model.onnx --input image.npy\n",
    .flags = (const Flag[]){INPUT_FLAG,
                            {"output-dir", "DIR", "write DIR/output_0.npy, output_1.npy, ...", 'o'},
                            THREADS_FLAG,
                            {0}},
    .compiles = true,
    .run = run,
};
