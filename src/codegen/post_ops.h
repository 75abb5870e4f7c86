/* Recognises the epilogues that are a list of post-ops; see kernels/epilogue/post_op.h. */
#pragma once

#include "kernels/epilogue/sink.h"
#include "planner/nest.h"

/* An epilogue as a step takes it. `kinds` has a bit for each kind among the post-ops. */
typedef struct {
    Dims params;
    Views inputs, outputs;
    uint32_t kinds;
} PostOps;

/* `kinds` is 0 if the nest is anything else. */
PostOps match_post_ops(Arena *arena, const Nest *nest);

/* Whether an access has an element for each of the producer's results, with the columns adjacent
 * and the rows evenly spaced. */
bool follows_result(const Nest *nest, Affine at, Dim *out_row_stride);
