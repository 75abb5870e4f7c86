/* Pooling of float32 images, a channel to a lane. */
#include "kernels/pool/pool.h"

enum { POOL_VECTORS = 4 };

/* Pools `vectors` vectors of one window's channels. The last has `count` lanes. */
INLINE void pool_vectors(const PoolProblem *p, const float *x, int64_t image,
                         const PoolSpan spans[POOL_AXES], float factor, float *out, int vectors,
                         int64_t count) {
    vf32 results[POOL_VECTORS];
    UNROLL for (int v = 0; v < vectors; v++) results[v] =
        v_splat(p->kind == POOLING_MAX ? -__builtin_inff() : 0);
    int64_t tap[POOL_AXES];
    EACH_POOL_TAP(tap, spans) {
        const float *pixel = x + pool_pixel(p, image, spans, tap) * p->channels;
        UNROLL for (int v = 0; v < vectors; v++) {
            vf32 value = v_load_part(pixel + v * LANES, v == vectors - 1 ? count : LANES);
            results[v] = p->kind == POOLING_MAX ? v_max(results[v], value) : results[v] + value;
        }
    }
    UNROLL for (int v = 0; v < vectors; v++)
        v_store(out + v * LANES, p->kind == POOLING_MAX ? results[v] : results[v] * factor);
}

INLINE void pool_window(const PoolProblem *p, const float *x, int64_t image,
                        const PoolSpan spans[POOL_AXES], float *out, int64_t channels) {
    float factor = 1 / (float)pool_divisor(p, spans);
    int64_t c = 0;
    for (; c + POOL_VECTORS * LANES <= channels; c += POOL_VECTORS * LANES)
        pool_vectors(p, x + c, image, spans, factor, out + c, POOL_VECTORS, LANES);
    if (p->channels % (POOL_VECTORS * LANES) >= 2 * LANES && c < channels) {
        pool_vectors(p, x + c, image, spans, factor, out + c, 2, LANES);
        c += 2 * LANES;
    }
    for (; p->channels % (2 * LANES) && c < channels; c += LANES)
        pool_vectors(p, x + c, image, spans, factor, out + c, 1, lanes_from(c, channels));
}

static void pool(const PoolProblem *p, const float *x, Sink sink, const ingot_work *work) {
    float *scratch = work->scratch;
    enum { LAST = POOL_AXES - 1 };
    int64_t positions = p->axes[LAST].positions;
    int64_t runs = (positions + POOL_ITEM_PIXELS - 1) / POOL_ITEM_PIXELS;
    int64_t groups = (p->channels + POOL_ITEM_CHANNELS - 1) / POOL_ITEM_CHANNELS;
    int64_t stride = at_most(POOL_ITEM_CHANNELS, (p->channels + LANES - 1) / LANES * LANES);
    for (int64_t item = work->begin; item < work->end; item++) {
        int64_t line = item / groups / runs, first = item / groups % runs * POOL_ITEM_PIXELS;
        Block block = {.values = scratch,
                       .stride = stride,
                       .row = line * positions + first,
                       .rows = at_most(POOL_ITEM_PIXELS, positions - first),
                       .column = item % groups * POOL_ITEM_CHANNELS};
        block.columns = at_most(POOL_ITEM_CHANNELS, p->channels - block.column);
        PoolSpan spans[POOL_AXES];
        int64_t image = pool_line(p, line, spans);
        for (int64_t i = 0; i < block.rows; i++) {
            spans[LAST] = pool_span(p, LAST, first + i);
            pool_window(p, x + block.column, image, spans, scratch + i * stride, block.columns);
        }
        sink_deliver(&sink, block);
    }
}

int32_t PER_ISA(vector_pool)(const void *arguments, ingot_work *work) {
    const BuiltinArgs *args = arguments;
    const PoolProblem *p = args->tiling->tiling_data;
    pool(p, args->data[0], PER_ISA(sink_of_matrix)(args->data + 1, &p->channels), work);
    return INGOT_KERNEL_OK;
}

static const char *tile(ingot_tiling *tiling) {
    pool_geometry(&((const PoolDescriptor *)descriptor_of(tiling))->problem, tiling);
    return NULL;
}

static int32_t run(const void *arguments, ingot_work *work) {
    const BuiltinArgs *args = arguments;
    const PoolDescriptor *d = descriptor_of(args->tiling);
    pool(&d->problem, args->data[0], PER_ISA(sink_of_step)(args, &d->epilogue, work), work);
    return INGOT_KERNEL_OK;
}

const LibraryKernel PER_ISA(pool_kernel) = {tile, run};
