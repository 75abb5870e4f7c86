#include "compiler/expressions.h"

#include "compiler/toolchain.h"
#include "ir/custom.h"

#include <string.h>

typedef struct {
    bool pasted;
} Verdict;

/* NULL, or what the C compiler said. The headers of generated code stay out, so that a name from
 * the operator's file cannot be taken for one of theirs. */
static const char *objection(Compilation *compilation, const char *expression,
                             const Target *target) {
    Arena *arena = compilation->arena;
    const char *source =
        arena_printf(arena,
                     "#include <math.h>\n"
                     "__attribute__((visibility(\"default\")))\n"
                     "float ingot_generated(float x, float y, float z, float w) {\n"
                     "#line 1 \"expression\"\n"
                     "    return %s;\n}\n",
                     expression);
    Status failure = build_library(compilation, (Strings){&source, 1, 1}, target, &(Bytes){0});
    return failure ? survive_toolchain(compilation, failure) : NULL;
}

static Verdict judge(Compilation *compilation, const CustomCall *call, const Target *target) {
    const char *said = objection(compilation, call->expression, target);
    /* A C compiler that fails on everything is not the operator's fault. */
    if (!said || objection(compilation, "x", target))
        return (Verdict){true};
    report_warning(compilation,
                   "operator '%s' is called instead of being fused, which is slower, because its "
                   "expression can use only math.h: %s",
                   call->plan.type, said);
    return (Verdict){false};
}

void settle_expressions(Compilation *compilation, const Graph *graph, const Target *target,
                        Map *verdicts) {
    EACH (each, graph->nodes) {
        Node *node = *each;
        const Graph *bodies[2];
        for (int i = bodies_of(node, bodies); i-- > 0;)
            settle_expressions(compilation, bodies[i], target, verdicts);
        if (node->primitive != P_EXPRESSION)
            continue;
        const CustomCall *call = node->call.custom;
        Verdict **verdict =
            (Verdict **)map_slot(verdicts, call->expression, strlen(call->expression));
        if (!*verdict) {
            *verdict = NEW(compilation->arena, Verdict, 1);
            **verdict = judge(compilation, call, target);
        }
        if (!(*verdict)->pasted)
            node->primitive = P_CALL;
    }
}
