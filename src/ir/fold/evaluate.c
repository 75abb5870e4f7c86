/* Computes constants with the built-in kernels. The builder has bounded each recipe's depth. */
#include "ir/build/emit.h"
#include "ir/builtin_call.h"
#include "ir/custom.h"
#include "kernels/builtin/core.h"

#include <assert.h>

typedef struct {
    DType dtype;
    const uint8_t *base;
    Strided layout;
} Tensor;

static void *address_of(Tensor t) {
    return t.base ? (void *)(t.base + t.layout.offset.constant * dtype_size(t.dtype)) : NULL;
}

static Tensor allocate(Arena *arena, DType dtype, Shape shape) {
    size_t count = (size_t)shape_elements(shape).constant;
    return (Tensor){dtype, arena_alloc(arena, count, (size_t)dtype_size(dtype)),
                    strided_dense(arena, shape)};
}

/* Weights are used where the file has them. Only the span that `t` covers is copied. */
static Tensor aligned(Arena *arena, Tensor t) {
    int64_t width = dtype_size(t.dtype), first = 0, last = 0;
    if (!t.base || (uintptr_t)t.base % (uintptr_t)smaller(width, 8) == 0)
        return t;
    if (shape_is_empty(t.layout.shape))
        return allocate(arena, t.dtype, t.layout.shape);
    for (int i = 0; i < t.layout.shape.rank; i++) {
        int64_t reach = (t.layout.shape.dims[i].constant - 1) * t.layout.strides[i].constant;
        *(reach < 0 ? &first : &last) += reach;
    }
    t.base = arena_copy(arena, (uint8_t *)address_of(t) + first * width, (size_t)(last - first + 1),
                        (size_t)width);
    t.layout.offset = dim_of(-first);
    return t;
}

static const int64_t *numbers(Arena *arena, const Dim *dims, int count) {
    int64_t *values = NEW(arena, int64_t, count);
    for (int i = 0; i < count; i++)
        values[i] = dims[i].constant;
    return values;
}

static void run(Arena *arena, BuiltinCall call, const Tensor *operands, int inputs, int outputs) {
    Arena *scratch = arena_child(arena);
    ingot_tensor_desc *descs = NEW(scratch, ingot_tensor_desc, inputs + outputs);
    void **data = NEW(scratch, void *, inputs + outputs);
    for (int i = 0; i < inputs + outputs; i++) {
        Tensor t = aligned(scratch, operands[i]);
        int rank = t.layout.shape.rank;
        descs[i] = (ingot_tensor_desc){t.dtype, rank, numbers(scratch, t.layout.shape.dims, rank),
                                       numbers(scratch, t.layout.strides, rank)};
        data[i] = address_of(t);
    }
    ingot_tiling tiling = {.op_type = call.custom ? call.custom->plan.type
                                                  : builtin_find(call.kernel)->name,
                           .inputs = descs,
                           .outputs = descs + inputs,
                           .input_count = inputs,
                           .output_count = outputs,
                           .params = numbers(scratch, call.params.items, call.params.count),
                           .param_count = call.params.count};
    if (call.custom)
        custom_evaluate(scratch, call.custom, &tiling, data);
    else
        builtin_run_once(scratch, call.kernel, &tiling, data, NULL);
    arena_release(scratch);
}

static void copy(Arena *arena, Tensor from, Tensor to) {
    if (!shape_is_empty(to.layout.shape))
        run(arena, (BuiltinCall){K_COPY}, (Tensor[]){from, to}, 1, 1);
}

static Tensor laid_out(Arena *arena, Tensor t, LayoutNeed need) {
    if (strided_meets(t.layout, need))
        return t;
    Tensor dense = allocate(arena, t.dtype, t.layout.shape);
    copy(arena, t, dense);
    return dense;
}

static Tensor evaluate(const Value *value, Arena *arena);

static Tensor evaluate_view(const Node *view, Arena *arena) {
    Tensor t = evaluate(view->inputs[0], arena);
    while (!strided_view(arena, view, t.layout, &t.layout))
        t = laid_out(arena, t, LAYOUT_DENSE);
    return t;
}

static Tensor evaluate_concat(const Node *node, Arena *arena) {
    Tensor whole = allocate(arena, node->outputs->dtype, node->outputs->shape), place = whole;
    Arena *scratch = arena_child(arena);
    for (int i = 0; i < node->input_count; i++) {
        place.layout.shape = node->inputs[i]->shape;
        copy(scratch, evaluate(node->inputs[i], scratch), place);
        place.layout.offset.constant += place.layout.shape.dims[node->axis].constant *
                                        place.layout.strides[node->axis].constant;
        arena_release(scratch);
    }
    return whole;
}

static Tensor *evaluate_kernel(const Node *node, Arena *arena) {
    Tensor *operands = NEW(arena, Tensor, node->input_count + node->output_count);
    Tensor *outputs = operands + node->input_count;
    Arena *scratch = arena_child(arena);
    for (int i = 0; i < node->input_count; i++)
        operands[i] = node->inputs[i] ? laid_out(scratch, evaluate(node->inputs[i], scratch),
                                                 layout_needed(node, i))
                                      : (Tensor){INGOT_UNDEFINED};
    for (int i = 0; i < node->output_count; i++)
        outputs[i] = allocate(arena, node->outputs[i].dtype, node->outputs[i].shape);
    run(scratch, builtin_call_for(scratch, node), operands, node->input_count, node->output_count);
    arena_release(scratch);
    return outputs;
}

static Tensor evaluate_output(const Node *node, int output, Arena *arena) {
    if (node->primitive == P_CONSTANT)
        return (Tensor){node->outputs->dtype, node->data,
                        strided_dense(arena, node->outputs->shape)};
    if (is_view(node->primitive))
        return evaluate_view(node, arena);
    if (node->primitive == P_CONCAT)
        return evaluate_concat(node, arena);
    return evaluate_kernel(node, arena)[output];
}

static Tensor evaluate(const Value *value, Arena *arena) {
    return evaluate_output(value->node, (int)(value - value->node->outputs), arena);
}

static void *dense_data(Arena *arena, Tensor t) {
    return address_of(aligned(arena, laid_out(arena, t, LAYOUT_DENSE)));
}

void **evaluate_node(const Node *node, Arena *arena) {
    void **data = NEW(arena, void *, node->output_count);
    if (node->output_count == 1) {
        data[0] = dense_data(arena, evaluate_output(node, 0, arena));
        return data;
    }
    Tensor *outputs = evaluate_kernel(node, arena);
    for (int i = 0; i < node->output_count; i++)
        data[i] = address_of(outputs[i]);
    return data;
}

const void *ir_evaluate(const Module *module, const Value *value, Arena *temporary) {
    assert(value->constant);
    Dim work = dim_add(dim_of(value->node->recipe.work), shape_elements(value->shape));
    if (!made_by(value, P_CONSTANT))
        ir_charge_fold_budget(module, work.constant, temporary);
    return dense_data(temporary, evaluate(value, temporary));
}
