/* Pooling of float32 images, line by line. A line runs along the last axis, and is taken as one row
 * of floats, so that vectors are full whatever the number of channels.
 *
 * First the input lines under an output line are combined into one row of scratch memory. Then a
 * sweep combines the windows along that row. So a window of m by n costs m + n loads. */
#include "kernels/pool/rows.h"

/* One work item. */
typedef struct {
    int64_t lines;
    int64_t first, count; /* positions on the last axis */
    float *rows;
    double divisors[LINES_MOST_BAND]; /* by line: the other axes' factor of a mean's */
    /* What the padding of the rows, and the factors, were last made for. Most lines share them. */
    int64_t padded_first, factors_first;
    double factors_divisor;
} Item;

/* A line of the result, on the way through them. */
typedef struct {
    int64_t image, positions[LAST];
    PoolSpan spans[POOL_AXES];
} Line;

static Line line_at(const PoolProblem *p, int64_t number) {
    Line line = {.spans[LAST].divisor = 1};
    line.image = pool_line(p, number, line.spans);
    for (int axis = LAST - 1; axis >= 0; number /= p->axes[axis--].positions)
        line.positions[axis] = number % p->axes[axis].positions;
    return line;
}

/* How many lines from this one on, itself included, have their taps alike. */
INLINE int64_t lines_alike(const PoolProblem *p, const Line *line) {
    const PoolAxis *axis = &p->axes[LAST - 1];
    const PoolSpan *span = &line->spans[LAST - 1];
    if (span->count < axis->taps)
        return 1;
    int64_t further = (axis->size - span->first - pool_pixels_under(axis, 1)) / axis->stride;
    return at_most(1 + further, axis->positions - line->positions[LAST - 1]);
}

INLINE void advance(const PoolProblem *p, Line *line, int64_t alike) {
    line->positions[LAST - 1] += alike - 1;
    UNROLL for (int axis = LAST - 1; axis >= 0; axis--) {
        if (p->axes[axis].positions == 1)
            continue;
        int64_t next = line->positions[axis] + 1;
        line->positions[axis] = next < p->axes[axis].positions ? next : 0;
        line->spans[axis] = pool_span(p, axis, line->positions[axis]);
        if (line->positions[axis])
            return;
    }
    line->image++;
}

/* As combine_rows. Three taps are so common, and so few, that they are written out. */
INLINE void combine_few_rows(bool is_max, Taps taps, int64_t length, Rows to) {
    if (taps.counts[1] * taps.counts[2] == 1 && taps.counts[LAST] == 3)
        combine_rows(is_max, taps_along(taps.first, (RowWindow){3, taps.steps[LAST]}), length, to);
    else
        combine_rows(is_max, taps, length, to);
}

/* Fills the item's rows, starting at `line`. `volume` is a constant; see takes_all_loops. */
INLINE void combine_lines(bool is_max, bool volume, const PoolPlan *plan, const float *x, Line line,
                          Item *item) {
    const PoolProblem *p = &plan->problem;
    const PoolAxis *axis = &p->axes[LAST];
    const int64_t pixels = pool_pixels_under(axis, item->count), channels = p->channels;
    const int64_t start = item->first * axis->stride - axis->pad_before;
    const int64_t before = at_most(pixels, at_least(0, -start));
    const int64_t inside = at_least(0, at_most(pixels, axis->size - start) - before);
    CONTRACT(pixels * channels + LANES <= plan->pitch);
    int64_t steps[POOL_AXES];
    find_tap_steps(p, steps);
    const int64_t line_step =
        at_most(p->axes[LAST - 1].stride, p->axes[LAST - 1].size) * axis->size * channels;
    for (int64_t r = 0; item->padded_first != item->first && r < plan->band; r++) {
        float *row = item->rows + r * plan->pitch;
        fill(row, before * channels, neutral(is_max));
        fill(row + (before + inside) * channels, (pixels - before - inside) * channels,
             neutral(is_max));
    }
    item->padded_first = item->first;
    for (int64_t r = 0, alike; r < item->lines; r += alike, advance(p, &line, alike)) {
        alike = at_most(lines_alike(p, &line), item->lines - r);
        float *row = item->rows + r * plan->pitch;
        const PoolSpan *spans = line.spans;
        const double divisor = pool_divisor(p, spans);
        for (int64_t i = 0; !is_max && i < alike; i++)
            item->divisors[r + i] = divisor;
        if (!inside || !spans[0].count || !spans[1].count || !spans[2].count) {
            fill(row, (alike - 1) * plan->pitch + pixels * channels, neutral(is_max));
            continue;
        }
        int64_t pixel = pool_pixel(p, line.image, spans, (int64_t[POOL_AXES]){0});
        Taps lines = {x + (pixel + start + before) * channels,
                      {1, volume ? spans[0].count : 1, volume ? spans[1].count : 1, spans[2].count},
                      {0, steps[0], steps[1], steps[2]}};
        combine_few_rows(is_max, lines, inside * channels,
                         (Rows){row + before * channels, alike, line_step, plan->pitch});
    }
}

/* A tap that counts twice changes no maximum. So each pass makes every float of the rows stand for
 * up to four times as many taps, until two of them, which may overlap, cover the window. */
static RowWindow double_taps(float *rows, int64_t length, RowWindow window) {
    const int64_t taps = window.taps, step = window.step;
    int64_t covered = 1;
    while (taps > 2 * covered) {
        int64_t count = at_most(4, taps / covered);
        length -= (count - 1) * covered * step;
        combine_rows(true, taps_along(rows, (RowWindow){count, covered * step}), length,
                     (Rows){rows, 1});
        covered *= count;
    }
    return (RowWindow){covered < taps ? 2 : 1, (taps - covered) * step};
}

/* For SWEEP_PACKED: the lanes in which windows start. */
static vi32 packed_lanes(const PoolPlan *plan) {
    const PoolProblem *p = &plan->problem;
    vi32 lanes = {0};
    for (int64_t i = 0, lane = 0; i < plan->packed; i++)
        for (int64_t c = 0; c < p->channels; c++)
            lanes[lane++] = (int32_t)(i * p->axes[LAST].stride * p->channels + c);
    return lanes;
}

INLINE float fold_window(bool is_max, const float *from, int64_t taps) {
    vf32 result = neutral(is_max), parts[MOST_VECTORS];
    const int64_t step = (int64_t)MOST_VECTORS * LANES, whole = taps / step;
    if (whole) {
        combine_vectors(is_max, taps_along(from, (RowWindow){whole, step}), 0, MOST_VECTORS, LANES,
                        parts);
        UNROLL for (int v = 0; v < MOST_VECTORS; v++) result = combine(is_max, result, parts[v]);
    }
    for (int64_t at = whole * step; at < taps; at += LANES) {
        vi32 inside = v_first(lanes_from(at, taps));
        result = combine(is_max, result, v_select(inside, v_load(from + at), neutral(is_max)));
    }
    return is_max ? v_fold(result, v_max) : v_fold(result, v_add);
}

/* What turns a line's sums into means. Only near its ends does a divisor leave out some taps. */
static void make_factors(const PoolPlan *plan, Item *item, double line_divisor) {
    const PoolProblem *p = &plan->problem;
    float *divisors = item->rows + plan->divisors;
    for (int64_t i = 0, end; item->factors_first != item->first && i < item->count; i = end) {
        int64_t divisor = pool_span(p, LAST, item->first + i).divisor;
        end = divisor == p->axes[LAST].taps ? item->count : i + 1;
        while (pool_span(p, LAST, item->first + end - 1).divisor != divisor)
            end--;
        fill(divisors + i * p->channels, (end - i) * p->channels,
             v_splat(p->kind == POOLING_SUM ? 1 : (float)divisor));
    }
    for (int64_t at = 0; at < item->count * p->channels; at += LANES)
        v_store(item->rows + plan->factors + at, 1 / (v_load(divisors + at) * (float)line_divisor));
    item->factors_first = item->first;
    item->factors_divisor = line_divisor;
}

INLINE void sweep_packed(bool is_max, const PoolPlan *plan, const float *row, int64_t count,
                         RowWindow window, vi32 lanes, Rows to) {
    const int64_t channels = plan->problem.channels, packed = plan->packed;
    const int64_t step = count > 1 ? plan->problem.axes[LAST].stride * channels : 0;
    for (int64_t i = 0; i < count; i += packed) {
        const int64_t floats = at_most(packed, count - i) * channels;
        const vf32 factors = is_max ? v_splat(1) : v_load(to.factors + i * channels);
        for (int64_t r = 0; r < to.count; r++) {
            vf32 results;
            combine_vectors(is_max, taps_along(row + r * to.step, window), i * step, 1, LANES,
                            &results);
            results = v_permute(results, lanes);
            v_store_part(to.first + r * to.pitch + i * channels,
                         is_max ? results : results * factors, floats);
        }
    }
}

/* Combines the windows along the rows that start at `row`. */
INLINE void sweep_rows(bool is_max, const PoolPlan *plan, const float *row, int64_t count,
                       RowWindow window, vi32 lanes, Rows to) {
    const int64_t channels = plan->problem.channels;
    const int64_t step = count > 1 ? plan->problem.axes[LAST].stride * channels : 0;
    if (plan->sweep == SWEEP_PACKED && window.taps == 3) {
        sweep_packed(is_max, plan, row, count, (RowWindow){3, window.step}, lanes, to);
    } else if (plan->sweep == SWEEP_PACKED) {
        sweep_packed(is_max, plan, row, count, window, lanes, to);
    } else if (plan->sweep == SWEEP_FOLDING) {
        for (int64_t r = 0; r < to.count; r++, row += to.step, to.first += to.pitch)
            for (int64_t i = 0; i < count; i++)
                to.first[i] =
                    fold_window(is_max, row + i * step, window.taps) * (is_max ? 1 : to.factors[i]);
    } else {
        const int64_t together = plan->sweep == SWEEP_DENSE ? count : 1;
        for (int64_t i = 0; i < count; i += together) {
            Rows part = {to.first + i * channels, to.count, to.step, to.pitch,
                         is_max ? NULL : to.factors + i * channels};
            combine_few_rows(is_max, taps_along(row + i * step, window), together * channels, part);
        }
    }
}

/* Takes those of the item's rows together that have one divisor. */
INLINE void sweep(bool is_max, const PoolPlan *plan, Item *item, RowWindow window, vi32 lanes,
                  float *to) {
    const int64_t length = item->count * plan->problem.channels;
    for (int64_t r = 0, end; r < item->lines; r = end) {
        end = is_max ? item->lines : r + 1;
        while (end < item->lines && item->divisors[end] == item->divisors[r])
            end++;
        if (!is_max &&
            (item->factors_first != item->first || item->factors_divisor != item->divisors[r]))
            make_factors(plan, item, item->divisors[r]);
        sweep_rows(
            is_max, plan, item->rows + r * plan->pitch, item->count, window, lanes,
            (Rows){to + r * length, end - r, plan->pitch, length, item->rows + plan->factors});
    }
}

INLINE void pool_items(bool is_max, const PoolPlan *plan, const float *x, const Sink *sink,
                       float *y, const ingot_work *work) {
    const PoolProblem *p = &plan->problem;
    const PoolAxis *axis = &p->axes[LAST];
    const int64_t channels = p->channels, runs = (axis->positions + plan->run - 1) / plan->run;
    const int64_t step = axis->taps > 1 ? axis->dilation * channels : 0;
    const int64_t lines =
        p->images * p->axes[0].positions * p->axes[1].positions * p->axes[2].positions;
    const vi32 lanes = packed_lanes(plan);
    const bool doubles = is_max && pool_doubles(plan);
    CONTRACT(plan->band <= LINES_MOST_BAND && (plan->band == 1 || runs == 1));
    Item item;
    item.rows = work->scratch;
    item.padded_first = item.factors_first = -1;
    item.factors_divisor = 0;
    for (int64_t number = work->begin; number < work->end; number++) {
        const int64_t line = number / runs * plan->band;
        item.lines = at_most(plan->band, lines - line);
        item.first = number % runs * plan->run;
        item.count = at_most(plan->run, axis->positions - item.first);
        if (takes_all_loops(p))
            combine_lines(is_max, true, plan, x, line_at(p, line), &item);
        else
            combine_lines(is_max, false, plan, x, line_at(p, line), &item);

        RowWindow window = {axis->taps, step};
        if (doubles) {
            int64_t last_row = pool_pixels_under(axis, item.count) * channels;
            window = double_taps(item.rows, (item.lines - 1) * plan->pitch + last_row, window);
            item.padded_first = -1;
        }
        const int64_t pixel = line * axis->positions + item.first;
        float *results = sink ? item.rows + plan->results : y + pixel * channels;
        sweep(is_max, plan, &item, window, lanes, results);
        if (sink)
            sink_deliver(sink,
                         (Block){results, channels, pixel, item.lines * item.count, 0, channels});
    }
}

void PER_ISA(pool_lines)(const PoolPlan *plan, const float *x, const Sink *sink, float *y,
                         const ingot_work *work) {
    if (plan->problem.kind == POOLING_MAX)
        pool_items(true, plan, x, sink, y, work);
    else
        pool_items(false, plan, x, sink, y, work);
}
