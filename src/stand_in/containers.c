/* Sequences and maps. What goes in or comes out is a copy. */
#include "stand_in/values.h"

#include <stdlib.h>
#include <string.h>

Status container_create(ONNXType kind, size_t item_count, OrtValue **out_value) {
    OrtValue *value;
    CREATE(value);
    value->references = 1;
    value->kind = kind;
    value->items = item_count <= INT32_MAX ? memory_alloc(item_count * sizeof *value->items) : NULL;
    value->item_count = value->items ? item_count : 0;
    return value_hand_out(value->items ? OK : out_of_memory(), value, out_value);
}

static int compare_numbers(const void *left, const void *right) {
    int64_t a = **(const int64_t *const *)left, b = **(const int64_t *const *)right;
    return (a > b) - (a < b);
}

static int compare_strings(const void *left, const void *right) {
    const ingot_string *a = *(const ingot_string *const *)left,
                       *b = *(const ingot_string *const *)right;
    size_t common = (size_t)smaller(a->length, b->length);
    int order = common ? memcmp(a->text, b->text, common) : 0;
    return order ? order : (a->length > b->length) - (a->length < b->length);
}

/* `order` has room for a pointer to each key. */
static Status fill_map(OrtValue *map, const ingot_tensor *keys, const ingot_tensor *values,
                       int64_t count, const char **order) {
    size_t key_bytes = element_bytes(keys->dtype), value_bytes = element_bytes(values->dtype);
    for (int64_t i = 0; i < count; i++)
        order[i] = (const char *)keys->data + (size_t)i * key_bytes;
    qsort(order, (size_t)count, sizeof *order,
          keys->dtype == INGOT_STRING ? compare_strings : compare_numbers);
    TRY(tensor_create(&default_allocator, keys->dtype, &count, 1, &map->items[0]));
    TRY(tensor_create(&default_allocator, values->dtype, &count, 1, &map->items[1]));
    for (int64_t i = 0; i < count; i++) {
        size_t place = (size_t)(order[i] - (const char *)keys->data) / key_bytes;
        TRY(tensor_write(map->items[0], i, order[i], 1));
        TRY(tensor_write(map->items[1], i, (const char *)values->data + place * value_bytes, 1));
    }
    return OK;
}

Status map_create(const ingot_tensor *keys, const ingot_tensor *values, int64_t count,
                  OrtValue **out_value) {
    if (keys->dtype != INGOT_STRING && keys->dtype != INGOT_INT64)
        return fail(INGOT_ERROR_ARGUMENT, "a map's keys are int64 or text");
    OrtValue *map = NULL;
    TRY(container_create(ONNX_TYPE_MAP, 2, &map));
    const char **order = memory_alloc((size_t)count * sizeof *order);
    Status status = order ? fill_map(map, keys, values, count, order) : out_of_memory();
    memory_free(order);
    return value_hand_out(status, map, out_value);
}

static Status copy_item(OrtAllocator *allocator, const OrtValue *item, OrtValue **out_value) {
    if (item->kind == ONNX_TYPE_TENSOR)
        return tensor_copy(allocator, &item->tensor, out_value);
    return map_create(&item->items[0]->tensor, &item->items[1]->tensor, item->items[0]->elements,
                      out_value);
}

static Status fill_sequence(OrtValue *sequence, const OrtValue *const *items) {
    for (size_t i = 0; i < sequence->item_count; i++) {
        if ((items[i]->kind != ONNX_TYPE_TENSOR && items[i]->kind != ONNX_TYPE_MAP) ||
            items[i]->kind != items[0]->kind || items[i]->tensor.dtype != items[0]->tensor.dtype)
            return fail(INGOT_ERROR_ARGUMENT, "a sequence holds maps, or tensors of one type");
        TRY(copy_item(&default_allocator, items[i], &sequence->items[i]));
    }
    return OK;
}

OrtStatus *CreateValue(const OrtValue *const *items, size_t count, ONNXType kind, OrtValue **out) {
    NOT_NULL((items || !count) && out);
    for (size_t i = 0; i < count; i++)
        NOT_NULL(items[i]);
    if (kind == ONNX_TYPE_SEQUENCE) {
        OrtValue *sequence = NULL;
        TRY(container_create(kind, count, &sequence));
        return value_hand_out(fill_sequence(sequence, items), sequence, out);
    }
    if (kind != ONNX_TYPE_MAP || count != 2 || items[0]->kind != ONNX_TYPE_TENSOR ||
        items[1]->kind != ONNX_TYPE_TENSOR || items[0]->elements != items[1]->elements)
        return fail(INGOT_ERROR_ARGUMENT, "CreateValue makes a sequence, or a map from a tensor of "
                                          "keys and one of as many values");
    return map_create(&items[0]->tensor, &items[1]->tensor, items[0]->elements, out);
}

OrtStatus *GetValueCount(const OrtValue *value, size_t *out) {
    NOT_NULL(value && out);
    if (value->kind != ONNX_TYPE_SEQUENCE && value->kind != ONNX_TYPE_MAP)
        return fail(INGOT_ERROR_ARGUMENT, "the value is no sequence or map");
    *out = value->item_count;
    return OK;
}

OrtStatus *GetValue(const OrtValue *value, int index, OrtAllocator *allocator, OrtValue **out) {
    NOT_NULL(allocator && out);
    size_t count = 0;
    TRY(GetValueCount(value, &count));
    if (index < 0 || (size_t)index >= count)
        return fail(INGOT_ERROR_ARGUMENT, "the value has %zu items, so none has the index %d",
                    count, index);
    return copy_item(allocator, value->items[index], out);
}
