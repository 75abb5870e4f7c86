/* Compares the model's outputs, and any of its inner tensors, with those that another engine gave.
 */
#include "cli/output.h"
#include "cli/verify/verifier.h"
#include "compiler/typed.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    Feed *saved;
    const ingot_tensor *got;
    int node; /* that writes it, or -1 */
} Comparison;

static int by_node(const void *a, const void *b) {
    const Comparison *x = a, *y = b;
    return x->node != y->node ? x->node - y->node : (x->saved > y->saved) - (x->saved < y->saved);
}

/* Maps names to the outputs, and gives the next of those to each saved tensor that has no name. */
static Map name_outputs(const Harness *harness, Feeds expected) {
    Arena *arena = harness->arena;
    Map outputs = {.arena = arena};
    Feed *unnamed = expected.items, *end = expected.items + expected.count;
    for (size_t i = 0; i < harness->output_count; i++) {
        const char *name = feed_name(arena, ingot_model_output(harness->model, i));
        *name_slot(&outputs, name) = &harness->outputs[i];
        while (unnamed < end && unnamed->name)
            unnamed++;
        if (unnamed < end && !find_feed(expected, name))
            unnamed->name = name;
    }
    EACH (saved, expected)
        if (!saved->name)
            arena_fail(arena, INGOT_ERROR_INPUT, "the model has no output left for '%s'",
                       saved->path);
    return outputs;
}

static _Noreturn void refuse_name(const Verifier *verifier, const Feed *saved) {
    Arena *arena = verifier->call->arena;
    Strings known = {0};
    EACH (node, verifier->graph->nodes)
        EACH (name, node->outputs)
            PUSH(arena, known, *name);
    arena_fail(arena, INGOT_ERROR_INPUT, "the model computes no tensor '%s' to compare with '%s'%s",
               saved->name, saved->path, suggest(arena, saved->name, known));
}

/* Inner tensors come from the plain model, which has them all. */
static Comparison *match_up(const Verifier *verifier, Feeds expected) {
    Arena *arena = verifier->call->arena;
    Map outputs = name_outputs(&verifier->exact, expected), inner = {.arena = arena};
    Strings names = {0};
    EACH (saved, expected)
        if (!name_get(&outputs, saved->name))
            PUSH(arena, names, saved->name);
    if (names.count) {
        Harness probed = run_probed(verifier, arena, PLAIN, names, NULL);
        inner = probed_tensors(&probed);
    }
    Comparison *comparisons = NEW(arena, Comparison, expected.count);
    EACH (saved, expected) {
        const ingot_tensor *got = name_get(&outputs, saved->name);
        if (!got && !(got = name_get(&inner, saved->name)))
            refuse_name(verifier, saved);
        if (is_raw_form(saved->tensor.dtype, got->dtype))
            saved->tensor.dtype = got->dtype;
        comparisons[saved - expected.items] =
            (Comparison){saved, got, writer_of(verifier, saved->name)};
    }
    qsort(comparisons, (size_t)expected.count, sizeof *comparisons, by_node);
    return comparisons;
}

void check_expected(const Verifier *verifier, Feeds expected) {
    Arena *arena = verifier->call->arena;
    if (!expected.count)
        return;
    const Comparison *comparisons = match_up(verifier, expected);
    const char *fault = NULL;
    printf("against the saved tensors:\n");
    for (const Comparison *c = comparisons; c < comparisons + expected.count; c++) {
        const char *how = find_difference(arena, c->got, &c->saved->tensor, verifier->tolerance);
        printf("  '%s' %s: %s\n", plain(arena, c->saved->name), how ? "differs" : "agrees",
               describe_error(arena, c->got, &c->saved->tensor));
        if (!how || fault)
            continue;
        fault = arena_printf(
            arena, "the first tensor that differs from the saved one is '%s', from %s\n%s",
            c->saved->name,
            c->node < 0 ? "no node" : node_text(arena, &verifier->graph->nodes.items[c->node]),
            how);
    }
    if (fault)
        arena_fail(arena, INGOT_ERROR_RUN, "%s\nto find an earlier one, save more inner tensors",
                   fault);
}
