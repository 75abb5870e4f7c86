#include "onnx/operators.h"

#include "onnx/custom.h"

#include <string.h>

const OpDef *const operator_families[] = {
    arithmetic_ops,
    activation_ops,
    cast_ops,
    reduction_ops,
    shape_ops,
    slicing_ops,
    indexing_ops,
    generator_ops,
    packing_ops,
    control_ops,
    container_ops,
    convolution_ops,
    pooling_ops,
    normalization_ops,
    matrix_ops,
    expert_ops,
    einsum_ops,
    recurrent_ops,
    attention_ops,
    loss_ops,
    random_ops,
    quantization_ops,
    block_format_ops,
    selection_ops,
    scatter_ops,
    resize_ops,
    sampling_ops,
    signal_ops,
    text_ops,
    ml_feature_ops,
    ml_linear_ops,
    ml_tree_ops,
    withdrawn_ops,
    microsoft_fused_ops,
    microsoft_quantized_ops,
    microsoft_attention_ops,
    microsoft_gated_ops,
    microsoft_converted_ops,
    NULL,
};

typedef struct Version {
    const OpDef *def;
    const struct Version *next;
} Version;

static const char *key_of(Arena *arena, const char *domain, const char *name,
                          const char *overload) {
    return arena_printf(arena, "%zu %zu %s%s%s", strlen(domain), strlen(name), domain, name,
                        overload);
}

void index_operators(Importer *im) {
    im->operators = im->functions = (Map){.arena = im->arena};
    for (const OpDef *const *family = operator_families; *family; family++) {
        for (const OpDef *def = *family; def->name; def++) {
            void **versions = name_slot(&im->operators, def->name);
            *versions = COPY(im->arena, Version, (&(Version){def, *versions}), 1);
        }
    }
    EACH (f, im->model->functions)
        *name_slot(&im->functions, key_of(im->arena, f->domain, f->name, f->overload)) = f;
}

int opset_version(const OnnxOpsets *opsets, const char *domain) {
    int64_t version = 0;
    EACH (opset, *opsets)
        if (strcmp(opset->domain, domain) == 0)
            version = larger(version, opset->version);
    /* Tools add nodes of these domains without importing them, since ONNX Runtime does not mind. */
    if (version == 0 && strcmp(domain, MICROSOFT_DOMAIN) == 0)
        return 1;
    if (version == 0 && strcmp(domain, ML_DOMAIN) == 0)
        return NEWEST_ML_OPSET;
    return (int)smaller(version, INT32_MAX);
}

const OpDef *find_operator(const Importer *im, const OnnxNode *node, int opset) {
    const OpDef *best = find_custom_operator(im, node);
    if (best)
        return best;
    for (const Version *v = name_get(&im->operators, node->op_type); v; v = v->next)
        if (strcmp(v->def->domain ? v->def->domain : "", node->domain) == 0 &&
            v->def->since <= opset && (!best || v->def->since > best->since))
            best = v->def;
    return best;
}

const OnnxFunction *find_function(const Importer *im, const OnnxNode *node) {
    if (im->functions.count == 0)
        return NULL;
    return name_get(&im->functions, key_of(im->arena, node->domain, node->op_type, node->overload));
}

typedef struct {
    const OnnxNode *first;
    int opset, count;
} Unknown;

typedef struct {
    const Importer *im;
    LIST(const OnnxFunction *) functions; /* those that are called */
    Map seen_functions, seen_operators;
    LIST(Unknown *) unknown;
} Survey;

static void note_unknown(Survey *s, const OnnxNode *node, int opset) {
    Arena *arena = s->im->arena;
    Unknown **entry =
        (Unknown **)name_slot(&s->seen_operators, key_of(arena, node->domain, node->op_type, ""));
    if (!*entry) {
        *entry = COPY(arena, Unknown, (&(Unknown){node, opset}), 1);
        PUSH(arena, s->unknown, *entry);
    }
    (*entry)->count++;
}

static void survey(Survey *s, const OnnxGraph *graph, const OnnxOpsets *opsets) {
    EACH (node, graph->nodes) {
        EACH (attr, node->attrs)
            if (attr->graph)
                survey(s, attr->graph, opsets);
        int opset = opset_version(opsets, node->domain);
        if (find_operator(s->im, node, opset))
            continue;
        const OnnxFunction *function = find_function(s->im, node);
        if (!function) {
            note_unknown(s, node, opset);
        } else if (!map_get(&s->seen_functions, &function, sizeof function)) {
            *map_slot(&s->seen_functions, &function, sizeof function) = s;
            PUSH(s->im->arena, s->functions, function);
        }
    }
}

/* How to come by a model without an operator that Ingot lacks. */
static const char *remedy_for(const OnnxNode *node) {
    static const char search[] =
        "it is ONNX Runtime's loop of generation. Export the model without it, as `optimum-cli "
        "export onnx --model MODEL FOLDER` does, and call its decoder once for each token";
    static const char layout[] =
        "ONNX Runtime writes it for one kind of CPU when it saves a model at ORT_ENABLE_ALL. Use "
        "the original model, or save it with graph_optimization_level at ORT_ENABLE_EXTENDED";
    static const struct {
        const char *domain, *op, *remedy; /* no `op` stands for all */
    } remedies[] = {
        {MICROSOFT_DOMAIN, "BeamSearch", search},
        {MICROSOFT_DOMAIN, "WhisperBeamSearch", search},
        {MICROSOFT_DOMAIN, "GreedySearch", search},
        {MICROSOFT_DOMAIN, "Sampling", search},
        {MICROSOFT_DOMAIN, "EPContext",
         "it holds code that was compiled for an accelerator. Use the model that it came from"},
        {MICROSOFT_DOMAIN, NULL,
         "use the model as it was before ONNX Runtime's optimiser, export it with standard ONNX "
         "operators, or supply this one with --ops"},
        {MICROSOFT_DOMAIN ".nchwc", NULL, layout},
        {"com.ms.internal.nhwc", NULL, layout},
    };
    for (size_t i = 0; i < COUNT(remedies); i++)
        if (strcmp(node->domain, remedies[i].domain) == 0 &&
            (!remedies[i].op || strcmp(node->op_type, remedies[i].op) == 0))
            return remedies[i].remedy;
    return "export the model with standard ONNX operators in its place, or supply it with --ops";
}

static const char *describe(const Importer *im, const Unknown *u) {
    const OnnxNode *node = u->first;
    Text text = {.arena = im->arena};
    text_printf(&text, "operator %s%s%s (node '%s'", node->domain, *node->domain ? "." : "",
                node->op_type, node_label(node));
    if (u->count > 1)
        text_printf(&text, " and %d more", u->count - 1);
    if (!find_operator(im, node, INT32_MAX))
        text_printf(&text, ") is not supported; %s", remedy_for(node));
    else if (u->opset == 0)
        text_printf(&text, ") is of a domain that the model does not import; add its opset");
    else
        text_printf(&text, ") is not supported in opset %d; convert the model to a later opset",
                    u->opset);
    return text_string(&text);
}

Strings list_unknown_operators(const Importer *im) {
    Survey s = {im, .seen_functions = {.arena = im->arena}, .seen_operators = {.arena = im->arena}};
    survey(&s, im->model->graph, &im->model->opsets);
    for (int i = 0; i < s.functions.count; i++)
        survey(&s, &s.functions.items[i]->body, &s.functions.items[i]->opsets);
    Strings lines = {0};
    EACH (unknown, s.unknown)
        PUSH(im->arena, lines, describe(im, *unknown));
    return lines;
}
