#include "runtime/bind/custom_node.h"

#include <stdio.h>
#include <string.h>

enum { DEFAULT_TILING_BYTES = 16 << 10, DEFAULT_COST = 16 };

PRINTF_LIKE(2) static int32_t record_failure(ingot_node *node, const char *format, ...) {
    NodeRecord *record = (NodeRecord *)node;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(record->message, sizeof record->message, format, arguments);
    va_end(arguments);
    return INGOT_KERNEL_INVALID;
}

static ingot_attribute attribute_of(Arena *arena, const PlanAttribute *plan) {
    if (plan->dtype != INGOT_STRING)
        return (ingot_attribute){plan->name, plan->dtype,
                                 (int64_t)plan->numbers.size / dtype_size(plan->dtype),
                                 arena_copy(arena, plan->numbers.data, plan->numbers.size, 1)};
    ingot_string *strings = NEW(arena, ingot_string, plan->strings.count);
    for (int i = 0; i < plan->strings.count; i++) {
        Bytes text = plan->strings.items[i];
        strings[i] = (ingot_string){(const char *)text.data, (int64_t)text.size};
    }
    return (ingot_attribute){plan->name, INGOT_STRING, plan->strings.count, strings};
}

typedef struct {
    Strings ports;
    LIST(int) operands;
    int present;
} Places;

static void add_places(Arena *arena, Places *places, const ingot_operator_port *declared,
                       ArgPorts ports) {
    for (int i = 0; i < ports.count; i++) {
        ArgPort port = ports.items[i];
        for (uint32_t k = 0; k < (port.kind == INGOT_DYNAMIC ? port.count : 1); k++) {
            PUSH(arena, places->ports, declared[i].name);
            PUSH(arena, places->operands, port.count ? places->present++ : -1);
        }
    }
}

CustomNode *custom_node_create(Arena *arena, const Instance *instance, const PlanCustom *plan,
                               int workspace_count) {
    const ingot_operator *op = instance->op;
    Places places = {0};
    add_places(arena, &places, op->inputs, plan->inputs);
    int inputs = places.operands.count;
    add_places(arena, &places, op->outputs, plan->outputs);
    int outputs = places.operands.count - inputs;
    for (int i = 0; i < workspace_count; i++)
        PUSH(arena, places.operands, places.present++);
    PUSH(arena, places.ports, NULL);

    ingot_attribute *attributes = NEW(arena, ingot_attribute, plan->attributes.count);
    for (int i = 0; i < plan->attributes.count; i++)
        attributes[i] = attribute_of(arena, &plan->attributes.items[i]);
    ingot_node node = {
        .size = sizeof node,
        .op_type = op->type,
        .instance = instance->state,
        .attributes = attributes,
        .attribute_count = plan->attributes.count,
        .input_count = inputs,
        .output_count = outputs,
        .workspace_count = workspace_count,
        .input_ports = places.ports.items,
        .output_ports = places.ports.items + inputs,
        .refuse = record_failure,
        .handle = plan->handle,
        .launch = (int32_t)plan->launch,
    };
    return COPY(arena, CustomNode,
                (&(CustomNode){op, node, places.operands.count, places.operands.items}), 1);
}

size_t node_record_bytes(const CustomNode *node) {
    return (size_t)round_up(
        (int64_t)(sizeof(NodeRecord) + (size_t)node->tensor_count * sizeof(ingot_tensor)), 32);
}

void node_record_init(NodeRecord *record, const CustomNode *node,
                      const ingot_tensor_desc *operands) {
    record->node = node->node;
    record->node.inputs = record->tensors;
    record->node.outputs = record->tensors + node->node.input_count;
    record->node.workspaces = record->node.outputs + node->node.output_count;
    record->shared = node;
    record->message[0] = '\0';
    for (int i = 0; i < node->tensor_count; i++) {
        record->tensors[i] = (ingot_tensor){.dtype = INGOT_UNDEFINED};
        if (!operands || node->operands[i] < 0)
            continue;
        const ingot_tensor_desc *desc = &operands[node->operands[i]];
        size_t bytes = (size_t)dtype_size(desc->dtype);
        for (int axis = 0; axis < desc->rank; axis++)
            bytes *= (size_t)desc->shape[axis];
        record->tensors[i] = (ingot_tensor){NULL, bytes, desc->shape, desc->rank, desc->dtype};
    }
}

int64_t operator_cost(const ingot_operator *op) {
    return op->cost > 0 ? op->cost : DEFAULT_COST;
}

size_t operator_tiling_bytes(const ingot_operator *op) {
    return op->tiling_bytes || !op->tile ? op->tiling_bytes : DEFAULT_TILING_BYTES;
}

Status node_record_status(const NodeRecord *record, int32_t code, ingot_error_kind kind) {
    if (code == INGOT_KERNEL_OK)
        return OK;
    return *record->message
               ? fail(kind, "%s", record->message)
               : fail(kind, "operator '%s' failed with status %d", record->node.op_type, code);
}
