#include "runtime/bind/custom_step.h"

#include <string.h>

static int32_t execute(const void *args, ingot_work *work) {
    NodeRecord *record = (NodeRecord *)args;
    record->node.work = work;
    record->message[0] = '\0';
    int32_t status = record->shared->op->execute(&record->node);
    if (*record->message)
        work->fault.message = record->message;
    return status;
}

void custom_step_create(ingot_context *context, BoundKernel *bound) {
    Arena *arena = &context->arena;
    const PlanStep *step = bound->step;
    const Instance *instance = registry_find(context->model->operators, step->custom.type);
    const ingot_operator *op = instance->op;
    int workspaces = step->outputs.count - (int)tensors_in(step->custom.outputs);
    bound->custom.node = custom_node_create(arena, instance, &step->custom, workspaces);
    if (step->custom.launch == 0 || context->last_node.op != op)
        context->last_node = (Instance){op, arena_alloc(arena, op->state_bytes, 1)};
    bound->custom.node->node.state = context->last_node.state;
    bound->custom.node->node.tiling = &bound->tiling;
    bound->run = step->kernel ? op->kernels[step->kernel - 1] : execute;
    bound->needs_refresh = step->custom.refresh != REFRESH_ANNOTATED;
    bound->slots_bytes = op->args_bytes;
    bound->slots_offset = node_record_bytes(bound->custom.node);
    bound->custom.tiling_record = arena_alloc(arena, bound->slots_offset, 1);
    bound->tiling.op_type = op->type;
    bound->tiling.output_count -= workspaces;
    bound->tiling.tiling_data = arena_alloc(arena, operator_tiling_bytes(op), 1);
}

/* Operators rely on this, whatever a damaged file says. */
static bool is_dense(const ingot_tensor_desc *desc) {
    int64_t span = 1;
    bool dense = true;
    for (int axis = desc->rank - 1; axis >= 0; axis--) {
        if (desc->shape[axis] == 0)
            return true;
        dense = dense && (desc->shape[axis] == 1 || desc->strides[axis] == span) &&
                checked_mul(span, desc->shape[axis], &span);
    }
    return dense;
}

Status custom_step_tile(ingot_context *context, BoundKernel *bound) {
    (void)context;
    ingot_tiling *tiling = &bound->tiling;
    for (int i = 0; i < bound->operand_count; i++)
        if (!is_dense(&tiling->inputs[i]))
            return fail(INGOT_ERROR_INVALID_MODEL,
                        "the plan is inconsistent: a custom step's operand is not dense");
    tiling->block_dim = 1;
    tiling->tiling_key = tiling->scratch_bytes = 0;
    tiling->cost = operator_cost(bound->custom.node->op);
    for (int axis = 0; tiling->output_count && axis < tiling->outputs->rank; axis++)
        tiling->cost =
            smaller(tiling->cost, INT32_MAX) * smaller(tiling->outputs->shape[axis], INT32_MAX);
    if (!bound->custom.node->op->tile)
        return OK;
    NodeRecord *record = bound->custom.tiling_record;
    node_record_init(record, bound->custom.node, tiling->inputs);
    TRY_IN(node_record_status(record, bound->custom.node->op->tile(&record->node), INGOT_ERROR_RUN),
           "%s", step_source(bound->step, 0));
    if (bound->run == execute)
        tiling->block_dim = smaller(tiling->block_dim, 1);
    return OK;
}

Status custom_step_refresh(const ingot_context *context, const BoundKernel *bound, uint8_t *block,
                           bool stale) {
    const CustomNode *node = bound->custom.node;
    NodeRecord *record = (NodeRecord *)block;
    if (stale) {
        memset(block, 0, bound->slots_offset + bound->slots_bytes);
        node_record_init(record, node, bound->tiling.inputs);
        record->node.args = block + bound->slots_offset;
    }
    bool moved = stale;
    for (int i = 0; i < node->tensor_count; i++) {
        void *data =
            node->operands[i] < 0 ? NULL : operand_address(&bound->operands[node->operands[i]]);
        moved |= record->tensors[i].data != data;
        record->tensors[i].data = data;
    }
    if (stale || (moved && !node->op->update_args))
        TRY(bound_kernel_fill(context, bound, block));
    if (!moved || !node->op->update_args)
        return OK;
    record->message[0] = '\0';
    return status_in(
        node_record_status(record, node->op->update_args(&record->node), INGOT_ERROR_RUN), "%s",
        step_source(bound->step, 0));
}

/* The operator's `execute` gets the record, and a kernel of its own gets the slots. */
const void *custom_step_arguments(const BoundKernel *bound, const uint8_t *block) {
    return bound->run == execute ? block : block + bound->slots_offset;
}
