#include "onnx/importer.h"

static const char *element_text(Arena *arena, const OnnxType *type) {
    return onnx_dtype_name(dtype_from_onnx(arena, type->element_type));
}

static const char *type_text(Arena *arena, const OnnxType *type) {
    switch (type->kind) {
    case TYPE_TENSOR:
        return arena_printf(arena, "tensor(%s)",
                            type->element_type ? element_text(arena, type) : "undefined");
    case TYPE_SEQUENCE: return arena_printf(arena, "seq(%s)", type_text(arena, type->inner));
    case TYPE_OPTIONAL: return arena_printf(arena, "optional(%s)", type_text(arena, type->inner));
    case TYPE_MAP:
        return arena_printf(arena, "map(%s,%s)", element_text(arena, type),
                            type_text(arena, type->inner));
    default: return "";
    }
}

static DeclaredPort declared_port(Arena *arena, const OnnxValueInfo *info, bool has_default) {
    const OnnxType *tensor = info->type;
    while (tensor->inner)
        tensor = tensor->inner;
    int rank = tensor->dims.count;
    int64_t *sizes = NEW(arena, int64_t, rank);
    const char **names = NEW(arena, const char *, rank);
    for (int axis = 0; axis < rank; axis++) {
        sizes[axis] = larger(tensor->dims.items[axis].size, -1);
        names[axis] = tensor->dims.items[axis].name;
    }
    return (DeclaredPort){
        info->name, type_text(arena, info->type), tensor->has_shape ? rank : -1, sizes, names,
        has_default};
}

Signature signature_of(Arena *arena, const OnnxModel *model) {
    Signature signature = {0};
    Map initializers = {.arena = arena};
    EACH (tensor, model->graph->initializers)
        *name_slot(&initializers, (*tensor)->name) = *tensor;
    EACH (input, model->graph->inputs) {
        bool has_default = name_get(&initializers, input->name);
        if (!has_default || initializers_are_inputs(model))
            PUSH(arena, signature.inputs, declared_port(arena, input, has_default));
    }
    EACH (output, model->graph->outputs)
        PUSH(arena, signature.outputs, declared_port(arena, output, false));
    EACH (entry, model->metadata)
        PUSH(arena, signature.metadata, *entry);
    return signature;
}
