#include "kernels/builtin/irregular/planar_conv.h"

enum { CHANNELS = 1, DEPTH, HEIGHT, PHASES, WIDTH, RANK };
enum { STRIDES, DILATIONS = 2, PARAMS = 5 };
enum { ITEM_LENGTH = 2048 };

const char *tile_planar_conv(ingot_tiling *step) {
    REQUIRE(step_has(step, 2, 1, PARAMS) && step_dense(step),
            "a planar convolution has the wrong operands");
    const Operand *x = step->inputs, *w = x + 1, *y = step->outputs;
    REQUIRE(operand_is(x, INGOT_FLOAT, RANK) && operand_is(w, INGOT_FLOAT, RANK) &&
                operand_is(y, INGOT_FLOAT, 5) && operand_elements(w) > 0 &&
                w->shape[CHANNELS] == x->shape[CHANNELS] && y->shape[0] == x->shape[0] &&
                y->shape[1] == w->shape[RANK - 1],
            "a planar convolution has operands of the wrong type or shape");
    step->block_dim = 0;
    if (!operand_elements(y))
        return NULL;
    for (int i = 0; i < 3; i++) {
        const int64_t stride = i < 2 ? step->params[STRIDES + i] : x->shape[PHASES];
        const int64_t dilation = step->params[DILATIONS + i];
        const int64_t size = i < 2 ? x->shape[DEPTH + i] : saturating_mul(stride, x->shape[WIDTH]);
        REQUIRE(stride > 0 && dilation > 0 &&
                    saturating_add(saturating_mul(y->shape[2 + i] - 1, stride),
                                   saturating_mul(w->shape[2 + i] - 1, dilation)) < size,
                "a planar convolution's window leaves its input");
    }
    const int64_t taps = operand_span(w, CHANNELS, RANK - 1);
    step->block_dim = y->shape[0] * operand_span(y, 2, 4) * ceil_div(y->shape[4], ITEM_LENGTH);
    step->scratch_bytes = saturating_mul(taps, sizeof(int64_t));
    step->cost = saturating_mul(operand_elements(y), 2 * taps);
    return NULL;
}

/* Returns how many there are. */
static int64_t list_offsets(const ingot_tiling *step, int64_t *offsets) {
    const int64_t *x = step->inputs[0].shape, *w = step->inputs[1].shape;
    const int64_t *dilations = step->params + DILATIONS;
    int64_t count = 0;
    for (int64_t c = 0; c < x[CHANNELS]; c++)
        for (int64_t d = 0; d < w[2]; d++)
            for (int64_t h = 0; h < w[3]; h++) {
                int64_t line = (c * x[DEPTH] + d * dilations[0]) * x[HEIGHT] + h * dilations[1];
                for (int64_t t = 0; t < w[4]; t++) {
                    const int64_t at = t * dilations[2];
                    offsets[count++] =
                        (line * x[PHASES] + at % x[PHASES]) * x[WIDTH] + at / x[PHASES];
                }
            }
    return count;
}

int32_t run_planar_conv(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    const ingot_tiling *step = args->tiling;
    const int64_t *x = step->inputs[0].shape, *y = step->outputs->shape;
    const int64_t parts = ceil_div(y[4], ITEM_LENGTH), groups = step->inputs[1].shape[0];
    LineConvolver *convolve = PICK_ISA(convolve_line);
    PlanarLine line = {.offsets = work->scratch,
                       .taps = list_offsets(step, work->scratch),
                       .outputs = y[1],
                       .plane = operand_span(step->outputs, 2, 5)};
    for (int64_t item = work->begin; item < work->end; item++) {
        const int64_t first = item % parts * ITEM_LENGTH, number = item / parts;
        const int64_t h = number % y[3], d = number / y[3] % y[2], group = number / y[3] / y[2];
        const int64_t from =
            (group * x[CHANNELS] * x[DEPTH] + d * step->params[STRIDES]) * x[HEIGHT] +
            h * step->params[STRIDES + 1];
        line.input = (const float *)args->data[0] + from * x[PHASES] * x[WIDTH] + first;
        line.weights = (const float *)args->data[1] + group % groups * line.taps * line.outputs;
        line.result = (float *)args->data[2] + group * line.outputs * line.plane +
                      (d * y[3] + h) * y[4] + first;
        line.length = smaller(ITEM_LENGTH, y[4] - first);
        convolve(&line);
    }
    return INGOT_KERNEL_OK;
}
