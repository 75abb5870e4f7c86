/* Matches an image input's settings with what the model declares. */
#include "onnx/image/image.h"
#include "onnx/input_layout.h"

#include <inttypes.h>
#include <string.h>

enum { IMAGE_RANK = 4 };
enum { ONNX_FLOAT = 1, ONNX_UINT8 = 2 };

#define REFUSE(arena, image, format, ...)                                                          \
    arena_fail(arena, INGOT_ERROR_ARGUMENT, "--image-input: input '%s' " format, (image)->input,   \
               ##__VA_ARGS__)

/* Optimum leaves the number of channels open, as "num_channels". */
static bool counts_channels(OnnxDim dim) {
    return dim.size == 1 || dim.size == COLOURS || strcasestr(dim.name, "channel");
}

static void settle_layout(Arena *arena, ImageInput *image, const OnnxDim *dims) {
    if (image->layout)
        return;
    bool first = counts_channels(dims[1]), last = counts_channels(dims[3]);
    if (first == last)
        REFUSE(arena, image,
               "has %s axis of 1 or 3 channels; add layout=nchw or layout=nhwc if it is an image",
               first ? "more than one" : "no");
    image->layout = first ? CHANNELS_FIRST : CHANNELS_LAST;
}

static void settle_colours(Arena *arena, ImageInput *image, OnnxDim channels) {
    if (!image->to)
        image->to = channels.size == 1 ? TO_GREY : TO_RGB;
    if (channels.size >= 0 && channels.size != model_channels(image))
        REFUSE(arena, image, "has %" PRId64 " channel%s, but RGB and BGR have 3, and grey has 1",
               channels.size, channels.size == 1 ? "" : "s");
    if (image->to == TO_GREY &&
        larger(image->mean.count, larger(image->std.count, image->fill.count)) > 1)
        REFUSE(arena, image, "has one channel, so mean, std and fill take one number each");
}

static void settle_side(Arena *arena, ImageInput *image, int64_t *side, OnnxDim declared,
                        const char *name) {
    if (declared.size == 0 || (declared.size > 0 && *side && *side != declared.size))
        REFUSE(arena, image, "has the %s %" PRId64 " in the model, so it cannot be resized%s", name,
               declared.size, *side ? arena_printf(arena, " to %" PRId64, *side) : "");
    *side = larger(*side, declared.size);
    if (!*side && image->fit != FIT_STRETCH)
        REFUSE(arena, image, "has an open %s; say what to fit the frame to, as in size=640", name);
    if (image->short_side && image->short_side < *side)
        REFUSE(arena, image, "has the %s %" PRId64 ", so short_side must be at least that", name,
               *side);
}

static void settle_type(Arena *arena, ImageInput *image, int64_t element_type) {
    DType dtype = image->dtype = dtype_from_onnx(arena, element_type);
    if (dtype == INGOT_FLOAT || dtype == INGOT_DOUBLE || dtype_is_half(dtype))
        return;
    if (dtype != INGOT_UINT8 && !(dtype_is_integer(dtype) && dtype_size(dtype) > 1))
        REFUSE(arena, image, "takes %s, which cannot hold the levels 0 to 255", dtype_name(dtype));
    if (image->mean.count || image->std.count)
        REFUSE(arena, image, "takes whole levels, as %s; leave out mean and std",
               dtype_name(dtype));
}

static const OnnxType *frame_type(Arena *arena, const ImageInput *image, OnnxDim batch) {
    OnnxType type = {TYPE_TENSOR, ONNX_UINT8, .has_shape = true};
    const char *rows = image->format.kind == PIXELS_YUV ? "rows" : "height";
    PUSH(arena, type.dims, batch);
    PUSH(arena, type.dims, {-1, arena_printf(arena, "%s.%s", image->input, rows)});
    PUSH(arena, type.dims, {-1, arena_printf(arena, "%s.width", image->input)});
    if (image->format.kind == PIXELS_PACKED)
        PUSH(arena, type.dims, {image->format.bytes, ""});
    return COPY(arena, OnnxType, &type, 1);
}

const char *letterbox_output(Arena *arena, const ImageInput *image, const char *part) {
    return arena_printf(arena, "%s.%s", image->input, part);
}

static bool has_tensor(const OnnxGraph *graph, const char *name) {
    bool found = false;
    EACH (input, graph->inputs)
        found |= strcmp(input->name, name) == 0;
    EACH (tensor, graph->initializers)
        found |= strcmp((*tensor)->name, name) == 0;
    EACH (node, graph->nodes)
        EACH (output, node->outputs)
            found |= strcmp(*output, name) == 0;
    return found;
}

static void declare_output(Arena *arena, OnnxGraph *graph, const ImageInput *image,
                           const char *part) {
    const char *name = letterbox_output(arena, image, part);
    if (has_tensor(graph, name))
        REFUSE(arena, image, "returns its %s as '%s', but the model has that name; rename it there",
               part, name);
    OnnxType pair = {TYPE_TENSOR, ONNX_FLOAT, .has_shape = true};
    PUSH(arena, pair.dims, {2, ""});
    PUSH(arena, graph->outputs, {name, COPY(arena, OnnxType, &pair, 1)});
}

void declare_image_input(Arena *arena, OnnxGraph *graph, ImageInput *image) {
    static const OnnxDim unknown[IMAGE_RANK] = {{-1, ""}, {-1, ""}, {-1, ""}, {-1, ""}};
    OnnxValueInfo *input = find_fed_input(arena, graph, "--image-input", image->input);
    const OnnxType *type = input->type;
    if (type->kind != TYPE_TENSOR || (type->has_shape && type->dims.count != IMAGE_RANK))
        REFUSE(arena, image, "is not a tensor of 4 axes, so it cannot be a batch of images");
    const OnnxDim *dims = type->has_shape ? type->dims.items : unknown;
    settle_layout(arena, image, dims);
    bool first = image->layout == CHANNELS_FIRST;
    settle_colours(arena, image, dims[first ? 1 : 3]);
    settle_side(arena, image, &image->height, dims[first ? 2 : 1], "height");
    settle_side(arena, image, &image->width, dims[first ? 3 : 2], "width");
    settle_type(arena, image, type->element_type);
    input->type = frame_type(arena, image, dims[0]);
    if (image->fit == FIT_LETTERBOX) {
        declare_output(arena, graph, image, "scale");
        declare_output(arena, graph, image, "offset");
    }
}
