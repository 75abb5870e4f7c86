/* Recurrent cells against guard pages. tests/kernels/test_recurrent.py checks their values. */
#include "guarded_kernels.h"
#include "kernels/recurrent/recurrent.h"

#include <math.h>

static KernelCall draw_call(const RecurrentDescriptor *d) {
    const int64_t steps = draw(4), batch = 1 + draw(draw(2) ? 5 : 45),
                  hidden = 1 + draw(draw(2) ? 20 : 130);
    const int64_t columns = recurrence_gates((Recurrence)d->kind) * hidden;
    const Dense states = {INGOT_FLOAT, 2, {batch, hidden}};
    const bool lstm = d->kind == RECURRENCE_LSTM;
    KernelCall call = {d, sizeof *d, RC_ALL_HIDDEN, 2 + lstm};
    Dense *x = call.operands;
    x[RC_GATES] = drawn((Dense){INGOT_FLOAT, 3, {steps, batch, columns}});
    x[RC_WEIGHTS] = drawn((Dense){INGOT_FLOAT, 2, {hidden, columns}});
    x[RC_HIDDEN] = drawn(states);
    x[RC_ALL_HIDDEN] = drawn((Dense){INGOT_FLOAT, 3, {steps, batch, hidden}});
    x[RC_LAST_HIDDEN] = drawn(states);
    if (lstm) {
        x[RC_CELL] = drawn(states);
        x[RC_LAST_CELL] = drawn(states);
    }
    if (lstm && draw(2))
        x[RC_PEEPHOLES] = drawn((Dense){INGOT_FLOAT, 1, {3 * hidden}});
    if (d->kind == RECURRENCE_GRU_LINEAR && draw(2))
        x[RC_BIAS] = drawn((Dense){INGOT_FLOAT, 1, {hidden}});
    if (draw(2))
        x[RC_LENGTHS] = drawn((Dense){INGOT_INT64, 1, {batch}});
    for (int64_t i = 0; x[RC_LENGTHS].data && i < batch; i++)
        ((int64_t *)x[RC_LENGTHS].data)[i] = draw(steps + 1);
    return call;
}

static void pack(Dense *weights, Recurrence kind, int lanes) {
    const int64_t hidden = weights->shape[0], floats = recurrent_packed_floats(kind, hidden, lanes);
    float *packed = calloc((size_t)floats, sizeof(float));
    recurrent_pack(kind, hidden, lanes, weights->data, packed);
    free(weights->data);
    *weights = (Dense){INGOT_FLOAT, 1, {floats}, packed};
}

static void cells_stay_within_their_memory_and_packing_changes_no_bit(void **state) {
    (void)state;
    const LibraryKernel *kernels[ISA_COUNT] = RUNNABLE(recurrent_kernel);
    for (int trial = 0; trial < 240; trial++) {
        const int isa = kernels[trial % ISA_COUNT] ? trial % ISA_COUNT : ISA_BASELINE;
        RecurrentDescriptor d = {draw(RECURRENCE_COUNT), draw(2), .clip = float_to_param(INFINITY)};
        for (int i = d.kind != RECURRENCE_RNN; i < 3; i++)
            d.activations[i].function = draw(8) ? GATE_TANH : GATE_SOFTSIGN;
        KernelCall call = draw_call(&d);
        run_guarded(kernels[isa], &call);
        d.packed = PACKED_FLOATS;
        pack(&call.operands[RC_WEIGHTS], (Recurrence)d.kind, 4 << isa);
        run_guarded_once(kernels[isa], &call, false);
        run_guarded(kernels[isa], &call);
        free_operands(&call);
    }
}

static void weights_in_bytes_give_what_floats_do(void **state) {
    (void)state;
    const LibraryKernel *kernels[ISA_COUNT] = RUNNABLE(recurrent_kernel);
    for (int trial = 0; trial < 60; trial++) {
        const int isa = kernels[trial % ISA_COUNT] ? trial % ISA_COUNT : ISA_BASELINE;
        RecurrentDescriptor d = {RECURRENCE_LSTM, draw(2), .clip = float_to_param(INFINITY)};
        d.activations[1].function = d.activations[2].function = GATE_TANH;
        KernelCall call = draw_call(&d);
        Dense *weights = &call.operands[RC_WEIGHTS], *all = &call.operands[RC_ALL_HIDDEN];
        const int64_t hidden = weights->shape[0], columns = weights->shape[1];
        Dense centred = drawn(*weights), scales = drawn((Dense){INGOT_FLOAT, 1, {columns}});
        for (int64_t n = 0; n < columns; n++) {
            const int64_t zero = draw(256);
            const float scale = ((float *)scales.data)[n] /= 1024;
            for (int64_t i = n; i < hidden * columns; i += columns) {
                ((float *)centred.data)[i] = (float)(draw(256) - zero);
                ((float *)weights->data)[i] = ((float *)centred.data)[i] * scale;
            }
        }
        run_guarded(kernels[isa], &call);
        const Dense expected = *all;
        *all = drawn(expected);

        d.packed = PACKED_BYTES;
        const int64_t floats = recurrent_packed_byte_floats(hidden, 4 << isa);
        free(weights->data);
        *weights = (Dense){INGOT_FLOAT, 1, {floats}, calloc((size_t)floats, sizeof(float))};
        recurrent_pack_bytes(hidden, 4 << isa, centred.data, scales.data, weights->data);
        run_guarded(kernels[isa], &call);
        for (int64_t i = 0; i < elements_of(all); i++)
            assert_true(fabsf(((float *)all->data)[i] - ((float *)expected.data)[i]) < 2e-4F);
        free(centred.data);
        free(scales.data);
        free(expected.data);
        free_operands(&call);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cells_stay_within_their_memory_and_packing_changes_no_bit),
        cmocka_unit_test(weights_in_bytes_give_what_floats_do),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
