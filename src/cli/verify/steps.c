/* Compares two treatments of a model step by step. Probing every tensor would undo the fusion and
 * the rewrites that are being judged, so it probes only what ends a step. */
#include "cli/output.h"
#include "cli/verify/verifier.h"
#include "runtime/observe.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* An ONNX node with which a step ends. */
typedef struct {
    const PlanStep *step; /* NULL for any other node */
    int number;           /* as `ingot inspect` counts */
} Ending;

static void note_ending(const Map *by_text, const PlanStep *step, int number) {
    EACH (member, step->members)
        note_ending(by_text, member, number);
    Ending *last = NULL;
    EACH (source, step->sources) {
        Ending *ending = name_get(by_text, *source);
        if (ending && (!last || ending > last))
            last = ending;
    }
    if (last && !step->members.count)
        *last = (Ending){step, number};
}

/* One entry for each node of the graph. */
static const Ending *find_endings(const Verifier *verifier, const Harness *harness) {
    Arena *arena = verifier->call->arena;
    Ending *endings = NEW(arena, Ending, verifier->graph->nodes.count);
    Map by_text = {.arena = arena};
    for (int i = 0; i < verifier->graph->nodes.count; i++)
        *name_slot(&by_text, node_text(arena, &verifier->graph->nodes.items[i])) = &endings[i];
    int number = 0;
    EACH (stage, model_plan(harness->model)->stages)
        EACH (step, stage->steps)
            note_ending(&by_text, step, number++);
    return endings;
}

/* One tensor under two treatments. */
typedef struct {
    int node;
    const char *name;
    const ingot_tensor *got, *wanted;
} Pair;
typedef LIST(Pair) Pairs;

/* The results of nodes [first, end) under a treatment and under the next plainer one. With
 * `endings`, only those of the nodes that end a step. */
static Pairs probe_pairs(const Verifier *verifier, Arena *arena, Treatment treatment,
                         const Ending *endings, int first, int end) {
    Pairs candidates = {0}, pairs = {0};
    Strings names = {0};
    for (int i = first; i < end; i++)
        EACH (name, verifier->graph->nodes.items[i].outputs)
            if ((!endings || endings[i].step) && is_read_from(verifier->graph, *name, 0)) {
                PUSH(arena, candidates, {i, *name});
                PUSH(arena, names, *name);
            }
    Harness judged = run_probed(verifier, arena, treatment, names, NULL);
    Harness plainer = run_probed(verifier, arena, treatment + 1, names, NULL);
    Map got = probed_tensors(&judged), wanted = probed_tensors(&plainer);
    EACH (pair, candidates) {
        pair->got = name_get(&got, pair->name);
        pair->wanted = name_get(&wanted, pair->name);
        if (pair->got && pair->wanted)
            PUSH(arena, pairs, *pair);
    }
    return pairs;
}

/* What is known of where optimising goes wrong: nodes [first, end) hold the place. */
typedef struct {
    int first, end;
    const char *tensor,
        *how; /* the earliest difference seen, which the last of those nodes gives */
} Suspects;

static void narrow_down(const Verifier *verifier, const Ending *endings, Suspects *suspects) {
    Arena *arena = arena_child(verifier->call->arena);
    Pairs pairs = probe_pairs(verifier, arena, EXACT, endings, suspects->first, suspects->end);
    int first = suspects->first;
    EACH (pair, pairs) {
        const char *how =
            find_difference(verifier->call->arena, pair->got, pair->wanted, verifier->tolerance);
        if (how) {
            *suspects = (Suspects){smaller(first, pair->node), pair->node + 1, pair->name, how};
            break;
        }
        first = pair->node + 1;
    }
    arena_release(arena);
}

static _Noreturn void blame_node(const Verifier *verifier, const char *output, const char *how) {
    Arena *arena = verifier->call->arena;
    Suspects suspects = {0, writer_of(verifier, output) + 1, output, how};
    narrow_down(verifier, find_endings(verifier, &verifier->exact), &suspects);
    if (suspects.end - suspects.first > 1)
        narrow_down(verifier, NULL, &suspects);
    const OnnxNode *nodes = verifier->graph->nodes.items;
    const char *place = suspects.end ? node_text(arena, &nodes[suspects.end - 1]) : "no node";
    if (suspects.end - suspects.first > 1)
        place =
            arena_printf(arena, "%s, but only while the nodes from %s on are optimised together",
                         place, node_text(arena, &nodes[suspects.first]));
    arena_fail(arena, INGOT_ERROR_RUN,
               "output '%s' changes when the model is optimised\n"
               "the first difference comes with %s\nin '%s', %s\n"
               "narrow it down with --disable-pass, --no-codegen and --dump-ir",
               output, place, suspects.tensor, suspects.how);
}

void check_optimising(const Verifier *verifier) {
    const Harness *exact = &verifier->exact;
    Arena *arena = arena_child(verifier->call->arena);
    Harness wanted = run_probed(verifier, arena, PLAIN, (Strings){0}, NULL);
    const char *how = NULL;
    size_t checked = 0;
    for (; checked < exact->output_count && !how; checked++)
        how = find_difference(verifier->call->arena, &exact->outputs[checked],
                              &wanted.outputs[checked], verifier->tolerance);
    arena_release(arena);
    if (how)
        blame_node(verifier, ingot_model_output(exact->model, checked - 1)->name, how);
    printf("optimised and unoptimised agree on %zu output%s\n", checked, checked == 1 ? "" : "s");
}

static void report_steps(const Verifier *verifier, Arena *arena) {
    const Ending *endings = find_endings(verifier, &verifier->asked);
    Pairs pairs = probe_pairs(verifier, arena, AS_ASKED, endings, 0, verifier->graph->nodes.count);
    printf("the error that has built up by the end of each step:\n");
    EACH (pair, pairs) {
        const Ending *ending = &endings[pair->node];
        const char *node = node_text(arena, &verifier->graph->nodes.items[pair->node]);
        printf("%6d  %s, to %s\n          %s\n", ending->number, plain(arena, ending->step->label),
               plain(arena, node), describe_error(arena, pair->got, pair->wanted));
    }
}

/* Padded positions are zeros under --skip-padding, wherever an output has them. */
static const char *describe_real_error(Arena *arena, const ingot_tensor *got, ingot_tensor wanted) {
    int64_t zeros = 0, size = dtype_size(got->dtype);
    if (got->bytes != wanted.bytes || got->dtype == INGOT_STRING ||
        dtype_kind(got->dtype) == KIND_COMPLEX)
        return describe_error(arena, got, &wanted);
    uint8_t *data = wanted.data = COPY(arena, uint8_t, wanted.data, wanted.bytes);
    for (int64_t i = 0, count = element_count(got); i < count; i++)
        if (number_at(got, i) == 0) {
            memset(data + i * size, 0, (size_t)size);
            zeros++;
        }
    const char *error = describe_error(arena, got, &wanted);
    return zeros ? arena_printf(arena, "%s, besides %" PRId64 " zeros", error, zeros) : error;
}

void report_losses(const Verifier *verifier) {
    const Harness *asked = &verifier->asked;
    const char *losses = verifier->losses;
    bool skips = verifier->options[AS_ASKED].import.padding_mask;
    if (!losses && !skips)
        return;
    Arena *arena = arena_child(verifier->call->arena);
    printf("with %s%s%s:\n", losses ? plain(arena, losses) : "", losses && skips ? ", and " : "",
           skips ? "the padding skipped" : "");
    for (size_t i = 0; i < asked->output_count; i++) {
        const ingot_tensor *got = &asked->outputs[i], *wanted = &verifier->exact.outputs[i];
        printf("  '%s': %s\n", plain(arena, ingot_model_output(asked->model, i)->name),
               skips ? describe_real_error(arena, got, *wanted)
                     : describe_error(arena, got, wanted));
    }
    if (losses)
        report_steps(verifier, arena);
    arena_release(arena);
}
