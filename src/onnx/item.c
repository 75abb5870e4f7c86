#include "onnx/item.h"

#include "onnx/halves.h"
#include "onnx/ops/formulas.h"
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
    case ITEM_OPEN_RANK: return item->open.padded->dtype;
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
    case ITEM_OPEN_RANK:
        return arena_printf(arena, "%s of varying rank", dtype_name(item_type(item)));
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

/* The shape cut short, or padded with 1. */
static Shape shape_of_rank(Arena *arena, Shape shape, int rank) {
    Dim *dims = NEW(arena, Dim, rank);
    for (int axis = 0; axis < rank; axis++)
        dims[axis] = axis < shape.rank ? shape.dims[axis] : dim_of(1);
    return (Shape){rank, dims};
}

Value *tensor_of_rank(Builder *b, const Item *item, int rank) {
    Value *x = padded_tensor(item);
    for (int axis = rank; axis < x->shape.rank; axis++)
        x = slice_range(b, x, axis, dim_of(0), dim_of(1));
    return ir_reshape(b, x, shape_of_rank(b->arena, x->shape, rank));
}

const Item *stack_item(Arena *arena, const Item *entry, Value *padded, Dim entry_rank) {
    if (entry->kind == ITEM_TENSOR)
        return tensor_from(arena, entry, padded);
    /* A loop that never ran has seen no rank. */
    entry_rank = dim_max(entry_rank, dim_of(__builtin_ctz(entry->open.ranks)));
    return new_item(
        arena, (Item){ITEM_OPEN_RANK, entry->half,
                      .open = {padded, dim_add(entry_rank, dim_of(1)), entry->open.ranks << 1}});
}

Value *rank_carrier(Builder *b, Dim rank) {
    return zeros(b, INGOT_BOOL, SHAPE(rank, dim_of(0)));
}

Value *table_of_shapes(Builder *b, Value *shapes) {
    Value *sizes = ir_reduce(b, S_MUL, ir_unary(b, S_ABS, shapes), 1u << 1);
    return ir_concat(b, OPERANDS(cumulate(b, sizes, 0, CUMULATE_SUM, true, false), shapes), 1);
}

Value *shapes_of_table(Builder *b, Value *table) {
    return slice_range(b, table, 1, dim_of(TABLE_SHAPE), dim_of(MAX_RANK));
}

const Item *pack_sequence(Builder *b, const Item *sequence) {
    if (sequence->kind == ITEM_PACKED)
        return sequence;
    Values elements = sequence->list.elements;
    Value **flat = NEW(b->arena, Value *, elements.count);
    Dim *cells = NEW(b->arena, Dim, (size_t)elements.count * TABLE_COLUMNS), *cell = cells;
    Dim start = dim_of(0);
    for (int i = 0; i < elements.count; i++) {
        Shape shape = elements.items[i]->shape;
        flat[i] = flattened(b, elements.items[i]);
        *cell++ = start;
        for (int axis = 0; axis < MAX_RANK; axis++)
            *cell++ = axis < shape.rank ? shape.dims[axis] : dim_of(-1);
        start = dim_add(start, shape_elements(shape));
    }
    Value *values = elements.count ? ir_concat(b, flat, elements.count, 0)
                                   : zeros(b, sequence->list.dtype, SHAPE(dim_of(0)));
    Value *table =
        ir_sizes(b, INGOT_INT64, SHAPE(dim_of(elements.count), dim_of(TABLE_COLUMNS)), cells);
    return new_item(b->arena, (Item){ITEM_PACKED, sequence->half,
                                     .packed = {form_of(b, sequence), values, table}});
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
    case ITEM_OPEN_RANK:
        form = (Form){.dtype = item->open.padded->dtype,
                      .shape = item->open.padded->shape,
                      .ranks = item->open.ranks};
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

static uint32_t possible_ranks(Form form) {
    return form.ranks || form.shape.rank == ANY_RANK ? form.ranks : 1u << form.shape.rank;
}

static void join_shapes(Arena *arena, Form *form, Form other) {
    uint32_t own = possible_ranks(*form), others = possible_ranks(other);
    uint32_t ranks = own && others ? own | others : 0;
    form->ranks = ranks & (ranks - 1) ? ranks : 0;
    if (!ranks || (form->sequence && form->ranks)) {
        form->shape = (Shape){ANY_RANK};
        return;
    }
    int rank = (int)larger(form->shape.rank, other.shape.rank);
    Shape x = shape_of_rank(arena, form->shape, rank), y = shape_of_rank(arena, other.shape, rank);
    Dim *dims = NEW(arena, Dim, rank);
    for (int axis = 0; axis < rank; axis++)
        dims[axis] = dim_same(x.dims[axis], y.dims[axis]) ? x.dims[axis] : dim_of(ANY_SIZE);
    form->shape = (Shape){rank, dims};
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
    form->unchecked |= other.unchecked;
    if (form->vacant) {
        form->vacant = false;
        form->shape = other.shape;
        form->ranks = other.ranks;
    } else {
        join_shapes(arena, form, other);
    }
    return true;
}

bool form_same(Form a, Form b) {
    return a.optional == b.optional && a.sequence == b.sequence && a.vacant == b.vacant &&
           a.dtype == b.dtype && a.ranks == b.ranks && a.unchecked == b.unchecked &&
           a.shape.rank == b.shape.rank &&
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
        PUSH(b->arena, *parts, item->packed.table);
    } else if (form.ranks) {
        PUSH(b->arena, *parts, tensor_of_rank(b, item, form.shape.rank));
        PUSH(b->arena, *parts, rank_carrier(b, item_rank(item)));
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
    if (form.ranks)
        return new_item(arena, (Item){ITEM_OPEN_RANK, form.half,
                                      .open = {first, (*(*parts)++)->shape.dims[0], form.ranks}});
    return new_item(arena, (Item){ITEM_TENSOR, form.half, .tensor = first});
}

static Dim new_symbol(Builder *b, const char *name, Dims *symbols) {
    Dim symbol = dim_symbol(b->module->dims, name, 0, DIM_LIMIT);
    if (symbols)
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
        Value *rows =
            ir_input(b, INGOT_INT64, SHAPE(length, dim_of(symbols ? TABLE_COLUMNS : MAX_RANK)));
        *part++ = symbols ? rows : table_of_shapes(b, rows);
        form.unchecked |= !symbols;
    } else {
        Dim *dims = COPY(arena, Dim, form.shape.dims, form.shape.rank);
        for (int axis = 0; axis < form.shape.rank; axis++)
            if (dim_is(dims[axis], ANY_SIZE)) {
                dims[axis] = new_symbol(b, arena_printf(arena, "%s.%d", name, axis), symbols);
                expect_input_size(dims[axis], form.shape.rank, axis);
            }
        *part++ = ir_input(b, form.dtype, (Shape){form.shape.rank, dims});
        if (form.ranks) {
            Dim rank = new_symbol(b, arena_printf(arena, "%s.rank", name), symbols);
            *part++ = ir_input(b, INGOT_BOOL, SHAPE(rank, dim_of(0)));
        }
    }
    return item_from_parts(arena, form, &(Value *const *){parts});
}
