/* Matmul and convolution in float64 and in integers: plain loops over one row of the output. */
#include "kernels/builtin/linear_step.h"

#include <string.h>

/* out[n] += sum over k of a[k] * b[k, n], with sizes and strides in elements. */
typedef void AddProducts(void *out, const void *a, const void *b, int64_t depth, int64_t columns,
                         Matrix strides);

/* Signed integers wrap as the unsigned ones do. */
#define DEFINE_ADD_PRODUCTS(name, Type)                                                            \
    static void name(void *out, const void *a, const void *b, int64_t depth, int64_t columns,      \
                     Matrix strides) {                                                             \
        typedef Type Element __attribute__((aligned(1), may_alias));                               \
        for (int64_t k = 0; k < depth; k++) {                                                      \
            Type factor = ((const Element *)a)[k];                                                 \
            const Element *row = (const Element *)b + k * strides.depth_stride;                    \
            for (int64_t n = 0; n < columns; n++)                                                  \
                ((Element *)out)[n] += factor * row[n * strides.column_stride];                    \
        }                                                                                          \
    }
DEFINE_ADD_PRODUCTS(add_products_f64, double)
DEFINE_ADD_PRODUCTS(add_products_32, uint32_t)
DEFINE_ADD_PRODUCTS(add_products_64, uint64_t)

typedef struct {
    const LinearStep *step;
    AddProducts *add_products;
    int64_t width; /* of an element */
    const char *a, *b;
} Wide;

static void matmul_row(const Wide *wide, int64_t row, char *out) {
    const Product *p = &wide->step->product;
    int64_t a = row % p->rows * p->a_stride, b = 0, matrix = row / p->rows;
    for (int i = p->batch_rank - 1; i >= 0; i--) {
        const BatchAxis *axis = &wide->step->batch[i];
        a += matrix % axis->size * axis->a_stride;
        b += matrix % axis->size * axis->b_stride;
        matrix /= axis->size;
    }
    wide->add_products(out, wide->a + a * wide->width, wide->b + b * wide->width, p->segment_depth,
                       p->columns, p->b);
}

/* False if the tap falls in the padding. */
static bool locate_tap(const Slide *slide, int64_t row, int64_t tap, int64_t *out_offset) {
    int64_t offset = 0;
    for (int i = slide->rank - 1; i >= 0; i--) {
        const SlideAxis *axis = &slide->axes[i];
        int64_t at =
            row % axis->positions * axis->stride + tap % axis->taps * axis->dilation - axis->pad;
        if (at < 0 || at >= axis->size)
            return false;
        offset += at * axis->step;
        row /= axis->positions;
        tap /= axis->taps;
    }
    *out_offset = offset + row * slide->image_step;
    return true;
}

static void conv_row(const Wide *wide, int64_t row, char *out) {
    const Product *p = &wide->step->product;
    const Slide *slide = &wide->step->slide;
    int64_t depth = slide->channels / p->groups, pixel;
    for (int64_t tap = 0; tap * depth < p->segments * p->segment_depth; tap++) {
        if (!locate_tap(slide, row, tap, &pixel))
            continue;
        for (int64_t group = 0; group < p->groups; group++)
            wide->add_products(out + group * p->columns * wide->width,
                               wide->a + (pixel + group * depth) * wide->width,
                               wide->b + (tap * depth * p->b.depth_stride + group * p->columns) *
                                             wide->width,
                               depth, p->columns, p->b);
    }
}

int32_t linear_wide_run(const void *args, ingot_work *work) {
    const BuiltinArgs *operands = args;
    const LinearStep *step = operands->tiling->tiling_data;
    Wide wide = {step, NULL, dtype_size(step->dtype), operands->data[0], operands->data[1]};
    wide.add_products = step->dtype == INGOT_DOUBLE ? add_products_f64
                        : wide.width == 4           ? add_products_32
                                                    : add_products_64;
    int64_t row_bytes = step->product.groups * step->product.columns * wide.width;
    for (int64_t row = work->begin; row < work->end; row++) {
        char *out = (char *)operands->data[2] + row * row_bytes;
        memset(out, 0, (size_t)row_bytes);
        (step->slide.rank ? conv_row : matmul_row)(&wide, row, out);
    }
    return INGOT_KERNEL_OK;
}
