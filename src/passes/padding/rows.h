/* A tensor's rows: what its real tokens have of it, one token after another. For a tensor of some
 * shape they are [T, token_shape...], where only a run knows T. */
#pragma once

#include "ir/builder.h"
#include "passes/padding/tokens.h"

/* Which token each row is. A batch with no real token has one row all the same, so that padding
 * always has a row to point at. */
typedef struct {
    Builder *b;
    Dim count;    /* T */
    Value *real;  /* bool [B, L] */
    Value *row;   /* int64 [B, L]; any row for a padded token */
    Value *token; /* int64 [T], counting through the whole batch */
    Value *peers; /* int64 [T, 2]: the first row of its sequence, and the one after the last */
} RowIndex;

/* The run fails unless the mask holds only 0 and 1. */
RowIndex index_rows(Builder *b, Value *mask);

Shape rows_shape(const RowIndex *index, Shape shape, Tokens tokens);
Value *pack_rows(const RowIndex *index, Value *x, Tokens tokens);
/* The tensor again, with `fill` for the padded tokens. */
Value *unpack_rows(const RowIndex *index, Value *rows, Shape shape, Tokens tokens, double fill);

/* Repeats a value for each token, [B, L], over all that the token has in a tensor of this shape. */
Value *along_tokens(Builder *b, Value *x, Shape shape, Tokens tokens);

/* Fails the run with this message if any element is true. */
void require_none(Builder *b, Value *faults, const char *message);
