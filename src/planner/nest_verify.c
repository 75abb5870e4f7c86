/* Checks the rules of nest.h and region.h, so that a fault in fusion is an error and not a wrong
 * answer. Each check_ function returns the rule that is broken, or NULL. */
#include "planner/region.h"

#define EXPECT(condition)                                                                          \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return #condition;                                                                     \
    } while (0)

static bool comes_before(const Nest *nest, const Expr *expr, int position) {
    return expr->position < position && nest->exprs.items[expr->position] == expr;
}

/* As far as constants tell. A cell has no size of its own. */
static bool stays_within(const Nest *nest, Affine at, const Storage *storage) {
    Dim lowest = at.offset, highest = at.offset;
    for (int axis = 0; axis < nest->axis_count; axis++) {
        Dim extent = nest->axes[axis].extent;
        Dim reach = dim_mul(at.strides[axis], dim_sub(extent, dim_of(1)));
        if (!dim_is_static(extent) || !dim_is_static(reach) || dim_is(extent, 0))
            return true;
        Dim *bound = reach.constant < 0 ? &lowest : &highest;
        *bound = dim_add(*bound, reach);
    }
    return storage->cell || !dim_is_static(at.offset) || !dim_is_static(storage->elements) ||
           (lowest.constant >= 0 && highest.constant < storage->elements.constant);
}

static const char *check_place(const Nest *nest, const Region *region, const Storage *storage,
                               Affine at) {
    Dim part;
    EXPECT(storage && at.strides);
    EXPECT(stays_within(nest, at, storage));
    if (find_row_local(region, storage) >= 0)
        EXPECT(dim_divide_exactly(storage->elements, region->rows, &part) &&
               affine_steps_by_row(nest, at, part));
    return NULL;
}

static const char *check_expr(const Nest *nest, const Region *region, const Expr *expr) {
    for (int i = 0; i < expr->operand_count; i++)
        EXPECT(comes_before(nest, expr->operands[i], expr->position));
    switch (expr->kind) {
    case E_LITERAL: EXPECT(expr->operand_count == 0); break;
    case E_INDEX: EXPECT(expr->operand_count == 0 && expr->at.strides); break;
    case E_PRODUCT: EXPECT(nest->producer && expr->dtype == nest->producer->outputs->dtype); break;
    case E_WRAP_INDEX: EXPECT(!nest->producer && expr->operand_count == 1); break;
    case E_PRIMITIVE:
        EXPECT(expr->operand_count == expr->node->input_count);
        for (int i = 0; i < expr->operand_count; i++)
            EXPECT(expr->operands[i]->dtype == expr->node->inputs[i]->dtype);
        break;
    case E_LOAD:
        if (expr->operand_count == 0)
            return check_place(nest, region, expr->storage, expr->at);
        EXPECT(expr->operands[0]->kind == E_WRAP_INDEX);
    }
    return NULL;
}

static const char *check_store(const Nest *nest, const Region *region, const Store *store) {
    EXPECT(comes_before(nest, store->value, nest->exprs.count));
    EXPECT(!store->reduces || !nest->producer);
    for (int axis = nest_parallel_axes(nest); store->reduces && axis < nest->axis_count; axis++)
        EXPECT(dim_is(store->at.strides[axis], 0));
    return check_place(nest, region, store->storage, store->at);
}

/* `region` is NULL for an epilogue. */
static const char *check_nest(const Nest *nest, const Region *region) {
    int parallel = nest_parallel_axes(nest);
    EXPECT(!region == !!nest->producer && nest->row_axes <= parallel);
    EXPECT(!region || dim_same(nest_extent(nest, 0, nest->row_axes), region->rows));
    for (int axis = parallel; axis < nest->axis_count; axis++)
        EXPECT(nest->axes[axis].reduced);
    const char *broken = NULL;
    for (int i = 0; !broken && i < nest->exprs.count; i++) {
        EXPECT(nest->exprs.items[i]->position == i);
        broken = check_expr(nest, region, nest->exprs.items[i]);
    }
    for (int i = 0; !broken && i < nest->stores.count; i++)
        broken = check_store(nest, region, &nest->stores.items[i]);
    return broken;
}

static void verify_nest(Arena *arena, const Nest *nest, const Region *region) {
    const char *broken = check_nest(nest, region);
    if (broken)
        arena_fail(arena, INGOT_ERROR_INTERNAL, "the loops made for %s break the rule %s",
                   nest->sources.count ? nest->sources.items[0]->text : "a copy", broken);
}

void verify_nests(const Schedule *schedule) {
    EACH (stage, schedule->stages) {
        EACH (task, (*stage)->tasks) {
            for (int i = 0; task->region && i < task->region->nests.count; i++)
                verify_nest(schedule->arena, task->region->nests.items[i], task->region);
            if (task->heavy && task->heavy->epilogue)
                verify_nest(schedule->arena, task->heavy->epilogue, NULL);
        }
    }
}
