/* Work items as the cells of a grid. They are small, so that threads share them evenly, and a
 * thread joins its own into rectangles, so that it loses nothing by their size. */
#pragma once

#include "base/common.h"

typedef struct {
    int64_t begin, end;
} Span;

static inline int64_t span_length(Span span) {
    return span.end - span.begin;
}

/* The size, a multiple of `unit`, of the fewest near-equal parts of at most `limit`. */
static inline int64_t even_part(int64_t total, int64_t limit, int64_t unit) {
    if (total <= limit)
        return total;
    return round_up(ceil_div(total, ceil_div(total, larger(limit / unit, 1) * unit)), unit);
}

/* Items are numbered grid after grid, and within one along its shorter side first. Threads then
 * share the smaller operand and divide the larger. */
typedef struct {
    int64_t rows; /* of the output, which fall into near-equal bands */
    int64_t bands, columns;
    bool divides_rows;
} WorkGrid;

/* A thin band would fetch its weights for little work, so bands have at least `least_rows`. */
static inline WorkGrid work_grid(int64_t rows, int64_t least_rows, int64_t columns,
                                 bool divides_rows) {
    return (WorkGrid){rows, larger(rows / least_rows, rows > 0), columns, divides_rows};
}

typedef struct {
    int64_t grid;
    Span rows, columns;
} Rectangle;

/* Removes from `items` the largest rectangle that they start with. */
static inline Rectangle take_rectangle(WorkGrid grid, Span *items) {
    int64_t left = span_length(*items);
    if (items->begin == 0 && left >= grid.bands * grid.columns) { /* spares the divisions */
        items->begin = grid.bands * grid.columns;
        return (Rectangle){0, {0, grid.rows}, {0, grid.columns}};
    }
    int64_t inner = grid.divides_rows ? grid.columns : grid.bands;
    int64_t outer = grid.divides_rows ? grid.bands : grid.columns;
    int64_t line = items->begin / inner, start = items->begin % inner;
    Span minor = {start, smaller(start + left, inner)}, major = {line % outer, line % outer + 1};
    if (span_length(minor) == inner)
        major.end = smaller(major.begin + left / inner, outer);
    items->begin += span_length(major) * span_length(minor);
    Span bands = grid.divides_rows ? major : minor;
    int64_t height = grid.rows / grid.bands, taller = grid.rows % grid.bands;
    Span rows = {bands.begin * height + smaller(bands.begin, taller),
                 bands.end * height + smaller(bands.end, taller)};
    return (Rectangle){line / outer, rows, grid.divides_rows ? minor : major};
}
