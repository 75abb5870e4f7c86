/* The discrete Fourier transform in O(n log n) for every n, in float64, on two signals at once.
 *
 * A length with only small prime factors takes Stockham's self-sorting passes. Any other is
 * written as a convolution with a chirp (Bluestein), done by transforms of a power-of-two length.
 * The table holds the roots of unity, then for the second case the chirp and its spectrum. */
#include "kernels/builtin/irregular/functions.h"

#include <math.h>
#include <string.h>

enum { SIGNALS = 2, LARGEST_RADIX = 31 };
#define LONGEST_TRANSFORM (INT64_C(1) << 30)

typedef double Lanes __attribute__((vector_size(SIGNALS * sizeof(double))));

typedef struct {
    Lanes re, im;
} Complex;

typedef struct {
    double re, im;
} Factor;

static Complex sum(Complex a, Complex b) {
    return (Complex){a.re + b.re, a.im + b.im};
}

static Complex difference(Complex a, Complex b) {
    return (Complex){a.re - b.re, a.im - b.im};
}

static Complex product(Complex a, Factor w) {
    return (Complex){a.re * w.re - a.im * w.im, a.re * w.im + a.im * w.re};
}

static Complex conjugate(Complex a) {
    return (Complex){a.re, -a.im};
}

static Complex in_all_lanes(Factor w) {
    return (Complex){(Lanes){0} + w.re, (Lanes){0} + w.im};
}

/* 0 if n has no small factor. */
static int next_radix(int64_t n) {
    if (n % 4 == 0)
        return 4;
    for (int radix = 2; radix <= LARGEST_RADIX; radix++)
        if (n % radix == 0)
            return radix;
    return 0;
}

/* The length of the transforms that are really made. */
static int64_t inner_length(int64_t n) {
    int64_t rest = n;
    while (rest > 1 && next_radix(rest))
        rest /= next_radix(rest);
    if (rest <= 1)
        return n;
    int64_t length = 1;
    while (length < 2 * n - 1)
        length *= 2;
    return length;
}

int64_t fourier_table_length(int64_t n) {
    int64_t length = inner_length(n);
    return length == n ? n : 2 * length + n;
}

/* The transform of `radix` points that lie `gap` apart; roots[k * root_gap] is their k-th root. */
static inline void butterfly(const Complex *x, int64_t gap, int radix, const Factor *roots,
                             int64_t root_gap, Complex *y) {
    if (radix == 4) {
        Complex even = sum(x[0], x[2 * gap]), even_turn = difference(x[0], x[2 * gap]);
        Complex odd = sum(x[gap], x[3 * gap]), odd_turn = difference(x[gap], x[3 * gap]);
        odd_turn = (Complex){odd_turn.im, -odd_turn.re};
        y[0] = sum(even, odd);
        y[1] = sum(even_turn, odd_turn);
        y[2] = difference(even, odd);
        y[3] = difference(even_turn, odd_turn);
        return;
    }
    y[0] = x[0];
    for (int j = 1; j < radix; j++)
        y[0] = sum(y[0], x[j * gap]);
    for (int k = 1; k < radix; k++) {
        Complex total = x[0];
        for (int j = 1, root = k; j < radix; j++, root += k - (root + k >= radix ? radix : 0))
            total = sum(total, product(x[j * gap], roots[root * root_gap]));
        y[k] = total;
    }
}

/* Overwrites both buffers, and returns the one that holds the transform of x. */
static Complex *transform(Complex *x, Complex *spare, int64_t n, const Factor *roots) {
    for (int64_t done = 1; done < n;) {
        int radix = next_radix(n / done);
        int64_t gap = n / radix, left = gap / done;
        for (int64_t p = 0; p < left; p++)
            for (int64_t q = 0; q < done; q++) {
                Complex y[LARGEST_RADIX], *to = spare + q + done * radix * p;
                butterfly(x + q + done * p, gap, radix, roots, gap, y);
                to[0] = y[0];
                for (int k = 1; k < radix; k++)
                    to[k * done] = product(y[k], roots[p * k * done]);
            }
        Complex *result = spare;
        spare = x;
        x = result;
        done *= radix;
    }
    return x;
}

static Complex *transform_by_chirp(Complex *x, Complex *spare, int64_t n, int64_t length,
                                   const Factor *roots) {
    const Factor *chirp = roots + length, *spectrum = chirp + n;
    for (int64_t i = 0; i < length; i++)
        x[i] = i < n ? product(x[i], chirp[i]) : (Complex){0};
    Complex *y = transform(x, spare, length, roots);
    for (int64_t i = 0; i < length; i++)
        x[i] = conjugate(product(y[i], spectrum[i]));
    y = transform(x, spare, length, roots);
    for (int64_t i = 0; i < n; i++)
        y[i] = product(conjugate(y[i]), chirp[i]);
    return y;
}

/* exp(-2 pi i k / n), exact at the quarters of the circle. */
static Factor root_of_unity(int64_t k, int64_t n) {
    int64_t quarter = 4 * k / n;
    double angle = M_PI_2 * (double)(4 * k - quarter * n) / (double)n;
    Factor root = {cos(angle), -sin(angle)};
    for (; quarter > 0; quarter--)
        root = (Factor){root.im, -root.re};
    return root;
}

static const char *tile_for_length(ingot_tiling *step, const Operand *table, int64_t n) {
    REQUIRE(n >= 1 && n <= LONGEST_TRANSFORM, "a Fourier transform needs 1 to 2^30 points");
    REQUIRE(operand_is(table, INGOT_DOUBLE, 2) && table->shape[1] == 2 &&
                table->shape[0] >= fourier_table_length(n),
            "a Fourier transform has the wrong table");
    step->scratch_bytes = 2 * inner_length(n) * (int64_t)sizeof(Complex);
    step->cost = fourier_table_length(n) * 16 * SCALAR_STEP_COST;
    return NULL;
}

const char *tile_fourier_table(ingot_tiling *step) {
    REQUIRE(step_has(step, 0, 1, 1) && step_dense(step), "a Fourier table has the wrong operands");
    return tile_for_length(step, step->outputs, step->params[0]);
}

int32_t run_fourier_table(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    int64_t n = args->tiling->params[0], length = inner_length(n);
    Factor *roots = args->data[0];
    memset(roots, 0, (size_t)args->tiling->outputs->shape[0] * sizeof *roots);
    for (int64_t k = 0; k < length; k++)
        roots[k] = root_of_unity(k, length);
    if (length == n)
        return INGOT_KERNEL_OK;
    Factor *chirp = roots + length, *spectrum = chirp + n;
    Complex *filter = work->scratch;
    memset(filter, 0, (size_t)length * sizeof *filter);
    for (int64_t k = 0; k < n; k++) {
        chirp[k] = root_of_unity(k * k % (2 * n), 2 * n);
        filter[k] = filter[(length - k) % length] = conjugate(in_all_lanes(chirp[k]));
    }
    filter = transform(filter, filter + length, length, roots);
    for (int64_t k = 0; k < length; k++)
        spectrum[k] = (Factor){filter[k].re[0] / (double)length, filter[k].im[0] / (double)length};
    return INGOT_KERNEL_OK;
}

const char *tile_fourier(ingot_tiling *step) {
    REQUIRE(step_has(step, 2, 1, 1) && step_dense(step),
            "a Fourier transform has the wrong operands");
    const Operand *x = step->inputs, *y = step->outputs;
    REQUIRE(is_real(x->dtype) && x->rank == 3 && (x->shape[2] == 1 || x->shape[2] == 2) &&
                y->rank == 3 && HAS_SHAPE(y, x->dtype, x->shape[0], y->shape[1], 2) &&
                y->shape[1] <= x->shape[1],
            "a Fourier transform has operands of the wrong type or shape");
    const char *problem = tile_for_length(step, &step->inputs[1], x->shape[1]);
    step->block_dim = ceil_div(x->shape[0], SIGNALS);
    step->cost = saturating_mul(step->cost, step->block_dim);
    return problem;
}

static double load(const void *data, bool wide, int64_t index) {
    return wide ? ((const double *)data)[index] : ((const float *)data)[index];
}

static void store(void *data, bool wide, int64_t index, double value) {
    if (wide)
        ((double *)data)[index] = value;
    else
        ((float *)data)[index] = (float)value;
}

int32_t run_fourier(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    const Operand *input = args->tiling->inputs;
    int64_t n = input->shape[1], parts = input->shape[2], length = inner_length(n);
    int64_t bins = args->tiling->outputs->shape[1];
    bool wide = input->dtype == INGOT_DOUBLE;
    double turn = args->tiling->params[0] ? -1 : 1; /* the inverse conjugates going in and out */
    Complex *x = work->scratch, *spare = x + length;
    for (int64_t first = work->begin * SIGNALS; first < work->end * SIGNALS; first += SIGNALS) {
        int64_t lanes = smaller(SIGNALS, input->shape[0] - first);
        memset(x, 0, (size_t)n * sizeof *x);
        for (int lane = 0; lane < lanes; lane++)
            for (int64_t i = 0, at = (first + lane) * n * parts; i < n; i++, at += parts) {
                x[i].re[lane] = load(args->data[0], wide, at);
                if (parts == 2)
                    x[i].im[lane] = turn * load(args->data[0], wide, at + 1);
            }
        const Complex *y = length == n ? transform(x, spare, n, args->data[1])
                                       : transform_by_chirp(x, spare, n, length, args->data[1]);
        for (int lane = 0; lane < lanes; lane++)
            for (int64_t i = 0, at = (first + lane) * bins * 2; i < bins; i++, at += 2) {
                store(args->data[2], wide, at, y[i].re[lane]);
                store(args->data[2], wide, at + 1, turn * y[i].im[lane]);
            }
    }
    return INGOT_KERNEL_OK;
}
