/* The canonical form of sizes, and the ring operations on it. */
#include "ir/dim/pool.h"

#include <string.h>

/* A polynomial that would outgrow the first two limits is hidden in an atom, which costs only
 * precision. The third bounds the recursion of everything that walks a size. */
enum { MAX_TERMS = 96, MAX_DEGREE = 20, MAX_DEPTH = 1000 };

enum { TYPICAL_SIZE = 64 };

typedef struct {
    int64_t coefficient;
    int count;
    const DimAtom *atoms[MAX_DEGREE];
} Monomial;

/* A polynomial under construction, with its terms in order. */
typedef struct {
    int64_t constant;
    int count;
    Monomial terms[MAX_TERMS];
} Sum;

static const DimTerm no_factors = {.coefficient = 1};

static int term_count(Dim d) {
    return d.terms ? d.terms->count : 0;
}

static int degree(Dim d) {
    return d.terms ? d.terms->items[0].count : 0;
}

/* The constant counts as the last term. */
static DimTerm term_at(Dim d, int i) {
    return i < term_count(d) ? d.terms->items[i] : (DimTerm){.coefficient = d.constant};
}

/* Higher degrees come first. Multiplying keeps this order, which long division relies on. */
static int compare_monomials(const Monomial *a, const Monomial *b) {
    if (a->count != b->count)
        return b->count - a->count;
    for (int i = 0; i < a->count; i++)
        if (a->atoms[i] != b->atoms[i])
            return a->atoms[i]->id - b->atoms[i]->id;
    return 0;
}

static void add_product(Sum *sum, DimTerm a, DimTerm b) {
    Monomial product = {saturating_mul(a.coefficient, b.coefficient)};
    for (int i = 0, j = 0; i < a.count || j < b.count;) {
        bool from_a = j == b.count || (i < a.count && a.atoms[i]->id < b.atoms[j]->id);
        product.atoms[product.count++] = from_a ? a.atoms[i++] : b.atoms[j++];
    }
    if (product.count == 0) {
        sum->constant = saturating_add(sum->constant, product.coefficient);
        return;
    }
    int at = sum->count;
    while (at > 0 && compare_monomials(&sum->terms[at - 1], &product) >= 0)
        at--;
    Monomial *place = &sum->terms[at];
    if (at < sum->count && compare_monomials(place, &product) == 0) {
        place->coefficient = saturating_add(place->coefficient, product.coefficient);
        return;
    }
    memmove(place + 1, place, (size_t)(sum->count++ - at) * sizeof *place);
    *place = product;
}

static Dim intern(DimPool *pool, const Sum *sum) {
    int64_t key[MAX_TERMS * (MAX_DEGREE + 2)];
    size_t length = 0;
    int count = 0;
    for (const Monomial *m = sum->terms; m < sum->terms + sum->count; m++) {
        if (m->coefficient == 0)
            continue;
        count++;
        key[length++] = m->coefficient;
        key[length++] = m->count;
        for (int i = 0; i < m->count; i++)
            key[length++] = m->atoms[i]->id;
    }
    if (count == 0)
        return dim_of(sum->constant);
    void **slot = map_slot(&pool->polynomials, key, length * sizeof *key);
    if (!*slot) {
        DimTerm *items = NEW(pool->arena, DimTerm, count), *next = items;
        for (const Monomial *m = sum->terms; m < sum->terms + sum->count; m++)
            if (m->coefficient != 0)
                *next++ = (DimTerm){m->coefficient, m->count,
                                    COPY(pool->arena, const DimAtom *, m->atoms, m->count)};
        DimTerms terms = {pool, pool->polynomial_count++, count, items};
        *slot = COPY(pool->arena, DimTerms, &terms, 1);
    }
    return (Dim){sum->constant, *slot};
}

static Dim from_term(DimPool *pool, DimTerm term) {
    Sum sum;
    sum.constant = sum.count = 0;
    add_product(&sum, term, no_factors);
    return intern(pool, &sum);
}

static Dim from_atom(DimPool *pool, const DimAtom *atom) {
    if (atom->low == atom->high && atom->op != SIZE_VARIABLE)
        return dim_of(atom->low);
    return from_term(pool, (DimTerm){1, 1, &atom});
}

Dim term_product(DimPool *pool, int64_t coefficient, const DimTerm *term, int omitted) {
    const DimAtom *atoms[MAX_DEGREE];
    int count = 0;
    for (int i = 0; i < term->count; i++)
        if (i != omitted)
            atoms[count++] = term->atoms[i];
    return from_term(pool, (DimTerm){coefficient, count, atoms});
}

DimPool *dim_pool_create(Arena *arena) {
    DimPool pool = {arena, {arena}, {arena}};
    return COPY(arena, DimPool, &pool, 1);
}

Dim dim_symbol(DimPool *pool, const char *name, int64_t low, int64_t high) {
    AtomRecord *record = NEW(pool->arena, AtomRecord, 1);
    record->atom =
        (DimAtom){SIZE_VARIABLE, .id = pool->atom_count++,
                  .name = arena_printf(pool->arena, "%s", name), .low = low, .high = high};
    record->estimate = larger(low, smaller(high, TYPICAL_SIZE));
    return from_atom(pool, &record->atom);
}

void dim_expect(Dim symbol, int64_t likely) {
    ((AtomRecord *)dim_as_symbol(symbol))->estimate = likely;
}

static int depth_of(Dim d) {
    int64_t depth = 0;
    for (int t = 0; t < term_count(d); t++)
        for (int i = 0; i < d.terms->items[t].count; i++)
            depth = larger(depth, ((const AtomRecord *)d.terms->items[t].atoms[i])->depth);
    return (int)depth;
}

static Dim atom_in(DimPool *pool, SizeOp op, Dim a, Dim b, Dim c) {
    const Dim key[] = {dim_of(op), a, b, c};
    AtomRecord *record = map_get(&pool->atoms, key, sizeof key);
    if (!record) {
        record = NEW(pool->arena, AtomRecord, 1);
        record->depth = 1 + (int)larger(depth_of(a), larger(depth_of(b), depth_of(c)));
        if (record->depth > MAX_DEPTH)
            arena_fail(pool->arena, INGOT_ERROR_UNSUPPORTED,
                       "a size is computed in more than %d nested steps; give the inputs fixed "
                       "shapes",
                       MAX_DEPTH);
        record->atom = (DimAtom){op, a, b, c, .id = pool->atom_count++};
        bound_atom(&record->atom);
        record->estimate = size_op_apply(op, dim_estimate(a), dim_estimate(b), dim_estimate(c));
        /* A length between two unknown ends is no shorter for their having one estimate. */
        if (op == SIZE_LARGER && dim_is(b, 0) && dim_estimate(a) == 0)
            record->estimate = smaller(record->atom.high, TYPICAL_SIZE);
        *map_slot(&pool->atoms, key, sizeof key) = record;
    }
    return from_atom(pool, &record->atom);
}

Dim atom_of(SizeOp op, Dim a, Dim b, Dim c) {
    return atom_in(a.terms ? a.terms->pool : pool_of(b, c), op, a, b, c);
}

Dim dim_slice(DimPool *pool, Dim rows) {
    return atom_in(pool, SIZE_SLICE, rows, dim_of(0), dim_of(0));
}

static Dim hidden(Dim d) {
    return d.terms && !dim_as_atom(d) ? atom_of(SIZE_DIV, d, dim_of(1), dim_of(0)) : d;
}

static Dim add_multiple(Dim a, Dim b, int64_t factor) {
    if (term_count(a) + term_count(b) > MAX_TERMS)
        a = hidden(a), b = hidden(b);
    Sum sum;
    sum.constant = sum.count = 0;
    for (int i = 0; i <= term_count(a); i++)
        add_product(&sum, term_at(a, i), no_factors);
    for (int i = 0; i <= term_count(b); i++)
        add_product(&sum, term_at(b, i), (DimTerm){.coefficient = factor});
    return intern(a.terms || b.terms ? pool_of(a, b) : NULL, &sum);
}

Dim dim_add(Dim a, Dim b) {
    if (a.terms && b.terms)
        return add_multiple(a, b, 1);
    return (Dim){saturating_add(a.constant, b.constant), a.terms ? a.terms : b.terms};
}

Dim dim_sub(Dim a, Dim b) {
    int64_t constant;
    if (__builtin_sub_overflow(a.constant, b.constant, &constant))
        constant = b.constant < 0 ? INT64_MAX : INT64_MIN;
    if (!b.terms)
        return (Dim){constant, a.terms};
    return add_multiple((Dim){constant, a.terms}, (Dim){0, b.terms}, -1);
}

Dim dim_mul(Dim a, Dim b) {
    if (!a.terms && !b.terms)
        return dim_of(saturating_mul(a.constant, b.constant));
    if (dim_is(a, 1) || dim_is(b, 1))
        return dim_is(a, 1) ? b : a;
    if ((term_count(a) + 1) * (term_count(b) + 1) > MAX_TERMS + 1 ||
        degree(a) + degree(b) > MAX_DEGREE)
        a = hidden(a), b = hidden(b);
    Sum sum;
    sum.constant = sum.count = 0;
    for (int i = 0; i <= term_count(a); i++)
        for (int j = 0; j <= term_count(b); j++)
            add_product(&sum, term_at(a, i), term_at(b, j));
    return intern(a.terms || b.terms ? pool_of(a, b) : NULL, &sum);
}

static bool divide_term(DimPool *pool, DimTerm a, DimTerm b, Dim *out_quotient) {
    if (b.coefficient == 0 || a.coefficient == INT64_MIN || a.coefficient % b.coefficient != 0)
        return false;
    const DimAtom *left[MAX_DEGREE];
    int count = 0, matched = 0;
    for (int i = 0; i < a.count; i++) {
        if (matched < b.count && a.atoms[i] == b.atoms[matched])
            matched++;
        else
            left[count++] = a.atoms[i];
    }
    if (matched < b.count)
        return false;
    *out_quotient = from_term(pool, (DimTerm){a.coefficient / b.coefficient, count, left});
    return true;
}

bool dim_divide_exactly(Dim a, Dim b, Dim *out_quotient) {
    Dim quotient = dim_of(0);
    for (int step = 0; !dim_is(a, 0); step++) {
        Dim part;
        if (step > MAX_TERMS ||
            !divide_term(a.terms ? a.terms->pool : NULL, term_at(a, 0), term_at(b, 0), &part))
            return false;
        Dim taken = dim_mul(part, b);
        a = dim_sub(a, taken);
        if (dim_magnitude(taken) == INT64_MAX || dim_magnitude(a) == INT64_MAX)
            return false;
        quotient = dim_add(quotient, part);
    }
    *out_quotient = quotient;
    return true;
}

int64_t dim_magnitude(Dim d) {
    int64_t magnitude = 0;
    for (int i = 0; i <= term_count(d); i++) {
        int64_t coefficient = term_at(d, i).coefficient;
        magnitude = larger(magnitude, larger(coefficient, saturating_mul(coefficient, -1)));
    }
    return magnitude;
}

const DimAtom *dim_as_atom(Dim d) {
    DimTerm first = term_at(d, 0);
    bool alone = d.constant == 0 && term_count(d) == 1;
    return alone && first.coefficient == 1 && first.count == 1 ? first.atoms[0] : NULL;
}

const DimAtom *dim_as_symbol(Dim d) {
    const DimAtom *atom = dim_as_atom(d);
    return atom && atom->op == SIZE_VARIABLE ? atom : NULL;
}

static bool mentions(Dim d, const DimAtom *symbol, uint64_t walk) {
    for (int t = 0; t < term_count(d); t++)
        for (int i = 0; i < d.terms->items[t].count; i++) {
            const DimAtom *atom = d.terms->items[t].atoms[i];
            AtomRecord *record = (AtomRecord *)atom;
            if (atom == symbol)
                return true;
            if (atom->id < symbol->id || record->walk == walk)
                continue;
            record->walk = walk;
            if (mentions(atom->a, symbol, walk) || mentions(atom->b, symbol, walk) ||
                mentions(atom->c, symbol, walk))
                return true;
        }
    return false;
}

bool dim_mentions(Dim d, Dim symbol) {
    const DimAtom *atom = dim_as_symbol(symbol);
    return d.terms && atom && mentions(d, atom, ++d.terms->pool->walk);
}

/* Marks the atoms of `d`, and tells whether a symbol was among those not marked before. */
static bool mark_atoms(Dim d, uint64_t walk) {
    bool new_symbol = false;
    for (int t = 0; t < term_count(d); t++)
        for (int i = 0; i < d.terms->items[t].count; i++) {
            const DimAtom *atom = d.terms->items[t].atoms[i];
            AtomRecord *record = (AtomRecord *)atom;
            if (record->walk == walk)
                continue;
            record->walk = walk;
            new_symbol |= atom->op == SIZE_VARIABLE;
            new_symbol |= mark_atoms(atom->a, walk);
            new_symbol |= mark_atoms(atom->b, walk);
            new_symbol |= mark_atoms(atom->c, walk);
        }
    return new_symbol;
}

bool dim_symbols_within(Dim d, Dim other) {
    if (!d.terms)
        return true;
    uint64_t walk = ++d.terms->pool->walk;
    mark_atoms(other, walk);
    return !mark_atoms(d, walk);
}

int64_t dim_estimate(Dim d) {
    int64_t sum = d.constant;
    for (int t = 0; t < term_count(d); t++) {
        const DimTerm *term = &d.terms->items[t];
        int64_t product = term->coefficient;
        for (int i = 0; i < term->count; i++)
            product = saturating_mul(product, ((const AtomRecord *)term->atoms[i])->estimate);
        sum = saturating_add(sum, product);
    }
    return larger(smaller(sum, DIM_LIMIT), -DIM_LIMIT);
}
