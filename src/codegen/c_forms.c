#include "codegen/c_forms.h"

/* Sets of types. */
#define TYPE(name) (1U << INGOT_##name)
#define BOOL TYPE(BOOL)
#define F16 TYPE(FLOAT16)
#define BF16 TYPE(BFLOAT16)
#define F32 TYPE(FLOAT)
#define F64 TYPE(DOUBLE)
#define I8 TYPE(INT8)
#define I16 TYPE(INT16)
#define I32 TYPE(INT32)
#define I64 TYPE(INT64)
#define U8 TYPE(UINT8)
#define U16 TYPE(UINT16)
#define U32 TYPE(UINT32)
#define U64 TYPE(UINT64)
#define NARROW (I8 | U8 | I16 | U16)
#define SIGNED (I8 | I16 | I32 | I64)
#define UNSIGNED (U8 | U16 | U32 | U64)
#define INTEGERS (SIGNED | UNSIGNED)
#define FLOATS (F32 | F64)
#define WIDE (I64 | U64 | F64)
#define ANY (~0U)

#define SCALAR "simd/scalar.h"
#define MATH "simd/vector_math.h"
#define BITS "simd/vector_bits.h"
#define BYTES "simd/vector_bytes.h"
#define PAIRS "simd/vector_wide.h"
#define WIDE_MATH "simd/vector_wide_math.h"

/* The first row that matches holds. */
typedef struct {
    int key;
    unsigned types;
    CForm form;
} Row;

/* By opcode and type. These also serve vectors that have no row of their own. */
static const Row scalar_forms[] = {
    {V_WORDS, ANY, {"(($T *)$0)"}},
    {V_SCRATCH, ANY, {"$T *const $N = (void *)((char *)work->scratch + $0);"}},
    {V_FIRST_ITEM, ANY, {"work->begin"}},
    {V_END_ITEM, ANY, {"work->end"}},
    {V_BLOCK_VALUES, ANY, {"((const $T *)block.values)"}},
    {V_BLOCK_STRIDE, ANY, {"block.stride"}},
    {V_BLOCK_ROW, ANY, {"block.row"}},
    {V_BLOCK_ROWS, ANY, {"block.rows"}},
    {V_BLOCK_COLUMN, ANY, {"block.column"}},
    {V_BLOCK_COLUMNS, ANY, {"block.columns"}},
    {V_PLUS, ANY, {"($0 + $1)"}},
    {V_MINUS, ANY, {"($0 - $1)"}},
    {V_TIMES, ANY, {"($0 * $1)"}},
    {V_QUOTIENT, ANY, {"(i64)((u64)$0 / $1)"}},
    {V_REMAINDER, ANY, {"(i64)((u64)$0 % $1)"}},
    {V_LESSER, ANY, {"at_most($0, $1)"}},
    {V_GREATER, ANY, {"at_least($0, $1)"}},
    {V_ARRAY, ANY, {"_Alignas(sizeof($T[$0]) < 64 ? 0 : 64) $T $N[$0];"}},
    {V_ELEMENT, ANY, {"$0[$1]"}},
    {V_LOAD, BOOL, {"$0 != 0"}},
    {V_LOAD, ANY, {"$0"}},
    {V_STORE, ANY, {"$0 = $1;"}},
    {V_PREFETCH, ANY, {"prefetch($0, $1, sizeof *$0);"}},
    {V_COPY, ANY, {"$0"}},
    {V_OPERATION, ANY, {"$O_$S($*)", SCALAR}},
    {V_SELECT, ANY, {"$0 ? $1 : $2"}},
    {V_WRAP_INDEX, ANY, {"i64 $N;\nWRAP_OR_FAIL(wrap_index($0, $1, &$N, work, $2));"}},
    {V_ACCUMULATOR, ANY, {"$C $N = $0;"}},
    {V_ASSIGN, ANY, {"$0 = $1;"}},
    {V_FOLD, F32, {"v_fold($0, v_$O)"}},
    {V_LOOP, ANY, {"for (i64 $N = $0; $N < $1; $N += $2) {"}},
    {V_IF_LESS, ANY, {"if ($0 < $1) {"}},
    {V_RARELY_IF_LESS, ANY, {"if (__builtin_expect($0 < $1, 0)) {"}},
    {V_ELSE, ANY, {"} else {"}},
    {V_END, ANY, {"}"}},
};

static const Row vector_forms[] = {
    {V_LOAD, F32, {"v_load(&$0)"}},
    {V_LOAD, ANY, {"v_load_$T(&$0, LANES)"}},
    {V_LOAD_MASKED, F32, {"v_load_part(&$0, $1)"}},
    {V_LOAD_MASKED, ANY, {"v_load_$T(&$0, $1)"}},
    {V_LOAD_STRIDED, WIDE, {"v_load_any_wide(&$0, $2, $1)"}},
    {V_LOAD_STRIDED, ANY, {"v_load_any(&$0, $B, $2, $1)"}},
    {V_LOAD_INTERLEAVED, WIDE, {"v_load_interleaved_wide(&$0, $2, $1)"}},
    {V_LOAD_INTERLEAVED, ANY, {"v_load_interleaved(&$0, $B, $2, $1)"}},
    {V_GATHER, WIDE, {"v_gather_wide(&$0, $2, $1)"}},
    {V_GATHER, ANY, {"v_gather(&$0, $B, $2, $1)"}},
    {V_GATHER_NEAR, ANY, {"v_gather_near(&$0, $B, $2, $1, $3)"}},
    {V_TILE, ANY, {"vi32 $N[LANES];"}},
    {V_LOAD_TILE, WIDE, {"wi64 $N[LANES];\nv_load_tile_64($N, &$0, $2, $1, $3);"}},
    {V_LOAD_TILE, ANY, {"vi32 $N[LANES];\nv_load_tile_$B($N, &$0, $2, $1, $3);"}},
    {V_TILE_COLUMN, ANY, {"$0[$1]"}},
    {V_STORE, F32, {"v_store(&$0, $1);"}},
    {V_STORE, ANY, {"v_store_$T(&$0, $1, LANES);"}},
    {V_STORE_MASKED, F32, {"v_store_part(&$0, $1, $2);"}},
    {V_STORE_MASKED, ANY, {"v_store_$T(&$0, $1, $2);"}},
    {V_STORE_STRIDED, WIDE, {"v_store_any_wide(&$0, $3, $1, $2);"}},
    {V_STORE_STRIDED, ANY, {"v_store_any(&$0, $B, $3, $1, $2);"}},
    {V_SET_COLUMN, ANY, {"$0[$1] = $2;"}},
    {V_STORE_TILE, ANY, {"v_store_tile_$B(&$0, $4, $2, $1, $3);"}},
    {V_STORE_INTERLEAVED, ANY, {"v_store_interleaved(&$0, $B, $4, $1, $3);"}},
    {V_FROM_BITS, BOOL, {"$0 != 0"}},
    {V_FROM_BITS, F16, {"v_pack_16($0)"}},
    {V_FROM_BITS, I8, {"(vi32)((vu32)$0 << 24) >> 24"}},
    {V_FROM_BITS, I16, {"(vi32)((vu32)$0 << 16) >> 16"}},
    {V_FROM_BITS, ANY, {"|($R)$0"}},
    {V_SPLAT, F32, {"v_splat($0)"}},
    {V_SPLAT, BOOL, {"v_splat_int(-$0)"}},
    {V_SPLAT, F16, {"v_pack_16(v_splat_int($0))"}},
    {V_SPLAT, WIDE, {"v_splat_$T($0)"}},
    {V_SPLAT, ANY, {"($R)v_splat_int($0)"}},
    {V_RAMP, I32, {"(vi32)((vu32)v_lane_numbers() * (u32)$1 + (u32)$0)"}},
    {V_RAMP, ANY, {"v_ramp($0, $1)"}},
    {V_FIRST, ANY, {"v_first($0)"}},
    {V_EXP_TO_ONE, F32, {"v_exp_to_one($0)", MATH}},
    {V_SELECT, F32, {"v_select($0, $1, $2)"}},
    {V_SELECT, F16, {"v_pack_16(v_select_int($0, v_unpack_16($1), v_unpack_16($2)))"}},
    {V_SELECT, ANY, {"|($R)((($U)$0 & ($U)$1) | (~($U)$0 & ($U)$2))"}},
    {V_WRAP_INDEX, ANY, {"wi64 $N;\nWRAP_OR_FAIL(v_wrap_index($0, $1, &$N, work, $2, $3));"}},
    {V_QUARTER, BOOL, {"v_quarter_i8($0, $1)"}},
    {V_QUARTER, ANY, {"v_quarter_$T($0, $1)"}},
    {V_SWAP_LANES, WIDE, {"V_SWAP_WIDE($T, $0, $1)"}},
    {V_SWAP_LANES, ANY, {"($R)v_swap_lanes((vf32)$0, $1)"}},
};

/* These come first for bytewise vectors. */
static const Row bytewise_forms[] = {
    {V_LOAD, BOOL, {"(bi8)(b_load(&$0) != 0)"}},
    {V_LOAD, ANY, {"($R)b_load(&$0)"}},
    {V_STORE, BOOL, {"b_store(&$0, (bu8)$1 & 1);"}},
    {V_STORE, ANY, {"b_store(&$0, (bu8)$1);"}},
    {V_SPLAT, BOOL, {"(bi8)b_splat((u8)-$0)"}},
    {V_SPLAT, ANY, {"($R)b_splat((u8)$0)"}},
    {V_CONVERT, ANY, {"($R)$0"}},
};

/* By operation and the type of its operands. Narrow integers are computed as int32, and the
 * lowering wraps the results. */
static const Row vector_operations[] = {
    {S_ADD, FLOATS, {"|$0 + $1"}},
    {S_SUB, FLOATS, {"|$0 - $1"}},
    {S_MUL, FLOATS, {"|$0 * $1"}},
    {S_DIV, FLOATS, {"|$0 / $1"}},
    {S_NEG, FLOATS, {"|-$0"}},
    {S_MIN, F32, {"v_min($0, $1)"}},
    {S_MAX, F32, {"v_max($0, $1)"}},
    {S_ABS, F32, {"v_abs($0)"}},
    {S_ADD, INTEGERS, {"|($R)(($U)$0 + ($U)$1)"}},
    {S_SUB, INTEGERS, {"|($R)(($U)$0 - ($U)$1)"}},
    {S_MUL, INTEGERS, {"|($R)(($U)$0 * ($U)$1)"}},
    {S_NEG, INTEGERS, {"|($R)(-($U)$0)"}},
    {S_DIV, NARROW | I32, {"v_div_i32($0, $1)", PAIRS}},
    {S_REM, NARROW | I32, {"v_rem_i32($0, $1)", PAIRS}},
    {S_MOD, NARROW | I32, {"v_mod_i32($0, $1)", PAIRS}},
    {S_ABS, INTEGERS, {"|($R)((($U)$0 ^ ($U)($0 < 0)) - ($U)($0 < 0))"}},
    {S_MIN, INTEGERS, {"|(($R)($0 < $1) & $0) | (~($R)($0 < $1) & $1)"}},
    {S_MAX, INTEGERS, {"|(($R)($0 > $1) & $0) | (~($R)($0 > $1) & $1)"}},
    {S_SHIFT_LEFT, INTEGERS, {"|($R)(($U)$0 << (($U)$1 & ($B - 1))) & ($R)(($U)$1 < $B)"}},
    {S_SHIFT_RIGHT, UNSIGNED, {"|$0 >> ($1 & ($B - 1)) & ($R)($1 < $B)"}},
    {S_SHIFT_RIGHT, SIGNED, {"|$0 >> (($1 | ($R)(($U)$1 >= $B)) & ($B - 1))"}},
    {S_MIN, BOOL, {"$0 & $1"}},
    {S_MAX, BOOL, {"$0 | $1"}},
    {S_EQUAL, ANY, {"|($R)($0 == $1)"}},
    {S_LESS, ANY, {"|($R)($0 < $1)"}},
    {S_LESS_EQUAL, ANY, {"|($R)($0 <= $1)"}},
    {S_AND, ANY, {"|$0 & $1"}},
    {S_OR, ANY, {"|$0 | $1"}},
    {S_XOR, ANY, {"|$0 ^ $1"}},
    {S_NOT, ANY, {"|~$0"}},
};

/* The types for which the other operations have a function that bears their name. */
static const unsigned vector_functions[SCALAR_OP_COUNT] = {
    [S_MIN] = F64,        [S_MAX] = F64,      [S_ABS] = F64,      [S_FLOOR] = FLOATS,
    [S_CEIL] = FLOATS,    [S_ROUND] = FLOATS, [S_SQRT] = FLOATS,  [S_EXP] = FLOATS,
    [S_EXPM1] = FLOATS,   [S_LOG] = FLOATS,   [S_LOG1P] = FLOATS, [S_TANH] = FLOATS,
    [S_SIGMOID] = FLOATS, [S_SIN] = FLOATS,   [S_COS] = FLOATS,   [S_ERF] = F32,
    [S_POW] = F32,        [S_ASIN] = F32,     [S_ACOS] = F32,     [S_ATAN] = F32,
    [S_TAN] = F32,        [S_SINH] = F32,     [S_COSH] = F32,     [S_ASINH] = F32,
    [S_ACOSH] = F32,      [S_ATANH] = F32,    [S_REM] = FLOATS,   [S_MOD] = F32,
};

/* A whole vector of these takes less time than the C library does for one number. */
static const bool slow_in_libm[SCALAR_OP_COUNT] = {
    [S_LOG1P] = true, [S_EXPM1] = true, [S_TANH] = true, [S_ERF] = true};

/* By the types from and to which they convert. */
typedef struct {
    unsigned from, to;
    CForm form;
} ConversionRow;

static const ConversionRow scalar_conversions[] = {
    {F16 | BF16, F32, {"f32_from_$S($0)", SCALAR}},
    {FLOATS, F16 | BF16, {"$T_from_$S($0)", SCALAR}},
    {FLOATS, INTEGERS, {"$T_from_$S($0)", SCALAR}},
    {ANY, ANY, {"($T)$0"}},
};

static const ConversionRow vector_conversions[] = {
    {F16 | BF16, F32, {"v_f32_from_$S($0)"}},
    {F32, F16 | BF16, {"v_$T_from_f32($0)"}},
    {F64, F16, {"v_f16_from_f64($0)", PAIRS}},
    {F32, I8, {"v_truncate($0, INT8_MIN, INT8_MAX)"}},
    {F32, U8, {"v_truncate($0, 0, UINT8_MAX)"}},
    {F32, I16, {"v_truncate($0, INT16_MIN, INT16_MAX)"}},
    {F32, U16, {"v_truncate($0, 0, UINT16_MAX)"}},
    {F32, I32, {"v_i32_from_f32($0)"}},
    {F64, I8, {"v_truncate_wide($0, INT8_MIN, INT8_MAX)"}},
    {F64, U8, {"v_truncate_wide($0, 0, UINT8_MAX)"}},
    {F64, I16, {"v_truncate_wide($0, INT16_MIN, INT16_MAX)"}},
    {F64, U16, {"v_truncate_wide($0, 0, UINT16_MAX)"}},
    {F64, I32, {"v_truncate_wide($0, INT32_MIN, INT32_MAX)"}},
    {F64, I64, {"|h_i64_from_f64($0)"}},
    {F64 | I64, F32, {"v_f32_from_$S($0)"}},
    {NARROW | I32 | U32, F32, {"__builtin_convertvector($0, vf32)"}},
    {F32, F64, {"v_f64_from_f32($0)"}},
    {NARROW | I32, F64, {"v_f64_from_i32($0)"}},
    {I64 | U64, F64, {"|__builtin_convertvector($0, hf64)"}},
    {NARROW | I32 | U32, I8, {"(vi32)((vu32)$0 << 24) >> 24"}},
    {NARROW | I32 | U32, U8, {"(vi32)$0 & UINT8_MAX"}},
    {NARROW | I32 | U32, I16, {"(vi32)((vu32)$0 << 16) >> 16"}},
    {NARROW | I32 | U32, U16, {"(vi32)$0 & UINT16_MAX"}},
    {NARROW | I32 | U32, I32 | U32, {"($R)$0"}},
    {NARROW | I32 | BOOL, I64, {"v_join_words($0, $0 >> 31)"}}, /* a mask stays one */
    {U32, I64, {"v_join_words((vi32)$0, (vi32){0})"}},
    {I64, I32 | BOOL, {"v_low_words($0)"}},
    {I64 | U64, I64 | U64, {"|($R)$0"}},
};

static const ConversionRow to_bits[] = {
    {BOOL, ANY, {"$0 & 1"}},
    {F16, ANY, {"v_unpack_16($0)"}},
    {ANY, ANY, {"|($R)$0"}},
};

static CForm find_row(const Row *rows, size_t count, int key, DType dtype) {
    for (const Row *row = rows; row < rows + count; row++)
        if (row->key == key && row->types >> dtype & 1)
            return row->form;
    return (CForm){0};
}

static CForm find_conversion(const ConversionRow *rows, size_t count, DType from, DType to) {
    for (const ConversionRow *row = rows; row < rows + count; row++)
        if (row->from >> from & 1 && row->to >> to & 1)
            return row->form;
    return (CForm){0};
}

#define FIND_ROW(rows, key, dtype) find_row(rows, COUNT(rows), (int)(key), dtype)
#define FIND_CONVERSION(rows, from, to) find_conversion(rows, COUNT(rows), from, to)

static CForm vector_operation(ScalarOp op, DType dtype) {
    if (!(vector_functions[op] >> dtype & 1))
        return FIND_ROW(vector_operations, op, dtype);
    return dtype == INGOT_FLOAT ? (CForm){"v_$O($*)", MATH} : (CForm){"|h_$O($*)", WIDE_MATH};
}

bool has_vector_operation(ScalarOp op, DType dtype) {
    return vector_operation(op, dtype).pattern;
}

bool has_vector_conversion(DType from, DType to) {
    return FIND_CONVERSION(vector_conversions, from, to).pattern;
}

CForm c_form_of(const VectorOp *in) {
    CForm form = in->bytewise ? FIND_ROW(bytewise_forms, in->opcode, in->dtype) : (CForm){0};
    if (form.pattern)
        return form;
    if (in->opcode == V_CONVERT)
        return in->vector ? FIND_CONVERSION(vector_conversions, in->operands[0]->dtype, in->dtype)
                          : FIND_CONVERSION(scalar_conversions, in->operands[0]->dtype, in->dtype);
    if (in->opcode == V_TO_BITS)
        return FIND_CONVERSION(to_bits, in->operands[0]->dtype, in->dtype);
    if (in->opcode == V_OPERATION && in->vector)
        return vector_operation(in->op, in->operands[0]->dtype);
    if (in->opcode == V_OPERATION && in->dtype == INGOT_FLOAT && slow_in_libm[in->op])
        return (CForm){"v_$O(v_splat($0))[0]", MATH};
    form = in->vector ? FIND_ROW(vector_forms, in->opcode, in->dtype) : (CForm){0};
    return form.pattern ? form : FIND_ROW(scalar_forms, in->opcode, in->dtype);
}

VectorType vector_type(const VectorOp *in) {
    if (in->bytewise) {
        const char *name = in->dtype == INGOT_UINT8 ? "bu8" : "bi8";
        return (VectorType){name, name, "bu8", BYTES};
    }
    switch (in->dtype) {
    case INGOT_FLOAT: return (VectorType){"vf32", "vf32", "vu32"};
    case INGOT_FLOAT16: return (VectorType){"pu16", "pu16", "pu16", BITS};
    case INGOT_UINT32: return (VectorType){"vu32", "vu32", "vu32", BITS};
    case INGOT_DOUBLE: return (VectorType){"wf64", "hf64", "hu64", PAIRS};
    case INGOT_INT64: return (VectorType){"wi64", "hi64", "hu64", PAIRS};
    case INGOT_UINT64: return (VectorType){"wu64", "hu64", "hu64", PAIRS};
    default: return (VectorType){"vi32", "vi32", "vu32", BITS};
    }
}
