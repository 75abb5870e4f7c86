/* The inside of skip_padding, which computes a padded batch's real tokens only.
 *
 * A value that depends on the tokens gets rows (rows.h), and whatever treats tokens apart is built
 * again on those. Any other node needs its operands whole, as the model has them. That is possible
 * only where the padding is known, as it is after masking. Otherwise padded positions could reach
 * real ones, and the model is refused. */
#pragma once

#include "passes/padding/bounds.h"
#include "passes/padding/rows.h"
#include "passes/rewrite.h"

/* What the new graph has of an old value. A node's rule gives neither if it does not apply. */
typedef struct {
    Value *rows, *whole; /* either may be NULL */
    Tokens tokens;       /* with `rows` */
} Packed;

typedef struct {
    Rewriter *r;
    const Graph *graph; /* the old one */
    const char *mask_name;
    Bounder bounder;
    RowIndex index;
    Packed *values;   /* by id; zeroed for one that has no rows */
    bool *reads_mask; /* by id, whether directly or not */
    bool skips;       /* some value has only rows */
} Packer;

static inline Packed packed(const Packer *p, const Value *old) {
    Packed known = old ? p->values[old->id] : (Packed){0};
    return known.rows ? known : (Packed){.whole = rewritten(p->r, old)};
}

_Noreturn void refuse_mixing(const Packer *p, const Node *node, const char *how);

/* The same node, with all its attributes, on other operands and with a result of this shape. */
Value *rebuild_shaped(const Packer *p, Node draft, Value **inputs, Shape shape);

/* The rules, for a node of which some operand has rows. */
Packed pack_token_wise(Packer *p, const Node *node);
Packed pack_attention(Packer *p, const Node *node);
/* For a node that reads some tokens only, which must be real, or that gives padding no weight. */
Value *read_real_tokens(Packer *p, const Node *node);
