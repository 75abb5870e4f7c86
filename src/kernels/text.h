/* Built-in kernels on strings, which are UTF-8. All operands are dense. */
#pragma once

#include "kernels/builtin.h"

enum {
    /* a, b -> each a followed by its b. */
    K_STRING_CONCAT = FIRST_KERNEL_OF(FAMILY_TEXT),
    /* x [n], a scalar delimiter -> the first pieces of each, padded with empty strings, [n, width];
     * the int64 number of pieces [n]. An empty delimiter stands for any run of white space.
     * Parameter: the most splits, or a negative number for no limit. */
    K_STRING_SPLIT,
    /* x -> y. Parameter: 1 for upper case, 0 for lower. */
    K_STRING_CASE,
    /* x -> int64 numbers that are ordered as the texts are. */
    K_STRING_RANK,
    /* x -> float64, int64 or uint64. */
    K_STRING_PARSE,
    /* float32, float64, int64 or uint64 -> strings. */
    K_STRING_FORMAT,
    /* x, an int32 program [n, 3] (see RegexStep) -> bool: whether it matches all of the string. */
    K_REGEX_MATCH,
    /* Tokens [rows, n], strings or int64; an int64 trie [edges, 4] (see NgramEdge) -> float32
     * counts [rows, columns]. Parameters: the least and greatest length; the most tokens skipped
     * between neighbours. */
    K_COUNT_NGRAMS,
};

typedef enum {
    REGEX_ACCEPT,
    REGEX_SET,   /* consumes a character within one of the `a` REGEX_RANGE steps that follow */
    REGEX_RANGE, /* the code points from `a` to `b` */
    REGEX_FORK,  /* goes on both `a` and `b` steps further */
    REGEX_WHERE, /* goes on only at the RegexPlace `a` */
} RegexOp;

typedef enum {
    AT_TEXT_START,
    AT_TEXT_END,
    AT_LINE_START,
    AT_LINE_END,
    AT_WORD_EDGE,
    AT_NO_WORD_EDGE,
} RegexPlace;

typedef struct {
    int32_t op, a, b;
} RegexStep;

/* Sorted by state, then token. The root is state 0. */
typedef struct {
    int64_t state, token, next;
    int64_t column; /* of the n-gram that ends here, or -1 */
} NgramEdge;

enum { LAST_CODE_POINT = 0x10ffff };

/* Decodes the character at *position, which is before the end, and moves past it. A byte that
 * starts no valid character gives a number above LAST_CODE_POINT. */
int32_t utf8_next(ingot_string text, int64_t *position);

extern const BuiltinFamily text_kernels;
