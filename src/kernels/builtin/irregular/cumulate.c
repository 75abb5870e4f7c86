#include "kernels/builtin/irregular/cumulate.h"

static Cumulator *find_cumulator(const ingot_tiling *step) {
    return PICK_ISA(cumulator_for)(step->inputs->dtype, (uint64_t)step->params[0]);
}

const char *tile_cumulate(ingot_tiling *step) {
    REQUIRE(step_has(step, 1, 1, 3) && step_dense(step), "a cumulation has the wrong operands");
    const Operand *x = step->inputs;
    REQUIRE(find_cumulator(step) && x->rank == 3 && has_shape(step->outputs, x->dtype, 3, x->shape),
            "a cumulation has operands of the wrong type or shape");
    step->block_dim = operand_elements(x) ? x->shape[0] * ceil_div(x->shape[2], STRIP) : 0;
    step->cost = saturating_mul(operand_elements(x), SCALAR_STEP_COST);
    return NULL;
}

int32_t run_cumulate(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    const ingot_tiling *step = args->tiling;
    int64_t length = step->inputs->shape[1], inner = step->inputs->shape[2];
    int64_t strips = ceil_div(inner, STRIP);
    bool reverse = step->params[2];
    Cumulator *cumulate = find_cumulator(step);
    int64_t repeats = inner <= FEW_LANES ? work->end - work->begin : 1;
    for (int64_t item = work->begin; item < work->end; item += repeats) {
        int64_t lane = item % strips * STRIP;
        LaneStrip strip = {
            .first = (item / strips * length + (reverse ? length - 1 : 0)) * inner + lane,
            .step = reverse ? -inner : inner,
            .length = length,
            .lanes = smaller(STRIP, inner - lane),
            .repeats = repeats,
            .exclusive = step->params[1],
        };
        cumulate(args->data[0], args->data[1], strip);
    }
    return INGOT_KERNEL_OK;
}
