#include "passes/precision/int8_layer.h"

#include "passes/quantized.h"

#include <stdlib.h>

enum {
    MAX_DEPTH = INT32_MAX / (UINT8_MAX * INT8_MAX), /* so that no sum overflows */
    ROW_ZERO_POINT = 128,
    LEAST_STEPS = 16, /* that an image's bytes have for each sign */
};

/* A channel that the samples hardly stirred may wake on other inputs, so each is taken to count for
 * at least this multiple of the median one. Those of a transformer wake for rare tokens, so there
 * only the outliers are believed. Both were chosen by the worst error on unseen inputs. */
#define LEAST_SHARE_IN_IMAGES 0.125
#define LEAST_SHARE_IN_ROWS 4.0

#define TINY 0x1p-64F /* the least scale: never 0, nor slow to multiply by */

enum { SUMMARY_LOWEST, SUMMARY_HIGHEST, SUMMARY_SUM, SUMMARY_SQUARES, SUMMARY_ROWS };

struct Int8Layer {
    bool by_row;
    int zero_point;
    float *gains, *shifts; /* by channel: what is rounded is x * gain + shift */
    int8_t *codes;         /* the weights */
    float *scales, *sums;  /* by column: of the codes, and their sum times that scale */
    float *biases;         /* by column: restores what the mean input should give */
};

/* [depth, columns]. Row k meets channel k % channels. */
typedef struct {
    const float *data;
    int64_t depth, columns, channels;
} Matrix;

/* Weights that are integers already are smaller as they are. */
static bool has_integer_weights(const Node *node) {
    const Node *cast = made_by(before_views(node->inputs[PRODUCT_B]), P_CAST);
    return has_narrow_weights(node) && !(cast && dtype_is_half(cast->inputs[0]->dtype));
}

bool suits_int8(const Node *node) {
    return is_product_of(node, INGOT_FLOAT) && node->product.groups <= 1 &&
           has_constant_matrix(node, node->inputs[PRODUCT_B]) && !has_integer_weights(node) &&
           product_depth(node).constant <= MAX_DEPTH &&
           dim_is_static(from_end(node->inputs[PRODUCT_A]->shape, 1));
}

/* Statistics. */

Value *summarise_channels(Builder *b, Value *x) {
    const uint32_t pixels = (1U << (x->shape.rank - 1)) - 1;
    Value *rows[SUMMARY_ROWS] = {[SUMMARY_LOWEST] = ir_reduce(b, S_MIN, x, pixels),
                                 [SUMMARY_HIGHEST] = ir_reduce(b, S_MAX, x, pixels),
                                 [SUMMARY_SUM] = ir_reduce(b, S_ADD, x, pixels),
                                 [SUMMARY_SQUARES] = ir_reduce(b, S_ADD, ir_mul(b, x, x), pixels)};
    return ir_concat(b, rows, SUMMARY_ROWS, 0);
}

void add_channel_summary(ChannelStatistics *channels, const ingot_tensor *summary, int64_t pixels) {
    const int64_t count = summary->shape[summary->rank - 1];
    const float *column = summary->data;
    for (ChannelStatistics *c = channels; pixels && c < channels + count; c++, column++) {
        c->lowest = fmin(c->lowest, column[SUMMARY_LOWEST * count]);
        c->highest = fmax(c->highest, column[SUMMARY_HIGHEST * count]);
        c->sum += column[SUMMARY_SUM * count];
        c->squares += column[SUMMARY_SQUARES * count];
        c->count += (double)pixels;
    }
}

static double mean_of(const ChannelStatistics *c) {
    return c->sum / c->count;
}

/* What a channel needs of the bytes' range, which follows the extremes. A few samples say little
 * about those, so its typical size counts as much. Rows have their means taken off. */
static double spread_of(const ChannelStatistics *c, bool by_row) {
    const double centre = by_row ? mean_of(c) : 0;
    const double typical = sqrt(fmax(c->squares / c->count - centre * centre, 0));
    return sqrt(typical * fmax(c->highest - centre, centre - c->lowest));
}

/* Balancing. */

/* How much each channel weighs in the columns, which count alike because each has its own scale. */
static double *weigh_channels(Arena *arena, Matrix w) {
    double *norms = NEW(arena, double, w.columns), *weights = NEW(arena, double, w.channels);
    for (int64_t k = 0; k < w.depth; k++)
        for (int64_t n = 0; n < w.columns; n++)
            norms[n] += (double)w.data[k * w.columns + n] * w.data[k * w.columns + n];
    for (int64_t n = 0; n < w.columns; n++)
        norms[n] = norms[n] > 0 ? 1 / norms[n] : 0;
    for (int64_t k = 0; k < w.depth; k++) {
        double sum = 0;
        for (int64_t n = 0; n < w.columns; n++)
            sum += norms[n] * w.data[k * w.columns + n] * w.data[k * w.columns + n];
        weights[k % w.channels] += sum;
    }
    for (int64_t c = 0; c < w.channels; c++)
        weights[c] = sqrt(weights[c]);
    return weights;
}

static int compare_doubles(const void *a, const void *b) {
    const double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

/* A channel's share of the result is its spread times its weight, and no gain changes that. The
 * gains give each operand the square root of it. False if no channel has a share. */
static bool balance(Arena *scratch, Matrix w, const ChannelStatistics *channels, Int8Layer *layer) {
    const double *weights = weigh_channels(scratch, w);
    double *shares = NEW(scratch, double, w.channels), *sorted = NEW(scratch, double, w.channels);
    size_t live = 0;
    for (int64_t c = 0; c < w.channels; c++)
        if ((shares[c] = spread_of(&channels[c], layer->by_row) * weights[c]) > 0)
            sorted[live++] = shares[c];
    if (!live)
        return false;
    qsort(sorted, live, sizeof *sorted, compare_doubles);
    const double median = sorted[live / 2];
    const double least = median * (layer->by_row ? LEAST_SHARE_IN_ROWS : LEAST_SHARE_IN_IMAGES);
    for (int64_t c = 0; c < w.channels; c++)
        layer->gains[c] = (float)(weights[c] / sqrt(median * fmax(shares[c], least)));
    return true;
}

/* Divides the bytes between the signs as the samples need them, but leaves room for both. */
static int zero_point_for(const ChannelStatistics *channels, int64_t count, const float *gains) {
    double lowest = 0, highest = 0;
    for (int64_t c = 0; c < count; c++) {
        lowest = fmin(lowest, channels[c].lowest * gains[c]);
        highest = fmax(highest, channels[c].highest * gains[c]);
    }
    return (int)fmin(fmax(ceil(UINT8_MAX * -lowest / (highest - lowest)), LEAST_STEPS),
                     UINT8_MAX - LEAST_STEPS);
}

/* Weights. */

static float balanced_by(float gain) {
    return gain > 0 ? 1 / gain : 0;
}

static void choose_scales(Matrix w, Int8Layer *layer) {
    for (int64_t k = 0; k < w.depth; k++) {
        const float factor = balanced_by(layer->gains[k % w.channels]) / INT8_MAX;
        for (int64_t n = 0; n < w.columns; n++) {
            const float scale = fabsf(w.data[k * w.columns + n]) * factor;
            layer->scales[n] = scale > layer->scales[n] ? scale : layer->scales[n];
        }
    }
    for (int64_t n = 0; n < w.columns; n++)
        layer->scales[n] = fmaxf(layer->scales[n], TINY);
}

/* The errors of the weights do not cancel in an input whose mean is not 0, so the biases take
 * that part of them back. */
static void round_weights(Arena *scratch, Matrix w, const ChannelStatistics *channels,
                          Int8Layer *layer) {
    double *biases = NEW(scratch, double, w.columns);
    for (int64_t k = 0; k < w.depth; k++) {
        const int64_t c = k % w.channels;
        const float factor = balanced_by(layer->gains[c]), *row = w.data + k * w.columns;
        const double mean = mean_of(&channels[c]);
        const double rounded_mean = mean * layer->gains[c] + layer->shifts[c];
        for (int64_t n = 0; n < w.columns; n++) {
            const float code = rintf(row[n] * factor / layer->scales[n]);
            layer->codes[k * w.columns + n] = (int8_t)code;
            layer->sums[n] += code;
            biases[n] += mean * row[n] - rounded_mean * code * layer->scales[n];
        }
    }
    for (int64_t n = 0; n < w.columns; n++) {
        layer->sums[n] *= layer->scales[n];
        layer->biases[n] = (float)biases[n];
    }
}

static bool are_moderate(const float *numbers, int64_t count) {
    bool moderate = true;
    for (int64_t i = 0; i < count; i++)
        moderate &= fabsf(numbers[i]) < MODERATE;
    return moderate;
}

static bool calibrate(Arena *scratch, Matrix w, const ChannelStatistics *channels,
                      Int8Layer *layer) {
    for (int64_t c = 0; c < w.channels; c++)
        if (!(channels[c].squares / channels[c].count < MODERATE * MODERATE))
            return false;
    if (!are_moderate(w.data, w.depth * w.columns) || !balance(scratch, w, channels, layer) ||
        !are_moderate(layer->gains, w.channels))
        return false;
    if (!layer->by_row)
        layer->zero_point = zero_point_for(channels, w.channels, layer->gains);
    for (int64_t c = 0; layer->by_row && c < w.channels; c++)
        layer->shifts[c] = (float)(-mean_of(&channels[c]) * layer->gains[c]);
    choose_scales(w, layer);
    if (!are_moderate(layer->scales, w.columns))
        return false;
    round_weights(scratch, w, channels, layer);
    return true;
}

const Int8Layer *calibrate_int8(Arena *arena, const Module *module, const Node *product,
                                const ChannelStatistics *channels) {
    Arena *scratch = arena_child(arena);
    const Value *weights = product->inputs[PRODUCT_B];
    const Matrix w = {ir_evaluate(module, weights, scratch), product_depth(product).constant,
                      from_end(weights->shape, 1).constant, from_end(weights->shape, 2).constant};
    Int8Layer layer = {.by_row = product->primitive == P_MATMUL,
                       .zero_point = ROW_ZERO_POINT,
                       .gains = NEW(arena, float, w.channels),
                       .shifts = NEW(arena, float, w.channels),
                       .codes = NEW(arena, int8_t, w.depth * w.columns),
                       .scales = NEW(arena, float, w.columns),
                       .sums = NEW(arena, float, w.columns),
                       .biases = NEW(arena, float, w.columns)};
    const bool suits = calibrate(scratch, w, channels, &layer);
    arena_release(scratch);
    return suits ? COPY(arena, Int8Layer, &layer, 1) : NULL;
}

/* The graph. */

static Value *along_last_axis(Builder *b, const Value *like, const float *numbers) {
    return ir_constant(b, INGOT_FLOAT, SHAPE(from_end(like->shape, 1)), numbers);
}

/* Rounds `steps` to bytes, and multiplies them by the codes. */
static Value *multiply_bytes(Builder *b, const Node *product, const Int8Layer *layer,
                             Value *steps) {
    Value *rounded = ir_add(b, ir_unary(b, S_ROUND, steps), ir_like(b, steps, layer->zero_point));
    const Centred bytes = {ir_cast(b, rounded, INGOT_UINT8),
                           ir_integer(b, INGOT_UINT8, layer->zero_point)};
    Value *codes = ir_constant(b, INGOT_INT8, product->inputs[PRODUCT_B]->shape, layer->codes);
    Value *sums = ir_product_like(b, product, centred_as(b, bytes, INGOT_INT32),
                                  ir_cast(b, codes, INGOT_INT32));
    return ir_cast(b, sums, INGOT_FLOAT);
}

static Value *at_least_tiny(Builder *b, Value *step) {
    return ir_binary(b, S_MAX, step, ir_like(b, step, TINY));
}

/* Each row is its middle plus a step times its bytes. */
static Value *multiply_rows(Builder *b, const Node *product, const Int8Layer *layer, Value *x) {
    const uint32_t row = 1U << (x->shape.rank - 1);
    x = ir_mul(b, x, along_last_axis(b, x, layer->gains));
    x = ir_add(b, x, along_last_axis(b, x, layer->shifts));
    Value *lowest = ir_reduce(b, S_MIN, x, row), *highest = ir_reduce(b, S_MAX, x, row);
    Value *middle = ir_mul(b, ir_add(b, lowest, highest), ir_like(b, x, 0.5));
    Value *step =
        at_least_tiny(b, ir_mul(b, ir_sub(b, highest, lowest), ir_like(b, x, 0.5 / INT8_MAX)));
    Value *steps = ir_mul(b, ir_sub(b, x, middle), ir_div(b, ir_like(b, x, 1), step));
    Value *y = multiply_bytes(b, product, layer, steps);
    y = ir_mul(b, ir_mul(b, y, along_last_axis(b, y, layer->scales)), step);
    return ir_add(b, y, ir_mul(b, middle, along_last_axis(b, y, layer->sums)));
}

/* Each image has the least step at which it fits. Its lines are reduced first, so that threads can
 * share them. */
static Value *convolve_images(Builder *b, const Node *product, const Int8Layer *layer, Value *x) {
    const uint32_t lines = 1U << 1, within_lines = (1U << x->shape.rank) - 4;
    Value *gains = along_last_axis(b, x, layer->gains);
    Value *above = ir_div(b, gains, ir_like(b, x, UINT8_MAX - layer->zero_point));
    Value *below = ir_div(b, gains, ir_like(b, x, -layer->zero_point));
    Value *needed = ir_binary(b, S_MAX, ir_mul(b, x, above), ir_mul(b, x, below));
    Value *step =
        at_least_tiny(b, ir_reduce(b, S_MAX, ir_reduce(b, S_MAX, needed, within_lines), lines));
    Value *y = multiply_bytes(b, product, layer, ir_mul(b, x, ir_div(b, gains, step)));
    return ir_mul(b, y, ir_mul(b, step, along_last_axis(b, y, layer->scales)));
}

/* A row or an image that holds a NaN or an infinity has a step that is not finite, and so has its
 * result. */
Value *build_int8(Builder *b, const Node *product, const Int8Layer *layer, Value *x) {
    Value *y = (layer->by_row ? multiply_rows : convolve_images)(b, product, layer, x);
    return ir_add(b, y, along_last_axis(b, y, layer->biases));
}
