/* The CPU's prefetchers follow a stream, but cannot foresee where a gather will jump. So a region
 * that gathers long rows works out the next row's indices early, and fetches while it reads. */
#include "codegen/lower.h"

enum { SHORTEST_ROW = 64 }; /* out-of-order execution reaches the row after a shorter one */

static bool is_written_by(const Region *region, const Storage *storage) {
    EACH (nest, region->nests)
        EACH (store, (*nest)->stores)
            if (store->storage == storage)
                return true;
    return false;
}

/* Whether it is one number for each row, which can be computed at any time and cannot fail. */
static bool is_foreseeable(const NestIteration *it, const Expr *expr) {
    if (expr->kind == E_WRAP_INDEX ||
        (expr->kind == E_LOAD && is_written_by(it->site->region, expr->storage)) ||
        (expr->at.strides && !dim_is(expr->at.strides[it->nest->row_axes], 0)))
        return false;
    for (int i = 0; i < expr->operand_count; i++)
        if (!is_foreseeable(it, expr->operands[i]))
            return false;
    return true;
}

static VectorOp *foresee(const NestIteration *next, const Expr *expr) {
    for (int i = 0; i < expr->operand_count; i++)
        next->values[expr->operands[i]->position] = foresee(next, expr->operands[i]);
    return lower_expr(next, expr);
}

/* The index is used unchecked, since a prefetch may go anywhere. */
static Lookahead look_ahead_of(const NestIteration *next, const Expr *load) {
    VectorProgram *p = next->program;
    Expr start = {.kind = E_INDEX, .dtype = INGOT_INT64, .at = load->at};
    VectorOp *pointer = tensor_pointer(p, load->storage, &start.at.offset);
    VectorOp *distance = lower_operation(p, S_MUL, foresee(next, load->operands[0]->operands[0]),
                                         emit_size(p, load->size));
    return (Lookahead){pointer,
                       lower_operation(p, S_ADD, lower_index(next, &start, INGOT_INT64), distance)};
}

Lookaheads look_ahead(const NestIteration *it) {
    VectorProgram *p = it->program;
    const Nest *nest = it->nest;
    Lookaheads found = {0};
    int axis = nest->row_axes;
    if (!it->site->region || !has_one_loop(nest) || it->vector_axis != axis ||
        dim_highest(nest->axes[axis].extent) < SHORTEST_ROW)
        return found;
    NestSite site = *it->site;
    site.row = EMIT(p, V_LESSER, EMIT(p, V_PLUS, site.row, emit_number(p, 1)),
                    emit_size(p, dim_sub(site.region->rows, dim_of(1))));
    NestIteration next = {p,       nest,    &site,
                          NO_AXIS, NO_AXIS, .values = NEW(p->arena, VectorOp *, nest->exprs.count)};
    next.positions[axis] = emit_number(p, 0);
    EACH (each, nest->exprs) {
        const Expr *load = *each;
        if (load->kind != E_LOAD || !load->operand_count || !dim_is(load->at.strides[axis], 1) ||
            is_written_by(site.region, load->storage) ||
            !is_foreseeable(it, load->operands[0]->operands[0]))
            continue;
        if (!found.count)
            locate_row(&next);
        PUSH(p->arena, found, look_ahead_of(&next, load));
    }
    return found;
}
