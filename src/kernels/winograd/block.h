/* One thread's state while it works on a block of tiles, for the files of this folder. */
#pragma once

#include "kernels/gemm/microkernel.h"
#include "kernels/winograd/transforms.h"

enum { MAX_TILE_PIXELS = 6 * 6 };

typedef struct {
    const WinogradPlan *plan;
    const float *image;
    const char *weights;
    char *scratch;
    const Sink *sink;
    const EpilogueDescriptor *epilogue;
    Span tiles;
    uint64_t direct; /* a bit for each of them that is computed directly */
} WinogradBlock;

INLINE float *scratch_floats(const WinogradBlock *block, int64_t offset) {
    return (float *)(block->scratch + offset);
}

/* A tile's inputs, row by row, and how many of its outputs lie within the image. */
typedef struct {
    const float *pixels[MAX_TILE_PIXELS];
    int64_t height, width;
} TileInputs;

/* Where a tile's outputs go. */
typedef struct {
    float *first;
    int64_t line_stride, pixel_stride;
} TileOutputs;

/* guard_simd.c */
bool PER_ISA(needs_direct_tile)(const WinogradPlan *plan, const TileInputs *tile);
void PER_ISA(convolve_tile)(const WinogradBlock *block, const TileInputs *tile, Span columns,
                            TileOutputs out);

/* on_the_fly_simd.c: fills the products of a strip. */
void PER_ISA(multiply_on_the_fly)(const WinogradBlock *block, Span columns);
