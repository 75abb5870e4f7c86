/* Pooling of small float32 planes, whose lines fit in two registers. The lines under a result's are
 * combined there, and each tap along them is a shuffle. A work item is `band` whole planes. */
#include "kernels/pool/rows.h"
#include "kernels/simd/vector_bits.h"

/* Of those in flight. The last may be repeated to make up their number. */
#define EACH_PLANE(i) UNROLL for (int i = 0; i < PLANES_TOGETHER; i++)
#define EACH_VECTOR(v) UNROLL for (int v = 0; v < vectors; v++)

/* One vector of a line of results. A tap in the padding takes the lane after the line's end. */
typedef struct {
    vi32 lanes[PLANES_MOST_TAPS];
    vf32 divisors;
} Columns;

static void find_columns(const PoolProblem *p, int64_t first, Columns *out) {
    const PoolAxis *axis = &p->axes[LAST];
    for (int lane = 0; lane < LANES; lane++) {
        const int64_t position = at_most(first + lane, axis->positions - 1);
        out->divisors[lane] =
            p->kind == POOLING_SUM ? 1 : (float)pool_span(p, LAST, position).divisor;
        for (int64_t tap = 0; tap < axis->taps; tap++) {
            int64_t at = position * axis->stride + tap * axis->dilation - axis->pad_before;
            out->lanes[tap][lane] = (int32_t)(at >= 0 && at < axis->size ? at : axis->size);
        }
    }
}

INLINE vf32 load_line(const float *line, int vector, int vectors, int64_t rest) {
    return v_load_part(line + vector * LANES, vector == vectors - 1 ? rest : LANES);
}

INLINE vf32 shuffled(const vf32 line[2], int vectors, vi32 lanes) {
    return vectors == 1 ? v_permute(line[0], lanes) : v_permute_pair(line[0], line[1], lanes);
}

/* The same line of results in each of `to.count` planes. `lines` are those under it. `vectors` is a
 * constant: how many a line of the input takes, with a spare lane. */
INLINE void pool_line_of_planes(bool is_max, int vectors, const PoolAxis *axis,
                                const Columns *columns, const float *x, RowWindow lines,
                                float divisor, Rows to) {
    const int64_t taps = axis->taps, positions = axis->positions;
    const int64_t rest = axis->size - (vectors - 1) * LANES;
    const vi32 inside = v_first(rest);
    for (int64_t first = 0; first < positions; first += LANES, columns++) {
        const vf32 factors = 1 / (columns->divisors * divisor);
        const int64_t count = lanes_from(first, positions);
        for (int64_t plane = 0; plane < to.count; plane += PLANES_TOGETHER) {
            int64_t own[PLANES_TOGETHER];
            vf32 line[PLANES_TOGETHER][2], results[PLANES_TOGETHER];
            EACH_PLANE(i) {
                own[i] = at_most(plane + i, to.count - 1);
                EACH_VECTOR(v) line[i][v] = load_line(x + own[i] * to.step, v, vectors, rest);
            }
            for (int64_t tap = 1; tap < lines.taps; tap++)
                EACH_PLANE(i) EACH_VECTOR(v) {
                    const float *from = x + own[i] * to.step + tap * lines.step;
                    line[i][v] = combine(is_max, line[i][v], load_line(from, v, vectors, rest));
                }
            EACH_PLANE(i) {
                line[i][vectors - 1] = v_select(inside, line[i][vectors - 1], neutral(is_max));
                results[i] = shuffled(line[i], vectors, columns->lanes[0]);
            }
            for (int64_t tap = 1; tap < taps; tap++)
                EACH_PLANE(i) {
                    results[i] = combine(is_max, results[i],
                                         shuffled(line[i], vectors, columns->lanes[tap]));
                }
            EACH_PLANE(i) {
                v_store_part(to.first + own[i] * to.pitch + first,
                             is_max ? results[i] : results[i] * factors, count);
            }
        }
    }
}

INLINE void pool_items(bool is_max, int vectors, const PoolPlan *plan, const float *x,
                       const Sink *sink, float *y, const ingot_work *work) {
    const PoolProblem *p = &plan->problem;
    const PoolAxis *down = &p->axes[LAST - 1], *across = &p->axes[LAST];
    const int64_t inputs = down->size * across->size, outputs = down->positions * across->positions;
    Columns columns[2];
    for (int64_t first = 0; first < across->positions; first += LANES)
        find_columns(p, first, &columns[first / LANES]);
    for (int64_t item = work->begin; item < work->end; item++) {
        const int64_t first = item * plan->band, planes = at_most(plan->band, p->images - first);
        float *results = sink ? work->scratch : y + first * outputs;
        for (int64_t line = 0; line < down->positions; line++) {
            const PoolSpan span = pool_span(p, LAST - 1, line);
            pool_line_of_planes(
                is_max, vectors, across, columns, x + first * inputs + span.first * across->size,
                (RowWindow){span.count, at_most(down->dilation, down->size) * across->size},
                p->kind == POOLING_SUM ? 1 : (float)span.divisor,
                (Rows){results + line * across->positions, planes, inputs, outputs});
        }
        if (sink)
            sink_deliver(sink, (Block){results, 1, first * outputs, planes * outputs, 0, 1});
    }
}

void PER_ISA(pool_planes)(const PoolPlan *plan, const float *x, const Sink *sink, float *y,
                          const ingot_work *work) {
    const bool is_max = plan->problem.kind == POOLING_MAX;
    const bool is_short = plan->problem.axes[LAST].size < LANES;
    if (is_max && is_short)
        pool_items(true, 1, plan, x, sink, y, work);
    else if (is_max)
        pool_items(true, 2, plan, x, sink, y, work);
    else if (is_short)
        pool_items(false, 1, plan, x, sink, y, work);
    else
        pool_items(false, 2, plan, x, sink, y, work);
}
