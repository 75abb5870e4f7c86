#include "onnx/ops/standard.h"

#include "onnx/importer.h"
#include "onnx/operators.h"
#include "onnx/ops/spatial.h"

#include <assert.h>

enum { DEFAULT_OPSET = 23 };

Value **standard_outputs(const Lowering *l, Standard standard) {
    OnnxNode node = {.name = l->node->name, .op_type = standard.op, .overload = ""};
    node.domain = standard.domain ? standard.domain : "";
    for (const OnnxAttr *attr = standard.attrs; attr && attr->name; attr++)
        PUSH(l->arena, node.attrs, *attr);
    for (int i = 0; standard.inherit && i < l->node->attrs.count; i++)
        PUSH(l->arena, node.attrs, l->node->attrs.items[i]);
    for (int i = 0; i < standard.input_count; i++)
        PUSH(l->arena, node.inputs, standard.op);
    for (int i = 0; i < larger(standard.outputs, 1); i++)
        PUSH(l->arena, node.outputs, standard.op);

    Lowering inner = {l->b, l->arena, .scope = l->scope, .node = &node};
    inner.opset = standard.opset ? standard.opset : DEFAULT_OPSET;
    const OpDef *def = inner.def = find_operator(l->scope->im, &node, inner.opset);
    assert(def && standard.input_count >= def->inputs.min);
    inner.input_count = standard.input_count;
    inner.output_count = node.outputs.count;
    inner.inputs =
        NEW(l->arena, Value *, def->inputs.max == VARIADIC ? inner.input_count : def->inputs.max);
    inner.outputs = NEW(l->arena, Value *, larger(def->outputs, 1));
    inner.output_types = NEW(l->arena, DType, larger(def->outputs, 1));
    for (int i = 0; i < inner.input_count; i++)
        inner.inputs[i] = standard.inputs[i];
    if (def->types)
        require_type(l, inner.inputs[0], def->types, "an input");
    Value *first = def->lower ? def->lower(&inner)
                   : inner.input_count == 1
                       ? ir_unary(l->b, def->scalar, inner.inputs[0])
                       : ir_binary(l->b, def->scalar, inner.inputs[0], inner.inputs[1]);
    inner.outputs[0] = first;
    return inner.outputs;
}

Value *lower_namesake(Lowering *l) {
    Value **results = standard_outputs(l, (Standard){l->def->name, l->inputs, l->input_count,
                                                     .inherit = true, .opset = l->def->variant});
    for (int i = 1; i < l->def->outputs; i++)
        l->outputs[i] = results[i];
    return results[0];
}

Value *required_input(const Lowering *l, int input, const char *what) {
    if (!l->inputs[input])
        ir_invalid(l->b, "its input %d, %s, must be given", input, what);
    return l->inputs[input];
}

void refuse_inputs(const Lowering *l, int first, const char *what) {
    for (int i = first; i < l->input_count; i++)
        if (l->inputs[i])
            ir_unsupported(l->b, "input %d is not supported; export the model without %s", i, what);
}

void refuse_attr(const Lowering *l, const char *name) {
    if (attr_int(l, name, 0) != 0)
        ir_unsupported(l->b, "attribute '%s' is not supported; export the model without it", name);
}

Value *with_bias(const Lowering *l, Value *x, Value *bias) {
    if (!bias)
        return x;
    require_rank(l, x, 1, MAX_RANK, "what the bias is added to");
    return ir_add(l->b, x, per_channel(l, bias, x->shape.dims[x->shape.rank - 1], "the bias"));
}

static Value *scale_operand(const Lowering *l, Value *scale) {
    require_type(l, scale, FLOATS, "a scale");
    return dim_is(shape_elements(scale->shape), 1) ? as_scalar(l, scale, "a scale") : scale;
}

Value *scale_sums(const Lowering *l, Value *sums, Value *left_scale, Value *right_scale) {
    Builder *b = l->b;
    Value *factor = ir_mul(b, scale_operand(l, left_scale), scale_operand(l, right_scale));
    return ir_mul(b, ir_cast(b, sums, factor->dtype), ir_broadcast(b, factor, sums->shape));
}
