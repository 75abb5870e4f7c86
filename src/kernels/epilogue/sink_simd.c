#include "kernels/epilogue/sink.h"

#include "kernels/epilogue/apply_post_ops.h"
#include "kernels/interpreter/program.h"
#include "kernels/library/linked.h"

INLINE void finish_tile(const EpilogueArgs *args, int64_t row, int64_t column, int rows,
                        int vectors, int64_t last_lanes) {
    const Block *block = &args->block;
    Tile tile;
    tile_load(&tile, rows, vectors, (const float *)block->values + row * block->stride + column,
              block->stride);
    /* Lanes past the block's end hold leftovers, which could be slow to compute with. */
    if (vectors == 1)
        FOR_EACH_ROW (r, rows)
            tile.at[r][0] = (vf32)((vi32)tile.at[r][0] & v_first(last_lanes));
    apply_post_ops(&tile,
                   (TilePlace){block->row + row, block->column + column, rows, vectors, last_lanes},
                   ALL_POST_OPS, args->params, args->tensors);
}

INLINE void finish_rows(const EpilogueArgs *args, int64_t row, int rows) {
    const int64_t columns = args->block.columns;
    int64_t column = 0;
    for (; column + TILE_MAX_VECTORS * LANES <= columns; column += TILE_MAX_VECTORS * LANES)
        finish_tile(args, row, column, rows, TILE_MAX_VECTORS, LANES);
    for (; column < columns; column += LANES)
        finish_tile(args, row, column, rows, 1, smaller(columns - column, LANES));
}

/* Post-ops for sums that are no longer in registers. */
static int32_t finish_block(const void *arguments, ingot_work *work) {
    enum { ROWS = 4 };
    (void)work;
    const EpilogueArgs args = *(const EpilogueArgs *)arguments;
    int64_t row = 0;
    for (; row + ROWS <= args.block.rows; row += ROWS)
        finish_rows(&args, row, ROWS);
    for (; row < args.block.rows; row++)
        finish_rows(&args, row, 1);
    return INGOT_KERNEL_OK;
}

Sink PER_ISA(sink_of_post_ops)(const PostOp *ops, uint32_t kinds, void *const *tensors) {
    return (Sink){finish_block, (const int64_t *)ops, tensors, .post_ops = kinds};
}

Sink PER_ISA(sink_of_step)(const BuiltinArgs *args, const EpilogueDescriptor *epilogue,
                           ingot_work *work) {
    if (epilogue->kind == EPILOGUE_POST_OPS)
        return PER_ISA(sink_of_post_ops)(
            (const PostOp *)(args->tiling->params + epilogue->first_param),
            (uint32_t)epilogue->post_ops, args->data + epilogue->first_tensor);
    ingot_kernel *function = IS_LINKED(L_INTERPRETER) && epilogue->kind == EPILOGUE_INTERPRETED
                                 ? PER_ISA(interpret_epilogue)
                                 : work->services->generated->kernels[epilogue->function];
    return (Sink){function, args->tiling->params + epilogue->first_param,
                  args->data + epilogue->first_tensor, work};
}

static int32_t store_block(const void *arguments, ingot_work *work) {
    const EpilogueArgs *args = arguments;
    const PostOp store = {POST_STORE, 0, *args->params, 1};
    finish_block(&(EpilogueArgs){(const int64_t *)&store, args->tensors, args->block}, work);
    return INGOT_KERNEL_OK;
}

Sink PER_ISA(sink_of_matrix)(void *const *output, const int64_t *columns) {
    return (Sink){store_block, columns, output};
}
