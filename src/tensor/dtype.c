#include "tensor/dtype.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

typedef struct {
    const char *name;
    DTypeKind kind;
    int bits;
    const char *suffix;
    const char *alias, *nickname;
} DTypeInfo;

static const DTypeInfo table[DTYPE_ID_LIMIT] = {
    [INGOT_FLOAT] = {"float32", KIND_FLOAT, 32, "f32", "float", "fp32"},
    [INGOT_DOUBLE] = {"float64", KIND_FLOAT, 64, "f64", "double", "fp64"},
    [INGOT_FLOAT16] = {"float16", KIND_FLOAT, 16, "f16", "half", "fp16"},
    [INGOT_BFLOAT16] = {"bfloat16", KIND_FLOAT, 16, "bf16", NULL, "bf16"},
    [INGOT_INT8] = {"int8", KIND_SIGNED, 8, "i8"},
    [INGOT_INT16] = {"int16", KIND_SIGNED, 16, "i16"},
    [INGOT_INT32] = {"int32", KIND_SIGNED, 32, "i32"},
    [INGOT_INT64] = {"int64", KIND_SIGNED, 64, "i64"},
    [INGOT_UINT8] = {"uint8", KIND_UNSIGNED, 8, "u8"},
    [INGOT_UINT16] = {"uint16", KIND_UNSIGNED, 16, "u16"},
    [INGOT_UINT32] = {"uint32", KIND_UNSIGNED, 32, "u32"},
    [INGOT_UINT64] = {"uint64", KIND_UNSIGNED, 64, "u64"},
    [INGOT_BOOL] = {"bool", KIND_BOOL, 8, "b8"},
    [INGOT_STRING] = {"string", KIND_STRING, 0},
    [INGOT_COMPLEX32] = {"complex32", KIND_COMPLEX, 32},
    [INGOT_COMPLEX64] = {"complex64", KIND_COMPLEX, 64},
    [INGOT_COMPLEX128] = {"complex128", KIND_COMPLEX, 128},
    [INGOT_INT2] = {"int2", KIND_SIGNED, 2},
    [INGOT_INT4] = {"int4", KIND_SIGNED, 4},
    [INGOT_UINT1] = {"uint1", KIND_UNSIGNED, 1},
    [INGOT_UINT2] = {"uint2", KIND_UNSIGNED, 2},
    [INGOT_UINT4] = {"uint4", KIND_UNSIGNED, 4},
    [INGOT_QINT8] = {"qint8", KIND_SIGNED, 8},
    [INGOT_QINT16] = {"qint16", KIND_SIGNED, 16},
    [INGOT_QINT32] = {"qint32", KIND_SIGNED, 32},
    [INGOT_QUINT8] = {"quint8", KIND_UNSIGNED, 8},
    [INGOT_QUINT16] = {"quint16", KIND_UNSIGNED, 16},
    [INGOT_DUAL_SUB_INT8] = {"dual_sub_int8", KIND_SIGNED, 8},
    [INGOT_DUAL_SUB_UINT8] = {"dual_sub_uint8", KIND_UNSIGNED, 8},
    [INGOT_HIFLOAT8] = {"hifloat8", KIND_FLOAT, 8},
    [INGOT_FLOAT8_E4M3FN] = {"float8_e4m3fn", KIND_FLOAT, 8},
    [INGOT_FLOAT8_E4M3FNUZ] = {"float8_e4m3fnuz", KIND_FLOAT, 8},
    [INGOT_FLOAT8_E5M2] = {"float8_e5m2", KIND_FLOAT, 8},
    [INGOT_FLOAT8_E5M2FNUZ] = {"float8_e5m2fnuz", KIND_FLOAT, 8},
    [INGOT_FLOAT8_E8M0] = {"float8_e8m0", KIND_FLOAT, 8, NULL, "float8_e8m0fnu"},
    [INGOT_FLOAT6_E2M3] = {"float6_e2m3", KIND_FLOAT, 6, NULL, "float6_e2m3fn"},
    [INGOT_FLOAT6_E3M2] = {"float6_e3m2", KIND_FLOAT, 6, NULL, "float6_e3m2fn"},
    [INGOT_FLOAT4_E1M2] = {"float4_e1m2", KIND_FLOAT, 4},
    [INGOT_FLOAT4_E2M1] = {"float4_e2m1", KIND_FLOAT, 4, NULL, "float4_e2m1fn"},
    [INGOT_HIFLOAT4] = {"hifloat4", KIND_OTHER, 4},
    [INGOT_DUAL] = {"dual", KIND_OTHER, 40},
    [INGOT_RESOURCE] = {"resource", KIND_OTHER, 64},
    [INGOT_VARIANT] = {"variant", KIND_OTHER, 64},
    [INGOT_STRING_REF] = {"string_ref", KIND_OTHER, 0},
    [INGOT_UNDEFINED] = {"undefined", KIND_OTHER, 0},
};

static const DTypeInfo *info(DType dtype) {
    bool known = (size_t)dtype < COUNT(table) && table[dtype].name;
    return &table[known ? dtype : INGOT_UNDEFINED];
}

const char *dtype_name(DType dtype) {
    return info(dtype)->name;
}

DTypeKind dtype_kind(DType dtype) {
    return info(dtype)->kind;
}

int dtype_bits(DType dtype) {
    return info(dtype)->bits;
}

int dtype_size(DType dtype) {
    const DTypeInfo *type = info(dtype);
    return type->kind == KIND_OTHER ? 0 : type->kind == KIND_STRING ? 8 : (type->bits + 7) / 8;
}

bool dtype_is_integer(DType dtype) {
    return dtype_kind(dtype) == KIND_SIGNED || dtype_kind(dtype) == KIND_UNSIGNED;
}

bool dtype_is_half(DType dtype) {
    return dtype == INGOT_FLOAT16 || dtype == INGOT_BFLOAT16;
}

bool dtype_is_arithmetic(DType dtype) {
    return dtype_suffix(dtype) && !dtype_is_half(dtype);
}

bool dtype_is_numeric(DType dtype) {
    return dtype_kind(dtype) != KIND_OTHER && dtype_kind(dtype) != KIND_STRING;
}

const char *dtype_suffix(DType dtype) {
    return info(dtype)->suffix;
}

/* Underscores do not count, since ONNX writes FLOAT8E5M2 for float8_e5m2. */
static bool spells(const char *text, const char *name) {
    for (; name; text++, name++) {
        text += strspn(text, "_");
        name += strspn(name, "_");
        if (tolower((unsigned char)*text) != *name)
            break;
        if (*name == '\0')
            return true;
    }
    return false;
}

DType dtype_from_name(const char *name) {
    char *end;
    unsigned long number = strtoul(name, &end, 10);
    if (isdigit((unsigned char)*name) && *end == '\0' && number < COUNT(table))
        return (DType)(info((DType)number) - table);
    if (strncasecmp(name, "DT_", 3) == 0)
        name += 3;
    for (size_t id = 0; id < COUNT(table); id++)
        if (spells(name, table[id].name) || spells(name, table[id].alias) ||
            spells(name, table[id].nickname))
            return (DType)id;
    return INGOT_UNDEFINED;
}

int64_t dtype_packed_bytes(DType dtype, int64_t count) {
    bool text = dtype == INGOT_STRING || dtype == INGOT_STRING_REF;
    int64_t bits = text ? 8 * (int64_t)sizeof(ingot_string) : dtype_bits(dtype), bytes;
    /* Eight elements fill `bits` bytes exactly, so nothing overflows unless the result does. */
    if (count < 0 || bits == 0 || !checked_mul(count / 8, bits, &bytes) ||
        !checked_add(bytes, ceil_div(count % 8 * bits, 8), &bytes))
        return -1;
    return bytes;
}
