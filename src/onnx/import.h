/* Reads an ONNX model and lowers it to primitives. */
#pragma once

#include "ir/probe.h"

typedef struct {
    const char *input;
    int rank;
    const int64_t *sizes; /* -1 leaves a size as the model has it */
} FixedShape;

typedef struct {
    const char *name;
    int64_t size;
} FixedDim;

typedef struct {
    const char *input;
    ingot_tensor value;
} FixedValue;

typedef struct {
    const char *input;
    const char *given, *model; /* orders of axes, such as "NHWC" */
} InputLayout;

/* An input, and the output that is its next value. Either both names hold one `*` or neither. */
typedef struct {
    const char *input, *output;
} StatePair;

/* A file of external data. */
typedef struct {
    const char *location; /* as the model names it */
    const char *path;     /* where that really is */
    Bytes bytes;
} ExternalFile;
typedef LIST(ExternalFile) ExternalData;

/* What has to be fixed about an input, because it decides the model's structure. */
typedef enum {
    NEED_RANK,  /* a FixedShape, whose sizes may all be -1; for a sequence, that of its elements */
    NEED_SHAPE, /* a FixedShape with every size */
    NEED_VALUE, /* a FixedValue */
} NeedKind;

typedef struct {
    const char *input;
    NeedKind kind;
} Need;
typedef LIST(Need) Needs;

typedef struct {
    LIST(FixedShape) shapes;
    LIST(FixedDim) dims;
    LIST(FixedValue) values;
    Strings fed_defaults; /* inputs whose defaults are set aside, which makes them ordinary */
    LIST(InputLayout) layouts;
    LIST(struct ImageInput) images; /* see onnx/image/image.h */
    LIST(StatePair) states;
    int64_t state_capacity;   /* 0 for the default */
    bool separate_dims;       /* open sizes of the inputs may differ even if they have one name */
    Strings outputs;          /* any tensors of the main graph; empty for the model's own outputs */
    const char *padding_mask; /* the input that --skip-padding names, or NULL */
    /* Tensors of the main graph to probe. Those that it lacks, and sequences, get no port. */
    Strings probes;
    Summary *probe_summary;
    Strings data_roots;    /* further folders into which links to external data may lead */
    ExternalData external; /* what onnx_external_files lists, with the bytes */
    struct Registry *custom_operators; /* or NULL */
    /* If set, and the import fails only for want of fixed inputs, it lists them here, in the arena.
     * With those fixed, another import may ask for more. */
    Needs *out_needs;
} ImportOptions;

/* `onnx` must outlive the arena, since weights are used in place. No file is read; `path`, which is
 * NULL for a model given as bytes, is for messages. Raises all of a model's problems at once. */
Module *onnx_import(Arena *arena, Bytes onnx, const char *path, const ImportOptions *options);

/* An input or output as the model declares it. */
typedef struct {
    const char *name;
    const char *onnx_type;        /* such as "tensor(float)" or "seq(tensor(int64))" */
    int rank;                     /* of its tensors; -1 if the model does not say */
    const int64_t *sizes;         /* -1 where open */
    const char *const *dim_names; /* "" where there is none */
    bool has_default;             /* an input that is also an initializer */
} DeclaredPort;
typedef LIST(DeclaredPort) DeclaredPorts;

typedef struct {
    DeclaredPorts inputs, outputs;
    LIST(Metadata) metadata;
} Signature;

/* False for what exporters write for any open size, without meaning that two of them are equal. */
bool onnx_names_a_size(const char *name);

/* Lowers nothing, so it also describes a model that has needs. Its inputs are declared as the
 * layouts and images of `options` have them fed. */
Signature onnx_signature(Arena *arena, Bytes onnx, const char *path, const ImportOptions *options);

/* The external data that the model names and may read, by first use, and without its bytes. */
ExternalData onnx_external_files(Arena *arena, Bytes onnx, const char *path, Strings data_roots);

/* A serialised TensorProto, as a port takes it. */
ingot_tensor onnx_read_tensor(Arena *arena, Bytes message);
