/* Balances and packs B as fip.h says, while compiling. */
#include "kernels/gemm/microkernels/fip.h"

#include <float.h>
#include <math.h>

enum { MAX_VECTORS = 64 / LANES };

#define TINY_WEIGHT 0x1p-6F /* of its column's mean */
#define DEAD_COLUMN 0x1p-50F /* a scale that only weight decay leaves, whose errors cannot show */
#define LEAST_DEPTH_SCALE 0x1p-60F

/* Up to 64 columns of B. */
typedef struct {
    const float *first;
    int64_t depth, stride, count;
} Columns;

static Columns columns_of(const GemmPlan *plan, const MatrixB *b, int64_t begin, int64_t end) {
    return (Columns){(const float *)b->data + begin, plan->problem->k, b->depth_stride,
                     smaller(end - begin, MAX_VECTORS * LANES)};
}

INLINE vf32 weights_at(Columns c, int64_t k, int64_t v) {
    const float *from = c.first + k * c.stride + v * LANES;
    return (v + 1) * LANES <= c.count ? v_load(from) : v_load_part(from, c.count - v * LANES);
}

INLINE float reciprocal_or_zero(float x) {
    return x != 0 ? 1 / x : 0;
}

/* Adds to each depth's total its weights, as shares of their columns. */
static void add_shares(Columns c, float *totals) {
    vf32 sums[MAX_VECTORS] = {0};
    for (int64_t k = 0; k < c.depth; k++)
        for (int64_t v = 0; v * LANES < c.count; v++)
            sums[v] += v_abs(weights_at(c, k, v));
    for (int64_t v = 0; v * LANES < c.count; v++)
        sums[v] = 1.0F / v_greater_of(sums[v], v_splat(0x1p-100F));
    for (int64_t k = 0; k < c.depth; k++) {
        vf32 shares = {0};
        for (int64_t v = 0; v * LANES < c.count; v++)
            shares += v_abs(weights_at(c, k, v)) * sums[v];
        totals[k] += v_fold(shares, v_add);
    }
}

/* A depth that no column uses gets 0. Half the pairs get opposite signs, in no period that data
 * could share, or the corrections of operands that have one sign would outgrow the results. */
static void balance_depths(const GemmPlan *plan, const MatrixB *b, int64_t first, float *scales) {
    const int64_t depth = plan->problem->k, end = first + plan->problem->n;
    for (int64_t n = first; n < end; n += MAX_VECTORS * LANES)
        add_shares(columns_of(plan, b, n, end), scales);
    float largest = 0;
    for (int64_t k = 0; k < depth; k++)
        largest = fmaxf(largest, scales[k]);
    for (int64_t k = 0; k < depth; k++) {
        if (scales[k] > 0)
            scales[k] =
                power_of_two_below(v_splat(fmaxf(scales[k] / largest, LEAST_DEPTH_SCALE)))[0];
        if (k % FIP_STEP == 0 && __builtin_parityll((uint64_t)k / FIP_STEP))
            scales[k] = -scales[k];
    }
}

/* The scales that bring the mean size of each column's weights near 1. */
static void balance_columns(Columns c, const float *depth_scales, vf32 *scales) {
    vf32 sums[MAX_VECTORS] = {0};
    for (int64_t k = 0; k < c.depth; k++) {
        const float factor = reciprocal_or_zero(depth_scales[k]);
        for (int64_t v = 0; v * LANES < c.count; v++)
            sums[v] += v_abs(weights_at(c, k, v) * factor);
    }
    for (int64_t v = 0; v * LANES < c.count; v++) {
        const vf32 mean = sums[v] * (sqrtf(2) / (float)c.depth);
        scales[v] = v_select(sums[v] > 0.0F,
                             power_of_two_below(v_greater_of(mean, v_splat(FLT_MIN))), (vf32){0});
    }
}

void PER_ISA(pack_fip)(const GemmPlan *plan, const MatrixB *b, Span depths, Span columns,
                       void *panel, void *prefix) {
    float *depth_scales = prefix, *header = panel;
    const Columns c = columns_of(plan, b, columns.begin, columns.end);
    const int64_t width = panel_width(plan, c.count);
    CONTRACT(depths.begin == 0 && b->column_stride == 1 && c.count == span_length(columns));
    if (columns.begin % plan->problem->n == 0)
        balance_depths(plan, b, columns.begin, depth_scales);
    vf32 scales[MAX_VECTORS], factors[MAX_VECTORS];
    vi32 tiny[MAX_VECTORS] = {0};
    balance_columns(c, depth_scales, scales);
    for (int64_t v = 0; v * LANES < c.count; v++) {
        v_store(header + FIP_SCALES * width + v * LANES, scales[v]);
        factors[v] = v_select(scales[v] > 0.0F, 1.0F / scales[v], (vf32){0});
    }
    double corrections[MAX_VECTORS * LANES] = {0};
    float *row = header + FIP_HEADER_ROWS * width;
    for (int64_t k = 0; k < depths.end; k++, row += width) {
        const float factor = reciprocal_or_zero(depth_scales[k]);
        for (int64_t v = 0; factor != 0 && v * LANES < c.count; v++) {
            const vf32 w = weights_at(c, k, v) * factor * factors[v];
            v_store(row + v * LANES, w);
            tiny[v] -= (v_abs(w) < TINY_WEIGHT) & (scales[v] > DEAD_COLUMN);
        }
        for (int64_t n = 0; k % FIP_STEP == 1 && n < c.count; n++)
            corrections[n] -= (double)row[n - width] * row[n];
    }
    float *most = header + FIP_TINY_WEIGHTS * width;
    for (int64_t n = 0; n < c.count; n++) {
        header[FIP_CORRECTIONS * width + n] = (float)corrections[n];
        *most = fmaxf(*most, (float)tiny[n / LANES][n % LANES]);
    }
}
