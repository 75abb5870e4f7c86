/* A stateful operator. Lookup(codes) maps each byte through the curve in its attribute `knots`.
 * The tables are built while compiling, and travel inside the model file.
 *     cc -O2 -shared -fPIC lookup.c -o lookup.so
 *     ingot compile model.onnx --ops lookup.so -o model.ingot
 */
#include <ingot/plugin.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    int64_t count;
    float tables[64][256];
} Tables;

static void *create(void) {
    return calloc(1, sizeof(Tables));
}

static int32_t infer_types(ingot_node *node) {
    node->outputs[0].dtype = INGOT_FLOAT;
    return node->inputs[0].dtype == INGOT_UINT8 ? 0 : node->refuse(node, "'codes' must be uint8");
}

static int32_t compile(void *instance, ingot_node *node) {
    Tables *all = instance;
    const ingot_attribute *knots = ingot_find_attribute(node, "knots");
    if (!knots || knots->dtype != INGOT_FLOAT || knots->count < 2)
        return node->refuse(node, "'knots' must hold at least two floats");
    if (all->count == 64)
        return node->refuse(node, "a model can have 64 tables at most");
    const float *y = knots->values;
    for (int64_t code = 0; code < 256; code++) {
        int64_t scaled = code * (knots->count - 1), i = scaled / 255, rest = scaled % 255;
        all->tables[all->count][code] = rest ? y[i] + (y[i + 1] - y[i]) * rest / 255 : y[i];
    }
    node->handle = all->count++;
    return INGOT_KERNEL_OK;
}

static int32_t save(void *instance, ingot_string *out) {
    const Tables *all = instance;
    *out = (ingot_string){(const char *)all->tables, all->count * sizeof all->tables[0]};
    return INGOT_KERNEL_OK;
}

static int32_t load(void *instance, ingot_string saved) {
    Tables *all = instance;
    if ((size_t)saved.length > sizeof all->tables)
        return INGOT_KERNEL_INVALID;
    memcpy(all->tables, saved.text, saved.length);
    return INGOT_KERNEL_OK;
}

/* The ports are cut, so this runs on all threads, a slice at a time. */
static int32_t execute(ingot_node *node) {
    const float *table = ((const Tables *)node->instance)->tables[node->handle];
    const uint8_t *codes = node->inputs[0].data;
    for (size_t i = 0; i < node->inputs[0].bytes; i++)
        ((float *)node->outputs[0].data)[i] = table[codes[i]];
    return INGOT_KERNEL_OK;
}

static const ingot_operator lookup = {
    .size = sizeof lookup,
    .type = "example::Lookup",
    .inputs = INGOT_PORTS({"codes", .cut = 1}),
    .outputs = INGOT_PORTS({"values", .cut = 1}),
    .pure = 1,
    .cut_axis = -1,
    .create = create,
    .destroy = free,
    .infer_types = infer_types,
    .compile = compile,
    .save = save,
    .load = load,
    .execute = execute,
};

INGOT_PLUGIN(&lookup);
