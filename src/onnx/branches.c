/* Conditions that are known only while running.
 *
 * The IR's If needs results of one rank. Where the sides disagree, the nodes that follow are taken
 * into both sides, one after another, until everything that is still needed does agree. A
 * result that cannot wait for that, such as an output, becomes a tensor of open rank. */
#include "base/hash.h"
#include "onnx/importer.h"

#include <string.h>

/* Up to this many following nodes are tried one at a time. After that, each try doubles their
 * number. */
enum { SINGLE_STEPS = 32 };
/* Each node that forks within the sides of another doubles the code, so past this many none waits.
 */
enum { MAX_NESTED_FORKS = 3 };

bool fork_is_decided(const Scope *s, Fork fork, bool *out_holds) {
    const Dim *known = ir_known_elements(s->b, fork.condition);
    if (fork.condition->constant) {
        *out_holds = *(const uint8_t *)ir_evaluate(s->b->module, fork.condition, s->b->arena);
        return true;
    }
    if (known && dim_is_static(*known)) {
        *out_holds = known->constant != 0;
        return true;
    }
    for (const Assumption *a = s->assumptions; a; a = a->previous) {
        if (a->fork.site == fork.site || a->fork.condition == fork.condition) {
            *out_holds = a->holds;
            return true;
        }
    }
    return false;
}

bool decide(const Lowering *l, Dim condition, uint64_t question) {
    Fork fork = {ir_sizes(l->b, INGOT_BOOL, SCALAR_SHAPE, &condition),
                 hash_bytes(&question, sizeof question, site_of(l)), l->b->origin, true};
    bool holds;
    if (!fork_is_decided(l->scope, fork, &holds)) {
        l->scope->im->fork = fork;
        abandon_unless_lowered(l->scope->im, FORKED);
    }
    return holds;
}

bool decide_size(const Lowering *l, Dim size, int lowest, uint64_t choices, uint64_t question,
                 int64_t *out_value) {
    for (; choices; choices &= choices - 1) {
        int64_t value = lowest + __builtin_ctzll(choices);
        if (decide(l, dim_equal(size, dim_of(value)), hash_bytes(&value, sizeof value, question))) {
            *out_value = value;
            return true;
        }
    }
    return false;
}

static void assume(Scope *s, Fork fork, bool holds) {
    s->assumptions = COPY(s->b->arena, Assumption, (&(Assumption){fork, holds, s->assumptions}), 1);
}

typedef struct {
    Builder *b;
    Outcome outcome;
    Items results;
    const char *why_invalid; /* if it failed only because the model is wrong there */
} Side;

static Side lower_side(Scope *s, const TwoWays *ways, bool holds) {
    Importer *im = s->im;
    int first = im->problems.count;
    Side side = {builder_nested(s->b)};
    side.b->origin = ways->fork.origin;
    Scope *within = scope_within(s, side.b);
    assume(within, ways->fork, holds);
    side.outcome = ways->lower(within, holds, ways->state, &side.results);
    for (int i = first; i < im->problems.count; i++) {
        const Problem *problem = &im->problems.items[i];
        bool past_a_limit = problem->kind == INGOT_ERROR_UNSUPPORTED && problem->message;
        if (problem->kind != INGOT_ERROR_INVALID_MODEL && !(past_a_limit && ways->fork.guessed))
            return side;
    }
    if (im->problems.count > first)
        side.why_invalid = im->problems.items[first].message;
    return side;
}

static void require_side(Scope *s, Fork fork, bool holds, const char *why_not_the_other) {
    Builder *b = s->b;
    char *message =
        fork.guessed
            ? arena_printf(b->arena, "these inputs give it a rank or axis that fails: %s",
                           why_not_the_other)
            : arena_printf(b->arena, "these inputs take its %s branch, which is invalid: %s",
                           holds ? "else" : "then", why_not_the_other);
    for (char *braces = message; (braces = strstr(braces, "{}"));)
        memcpy(braces, "()", 2);
    const Origin *previous = b->origin;
    b->origin = fork.origin;
    Dim taken = *ir_elements(b, ir_cast(b, fork.condition, INGOT_INT64));
    ir_require(b, holds ? taken : dim_equal(taken, dim_of(0)), message, SCALAR_SHAPE);
    b->origin = previous;
    assume(s, fork, holds);
}

/* Whether a result is a list of sizes or axes, which a merge would leave unknown. */
static bool is_structural(const Side *side, int result) {
    const Item *item = side->results.items[result];
    return item->kind == ITEM_TENSOR && ir_known_elements(side->b, item->tensor);
}

static bool is_shared(const Side sides[2], int result) {
    const Item *x = sides[0].results.items[result], *y = sides[1].results.items[result];
    return x == y || (x->kind == ITEM_TENSOR && y->kind == ITEM_TENSOR && x->tensor == y->tensor &&
                      x->half == y->half);
}

static bool has_open_rank(Form form) {
    return form.ranks && !form.sequence;
}

static bool join_forms(const Side sides[2], Dim mark, const TwoWays *ways, Form *forms) {
    Builder *b = sides[0].b;
    for (int i = 0; i < sides[0].results.count; i++) {
        if (is_shared(sides, i))
            continue;
        bool may_open = ways->may_open && ways->may_open[i];
        if (ways->can_wait && is_structural(&sides[0], i) && is_structural(&sides[1], i))
            return false;
        Form other = form_of(b, sides[1].results.items[i]);
        forms[i] = form_of(b, sides[0].results.items[i]);
        may_open |= has_open_rank(forms[i]) || has_open_rank(other);
        if (!form_join(b->arena, &forms[i], other) || (has_open_rank(forms[i]) && !may_open))
            return false;
        forms[i] = form_outside(b->arena, forms[i], mark);
    }
    return true;
}

static Items merge(Scope *s, Fork fork, const Side sides[2], const Form *forms) {
    Graph *bodies[2];
    int count = sides[0].results.count;
    for (int k = 0; k < 2; k++) {
        Values parts = {0};
        for (int i = 0; i < count; i++)
            if (!is_shared(sides, i))
                append_parts(sides[k].b, sides[k].results.items[i], forms[i], &parts);
        bodies[k] = builder_finish(sides[k].b, parts.items, parts.count);
    }
    const Origin *previous = s->b->origin;
    s->b->origin = fork.origin;
    Value *const *parts = ir_if(s->b, fork.condition, bodies[true], bodies[false]).items;
    s->b->origin = previous;
    Items results = {0};
    for (int i = 0; i < count; i++)
        PUSH(s->b->arena, results,
             is_shared(sides, i) ? sides[0].results.items[i]
                                 : item_from_parts(s->b->arena, forms[i], &parts));
    return results;
}

Outcome lower_both_ways(Scope *s, const TwoWays *ways, Items *out_results) {
    Importer *im = s->im;
    int problems = im->problems.count;
    Dim mark = dim_symbol(im->module->dims, "mark", 0, 1);
    Side sides[2];
    sides[true] = lower_side(s, ways, true);
    sides[false] = lower_side(s, ways, false);
    *out_results = (Items){0};

    if (sides[true].outcome == FAILED || sides[false].outcome == FAILED) {
        bool holds = sides[false].outcome == FAILED;
        if (sides[holds].outcome == FAILED || !sides[!holds].why_invalid)
            return FAILED;
        im->problems.count = problems;
        require_side(s, ways->fork, holds, sides[!holds].why_invalid);
        return LOWERED;
    }
    Form *forms = NEW(im->arena, Form, sides[0].results.count);
    if (sides[true].outcome == FORKED || sides[false].outcome == FORKED ||
        !join_forms(sides, mark, ways, forms)) {
        im->fork = ways->fork;
        return FORKED;
    }
    *out_results = merge(s, ways->fork, sides, forms);
    return LOWERED;
}

/* Nodes [from, to), lowered both ways. */
typedef struct Span {
    Scope *scope;
    TwoWays ways;
    int from, to;
    int nesting; /* how many other nodes' forks it lies within */
    /* Shared with the spans round and within it, which are lowered again as those grow: for a fork
     * under given assumptions, the length that has not been enough. */
    Map *lengths;
    Strings live; /* their outputs that are read afterwards */
    Items results;
} Span;

static Outcome lower_span_side(Scope *side, bool holds, void *state, Items *out_results) {
    (void)holds;
    const Span *span = state;
    side->span = span;
    Outcome outcome = lower_nodes(side, span->from, span->to);
    if (outcome == LOWERED)
        EACH (name, span->live)
            PUSH(side->b->arena, *out_results, scope_find(side, *name));
    return outcome;
}

static bool is_read_by_a_node(const OnnxGraph *graph, const char *name, int from) {
    for (int i = from; i < graph->nodes.count; i++)
        EACH (read, graph->nodes.items[i].reads)
            if (strcmp(*read, name) == 0)
                return true;
    return false;
}

static bool may_open(const Span *span, const char *name) {
    const OnnxGraph *graph = span->scope->graph;
    return span->nesting >= MAX_NESTED_FORKS ||
           (graph == span->scope->closed_graph && is_read_from(graph, name, graph->nodes.count) &&
            !is_read_by_a_node(graph, name, span->to));
}

static void lower_span(void *state) {
    Span *span = state;
    const OnnxGraph *graph = span->scope->graph;
    for (int i = span->from; i < span->to; i++)
        EACH (name, graph->nodes.items[i].outputs)
            if (**name && is_read_from(graph, *name, span->to))
                PUSH(span->scope->b->arena, span->live, *name);
    bool *opens = NEW(span->scope->b->arena, bool, span->live.count);
    for (int i = 0; i < span->live.count; i++)
        opens[i] = may_open(span, span->live.items[i]);
    span->ways.may_open = opens;
    abandon_unless_lowered(span->scope->im,
                           lower_both_ways(span->scope, &span->ways, &span->results));
}

static const char *span_context(void *state) {
    return ((const Span *)state)->ways.fork.origin->text;
}

static uint64_t circumstances(const Scope *s, Fork fork) {
    uint64_t key = fork.site;
    for (const Assumption *a = s->assumptions; a; a = a->previous)
        key = hash_bytes(&key, sizeof key, a->fork.site + a->holds);
    return key;
}

Outcome specialise(Scope *s, int from, int to, int *out_next) {
    Arena *arena = s->b->arena;
    Fork fork = s->im->fork;
    const Span *outer = s->span;
    Map *lengths = outer ? outer->lengths : COPY(arena, Map, &(Map){.arena = arena}, 1);
    int nesting =
        outer ? outer->nesting + (outer->scope->graph != s->graph || outer->from != from) : 0;
    uint64_t key = circumstances(s, fork);
    for (int length = (int)(intptr_t)map_get(lengths, &key, sizeof key);;) {
        length += length < SINGLE_STEPS ? 1 : length;
        int end = (int)smaller((int64_t)from + length, to);
        Span span = {s,       {fork, lower_span_side, &span, end < s->graph->nodes.count},
                     from,    end,
                     nesting, lengths};
        Outcome outcome = attempt(s->im, lower_span, span_context, &span);
        bool holds;
        if (outcome == FORKED)
            *map_slot(lengths, &key, sizeof key) = (void *)(intptr_t)(end - from);
        if (outcome == FORKED && end < to)
            continue;
        if (outcome == LOWERED && fork_is_decided(s, fork, &holds)) {
            *out_next = from;
            return LOWERED;
        }
        for (int i = 0; i < span.live.count; i++)
            scope_bind(s, span.live.items[i], outcome == LOWERED ? span.results.items[i] : NULL);
        *out_next = end;
        return outcome;
    }
}
