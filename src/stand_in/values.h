/* Values: tensors, and the sequences and maps that hold them. */
#pragma once

#include "stand_in/objects.h"

struct OrtValue {
    _Atomic int64_t references;
    ONNXType kind; /* ONNX_TYPE_OPTIONAL only for one that is absent */

    /* A tensor. One of text owns its strings, and each ends with a NUL. */
    ingot_tensor tensor;
    int64_t shape[INGOT_MAX_RANK], elements;
    OrtAllocator *owner; /* frees the data; NULL if that is borrowed */

    /* The elements of a sequence, or a map's tensors of keys, which are sorted, and values. */
    OrtValue **items;
    size_t item_count;
};

/* In a tensor of the interface. */
size_t element_bytes(ingot_dtype dtype);
ONNXTensorElementDataType element_type_number(ingot_dtype dtype);

/* On failure these leave `*out_value` alone. ReleaseValue frees what they make. */

/* Numbers are left undefined, and strings are empty. */
MUST_CHECK Status tensor_create(OrtAllocator *allocator, ingot_dtype dtype, const int64_t *shape,
                                size_t rank, OrtValue **out_value);
MUST_CHECK Status tensor_copy(OrtAllocator *allocator, const ingot_tensor *tensor,
                              OrtValue **out_value);
/* The items are NULL. */
MUST_CHECK Status container_create(ONNXType kind, size_t item_count, OrtValue **out_value);
/* Copies `count` keys, and as many values. */
MUST_CHECK Status map_create(const ingot_tensor *keys, const ingot_tensor *values, int64_t count,
                             OrtValue **out_value);

OrtValue *value_retain(const OrtValue *value);
/* Gives a value that is finished to the caller, or releases it after a failure. */
MUST_CHECK Status value_hand_out(Status status, OrtValue *value, OrtValue **out_value);

/* Copies `count` elements of the tensor's type into it, starting at its element `first`. */
MUST_CHECK Status tensor_write(OrtValue *value, int64_t first, const void *elements, int64_t count);
/* `text` may be NULL, for zeros. */
MUST_CHECK Status string_replace(ingot_string *string, const char *text, size_t length);

MUST_CHECK Status require_tensor(const OrtValue *value);
