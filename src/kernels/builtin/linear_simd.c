/* Runs the library's products on operands as the model gave them, into a dense output. */
#include "kernels/builtin/linear_step.h"

static int32_t store_wide_block(const void *arguments, ingot_work *work) {
    (void)work;
    const EpilogueArgs *args = arguments;
    const Block block = args->block;
    for (int64_t row = 0; row < block.rows; row++)
        memcpy((char *)*args->tensors + ((block.row + row) * *args->params + block.column) * 8,
               (const char *)block.values + row * block.stride * 8, (size_t)block.columns * 8);
    return INGOT_KERNEL_OK;
}

int32_t PER_ISA(run_linear_step)(const void *arguments, ingot_work *work) {
    const BuiltinArgs *args = arguments;
    const LinearStep *step = args->tiling->tiling_data;
    const int inputs = args->tiling->input_count;
    PostOp store;
    Sink sink = step->element_bytes == 8
                    ? (Sink){store_wide_block, &step->columns, args->data + inputs}
                    : PER_ISA(sink_of_matrix)(args->data + inputs, step->columns, &store);
    GemmOperands operands = {args->data[0], args->data[1], inputs > 2 ? args->data[2] : NULL,
                             inputs > 2 ? args->data[3] : NULL};
    if (step->is_depthwise)
        PER_ISA(depthwise_run)
    (&step->depthwise_plan, operands.a, operands.b, NULL, &sink, NULL, work);
    else PER_ISA(gemm_run)(&step->product_plan, operands, &sink, NULL, work);
    return INGOT_KERNEL_OK;
}
