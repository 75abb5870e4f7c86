/* Checks the rules of graph.h, so that a faulty rewrite is an error and not a wrong answer. */
#include "ir/graph.h"

typedef struct {
    const Module *module;
    bool *visible; /* by value id */
} Verifier;

#define EXPECT(condition)                                                                          \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return #condition;                                                                     \
    } while (0)

static bool same_but_axes(Shape a, Shape b, uint32_t axes) {
    for (int i = 0; i < a.rank && a.rank == b.rank; i++)
        if (!(axes >> i & 1) && !dim_same(a.dims[i], b.dims[i]))
            return false;
    return a.rank == b.rank;
}

/* Each check_ function returns the rule that is broken, or NULL. */

static const char *check_elementwise(const Node *node) {
    const Value *out = node->outputs, *first = node->inputs[0];
    const Value *last = node->inputs[node->input_count - 1];
    for (int i = 0; i < node->input_count; i++)
        EXPECT(shape_same(node->inputs[i]->shape, out->shape));
    if (node->primitive == P_SCALAR) {
        EXPECT(node->input_count == scalar_ops[node->op].operands && first->dtype == last->dtype);
        EXPECT(scalar_op_accepts(node->op, first->dtype) ||
               (node->op == S_EQUAL && first->dtype == INGOT_STRING));
        EXPECT(out->dtype == (scalar_ops[node->op].gives_bool ? INGOT_BOOL : first->dtype));
    } else if (node->primitive == P_SELECT) {
        EXPECT(node->input_count == 3 && first->dtype == INGOT_BOOL);
        EXPECT(node->inputs[1]->dtype == out->dtype && last->dtype == out->dtype);
    } else if (node->primitive == P_WRAP_INDEX) {
        EXPECT(first->dtype == INGOT_INT64 && out->dtype == INGOT_INT64);
    }
    return NULL;
}

static const char *check_view(const Node *node) {
    Shape from = node->inputs[0]->shape, to = node->outputs->shape;
    if (node->primitive == P_RESHAPE) {
        EXPECT(!dim_is(dim_equal(shape_elements(from), shape_elements(to)), 0));
        return NULL;
    }
    EXPECT(from.rank == to.rank);
    for (int i = 0; i < to.rank; i++) {
        if (node->primitive == P_TRANSPOSE)
            EXPECT(dim_same(to.dims[i], from.dims[node->order[i]]));
        if (node->primitive == P_BROADCAST && dim_is_static(from.dims[i]))
            EXPECT(dim_is(from.dims[i], 1) || dim_same(from.dims[i], to.dims[i]));
    }
    return NULL;
}

static const char *check_concat(const Node *node) {
    const Value *out = node->outputs;
    Dim total = dim_of(0);
    for (int i = 0; i < node->input_count; i++) {
        EXPECT(node->inputs[i]->dtype == out->dtype);
        EXPECT(same_but_axes(node->inputs[i]->shape, out->shape, 1u << node->axis));
        total = dim_add(total, node->inputs[i]->shape.dims[node->axis]);
    }
    EXPECT(dim_same(total, out->shape.dims[node->axis]));
    return NULL;
}

static const char *check_encoding(const Node *node) {
    Value *const *in = node->inputs;
    const Product *p = &node->product;
    const Dim columns = from_end(node->outputs->shape, 1);
    EXPECT(p->allowed < SHORTCUT_LIMIT && !(p->taken & ~p->allowed));
    EXPECT((p->kernel == KERNEL_WINOGRAD) == !!(p->taken & SHORTCUT_WINOGRAD));
    if (node->input_count == 2) {
        EXPECT(in[PRODUCT_A]->dtype == node->outputs->dtype &&
               in[PRODUCT_B]->dtype == node->outputs->dtype);
        return NULL;
    }
    const Value *a_zero = in[PRODUCT_A_ZERO], *b_zero = in[PRODUCT_B_ZERO];
    if (node->input_count == PRODUCT_B_SCALE) {
        EXPECT(node->outputs->dtype == INGOT_INT32 && dtype_is_byte(in[PRODUCT_A]->dtype) &&
               dtype_is_byte(in[PRODUCT_B]->dtype));
        EXPECT(!a_zero || (a_zero->dtype == in[PRODUCT_A]->dtype && a_zero->shape.rank == 0));
        EXPECT(!b_zero || (b_zero->dtype == in[PRODUCT_B]->dtype &&
                           shape_same(b_zero->shape, SHAPE(dim_of(1), columns))));
        return NULL;
    }
    EXPECT(node->input_count == PRODUCT_INPUTS && !a_zero && p->block > 0 &&
           in[PRODUCT_B]->constant);
    EXPECT(in[PRODUCT_A]->dtype == INGOT_FLOAT && node->outputs->dtype == INGOT_FLOAT);
    const Dim blocks = dim_ceil_div(product_depth(node), dim_of(p->block));
    for (int i = PRODUCT_B_ZERO; i <= PRODUCT_B_SCALE; i++)
        EXPECT(!in[i] || (in[i]->constant && shape_same(in[i]->shape, SHAPE(blocks, columns))));
    return NULL;
}

static const char *check_product(const Node *node) {
    Shape x = node->inputs[0]->shape, y = node->inputs[1]->shape, out = node->outputs->shape;
    int last = out.rank - 1;
    EXPECT(out.rank >= 2 && x.rank == out.rank && y.rank == out.rank);
    EXPECT(dim_same(y.dims[last], out.dims[last]));
    if (node->primitive == P_MATMUL) {
        EXPECT(same_but_axes(x, out, 1u << last) && same_but_axes(y, out, 1u << (last - 1)));
        EXPECT(dim_same(x.dims[last], y.dims[last - 1]));
    } else {
        EXPECT(out.rank == node->product.window->rank + 2 && dim_same(x.dims[0], out.dims[0]));
        EXPECT(dim_same(x.dims[last], dim_mul(y.dims[last - 1], dim_of(node->product.groups))));
    }
    return check_encoding(node);
}

static bool alike(const Value *a, const Value *b) {
    return a->dtype == b->dtype && a->shape.rank == b->shape.rank;
}

static const char *check_control(const Node *node) {
    if (node->primitive == P_IF) {
        Values x = node->branches.then_body->outputs, y = node->branches.else_body->outputs;
        EXPECT(node->inputs[0]->dtype == INGOT_BOOL && node->inputs[0]->shape.rank == 0);
        EXPECT(x.count == node->output_count && y.count == node->output_count);
        for (int i = 0; i < x.count; i++)
            EXPECT(alike(x.items[i], &node->outputs[i]) && alike(y.items[i], &node->outputs[i]));
        return NULL;
    }
    const Graph *body = node->loop.body;
    EXPECT(body->inputs.count == node->loop.carried);
    EXPECT(body->outputs.count == node->output_count + 1);
    EXPECT(body->outputs.items[0]->dtype == INGOT_BOOL);
    for (int i = 0; i < node->loop.carried; i++) {
        const Value *input = body->inputs.items[i];
        EXPECT(alike(input, node->inputs[2 + i]) && alike(input, body->outputs.items[1 + i]));
        EXPECT(shape_same(input->shape, node->outputs[i].shape));
    }
    return NULL;
}

static const char *check_node(const Verifier *v, const Graph *graph, const Node *node) {
    EXPECT(node->graph == graph);
    for (int i = 0; i < node->input_count; i++)
        EXPECT(!node->inputs[i] || v->visible[node->inputs[i]->id]);
    for (int i = 0; i < node->output_count; i++) {
        const Value *out = &node->outputs[i];
        EXPECT(out->node == node && out->id < v->module->value_count && !v->visible[out->id]);
        EXPECT(out->shape.rank <= MAX_RANK && (!out->constant || shape_is_static(out->shape)));
    }
    Primitive p = node->primitive;
    if (is_elementwise(p))
        return check_elementwise(node);
    if (rearranges(p) || (is_heavy(p) && !is_product(p)))
        EXPECT(node->inputs[0]->dtype == node->outputs->dtype);
    if (is_view(p))
        return check_view(node);
    switch (p) {
    case P_CONCAT: return check_concat(node);
    case P_GATHER:
        EXPECT(node->inputs[1]->dtype == INGOT_INT64);
        EXPECT(node->outputs->shape.rank ==
               node->inputs[0]->shape.rank + node->inputs[1]->shape.rank - 1);
        return NULL;
    case P_REDUCE:
        EXPECT(same_but_axes(node->inputs[0]->shape, node->outputs->shape, node->reduce.axes));
        return NULL;
    case P_MATMUL:
    case P_CONV: return check_product(node);
    case P_READ_SIZES:
        EXPECT(node->inputs[0]->dtype == INGOT_INT64);
        EXPECT(dim_is(shape_elements(node->inputs[0]->shape), node->defines.count));
        return NULL;
    case P_IF:
    case P_LOOP: return check_control(node);
    default: return NULL;
    }
}

static void set_visible(const Verifier *v, const Node *node, bool visible) {
    for (int i = 0; i < node->output_count; i++)
        v->visible[node->outputs[i].id] = visible;
}

static void verify_graph(const Verifier *v, const Graph *graph) {
    Arena *arena = v->module->arena;
    EACH (entry, graph->nodes) {
        const Node *node = *entry;
        const char *broken = check_node(v, graph, node);
        if (broken)
            arena_fail(arena, INGOT_ERROR_INTERNAL, "the %s made for %s breaks the rule %s",
                       primitive_name(node->primitive), node->origin->text, broken);
        const Graph *bodies[2];
        for (int i = 0, count = bodies_of(node, bodies); i < count; i++)
            verify_graph(v, bodies[i]);
        set_visible(v, node, true);
    }
    EACH (output, graph->outputs)
        if (!v->visible[(*output)->id])
            arena_fail(arena, INGOT_ERROR_INTERNAL, "an output is not computed by its graph");
    EACH (node, graph->nodes)
        set_visible(v, *node, false);
}

void ir_verify(const Module *module) {
    const Graph *graph = module->graph;
    if (graph->inputs.count != module->inputs.count ||
        graph->outputs.count != module->outputs.count)
        arena_fail(module->arena, INGOT_ERROR_INTERNAL, "the ports do not match the graph");
    Arena *arena = arena_child(module->arena);
    verify_graph(&(Verifier){module, NEW(arena, bool, module->value_count)}, graph);
    arena_release(arena);
}
