/* The case labels are the field numbers of onnx.proto. */
#include "onnx/proto.h"

#include "onnx/file_kinds.h"
#include "onnx/metadata.h"
#include "onnx/wire.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    Arena *arena;
    OnnxModel *model;
    int depth;
} Reader;

static const OnnxType unknown_type = {TYPE_UNKNOWN};

static void descend(Reader *r) {
    if (++r->depth > MAX_NESTING)
        arena_fail(r->arena, INGOT_ERROR_UNSUPPORTED,
                   "graphs or types are nested more than %d deep", MAX_NESTING);
}

static void append_ints(const Wire *w, Ints *ints) {
    for (Bytes run = wire_run(w, WIRE_VARINT); run.size;)
        PUSH(w->arena, *ints, (int64_t)wire_take_varint(w->arena, &run));
}

static void append_floats(const Wire *w, Floats *floats) {
    Bytes run = wire_run(w, WIRE_FIXED32);
    for (size_t at = 0; at < run.size; at += sizeof(float)) {
        float value;
        memcpy(&value, run.data + at, sizeof value);
        PUSH(w->arena, *floats, value);
    }
}

static Bytes terminated_bytes(const Wire *w) {
    Bytes bytes = wire_bytes(w);
    return (Bytes){memcpy(NEW(w->arena, char, bytes.size + 1), bytes.data, bytes.size), bytes.size};
}

static const char *domain_text(const Wire *w) {
    const char *domain = wire_text(w);
    return strcmp(domain, "ai.onnx") == 0 ? "" : domain;
}

/* A StringStringEntryProto. */
static Metadata read_entry(Arena *arena, Bytes message) {
    Metadata entry = {"", ""};
    for (Wire w = wire_open(arena, message); wire_next(&w);) {
        switch (w.number) {
        case 1: entry.key = wire_text(&w); break;
        case 2: entry.value = wire_text(&w); break;
        }
    }
    return entry;
}

OnnxTensor *onnx_read_tensor_header(Arena *arena, Bytes message) {
    OnnxTensor *tensor = NEW(arena, OnnxTensor, 1);
    *tensor = (OnnxTensor){.name = "", .message = message};
    for (Wire w = wire_open(arena, message); wire_next(&w);) {
        switch (w.number) {
        case 1: append_ints(&w, &tensor->dims); break;
        case 2: tensor->element_type = wire_int(&w); break;
        case 8: tensor->name = wire_text(&w); break;
        case 13: PUSH(arena, tensor->placement, read_entry(arena, wire_bytes(&w))); break;
        case 14: tensor->external = wire_int(&w) == 1; break;
        }
    }
    return tensor;
}

static OnnxTensor *read_tensor(Reader *r, Bytes message) {
    OnnxTensor *tensor = onnx_read_tensor_header(r->arena, message);
    PUSH(r->arena, r->model->tensors, tensor);
    return tensor;
}

static OnnxTensor *read_sparse_tensor(Reader *r, Bytes message) {
    OnnxTensor *tensor = NEW(r->arena, OnnxTensor, 1);
    for (Wire w = wire_open(r->arena, message); wire_next(&w);) {
        switch (w.number) {
        case 1: tensor->values = read_tensor(r, wire_bytes(&w)); break;
        case 2: tensor->indices = read_tensor(r, wire_bytes(&w)); break;
        case 3: append_ints(&w, &tensor->dims); break;
        }
    }
    if (!tensor->values || !tensor->indices)
        arena_fail(r->arena, INGOT_ERROR_INVALID_MODEL,
                   "a sparse tensor lacks its values or its indices");
    tensor->name = tensor->values->name;
    tensor->element_type = tensor->values->element_type;
    return tensor;
}

static OnnxDim read_dim(Reader *r, Bytes message) {
    OnnxDim dim = {-1, ""};
    for (Wire w = wire_open(r->arena, message); wire_next(&w);) {
        switch (w.number) {
        case 1: dim.size = wire_int(&w); break;
        case 2: dim.name = wire_text(&w); break;
        }
    }
    return dim;
}

static void read_tensor_type(Reader *r, Bytes message, OnnxType *type) {
    type->kind = TYPE_TENSOR;
    for (Wire w = wire_open(r->arena, message); wire_next(&w);) {
        if (w.number == 1)
            type->element_type = wire_int(&w);
        if (w.number != 2)
            continue;
        type->has_shape = true;
        for (Wire shape = wire_open(r->arena, wire_bytes(&w)); wire_next(&shape);)
            if (shape.number == 1)
                PUSH(r->arena, type->dims, read_dim(r, wire_bytes(&shape)));
    }
}

static const OnnxType *read_type(Reader *r, Bytes message);

static void read_container_type(Reader *r, Bytes message, TypeKind kind, OnnxType *type) {
    type->kind = kind;
    type->inner = &unknown_type;
    for (Wire w = wire_open(r->arena, message); wire_next(&w);) {
        if (w.number == (kind == TYPE_MAP ? 2 : 1))
            type->inner = read_type(r, wire_bytes(&w));
        else if (w.number == 1)
            type->element_type = wire_int(&w);
    }
}

static const OnnxType *read_type(Reader *r, Bytes message) {
    descend(r);
    OnnxType *type = NEW(r->arena, OnnxType, 1);
    for (Wire w = wire_open(r->arena, message); wire_next(&w);) {
        switch (w.number) {
        case 1: read_tensor_type(r, wire_bytes(&w), type); break;
        case 4: read_container_type(r, wire_bytes(&w), TYPE_SEQUENCE, type); break;
        case 5: read_container_type(r, wire_bytes(&w), TYPE_MAP, type); break;
        case 9: read_container_type(r, wire_bytes(&w), TYPE_OPTIONAL, type); break;
        case 7:
        case 8: type->kind = TYPE_OTHER; break;
        }
    }
    r->depth--;
    return type;
}

static OnnxValueInfo read_value_info(Reader *r, Bytes message) {
    OnnxValueInfo info = {"", &unknown_type};
    for (Wire w = wire_open(r->arena, message); wire_next(&w);) {
        switch (w.number) {
        case 1: info.name = wire_text(&w); break;
        case 2: info.type = read_type(r, wire_bytes(&w)); break;
        }
    }
    return info;
}

static OnnxGraph *read_graph(Reader *r, Bytes message);

static OnnxAttr read_attr(Reader *r, Bytes message) {
    OnnxAttr attr = {.name = "", .text = {(const uint8_t *)"", 0}};
    int64_t implied_kind = 0;
    for (Wire w = wire_open(r->arena, message); wire_next(&w);) {
        switch (w.number) {
        case 1: attr.name = wire_text(&w); break;
        case 2: attr.number = wire_float(&w); break;
        case 3: attr.integer = wire_int(&w); break;
        case 4: attr.text = terminated_bytes(&w); break;
        case 5: attr.tensor = read_tensor(r, wire_bytes(&w)); break;
        case 6: attr.graph = read_graph(r, wire_bytes(&w)); break;
        case 7: append_floats(&w, &attr.floats); break;
        case 8: append_ints(&w, &attr.ints); break;
        case 9: PUSH(r->arena, attr.texts, terminated_bytes(&w)); break;
        case 14: attr.type = read_type(r, wire_bytes(&w)); break;
        case 20: attr.kind = wire_int(&w); break;
        case 21: attr.reference = w.payload.size ? wire_text(&w) : NULL; break;
        case 22: attr.tensor = read_sparse_tensor(r, wire_bytes(&w)); break;
        }
        if (w.number >= 2 && w.number <= 9)
            implied_kind = w.number - 1;
    }
    if (!attr.kind) /* the earliest files do not state it */
        attr.kind = implied_kind;
    if (attr.kind == ATTR_SPARSE_TENSOR)
        attr.kind = ATTR_TENSOR;
    bool hollow = (attr.kind == ATTR_TENSOR && !attr.tensor) ||
                  (attr.kind == ATTR_GRAPH && !attr.graph) ||
                  (attr.kind == ATTR_TYPE && !attr.type);
    if (hollow && !attr.reference)
        arena_fail(r->arena, INGOT_ERROR_INVALID_MODEL, "attribute '%s' has no value", attr.name);
    return attr;
}

static OnnxNode read_node(Reader *r, Bytes message) {
    OnnxNode node = {.name = "", .op_type = "", .domain = "", .overload = ""};
    for (Wire w = wire_open(r->arena, message); wire_next(&w);) {
        switch (w.number) {
        case 1: PUSH(r->arena, node.inputs, wire_text(&w)); break;
        case 2: PUSH(r->arena, node.outputs, wire_text(&w)); break;
        case 3: node.name = wire_text(&w); break;
        case 4: node.op_type = wire_text(&w); break;
        case 5: PUSH(r->arena, node.attrs, read_attr(r, wire_bytes(&w))); break;
        case 7: node.domain = domain_text(&w); break;
        case 8: node.overload = wire_text(&w); break;
        }
    }
    if (!*node.op_type)
        arena_fail(r->arena, INGOT_ERROR_INVALID_MODEL, "node '%s' names no operator", node.name);
    if (++r->model->node_count > MAX_NODES)
        arena_fail(r->arena, INGOT_ERROR_UNSUPPORTED,
                   "it has more than %d nodes, which is the limit", MAX_NODES);
    return node;
}

static OnnxGraph *read_graph(Reader *r, Bytes message) {
    descend(r);
    OnnxGraph *graph = NEW(r->arena, OnnxGraph, 1);
    graph->name = graph->description = "";
    for (Wire w = wire_open(r->arena, message); wire_next(&w);) {
        switch (w.number) {
        case 1: PUSH(r->arena, graph->nodes, read_node(r, wire_bytes(&w))); break;
        case 2: graph->name = wire_text(&w); break;
        case 5: PUSH(r->arena, graph->initializers, read_tensor(r, wire_bytes(&w))); break;
        case 10: graph->description = wire_text(&w); break;
        case 11: PUSH(r->arena, graph->inputs, read_value_info(r, wire_bytes(&w))); break;
        case 12: PUSH(r->arena, graph->outputs, read_value_info(r, wire_bytes(&w))); break;
        case 15: PUSH(r->arena, graph->initializers, read_sparse_tensor(r, wire_bytes(&w))); break;
        }
    }
    r->depth--;
    return graph;
}

static OnnxOpset read_opset(Reader *r, Bytes message) {
    OnnxOpset opset = {"", 0};
    for (Wire w = wire_open(r->arena, message); wire_next(&w);) {
        switch (w.number) {
        case 1: opset.domain = domain_text(&w); break;
        case 2: opset.version = wire_int(&w); break;
        }
    }
    return opset;
}

static OnnxFunction read_function(Reader *r, Bytes message) {
    OnnxFunction function = {.name = "", .domain = "", .overload = ""};
    OnnxGraph *body = &function.body;
    for (Wire w = wire_open(r->arena, message); wire_next(&w);) {
        switch (w.number) {
        case 1: function.name = wire_text(&w); break;
        case 4: PUSH(r->arena, body->inputs, (OnnxValueInfo){wire_text(&w), &unknown_type}); break;
        case 5: PUSH(r->arena, body->outputs, (OnnxValueInfo){wire_text(&w), &unknown_type}); break;
        case 7: PUSH(r->arena, body->nodes, read_node(r, wire_bytes(&w))); break;
        case 9: PUSH(r->arena, function.opsets, read_opset(r, wire_bytes(&w))); break;
        case 10: function.domain = domain_text(&w); break;
        case 11: PUSH(r->arena, function.defaults, read_attr(r, wire_bytes(&w))); break;
        case 13: function.overload = wire_text(&w); break;
        }
    }
    body->name = function.name;
    return function;
}

static void add_metadata(Reader *r, const char *key, const char *value) {
    if (*value)
        PUSH(r->arena, r->model->metadata, (Metadata){key, value});
}

static void add_authors_metadata(Reader *r, Metadata entry) {
    PUSH(r->arena, r->model->metadata, {metadata_stored_key(r->arena, entry.key), entry.value});
}

typedef struct {
    Reader reader;
    Bytes file;
} Reading;

static void read_model(void *state) {
    Reading *reading = state;
    Reader *r = &reading->reader;
    Arena *arena = r->arena;
    OnnxModel *model = r->model;
    /* Writers put fields in order: the IR version, or without it the producer or the graph. */
    if (!memchr("\x08\x12\x3a", reading->file.data[0], 3))
        arena_fail(arena, INGOT_ERROR_INVALID_MODEL, "this is not an ONNX model");
    for (Wire w = wire_open(arena, reading->file); wire_next(&w);) {
        switch (w.number) {
        case 1: model->ir_version = wire_int(&w); break;
        case 2: add_metadata(r, "onnx.producer_name", wire_text(&w)); break;
        case 3: add_metadata(r, "onnx.producer_version", wire_text(&w)); break;
        case 4: add_metadata(r, "onnx.domain", wire_text(&w)); break;
        case 5:
            add_metadata(r, "onnx.version", arena_printf(arena, "%" PRId64, wire_int(&w)));
            break;
        case 6: add_metadata(r, "onnx.description", wire_text(&w)); break;
        case 7: model->graph = read_graph(r, wire_bytes(&w)); break;
        case 8: PUSH(arena, model->opsets, read_opset(r, wire_bytes(&w))); break;
        case 14: add_authors_metadata(r, read_entry(arena, wire_bytes(&w))); break;
        case 25: PUSH(arena, model->functions, read_function(r, wire_bytes(&w))); break;
        }
    }
    if (!model->graph || model->opsets.count == 0)
        arena_fail(arena, INGOT_ERROR_INVALID_MODEL,
                   "the file is truncated, or is not an ONNX model: it has no %s",
                   model->graph ? "opset" : "graph");
    add_metadata(r, "onnx.graph_name", model->graph->name);
    add_metadata(r, "onnx.graph_description", model->graph->description);
}

OnnxModel *onnx_read(Arena *arena, Bytes file) {
    if (file.size == 0)
        arena_fail(arena, INGOT_ERROR_INVALID_MODEL, "the file is empty, not an ONNX model");
    Reading reading = {{arena, NEW(arena, OnnxModel, 1)}, file};
    Status status = arena_try(arena, read_model, &reading);
    const FileKind *kind = status ? recognise_file(file) : NULL;
    if (kind) {
        ingot_error_free(status);
        arena_fail(arena, INGOT_ERROR_INVALID_MODEL, "this is %s, not an ONNX model%s%s",
                   kind->name, kind->to_model ? "; " : "", kind->to_model ? kind->to_model : "");
    }
    arena_check(arena, status);
    return reading.reader.model;
}
