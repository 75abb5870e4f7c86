/* Nodes of custom operators: a P_CALL or P_EXPRESSION whose `call.custom` is set. */
#pragma once

#include "ir/builder.h"
#include "runtime/bind/custom_node.h"

typedef struct {
    uint32_t kernel; /* as a PlanStep has it */
    const char *args_format;
} CustomLaunch;

/* The node's inputs are the tensors present, and its last outputs are the workspaces. */
typedef struct CustomCall {
    const Instance *instance;
    PlanCustom plan;
    LIST(CustomLaunch) launches;
    int workspace_count;
    const char *expression; /* for P_EXPRESSION */
    int cut_axis;           /* the last of the axes that are rows, or -1 */
    LIST(bool) cut;         /* by operand */
    bool pure;
    Bytes key; /* equal for equal calls */
} CustomCall;

/* Runs the operator's compile-time functions. `plan` has the ports and attributes, and `inputs` the
 * tensors present. Returns the outputs, without the workspaces. */
Values ir_custom(Builder *b, const Instance *instance, PlanCustom plan, Values inputs);

/* Whether custom_evaluate can run it. */
bool custom_can_fold(const CustomCall *call);
/* As builtin_run_once does. */
void custom_evaluate(Arena *temporary, const CustomCall *call, ingot_tiling *tiling,
                     void *const *data);
