/* The matmul and convolution templates, with run-time sizes and unpacked weights. */
#include "kernels/builtin/linear_step.h"
#include "kernels/conv/depthwise.h"
#include "kernels/gemm/gemm.h"

typedef struct {
    float *data;
    int64_t columns;
} Output;

static void store_block(const void *args, Block block) {
    const Output out = *(const Output *)args;
    for (int64_t r = 0; r < block.rows; r++) {
        const float *from = (const float *)block.values + r * block.stride;
        float *to = out.data + (block.row + r) * out.columns + block.column;
        int64_t n = 0;
        for (; n + LANES <= block.columns; n += LANES)
            v_store(to + n, v_load(from + n));
        if (n < block.columns)
            v_store_part(to + n, v_load(from + n), block.columns - n);
    }
}

static void run_lanewise(const Product *p, Sink sink, const ingot_work *work) {
    Depthwise d = {p->slide,
                   p->slide->axes[p->slide->rank - 1],
                   slide_line_taps(p->slide),
                   p->groups * p->columns,
                   p->segment_depth,
                   p->columns,
                   p->a,
                   p->b.data};
    if (d.group_outputs > 1 || d.outputs < LANES) {
        depthwise(d, (Sweep){DEPTHWISE_MAX_PIXELS, 1, 1, READS_MIXED}, sink, work);
        return;
    }
    d.group_inputs = 1; /* as it is already, but now the compiler knows */
    if (d.x.taps == 3 && d.x.stride == 1 && d.x.dilation == 1)
        depthwise(d, (Sweep){DEPTHWISE_MAX_PIXELS, 3, 1, READS_OWN}, sink, work);
    else
        depthwise(d, (Sweep){DEPTHWISE_MAX_PIXELS, 1, 1, READS_OWN}, sink, work);
}

static int32_t run(const void *args, ingot_work *work) {
    const BuiltinArgs *operands = args;
    const LinearStep *step = operands->tiling->tiling_data;
    Product p = step->product;
    p.a = operands->data[0];
    p.b.data = operands->data[1];
    p.slide = step->slide.rank ? &step->slide : NULL;
    p.batch = step->batch;
    Output out = {operands->data[2], p.groups * p.columns};
    Sink sink = {store_block, &out};
    if (step->lanewise)
        run_lanewise(&p, sink, work);
    else
        product(&p, suits_dots(&p), sink, work);
    return INGOT_KERNEL_OK;
}

const LinearFloat PER_ISA(linear_float) = {LANES, TILE_REGISTERS, run};
