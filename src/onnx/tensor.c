#include "onnx/tensor.h"

#include "kernels/builtin/core.h"
#include "onnx/import.h"
#include "onnx/wire.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* The fields of a TensorProto that say where its elements are. */
enum {
    FLOAT_DATA = 4,
    INT32_DATA = 5,
    STRING_DATA = 6,
    INT64_DATA = 7,
    RAW_DATA = 9,
    DOUBLE_DATA = 10,
    UINT64_DATA = 11,
};

enum { LAZY_UNPACKING_ELEMENTS = 4096 };
#define MAX_DENSIFIED_BYTES (INT64_C(1) << 31)

static const struct {
    const char *name;
    DType dtype;
    uint32_t field;
} element_types[] = {
    [1] = {"float", INGOT_FLOAT, FLOAT_DATA},
    [2] = {"uint8", INGOT_UINT8, INT32_DATA},
    [3] = {"int8", INGOT_INT8, INT32_DATA},
    [4] = {"uint16", INGOT_UINT16, INT32_DATA},
    [5] = {"int16", INGOT_INT16, INT32_DATA},
    [6] = {"int32", INGOT_INT32, INT32_DATA},
    [7] = {"int64", INGOT_INT64, INT64_DATA},
    [8] = {"string", INGOT_STRING, STRING_DATA},
    [9] = {"bool", INGOT_BOOL, INT32_DATA},
    [10] = {"float16", INGOT_FLOAT16, INT32_DATA},
    [11] = {"double", INGOT_DOUBLE, DOUBLE_DATA},
    [12] = {"uint32", INGOT_UINT32, UINT64_DATA},
    [13] = {"uint64", INGOT_UINT64, UINT64_DATA},
    [14] = {"complex64", INGOT_COMPLEX64, FLOAT_DATA},
    [15] = {"complex128", INGOT_COMPLEX128, DOUBLE_DATA},
    [16] = {"bfloat16", INGOT_BFLOAT16, INT32_DATA},
    [17] = {"float8e4m3fn", INGOT_FLOAT8_E4M3FN, INT32_DATA},
    [18] = {"float8e4m3fnuz", INGOT_FLOAT8_E4M3FNUZ, INT32_DATA},
    [19] = {"float8e5m2", INGOT_FLOAT8_E5M2, INT32_DATA},
    [20] = {"float8e5m2fnuz", INGOT_FLOAT8_E5M2FNUZ, INT32_DATA},
    [21] = {"uint4", INGOT_UINT4, INT32_DATA},
    [22] = {"int4", INGOT_INT4, INT32_DATA},
    [23] = {"float4e2m1", INGOT_FLOAT4_E2M1, INT32_DATA},
    [24] = {"float8e8m0", INGOT_FLOAT8_E8M0, INT32_DATA},
    [25] = {"uint2", INGOT_UINT2, INT32_DATA},
    [26] = {"int2", INGOT_INT2, INT32_DATA},
    [27] = {"float6e2m3", INGOT_FLOAT6_E2M3, INT32_DATA},
    [28] = {"float6e3m2", INGOT_FLOAT6_E3M2, INT32_DATA},
};

DType onnx_dtype_numbered(int64_t element_type) {
    bool known = element_type > 0 && element_type < (int64_t)COUNT(element_types);
    return known ? element_types[element_type].dtype : INGOT_UNDEFINED;
}

DType dtype_from_onnx(Arena *arena, int64_t element_type) {
    if (element_type <= 0)
        arena_fail(arena, INGOT_ERROR_INVALID_MODEL, "the element type is missing");
    if (element_type >= (int64_t)COUNT(element_types))
        arena_fail(arena, INGOT_ERROR_UNSUPPORTED, "element type %" PRId64 " is not supported",
                   element_type);
    return element_types[element_type].dtype;
}

const char *onnx_dtype_name(DType dtype) {
    for (size_t i = 1; i < COUNT(element_types); i++)
        if (element_types[i].dtype == dtype)
            return element_types[i].name;
    return "undefined";
}

int64_t checked_element_count(Arena *arena, Ints sizes) {
    if (sizes.count > MAX_RANK)
        arena_fail(arena, INGOT_ERROR_UNSUPPORTED, "it has %d axes, and at most %d are supported",
                   sizes.count, MAX_RANK);
    int64_t extent = 1;
    bool empty = false;
    EACH (size, sizes) {
        if (*size < 0 || !checked_mul(extent, larger(*size, 1), &extent) || extent > DIM_LIMIT)
            arena_fail(arena, INGOT_ERROR_INVALID_MODEL, "its size %" PRId64 " is %s", *size,
                       *size < 0 ? "negative" : "too large");
        empty |= *size == 0;
    }
    return empty ? 0 : extent;
}

Shape shape_of_ints(Arena *arena, Ints sizes) {
    Dim *dims = NEW(arena, Dim, sizes.count);
    for (int i = 0; i < sizes.count; i++)
        dims[i] = dim_of(sizes.items[i]);
    return (Shape){sizes.count, dims};
}

const char *tensor_placement(const OnnxTensor *tensor, const char *key) {
    EACH (entry, tensor->placement)
        if (strcmp(entry->key, key) == 0)
            return entry->value;
    return "";
}

/* A tensor being decoded. */
typedef struct {
    Builder *b;
    ExternalFiles *files;
    OnnxTensor *tensor;
    DType dtype;
    int64_t count;
} Decoder;

/* The elements in the layout of raw_data, at `bits` each. */
typedef struct {
    Bytes bytes;
    int bits;
} Stored;

static Decoder decoder_for(Builder *b, ExternalFiles *files, OnnxTensor *tensor) {
    return (Decoder){b, files, tensor, dtype_from_onnx(b->arena, tensor->element_type),
                     checked_element_count(b->arena, tensor->dims)};
}

static uint64_t placement_number(const Decoder *d, const char *key, uint64_t fallback) {
    const char *text = tensor_placement(d->tensor, key);
    if (!*text)
        return fallback;
    char *end;
    errno = 0;
    long long value = strtoll(text, &end, 10);
    if (errno || *end || value < 0)
        ir_invalid(d->b, "the %s of its external data is '%s', not a number of bytes", key, text);
    return (uint64_t)value;
}

static Bytes external_bytes(const Decoder *d, uint64_t expected) {
    const char *location = tensor_placement(d->tensor, "location");
    uint64_t offset = placement_number(d, "offset", 0);
    uint64_t length = placement_number(d, "length", expected);
    if (!*location)
        ir_invalid(d->b, "its data is external, but no file is named");
    Bytes file = external_file(d->files, d->b->module, location);
    if (offset > file.size || length > file.size - offset)
        ir_invalid(d->b,
                   "its data ends at byte %" PRIu64 " of '%s', which has only %zu; that file is "
                   "truncated or is a Git LFS pointer, so download it again",
                   offset + length, location, file.size);
    ir_charge_fold_budget(d->b->module, d->count, d->b->arena); /* tensors may overlap */
    return length ? (Bytes){file.data + offset, length} : (Bytes){0};
}

/* Joins a typed field's values, `width` bytes each. Strings become their numbers. */
static Bytes listed_bytes(const Decoder *d, uint32_t field, size_t width) {
    Arena *arena = d->b->arena;
    Text joined = {.arena = arena};
    Bytes only_run = {0};
    for (Wire w = wire_open(arena, d->tensor->message); wire_next(&w);) {
        if (w.number != field)
            continue;
        if (field == STRING_DATA) {
            int64_t number = ir_intern_string(d->b->module, wire_bytes(&w));
            text_append(&joined, &number, sizeof number);
        } else if (field == FLOAT_DATA || field == DOUBLE_DATA) {
            if (only_run.size)
                text_append(&joined, only_run.data, only_run.size);
            only_run = wire_run(&w, field == FLOAT_DATA ? WIRE_FIXED32 : WIRE_FIXED64);
        } else {
            for (Bytes run = wire_run(&w, WIRE_VARINT); run.size;) {
                uint64_t value = wire_take_varint(arena, &run);
                text_append(&joined, &value, width); /* its low bytes */
            }
        }
    }
    if (joined.length == 0)
        return only_run;
    if (only_run.size)
        text_append(&joined, only_run.data, only_run.size);
    return (Bytes){(const uint8_t *)joined.data, joined.length};
}

static uint64_t packed_size(int64_t count, int bits) {
    return (uint64_t)ceil_div(count * bits, 8);
}

static Stored stored_elements(const Decoder *d) {
    bool is_text = d->dtype == INGOT_STRING, external = d->tensor->external;
    Stored stored = {.bits = is_text ? 64 : d->dtype == INGOT_BOOL ? 8 : dtype_bits(d->dtype)};
    for (Wire w = wire_open(d->b->arena, d->tensor->message); wire_next(&w);)
        if (w.number == RAW_DATA)
            stored.bytes = wire_bytes(&w);
    if (is_text && (external || stored.bytes.size))
        ir_invalid(d->b, "strings cannot be stored as raw or external data");
    if (external) {
        stored.bytes = external_bytes(d, packed_size(d->count, stored.bits));
    } else if (stored.bytes.size == 0) {
        stored.bytes = listed_bytes(d, element_types[d->tensor->element_type].field,
                                    (size_t)dtype_size(d->dtype));
        if (stored.bits == 6) /* packed only as raw data */
            stored.bits = 8;
    }
    if (stored.bytes.size != packed_size(d->count, stored.bits))
        ir_invalid(d->b, "it holds %zu bytes, but its %" PRId64 " %s elements take %" PRIu64,
                   stored.bytes.size, d->count, dtype_name(d->dtype),
                   packed_size(d->count, stored.bits));
    return stored;
}

static const uint8_t *unpack(const Decoder *d, Stored stored) {
    uint8_t *elements = NEW(d->b->arena, uint8_t, d->count);
    for (int64_t i = 0; i < d->count; i++) {
        int64_t bit = i * stored.bits;
        unsigned window = stored.bytes.data[bit / 8];
        if (bit % 8 + stored.bits > 8)
            window |= (unsigned)stored.bytes.data[bit / 8 + 1] << 8;
        elements[i] = (uint8_t)(window >> bit % 8 & ((1u << stored.bits) - 1));
    }
    return elements;
}

/* Kernels rely on a bool being 0 or 1. */
static const uint8_t *normal_bools(const Decoder *d, const uint8_t *stored) {
    uint8_t seen = 0;
    for (int64_t i = 0; i < d->count; i++)
        seen |= stored[i];
    if (seen <= 1)
        return stored;
    uint8_t *elements = NEW(d->b->arena, uint8_t, d->count);
    for (int64_t i = 0; i < d->count; i++)
        elements[i] = stored[i] != 0;
    return elements;
}

static const void *elements_of(const Decoder *d);

/* Indices are flat [n], or coordinates [n, rank]. */
static const void *densify(const Decoder *d) {
    Decoder values = decoder_for(d->b, d->files, d->tensor->values);
    Decoder indices = decoder_for(d->b, d->files, d->tensor->indices);
    Ints dims = d->tensor->dims;
    bool flat = indices.tensor->dims.count == 1;
    int per_value = flat ? 1 : dims.count, width = dtype_size(d->dtype);
    if (indices.dtype != INGOT_INT64 || indices.count != values.count * per_value)
        ir_invalid(d->b, "a sparse tensor needs one int64 index or coordinate for each value");
    if (d->count * width > MAX_DENSIFIED_BYTES)
        ir_unsupported(d->b, "this sparse tensor would take over 2 GB when made dense");
    ir_charge_fold_budget(d->b->module, d->count, d->b->arena);
    const uint8_t *value = elements_of(&values), *index = elements_of(&indices);
    uint8_t *dense = arena_alloc(d->b->arena, (size_t)d->count, (size_t)width);
    for (int64_t i = 0; i < values.count; i++, value += width) {
        int64_t position = 0;
        for (int axis = 0; axis < per_value; axis++, index += sizeof(int64_t)) {
            int64_t coordinate, size = flat ? d->count : dims.items[axis];
            memcpy(&coordinate, index, sizeof coordinate);
            if (coordinate < 0 || coordinate >= size)
                ir_invalid(d->b, "its sparse index %" PRId64 " is out of range", coordinate);
            position = position * size + coordinate;
        }
        memcpy(dense + position * width, value, (size_t)width);
    }
    return dense;
}

static const void *decode(const Decoder *d) {
    if (d->tensor->values)
        return densify(d);
    Stored stored = stored_elements(d);
    if (stored.bits < 8 || d->count == 0)
        return unpack(d, stored);
    return d->dtype == INGOT_BOOL ? normal_bools(d, stored.bytes.data) : stored.bytes.data;
}

static const void *elements_of(const Decoder *d) {
    if (!d->tensor->decoded)
        d->tensor->decoded = decode(d);
    return d->tensor->decoded;
}

Value *tensor_constant(Builder *b, ExternalFiles *files, OnnxTensor *tensor) {
    Decoder d = decoder_for(b, files, tensor);
    return ir_constant(b, d.dtype, shape_of_ints(b->arena, tensor->dims), elements_of(&d));
}

Value *bit_cast(Builder *b, Value *x, DType dtype) {
    if (x->dtype == dtype)
        return x;
    return ir_call(b, &(Call){K_COPY, &x, 1, &(TensorType){dtype, x->shape}, 1}).items[0];
}

Value *tensor_value(Builder *b, ExternalFiles *files, OnnxTensor *tensor) {
    Decoder d = decoder_for(b, files, tensor);
    int bits = dtype_bits(d.dtype);
    if ((bits != 2 && bits != 4) || tensor->values || d.count < LAZY_UNPACKING_ELEMENTS)
        return tensor_constant(b, files, tensor);

    static const uint8_t shifts[2][4] = {{0, 2, 4, 6}, {0, 4}};
    Bytes bytes = stored_elements(&d).bytes;
    Dim size = dim_of((int64_t)bytes.size), per_byte = dim_of(8 / bits);
    Value *x = ir_constant(b, INGOT_UINT8, SHAPE(size, dim_of(1)), bytes.data);
    x = ir_binary(b, S_SHIFT_RIGHT, x,
                  ir_constant(b, INGOT_UINT8, SHAPE(per_byte), shifts[bits == 4]));
    x = ir_binary(b, S_AND, x, ir_like(b, x, (1 << bits) - 1));
    x = ir_reshape(b, x, SHAPE(dim_mul(size, per_byte)));
    x = ir_slice(b, x, 0, dim_of(0), dim_of(d.count), dim_of(1));
    return bit_cast(b, ir_reshape(b, x, shape_of_ints(b->arena, tensor->dims)), d.dtype);
}

ingot_tensor onnx_read_tensor(Arena *arena, Bytes message) {
    Builder *b = builder_create(module_create(arena));
    OnnxTensor *tensor = onnx_read_tensor_header(arena, message);
    Decoder d =
        decoder_for(b, external_files_create(arena, NULL, (Strings){0}, (ExternalData){0}), tensor);
    const void *data = elements_of(&d);
    size_t width = (size_t)dtype_size(d.dtype);
    if (d.dtype == INGOT_STRING) {
        ingot_string *texts = NEW(arena, ingot_string, d.count);
        for (int64_t i = 0; i < d.count; i++) {
            Bytes text = b->module->strings.items[((const int64_t *)data)[i]];
            texts[i] = (ingot_string){(const char *)text.data, (int64_t)text.size};
        }
        data = texts;
        width = sizeof *texts;
    }
    return (ingot_tensor){arena_copy(arena, data, (size_t)d.count, width), (size_t)d.count * width,
                          COPY(arena, int64_t, tensor->dims.items, tensor->dims.count),
                          tensor->dims.count, d.dtype};
}
