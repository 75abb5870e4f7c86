/* Broadcasting, also of sizes that are known only while running. */
#include "ir/build/emit.h"

enum { MAX_MEMBERS = 16 };

/* The sizes that were broadcast together to give one, in order. */
typedef struct {
    int count;
    Dim items[MAX_MEMBERS];
} Members;

static Members members_of(Builder *b, Dim size) {
    const Members *known = map_get(&b->module->tables->broadcasts, &size, sizeof size);
    return known ? *known : (Members){1, {size}};
}

static bool add_member(Members *members, Dim size) {
    int at = 0;
    while (at < members->count && dim_precedes(members->items[at], size))
        at++;
    if (at < members->count && dim_same(members->items[at], size))
        return true;
    if (members->count == MAX_MEMBERS)
        return false;
    for (int i = members->count++; i > at; i--)
        members->items[i] = members->items[i - 1];
    members->items[at] = size;
    return true;
}

static Dim first_unless_one(Dim x, Dim y) {
    return dim_select(dim_equal(x, dim_of(1)), y, x);
}

/* Depends only on the set of sizes that took part, so that it does not grow with repeated use. */
static Dim either_size(Builder *b, Dim x, Dim y) {
    Members members = members_of(b, x), others = members_of(b, y);
    EACH (size, others)
        if (!add_member(&members, *size))
            return first_unless_one(x, y);
    Dim result = members.items[members.count - 1];
    for (int i = members.count - 2; i >= 0; i--)
        result = first_unless_one(members.items[i], result);
    const DimAtom *atom = dim_as_atom(result);
    void **slot = map_slot(&b->module->tables->broadcasts, &result, sizeof result);
    if (!*slot && atom && atom->op == SIZE_SELECT)
        *slot = COPY(b->arena, Members, &members, 1);
    return result;
}

/* Whether `part` is min(whole, limit), as table[:length] gives. It is then 1 only if `whole` is, so
 * the two can be broadcast together only by being equal. That is required here. */
static bool require_uncut(Builder *b, Dim part, Dim whole) {
    if (dim_is_static(part) || dim_is_static(whole))
        return false;
    Dim limit = dim_of(dim_highest(part));
    if (limit.constant < 2 || !dim_same(part, dim_min(whole, limit)))
        return false;
    ir_require(b, dim_equal(part, whole),
               "an axis has length {}, but the table that it is combined with has only {} entries",
               SHAPE(whole, limit));
    return true;
}

static void require_stretches(Builder *b, Dim size, Dim target, Dim x, Dim y) {
    Dim fits = dim_max(dim_equal(size, dim_of(1)), dim_equal(size, target));
    ir_require(b, fits, "sizes {} and {} cannot be broadcast together", SHAPE(x, y));
}

static bool can_be_one(Dim size) {
    if (dim_is_static(size) || dim_as_symbol(size))
        return dim_lowest(size) <= 1 && dim_highest(size) >= 1;
    return !dim_is(dim_equal(size, dim_of(1)), 0);
}

static Dim broadcast_sizes(Builder *b, Dim x, Dim y) {
    if (dim_same(x, y) || dim_is(y, 1) || require_uncut(b, y, x))
        return x;
    if (dim_is(x, 1) || require_uncut(b, x, y))
        return y;
    Dim result = dim_is_static(y) ? y
                 : !can_be_one(x) ? x
                 : !can_be_one(y) ? y
                                  : either_size(b, x, y);
    require_stretches(b, x, result, x, y);
    require_stretches(b, y, result, x, y);
    return result;
}

static Dim size_from_end(Shape shape, int position) {
    return position < shape.rank ? shape.dims[shape.rank - 1 - position] : dim_of(1);
}

Shape ir_broadcast_shapes(Builder *b, Shape x, Shape y) {
    int rank = x.rank > y.rank ? x.rank : y.rank;
    check_rank(b, rank);
    Dim *dims = NEW(b->arena, Dim, rank);
    for (int i = 0; i < rank; i++) {
        Dim p = size_from_end(x, i), q = size_from_end(y, i);
        if (!dim_same(p, q) && !can_be_one(p) && !can_be_one(q) && dim_is(dim_equal(p, q), 0))
            ir_invalid(b, "shapes %s and %s cannot be broadcast together", shape_text(b->arena, x),
                       shape_text(b->arena, y));
        dims[rank - 1 - i] = broadcast_sizes(b, p, q);
    }
    return (Shape){rank, dims};
}

Value *ir_broadcast(Builder *b, Value *x, Shape shape) {
    if (shape_same(x->shape, shape))
        return x;
    check_shape(b, shape);
    Dim padded[MAX_RANK], source[MAX_RANK];
    bool possible = x->shape.rank <= shape.rank;
    for (int i = 0; i < shape.rank; i++) {
        Dim size = padded[i] = size_from_end(x->shape, shape.rank - 1 - i);
        possible &= dim_same(size, shape.dims[i]) || can_be_one(size) ||
                    !dim_is(dim_equal(size, shape.dims[i]), 0);
    }
    if (!possible)
        ir_invalid(b, "shape %s cannot be broadcast to %s", shape_text(b->arena, x->shape),
                   shape_text(b->arena, shape));
    for (int i = 0; i < shape.rank; i++) {
        Dim size = source[i] = padded[i], target = shape.dims[i];
        if (dim_same(size, target) || dim_is(size, 1))
            continue;
        if (!can_be_one(size) || dim_is(target, 1) || require_uncut(b, size, target))
            source[i] = target;
        else
            require_stretches(b, size, target, size, target);
    }
    x = ir_reshape(b, x, (Shape){shape.rank, padded});
    x = ir_conform(b, x, (Shape){shape.rank, source}, "sizes that are broadcast together");
    x = before_broadcast(x);
    if (shape_same(x->shape, shape))
        return x;
    return emit_value(b, (Node){P_BROADCAST, INPUTS(x)}, x->dtype, shape);
}
