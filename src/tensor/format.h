/* Tensor formats: their names, their 32-bit words, and where each puts an element. */
#pragma once

#include "base/arena.h"
#include "tensor/dtype.h"

/* Bits 0-7 hold the primary id, 8-23 the sub-format, which is a convolution's group count, and
 * 24-27 log2(C0) + 1, or 0 if C0 is not stated. */
typedef uint32_t FormatWord;

enum { FORMAT_MAX_SUB = 0xFFFF, FORMAT_MAX_C0 = 1 << 14 };

static inline unsigned format_primary(FormatWord word) {
    return word & 0xFF;
}

static inline int64_t format_sub(FormatWord word) {
    return word >> 8 & FORMAT_MAX_SUB;
}

/* 0 if not stated. */
static inline int64_t format_c0(FormatWord word) {
    return (1 << (word >> 24 & 0xF)) / 2;
}

/* Reads a name in any letter case, with or without "FORMAT_" and ":sub-format", or the word as a
 * decimal or hexadecimal number. Raises INGOT_ERROR_ARGUMENT for anything else. */
FormatWord format_parse(Arena *arena, const char *text);
/* Such as "FRACTAL_Z:32". C0 is never printed. */
const char *format_text(Arena *arena, FormatWord word);

/* Sizes of, or a position on, the logical axes. An absent axis has size 1. A stack of matrices
 * counts its matrices in `n`, their rows in `c` and their columns in `w`. */
typedef struct {
    int64_t n, c, d, h, w;
} Axes;

typedef struct {
    Axes size;
    int64_t c0, groups;
} Geometry;

/* An element's place on each storage axis, outermost first. Storage is row-major. */
enum { MAX_STORAGE_RANK = 6 };
typedef struct {
    struct {
        int64_t index, size;
    } axes[MAX_STORAGE_RANK];
} Position;

/* In every map, the offset of (n, c, d, h, w) is that of (n, c, 0, 0, 0) plus that of
 * (0, 0, d, h, w). A size that overflows comes out as INT64_MAX. */
typedef Position IndexMap(const Geometry *geometry, Axes element);

typedef enum {
    FORMAT_NAME_ONLY,
    FORMAT_ANY_RANK, /* ND: row-major, with unnamed axes */
    FORMAT_PLAIN,    /* row-major, with its axes in the order of its name */
    FORMAT_IMAGE,    /* blocks over N, C, H and W */
    FORMAT_VOLUME,   /* blocks over N, C, D, H and W */
    FORMAT_MATRICES, /* blocks over the last two axes; the map's first axis stands for the others */
} FormatKind;

typedef struct {
    const char *name;
    FormatKind kind;
    IndexMap *map;
    int storage_rank;
    int fixed_c0;
    const char *text; /* how it prints, where that is not its name */
} Format;

/* The formats that have rules of their own. */
enum { FORMAT_ND = 2, FORMAT_FRACTAL_Z = 4, FORMAT_FRACTAL_Z_C04 = 13 };

/* NULL for an unknown primary id. */
const Format *format_of(FormatWord word);
/* The C0 that the format's name fixes for elements of this type, or 0. */
int64_t format_fixed_c0(FormatWord word, DType dtype);
int64_t format_usual_c0(DType dtype);
