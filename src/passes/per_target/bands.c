/* Runs a chain of convolutions over one band of image rows at a time, so that the large tensors
 * between them, such as those on both sides of a depthwise layer, never leave the cache. Rows that
 * neighbouring bands both need are computed twice.
 *
 * Sliced steps cannot do this: their slices never overlap, and have no padding of their own. */
#include "passes/passes.h"
#include "passes/rewrite.h"

enum {
    ROW_AXIS = 1,
    MAX_CHAIN_NODES = 64,
    MAX_BANDS = 64,
    FEW_CHANNELS = 4,
    /* The multiply-adds that take as long as sending a byte out of the cache and back. */
    MULTIPLY_ADDS_PER_BYTE = 3,
    MULTIPLY_ADDS_PER_RESULT = 8, /* likewise, for starting and finishing a convolution's sum */
};

typedef struct {
    int64_t begin, end;
} Rows;

/* Its last node comes first. No other is used outside it. */
typedef struct {
    const Node *nodes[MAX_CHAIN_NODES];
    int count;
    int64_t band_rows;
} Chain;

typedef struct {
    const Graph *graph;
    Chain **chains; /* by the id of their result; NULL until they are found */
    int value_count;
    const RowLimits *limits;
} Bands;

static const RowLimits *limits_of(const Rewriter *r) {
    return ((const Bands *)r->state)->limits;
}

static int64_t height_of(const Value *value) {
    return value->shape.dims[ROW_AXIS].constant;
}

static int64_t bytes_of(const Value *value) {
    return shape_elements(value->shape).constant * dtype_size(value->dtype);
}

static const Window *window_of(const Node *node) {
    return node->primitive == P_CONV   ? node->product.window
           : node->primitive == P_POOL ? node->pool.window
                                       : NULL;
}

/* The operands that are cut into bands along with the result. */
static int banded_inputs(const Node *node) {
    return window_of(node) ? 1 : node->input_count;
}

/* The rows of its input that a window covers, padding included. */
static Rows reach_of(const Window *window, Rows rows) {
    int64_t before = window->pads_before[0].constant;
    int64_t span = (window->taps[0].constant - 1) * window->dilations[0] + 1;
    return (Rows){rows.begin * window->strides[0] - before,
                  (rows.end - 1) * window->strides[0] - before + span};
}

static Rows rows_read(const Node *node, Rows rows) {
    if (!window_of(node))
        return rows;
    Rows reach = reach_of(window_of(node), rows);
    return (Rows){larger(reach.begin, 0), smaller(reach.end, height_of(node->inputs[0]))};
}

/* Every row of the result must read some input, and nothing beyond the padding. */
static bool window_suits(const Node *node, const Window *window) {
    if (!shape_is_static(node->inputs[0]->shape) || !dim_is_static(window->taps[0]) ||
        !dim_is_static(window->pads_before[0]) || !dim_is_static(window->pads_after[0]) ||
        (node->primitive == P_CONV && !node->inputs[1]->constant))
        return false;
    int64_t input_rows = height_of(node->inputs[0]);
    int64_t rows = height_of(node->outputs);
    Rows last = reach_of(window, (Rows){rows - 1, rows});
    return reach_of(window, (Rows){0, 1}).end > 0 && last.begin < input_rows &&
           last.end <= input_rows + window->pads_after[0].constant;
}

/* A dense layer with several taps is bound by arithmetic, and is fastest on large blocks. */
static bool is_light(const Node *node) {
    if (node->primitive != P_CONV)
        return true;
    Shape weights = node->inputs[1]->shape;
    return dim_is(shape_elements((Shape){weights.rank - 2, weights.dims}), 1) ||
           dim_highest(weights.dims[weights.rank - 2]) <= FEW_CHANNELS;
}

/* With one image, a band of it is contiguous. */
static bool can_be_banded(const Node *node) {
    if (!window_of(node) && !is_elementwise(node->primitive))
        return false;
    const Value *result = node->outputs;
    if (result->dtype == INGOT_INT32) /* a quantised product must find the bytes that it widens */
        return false;
    return !result->constant && result->shape.rank > 2 && shape_is_static(result->shape) &&
           dim_is(result->shape.dims[0], 1) && bytes_of(result) > 0 &&
           (!window_of(node) || window_suits(node, window_of(node))) && is_light(node);
}

static int position_in(const Chain *chain, const Node *node) {
    for (int i = 0; i < chain->count; i++)
        if (chain->nodes[i] == node)
            return i;
    return -1;
}

/* The rows of each node that the given rows of the chain's result depend on. */
static void trace_rows(const Chain *chain, Rows result, Rows needed[MAX_CHAIN_NODES]) {
    for (int i = 0; i < chain->count; i++)
        needed[i] = i == 0 ? result : (Rows){INT64_MAX, 0};
    for (int i = 0; i < chain->count; i++) {
        Rows read = rows_read(chain->nodes[i], needed[i]);
        for (int j = 0; j < banded_inputs(chain->nodes[i]); j++) {
            int source = position_in(chain, chain->nodes[i]->inputs[j]->node);
            if (source >= 0)
                needed[source] = (Rows){smaller(needed[source].begin, read.begin),
                                        larger(needed[source].end, read.end)};
        }
    }
}

/* Choosing chains. */

static bool feeds_window(const Rewriter *r, const Value *value) {
    EACH (user, users_of(r, value))
        if (*user && window_of(*user))
            return true;
    return false;
}

static bool is_used_only_within(const Rewriter *r, const Chain *chain, const Value *value) {
    EACH (user, users_of(r, value))
        if (position_in(chain, *user) < 0)
            return false;
    return true;
}

static int64_t multiply_adds_per_element(const Node *node) {
    if (node->primitive == P_CONV)
        return product_depth(node).constant + MULTIPLY_ADDS_PER_RESULT;
    return node->primitive == P_SCALAR ? scalar_ops[node->op].cost : 1;
}

/* Equal bands share their kernels, so a height that divides the image is preferred. */
static int64_t choose_band_rows(int64_t rows, int64_t bands) {
    int64_t most = ceil_div(rows, smaller(bands, MAX_BANDS));
    for (int64_t height = most; 4 * height >= 3 * most; height--)
        if (rows % height == 0)
            return height;
    return most;
}

/* Sets the height of the bands, and returns what they would save, in multiply-adds. */
static double weigh(const Rewriter *r, Chain *chain) {
    int64_t largest = 0;
    double gain = 0;
    for (int i = 1; i < chain->count; i++) {
        const Value *value = chain->nodes[i]->outputs;
        if (feeds_window(r, value) && bytes_of(value) >= limits_of(r)->large_bytes) {
            largest = larger(largest, bytes_of(value));
            gain += (double)bytes_of(value) * MULTIPLY_ADDS_PER_BYTE;
        }
    }
    if (largest == 0)
        return 0;
    int64_t rows = height_of(chain->nodes[0]->outputs);
    chain->band_rows = choose_band_rows(rows, ceil_div(largest, limits_of(r)->block_bytes));
    if (chain->band_rows == rows)
        return 0;
    int64_t middle = (rows - chain->band_rows) / 2;
    Rows needed[MAX_CHAIN_NODES];
    trace_rows(chain, (Rows){middle, middle + chain->band_rows}, needed);
    for (int i = 0; i < chain->count; i++) {
        const Value *value = chain->nodes[i]->outputs;
        double computed = (double)(needed[i].end - needed[i].begin) * (double)rows /
                          (double)chain->band_rows / (double)height_of(value);
        gain -= (computed - 1) * (double)shape_elements(value->shape).constant *
                (double)multiply_adds_per_element(chain->nodes[i]);
    }
    return gain;
}

/* The best chain that ends at node `last`, with no nodes if none pays. It starts at a window, so
 * that no convolution is parted from its epilogue. */
static Chain best_chain(const Rewriter *r, const Graph *graph, int last) {
    Chain chain = {0};
    Chain best = {0};
    double best_gain = 0;
    int64_t weight_bytes = 0;
    for (int i = last; i >= 0 && last - i < 4 * MAX_CHAIN_NODES && chain.count < MAX_CHAIN_NODES;
         i--) {
        const Node *node = graph->nodes.items[i];
        if (!can_be_banded(node) || (i < last && !is_used_only_within(r, &chain, node->outputs)))
            continue;
        weight_bytes += node->primitive == P_CONV ? bytes_of(node->inputs[1]) : 0;
        if (weight_bytes > limits_of(r)->weight_bytes)
            break;
        chain.nodes[chain.count++] = node;
        double gain = window_of(node) ? weigh(r, &chain) : 0;
        if (gain > best_gain) {
            best_gain = gain;
            best = chain;
        }
    }
    return best;
}

static bool would_be_stored(const Rewriter *r, const Value *value) {
    EACH (user, users_of(r, value))
        if (!*user || !is_elementwise((*user)->primitive))
            return true;
    return false;
}

static void find_chains(Rewriter *r, Bands *bands) {
    bands->chains = NEW(r->scratch, Chain *, bands->value_count);
    bool *taken = NEW(r->scratch, bool, bands->value_count);
    for (int i = bands->graph->nodes.count - 1; i >= 0; i--) {
        const Node *node = bands->graph->nodes.items[i];
        if (!can_be_banded(node) || taken[node->outputs->id] || !would_be_stored(r, node->outputs))
            continue;
        Chain chain = best_chain(r, bands->graph, i);
        for (int j = 0; j < chain.count; j++)
            taken[chain.nodes[j]->outputs->id] = true;
        if (chain.count)
            bands->chains[node->outputs->id] = COPY(r->scratch, Chain, &chain, 1);
    }
}

/* Building bands. */

static Value *build_window(Rewriter *r, const Node *node, Value *input, Rows rows) {
    Window window = *window_of(node);
    Rows reach = reach_of(&window, rows);
    Rows read = rows_read(node, rows);
    window.pads_before[0] = dim_of(read.begin - reach.begin);
    window.pads_after[0] = dim_of(reach.end - read.end);
    Dim *positions = COPY(r->scratch, Dim, node->outputs->shape.dims + ROW_AXIS, window.rank);
    positions[0] = dim_of(rows.end - rows.begin);
    if (node->primitive == P_POOL)
        return ir_pool(r->b, input, node->pool.kind, &window, positions);
    Value *weights = rewritten(r, node->inputs[1]);
    return ir_allow(r->b, ir_conv(r->b, input, weights, &window, node->product.groups, positions),
                    node->product.allowed);
}

static Value *build_band(Rewriter *r, const Chain *chain, Rows rows) {
    Rows needed[MAX_CHAIN_NODES];
    Value *built[MAX_CHAIN_NODES] = {0};
    trace_rows(chain, rows, needed);
    for (int i = chain->count - 1; i >= 0; i--) {
        const Node *node = chain->nodes[i];
        r->b->origin = node->origin;
        Rows read = rows_read(node, needed[i]);
        Value **inputs = NEW(r->scratch, Value *, node->input_count);
        for (int j = 0; j < banded_inputs(node); j++) {
            int source = position_in(chain, node->inputs[j]->node);
            Value *whole = source < 0 ? rewritten(r, node->inputs[j]) : built[source];
            int64_t start = read.begin - (source < 0 ? 0 : needed[source].begin);
            inputs[j] = ir_slice(r->b, whole, ROW_AXIS, dim_of(start),
                                 dim_of(read.end - read.begin), dim_of(1));
        }
        built[i] = window_of(node) ? build_window(r, node, inputs[0], needed[i])
                                   : ir_rebuild(r->b, node, inputs, NULL).items[0];
    }
    return built[0];
}

static Value *cut(Rewriter *r, const Node *node) {
    Bands *bands = r->state;
    if (!bands->chains)
        find_chains(r, bands);
    const Chain *chain = bands->chains[node->outputs->id];
    if (!chain)
        return NULL;
    Values parts = {0};
    int64_t rows = height_of(node->outputs);
    for (int64_t row = 0; row < rows; row += chain->band_rows)
        PUSH(r->scratch, parts,
             build_band(r, chain, (Rows){row, smaller(row + chain->band_rows, rows)}));
    return ir_concat(r->b, parts.items, parts.count, ROW_AXIS);
}

void run_in_bands(Module *module, const Target *target) {
    Bands bands = {.graph = module->graph,
                   .value_count = module->value_count,
                   .limits = target_tuning(target)->rows};
    rewrite_module(module, cut, &bands);
}
