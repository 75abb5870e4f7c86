/* Double(x) = 2 x, by a launch whose argument block the operator fills in itself. */
#include <ingot/plugin.h>

typedef struct {
    const float *x;
    float *y;
    size_t count;
} Args;

static int32_t annotate(ingot_node *node) {
    node->add_launch(node, 0, "{}{}{}");
    return INGOT_KERNEL_OK;
}

static int32_t update(ingot_node *node) {
    *(Args *)node->args =
        (Args){node->inputs->data, node->outputs->data, node->inputs->bytes / sizeof(float)};
    return INGOT_KERNEL_OK;
}

static int32_t twice(const void *block, ingot_work *work) {
    (void)work;
    const Args *args = block;
    for (size_t i = 0; i < args->count; i++)
        args->y[i] = 2 * args->x[i];
    return INGOT_KERNEL_OK;
}

static const ingot_operator double_op = {sizeof double_op,
                                         "Double",
                                         INGOT_PORTS({"x"}),
                                         INGOT_PORTS({"y"}),
                                         .annotate = annotate,
                                         .update_args = update,
                                         .kernels = (ingot_kernel *const[]){twice, NULL}};
INGOT_PLUGIN(&double_op);
