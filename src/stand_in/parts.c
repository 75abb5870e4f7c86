#include "stand_in/parts.h"

#include "tensor/dtype.h"

#include <string.h>

static bool is_part(const ingot_port *port, const char *part) {
    return *port->part && strcmp(port->part, part) == 0;
}

int part_count(const ingot_port *first) {
    if (is_part(first, "present"))
        return 1 + part_count(first + 1);
    return is_part(first, "keys") || is_part(first, "values") ? 2 : 1;
}

ingot_tensor fed_tensor(const OrtValue *value) {
    ingot_tensor tensor = value->tensor;
    tensor.data = tensor.data ? tensor.data : (void *)value->shape;
    return tensor;
}

static ingot_tensor zeros(Arena *arena, ingot_dtype dtype, int rank, const int64_t *sizes) {
    int64_t *shape = NEW(arena, int64_t, rank), bytes = (int64_t)element_bytes(dtype);
    for (int axis = 0; axis < rank; axis++) {
        shape[axis] = larger(sizes[axis], 0);
        bytes = saturating_mul(bytes, shape[axis]);
    }
    return (ingot_tensor){NEW(arena, char, bytes), (size_t)bytes, shape, rank, dtype};
}

static void require_kind(Arena *arena, const ingot_port *port, const OrtValue *value,
                         ONNXType kind) {
    if (value->kind != kind)
        arena_fail(arena, INGOT_ERROR_INPUT,
                   "input '%s' is another kind of value than the model's %s", port->name,
                   port->onnx_type);
}

static void sequence_to_parts(Arena *arena, const ingot_port *ports, const OrtValue *sequence,
                              ingot_tensor *out_parts) {
    require_kind(arena, ports, sequence, ONNX_TYPE_SEQUENCE);
    int64_t elements = 0, width = ports[1].shape[1];
    for (size_t i = 0; i < sequence->item_count; i++) {
        const OrtValue *item = sequence->items[i];
        require_kind(arena, ports, item, ONNX_TYPE_TENSOR);
        if (item->tensor.dtype != ports->dtype || item->tensor.rank > width)
            arena_fail(arena, INGOT_ERROR_INPUT,
                       "input '%s' holds a tensor of %s with %d axes, but the model takes %s",
                       ports->name, dtype_name(item->tensor.dtype), item->tensor.rank,
                       ports->onnx_type);
        elements += item->elements;
    }
    out_parts[0] = zeros(arena, ports->dtype, 1, &elements);
    out_parts[1] = zeros(arena, INGOT_INT64, 2, (int64_t[]){(int64_t)sequence->item_count, width});
    char *values = out_parts[0].data;
    int64_t *sizes = out_parts[1].data;
    for (size_t i = 0; i < sequence->item_count; i++) {
        ingot_tensor item = fed_tensor(sequence->items[i]);
        values = mempcpy(values, item.data, item.bytes);
        for (int axis = 0; axis < width; axis++)
            *sizes++ = axis < item.rank ? item.shape[axis] : -1;
    }
}

static void optional_to_parts(Arena *arena, const ingot_port *ports, const OrtValue *value,
                              ingot_tensor *out_parts) {
    bool is_present = value && value->kind != ONNX_TYPE_OPTIONAL;
    for (int i = 0; i < (is_present ? 1 : part_count(ports)); i++)
        out_parts[i] = zeros(arena, ports[i].dtype, ports[i].rank, ports[i].shape);
    *(bool *)out_parts[0].data = is_present;
    if (is_present)
        value_to_parts(arena, ports + 1, value, out_parts + 1);
}

void value_to_parts(Arena *arena, const ingot_port *ports, const OrtValue *value,
                    ingot_tensor *out_parts) {
    if (is_part(ports, "present")) {
        optional_to_parts(arena, ports, value, out_parts);
    } else if (!value && ports->fixed) {
        *out_parts = (ingot_tensor){NULL, 0, ports->shape, ports->rank, ports->dtype};
    } else if (!value) {
        arena_fail(arena, INGOT_ERROR_INPUT, "the model needs the input '%s', which was not given",
                   ports->name);
    } else if (is_part(ports, "values")) {
        sequence_to_parts(arena, ports, value, out_parts);
    } else if (is_part(ports, "keys")) {
        require_kind(arena, ports, value, ONNX_TYPE_MAP);
        out_parts[0] = fed_tensor(value->items[0]);
        out_parts[1] = fed_tensor(value->items[1]);
    } else {
        require_kind(arena, ports, value, ONNX_TYPE_TENSOR);
        *out_parts = fed_tensor(value);
        if (ports->rank == 0 && value->elements == 1) /* a scalar may come in a list of one */
            out_parts->rank = 0;
    }
}

static Status fill_with_tensors(OrtValue *sequence, const ingot_tensor *values,
                                const ingot_tensor *shapes) {
    ingot_tensor item = *values;
    int64_t width = shapes->shape[1];
    for (size_t i = 0; i < sequence->item_count; i++) {
        item.shape = (const int64_t *)shapes->data + (int64_t)i * width;
        for (item.rank = 0; item.rank < width && item.shape[item.rank] >= 0;)
            item.rank++;
        TRY(tensor_copy(&default_allocator, &item, &sequence->items[i]));
        item.data = (char *)item.data + sequence->items[i]->tensor.bytes;
    }
    return OK;
}

static Status fill_with_maps(OrtValue *sequence, const ingot_tensor *keys,
                             const ingot_tensor *rows) {
    ingot_tensor row = *rows;
    for (size_t i = 0; i < sequence->item_count; i++) {
        TRY(map_create(keys, &row, keys->shape[0], &sequence->items[i]));
        row.data = (char *)row.data + (size_t)keys->shape[0] * element_bytes(row.dtype);
    }
    return OK;
}

Status value_from_parts(const ingot_port *ports, const ingot_tensor *parts, OrtValue **out_value) {
    if (is_part(ports, "present"))
        return *(const bool *)parts->data ? value_from_parts(ports + 1, parts + 1, out_value)
                                          : container_create(ONNX_TYPE_OPTIONAL, 0, out_value);
    if (part_count(ports) == 1)
        return tensor_copy(&default_allocator, parts, out_value);
    bool has_maps = is_part(ports, "keys");
    if (has_maps && parts[1].rank == 1)
        return map_create(parts, parts + 1, parts->shape[0], out_value);
    OrtValue *sequence = NULL;
    TRY(container_create(ONNX_TYPE_SEQUENCE, (size_t)parts[1].shape[0], &sequence));
    Status status = (has_maps ? fill_with_maps : fill_with_tensors)(sequence, parts, parts + 1);
    return value_hand_out(status, sequence, out_value);
}
