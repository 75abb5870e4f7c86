/* The calling convention of every kernel, and all that a custom operator needs. */
#ifndef INGOT_PLUGIN_H
#define INGOT_PLUGIN_H

#include "runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

#define INGOT_ABI_VERSION 1

/* What a kernel returns. */
enum {
    INGOT_KERNEL_OK = 0,
    INGOT_KERNEL_INVALID = 1,  /* bad arguments or data; see ingot_fault.message */
    INGOT_KERNEL_INTERNAL = 2, /* likewise */
    INGOT_KERNEL_TIMEOUT = 3,
    INGOT_KERNEL_BAD_INDEX = 4, /* see ingot_fault.index and limit */
};

/* Why a kernel failed. */
typedef struct {
    const char *message; /* must outlive the call */
    int64_t index, limit;
    int32_t source; /* which of the step's source nodes is at fault */
} ingot_fault;

/* The runtime's functions, for kernels that need them. Later releases add to the end. */
typedef struct ingot_services ingot_services;
struct ingot_services {
    size_t size;
    /* Inside a model a string is an int64 number, and equal strings have equal numbers. These two
     * are for steps of one work item. An unknown number is the empty string, and -1 means that
     * memory ran out. Text stays valid until the run ends. */
    ingot_string (*string_text)(const ingot_services *self, int64_t number);
    int64_t (*string_number)(const ingot_services *self, const char *text, int64_t length);
    /* Differs on every call, and between contexts. */
    uint64_t (*fresh_seed)(const ingot_services *self);
    /* The model's generated code, or NULL. Ingot's own kernels find their epilogues here. */
    const struct ingot_generated_table *generated;
    /* How many runs the context has finished without an error. */
    uint64_t (*run_number)(const ingot_services *self);
};

/* One thread's share of a step. A kernel's results must not depend on how items are shared out. */
typedef struct {
    int64_t begin, end; /* work items; never empty */
    void *scratch;      /* this thread's alone, aligned to 64 bytes; at first undefined */
    const ingot_services *services;
    ingot_fault fault;
    /* Not 0 if this thread has just done other items of the same step, and so `scratch` is still as
     * the kernel left it. */
    int32_t resumes;
} ingot_work;

/* `args` is the step's argument block, laid out as its args format says. */
typedef int32_t ingot_kernel(const void *args, ingot_work *work);

/* Where a tensor's elements lie, relative to its address. */
typedef struct {
    ingot_dtype dtype; /* INGOT_UNDEFINED for an absent optional input */
    int32_t rank;
    const int64_t *shape;
    const int64_t *strides; /* in elements; may be zero or negative */
} ingot_tensor_desc;

/* All that a step knows once shapes are known. It is computed again when they change. */
typedef struct {
    const char *op_type;
    const ingot_tensor_desc *inputs, *outputs;
    int32_t input_count, output_count;
    const int64_t *params; /* the step's parameters, with sizes evaluated */
    int64_t param_count;

    /* Set by the kernel's tiling function. */
    void *tiling_data; /* room for whatever the kernel precomputes, aligned to 8 bytes */
    int64_t tiling_key;
    int64_t block_dim;     /* the number of work items; 1 unless set */
    int64_t scratch_bytes; /* per thread */
    int64_t cost;          /* of all items, in multiply-adds of a well-vectorised loop */
} ingot_tiling;

/* The one symbol, `ingot_generated`, that Ingot's generated code exports. Plugins have none. */
typedef struct ingot_generated_table {
    uint32_t abi_version;
    uint32_t kernel_count;
    ingot_kernel *const *kernels;
} ingot_generated_table;

/* Custom operators. */

typedef enum { INGOT_REQUIRED, INGOT_OPTIONAL, INGOT_DYNAMIC } ingot_port_kind;

/* A dynamic port takes any number of a node's tensors. Only inputs can be optional. */
typedef struct {
    const char *name;
    ingot_port_kind kind;
    int32_t cut; /* 0, or 1 if its tensors are cut into slices; see ingot_operator.cut_axis */
} ingot_operator_port;

/* A number is a list of one, and a tensor the list of its elements. */
typedef struct {
    const char *name;
    ingot_dtype dtype; /* INGOT_INT64, INGOT_FLOAT, INGOT_STRING or a tensor's */
    int64_t count;
    const void *values;
} ingot_attribute;

/* One use of an operator, as all its functions see it. Later releases add to the end. */
typedef struct ingot_node ingot_node;
struct ingot_node {
    size_t size;
    const char *op_type;
    const void *instance;
    const ingot_attribute *attributes;
    int32_t attribute_count;

    /* Dense tensors, in the order of their ports. An absent optional input keeps its place, with
     * the type INGOT_UNDEFINED. While compiling, only constants have data, and a negative size
     * stands for one that is not known yet: it can be copied, or given to `combine`. */
    int32_t input_count, output_count, workspace_count;
    const ingot_tensor *inputs;
    ingot_tensor *outputs;
    const ingot_tensor *workspaces;
    const char *const *input_ports, *const *output_ports; /* the name of each tensor's port */

    /* Records why a function fails, as printf would, and returns INGOT_KERNEL_INVALID. */
    int32_t (*refuse)(ingot_node *node, const char *format, ...);

    /* While compiling. The next three may be changed; two start as the operator has them. */
    int32_t cut_axis;
    const char *expression; /* copied when the function returns */
    int64_t handle;         /* the operator's own; comes back while running */
    /* a `op` b, for '+', '-', '*', '/' (rounds down), '<' (the smaller) and '>' (the larger). */
    int64_t (*combine)(ingot_node *node, int64_t a, char op, int64_t b);
    /* `shape` is copied. */
    void (*set_shape)(ingot_node *node, int32_t output, int32_t rank, const int64_t *shape);
    /* Asks for memory that lasts for one execution of the node. At most 16 times. */
    void (*add_workspace)(ingot_node *node, int64_t bytes);
    /* Adds a call of one of the operator's `kernels`, on a block that `args_format` describes. */
    void (*add_launch)(ingot_node *node, int32_t kernel, const char *args_format);

    /* While running. */
    void *state; /* this node's in this context; starts zeroed */
    void *args;  /* the argument block */
    ingot_tiling *tiling;
    int32_t launch;   /* which of the node's launches is being tiled or updated */
    ingot_work *work; /* in `execute` */
};

/* These return INGOT_KERNEL_OK, or a failure. */
typedef int32_t ingot_node_function(ingot_node *node);

enum {
    INGOT_CAN_EXECUTE = 1,
    INGOT_CAN_COMPILE = 2,
    INGOT_CAN_INFER = 4,
    INGOT_CAN_SAVE = 8,
    INGOT_CAN_UPDATE_ARGS = 16,
    INGOT_CAN_ANNOTATE = 32,
};

/* Only `size`, `type`, the ports and one of `execute` and `annotate` are needed. */
typedef struct {
    size_t size;
    const char *type;                            /* "Name" in any ONNX domain, or "domain::Name" */
    const ingot_operator_port *inputs, *outputs; /* each ends with a NULL name */
    uint32_t capabilities;                       /* unless 0, only those in this mask count */

    /* Equal inputs give equal outputs, and nothing else changes. Such nodes are computed while
     * compiling where they can be, and equal ones are merged. */
    int32_t pure;
    /* Says that the axes up to this one, counted from the end if negative, are independent rows of
     * all the tensors that are cut. Those tensors may then be seen as [1, ..., 1, some rows, the
     * other axes], on several threads at once. All outputs must be cut. */
    int32_t cut_axis;
    int32_t cost; /* per output element, in vectorised multiply-adds; 0 means 16 */
    /* Makes it elementwise on up to four float32 inputs, which are broadcast: a C expression in
     * x, y, z and w that may use math.h. It is pasted into the loops of neighbouring nodes. */
    const char *expression;
    size_t state_bytes, args_bytes;
    size_t tiling_bytes; /* 0 means 16 KiB if there is a `tile` */

    /* All nodes of a model share one instance. `create` returns NULL on failure. */
    void *(*create)(void);
    void (*destroy)(void *instance);

    /* While compiling, in this order. Outputs start with the first input's type and shape. */
    ingot_node_function *infer_types, *infer_shapes;
    int32_t (*compile)(void *instance, ingot_node *node);
    ingot_node_function *annotate; /* declares launches, which replace `execute` */

    /* Carry the instance from the compiler to the loaded model, where it never changes again.
     * `save` points `out` at bytes that the instance owns; they must not be empty. `load` gets a
     * new instance, and bytes that are not aligned and last only for the call. */
    int32_t (*save)(void *instance, ingot_string *out);
    int32_t (*load)(void *instance, ingot_string saved);

    /* While running. */
    ingot_node_function *tile;        /* when shapes change: sets node->tiling; sees no data */
    ingot_node_function *update_args; /* when shapes or addresses change: patches node->args */
    ingot_node_function *execute;
    ingot_kernel *const *kernels; /* ends with NULL */
} ingot_operator;

/* The one symbol, `ingot_plugin`, that a library of operators exports. */
typedef struct {
    uint32_t abi_version;
    uint32_t operator_count;
    const ingot_operator *const *operators;
} ingot_plugin_table;

#ifdef __cplusplus
#define INGOT_PLUGIN_LINKAGE_ extern "C"
#else
#define INGOT_PLUGIN_LINKAGE_
#endif

/* INGOT_PLUGIN(&first_operator, &second_operator); */
#define INGOT_PLUGIN(...)                                                                          \
    static const ingot_operator *const ingot_operators_[] = {__VA_ARGS__};                         \
    INGOT_PLUGIN_LINKAGE_ INGOT_API const ingot_plugin_table ingot_plugin = {                      \
        INGOT_ABI_VERSION, sizeof ingot_operators_ / sizeof *ingot_operators_, ingot_operators_}

/* INGOT_PORTS({"x"}, {"bias", INGOT_OPTIONAL}) */
#define INGOT_PORTS(...) ((const ingot_operator_port[]){__VA_ARGS__, {NULL}})

/* Defines the operator `name` from one expression in the first `arity` of x, y, z and w, both as
 * text to fuse and as code for where nothing is generated. */
#define INGOT_ELEMENTWISE(name, op_type, arity, ...)                                               \
    static int32_t name##_execute_(ingot_node *node) {                                             \
        const float *in_[4];                                                                       \
        for (int i_ = 0; i_ < 4; i_++)                                                             \
            in_[i_] = (const float *)node->inputs[i_ < (arity) ? i_ : 0].data;                     \
        float *out_ = (float *)node->outputs[0].data;                                              \
        for (size_t i_ = 0, n_ = node->outputs[0].bytes / sizeof(float); i_ < n_; i_++) {          \
            float x = in_[0][i_], y = in_[1][i_], z = in_[2][i_], w = in_[3][i_];                  \
            (void)x, (void)y, (void)z, (void)w;                                                    \
            out_[i_] = (__VA_ARGS__);                                                              \
        }                                                                                          \
        return INGOT_KERNEL_OK;                                                                    \
    }                                                                                              \
    static const ingot_operator name = {                                                           \
        .size = sizeof(ingot_operator),                                                            \
        .type = op_type,                                                                           \
        .inputs = INGOT_PORTS({"x"}, {(arity) > 1 ? "y" : NULL}, {(arity) > 2 ? "z" : NULL},       \
                              {(arity) > 3 ? "w" : NULL}),                                         \
        .outputs = INGOT_PORTS({"result"}),                                                        \
        .expression = #__VA_ARGS__,                                                                \
        .execute = name##_execute_,                                                                \
    }

/* NULL if the node has no such attribute. */
static inline const ingot_attribute *ingot_find_attribute(const ingot_node *node,
                                                          const char *name) {
    for (int32_t i = 0; i < node->attribute_count; i++)
        if (__builtin_strcmp(node->attributes[i].name, name) == 0)
            return &node->attributes[i];
    return NULL;
}

/* Argument checks. Each returns INGOT_KERNEL_OK, or records a failure that names the tensor. */

/* Whether it has no data because it has no elements. */
static inline int ingot_is_empty(const ingot_tensor *tensor) {
    for (int32_t axis = 0; !tensor->data && tensor->shape && axis < tensor->rank; axis++)
        if (tensor->shape[axis] == 0)
            return 1;
    return 0;
}

/* Two inputs of one type, and one output. */
static inline int32_t ingot_check_binary(ingot_node *node) {
    if (node->input_count != 2 || node->output_count != 1)
        return node->refuse(node, "%s takes 2 inputs and gives 1 output, not %d and %d",
                            node->op_type, node->input_count, node->output_count);
    for (int i = 0; i < 3; i++)
        if ((i < 2 ? node->inputs[i] : node->outputs[0]).dtype == INGOT_UNDEFINED)
            return node->refuse(node, "%s lacks its tensor '%s'", node->op_type,
                                i < 2 ? node->input_ports[i] : node->output_ports[0]);
    if (node->inputs[0].dtype != node->inputs[1].dtype)
        return node->refuse(node, "%s needs '%s' and '%s' to have one type", node->op_type,
                            node->input_ports[0], node->input_ports[1]);
    return INGOT_KERNEL_OK;
}

/* It is present, and has a shape, and data unless it is empty. */
static inline int32_t ingot_check_tensor(ingot_node *node, const ingot_tensor *tensor,
                                         const char *name) {
    if (tensor->dtype == INGOT_UNDEFINED) {
        node->refuse(node, "%s lacks its tensor '%s'", node->op_type, name);
        return INGOT_KERNEL_INTERNAL;
    }
    if (tensor->rank && !tensor->shape)
        return node->refuse(node, "%s has no shape for '%s'", node->op_type, name);
    if (!tensor->data && !ingot_is_empty(tensor))
        return node->refuse(node, "%s has no data for '%s'", node->op_type, name);
    return INGOT_KERNEL_OK;
}

enum { INGOT_ANY_INPUTS = -1, INGOT_ANY_OUTPUTS = -2 };

/* At least so many inputs and exactly so many outputs, which all pass ingot_check_tensor, and the
 * attributes in a list that ends with NULL or is NULL. */
static inline int32_t ingot_check_arguments(ingot_node *node, int32_t inputs, int32_t outputs,
                                            const char *const *attributes) {
    int32_t status = INGOT_KERNEL_OK;
    if (node->input_count < inputs)
        return node->refuse(node, "%s takes at least %d inputs, not %d", node->op_type, inputs,
                            node->input_count);
    for (int32_t i = 0; i < inputs && !status; i++)
        status = ingot_check_tensor(node, &node->inputs[i], node->input_ports[i]);
    if (!status && outputs != INGOT_ANY_OUTPUTS && node->output_count != outputs)
        return node->refuse(node, "%s gives %d outputs, not %d", node->op_type, outputs,
                            node->output_count);
    for (int32_t i = 0; i < outputs && !status; i++)
        status = ingot_check_tensor(node, &node->outputs[i], node->output_ports[i]);
    for (; attributes && *attributes && !status; attributes++)
        if (!ingot_find_attribute(node, *attributes))
            return node->refuse(node, "%s needs the attribute '%s'", node->op_type, *attributes);
    return status;
}

/* For applications, which link to Ingot as plugins do not. Any thread may call the first two. */

/* Offers an operator to this process's compilations, and to models that do not carry their own.
 * What the struct points to must last as long as those do. */
INGOT_API ingot_error *ingot_operator_register(const ingot_operator *op);
/* Loaded models keep what they have. An unknown type is ignored. */
INGOT_API void ingot_operator_unregister(const char *type);

/* Sets the address that an entry of args formats stands for: "ffts_addr", "overflow_addr", or one
 * such as "event_addr3" or "hi.hcom0". A run that needs one that is not set fails. */
INGOT_API ingot_error *ingot_context_set_address(ingot_context *context, const char *entry,
                                                 void *address);

#ifdef __cplusplus
}
#endif
#endif
