#include "planner/size_table.h"

SizeTable size_table_make(Arena *arena, Plan *plan) {
    SizeTable table = {arena, plan, {.arena = arena}, {.arena = arena}, {.arena = arena}};
    size_id(&table, dim_of(0)); /* so that a zeroed SizeId means 0 */
    return table;
}

static SizeId append(SizeTable *table, PlanSize size) {
    PUSH(table->arena, table->plan->sizes, size);
    return (SizeId)table->plan->sizes.count - 1;
}

static SizeId remember(SizeTable *table, Map *map, const void *key, size_t length, SizeId id) {
    SizeId *copy = COPY(table->arena, SizeId, &id, 1);
    *map_slot(map, key, length) = copy;
    return id;
}

static SizeId operation(SizeTable *table, PlanSize size) {
    const int64_t key[] = {size.op, size.a, size.b, size.c, size.constant};
    const SizeId *known = map_get(&table->operations, key, sizeof key);
    return known ? *known
                 : remember(table, &table->operations, key, sizeof key, append(table, size));
}

static SizeId constant(SizeTable *table, int64_t value) {
    return operation(table, (PlanSize){SIZE_CONSTANT, .constant = value});
}

static SizeId atom_id(SizeTable *table, const DimAtom *atom) {
    const SizeId *known = map_get(&table->atoms, &atom, sizeof(const DimAtom *));
    if (known)
        return *known;
    PlanSize size = {atom->op, .name = atom->name};
    if (atom->op != SIZE_VARIABLE) {
        size.a = size_id(table, atom->a);
        size.b = size_id(table, atom->b);
        size.c = size_id(table, atom->c);
    }
    return remember(table, &table->atoms, &atom, sizeof(const DimAtom *), append(table, size));
}

static SizeId term_id(SizeTable *table, const DimTerm *term) {
    SizeId product = atom_id(table, term->atoms[0]);
    for (int i = 1; i < term->count; i++)
        product = operation(table, (PlanSize){SIZE_MUL, product, atom_id(table, term->atoms[i])});
    if (term->coefficient == 1)
        return product;
    return operation(table, (PlanSize){SIZE_MUL, product, constant(table, term->coefficient)});
}

static SizeId polynomial_id(SizeTable *table, const DimTerms *terms) {
    const SizeId *known = map_get(&table->polynomials, &terms, sizeof(const DimTerms *));
    if (known)
        return *known;
    SizeId sum = term_id(table, &terms->items[0]);
    for (int i = 1; i < terms->count; i++)
        sum = operation(table, (PlanSize){SIZE_ADD, sum, term_id(table, &terms->items[i])});
    return remember(table, &table->polynomials, &terms, sizeof(const DimTerms *), sum);
}

SizeId size_id(SizeTable *table, Dim size) {
    if (dim_is_static(size))
        return constant(table, size.constant);
    SizeId terms = polynomial_id(table, size.terms);
    if (size.constant == 0)
        return terms;
    return operation(table, (PlanSize){SIZE_ADD, terms, constant(table, size.constant)});
}

SizeIds size_ids(SizeTable *table, const Dim *sizes, int count) {
    SizeIds ids = {NEW(table->arena, SizeId, count), count, count};
    for (int i = 0; i < count; i++)
        ids.items[i] = size_id(table, sizes[i]);
    return ids;
}
