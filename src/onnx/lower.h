/* The operator table, and what a lowering sees. An operator is one entry in a family's table in
 * onnx/ops/; validation and docs/operators.md come from that entry.
 *
 * A lowering raises its problems with ir_invalid, ir_unsupported or ir_require. The importer adds
 * the node's name and its inputs' types and shapes, so a message gives only cause and remedy. */
#pragma once

#include "ir/builder.h"
#include "onnx/proto.h"

typedef struct OpDef OpDef;

/* One node being lowered. */
typedef struct {
    Builder *b;
    Arena *arena;
    const OpDef *def;
    int opset;                     /* the model's version of the operator's domain */
    int input_count, output_count; /* as the node lists them, absent ones included */
    /* Both can be indexed up to the entry's maximum. An absent input is NULL.
     * Half types arrive as float32; see onnx/halves.h. */
    Value **inputs, **outputs;
    /* The type that the model gives each float32 output. It starts as the first float input's. */
    DType *output_types;

    /* The importer's own; see onnx/importer.h. */
    struct Scope *scope;
    const struct OnnxNode *node;
    const struct Item **input_items, **output_items;
} Lowering;

/* Sets of element types. */
enum {
    FLOATS = 1 << KIND_FLOAT,
    SIGNED = 1 << KIND_SIGNED,
    UNSIGNED = 1 << KIND_UNSIGNED,
    BOOLS = 1 << KIND_BOOL,
    STRINGS = 1 << KIND_STRING,
    COMPLEXES = 1 << KIND_COMPLEX,
    INTEGERS = SIGNED | UNSIGNED,
    NUMBERS = FLOATS | INTEGERS,
    ANY_TYPE = NUMBERS | BOOLS | STRINGS | COMPLEXES,
};

enum { VARIADIC = INT32_MAX };

typedef struct {
    int min, max;
} Arity;

/* An operator may have several entries; the one with the highest `since` that the model's opset
 * reaches is used. Small differences between opsets are better tested in the lowering. */
struct OpDef {
    const char *name;
    int since;
    Arity inputs;   /* the first `min` must be present; all must if min > 0 and max is VARIADIC */
    unsigned types; /* of the first input; 0 checks nothing */
    /* Returns output 0 and sets any others in l->outputs. NULL: apply `scalar` to the inputs. */
    Value *(*lower)(Lowering *l);
    ScalarOp scalar;
    int variant;        /* tells apart the entries that share a lowering */
    int outputs;        /* the most that a node may have; 0 means 1 */
    bool containers;    /* inputs may be sequences, optionals or maps, which `inputs` has as NULL */
    const char *domain; /* NULL for the default one */
    const char *note;   /* a limit that users should know, for docs/operators.md */
};

#define ML_DOMAIN "ai.onnx.ml"
#define MICROSOFT_DOMAIN "com.microsoft"
#define WITHDRAWN_NOTE "withdrawn from the standard in opset 10"

/* The families, each an array that ends with {0}. The list is in onnx/operators.c. */
extern const OpDef arithmetic_ops[], activation_ops[], cast_ops[], reduction_ops[], shape_ops[],
    slicing_ops[], indexing_ops[], generator_ops[], packing_ops[], control_ops[], container_ops[];
extern const OpDef convolution_ops[], pooling_ops[], normalization_ops[], matrix_ops[],
    expert_ops[], einsum_ops[], recurrent_ops[], attention_ops[], loss_ops[], random_ops[],
    quantization_ops[], block_format_ops[], selection_ops[], scatter_ops[], resize_ops[],
    sampling_ops[], signal_ops[], text_ops[], ml_feature_ops[], ml_linear_ops[], ml_tree_ops[],
    withdrawn_ops[];
extern const OpDef microsoft_fused_ops[], microsoft_quantized_ops[], microsoft_attention_ops[],
    microsoft_gated_ops[], microsoft_converted_ops[];

/* Whether the node names this output. A lowering must set those that it does. */
bool output_wanted(const Lowering *l, int output);

/* An input's type in the model, and its value in that type, which may be a half type. */
DType input_type(const Lowering *l, int input);
Value *rounded_input(const Lowering *l, int input);

/* Attributes. One of the wrong type raises an error, and an absent list is empty. */

bool has_attr(const Lowering *l, const char *name);
void require_attr(const Lowering *l, const char *name);
int64_t attr_int(const Lowering *l, const char *name, int64_t fallback);
float attr_float(const Lowering *l, const char *name, float fallback);
const char *attr_string(const Lowering *l, const char *name, const char *fallback);
Ints attr_ints(const Lowering *l, const char *name);
Floats attr_floats(const Lowering *l, const char *name);
Texts attr_texts(const Lowering *l, const char *name);   /* each is followed by a NUL */
Value *attr_tensor(const Lowering *l, const char *name); /* a constant, or NULL if absent */
/* An int attribute that holds one of ONNX's element types. */
DType attr_dtype(const Lowering *l, const char *name, DType fallback);
/* The position of a string attribute among the choices, of which the first is the default. */
int attr_choice(const Lowering *l, const char *name, const char *const *choices);
#define CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Axes. Negative ones count from the end, and one outside [-rank, rank) raises an error. */

int normal_axis(const Lowering *l, int64_t axis, int rank);
int attr_axis(const Lowering *l, const char *name, int64_t fallback, int rank);
/* A bit for each axis. Raises an error if one is repeated. */
uint32_t axis_mask(const Lowering *l, Ints axes, int rank);

/* Checks. `what` names the tensor in the message, such as "the weights". */

void require_rank(const Lowering *l, const Value *x, int min, int max, const char *what);
void require_type(const Lowering *l, const Value *x, unsigned types, const char *what);
/* Of the inputs from `first` on. The builder cannot tell a half type from float32 among them. */
void require_one_type(const Lowering *l, int first);

/* Sizes, pads, starts and ends: the elements of an integer tensor, read while running if need be.
 * Only their number must be known now. */
Dims input_sizes(const Lowering *l, int input);
/* The same for steps, margins and counts. Cost rules take those that come from data to be `likely`.
 */
Dims input_small_sizes(const Lowering *l, int input, int64_t likely);
Dim input_size(const Lowering *l, int input); /* of a tensor with one element */

/* Whatever decides structure must be known now. If it is not, these raise an error that names the
 * model's inputs to fix, by which a session knows what to compile again for. The first three are
 * for axes: where those follow from data or a loop's counter, the node is lowered for each. */

Ints constant_ints(const Lowering *l, int input);
/* The input, or else the attribute "axes", where their order does not matter. If they are computed,
 * the node forks on whether each of the `rank` axes is among them, however many they are. */
Ints unordered_axes(const Lowering *l, int input, int rank);
int64_t constant_int(const Lowering *l, int input);
/* The dense elements of any value. */
const void *constant_data(const Lowering *l, Value *x, const char *what);
int64_t static_size(const Lowering *l, Dim size, const char *what);

/* Small helpers. */

/* The value as a scalar. It must have one element. */
Value *as_scalar(const Lowering *l, Value *x, const char *what);
/* A copy of `shape` with another size on one axis. */
Shape shape_with(Arena *arena, Shape shape, int axis, Dim size);

/* int64, of this rank, counting 0 to length - 1 along `axis`; every other size is 1. */
Value *iota_along(Builder *b, Dim length, int axis, int rank);
/* Elements [start, start + length) of one axis. */
Value *slice_range(Builder *b, Value *x, int axis, Dim start, Dim length);
/* Zero, false or the empty string. */
Value *zero_scalar(Builder *b, DType dtype);
/* Cuts an axis into parts, whose sizes are required to add up to its length. */
Values split_by_sizes(Builder *b, Value *x, int axis, Dims sizes);
/* ONNX's GatherElements. The indices are checked, and may be negative. */
Value *gather_elements(Builder *b, Value *data, Value *indices, int axis);

/* Maps. One map has keys [n] and values [n]. A sequence of maps, as ZipMap makes, has keys [n]
 * and values [maps, n]. */
typedef struct {
    Value *keys, *values;
} MapParts;
MapParts input_map(const Lowering *l, int input);
/* The lowering then returns NULL. */
void set_output_map(Lowering *l, int output, MapParts map);

/* Cast, where x or the result is a string. */
Value *cast_text(Lowering *l, Value *x, DType to);
