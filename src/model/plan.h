/* The execution plan: what the compiler decides and the runtime carries out.
 *
 * A plan is a small control-flow graph of stages. On entering a stage, every size that it uses is
 * known, so it can be bound: its sizes evaluated, its buffers placed and its argument blocks
 * filled. Its steps then run in order, and its exit sets size variables and picks the next stage.
 * A model without control flow or data-dependent sizes is one stage. */
#pragma once

#include "model/args_format.h"
#include "tensor/dtype.h"

/* The values of all enums here are stored in model files: append only. */

/* An index into Plan.sizes. */
typedef uint32_t SizeId;
typedef LIST(SizeId) SizeIds;
typedef LIST(const char *) Strings;

typedef enum {
    SIZE_CONSTANT,
    SIZE_VARIABLE, /* set by an input's shape or by a stage's exit; 0 until then */
    SIZE_ADD,      /* overflow is an error, here and in SIZE_MUL */
    SIZE_MUL,
    SIZE_DIV, /* rounds down; anything divided by 0 is 0 */
    SIZE_SMALLER,
    SIZE_LARGER,
    SIZE_LESS, /* 1 or 0 */
    SIZE_EQUAL,
    SIZE_SELECT, /* a ? b : c */
    SIZE_SLICE,  /* a, which counts rows; but to the members of a sliced step, one slice's rows */
} SizeOp;

typedef struct {
    SizeOp op;
    SizeId a, b, c; /* earlier sizes */
    int64_t constant;
    const char *name; /* of a variable, for messages; otherwise "" */
} PlanSize;

typedef enum {
    BUFFER_INPUT,    /* the caller's tensor for input `index` */
    BUFFER_OUTPUT,   /* the caller's memory for output `index` if given, otherwise a cell */
    BUFFER_CONSTANT, /* blob `index` of the file */
    BUFFER_LOCAL,    /* in the workspace, between two steps of one stage */
    BUFFER_CELL,     /* has memory of its own, which lasts across stages and can grow */
} BufferKind;

/* Constants, locals and cells are aligned to 64 bytes. */
typedef struct {
    BufferKind kind;
    uint32_t index;
} PlanBuffer;

/* A stage's claim on a local, cell or output. A cell that has to grow keeps its contents. */
typedef struct {
    uint32_t buffer;
    SizeId bytes;
    uint32_t first_step, last_step; /* a local's lifetime within the stage, both included */
} PlanClaim;

/* How the slices of a STEP_SLICED see an operand of one of its members. */
typedef enum {
    OPERAND_WHOLE,
    OPERAND_CUT,
    /* Cut, and existing only slice by slice. Its buffer is a local that the runtime sizes. */
    OPERAND_WINDOWED,
} OperandCut;

/* A strided view of a buffer. An absent optional input has dtype INGOT_UNDEFINED. */
typedef struct {
    uint32_t buffer;
    DType dtype;
    SizeId offset; /* in elements, as the strides are */
    SizeIds shape, strides;
    OperandCut cut;
    uint32_t cut_axis;
} PlanOperand;

typedef enum {
    STEP_BUILTIN,   /* `kernel` is a stable id of kernels/builtin/builtin.h */
    STEP_GENERATED, /* `kernel` is an index into the table of the embedded generated code */
    STEP_CUSTOM,  /* `kernel` is 0 for the operator's `execute`, or 1 + an index into its kernels */
    STEP_SLICED,  /* runs its members in turn on one slice after another */
    STEP_LIBRARY, /* `kernel` is an index into the table of the embedded kernel library */
} StepKind;

typedef struct {
    const char *name;
    DType dtype;
    Bytes numbers;
    LIST(Bytes) strings;
} PlanAttribute;

/* Who keeps a custom step's argument block up to date when addresses change. */
typedef enum { REFRESH_NONE = 1, REFRESH_ANNOTATED, REFRESH_CALLBACK } ArgsRefresh;

/* A node of a custom operator. The step's operands are the tensors that the ports count, and after
 * the outputs the workspaces. */
typedef struct {
    const char *type;
    ArgPorts inputs, outputs;
    LIST(PlanAttribute) attributes;
    int64_t handle;
    ArgsRefresh refresh;
    uint32_t launch; /* a node's launches are neighbouring steps, counted from 0 */
} PlanCustom;

/* The args formats of the two kinds. For generated code `t` points at the evaluated parameters. */
#define BUILTIN_ARGS_FORMAT "{tiling_context}{i_instance*}{o_instance*}"
#define GENERATED_ARGS_FORMAT "{t}{i_instance*}{o_instance*}"

typedef struct PlanStep {
    StepKind kind;
    uint32_t kernel;
    const char *args_format;
    LIST(PlanOperand) inputs, outputs;
    SizeIds params;

    /* For generated code; a built-in kernel's tiling function works these out. See ingot_tiling.
     * A step with no items is skipped. */
    SizeId items, scratch_bytes, cost;

    /* A super kernel has no operands of its own. Its format is its members' formats, converted
     * with each member's position as its id, and its sources are theirs, joined. */
    LIST(struct PlanStep) members;

    const char *label; /* what it computes, such as "conv 3x3 winograd + add + max" */
    Strings sources;   /* its ONNX nodes, such as "Conv node 'stem'" */
    SizeId flops;
    const char *slow_path; /* why it is slower than it could be, or "" */

    PlanCustom custom; /* for STEP_CUSTOM */
    /* For STEP_SLICED: the size of every cut axis, and that of each slice but the tail. A member's
     * cut operands have all the rows, and its other sizes may depend on a SIZE_SLICE. */
    SizeId rows, slice_rows;
} PlanStep;

/* What the model requires of its sizes. */
typedef struct {
    SizeId condition;    /* not 0 when all is well */
    const char *message; /* names the node; each "{}" stands for the next of `values` */
    SizeIds values;
} PlanCheck;

/* Sets a variable to the int64 that a step has written. */
typedef struct {
    SizeId variable;
    uint32_t buffer; /* a cell, input or constant */
    SizeId offset;   /* in elements */
} PlanRead;

typedef struct {
    SizeId variable, value;
} PlanAssignment;

#define STAGE_END UINT32_MAX

typedef struct {
    LIST(PlanCheck) checks; /* tested in order, before anything is placed */
    LIST(PlanClaim) claims;
    LIST(PlanStep) steps;

    /* The exit. Assignments take the values that the stage was bound with, all at once. Reads
     * follow, and then `condition` is evaluated afresh. */
    LIST(PlanAssignment) assignments;
    LIST(PlanRead) reads;
    SizeId condition;
    uint32_t next, otherwise; /* the stage to go to if it is not 0, and if it is; or STAGE_END */
} PlanStage;

/* An input's size is a constant or a variable. The first use of a variable sets it, and later uses
 * must agree. An output's sizes are evaluated when the run ends; if they follow from the inputs'
 * alone, they are known beforehand. */
typedef struct {
    const char *name, *onnx_type, *part; /* see ingot_port */
    DType dtype;
    SizeIds shape;
    Strings dim_names;
    uint32_t buffer;
    /* For an input whose value was compiled in: a constant buffer to check it by if it is fed at
     * all (its `data` may be NULL). That holds a value of up to 8 bytes, and the hash_bytes of a
     * larger one. Otherwise NOT_FIXED. */
    uint32_t fixed;
    /* For an output whose rank varies, one size: how many of the first axes of `shape` it has. */
    SizeIds rank;
    /* 1 for a bool input that needs no check, as all its readers take any byte but 0 for true. */
    uint32_t takes_any_byte;
} PlanPort;
#define NOT_FIXED UINT32_MAX

/* An input and an output that the caller never sees: after each run that succeeds, the output is
 * the next input. The states' ports are the last ones, in the states' order. */
typedef struct {
    SizeIds initial; /* its shape after a reset, when it is zeros: constants, or inputs' sizes */
    /* If not 0, the two ports are one block, laid out as if `axis` had this size, and steps write
     * only what they append. Otherwise they are two dense blocks, which swap. */
    int64_t capacity;
    uint32_t axis;
    /* For a state that only some runs replace, one size. The ports are then two blocks, with or
     * without a capacity, and do not swap after a run in which that is not 0. Such a run may append
     * to the input's block. */
    SizeIds stays;
} PlanState;

typedef struct {
    const char *key, *value;
} Metadata;

typedef struct {
    LIST(PlanSize) sizes;
    LIST(PlanBuffer) buffers;
    LIST(PlanPort) inputs, outputs;
    LIST(PlanStage) stages; /* the run starts at stage 0 */
    LIST(Bytes) strings;    /* the string constants, by number; string 0 is empty */
    LIST(Metadata) metadata;
    LIST(PlanState) states;
} Plan;

/* How many ports are the caller's. */
static inline int plan_given_inputs(const Plan *plan) {
    return plan->inputs.count - plan->states.count;
}

static inline int plan_given_outputs(const Plan *plan) {
    return plan->outputs.count - plan->states.count;
}

static inline int step_operand_count(const PlanStep *step) {
    return step->inputs.count + step->outputs.count;
}

/* Counts the inputs, then the outputs. */
static inline PlanOperand *step_operand(const PlanStep *step, int index) {
    return index < step->inputs.count ? &step->inputs.items[index]
                                      : &step->outputs.items[index - step->inputs.count];
}

/* Unlike those of a super kernel, they may run as steps of their own. */
static inline int sliced_members(const PlanStep *step) {
    return step->kind == STEP_SLICED ? step->members.count : 0;
}

static inline int64_t tensors_in(ArgPorts ports) {
    int64_t count = 0;
    EACH (port, ports)
        count += port->count;
    return count;
}

/* The contents of a constant buffer. They are made while the file is written, one blob at a time,
 * so that a large model is never in memory twice. */
typedef struct {
    size_t size;
    /* Returns the bytes, which need to last only as long as `temporary` does. */
    const void *(*produce)(const void *state, Arena *temporary);
    const void *state;
} Blob;
typedef LIST(Blob) Blobs;
