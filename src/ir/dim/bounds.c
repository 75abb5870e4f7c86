/* Bounds on sizes, and proofs that one size is at most another. */
#include "ir/dim/pool.h"

/* INT64_MIN as `low` and INT64_MAX as `high` stand for no bound. */
typedef struct {
    int64_t low, high;
} Interval;

static int64_t bound_product(int64_t a, int64_t b) {
    bool unbounded = a == INT64_MIN || a == INT64_MAX || b == INT64_MIN || b == INT64_MAX;
    if (unbounded && a != 0 && b != 0)
        return (a < 0) != (b < 0) ? INT64_MIN : INT64_MAX;
    return saturating_mul(a, b);
}

static Interval range_product(Interval a, Interval b) {
    int64_t p = bound_product(a.low, b.low), q = bound_product(a.low, b.high);
    int64_t r = bound_product(a.high, b.low), s = bound_product(a.high, b.high);
    return (Interval){smaller(smaller(p, q), smaller(r, s)), larger(larger(p, q), larger(r, s))};
}

static Interval range_of(Dim d) {
    Interval sum = {d.constant, d.constant};
    if (!d.terms)
        return sum;
    EACH (term, *d.terms) {
        Interval r = {term->coefficient, term->coefficient};
        for (int i = 0; i < term->count; i++)
            r = range_product(r, (Interval){term->atoms[i]->low, term->atoms[i]->high});
        bool no_low = sum.low == INT64_MIN || r.low == INT64_MIN;
        bool no_high = sum.high == INT64_MAX || r.high == INT64_MAX;
        sum.low = no_low ? INT64_MIN : saturating_add(sum.low, r.low);
        sum.high = no_high ? INT64_MAX : saturating_add(sum.high, r.high);
    }
    return sum;
}

int64_t dim_lowest(Dim d) {
    return range_of(d).low;
}

int64_t dim_highest(Dim d) {
    return range_of(d).high;
}

static Interval quotient_range(Interval a, Interval b) {
    if (b.low > 0 && b.low == b.high)
        return (Interval){size_op_apply(SIZE_DIV, a.low, b.low, 0),
                          size_op_apply(SIZE_DIV, a.high, b.low, 0)};
    if (b.low >= 0)
        return (Interval){smaller(a.low, 0), larger(a.high, 0)};
    int64_t reach = larger(a.high, saturating_mul(a.low, -1));
    return (Interval){reach == INT64_MAX ? INT64_MIN : -reach, reach};
}

void bound_atom(DimAtom *atom) {
    Interval a = range_of(atom->a), b = range_of(atom->b), c = range_of(atom->c), r = {0, 1};
    switch (atom->op) {
    case SIZE_DIV: r = quotient_range(a, b); break;
    case SIZE_SMALLER: r = (Interval){smaller(a.low, b.low), smaller(a.high, b.high)}; break;
    case SIZE_LARGER: r = (Interval){larger(a.low, b.low), larger(a.high, b.high)}; break;
    case SIZE_SELECT: r = (Interval){smaller(b.low, c.low), larger(b.high, c.high)}; break;
    case SIZE_SLICE: r = (Interval){smaller(a.low, 1), a.high}; break;
    default: break;
    }
    atom->low = r.low;
    atom->high = r.high;
}

static bool prove_not_negative(Dim d, int *fuel);

/* Proves rest + weight * atom >= 0 from what the atom's operands say about it. */
static bool prove_through(Dim rest, Dim weight, const DimAtom *atom, int *fuel) {
    bool rising = dim_lowest(weight) >= 0;
    if (!rising && dim_highest(weight) > 0)
        return false;
    if (!is_moderate(atom->a) || !is_moderate(atom->b) || !is_moderate(atom->c))
        return false;
    if (atom->op == SIZE_DIV) {
        /* k * (a / k) lies in [a - k + 1, a], and k * d > -k means d >= 0. */
        Dim k = atom->b, slack = dim_sub(k, dim_of(1));
        Dim scaled_atom = rising ? dim_sub(atom->a, slack) : atom->a;
        Dim scaled = dim_add(dim_mul(k, rest), dim_mul(weight, scaled_atom));
        return prove_not_negative(dim_add(scaled, slack), fuel);
    }
    Dim first = atom->op == SIZE_SELECT ? atom->c : atom->a;
    bool either_will_do = atom->op == (rising ? SIZE_LARGER : SIZE_SMALLER);
    if (prove_not_negative(dim_add(rest, dim_mul(weight, first)), fuel) == either_will_do)
        return either_will_do;
    return prove_not_negative(dim_add(rest, dim_mul(weight, atom->b)), fuel);
}

static bool says_more_than_its_bounds(const DimAtom *atom) {
    if (atom->op == SIZE_DIV)
        return dim_is_static(atom->b) && atom->b.constant > 1;
    return atom->op == SIZE_SMALLER || atom->op == SIZE_LARGER || atom->op == SIZE_SELECT;
}

static bool prove_not_negative(Dim d, int *fuel) {
    if (dim_magnitude(d) == INT64_MAX)
        return false;
    if (dim_lowest(d) >= 0)
        return true;
    if (!d.terms || !is_moderate(d) || dim_estimate(d) < 0)
        return false;
    DimPool *pool = d.terms->pool;
    EACH (term, *d.terms)
        for (int i = 0; i < term->count; i++) {
            if (!says_more_than_its_bounds(term->atoms[i]))
                continue;
            if (--*fuel < 0)
                return false;
            Dim rest = dim_sub(d, term_product(pool, term->coefficient, term, -1));
            Dim weight = term_product(pool, term->coefficient, term, i);
            if (prove_through(rest, weight, term->atoms[i], fuel))
                return true;
        }
    return false;
}

bool dim_at_most(Dim a, Dim b) {
    if (a.terms == b.terms)
        return a.constant <= b.constant;
    if (dim_highest(a) <= dim_lowest(b))
        return true;
    int fuel = 16;
    return dim_magnitude(a) < INT64_MAX && prove_not_negative(dim_sub(b, a), &fuel);
}
