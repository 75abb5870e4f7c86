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
                                       : sequence->packed.table->shape.dims[0];
}

void require_between(Builder *b, Dim low, Dim x, Dim end, const char *message, Shape values) {
    ir_require(b, dim_min(dim_less(dim_sub(low, dim_of(1)), x), dim_less(x, end)), message, values);
}

/* Whether elements [position, position + count) of a list can be picked out now. */
static bool is_listed(const Item *sequence, Dim position, int count) {
    return sequence->kind == ITEM_LIST && dim_is_static(position) && position.constant >= 0 &&
           position.constant <= sequence->list.elements.count - count;
}

/* Whether the form gives every element's shape, so that the table need not be read. */
static bool is_uniform(Form form) {
    for (int axis = 0; axis < form.shape.rank; axis++)
        if (dim_is(form.shape.dims[axis], ANY_SIZE))
            return false;
    return form.shape.rank != ANY_RANK && !form.unchecked;
}

static void require_among_values(Builder *b, const Item *packed, Dim start, Dim size) {
    Dim total = packed->packed.values->shape.dims[0];
    require_between(b, dim_of(0), start, dim_add(dim_sub(total, size), dim_of(1)),
                    "a sequence's shapes describe more than its {} values", SHAPE(total));
}

/* Where an element starts among the packed values. The position may be the length. */
static Dim start_of(Builder *b, const Item *packed, Dim position) {
    Dim total = packed->packed.values->shape.dims[0], length = sequence_length(packed);
    if (dim_is(position, 0) || dim_same(position, length))
        return dim_is(position, 0) ? position : total;
    if (is_uniform(packed->packed.form))
        return dim_mul(position, shape_elements(packed->packed.form.shape));
    Dim within = dim_less(position, length);
    Value *found =
        slice_range(b, pick(b, packed->packed.table, 1, TABLE_START), 0, position, within);
    Dim start = dim_select(within, *ir_elements(b, ir_reduce(b, S_ADD, found, 1u << 0)), total);
    require_among_values(b, packed, start, dim_of(0));
    return start;
}

/* Where an element is. Its shape is padded if its rank varies. */
typedef struct {
    Dim start, rank;
    Shape shape;
} Element;

static Element read_element(const Scope *s, const Item *packed, Dim position) {
    Builder *b = s->b;
    Form form = packed->packed.form;
    if (form.shape.rank == ANY_RANK && !form.ranks)
        need_element_rank(s, packed);
    int highest = form.ranks ? 31 - __builtin_clz(form.ranks) : form.shape.rank;
    int columns = (int)smaller(highest + 1, MAX_RANK);
    Value *row = slice_range(b, packed->packed.table, 0, position, dim_of(1));
    const Dim *read =
        ir_elements(b, slice_range(b, row, 1, dim_of(0), dim_of(TABLE_SHAPE + columns)));
    Dim *dims = NEW(b->arena, Dim, highest), rank = dim_of(0);
    for (int axis = 0; axis < columns; axis++) {
        Dim size = read[TABLE_SHAPE + axis], absent = dim_less(size, dim_of(0));
        if (!form.ranks || axis == highest)
            ir_require(b, dim_equal(absent, dim_of(axis == highest)),
                       "the sequence's tensors must have rank {}", SHAPE(dim_of(highest)));
        if (axis == highest)
            break;
        rank = dim_add(rank, dim_sub(dim_of(1), absent));
        if (form.ranks)
            dims[axis] = dim_select(absent, dim_of(1), dim_max(size, dim_of(0)));
        else if (dim_is(form.shape.dims[axis], ANY_SIZE))
            dims[axis] = dim_max(size, dim_of(0));
        else
            dims[axis] = ir_require_equal(b, form.shape.dims[axis], size,
                                          "an element's declared and actual sizes");
    }
    Element element = {read[TABLE_START], rank, {highest, dims}};
    require_among_values(b, packed, element.start, shape_elements(element.shape));
    return element;
}

/* The outermost builder that has all of a list's elements. A list that is packed there is not
 * packed again by each iteration of a loop that reads it. */
static Builder *builder_of(Builder *b, Values elements) {
    for (; b->outer; b = b->outer)
        EACH (x, elements)
            if ((*x)->node->graph == b->graph)
                return b;
    return b;
}

const Item *sequence_at(const Scope *s, const Item *sequence, Dim position) {
    Builder *b = s->b;
    if (is_listed(sequence, position, 1))
        return tensor_from(b->arena, sequence, sequence->list.elements.items[position.constant]);
    const Item *packed = sequence->kind == ITEM_LIST
                             ? pack_sequence(builder_of(b, sequence->list.elements), sequence)
                             : sequence;
    Form form = packed->packed.form;
    if (form.vacant)
        ir_invalid(b, "the sequence is empty");
    Element element = is_uniform(form)
                          ? (Element){start_of(b, packed, position), .shape = form.shape}
                          : read_element(s, packed, position);
    Value *x =
        slice_range(b, packed->packed.values, 0, element.start, shape_elements(element.shape));
    x = ir_reshape(b, x, element.shape);
    if (!form.ranks)
        return tensor_from(b->arena, sequence, x);
    return new_item(b->arena,
                    (Item){ITEM_OPEN_RANK, sequence->half, .open = {x, element.rank, form.ranks}});
}

/* Rows of a table, for elements that have moved by `distance` among the values. */
static Value *moved_rows(Builder *b, Value *rows, Dim distance) {
    Dim row[TABLE_COLUMNS] = {[TABLE_START] = distance};
    return ir_add(b, rows, ir_sizes(b, INGOT_INT64, SHAPE(dim_of(TABLE_COLUMNS)), row));
}

static Value *rows_from(Builder *b, Value *x, Dim from) {
    return slice_range(b, x, 0, from, dim_sub(x->shape.dims[0], from));
}

/* Puts the packed sequence `middle` in place of `removed` elements. */
static const Item *splice_packed(Builder *b, const Item *old, Dim position, int removed,
                                 const Item *middle) {
    Dim end = dim_add(position, dim_of(removed));
    Dim from = start_of(b, old, position), to = start_of(b, old, end);
    Value *values = old->packed.values, *table = old->packed.table;
    Dim growth = dim_sub(middle->packed.values->shape.dims[0], dim_sub(to, from));
    Item result = *old;
    Form added = middle->packed.form;
    added.half = result.packed.form.half;
    form_join(b->arena, &result.packed.form, added);
    result.packed.values = ir_concat(b,
                                     OPERANDS(slice_range(b, values, 0, dim_of(0), from),
                                              middle->packed.values, rows_from(b, values, to)),
                                     0);
    result.packed.table = ir_concat(b,
                                    OPERANDS(slice_range(b, table, 0, dim_of(0), position),
                                             moved_rows(b, middle->packed.table, from),
                                             moved_rows(b, rows_from(b, table, end), growth)),
                                    0);
    return new_item(b->arena, result);
}

/* The sequence of one tensor of open rank. */
static const Item *packed_alone(Builder *b, const Item *x) {
    Value *padded = x->open.padded;
    Dim row[TABLE_COLUMNS] = {0};
    for (int axis = 0; axis < MAX_RANK; axis++)
        row[TABLE_SHAPE + axis] = axis < padded->shape.rank
                                      ? dim_select(dim_less(dim_of(axis), x->open.rank),
                                                   padded->shape.dims[axis], dim_of(-1))
                                      : dim_of(-1);
    Form form = {.sequence = true, .dtype = padded->dtype, {ANY_RANK}, .ranks = x->open.ranks};
    Value *table = ir_sizes(b, INGOT_INT64, SHAPE(dim_of(1), dim_of(TABLE_COLUMNS)), row);
    return new_item(b->arena, (Item){ITEM_PACKED, .packed = {form, flattened(b, padded), table}});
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
    return splice_packed(b, pack_sequence(b, sequence), position, removed,
                         pack_sequence(b, list_item(b->arena, dtype, added)));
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
    const Item *open = NULL;
    EACH (x, added) {
        const Item *element = sequence->half ? widened_item(b, *x) : *x;
        open = element->kind == ITEM_OPEN_RANK ? element : NULL;
        PUSH(b->arena, values, padded_tensor(element));
    }
    Item result = open ? *splice_packed(b, pack_sequence(b, sequence), position, removed,
                                        packed_alone(b, open))
                       : *splice_values(b, sequence, position, removed, values);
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

static Shape shape_without(Arena *arena, Shape shape, int axis) {
    Dim *dims = NEW(arena, Dim, shape.rank - 1);
    for (int i = 0; i < shape.rank - 1; i++)
        dims[i] = shape.dims[i + (i >= axis)];
    return (Shape){shape.rank - 1, dims};
}

/* `count` elements of this shape. If `sizes` is not NULL, it lists their lengths along `axis`. */
static const Item *packed_parts(Builder *b, Value *values, Shape shape, Dim count, int axis,
                                Value *sizes) {
    Dim row[MAX_RANK], columns = dim_of(MAX_RANK);
    for (int i = 0; i < MAX_RANK; i++)
        row[i] = i < shape.rank ? shape.dims[i] : dim_of(-1);
    Value *shapes =
        ir_broadcast(b, ir_sizes(b, INGOT_INT64, SHAPE(columns), row), SHAPE(count, columns));
    if (sizes) {
        Value *on_axis = equals_number(b, ir_iota(b, columns), axis);
        shapes = ir_select(b, on_axis, ir_unsqueeze(b, sizes, 1), shapes);
        shape = shape_with(b->arena, shape, axis, dim_of(ANY_SIZE));
    }
    Form form = {.sequence = true, .dtype = values->dtype, shape};
    return new_item(b->arena,
                    (Item){ITEM_PACKED, .packed = {form, values, table_of_shapes(b, shapes)}});
}

const Item *split_packed(Builder *b, Value *x, int axis, Dim size, bool keep_axis) {
    Dim length = x->shape.dims[axis], whole = dim_div(length, size), used = dim_mul(whole, size);
    Shape part = shape_with(b->arena, x->shape, axis, size);
    Value *head = ir_reshape(b, slice_range(b, x, axis, dim_of(0), used),
                             shape_inserting(b->arena, part, axis, whole));
    Value *tail = slice_range(b, x, axis, used, dim_sub(length, used));
    Value *values =
        ir_concat(b, OPERANDS(flattened(b, ir_move_axis(b, head, axis, 0)), flattened(b, tail)), 0);

    Dim count = dim_ceil_div(length, size);
    if (dim_same(used, length))
        return packed_parts(b, values, keep_axis ? part : shape_without(b->arena, part, axis),
                            count, 0, NULL);
    Value *start = ir_mul(b, ir_iota(b, count), ir_size(b, size));
    Value *sizes = ir_binary(b, S_MIN, ir_sub(b, ir_size(b, length), start), ir_size(b, size));
    return packed_parts(b, values, part, count, axis, sizes);
}

/* Tensors that a loop appends to one another. */
typedef struct {
    const Item *source;
    int axis;
    Value *ranges; /* for a split: int64 [parts, 2], each one's start and length */
} Joining;

static Iteration appending(Builder *b, Items carried, Value *part) {
    Iteration next = {0};
    PUSH(b->arena, next.carried,
         tensor_item(b->arena, ir_concat(b, OPERANDS(carried.items[0]->tensor, part), 0)));
    return next;
}

/* `row` is the shape of what is joined, whose first size does not count. */
static Value *joined_by_loop(Scope *s, Dim count, Shape row, LoopSpec spec) {
    Builder *b = s->b;
    const Joining *j = spec.state;
    DType dtype = j->ranges ? j->source->tensor->dtype : element_type(j->source);
    const Item *none = tensor_item(
        b->arena, ir_broadcast(b, zero_scalar(b, dtype), shape_with(b->arena, row, 0, dim_of(0))));
    spec.trip_count = ir_size(b, count);
    spec.carried = (Items){&none, 1};
    return lower_loop(s, &spec).carried.items[0]->tensor;
}

static Iteration split_step(Scope *s, Dim iteration, Items carried, void *state) {
    const Joining *j = state;
    Builder *b = s->b;
    const Dim *range = ir_elements(b, slice_range(b, j->ranges, 0, iteration, dim_of(1)));
    Value *part =
        slice_range(b, j->source->tensor, j->axis, range[0], dim_max(range[1], dim_of(0)));
    return appending(b, carried, flattened(b, part));
}

const Item *split_by_list(Scope *s, Value *x, int axis, Value *sizes) {
    Builder *b = s->b;
    sizes = flattened(b, ir_cast(b, sizes, INGOT_INT64));
    Dim length = x->shape.dims[axis], count = sizes->shape.dims[0];
    require_lengths(b, sizes, length);
    Dim total = *ir_elements(b, ir_reduce(b, S_ADD, sizes, 1u << 0));
    ir_require(b, dim_equal(total, length), "the parts add up to {}, but the axis has length {}",
               SHAPE(total, length));
    Value *values = flattened(b, x);
    if (!dim_is(shape_span(x->shape, 0, axis), 1)) {
        Value *column = ir_unsqueeze(b, sizes, 1);
        Value *starts = cumulate(b, column, 0, CUMULATE_SUM, true, false);
        Joining j = {tensor_item(b->arena, x), axis, ir_concat(b, OPERANDS(starts, column), 1)};
        values = joined_by_loop(s, count, values->shape, (LoopSpec){.body = split_step, &j});
    }
    return packed_parts(b, values, x->shape, count, axis, sizes);
}

static Iteration join_step(Scope *s, Dim iteration, Items carried, void *state) {
    const Joining *j = state;
    Builder *b = s->b;
    Value *element = ir_move_axis(b, sequence_at(s, j->source, iteration)->tensor, j->axis, 0);
    Shape fitting =
        shape_with(b->arena, carried.items[0]->tensor->shape, 0, element->shape.dims[0]);
    return appending(
        b, carried,
        ir_conform(b, element, fitting, "the sizes of joined tensors on their other axes"));
}

/* Requires all elements to have one shape, but for axis `free_axis` if that is not negative. */
static void require_alike(Builder *b, const Item *packed, int free_axis) {
    if (is_uniform(packed->packed.form))
        return;
    Value *shapes = shapes_of_table(b, packed->packed.table);
    Value *same = ir_binary(b, S_EQUAL, shapes, slice_range(b, shapes, 0, dim_of(0), dim_of(1)));
    same = ir_binary(b, S_OR, same, equals_number(b, ir_iota(b, dim_of(MAX_RANK)), free_axis));
    require_all(b, same, "the sequence's tensors differ in shape");
}

/* Tensors that can be joined have one rank, so the first tells which. */
static const Item *with_one_rank(const Lowering *l, const Item *packed) {
    Form form = packed->packed.form;
    if (!form.ranks)
        return packed;
    const Item *first = sequence_at(l->scope, packed, dim_of(0));
    int64_t rank = first->open.padded->shape.rank;
    decide_size(l, first->open.rank, 0, form.ranks & ~(1u << rank), 0, &rank);
    Dim *dims = NEW(l->arena, Dim, rank);
    for (int axis = 0; axis < rank; axis++)
        dims[axis] = dim_of(ANY_SIZE);
    Item result = *packed;
    result.packed.form.shape = (Shape){(int)rank, dims};
    result.packed.form.ranks = 0;
    result.packed.form.unchecked = true;
    return new_item(l->arena, result);
}

Value *concat_packed(Lowering *l, const Item *packed, bool new_axis) {
    Builder *b = l->b;
    Dim count = sequence_length(packed);
    ir_require(b, dim_less(dim_of(0), count), "the sequence is empty", SCALAR_SHAPE);
    packed = with_one_rank(l, packed);
    Value *first = sequence_at(l->scope, packed, dim_of(0))->tensor;
    Value *values = packed->packed.values;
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
        Value *sizes = pick(b, packed->packed.table, 1, TABLE_SHAPE + axis);
        Dim total = *ir_elements(b, ir_reduce(b, S_ADD, sizes, 1u << 0));
        return ir_reshape(b, values, shape_with(l->arena, shape, axis, total));
    }
    /* With that axis first, each element is simply appended. */
    Value *joined = joined_by_loop(l->scope, count, ir_move_axis(b, first, axis, 0)->shape,
                                   (LoopSpec){.body = join_step, &(Joining){packed, axis}});
    return ir_move_axis(b, joined, 0, axis);
}
