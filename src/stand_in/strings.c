/* Tensors of text. */
#include "stand_in/values.h"

#include <string.h>

Status string_replace(ingot_string *string, const char *text, size_t length) {
    char *copy = length < INT64_MAX ? memory_alloc(length + 1) : NULL;
    if (!copy)
        return out_of_memory();
    if (text)
        memcpy(copy, text, length);
    memory_free((char *)string->text);
    *string = (ingot_string){copy, (int64_t)length};
    return OK;
}

static Status require_text(const OrtValue *value) {
    bool is_text = value->kind == ONNX_TYPE_TENSOR && value->tensor.dtype == INGOT_STRING;
    return is_text ? OK : fail(INGOT_ERROR_ARGUMENT, "the value is no tensor of text");
}

static Status require_count(const OrtValue *value, size_t count) {
    TRY(require_text(value));
    if (count == (size_t)value->elements)
        return OK;
    return fail(INGOT_ERROR_ARGUMENT, "the tensor has %zu strings, not %zu",
                (size_t)value->elements, count);
}

static Status require_index(const OrtValue *value, size_t index) {
    TRY(require_text(value));
    if (index < (size_t)value->elements)
        return OK;
    return fail(INGOT_ERROR_ARGUMENT, "the tensor has %zu strings, so none has the index %zu",
                (size_t)value->elements, index);
}

static ingot_string *string_at(const OrtValue *value, size_t index) {
    return (ingot_string *)value->tensor.data + index;
}

OrtStatus *FillStringTensorElement(OrtValue *value, const char *text, size_t index) {
    NOT_NULL(value && text);
    TRY(require_index(value, index));
    return string_replace(string_at(value, index), text, strlen(text));
}

OrtStatus *FillStringTensor(OrtValue *value, const char *const *texts, size_t count) {
    NOT_NULL(value && (texts || !count));
    TRY(require_count(value, count));
    for (size_t i = 0; i < count; i++)
        TRY(FillStringTensorElement(value, texts[i], i));
    return OK;
}

OrtStatus *GetResizedStringTensorElementBuffer(OrtValue *value, size_t index, size_t length,
                                               char **out) {
    NOT_NULL(value && out);
    TRY(require_index(value, index));
    TRY(string_replace(string_at(value, index), NULL, length));
    *out = (char *)string_at(value, index)->text;
    return OK;
}

OrtStatus *GetStringTensorElementLength(const OrtValue *value, size_t index, size_t *out) {
    NOT_NULL(value && out);
    TRY(require_index(value, index));
    *out = (size_t)string_at(value, index)->length;
    return OK;
}

/* Adds no NUL. */
OrtStatus *GetStringTensorElement(const OrtValue *value, size_t room, size_t index, void *out) {
    NOT_NULL(value && (out || !room));
    TRY(require_index(value, index));
    const ingot_string *string = string_at(value, index);
    if ((size_t)string->length > room)
        return fail(INGOT_ERROR_ARGUMENT, "string %zu has %zu bytes, and there is room for %zu",
                    index, (size_t)string->length, room);
    if (string->length)
        memcpy(out, string->text, (size_t)string->length);
    return OK;
}

OrtStatus *GetStringTensorDataLength(const OrtValue *value, size_t *out) {
    NOT_NULL(value && out);
    TRY(require_text(value));
    *out = 0;
    for (size_t i = 0; i < (size_t)value->elements; i++)
        *out += (size_t)string_at(value, i)->length;
    return OK;
}

OrtStatus *GetStringTensorContent(const OrtValue *value, void *out, size_t room,
                                  size_t *out_offsets, size_t count) {
    NOT_NULL(value && (out || !room) && (out_offsets || !count));
    TRY(require_count(value, count));
    for (size_t i = 0, offset = 0; i < count; offset += (size_t)string_at(value, i++)->length) {
        out_offsets[i] = offset;
        TRY(GetStringTensorElement(value, room - offset, i, out ? (char *)out + offset : NULL));
    }
    return OK;
}
