/* Elementwise panels, a vector at a time. Every layout goes through the same vector function, so
 * an element's result does not depend on where it lies. */
#include "kernels/builtin/panels.h"
#include "kernels/builtin/strided_lanes.h"
#include "kernels/simd/vector_math.h"

#include <assert.h>

static void transpose_square(char *to, int64_t to_step, const char *from, int64_t from_step) {
    vf32 rows[LANES];
    UNROLL for (int i = 0; i < LANES; i++) rows[i] = v_load((const float *)(from + i * from_step));
    v_transpose(rows);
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

/* Whether a 4-byte operand runs down the rows of a panel that is large enough for `transpose`. */
static bool crosses(const Panel *p, int operand) {
    int64_t step = p->columns.step[operand];
    return p->rows.step[operand] == 4 && step != 0 && step != 4 && p->rows.length >= LANES &&
           p->columns.length >= LANES;
}

typedef vf32 LaneFunction(vf32 a, vf32 b, vf32 c);

typedef struct {
    int widths[WALK_OPERANDS]; /* bytes per element; 0 for an absent operand */
    LaneFunction *lanes;
    PanelFunction *whole_vectors; /* map_whole_vectors for these two */
} Mapping;

/* For a dense output and inputs that are dense or constant along each row. */
INLINE void map_whole_vectors(const Panel *p, const int *widths, LaneFunction *lanes) {
    int64_t vectors = p->columns.length / LANES;
    for (int64_t row = 0; row < p->rows.length; row++) {
        char *at[WALK_OPERANDS], repeated[WALK_OPERANDS][sizeof(vf32)];
        int64_t advance[WALK_OPERANDS];
        UNROLL for (int i = 0; i < WALK_OPERANDS; i++) {
            int width = widths[i];
            at[i] = width ? panel_row(p, i, row) : NULL;
            advance[i] = p->columns.step[i] * LANES;
            if (i > 0 && width && advance[i] == 0) {
                store_lanes(repeated[i], width, LANES, width, load_lanes(at[i], 0, LANES, width));
                at[i] = repeated[i];
            }
        }
        for (int64_t left = vectors; left > 0; left--) {
            vf32 x[WALK_OPERANDS] = {0};
            UNROLL for (int i = 1; i < WALK_OPERANDS; i++) {
                if (widths[i]) {
                    x[i] = load_lanes(at[i], widths[i], LANES, widths[i]);
                    at[i] += advance[i];
                }
            }
            store_lanes(at[0], widths[0], LANES, widths[0], lanes(x[1], x[2], x[3]));
            at[0] += widths[0] * LANES;
        }
    }
}

static void map_any_layout(const Panel *p, int64_t first_column, const Mapping *m) {
    for (int64_t row = 0; row < p->rows.length; row++)
        for (int64_t column = first_column; column < p->columns.length; column += LANES) {
            int64_t count = smaller(LANES, p->columns.length - column);
            vf32 x[WALK_OPERANDS] = {0};
            UNROLL for (int i = 1; i < WALK_OPERANDS; i++) {
                if (m->widths[i])
                    x[i] = load_lanes(panel_at(p, i, row, column), p->columns.step[i], count,
                                      m->widths[i]);
            }
            store_lanes(panel_at(p, 0, row, column), p->columns.step[0], count, m->widths[0],
                        m->lanes(x[1], x[2], x[3]));
        }
}

/* Replaces an operand that crosses the panel by a dense copy in `room`. */
static void straighten(Panel *p, int operand, float *room) {
    assert(p->rows.length * p->columns.length <= PANEL_ELEMENTS);
    int64_t row_bytes = p->columns.length * 4;
    transpose(&(Panel){{(char *)room, p->data[operand]},
                       .columns = {p->columns.length, {4, p->columns.step[operand]}},
                       .rows = {p->rows.length, {row_bytes, 4}}});
    p->data[operand] = (char *)room;
    p->columns.step[operand] = 4;
    p->rows.step[operand] = row_bytes;
}

static void map(const Panel *panel, const Mapping *m) {
    _Alignas(vf32) float room[2][PANEL_ELEMENTS];
    Panel p = panel_oriented(panel);
    bool regular = p.columns.step[0] == m->widths[0] && p.columns.length >= LANES;
    for (size_t i = 1, used = 0; i < WALK_OPERANDS && m->widths[i]; i++) {
        if (m->widths[i] == 4 && crosses(&p, (int)i) && used < COUNT(room))
            straighten(&p, (int)i, room[used++]);
        regular &= p.columns.step[i] == 0 || p.columns.step[i] == m->widths[i];
    }
    if (regular)
        m->whole_vectors(&p);
    if (!regular || p.columns.length % LANES)
        map_any_layout(&p, regular ? p.columns.length / LANES * LANES : 0, m);
}

/* Defines `name`_panel, which computes `value` from the vectors a, b and c. The widths of the
 * output and the inputs follow. */
#define DEFINE_MAP(name, value, ...)                                                               \
    INLINE vf32 name##_inline(vf32 a, vf32 b, vf32 c) {                                            \
        (void)b, (void)c;                                                                          \
        return (vf32)(value);                                                                      \
    }                                                                                              \
    static vf32 name##_lanes(vf32 a, vf32 b, vf32 c) {                                             \
        return name##_inline(a, b, c);                                                             \
    }                                                                                              \
    static void name##_whole(const Panel *panel) {                                                 \
        map_whole_vectors(panel, (const int[WALK_OPERANDS]){__VA_ARGS__}, name##_inline);          \
    }                                                                                              \
    static void name##_panel(const Panel *panel) {                                                 \
        static const Mapping mapping = {{__VA_ARGS__}, name##_lanes, name##_whole};                \
        map(panel, &mapping);                                                                      \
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

/* The casts of simd/scalar.h, on vectors. */

INLINE vi32 sign_extended(vf32 bytes) {
    return ((vi32)bytes ^ 0x80) - 0x80;
}

INLINE vf32 to_float(vi32 x) {
    return __builtin_convertvector(x, vf32);
}

INLINE vi32 truncated(vf32 x, float lowest, float highest) {
    return __builtin_convertvector(v_clamp(v_zero_where(x != x, x), lowest, highest), vi32);
}

INLINE vi32 choose(vi32 mask, vi32 a, vi32 b) {
    return (mask & a) | (~mask & b);
}

INLINE vu32 from_half(vu32 a) {
    vi32 magnitude = (vi32)a & 0x7FFF;
    vi32 normal = (magnitude << 13) + ((127 - 15) << 23);
    normal |= (magnitude >= 0x7C00) & (255 << 23);
    vi32 subnormal = (vi32)(to_float(magnitude) * 0x1p-24f);
    return (a & 0x8000) << 16 | (vu32)choose(magnitude < 0x400, subnormal, normal);
}

INLINE vu32 to_half(vf32 a) {
    vf32 size = v_lesser_of(v_abs(a), v_splat(0x1p16f));
    vi32 normal = ((vi32)size - ((127 - 15) << 23) + 0xFFF + ((vi32)size >> 13 & 1)) >> 13;
    vi32 subnormal = (vi32)(size + 0.5f) - (vi32)v_splat(0.5f);
    vi32 code = choose(size < 0x1p-14f, subnormal, normal) | ((a != a) & 0x7E00);
    return ((vu32)a >> 16 & 0x8000) | (vu32)code;
}

INLINE vu32 to_bfloat(vf32 a) {
    vu32 bits = (vu32)a, rounded = bits + 0x7FFF + (bits >> 16 & 1);
    return (vu32)choose(a == a, (vi32)rounded, (vi32)bits | 0x400000) >> 16;
}

/* X(from, to, value, widths...) */
#define CASTS(X)                                                                                   \
    X(FLOAT16, FLOAT, from_half((vu32)a), 4, 2)                                                    \
    X(BFLOAT16, FLOAT, (vu32)a << 16, 4, 2)                                                        \
    X(BOOL, FLOAT, to_float(-((vi32)a != 0)), 4, 1)                                                \
    X(UINT8, FLOAT, to_float((vi32)a), 4, 1)                                                       \
    X(INT8, FLOAT, to_float(sign_extended(a)), 4, 1)                                               \
    X(INT32, FLOAT, to_float((vi32)a), 4, 4)                                                       \
    X(UINT8, INT32, a, 4, 1)                                                                       \
    X(INT8, INT32, sign_extended(a), 4, 1)                                                         \
    X(FLOAT, FLOAT16, to_half(a), 2, 4)                                                            \
    X(FLOAT, BFLOAT16, to_bfloat(a), 2, 4)                                                         \
    X(FLOAT, UINT8, truncated(a, 0, UINT8_MAX), 1, 4)                                              \
    X(FLOAT, INT8, truncated(a, INT8_MIN, INT8_MAX), 1, 4)

#define DEFINE_CAST(from, to, ...) DEFINE_MAP(from##_to_##to, __VA_ARGS__)
CASTS(DEFINE_CAST)

static void copy32(const Panel *p) {
    bool wide = p->columns.step[0] == 4 && p->columns.length >= LANES;
    if (wide && crosses(p, 1))
        transpose(p);
    else if (wide && p->columns.step[1] == 0)
        move_panel(p);
    else
        copy_panel(4)(p);
}

#define OP_ENTRY(op, ...) [op] = op##_panel,
#define CAST_ENTRY(from, to, ...) {INGOT_##from, INGOT_##to, from##_to_##to##_panel},

const VectorPanels PER_ISA(vector_panels) = {
    .float32 = {FLOAT32_OPS(OP_ENTRY)},
    .copy32 = copy32,
    .select32 = where_panel,
    .casts = (const VectorCast[]){CASTS(CAST_ENTRY){0}},
};
