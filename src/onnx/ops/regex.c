/* A recursive-descent compiler of regular expressions. A program's jumps are relative, so a
 * repetition is made by copying its operand's steps. */
#include "onnx/ops/regex.h"

#include "base/utf8.h"
#include "kernels/builtin/text.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_REPEATS = 1000, MOST_NESTING = 200, MOST_STEPS = 1 << 18, UNBOUNDED = -1 };
enum { IGNORE_CASE = 1 << 0, MULTILINE = 1 << 1, DOT_TAKES_NEWLINE = 1 << 2, UNGREEDY = 1 << 3 };

typedef LIST(RegexStep) Steps;

typedef struct {
    Builder *b;
    const char *pattern, *next, *end;
    unsigned flags;
    int depth;
    bool quoting; /* between \Q and \E */
    Steps steps;
} Parser;

/* Each class's ranges, as pairs of characters. */
static const struct {
    const char *name, *ranges;
    size_t length;
} classes[] = {
#define CLASS(name, ranges)                                                                        \
    { name, ranges, sizeof ranges - 1 }
    CLASS("\\d", "09"),           CLASS("\\s", "\t\n\f\r  "),
    CLASS("\\w", "09AZ__az"),     CLASS("alnum:]", "09AZaz"),
    CLASS("alpha:]", "AZaz"),     CLASS("ascii:]", "\0\x7f"),
    CLASS("blank:]", "\t\t  "),   CLASS("cntrl:]", "\0\x1f\x7f\x7f"),
    CLASS("digit:]", "09"),       CLASS("graph:]", "!~"),
    CLASS("lower:]", "az"),       CLASS("print:]", " ~"),
    CLASS("punct:]", "!/:@[`{~"), CLASS("space:]", "\t\r  "),
    CLASS("upper:]", "AZ"),       CLASS("word:]", "09AZ__az"),
    CLASS("xdigit:]", "09AFaf"),
};
enum { ESCAPE_CLASSES = 3 };

static _Noreturn void reject(const Parser *p, const char *problem) {
    ir_invalid(p->b, "the pattern '%.200s' %s, at byte %td", p->pattern, problem,
               p->next - p->pattern);
}

static bool take(Parser *p, const char *text) {
    size_t length = strlen(text);
    if (strncmp(p->next, text, length) != 0)
        return false;
    p->next += length;
    return true;
}

static int32_t take_character(Parser *p) {
    if (p->next == p->end)
        reject(p, "ends too early");
    int64_t length = 0;
    int32_t code = utf8_next((ingot_string){p->next, p->end - p->next}, &length);
    if (code > LAST_CODE_POINT)
        reject(p, "is not UTF-8");
    p->next += length;
    return code;
}

/* Reads `fewest` to `most` digits; -1 if there are too few. */
static int32_t take_number(Parser *p, int base, int fewest, int most) {
    static const char digits[] = "0123456789abcdef";
    int32_t value = 0, count = 0;
    for (; count < most && *p->next >= '0'; count++, p->next++) {
        const char *digit = memchr(digits, *p->next | 0x20, (size_t)base);
        if (!digit)
            break;
        value = value * base + (int32_t)(digit - digits);
    }
    return count >= fewest ? value : -1;
}

static void emit(Parser *p, RegexOp op, int32_t a, int32_t b) {
    if (p->steps.count == MOST_STEPS)
        reject(p, "is too large");
    PUSH(p->b->arena, p->steps, (RegexStep){op, a, b});
}

/* Takes back the steps from `start` on. */
static Steps retract(Parser *p, int start) {
    int count = p->steps.count - start;
    p->steps.count = start;
    return (Steps){count ? COPY(p->b->arena, RegexStep, p->steps.items + start, count) : NULL,
                   count};
}

static void emit_all(Parser *p, Steps steps) {
    EACH (step, steps)
        emit(p, step->op, step->a, step->b);
}

static void emit_range(Parser *p, int32_t low, int32_t high) {
    emit(p, REGEX_RANGE, low, high);
    if (!(p->flags & IGNORE_CASE))
        return;
    if (high >= 0x80 && (low >= 0x80 || high < LAST_CODE_POINT))
        ir_unsupported(p->b,
                       "the pattern ignores the case of letters beyond ASCII; list both cases");
    for (int32_t first = 'A'; first <= 'a'; first += 'a' - 'A')
        if (low < first + 26 && high >= first)
            emit(p, REGEX_RANGE, (int32_t)larger(low, first) ^ 0x20,
                 (int32_t)smaller(high, first + 25) ^ 0x20);
}

static int compare_ranges(const void *a, const void *b) {
    return ((const RegexStep *)a)->a - ((const RegexStep *)b)->a;
}

/* Replaces the ranges from `start` on by their complement. */
static void negate(Parser *p, int start) {
    Steps ranges = retract(p, start);
    if (ranges.count > 1)
        qsort(ranges.items, (size_t)ranges.count, sizeof *ranges.items, compare_ranges);
    int32_t low = 0;
    EACH (range, ranges) {
        if (range->a > low)
            emit(p, REGEX_RANGE, low, range->a - 1);
        low = (int32_t)larger(low, range->b + 1);
    }
    emit(p, REGEX_RANGE, low, LAST_CODE_POINT);
}

static void emit_class(Parser *p, size_t which, bool negated) {
    int start = p->steps.count;
    for (size_t i = 0; i < classes[which].length; i += 2)
        emit_range(p, classes[which].ranges[i], classes[which].ranges[i + 1]);
    if (negated)
        negate(p, start);
}

static bool take_escape_class(Parser *p) {
    if (take(p, "\\p") || take(p, "\\P"))
        ir_unsupported(p->b, "the pattern has a Unicode class; list its characters instead");
    for (size_t i = 0; i < ESCAPE_CLASSES && p->next[0] == '\\'; i++)
        if ((p->next[1] | 0x20) == classes[i].name[1]) {
            emit_class(p, i, p->next[1] != classes[i].name[1]);
            p->next += 2;
            return true;
        }
    return false;
}

static bool take_named_class(Parser *p) {
    if (!strstr(p->next, ":]") || !take(p, "[:"))
        return false;
    bool negated = take(p, "^");
    for (size_t i = ESCAPE_CLASSES; i < COUNT(classes); i++)
        if (take(p, classes[i].name)) {
            emit_class(p, i, negated);
            return true;
        }
    reject(p, "names an unknown class");
}

static int32_t take_literal(Parser *p) {
    static const char letters[] = "afnrtv", controls[] = "\a\f\n\r\t\v";
    if (!take(p, "\\"))
        return take_character(p);
    int32_t code;
    if (take(p, "x{")) {
        code = take_number(p, 16, 1, 6);
        code = take(p, "}") ? code : -1;
    } else if (take(p, "x")) {
        code = take_number(p, 16, 2, 2);
    } else if (*p->next >= '0' && *p->next <= '9') {
        code = take_number(p, 8, *p->next == '0' ? 1 : 2, 3);
    } else {
        code = take_character(p);
        const char *letter = code < 0x80 ? strchr(letters, code) : NULL;
        bool reserved = code >= 0x80 || ((code | 0x20) >= 'a' && (code | 0x20) <= 'z');
        code = letter ? controls[letter - letters] : reserved ? -1 : code;
    }
    if (code < 0 || code > LAST_CODE_POINT)
        reject(p, "has an invalid escape");
    return code;
}

static void parse_brackets(Parser *p) {
    int start = p->steps.count;
    bool negated = take(p, "^");
    do {
        if (take_escape_class(p) || take_named_class(p))
            continue;
        int32_t low = take_literal(p), high = low;
        if (p->next[0] == '-' && p->next[1] != ']' && take(p, "-"))
            high = take_literal(p);
        if (high < low)
            reject(p, "has a range that runs backwards");
        emit_range(p, low, high);
    } while (!take(p, "]"));
    if (negated)
        negate(p, start);
}

/* Anything that consumes one character. */
static void parse_set(Parser *p) {
    int head = p->steps.count;
    emit(p, REGEX_SET, 0, 0);
    if (!p->quoting && take(p, "[")) {
        parse_brackets(p);
    } else if (!p->quoting && take(p, ".")) {
        if (!(p->flags & DOT_TAKES_NEWLINE))
            emit(p, REGEX_RANGE, '\n', '\n');
        negate(p, head + 1);
    } else if (p->quoting || !take_escape_class(p)) {
        int32_t code = p->quoting ? take_character(p) : take_literal(p);
        emit_range(p, code, code);
    }
    p->steps.items[head].a = p->steps.count - head - 1;
}

static void parse_alternatives(Parser *p);

/* After "(?". Returns whether a group follows, and not just the flags. */
static bool parse_flags(Parser *p) {
    static const char letters[] = "imsU";
    for (bool clearing = false; !take(p, ":");) {
        if (take(p, ")"))
            return false;
        const char *letter = memchr(letters, *p->next, strlen(letters));
        if (letter) {
            unsigned flag = 1u << (letter - letters);
            p->flags = clearing ? p->flags & ~flag : p->flags | flag;
            p->next++;
        } else if (clearing || !(clearing = take(p, "-"))) {
            reject(p, "has a kind of group that RE2 does not");
        }
    }
    return true;
}

static void parse_group(Parser *p) {
    unsigned outer_flags = p->flags;
    if (take(p, "?P<") || take(p, "?<")) {
        size_t length = strcspn(p->next, "<>()=!");
        p->next += length;
        if (length == 0 || !take(p, ">"))
            reject(p, "has a look-behind or a badly named group");
    } else if (take(p, "?") && !parse_flags(p)) {
        return;
    }
    if (++p->depth > MOST_NESTING)
        reject(p, "nests too deeply");
    parse_alternatives(p);
    if (!take(p, ")"))
        reject(p, "lacks a ')'");
    p->depth--;
    p->flags = outer_flags;
}

static bool take_place(Parser *p) {
    bool lines = p->flags & MULTILINE;
    const struct {
        const char *text;
        RegexPlace place;
    } places[] = {
        {"^", lines ? AT_LINE_START : AT_TEXT_START},
        {"$", lines ? AT_LINE_END : AT_TEXT_END},
        {"\\A", AT_TEXT_START},
        {"\\z", AT_TEXT_END},
        {"\\b", AT_WORD_EDGE},
        {"\\B", AT_NO_WORD_EDGE},
    };
    for (size_t i = 0; i < COUNT(places); i++)
        if (take(p, places[i].text)) {
            emit(p, REGEX_WHERE, (int32_t)places[i].place, 0);
            return true;
        }
    return false;
}

typedef struct {
    int32_t fewest, most;
} Repeats;

static bool take_repeats(Parser *p, Repeats *out) {
    const char *start = p->next;
    if (take(p, "*") || take(p, "+") || take(p, "?")) {
        *out = (Repeats){*start == '+', *start == '?' ? 1 : UNBOUNDED};
    } else if (take(p, "{")) {
        out->fewest = take_number(p, 10, 1, 8);
        out->most = take(p, ",") ? take_number(p, 10, 1, 8) : out->fewest;
        if (out->fewest < 0 || !take(p, "}"))
            p->next = start; /* the brace is an ordinary character */
        else if (larger(out->fewest, out->most) > MOST_REPEATS ||
                 (out->most != UNBOUNDED && out->most < out->fewest))
            reject(p, "has an invalid count");
    }
    if (p->next == start)
        return false;
    take(p, "?"); /* a lazy quantifier has the same longest match */
    return true;
}

static void repeat(Parser *p, int start, Repeats repeats) {
    Steps body = retract(p, start);
    for (int i = 0; i < repeats.fewest; i++)
        emit_all(p, body);
    for (int i = repeats.fewest; i < (repeats.most == UNBOUNDED ? 1 : repeats.most); i++) {
        emit(p, REGEX_FORK, 1, body.count + 1);
        emit_all(p, body);
    }
    if (repeats.most == UNBOUNDED)
        emit(p, REGEX_FORK, 1, -body.count);
}

static void parse_sequence(Parser *p) {
    while (p->next < p->end && (p->quoting || (*p->next != '|' && *p->next != ')'))) {
        int start = p->steps.count;
        Repeats repeats;
        if (take(p, p->quoting ? "\\E" : "\\Q")) {
            p->quoting = !p->quoting;
            continue;
        }
        if (p->quoting) {
            parse_set(p);
            p->quoting = !take(p, "\\E");
        } else if (take_repeats(p, &repeats)) {
            reject(p, "repeats nothing");
        } else if (take(p, "(")) {
            parse_group(p);
        } else if (!take_place(p)) {
            parse_set(p);
        }
        if (!p->quoting && take_repeats(p, &repeats))
            repeat(p, start, repeats);
    }
}

static void parse_alternatives(Parser *p) {
    LIST(int) exits = {0};
    for (;;) {
        int fork = p->steps.count;
        emit(p, REGEX_FORK, 1, 1);
        parse_sequence(p);
        if (!take(p, "|"))
            break;
        PUSH(p->b->arena, exits, p->steps.count);
        emit(p, REGEX_FORK, 0, 0);
        p->steps.items[fork].b = p->steps.count - fork;
    }
    EACH (at, exits)
        p->steps.items[*at].a = p->steps.items[*at].b = p->steps.count - *at;
}

Value *compile_regex(Builder *b, const char *pattern) {
    Parser p = {b, pattern, pattern, pattern + strlen(pattern)};
    parse_alternatives(&p);
    if (p.next != p.end)
        reject(&p, "has a ')' that closes nothing");
    emit(&p, REGEX_ACCEPT, 0, 0);
    return ir_constant(b, INGOT_INT32, SHAPE(dim_of(p.steps.count), dim_of(3)), p.steps.items);
}
