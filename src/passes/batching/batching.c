/* By induction over the nodes, each value is one of two things:
 *
 * - common to all rows: neither its shape nor its elements depend on the rows or on their number;
 * - made of one slab for each row, which is the same function of that row alone. One axis then has
 *   a multiple of the number of rows for its size, and no other size depends on that number.
 *
 * Indices are the one exception. GatherElements and GatherND pick from a flattened tensor, at the
 * row's number times a stride plus a place within the row. Such a value may be used only so. */
#include "passes/batching/batching.h"

#include "ir/builder.h"
#include "kernels/builtin/core.h"
#include "kernels/builtin/irregular.h"
#include "kernels/builtin/ml.h"
#include "kernels/builtin/text.h"
#include "passes/batching/batch_sizes.h"

#define MIXES "can mix the rows of a batch"
#define COUNTS "depends on the number of rows, or on their order"

enum { NO_AXIS = -1 };

/* What is known of a value. Its Dims are those of a batch. */
typedef struct {
    Shape shape;
    int axis;     /* NO_AXIS if it is common to all rows */
    Dim step;     /* that axis is laid out as [anything, rows, step] */
    bool uniform; /* nothing changes along that axis, so any step describes it */
    Dim stride;   /* each element is this times its row's number, plus a part that is the row's */
    bool bounded; /* that part is an integer from 0 to `most` */
    Dim most;
} Rows;

typedef struct {
    const Module *module;
    Arena *scratch;
    const char *obstacle;
    BatchSizes sizes;
    Rows *values; /* by id */
} Proof;

static Rows *rows_of(const Proof *p, const Value *value) {
    return &p->values[value->id];
}

/* Finds the axis by its size, and takes the rows to be outermost in it. */
static bool place_rows(Proof *p, const Value *value) {
    Rows *x = rows_of(p, value);
    *x = (Rows){shape_in_batch(&p->sizes, value->shape), NO_AXIS};
    for (int axis = 0; axis < x->shape.rank; axis++) {
        Dim size = x->shape.dims[axis], rows = p->sizes.rows;
        if (!dim_mentions(size, rows))
            continue;
        if (x->axis != NO_AXIS || !dim_divide_exactly(size, rows, &x->step) ||
            dim_mentions(x->step, rows))
            return false;
        x->axis = axis;
    }
    return true;
}

static Dim row_axis_size(const Rows *x) {
    return x->axis == NO_AXIS ? dim_of(1) : x->shape.dims[x->axis];
}

/* The axes along which a node treats the slabs of an operand apart, a bit each. */
typedef uint32_t Axes;
#define AXIS(axis) ((Axes)1 << (axis))
#define ALL_AXES UINT32_MAX

/* A kernel that is not listed, and any later operand, must be common to all rows. */
static const struct {
    KernelId kernel;
    Axes operands[6];
} kernel_axes[] = {
    {K_COPY, {ALL_AXES}},
    {K_CHECK_VALUES, {ALL_AXES}},
    {K_TOP_K, {AXIS(0) | AXIS(2)}},
    {K_CUMULATE, {AXIS(0) | AXIS(2)}},
    {K_DETERMINANT, {AXIS(0)}},
    {K_INVERSE, {AXIS(0)}},
    {K_FOURIER, {AXIS(0)}},
    {K_OVERLAP_ADD, {AXIS(0)}},
    {K_LINEAR_ATTENTION, {AXIS(0), AXIS(0), AXIS(0), AXIS(0), AXIS(0), AXIS(0)}},
    {K_FOREST, {AXIS(0)}},
    {K_BINNED_FOREST, {AXIS(0)}},
    {K_COUPLE_PAIRS, {AXIS(0)}},
    {K_LOOKUP, {ALL_AXES}},
    {K_STRING_CONCAT, {ALL_AXES, ALL_AXES}},
    {K_STRING_CASE, {ALL_AXES}},
    {K_STRING_PARSE, {ALL_AXES}},
    {K_STRING_FORMAT, {ALL_AXES}},
    {K_REGEX_MATCH, {ALL_AXES}},
    {K_MURMUR_HASH, {ALL_AXES}},
    {K_COUNT_NGRAMS, {AXIS(0)}},
};

static Axes axes_of_kernel(KernelId kernel, size_t operand) {
    for (size_t i = 0; i < COUNT(kernel_axes); i++)
        if (kernel_axes[i].kernel == kernel && operand < COUNT(kernel_axes[i].operands))
            return kernel_axes[i].operands[operand];
    return 0;
}

static Axes axes_kept_apart(const Node *node, int operand) {
    static const Axes recurrent[RECURRENT_INPUTS] = {[RECURRENT_GATES] = AXIS(1),
                                                     [RECURRENT_HIDDEN] = AXIS(0),
                                                     [RECURRENT_CELL] = AXIS(0),
                                                     [RECURRENT_LENGTHS] = AXIS(0)};
    int rank = node->inputs[operand]->shape.rank;
    switch (node->primitive) {
    case P_CONCAT: return ~AXIS(node->axis);
    case P_GATHER: return operand ? ALL_AXES : ~AXIS(node->axis);
    case P_REDUCE: return ~node->reduce.axes;
    case P_MATMUL: return operand > PRODUCT_B ? 0 : ~AXIS(rank - 1 - operand);
    case P_CONV:
    case P_POOL: return operand ? 0 : AXIS(0);
    case P_ATTENTION: return AXIS(rank - 2) - 1;
    case P_RECURRENT: return recurrent[operand];
    case P_CALL: return axes_of_kernel(node->call.kernel, (size_t)operand);
    default: return is_elementwise(node->primitive) || is_view(node->primitive) ? ALL_AXES : 0;
    }
}

/* For a node that hands the rows' axis on as it is, perhaps in another place. */
static const char *follow_operands(Proof *p, const Node *node) {
    const Rows *leader = NULL;
    for (int i = 0; i < node->input_count; i++) {
        const Rows *x = node->inputs[i] ? rows_of(p, node->inputs[i]) : NULL;
        if (!x || x->axis == NO_AXIS)
            continue;
        if (!(axes_kept_apart(node, i) & AXIS(x->axis)))
            return MIXES;
        if (leader && (!dim_same(row_axis_size(x), row_axis_size(leader)) ||
                       !(x->uniform || leader->uniform || dim_same(x->step, leader->step))))
            return MIXES;
        leader = !leader || leader->uniform ? x : leader;
    }
    for (int i = 0; i < node->output_count; i++) {
        Rows *y = rows_of(p, &node->outputs[i]);
        if (!dim_same(row_axis_size(y), leader ? row_axis_size(leader) : dim_of(1)))
            return leader ? MIXES : COUNTS;
        if (leader)
            y->step = leader->step, y->uniform = leader->uniform;
    }
    return NULL;
}

static bool rows_are_outermost(const Proof *p, const Rows *x) {
    return dim_same(shape_span(x->shape, 0, x->axis + 1), dim_mul(p->sizes.rows, x->step));
}

/* A reshape leaves the distance from one row to the next as it is. Where the rows are outermost on
 * both sides, that holds even if the two distances are spelled differently. */
static const char *follow_reshape(Proof *p, const Rows *x, Rows *y) {
    if (x->axis == NO_AXIS || y->axis == NO_AXIS)
        return x->axis == y->axis ? NULL : MIXES;
    Dim inner = elements_after(x->shape, x->axis), new_inner = elements_after(y->shape, y->axis);
    Dim span = dim_mul(row_axis_size(x), inner), new_span = dim_mul(row_axis_size(y), new_inner);
    Dim rest;
    y->uniform = x->uniform && dim_divide_exactly(new_inner, inner, &rest) &&
                 dim_divide_exactly(span, new_span, &rest);
    if (y->uniform || (rows_are_outermost(p, x) && rows_are_outermost(p, y)))
        return NULL;
    bool intact = dim_divide_exactly(dim_mul(x->step, inner), new_inner, &y->step) &&
                  dim_divide_exactly(row_axis_size(y), dim_mul(p->sizes.rows, y->step), &rest);
    return intact ? NULL : MIXES;
}

static const char *follow_view(Proof *p, const Node *node) {
    const Rows *x = rows_of(p, node->inputs[0]);
    Rows *y = rows_of(p, node->outputs);
    y->stride = x->stride, y->bounded = x->bounded, y->most = x->most;
    if (node->primitive == P_RESHAPE)
        return follow_reshape(p, x, y);
    if (node->primitive == P_BROADCAST && x->axis == NO_AXIS && y->axis != NO_AXIS) {
        y->uniform = true;
        return dim_is(x->shape.dims[y->axis], 1) ? NULL : COUNTS;
    }
    if (node->primitive != P_TRANSPOSE && x->axis != y->axis)
        return MIXES;
    if (node->primitive == P_SLICE && x->axis != NO_AXIS &&
        !(dim_is(size_in_batch(&p->sizes, node->slice.starts[x->axis]), 0) &&
          dim_is(size_in_batch(&p->sizes, node->slice.steps[x->axis]), 1)))
        return MIXES;
    return follow_operands(p, node);
}

/* Whether the value is an int64 with one number in it throughout, and that not negative. */
static bool is_factor(Proof *p, Value *value, Dim *out) {
    value = before_broadcast(value);
    while (made_by(value, P_RESHAPE))
        value = value->node->inputs[0];
    double number;
    if (value->dtype != INGOT_INT64)
        return false;
    if (made_by(value, P_SIZES) && dim_is(shape_elements(value->shape), 1))
        *out = size_in_batch(&p->sizes, value->node->sizes[0]);
    else if (ir_uniform_number(value, &number) && number >= 0 && number < INT32_MAX)
        *out = dim_of((int64_t)number);
    else
        return false;
    return dim_lowest(*out) >= 0;
}

/* Works out `stride` and `most` for the arithmetic that makes flat indices. False for other nodes.
 */
static bool follow_indices(Proof *p, const Node *node) {
    Rows *y = rows_of(p, node->outputs);
    if (node->primitive == P_WRAP_INDEX) {
        y->most = dim_sub(size_in_batch(&p->sizes, node->limit), dim_of(1));
        return y->bounded = dim_is(rows_of(p, node->inputs[0])->stride, 0);
    }
    if (node->primitive != P_SCALAR || (node->op != S_ADD && node->op != S_MUL))
        return false;
    const Rows *a = rows_of(p, node->inputs[0]), *b = rows_of(p, node->inputs[1]);
    Dim factor, stride, most;
    if (!a->bounded || !b->bounded)
        return false;
    if (node->op == S_ADD)
        stride = dim_add(a->stride, b->stride), most = dim_add(a->most, b->most);
    else if (is_factor(p, node->inputs[1], &factor))
        stride = dim_mul(a->stride, factor), most = dim_mul(a->most, factor);
    else if (is_factor(p, node->inputs[0], &factor))
        stride = dim_mul(b->stride, factor), most = dim_mul(b->most, factor);
    else
        return false;
    /* Polynomials saturate where tensors wrap round. */
    if (larger(dim_magnitude(stride), dim_magnitude(most)) >= INT32_MAX)
        return false;
    y->stride = stride, y->most = most;
    return y->bounded = true;
}

/* Each row must pick within its own slab. */
static const char *follow_flat_gather(Proof *p, const Node *node) {
    const Rows *data = rows_of(p, node->inputs[0]), *indices = rows_of(p, node->inputs[1]);
    Rows *y = rows_of(p, node->outputs);
    y->step = indices->step;
    bool own = data->axis == node->axis && dim_is(data->stride, 0) &&
               dim_same(row_axis_size(data), dim_mul(p->sizes.rows, indices->stride)) &&
               (data->uniform || dim_same(data->step, indices->stride)) &&
               dim_is(dim_less(indices->most, indices->stride), 1);
    return own ? NULL : MIXES;
}

static bool holds_row_numbers(const Proof *p, const Value *value) {
    return value && !dim_is(rows_of(p, value)->stride, 0);
}

static bool window_counts_rows(BatchSizes *sizes, const Window *w) {
    return depend_on_rows(sizes, w->taps, w->rank) ||
           depend_on_rows(sizes, w->pads_before, w->rank) ||
           depend_on_rows(sizes, w->pads_after, w->rank);
}

/* Whether a condition that holds for a batch holds for any part of it, as an upper limit does. */
static bool holds_for_fewer_rows(BatchSizes *sizes, Dim condition) {
    Dim rows = sizes->rows, size = size_in_batch(sizes, condition), each;
    if (dim_lowest(size) > 0 || !dim_mentions(size, rows))
        return true;
    const DimAtom *test = dim_as_atom(size);
    if (!test || (test->op != SIZE_EQUAL && test->op != SIZE_LESS))
        return false;
    if (test->op == SIZE_EQUAL)
        return dim_divide_exactly(dim_sub(test->a, test->b), rows, &each) &&
               !dim_mentions(each, rows);
    return !dim_mentions(test->b, rows) &&
           dim_divide_exactly(dim_sub(test->a, dim_of(test->a.constant)), rows, &each) &&
           !dim_mentions(each, rows) && dim_lowest(each) >= 0;
}

/* Whether a size that the node holds, besides those of its results, depends on the rows. */
static bool counts_rows(BatchSizes *sizes, const Node *node) {
    Shape shape = node->output_count ? node->outputs->shape : SCALAR_SHAPE;
    switch (node->primitive) {
    case P_SIZES: return depend_on_rows(sizes, node->sizes, (int)shape_elements(shape).constant);
    case P_WRAP_INDEX: return depend_on_rows(sizes, &node->limit, 1);
    case P_SLICE:
        return depend_on_rows(sizes, node->slice.starts, shape.rank) ||
               depend_on_rows(sizes, node->slice.steps, shape.rank);
    case P_CONV: return window_counts_rows(sizes, node->product.window);
    case P_POOL: return window_counts_rows(sizes, node->pool.window);
    case P_CALL: return depend_on_rows(sizes, node->call.params.items, node->call.params.count);
    case P_CHECK: return !holds_for_fewer_rows(sizes, node->check.condition);
    default: return false;
    }
}

static bool bound_constant(const Node *constant, Dim *out_most) {
    const Value *value = constant->outputs;
    if (value->dtype != INGOT_INT64)
        return false;
    const uint8_t *data = constant->data;
    int64_t least = 0, most = 0;
    for (int64_t i = 0, count = shape_elements(value->shape).constant; i < count; i++) {
        int64_t element = dtype_read_int(INGOT_INT64, data + i * (int64_t)sizeof element);
        least = smaller(least, element), most = larger(most, element);
    }
    *out_most = dim_of(most);
    return least == 0;
}

static void start_indices(Proof *p, const Node *leaf) {
    Rows *y = rows_of(p, leaf->outputs);
    if (leaf->primitive == P_CONSTANT) {
        y->bounded = bound_constant(leaf, &y->most);
    } else if (leaf->primitive == P_SIZES) {
        y->bounded = is_factor(p, leaf->outputs, &y->most);
    } else if (leaf->primitive == P_IOTA) {
        y->bounded = true;
        y->stride = y->axis == NO_AXIS ? dim_of(0) : y->step;
        y->most = dim_sub(y->axis == NO_AXIS ? y->shape.dims[0] : y->step, dim_of(1));
    }
}

/* NULL, or what the node does that may keep the model from being batched. */
static const char *follow_node(Proof *p, const Node *node) {
    if (node->primitive == P_IF || node->primitive == P_LOOP)
        return "is control flow";
    if (node->primitive == P_CALL && node->call.custom)
        return "is a custom operator, which may mix rows";
    if (node->primitive == P_CALL && builtin_find(node->call.kernel)->impure)
        return "draws random numbers";
    if (counts_rows(&p->sizes, node))
        return COUNTS;
    for (int i = 0; i < node->output_count; i++)
        if (!place_rows(p, &node->outputs[i]))
            return MIXES;
    if (node->primitive <= P_IOTA) {
        start_indices(p, node);
        return NULL;
    }
    if (is_view(node->primitive))
        return follow_view(p, node);
    if (node->primitive == P_GATHER && holds_row_numbers(p, node->inputs[1]))
        return follow_flat_gather(p, node);
    if (!is_elementwise(node->primitive) || !follow_indices(p, node))
        for (int i = 0; i < node->input_count; i++)
            if (holds_row_numbers(p, node->inputs[i]))
                return COUNTS;
    return follow_operands(p, node);
}

static bool starts_with_rows(Proof *p, const Port *port, const Value *value) {
    return !(port->part && *port->part) && !port->rank && value->shape.rank > 0 &&
           dim_same(size_in_batch(&p->sizes, value->shape.dims[0]), p->sizes.rows);
}

static const char *find_obstacle(Proof *p, const Module *module) {
    const Graph *graph = module->graph;
    Arena *arena = module->arena;
    if (module->state_count)
        return "the model has state";
    int fed = 0;
    for (int i = 0; i < module->inputs.count; i++) {
        const Port *port = &module->inputs.items[i];
        const Value *input = graph->inputs.items[i];
        if (port->fixed)
            continue;
        fed++;
        if (!starts_with_rows(p, port, input) || !place_rows(p, input))
            return arena_printf(arena, "input '%s' has no first axis of open size for its rows",
                                port->name);
    }
    if (!fed)
        return "the model has no inputs";
    EACH (node, graph->nodes) {
        const char *deed = follow_node(p, *node);
        if (deed)
            return arena_printf(arena, "%s %s", (*node)->origin->text, deed);
    }
    for (int i = 0; i < module->outputs.count; i++) {
        const Port *port = &module->outputs.items[i];
        const Value *output = graph->outputs.items[i];
        if (!starts_with_rows(p, port, output))
            return arena_printf(arena, "output '%s' does not have the rows along its first axis",
                                port->name);
        if (holds_row_numbers(p, output))
            return arena_printf(arena, "output '%s' " COUNTS, port->name);
    }
    return "";
}

static void prove(void *state) {
    Proof *p = state;
    p->sizes = batch_sizes_of(p->scratch, p->module);
    p->values = NEW(p->scratch, Rows, p->module->value_count);
    p->obstacle = find_obstacle(p, p->module);
}

/* Sizes that outgrow their limits end the proof, but not the compilation. */
const char *batching_obstacle(const Module *module) {
    Proof proof = {module, arena_child(module->arena), "its sizes are too involved to follow"};
    Status status = arena_try(module->arena, prove, &proof);
    if (status && ingot_error_get_kind(status) == INGOT_ERROR_MEMORY)
        arena_raise(module->arena, status);
    ingot_error_free(status);
    arena_release(proof.scratch);
    return proof.obstacle;
}
