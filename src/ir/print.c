/* The IR as text, one node a line. */
#include "ir/graph.h"

#include "ir/custom.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_PRINTED_ELEMENTS = 8 };

typedef struct {
    Text *out;
    Arena *arena;
    int *numbers; /* by value id: counted in the order of printing, so that dumps can be compared */
    int next_number;
} Printer;

static void print_dims(Printer *p, const char *label, const Dim *dims, int count) {
    text_printf(p->out, "%s", label);
    text_append_escaped(p->out, shape_text(p->arena, (Shape){count, dims}));
}

static void print_numbers(Printer *p, const char *label, const int64_t *numbers, int count) {
    Dim dims[MAX_RANK];
    for (int i = 0; i < count; i++)
        dims[i] = dim_of(numbers[i]);
    print_dims(p, label, dims, count);
}

static void print_values(Printer *p, Value *const *values, int count) {
    for (int i = 0; i < count; i++) {
        text_printf(p->out, "%s", i ? ", " : " ");
        if (values[i])
            text_printf(p->out, "%%%d", p->numbers[values[i]->id]);
        else
            text_printf(p->out, "_");
    }
}

static void print_constant(Printer *p, const Value *value) {
    int64_t count = shape_elements(value->shape).constant;
    size_t width = (size_t)dtype_size(value->dtype);
    DTypeKind kind = dtype_kind(value->dtype);
    if (count > MAX_PRINTED_ELEMENTS || kind == KIND_COMPLEX || kind == KIND_OTHER)
        return;
    text_printf(p->out, " [");
    for (int64_t i = 0; i < count; i++) {
        int64_t element = 0;
        memcpy(&element, (const char *)value->node->data + (size_t)i * width, width);
        text_printf(p->out, "%s", i ? ", " : "");
        if (kind == KIND_FLOAT)
            text_printf(p->out, "%.9g", dtype_read_double(value->dtype, &element));
        else
            text_printf(p->out, "%" PRId64,
                        kind == KIND_STRING ? element : dtype_read_int(value->dtype, &element));
    }
    text_printf(p->out, "]");
}

static void print_window(Printer *p, const Window *window) {
    print_dims(p, " taps=", window->taps, window->rank);
    print_numbers(p, " strides=", window->strides, window->rank);
    print_numbers(p, " dilations=", window->dilations, window->rank);
    print_dims(p, " before=", window->pads_before, window->rank);
    print_dims(p, " after=", window->pads_after, window->rank);
}

static void print_shortcuts(Printer *p, const char *name, unsigned shortcuts) {
    static const char *const names[] = {"a_in_bytes", "16_bits", "winograd", "fip"};
    for (size_t i = 0; i < COUNT(names); i++)
        if (shortcuts >> i & 1)
            text_printf(p->out, " %s=%s", name, names[i]);
}

static void print_product(Printer *p, const Product *product) {
    static const char *const kernels[] = {[KERNEL_GEMM] = "gemm",
                                          [KERNEL_DEPTHWISE] = "depthwise",
                                          [KERNEL_WINOGRAD] = "winograd",
                                          "fip"};
    if (product->window) {
        print_window(p, product->window);
        text_printf(p->out, " groups=%" PRId64, product->groups);
    }
    if (product->block)
        text_printf(p->out, " block=%" PRId64, product->block);
    print_shortcuts(p, "allowed", product->allowed);
    print_shortcuts(p, "taken", product->taken);
    if (product->kernel)
        text_printf(p->out, " kernel=%s", kernels[product->kernel]);
    if (product->kernel == KERNEL_WINOGRAD)
        text_printf(p->out, " form=%d", product->form);
}

static void print_attributes(Printer *p, const Node *node) {
    static const char *const pools[] = {"max", "sum", "mean", "mean_padded"};
    static const char *const cells[] = {"rnn", "gru", "lstm"};
    Shape shape = node->output_count ? node->outputs->shape : SCALAR_SHAPE;
    int64_t axes[MAX_RANK];
    int count = 0;
    switch (node->primitive) {
    case P_CONSTANT: print_constant(p, node->outputs); break;
    case P_SIZES: print_dims(p, " ", node->sizes, (int)shape_elements(shape).constant); break;
    case P_WRAP_INDEX: print_dims(p, " limit=", &node->limit, 1); break;
    case P_TRANSPOSE:
        for (; count < shape.rank; count++)
            axes[count] = node->order[count];
        print_numbers(p, " order=", axes, count);
        break;
    case P_SLICE:
        print_dims(p, " starts=", node->slice.starts, shape.rank);
        print_dims(p, " steps=", node->slice.steps, shape.rank);
        break;
    case P_CONCAT:
    case P_GATHER: text_printf(p->out, " axis=%d", node->axis); break;
    case P_REDUCE:
        for (int axis = 0; axis < shape.rank; axis++)
            if (node->reduce.axes >> axis & 1)
                axes[count++] = axis;
        text_printf(p->out, " %s", scalar_ops[node->reduce.op].name);
        print_numbers(p, " axes=", axes, count);
        break;
    case P_MATMUL:
    case P_CONV: print_product(p, &node->product); break;
    case P_POOL:
        text_printf(p->out, " %s", pools[node->pool.kind]);
        print_window(p, node->pool.window);
        break;
    case P_ATTENTION:
        text_printf(p->out, " scale=%.9g fill=%.9g%s", node->attention.scale, node->attention.fill,
                    node->attention.zero_nan_rows ? " zero_nan_rows" : "");
        if (node->attention.bias_on_fill)
            text_printf(p->out, " bias_on_fill");
        if (node->attention.cap > 0)
            text_printf(p->out, " cap=%.9g", node->attention.cap);
        if (node->attention.zero_hidden_rows)
            text_printf(p->out, " zero_hidden_rows");
        if (node->attention.allows_int16)
            text_printf(p->out, " allows_int16");
        break;
    case P_RECURRENT:
        text_printf(p->out, " %s%s", cells[node->recurrent->cell],
                    node->recurrent->reverse ? " reverse" : "");
        break;
    case P_EXPRESSION:
    case P_CALL:
        text_printf(p->out, " %s",
                    node->call.custom ? node->call.custom->plan.type
                                      : builtin_find(node->call.kernel)->name);
        print_dims(p, " params=", node->call.params.items,
                   (int)smaller(node->call.params.count, 4 * MAX_PRINTED_ELEMENTS));
        break;
    case P_CHECK:
        print_dims(p, " ", &node->check.condition, 1);
        text_printf(p->out, " \"");
        text_append_escaped(p->out, node->check.message);
        text_printf(p->out, "\"");
        break;
    default: break;
    }
    if (node->defines.count)
        print_dims(p, " defines=", node->defines.items, node->defines.count);
}

static void print_graph(Printer *p, const char *label, const Graph *graph, int indent);

static void print_node(Printer *p, const Node *node, int indent) {
    text_printf(p->out, "%*s", indent, "");
    for (int i = 0; i < node->output_count; i++) {
        const Value *value = &node->outputs[i];
        p->numbers[value->id] = p->next_number++;
        text_printf(p->out, "%%%d: %s%s", p->numbers[value->id], value->constant ? "const " : "",
                    dtype_name(value->dtype));
        print_dims(p, "", value->shape.dims, value->shape.rank);
        text_printf(p->out, "%s", i + 1 < node->output_count ? ", " : " = ");
    }
    text_printf(p->out, "%s",
                node->primitive == P_SCALAR ? scalar_ops[node->op].name
                                            : primitive_name(node->primitive));
    print_values(p, node->inputs, node->input_count);
    print_attributes(p, node);
    if (is_computed(node->primitive)) {
        text_printf(p->out, "  # ");
        text_append_escaped(p->out, node->origin->text);
    }
    text_printf(p->out, "\n");
    if (node->primitive == P_IF) {
        print_graph(p, "then", node->branches.then_body, indent + 2);
        print_graph(p, "else", node->branches.else_body, indent + 2);
    } else if (node->primitive == P_LOOP) {
        print_graph(p, "body", node->loop.body, indent + 2);
    }
}

static void print_graph(Printer *p, const char *label, const Graph *graph, int indent) {
    text_printf(p->out, "%*s%s {\n", indent, "", label);
    EACH (node, graph->nodes)
        print_node(p, *node, indent + 2);
    text_printf(p->out, "%*sreturn", indent + 2, "");
    print_values(p, graph->outputs.items, graph->outputs.count);
    text_printf(p->out, "\n%*s}\n", indent, "");
}

static void print_ports(Printer *p, const char *label, const Port *ports, int count) {
    text_printf(p->out, "%s:", label);
    for (int i = 0; i < count; i++) {
        text_printf(p->out, " \"");
        text_append_escaped(p->out, ports[i].name);
        text_printf(p->out, "\"");
    }
    text_printf(p->out, "\n");
}

void ir_print(const Module *module, Text *out) {
    Arena *arena = arena_child(out->arena);
    Printer p = {out, arena, NEW(arena, int, module->value_count)};
    print_ports(&p, "inputs", module->inputs.items, module->inputs.count);
    print_ports(&p, "outputs", module->outputs.items, module->outputs.count);
    print_graph(&p, "graph", module->graph, 0);
    arena_release(arena);
}
