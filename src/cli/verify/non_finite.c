/* Finds where an output's NaNs or infinities come from. Many models hold harmless infinities, as
 * masks do, so this follows the ones that an output has back to their source. */
#include "cli/output.h"
#include "cli/verify/verifier.h"

#include <math.h>
#include <stdio.h>

enum {
    MAX_PROBED_CONSTANT = 1 << 16, /* weights would take longer to read than the run does */
    MAX_SOURCES_SHOWN = 3,
};

typedef enum { FINITE, HAS_INFINITY, HAS_NAN } Health;

static const char *const health_words[] = {[HAS_INFINITY] = "an infinity", [HAS_NAN] = "a NaN"};

static Health health_of(double number) {
    return isnan(number) ? HAS_NAN : isinf(number) ? HAS_INFINITY : FINITE;
}

static Health tensor_health(const ingot_tensor *tensor) {
    Health worst = FINITE;
    int64_t count = dtype_kind(tensor->dtype) == KIND_FLOAT ? element_count(tensor) : 0;
    for (int64_t i = 0; i < count && worst != HAS_NAN; i++)
        worst = (Health)larger(worst, health_of(number_at(tensor, i)));
    return worst;
}

typedef struct {
    Arena *arena;
    const OnnxGraph *graph;
    Map peaks; /* by name: a tensor's largest absolute value, as a float64 scalar */
} Survey;

static Value *peak_unless_weights(Builder *b, Value *x) {
    bool is_weights = x->constant && shape_elements(x->shape).constant > MAX_PROBED_CONSTANT;
    return is_weights ? ir_number(b, INGOT_DOUBLE, 0) : summarise_peak(b, x);
}

static double peak_of(const Survey *survey, const char *name) {
    const ingot_tensor *peak = name_get(&survey->peaks, name);
    return peak ? number_at(peak, 0) : 0;
}

static Health health_at(const Survey *survey, const char *name) {
    return health_of(peak_of(survey, name));
}

/* A sequence cannot be probed, so it is taken to be as bad as the worst of what it is made from. */
static void fill_in_sequences(Survey *survey, const OnnxNode *node) {
    const char *worst = "";
    EACH (name, node->reads)
        if (health_at(survey, *name) > health_at(survey, worst))
            worst = *name;
    void *peak = name_get(&survey->peaks, worst);
    EACH (name, node->outputs)
        if (**name && !name_get(&survey->peaks, *name))
            *name_slot(&survey->peaks, *name) = peak;
}

static Survey survey_model(const Verifier *verifier, Arena *arena) {
    const OnnxGraph *graph = verifier->graph;
    Strings names = {0};
    EACH (input, graph->inputs)
        PUSH(arena, names, input->name);
    EACH (tensor, graph->initializers)
        PUSH(arena, names, (*tensor)->name);
    EACH (node, graph->nodes)
        EACH (name, node->outputs)
            PUSH(arena, names, *name);
    Harness harness = run_probed(verifier, arena, PLAIN, names, peak_unless_weights);
    Survey survey = {arena, graph, probed_tensors(&harness)};
    EACH (node, graph->nodes)
        fill_in_sequences(&survey, node);
    return survey;
}

/* Where a NaN or an infinity enters: at a node, or else with an input or initializer. */
typedef struct {
    const OnnxNode *node;
    const char *tensor;
} Entry;
typedef LIST(Entry) Entries;

/* Follows tensors of this health back from those named. The earliest entry comes last. */
static Entries trace_back(const Survey *survey, Strings from, Health health) {
    Arena *arena = survey->arena;
    Map followed = {.arena = arena};
    Strings met = {0};
    EACH (name, from) {
        PUSH(arena, met, *name);
        *name_slot(&followed, *name) = name;
    }
    Entries entries = {0};
    for (int i = survey->graph->nodes.count - 1; i >= 0; i--) {
        const OnnxNode *node = &survey->graph->nodes.items[i];
        bool on_trail = false, inherits = false;
        EACH (name, node->outputs) {
            on_trail |= name_get(&followed, *name) != NULL;
            *name_slot(&followed, *name) = NULL;
        }
        EACH (name, node->reads) {
            if (!on_trail || health_at(survey, *name) != health)
                continue;
            inherits = true;
            if (!name_get(&followed, *name))
                PUSH(arena, met, *name);
            *name_slot(&followed, *name) = name;
        }
        if (on_trail && !inherits)
            PUSH(arena, entries, {node});
    }
    EACH (name, met) /* no node has claimed these */
        if (name_get(&followed, *name))
            PUSH(arena, entries, {NULL, *name});
    return entries;
}

static void print_entry(const Survey *survey, Entry entry, Health health) {
    Arena *arena = survey->arena;
    if (!entry.node) {
        printf("  %s is given to the model, or stored in it, in '%s'\n", health_words[health],
               plain(arena, entry.tensor));
        return;
    }
    printf("  %s comes from %s\n", health_words[health],
           plain(arena, node_text(arena, entry.node)));
    EACH (name, entry.node->reads)
        if (peak_of(survey, *name) > 0)
            printf("    which reads '%s', with magnitudes up to %g\n", plain(arena, *name),
                   peak_of(survey, *name));
}

static void explain(const Survey *survey, const char *output, Health health) {
    Entries entries = trace_back(survey, (Strings){&output, 1, 1}, health);
    Entry first = entries.items[entries.count - 1];
    print_entry(survey, first, health);
    if (health != HAS_NAN || !first.node)
        return;
    Strings infinite = {0};
    EACH (name, first.node->reads)
        if (health_at(survey, *name) == HAS_INFINITY)
            PUSH(survey->arena, infinite, *name);
    /* An overflow that meets a mask has two sources, and the later is the one that matters. */
    entries = trace_back(survey, infinite, HAS_INFINITY);
    for (int i = 0; i < smaller(entries.count, MAX_SOURCES_SHOWN); i++)
        print_entry(survey, entries.items[i], HAS_INFINITY);
}

void report_non_finite(const Verifier *verifier) {
    const Harness *exact = &verifier->exact;
    Survey survey = {arena_child(verifier->call->arena)};
    for (size_t i = 0; i < exact->output_count; i++) {
        Health health = tensor_health(&exact->outputs[i]);
        if (health == FINITE)
            continue;
        if (!survey.graph)
            survey = survey_model(verifier, survey.arena);
        const char *output = ingot_model_output(exact->model, i)->name;
        printf("output '%s' holds %s:\n", plain(survey.arena, output), health_words[health]);
        explain(&survey, output, health);
    }
    arena_release(survey.arena);
}
