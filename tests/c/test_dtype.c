/* What the Python tests of casts and layouts cannot reach: sizes, printed formats, cast flags. */
#include "kernels/simd/scalar.h"
#include "tensor/cast.h"
#include "tensor/format.h"
#include "tensor/small_float.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void types_have_their_ids_names_and_widths(void **state) {
    (void)state;
    static const struct {
        const char *name;
        int bits;
    } types[] = {
        {"FLOAT", 32},        {"FLOAT16", 16},     {"INT8", 8},          {"INT32", 32},
        {"UINT8", 8},         {NULL, 0},           {"INT16", 16},        {"UINT16", 16},
        {"UINT32", 32},       {"INT64", 64},       {"UINT64", 64},       {"DOUBLE", 64},
        {"BOOL", 8},          {"STRING", 0},       {"DUAL_SUB_INT8", 8}, {"DUAL_SUB_UINT8", 8},
        {"COMPLEX64", 64},    {"COMPLEX128", 128}, {"QINT8", 8},         {"QINT16", 16},
        {"QINT32", 32},       {"QUINT8", 8},       {"QUINT16", 16},      {"RESOURCE", 64},
        {"STRING_REF", 0},    {"DUAL", 40},        {"VARIANT", 64},      {"BFLOAT16", 16},
        {"UNDEFINED", 0},     {"INT4", 4},         {"UINT1", 1},         {"INT2", 2},
        {"UINT2", 2},         {"COMPLEX32", 32},   {"HIFLOAT8", 8},      {"FLOAT8_E5M2", 8},
        {"FLOAT8_E4M3FN", 8}, {"FLOAT8_E8M0", 8},  {"FLOAT6_E3M2", 6},   {"FLOAT6_E2M3", 6},
        {"FLOAT4_E2M1", 4},   {"FLOAT4_E1M2", 4},  {"HIFLOAT4", 4},
    };
    for (size_t id = 0; id < COUNT(types); id++) {
        assert_int_equal(dtype_bits((DType)id), types[id].bits);
        if (types[id].name) {
            assert_int_equal(dtype_from_name(types[id].name), id);
            assert_int_equal(dtype_from_name(dtype_name((DType)id)), id);
        }
    }
    assert_string_equal(dtype_name((DType)5), "undefined");
    assert_string_equal(dtype_name((DType)-1), "undefined");
    assert_int_equal(dtype_from_name(""), INGOT_UNDEFINED);
}

static void packed_sizes(void **state) {
    (void)state;
    assert_int_equal(dtype_packed_bytes(INGOT_FLOAT4_E2M1, 3), 2);
    assert_int_equal(dtype_packed_bytes(INGOT_FLOAT6_E3M2, 5), 4);
    assert_int_equal(dtype_packed_bytes(INGOT_UINT1, 9), 2);
    assert_int_equal(dtype_packed_bytes(INGOT_DUAL, 2), 10);
    assert_int_equal(dtype_packed_bytes(INGOT_STRING_REF, 3), 48);
    assert_true(dtype_packed_bytes(INGOT_INT4, INT64_MAX) == INT64_MAX / 2 + 1);
    assert_true(dtype_packed_bytes(INGOT_INT16, INT64_MAX / 2 + 1) == -1);
    assert_true(dtype_packed_bytes(INGOT_FLOAT, -1) == -1);
    assert_true(dtype_packed_bytes(INGOT_UNDEFINED, 1) == -1);
}

static void print_formats(void *arena) {
    assert_string_equal(format_text(arena, 0x05002004), "FRACTAL_Z:32");
    assert_int_equal(format_c0(0x05002004), 16);
    assert_string_equal(format_text(arena, 21), "LOOKUP_KEYS");
    assert_string_equal(format_text(arena, 55), "UNDEFINED");
    for (FormatWord word = 7 << 8; format_of(word); word++)
        assert_int_equal(format_parse(arena, format_text(arena, word)), word);
}

static void formats_print_and_parse(void **state) {
    (void)state;
    Arena arena = {0};
    assert_null(arena_try(&arena, print_formats, &arena));
    arena_release(&arena);
}

static void onnx_cast_flags(void **state) {
    (void)state;
    static const struct {
        DType dtype;
        double value;
        unsigned flags, code;
    } cases[] = {
        {INGOT_FLOAT8_E4M3FN, 464, 0, 0x7E},
        {INGOT_FLOAT8_E4M3FN, 465, 0, 0x7F},
        {INGOT_FLOAT8_E5M2, -INFINITY, CAST_SATURATE, 0xFB},
        {INGOT_FLOAT8_E5M2FNUZ, -1e9, 0, 0x80},
        {INGOT_FLOAT8_E4M3FNUZ, -1e-9, 0, 0x00},
        {INGOT_FLOAT16, 1e9, CAST_SATURATE, 0x7C00},
        {INGOT_FLOAT8_E8M0, 1.01, CAST_ROUND_UP, 128},
        {INGOT_FLOAT8_E8M0, 1, CAST_ROUND_UP, 127},
        {INGOT_FLOAT8_E8M0, 1.99, CAST_ROUND_DOWN, 127},
        {INGOT_FLOAT8_E8M0, 0, CAST_SATURATE | CAST_ROUND_UP, 0},
        {INGOT_FLOAT8_E8M0, 0, 0, 0xFF},
        {INGOT_FLOAT8_E8M0, INFINITY, 0, 0xFF},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_int_equal(small_float_encode(cases[i].dtype, cases[i].value, cases[i].flags),
                         cases[i].code);
}

/* Generated code has conversions of its own. */
static void halves_agree_with_generated_code(void **state) {
    (void)state;
    static const u32 low_bits[] = {0, 1, 0xFFF, 0x1000, 0x1001, 0x3000, 0x7FFF, 0x8000, 0xF000};
    for (u32 code = 0; code <= UINT16_MAX; code++) {
        double half = small_float_decode(INGOT_FLOAT16, code);
        assert_true(isnan(half) ? isnan(f32_from_f16((f16)code)) : f32_from_f16((f16)code) == half);
        for (size_t i = 0; i < COUNT(low_bits); i++) {
            f32 x = f32_of_bits(code << 16 | low_bits[i]);
            if (isnan(x)) {
                assert_true(isnan(f32_from_f16(f16_from_f32(x))));
                assert_true(isnan(f32_from_bf16(bf16_from_f32(x))));
            } else {
                assert_int_equal(f16_from_f32(x), small_float_encode(INGOT_FLOAT16, x, 0));
                assert_int_equal(bf16_from_f32(x), small_float_encode(INGOT_BFLOAT16, x, 0));
            }
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(types_have_their_ids_names_and_widths),
        cmocka_unit_test(packed_sizes),
        cmocka_unit_test(formats_print_and_parse),
        cmocka_unit_test(onnx_cast_flags),
        cmocka_unit_test(halves_agree_with_generated_code),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
