#include "tensor/convert.h"
#include "cli/cli.h"
#include "compiler/folder.h"
#include "compiler/tensor_file.h"
#include "compiler/typed.h"
#include "tensor/npy.h"

static const Extents *shape_flag(Invocation *call) {
    const char *text = flag_text(call, "shape");
    if (!text)
        return NULL;
    FixedShape shape;
    if (!parse_shape(call->arena, text, &shape) || shape.rank > INGOT_MAX_RANK)
        usage_error(call, "--shape takes sizes such as 1x3x224x224, not '%s'", text);
    Extents *extents = NEW(call->arena, Extents, 1);
    for (; extents->rank < shape.rank; extents->rank++)
        extents->dims[extents->rank] = shape.sizes[extents->rank];
    return extents;
}

static void convert(Invocation *call) {
    const char *output = flag_text(call, "output");
    if (!output)
        usage_error(call, "name the file to write with -o FILE");
    Conversion conversion = {
        .from_format = flag_text(call, "from"),
        .to_format = flag_text(call, "to"),
        .from_dtype = flag_text(call, "from-dtype"),
        .to_dtype = flag_text(call, "dtype"),
        .shape = shape_flag(call),
        .c0 = flag_integer(call, "c0", 0, 1, FORMAT_MAX_C0),
        .unpack = flag_text(call, "unpack"),
        .pack = flag_text(call, "pack"),
    };
    const char *path = call->operands.items[0];
    Bytes file = map_in(call->arena, path);
    if (!conversion.from_dtype && is_npy(file) && npy_is_raw(call->arena, file, path))
        usage_error(call,
                    "'%s' does not record its type, which NumPy lacks; name it with --from-dtype",
                    path);
    ingot_tensor input = read_tensor_file(call->arena, path);
    ingot_tensor result = convert_tensor(call->arena, input, &conversion);
    npy_write(call->arena, &result, output);
}

const Command convert_command = {
    "convert",
    "IN.npy -o OUT.npy",
    1,
    1,
    .summary = "Change a tensor's format or element type",
    .examples = "ingot convert x.npy -o y.npy --from NCHW --to NC1HWC0 --dtype float16\n"
                "ingot convert y.npy -o x.npy --from NC1HWC0 --to NCHW --shape 1x3x224x224\n"
                "ingot convert codes.npy -o x.npy --from-dtype hifloat8 --dtype float32\n",
    .flags = (const Flag[]){{"output", "FILE", "the file to write", 'o'},
                            {"from", "FORMAT", "the input's format; ND by default"},
                            {"to", "FORMAT", "the result's format; FRACTAL_Z:32 has 32 groups"},
                            {"shape", "1x3x224x224",
                             "the shape in the plain format, for a blocked or packed input"},
                            {"c0", "N",
                             "the block size; by default it follows from the type or the input"},
                            {"dtype", "TYPE", "cast to this type"},
                            {"from-dtype", "TYPE", "the type whose codes the input holds"},
                            {"unpack", NULL, "the input is bytes of densely packed elements"},
                            {"pack", NULL, "write bytes of densely packed elements"},
                            {0}},
    .run = convert,
};
