#include "runtime/bind/size_values.h"

#include "model/schema.h"

#include <stdlib.h>

SizeValues size_values_create(Arena *arena, const Plan *plan) {
    int count = plan->sizes.count;
    SizeValues table = {plan, NEW(arena, int64_t, count), NEW(arena, Variables, count),
                        .visits = NEW(arena, uint32_t, count)};
    bool *set_by_input = NEW(arena, bool, count);
    EACH (port, plan->inputs)
        EACH (id, port->shape)
            set_by_input[*id] = true;
    for (int id = 0, variables = 0; id < count; id++) {
        const PlanSize *size = &plan->sizes.items[id];
        const SizeId operands[] = {size->a, size->b, size->c};
        for (int i = 0; i < size_operand_count(size->op); i++)
            table.depends[id] |= table.depends[operands[i]];
        if (size->op == SIZE_CONSTANT)
            table.values[id] = size->constant;
        if (size->op != SIZE_VARIABLE)
            continue;
        table.depends[id] = UINT64_C(1) << variables++ % 63;
        if (!set_by_input[id]) {
            table.depends[id] |= SET_BY_STAGES;
            PUSH(arena, table.set_by_stages, (SizeId)id);
        }
    }
    return table;
}

typedef struct {
    Arena *arena;
    SizeValues *table;
    Formula formula;
} Gathering;

static void gather_one(void *state, const void *found) {
    Gathering *g = state;
    SizeId id = *(const SizeId *)found;
    SizeOp op = g->table->plan->sizes.items[id].op;
    if (op == SIZE_CONSTANT || g->table->visits[id] == g->table->visit)
        return;
    g->table->visits[id] = g->table->visit;
    if (op == SIZE_VARIABLE)
        PUSH(g->arena, g->formula.variables, id);
    else
        PUSH(g->arena, g->formula.computed, id);
}

static int rising(const void *a, const void *b) {
    return (*(const SizeId *)a > *(const SizeId *)b) - (*(const SizeId *)a < *(const SizeId *)b);
}

Formula size_values_gather(Arena *arena, SizeValues *table, const FieldType *type,
                           const void *value) {
    Gathering g = {arena, table};
    table->visit++;
    record_visit(type, value, &size_id_type, gather_one, &g);
    for (int i = 0; i < g.formula.computed.count; i++) {
        const PlanSize *size = &table->plan->sizes.items[g.formula.computed.items[i]];
        const SizeId operands[] = {size->a, size->b, size->c};
        for (int k = 0; k < size_operand_count(size->op); k++)
            gather_one(&g, &operands[k]);
    }
    if (g.formula.computed.count)
        qsort(g.formula.computed.items, (size_t)g.formula.computed.count, sizeof(SizeId), rising);
    return g.formula;
}

typedef struct {
    const SizeValues *table;
    Variables variables;
} Union;

static void unite(void *state, const void *id) {
    Union *u = state;
    u->variables |= u->table->depends[*(const SizeId *)id];
}

Variables size_values_depends(const SizeValues *table, const FieldType *type, const void *value) {
    Union u = {table};
    record_visit(type, value, &size_id_type, unite, &u);
    return u.variables;
}

Status size_values_evaluate(SizeValues *table, const Formula *formula) {
    EACH (id, formula->computed)
        if (!size_evaluate(table->plan, *id, table->values))
            return sizes_overflow();
    return OK;
}

Status size_values_evaluate_slice(SizeValues *table, const Formula *formula, int64_t rows) {
    EACH (id, formula->computed)
        if (table->plan->sizes.items[*id].op == SIZE_SLICE)
            table->values[*id] = rows;
        else if (!size_evaluate(table->plan, *id, table->values))
            return sizes_overflow();
    return OK;
}

Status sizes_overflow(void) {
    return fail(INGOT_ERROR_INPUT, "with these inputs a tensor's size overflows 64 bits");
}
