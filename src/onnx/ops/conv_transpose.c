/* ConvTranspose, as ordinary convolutions that multiply by no inserted zeros. Those would cost
 * time, and would carry a NaN or an infinity beyond its window.
 *
 * Along an axis of stride s, input i and tap t add to output i * s + t * dilation. So the output
 * has s interleaved phases, and each is a convolution of stride 1 with some of the taps. With five
 * taps and a stride of 3:
 *
 *     phase   0     1     2
 *     taps    0 3   1 4   2
 *
 * Neighbouring phases whose taps lie alike, here 0 and 1, are a run. One run from each axis makes
 * one convolution, with a group of channels for each phase. Most layers have just one.
 *
 * With few output channels, several convolutions would each leave most lanes idle. Then one product
 * multiplies every input by every tap, and the phases are sums of its shifted slices. The same
 * serves a weight that is not finite, which would make NaN of a convolution's padding. */
#include "onnx/ops/convolution.h"
#include "onnx/ops/formulas.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_CONVOLUTIONS = 4096, FEW_OUTPUTS = 8, MOST_SUMMED_TAPS = 32 };

typedef struct {
    int64_t first_phase, phases;
    int64_t first_tap; /* of the first phase; each further phase starts a tap later */
    int64_t taps;      /* of each phase, and 0 where no input reaches */
    int64_t delay;     /* the first tap takes input i to position i + delay of its phase */
} PhaseRun;

typedef LIST(PhaseRun) PhaseRuns;

/* The part of one axis of the whole transposed convolution that the node asks for. */
typedef struct {
    Dim start, length;
} Crop;

static Crop transposed_crop(const Lowering *l, const Window *window, int axis, Dim size) {
    Dim stride = dim_of(window->strides[axis]);
    Dim extra = dim_of(attr_per_axis(l, "output_padding", window->rank, 0)[axis]);
    Dim whole = dim_add(dim_mul(dim_sub(size, dim_of(1)), stride), window_span(window, axis));
    whole = dim_add(whole, extra);
    Ints wanted = attr_ints(l, "output_shape");
    AutoPad mode = attr_auto_pad(l);
    if (wanted.count == 0 && mode < PAD_SAME_UPPER) {
        Dim pads = dim_add(window->pads_before[axis], window->pads_after[axis]);
        return (Crop){window->pads_before[axis], dim_sub(whole, pads)};
    }
    Dim length = dim_mul(size, stride);
    if (wanted.count != 0) {
        if (wanted.count != window->rank && wanted.count != window->rank + 2)
            ir_invalid(l->b, "'output_shape' has %d values but needs %d", wanted.count,
                       window->rank);
        length = dim_of(wanted.items[wanted.count - window->rank + axis]);
    }
    Dim total = dim_max(dim_sub(whole, length), dim_of(0));
    Dim half = dim_div(total, dim_of(2));
    return (Crop){mode == PAD_SAME_UPPER ? half : dim_sub(total, half), length};
}

typedef struct {
    PhaseRuns runs; /* in order, and covering all phases */
    /* Between a phase's taps in the weights, and between the inputs that they read. */
    int64_t tap_step, input_step;
    Dim skipped, positions; /* of each phase: those before the crop, and those that are computed */
    int64_t most_reach;
    Crop crop; /* within what is computed */
} PhasedAxis;

typedef struct {
    Builder *b;
    Value *x;       /* with its channels last */
    Value *weights; /* [C, M / groups, taps...] */
    Value *bias;    /* [M], or NULL */
    int64_t groups;
    Window window;
    PhasedAxis axes[MAX_WINDOW_RANK];
    Value *products; /* if set, [N, padded inputs..., groups, taps..., M / groups] */
} Transposed;

/* Finding the runs. */

static int compare_phases(const void *a, const void *b) {
    int64_t x = ((const PhaseRun *)a)->first_phase, y = ((const PhaseRun *)b)->first_phase;
    return (x > y) - (x < y);
}

static void require_few(Builder *b, int64_t convolutions) {
    if (convolutions > MOST_CONVOLUTIONS)
        ir_unsupported(b, "these strides and dilations would take more than %d convolutions",
                       MOST_CONVOLUTIONS);
}

/* The runs that have taps, in order. */
static PhaseRuns reached_phases(Builder *b, const Window *window, int axis, int64_t tap_step) {
    int64_t taps = window->taps[axis].constant, stride = window->strides[axis];
    PhaseRuns runs = {0};
    for (int64_t tap = 0; tap < smaller(taps, tap_step); tap++) {
        int64_t place = tap * window->dilations[axis];
        PhaseRun run = {place % stride, 1, tap, ceil_div(taps - tap, tap_step), place / stride};
        PhaseRun *last = runs.count ? &runs.items[runs.count - 1] : NULL;
        if (last && last->first_phase + last->phases == run.first_phase && last->taps == run.taps &&
            last->delay == run.delay)
            last->phases++;
        else
            PUSH(b->arena, runs, run);
        require_few(b, runs.count);
    }
    qsort(runs.items, (size_t)runs.count, sizeof *runs.items, compare_phases);
    return runs;
}

/* How far before its own position a result's earliest input lies. */
static int64_t reach(const PhasedAxis *axis, const PhaseRun *run) {
    return run->delay + (run->taps - 1) * axis->input_step;
}

static PhasedAxis phased_axis(Builder *b, const Window *window, int number, Crop crop) {
    int64_t stride = window->strides[number], dilation = window->dilations[number];
    int64_t common = common_divisor(stride, dilation);
    PhasedAxis axis = {.tap_step = stride / common, .input_step = dilation / common};
    PhaseRuns reached = reached_phases(b, window, number, axis.tap_step);
    int64_t least_reach = INT64_MAX;
    for (int i = 0; i < reached.count; i++) { /* tap 0 reaches phase 0, so no gap comes first */
        PhaseRun run = reached.items[i], gap = {run.first_phase + run.phases};
        gap.phases =
            (i + 1 < reached.count ? reached.items[i + 1].first_phase : stride) - gap.first_phase;
        PUSH(b->arena, axis.runs, run);
        if (gap.phases)
            PUSH(b->arena, axis.runs, gap);
        axis.most_reach = larger(axis.most_reach, reach(&axis, &run));
        least_reach = smaller(least_reach, reach(&axis, &run));
    }
    /* Skipping more than the reach would make the padding negative. */
    axis.skipped = dim_min(dim_div(crop.start, dim_of(stride)), dim_of(least_reach));
    axis.crop = (Crop){dim_sub(crop.start, dim_mul(axis.skipped, dim_of(stride))), crop.length};
    axis.positions = dim_ceil_div(dim_add(axis.crop.start, crop.length), dim_of(stride));
    return axis;
}

/* One convolution. */

/* Splits axis `at` of the weights into the run's taps, last first, and its phases. */
static Value *taps_of_run(Builder *b, Value *weights, int at, int64_t tap_step, PhaseRun run) {
    Dim taps = dim_of(run.taps), pitch = dim_of(run.taps > 1 ? tap_step : run.phases);
    Dim first = dim_of(run.first_tap), dims[MAX_RANK];
    weights = slice_range(b, weights, at, first, dim_sub(weights->shape.dims[at], first));
    weights = ir_unsqueeze(b, fit_axis(b, weights, at, dim_mul(taps, pitch)), at);
    for (int i = 0; i < weights->shape.rank; i++)
        dims[i] = i == at ? taps : i == at + 1 ? pitch : weights->shape.dims[i];
    weights = ir_reshape(b, weights, (Shape){weights->shape.rank, dims});
    weights = slice_range(b, weights, at + 1, dim_of(0), dim_of(run.phases));
    return ir_slice(b, weights, at, dim_of(run.taps - 1), taps, dim_of(-1));
}

/* As [taps..., C / groups, groups * phases... * M / groups]. */
static Value *weights_of_runs(const Transposed *t, const PhaseRun *runs) {
    Builder *b = t->b;
    const int rank = t->window.rank;
    Dim groups = dim_of(t->groups), inputs = dim_div(t->weights->shape.dims[0], groups);
    Dim split[MAX_RANK] = {groups, inputs, t->weights->shape.dims[1]}, joined[MAX_RANK];
    for (int i = 0; i < rank; i++)
        split[3 + i] = t->window.taps[i];
    Value *weights = ir_reshape(b, t->weights, (Shape){rank + 3, split});
    int order[MAX_RANK];
    for (int i = 0; i < rank; i++) {
        weights = taps_of_run(b, weights, 3 + 2 * i, t->axes[i].tap_step, runs[i]);
        order[i] = 3 + 2 * i;
        order[rank + 2 + i] = 4 + 2 * i;
        joined[i] = dim_of(runs[i].taps);
    }
    order[rank] = 1;
    order[rank + 1] = 0;
    order[2 * rank + 2] = 2;
    weights = ir_transpose(b, weights, order);
    joined[rank] = inputs;
    joined[rank + 1] = shape_span(weights->shape, rank + 1, 2 * rank + 3);
    return ir_reshape(b, weights, (Shape){rank + 2, joined});
}

/* As [N, positions..., groups * phases... * M / groups]. */
static Value *convolve_runs(const Transposed *t, const PhaseRun *runs) {
    Builder *b = t->b;
    Sliding sliding = {{.rank = t->window.rank}};
    Dim phases = dim_of(1);
    for (int i = 0; i < t->window.rank; i++) {
        const PhasedAxis *axis = &t->axes[i];
        Dim end = dim_sub(dim_add(axis->skipped, axis->positions), dim_of(runs[i].delay));
        sliding.positions[i] = axis->positions;
        sliding.window.taps[i] = dim_of(runs[i].taps);
        sliding.window.strides[i] = 1;
        sliding.window.dilations[i] = axis->input_step;
        sliding.window.pads_before[i] = dim_sub(dim_of(reach(axis, &runs[i])), axis->skipped);
        sliding.window.pads_after[i] = dim_max(dim_sub(end, t->x->shape.dims[1 + i]), dim_of(0));
        phases = dim_mul(phases, dim_of(runs[i].phases));
    }
    Value *y =
        ir_conv(b, t->x, weights_of_runs(t, runs), &sliding.window, t->groups, sliding.positions);
    if (!t->bias)
        return y;
    /* It is added before the phases move, so that it joins the convolution. */
    Dim groups = dim_of(t->groups), outputs = t->weights->shape.dims[1];
    Value *bias = ir_reshape(b, t->bias, SHAPE(groups, dim_of(1), outputs));
    return ir_add(b, y, flattened(b, ir_broadcast(b, bias, SHAPE(groups, phases, outputs))));
}

/* One product. */

static bool has_few_taps(const Transposed *t) {
    return dim_highest(shape_elements((Shape){t->window.rank, t->window.taps})) <= MOST_SUMMED_TAPS;
}

static bool leaves_lanes_idle(const Transposed *t, int64_t convolutions) {
    return convolutions > 1 && t->groups == 1 &&
           dim_highest(t->weights->shape.dims[1]) <= FEW_OUTPUTS && has_few_taps(t);
}

/* Weights that are fed may be anything, but with many taps the product would be too large. */
static bool may_spoil_padding(const Transposed *t) {
    const Value *weights = t->weights;
    if (!weights->constant)
        return has_few_taps(t);
    Arena *scratch = arena_child(t->b->arena);
    const char *data = ir_evaluate(t->b->module, weights, scratch);
    int64_t count = shape_elements(weights->shape).constant, width = dtype_size(weights->dtype);
    bool finite = true;
    for (int64_t i = 0; finite && i < count; i++)
        finite = isfinite(dtype_read_double(weights->dtype, data + i * width));
    arena_release(scratch);
    return !finite;
}

/* As [1..., C / groups, groups * taps... * M / groups]. */
static Value *weights_of_all_taps(const Transposed *t) {
    Builder *b = t->b;
    const int rank = t->window.rank;
    Shape given = t->weights->shape;
    Dim groups = dim_of(t->groups), inputs = dim_div(given.dims[0], groups), matrix[MAX_RANK];
    Shape split = SHAPE(groups, inputs, given.dims[1], elements_after(given, 1));
    Value *weights = ir_transpose(b, ir_reshape(b, t->weights, split), (int[]){1, 0, 3, 2});
    for (int i = 0; i < rank; i++)
        matrix[i] = dim_of(1);
    matrix[rank] = inputs;
    matrix[rank + 1] = dim_mul(groups, elements_after(given, 0));
    return ir_reshape(b, weights, (Shape){rank + 2, matrix});
}

/* It is quicker to pad the input than the products, but then the weights meet the zeros. */
static Value *all_products(const Transposed *t, bool pad_input) {
    Builder *b = t->b;
    const int rank = t->window.rank;
    Window window = {.rank = rank};
    Dim dims[MAX_RANK] = {t->x->shape.dims[0]}, before[MAX_WINDOW_RANK], padded[MAX_WINDOW_RANK];
    for (int i = 0; i < rank; i++) {
        const PhasedAxis *axis = &t->axes[i];
        Dim size = t->x->shape.dims[1 + i], end = dim_add(axis->skipped, axis->positions);
        before[i] = dim_sub(dim_of(axis->most_reach), axis->skipped);
        padded[i] = dim_add(axis->positions, dim_of(axis->most_reach));
        dims[1 + i] = pad_input ? padded[i] : size;
        dims[2 + rank + i] = t->window.taps[i];
        window.taps[i] = dim_of(1);
        window.strides[i] = window.dilations[i] = 1;
        window.pads_before[i] = pad_input ? before[i] : dim_of(0);
        window.pads_after[i] = pad_input ? dim_max(dim_sub(end, size), dim_of(0)) : dim_of(0);
    }
    dims[1 + rank] = dim_of(t->groups);
    dims[2 + 2 * rank] = t->weights->shape.dims[1];
    Value *y = ir_conv(b, t->x, weights_of_all_taps(t), &window, t->groups, dims + 1);
    y = ir_reshape(b, y, (Shape){2 * rank + 3, dims});
    for (int i = 0; !pad_input && i < rank; i++) {
        y = ir_pad(b, y, 1 + i, before[i], dim_of(0), ir_like(b, y, 0));
        y = fit_axis(b, y, 1 + i, padded[i]);
    }
    return y;
}

/* Adds to `sum` the runs' taps of the axes from `number` on. `products` has those of the earlier.
 */
static Value *add_taps(const Transposed *t, const PhaseRun *runs, int number, Value *products,
                       Value *sum) {
    if (number == t->window.rank)
        return accumulate(t->b, S_ADD, sum, products);
    const PhasedAxis *axis = &t->axes[number];
    const PhaseRun run = runs[number];
    for (int64_t tap = 0; tap < run.taps; tap++) {
        Dim first = dim_of(axis->most_reach - run.delay - tap * axis->input_step);
        Value *term = slice_range(t->b, products, 1 + number, first, axis->positions);
        term = slice_range(t->b, term, 2 + t->window.rank + number,
                           dim_of(run.first_tap + tap * axis->tap_step), dim_of(run.phases));
        sum = add_taps(t, runs, number + 1, term, sum);
    }
    return sum;
}

/* As [N, positions..., groups, phases..., M / groups]. */
static Value *sum_of_taps(const Transposed *t, const PhaseRun *runs) {
    const int rank = t->window.rank;
    Dim dims[MAX_RANK] = {dim_of(t->groups)};
    for (int i = 0; i < rank; i++)
        dims[1 + i] = dim_of(1);
    dims[1 + rank] = t->weights->shape.dims[1];
    Value *bias = t->bias ? ir_reshape(t->b, t->bias, (Shape){rank + 2, dims}) : NULL;
    return add_taps(t, runs, 0, t->products, bias);
}

/* Putting the phases together. */

/* The output's part in one run of each axis, as [N, positions, phases, positions, phases..., M]. */
static Value *phases_of_runs(const Transposed *t, const PhaseRun *runs) {
    Builder *b = t->b;
    const int rank = t->window.rank, last = 2 * rank + 1;
    Dim split[MAX_RANK] = {t->x->shape.dims[0]}, dims[MAX_RANK] = {t->x->shape.dims[0]};
    int order[MAX_RANK] = {0};
    bool reached = true;
    for (int i = 0; i < rank; i++) {
        order[1 + 2 * i] = 1 + i;
        order[2 + 2 * i] = rank + 2 + i;
        dims[1 + 2 * i] = split[1 + i] = t->axes[i].positions;
        dims[2 + 2 * i] = split[rank + 2 + i] = dim_of(runs[i].phases);
        reached &= runs[i].taps > 0;
    }
    order[last] = rank + 1;
    order[last + 1] = last + 1;
    split[rank + 1] = dim_of(t->groups);
    split[last + 1] = t->weights->shape.dims[1];
    dims[last] = dim_mul(split[rank + 1], split[last + 1]);
    if (!reached)
        return ir_broadcast(b, t->bias ? t->bias : ir_like(b, t->x, 0), (Shape){last + 1, dims});
    Value *y = t->products ? sum_of_taps(t, runs) : convolve_runs(t, runs);
    y = ir_reshape(b, y, (Shape){last + 2, split});
    return ir_reshape(b, ir_transpose(b, y, order), (Shape){last + 1, dims});
}

/* The same with all phases of the axes from `axis` on. `runs` holds those of the earlier ones. */
static Value *join_phases(const Transposed *t, PhaseRun *runs, int axis) {
    if (axis == t->window.rank)
        return phases_of_runs(t, runs);
    Values parts = {0};
    EACH (run, t->axes[axis].runs) {
        runs[axis] = *run;
        Value *part = join_phases(t, runs, axis + 1);
        PUSH(t->b->arena, parts, part);
    }
    return ir_concat(t->b, parts.items, parts.count, 2 + 2 * axis);
}

Value *lower_conv_transpose(Lowering *l) {
    Builder *b = l->b;
    Value *x = l->inputs[0], *weights = l->inputs[1];
    Shape sizes = spatial_shape(l, x);
    Transposed t = {b, .weights = weights, .groups = attr_groups(l, "group"),
                    .window = attr_window(l, taps_of_weights(l, x, weights))};
    t.x = channels_last(b, with_channels(l, x, weights->shape.dims[0]));
    require_whole_groups(b, weights->shape.dims[0], t.groups);
    Dim outputs = dim_mul(weights->shape.dims[1], dim_of(t.groups));
    t.bias = l->inputs[2] ? per_channel(l, l->inputs[2], outputs, "the bias") : NULL;

    Dim dims[MAX_RANK] = {x->shape.dims[0]};
    int64_t convolutions = 1;
    for (int i = 0; i < sizes.rank; i++) {
        Crop crop = transposed_crop(l, &t.window, i, sizes.dims[i]);
        ir_require(b, dim_less(dim_of(-1), crop.length), "the output would have size {}",
                   SHAPE(crop.length));
        t.axes[i] = phased_axis(b, &t.window, i, crop);
        convolutions *= t.axes[i].runs.count;
        require_few(b, convolutions);
        dims[1 + i] = dim_mul(t.axes[i].positions, dim_of(t.window.strides[i]));
    }
    dims[1 + sizes.rank] = outputs;
    bool spoils = may_spoil_padding(&t);
    if (spoils || leaves_lanes_idle(&t, convolutions))
        t.products = all_products(&t, !spoils);
    PhaseRun runs[MAX_WINDOW_RANK];
    Value *y = ir_reshape(b, join_phases(&t, runs, 0), (Shape){sizes.rank + 2, dims});
    for (int i = 0; i < sizes.rank; i++)
        y = slice_range(b, y, 1 + i, t.axes[i].crop.start, t.axes[i].crop.length);
    return channels_first(b, y);
}
