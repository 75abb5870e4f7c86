#include "passes/batching/batch_sizes.h"

static void replace_atom(BatchSizes *sizes, const DimAtom *atom, Dim size) {
    Dim *copy = COPY(sizes->atoms.arena, Dim, &size, 1);
    *map_slot(&sizes->atoms, &atom->id, sizeof atom->id) = copy;
}

static const Dim *replacement(const BatchSizes *sizes, const DimAtom *atom) {
    return map_get(&sizes->atoms, &atom->id, sizeof atom->id);
}

BatchSizes batch_sizes_of(Arena *arena, const Module *module) {
    BatchSizes sizes = {dim_pool_create(arena), .atoms = {.arena = arena}};
    sizes.rows = dim_symbol(sizes.pool, "rows", 1, DIM_LIMIT);
    EACH (input, module->graph->inputs)
        for (int axis = 0; axis < (*input)->shape.rank; axis++) {
            const DimAtom *symbol = dim_as_symbol((*input)->shape.dims[axis]);
            if (symbol && axis == 0)
                replace_atom(&sizes, symbol, sizes.rows);
            else if (symbol && !replacement(&sizes, symbol))
                replace_atom(&sizes, symbol, dim_symbol(sizes.pool, symbol->name, 1, DIM_LIMIT));
        }
    return sizes;
}

static Dim rebuild_atom(BatchSizes *sizes, const DimAtom *atom) {
    static Dim (*const operations[])(Dim, Dim) = {
        [SIZE_DIV] = dim_div,   [SIZE_SMALLER] = dim_min, [SIZE_LARGER] = dim_max,
        [SIZE_LESS] = dim_less, [SIZE_EQUAL] = dim_equal,
    };
    if (atom->op == SIZE_VARIABLE)
        return dim_symbol(sizes->pool, atom->name, atom->low, atom->high);
    Dim a = size_in_batch(sizes, atom->a), b = size_in_batch(sizes, atom->b);
    return atom->op == SIZE_SELECT ? dim_select(a, b, size_in_batch(sizes, atom->c))
                                   : operations[atom->op](a, b);
}

Dim size_in_batch(BatchSizes *sizes, Dim size) {
    if (dim_is_static(size))
        return size;
    Dim sum = dim_of(size.constant);
    EACH (term, *size.terms) {
        Dim product = dim_of(term->coefficient);
        for (int i = 0; i < term->count; i++) {
            const DimAtom *atom = term->atoms[i];
            if (!replacement(sizes, atom))
                replace_atom(sizes, atom, rebuild_atom(sizes, atom));
            product = dim_mul(product, *replacement(sizes, atom));
        }
        sum = dim_add(sum, product);
    }
    return sum;
}

Shape shape_in_batch(BatchSizes *sizes, Shape shape) {
    Dim *dims = NEW(sizes->atoms.arena, Dim, shape.rank);
    for (int axis = 0; axis < shape.rank; axis++)
        dims[axis] = size_in_batch(sizes, shape.dims[axis]);
    return (Shape){shape.rank, dims};
}

bool depend_on_rows(BatchSizes *sizes, const Dim *list, int count) {
    for (int i = 0; i < count; i++)
        if (dim_mentions(size_in_batch(sizes, list[i]), sizes->rows))
            return true;
    return false;
}
