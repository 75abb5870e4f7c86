/* The pool kernel on drawn windows, against guard pages and a plain loop. */
#include "guarded_kernels.h"
#include "kernels/pool/pool.h"

#include <math.h>

DECLARE_PER_ISA(const LibraryKernel, pool_kernel);

static PoolAxis draw_axis(int64_t most_size, int64_t most_taps) {
    PoolAxis axis = {.size = 1 + draw(most_size),
                     .taps = 1 + draw(most_taps),
                     .stride = 1 + draw(draw(3) ? 2 : most_taps),
                     .dilation = draw(4) ? 1 : 3};
    axis.pad_before = draw(axis.taps + 1);
    axis.pad_after = draw(axis.taps + 1);
    int64_t slack = axis.size + axis.pad_before + axis.pad_after - (axis.taps - 1) * axis.dilation;
    axis.positions = at_least(slack - 1, 0) / axis.stride + 1;
    return axis;
}

static PoolProblem draw_problem(void) {
    static const int64_t channels[] = {1, 1, 1, 2, 3, 8, 16, 17, 64, 300};
    PoolProblem p = {draw(2) ? POOLING_MAX : draw(4), 1 + draw(3), channels[draw(10)]};
    if (!draw(4))
        return (PoolProblem){
            p.kind,
            1 + draw(60),
            1,
            {UNUSED_POOL_AXIS, UNUSED_POOL_AXIS, draw_axis(12, 5), draw_axis(1 + draw(34), 6)}};
    const int64_t rank = 1 + draw(POOL_AXES);
    for (int i = 0; i < POOL_AXES - 1; i++)
        p.axes[i] = i < POOL_AXES - rank ? (PoolAxis)UNUSED_POOL_AXIS : draw_axis(8 / rank, 3);
    p.axes[POOL_AXES - 1] =
        rank == 1 ? draw_axis(10 + 5000 / p.channels, 90) : draw_axis(5 + 90 / p.channels, 9);
    return p;
}

typedef struct {
    double value, inside, padded; /* the last two count taps */
} Window;

/* Takes in the taps of the axes from `number` on. `pixel` is negative in the padding. */
static void visit(const PoolProblem *p, const float *x, const int64_t *positions, int number,
                  int64_t pixel, Window *window) {
    if (number == POOL_AXES) {
        window->padded++;
        if (pixel < 0)
            return;
        double value = x[pixel * p->channels];
        window->inside++;
        if (p->kind != POOLING_MAX)
            window->value += value;
        else if (value > window->value || isnan(value))
            window->value = value;
        return;
    }
    const PoolAxis *axis = &p->axes[number];
    for (int64_t tap = 0; tap < axis->taps; tap++) {
        int64_t at = positions[number] * axis->stride + tap * axis->dilation - axis->pad_before;
        bool inside = pixel >= 0 && at >= 0 && at < axis->size;
        if (at < axis->size + axis->pad_after)
            visit(p, x, positions, number + 1, inside ? pixel * axis->size + at : -1, window);
    }
}

static double expected(const PoolProblem *p, const float *x, int64_t element) {
    int64_t positions[POOL_AXES], rest = element / p->channels;
    for (int i = POOL_AXES - 1; i >= 0; rest /= p->axes[i--].positions)
        positions[i] = rest % p->axes[i].positions;
    Window w = {p->kind == POOLING_MAX ? -INFINITY : 0};
    visit(p, x + element % p->channels, positions, 0, rest, &w);
    return w.value / (p->kind == POOLING_MEAN          ? w.inside
                      : p->kind == POOLING_MEAN_PADDED ? w.padded
                                                       : 1);
}

/* An epilogue whose parameters are the descriptor. Like generated ones, it reads whole vectors. */
static int32_t store_block(const void *arguments, ingot_work *work) {
    (void)work;
    const EpilogueArgs *args = arguments;
    const Block block = args->block;
    const int64_t channels = ((const PoolDescriptor *)args->params)->problem.channels;
    for (int64_t row = 0; row < block.rows; row++) {
        const float *from = (const float *)block.values + row * block.stride;
        (void)*(const volatile float *)(from + (block.columns - 1) / 4 * 4 + 3);
        memcpy((float *)*args->tensors + (block.row + row) * channels + block.column, from,
               (size_t)block.columns * sizeof(float));
    }
    return INGOT_KERNEL_OK;
}

static void pools_stay_within_their_memory(void **state) {
    (void)state;
    const LibraryKernel *kernels[ISA_COUNT] = RUNNABLE(pool_kernel);
    const ingot_generated_table table = {INGOT_ABI_VERSION, 1, (ingot_kernel *[]){store_block}};
    const ingot_services services = {.generated = &table};
    for (int trial = 0; trial < 800; trial++) {
        PoolDescriptor d = {
            draw_problem(), draw(2), {.kind = EPILOGUE_GENERATED, .first_tensor = 1}};
        const PoolProblem *p = &d.problem;
        Dense x = {INGOT_FLOAT, 1, {p->images * p->channels}}, y = x;
        for (int i = 0; i < POOL_AXES; i++) {
            x.shape[0] *= p->axes[i].size;
            y.shape[0] *= p->axes[i].positions;
        }
        const KernelCall call = {&d, sizeof d, 1, 1, {drawn(x), drawn(y)}, &services};
        float *in = call.operands[0].data, *out = call.operands[1].data;
        in[draw(x.shape[0])] = NAN;
        const LibraryKernel *kernel = kernels[trial % ISA_COUNT];
        run_guarded(kernel ? kernel : kernels[ISA_BASELINE], &call);
        for (int64_t i = 0; i < y.shape[0]; i++) {
            double wanted = expected(p, in, i);
            if (isnan(wanted) ? !isnan(out[i])
                              : wanted != out[i] && !(fabs(wanted - out[i]) < 1e-4))
                fail_msg("trial %d: element %d is %g, not %g", trial, (int)i, out[i], wanted);
        }
        free_operands(&call);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(pools_stay_within_their_memory)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
