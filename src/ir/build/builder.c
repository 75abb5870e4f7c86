/* Builders, and `emit`, through which every node enters a graph. */
#include "ir/build/emit.h"

#include "ir/custom.h"

#include <string.h>

/* How many elements a graph's constants may compute beyond what their sources justify. */
#define SPARE_WORK (INT64_C(1) << 30)

Builder *builder_create(Module *module) {
    static const Origin whole_model = {"", "", "the model"};
    Arena *arena = module->arena, *tables = arena_child(arena);
    struct BuilderScope scope = {tables, {tables}, {tables}, {tables}, SPARE_WORK};
    Builder b = {module, arena, NEW(arena, Graph, 1), &whole_model,
                 .scope = COPY(arena, struct BuilderScope, &scope, 1)};
    return COPY(arena, Builder, &b, 1);
}

Builder *builder_nested(Builder *outer) {
    Builder *b = builder_create(outer->module);
    b->outer = outer;
    b->origin = outer->origin;
    return b;
}

static bool is_needed(const Node *node, const Map *needed) {
    return node->primitive == P_INPUT || has_effect(node->primitive) ||
           map_get(needed, &node, sizeof node);
}

static void need(Map *needed, Value *const *values, int count) {
    for (int i = 0; i < count; i++)
        if (values[i])
            *map_slot(needed, &values[i]->node, sizeof(Node *)) = values[i];
}

Graph *builder_finish(Builder *b, Value *const *outputs, int count) {
    Graph *graph = b->graph;
    graph->outputs = (Values){COPY(b->arena, Value *, outputs, count), count, count};
    Arena *tables = b->scope->arena;
    Map needed = {tables};
    need(&needed, outputs, count);
    for (int i = graph->nodes.count - 1; i >= 0; i--)
        if (is_needed(graph->nodes.items[i], &needed))
            need(&needed, graph->nodes.items[i]->inputs, graph->nodes.items[i]->input_count);
    int kept = 0;
    for (int i = 0; i < graph->nodes.count; i++)
        if (is_needed(graph->nodes.items[i], &needed))
            graph->nodes.items[kept++] = graph->nodes.items[i];
    graph->nodes.count = kept;
    arena_release(tables);
    *b->scope = (struct BuilderScope){tables, {tables}, {tables}, {tables}};
    return graph;
}

/* Attributes that a node points to, as bytes. */
typedef struct {
    const void **place;
    size_t size;
} Attachment;

static int attachments_of(Node *node, Attachment out[2]) {
    size_t rank = node->output_count ? (size_t)node->outputs[0].shape.rank : 0;
#define ATTACH(i, field, count)                                                                    \
    out[i] = (Attachment) {                                                                        \
        (const void **)&(field), (count) * sizeof *(field)                                         \
    }
    switch (node->primitive) {
    case P_SIZES:
        ATTACH(0, node->sizes, (size_t)shape_elements(node->outputs[0].shape).constant);
        return 1;
    case P_TRANSPOSE: ATTACH(0, node->order, rank); return 1;
    case P_SLICE:
        ATTACH(0, node->slice.starts, rank);
        ATTACH(1, node->slice.steps, rank);
        return 2;
    case P_CONV: ATTACH(0, node->product.window, 1); return 1;
    case P_POOL: ATTACH(0, node->pool.window, 1); return 1;
    case P_RECURRENT: ATTACH(0, node->recurrent, 1); return 1;
    case P_CALL: ATTACH(0, node->call.params.items, (size_t)node->call.params.count); return 1;
    case P_CHECK: ATTACH(0, node->check.values.items, (size_t)node->check.values.count); return 1;
    default: return 0;
    }
#undef ATTACH
}

static void key_number(Text *key, int64_t number) {
    text_append(key, &number, sizeof number);
}

static void key_bytes(Text *key, const void *data, size_t size) {
    if (size)
        text_append(key, data, size);
}

static void key_window(Text *key, const Window *w) {
    for (int i = 0; i < w->rank; i++) {
        const Dim axis[] = {w->taps[i], dim_of(w->strides[i]), dim_of(w->dilations[i]),
                            w->pads_before[i], w->pads_after[i]};
        key_bytes(key, axis, sizeof axis);
    }
}

/* False for a node that is never shared. */
static bool key_attributes(Text *key, Node *node) {
    switch (node->primitive) {
    case P_CONSTANT: key_number(key, (intptr_t)node->data); return true;
    case P_SCALAR: key_number(key, node->op); return true;
    case P_CAST: key_number(key, node->cast_flags); return true;
    case P_WRAP_INDEX: key_bytes(key, &node->limit, sizeof(Dim)); return true;
    case P_CONCAT:
    case P_GATHER: key_number(key, node->axis); return true;
    case P_REDUCE: key_number(key, (int64_t)node->reduce.op << 32 | node->reduce.axes); return true;
    case P_MATMUL:
    case P_CONV: {
        const Product *p = &node->product;
        key_bytes(key, (int64_t[]){p->groups, p->block, p->allowed, p->taken, p->kernel, p->form},
                  6 * sizeof(int64_t));
        if (p->window)
            key_window(key, p->window);
        return true;
    }
    case P_POOL:
        key_number(key, node->pool.kind);
        key_window(key, node->pool.window);
        return true;
    case P_ATTENTION:
        key_bytes(key, (float[]){node->attention.scale, node->attention.fill, node->attention.cap},
                  3 * sizeof(float));
        key_number(key, node->attention.zero_hidden_rows);
        key_number(key, node->attention.zero_nan_rows);
        key_number(key, node->attention.bias_on_fill);
        key_number(key, node->attention.allows_int16);
        return true;
    case P_CHECK: key_bytes(key, &node->check.condition, sizeof(Dim)); return true;
    case P_EXPRESSION:
    case P_CALL:
        if (node->call.custom) {
            key_bytes(key, node->call.custom->key.data, node->call.custom->key.size);
            return node->call.custom->pure;
        }
        if (builtin_find(node->call.kernel)->impure)
            return false;
        key_number(key, node->call.kernel);
        break;
    case P_INPUT:
    case P_RECURRENT:
    case P_READ_SIZES:
    case P_IF:
    case P_LOOP: return false;
    default: break;
    }
    Attachment attached[2];
    for (int i = 0, count = attachments_of(node, attached); i < count; i++)
        key_bytes(key, *attached[i].place, attached[i].size);
    return true;
}

static bool write_key(Text *key, Node *node) {
    key->length = 0;
    const int counts[] = {node->primitive, node->input_count, node->output_count};
    key_bytes(key, counts, sizeof counts);
    key_bytes(key, node->inputs, (size_t)node->input_count * sizeof(Value *));
    for (const Value *out = node->outputs; out != node->outputs + node->output_count; out++) {
        key_number(key, (int64_t)out->dtype << 32 | out->shape.rank);
        key_bytes(key, out->shape.dims, (size_t)out->shape.rank * sizeof(Dim));
    }
    return key_attributes(key, node);
}

static Node *find_equal(Builder *b, Node *draft) {
    Text *key = &b->scope->key;
    if (!write_key(key, draft))
        return NULL;
    Node *found = NULL;
    for (Builder *scope = b; scope && !found; scope = scope->outer)
        found = map_get(&scope->scope->nodes, key->data, key->length);
    return found;
}

static Node *append(Builder *b, const Node *draft, bool constant) {
    Arena *arena = b->module->graph_arena;
    Node *node = COPY(arena, Node, draft, 1);
    node->graph = b->graph;
    node->origin = b->origin;
    node->inputs = COPY(arena, Value *, draft->inputs, draft->input_count);
    node->outputs = NEW(arena, Value, draft->output_count);
    const Value *first = node->input_count ? node->inputs[0] : NULL;
    for (int i = 0; i < draft->output_count; i++) {
        Shape shape = draft->outputs[i].shape;
        shape.dims = first && shape_same(first->shape, shape)
                         ? first->shape.dims
                         : COPY(arena, Dim, shape.dims, shape.rank);
        node->outputs[i] =
            (Value){node, b->module->value_count++, draft->outputs[i].dtype, shape, constant};
    }
    Attachment attached[2];
    for (int i = 0, count = attachments_of(node, attached); i < count; i++)
        *attached[i].place = arena_copy(arena, *attached[i].place, attached[i].size, 1);
    PUSH(arena, b->graph->nodes, node);
    if (write_key(&b->scope->key, node))
        *map_slot(&b->scope->nodes, b->scope->key.data, b->scope->key.length) = node;
    return node;
}

static Values outputs_of(Builder *b, Node *node) {
    Values outputs = {NEW(b->arena, Value *, node->output_count), node->output_count,
                      node->output_count};
    for (int i = 0; i < node->output_count; i++)
        outputs.items[i] = &node->outputs[i];
    return outputs;
}

/* The node for `draft`, or NULL if it folded into `out_folded`. */
static Node *find_or_add(Builder *b, Node *draft, Values *out_folded) {
    Node *equal = find_equal(b, draft);
    if (equal)
        return equal;
    bool failed = false, constant = plan_recipe(b, draft);
    if (constant && fold_constant(b, draft, out_folded, &failed))
        return NULL;
    return append(b, draft, constant && !failed);
}

Values emit(Builder *b, const Node *draft) {
    if (!has_effect(draft->primitive))
        for (int i = 0; i < draft->output_count; i++)
            check_shape(b, draft->outputs[i].shape);
    Node copy = *draft;
    Values folded;
    Node *node = find_or_add(b, &copy, &folded);
    return node ? outputs_of(b, node) : folded;
}

Value *emit_value(Builder *b, Node draft, DType dtype, Shape shape) {
    if (draft.input_count == 0 || !shape_same(shape, draft.inputs[0]->shape))
        check_shape(b, shape);
    Value output = {.dtype = dtype, .shape = shape};
    draft.outputs = &output;
    draft.output_count = 1;
    if (is_computed(draft.primitive) && draft.primitive != P_CALL && shape_is_static(shape) &&
        shape_is_empty(shape))
        return ir_constant(b, dtype, shape, NULL);
    Value *sizes = fold_sizes(b, &draft);
    if (sizes)
        return sizes;
    Values folded;
    Node *node = find_or_add(b, &draft, &folded);
    return node ? node->outputs : folded.items[0];
}

Value *ir_input(Builder *b, DType dtype, Shape shape) {
    Value *input = emit_value(b, (Node){P_INPUT}, dtype, shape);
    PUSH(b->arena, b->graph->inputs, input);
    return input;
}
