#include "stand_in/types.h"

#include "onnx/tensor.h"
#include "stand_in/values.h"

#include <string.h>

struct OrtTensorTypeAndShapeInfo {
    ONNXTensorElementDataType element_type;
    bool has_shape;
    size_t rank;
    int64_t sizes[INGOT_MAX_RANK];
    char *names[INGOT_MAX_RANK]; /* NULL for "" */
};

enum { MOST_LAYERS = 4 };

struct OrtTypeInfo {
    /* From the outside in, as in a sequence of maps of tensors. One more ends the list. */
    ONNXType layers[MOST_LAYERS + 1];
    ONNXTensorElementDataType key_type; /* of the map among them */
    OrtTensorTypeAndShapeInfo tensor;   /* the innermost */
};

static void forget_names(OrtTensorTypeAndShapeInfo *info) {
    for (size_t axis = 0; axis < info->rank; axis++) {
        memory_free(info->names[axis]);
        info->names[axis] = NULL;
    }
}

OrtStatus *CreateTensorTypeAndShapeInfo(OrtTensorTypeAndShapeInfo **out) {
    NOT_NULL(out);
    CREATE(*out);
    return OK;
}

void ReleaseTensorTypeAndShapeInfo(OrtTensorTypeAndShapeInfo *info) {
    if (info)
        forget_names(info);
    memory_free(info);
}

OrtStatus *SetTensorElementType(OrtTensorTypeAndShapeInfo *info, ONNXTensorElementDataType type) {
    NOT_NULL(info);
    info->element_type = type;
    return OK;
}

OrtStatus *SetDimensions(OrtTensorTypeAndShapeInfo *info, const int64_t *sizes, size_t rank) {
    NOT_NULL(info && (sizes || !rank));
    if (rank > INGOT_MAX_RANK)
        return fail(INGOT_ERROR_UNSUPPORTED, "a tensor has at most %d axes, not %zu",
                    INGOT_MAX_RANK, rank);
    forget_names(info);
    info->has_shape = true;
    info->rank = rank;
    for (size_t axis = 0; axis < rank; axis++)
        info->sizes[axis] = sizes[axis];
    return OK;
}

OrtStatus *SetSymbolicDimensions(OrtTensorTypeAndShapeInfo *info, const char **names,
                                 size_t count) {
    NOT_NULL(info && (names || !count));
    for (size_t axis = 0; axis < count && axis < info->rank; axis++)
        TRY(replace_text(&info->names[axis], names[axis] ? names[axis] : ""));
    return OK;
}

OrtStatus *GetTensorElementType(const OrtTensorTypeAndShapeInfo *info,
                                ONNXTensorElementDataType *out) {
    NOT_NULL(info && out);
    *out = info->element_type;
    return OK;
}

OrtStatus *GetDimensionsCount(const OrtTensorTypeAndShapeInfo *info, size_t *out) {
    NOT_NULL(info && out);
    *out = info->rank;
    return OK;
}

OrtStatus *GetDimensions(const OrtTensorTypeAndShapeInfo *info, int64_t *out, size_t room) {
    NOT_NULL(info && (out || !room));
    for (size_t axis = 0; axis < room && axis < info->rank; axis++)
        out[axis] = info->sizes[axis];
    return OK;
}

OrtStatus *GetSymbolicDimensions(const OrtTensorTypeAndShapeInfo *info, const char **out,
                                 size_t room) {
    NOT_NULL(info && (out || !room));
    for (size_t axis = 0; axis < room && axis < info->rank; axis++)
        out[axis] = info->names[axis] ? info->names[axis] : "";
    return OK;
}

/* -1 if a size is open. */
OrtStatus *GetTensorShapeElementCount(const OrtTensorTypeAndShapeInfo *info, size_t *out) {
    NOT_NULL(info && out);
    int64_t count = 1;
    for (size_t axis = 0; axis < info->rank && count >= 0; axis++)
        count = info->sizes[axis] < 0 ? -1 : saturating_mul(count, info->sizes[axis]);
    *out = (size_t)count;
    return OK;
}

bool TensorTypeAndShape_HasShape(const OrtTensorTypeAndShapeInfo *info) {
    return info && info->has_shape;
}

static void describe_tensor(const OrtValue *value, OrtTensorTypeAndShapeInfo *info) {
    *info = (OrtTensorTypeAndShapeInfo){element_type_number(value->tensor.dtype), true,
                                        (size_t)value->tensor.rank};
    memcpy(info->sizes, value->shape, sizeof info->sizes);
}

OrtStatus *GetTensorTypeAndShape(const OrtValue *value, OrtTensorTypeAndShapeInfo **out) {
    NOT_NULL(value && out);
    TRY(require_tensor(value));
    CREATE(*out);
    describe_tensor(value, *out);
    return OK;
}

void ReleaseTypeInfo(OrtTypeInfo *type) {
    if (type)
        forget_names(&type->tensor);
    memory_free(type);
}

static Status hand_out(Status status, OrtTypeInfo *type, OrtTypeInfo **out_type) {
    if (status)
        ReleaseTypeInfo(type);
    else
        *out_type = type;
    return status;
}

OrtStatus *GetTypeInfo(const OrtValue *value, OrtTypeInfo **out) {
    NOT_NULL(value && out);
    OrtTypeInfo *type;
    CREATE(type);
    ONNXType *layer = type->layers;
    for (; value->item_count; value = value->items[value->item_count - 1]) {
        *layer++ = value->kind;
        if (value->kind == ONNX_TYPE_MAP)
            type->key_type = element_type_number(value->items[0]->tensor.dtype);
    }
    *layer = value->kind;
    if (value->kind == ONNX_TYPE_SEQUENCE) /* an empty one, whose type of element is not known */
        layer[1] = ONNX_TYPE_TENSOR;
    else if (value->kind == ONNX_TYPE_TENSOR && layer == type->layers)
        describe_tensor(value, &type->tensor);
    else if (value->kind == ONNX_TYPE_TENSOR) /* the elements of a container differ in shape */
        type->tensor.element_type = element_type_number(value->tensor.dtype);
    *out = type;
    return OK;
}

/* Reads the name of an element type, and the comma or bracket after it. */
static ONNXTensorElementDataType take_element_type(const char **text) {
    const char *start = *text;
    size_t length = strcspn(start, ",)");
    *text += length + (start[length] != '\0');
    for (int number = 1; onnx_dtype_numbered(number) != INGOT_UNDEFINED; number++) {
        const char *name = onnx_dtype_name(onnx_dtype_numbered(number));
        if (strlen(name) == length && strncmp(name, start, length) == 0)
            return (ONNXTensorElementDataType)number;
    }
    return ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
}

static ONNXType take_layer(const char **text) {
    static const char *const openings[] = {
        [ONNX_TYPE_TENSOR] = "tensor(",
        [ONNX_TYPE_SEQUENCE] = "seq(",
        [ONNX_TYPE_MAP] = "map(",
        [ONNX_TYPE_OPTIONAL] = "optional(",
    };
    for (size_t kind = 0; kind < COUNT(openings); kind++) {
        if (openings[kind] && strncmp(*text, openings[kind], strlen(openings[kind])) == 0) {
            *text += strlen(openings[kind]);
            return (ONNXType)kind;
        }
    }
    return ONNX_TYPE_UNKNOWN;
}

static Status describe_port(const DeclaredPort *port, OrtTypeInfo *type) {
    const char *text = port->onnx_type;
    for (int i = 0; i < MOST_LAYERS && (type->layers[i] = take_layer(&text)); i++) {
        if (type->layers[i] == ONNX_TYPE_MAP)
            type->key_type = take_element_type(&text);
        if (type->layers[i] == ONNX_TYPE_TENSOR)
            type->tensor.element_type = take_element_type(&text);
    }
    if (port->rank < 0)
        return OK;
    TRY(SetDimensions(&type->tensor, port->sizes, (size_t)port->rank));
    return SetSymbolicDimensions(&type->tensor, (const char **)port->dim_names, (size_t)port->rank);
}

Status type_of_port(const DeclaredPort *port, OrtTypeInfo **out_type) {
    OrtTypeInfo *type;
    CREATE(type);
    return hand_out(describe_port(port, type), type, out_type);
}

OrtStatus *GetOnnxTypeFromTypeInfo(const OrtTypeInfo *type, ONNXType *out) {
    NOT_NULL(type && out);
    *out = type->layers[0];
    return OK;
}

OrtStatus *GetDenotationFromTypeInfo(const OrtTypeInfo *type, const char **out,
                                     size_t *out_length) {
    NOT_NULL(type && out && out_length);
    *out = "";
    *out_length = 0;
    return OK;
}

/* The casts give what the type owns, or NULL if it is of another kind. */

OrtStatus *CastTypeInfoToTensorInfo(const OrtTypeInfo *type,
                                    const OrtTensorTypeAndShapeInfo **out) {
    NOT_NULL(type && out);
    *out = type->layers[0] == ONNX_TYPE_TENSOR ? &type->tensor : NULL;
    return OK;
}

OrtStatus *CastTypeInfoToSequenceTypeInfo(const OrtTypeInfo *type,
                                          const OrtSequenceTypeInfo **out) {
    NOT_NULL(type && out);
    *out = type->layers[0] == ONNX_TYPE_SEQUENCE ? type : NULL;
    return OK;
}

OrtStatus *CastTypeInfoToMapTypeInfo(const OrtTypeInfo *type, const OrtMapTypeInfo **out) {
    NOT_NULL(type && out);
    *out = type->layers[0] == ONNX_TYPE_MAP ? type : NULL;
    return OK;
}

OrtStatus *CastTypeInfoToOptionalTypeInfo(const OrtTypeInfo *type,
                                          const OrtOptionalTypeInfo **out) {
    NOT_NULL(type && out);
    *out = type->layers[0] == ONNX_TYPE_OPTIONAL ? type : NULL;
    return OK;
}

OrtStatus *GetMapKeyType(const OrtMapTypeInfo *type, ONNXTensorElementDataType *out) {
    NOT_NULL(type && out);
    *out = type->key_type;
    return OK;
}

static Status inner_type(const OrtTypeInfo *type, OrtTypeInfo **out_type) {
    OrtTypeInfo *inner;
    CREATE(inner);
    *inner = *type;
    memmove(inner->layers, inner->layers + 1, MOST_LAYERS * sizeof *inner->layers);
    memset(inner->tensor.names, 0, sizeof inner->tensor.names);
    Status status =
        SetSymbolicDimensions(&inner->tensor, (const char **)type->tensor.names, type->tensor.rank);
    return hand_out(status, inner, out_type);
}

OrtStatus *GetSequenceElementType(const OrtSequenceTypeInfo *type, OrtTypeInfo **out) {
    NOT_NULL(type && out);
    return inner_type(type, out);
}

OrtStatus *GetMapValueType(const OrtMapTypeInfo *type, OrtTypeInfo **out) {
    NOT_NULL(type && out);
    return inner_type(type, out);
}

OrtStatus *GetOptionalContainedTypeInfo(const OrtOptionalTypeInfo *type, OrtTypeInfo **out) {
    NOT_NULL(type && out);
    return inner_type(type, out);
}
