/* Merges the loops of two nests, so that values pass between them in registers. */
#include "planner/region.h"

/* More would spill registers and slow the C compiler down. */
enum { MAX_MERGED_COST = 300, MAX_MERGED_STORES = 6 };

static bool overwrites_cell_of(const Nest *writer, const Nest *other) {
    EACH (store, writer->stores) {
        const Storage *cell = store->storage->cell;
        if (!cell)
            continue;
        EACH (expr, other->exprs)
            if ((*expr)->kind == E_LOAD && (*expr)->storage->cell == cell)
                return true;
    }
    return false;
}

bool nests_conflict(const Nest *a, const Nest *b) {
    return overwrites_cell_of(a, b) || overwrites_cell_of(b, a);
}

static bool reduces(const Nest *nest) {
    EACH (store, nest->stores)
        if (store->reduces)
            return true;
    return false;
}

static bool split_to_match(Arena *arena, Nest *nest, int axis, Dim outer) {
    Dim inner;
    return dim_divide_exactly(nest->axes[axis].extent, outer, &inner) &&
           nest_split(arena, nest, axis, inner);
}

/* Splits axes until both nests have the same loops. */
static bool align(Arena *arena, Nest *a, Nest *b) {
    bool both_reduce = reduces(a) && reduces(b);
    int axis = 0;
    for (; axis < a->axis_count && axis < b->axis_count; axis++) {
        Dim a_extent = a->axes[axis].extent;
        Dim b_extent = b->axes[axis].extent;
        if (!dim_same(a_extent, b_extent) && !split_to_match(arena, a, axis, b_extent) &&
            !split_to_match(arena, b, axis, a_extent))
            return false;
        if (both_reduce && a->axes[axis].reduced != b->axes[axis].reduced)
            return false;
    }
    for (int i = 0; i < axis; i++)
        a->axes[i].reduced |= b->axes[i].reduced;
    return axis == a->axis_count && axis == b->axis_count;
}

static bool writes(const Nest *nest, const Storage *storage) {
    EACH (store, nest->stores)
        if (store->storage == storage)
            return true;
    return false;
}

/* The expression of `nest` that already has the value that `load` reads, or NULL. */
static Expr *find_loaded(const Nest *nest, const Expr *load) {
    if (load->operand_count)
        return NULL;
    EACH (store, nest->stores)
        if (store->storage == load->storage && !store->reduces &&
            affine_same(nest, store->at, load->at))
            return store->value;
    EACH (each, nest->exprs) {
        Expr *expr = *each;
        if (expr->kind == E_LOAD && expr->storage == load->storage && !expr->operand_count &&
            affine_same(nest, expr->at, load->at))
            return expr;
    }
    return NULL;
}

static bool is_streamed(const Nest *nest, const Expr *load) {
    for (int axis = 0; axis < nest->axis_count; axis++)
        if (dim_is(load->at.strides[axis], 0))
            return false;
    return true;
}

/* Fills `known` for the loads of `second` that `first` makes needless. */
static bool match_loads(const Nest *first, const Nest *second, Expr **known) {
    bool saves_traffic = false;
    EACH (each, second->exprs) {
        const Expr *expr = *each;
        if (expr->kind != E_LOAD)
            continue;
        known[expr->position] = find_loaded(first, expr);
        if (known[expr->position])
            saves_traffic |= is_streamed(second, expr);
        else if (writes(first, expr->storage))
            return false;
    }
    return saves_traffic;
}

static void append(Arena *arena, Nest *first, const Nest *second, Expr **known) {
    for (int i = 0; i < second->exprs.count; i++) {
        Expr *expr = second->exprs.items[i];
        if (known[i]) {
            expr->storage->readers--;
            continue;
        }
        known[i] = COPY(arena, Expr, expr, 1);
        for (int j = 0; j < expr->operand_count; j++)
            known[i]->operands[j] = known[expr->operands[j]->position];
        known[i]->position = first->exprs.count;
        PUSH(arena, first->exprs, known[i]);
    }
    EACH (store, second->stores) {
        store->value = known[store->value->position];
        PUSH(arena, first->stores, *store);
    }
    EACH (origin, second->sources)
        origins_add(arena, &first->sources, *origin);
}

static void drop_unread_stores(Nest *nest) {
    int count = 0;
    EACH (store, nest->stores) {
        Storage *storage = store->storage;
        if (storage->kind == STORAGE_TEMPORARY && !storage->cell && storage->readers == 0)
            storage->writers--;
        else
            nest->stores.items[count++] = *store;
    }
    nest->stores.count = count;
}

static bool same_iterations(const Nest *a, const Nest *b) {
    return dim_same(nest_extent(a, 0, a->axis_count), nest_extent(b, 0, b->axis_count));
}

Nest *merge_nests(Arena *arena, const Nest *first, const Nest *second) {
    if (nest_cost(first) + nest_cost(second) > MAX_MERGED_COST ||
        first->stores.count + second->stores.count > MAX_MERGED_STORES ||
        !same_iterations(first, second) || nests_conflict(first, second))
        return NULL;
    Arena *trial = arena_child(arena);
    Nest *merged = nest_copy(trial, first);
    Nest *appended = nest_copy(trial, second);
    Expr **known = NEW(trial, Expr *, second->exprs.count);
    if (align(trial, merged, appended) && match_loads(merged, appended, known)) {
        append(trial, merged, appended, known);
        drop_unread_stores(merged);
        nest_simplify(trial, merged);
    } else {
        merged = NULL;
    }
    return nest_keep(arena, merged, trial);
}
