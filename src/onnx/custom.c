#include "onnx/custom.h"

#include "ir/custom.h"

#include <inttypes.h>
#include <string.h>

void index_custom_operators(Importer *im, Registry *registry) {
    im->custom_operators = registry;
    if (registry)
        registry_list(registry, im->arena, &im->custom_types);
}

/* A type that names the node's domain comes before one that names none. */
static const char *type_of(const Importer *im, const OnnxNode *node) {
    const char *found = NULL;
    size_t domain = strlen(node->domain);
    EACH (type, im->custom_types) {
        if (strcmp(*type, node->op_type) == 0)
            found = *type;
        if (strncmp(*type, node->domain, domain) == 0 && strncmp(*type + domain, "::", 2) == 0 &&
            strcmp(*type + domain + 2, node->op_type) == 0)
            return *type;
    }
    return found;
}

#define NUMBERS_OF(items, count)                                                                   \
    ((Bytes){(const uint8_t *)(items), (size_t)(count) * sizeof *(items)})

static void add_attribute(Lowering *l, PlanCustom *plan, const OnnxAttr *written) {
    const OnnxAttr *attr = find_attr_of_any_kind(l, written->name);
    if (!attr)
        return;
    PlanAttribute out = {written->name, INGOT_STRING};
    switch (attr->kind) {
    case ATTR_INT:
        out = (PlanAttribute){out.name, INGOT_INT64, NUMBERS_OF(&attr->integer, 1)};
        break;
    case ATTR_FLOAT:
        out = (PlanAttribute){out.name, INGOT_FLOAT, NUMBERS_OF(&attr->number, 1)};
        break;
    case ATTR_INTS:
        out =
            (PlanAttribute){out.name, INGOT_INT64, NUMBERS_OF(attr->ints.items, attr->ints.count)};
        break;
    case ATTR_FLOATS:
        out = (PlanAttribute){out.name, INGOT_FLOAT,
                              NUMBERS_OF(attr->floats.items, attr->floats.count)};
        break;
    case ATTR_STRING: PUSH(l->arena, out.strings, attr->text); break;
    case ATTR_STRINGS:
        EACH (text, attr->texts)
            PUSH(l->arena, out.strings, *text);
        break;
    default: {
        Value *x = attr->kind == ATTR_TENSOR ? attr_tensor(l, out.name) : NULL;
        if (!x || x->dtype == INGOT_STRING)
            ir_unsupported(l->b, "attribute '%s' of a custom operator must hold numbers or strings",
                           out.name);
        size_t bytes = (size_t)(shape_elements(x->shape).constant * dtype_size(x->dtype));
        out = (PlanAttribute){out.name, x->dtype, {constant_data(l, x, out.name), bytes}};
    }
    }
    PUSH(l->arena, plan->attributes, out);
}

/* ONNX lists tensors flat. The last dynamic port takes those that the other ports leave, and an
 * earlier one as many as the attribute NAME_count says. Returns how many places each port has. */
static ArgPorts share_out(Lowering *l, const ingot_operator_port *declared, int listed,
                          const char *side) {
    ArgPorts ports = {0};
    int count = operator_port_count(declared), last_dynamic = -1;
    for (int i = 0; i < count; i++)
        last_dynamic = declared[i].kind == INGOT_DYNAMIC ? i : last_dynamic;
    int64_t taken = 0;
    for (int i = 0; i < count; i++) {
        int64_t places = 1;
        if (declared[i].kind == INGOT_DYNAMIC) {
            const char *name = arena_printf(l->arena, "%s_count", declared[i].name);
            if (i != last_dynamic)
                require_attr(l, name);
            places = attr_int(l, name, larger(listed - taken - (count - 1 - i), 0));
            if (places < 0 || places > listed)
                ir_invalid(l->b, "attribute '%s' is %" PRId64 ", but it has %d %ss", name, places,
                           listed, side);
        }
        PUSH(l->arena, ports, (ArgPort){declared[i].kind, (uint32_t)places});
        taken += places;
    }
    if (taken < listed)
        ir_invalid(l->b, "it has %d %ss, but the operator has room for %" PRId64, listed, side,
                   taken);
    return ports;
}

static Value *lower_custom(Lowering *l) {
    const Importer *im = l->scope->im;
    PlanCustom plan = {type_of(im, l->node)};
    const Instance *instance;
    arena_check(l->arena, registry_get(im->custom_operators, plan.type, &instance));
    const ingot_operator *op = instance->op;
    EACH (attr, l->node->attrs)
        add_attribute(l, &plan, attr);
    plan.inputs = share_out(l, op->inputs, l->input_count, "input");
    plan.outputs = share_out(l, op->outputs, l->output_count, "output");

    Values inputs = {0};
    for (int i = 0, at = 0; i < plan.inputs.count; i++) {
        ArgPort *port = &plan.inputs.items[i];
        for (uint32_t places = port->count; places > 0; places--, at++) {
            if (at < l->input_count && l->inputs[at])
                PUSH(l->arena, inputs, rounded_input(l, at));
            else if (port->kind == INGOT_OPTIONAL)
                port->count = 0;
            else
                ir_invalid(l->b, "its input '%s' is required", op->inputs[i].name);
        }
    }
    Values outputs = ir_custom(l->b, instance, plan, inputs);
    for (int i = 0; i < l->output_count; i++) {
        l->outputs[i] = outputs.items[i];
        l->output_types[i] = INGOT_FLOAT;
    }
    return NULL;
}

const OpDef *find_custom_operator(const Importer *im, const OnnxNode *node) {
    static const OpDef custom = {"", .inputs = {0, VARIADIC}, .lower = lower_custom,
                                 .outputs = VARIADIC};
    return im->custom_types.count && type_of(im, node) ? &custom : NULL;
}
