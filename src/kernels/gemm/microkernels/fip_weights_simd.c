/* Balances B as fip.h says, while compiling. */
#include "kernels/gemm/microkernels/fip.h"
#include "kernels/gemm/microkernels/weight_only.h"

#include <float.h>
#include <math.h>

enum {
    VECTORS = FIP_NR / LANES,
    FEWEST_TINY_WEIGHTS = 2, /* that a panel claims, so that one-hot rows pick weights exactly */
};

#define TINY_WEIGHT 0x1p-6F  /* of its column's mean */
#define LARGEST_PAIR 8.0F    /* times its column's length */
#define DEAD_COLUMN 0x1p-64F /* a scale that only weight decay leaves; such a column is noise */
#define LEAST_DEPTH_SCALE 0x1p-60F

/* The columns of B that make one panel. */
typedef struct {
    const GemmProblem *problem;
    const MatrixB *b;
    Span columns;
} PanelOfB;

static const char *element_at(const void *array, int64_t type, int64_t index) {
    return type == INGOT_UNDEFINED ? NULL : (const char *)array + index * element_bytes(type);
}

/* The weights of one depth as float32, and zeros after the last column. */
static void load_depth(PanelOfB panel, int64_t k, vf32 out[VECTORS]) {
    const GemmProblem *p = panel.problem;
    const MatrixB *b = panel.b;
    const int64_t first = panel.columns.begin, count = span_length(panel.columns);
    const char *codes = element_at(b->data, p->b_type, k * b->depth_stride + first);
    if (p->b_type == INGOT_FLOAT) {
        memcpy(memset(out, 0, VECTORS * sizeof(vf32)), codes, (size_t)count * sizeof(float));
        return;
    }
    const int64_t own = k / p->b_block * p->n + first;
    const char *scales = element_at(b->scales, p->b_scale_type, own);
    const char *zeros = element_at(b->zero_points, p->b_zero_type, own);
    for (int v = 0; v < VECTORS; v++) {
        const vf32 code =
            p->b_type != INGOT_INT4
                ? load_parameters(codes, v, p->b_type, 0)
                : __builtin_convertvector(
                      (vi32)((vu32)v_widen_bytes(codes + v * LANES, LANES, false) << 28) >> 28,
                      vf32);
        out[v] = (code - load_parameters(zeros, v, p->b_zero_type, 0)) *
                 load_parameters(scales, v, p->b_scale_type, 1);
    }
}

/* Each column's sum of sizes, once the depths' scales, if any, have divided them. */
static void sum_columns(PanelOfB panel, const float *depth_scales, vf32 sums[VECTORS]) {
    vf32 w[VECTORS];
    memset(sums, 0, sizeof w);
    for (int64_t k = 0; k < panel.problem->k; k++) {
        const vf32 factor = fip_reciprocal(v_splat(depth_scales ? depth_scales[k] : 1));
        load_depth(panel, k, w);
        for (int v = 0; v < VECTORS; v++)
            sums[v] += v_abs(w[v] * factor);
    }
}

/* Adds to each depth's total its weights, as shares of their columns. */
static void add_shares(PanelOfB panel, float *totals) {
    vf32 factors[VECTORS], w[VECTORS];
    sum_columns(panel, NULL, factors);
    for (int v = 0; v < VECTORS; v++)
        factors[v] = 1.0F / v_greater_of(factors[v], v_splat(0x1p-100F));
    for (int64_t k = 0; k < panel.problem->k; k++) {
        vf32 shares = {0};
        load_depth(panel, k, w);
        for (int v = 0; v < VECTORS; v++)
            shares += v_abs(w[v]) * factors[v];
        totals[k] += v_fold(shares, v_add);
    }
}

/* A depth that no column uses gets 0. Half the pairs get opposite signs, in no period that data
 * could share, or the corrections of operands that have one sign would outgrow the results. */
static void balance_depths(const GemmProblem *p, const MatrixB *b, int64_t first, float *scales) {
    for (int64_t n = first; n < first + p->n; n += FIP_NR)
        add_shares((PanelOfB){p, b, {n, smaller(n + FIP_NR, first + p->n)}}, scales);
    float largest = 0;
    for (int64_t k = 0; k < p->k; k++)
        largest = fmaxf(largest, scales[k]);
    for (int64_t k = 0; k < p->k; k++) {
        if (scales[k] > 0)
            scales[k] =
                power_of_two_below(v_splat(fmaxf(scales[k] / largest, LEAST_DEPTH_SCALE)))[0];
        if (k % FIP_STEP == 0 && __builtin_parityll((uint64_t)k / FIP_STEP))
            scales[k] = -scales[k];
    }
}

/* The scales that bring the mean size of each column's weights near 1. */
static void balance_columns(PanelOfB panel, const float *depth_scales, vf32 scales[VECTORS]) {
    sum_columns(panel, depth_scales, scales);
    for (int v = 0; v < VECTORS; v++) {
        const vf32 mean = scales[v] * (sqrtf(2) / (float)panel.problem->k);
        scales[v] = v_select(scales[v] > 0.0F,
                             power_of_two_below(v_greater_of(mean, v_splat(FLT_MIN))), (vf32){0});
    }
}

void PER_ISA(balance_panel)(const GemmPlan *plan, const MatrixB *b, Span columns,
                            float *depth_scales, float *header, float *rows) {
    const GemmProblem *p = plan->problem;
    const PanelOfB panel = {p, b, columns};
    const int64_t width = round_up(span_length(columns), FIP_LANES);
    CONTRACT(b->column_stride == 1 && width <= FIP_NR);
    CONTRACT(p->b_type == INGOT_FLOAT || p->n % FIP_NR == 0);
    if (columns.begin % p->n == 0)
        balance_depths(p, b, columns.begin, depth_scales);
    vf32 scales[VECTORS], w[FIP_STEP][VECTORS], squares[VECTORS] = {0}, peaks[VECTORS] = {0};
    vi32 tiny[VECTORS] = {0};
    double corrections[FIP_NR] = {0};
    balance_columns(panel, depth_scales, scales);
    for (int64_t k = 0; k < p->k; k++) {
        const vf32 factor = fip_reciprocal(v_splat(depth_scales[k]));
        vf32 *own = w[k % FIP_STEP];
        load_depth(panel, k, own);
        for (int v = 0; v < VECTORS; v++) {
            own[v] = own[v] * factor * fip_reciprocal(scales[v]);
            tiny[v] -= (v_abs(own[v]) < TINY_WEIGHT) & (factor != 0.0F);
            squares[v] += own[v] * own[v];
            if (k % FIP_STEP == 1)
                peaks[v] = v_greater_of(v_abs(w[0][v] * own[v]), peaks[v]);
        }
        if (rows)
            memcpy(rows + k * width, own, (size_t)width * sizeof(float));
        for (int n = 0; k % FIP_STEP == 1 && n < FIP_NR; n++)
            corrections[n] -= (double)((float *)w[0])[n] * ((float *)w[1])[n];
    }
    float most = FEWEST_TINY_WEIGHTS;
    for (int64_t n = 0; n < width; n++) {
        const int64_t v = n / LANES, lane = n % LANES;
        header[FIP_SCALES * width + n] = scales[v][lane];
        header[FIP_CORRECTIONS * width + n] = (float)corrections[n];
        const bool is_peaked = peaks[v][lane] > LARGEST_PAIR * sqrtf(squares[v][lane]);
        if (scales[v][lane] > DEAD_COLUMN)
            most = fmaxf(most, is_peaked ? INFINITY : (float)tiny[v][lane]);
    }
    header[FIP_TINY_WEIGHTS * width] = most;
}
