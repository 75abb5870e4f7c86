/* Constants: which values are constant, and which are computed at once. */
#include "base/hash.h"
#include "ir/build/emit.h"
#include "ir/custom.h"

#include <string.h>

/* Limits that keep a hostile model from making the compiler take forever. What exceeds them is
 * computed while running. Work is counted in elements. */
enum {
    MAX_RECIPE_STEPS = 256,
    WORK_PER_STORED_ELEMENT = 64,
    MAX_EXCESS_WORK = 1 << 26,
    MAX_EAGER_WORK = 1 << 22,
    MAX_FOLDED_BYTES = 1 << 28,
    MAX_FOLDED_WORK = 1 << 29,
    TRIVIAL_WORK = 1 << 12,
    MULTIPLY_ADDS_PER_ELEMENT = 16,
    MIN_QUANTIZED_WEIGHTS = 256,
};

/* Recipes share their sources, so the limits above do not bound their sum. This does, and a model
 * that exceeds it is refused. */
enum { SPARE_EVALUATION = 1 << 30, EVALUATION_PER_SOURCE_BYTE = 2048 };

void ir_extend_fold_budget(const Module *module, size_t source_bytes) {
    module->tables->evaluation_debt -= EVALUATION_PER_SOURCE_BYTE * (int64_t)source_bytes;
}

void ir_charge_fold_budget(const Module *module, int64_t elements, Arena *arena) {
    if (elements > SPARE_EVALUATION - module->tables->evaluation_debt)
        arena_fail(arena, INGOT_ERROR_UNSUPPORTED,
                   "computing its constants takes more work than the limit for a file of its "
                   "size; store them in the file, or compute them from an input");
    module->tables->evaluation_debt += elements;
}

static int64_t byte_count(DType dtype, Shape shape) {
    return shape_elements(shape).constant * dtype_size(dtype);
}

/* The one aligned place of these bytes, so that equal constants have equal addresses. */
static const void *intern_bytes(Module *module, const void *data, size_t size) {
    const uint64_t key[] = {size, size ? hash_bytes(data, size, 0) : 0};
    void **slot = map_slot(&module->tables->contents, key, sizeof key);
    if (!*slot || (size && memcmp(*slot, data, size) != 0)) {
        *slot = arena_copy(module->arena, data, size, 1);
        module->tables->folded_bytes += (int64_t)size;
    }
    return *slot;
}

/* Small constants are copied and interned. Large ones point into the caller's data. */
Value *ir_constant(Builder *b, DType dtype, Shape shape, const void *data) {
    check_shape(b, shape);
    if (!shape_is_static(shape) || dtype_size(dtype) == 0)
        ir_unsupported(b, "a constant cannot be %s %s", dtype_name(dtype),
                       shape_text(b->arena, shape));
    int64_t size = byte_count(dtype, shape);
    if (size <= SMALL_CONSTANT_BYTES)
        data = intern_bytes(b->module, data, (size_t)size);
    return emit_value(b, (Node){P_CONSTANT, .data = data}, dtype, shape);
}

static void check_numeric(Builder *b, DType dtype) {
    DTypeKind kind = dtype_kind(dtype);
    if (kind != KIND_BOOL && kind != KIND_FLOAT && !dtype_is_integer(dtype))
        ir_unsupported(b, "this operation needs numbers, but is given %s", dtype_name(dtype));
}

Value *ir_number(Builder *b, DType dtype, double value) {
    int64_t element[2] = {0};
    if (value != 0 || dtype_kind(dtype) == KIND_FLOAT) {
        check_numeric(b, dtype);
        dtype_write_double(dtype, element, value);
    }
    return ir_constant(b, dtype, SCALAR_SHAPE, element);
}

Value *ir_integer(Builder *b, DType dtype, int64_t value) {
    if (value == 0)
        return ir_number(b, dtype, 0);
    int64_t element = value;
    if (dtype != INGOT_STRING) {
        check_numeric(b, dtype);
        dtype_write_int(dtype, &element, value);
    }
    return ir_constant(b, dtype, SCALAR_SHAPE, &element);
}

Value *ir_iota(Builder *b, Dim length) {
    return emit_value(b, (Node){P_IOTA}, INGOT_INT64, SHAPE(length));
}

bool ir_uniform_number(const Value *value, double *out_number) {
    for (int steps = 0; is_view(value->node->primitive) && steps < MAX_RECIPE_STEPS; steps++)
        value = value->node->inputs[0];
    DTypeKind kind = dtype_kind(value->dtype);
    if (!made_by(value, P_CONSTANT) ||
        (kind != KIND_BOOL && kind != KIND_FLOAT && !dtype_is_integer(value->dtype)))
        return false;
    const uint8_t *data = value->node->data;
    size_t width = (size_t)dtype_size(value->dtype);
    size_t size = (size_t)byte_count(value->dtype, value->shape);
    if (size == 0 || memcmp(data, data + width, size - width) != 0)
        return false;
    int64_t element = 0;
    memcpy(&element, data, width);
    *out_number = dtype_read_double(value->dtype, &element);
    return kind == KIND_FLOAT || (*out_number < 0x1p53 && *out_number > -0x1p53);
}

static int64_t elements_of(const Value *value) {
    return shape_elements(value->shape).constant;
}

static Dim own_work(const Node *node) {
    Dim written = dim_of(0), read = dim_of(0), depth = dim_of(1);
    for (int i = 0; i < node->output_count; i++)
        written = dim_add(written, dim_of(elements_of(&node->outputs[i])));
    for (int i = 0; i < node->input_count; i++)
        read = dim_add(read, dim_of(node->inputs[i] ? elements_of(node->inputs[i]) : 0));
    switch (node->primitive) {
    case P_CONSTANT:
    case P_TRANSPOSE:
    case P_BROADCAST:
    case P_SLICE: return dim_of(0);
    case P_RESHAPE: return made_by(node->inputs[0], P_CONSTANT) ? dim_of(0) : written;
    case P_REDUCE: return dim_add(read, written);
    case P_CALL: return dim_mul(dim_add(read, written), dim_of(4));
    case P_POOL:
        depth = shape_elements((Shape){node->pool.window->rank, node->pool.window->taps});
        return dim_add(read, dim_mul(written, depth));
    case P_MATMUL:
    case P_CONV: depth = product_depth(node); break;
    default: return written;
    }
    Dim products = dim_div(dim_mul(written, depth), dim_of(MULTIPLY_ADDS_PER_ELEMENT));
    return dim_add(dim_add(read, written), products);
}

static bool window_is_static(const Window *w) {
    return shape_is_static((Shape){w->rank, w->taps}) &&
           shape_is_static((Shape){w->rank, w->pads_before}) &&
           shape_is_static((Shape){w->rank, w->pads_after});
}

/* Kernels reach strings through the runtime, which is not there while compiling. */
static bool call_can_fold(const Node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] && node->inputs[i]->dtype == INGOT_STRING)
            return false;
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i].dtype == INGOT_STRING)
            return false;
    if (node->call.custom)
        return custom_can_fold(node->call.custom);
    return !builtin_find(node->call.kernel)->impure &&
           shape_is_static((Shape){node->call.params.count, node->call.params.items});
}

static bool attributes_can_fold(const Node *node) {
    switch (node->primitive) {
    case P_INPUT:
    case P_SIZES:
    case P_ATTENTION:
    case P_RECURRENT: return false;
    case P_WRAP_INDEX: return dim_is_static(node->limit);
    case P_SLICE: {
        int rank = node->outputs[0].shape.rank;
        return shape_is_static((Shape){rank, node->slice.starts}) &&
               shape_is_static((Shape){rank, node->slice.steps});
    }
    case P_CONV: return window_is_static(node->product.window);
    case P_POOL: return window_is_static(node->pool.window);
    case P_EXPRESSION:
    case P_CALL: return call_can_fold(node);
    default: return !has_effect(node->primitive);
    }
}

static bool is_small(const Node *node) {
    for (int i = 0; i < node->output_count; i++)
        if (byte_count(node->outputs[i].dtype, node->outputs[i].shape) > SMALL_CONSTANT_BYTES)
            return false;
    return true;
}

static bool can_fail(Primitive primitive) {
    return primitive == P_WRAP_INDEX || primitive == P_GATHER || primitive == P_CALL;
}

static bool widens_weights(const Node *node) {
    if (node->primitive != P_CAST || node->outputs->dtype != INGOT_FLOAT)
        return false;
    const Value *x = node->inputs[0];
    return x->dtype != INGOT_BOOL && dtype_bits(x->dtype) <= 16 && x->shape.rank >= 2 &&
           elements_of(x) >= MIN_QUANTIZED_WEIGHTS;
}

bool plan_recipe(Builder *b, Node *draft) {
    if (!attributes_can_fold(draft))
        return false;
    for (int i = 0; i < draft->output_count; i++)
        if (!shape_is_static(draft->outputs[i].shape))
            return false;
    RecipeCost recipe = {1, 0, draft->primitive == P_CONSTANT ? elements_of(draft->outputs) : 0};
    for (int i = 0; i < draft->input_count; i++) {
        Value *input = draft->inputs[i];
        if (!input)
            continue;
        /* A broadcast that is too large to be a constant can still be read by one. */
        if (!before_broadcast(input)->constant || !shape_is_static(input->shape))
            return false;
        RecipeCost part = before_broadcast(input)->node->recipe;
        recipe.dequantizes |= part.dequantizes;
        recipe.steps += part.steps - (draft->primitive == P_CONCAT && part.steps == 1);
        if (recipe.steps > MAX_RECIPE_STEPS || !checked_add(recipe.work, part.work, &recipe.work) ||
            !checked_add(recipe.stored, part.stored, &recipe.stored))
            return false;
    }
    int64_t own = own_work(draft).constant;
    int64_t justified = dim_mul(dim_of(recipe.stored), dim_of(WORK_PER_STORED_ELEMENT)).constant;
    recipe.work = dim_add(dim_of(recipe.work), dim_of(own)).constant;
    recipe.dequantizes |= widens_weights(draft);
    draft->recipe = recipe;
    if (draft->primitive == P_BROADCAST)
        return elements_of(draft->outputs) - MAX_EXCESS_WORK <= justified;
    int64_t excess = recipe.work - justified;
    if (excess > MAX_EXCESS_WORK)
        return false;
    if (is_small(draft) && recipe.work <= MAX_EAGER_WORK)
        return true;
    if (b->outer && can_fail(draft->primitive))
        return false;
    while (b->outer)
        b = b->outer;
    if (smaller(excess, own) > b->scope->spare_work)
        return false;
    b->scope->spare_work -= larger(smaller(excess, own), 0);
    return true;
}

typedef struct {
    const Node *node;
    Arena *arena;
    void **outputs;
} Folding;

static void run_fold(void *state) {
    Folding *folding = state;
    folding->outputs = evaluate_node(folding->node, folding->arena);
}

bool fold_constant(Builder *b, const Node *draft, Values *out, bool *out_failed) {
    if (draft->primitive == P_CONSTANT || draft->primitive == P_BROADCAST)
        return false;
    *out = (Values){0};
    const Node *source =
        draft->primitive == P_RESHAPE ? made_by(draft->inputs[0], P_CONSTANT) : NULL;
    if (source) {
        PUSH(b->arena, *out,
             emit_value(b, (Node){P_CONSTANT, .data = source->data}, draft->outputs->dtype,
                        draft->outputs->shape));
        return true;
    }
    struct ModuleTables *tables = b->module->tables;
    if (!is_small(draft) || draft->recipe.work > MAX_EAGER_WORK)
        return false;
    if ((tables->folded_bytes > MAX_FOLDED_BYTES || draft->recipe.dequantizes) &&
        !can_fail(draft->primitive))
        return false;
    if (draft->recipe.work > TRIVIAL_WORK && tables->folded_work > MAX_FOLDED_WORK) {
        if (!can_fail(draft->primitive))
            return false;
        ir_charge_fold_budget(b->module, draft->recipe.work, b->arena);
    }
    tables->folded_work += draft->recipe.work;
    Folding folding = {draft, tables->scratch};
    Status failure = arena_try(tables->scratch, run_fold, &folding);
    for (int i = 0; !failure && i < draft->output_count; i++)
        PUSH(b->arena, *out,
             ir_constant(b, draft->outputs[i].dtype, draft->outputs[i].shape, folding.outputs[i]));
    arena_release(tables->scratch);
    if (!failure)
        return true;
    if (ingot_error_get_kind(failure) == INGOT_ERROR_MEMORY)
        arena_raise(b->arena, failure);
    Status invalid =
        b->outer ? OK : fail(INGOT_ERROR_INVALID_MODEL, "%s", ingot_error_message(failure));
    ingot_error_free(failure);
    arena_check(b->arena, invalid);
    *out_failed = true;
    return false;
}
