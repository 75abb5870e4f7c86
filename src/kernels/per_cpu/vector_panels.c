/* Elementwise panels, a vector at a time. Every layout goes through the same vector function, so
 * an element's result does not depend on where it lies. */
#include "kernels/panels.h"
#include "kernels/per_cpu/strided_lanes.h"
#include "kernels/templates/scalar.h"
#include "kernels/templates/vector_math.h"

/* The bytes per element of each operand; 0 for an absent one. */
typedef struct {
    int y, a, b, c;
} Widths;

INLINE vf32 load_operand(const Panel *p, int operand, int width, int64_t row, int64_t column,
                         int64_t count) {
    if (width == 0)
        return (vf32){0};
    return load_lanes(panel_at(p, operand, row, column), p->columns.step[operand], count, width);
}

INLINE void map(const Panel *panel, Widths widths, vf32 (*function)(vf32, vf32, vf32)) {
    bool narrow = panel->columns.length < 4 && panel->rows.length > panel->columns.length;
    const Panel p = narrow ? panel_transposed(panel) : *panel;
    for (int64_t row = 0; row < p.rows.length; row++)
        for (int64_t column = 0; column < p.columns.length; column += LANES) {
            int64_t count = smaller(LANES, p.columns.length - column);
            vf32 y = function(load_operand(&p, 1, widths.a, row, column, count),
                              load_operand(&p, 2, widths.b, row, column, count),
                              load_operand(&p, 3, widths.c, row, column, count));
            store_lanes(panel_at(&p, 0, row, column), p.columns.step[0], count, widths.y, y);
        }
}

/* Defines `name`_panel, which computes `value` from the vectors a, b and c. */
#define DEFINE_MAP(name, value, ...)                                                               \
    INLINE vf32 name##_lanes(vf32 a, vf32 b, vf32 c) {                                             \
        (void)b, (void)c;                                                                          \
        return (vf32)(value);                                                                      \
    }                                                                                              \
    static void name##_panel(const Panel *panel) {                                                 \
        map(panel, (Widths){__VA_ARGS__}, name##_lanes);                                           \
    }

/* X(ScalarOp, value, widths...) */
#define FLOAT32_OPS(X)                                                                             \
    X(S_ADD, a + b, 4, 4, 4)                                                                       \
    X(S_SUB, a - b, 4, 4, 4)                                                                       \
    X(S_MUL, v_mul(a, b), 4, 4, 4)                                                                 \
    X(S_DIV, a / b, 4, 4, 4)                                                                       \
    X(S_MIN, v_min(a, b), 4, 4, 4)                                                                 \
    X(S_MAX, v_max(a, b), 4, 4, 4)                                                                 \
    X(S_NEG, -a, 4, 4)                                                                             \
    X(S_ABS, v_abs(a), 4, 4)                                                                       \
    X(S_POW, v_pow(a, b), 4, 4, 4)                                                                 \
    X(S_FLOOR, v_floor(a), 4, 4)                                                                   \
    X(S_CEIL, v_ceil(a), 4, 4)                                                                     \
    X(S_ROUND, v_round(a), 4, 4)                                                                   \
    X(S_SQRT, v_sqrt(a), 4, 4)                                                                     \
    X(S_EXP, v_exp(a), 4, 4)                                                                       \
    X(S_EXPM1, v_expm1(a), 4, 4)                                                                   \
    X(S_LOG, v_log(a), 4, 4)                                                                       \
    X(S_LOG1P, v_log1p(a), 4, 4)                                                                   \
    X(S_TANH, v_tanh(a), 4, 4)                                                                     \
    X(S_ERF, v_erf(a), 4, 4)                                                                       \
    X(S_SIGMOID, v_sigmoid(a), 4, 4)                                                               \
    X(S_SIN, v_sin(a), 4, 4)                                                                       \
    X(S_COS, v_cos(a), 4, 4)                                                                       \
    X(S_EQUAL, -(a == b), 1, 4, 4)                                                                 \
    X(S_LESS, -(a < b), 1, 4, 4)                                                                   \
    X(S_LESS_EQUAL, -(a <= b), 1, 4, 4)

FLOAT32_OPS(DEFINE_MAP)
DEFINE_MAP(where, v_select((vi32)a != 0, b, c), 4, 1, 4, 4)
DEFINE_MAP(move, a, 4, 4)

/* X(from, to, their C types, the value of a scalar x) */
#define CASTS(X)                                                                                   \
    X(INGOT_FLOAT16, INGOT_FLOAT, f16, f32, f32_from_f16(x))                                       \
    X(INGOT_BFLOAT16, INGOT_FLOAT, bf16, f32, f32_from_bf16(x))                                    \
    X(INGOT_BOOL, INGOT_FLOAT, b8, f32, x != 0)                                                    \
    X(INGOT_UINT8, INGOT_FLOAT, u8, f32, x)                                                        \
    X(INGOT_INT8, INGOT_FLOAT, i8, f32, x)                                                         \
    X(INGOT_INT32, INGOT_FLOAT, i32, f32, x)                                                       \
    X(INGOT_UINT8, INGOT_INT32, u8, i32, x)                                                        \
    X(INGOT_INT8, INGOT_INT32, i8, i32, x)                                                         \
    X(INGOT_FLOAT, INGOT_FLOAT16, f32, f16, f16_from_f32(x))                                       \
    X(INGOT_FLOAT, INGOT_BFLOAT16, f32, bf16, bf16_from_f32(x))                                    \
    X(INGOT_FLOAT, INGOT_UINT8, f32, u8, u8_from_f32(x))                                           \
    X(INGOT_FLOAT, INGOT_INT8, f32, i8, i8_from_f32(x))

/* A loop of fixed length, which the compiler vectorises. */
#define DEFINE_CAST(FROM, TO, From, To, value)                                                     \
    INLINE vf32 From##_to_##To(vf32 a) {                                                           \
        u32 lanes[LANES];                                                                          \
        memcpy(lanes, &a, sizeof a);                                                               \
        for (int i = 0; i < LANES; i++) {                                                          \
            From x = _Generic(x, f32 : f32_of_bits(lanes[i]), default : (From)lanes[i]);           \
            To y = (To)(value);                                                                    \
            lanes[i] = _Generic(y, f32 : bits_of_f32(y), default : (u32)y);                        \
        }                                                                                          \
        return v_load((const float *)lanes);                                                       \
    }                                                                                              \
    DEFINE_MAP(From##_to_##To, From##_to_##To(a), sizeof(To), sizeof(From))

CASTS(DEFINE_CAST)

/* Alternates the lanes of `a` and `b`, starting at lane `first` of each. */
INLINE vf32 interleave(vf32 a, vf32 b, int first) {
#ifdef __clang__
    vf32 mixed;
    UNROLL for (int i = 0; i < LANES; i++) mixed[i] = (i % 2 ? b : a)[first + i / 2];
    return mixed;
#else
    vi32 lane = v_lane_numbers();
    return __builtin_shuffle(a, b, (lane & 1) * LANES + (lane >> 1) + first);
#endif
}

static void transpose_square(char *to, int64_t to_step, const char *from, int64_t from_step) {
    vf32 rows[LANES], mixed[LANES];
    UNROLL for (int i = 0; i < LANES; i++) rows[i] = v_load((const float *)(from + i * from_step));
    UNROLL for (int round = 0; round < __builtin_ctz(LANES); round++) {
        UNROLL for (int i = 0; i < LANES; i++) {
            mixed[i] = interleave(rows[i / 2], rows[i / 2 + LANES / 2], i % 2 * LANES / 2);
        }
        UNROLL for (int i = 0; i < LANES; i++) rows[i] = mixed[i];
    }
    UNROLL for (int i = 0; i < LANES; i++) v_store((float *)(to + i * to_step), rows[i]);
}

/* The last square of each side overlaps its neighbour, so that no edge is left over. */
static void transpose(const Panel *p) {
    for (int64_t r = 0; r < p->rows.length; r += LANES)
        for (int64_t c = 0; c < p->columns.length; c += LANES) {
            int64_t row = smaller(r, p->rows.length - LANES);
            int64_t column = smaller(c, p->columns.length - LANES);
            transpose_square(panel_at(p, 0, row, column), p->rows.step[0],
                             panel_at(p, 1, row, column), p->columns.step[1]);
        }
}

static void copy32(const Panel *p) {
    bool wide = p->columns.step[0] == 4 && p->columns.length >= LANES;
    if (wide && (p->columns.step[1] == 0 || p->columns.step[1] == 4))
        move_panel(p);
    else if (wide && p->rows.step[1] == 4 && p->rows.length >= LANES)
        transpose(p);
    else
        copy_panel(4)(p);
}

#define OP_ENTRY(op, ...) [op] = op##_panel,
#define CAST_ENTRY(FROM, TO, From, To, value) {FROM, TO, From##_to_##To##_panel},

const VectorPanels PER_CPU(vector_panels) = {
    .float32 = {FLOAT32_OPS(OP_ENTRY)},
    .copy32 = copy32,
    .select32 = where_panel,
    .casts = (const VectorCast[]){CASTS(CAST_ENTRY){0}},
};
