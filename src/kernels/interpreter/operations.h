/* The arithmetic on blocks. Define OPERATION to treat all rows alike.
 *
 *   BY_VECTOR  of the float vectors a, b and c, whose bits as integers are i, j and k
 *   CHEAP      likewise, with a second loop for when b and c are the same along a row
 *   PAIR       two cheap operations in one pass, each with its own rounding
 *   BY_ELEMENT gives that type from the operands at a, b and c; for int64, and for what is rare
 *   FOLD       combines the columns or the rows of a block */
#ifdef OPERATION
#define BY_VECTOR OPERATION
#define CHEAP OPERATION
#define PAIR(FIRST, SECOND) OPERATION(FIRST##_##SECOND, )
#define BY_ELEMENT OPERATION
#define FOLD(ID, ...) OPERATION(ID##_COLUMNS, ) OPERATION(ID##_ROWS, )
#endif

/* clang-format off */
CHEAP(ADD, a + b)
CHEAP(SUB, a - b)
CHEAP(MUL, a * b)
CHEAP(DIV, a / b)
CHEAP(AT_LEAST, v_greater_of(b, a)) /* MAX and MIN, where b is not NaN */
CHEAP(AT_MOST, v_lesser_of(b, a))
PAIR(ADD, ADD) PAIR(ADD, MUL) PAIR(ADD, AT_LEAST)
PAIR(SUB, MUL) PAIR(SUB, DIV)
PAIR(MUL, ADD) PAIR(MUL, MUL) PAIR(MUL, DIV)
PAIR(AT_LEAST, AT_MOST)
BY_VECTOR(MIN, v_min(a, b))
BY_VECTOR(MAX, v_max(a, b))
BY_VECTOR(POW, v_pow(a, b))
BY_VECTOR(NEG, -a)
BY_VECTOR(ABS, v_abs(a))
BY_VECTOR(FLOOR, v_floor(a))
BY_VECTOR(CEIL, v_ceil(a))
BY_VECTOR(ROUND, v_round(a))
BY_VECTOR(SQRT, v_sqrt(a))
BY_VECTOR(EXP, v_exp(a))
BY_VECTOR(EXP_TO_ONE, v_exp_to_one(a))
BY_VECTOR(EXPM1, v_expm1(a))
BY_VECTOR(LOG, v_log(a))
BY_VECTOR(LOG1P, v_log1p(a))
BY_VECTOR(TANH, v_tanh(a))
BY_VECTOR(ERF, v_erf(a))
BY_VECTOR(SIGMOID, v_sigmoid(a))
BY_VECTOR(SIN, v_sin(a))
BY_VECTOR(COS, v_cos(a))
BY_VECTOR(EQUAL, (a == b) & 1)
BY_VECTOR(LESS, (a < b) & 1)
BY_VECTOR(LESS_EQUAL, (a <= b) & 1)
BY_VECTOR(SELECT, v_select(i != 0, b, c))

BY_VECTOR(INT_ADD, (vu32)i + (vu32)j)
BY_VECTOR(INT_SUB, (vu32)i - (vu32)j)
BY_VECTOR(INT_MUL, (vu32)i * (vu32)j)
BY_VECTOR(INT_MIN, v_select(i < j, a, b))
BY_VECTOR(INT_MAX, v_select(i > j, a, b))
BY_VECTOR(INT_EQUAL, (i == j) & 1)
BY_VECTOR(INT_LESS, (i < j) & 1)
BY_VECTOR(INT_LESS_EQUAL, (i <= j) & 1)
BY_VECTOR(AND, i & j)
BY_VECTOR(OR, i | j)
BY_VECTOR(XOR, i ^ j)

BY_VECTOR(EXTEND_SIGN, (vi32)(((vu32)i & (vu32)j) ^ (vu32)k) - k) /* j masks the type, k its sign */
BY_VECTOR(FLOAT_OF_INT, __builtin_convertvector(i, vf32))
BY_VECTOR(FLOAT_OF_I8, __builtin_convertvector((vi32)((vu32)i << 24) >> 24, vf32))
BY_VECTOR(TRUNCATE, __builtin_convertvector(v_lesser_of(v_greater_of(a, b), c), vi32) & (a == a))
BY_VECTOR(FLOAT_OF_F16, v_f32_from_f16(v_pack_16(i)))
BY_VECTOR(F16_OF_FLOAT, v_unpack_16(v_f16_from_f32(a)))
BY_VECTOR(FLOAT_OF_BF16, (vu32)i << 16)
BY_VECTOR(BF16_OF_FLOAT, v_bf16_from_f32(a))
BY_ELEMENT(INT_OF_FLOAT, i32, i32_from_f32(AT(f32, a)))

BY_ELEMENT(LONG_ADD, i64, add_i64(AT(i64, a), AT(i64, b)))
BY_ELEMENT(LONG_SUB, i64, sub_i64(AT(i64, a), AT(i64, b)))
BY_ELEMENT(LONG_MUL, i64, mul_i64(AT(i64, a), AT(i64, b)))
BY_ELEMENT(LONG_DIV, i64, div_i64(AT(i64, a), AT(i64, b)))
BY_ELEMENT(LONG_MIN, i64, min_i64(AT(i64, a), AT(i64, b)))
BY_ELEMENT(LONG_MAX, i64, max_i64(AT(i64, a), AT(i64, b)))
BY_ELEMENT(LONG_EQUAL, i32, AT(i64, a) == AT(i64, b))
BY_ELEMENT(LONG_LESS, i32, AT(i64, a) < AT(i64, b))
BY_ELEMENT(LONG_LESS_EQUAL, i32, AT(i64, a) <= AT(i64, b))
BY_ELEMENT(LONG_SELECT, i64, AT(i32, a) ? AT(i64, b) : AT(i64, c))
BY_ELEMENT(LONG_OF_INT, i64, AT(i32, a))
BY_ELEMENT(LONG_OF_FLOAT, i64, i64_from_f32(AT(f32, a)))
BY_ELEMENT(INT_OF_LONG, i32, AT(i64, a))
BY_ELEMENT(FLOAT_OF_LONG, f32, AT(i64, a))

FOLD(ADD, v_add, 0)
FOLD(MUL, v_mul, 1)
FOLD(MIN, v_min, V_INFINITY)
FOLD(MAX, v_max, -V_INFINITY)
/* clang-format on */

#undef OPERATION
#undef BY_VECTOR
#undef CHEAP
#undef PAIR
#undef BY_ELEMENT
#undef FOLD
