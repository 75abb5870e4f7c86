#include "onnx/importer.h"

#include <string.h>

static const OnnxAttr *attr_named(const OnnxAttrs *attrs, const char *name) {
    EACH (attr, *attrs)
        if (strcmp(attr->name, name) == 0)
            return attr;
    return NULL;
}

/* Within a function, an attribute may stand for one of its caller's. */
const OnnxAttr *find_attr_of_any_kind(const Lowering *l, const char *name) {
    const OnnxAttr *attr = attr_named(&l->node->attrs, name);
    if (!attr || !attr->reference)
        return attr;
    if (!l->scope->caller)
        ir_invalid(l->b, "attribute '%s' refers to another, outside any function", name);
    const OnnxAttr *given = find_attr_of_any_kind(l->scope->caller, attr->reference);
    if (given)
        return given;
    const OnnxAttr *fallback = attr_named(&l->scope->function->defaults, attr->reference);
    return fallback && !fallback->reference ? fallback : NULL;
}

const OnnxAttr *find_attr(const Lowering *l, const char *name, AttrKind kind) {
    static const char *const kinds[] = {
        [ATTR_FLOAT] = "a float",
        [ATTR_INT] = "an integer",
        [ATTR_STRING] = "a string",
        [ATTR_TENSOR] = "a tensor",
        [ATTR_GRAPH] = "a graph",
        [ATTR_FLOATS] = "a list of floats",
        [ATTR_INTS] = "a list of integers",
        [ATTR_STRINGS] = "a list of strings",
        [ATTR_TYPE] = "a type",
    };
    const OnnxAttr *attr = find_attr_of_any_kind(l, name);
    if (attr && attr->kind != kind)
        ir_invalid(l->b, "attribute '%s' must be %s", name, kinds[kind]);
    return attr;
}

bool has_attr(const Lowering *l, const char *name) {
    return find_attr_of_any_kind(l, name);
}

void require_attr(const Lowering *l, const char *name) {
    if (!has_attr(l, name))
        ir_invalid(l->b, "attribute '%s' is required", name);
}

int64_t attr_int(const Lowering *l, const char *name, int64_t fallback) {
    const OnnxAttr *attr = find_attr(l, name, ATTR_INT);
    return attr ? attr->integer : fallback;
}

float attr_float(const Lowering *l, const char *name, float fallback) {
    const OnnxAttr *attr = find_attr(l, name, ATTR_FLOAT);
    return attr ? attr->number : fallback;
}

const char *attr_string(const Lowering *l, const char *name, const char *fallback) {
    const OnnxAttr *attr = find_attr(l, name, ATTR_STRING);
    return attr ? (const char *)attr->text.data : fallback;
}

Ints attr_ints(const Lowering *l, const char *name) {
    const OnnxAttr *attr = find_attr(l, name, ATTR_INTS);
    return attr ? attr->ints : (Ints){0};
}

Floats attr_floats(const Lowering *l, const char *name) {
    const OnnxAttr *attr = find_attr(l, name, ATTR_FLOATS);
    return attr ? attr->floats : (Floats){0};
}

Texts attr_texts(const Lowering *l, const char *name) {
    const OnnxAttr *attr = find_attr(l, name, ATTR_STRINGS);
    return attr ? attr->texts : (Texts){0};
}

Value *attr_tensor(const Lowering *l, const char *name) {
    const OnnxAttr *attr = find_attr(l, name, ATTR_TENSOR);
    return attr ? tensor_value(l->b, l->scope->im->files, attr->tensor) : NULL;
}

const OnnxGraph *attr_graph(const Lowering *l, const char *name) {
    require_attr(l, name);
    if (attr_named(&l->node->attrs, name)->reference)
        ir_unsupported(l->b, "a graph cannot be passed to a function; inline the function");
    return find_attr(l, name, ATTR_GRAPH)->graph;
}

DType attr_dtype(const Lowering *l, const char *name, DType fallback) {
    int64_t element_type = attr_int(l, name, 0);
    return element_type ? dtype_from_onnx(l->arena, element_type) : fallback;
}

int attr_choice(const Lowering *l, const char *name, const char *const *choices) {
    const char *given = attr_string(l, name, choices[0]);
    for (int i = 0; choices[i]; i++)
        if (strcmp(given, choices[i]) == 0)
            return i;
    Text known = {.arena = l->arena};
    for (int i = 0; choices[i]; i++)
        text_printf(&known, "%s'%s'", i == 0 ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
    ir_invalid(l->b, "attribute '%s' is '%s', but must be %s", name, given, text_string(&known));
}

int attr_axis(const Lowering *l, const char *name, int64_t fallback, int rank) {
    return normal_axis(l, attr_int(l, name, fallback), rank);
}
