/* Tensors, and what all values have in common. */
#include "onnx/tensor.h"
#include "stand_in/values.h"

#include <inttypes.h>
#include <string.h>

size_t element_bytes(ingot_dtype dtype) {
    return dtype == INGOT_STRING ? sizeof(ingot_string) : (size_t)dtype_size(dtype);
}

ONNXTensorElementDataType element_type_number(ingot_dtype dtype) {
    for (int number = 1; onnx_dtype_numbered(number) != INGOT_UNDEFINED; number++)
        if (onnx_dtype_numbered(number) == dtype)
            return (ONNXTensorElementDataType)number;
    return ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
}

OrtValue *value_retain(const OrtValue *value) {
    OrtValue *shared = (OrtValue *)value;
    shared->references++;
    return shared;
}

void ReleaseValue(OrtValue *value) {
    if (!value || atomic_fetch_sub(&value->references, 1) > 1)
        return;
    for (size_t i = 0; i < value->item_count; i++)
        ReleaseValue(value->items[i]);
    if (value->owner) {
        const ingot_string *strings = value->tensor.data;
        for (int64_t i = 0; value->tensor.dtype == INGOT_STRING && i < value->elements; i++)
            memory_free((char *)strings[i].text);
        value->owner->Free(value->owner, value->tensor.data);
    }
    memory_free(value->items);
    memory_free(value);
}

Status value_hand_out(Status status, OrtValue *value, OrtValue **out_value) {
    if (status)
        ReleaseValue(value);
    else
        *out_value = value;
    return status;
}

static Status count_elements(ingot_dtype dtype, const int64_t *shape, size_t rank,
                             int64_t *out_count) {
    if (dtype == INGOT_UNDEFINED)
        return fail(INGOT_ERROR_ARGUMENT, "a tensor cannot have this element type");
    /* ONNX Runtime packs the narrower types, and a model's ports do not. */
    if (!element_bytes(dtype) || (dtype != INGOT_STRING && dtype_bits(dtype) < 8))
        return fail(INGOT_ERROR_UNSUPPORTED,
                    "tensors of %s do not pass through this library; use ingot/runtime.h",
                    dtype_name(dtype));
    if (rank > INGOT_MAX_RANK)
        return fail(INGOT_ERROR_UNSUPPORTED, "a tensor has at most %d axes, not %zu",
                    INGOT_MAX_RANK, rank);
    int64_t bytes = (int64_t)element_bytes(dtype);
    for (size_t axis = 0; axis < rank; axis++)
        if (shape[axis] < 0 || !checked_mul(bytes, shape[axis], &bytes))
            return fail(INGOT_ERROR_ARGUMENT, "axis %zu of a tensor cannot have the size %" PRId64,
                        axis, shape[axis]);
    *out_count = bytes / (int64_t)element_bytes(dtype);
    return OK;
}

static Status tensor_without_data(ingot_dtype dtype, const int64_t *shape, size_t rank,
                                  OrtValue **out_value) {
    int64_t elements = 0;
    TRY(count_elements(dtype, shape, rank, &elements));
    OrtValue *value;
    CREATE(value);
    value->references = 1;
    value->kind = ONNX_TYPE_TENSOR;
    value->elements = elements;
    value->tensor = (ingot_tensor){NULL, (size_t)elements * element_bytes(dtype), value->shape,
                                   (int32_t)rank, dtype};
    for (size_t axis = 0; axis < rank; axis++)
        value->shape[axis] = shape[axis];
    *out_value = value;
    return OK;
}

Status tensor_create(OrtAllocator *allocator, ingot_dtype dtype, const int64_t *shape, size_t rank,
                     OrtValue **out_value) {
    OrtValue *value = NULL;
    TRY(tensor_without_data(dtype, shape, rank, &value));
    Status status = allocate(allocator, value->tensor.bytes, &value->tensor.data);
    value->owner = status ? NULL : allocator;
    if (!status && dtype == INGOT_STRING)
        memset(value->tensor.data, 0, value->tensor.bytes);
    return value_hand_out(status, value, out_value);
}

Status tensor_write(OrtValue *value, int64_t first, const void *elements, int64_t count) {
    size_t size = element_bytes(value->tensor.dtype);
    if (value->tensor.dtype != INGOT_STRING) {
        if (count)
            memmove((char *)value->tensor.data + (size_t)first * size, elements,
                    (size_t)count * size);
        return OK;
    }
    ingot_string *to = value->tensor.data;
    const ingot_string *from = elements;
    for (int64_t i = 0; i < count; i++)
        TRY(string_replace(&to[first + i], from[i].text, (size_t)from[i].length));
    return OK;
}

Status tensor_copy(OrtAllocator *allocator, const ingot_tensor *tensor, OrtValue **out_value) {
    OrtValue *value = NULL;
    TRY(tensor_create(allocator, tensor->dtype, tensor->shape, (size_t)tensor->rank, &value));
    return value_hand_out(tensor_write(value, 0, tensor->data, value->elements), value, out_value);
}

OrtStatus *CreateTensorAsOrtValue(OrtAllocator *allocator, const int64_t *shape, size_t rank,
                                  ONNXTensorElementDataType type, OrtValue **out) {
    NOT_NULL(allocator && (shape || !rank) && out);
    return tensor_create(allocator, onnx_dtype_numbered(type), shape, rank, out);
}

OrtStatus *CreateTensorWithDataAsOrtValue(const OrtMemoryInfo *memory, void *data, size_t bytes,
                                          const int64_t *shape, size_t rank,
                                          ONNXTensorElementDataType type, OrtValue **out) {
    NOT_NULL(memory && (data || !bytes) && (shape || !rank) && out);
    if (onnx_dtype_numbered(type) == INGOT_STRING)
        return fail(
            INGOT_ERROR_ARGUMENT,
            "a tensor of text cannot use the caller's memory; make it with CreateTensorAsOrtValue");
    OrtValue *value = NULL;
    TRY(tensor_without_data(onnx_dtype_numbered(type), shape, rank, &value));
    value->tensor.data = data;
    Status status =
        bytes >= value->tensor.bytes
            ? OK
            : fail(INGOT_ERROR_ARGUMENT, "the tensor needs %zu bytes, and was given %zu",
                   value->tensor.bytes, bytes);
    return value_hand_out(status, value, out);
}

OrtStatus *CreateTensorWithDataAndDeleterAsOrtValue(OrtAllocator *deleter, void *data, size_t bytes,
                                                    const int64_t *shape, size_t rank,
                                                    ONNXTensorElementDataType type,
                                                    OrtValue **out) {
    NOT_NULL(deleter);
    TRY(CreateTensorWithDataAsOrtValue(&cpu_memory, data, bytes, shape, rank, type, out));
    (*out)->owner = deleter;
    return OK;
}

Status require_tensor(const OrtValue *value) {
    return value->kind == ONNX_TYPE_TENSOR ? OK
                                           : fail(INGOT_ERROR_ARGUMENT, "the value is no tensor");
}

static Status require_numbers(const OrtValue *value) {
    if (value->tensor.dtype == INGOT_STRING)
        return fail(INGOT_ERROR_ARGUMENT,
                    "the tensor holds text; read it with GetStringTensorContent");
    return require_tensor(value);
}

OrtStatus *GetTensorData(const OrtValue *value, const void **out) {
    NOT_NULL(value && out);
    TRY(require_numbers(value));
    *out = value->tensor.data;
    return OK;
}

OrtStatus *GetTensorMutableData(OrtValue *value, void **out) {
    return GetTensorData(value, (const void **)out);
}

OrtStatus *GetTensorSizeInBytes(const OrtValue *value, size_t *out) {
    NOT_NULL(value && out);
    TRY(require_numbers(value));
    *out = value->tensor.bytes;
    return OK;
}

OrtStatus *TensorAt(OrtValue *value, const int64_t *indices, size_t count, void **out) {
    NOT_NULL(value && (indices || !count) && out);
    TRY(require_numbers(value));
    if (count != (size_t)value->tensor.rank)
        return fail(INGOT_ERROR_ARGUMENT, "the tensor has %d axes, not %zu", value->tensor.rank,
                    count);
    int64_t place = 0;
    for (size_t axis = 0; axis < count; axis++) {
        if (indices[axis] < 0 || indices[axis] >= value->shape[axis])
            return fail(INGOT_ERROR_ARGUMENT, "axis %zu of the tensor has no index %" PRId64, axis,
                        indices[axis]);
        place = place * value->shape[axis] + indices[axis];
    }
    *out = (char *)value->tensor.data + (size_t)place * element_bytes(value->tensor.dtype);
    return OK;
}

OrtStatus *GetTensorElementTypeAndShapeDataReference(const OrtValue *value,
                                                     ONNXTensorElementDataType *out_type,
                                                     const int64_t **out_shape, size_t *out_rank) {
    NOT_NULL(value && out_type && out_shape && out_rank);
    TRY(require_tensor(value));
    *out_type = element_type_number(value->tensor.dtype);
    *out_shape = value->tensor.rank ? value->shape : NULL;
    *out_rank = (size_t)value->tensor.rank;
    return OK;
}

OrtStatus *GetTensorMemoryInfo(const OrtValue *value, const OrtMemoryInfo **out) {
    NOT_NULL(value && out);
    *out = &cpu_memory;
    return OK;
}

OrtStatus *GetValueType(const OrtValue *value, ONNXType *out) {
    NOT_NULL(value && out);
    *out = value->kind;
    return OK;
}

OrtStatus *HasValue(const OrtValue *value, int *out) {
    NOT_NULL(value && out);
    *out = value->kind != ONNX_TYPE_OPTIONAL;
    return OK;
}

OrtStatus *IsTensor(const OrtValue *value, int *out) {
    NOT_NULL(value && out);
    *out = value->kind == ONNX_TYPE_TENSOR;
    return OK;
}

OrtStatus *IsSparseTensor(const OrtValue *value, int *out) {
    NOT_NULL(value && out);
    *out = 0;
    return OK;
}
