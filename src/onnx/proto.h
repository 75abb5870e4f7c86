/* An ONNX file's messages, as far as the importer needs them. An absent string is "". */
#pragma once

#include "base/map.h"
#include "model/plan.h"

/* The deepest that graphs, types and function calls may nest. */
enum { MAX_NESTING = 64 };
/* In all graphs and functions, and again after functions are expanded. */
enum { MAX_NODES = 2000000 };
/* The memory that compiling may take for each byte of a model's files, beyond a fixed amount. */
enum { MEMORY_PER_SOURCE_BYTE = 256 };

typedef LIST(int64_t) Ints;
typedef LIST(float) Floats;
typedef LIST(Bytes) Texts;

typedef struct OnnxTensor {
    const char *name;
    int64_t element_type;
    Ints dims;
    Bytes message; /* the TensorProto, whose elements are decoded on first use */
    const void *decoded;
    bool external;
    LIST(Metadata) placement; /* of external data */
    /* A sparse tensor has these instead of a message. */
    struct OnnxTensor *values, *indices;
} OnnxTensor;

typedef enum {
    TYPE_UNKNOWN,
    TYPE_TENSOR,
    TYPE_SEQUENCE,
    TYPE_MAP,
    TYPE_OPTIONAL,
    TYPE_OTHER,
} TypeKind;

typedef struct {
    int64_t size; /* negative if open */
    const char *name;
} OnnxDim;

typedef struct OnnxType {
    TypeKind kind;
    int64_t element_type; /* of a tensor, or of a map's keys */
    bool has_shape;
    LIST(OnnxDim) dims;
    const struct OnnxType *inner; /* of a sequence, map or optional; never NULL for those */
} OnnxType;

typedef struct {
    const char *name;
    const OnnxType *type; /* never NULL */
} OnnxValueInfo;
typedef LIST(OnnxValueInfo) OnnxValueInfos;

/* ONNX's numbers. */
typedef enum {
    ATTR_FLOAT = 1,
    ATTR_INT = 2,
    ATTR_STRING = 3,
    ATTR_TENSOR = 4,
    ATTR_GRAPH = 5,
    ATTR_FLOATS = 6,
    ATTR_INTS = 7,
    ATTR_STRINGS = 8,
    ATTR_SPARSE_TENSOR = 11,
    ATTR_TYPE = 13,
} AttrKind;

typedef struct OnnxGraph OnnxGraph;

typedef struct {
    const char *name;
    const char *reference; /* to an attribute of the enclosing function, or NULL */
    int64_t kind;          /* an AttrKind, or one that no operator takes */
    int64_t integer;
    float number;
    Bytes text; /* followed by a NUL, as each of `texts` is */
    Ints ints;
    Floats floats;
    Texts texts;
    OnnxTensor *tensor;
    OnnxGraph *graph;
    const OnnxType *type;
} OnnxAttr;
typedef LIST(OnnxAttr) OnnxAttrs;

typedef struct OnnxNode {
    const char *name, *op_type, *domain, *overload; /* the default domain is "" */
    Strings inputs, outputs;                        /* "" for an absent one */
    OnnxAttrs attrs;
    Strings reads; /* its present inputs and what its subgraphs read from outside; see order.h */
} OnnxNode;

struct OnnxGraph {
    const char *name, *description;
    LIST(OnnxNode) nodes;
    LIST(OnnxTensor *) initializers;
    OnnxValueInfos inputs, outputs;
    Map last_reads; /* see order.h */
};

typedef struct {
    const char *domain;
    int64_t version;
} OnnxOpset;
typedef LIST(OnnxOpset) OnnxOpsets;

typedef struct {
    const char *name, *domain, *overload;
    OnnxGraph body;
    OnnxAttrs defaults;
    OnnxOpsets opsets;
} OnnxFunction;

typedef struct {
    int64_t ir_version;
    OnnxGraph *graph;
    OnnxOpsets opsets;
    LIST(OnnxFunction) functions;
    LIST(Metadata) metadata;    /* the model's own entries, and its header under keys "onnx.*" */
    LIST(OnnxTensor *) tensors; /* all of them, wherever they are */
    int64_t node_count;         /* in all graphs and functions */
} OnnxModel;

/* Before IR version 4, every initializer had to be listed as an input, and none could be fed. */
static inline bool initializers_are_inputs(const OnnxModel *model) {
    return model->ir_version >= 4;
}

/* The result borrows `file`. */
OnnxModel *onnx_read(Arena *arena, Bytes file);
OnnxTensor *onnx_read_tensor_header(Arena *arena, Bytes message);
