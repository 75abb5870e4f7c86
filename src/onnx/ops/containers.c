/* The operators on sequences and optionals. */
#include "onnx/ops/formulas.h"
#include "onnx/ops/sequence.h"

enum { MAX_LISTED_PARTS = 1024 };

static bool can_be_listed(Dim length) {
    return dim_is_static(length) && length.constant <= MAX_LISTED_PARTS;
}

static Value *give(Lowering *l, const Item *item) {
    l->output_items[0] = item;
    return NULL;
}

static const Item *sequence_input(const Lowering *l) {
    const Item *item = item_content(l->b, l->input_items[0]);
    if (!is_sequence(item))
        ir_invalid(l->b, "its first input must be a sequence");
    return item;
}

static const Item *tensor_of(Builder *b, const Item *item) {
    item = item_content(b, item);
    if (!is_any_tensor(item))
        ir_invalid(b, "a sequence holds tensors, but is given %s", item_text(b->arena, item));
    return item;
}

/* Counts from the front. With `may_append`, it may be the length itself. */
static Dim position_input(const Lowering *l, int input, Dim length, bool may_append) {
    Dim given = l->input_items[input] ? input_size(l, input) : may_append ? length : dim_of(-1);
    require_between(l->b, dim_sub(dim_of(0), length), given, dim_add(length, dim_of(may_append)),
                    "position {} is out of range for a sequence of {}", SHAPE(given, length));
    return dim_select(dim_less(given, dim_of(0)), dim_add(given, length), given);
}

static Value *lower_empty(Lowering *l) {
    return give(l, list_item(l->arena, attr_dtype(l, "dtype", INGOT_FLOAT), (Values){0}));
}

static Value *lower_construct(Lowering *l) {
    const Item *empty = list_item(l->arena, input_type(l, 0), (Values){0});
    return give(
        l, sequence_splice(l->b, empty, dim_of(0), 0, (Items){l->input_items, l->input_count}));
}

static Value *lower_length(Lowering *l) {
    return ir_size(l->b, sequence_length(sequence_input(l)));
}

static Value *lower_at(Lowering *l) {
    const Item *sequence = sequence_input(l);
    Dim position = position_input(l, 1, sequence_length(sequence), false);
    return give(l, sequence_at(l->scope, sequence, position));
}

static Value *lower_insert(Lowering *l) {
    const Item *sequence = sequence_input(l);
    const Item *x = tensor_of(l->b, l->input_items[1]);
    Dim position = position_input(l, 2, sequence_length(sequence), true);
    return give(l, sequence_splice(l->b, sequence, position, 0, (Items){&x, 1}));
}

static Value *lower_erase(Lowering *l) {
    const Item *sequence = sequence_input(l);
    Dim position = position_input(l, 1, sequence_length(sequence), false);
    return give(l, sequence_splice(l->b, sequence, position, 1, (Items){0}));
}

static const Item *split_to_sequence(const Lowering *l, Value *x) {
    Builder *b = l->b;
    Value *split = l->inputs[1];
    int axis = attr_axis(l, "axis", 0, x->shape.rank);
    if (split && split->shape.rank > 0) {
        require_type(l, split, INTEGERS, "the split");
        return can_be_listed(shape_elements(split->shape))
                   ? list_item(l->arena, x->dtype, split_by_sizes(b, x, axis, input_sizes(l, 1)))
                   : split_by_list(l->scope, x, axis, split);
    }
    Dim size = split ? input_size(l, 1) : dim_of(1), length = x->shape.dims[axis];
    /* The standard ignores 'keepdims' beside a split. ONNX Runtime does not, and PyTorch writes
     * `unbind` with a split of 1. */
    bool keep_axis = !dim_is(size, 1) || attr_int(l, "keepdims", 1);
    ir_require(b, dim_less(dim_of(0), size), "a part cannot have size {}", SHAPE(size));
    size = dim_max(size, dim_of(1));
    Dim count = dim_ceil_div(length, size);
    if (!can_be_listed(count))
        return split_packed(b, x, axis, size, keep_axis);
    Values parts = {0};
    for (int64_t i = 0; i < count.constant; i++) {
        Dim start = dim_mul(size, dim_of(i));
        Value *part = slice_range(b, x, axis, start, dim_min(size, dim_sub(length, start)));
        PUSH(l->arena, parts, keep_axis ? part : ir_squeeze(b, part, axis));
    }
    return list_item(l->arena, x->dtype, parts);
}

static Value *lower_split_to_sequence(Lowering *l) {
    Item parts = *split_to_sequence(l, l->input_items[0]->tensor);
    parts.half = l->input_items[0]->half;
    return give(l, new_item(l->arena, parts));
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
        PUSH(b->arena, inputs, is_sequence(item) ? sequence_at(s, item, position) : item);
    }
    Items outputs = lower_body(s, attr_graph(l, "body"), inputs);
    Iteration next = {0};
    for (int i = 0; i < results.count; i++) {
        const Item *y = tensor_of(b, outputs.items[i]);
        PUSH(b->arena, next.carried,
             sequence_splice(b, results.items[i], sequence_length(results.items[i]), 0,
                             (Items){&y, 1}));
    }
    return next;
}

static Value *lower_sequence_map(Lowering *l) {
    const OnnxGraph *body = attr_graph(l, "body");
    if (body->outputs.count < l->output_count)
        ir_invalid(l->b, "its body has fewer outputs than the node's %d", l->output_count);
    Dim length = sequence_length(sequence_input(l));
    for (int i = 0; i < l->input_count; i++) {
        l->input_items[i] = item_content(l->b, l->input_items[i]);
        if (is_sequence(l->input_items[i]))
            length = ir_require_equal(l->b, length, sequence_length(l->input_items[i]),
                                      "the sequences' lengths");
    }
    Items results = {0};
    for (int i = 0; i < l->output_count; i++) {
        DType dtype = form_of_type(l->b, body->outputs.items[i].type).dtype;
        PUSH(l->arena, results, list_item(l->arena, dtype, (Values){0}));
    }
    if (can_be_listed(length))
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
    return give(l, new_item(l->arena,
                            (Item){ITEM_OPTIONAL, content->half, .optional = {present, content}}));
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
    {"SequenceAt", 11, {2, 2}, 0, lower_at, .containers = true},
    {"SequenceInsert",
     11,
     {2, 3},
     0,
     lower_insert,
     .containers = true,
     .note = "in a Loop it moves only the elements after its position, as SequenceErase does"},
    {"SequenceErase", 11, {1, 2}, 0, lower_erase, .containers = true},
    {"SplitToSequence",
     11,
     {1, 2},
     ANY_TYPE,
     lower_split_to_sequence,
     .note = "as in ONNX Runtime, `keepdims` also counts when the split is the scalar 1"},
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
