/* Where a tensor has the tokens of a batch. Sizes cannot tell, since a sequence may be as long as a
 * token is wide, so this is followed from the inputs through every node. */
#pragma once

#include "ir/graph.h"

/* A token's two coordinates, which are the axes of the mask. */
enum { SEQUENCE, POSITION, COORDINATES };

/* A coordinate may share its axis, as in [batch * heads, ...]. The axis is then laid out as
 * [anything, size, step]. */
typedef struct {
    int axis; /* NO_AXIS if `size` is 1 */
    Dim step, size;
} Coordinate;
enum { NO_AXIS = -1 };

typedef struct {
    Coordinate of[COORDINATES];
} Tokens;

/* With an axis for each coordinate alone. */
Tokens tokens_at(Shape mask, int sequence_axis, int position_axis);
bool tokens_same(Tokens a, Tokens b);

static inline bool tokens_use_axis(Tokens tokens, int axis) {
    return tokens.of[SEQUENCE].axis == axis || tokens.of[POSITION].axis == axis;
}

/* In elements of a dense tensor. */
Dim coordinate_stride(Coordinate coordinate, Shape shape);
/* What one token has of a tensor: its shape with the coordinates divided out. */
Shape token_shape(Arena *arena, Shape shape, Tokens tokens);

/* Follow the tokens through a view, to its result or back to its input. False if it breaks them up,
 * drops some or repeats them. */
bool tokens_after_view(const Node *view, Tokens *tokens);
bool tokens_before_view(const Node *view, Tokens *tokens);

/* Whether a slice keeps all of an axis, as it is. */
bool slice_keeps_axis(const Node *slice, int axis);
