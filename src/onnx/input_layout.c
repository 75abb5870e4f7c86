#include "onnx/input_layout.h"

#include "base/text.h"
#include "tensor/format.h"

#include <string.h>

#define REFUSE(arena, ...) arena_fail(arena, INGOT_ERROR_ARGUMENT, __VA_ARGS__)

/* The name of a plain format is also the order of its axes. */
static const char *axis_letters(Arena *arena, const char *text) {
    const Format *format = format_of(format_parse(arena, text));
    if (format->kind != FORMAT_PLAIN)
        REFUSE(arena, "%s is not an order of axes, such as NHWC; see `ingot convert` for others",
               format->name);
    return format->name;
}

InputLayout parse_input_layout(Arena *arena, const char *text) {
    char *name = arena_printf(arena, "%s", text), *formats = strrchr(name, '=');
    if (!formats || formats == name)
        REFUSE(arena, "'%s' names no input; write NAME=NHWC", text);
    *formats++ = '\0';
    char *model = strchr(formats, ':');
    if (model)
        *model++ = '\0';

    InputLayout layout = {name, axis_letters(arena, formats)};
    layout.model = model                       ? axis_letters(arena, model)
                   : strlen(layout.given) == 4 ? "NCHW"
                                               : "NCDHW";
    if (strlen(layout.given) != strlen(layout.model))
        REFUSE(arena, "%s and %s do not have the same axes", layout.given, layout.model);
    if (!model && strcmp(layout.given, layout.model) == 0)
        REFUSE(arena,
               "the model is assumed to take %s already; if it takes another order, name "
               "that too, as in %s:%s",
               layout.model, text, strlen(layout.given) == 4 ? "NHWC" : "NDHWC");
    return layout;
}

static int axis_of(const char *letters, char letter) {
    return (int)(strchr(letters, letter) - letters);
}

OnnxValueInfo *find_fed_input(Arena *arena, OnnxGraph *graph, const char *option,
                              const char *name) {
    EACH (tensor, graph->initializers)
        if (strcmp((*tensor)->name, name) == 0)
            REFUSE(arena, "%s: '%s' has a value in the model, in the model's order", option, name);
    EACH (input, graph->inputs)
        if (strcmp(input->name, name) == 0)
            return input;
    Text names = {.arena = arena};
    EACH (input, graph->inputs)
        text_printf(&names, " '%s'", input->name);
    arena_fail(arena, INGOT_ERROR_INPUT, "%s: the model has no input '%s'; it has%s", option, name,
               names.length ? text_string(&names) : " none");
}

void declare_input_layout(Arena *arena, OnnxGraph *graph, const InputLayout *layout) {
    OnnxValueInfo *input = find_fed_input(arena, graph, "--input-layout", layout->input);
    const OnnxType *declared = input->type;
    int rank = (int)strlen(layout->given);
    if (declared->kind != TYPE_TENSOR || (declared->has_shape && declared->dims.count != rank))
        REFUSE(arena, "--input-layout: input '%s' is not a tensor of %d axes, so it cannot be %s",
               input->name, rank, layout->given);

    OnnxType type = {TYPE_TENSOR, declared->element_type, .has_shape = true};
    for (const char *letter = layout->given; *letter; letter++)
        PUSH(arena, type.dims,
             declared->has_shape ? declared->dims.items[axis_of(layout->model, *letter)]
                                 : (OnnxDim){-1, ""});
    input->type = COPY(arena, OnnxType, &type, 1);
}

Value *in_model_order(Builder *b, Value *input, const InputLayout *layout) {
    int order[MAX_RANK];
    for (int axis = 0; layout->model[axis]; axis++)
        order[axis] = axis_of(layout->given, layout->model[axis]);
    return ir_transpose(b, input, order);
}
