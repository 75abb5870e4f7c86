/* Conditions that are known only while running.
 *
 * The IR's If needs results of one rank. Where the sides disagree, the nodes that follow are taken
 * into both sides, one after another, until everything that is still needed does agree. */
#include "onnx/importer.h"

#include <string.h>

/* Up to this many following nodes are tried one at a time. After that, each try doubles their
 * number. */
enum { SINGLE_STEPS = 32 };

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
    for (int i = first; i < im->problems.count; i++)
        if (im->problems.items[i].kind != INGOT_ERROR_INVALID_MODEL)
            return side;
    if (im->problems.count > first)
        side.why_invalid = im->problems.items[first].message;
    return side;
}

static void require_side(Scope *s, Fork fork, bool holds, const char *why_not_the_other) {
    Builder *b = s->b;
    char *message = arena_printf(b->arena, "these inputs take its %s branch, which is invalid: %s",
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

static bool join_forms(const Side sides[2], Dim mark, bool can_wait, Form *forms) {
    Builder *b = sides[0].b;
    for (int i = 0; i < sides[0].results.count; i++) {
        if (is_shared(sides, i))
            continue;
        if (can_wait && is_structural(&sides[0], i) && is_structural(&sides[1], i))
            return false;
        forms[i] = form_of(b, sides[0].results.items[i]);
        if (!form_join(b->arena, &forms[i], form_of(b, sides[1].results.items[i])))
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
        !join_forms(sides, mark, ways->can_wait, forms)) {
        im->fork = ways->fork;
        return FORKED;
    }
    *out_results = merge(s, ways->fork, sides, forms);
    return LOWERED;
}

/* Nodes [from, to), lowered both ways. */
typedef struct {
    Scope *scope;
    TwoWays ways;
    int from, to;
    Strings live; /* their outputs that are read afterwards */
    Items results;
} Span;

static Outcome lower_span_side(Scope *side, bool holds, void *state, Items *out_results) {
    (void)holds;
    const Span *span = state;
    Outcome outcome = lower_nodes(side, span->from, span->to);
    if (outcome == LOWERED)
        EACH (name, span->live)
            PUSH(side->b->arena, *out_results, scope_find(side, *name));
    return outcome;
}

static void lower_span(void *state) {
    Span *span = state;
    const OnnxGraph *graph = span->scope->graph;
    for (int i = span->from; i < span->to; i++)
        EACH (name, graph->nodes.items[i].outputs)
            if (**name && is_read_from(graph, *name, span->to))
                PUSH(span->scope->b->arena, span->live, *name);
    abandon_unless_lowered(span->scope->im,
                           lower_both_ways(span->scope, &span->ways, &span->results));
}

static const char *span_context(void *state) {
    return ((const Span *)state)->ways.fork.origin->text;
}

Outcome specialise(Scope *s, int from, int to, int *out_next) {
    Fork fork = s->im->fork;
    for (int length = 1;; length += length < SINGLE_STEPS ? 1 : length) {
        int end = (int)smaller((int64_t)from + length, to);
        Span span = {s, {fork, lower_span_side, &span, end < s->graph->nodes.count}, from, end};
        Outcome outcome = attempt(s->im, lower_span, span_context, &span);
        bool holds;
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
