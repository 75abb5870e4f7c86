#include "passes/padding/bounds.h"

#include "ir/builder.h"

#include <math.h>

enum { MAX_DEPTH = 64, MAX_READ_CONSTANT = 1 << 16 };

static const Bounds anything = {-INFINITY, INFINITY}, either_truth = {0, 1};

static Bounds exactly(double number) {
    return (Bounds){number, number};
}

static bool is_infinity(Bounds x) {
    return x.low == x.high && isinf(x.low);
}

static Bounds joined(Bounds a, Bounds b) {
    return (Bounds){fmin(a.low, b.low), fmax(a.high, b.high)};
}

static Bounds negated(Bounds x) {
    return (Bounds){-x.high, -x.low};
}

Bounds bounds_sum(Bounds a, Bounds b) {
    if (is_infinity(a) != is_infinity(b))
        return is_infinity(a) ? a : b;
    Bounds sum = {a.low + b.low, a.high + b.high};
    return sum.low <= sum.high ? sum : anything;
}

static Bounds product(Bounds a, Bounds b) {
    if (bounds_are(a, 0) || bounds_are(b, 0))
        return is_infinity(a) || is_infinity(b) ? anything : exactly(0);
    const double corners[] = {a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high};
    Bounds result = exactly(corners[0]);
    for (size_t i = 0; i < COUNT(corners); i++) {
        if (isnan(corners[i]))
            return anything;
        result = joined(result, exactly(corners[i]));
    }
    return result;
}

static Bounds truth(bool always, bool never) {
    return always ? exactly(1) : never ? exactly(0) : either_truth;
}

Bounds bounds_select(Bounds condition, Bounds a, Bounds b) {
    return bounds_are(condition, 1) ? a : bounds_are(condition, 0) ? b : joined(a, b);
}

static Bounds of_scalar(const Node *node, Bounds a, Bounds b) {
    bool logical = node->outputs->dtype == INGOT_BOOL;
    Bounds least = {fmin(a.low, b.low), fmin(a.high, b.high)};
    Bounds most = {fmax(a.low, b.low), fmax(a.high, b.high)};
    switch (node->op) {
    case S_ADD: return bounds_sum(a, b);
    case S_SUB: return bounds_sum(a, negated(b));
    case S_NEG: return negated(a);
    case S_MUL: return product(a, b);
    case S_DIV: return b.low == b.high && b.low != 0 ? product(a, exactly(1 / b.low)) : anything;
    case S_MIN: return least;
    case S_MAX: return most;
    case S_AND: return logical ? least : anything;
    case S_OR: return logical ? most : anything;
    case S_NOT: return logical ? bounds_sum(exactly(1), negated(a)) : anything;
    case S_LESS: return truth(a.high < b.low, a.low >= b.high);
    case S_LESS_EQUAL: return truth(a.high <= b.low, a.low > b.high);
    case S_EQUAL:
        return truth(a.low == a.high && bounds_are(b, a.low), a.high < b.low || b.high < a.low);
    default: return anything;
    }
}

static double stored_as(DType dtype, double number) {
    uint64_t element;
    dtype_write_double(dtype, &element, number);
    return dtype_read_double(dtype, &element);
}

/* Floats round, which keeps their order. Integers that do not fit wrap, which does not. */
static Bounds in_type(DType dtype, Bounds x) {
    if (dtype == INGOT_BOOL)
        return truth(x.low > 0 || x.high < 0, bounds_are(x, 0));
    if (dtype_kind(dtype) != KIND_FLOAT && !dtype_is_integer(dtype))
        return anything;
    Bounds stored = {stored_as(dtype, x.low), stored_as(dtype, x.high)};
    bool fits = dtype_is_integer(dtype) ? stored.low == x.low && stored.high == x.high
                                        : stored.low <= stored.high;
    return fits ? stored : anything;
}

static Bounds of_constant(const Bounder *bounder, const Value *value) {
    int64_t count = shape_elements(value->shape).constant, width = dtype_size(value->dtype);
    if (!count || count > MAX_READ_CONSTANT || !dtype_is_numeric(value->dtype) ||
        dtype_kind(value->dtype) == KIND_COMPLEX)
        return anything;
    Arena *arena = arena_child(bounder->known.arena);
    const char *data = ir_evaluate(bounder->module, value, arena);
    Bounds bounds = {INFINITY, -INFINITY};
    for (int64_t i = 0; i < count; i++) {
        double number = dtype_read_double(value->dtype, data + i * width);
        bounds = joined(bounds, isnan(number) ? anything : exactly(number));
    }
    arena_release(arena);
    return bounds;
}

static Bounds of_mask(const Value *mask, Premises premises) {
    for (const Premise *p = premises.of; p < premises.of + COUNT(premises.of); p++)
        if (p->kind != ANY_TOKEN && tokens_same(p->tokens, tokens_at(mask->shape, 0, 1)))
            return exactly(p->kind == REAL_TOKEN);
    return either_truth;
}

static Bounds recall(Bounder *bounder, const Value *value, Premises premises, int depth);

static Bounds work_out(Bounder *bounder, const Value *value, Premises premises, int depth) {
    const Node *node = value->node;
    if (value == bounder->mask)
        return of_mask(value, premises);
    if (is_view(node->primitive)) {
        for (Premise *p = premises.of; p < premises.of + COUNT(premises.of); p++)
            if (p->kind != ANY_TOKEN && !tokens_before_view(node, &p->tokens))
                *p = (Premise){ANY_TOKEN};
        return recall(bounder, node->inputs[0], premises, depth);
    }
    if (value->constant)
        return of_constant(bounder, value);
    if (node->primitive == P_GATHER)
        return recall(bounder, node->inputs[0], (Premises){0}, depth);
    if (node->primitive != P_SCALAR && node->primitive != P_SELECT && node->primitive != P_CAST)
        return anything;
    Bounds in[3] = {0};
    for (int i = 0; i < node->input_count; i++)
        in[i] = recall(bounder, node->inputs[i], premises, depth);
    return node->primitive == P_SCALAR   ? of_scalar(node, in[0], in[1])
           : node->primitive == P_SELECT ? bounds_select(in[0], in[1], in[2])
                                         : in[0];
}

static Bounds recall(Bounder *bounder, const Value *value, Premises premises, int depth) {
    if (depth == MAX_DEPTH)
        return in_type(value->dtype, anything);
    int64_t key[1 + COUNT(premises.of) * (1 + 3 * COORDINATES)] = {value->id}, *next = key + 1;
    for (const Premise *p = premises.of; p < premises.of + COUNT(premises.of); p++) {
        *next++ = p->kind;
        for (const Coordinate *c = p->tokens.of; c < p->tokens.of + COORDINATES; c++)
            *next++ = c->axis, *next++ = c->step.constant, *next++ = (intptr_t)c->step.terms;
    }
    const Bounds *known = map_get(&bounder->known, key, sizeof key);
    if (known)
        return *known;
    Bounds bounds = in_type(value->dtype, work_out(bounder, value, premises, depth + 1));
    *map_slot(&bounder->known, key, sizeof key) = COPY(bounder->known.arena, Bounds, &bounds, 1);
    return bounds;
}

Bounds bounds_of(Bounder *bounder, const Value *value, Premises premises) {
    return recall(bounder, value, premises, 0);
}
