#include "kernels/epilogue/sink.h"

#include "kernels/epilogue/apply_post_ops.h"
#include "kernels/interpreter/program.h"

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

/* Some columns of all rows, in tiles of up to 16 vectors. */
INLINE void finish_columns(const EpilogueArgs *args, int64_t column, int vectors,
                           int64_t last_lanes) {
    const int rows = VECTOR_REGISTERS / 2 / vectors < TILE_MAX_ROWS ? VECTOR_REGISTERS / 2 / vectors
                                                                    : TILE_MAX_ROWS;
    int64_t row = 0;
    for (; row + rows <= args->block.rows; row += rows)
        finish_tile(args, row, column, rows, vectors, last_lanes);
    for (; row < args->block.rows; row++)
        finish_tile(args, row, column, 1, vectors, last_lanes);
}

/* Post-ops for sums that are no longer in registers. */
static int32_t finish_block(const void *arguments, ingot_work *work) {
    (void)work;
    const EpilogueArgs args = *(const EpilogueArgs *)arguments;
    int64_t column = 0;
    UNROLL for (int vectors = TILE_MAX_VECTORS; vectors > 1; vectors /= 2) {
        for (; column + vectors * LANES <= args.block.columns; column += vectors * LANES)
            finish_columns(&args, column, vectors, LANES);
    }
    for (; column < args.block.columns; column += LANES)
        finish_columns(&args, column, 1, smaller(args.block.columns - column, LANES));
    return INGOT_KERNEL_OK;
}

static Sink sink_of_post_ops(const void *ops, int64_t kinds, void *const *tensors) {
    return (Sink){
        .epilogue = finish_block, .params = ops, .tensors = tensors, .post_ops = (uint32_t)kinds};
}

Sink PER_ISA(sink_of_matrix)(void *const *output, int64_t columns, PostOp *room) {
    *room = (PostOp){.kind = POST_STORE, .row_stride = columns, .column_stride = 1};
    return sink_of_post_ops(room, 1 << POST_STORE, output);
}

Sink PER_ISA(sink_of_step)(const BuiltinArgs *args, const EpilogueDescriptor *epilogue,
                           ingot_work *work) {
    const int64_t *params = args->tiling->params + epilogue->first_param;
    void *const *tensors = args->data + epilogue->first_tensor;
    if (epilogue->kind == EPILOGUE_POST_OPS)
        return sink_of_post_ops(params, epilogue->post_ops, tensors);
    ingot_kernel *function = IS_LINKED(L_INTERPRETER) && epilogue->kind == EPILOGUE_INTERPRETED
                                 ? PER_ISA(interpret_epilogue)
                                 : work->services->generated->kernels[epilogue->function];
    return (Sink){.epilogue = function, .params = params, .tensors = tensors, .work = work};
}
