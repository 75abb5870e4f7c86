/* Prints the expressions and stores of a nest. */
#include "codegen/custom_code.h"
#include "codegen/nest_printer.h"
#include "codegen/spelling.h"

#define EACH_LANE "for (int l = 0; l < n; l++) "

static bool varies(const NestPrinter *p, const Expr *expr) {
    return p->varying[expr->position];
}

const char *scalar_of(const NestPrinter *p, const Expr *expr) {
    if (!varies(p, expr))
        return arena_printf(p->arena, "e%d", expr->position);
    if (expr->dtype == INGOT_BOOL)
        return arena_printf(p->arena, "(b8)(e%d[l] & 1)", expr->position);
    return arena_printf(p->arena, "(%s)e%d[l]", dtype_suffix(expr->dtype), expr->position);
}

const char *vector_of(const NestPrinter *p, const Expr *expr) {
    if (varies(p, expr))
        return arena_printf(p->arena, p->grouped ? "e%d[u]" : "e%d", expr->position);
    return arena_printf(p->arena, "%s(%se%d)",
                        expr->dtype == INGOT_FLOAT ? "v_splat" : "v_splat_int",
                        expr->dtype == INGOT_BOOL ? "-" : "", expr->position);
}

/* Addresses. */

static void add_term(const NestPrinter *p, Text *sum, const char *variable, Dim factor) {
    if (dim_is(factor, 0))
        return;
    text_printf(sum, "%s%s", sum->length ? " + " : "", variable);
    if (!dim_is(factor, 1))
        text_printf(sum, " * %s", kernel_size(p->k, factor));
}

static Text affine_text(const NestPrinter *p, Affine at, int first_axis, bool in_lane) {
    Text sum = {p->arena};
    for (int axis = first_axis; axis < p->nest->axis_count; axis++)
        add_term(p, &sum, arena_printf(p->arena, "i%d", axis), at.strides[axis]);
    if (in_lane)
        add_term(p, &sum, "l", at.strides[p->vector_axis]);
    if (!dim_is(at.offset, 0) || sum.length == 0)
        text_printf(&sum, "%s%s", sum.length ? " + " : "", kernel_size(p->k, at.offset));
    return sum;
}

/* The element that a load or store names; `gather` is the load if its operand adds to that. */
static const char *element(const NestPrinter *p, Storage *storage, Affine at, const Expr *gather,
                           bool in_lane) {
    int local = find_row_local(p->site.region, storage);
    const char *base = local < 0 ? kernel_pointer(p->k, storage, &at.offset, false)
                                 : arena_printf(p->arena, "local%d", local);
    Text index = affine_text(p, at, local < 0 ? 0 : p->nest->row_axes, in_lane);
    if (gather && gather->operand_count)
        add_term(p, &index, scalar_of(p, gather->operands[0]), gather->size);

    return arena_printf(p->arena, "%s[%s]", base, text_string(&index));
}

static const char *product_element(const NestPrinter *p, DType dtype, bool in_lane) {
    const char *row =
        arena_printf(p->arena, "((const %s *)block.values)[r * block.stride", dtype_suffix(dtype));
    if (p->nest->row_axes == p->nest->axis_count)
        return arena_printf(p->arena, "%s]", row);
    return arena_printf(p->arena, "%s + i%d - shift%s]", row, p->nest->row_axes,
                        in_lane ? " + l" : "");
}

/* Expressions. */

static const char *primitive_text(const NestPrinter *p, const Expr *expr, const char *pattern,
                                  const char *(*operand_of)(const NestPrinter *, const Expr *)) {
    const char *operands[MAX_EXPR_OPERANDS];
    for (int i = 0; i < expr->operand_count; i++)
        operands[i] = operand_of(p, expr->operands[i]);
    return fill_pattern(p->arena, pattern, operands);
}

static const char *pattern_of(const NestPrinter *p, const Expr *expr, bool vectors) {
    if (expr->node->primitive == P_EXPRESSION)
        return expression_pattern(p->arena, p->k, expr->node, vectors);
    return vectors ? vector_pattern(expr) : scalar_pattern(p->arena, expr);
}

static const char *scalar_text(const NestPrinter *p, const Expr *expr) {
    bool in_lane = varies(p, expr);
    switch (expr->kind) {
    case E_LITERAL: return spell_literal(p->arena, expr->dtype, expr->bits);
    case E_INDEX: return affine_text(p, expr->at, 0, in_lane).data;
    case E_LOAD: return element(p, expr->storage, expr->at, expr, in_lane);
    case E_PRODUCT: return product_element(p, expr->dtype, in_lane);
    default: return primitive_text(p, expr, pattern_of(p, expr, false), scalar_of);
    }
}

void print_tile_load(const NestPrinter *p, const Expr *load) {
    kernel_line(p->k, "vf32 tile%d[LANES];", load->position);
    kernel_line(p->k, "v_load_transposed(tile%d, &%s, %s, n, m);", load->position,
                element(p, load->storage, load->at, NULL, false),
                kernel_size(p->k, load->at.strides[p->vector_axis]));
}

/* Whether loops.h has a v_load_ and a v_store_ for these integers. */
static bool moves_as_integers(const NestPrinter *p, DType dtype, Affine at) {
    return (dtype == INGOT_INT8 || dtype == INGOT_UINT8 || dtype == INGOT_INT32) &&
           dim_is(at.strides[p->vector_axis], 1);
}

static const char *vector_load(const NestPrinter *p, const Expr *expr) {
    if (loads_by_tiles(expr, p->vector_axis, p->tile_axis))
        return arena_printf(p->arena, "tile%d[t]", expr->position);
    bool integers = moves_as_integers(p, expr->dtype, expr->at);
    if ((expr->dtype != INGOT_FLOAT && !integers) ||
        (expr->operand_count && varies(p, expr->operands[0])))
        return NULL;
    const char *first = element(p, expr->storage, expr->at, expr, false);
    if (integers)
        return arena_printf(p->arena, "v_load_%s(&%s, n)", dtype_suffix(expr->dtype), first);
    Dim stride = expr->at.strides[p->vector_axis];
    if (dim_is(stride, 1))
        return arena_printf(p->arena, "v_load_part(&%s, n)", first);
    return arena_printf(p->arena, "v_load_any(&%s, %s, n)", first, kernel_size(p->k, stride));
}

/* NULL if the expression has to be computed lane by lane. */
static const char *vector_text(const NestPrinter *p, const Expr *expr) {
    if (expr->kind == E_LOAD)
        return vector_load(p, expr);
    /* Lanes past the block's end hold leftovers, which could be slow to compute with. */
    if (expr->kind == E_PRODUCT)
        return arena_printf(p->arena, "v_load_%s(&%s, n)",
                            expr->dtype == INGOT_FLOAT ? "part" : "i32",
                            product_element(p, expr->dtype, false));
    const char *pattern = expr->kind == E_PRIMITIVE ? pattern_of(p, expr, true) : NULL;
    return pattern ? primitive_text(p, expr, pattern, vector_of) : NULL;
}

bool has_vector_form(const NestPrinter *p, const Expr *expr) {
    return varies(p, expr) && vector_text(p, expr);
}

static void print_index_check(const NestPrinter *p, const Expr *expr) {
    bool by_lane = varies(p, expr);
    kernel_line(p->k, "i64 e%d%s;", expr->position, by_lane ? "[LANES]" : "");
    kernel_line(p->k, "%sif (!wrap_index(%s, %s, &e%d%s, work, %d)) return INGOT_KERNEL_BAD_INDEX;",
                by_lane ? EACH_LANE : "", scalar_of(p, expr->operands[0]),
                kernel_size(p->k, expr->size), expr->position, by_lane ? "[l]" : "",
                origins_add(p->arena, &p->k->launch.sources, expr->node->origin));
}

static void print_by_lane(const NestPrinter *p, const Expr *expr) {
    if (vector_type(expr->dtype))
        kernel_line(p->k, "%s e%d = {0};", vector_type(expr->dtype), expr->position);
    else
        kernel_line(p->k, "%s e%d[LANES];", dtype_suffix(expr->dtype), expr->position);
    kernel_line(p->k, EACH_LANE "e%d[l] = %s(%s)(%s);", expr->position,
                expr->dtype == INGOT_BOOL ? "-" : "", dtype_suffix(expr->dtype),
                scalar_text(p, expr));
}

void print_expr(const NestPrinter *p, const Expr *expr) {
    if (expr->kind == E_WRAP_INDEX) {
        print_index_check(p, expr);
    } else if (!varies(p, expr)) {
        kernel_line(p->k, "const %s e%d = %s;", dtype_suffix(expr->dtype), expr->position,
                    scalar_text(p, expr));
    } else if (p->grouped) {
        kernel_line(p->k, "%s e%d[GROUP];", vector_type(expr->dtype), expr->position);
        kernel_line(p->k, "EACH_OF_GROUP(i%d) %s = %s;", p->vector_axis, vector_of(p, expr),
                    vector_text(p, expr));
    } else {
        const char *text = vector_text(p, expr);
        if (text)
            kernel_line(p->k, "const %s e%d = %s;", vector_type(expr->dtype), expr->position, text);
        else
            print_by_lane(p, expr);
    }
}

/* Stores. */

void print_scalar_store(const NestPrinter *p, const Store *store, const char *value) {
    kernel_line(p->k, "%s = %s;", element(p, store->storage, store->at, NULL, false), value);
}

void print_vector_store(const NestPrinter *p, const Store *store, const char *value) {
    const char *first = element(p, store->storage, store->at, NULL, false);
    Dim stride = store->at.strides[p->vector_axis];
    if (dim_is(stride, 1))
        kernel_line(p->k, "v_store_part(&%s, %s, n);", first, value);
    else
        kernel_line(p->k, "v_store_any(&%s, %s, %s, n);", first, kernel_size(p->k, stride), value);
}

void print_store(const NestPrinter *p, const Store *store) {
    if (p->vector_axis == NO_AXIS)
        print_scalar_store(p, store, scalar_of(p, store->value));
    else if (store->value->dtype == INGOT_FLOAT)
        print_vector_store(p, store, vector_of(p, store->value));
    else if (moves_as_integers(p, store->value->dtype, store->at))
        kernel_line(p->k, "v_store_%s(&%s, %s, n);", dtype_suffix(store->value->dtype),
                    element(p, store->storage, store->at, NULL, false), vector_of(p, store->value));
    else
        kernel_line(p->k, EACH_LANE "%s = %s;", element(p, store->storage, store->at, NULL, true),
                    scalar_of(p, store->value));
}
