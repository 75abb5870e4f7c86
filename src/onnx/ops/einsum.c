/* Einsum, as views and one matmul for each further operand, from left to right. */
#include "onnx/ops/formulas.h"

#include <string.h>

/* A label is a number: first the axes of the ellipsis, then the letters in ASCII's order. That is
 * also the order of an implicit result. */
enum { FIRST_LETTER = MAX_RANK, LABEL_COUNT = FIRST_LETTER + 52 };

typedef struct {
    int rank, labels[MAX_RANK];
    Value *value;
} Term;

typedef struct {
    Builder *b;
    Dim sizes[LABEL_COUNT];
    int uses[LABEL_COUNT]; /* by the result, and by the terms not yet multiplied in */
} Einsum;

static int find_label(const Term *term, int label) {
    for (int i = 0; i < term->rank; i++)
        if (term->labels[i] == label)
            return i;
    return -1;
}

static void add_label(Builder *b, Term *term, int label) {
    if (term->rank == MAX_RANK)
        ir_unsupported(b, "a term of the equation has more than %d axes", MAX_RANK);
    term->labels[term->rank++] = label;
}

/* Ellipses are aligned at their ends, as in broadcasting. */
static void add_ellipsis(Builder *b, Term *term, int rank) {
    for (int label = FIRST_LETTER - rank; label < FIRST_LETTER; label++)
        add_label(b, term, label);
}

static Term parse_term(Builder *b, const char *text, size_t length, int ellipsis_rank) {
    Term term = {0};
    bool had_ellipsis = false;
    for (const char *c = text; c < text + length; c++) {
        if (*c >= 'A' && *c <= 'Z') {
            add_label(b, &term, FIRST_LETTER + *c - 'A');
        } else if (*c >= 'a' && *c <= 'z') {
            add_label(b, &term, FIRST_LETTER + 26 + *c - 'a');
        } else if (!had_ellipsis && strncmp(c, "...", 3) == 0) {
            add_ellipsis(b, &term, ellipsis_rank);
            had_ellipsis = true;
            c += 2;
        } else {
            ir_invalid(b, "the term '%.*s' may hold only letters and one '...'", (int)length, text);
        }
    }
    return term;
}

/* Brings the term's axes into the order of `wanted`, which has all its labels and perhaps more. */
static Value *arrange(const Einsum *e, const Term *term, const Term *wanted) {
    int order[MAX_RANK], count = 0;
    Dim dims[MAX_RANK];
    for (int i = 0; i < wanted->rank; i++) {
        int axis = find_label(term, wanted->labels[i]);
        dims[i] = axis < 0 ? dim_of(1) : term->value->shape.dims[axis];
        if (axis >= 0)
            order[count++] = axis;
    }
    return ir_reshape(e->b, ir_transpose(e->b, term->value, order), (Shape){wanted->rank, dims});
}

static void drop_axis(Term *term, int axis) {
    term->rank--;
    memmove(term->labels + axis, term->labels + axis + 1,
            (size_t)(term->rank - axis) * sizeof(int));
}

static void take_diagonals(Builder *b, Term *term) {
    for (int second = term->rank - 1; second > 0; second--) {
        int first = find_label(term, term->labels[second]);
        if (first == second)
            continue;
        Value *x = ir_move_axis(b, term->value, second, first + 1);
        Dim n = ir_require_equal(b, x->shape.dims[first], x->shape.dims[first + 1],
                                 "the axes of a diagonal");
        Dim dims[MAX_RANK];
        drop_axis(term, second);
        for (int i = 0; i < term->rank; i++)
            dims[i] = i == first ? dim_mul(n, n) : x->shape.dims[i + (i > first)];
        x = ir_reshape(b, x, (Shape){term->rank, dims});
        term->value = ir_slice(b, x, first, dim_of(0), n, dim_add(n, dim_of(1)));
    }
}

/* Sums over the labels that nothing later needs, other than `partner`. */
static void sum_unused(const Einsum *e, Term *term, const Term *partner) {
    for (int axis = term->rank - 1; axis >= 0; axis--) {
        int label = term->labels[axis];
        if (e->uses[label] > 0 || find_label(partner, label) >= 0)
            continue;
        term->value = ir_squeeze(e->b, ir_reduce(e->b, S_ADD, term->value, 1u << axis), axis);
        drop_axis(term, axis);
    }
}

static Term joined(Builder *b, Term head, const Term *middle, const Term *tail) {
    for (int i = 0; i < middle->rank + tail->rank; i++)
        add_label(b, &head, i < middle->rank ? middle->labels[i] : tail->labels[i - middle->rank]);
    return head;
}

static Shape shape_of(const Einsum *e, const Term *term) {
    Dim *dims = NEW(e->b->arena, Dim, term->rank);
    for (int i = 0; i < term->rank; i++)
        dims[i] = e->sizes[term->labels[i]];
    return (Shape){term->rank, dims};
}

static Value *as_matrices(const Einsum *e, const Term *term, const Term *batch, const Term *rows,
                          const Term *columns) {
    if (batch->rank + 2 > MAX_RANK)
        ir_unsupported(e->b, "a product has more than %d batch axes", MAX_RANK - 2);
    Term order = joined(e->b, *batch, rows, columns);
    Dim dims[MAX_RANK];
    for (int i = 0; i < batch->rank; i++)
        dims[i] = e->sizes[batch->labels[i]];
    dims[batch->rank] = shape_elements(shape_of(e, rows));
    dims[batch->rank + 1] = shape_elements(shape_of(e, columns));
    return ir_reshape(e->b, arrange(e, term, &order), (Shape){batch->rank + 2, dims});
}

static Term multiply(const Einsum *e, const Term *left, const Term *right) {
    Builder *b = e->b;
    Term batch = {0}, rows = {0}, summed = {0}, columns = {0};
    for (int i = 0; i < left->rank; i++) {
        int label = left->labels[i];
        add_label(b,
                  find_label(right, label) < 0 ? &rows
                  : e->uses[label]             ? &batch
                                               : &summed,
                  label);
    }
    for (int i = 0; i < right->rank; i++)
        if (find_label(left, right->labels[i]) < 0)
            add_label(b, &columns, right->labels[i]);
    Term product = joined(b, batch, &rows, &columns);
    if (summed.rank == 0) {
        product.value = ir_mul(b, arrange(e, left, &product), arrange(e, right, &product));
        return product;
    }
    Value *y = ir_matmul(b, as_matrices(e, left, &batch, &rows, &summed),
                         as_matrices(e, right, &batch, &summed, &columns));
    product.value = ir_reshape(b, y, shape_of(e, &product));
    return product;
}

static char *without_spaces(Arena *arena, const char *text) {
    char *copy = NEW(arena, char, strlen(text) + 1), *end = copy;
    for (; *text; text++)
        if (*text != ' ')
            *end++ = *text;
    return copy;
}

static Term *parse_operands(const Lowering *l, const char *text) {
    Term *terms = NEW(l->arena, Term, l->input_count);
    for (int i = 0; i < l->input_count; i++) {
        Value *x = l->inputs[i];
        size_t length = strcspn(text, ",");
        if (!x || (text[length] == ',') != (i + 1 < l->input_count))
            ir_invalid(l->b, "the equation needs one term for each of the %d inputs",
                       l->input_count);
        int letters = parse_term(l->b, text, length, 0).rank;
        terms[i] = parse_term(l->b, text, length, (int)larger(x->shape.rank - letters, 0));
        if (terms[i].rank != x->shape.rank)
            ir_invalid(l->b, "the term '%.*s' does not fit an input of rank %d", (int)length, text,
                       x->shape.rank);
        terms[i].value = dtype_size(x->dtype) < 4 ? ir_cast(l->b, x, INGOT_INT32) : x;
        text += length + 1;
    }
    return terms;
}

/* `text` is NULL for an implicit result. */
static Term parse_result(Builder *b, const char *text, const Term *terms, int count) {
    int occurrences[LABEL_COUNT] = {0}, ellipsis_rank = 0;
    for (int i = 0; i < count; i++)
        for (int axis = 0; axis < terms[i].rank; axis++)
            occurrences[terms[i].labels[axis]]++;
    for (int label = 0; label < FIRST_LETTER; label++)
        ellipsis_rank += occurrences[label] > 0;
    Term result = parse_term(b, text ? text : "...", text ? strlen(text) : 3, ellipsis_rank);
    for (int label = FIRST_LETTER; label < LABEL_COUNT && !text; label++)
        if (occurrences[label] == 1)
            add_label(b, &result, label);
    for (int i = 0; i < result.rank; i++)
        if (!occurrences[result.labels[i]] || find_label(&result, result.labels[i]) != i)
            ir_invalid(b, "the result '%s' repeats a letter, or has one that no input has", text);
    return result;
}

static Value *lower_einsum(Lowering *l) {
    Builder *b = l->b;
    require_attr(l, "equation");
    char *equation = without_spaces(l->arena, attr_string(l, "equation", ""));
    char *arrow = strstr(equation, "->");
    if (arrow)
        *arrow = '\0';
    Term *terms = parse_operands(l, equation);
    Term result = parse_result(b, arrow ? arrow + 2 : NULL, terms, l->input_count);

    Einsum e = {b};
    for (Term *term = terms; term < terms + l->input_count; term++) {
        take_diagonals(b, term);
        for (int axis = 0; axis < term->rank; axis++) {
            Dim size = term->value->shape.dims[axis], *known = &e.sizes[term->labels[axis]];
            bool first = e.uses[term->labels[axis]]++ == 0;
            *known = first ? size : ir_broadcast_shapes(b, SHAPE(*known), SHAPE(size)).dims[0];
        }
    }
    for (int axis = 0; axis < result.rank; axis++)
        e.uses[result.labels[axis]]++;
    Term product = {0};
    for (Term *term = terms; term < terms + l->input_count; term++) {
        for (int axis = 0; axis < term->rank; axis++)
            e.uses[term->labels[axis]]--;
        term->value = ir_broadcast(b, term->value, shape_of(&e, term));
        sum_unused(&e, term, &product);
        product = term == terms ? *term : multiply(&e, &product, term);
    }
    return ir_cast(b, arrange(&e, &product, &result), l->inputs[0]->dtype);
}

const OpDef einsum_ops[] = {
    {"Einsum", 12, {1, VARIADIC}, NUMBERS, lower_einsum},
    {0},
};
