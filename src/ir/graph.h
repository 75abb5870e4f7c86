/* The IR: a graph of primitives over tensors of known rank and symbolic shape.
 *
 * Nodes are immutable and listed in execution order. A pass builds a new graph from an old one,
 * so a pass that fails changes nothing. */
#pragma once

#include "base/text.h"
#include "ir/dim.h"
#include "kernels/builtin/builtin.h"
#include "kernels/builtin/scalar_ops.h"

enum { MAX_RANK = INGOT_MAX_RANK, MAX_WINDOW_RANK = 4 };

typedef struct {
    int rank;
    const Dim *dims;
} Shape;

typedef struct Node Node;
typedef struct Graph Graph;

typedef struct {
    Node *node;
    int id; /* below Module.value_count */
    DType dtype;
    Shape shape;
    /* Whether ir_evaluate can compute it. Small constants are folded at once. Large ones stay as
     * recipes until the file is written, so that a model is never in memory twice. */
    bool constant;
} Value;

typedef LIST(Value *) Values;

typedef enum {
    P_INPUT,    /* an input of its graph */
    P_CONSTANT, /* `data`, dense */
    P_SIZES,    /* an integer or bool tensor whose elements are `sizes` */
    P_IOTA,     /* int64 [n], holding 0 to n - 1 */

    /* Elementwise. All operands have the result's shape: broadcasting is a view. */
    P_SCALAR,     /* `op`, on arithmetic types */
    P_SELECT,     /* condition, a, b */
    P_CAST,       /* `cast_flags` of kernels/builtin/core.h */
    P_EXPRESSION, /* a custom operator's, on float32; `call` */
    P_WRAP_INDEX, /* see K_WRAP_INDEX; `limit` */

    /* Views. */
    P_RESHAPE,
    P_TRANSPOSE, /* axis i of the result is axis order[i] of the input */
    /* Keeps the rank. Where the input's size is not the same Dim as the result's, it is 1, or else
     * symbolic and, while running, either 1 or equal. */
    P_BROADCAST,
    P_SLICE, /* element i of each axis is the input's starts + i * steps, always within it */

    P_CONCAT, /* along `axis` */
    P_GATHER, /* data, int64 indices; as ONNX's Gather along `axis`, with checked indices */
    P_REDUCE, /* by ADD, MUL, MIN or MAX; the reduced axes stay, with length 1 */

    /* Heavy. Images have their channels last. */
    P_MATMUL,    /* [batch..., M, K], [batch..., K, N] -> [batch..., M, N] */
    P_CONV,      /* [N, in..., C], [taps..., C / groups, M] -> [N, out..., M] */
    P_POOL,      /* [N, in..., C] -> [N, out..., C] */
    P_ATTENTION, /* see Attention */
    P_RECURRENT, /* see Recurrent */

    P_CALL, /* an irregular operation: any built-in kernel, on dense operands */

    /* These are never removed or reordered. */
    P_CHECK,      /* fails the run unless a condition on sizes holds; no outputs */
    P_READ_SIZES, /* defines one symbol per element of its int64 input; no outputs */
    P_IF,         /* see Branches */
    P_LOOP,       /* see Loop */
    PRIMITIVE_COUNT
} Primitive;

/* A sliding window. The result's shape says how many positions there are. Padding is zeros for a
 * convolution, and is left out of a pool's maximum or sum. */
typedef struct {
    int rank;
    Dim taps[MAX_WINDOW_RANK]; /* static for a convolution */
    int64_t strides[MAX_WINDOW_RANK], dilations[MAX_WINDOW_RANK];
    Dim pads_before[MAX_WINDOW_RANK], pads_after[MAX_WINDOW_RANK]; /* not negative */
} Window;

typedef enum {
    POOL_MAX,
    POOL_SUM,
    POOL_MEAN,        /* divides by the taps within the input */
    POOL_MEAN_PADDED, /* divides by the taps within the input and its padding */
} PoolKind;

/* The inputs of a P_MATMUL or P_CONV. It has the first two, of its result's type, until a pass for
 * a target gives it one of these encodings, and with that more inputs, which may be absent:
 *
 * bytes        A and B are int8 or uint8, and the result int32. A_ZERO is a scalar of A's type, and
 *              B_ZERO a [1, N] of B's. They are subtracted first. There is no B_SCALE.
 * weight-only  A and the result are float32. B is a constant of int4, int8 or halves, and stands
 *              for (B - B_ZERO) * B_SCALE. Those are constants [blocks of the depth, N]. */
enum { PRODUCT_A, PRODUCT_B, PRODUCT_A_ZERO, PRODUCT_B_ZERO, PRODUCT_B_SCALE, PRODUCT_INPUTS };

/* Ways to a product's result that change it by more than the last place. */
enum {
    SHORTCUT_A_IN_BYTES = 1, /* A is rounded to 8 bits in groups, to meet 4 or 8-bit weights */
    SHORTCUT_16_BITS = 2,    /* both operands are rounded to 16 bits */
    SHORTCUT_WINOGRAD = 4,
    SHORTCUT_FIP = 8, /* Winograd's fast inner product */
    SHORTCUT_LIMIT = 16
};

typedef enum { KERNEL_UNCHOSEN, KERNEL_GEMM, KERNEL_DEPTHWISE, KERNEL_WINOGRAD } ProductKernel;

typedef struct {
    const Window *window; /* of a convolution */
    int64_t groups;
    int64_t block; /* the depth that a row of B_SCALE and B_ZERO serves */
    unsigned allowed,
        taken; /* shortcuts: by the model or the user, and by the passes for a target */
    ProductKernel kernel;
    int form; /* of Winograd's method */
} Product;

/* softmax(keep ? capped(scale * q k') + bias : fill) v, in float32.
 * q [batch..., L, D], k [batch..., S, D], v [batch..., S, E] -> [batch..., L, E].
 * `bias` and the bool `keep` are [batch..., L, S], and optional. So is `ranges`, int64
 * [batch..., L, 2], which gives each query its first key and the one after its last. The keys and
 * values outside that range take no part in its result, even if they are NaN. */
enum {
    ATTENTION_Q,
    ATTENTION_K,
    ATTENTION_V,
    ATTENTION_BIAS,
    ATTENTION_KEEP,
    ATTENTION_RANGES,
    ATTENTION_INPUTS
};
typedef struct {
    float scale, fill;
    float cap;          /* if it is positive, capped(s) is cap * tanh(s / cap) */
    bool zero_nan_rows; /* where the softmax would give NaN, its weights are 0 */
    bool bias_on_fill;  /* with `bias` and `keep`: the bias is added to `fill` too */
    /* A query that the masks leave no key gives 0. That is always so with `ranges`. */
    bool zero_hidden_rows;
    bool allows_int16; /* the operands of both products may be rounded to 16 bits */
} Attention;

/* One direction of an ONNX RNN, GRU or LSTM with G gates in ONNX's order, after the projection of
 * its input. Its outputs are every hidden state [T, B, H], the last one [B, H] and, for an LSTM,
 * the last cell state [B, H]. */
enum {
    RECURRENT_GATES,     /* [T, B, G * H]: x W' with every bias but RECURRENT_BIAS added */
    RECURRENT_WEIGHTS,   /* [H, G * H] */
    RECURRENT_HIDDEN,    /* [B, H] */
    RECURRENT_CELL,      /* [B, H]; LSTM only */
    RECURRENT_BIAS,      /* [H]: Rb of the hidden gate; optional, for linear_before_reset only */
    RECURRENT_PEEPHOLES, /* [3 * H]; optional */
    RECURRENT_LENGTHS,   /* int64 [B]; optional */
    RECURRENT_INPUTS
};
typedef enum { CELL_RNN, CELL_GRU, CELL_LSTM } CellKind;
typedef struct {
    const char *name; /* ONNX's, in lower case: "sigmoid", "hardsigmoid"... */
    float alpha, beta;
} Activation;
typedef struct {
    CellKind cell;
    bool reverse, linear_before_reset, input_forget;
    /* The weights are differences of bytes times a scale for each column, and the hidden state may
     * be rounded before it meets them. LSTM only. */
    bool quantized;
    float clip; /* infinite for none */
    Activation activations[3];
} Recurrent;

/* Bodies read outer values directly. Their node lists those values after its other inputs. */

/* Input: a bool scalar. Each branch has the node's outputs, with their types and ranks. Where the
 * branches' sizes differ, or are defined within one, the node defines a symbol for the result. */
typedef struct {
    Graph *then_body, *else_body;
} Branches;

/* Inputs: the int64 trip count, a bool that says whether to start, and the carried values.
 * The body's inputs are the carried values. Its outputs are a bool that says whether to go on, the
 * next carried values, and the values to stack. The node's outputs are the last carried values,
 * shaped as the body's inputs are, and the stacks [iteration, ...].
 * The node defines `iteration`, which after the loop is the number of iterations. It also defines
 * a symbol for each carried size that changes, and for each stacked size defined in the body. */
enum { LOOP_TRIP_COUNT, LOOP_START, LOOP_FIRST_CARRIED };
typedef struct {
    Graph *body;
    int carried;
    Dim iteration;
} Loop;

/* The ONNX node that a primitive came from. */
typedef struct Origin {
    const char *op_type, *name;
    const char *text;           /* such as "Conv node 'stem'" */
    const struct Origin *first; /* where two products have become one attention: the earlier */
} Origin;

/* What evaluating a constant takes. A value that is needed twice counts twice. */
typedef struct {
    int steps;
    int64_t work, stored; /* the elements computed, and those of the P_CONSTANTs read */
    bool dequantizes;     /* it widens narrow weights, which passes must still be able to see */
} RecipeCost;

struct Node {
    Primitive primitive;
    const Graph *graph; /* the graph or body that lists it */
    RecipeCost recipe;
    const Origin *origin; /* never NULL */
    int input_count, output_count;
    Value **inputs; /* NULL for an absent optional one */
    Value *outputs;
    Dims defines; /* the symbols that get their values here */
    union {
        const void *data;
        const Dim *sizes;
        ScalarOp op;
        unsigned cast_flags;
        Dim limit;
        const int *order;
        int axis;
        struct {
            const Dim *starts, *steps;
        } slice;
        struct {
            ScalarOp op;
            uint32_t axes; /* a bit each */
        } reduce;
        Product product;
        struct {
            const Window *window;
            PoolKind kind;
        } pool;
        Attention attention;
        const Recurrent *recurrent;
        struct {
            KernelId kernel;
            Dims params;
            const struct CustomCall *custom; /* if set, `kernel` is NO_KERNEL; see ir/custom.h */
        } call;
        struct {
            Dim condition;
            const char *message; /* each "{}" stands for the next of `values` */
            Dims values;
        } check;
        Branches branches;
        Loop loop;
    };
};

struct Graph {
    LIST(Node *) nodes;
    Values inputs, outputs;
};

/* An input or output of the model; see ingot_port. */
typedef struct {
    const char *name, *onnx_type, *part;
    const char *const *dim_names; /* as the model declares them, or NULL */
    Value *fixed;                 /* for an input that is compiled in: see PlanPort.fixed */
    const Dim *rank;              /* for an output whose rank varies: see PlanPort.rank */
} Port;

typedef struct {
    Arena *arena;
    Arena *graph_arena; /* holds the newest graph, so that a pass can free the one before */
    DimPool *dims;
    Graph *graph;
    LIST(Port)
    inputs, outputs;     /* parallel to the graph's; an input's sizes are symbols or static */
    LIST(Bytes) strings; /* by number; see ir_intern_string */
    LIST(Metadata) metadata;
    /* The last `state_count` inputs and outputs are pairs that a context keeps; see PlanState. */
    int state_count;
    int64_t state_capacity;
    bool has_gears; /* the file also holds this model with other sizes fixed, on the same weights */
    int value_count;
    struct ModuleTables *tables; /* the builder's own */
} Module;

Module *module_create(Arena *arena);

/* Constants may take work in proportion to the bytes of the model's files, and no more. */
void ir_extend_fold_budget(const Module *module, size_t source_bytes);
/* Counts the elements of a constant about to be computed, and raises if there are too many. */
void ir_charge_fold_budget(const Module *module, int64_t elements, Arena *arena);

const char *primitive_name(Primitive primitive);

static inline bool is_computed(Primitive p) {
    return p != P_INPUT && p != P_CONSTANT;
}

static inline bool is_elementwise(Primitive p) {
    return p >= P_SCALAR && p <= P_WRAP_INDEX;
}

static inline bool is_view(Primitive p) {
    return p >= P_RESHAPE && p <= P_SLICE;
}

/* Whether its result holds elements of its operands, or combines them along some axes. */
static inline bool rearranges(Primitive p) {
    return is_view(p) || p == P_CONCAT || p == P_GATHER || p == P_REDUCE;
}

static inline bool is_product(Primitive p) {
    return p == P_MATMUL || p == P_CONV;
}

static inline bool is_heavy(Primitive p) {
    return p >= P_MATMUL && p <= P_RECURRENT;
}

static inline bool has_effect(Primitive p) {
    return p >= P_CHECK;
}

/* The node that made `value` if it is a `primitive`, else NULL. */
static inline const Node *made_by(const Value *value, Primitive primitive) {
    return value->node->primitive == primitive ? value->node : NULL;
}

/* The P_SCALAR that made `value` if it computes `op`, else NULL. */
static inline const Node *made_by_op(const Value *value, ScalarOp op) {
    return made_by(value, P_SCALAR) && value->node->op == op ? value->node : NULL;
}

/* The value before it was broadcast, or the value itself. */
static inline Value *before_broadcast(Value *value) {
    return made_by(value, P_BROADCAST) ? value->node->inputs[0] : value;
}

/* The reduction in x - max(x), as a softmax has it, or NULL if `value` is anything else. */
static inline const Node *subtracted_peak(const Value *value) {
    const Node *sub = made_by_op(value, S_SUB);
    const Node *peak = sub ? made_by(before_broadcast(sub->inputs[1]), P_REDUCE) : NULL;
    return peak && peak->reduce.op == S_MAX && peak->inputs[0] == sub->inputs[0] ? peak : NULL;
}

/* The branches of an If, or the body of a Loop. Returns their number. */
static inline int bodies_of(const Node *node, const Graph *bodies[2]) {
    if (node->primitive == P_LOOP) {
        bodies[0] = node->loop.body;
        return 1;
    }
    if (node->primitive != P_IF)
        return 0;
    bodies[0] = node->branches.then_body;
    bodies[1] = node->branches.else_body;
    return 2;
}

#define SHAPE(...) ((Shape){COUNT(((Dim[]){__VA_ARGS__})), (Dim[]){__VA_ARGS__}})
#define SCALAR_SHAPE ((Shape){0, NULL})

Dim shape_elements(Shape shape);
bool shape_is_static(Shape shape);
bool shape_same(Shape a, Shape b);
/* The first axis whose length is not 1, or the rank. */
int shape_outer_axis(Shape shape);
/* Row-major strides, in elements. */
const Dim *shape_strides(Arena *arena, Shape shape);
/* Such as "[batch, 3, 224, 224]". */
const char *shape_text(Arena *arena, Shape shape);

/* A run of axes that a reshape turns into another run with as many elements. */
typedef struct {
    int from, from_end, to, to_end;
    bool proved; /* whether the counts are the same Dim */
} AxisGroup;
/* Splits a reshape into the shortest runs, and returns their number. No run starts with an axis
 * of length 1, and such axes between runs belong to none. */
int reshape_groups(Shape from, Shape to, AxisGroup groups[MAX_RANK]);
/* Whether the shapes are the same but for axes of length 1. */
bool shape_same_but_units(Shape a, Shape b);

void ir_print(const Module *module, Text *out);
/* Raises an internal error if the module breaks a rule of this file. */
void ir_verify(const Module *module);

/* The product of the sizes of axes [from, to). */
static inline Dim shape_span(Shape shape, int from, int to) {
    return shape_elements((Shape){to - from, shape.dims + from});
}

static inline Dim elements_after(Shape shape, int axis) {
    return shape_span(shape, axis + 1, shape.rank);
}

static inline bool shape_is_empty(Shape shape) {
    return dim_is(shape_elements(shape), 0);
}

/* The last axis is at position 1. */
static inline Dim from_end(Shape shape, int position) {
    return shape.dims[shape.rank - position];
}

/* All but the two of a matrix. */
static inline Shape batch_axes(Shape shape) {
    return (Shape){shape.rank - 2, shape.dims};
}

/* How many terms each sum of a P_MATMUL or P_CONV has. */
static inline Dim product_depth(const Node *product) {
    Shape weights = product->inputs[1]->shape;
    return shape_span(weights, product->primitive == P_CONV ? 0 : weights.rank - 2,
                      weights.rank - 1);
}
