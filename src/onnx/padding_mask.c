#include "onnx/padding_mask.h"

#include "onnx/import.h"

#include <string.h>

static bool shares_size(const OnnxGraph *graph, const OnnxValueInfo *mask, OnnxDim size) {
    EACH (input, graph->inputs)
        EACH (dim, input->type->dims)
            if (input != mask && onnx_names_a_size(size.name) && strcmp(dim->name, size.name) == 0)
                return true;
    return false;
}

void share_sizes_of_mask(Arena *arena, OnnxGraph *graph, const char *mask_name) {
    const OnnxValueInfo *mask = NULL;
    EACH (input, graph->inputs)
        if (strcmp(input->name, mask_name) == 0 && input->type->dims.count == 2)
            mask = input;
    if (!mask)
        return;
    OnnxDim sizes[] = {mask->type->dims.items[0], mask->type->dims.items[1]};
    bool length_is_open = sizes[1].size < 0;
    if (shares_size(graph, mask, sizes[length_is_open]))
        return;
    for (int axis = 0; axis < 2; axis++)
        if (!onnx_names_a_size(sizes[axis].name))
            sizes[axis].name = arena_printf(arena, "%s.%s", mask_name, axis ? "length" : "batch");
    EACH (input, graph->inputs) {
        OnnxType type = *input->type;
        if (type.dims.count < 2 || (type.dims.items[1].size < 0) != length_is_open)
            continue;
        MOVE_LIST(arena, type.dims);
        for (int axis = 0; axis < 2; axis++)
            if (type.dims.items[axis].size < 0 && sizes[axis].size < 0)
                type.dims.items[axis] = sizes[axis];
        input->type = COPY(arena, OnnxType, &type, 1);
    }
}
