/* Makes a loop of each row of operations.h. */
#include "kernels/interpreter/block.h"
#include "kernels/library/linked.h"
#include "kernels/simd/scalar.h"
#include "kernels/simd/vector_bits.h"
#include "kernels/simd/vector_math.h"

typedef vf32 VectorFunction(vf32 a, vf32 b, vf32 c);

INLINE void map_rows(const Pass *pass, VectorFunction *f, bool by_scalars) {
    Pass p = *pass; /* a copy, which no store can change */
    for (; p.rows > 0; p.rows--) {
        f32 *out = (f32 *)p.result.data;
        const f32 *a = (f32 *)p.a.data, *b = (f32 *)p.b.data, *c = (f32 *)p.c.data;
        i64 left = p.columns;
        if (by_scalars) {
            const vf32 y = v_load(b), z = v_load(c);
            for (; left >= 2 * LANES; left -= 2 * LANES, out += 2 * LANES, a += 2 * LANES) {
                v_store(out, f(v_load(a), y, z));
                v_store(out + LANES, f(v_load(a + LANES), y, z));
            }
        }
        for (; left >= LANES; left -= LANES, out += LANES) {
            v_store(out, f(v_load(a), v_load(b), v_load(c)));
            a = (const f32 *)((const char *)a + p.a.column * LANES);
            b = (const f32 *)((const char *)b + p.b.column * LANES);
            c = (const f32 *)((const char *)c + p.c.column * LANES);
        }
        if (left)
            v_store_part(out, f(v_load_part(a, left), v_load_part(b, left), v_load_part(c, left)),
                         left);
        p.result.data += p.result.row;
        p.a.data += p.a.row, p.b.data += p.b.row, p.c.data += p.c.row;
    }
}

INLINE void map_cheaply(const Pass *p, VectorFunction *f) {
    if (p->a.column && !p->b.column && !p->c.column)
        map_rows(p, f, true);
    else
        map_rows(p, f, false);
}

/* Combines `count` vectors that lie `stride` bytes apart, taking turns among four accumulators. */
INLINE vf32 fold_vectors(const char *from, i64 stride, i64 count, i64 lanes,
                         vf32 (*combine)(vf32, vf32), f32 identity) {
    vf32 totals[4] = {v_splat(identity), v_splat(identity), v_splat(identity), v_splat(identity)};
    for (; count >= 4; count -= 4)
        UNROLL for (int i = 0; i < 4; i++, from += stride) totals[i] =
            combine(v_load_part((const f32 *)from, lanes), totals[i]);
    for (; count > 0; count--, from += stride)
        totals[0] = combine(v_load_part((const f32 *)from, lanes), totals[0]);
    return combine(combine(totals[0], totals[1]), combine(totals[2], totals[3]));
}

INLINE void fold_columns(Pass p, vf32 (*combine)(vf32, vf32), f32 identity) {
    const i64 whole = p.columns / LANES, left = p.columns % LANES, step = p.a.column * LANES;
    for (i64 r = 0; r < p.rows; r++) {
        const char *row = p.a.data + r * p.a.row;
        vf32 total = fold_vectors(row, step, whole, LANES, combine, identity);
        if (left) {
            vf32 rest = v_load_part((const f32 *)(row + whole * step), left);
            total = combine(v_select(v_first(left), rest, v_splat(identity)), total);
        }
        v_store((f32 *)(p.result.data + r * p.result.row), v_splat(v_fold(total, combine)));
    }
}

INLINE void fold_rows(Pass p, vf32 (*combine)(vf32, vf32), f32 identity) {
    for (i64 n = 0; n < p.columns; n += LANES) {
        i64 lanes = lanes_from(n, p.columns);
        vf32 total =
            fold_vectors(p.a.data + n * p.a.column, p.a.row, p.rows, lanes, combine, identity);
        v_store_part((f32 *)p.result.data + n, total, lanes);
    }
}

#define DEFINE(ID, expression, loop)                                                               \
    INLINE vf32 vector_##ID(vf32 a, vf32 b, vf32 c) {                                              \
        __attribute__((unused)) const vi32 i = (vi32)a, j = (vi32)b, k = (vi32)c;                  \
        return (vf32)(expression);                                                                 \
    }                                                                                              \
    static void run_##ID(const Pass *pass) {                                                       \
        loop;                                                                                      \
    }
#define BY_VECTOR(ID, expression) DEFINE(ID, expression, map_rows(pass, vector_##ID, false))
#define CHEAP(ID, expression) DEFINE(ID, expression, map_cheaply(pass, vector_##ID))
#define PAIR(FIRST, SECOND) CHEAP(FIRST##_##SECOND, vector_##SECOND(vector_##FIRST(a, b, b), c, c))
#define BY_ELEMENT(ID, Type, expression)                                                           \
    static void run_##ID(const Pass *pass) {                                                       \
        const Pass p = *pass;                                                                      \
        for (i64 r = 0; r < p.rows; r++) {                                                         \
            const char *a = p.a.data + r * p.a.row, *b = p.b.data + r * p.b.row,                   \
                       *c = p.c.data + r * p.c.row;                                                \
            for (i64 n = 0; n < p.columns; n++, a += p.a.column, b += p.b.column, c += p.c.column) \
                ((Type *)(p.result.data + r * p.result.row))[n] = (Type)(expression);              \
        }                                                                                          \
    }
#define FOLD(ID, combine, identity)                                                                \
    static void run_##ID##_COLUMNS(const Pass *pass) {                                             \
        fold_columns(*pass, combine, identity);                                                    \
    }                                                                                              \
    static void run_##ID##_ROWS(const Pass *pass) {                                                \
        fold_rows(*pass, combine, identity);                                                       \
    }
#include "kernels/interpreter/operations.h"

/* Built-in kernels use only single operations on vectors. */
#define IF_INTERPRETED(function) (IS_LINKED(L_INTERPRETER) ? (function) : NULL)

const Operations PER_ISA(operations) = {
#define BY_VECTOR(ID, ...) [I_##ID] = {run_##ID, sizeof(f32)},
#define CHEAP BY_VECTOR
#define BY_ELEMENT(ID, Type, ...) [I_##ID] = {IF_INTERPRETED(run_##ID), sizeof(Type)},
#define PAIR(FIRST, SECOND) BY_ELEMENT(FIRST##_##SECOND, f32, )
#define FOLD(ID, ...)                                                                              \
    [I_##ID##_COLUMNS] = {IF_INTERPRETED(run_##ID##_COLUMNS), sizeof(f32), .folds_columns = true}, \
    [I_##ID##_ROWS] = {IF_INTERPRETED(run_##ID##_ROWS), sizeof(f32), .folds_rows = true},
#include "kernels/interpreter/operations.h"
};
