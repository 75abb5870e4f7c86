/* Turns the probabilities from a support vector machine's pairs of classes into one for each class.
 */
#include "kernels/builtin/ml/functions.h"

#include <math.h>

const char *tile_couple_pairs(ingot_tiling *step) {
    REQUIRE(step_has(step, 1, 1, 0) && step_dense(step), "coupling has the wrong operands");
    const Operand *pairs = step->inputs, *y = step->outputs;
    REQUIRE(operand_is(pairs, INGOT_FLOAT, 2) && operand_is(y, INGOT_FLOAT, 2) &&
                pairs->shape[0] == y->shape[0] && y->shape[1] >= 2 && y->shape[1] < INT32_MAX &&
                pairs->shape[1] == y->shape[1] * (y->shape[1] - 1) / 2,
            "coupling has operands of the wrong type or shape");
    step->block_dim = y->shape[0];
    step->scratch_bytes = saturating_mul(y->shape[1] * (y->shape[1] + 2), sizeof(double));
    step->cost = saturating_mul(operand_elements(pairs), 1000);
    return NULL;
}

/* The matrix Q of Wu, Lin and Weng's second method, in which the answer minimises p'Qp. */
static void fill_coupling(const float *pairs, int64_t n, double *q) {
    for (int64_t i = 0; i < n; i++)
        q[i * n + i] = 0;
    for (int64_t i = 0; i < n; i++)
        for (int64_t j = i + 1; j < n; j++) {
            double wins = *pairs++, loses = 1 - wins;
            q[i * n + i] += loses * loses;
            q[j * n + j] += wins * wins;
            q[i * n + j] = q[j * n + i] = -wins * loses;
        }
}

/* Coordinate descent. It stops where LIBSVM's does, whose answers these models were tuned on. */
static void minimise_coupling(const double *q, int64_t n, double *p, double *qp) {
    for (int64_t i = 0; i < n; i++)
        p[i] = 1 / (double)n;
    for (int round = 0; round < 100; round++) {
        double pqp = 0, error = 0;
        for (int64_t i = 0; i < n; i++) {
            qp[i] = 0;
            for (int64_t j = 0; j < n; j++)
                qp[i] += q[i * n + j] * p[j];
            pqp += p[i] * qp[i];
        }
        for (int64_t i = 0; i < n; i++)
            error = fmax(error, fabs(qp[i] - pqp));
        if (error < 0.005 / (double)n)
            return;
        for (int64_t i = 0; i < n; i++) {
            double change = (pqp - qp[i]) / q[i * n + i], shrink = 1 / (1 + change);
            p[i] += change;
            pqp = (pqp + change * (change * q[i * n + i] + 2 * qp[i])) * shrink * shrink;
            for (int64_t j = 0; j < n; j++) {
                qp[j] = (qp[j] + change * q[i * n + j]) * shrink;
                p[j] *= shrink;
            }
        }
    }
}

int32_t run_couple_pairs(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    int64_t n = args->tiling->outputs->shape[1], pair_count = args->tiling->inputs->shape[1];
    double *q = work->scratch, *p = q + n * n;
    for (int64_t row = work->begin; row < work->end; row++) {
        fill_coupling((const float *)args->data[0] + row * pair_count, n, q);
        minimise_coupling(q, n, p, p + n);
        for (int64_t i = 0; i < n; i++)
            ((float *)args->data[1])[row * n + i] = (float)p[i];
    }
    return INGOT_KERNEL_OK;
}
