/* Gathers along two axes at once, as in resizing or padding planes. Every row takes the same
 * columns, so how to shuffle them is worked out once, which loops cannot do. */
#pragma once

#include "kernels/builtin/irregular/functions.h"

/* Scratch memory has this much for each column, and for as many more as the widest vector holds. */
enum { GRID_BYTES_PER_COLUMN = 16, GRID_SPARE_COLUMNS = 16 };

typedef struct {
    const char *input;
    char *result;
    const int64_t *rows, *columns; /* all within the input */
    int64_t height, width;         /* of a plane of the input */
    int64_t row_count, column_count, input_elements, element_bytes;
} Grid;

/* A work item is a row of the result. */
typedef void GridGatherer(const Grid *grid, const ingot_work *work);
DECLARE_PER_ISA(GridGatherer, gather_grid);
