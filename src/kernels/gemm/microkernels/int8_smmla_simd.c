/* The products of int8.h with Arm's smmla, which multiplies two rows by two columns, eight deep. */
#include "kernels/gemm/microkernels/int8.h"
#include "kernels/simd/neon_opcode.h"

enum { KR = 8, ROW_PAIRS = 4, VECTORS = 2 }; /* 16 registers of sums, and 8 of operands */

#ifdef VECTOR_NEON
typedef uint64_t Halves __attribute__((vector_size(16)));

INLINE vu32 smmla(vu32 sums, Halves a, vf32 b) {
    NEON_OPCODE(0x4E80A400, sums, a, b);
    return sums;
}

/* Each of `sums` is a square of two rows by two columns. The strip's last row repeats. */
INLINE void sum_squares(vu32 sums[ROW_PAIRS][2 * VECTORS], const Strip *strip, int64_t row,
                        int64_t column, int vectors) {
    const char *b = (const char *)strip->panel + INT8_HEADER_BYTES * strip->b_stride + column * KR;
    for (int64_t s = 0; s < strip->a.segments; s++) {
        const char *const *starts = strip->a.starts + s * strip->a.pitch, *a[2 * ROW_PAIRS];
        UNROLL for (int r = 0; r < 2 * ROW_PAIRS; r++) {
            a[r] = starts[smaller(row + r, strip->rows - 1)] + strip->a.offset;
        }
        for (int64_t k = 0; k < strip->a.depth; k += KR, b += KR * strip->b_stride)
            UNROLL for (int r = 0; r < ROW_PAIRS; r++) {
                uint64_t upper, lower;
                memcpy(&upper, a[2 * r] + k, KR);
                memcpy(&lower, a[2 * r + 1] + k, KR);
                FOR_UP_TO (c, 2 * vectors, 2 * VECTORS)
                    sums[r][c] = smmla(sums[r][c], (Halves){upper, lower},
                                       v_load((const float *)b + c * LANES));
            }
    }
}

INLINE void multiply_tile(const Strip *strip, int64_t row, int64_t column, int vectors) {
    vu32 sums[ROW_PAIRS][2 * VECTORS] = {0};
    sum_squares(sums, strip, row, column, vectors);
    UNROLL for (int i = 0; i < 2 * ROW_PAIRS * VECTORS; i++) {
        const int r = i / VECTORS, v = i % VECTORS, vector = (int)(column / LANES) + v;
        if (row + r >= strip->rows || v >= vectors)
            continue;
        const Halves left = (Halves)sums[r / 2][2 * v], right = (Halves)sums[r / 2][2 * v + 1];
        vu32 result = (vu32)(Halves){left[r % 2], right[r % 2]} + zero_point_term(strip, vector);
        if (has_offsets(strip->plan->problem))
            result += offset_term(strip, row + r, vector, KR);
        v_store((float *)strip->sums + (row + r) * strip->sums_stride + vector * LANES,
                (vf32)result);
    }
}

static void multiply_by_squares(Strip *strip) {
    CONTRACT(!strip->accumulates && strip->b_stride % LANES == 0);
    for (int64_t row = 0; row < strip->rows; row += 2 * ROW_PAIRS)
        for (int64_t column = 0; column < strip->columns; column += VECTORS * LANES)
            if (strip->columns - column > LANES)
                multiply_tile(strip, row, column, VECTORS);
            else
                multiply_tile(strip, row, column, 1);
    deliver_rows(strip, 0, strip->rows);
}
#else
#define multiply_by_squares NULL
#endif

/* A single row would leave half of each instruction idle, and sdot is then as quick. */
static bool suits(const GemmProblem *p, const Cpu *cpu) {
    (void)cpu;
    return p->m > 1 || p->b_packed_by;
}

static void measure(GemmPlan *plan) {
    PER_ISA(measure_int8)(plan);
    plan->mr = 2 * ROW_PAIRS;
}

const Microkernel PER_ISA(int8_smmla) = {
    .label = "int8",
    .a_types = BYTE_TYPES,
    .b_types = BYTE_TYPES,
    .features = CPU_NEON_I8MM,
    .kr = KR,
    .suits = suits,
    .measure = measure,
    .pack_b = PER_ISA(pack_int8),
    .prepare_a = PER_ISA(prepare_int8),
    .multiply = multiply_by_squares,
};
