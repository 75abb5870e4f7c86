/* Shape arithmetic: primitives on small integer tensors, computed on symbolic sizes. */
#include "ir/build/emit.h"
#include "ir/builtin_call.h"

enum { MAX_ELEMENTS = 128 };

static Dim negated(Dim d) {
    return dim_sub(dim_of(0), d);
}

static Dim absolute(Dim d) {
    return dim_max(d, negated(d));
}

/* Whether d < 0. The answer for 0 is unspecified, which lets d <= 0 be decided while compiling. */
static Dim counts_as_negative(Dim d) {
    return dim_at_most(d, dim_of(0)) ? dim_of(1) : dim_less(d, dim_of(0));
}

/* Division that rounds towards zero. A separate check refuses a divisor of 0. */
static Dim truncated_quotient(Dim x, Dim y) {
    Dim quotient;
    if (dim_divide_exactly(x, y, &quotient))
        return quotient;
    quotient = dim_div(absolute(x), absolute(y));
    Dim same_sign = dim_equal(counts_as_negative(x), counts_as_negative(y));
    return dim_select(same_sign, quotient, negated(quotient));
}

static bool apply(ScalarOp op, DType dtype, Dim x, Dim y, Dim *out) {
    bool logical = dtype == INGOT_BOOL;
    switch (op) {
    case S_MIN: *out = dim_min(x, y); return true;
    case S_MAX: *out = dim_max(x, y); return true;
    case S_EQUAL: *out = dim_equal(x, y); return true;
    case S_LESS: *out = dim_less(x, y); return true;
    case S_LESS_EQUAL: *out = dim_sub(dim_of(1), dim_less(y, x)); return true;
    case S_AND: *out = dim_min(x, y); return logical;
    case S_OR: *out = dim_max(x, y); return logical;
    case S_XOR: *out = dim_sub(dim_of(1), dim_equal(x, y)); return logical;
    case S_NOT: *out = dim_sub(dim_of(1), x); return logical;
    case S_ADD: *out = dim_add(x, y); break;
    case S_SUB: *out = dim_sub(x, y); break;
    case S_MUL: *out = dim_mul(x, y); break;
    case S_NEG: *out = negated(x); break;
    case S_ABS: *out = absolute(x); break;
    case S_DIV: *out = truncated_quotient(x, y); break;
    case S_REM: *out = dim_sub(x, dim_mul(y, truncated_quotient(x, y))); break;
    case S_MOD: *out = dim_mod(x, y); break;
    default: return false;
    }
    if ((op == S_REM || op == S_MOD) && dim_is(y, 0))
        return false;
    /* Integer tensors wrap on overflow and sizes do not, so arithmetic that may be meant to wrap,
     * such as a hash, is not turned into sizes. */
    if (op == S_MUL && !dim_is_static(*out) && dim_magnitude(*out) > INT32_MAX)
        return false;
    return larger(dim_magnitude(*out), larger(dim_magnitude(x), dim_magnitude(y))) < DIM_LIMIT;
}

static int count_of(const Value *value) {
    return (int)shape_elements(value->shape).constant;
}

/* Where element `index` of a static layout lies. */
static int64_t position(Strided layout, int64_t index) {
    int64_t at = layout.offset.constant;
    for (int axis = layout.shape.rank - 1; axis >= 0; axis--) {
        at += index % layout.shape.dims[axis].constant * layout.strides[axis].constant;
        index /= layout.shape.dims[axis].constant;
    }
    return at;
}

static bool fold_view(Builder *b, const Node *node, const Dim *in, Dim *out) {
    Strided layout;
    if (!strided_view(b->arena, node, strided_dense(b->arena, node->inputs[0]->shape), &layout) ||
        !dim_is_static(layout.offset) ||
        !shape_is_static((Shape){layout.shape.rank, layout.strides}))
        return false;
    for (int i = 0; i < count_of(node->outputs); i++)
        out[i] = in[position(layout, i)];
    return true;
}

static void fold_concat(Builder *b, const Node *node, const Dim *const *in, Dim *out) {
    Strided place = strided_dense(b->arena, node->outputs->shape);
    for (int part = 0; part < node->input_count; part++) {
        place.shape = node->inputs[part]->shape;
        for (int i = 0; i < count_of(node->inputs[part]); i++)
            out[position(place, i)] = in[part][i];
        place.offset.constant +=
            place.shape.dims[node->axis].constant * place.strides[node->axis].constant;
    }
}

static bool fold_gather(const Node *node, const Dim *data, const Dim *indices, Dim *out) {
    Shape shape = node->inputs[0]->shape;
    int64_t inner = elements_after(shape, node->axis).constant,
            length = shape.dims[node->axis].constant;
    int64_t picks = count_of(node->inputs[1]);
    for (int i = 0; i < count_of(node->outputs); i++) {
        Dim index = indices[i / inner % picks];
        if (!dim_is_static(index) || index.constant < -length || index.constant >= length)
            return false;
        int64_t row = i / inner / picks * length + (index.constant + length) % length;
        out[i] = data[row * inner + i % inner];
    }
    return true;
}

static bool fold_reduce(Builder *b, const Node *node, const Dim *in, Dim *out) {
    Shape shape = node->inputs[0]->shape;
    Dim strides[MAX_RANK];
    shape_into(strides, (Shape){shape.rank, shape_strides(b->arena, node->outputs->shape)});
    for (int axis = 0; axis < shape.rank; axis++)
        if (node->reduce.axes >> axis & 1)
            strides[axis] = dim_of(0);
    bool started[MAX_ELEMENTS] = {0};
    for (int i = 0; i < count_of(node->inputs[0]); i++) {
        int64_t at = position((Strided){dim_of(0), shape, strides}, i);
        if (!started[at])
            out[at] = in[i];
        else if (!apply(node->reduce.op, node->outputs->dtype, out[at], in[i], &out[at]))
            return false;
        started[at] = true;
    }
    return count_of(node->inputs[0]) > 0;
}

static bool fold_element(const Node *node, const Dim *const *in, int i, Dim *out) {
    Dim x = in[0][i];
    switch (node->primitive) {
    case P_SCALAR:
        return apply(node->op, node->inputs[0]->dtype, x, in[node->input_count - 1][i], out);
    case P_SELECT: *out = dim_select(x, in[1][i], in[2][i]); return true;
    case P_CAST:
        *out = node->outputs->dtype == INGOT_BOOL ? dim_sub(dim_of(1), dim_equal(x, dim_of(0))) : x;
        return true;
    default: *out = x; return dim_at_most(dim_of(0), x) && dim_is(dim_less(x, node->limit), 1);
    }
}

static bool fold(Builder *b, const Node *node, const Dim *const *in, Dim *out) {
    switch (node->primitive) {
    case P_CONCAT: fold_concat(b, node, in, out); return true;
    case P_GATHER: return fold_gather(node, in[0], in[1], out);
    case P_REDUCE: return fold_reduce(b, node, in[0], out);
    default: break;
    }
    if (is_view(node->primitive))
        return fold_view(b, node, in[0], out);
    for (int i = 0; i < count_of(node->outputs); i++)
        if (!fold_element(node, in, i, &out[i]))
            return false;
    return true;
}

/* Some exporters keep all sizes in int32. Those are taken to fit, and that is checked. */
static bool keep_in_range(Builder *b, DType dtype, const Dim *elements, int count) {
    int64_t low, high;
    integer_range(dtype, &low, &high);
    Dim fits[MAX_ELEMENTS];
    for (int i = 0; i < count; i++) {
        Dim d = elements[i];
        fits[i] = dim_of(1);
        if (dtype == INGOT_BOOL || (dim_at_most(dim_of(low), d) && dim_at_most(d, dim_of(high))))
            continue;
        if (dtype != INGOT_INT32 || dim_magnitude(d) > 1 << 20)
            return false;
        fits[i] = dim_min(dim_less(dim_of(low - 1), d), dim_less(d, dim_of(high + 1)));
        if (dim_is(fits[i], 0))
            return false;
    }
    for (int i = 0; i < count; i++)
        ir_require(b, fits[i], "the size {} does not fit in int32", SHAPE(elements[i]));
    return true;
}

static bool is_short_list(const Value *value) {
    return dtype_is_arithmetic(value->dtype) && dtype_kind(value->dtype) != KIND_FLOAT &&
           shape_is_static(value->shape) && shape_elements(value->shape).constant <= MAX_ELEMENTS;
}

Value *fold_sizes(Builder *b, const Node *draft) {
    if (!(is_elementwise(draft->primitive) || rearranges(draft->primitive)) ||
        draft->input_count > MAX_ELEMENTS || !is_short_list(draft->outputs))
        return NULL;
    bool symbolic = draft->primitive == P_WRAP_INDEX && !dim_is_static(draft->limit);
    for (int i = 0; i < draft->input_count; i++) {
        const Value *input = draft->inputs[i];
        if (!is_short_list(input) || !(input->constant || made_by(input, P_SIZES)))
            return NULL;
        symbolic |= !input->constant;
    }
    if (!symbolic)
        return NULL;
    const Dim *in[MAX_ELEMENTS] = {0};
    for (int i = 0; i < draft->input_count; i++)
        if (!(in[i] = ir_known_elements(b, draft->inputs[i])))
            return NULL;
    Dim out[MAX_ELEMENTS];
    const Value *result = draft->outputs;
    if (!fold(b, draft, in, out) || !keep_in_range(b, result->dtype, out, count_of(result)))
        return NULL;
    return ir_sizes(b, result->dtype, result->shape, out);
}
