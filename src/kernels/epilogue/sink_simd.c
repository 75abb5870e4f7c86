#include "kernels/epilogue/sink.h"

#include "kernels/interpreter/program.h"
#include "kernels/library/linked.h"
#include "kernels/simd/vector.h"

Sink PER_ISA(sink_of_step)(const BuiltinArgs *args, const EpilogueDescriptor *epilogue,
                           ingot_work *work) {
    ingot_kernel *function = IS_LINKED(L_INTERPRETER) && epilogue->kind == EPILOGUE_INTERPRETED
                                 ? PER_ISA(interpret_epilogue)
                                 : work->services->generated->kernels[epilogue->function];
    return (Sink){function, args->tiling->params + epilogue->first_param,
                  args->data + epilogue->first_tensor, work};
}

static int32_t store_block(const void *arguments, ingot_work *work) {
    (void)work;
    const EpilogueArgs *args = arguments;
    const Block block = args->block;
    const int64_t stride = *args->params;
    const float *from = block.values;
    float *to = (float *)*args->tensors + block.row * stride + block.column;
    for (int64_t row = 0; row < block.rows; row++, from += block.stride, to += stride) {
        int64_t n = 0;
        for (; n + LANES <= block.columns; n += LANES)
            v_store(to + n, v_load(from + n));
        if (n < block.columns)
            v_store_part(to + n, v_load(from + n), block.columns - n);
    }
    return INGOT_KERNEL_OK;
}

Sink PER_ISA(sink_of_matrix)(void *const *output, const int64_t *columns) {
    return (Sink){store_block, columns, output};
}
