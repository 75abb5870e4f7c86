#include "onnx/ops/sequence.h"

#include "onnx/halves.h"
#include "onnx/ops/formulas.h"

const Item *list_item(Arena *arena, DType dtype, Values elements) {
    return new_item(arena, (Item){ITEM_LIST, .list = {dtype, elements}});
}

bool is_sequence(const Item *item) {
    return item->kind == ITEM_LIST || item->kind == ITEM_PACKED;
}

static DType element_type(const Item *sequence) {
    return sequence->kind == ITEM_LIST ? sequence->list.dtype : sequence->packed.form.dtype;
}

Dim sequence_length(const Item *sequence) {
    return sequence->kind == ITEM_LIST ? dim_of(sequence->list.elements.count)
                                       : sequence->packed.shapes->shape.dims[0];
}

void require_between(Builder *b, Dim low, Dim x, Dim end, const char *message, Shape values) {
    ir_require(b, dim_min(dim_less(dim_sub(low, dim_of(1)), x), dim_less(x, end)), message, values);
}

/* Whether elements [position, position + count) of a list can be picked out now. */
static bool is_listed(const Item *sequence, Dim position, int count) {
    return sequence->kind == ITEM_LIST && dim_is_static(position) && position.constant >= 0 &&
           position.constant <= sequence->list.elements.count - count;
}

/* Where an element starts among the packed values. */
static Dim offset_of(Builder *b, const Item *packed, Dim position) {
    Dim total = packed->packed.values->shape.dims[0];
    if (dim_is(position, 0) || dim_same(position, sequence_length(packed)))
        return dim_is(position, 0) ? position : total;
    Value *before = slice_range(b, packed->packed.shapes, 0, dim_of(0), position);
    Value *sizes = ir_reduce(b, S_MUL, ir_unary(b, S_ABS, before), 1u << 1);
    Dim offset = *ir_elements(b, ir_reduce(b, S_ADD, sizes, 1u << 0));
    require_between(b, dim_of(0), offset, dim_add(total, dim_of(1)),
                    "a sequence's shapes describe more than its {} values", SHAPE(total));
    return offset;
}

static Shape element_shape(const Scope *s, const Item *packed, Dim position) {
    Builder *b = s->b;
    Form form = packed->packed.form;
    if (form.vacant)
        ir_invalid(b, "the sequence is empty");
    if (form.shape.rank == ANY_RANK)
        need_element_rank(s, packed);
    int rank = form.shape.rank, columns = (int)smaller(rank + 1, MAX_RANK);
    Value *row = slice_range(b, packed->packed.shapes, 0, position, dim_of(1));
    const Dim *read = ir_elements(b, slice_range(b, row, 1, dim_of(0), dim_of(columns)));
    Dim *dims = COPY(b->arena, Dim, form.shape.dims, rank);
    for (int axis = 0; axis < columns; axis++) {
        ir_require(b, dim_equal(dim_less(read[axis], dim_of(0)), dim_of(axis == rank)),
                   "the sequence's tensors must have rank {}", SHAPE(dim_of(rank)));
        if (axis < rank && dim_is(dims[axis], ANY_SIZE))
            dims[axis] = dim_max(read[axis], dim_of(0));
        else if (axis < rank)
            ir_require_equal(b, dims[axis], read[axis], "an element's declared and actual sizes");
    }
    return (Shape){rank, dims};
}

Value *sequence_at(const Scope *s, const Item *sequence, Dim position) {
    Builder *b = s->b;
    if (is_listed(sequence, position, 1))
        return sequence->list.elements.items[position.constant];
    const Item *packed = pack_sequence(b, sequence);
    Shape shape = element_shape(s, packed, position);
    Dim offset = offset_of(b, packed, position), size = shape_elements(shape);
    Dim total = packed->packed.values->shape.dims[0];
    ir_require(b, dim_less(dim_add(offset, size), dim_add(total, dim_of(1))),
               "a sequence's shapes describe more than its {} values", SHAPE(total));
    return ir_reshape(b, slice_range(b, packed->packed.values, 0, offset, size), shape);
}

/* x with rows [from, to) replaced by `middle`. */
static Value *replace_rows(Builder *b, Value *x, Dim from, Dim to, Value *middle) {
    Value *head = slice_range(b, x, 0, dim_of(0), from);
    Value *tail = slice_range(b, x, 0, to, dim_sub(x->shape.dims[0], to));
    return ir_concat(b, OPERANDS(head, middle, tail), 0);
}

static const Item *splice_values(Builder *b, const Item *sequence, Dim position, int removed,
                                 Values added) {
    DType dtype = element_type(sequence);
    if (is_listed(sequence, position, removed)) {
        Values old = sequence->list.elements, elements = {0};
        /* The first sequence that is appended to may use the spare capacity of its list, so
         * appending takes linear time. */
        if (position.constant == old.count && old.count < old.capacity && !old.items[old.count])
            elements = old;
        for (int i = elements.count; i < position.constant; i++)
            PUSH(b->arena, elements, old.items[i]);
        EACH (x, added)
            PUSH(b->arena, elements, *x);
        for (int i = (int)position.constant + removed; i < old.count; i++)
            PUSH(b->arena, elements, old.items[i]);
        return list_item(b->arena, dtype, elements);
    }
    const Item *old = pack_sequence(b, sequence);
    const Item *middle = pack_sequence(b, list_item(b->arena, dtype, added));
    Dim end = dim_add(position, dim_of(removed)), offset = offset_of(b, old, position);
    Item result = *old;
    form_join(b->arena, &result.packed.form, middle->packed.form);
    result.packed.values =
        replace_rows(b, old->packed.values, offset, offset_of(b, old, end), middle->packed.values);
    result.packed.shapes =
        replace_rows(b, old->packed.shapes, position, end, middle->packed.shapes);
    return new_item(b->arena, result);
}

const Item *sequence_splice(Builder *b, const Item *sequence, Dim position, int removed,
                            Items added) {
    EACH (x, added) {
        if (item_type(*x) != item_type(sequence))
            ir_invalid(b, "a sequence of %s cannot hold %s", dtype_name(item_type(sequence)),
                       dtype_name(item_type(*x)));
        if ((*x)->half)
            sequence = widened_item(b, sequence);
    }
    Values values = {0};
    EACH (x, added)
        PUSH(b->arena, values, (sequence->half ? widened_item(b, *x) : *x)->tensor);
    Item result = *splice_values(b, sequence, position, removed, values);
    result.half = sequence->half;
    return new_item(b->arena, result);
}

/* The shape with `size` before axis `axis`. */
static Shape shape_inserting(Arena *arena, Shape shape, int axis, Dim size) {
    Dim *dims = NEW(arena, Dim, shape.rank + 1);
    for (int i = 0; i <= shape.rank; i++)
        dims[i] = i == axis ? size : shape.dims[i - (i > axis)];
    return (Shape){shape.rank + 1, dims};
}

const Item *split_packed(Builder *b, Value *x, int axis, Dim size, bool keep_axis) {
    Dim length = x->shape.dims[axis], whole = dim_div(length, size), used = dim_mul(whole, size);
    Shape part = shape_with(b->arena, x->shape, axis, size);
    Value *head = ir_reshape(b, slice_range(b, x, axis, dim_of(0), used),
                             shape_inserting(b->arena, part, axis, whole));
    Value *tail = slice_range(b, x, axis, used, dim_sub(length, used));
    Value *values =
        ir_concat(b, OPERANDS(flattened(b, ir_move_axis(b, head, axis, 0)), flattened(b, tail)), 0);

    Dims dims = {0};
    for (int i = 0; i < part.rank; i++)
        if (keep_axis || i != axis)
            PUSH(b->arena, dims, part.dims[i]);
    Form form = {.sequence = true, .dtype = x->dtype, {dims.count, dims.items}};
    while (dims.count < MAX_RANK)
        PUSH(b->arena, dims, dim_of(-1));
    Dim count = dim_ceil_div(length, size), columns = dim_of(MAX_RANK);
    Value *shapes = ir_broadcast(b, ir_sizes(b, INGOT_INT64, SHAPE(columns), dims.items),
                                 SHAPE(count, columns));
    if (!dim_same(used, length)) {
        Value *start = ir_mul(b, iota_along(b, count, 0, 2), ir_size(b, size));
        Value *sizes = ir_binary(b, S_MIN, ir_sub(b, ir_size(b, length), start), ir_size(b, size));
        shapes = ir_select(b, equals_number(b, ir_iota(b, columns), axis), sizes, shapes);
        form.shape = shape_with(b->arena, form.shape, axis, dim_of(ANY_SIZE));
    }
    return new_item(b->arena, (Item){ITEM_PACKED, .packed = {form, values, shapes}});
}

typedef struct {
    const Item *packed;
    int axis;
} Joining;

static Iteration join_step(Scope *s, Dim iteration, Items carried, void *state) {
    const Joining *j = state;
    Value *element = sequence_at(s, j->packed, dim_add(iteration, dim_of(1)));
    Value *joined = ir_concat(s->b, OPERANDS(carried.items[0]->tensor, element), j->axis);
    Iteration next = {0};
    PUSH(s->b->arena, next.carried, tensor_item(s->b->arena, joined));
    return next;
}

/* Requires all elements to have one shape, but for axis `free_axis` if that is not negative. */
static void require_alike(Builder *b, const Item *packed, int free_axis) {
    Value *shapes = packed->packed.shapes;
    Value *same = ir_binary(b, S_EQUAL, shapes, slice_range(b, shapes, 0, dim_of(0), dim_of(1)));
    same = ir_binary(b, S_OR, same, equals_number(b, ir_iota(b, dim_of(MAX_RANK)), free_axis));
    ir_require(b, *ir_elements(b, ir_reduce(b, S_MIN, same, axes_from(0, 2))),
               "the sequence's tensors differ in shape", SCALAR_SHAPE);
}

Value *concat_packed(Lowering *l, const Item *packed, bool new_axis) {
    Builder *b = l->b;
    Dim count = sequence_length(packed);
    ir_require(b, dim_less(dim_of(0), count), "the sequence is empty", SCALAR_SHAPE);
    Value *first = sequence_at(l->scope, packed, dim_of(0)), *values = packed->packed.values;
    Shape shape = first->shape;
    int axis = attr_axis(l, "axis", 0, shape.rank + new_axis);
    if (new_axis || !dim_is(packed->packed.form.shape.dims[axis], ANY_SIZE)) {
        require_alike(b, packed, -1);
        Value *stack = ir_reshape(b, values, shape_inserting(l->arena, shape, 0, count));
        stack = ir_move_axis(b, stack, 0, axis);
        return new_axis ? stack
                        : ir_reshape(
                              b, stack,
                              shape_with(l->arena, shape, axis, dim_mul(count, shape.dims[axis])));
    }
    if (dim_is(shape_span(shape, 0, axis), 1)) {
        require_alike(b, packed, axis);
        Value *sizes = pick(b, packed->packed.shapes, 1, axis);
        Dim total = *ir_elements(b, ir_reduce(b, S_ADD, sizes, 1u << 0));
        return ir_reshape(b, values, shape_with(l->arena, shape, axis, total));
    }
    const Item *start = tensor_item(l->arena, first);
    LoopSpec spec = {ir_size(b, dim_sub(count, dim_of(1))),
                     NULL,
                     {&start, 1},
                     join_step,
                     &(Joining){packed, axis}};
    return lower_loop(l->scope, &spec).carried.items[0]->tensor;
}
