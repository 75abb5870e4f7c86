#include "onnx/file_kinds.h"

#include <string.h>

#define SAVE_ARRAY "and write the array with numpy.save"
#define TF2ONNX "convert it with `python -m tf2onnx.convert "
#define OPTIMUM "export the model's folder with `optimum-cli export onnx --model FOLDER OUTPUT`"
#define UNPACK(command) "unpack it with `" command "`", "unpack it with `" command "`"

static const FileKind pointer = {"a Git LFS pointer", "fetch the model with `git lfs pull`",
                                 "fetch the file with `git lfs pull`"};
static const FileKind markup = {"a web page or XML", "download the raw file",
                                "download the raw file"};
static const FileKind openvino = {
    "an OpenVINO model",
    "use the ONNX file that it was made from, or export one from its framework"};
static const FileKind ort = {"in ONNX Runtime's .ort format",
                             "use the .onnx file that it was converted from"};
static const FileKind tflite = {"a TensorFlow Lite model",
                                TF2ONNX "--tflite FILE --output model.onnx`"};
static const FileKind saved_model = {"a TensorFlow SavedModel",
                                     TF2ONNX "--saved-model FOLDER --output model.onnx`"};
static const FileKind frozen_graph = {
    "a TensorFlow graph",
    TF2ONNX "--graphdef FILE --inputs NAMES --outputs NAMES --output model.onnx`"};
static const FileKind hdf5 = {
    "an HDF5 file, such as a Keras model",
    "load it with Keras and call `model.export(\"model.onnx\", format=\"onnx\")`",
    "read it with h5py " SAVE_ARRAY};
static const FileKind zip = {
    "a zip archive, such as a PyTorch checkpoint, a .keras model or a .npz file",
    "load the model in its framework and call `torch.onnx.export` or Keras's `model.export`, or "
    "unzip it if it holds a .onnx file",
    "unzip it and name its .npy files"};
static const FileKind pickle = {
    "a Python pickle, such as a PyTorch checkpoint or a scikit-learn model",
    "load it in Python and call `torch.onnx.export` or `skl2onnx.to_onnx`",
    "load it in Python " SAVE_ARRAY};
static const FileKind safetensors = {"a safetensors file, which holds only weights", OPTIMUM,
                                     "read it with safetensors " SAVE_ARRAY};
static const FileKind gguf = {"a GGUF file", "get the model that it was made from, and " OPTIMUM};
static const FileKind gzip = {"compressed with gzip", UNPACK("gunzip")};
static const FileKind xz = {"compressed with xz", UNPACK("unxz")};
static const FileKind bzip2 = {"compressed with bzip2", UNPACK("bunzip2")};
static const FileKind zstd = {"compressed with Zstandard", UNPACK("unzstd")};
static const FileKind tar = {"a tar archive", UNPACK("tar xf")};
static const FileKind npy = {"a NumPy array"};
#define DECODE_IMAGE "decode it, as with Pillow, give it the model's shape and scale, " SAVE_ARRAY
static const FileKind png = {"a PNG image", NULL, DECODE_IMAGE};
static const FileKind jpeg = {"a JPEG image", NULL, DECODE_IMAGE};
static const FileKind webp = {"a WebP image", NULL, DECODE_IMAGE};
static const FileKind wav = {"a WAV sound", NULL,
                             "read its samples, as with soundfile, " SAVE_ARRAY};
static const FileKind json = {"JSON text",
                              "if it is the configuration of a Hugging Face model, " OPTIMUM,
                              "load it in Python " SAVE_ARRAY};
static const FileKind text = {"text, such as CSV", NULL, "read it with numpy.loadtxt " SAVE_ARRAY};

#define AT(offset, bytes) offset, sizeof(bytes) - 1, bytes

/* The first that matches counts. */
static const struct {
    size_t offset, length;
    const char *bytes;
    const FileKind *kind;
} signatures[] = {
    {AT(0, "version https://git-lfs"), &pointer},
    {AT(4, "ORTM"), &ort},
    {AT(4, "TFL3"), &tflite},
    {AT(0, "\x89HDF\r\n\x1a\n"), &hdf5},
    {AT(0, "PK\3\4"), &zip},
    {AT(4, "\0\0\0\0{\""), &safetensors}, /* after the header's length, in 64 bits */
    {AT(0, "GGUF"), &gguf},
    {AT(0, "\x1f\x8b"), &gzip},
    {AT(0, "\xfd"
           "7zXZ"),
     &xz},
    {AT(0, "BZh"), &bzip2},
    {AT(0, "\x28\xb5\x2f\xfd"), &zstd},
    {AT(257, "ustar"), &tar},
    {AT(0, "\x93NUMPY"), &npy},
    {AT(0, "\x89PNG"), &png},
    {AT(0, "\xff\xd8\xff"), &jpeg},
    {AT(8, "WEBP"), &webp},
    {AT(8, "WAVE"), &wav},
    {AT(0, "\x80\2"), &pickle}, /* by protocol */
    {AT(0, "\x80\3"), &pickle},
    {AT(0, "\x80\4"), &pickle},
    {AT(0, "\x80\5"), &pickle},
    {AT(0, "\xff\xfe"), &text}, /* UTF-16 */
    {AT(0, "\xfe\xff"), &text},
};

enum { SAMPLE_BYTES = 512 };

static bool contains(Bytes sample, const char *word) {
    return memmem(sample.data, sample.size, word, strlen(word));
}

static const FileKind *recognise_text(Bytes sample) {
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    uint8_t first = 0;
    for (size_t i = 0; i < sample.size; i++) {
        uint8_t c = sample.data[i];
        bool blank = c == ' ' || (c >= '\t' && c <= '\r');
        if (c < ' ' && !blank)
            return NULL;
        if (!first && !blank && !strchr(byte_order_mark, c))
            first = c;
    }
    if (first == '<')
        return contains(sample, "<net ") ? &openvino : &markup;
    return first == '{' || first == '[' ? &json : first ? &text : NULL;
}

const FileKind *recognise_file(Bytes file) {
    for (size_t i = 0; i < COUNT(signatures); i++)
        if (file.size >= signatures[i].offset + signatures[i].length &&
            memcmp(file.data + signatures[i].offset, signatures[i].bytes, signatures[i].length) ==
                0)
            return signatures[i].kind;
    if (file.size == 0)
        return NULL;
    Bytes sample = {file.data, file.size < SAMPLE_BYTES ? file.size : SAMPLE_BYTES};
    /* TensorFlow's have no signature. One starts with its version, and the other with a node. */
    if (sample.size > 3 && memcmp(sample.data, "\x08\1\x12", 3) == 0 &&
        contains(sample, "\x12\4type"))
        return &saved_model;
    if (contains(sample, "\n\5dtype\x12") && sample.data[0] == '\n')
        return &frozen_graph;
    return recognise_text(sample);
}
