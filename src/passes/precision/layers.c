#include "passes/precision/layers.h"

#include "base/hash.h"
#include "base/map.h"
#include "ir/probe.h"
#include "passes/per_target/choose_kernels.h"
#include "passes/per_target/problems.h"
#include "passes/precision/layer_time.h"
#include "passes/quantized.h"

#include <string.h>

typedef struct {
    Layers layers;
    int next;
    const Target *target;
    const int32_t *formats;
    Value *switches;
    Probes probes;
    Arena *arena;
} Walk;

static bool is_layer(const Node *node) {
    return is_product_of(node, INGOT_FLOAT) || node->primitive == P_ATTENTION;
}

static Module *rewritten_copy(const Module *module, Rule *rule, Walk *walk) {
    Module *copy = module_copy(module->arena, module);
    rewrite_module(copy, rule, walk);
    return copy;
}

static Node in_float_format(const Node *node, Format format) {
    Node changed = *node;
    if (format == FORMAT_16_BITS)
        return changed;
    if (is_product(node->primitive))
        changed.product.allowed &= ~(unsigned)SHORTCUT_16_BITS;
    else
        changed.attention.allows_int16 = false;
    return changed;
}

/* Finding. */

static void offer_product(Rewriter *r, Layer *layer) {
    const Walk *walk = r->state;
    const Node *node = layer->node;
    for (Format format = FORMAT_FLOAT32; format < FORMAT_INT8; format++) {
        const Node changed = in_float_format(node, format);
        layer->kernels[format] = choose_kernel(r, &changed, walk->target);
    }
    layer->offers[FORMAT_16_BITS] =
        layer->kernels[FORMAT_16_BITS].taken & SHORTCUT_16_BITS && !has_narrow_weights(node);
    /* Probes cannot look into the body of an If or a Loop. */
    layer->offers[FORMAT_INT8] =
        node->product.allowed & SHORTCUT_16_BITS && !r->b->outer && suits_int8(node);
    if (layer->offers[FORMAT_INT8])
        layer->channels = NEW(walk->arena, ChannelStatistics,
                              from_end(node->inputs[PRODUCT_A]->shape, 1).constant);
}

static Value *find(Rewriter *r, const Node *node) {
    Walk *walk = r->state;
    if (!is_layer(node))
        return NULL;
    Layer layer = {node, .offers[FORMAT_FLOAT32] = true};
    if (is_product(node->primitive))
        offer_product(r, &layer);
    else
        layer.offers[FORMAT_16_BITS] = attention_products(node, walk->target) != PRODUCTS_FLOAT32;
    PUSH(walk->arena, walk->layers, layer);
    return NULL;
}

Layers find_layers(Arena *arena, const Module *module, const Target *target) {
    Walk walk = {.target = target, .arena = arena};
    arena_release(rewritten_copy(module, find, &walk)->graph_arena);
    return walk.layers;
}

/* Formats. */

static Value *build_layer(Rewriter *r, Builder *b, const Layer *layer, Format format) {
    b->origin = layer->node->origin;
    const Node node = in_float_format(layer->node, format);
    Value **inputs = operands_of(r, &node);
    if (format == FORMAT_INT8)
        return build_int8(b, &node, layer->int8, inputs[PRODUCT_A]);
    return is_product(node.primitive)
               ? ir_product_as(b, &node, node.product, inputs, node.input_count)
               : ir_rebuild(b, &node, inputs, NULL).items[0];
}

static Value *set_format(Rewriter *r, const Node *node) {
    Walk *walk = r->state;
    if (!is_layer(node))
        return NULL;
    const int i = walk->next++;
    return build_layer(r, r->b, &walk->layers.items[i], (Format)walk->formats[i]);
}

Module *with_formats(const Module *module, Layers layers, const int32_t *formats) {
    return rewritten_copy(module, set_format, &(Walk){layers, .formats = formats});
}

/* The layer in whichever format `wanted` holds, of those up to `last`. */
static Value *build_switch(Rewriter *r, Builder *b, const Layer *layer, Value *wanted,
                           Format last) {
    while (!layer->offers[last])
        last--;
    if (last == FORMAT_FLOAT32)
        return build_layer(r, b, layer, last);
    Value *is_last = ir_binary(b, S_EQUAL, wanted, ir_integer(b, INGOT_INT32, last));
    Builder *branch = builder_nested(b);
    Graph *taken = builder_finish(branch, (Value *[]){build_layer(r, branch, layer, last)}, 1);
    branch = builder_nested(b);
    Graph *others =
        builder_finish(branch, (Value *[]){build_switch(r, branch, layer, wanted, last - 1)}, 1);
    return ir_if(b, is_last, taken, others).items[0];
}

static Value *add_switch(Rewriter *r, const Node *node) {
    Walk *walk = r->state;
    if (!is_layer(node))
        return NULL;
    Builder *outermost = r->b;
    while (outermost->outer)
        outermost = outermost->outer;
    if (!walk->switches)
        walk->switches = ir_input(outermost, INGOT_INT32, SHAPE(dim_of(walk->layers.count)));
    const int i = walk->next++;
    Value *wanted = ir_slice(r->b, walk->switches, 0, dim_of(i), dim_of(1), dim_of(1));
    return build_switch(r, r->b, &walk->layers.items[i], wanted, FORMAT_COUNT - 1);
}

Module *with_switches(const Module *module, Layers layers) {
    Walk walk = {layers};
    Module *copy = rewritten_copy(module, add_switch, &walk);
    const Values inputs = copy->graph->inputs;
    for (int i = 0; i + 1 < inputs.count; i++)
        if (inputs.items[i] == walk.switches) {
            inputs.items[i] = inputs.items[i + 1];
            inputs.items[i + 1] = walk.switches;
        }
    MOVE_LIST(copy->arena, copy->inputs);
    PUSH(copy->arena, copy->inputs, {"formats", "", SWITCHES_PART});
    return copy;
}

/* Probes: the channels of each layer that may take int8, and last the sizes that times depend on.
 */

static Value *probe_input(Rewriter *r, const Node *node) {
    Walk *walk = r->state;
    if (!is_layer(node))
        return NULL;
    const Layer *layer = &walk->layers.items[walk->next++];
    if (layer->channels)
        PUSH(walk->arena, walk->probes,
             {"channels", rewritten(r, node->inputs[PRODUCT_A]), summarise_channels});
    return build_layer(r, r->b, layer, FORMAT_FLOAT32);
}

static Value *sizes_probe(const Module *module, Module *probed, Layers layers) {
    Dims sizes = {0};
    PUSH(probed->arena, sizes, time_between_layers(module->graph));
    EACH (layer, layers) {
        Dim own[LAYER_SIZES];
        layer_sizes(layer->node, own);
        const bool in_body = layer->node->graph != module->graph; /* its symbols end with it */
        for (int i = 0; i < LAYER_SIZES; i++)
            PUSH(probed->arena, sizes, in_body ? dim_of(dim_estimate(own[i])) : own[i]);
    }
    Builder *b = builder_create(probed);
    b->graph = probed->graph;
    return ir_sizes(b, INGOT_INT64, SHAPE(dim_of(sizes.count)), sizes.items);
}

Module *with_probes(const Module *module, Layers layers) {
    Walk walk = {layers, .arena = module->arena};
    Module *copy = rewritten_copy(module, probe_input, &walk);
    PUSH(walk.arena, walk.probes, {"sizes", sizes_probe(module, copy, layers)});
    ir_add_probes(copy, walk.probes);
    return copy;
}

double record_probes(Layers layers, const ingot_tensor *probes, const Target *target) {
    const ingot_tensor *last = probes;
    EACH (layer, layers)
        last += layer->channels != NULL;
    const int64_t *between = last->data, *sizes = between + 1;
    EACH (layer, layers) {
        if (layer->channels)
            add_channel_summary(layer->channels, probes++, sizes[LAYER_INPUT_ROWS]);
        for (Format format = FORMAT_FLOAT32; format < FORMAT_COUNT; format++)
            layer->time[format] += layer_time(layer, format, sizes, target);
        sizes += LAYER_SIZES;
    }
    return (double)*between;
}

/* Gears. */

/* Layers that are alike in all of this are told apart by their order. */
typedef struct {
    uint64_t name, weights, primitive, earlier;
} LayerKey;

static LayerKey key_of(Arena *arena, const Module *module, const Node *node) {
    const char *name = node->origin->text;
    LayerKey key = {hash_bulk(name, strlen(name)), 0, node->primitive};
    if (suits_int8(node)) {
        Arena *scratch = arena_child(arena);
        const Value *weights = node->inputs[PRODUCT_B];
        key.weights = hash_bulk(ir_evaluate(module, weights, scratch),
                                (size_t)shape_elements(weights->shape).constant * sizeof(float)) ^
                      (uint64_t)from_end(weights->shape, 1).constant;
        arena_release(scratch);
    }
    return key;
}

/* Enters a layer under the first free key, and returns that key. */
static LayerKey enter(Map *by_key, const Module *module, Layer *layer) {
    LayerKey key = key_of(by_key->arena, module, layer->node);
    while (map_get(by_key, &key, sizeof key))
        key.earlier++;
    *map_slot(by_key, &key, sizeof key) = layer;
    return key;
}

Module *gear_with_formats(const Module *gear, const Module *general, Layers layers,
                          const int32_t *formats, const Target *target) {
    Arena *arena = arena_child(gear->arena);
    Map known = {arena}, seen = {arena};
    EACH (layer, layers)
        enter(&known, general, layer);
    const Layers own = find_layers(arena, gear, target);
    int32_t *own_formats = NEW(arena, int32_t, own.count);
    EACH (layer, own) {
        const LayerKey key = enter(&seen, gear, layer);
        const Layer *same = map_get(&known, &key, sizeof key);
        if (same && layer->offers[formats[same - layers.items]]) {
            own_formats[layer - own.items] = formats[same - layers.items];
            layer->int8 = same->int8;
        }
    }
    Module *copy = with_formats(gear, own, own_formats);
    arena_release(arena);
    return copy;
}
