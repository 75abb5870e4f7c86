/* Pooling of float32 images: the kernel, and its way of going window by window. */
#include "kernels/pool/rows.h"

/* Fills `out` with a block's results. `x` is the first of its channels in the input, `first` its
 * first position on the last axis, and `spans` has the other axes'. */
INLINE void combine_windows(bool is_max, bool volume, const PoolProblem *p, const float *x,
                            int64_t image, PoolSpan spans[POOL_AXES], int64_t first, Block block,
                            float *out) {
    Taps taps = {
        .counts = {volume ? spans[0].count : 1, volume ? spans[1].count : 1, spans[2].count}};
    find_tap_steps(p, taps.steps);
    spans[LAST].first = 0;
    const int64_t line = pool_pixel(p, image, spans, (int64_t[POOL_AXES]){0});
    const bool has_lines = spans[0].count && spans[1].count && spans[2].count;
    for (int64_t i = 0; i < block.rows; i++, out += block.stride) {
        spans[LAST] = pool_span(p, LAST, first + i);
        taps.counts[LAST] = spans[LAST].count;
        const float factor = is_max ? 0 : 1 / (float)pool_divisor(p, spans);
        if (has_lines && spans[LAST].count) {
            taps.first = x + (line + spans[LAST].first) * p->channels;
            combine_rows(is_max, taps, block.columns, (Rows){out, 1, .factor = factor});
        } else {
            for (int64_t at = 0; at < block.columns; at += LANES)
                v_store_part(out + at, is_max ? neutral(true) : v_splat(0 * factor),
                             lanes_from(at, block.columns));
        }
    }
}

static void pool_windows(const PoolProblem *p, const float *x, const Sink *sink, float *y,
                         const ingot_work *work) {
    float *scratch = work->scratch;
    int64_t positions = p->axes[LAST].positions;
    int64_t runs = (positions + POOL_ITEM_PIXELS - 1) / POOL_ITEM_PIXELS;
    int64_t groups = (p->channels + POOL_ITEM_CHANNELS - 1) / POOL_ITEM_CHANNELS;
    int64_t stride = at_most(POOL_ITEM_CHANNELS, (p->channels + LANES - 1) / LANES * LANES);
    const bool volume = takes_all_loops(p);
    for (int64_t item = work->begin; item < work->end; item++) {
        int64_t line = item / groups / runs, first = item / groups % runs * POOL_ITEM_PIXELS;
        Block block = {.values = scratch,
                       .stride = sink ? stride : p->channels,
                       .row = line * positions + first,
                       .rows = at_most(POOL_ITEM_PIXELS, positions - first),
                       .column = item % groups * POOL_ITEM_CHANNELS};
        block.columns = at_most(POOL_ITEM_CHANNELS, p->channels - block.column);
        float *out = sink ? scratch : y + block.row * p->channels + block.column;
        PoolSpan spans[POOL_AXES];
        int64_t image = pool_line(p, line, spans);
        const float *channels = x + block.column;
        if (volume && p->kind == POOLING_MAX)
            combine_windows(true, true, p, channels, image, spans, first, block, out);
        else if (volume)
            combine_windows(false, true, p, channels, image, spans, first, block, out);
        else if (p->kind == POOLING_MAX)
            combine_windows(true, false, p, channels, image, spans, first, block, out);
        else
            combine_windows(false, false, p, channels, image, spans, first, block, out);
        if (sink)
            sink_deliver(sink, block);
    }
}

/* Without an epilogue, the result goes to the step's one output. */
static int32_t pool(const BuiltinArgs *args, const EpilogueDescriptor *epilogue, ingot_work *work) {
    const PoolPlan *plan = args->tiling->tiling_data;
    CONTRACT(work->begin < work->end && work->end <= args->tiling->block_dim);
    const Sink own = epilogue ? PER_ISA(sink_of_step)(args, epilogue, work) : (Sink){0};
    const Sink *sink = epilogue ? &own : NULL;
    if (LANES >= PLANES_FEWEST_LANES && plan->sweep == SWEEP_SHUFFLING)
        PER_ISA(pool_planes)(plan, args->data[0], sink, args->data[1], work);
    else if (plan->run)
        PER_ISA(pool_lines)(plan, args->data[0], sink, args->data[1], work);
    else
        pool_windows(&plan->problem, args->data[0], sink, args->data[1], work);
    return INGOT_KERNEL_OK;
}

int32_t PER_ISA(vector_pool)(const void *arguments, ingot_work *work) {
    return pool(arguments, NULL, work);
}

static const char *tile(ingot_tiling *tiling) {
    PoolPlan *plan = tiling->tiling_data;
    plan->problem = ((const PoolDescriptor *)descriptor_of(tiling))->problem;
    pool_geometry(plan, LANES, tiling);
    return NULL;
}

static int32_t run(const void *arguments, ingot_work *work) {
    const BuiltinArgs *args = arguments;
    const PoolDescriptor *d = descriptor_of(args->tiling);
    return pool(args, d->has_epilogue ? &d->epilogue : NULL, work);
}

const LibraryKernel PER_ISA(pool_kernel) = {tile, run, sizeof(PoolPlan)};
const int PER_ISA(pool_lanes) = LANES;
