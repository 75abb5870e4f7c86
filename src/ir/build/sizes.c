/* Small integer tensors whose elements are sizes. */
#include "ir/build/emit.h"

enum { MAX_KNOWN_ELEMENTS = 1 << 16, MAX_READ_ELEMENTS = 4096, MAX_READ_DEPTH = 6 };

void integer_range(DType dtype, int64_t *out_low, int64_t *out_high) {
    bool is_signed = dtype_kind(dtype) == KIND_SIGNED;
    int bits = dtype == INGOT_BOOL ? 1 : dtype_bits(dtype) - is_signed;
    *out_high = bits >= 63 ? INT64_MAX : (INT64_C(1) << bits) - 1;
    *out_low = is_signed ? -*out_high - 1 : 0;
}

Value *ir_sizes(Builder *b, DType dtype, Shape shape, const Dim *elements) {
    check_shape(b, shape);
    int count = (int)shape_elements(shape).constant;
    if (!shape_is_static((Shape){count, elements}))
        return emit_value(b, (Node){P_SIZES, .sizes = elements}, dtype, shape);
    size_t width = (size_t)dtype_size(dtype);
    uint8_t *data = arena_alloc(b->arena, (size_t)count, width);
    for (int i = 0; i < count; i++)
        dtype_write_int(dtype, data + (size_t)i * width, elements[i].constant);
    return ir_constant(b, dtype, shape, data);
}

Value *ir_size(Builder *b, Dim size) {
    return ir_sizes(b, INGOT_INT64, SCALAR_SHAPE, &size);
}

static bool holds_sizes(const Value *value, int64_t most) {
    return (dtype_is_integer(value->dtype) || value->dtype == INGOT_BOOL) &&
           shape_is_static(value->shape) && shape_elements(value->shape).constant <= most;
}

const Dim *ir_known_elements(Builder *b, Value *value) {
    if (made_by(value, P_SIZES))
        return value->node->sizes;
    if (!value->constant || !holds_sizes(value, MAX_KNOWN_ELEMENTS))
        return NULL;
    int64_t count = shape_elements(value->shape).constant;
    Dim *elements = NEW(b->arena, Dim, count);
    Arena *scratch = b->module->tables->scratch;
    const uint8_t *data = ir_evaluate(b->module, value, scratch);
    bool fits = true;
    for (int64_t i = 0; i < count; i++) {
        elements[i] = dim_of(dtype_read_int(value->dtype, data + i * dtype_size(value->dtype)));
        fits &= value->dtype != INGOT_UINT64 || elements[i].constant >= 0;
    }
    arena_release(scratch);
    return fits ? elements : NULL;
}

static const Dim *read_symbols(Builder *b, Value *value, int64_t low, int64_t high) {
    const int64_t key[] = {value->id, low, high};
    for (Builder *scope = b; scope; scope = scope->outer) {
        const Dim *known = map_get(&scope->scope->reads, key, sizeof key);
        if (known)
            return known;
    }
    Value *numbers = ir_cast(b, value, INGOT_INT64);
    Dims symbols = {0};
    for (int64_t i = 0; i < shape_elements(value->shape).constant; i++) {
        const char *name = arena_printf(b->arena, "size%d_%d", value->id, (int)i);
        PUSH(b->arena, symbols, dim_symbol(b->module->dims, name, low, high));
    }
    emit(b, &(Node){P_READ_SIZES, INPUTS(numbers), .defines = symbols});
    *map_slot(&b->scope->reads, key, sizeof key) = symbols.items;
    return symbols.items;
}

static bool has_known_part(const Node *concat) {
    for (int i = 0; i < concat->input_count; i++)
        if (concat->inputs[i]->constant || made_by(concat->inputs[i], P_SIZES))
            return true;
    return false;
}

/* Looks into a list that is partly known, so that what is static stays so. */
static const Dim *elements_of(Builder *b, Value *value, int depth) {
    const Dim *known = ir_known_elements(b, value);
    if (known || shape_is_empty(value->shape))
        return known ? known : NEW(b->arena, Dim, 1);
    const Node *node = value->node;
    Value *source = node->input_count ? node->inputs[0] : NULL;
    bool same_elements = node->primitive == P_RESHAPE ||
                         (node->primitive == P_CAST && cast_is_exact(source->dtype, value->dtype));
    if (depth < MAX_READ_DEPTH && same_elements && holds_sizes(source, MAX_READ_ELEMENTS))
        return elements_of(b, source, depth + 1);
    if (depth < MAX_READ_DEPTH && node->primitive == P_CONCAT && node->axis == 0 &&
        has_known_part(node)) {
        Dims joined = {0};
        for (int i = 0; i < node->input_count; i++) {
            const Dim *part = elements_of(b, node->inputs[i], depth + 1);
            for (int64_t j = 0; j < shape_elements(node->inputs[i]->shape).constant; j++)
                PUSH(b->arena, joined, part[j]);
        }
        return joined.items;
    }
    int64_t low, high;
    integer_range(value->dtype == INGOT_UINT64 ? INGOT_INT64 : value->dtype, &low, &high);
    return read_symbols(b, value, low, high);
}

const Dim *ir_elements(Builder *b, Value *value) {
    if (!dtype_is_integer(value->dtype) && value->dtype != INGOT_BOOL)
        ir_invalid(b, "sizes must be integers, but are %s", dtype_name(value->dtype));
    if (!holds_sizes(value, value->constant ? MAX_KNOWN_ELEMENTS : MAX_READ_ELEMENTS))
        ir_unsupported(b, "a list of sizes must be short and of fixed length, but has shape %s",
                       shape_text(b->arena, value->shape));
    return elements_of(b, value, 0);
}

Dim ir_read_count(Builder *b, Value *count) {
    const Dim *known = ir_known_elements(b, count);
    return known ? known[0] : read_symbols(b, count, 0, DIM_LIMIT)[0];
}
