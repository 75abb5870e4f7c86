#include "onnx/item.h"

#include "onnx/halves.h"
#include "onnx/tensor.h"

const Item *new_item(Arena *arena, Item item) {
    return COPY(arena, Item, &item, 1);
}

const Item *tensor_item(Arena *arena, Value *tensor) {
    return new_item(arena, (Item){ITEM_TENSOR, .tensor = tensor});
}

const Item *tensor_from(Arena *arena, const Item *source, Value *tensor) {
    return new_item(arena, (Item){ITEM_TENSOR, source->half, .tensor = tensor});
}

DType item_type(const Item *item) {
    if (item->half)
        return item->half;
    switch (item->kind) {
    case ITEM_TENSOR: return item->tensor->dtype;
    case ITEM_LIST: return item->list.dtype;
    case ITEM_PACKED: return item->packed.form.dtype;
    case ITEM_OPTIONAL: return item_type(item->optional.content);
    default: return INGOT_UNDEFINED;
    }
}

const char *item_text(Arena *arena, const Item *item) {
    switch (item->kind) {
    case ITEM_TENSOR:
        return arena_printf(arena, "%s %s", dtype_name(item_type(item)),
                            shape_text(arena, item->tensor->shape));
    case ITEM_LIST:
        return arena_printf(arena, "a sequence of %d %s tensors", item->list.elements.count,
                            dtype_name(item_type(item)));
    case ITEM_PACKED:
        return arena_printf(arena, "a sequence of %s tensors", dtype_name(item_type(item)));
    case ITEM_OPTIONAL:
        return arena_printf(arena, "optionally %s", item_text(arena, item->optional.content));
    default: return "a map";
    }
}

static Value *zeros(Builder *b, DType dtype, Shape shape) {
    return ir_broadcast(b, zero_scalar(b, dtype), shape);
}

const Item *pack_sequence(Builder *b, const Item *sequence) {
    if (sequence->kind == ITEM_PACKED)
        return sequence;
    Values elements = sequence->list.elements;
    Value **flat = NEW(b->arena, Value *, elements.count);
    Dim *sizes = NEW(b->arena, Dim, (size_t)elements.count * MAX_RANK), *size = sizes;
    for (int i = 0; i < elements.count; i++) {
        Shape shape = elements.items[i]->shape;
        flat[i] = ir_reshape(b, elements.items[i], SHAPE(shape_elements(shape)));
        for (int axis = 0; axis < MAX_RANK; axis++)
            *size++ = axis < shape.rank ? shape.dims[axis] : dim_of(-1);
    }
    Value *values = elements.count ? ir_concat(b, flat, elements.count, 0)
                                   : zeros(b, sequence->list.dtype, SHAPE(dim_of(0)));
    Value *shapes =
        ir_sizes(b, INGOT_INT64, SHAPE(dim_of(elements.count), dim_of(MAX_RANK)), sizes);
    return new_item(b->arena, (Item){ITEM_PACKED, sequence->half,
                                     .packed = {form_of(b, sequence), values, shapes}});
}

const Item *item_content(Builder *b, const Item *item) {
    if (item->kind != ITEM_OPTIONAL)
        return item;
    ir_require(b, *ir_elements(b, ir_cast(b, item->optional.present, INGOT_INT64)),
               "the optional value is absent", SCALAR_SHAPE);
    return item->optional.content;
}

const Item *absent_item(Builder *b, Form form) {
    Item content = {ITEM_LIST, .list = {form.dtype}};
    if (!form.sequence) {
        int rank = form.shape.rank == ANY_RANK ? 1 : form.shape.rank;
        Dim *dims = NEW(b->arena, Dim, rank);
        for (int axis = 0; axis < form.shape.rank; axis++)
            dims[axis] =
                dim_is(form.shape.dims[axis], ANY_SIZE) ? dim_of(0) : form.shape.dims[axis];
        content = (Item){ITEM_TENSOR, .tensor = zeros(b, form.dtype, (Shape){rank, dims})};
    }
    content.half = form.half;
    Value *present = ir_integer(b, INGOT_BOOL, false);
    return new_item(b->arena, (Item){ITEM_OPTIONAL, form.half,
                                     .optional = {present, new_item(b->arena, content)}});
}

Form form_of_type(Builder *b, const OnnxType *type) {
    Form form = {.shape = {ANY_RANK}};
    if ((form.optional = type->kind == TYPE_OPTIONAL))
        type = type->inner;
    if ((form.sequence = type->kind == TYPE_SEQUENCE))
        type = type->inner;
    if (type->kind == TYPE_UNKNOWN)
        ir_invalid(b, "its type is missing");
    if (type->kind != TYPE_TENSOR)
        ir_unsupported(b, "only dense tensors, maps of them, sequences of them and optionals of "
                          "those are supported");
    form.dtype = dtype_from_onnx(b->arena, type->element_type);
    if (!type->has_shape)
        return form;
    Ints sizes = {0};
    EACH (dim, type->dims)
        PUSH(b->arena, sizes, larger(dim->size, 0));
    checked_element_count(b->arena, sizes);
    for (int axis = 0; axis < sizes.count; axis++)
        sizes.items[axis] = larger(type->dims.items[axis].size, ANY_SIZE);
    form.shape = shape_of_ints(b->arena, sizes);
    return form;
}

static bool is_absent(const Item *item) {
    double present;
    return item->kind == ITEM_OPTIONAL && ir_uniform_number(item->optional.present, &present) &&
           present == 0;
}

Form form_of(Builder *b, const Item *item) {
    Form form;
    switch (item->kind) {
    case ITEM_TENSOR:
        form = (Form){.dtype = item->tensor->dtype, .shape = item->tensor->shape};
        break;
    case ITEM_LIST:
        form = (Form){.sequence = true, .vacant = true, item->list.dtype, {ANY_RANK}};
        EACH (x, item->list.elements)
            form_join(b->arena, &form, (Form){.sequence = true, .dtype = form.dtype, (*x)->shape});
        break;
    case ITEM_PACKED: form = item->packed.form; break;
    case ITEM_OPTIONAL:
        form = form_of(b, item->optional.content);
        form.optional = true;
        form.vacant |= is_absent(item);
        break;
    default: ir_unsupported(b, "a map cannot pass through control flow or be optional");
    }
    form.half = item->half;
    return form;
}

static bool is_older(Dim size, const DimAtom *mark) {
    for (int t = 0; size.terms && t < size.terms->count; t++)
        for (int i = 0; i < size.terms->items[t].count; i++)
            if (size.terms->items[t].atoms[i]->id >= mark->id)
                return false;
    return true;
}

Form form_outside(Arena *arena, Form form, Dim mark) {
    if (form.shape.rank == ANY_RANK)
        return form;
    Dim *dims = COPY(arena, Dim, form.shape.dims, form.shape.rank);
    for (int axis = 0; axis < form.shape.rank; axis++)
        if (!is_older(dims[axis], dim_as_symbol(mark)))
            dims[axis] = dim_of(ANY_SIZE);
    form.shape.dims = dims;
    return form;
}

bool form_join(Arena *arena, Form *form, Form other) {
    if (form->sequence != other.sequence ||
        (form->half ? form->half : form->dtype) != (other.half ? other.half : other.dtype))
        return false;
    if (other.half) {
        form->dtype = other.dtype;
        form->half = other.half;
    }
    form->optional |= other.optional;
    if (other.vacant)
        return true;
    if (form->vacant) {
        form->vacant = false;
        form->shape = other.shape;
    } else if (form->shape.rank != other.shape.rank) {
        form->shape = (Shape){ANY_RANK};
        return form->sequence;
    } else if (form->shape.rank != ANY_RANK) {
        Dim *dims = NEW(arena, Dim, other.shape.rank);
        for (int axis = 0; axis < other.shape.rank; axis++) {
            Dim size = form->shape.dims[axis];
            dims[axis] = dim_same(size, other.shape.dims[axis]) ? size : dim_of(ANY_SIZE);
        }
        form->shape.dims = dims;
    }
    return true;
}

bool form_same(Form a, Form b) {
    return a.optional == b.optional && a.sequence == b.sequence && a.vacant == b.vacant &&
           a.dtype == b.dtype && a.shape.rank == b.shape.rank &&
           (a.shape.rank == ANY_RANK || shape_same(a.shape, b.shape));
}

void append_parts(Builder *b, const Item *item, Form form, Values *parts) {
    if (is_absent(item))
        item = absent_item(b, form);
    if (form.half)
        item = widened_item(b, item);
    if (item->kind == ITEM_OPTIONAL) {
        PUSH(b->arena, *parts, item->optional.present);
        item = item->optional.content;
    } else if (form.optional) {
        PUSH(b->arena, *parts, ir_integer(b, INGOT_BOOL, true));
    }
    if (form.sequence) {
        item = pack_sequence(b, item);
        PUSH(b->arena, *parts, item->packed.values);
        PUSH(b->arena, *parts, item->packed.shapes);
    } else {
        PUSH(b->arena, *parts, item->tensor);
    }
}

const Item *item_from_parts(Arena *arena, Form form, Value *const **parts) {
    Value *first = *(*parts)++;
    if (form.optional) {
        form.optional = false;
        return new_item(arena, (Item){ITEM_OPTIONAL, form.half,
                                      .optional = {first, item_from_parts(arena, form, parts)}});
    }
    if (form.sequence)
        return new_item(arena,
                        (Item){ITEM_PACKED, form.half, .packed = {form, first, *(*parts)++}});
    return new_item(arena, (Item){ITEM_TENSOR, form.half, .tensor = first});
}

static Dim new_symbol(Builder *b, const char *name, Dims *symbols) {
    Dim symbol = dim_symbol(b->module->dims, name, 0, DIM_LIMIT);
    PUSH(b->arena, *symbols, symbol);
    return symbol;
}

void expect_input_size(Dim symbol, int rank, int axis) {
    enum { IMAGE_SIDE = 256 };
    if (rank >= 3 && axis == 0)
        dim_expect(symbol, 1);
    else if (rank == 4)
        dim_expect(symbol, IMAGE_SIDE);
}

const Item *input_item(Builder *b, Form form, const char *name, Dims *symbols) {
    Arena *arena = b->arena;
    Value *parts[3], **part = parts;
    if (form.optional)
        *part++ = ir_input(b, INGOT_BOOL, SCALAR_SHAPE);
    if (form.sequence) {
        Dim size = new_symbol(b, arena_printf(arena, "%s.size", name), symbols);
        Dim length = new_symbol(b, arena_printf(arena, "%s.length", name), symbols);
        *part++ = ir_input(b, form.dtype, SHAPE(size));
        *part++ = ir_input(b, INGOT_INT64, SHAPE(length, dim_of(MAX_RANK)));
    } else {
        Dim *dims = COPY(arena, Dim, form.shape.dims, form.shape.rank);
        for (int axis = 0; axis < form.shape.rank; axis++)
            if (dim_is(dims[axis], ANY_SIZE)) {
                dims[axis] = new_symbol(b, arena_printf(arena, "%s.%d", name, axis), symbols);
                expect_input_size(dims[axis], form.shape.rank, axis);
            }
        *part++ = ir_input(b, form.dtype, (Shape){form.shape.rank, dims});
    }
    return item_from_parts(arena, form, &(Value *const *){parts});
}
