/* The names by which `ingot inspect` and `ingot profile` show generated kernels. */
#include "codegen/generator.h"

#include <string.h>

static const char *operation_name(const Expr *expr) {
    if (expr->kind == E_LOAD && expr->operand_count)
        return "gather";
    return expr->kind == E_PRIMITIVE ? primitive_label(expr->node) : NULL;
}

static void mention(Text *text, Map *seen, const char *prefix, const char *name) {
    const char *word = arena_printf(text->arena, "%s%s", prefix, name);
    void **slot = map_slot(seen, word, strlen(word));
    if (!*slot)
        text_printf(text, "%s%s", text->length ? " + " : "", word);
    *slot = seen;
}

const char *describe_nests(Arena *arena, const Nest *const *nests, int count) {
    Text text = {arena};
    Map seen = {arena};
    for (int i = 0; i < count; i++) {
        EACH (expr, nests[i]->exprs)
            if (operation_name(*expr))
                mention(&text, &seen, "", operation_name(*expr));
        EACH (store, nests[i]->stores)
            if (store->reduces)
                mention(&text, &seen, "reduce ", scalar_ops[store->op].name);
    }
    return text_string(&text);
}
