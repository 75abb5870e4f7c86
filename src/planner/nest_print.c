/* Prints the nests of a schedule, for --dump-ir. */
#include "ir/custom.h"
#include "planner/region.h"

static const char *size_in_dump(const Text *out, Dim size) {
    Text text = {out->arena};
    text_append_escaped(&text, dim_text(out->arena, size));
    return text_string(&text);
}

static void print_affine(Text *out, const Nest *nest, Affine at) {
    text_printf(out, "%s", size_in_dump(out, at.offset));
    for (int axis = 0; axis < nest->axis_count; axis++)
        if (!dim_is(at.strides[axis], 0))
            text_printf(out, " + i%d*(%s)", axis, size_in_dump(out, at.strides[axis]));
}

static void print_place(Text *out, const Nest *nest, const Storage *storage, Affine at) {
    static const char *const kinds[] = {[STORAGE_TEMPORARY] = "temporary",
                                        [STORAGE_INPUT] = "input",
                                        [STORAGE_OUTPUT] = "output",
                                        [STORAGE_CONSTANT] = "constant"};
    text_printf(out, "%s%d[", kinds[storage->kind], storage->id);
    print_affine(out, nest, at);
    text_printf(out, "]");
}

const char *primitive_label(const Node *node) {
    if (node->primitive == P_EXPRESSION)
        return node->call.custom->plan.type;
    return node->primitive == P_SCALAR ? scalar_ops[node->op].name
                                       : primitive_name(node->primitive);
}

static void print_expr(Text *out, const Nest *nest, const Expr *expr) {
    text_printf(out, "    e%d: %s = ", expr->position, dtype_name(expr->dtype));
    switch (expr->kind) {
    case E_LITERAL: text_printf(out, "%.9g", dtype_read_double(expr->dtype, &expr->bits)); break;
    case E_INDEX: print_affine(out, nest, expr->at); break;
    case E_LOAD: print_place(out, nest, expr->storage, expr->at); break;
    case E_PRODUCT: text_printf(out, "result"); break;
    case E_PRIMITIVE: text_printf(out, "%s", primitive_label(expr->node)); break;
    case E_WRAP_INDEX: text_printf(out, "index below %s:", size_in_dump(out, expr->size)); break;
    }
    if (expr->kind == E_LOAD && expr->operand_count)
        text_printf(out, " moved by (%s) times", size_in_dump(out, expr->size));
    for (int i = 0; i < expr->operand_count; i++)
        text_printf(out, " e%d", expr->operands[i]->position);
    text_printf(out, "\n");
}

static void print_nest(Text *out, const Nest *nest) {
    text_printf(out, "  nest");
    for (int axis = 0; axis < nest->axis_count; axis++)
        text_printf(out, "%s %si%d < %s", axis ? "," : "",
                    axis < nest->row_axes      ? "row "
                    : nest->axes[axis].reduced ? "reduced "
                                               : "",
                    axis, size_in_dump(out, nest->axes[axis].extent));
    text_printf(out, "\n");
    EACH (expr, nest->exprs)
        print_expr(out, nest, *expr);
    EACH (store, nest->stores) {
        text_printf(out, "    ");
        print_place(out, nest, store->storage, store->at);
        if (store->reduces)
            text_printf(out, " = reduce %s e%d\n", scalar_ops[store->op].name,
                        store->value->position);
        else
            text_printf(out, " = e%d\n", store->value->position);
    }
}

static void print_task(Text *out, const Task *task) {
    if (task->region) {
        text_printf(out, "region of %s rows", size_in_dump(out, task->region->rows));
        EACH (local, task->region->row_locals)
            text_printf(out, ", a row of temporary%d", (*local)->id);
        text_printf(out, "\n");
        EACH (nest, task->region->nests)
            print_nest(out, *nest);
    } else if (task->heavy) {
        text_printf(out, "%s\n", primitive_name(task->heavy->node->primitive));
        if (task->heavy->epilogue)
            print_nest(out, task->heavy->epilogue);
    }
    EACH (launch, task->launches)
        text_printf(out, "call %s\n", launch->label);
}

void schedule_print(const Schedule *schedule, Text *out) {
    EACH (stage, schedule->stages) {
        text_printf(out, "stage %d\n", (*stage)->index);
        EACH (task, (*stage)->tasks)
            print_task(out, task);
    }
}
