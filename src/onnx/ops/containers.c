/* Sequences and optionals. A sequence stays a list of tensors for as long as its length and the
 * positions used are known; see onnx/item.h for its packed form. */
#include "onnx/importer.h"
#include "onnx/ops/formulas.h"

enum { MAX_LISTED_PARTS = 1024 };

static Value *give(Lowering *l, const Item *item) {
    l->output_items[0] = item;
    return NULL;
}

static const Item *list_item(Arena *arena, DType dtype, Values elements) {
    return new_item(arena, (Item){ITEM_LIST, .list = {dtype, elements}});
}

static bool is_sequence(const Item *item) {
    return item->kind == ITEM_LIST || item->kind == ITEM_PACKED;
}

static const Item *sequence_input(const Lowering *l) {
    const Item *item = item_content(l->b, l->input_items[0]);
    if (!is_sequence(item))
        ir_invalid(l->b, "its first input must be a sequence");
    return item;
}

static Value *tensor_of(Builder *b, const Item *item) {
    item = item_content(b, item);
    if (item->kind != ITEM_TENSOR)
        ir_invalid(b, "a sequence holds tensors, but is given %s", item_text(b->arena, item));
    return item->tensor;
}

static DType element_type(const Item *sequence) {
    return sequence->kind == ITEM_LIST ? sequence->list.dtype : sequence->packed.form.dtype;
}

static Dim length_of(const Item *sequence) {
    return sequence->kind == ITEM_LIST ? dim_of(sequence->list.elements.count)
                                       : sequence->packed.shapes->shape.dims[0];
}

static void require_between(Builder *b, Dim low, Dim x, Dim end, const char *message,
                            Shape values) {
    ir_require(b, dim_min(dim_less(dim_sub(low, dim_of(1)), x), dim_less(x, end)), message, values);
}

/* Counts from the front. With `may_append`, it may be the length itself. */
static Dim position_input(const Lowering *l, int input, Dim length, bool may_append) {
    Dim given = l->input_items[input] ? input_size(l, input) : may_append ? length : dim_of(-1);
    require_between(l->b, dim_sub(dim_of(0), length), given, dim_add(length, dim_of(may_append)),
                    "position {} is out of range for a sequence of {}", SHAPE(given, length));
    return dim_select(dim_less(given, dim_of(0)), dim_add(given, length), given);
}

/* Whether elements [position, position + count) of a list can be picked out now. */
static bool is_listed(const Item *sequence, Dim position, int count) {
    return sequence->kind == ITEM_LIST && dim_is_static(position) && position.constant >= 0 &&
           position.constant <= sequence->list.elements.count - count;
}

/* Where an element starts among the packed values. */
static Dim offset_of(Builder *b, const Item *packed, Dim position) {
    Dim total = packed->packed.values->shape.dims[0];
    if (dim_is(position, 0) || dim_same(position, length_of(packed)))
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

static Value *element_at(const Scope *s, const Item *sequence, Dim position) {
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

/* Removes `removed` elements at a position, and puts `added` there. */
static const Item *splice(Builder *b, const Item *sequence, Dim position, int removed,
                          Values added) {
    DType dtype = element_type(sequence);
    EACH (x, added)
        if ((*x)->dtype != dtype)
            ir_invalid(b, "a sequence of %s cannot hold %s", dtype_name(dtype),
                       dtype_name((*x)->dtype));
    if (is_listed(sequence, position, removed)) {
        Values old = sequence->list.elements, elements = {0};
        /* The first list to grow into spare room may share it, so appending takes linear time. */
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

static Value *lower_empty(Lowering *l) {
    return give(l, list_item(l->arena, attr_dtype(l, "dtype", INGOT_FLOAT), (Values){0}));
}

static Value *lower_construct(Lowering *l) {
    const Item *empty = list_item(l->arena, l->inputs[0]->dtype, (Values){0});
    return give(l, splice(l->b, empty, dim_of(0), 0, (Values){l->inputs, l->input_count}));
}

static Value *lower_length(Lowering *l) {
    return ir_size(l->b, length_of(sequence_input(l)));
}

static Value *lower_at(Lowering *l) {
    const Item *sequence = sequence_input(l);
    return element_at(l->scope, sequence, position_input(l, 1, length_of(sequence), false));
}

static Value *lower_insert(Lowering *l) {
    const Item *sequence = sequence_input(l);
    Value *x = tensor_of(l->b, l->input_items[1]);
    Dim position = position_input(l, 2, length_of(sequence), true);
    return give(l, splice(l->b, sequence, position, 0, (Values){&x, 1}));
}

static Value *lower_erase(Lowering *l) {
    const Item *sequence = sequence_input(l);
    Dim position = position_input(l, 1, length_of(sequence), false);
    return give(l, splice(l->b, sequence, position, 1, (Values){0}));
}

/* The shape with `size` before axis `axis`. */
static Shape shape_inserting(Arena *arena, Shape shape, int axis, Dim size) {
    Dim *dims = NEW(arena, Dim, shape.rank + 1);
    for (int i = 0; i <= shape.rank; i++)
        dims[i] = i == axis ? size : shape.dims[i - (i > axis)];
    return (Shape){shape.rank + 1, dims};
}

/* Cuts an axis into parts of one size, of which the last may be smaller. */
static const Item *split_packed(Builder *b, Value *x, int axis, Dim size, bool keep_axis) {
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

static Value *lower_split_to_sequence(Lowering *l) {
    Builder *b = l->b;
    Value *x = l->inputs[0], *split = l->inputs[1];
    int axis = attr_axis(l, "axis", 0, x->shape.rank);
    if (split && split->shape.rank > 0)
        return give(l,
                    list_item(l->arena, x->dtype, split_by_sizes(b, x, axis, input_sizes(l, 1))));
    bool keep_axis = split || attr_int(l, "keepdims", 1);
    Dim size = split ? input_size(l, 1) : dim_of(1), length = x->shape.dims[axis];
    ir_require(b, dim_less(dim_of(0), size), "a part cannot have size {}", SHAPE(size));
    size = dim_max(size, dim_of(1));
    Dim count = dim_ceil_div(length, size);
    if (!dim_is_static(count) || count.constant > MAX_LISTED_PARTS)
        return give(l, split_packed(b, x, axis, size, keep_axis));
    Values parts = {0};
    for (int64_t i = 0; i < count.constant; i++) {
        Dim start = dim_mul(size, dim_of(i));
        Value *part = slice_range(b, x, axis, start, dim_min(size, dim_sub(length, start)));
        PUSH(l->arena, parts, keep_axis ? part : ir_squeeze(b, part, axis));
    }
    return give(l, list_item(l->arena, x->dtype, parts));
}

typedef struct {
    const Item *packed;
    int axis;
} Joining;

static Iteration join_step(Scope *s, Dim iteration, Items carried, void *state) {
    const Joining *j = state;
    Value *element = element_at(s, j->packed, dim_add(iteration, dim_of(1)));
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

static Value *concat_packed(Lowering *l, const Item *packed, bool new_axis) {
    Builder *b = l->b;
    Dim count = length_of(packed);
    ir_require(b, dim_less(dim_of(0), count), "the sequence is empty", SCALAR_SHAPE);
    Value *first = element_at(l->scope, packed, dim_of(0)), *values = packed->packed.values;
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

static Value *lower_concat_from_sequence(Lowering *l) {
    const Item *sequence = sequence_input(l);
    require_attr(l, "axis");
    bool new_axis = attr_int(l, "new_axis", 0);
    if (sequence->kind == ITEM_PACKED)
        return concat_packed(l, sequence, new_axis);
    Values elements = sequence->list.elements, parts = {0};
    if (elements.count == 0)
        ir_invalid(l->b, "the sequence is empty");
    int axis = attr_axis(l, "axis", 0, elements.items[0]->shape.rank + new_axis);
    EACH (x, elements)
        PUSH(l->arena, parts, new_axis ? ir_unsqueeze(l->b, *x, axis) : *x);
    return ir_concat(l->b, parts.items, parts.count, axis);
}

/* Applies the body at one position, and appends its outputs to `results`. */
static Iteration map_step(Scope *s, Dim position, Items results, void *state) {
    const Lowering *l = state;
    Builder *b = s->b;
    Items inputs = {0};
    for (int i = 0; i < l->input_count; i++) {
        const Item *item = l->input_items[i];
        PUSH(b->arena, inputs,
             is_sequence(item) ? tensor_item(b->arena, element_at(s, item, position)) : item);
    }
    Items outputs = lower_body(s, attr_graph(l, "body"), inputs);
    Iteration next = {0};
    for (int i = 0; i < results.count; i++) {
        Value *y = tensor_of(b, outputs.items[i]);
        PUSH(b->arena, next.carried,
             splice(b, results.items[i], length_of(results.items[i]), 0, (Values){&y, 1}));
    }
    return next;
}

static Value *lower_sequence_map(Lowering *l) {
    const OnnxGraph *body = attr_graph(l, "body");
    if (body->outputs.count < l->output_count)
        ir_invalid(l->b, "its body has fewer outputs than the node's %d", l->output_count);
    Dim length = length_of(sequence_input(l));
    for (int i = 0; i < l->input_count; i++) {
        l->input_items[i] = item_content(l->b, l->input_items[i]);
        if (is_sequence(l->input_items[i]))
            length = ir_require_equal(l->b, length, length_of(l->input_items[i]),
                                      "the sequences' lengths");
    }
    Items results = {0};
    for (int i = 0; i < l->output_count; i++) {
        DType dtype = form_of_type(l->b, body->outputs.items[i].type).dtype;
        PUSH(l->arena, results, list_item(l->arena, dtype, (Values){0}));
    }
    if (dim_is_static(length) && length.constant <= MAX_LISTED_PARTS)
        for (int64_t i = 0; i < length.constant; i++)
            results = map_step(l->scope, dim_of(i), results, l).carried;
    else
        results =
            lower_loop(l->scope, &(LoopSpec){ir_size(l->b, length), NULL, results, map_step, l})
                .carried;
    for (int i = 0; i < l->output_count; i++)
        l->output_items[i] = results.items[i];
    return NULL;
}

static Value *lower_identity(Lowering *l) {
    return give(l, l->input_items[0]);
}

static Value *lower_optional(Lowering *l) {
    const Item *content = l->input_items[0];
    if (!content) {
        require_attr(l, "type");
        return give(l,
                    absent_item(l->b, form_of_type(l->b, find_attr(l, "type", ATTR_TYPE)->type)));
    }
    if (content->kind == ITEM_OPTIONAL)
        ir_invalid(l->b, "its input is already optional");
    Value *present = ir_integer(l->b, INGOT_BOOL, true);
    return give(l, new_item(l->arena, (Item){ITEM_OPTIONAL, .optional = {present, content}}));
}

static Value *lower_has_element(Lowering *l) {
    const Item *item = l->input_items[0];
    return item && item->kind == ITEM_OPTIONAL ? item->optional.present
                                               : ir_integer(l->b, INGOT_BOOL, item != NULL);
}

static Value *lower_get_element(Lowering *l) {
    return give(l, item_content(l->b, l->input_items[0]));
}

const OpDef container_ops[] = {
    {"Identity", 1, {1, 1}, 0, lower_identity, .containers = true},
    {"SequenceEmpty", 11, {0, 0}, 0, lower_empty},
    {"SequenceConstruct", 11, {1, VARIADIC}, ANY_TYPE, lower_construct},
    {"SequenceLength", 11, {1, 1}, 0, lower_length, .containers = true},
    {"SequenceAt",
     11,
     {2, 2},
     0,
     lower_at,
     .containers = true,
     .note = "at a position known only while running, the tensors must share one rank"},
    {"SequenceInsert",
     11,
     {2, 3},
     0,
     lower_insert,
     .containers = true,
     .note = "copies the sequence if its length is known only while running"},
    {"SequenceErase", 11, {1, 2}, 0, lower_erase, .containers = true},
    {"SplitToSequence", 11, {1, 2}, ANY_TYPE, lower_split_to_sequence},
    {"ConcatFromSequence", 11, {1, 1}, 0, lower_concat_from_sequence, .containers = true},
    {"SequenceMap",
     17,
     {1, VARIADIC},
     0,
     lower_sequence_map,
     .outputs = VARIADIC,
     .containers = true},
    {"Optional", 15, {0, 1}, 0, lower_optional, .containers = true},
    {"OptionalHasElement", 15, {0, 1}, 0, lower_has_element, .containers = true},
    {"OptionalGetElement", 15, {1, 1}, 0, lower_get_element, .containers = true},
    {0},
};
