#include "base/common.h"
#include "kernels/pool/pool.h"

#include <string.h>

enum {
    COST_PER_TAP = 4,
    /* An item's inputs aim to stay in the first-level cache, and must stay in the second. */
    USUAL_ITEM_FLOATS = 2048,
    MOST_ITEM_FLOATS = 1 << 16,
    /* Each of these takes about as long as loading and combining this many vectors. */
    WINDOW_OVERHEAD = 12,
    LINE_OVERHEAD = 24,
    FOLD_OVERHEAD = 8,
};

/* The longest run whose inputs are few enough, cut so that a line's runs are equal; or 0. */
static int64_t choose_run(const PoolProblem *p) {
    const PoolAxis *axis = &p->axes[POOL_AXES - 1];
    int64_t span = pool_pixels_under(axis, 1);
    /* Neighbouring runs both read what lies between them, so a long window needs a long run. */
    int64_t pixels = larger(USUAL_ITEM_FLOATS / p->channels, saturating_mul(span, 4));
    pixels = smaller(pixels, MOST_ITEM_FLOATS / p->channels);
    if (pixels < span)
        return 0;
    return ceil_div(axis->positions, ceil_div(axis->positions, (pixels - span) / axis->stride + 1));
}

static int64_t input_vectors(const PoolPlan *plan, int lanes) {
    const PoolProblem *p = &plan->problem;
    return ceil_div(pool_pixels_under(&p->axes[POOL_AXES - 1], plan->run) * p->channels, lanes);
}

/* The vectors that sweeping a run loads. */
static int64_t sweep_cost(const PoolPlan *plan, int lanes) {
    const int64_t run = plan->run, channels = plan->problem.channels;
    int64_t taps = plan->problem.axes[POOL_AXES - 1].taps, doubling = 0;
    for (; pool_doubles(plan) && taps > 2; taps = ceil_div(taps, 2))
        doubling += 2 * input_vectors(plan, lanes);
    switch (plan->sweep) {
    case SWEEP_DENSE: return doubling + taps * ceil_div(run * channels, lanes);
    case SWEEP_PACKED: return doubling + taps * ceil_div(run, plan->packed);
    case SWEEP_PIXELS: return doubling + taps * run * ceil_div(channels, lanes);
    default: return run * (ceil_div(taps, lanes) + FOLD_OVERHEAD);
    }
}

static void choose_sweep(PoolPlan *plan, int lanes) {
    const PoolAxis *axis = &plan->problem.axes[POOL_AXES - 1];
    const int64_t channels = plan->problem.channels;
    plan->sweep = axis->stride == 1 ? SWEEP_DENSE : channels <= lanes ? SWEEP_PACKED : SWEEP_PIXELS;
    plan->packed = plan->sweep == SWEEP_PACKED ? ceil_div(lanes / channels, axis->stride) : 0;
    PoolPlan folding = *plan;
    folding.sweep = SWEEP_FOLDING;
    if (channels == 1 && axis->dilation == 1 &&
        sweep_cost(&folding, lanes) < sweep_cost(plan, lanes))
        plan->sweep = SWEEP_FOLDING;
}

static bool lines_pay(const PoolPlan *plan, int lanes) {
    const PoolProblem *p = &plan->problem;
    double lines = 1, taps = (double)p->axes[POOL_AXES - 1].taps;
    for (int i = 0; i < POOL_AXES - 1; i++)
        lines *= (double)p->axes[i].taps;
    double by_lines = LINE_OVERHEAD + (double)input_vectors(plan, lanes) * (lines + 1) +
                      (double)sweep_cost(plan, lanes);
    double by_window = WINDOW_OVERHEAD + (double)ceil_div(p->channels, lanes) * lines * taps;
    return by_lines < by_window * (double)plan->run;
}

/* Every window must meet a line. A maximum of many taps along a long line is better doubled. */
static bool has_small_planes(const PoolPlan *plan, int lanes) {
    const PoolProblem *p = &plan->problem;
    const PoolAxis unused = UNUSED_POOL_AXIS, *down = &p->axes[POOL_AXES - 2], *across = down + 1;
    if (lanes < PLANES_FEWEST_LANES || p->channels > 1 || across->taps > PLANES_MOST_TAPS ||
        across->size >= (pool_doubles(plan) ? 1 : 2) * lanes || across->positions > 2 * lanes ||
        down->positions > USUAL_ITEM_FLOATS / lanes)
        return false;
    for (const PoolAxis *axis = p->axes; axis < down; axis++)
        if (memcmp(axis, &unused, sizeof unused) != 0)
            return false;
    for (int64_t line = 0; line < down->positions; line++)
        if (!pool_span(p, POOL_AXES - 2, line).count)
            return false;
    return true;
}

void pool_geometry(PoolPlan *plan, int lanes, ingot_tiling *tiling) {
    *plan = (PoolPlan){plan->problem};
    const PoolProblem *p = &plan->problem;
    const PoolAxis *last = &p->axes[POOL_AXES - 1];
    int64_t lines = p->images, taps = last->taps, floats;
    for (int i = 0; i < POOL_AXES - 1; i++) {
        lines = saturating_mul(lines, p->axes[i].positions);
        taps = saturating_mul(taps, p->axes[i].taps);
    }
    int64_t results = saturating_mul(saturating_mul(lines, last->positions), p->channels);
    tiling->cost = saturating_mul(saturating_mul(results, taps), COST_PER_TAP);

    plan->run = results && taps ? choose_run(p) : 0;
    if (plan->run)
        choose_sweep(plan, lanes);
    if (plan->run && has_small_planes(plan, lanes)) {
        const PoolAxis *down = last - 1;
        plan->sweep = SWEEP_SHUFFLING;
        const int64_t plane = larger(down->size * last->size, results / p->images);
        plan->band = round_up(ceil_div(USUAL_ITEM_FLOATS, plane), PLANES_TOGETHER);
        floats = plan->band * down->positions * last->positions + lanes;
        tiling->block_dim = ceil_div(p->images, plan->band);
    } else if (plan->run && lines_pay(plan, lanes)) {
        /* Loads and stores are of whole vectors, so each row, and the results, have a spare one. */
        plan->pitch = (input_vectors(plan, lanes) + 1) * lanes;
        int64_t fitting = plan->run == last->positions ? USUAL_ITEM_FLOATS / plan->pitch : 1;
        plan->band = larger(1, smaller(fitting, LINES_MOST_BAND));
        plan->results = plan->band * plan->pitch;
        plan->factors =
            plan->results + round_up(plan->band * plan->run * p->channels, lanes) + lanes;
        const int64_t row =
            p->kind == POOLING_MAX ? 0 : (plan->run * p->channels / lanes + 2) * lanes;
        plan->divisors = plan->factors + row;
        floats = plan->divisors + row;
        tiling->block_dim =
            saturating_mul(ceil_div(lines, plan->band), ceil_div(last->positions, plan->run));
    } else {
        plan->run = 0;
        floats = (int64_t)POOL_ITEM_PIXELS * POOL_ITEM_CHANNELS;
        tiling->block_dim =
            saturating_mul(saturating_mul(lines, ceil_div(last->positions, POOL_ITEM_PIXELS)),
                           ceil_div(p->channels, POOL_ITEM_CHANNELS));
    }
    tiling->scratch_bytes = floats * (int64_t)sizeof(float);
}
