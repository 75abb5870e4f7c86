/* Applies post-ops to a register tile. */
#pragma once

#include "kernels/epilogue/post_op.h"
#include "kernels/epilogue/sink.h"
#include "kernels/library/linked.h"
#include "kernels/simd/bytes.h"
#include "kernels/simd/tile.h"

/* Only AVX-512 loads and stores part of a vector as quickly as a whole one. */
#ifdef VECTOR_AVX512
enum { HAS_MASKS = 1 };
#else
enum { HAS_MASKS = 0 };
#endif

/* Built-in kernels only store. */
enum { LINKED_POST_OPS = LINKED_KERNELS ? ALL_POST_OPS : 1 << POST_STORE };

/* Where a tile lies in the output. */
typedef struct {
    int64_t row, column;
    int rows, vectors;  /* constants */
    int64_t last_lanes; /* of its last vector */
} TilePlace;

/* Whether a kernel that knows the post-ops `known` can finish such tiles in registers. */
INLINE bool sink_takes_tiles(const Sink *sink, uint32_t known, int64_t last_lanes) {
    return sink && sink->post_ops && !(sink->post_ops & ~known) &&
           (HAS_MASKS || last_lanes == LANES);
}

INLINE int64_t lanes_in(TilePlace at, int vector) {
    return vector == at.vectors - 1 ? at.last_lanes : LANES;
}

INLINE vf32 post_op_number(const PostOp *op, int index) {
    return (vf32)v_splat_int(*(const int32_t *)&op->numbers[index]);
}

INLINE vf32 combine(PostOpKind kind, vf32 x, vf32 y) {
    switch (kind) {
    case POST_ADD: return x + y;
    case POST_MUL: return x * y;
    case POST_DIV: return x / y;
    case POST_MAX: return v_greater_of(y, x); /* y is never NaN, so a NaN in x stays */
    case POST_MIN: return v_lesser_of(y, x);
    case POST_LEAKY: return v_select(x < 0.0F, x * y, x);
    default: return (vf32)((vu32)x + (vu32)y);
    }
}

INLINE void combine_columns(Tile *tile, TilePlace at, PostOpKind kind, const PostOp *op,
                            void *const *tensors) {
    vf32 y[TILE_MAX_VECTORS];
    if (kind != POST_MAX && kind != POST_MIN && op->column_stride) {
        const float *from = (const float *)tensors[op->tensor] + at.column;
        FOR_EACH_VECTOR (v, at.vectors)
            y[v] = v_load_part(from + v * LANES, lanes_in(at, v));
    } else {
        bool literal = kind == POST_MAX || kind == POST_MIN || op->tensor == NO_TENSOR;
        vf32 one = (vf32)v_splat_quad(literal ? (const void *)op->numbers : tensors[op->tensor]);
        FOR_EACH_VECTOR (v, at.vectors)
            y[v] = one;
    }
    FOR_EACH_SUM (r, v, at.rows, at.vectors)
        tile->at[r][v] = combine(kind, tile->at[r][v], y[v]);
}

/* One sum with its element of a tensor, which is at `place`. */
INLINE vf32 meet_element(PostOpKind kind, const PostOp *op, bool is_signed, vf32 x, char *place,
                         int64_t lanes) {
    switch (kind) {
    case POST_ADD_TENSOR: return x + v_load_part((const float *)place, lanes);
    case POST_MUL_TENSOR: return x * v_load_part((const float *)place, lanes);
    case POST_STORE: v_store_part((float *)place, x, lanes); return x;
    default: {
        vi32 y = v_widen_bytes(place, lanes, is_signed);
        return x +
               (__builtin_convertvector(y, vf32) - post_op_number(op, 0)) * post_op_number(op, 1);
    }
    }
}

INLINE void meet_tensor(Tile *tile, TilePlace at, PostOpKind kind, const PostOp *step,
                        bool is_signed, void *const *tensors) {
    const PostOp op = *step; /* a copy, which no store can change */
    const int64_t size = kind == POST_ADD_BYTES ? 1 : sizeof(float);
    char *row = (char *)tensors[op.tensor] + (at.row * op.row_stride + at.column) * size;
    FOR_EACH_ROW (r, at.rows) {
        FOR_EACH_VECTOR (v, at.vectors)
            tile->at[r][v] = meet_element(kind, &op, is_signed, tile->at[r][v],
                                          row + v * LANES * size, lanes_in(at, v));
        row += op.row_stride * size;
        OPAQUE(row);
    }
}

INLINE void apply_gate(Tile *tile, TilePlace at, const PostOp *op) {
    FOR_EACH_SUM (r, v, at.rows, at.vectors) {
        if (VECTOR_REGISTERS == 16) /* too few to hold the four numbers, so each is read anew */
            __asm__ volatile("" : "+r"(op));
        vf32 gate = tile->at[r][v] * post_op_number(op, 0) + post_op_number(op, 1);
        gate = v_lesser_of(post_op_number(op, 3), v_greater_of(post_op_number(op, 2), gate));
        tile->at[r][v] *= gate;
    }
}

INLINE void store_bytes(Tile *tile, TilePlace at, const PostOp *step, void *const *tensors) {
    const PostOp op = *step;
    const vf32 zero = post_op_number(step, 0);
    /* Signed bytes are saturated as unsigned ones that are 128 higher. */
    const int32_t lift = op.numbers[3] ? 128 : 0;
    if (lift) {
        /* NaN becomes 0, as it does for unsigned bytes without help. The asm keeps compilers from
         * doing this for those too, to spare a branch. */
        __asm__ volatile("");
        FOR_EACH_SUM (r, v, at.rows, at.vectors)
            tile->at[r][v] = v_select(tile->at[r][v] == tile->at[r][v], tile->at[r][v], -zero);
    }
    char *row = (char *)tensors[op.tensor] + at.row * op.row_stride + at.column;
    FOR_EACH_ROW (r, at.rows) {
        v_store_rounded_bytes(row, tile->at[r], at.vectors, at.last_lanes, (int32_t)zero[0] + lift,
                              lift);
        row += op.row_stride;
        OPAQUE(row);
    }
}

/* Only the code for the kinds in `known`, a constant, is compiled in. */
INLINE void apply_post_ops(Tile *tile, TilePlace at, uint32_t known, const int64_t *params,
                           void *const *tensors) {
#define KIND(kind)                                                                                 \
    case kind:                                                                                     \
        if (!(known & LINKED_POST_OPS & 1 << (kind)))                                              \
            __builtin_unreachable();
    for (const PostOp *op = (const PostOp *)params;; op++) {
        switch (op->kind) {
            /* clang-format off */
        KIND(POST_ADD) combine_columns(tile, at, POST_ADD, op, tensors); break;
        KIND(POST_MUL) combine_columns(tile, at, POST_MUL, op, tensors); break;
        KIND(POST_DIV) combine_columns(tile, at, POST_DIV, op, tensors); break;
        KIND(POST_MAX) combine_columns(tile, at, POST_MAX, op, tensors); break;
        KIND(POST_MIN) combine_columns(tile, at, POST_MIN, op, tensors); break;
        KIND(POST_LEAKY) combine_columns(tile, at, POST_LEAKY, op, tensors); break;
        KIND(POST_ADD_INTEGER) combine_columns(tile, at, POST_ADD_INTEGER, op, tensors); break;
        KIND(POST_ADD_TENSOR) meet_tensor(tile, at, POST_ADD_TENSOR, op, false, tensors); break;
        KIND(POST_MUL_TENSOR) meet_tensor(tile, at, POST_MUL_TENSOR, op, false, tensors); break;
        KIND(POST_GATE) apply_gate(tile, at, op); break;
        KIND(POST_TO_FLOAT)
            FOR_EACH_SUM (r, v, at.rows, at.vectors)
                tile->at[r][v] = __builtin_convertvector((vi32)tile->at[r][v], vf32);
            break;
        KIND(POST_ADD_BYTES)
            if (op->numbers[3])
                meet_tensor(tile, at, POST_ADD_BYTES, op, true, tensors);
            else
                meet_tensor(tile, at, POST_ADD_BYTES, op, false, tensors);
            break;
        KIND(POST_STORE) meet_tensor(tile, at, POST_STORE, op, false, tensors); return;
        KIND(POST_STORE_BYTES) store_bytes(tile, at, op, tensors); return;
        default: __builtin_unreachable();
            /* clang-format on */
        }
    }
#undef KIND
}
