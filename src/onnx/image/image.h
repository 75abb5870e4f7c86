/* --image-input: an input that takes frames of bytes, and turns them into what the model wants. */
#pragma once

#include "onnx/importer.h"

enum { WHITE = 255 };

typedef enum { RED, GREEN, BLUE, COLOURS } Colour;

typedef enum {
    PIXELS_PACKED, /* [batch, height, width, bytes] */
    PIXELS_GREY,   /* [batch, height, width] */
    PIXELS_YUV,    /* [batch, 3 * height / 2, width]: luma, then a pair of chroma for each 2x2 */
} PixelKind;

typedef struct {
    PixelKind kind;
    int bytes;           /* of a pixel, or of its luma */
    int places[COLOURS]; /* of each colour within a pixel; for YUV, of U and V within a pair */
} PixelFormat;

/* These are in the order of their names in compiler/image_settings.c. */
typedef enum { TO_UNSAID, TO_RGB, TO_BGR, TO_GREY } ModelColours;
typedef enum { CHANNELS_UNSAID, CHANNELS_FIRST, CHANNELS_LAST } ModelLayout;
typedef enum { FIT_STRETCH, FIT_CROP, FIT_LETTERBOX } Fit;
typedef enum { MATRIX_BT601, MATRIX_BT709 } YuvMatrix;

/* Grey levels, one for each of the model's channels or one for all. */
typedef struct {
    int count; /* 0 if none were given */
    double values[COLOURS];
} Levels;

typedef struct ImageInput {
    const char *input;
    PixelFormat format;
    YuvMatrix matrix;
    bool full_range;
    Fit fit;
    bool antialias;
    int64_t short_side; /* for a crop: the size that the frame's shorter side is given, or 0 */
    Levels mean, std, fill;

    /* What the model takes. declare_image_input settles what the user has not said. */
    ModelColours to;
    ModelLayout layout;
    int64_t height, width; /* 0 where it follows from the frame */
    DType dtype;
} ImageInput;

static inline int model_channels(const ImageInput *image) {
    return image->to == TO_GREY ? 1 : COLOURS;
}

/* declare.c */

/* Checks `image` against the model and completes it. The graph then declares a frame for the input,
 * which is what its port and the other options see, and a letterbox's outputs after its own. */
void declare_image_input(Arena *arena, OnnxGraph *graph, ImageInput *image);
/* The name of a letterbox's output, such as "image.scale". */
const char *letterbox_output(Arena *arena, const ImageInput *image, const char *part);

/* geometry.c */

/* How one axis of the frame becomes the model's: it is resized, and then cut or padded. */
typedef struct {
    Dim from, resized, to;
    Dim scale_over, scale_under; /* the scale as a fraction, which `resized` may have rounded */
    Dim start;                   /* of the model's pixels among the resized; negative for padding */
} ImageAxis;

typedef struct {
    ImageAxis rows, columns;
} ImageGeometry;

ImageGeometry image_geometry(const ImageInput *image, Dim height, Dim width);

/* prepare.c */

/* The tensor that the model's nodes expect. Also binds a letterbox's outputs. */
Value *prepare_image(Scope *s, Value *frame, const ImageInput *image);
