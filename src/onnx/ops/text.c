/* Operators on strings. */
#include "kernels/builtin/text.h"
#include "base/map.h"
#include "onnx/ops/formulas.h"
#include "onnx/ops/regex.h"
#include "onnx/ops/tables.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static Value *map_strings(Builder *b, KernelId kernel, Value *x, DType to, Shape params) {
    return call_kernel(b, kernel, &x, 1, (TensorType){to, x->shape}, params);
}

static DType widest_of_kind(DType dtype) {
    DTypeKind kind = dtype_kind(dtype);
    return kind == KIND_FLOAT ? INGOT_DOUBLE : dtype == INGOT_UINT64 ? INGOT_UINT64 : INGOT_INT64;
}

Value *cast_text(Lowering *l, Value *x, DType to) {
    Builder *b = l->b;
    if (x->dtype == to)
        return x;
    if (x->dtype == INGOT_STRING) {
        DType read_as = to == INGOT_BOOL ? INGOT_DOUBLE : widest_of_kind(to);
        return ir_cast(b, map_strings(b, K_STRING_PARSE, x, read_as, SCALAR_SHAPE), to);
    }
    bool narrow_float = dtype_kind(x->dtype) == KIND_FLOAT && x->dtype != INGOT_DOUBLE;
    x = ir_cast(b, x, narrow_float ? INGOT_FLOAT : widest_of_kind(x->dtype));
    return map_strings(b, K_STRING_FORMAT, x, INGOT_STRING, SCALAR_SHAPE);
}

static Value *lower_string_concat(Lowering *l) {
    Builder *b = l->b;
    require_type(l, l->inputs[1], STRINGS, "the second input");
    Shape shape = ir_broadcast_shapes(b, l->inputs[0]->shape, l->inputs[1]->shape);
    return call_kernel(
        b, K_STRING_CONCAT,
        OPERANDS(ir_broadcast(b, l->inputs[0], shape), ir_broadcast(b, l->inputs[1], shape)),
        (TensorType){INGOT_STRING, shape}, SCALAR_SHAPE);
}

/* Runs a kernel that splits its first operand's strings. Gives the pieces [n, width] and their
 * counts [n]. It splits twice: first only to learn how many pieces there are. */
static Values split_strings(Builder *b, KernelId kernel, Value *const *operands, int count,
                            Shape params) {
    Dim n = operands[0]->shape.dims[0], sizes[] = {n, dim_of(0)};
    TensorType outputs[] = {{INGOT_STRING, {2, sizes}}, {INGOT_INT64, SHAPE(n)}};
    Call call = {kernel, operands, count, outputs, 2, params};
    Value *counts = ir_call(b, &call).items[1];
    Value *most = ir_binary(b, S_MAX, ir_squeeze(b, ir_reduce(b, S_MAX, counts, 1), 0),
                            ir_like(b, counts, 0));
    sizes[1] = ir_read_count(b, most);
    return ir_call(b, &call);
}

/* Pieces [n, width], in the shape of the input with one more axis. */
static Value *pieces_of_input(const Lowering *l, Value *pieces) {
    Shape shape = l->inputs[0]->shape;
    require_rank(l, l->inputs[0], 0, MAX_RANK - 1, "the input");
    Dim dims[MAX_RANK];
    for (int i = 0; i < shape.rank; i++)
        dims[i] = shape.dims[i];
    dims[shape.rank] = pieces->shape.dims[1];
    return ir_reshape(l->b, pieces, (Shape){shape.rank + 1, dims});
}

static Value *lower_string_split(Lowering *l) {
    Builder *b = l->b;
    Value *delimiter = text_constant(b, attr_string(l, "delimiter", ""));
    Dim most = dim_of(smaller(larger(attr_int(l, "maxsplit", -1), -1), DIM_LIMIT));
    Values split = split_strings(b, K_STRING_SPLIT, OPERANDS(flattened(b, l->inputs[0]), delimiter),
                                 SHAPE(most));
    l->outputs[1] = ir_reshape(b, split.items[1], l->inputs[0]->shape);
    return pieces_of_input(l, split.items[0]);
}

static Values find_tokens(const Lowering *l) {
    Builder *b = l->b;
    Texts separators = attr_texts(l, "separators");
    const char *token = attr_string(l, "tokenexp", "");
    /* Both of these ask for single characters, newlines included. */
    if (separators.count ? separators.count == 1 && separators.items[0].size == 0
                         : strcmp(token, ".") == 0)
        token = "(?s).";
    else if (separators.count)
        token = NULL;
    if ((token && !*token) || separators.count > MAX_SPLIT_PROGRAMS)
        ir_invalid(b, "it needs 'tokenexp', or 1 to %d 'separators'", MAX_SPLIT_PROGRAMS);
    Values operands = {0};
    PUSH(l->arena, operands, flattened(b, l->inputs[0]));
    for (int i = 0; i < (token ? 1 : separators.count); i++)
        PUSH(l->arena, operands,
             compile_regex(b, token ? token : (const char *)separators.items[i].data));
    return split_strings(b, K_REGEX_SPLIT, operands.items, operands.count,
                         SHAPE(dim_of(token != NULL), dim_of(attr_int(l, "mincharnum", 1))));
}

/* Each row is its tokens, between two marks if it is asked for them, and then padding. Where no row
 * has a token, there are no marks either. */
static Value *lower_tokenizer(Lowering *l) {
    Builder *b = l->b;
    Values found = find_tokens(l);
    Value *tokens = found.items[0], *counts = ir_unsqueeze(b, found.items[1], 1);
    bool marked = attr_int(l, "mark", 0);
    Dim marks = marked ? dim_min(tokens->shape.dims[1], dim_of(1)) : dim_of(0);
    tokens = ir_pad(b, tokens, 1, marks, marks, text_constant(b, "\x02"));
    Value *places = iota_along(b, tokens->shape.dims[1], 1, 2), *end = plus(b, counts, marked);
    Value *rest = text_constant(b, attr_string(l, "pad_value", ""));
    if (marked)
        rest = ir_select(b, ir_binary(b, S_EQUAL, places, end), text_constant(b, "\x03"), rest);
    return pieces_of_input(l, ir_select(b, ir_binary(b, S_LESS, places, end), tokens, rest));
}

static Value *recase(Builder *b, Value *x, bool upper) {
    return map_strings(b, K_STRING_CASE, x, INGOT_STRING, SHAPE(dim_of(upper)));
}

static void close_locale(void *locale) {
    if (*(locale_t *)locale)
        freelocale(*(locale_t *)locale);
}

/* Kernels on strings are not folded, so this does their work on an attribute. */
static Value *in_lower_case(const Lowering *l, Texts texts) {
    int64_t *numbers = NEW(l->b->arena, int64_t, texts.count);
    locale_t *unicode = NEW(l->arena, locale_t, 1);
    arena_defer(l->arena, close_locale, unicode);
    for (int i = 0; i < texts.count; i++) {
        ingot_string text = {(const char *)texts.items[i].data, (int64_t)texts.items[i].size};
        char *lower = NEW(l->arena, char, 2 * text.length + 1);
        const char *end = recase_text(text, false, unicode, lower);
        if (!end)
            ir_unsupported(l->b, NO_UNICODE_TABLES);
        numbers[i] =
            ir_intern_string(l->b->module, (Bytes){(uint8_t *)lower, (size_t)(end - lower)});
    }
    return ir_constant(l->b, INGOT_STRING, SHAPE(dim_of(texts.count)), numbers);
}

static Value *positions_of_other_words(const Lowering *l, Value *words, Texts stop_words) {
    Builder *b = l->b;
    Value *places = attr_int(l, "is_case_sensitive", 0)
                        ? find_among(l, words, attr_text_vector(l, "stopwords"))
                        : find_among(l, recase(b, words, false), in_lower_case(l, stop_words));
    return true_positions(b, equals_number(b, places, stop_words.count));
}

static Value *lower_string_normalizer(Lowering *l) {
    enum { NONE, LOWER, UPPER };
    Builder *b = l->b;
    Value *x = l->inputs[0];
    require_rank(l, x, 1, 2, "the input");
    if (x->shape.rank == 2)
        with_shape(l, x, SHAPE(dim_of(1), x->shape.dims[1]), "the input");
    int action = attr_choice(l, "case_change_action", CHOICES("NONE", "LOWER", "UPPER"));
    Value *words = flattened(b, x);
    /* Before the stop words go, so that a search in lower case shares this work. */
    Value *result = action == NONE ? words : recase(b, words, action == UPPER);
    Texts stop_words = attr_texts(l, "stopwords");
    if (stop_words.count) {
        result = ir_gather(b, result, positions_of_other_words(l, words, stop_words), 0);
        Dim none_left = dim_equal(result->shape.dims[0], dim_of(0));
        result = ir_pad(b, result, 0, dim_of(0), none_left, text_constant(b, ""));
    }
    return x->shape.rank == 2 ? ir_unsqueeze(b, result, 0) : result;
}

static Value *lower_regex_full_match(Lowering *l) {
    Value *x = l->inputs[0], *program = compile_regex(l->b, attr_string(l, "pattern", ""));
    return call_kernel(l->b, K_REGEX_MATCH, OPERANDS(x, program),
                       (TensorType){INGOT_BOOL, x->shape}, SCALAR_SHAPE);
}

typedef struct {
    Map edge_by_key;
    NgramEdge *edges; /* with room for one per token */
    int64_t count;
} Trie;

static void add_ngram(Trie *trie, const int64_t *tokens, int64_t length, int64_t column) {
    NgramEdge *edge = NULL;
    for (int64_t i = 0; i < length; i++) {
        int64_t key[] = {edge ? edge->next : 0, tokens[i]};
        void **slot = map_slot(&trie->edge_by_key, key, sizeof key);
        if (!*slot) {
            trie->edges[trie->count] = (NgramEdge){key[0], key[1], trie->count + 1, -1};
            *slot = &trie->edges[trie->count++];
        }
        edge = *slot;
    }
    edge->column = column;
}

static int compare_edges(const void *left, const void *right) {
    const NgramEdge *a = left, *b = right;
    if (a->state != b->state)
        return a->state < b->state ? -1 : 1;
    return (a->token > b->token) - (a->token < b->token);
}

/* The pool lists the single tokens, then the pairs, and so on, starting at `ngram_counts`. */
static Value *build_trie(const Lowering *l, Value *pool, Ints columns) {
    Ints starts = attr_ints(l, "ngram_counts");
    const int64_t *tokens = constant_data(l, pool, "the pool");
    int64_t size = pool->shape.dims[0].constant, ngram = 0;
    Trie trie = {{.arena = l->arena}, NEW(l->arena, NgramEdge, size)};
    for (int length = 1; length <= starts.count; length++) {
        int64_t start = starts.items[length - 1],
                end = length < starts.count ? starts.items[length] : size;
        if (start < 0 || end < start || end > size || (end - start) % length != 0)
            ir_invalid(l->b, "'ngram_counts' does not cut the pool into whole n-grams");
        if (ngram + (end - start) / length > columns.count)
            ir_invalid(l->b, "'ngram_indexes' has fewer entries than the pool has n-grams");
        for (; start < end; start += length)
            add_ngram(&trie, tokens + start, length, columns.items[ngram++]);
    }
    qsort(trie.edges, (size_t)trie.count, sizeof *trie.edges, compare_edges);
    return ir_constant(l->b, INGOT_INT64, SHAPE(dim_of(trie.count), dim_of(4)), trie.edges);
}

static Value *lower_tf_idf(Lowering *l) {
    enum { TF, IDF, TF_IDF };
    Builder *b = l->b;
    Value *x = l->inputs[0], *pool = attr_labels(l, "pool_strings", "pool_int64s");
    require_rank(l, x, 1, 2, "the input");
    require_type(l, x, pool->dtype == INGOT_STRING ? STRINGS : INTEGERS, "the input");
    Ints columns = attr_ints(l, "ngram_indexes");
    int64_t width = 0;
    EACH (column, columns) {
        if (*column < 0 || *column >= INT32_MAX)
            ir_invalid(b, "'ngram_indexes' holds %" PRId64, *column);
        width = larger(width, *column + 1);
    }
    int64_t shortest = attr_int(l, "min_gram_length", 0),
            longest = attr_int(l, "max_gram_length", 0);
    int64_t skips = attr_int(l, "max_skip_count", 0);
    if (shortest < 1 || longest < shortest || skips < 0)
        ir_invalid(b, "n-grams cannot have %" PRId64 " to %" PRId64 " tokens and %" PRId64 " skips",
                   shortest, longest, skips);
    Value *rows = ir_cast(b, x->shape.rank == 1 ? ir_unsqueeze(b, x, 0) : x, pool->dtype);
    Value *y = call_kernel(b, K_COUNT_NGRAMS, OPERANDS(rows, build_trie(l, pool, columns)),
                           (TensorType){INGOT_FLOAT, SHAPE(rows->shape.dims[0], dim_of(width))},
                           SHAPE(dim_of(shortest), dim_of(longest), dim_of(skips)));
    int mode = attr_choice(l, "mode", CHOICES("TF", "IDF", "TFIDF"));
    Value *weights = attr_float_vector(l, "weights");
    if (mode == IDF)
        y = ir_binary(b, S_MIN, y, ir_like(b, y, 1));
    if (mode != TF && weights && width > 0) {
        weights = with_shape(l, weights, SHAPE(dim_of(columns.count)), "'weights'");
        Value *by_column = scatter_rows(
            b, filled(b, INGOT_FLOAT, SHAPE(dim_of(width), dim_of(1)), 1),
            attr_int_vector(l, "ngram_indexes"), ir_unsqueeze(b, weights, 1), SCATTER_REPLACE);
        y = ir_mul(b, y, flattened(b, by_column));
    }
    return x->shape.rank == 1 ? ir_squeeze(b, y, 0) : y;
}

const OpDef text_ops[] = {
    {"StringConcat", 20, {2, 2}, STRINGS, lower_string_concat},
    {"StringSplit", 20, {1, 1}, STRINGS, lower_string_split, .outputs = 2},
    {"StringNormalizer",
     10,
     {1, 1},
     STRINGS,
     lower_string_normalizer,
     .note = "Unicode's simple case mapping is used, whatever the locale."},
    {"RegexFullMatch",
     20,
     {1, 1},
     STRINGS,
     lower_regex_full_match,
     .note = "RE2's syntax, without Unicode classes, and ignoring the case of ASCII only."},
    {"Tokenizer",
     1,
     {1, 1},
     STRINGS,
     lower_tokenizer,
     .domain = MICROSOFT_DOMAIN,
     .note = "Patterns are as for RegexFullMatch."},
    {"TfIdfVectorizer", 9, {1, 1}, STRINGS | INTEGERS, lower_tf_idf},
    {0},
};
