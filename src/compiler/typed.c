#include "compiler/typed.h"

#include <ctype.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *skip_spaces(const char *text) {
    return text + strspn(text, " \t\r\n");
}

static bool take(const char **cursor, const char *word) {
    const char *next = skip_spaces(*cursor);
    if (strncmp(next, word, strlen(word)) != 0)
        return false;
    *cursor = next + strlen(word);
    return true;
}

static bool take_size(const char **cursor, int64_t *out_size) {
    *out_size = -1;
    if (take(cursor, "?") || take(cursor, "-1") || take(cursor, "None"))
        return true;
    const char *next = skip_spaces(*cursor);
    /* "1,024" is more likely one number with a thousands separator than two sizes. */
    if (!isdigit((unsigned char)*next) || (*next == '0' && isdigit((unsigned char)next[1])))
        return false;
    char *end;
    *out_size = strtoll(next, &end, 10);
    *cursor = end;
    return *out_size <= DIM_LIMIT;
}

static bool take_next_size(const char **cursor, int64_t *out_size) {
    static const char *const separators[] = {",", "x", "X", "*", "\u00d7"};
    const char *next = *cursor;
    bool separated = *next == ' ';
    for (size_t i = 0; i < COUNT(separators) && next == *cursor; i++)
        separated |= take(&next, separators[i]);
    if (!separated || !take_size(&next, out_size))
        return false;
    *cursor = next;
    return true;
}

/* Takes the longest shape that starts at the cursor. */
static bool take_shape(Arena *arena, const char **cursor, FixedShape *out_shape) {
    int64_t sizes[MAX_RANK + 1];
    const char *closing = take(cursor, "[") ? "]" : take(cursor, "(") ? ")" : NULL;
    int rank = 0;
    if (!closing || !take(cursor, closing)) {
        if (!take_size(cursor, &sizes[rank++]))
            return false;
        while (rank <= MAX_RANK && take_next_size(cursor, &sizes[rank]))
            rank++;
        if (closing)
            take(cursor, ",");
        if (rank > MAX_RANK || (closing && !take(cursor, closing)))
            return false;
    }
    out_shape->rank = rank;
    out_shape->sizes = COPY(arena, int64_t, sizes, rank);
    return true;
}

bool parse_number(Arena *arena, const char *text, double *out_number) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        arena_raise(arena, out_of_memory());
    char *end;
    *out_number = strtod_l(text, &end, plain);
    freelocale(plain);
    return end != text && !*end && isfinite(*out_number);
}

bool parse_shape(Arena *arena, const char *text, FixedShape *out_shape) {
    return take_shape(arena, &text, out_shape) && !*skip_spaces(text);
}

const char *trimmed(Arena *arena, const char *start, const char *end) {
    start = skip_spaces(start);
    while (end > start && isspace((unsigned char)end[-1]))
        end--;
    return arena_printf(arena, "%.*s", (int)larger(end - start, 0), start);
}

/* The name ends at the first `mark` that a whole shape follows, so "x:0:1,3" is about "x:0". */
static bool take_named_shape(Arena *arena, const char **cursor, char mark, FixedShape *out_shape) {
    for (const char *end = strchr(*cursor, mark); end; end = strchr(end + 1, mark)) {
        const char *next = end + 1;
        if (!take_shape(arena, &next, out_shape))
            continue;
        if (!take(&next, ";") && !take(&next, ",") && *next != ' ' && *skip_spaces(next))
            continue;
        out_shape->input = trimmed(arena, *cursor, end);
        *cursor = skip_spaces(next);
        return *out_shape->input != '\0';
    }
    return false;
}

static NamedShapes parse_entries(Arena *arena, const char *text, const char *advice) {
    NamedShapes shapes = {0};
    char mark = strchr(text, '=') ? '=' : ':';
    const char *cursor = text;
    do {
        FixedShape shape;
        if (!take_named_shape(arena, &cursor, mark, &shape))
            arena_fail(arena, INGOT_ERROR_ARGUMENT, "cannot read '%s'; write %s", text, advice);
        PUSH(arena, shapes, shape);
    } while (*cursor);
    return shapes;
}

NamedShapes parse_named_shapes(Arena *arena, const char *text) {
    return parse_entries(arena, text, "an input's name and its sizes, such as x=1x3x224x224");
}

NamedShapes parse_named_sizes(Arena *arena, const char *text) {
    NamedShapes entries = parse_entries(arena, text, "a name and a size, such as batch=1");
    EACH (entry, entries)
        for (int i = 0; i < larger(entry->rank, 1); i++)
            if (entry->rank == 0 || entry->sizes[i] < 0)
                arena_fail(
                    arena, INGOT_ERROR_ARGUMENT,
                    "'%s' needs a size, or several such as 1,4,8; leave it out to keep it open",
                    entry->input);
    return entries;
}

/* A shell leaves the tilde of NAME=~/FILE alone. */
static const char *expand_home(Arena *arena, const char *path) {
    const char *home = getenv("HOME");
    return home && strncmp(path, "~/", 2) == 0 ? arena_printf(arena, "%s%s", home, path + 1) : path;
}

NamedFile parse_named_file(Arena *arena, const char *text) {
    const char *first = strchr(text, '=');
    if (!first || access(text, F_OK) == 0)
        return (NamedFile){NULL, text};
    /* Either part may hold "=": the split that names an existing file is the one meant. */
    const char *mark = first;
    while (mark && access(expand_home(arena, mark + 1), F_OK) != 0)
        mark = strchr(mark + 1, '=');
    if (!mark)
        mark = first;
    return (NamedFile){trimmed(arena, text, mark), expand_home(arena, mark + 1)};
}

Strings parse_list(Arena *arena, const char *text) {
    Strings names = {0};
    char *name = NEW(arena, char, strlen(text) + 1);
    for (const char *next = skip_spaces(text); *next; next = skip_spaces(next + (*next == ','))) {
        size_t length = 0, kept = 0;
        for (; *next && *next != ','; next++) {
            bool escaped = next[0] == '\\' && next[1];
            next += escaped;
            name[length++] = *next;
            if (escaped || !isspace((unsigned char)*next))
                kept = length;
        }
        if (kept)
            PUSH(arena, names, arena_printf(arena, "%.*s", (int)kept, name));
    }
    if (!names.count)
        arena_fail(arena, INGOT_ERROR_ARGUMENT, "'%s' holds no name", text);
    return names;
}

Strings parse_words(Arena *arena, const char *text) {
    Strings words = {0};
    char *end = NEW(arena, char, strlen(text) + 1);
    for (const char *next = skip_spaces(text); *next; next = skip_spaces(next), end++) {
        PUSH(arena, words, end);
        char quote = 0;
        for (; *next && (quote || !isspace((unsigned char)*next)); next++) {
            if (quote ? *next == quote : *next == '\'' || *next == '"') {
                quote = quote ? 0 : *next;
                continue;
            }
            next += !quote && next[0] == '\\' && next[1];
            *end++ = *next;
        }
        if (quote)
            arena_fail(arena, INGOT_ERROR_ARGUMENT, "a quotation mark (%c) is not closed", quote);
    }
    return words;
}

enum { LONGEST_COMPARED = 64 };

static int folded(char c) {
    return c == '_' ? '-' : tolower((unsigned char)c);
}

/* Insertions, deletions, replacements and swaps of neighbours. */
static int edit_distance(const char *a, const char *b) {
    int rows = (int)strnlen(a, LONGEST_COMPARED), columns = (int)strnlen(b, LONGEST_COMPARED);
    uint8_t cost[LONGEST_COMPARED + 1][LONGEST_COMPARED + 1];
    for (int i = 0; i <= rows; i++) {
        for (int j = 0; j <= columns; j++) {
            int64_t best = i + j;
            if (i && j)
                best = smaller(smaller(cost[i - 1][j], cost[i][j - 1]) + 1,
                               cost[i - 1][j - 1] + (folded(a[i - 1]) != folded(b[j - 1])));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = smaller(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (uint8_t)best;
        }
    }
    return cost[rows][columns];
}

const char *suggest(Arena *arena, const char *given, Strings known) {
    const char *nearest = NULL;
    int length = (int)strnlen(given, LONGEST_COMPARED), least = length / 3 + 2;
    EACH (name, known) {
        int distance = edit_distance(given, *name);
        if (length > 2 && (strstr(*name, given) || (strlen(*name) > 2 && strstr(given, *name))))
            distance = (int)smaller(distance, 2);
        if (distance < least && distance < length) {
            nearest = *name;
            least = distance;
        }
    }
    return nearest ? arena_printf(arena, "; did you mean '%s'?", nearest) : "";
}
