#include "passes/precision/layer_time.h"

#include "passes/per_target/problems.h"

/* Each for one element, unless it says otherwise. */
enum {
    RESULT_TIME = 8,
    SCORE_TIME = 40, /* in a softmax */
    SCALAR_TIME = 2, /* for each unit of an operation's cost */
    MOVE_TIME = 4,
    NARROW_START_TIME = 8000, /* for a whole layer */
    BYTES_PER_LANE = 4,
};

void layer_sizes(const Node *node, Dim sizes[LAYER_SIZES]) {
    const Shape x = node->inputs[0]->shape, y = node->outputs->shape;
    const Dim rows = shape_span(x, 0, x.rank - 1);
    sizes[LAYER_RESULTS] = shape_elements(y);
    if (is_product(node->primitive)) {
        sizes[LAYER_INPUT_ROWS] = rows;
        sizes[LAYER_MULTIPLY_ADDS] = dim_mul(shape_elements(y), product_depth(node));
        return;
    }
    const Dim scores = dim_mul(rows, from_end(node->inputs[ATTENTION_V]->shape, 2));
    sizes[LAYER_INPUT_ROWS] = scores;
    sizes[LAYER_MULTIPLY_ADDS] = dim_mul(scores, dim_add(from_end(x, 1), from_end(y, 1)));
}

static double rate_of(Format format, const Target *target) {
    const Tuning *tuning = target_tuning(target);
    /* Arm's baseline shares a row with the CPUs that have a dot product of bytes. */
    const bool has_bytes = target->features != 0;
    return format == FORMAT_16_BITS             ? tuning->rate_16
           : format == FORMAT_INT8 && has_bytes ? tuning->rate_8
                                                : 1;
}

static double kernel_time(const Layer *layer, Format format, const int64_t sizes[LAYER_SIZES],
                          const Target *target) {
    const Node *node = layer->node;
    if (!has_constant_weights(node) || layer->kernels[FORMAT_FLOAT32].kernel == KERNEL_DEPTHWISE)
        return (double)sizes[LAYER_MULTIPLY_ADDS];
    const Cpu cpu = target_cpu(target);
    const double rate = rate_of(format, target);
    const double rows =
        (double)sizes[LAYER_RESULTS] / (double)from_end(node->outputs->shape, 1).constant;
    GemmSizes gemm = likely_sizes(node);
    if (format == FORMAT_INT8) {
        gemm.depth =
            gemm.segments * ceil(gemm.depth / gemm.segments / BYTES_PER_LANE) * BYTES_PER_LANE;
    } else if (layer->kernels[format].kernel == KERNEL_WINOGRAD) {
        const WinogradProblem problem = likely_winograd(node);
        double time = INFINITY;
        winograd_choose(&problem, &cpu, rate, &time);
        return time * rows / gemm.rows;
    }
    gemm.rows = rows;
    if (format == FORMAT_INT8 || !(layer->kernels[format].taken & SHORTCUT_FIP))
        return gemm_time(gemm, &cpu, rate);
    return gemm_time_by_fip(gemm, &cpu, rate, target_tuning(target)->fip_gain);
}

double layer_time(const Layer *layer, Format format, const int64_t sizes[LAYER_SIZES],
                  const Target *target) {
    if (!layer->offers[format] || (format != FORMAT_FLOAT32 && rate_of(format, target) <= 1))
        return INFINITY;
    if (is_product(layer->node->primitive))
        return kernel_time(layer, format, sizes, target) +
               (double)sizes[LAYER_RESULTS] * RESULT_TIME +
               (format == FORMAT_INT8 ? NARROW_START_TIME : 0);
    return (double)sizes[LAYER_MULTIPLY_ADDS] / rate_of(format, target) +
           (double)sizes[LAYER_INPUT_ROWS] * SCORE_TIME;
}

static Dim times(const Value *value, Dim each) {
    return dim_mul(shape_elements(value->shape), each);
}

static Dim node_time(const Node *node) {
    const Value *y = node->outputs;
    if (!node->output_count || !is_computed(node->primitive) || is_view(node->primitive) ||
        y->constant)
        return dim_of(0);
    switch (node->primitive) {
    case P_SCALAR: return times(y, dim_of((int64_t)SCALAR_TIME * scalar_ops[node->op].cost));
    case P_REDUCE:
    case P_POOL: return times(node->inputs[0], dim_of(MOVE_TIME));
    case P_RECURRENT: return times(node->inputs[RECURRENT_GATES], from_end(y->shape, 1));
    case P_ATTENTION: return dim_of(0);
    case P_MATMUL:
    case P_CONV: return y->dtype == INGOT_FLOAT ? dim_of(0) : times(y, product_depth(node));
    default: return times(y, dim_of(MOVE_TIME));
    }
}

Dim time_between_layers(const Graph *graph) {
    Dim time = dim_of(0);
    EACH (node, graph->nodes)
        time = dim_add(time, node_time(*node));
    return time;
}
