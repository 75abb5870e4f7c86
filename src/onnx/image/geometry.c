/* Where a frame lands in the model's image. Half a pixel changes every level, so each fit rounds as
 * the code does that models are trained with; docs/images.md names it. */
#include "onnx/image/image.h"

/* To the nearest, and a tie to the even one, as Python's round() and OpenCV's cvRound() do. */
static Dim rounded_quotient(Dim over, Dim under) {
    Dim two = dim_of(2), twice = dim_mul(under, two), raised = dim_add(dim_mul(over, two), under);
    Dim nearest = dim_div(raised, twice), tie = dim_equal(dim_mod(raised, twice), dim_of(0));
    return dim_sub(nearest, dim_mul(tie, dim_mod(nearest, two)));
}

typedef struct {
    Dim over, under;
} Scale;

static Dim scaled(Dim size, Scale scale) {
    return dim_max(rounded_quotient(dim_mul(size, scale.over), scale.under), dim_of(1));
}

static Scale choose(Dim condition, Scale a, Scale b) {
    return (Scale){dim_select(condition, a.over, b.over), dim_select(condition, a.under, b.under)};
}

static ImageAxis stretched(Dim from, Dim to) {
    return (ImageAxis){from, to, to, to, from, dim_of(0)};
}

static ImageAxis letterboxed(Dim from, Dim to, Scale scale) {
    Dim resized = scaled(from, scale), bar = dim_div(dim_sub(to, resized), dim_of(2));
    return (ImageAxis){from, resized, to, resized, from, dim_sub(dim_of(0), bar)};
}

static ImageAxis cropped(Dim from, Dim to, Scale scale) {
    Dim resized = scaled(from, scale), start = dim_div(dim_sub(resized, to), dim_of(2));
    return (ImageAxis){from, resized, to, scale.over, scale.under, start};
}

static ImageAxis cropped_by_short_side(Dim from, Dim to, Scale scale) {
    Dim resized = dim_div(dim_mul(from, scale.over), scale.under);
    Dim start = rounded_quotient(dim_sub(resized, to), dim_of(2));
    return (ImageAxis){from, resized, to, resized, from, start};
}

/* A side that the model leaves open keeps the frame's proportions. */
static ImageGeometry stretch(const ImageInput *image, Dim height, Dim width) {
    Dim to_height = dim_of(image->height), to_width = dim_of(image->width);
    if (!image->height)
        to_height = image->width ? scaled(height, (Scale){to_width, width}) : height;
    if (!image->width)
        to_width = image->height ? scaled(width, (Scale){to_height, height}) : width;
    return (ImageGeometry){stretched(height, to_height), stretched(width, to_width)};
}

ImageGeometry image_geometry(const ImageInput *image, Dim height, Dim width) {
    if (image->fit == FIT_STRETCH)
        return stretch(image, height, width);
    Dim to_height = dim_of(image->height), to_width = dim_of(image->width);
    Scale by_height = {to_height, height}, by_width = {to_width, width};
    Dim wider = dim_less(dim_mul(to_width, height), dim_mul(to_height, width));
    Scale scale = image->short_side ? (Scale){dim_of(image->short_side), dim_min(height, width)}
                  : image->fit == FIT_CROP ? choose(wider, by_height, by_width)
                                           : choose(wider, by_width, by_height);
    ImageAxis (*fit)(Dim, Dim, Scale) = image->short_side        ? cropped_by_short_side
                                        : image->fit == FIT_CROP ? cropped
                                                                 : letterboxed;
    return (ImageGeometry){fit(height, to_height, scale), fit(width, to_width, scale)};
}
