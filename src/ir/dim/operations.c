/* The operations on sizes that polynomials cannot express. Each makes an atom as a last resort. */
#include "ir/dim/pool.h"

static Dim binary_atom(SizeOp op, Dim a, Dim b) {
    return atom_of(op, a, b, dim_of(0));
}

bool dim_precedes(Dim a, Dim b) {
    if (a.terms == b.terms)
        return a.constant < b.constant;
    return !b.terms || (a.terms && a.terms->id < b.terms->id);
}

static Dim commutative_atom(SizeOp op, Dim a, Dim b) {
    return dim_precedes(a, b) ? binary_atom(op, a, b) : binary_atom(op, b, a);
}

/* (p / m + rest) / k is (p + m * rest) / (m * k). */
static bool merge_quotients(Dim a, int64_t k, Dim *out) {
    EACH (term, *a.terms) {
        const DimAtom *inner = term->atoms[0];
        if (term->count != 1 || term->coefficient != 1 || inner->op != SIZE_DIV ||
            !dim_is_static(inner->b) || inner->b.constant < 2 || !is_moderate(inner->a) ||
            !is_moderate(inner->b))
            continue;
        Dim rest = dim_sub(a, term_product(a.terms->pool, 1, term, -1));
        *out = dim_div(dim_add(inner->a, dim_mul(inner->b, rest)), dim_of(inner->b.constant * k));
        return true;
    }
    return false;
}

/* For a moderate symbolic `a` and k > 1. */
static Dim divide_by_constant(Dim a, int64_t k) {
    DimPool *pool = a.terms->pool;
    int64_t common = k;
    EACH (term, *a.terms)
        if (term->coefficient % k != 0)
            common = common_divisor(common, term->coefficient);
    Dim whole = dim_of(size_op_apply(SIZE_DIV, a.constant, k, 0));
    Dim rest = dim_of((a.constant - whole.constant * k) / common);
    EACH (term, *a.terms) {
        if (term->coefficient % k == 0)
            whole = dim_add(whole, term_product(pool, term->coefficient / k, term, -1));
        else
            rest = dim_add(rest, term_product(pool, term->coefficient / common, term, -1));
    }
    if (dim_is_static(rest))
        return whole;
    Dim part;
    if (!merge_quotients(rest, k / common, &part))
        part = binary_atom(SIZE_DIV, rest, dim_of(k / common));
    return dim_add(whole, part);
}

Dim dim_div(Dim a, Dim b) {
    if (!a.terms && !b.terms)
        return dim_of(size_op_apply(SIZE_DIV, a.constant, b.constant, 0));
    if (dim_is(a, 0) || dim_is(b, 0) || dim_is(b, 1) || dim_is(b, -1))
        return dim_mul(a, b);
    if (!is_moderate(a) || !is_moderate(b))
        return binary_atom(SIZE_DIV, a, b);
    if (!b.terms)
        return b.constant > 0 ? divide_by_constant(a, b.constant)
                              : divide_by_constant(dim_sub(dim_of(0), a), -b.constant);
    Dim quotient;
    if (dim_divide_exactly(a, b, &quotient))
        return dim_select(b, quotient, dim_of(0));
    return binary_atom(SIZE_DIV, a, b);
}

Dim dim_ceil_div(Dim a, Dim b) {
    if (a.terms && dim_is_static(b) && b.constant > 0 && is_moderate(a) && is_moderate(b))
        return dim_div(dim_add(a, dim_of(b.constant - 1)), b);
    return dim_sub(dim_of(0), dim_div(dim_sub(dim_of(0), a), b));
}

Dim dim_mod(Dim a, Dim b) {
    if (!a.terms && !b.terms && b.constant != 0) {
        int64_t remainder = b.constant == -1 ? 0 : a.constant % b.constant;
        bool wrong_sign = remainder != 0 && (remainder < 0) != (b.constant < 0);
        return dim_of(wrong_sign ? remainder + b.constant : remainder);
    }
    Dim quotient;
    if (dim_divide_exactly(a, b, &quotient))
        return dim_of(0);
    return dim_sub(a, dim_mul(b, dim_div(a, b)));
}

/* Whether `op` would pick `a` over `b`. */
static bool wins(SizeOp op, Dim a, Dim b) {
    return op == SIZE_SMALLER ? dim_at_most(a, b) : dim_at_most(b, a);
}

static Dim extreme(SizeOp op, Dim a, Dim b) {
    if (wins(op, a, b))
        return a;
    if (wins(op, b, a))
        return b;
    if (!a.terms)
        return extreme(op, b, a);
    if (!b.terms && a.constant != 0 && is_moderate(a) && is_moderate(b)) {
        Dim shift = dim_of(a.constant);
        return dim_add(extreme(op, dim_sub(a, shift), dim_sub(b, shift)), shift);
    }
    const DimAtom *inner = dim_as_atom(a);
    if (inner && inner->op == op && wins(op, b, inner->b))
        return extreme(op, inner->a, b);
    return commutative_atom(op, a, b);
}

Dim dim_min(Dim a, Dim b) {
    return extreme(SIZE_SMALLER, a, b);
}

Dim dim_max(Dim a, Dim b) {
    return extreme(SIZE_LARGER, a, b);
}

static bool provably_less(Dim a, Dim b) {
    if (dim_highest(a) < dim_lowest(b))
        return true;
    return a.constant != INT64_MAX && !dim_is(b, INT64_MAX) &&
           dim_at_most(dim_add(a, dim_of(1)), b);
}

Dim dim_less(Dim a, Dim b) {
    if (dim_at_most(b, a))
        return dim_of(0);
    return provably_less(a, b) ? dim_of(1) : binary_atom(SIZE_LESS, a, b);
}

static bool is_truth(Dim d) {
    return dim_lowest(d) >= 0 && dim_highest(d) <= 1;
}

/* As an even size is never 1. */
static bool steps_over(Dim size, Dim number) {
    if (!size.terms || number.terms)
        return false;
    int64_t step = 0;
    for (int i = 0; i < size.terms->count; i++)
        step = common_divisor(step, size.terms->items[i].coefficient);
    return (size.constant % step - number.constant % step) % step != 0;
}

Dim dim_equal(Dim a, Dim b) {
    if (a.terms == b.terms)
        return dim_of(a.constant == b.constant);
    if (provably_less(a, b) || provably_less(b, a) || steps_over(a, b) || steps_over(b, a))
        return dim_of(0);
    if (dim_at_most(a, b) && dim_at_most(b, a))
        return dim_of(1);
    if (!b.terms && is_truth(a))
        return b.constant ? a : dim_sub(dim_of(1), a);
    return commutative_atom(SIZE_EQUAL, a, b);
}

Dim dim_select(Dim condition, Dim a, Dim b) {
    if (dim_same(a, b) || dim_lowest(condition) > 0 || dim_highest(condition) < 0)
        return a;
    if (dim_is_static(condition))
        return b;
    if (condition.constant == 1 && is_truth(condition) &&
        dim_as_atom(dim_sub(dim_of(1), condition)))
        return dim_select(dim_sub(dim_of(1), condition), b, a);
    if (is_truth(condition) && dim_is(a, 1) && dim_is(b, 0))
        return condition;
    if (dim_same(condition, a) && dim_is(b, 0))
        return a;
    const DimAtom *test = dim_as_atom(condition);
    bool in_order = test && dim_same(test->a, a) && dim_same(test->b, b);
    bool swapped = test && dim_same(test->a, b) && dim_same(test->b, a);
    if ((in_order || swapped) && test->op == SIZE_EQUAL)
        return b;
    if ((in_order || swapped) && test->op == SIZE_LESS)
        return in_order ? dim_min(a, b) : dim_max(a, b);
    return atom_of(SIZE_SELECT, condition, a, b);
}
