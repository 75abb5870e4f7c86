/* Built-in kernels on strings, which are UTF-8. All operands are dense. */
#pragma once

#include "kernels/builtin/builtin.h"

#include <locale.h>

enum {
    BEFORE_TEXT_KERNELS = FIRST_KERNEL_OF(FAMILY_TEXT) - 1,
#define KERNEL(id, ...) id,
#include "kernels/builtin/text/list.h"
#undef KERNEL
};

enum { MAX_SPLIT_PROGRAMS = 256 };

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

/* Writes `text` as K_STRING_CASE does, in at most twice its length, and returns the end. Letters
 * beyond ASCII need the C library's Unicode tables. They are opened into *unicode, which starts as
 * 0, when first met. NULL if there are none. */
char *recase_text(ingot_string text, bool upper, locale_t *unicode, char *to);
#define NO_UNICODE_TABLES                                                                          \
    "changing the case of text beyond ASCII needs the locale C.UTF-8; install it"

extern const BuiltinFamily text_kernels;
