/* What every pass is made of: a walk that builds a new graph from the old one, node by node.
 *
 * A rule sees each old node in order, bodies included. It matches on the old graph, where uses are
 * known, and builds from rewritten values. Nodes that end up unused are dropped, so a rule for a
 * pattern acts at its last node and need not mind the others. */
#pragma once

#include "ir/builder.h"

#include <math.h>

typedef struct Rewriter Rewriter;

/* The replacement of the node's only output, with the same type and shape, or NULL to keep the
 * node. Rules see only nodes that have one output, and no inputs, constants or control flow. */
typedef Value *Rule(Rewriter *r, const Node *node);

struct Rewriter {
    Builder *b;     /* of the graph or body being built, with the node's origin */
    Arena *scratch; /* lasts for the pass */
    void *state;    /* the pass's own */
    Rule *rule;
    struct ValueRecord *records;
};

/* A module that can be rewritten while this one stays as it is. It lasts as long. */
Module *module_copy(Arena *arena, const Module *module);

/* Frees the old graph, so nothing that points into it may outlast the call. */
void rewrite_module(Module *module, Rule *rule, void *state);

/* The new value for an old one that the walk has passed. */
Value *rewritten(const Rewriter *r, const Value *old);
/* The same for a constant, which the walk need not have reached. */
Value *rewritten_constant(Rewriter *r, const Value *old);
/* The new values of all its inputs. */
Value **operands_of(const Rewriter *r, const Node *node);
/* The node as it is, on rewritten inputs. */
Value *rewrite_unchanged(Rewriter *r, const Node *node);

/* The old nodes that read an old value, once for each operand that it is. A body's uses count,
 * and so does its P_IF or P_LOOP. A NULL entry is a use as an output. */
typedef LIST(const Node *) Users;
Users users_of(const Rewriter *r, const Value *old);

static inline int use_count(const Rewriter *r, const Value *old) {
    return users_of(r, old).count;
}

/* The node that reads `old`, if that is its only use; else NULL. */
static inline const Node *only_user(const Rewriter *r, const Value *old) {
    Users users = users_of(r, old);
    return users.count == 1 ? users.items[0] : NULL;
}

/* Whether a size is known, and from 1 to `limit`. */
static inline bool is_at_most(Dim size, int64_t limit) {
    return dim_is_static(size) && size.constant > 0 && size.constant <= limit;
}

/* Only a factor of this size may move past other arithmetic, since an overflow moves with it. */
#define MODERATE 0x1p32

static inline bool is_moderate_factor(double factor) {
    return fabs(factor) > 1 / MODERATE && fabs(factor) < MODERATE;
}

/* Whether a value is constant, and the size of each element is within these limits. */
bool has_sizes_within(const Rewriter *r, Value *value, double least, double most);
