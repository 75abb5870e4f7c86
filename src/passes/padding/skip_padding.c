/* The walk of --skip-padding; see packer.h. */
#include "passes/padding/packer.h"
#include "passes/passes.h"

#include <string.h>

void refuse_mixing(const Packer *p, const Node *node, const char *how) {
    arena_fail(p->r->scratch, INGOT_ERROR_UNSUPPORTED,
               "--skip-padding: at %s, positions that '%s' marks as padding can reach real ones: "
               "%s; compile the model without this option",
               node->origin->text, p->mask_name, how);
}

Value *rebuild_shaped(const Packer *p, Node draft, Value **inputs, Shape shape) {
    draft.outputs = &(Value){.dtype = draft.outputs->dtype, .shape = shape};
    return ir_rebuild(p->r->b, &draft, inputs, NULL).items[0];
}

static bool is_output(const Packer *p, const Value *value) {
    EACH (output, p->graph->outputs)
        if (*output == value)
            return true;
    return false;
}

/* The first axis of this size besides `taken`, or NO_AXIS. */
static int axis_of_size(Shape shape, Dim size, int taken) {
    for (int axis = 0; axis < shape.rank; axis++)
        if (axis != taken && dim_same(shape.dims[axis], size))
            return axis;
    return NO_AXIS;
}

/* An input holds tokens if it has the mask's two sizes. With the length twice, it holds pairs. */
static bool find_input_tokens(Shape mask, Shape input, Tokens *out) {
    Dim length = mask.dims[POSITION];
    int sequence = axis_of_size(input, mask.dims[SEQUENCE], NO_AXIS);
    int position = axis_of_size(input, length, sequence);
    *out = tokens_at(mask, sequence, position);
    return sequence != NO_AXIS && position != NO_AXIS &&
           (dim_is_static(length) || axis_of_size(input, length, position) == NO_AXIS);
}

/* Integers stay whole too, since models count positions from them, and that costs next to nothing.
 * It is floats, and the embeddings of integers, that must be kept apart. */
static void pack_inputs(Packer *p, const Value *mask) {
    Builder *b = p->r->b;
    const Origin *origin = b->origin;
    Origin of_mask = {"Input", p->mask_name, arena_printf(b->arena, "the mask '%s'", p->mask_name)};
    b->origin = COPY(b->arena, Origin, &of_mask, 1);
    p->index = index_rows(b, rewritten(p->r, mask));
    EACH (input, p->graph->inputs) {
        Value *whole = rewritten(p->r, *input);
        Tokens tokens;
        if (*input != mask && find_input_tokens(mask->shape, whole->shape, &tokens))
            p->values[(*input)->id] =
                (Packed){pack_rows(&p->index, whole, tokens),
                         dtype_kind(whole->dtype) == KIND_FLOAT ? NULL : whole, tokens};
    }
    b->origin = origin;
}

static bool is_embedding(const Packer *p, const Node *node) {
    return node->primitive == P_GATHER && !packed(p, node->inputs[0]).rows &&
           dtype_kind(node->outputs->dtype) == KIND_FLOAT;
}

/* The node as the model has it, or NULL if an operand is known only at the real tokens. */
static Value *rebuild_whole(const Packer *p, const Node *node) {
    Value **inputs = NEW(p->r->scratch, Value *, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] && !(inputs[i] = packed(p, node->inputs[i]).whole))
            return NULL;
    return is_embedding(p, node) ? NULL : ir_rebuild(p->r->b, node, inputs, NULL).items[0];
}

/* A value whose padding is all one known number, as after masking, is whole once it is unpacked. */
static Value *unpack_if_masked(Packer *p, const Node *node, Packed result) {
    const Value *value = node->outputs;
    if (!result.rows || !is_elementwise(node->primitive) || dtype_kind(value->dtype) != KIND_FLOAT)
        return NULL;
    Bounds padding = bounds_of(&p->bounder, value, (Premises){{{PADDED_TOKEN, result.tokens}}});
    return padding.low == padding.high
               ? unpack_rows(&p->index, result.rows, value->shape, result.tokens, padding.low)
               : NULL;
}

/* After a window has slid along masked sequences, the work goes back to rows. */
static bool keeps_token_axes(const Packer *p, const Node *node) {
    if (node->primitive != P_CONV && node->primitive != P_POOL)
        return false;
    Packed x = packed(p, node->inputs[0]);
    Shape in = node->inputs[0]->shape, out = node->outputs->shape;
    for (int axis = 0; x.rows && axis < in.rank; axis++)
        if (tokens_use_axis(x.tokens, axis) &&
            (axis == in.rank - 1 || !dim_same(in.dims[axis], out.dims[axis])))
            return false;
    return x.rows;
}

static Packed pack_node(Packer *p, const Node *node) {
    if (node->primitive == P_ATTENTION)
        return pack_attention(p, node);
    Packed result = pack_token_wise(p, node);
    result.whole = unpack_if_masked(p, node, result);
    if (!result.whole)
        result.whole = rebuild_whole(p, node);
    if (!result.rows && !result.whole && !(result.whole = read_real_tokens(p, node)))
        refuse_mixing(p, node, "it combines or rearranges tokens that have not been masked");
    if (!result.rows && keeps_token_axes(p, node)) {
        result.tokens = packed(p, node->inputs[0]).tokens;
        result.rows = pack_rows(&p->index, result.whole, result.tokens);
    }
    return result;
}

/* No rule sees these nodes. They read what the walk has put in their operand's place. */
static void refuse_unseen_users(const Packer *p, const Value *value) {
    Users users = users_of(p->r, value);
    EACH (user, users)
        if (*user && ((*user)->graph != p->graph || (*user)->output_count != 1 ||
                      has_effect((*user)->primitive)))
            refuse_mixing(p, *user, "it takes whole sequences that have not been masked");
}

static Value *skip_in_node(Rewriter *r, const Node *node) {
    Packer *p = r->state;
    if (node->graph != p->graph)
        return NULL;
    p->r = r;
    if (!p->index.b)
        pack_inputs(p, p->bounder.mask);
    bool has_rows = false;
    for (int i = 0; i < node->input_count; i++)
        has_rows |= packed(p, node->inputs[i]).rows != NULL;
    if (!has_rows)
        return NULL;
    const Value *value = node->outputs;
    Packed result = p->values[value->id] = pack_node(p, node);
    p->skips |= !result.whole;
    bool zeroed = result.rows && is_output(p, value);
    if (zeroed || !result.whole)
        refuse_unseen_users(p, value);
    /* Without a whole value the model's own node is kept. Nothing reads it, so it goes in the end.
     */
    return zeroed ? unpack_rows(&p->index, result.rows, value->shape, result.tokens, 0)
                  : result.whole;
}

static _Noreturn void refuse_mask(const Module *module, const char *name, const char *why) {
    arena_fail(module->arena, INGOT_ERROR_ARGUMENT, "--skip-padding: '%s' cannot be the mask: %s",
               name, why);
}

static const Value *find_mask(const Module *module, const char *name) {
    Text names = {module->arena};
    const Port *port = NULL;
    EACH (input, module->inputs) {
        text_printf(&names, " '%s'", input->name);
        port = strcmp(input->name, name) == 0 ? input : port;
    }
    if (!port)
        refuse_mask(module, name,
                    arena_printf(module->arena, "the model's inputs are%s", text_string(&names)));
    const Value *mask = module->graph->inputs.items[port - module->inputs.items];
    if (port->fixed)
        refuse_mask(module, name, "its value is compiled in");
    if (module->state_count)
        refuse_mask(module, name, "it says nothing of the tokens that a --state holds");
    if (*port->part || mask->shape.rank != COORDINATES || shape_is_empty(mask->shape) ||
        !(dtype_is_arithmetic(mask->dtype) || dtype_is_half(mask->dtype)))
        refuse_mask(module, name,
                    "it must be [batch, length], with 1 for a token and 0 for padding");
    Tokens tokens;
    EACH (input, module->graph->inputs)
        if (*input != mask && find_input_tokens(mask->shape, (*input)->shape, &tokens))
            return mask;
    refuse_mask(module, name,
                arena_printf(module->arena, "no other input has both of its sizes, %s",
                             shape_text(module->arena, mask->shape)));
}

static bool *find_mask_readers(Arena *arena, const Module *module, const Value *mask) {
    bool *reads = NEW(arena, bool, module->value_count);
    reads[mask->id] = true;
    EACH (node, module->graph->nodes)
        for (int i = 0; i < (*node)->input_count; i++)
            for (int j = 0; (*node)->inputs[i] && j < (*node)->output_count; j++)
                reads[(*node)->outputs[j].id] |= reads[(*node)->inputs[i]->id];
    return reads;
}

/* So that the first rule finds the mask in the new graph. */
static void list_inputs_first(Arena *arena, Graph *graph) {
    Node **nodes = COPY(arena, Node *, graph->nodes.items, graph->nodes.count);
    int count = 0;
    EACH (input, graph->inputs)
        graph->nodes.items[count++] = (*input)->node;
    for (int i = 0; i < graph->nodes.count; i++)
        if (nodes[i]->primitive != P_INPUT)
            graph->nodes.items[count++] = nodes[i];
}

void skip_padding(Module *module, const char *mask_name) {
    /* Attention is allowed only as one node, and picks find their way only along whole sequences.
     */
    fuse_attention(module);
    pick_early(module);
    Arena *arena = arena_child(module->arena);
    const Value *mask = find_mask(module, mask_name);
    list_inputs_first(arena, module->graph);
    Packer p = {.graph = module->graph,
                .mask_name = mask_name,
                .bounder = {module, mask, {.arena = arena}},
                .values = NEW(arena, Packed, module->value_count),
                .reads_mask = find_mask_readers(arena, module, mask)};
    rewrite_module(module, skip_in_node, &p);
    if (!p.skips)
        refuse_mask(module, mask_name,
                    "no layer works on tokens as it marks them, so there is nothing to skip");
    arena_release(arena);
}
