#include "kernels/conv/depthwise.h"

enum {
    BLOCK_CHANNELS = 128, /* so that the lines under a window tend to stay in L1 */
    STRIP_FLOATS = 2048,
    MAX_SHARED_TAPS = 7, /* that fit in registers beside a tile */
    FIRST_LAYER_MAX_CHANNELS = 4,
    FIRST_LAYER_MIN_OUTPUTS = 4,
};

/* Whether a tile can load each input once for all the taps along a line. */
static bool shares_inputs(const WindowAxis *x) {
    return x->taps > 1 && x->taps <= MAX_SHARED_TAPS && x->stride <= 2 && x->dilation == 1;
}

LaneReading depthwise_reading(const DepthwiseProblem *p, const Cpu *cpu) {
    const WindowAxis *x = last_axis(&p->window);
    const int64_t inputs = p->window.channels / p->groups, outputs = p->outputs / p->groups;
    const bool own = inputs == 1 && outputs == 1 && p->groups >= cpu->lanes;
    if (inputs == 0 || outputs == 0 || x->taps == 0 || window_lines(&p->window) == 0)
        return READS_NOTHING;
    if (p->input_type != INGOT_FLOAT)
        return own && (p->input_type == INGOT_INT8 || p->input_type == INGOT_UINT8) ? READS_BYTES
                                                                                    : READS_NOTHING;
    /* Windows that do not overlap, as in a patch embedding, make a better matrix product. */
    if (p->groups == 1)
        return inputs <= FIRST_LAYER_MAX_CHANNELS && outputs >= FIRST_LAYER_MIN_OUTPUTS &&
                       outputs <= BLOCK_CHANNELS && shares_inputs(x) && x->stride < x->taps
                   ? READS_SPLAT
                   : READS_NOTHING;
    if (own)
        return READS_OWN;
    /* As a product, a group of one vector would load an input for every multiplication. */
    if (outputs == cpu->lanes && inputs > 1 && inputs <= 2 * cpu->lanes && shares_inputs(x))
        return READS_SPLAT;
    bool within_vectors = inputs <= outputs && outputs < cpu->lanes && cpu->lanes % outputs == 0;
    return inputs == 1 || within_vectors ? READS_MIXED : READS_NOTHING;
}

void depthwise_geometry(const DepthwiseProblem *p, const Cpu *cpu, DepthwisePlan *plan) {
    const WindowAxis *x = last_axis(&p->window);
    *plan = (DepthwisePlan){.problem = p,
                            .reading = depthwise_reading(p, cpu),
                            .group_inputs = p->window.channels / p->groups,
                            .group_outputs = p->outputs / p->groups};
    CONTRACT(plan->reading != READS_NOTHING);
    /* A tile has 8 pixels, or 7 if it lacks the registers for their sums, a phase's weights and two
     * inputs, or if that wastes less of a line. */
    bool crowded = 8 + ceil_div(smaller(x->taps, MAX_SHARED_TAPS), x->stride) + 2 > cpu->registers;
    bool sevens = ceil_div(x->positions, 7) == ceil_div(x->positions, 8) || x->positions % 7 == 0;
    plan->tile_pixels = crowded || (sevens && x->positions % 8 != 0) ? 7 : 8;
    plan->line_items = ceil_div(x->positions, DEPTHWISE_ITEM_PIXELS);
    plan->block_channels = round_up(even_part(p->outputs, BLOCK_CHANNELS, cpu->lanes), cpu->lanes);
    plan->strip_pixels =
        STRIP_FLOATS / plan->tile_pixels / plan->block_channels * plan->tile_pixels;
    /* Threads divide a small image by its channels, as they do in the layer before. */
    plan->divides_channels = p->pixels < p->outputs / 4;
    plan->workload.items =
        p->pixels / larger(x->positions, 1) * plan->line_items *
        (plan->divides_channels ? ceil_div(p->outputs, plan->block_channels) : 1);

    plan->prefetches = p->window.rank > 1 && saturating_mul(p->pixels, p->outputs) >
                                                 cpu->l2_bytes / 8 / smaller(x->stride, 2);

    const int64_t lines = plan->lines = window_lines(&p->window);
    int64_t depth = saturating_mul(saturating_mul(lines, x->taps), plan->group_inputs);
    plan->workload.cost =
        saturating_mul(saturating_mul(p->pixels, p->outputs),
                       saturating_mul(depth, plan->reading == READS_SPLAT ? 1 : 4));
    plan->offsets.runs = lines * (int64_t)sizeof(char *);
    /* A last vector that overlaps its neighbour may start before the sums. */
    plan->offsets.sums = round_up(plan->offsets.runs + depth * (int64_t)sizeof(TapRun), 64) + 64;
    plan->workload.scratch_bytes = plan->offsets.sums + STRIP_FLOATS * (int64_t)sizeof(float);
}
