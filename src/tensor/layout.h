/* Moves a tensor's elements from one format to another. */
#pragma once

#include "tensor/format.h"

typedef struct {
    int rank;
    int64_t dims[INGOT_MAX_RANK];
} Extents;

/* Such as "[1, 3, 224, 224]". */
const char *extents_text(Arena *arena, const Extents *extents);
/* Raises if the count, in elements of any type, would overflow. */
int64_t extents_elements(Arena *arena, const Extents *extents);

/* How one side of a conversion stores the elements. */
typedef struct {
    Geometry geometry;
    IndexMap *map; /* for a blocked format */
    int storage_rank;
    Axes strides; /* for a plain one */
    Extents shape;
} RelayoutSide;

typedef struct {
    RelayoutSide from, to;
} Relayout;

/* Whether it is row-major: ND, NCHW and the like. */
bool format_is_plain(FormatWord word);

/* One of the formats must be plain. `shape` is the tensor's shape in it, or in `from` if both are,
 * and `c0` belongs to the other. Raises INGOT_ERROR_ARGUMENT for whatever does not fit. */
Relayout relayout_plan(Arena *arena, FormatWord from, FormatWord to, const Extents *shape,
                       int64_t c0);
/* Leaves the padding of `target` as it is. */
void relayout_run(const Relayout *plan, const void *source, void *target, int element_bytes);

/* Raises unless both formats have known positions and one is plain. */
void relayout_check_formats(Arena *arena, FormatWord from, FormatWord to);
