/* The importer's inside, shared with the operators that hold graphs, sequences or optionals. */
#pragma once

#include "onnx/import.h"
#include "onnx/item.h"
#include "onnx/lower.h"
#include "onnx/order.h"
#include "onnx/tensor.h"

typedef enum {
    LOWERED,
    FAILED, /* a problem has been recorded, here or upstream */
    FORKED, /* a result's rank depends on Importer.fork, so what follows must be lowered both ways
             */
} Outcome;

typedef struct {
    ingot_error_kind kind;
    const char *message; /* NULL for an unknown operator: those are listed together */
    Needs needs;         /* what would solve it, if anything */
} Problem;

/* The condition of one If, or a node's question about sizes, in one call of its function. */
typedef struct {
    Value *condition;
    uint64_t site;
    const Origin *origin;
    bool guessed; /* the model has no such branches, and may never have meant one of them */
} Fork;

typedef struct Assumption {
    Fork fork;
    bool holds;
    const struct Assumption *previous;
} Assumption;

typedef struct SizeNames SizeNames;

typedef struct {
    Arena *arena;
    Module *module;
    const OnnxModel *model;
    ExternalFiles *files;
    Map operators, functions; /* see operators.h */
    Map unranked_sequences;   /* the names of such inputs */
    SizeNames *names;         /* see size_names.h */
    struct Registry *custom_operators;
    Strings custom_types;
    LIST(Problem) problems;
    int64_t budget; /* how many more nodes may be lowered */
    Fork fork;      /* after FORKED */

    /* These go with the error being raised. */
    Needs needs;
    Outcome abandoned;
} Importer;

/* A graph or function body being lowered, or a part of one. */
typedef struct Scope {
    Importer *im;
    Builder *b;
    const OnnxGraph *graph;
    Map items;
    const struct Scope *outer; /* whose names it sees */
    const OnnxOpsets *opsets;
    /* Within a function: itself and the node that called it. */
    const OnnxFunction *function;
    const Lowering *caller;
    const Assumption *assumptions;
    Dims iterations;         /* of the loops that it is in, outermost first */
    const OnnxGraph *branch; /* the innermost that it is in, of an If; or NULL */
    int *size_classes;       /* as that and those round it tie sizes; see size_names.h */
    /* The model's graph or a loop's body, at whose end tensors of different ranks must merge. */
    const OnnxGraph *closed_graph;
    const struct Span *span; /* the innermost that is being lowered both ways */
    bool may_peel; /* its loop can have an iteration lowered ahead, rather than fork on an axis */
    uint64_t site;
    int depth;
} Scope;

/* scope.c */

/* A scope that sees the names of `outer` and has its graph. */
Scope *scope_within(const Scope *outer, Builder *b);
void scope_bind(Scope *s, const char *name, const Item *item);
/* NULL for a name whose node has failed. Raises an error if nothing defines it. */
const Item *scope_find(const Scope *s, const char *name);
uint64_t site_of(const Lowering *l);

/* Runs `body`. If that raises a problem of the model, records it after the words that `context`
 * gives. Other errors pass through. */
Outcome attempt(Importer *im, void (*body)(void *state), const char *(*context)(void *state),
                void *state);
/* Leaves a lowering, unless `outcome` is LOWERED. */
void abandon_unless_lowered(Importer *im, Outcome outcome);

Outcome lower_initializers(Scope *s);
/* Lowers nodes [from, to) of the scope's graph. It goes on after a failure, to find the others. */
Outcome lower_nodes(Scope *s, int from, int to);
/* Lowers a graph in a new scope from scope_within. An absent input is NULL. */
Outcome lower_graph(Scope *s, const OnnxGraph *graph, Items inputs, Items *out_outputs);

/* branches.c */

typedef struct {
    Fork fork;
    /* Lowers one side, in a scope that assumes it. */
    Outcome (*lower)(Scope *side, bool holds, void *state, Items *out_results);
    void *state;
    bool can_wait; /* whether a later merge is possible, should this one lose knowledge */
    /* By result: whether the sides' ranks may differ, which leaves it open. NULL for none. */
    const bool *may_open;
} TwoWays;

/* Whether the condition is known or assumed. */
bool fork_is_decided(const Scope *s, Fork fork, bool *out_holds);
/* Whether a condition on sizes holds. If that is not known, the node forks, and is lowered again
 * for each answer. `question` tells apart the conditions of one node. */
bool decide(const Lowering *l, Dim condition, uint64_t question);
/* Likewise, the value of a size, if it is `lowest` plus the position of a bit of `choices`. */
bool decide_size(const Lowering *l, Dim size, int lowest, uint64_t choices, uint64_t question,
                 int64_t *out_value);
/* Lowers both sides and merges their results. If one side is invalid, gives no results: it
 * requires the other to be taken, which decides the fork in `s`. */
Outcome lower_both_ways(Scope *s, const TwoWays *ways, Items *out_results);
/* After node `from` has forked, lowers it and as few of the following as will do, both ways.
 * `out_next` is the node to go on with. */
Outcome specialise(Scope *s, int from, int to, int *out_next);

/* loops.c */

typedef struct {
    Value *go_on;           /* a bool scalar; NULL for always */
    Items carried, stacked; /* the latter are tensors of either kind */
} Iteration;

typedef struct {
    Value *trip_count, *start; /* scalars; NULL for no limit and for true */
    Items carried;
    /* May be called several times, until the carried forms are stable. */
    Iteration (*body)(Scope *s, Dim iteration, Items carried, void *state);
    void *state;
    int peeled; /* the iterations that have been lowered ahead of it */
} LoopSpec;

/* Gives the last carried items, and the stacks. */
Iteration lower_loop(Scope *s, const LoopSpec *spec);
/* lower_graph for a loop's body, which abandons the node unless it is lowered. */
Items lower_body(Scope *s, const OnnxGraph *graph, Items inputs);

/* needs.c */

/* Raises an error that says which of the model's inputs to fix so that this is known. */
_Noreturn void need_value(const Scope *s, const Value *value, const char *what);
_Noreturn void need_size(const Scope *s, Dim size, const char *what);
/* These return, if a node had better fork on the value or size than have inputs fixed. */
void need_value_or_fork(const Scope *s, const Value *value, const char *what);
void need_size_or_fork(const Scope *s, Dim size, const char *what);
_Noreturn void need_element_rank(const Scope *s, const Item *packed);
_Noreturn void raise_needs(Importer *im, Needs needs, const char *what);

/* attributes.c */

/* NULL if it is absent. */
const OnnxAttr *find_attr(const Lowering *l, const char *name, AttrKind kind);
const OnnxAttr *find_attr_of_any_kind(const Lowering *l, const char *name);
const OnnxGraph *attr_graph(const Lowering *l, const char *name);

/* attribute_names.c */

/* Refuses an attribute that the operator lacks in the model's opset. */
void check_attribute_names(const Lowering *l);

/* ports.c */

void bind_model_inputs(Scope *s, const ImportOptions *options);
/* Adds the ports, and returns their values. */
Values collect_model_outputs(Scope *s);

/* signature.c */

Signature signature_of(Arena *arena, const OnnxModel *model);
