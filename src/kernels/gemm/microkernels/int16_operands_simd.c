/* Scales and rounds float32 operands as int16.h says. */
#include "kernels/gemm/dots.h"
#include "kernels/gemm/microkernels/int16.h"

#include <math.h>

enum { MAX_NR = 64 };

/* Rounding lengthens a vector by at most 1 for each square root of its depth. */
static double length_limit(double limit, int64_t depth) {
    return 0.999 * limit - sqrt((double)depth);
}

void PER_ISA(measure_int16)(GemmPlan *plan) {
    const int64_t bytes = int16_row_bytes(plan->problem->k);
    measure_tiles(plan);
    plan->column_bytes = (int64_t)sizeof(float) + bytes;
    plan_prepared_rows(plan, round_up(bytes + (int64_t)sizeof(RowScale), VECTOR_BYTES));
}

void PER_ISA(round_columns)(const GemmPlan *plan, const MatrixB *b, Span columns, void *panel,
                            bool halved) {
    const int64_t depth = plan->problem->k, count = span_length(columns),
                  width = panel_width(plan, count);
    const float *first = (const float *)b->data + columns.begin * b->column_stride;
    double squares[MAX_NR] = {0}, peaks[MAX_NR] = {0}, factors[MAX_NR];
    CONTRACT(width <= MAX_NR);
    for (int64_t k = 0; k < depth; k++)
        for (int64_t n = 0; n < count; n++) {
            double size = fabsf(first[k * b->depth_stride + n * b->column_stride]);
            squares[n] += size * size;
            peaks[n] = size > peaks[n] ? size : peaks[n];
        }
    for (int64_t n = 0; n < count; n++) {
        double scale = fmax(sqrt(squares[n]) / length_limit(UINT16_MAX, depth),
                            peaks[n] / (INT16_MAX >> halved));
        ((float *)panel)[n] = (float)scale;
        factors[n] = scale > 0 ? 1 / scale : 0;
    }
    for (int64_t k = 0; k < depth; k++) {
        int16_t *pairs = (int16_t *)((float *)panel + (1 + k / 2) * width) + k % 2;
        for (int64_t n = 0; n < count; n++) {
            double w = first[k * b->depth_stride + n * b->column_stride] * factors[n];
            /* No weight vanishes, or an infinite input would give NaN. */
            int size = (int)larger(lrint(fabs(w)), w != 0);
            pairs[2 * n] = (int16_t)(w < 0 ? -size : size);
        }
    }
}

void PER_ISA(pack_int16)(const GemmPlan *plan, const MatrixB *b, Span depths, Span columns,
                         void *panel, void *prefix) {
    (void)depths, (void)prefix;
    PER_ISA(round_columns)(plan, b, columns, panel, false);
}

/* Lane i has the sum of squares of row `first` + i. The last row repeats. With `halved`, it is
 * at least four times the sum in any one lane, and so the square of twice any element. */
INLINE vf32 squared_lengths(RowsOfA a, int64_t first, int64_t rows, bool halved) {
    vf32 sums[DOTS] = {0};
    for (int64_t s = 0; s < a.segments; s++) {
        const float *from[DOTS];
        UNROLL for (int i = 0; i < DOTS; i++) {
            from[i] = segment_of(a, smaller(first + i, rows - 1), s);
        }
        /* This is the first to touch the rows, which tend to be evenly spaced. */
        const uintptr_t ahead = 2 * DOTS * ((uintptr_t)from[1] - (uintptr_t)from[0]);
        int64_t k = 0;
        for (; k + LANES <= a.depth; k += LANES)
            UNROLL for (int i = 0; i < DOTS; i++) {
                vf32 x = v_load(from[i] + k);
                IN_REGISTER(x);
                sums[i] = v_fma(x, x, sums[i]);
                prefetch_to_l2((uintptr_t)(from[i] + k) + ahead);
            }
        if (k < a.depth)
            UNROLL for (int i = 0; i < DOTS; i++) {
                vf32 x = v_load_part(from[i] + k, a.depth - k);
                sums[i] = v_fma(x, x, sums[i]);
            }
    }
    const vf32 squares = fold_dots(sums);
    return halved ? v_greater_of(4.0F * fold_four(sums, v_greater_of), squares) : squares;
}

/* Each segment may write a vector too far. */
INLINE void round_row(RowsOfA a, int64_t row, vf32 factor, char *out) {
    const vf32 rounder = v_splat(ROUNDER);
    for (int64_t s = 0; s < a.segments; s++, out += 2 * a.depth) {
        const float *from = segment_of(a, row, s);
        int64_t k = 0;
        for (; k + 2 * LANES <= a.depth; k += 2 * LANES)
            *(vu8_unaligned *)(out + 2 * k) =
                (vu8)v_low_halves((vi32)v_fma(v_load(from + k), factor, rounder),
                                  (vi32)v_fma(v_load(from + k + LANES), factor, rounder));
        if (k == a.depth)
            continue;
        int64_t low = smaller(a.depth - k, LANES);
        *(vu8_unaligned *)(out + 2 * k) = (vu8)v_low_halves(
            (vi32)v_fma(v_load_part(from + k, low), factor, rounder),
            (vi32)v_fma(v_load_part(from + k + low, a.depth - k - low), factor, rounder));
    }
}

NOT_INLINED bool is_all_zeros(const RowsOfA *rows, int64_t row) {
    const RowsOfA a = *rows;
    vi32 others = {0};
    for (int64_t s = 0; s < a.segments; s++)
        for (int64_t k = 0; k < a.depth; k += LANES)
            others |= v_load_part(segment_of(a, row, s) + k, smaller(a.depth - k, LANES)) != 0;
    return !v_any(others);
}

INLINE void prepare_rows(Strip *block, RowsOfA a, char *out, bool halved) {
    const int64_t rows = block->rows, pitch = block->plan->prepared_row_bytes;
    const int64_t depth = a.segments * a.depth, end = int16_row_bytes(depth);
    const float unit = (float)(1 / length_limit(INT16_MAX, depth));
    block->has_exceptions = false;
    for (int64_t first = 0; first < rows; first += DOTS) {
        const vf32 squares = squared_lengths(a, first, rows, halved);
        UNROLL for (int i = 0; i < DOTS; i++, out += pitch) {
            if (first + i >= rows)
                break;
            RowScale *scale = (RowScale *)(out + end);
            if (__builtin_expect(squares[i] > 0x1p-100F && squares[i] < 0x1p100F, 1)) {
                float step = sqrtf(squares[i]) * unit;
                round_row(a, first + i, v_splat(1 / step), out);
                *scale = (RowScale){step};
            } else {
                memset(out, 0, (size_t)end); /* or leftovers would decide the signs of zeros */
                *scale = (RowScale){0, !is_all_zeros(&block->source, first + i)};
                block->has_exceptions |= scale->is_exception;
            }
        }
    }
}

void PER_ISA(round_rows)(Strip *block, void *out, bool halved) {
    const RowsOfA a = block->source;
    if (a.segments == 1) /* short rows notice even an idle loop */
        prepare_rows(block, (RowsOfA){a.starts, 0, a.offset, 1, a.depth}, out, halved);
    else
        prepare_rows(block, a, out, halved);
}

void PER_ISA(prepare_int16)(Strip *block, void *out) {
    PER_ISA(round_rows)(block, out, false);
}

static void multiply_in_floats(const Strip *strip, int64_t row) {
    const RowsOfA a = strip->source;
    const int64_t width = strip->b_stride;
    for (int64_t n = 0; n < width; n += LANES) {
        const float *panel = (const float *)strip->panel + n;
        vf32 sum = {0};
        for (int64_t s = 0, k = 0; s < a.segments; s++)
            for (int64_t i = 0; i < a.depth; i++, k++) {
                vi32 w =
                    (vi32)((vu32)v_load(panel + (1 + k / 2) * width) << (k % 2 ? 0 : 16)) >> 16;
                sum = v_fma(v_splat(segment_of(a, strip->first_row + row, s)[i]),
                            __builtin_convertvector(w, vf32) * v_load(panel), sum);
            }
        v_store((float *)strip->sums + row * strip->sums_stride + n, sum);
    }
}

void PER_ISA(multiply_int16)(Strip *strip, Multiply *tiles) {
    if (!strip->has_exceptions) {
        tiles(strip);
        return;
    }
    const Sink *sink = strip->sink;
    strip->sink = NULL;
    tiles(strip);
    strip->sink = sink;
    for (int64_t row = 0; row < strip->rows; row++)
        if (((const RowScale *)(strip->a.starts[row] + int16_row_bytes(strip->a.depth)))
                ->is_exception)
            multiply_in_floats(strip, row);
    deliver_rows(strip, 0, strip->rows);
}
