#include "onnx/ops/tables.h"

#include "kernels/builtin/irregular/sort.h"
#include "kernels/builtin/ml.h"
#include "onnx/ops/formulas.h"

#include <inttypes.h>

Value *text_constant(Builder *b, const char *text) {
    int64_t *number = NEW(b->arena, int64_t, 1);
    *number = ir_intern_string(b->module, (Bytes){(const uint8_t *)text, strlen(text)});
    return ir_constant(b, INGOT_STRING, SCALAR_SHAPE, number);
}

static Value *vector_of(const Lowering *l, DType dtype, const void *elements, int count) {
    return count ? ir_constant(l->b, dtype, SHAPE(dim_of(count)), elements) : NULL;
}

Value *attr_float_vector(const Lowering *l, const char *name) {
    Floats list = attr_floats(l, name);
    return vector_of(l, INGOT_FLOAT, list.items, list.count);
}

Value *attr_int_vector(const Lowering *l, const char *name) {
    Ints list = attr_ints(l, name);
    return vector_of(l, INGOT_INT64, list.items, list.count);
}

Value *attr_text_vector(const Lowering *l, const char *name) {
    Texts list = attr_texts(l, name);
    int64_t *numbers = NEW(l->arena, int64_t, list.count);
    for (int i = 0; i < list.count; i++)
        numbers[i] = ir_intern_string(l->b->module, list.items[i]);
    return vector_of(l, INGOT_STRING, numbers, list.count);
}

Shape attr_shape(const Lowering *l, const char *name) {
    require_attr(l, name);
    Ints sizes = attr_ints(l, name);
    Dim *dims = NEW(l->arena, Dim, sizes.count);
    for (int i = 0; i < sizes.count; i++) {
        if (sizes.items[i] < 0 || sizes.items[i] > DIM_LIMIT)
            ir_invalid(l->b, "'%s' holds the size %" PRId64, name, sizes.items[i]);
        dims[i] = dim_of(sizes.items[i]);
    }
    return (Shape){sizes.count, dims};
}

Value *attr_labels(const Lowering *l, const char *strings, const char *integers) {
    Value *texts = attr_text_vector(l, strings), *numbers = attr_int_vector(l, integers);
    if (!texts == !numbers)
        ir_invalid(l->b, "exactly one of '%s' and '%s' must be given", strings, integers);
    return texts ? texts : numbers;
}

static DType search_type(DType dtype) {
    DTypeKind kind = dtype_kind(dtype);
    return kind == KIND_STRING ? INGOT_STRING : kind == KIND_FLOAT ? INGOT_DOUBLE : INGOT_INT64;
}

Value *find_among(const Lowering *l, Value *x, Value *keys) {
    Builder *b = l->b;
    DType dtype = search_type(keys->dtype);
    if (search_type(x->dtype) != dtype)
        ir_invalid(b, "the input is %s but the keys are %s", dtype_name(x->dtype),
                   dtype_name(keys->dtype));
    int64_t count = shape_elements(keys->shape).constant, distinct = 0;
    const int64_t *words = constant_data(l, ir_cast(b, keys, dtype), "the keys");
    uint64_t *order = NEW(l->arena, uint64_t, count);
    read_sort_keys(dtype == INGOT_DOUBLE ? dtype : INGOT_INT64, words, 0, 1, count, order);
    SortEntry *entries = NEW(l->arena, SortEntry, 2 * count);
    for (int64_t i = 0; i < count; i++)
        entries[i] = (SortEntry){order[i], i};
    sort_entries(entries, entries + count, count);

    int64_t *sorted = NEW(l->arena, int64_t, count), *positions = NEW(l->arena, int64_t, count + 1);
    for (int64_t i = 0; i < count; i++) {
        if (i + 1 < count && entries[i + 1].key == entries[i].key)
            continue;
        memcpy(&sorted[distinct], &words[entries[i].index], sizeof *sorted);
        positions[distinct++] = entries[i].index;
    }
    positions[distinct] = count;
    Value *found = call_kernel(
        b, K_LOOKUP,
        OPERANDS(ir_cast(b, x, dtype), ir_constant(b, dtype, SHAPE(dim_of(distinct)), sorted)),
        (TensorType){INGOT_INT64, x->shape}, SCALAR_SHAPE);
    return ir_gather(b, ir_constant(b, INGOT_INT64, SHAPE(dim_of(distinct + 1)), positions), found,
                     0);
}
