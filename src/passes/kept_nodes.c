#include "passes/kept_nodes.h"

#include <string.h>
#include <strings.h>

static bool names(const char *entry, const Origin *origin) {
    return (origin->name && strcmp(entry, origin->name) == 0) ||
           (origin->op_type && strcasecmp(entry, origin->op_type) == 0);
}

bool is_kept(Strings kept, const Origin *origin) {
    EACH (entry, kept)
        if (names(*entry, origin))
            return true;
    return origin->first && is_kept(kept, origin->first);
}

static bool names_any(const char *entry, const Graph *graph) {
    EACH (node, graph->nodes) {
        const Graph *bodies[2];
        for (int i = bodies_of(*node, bodies); i-- > 0;)
            if (names_any(entry, bodies[i]))
                return true;
        if (names(entry, (*node)->origin))
            return true;
    }
    return false;
}

void check_kept_nodes(const Module *module, Strings kept) {
    EACH (entry, kept)
        if (!names_any(*entry, module->graph))
            arena_fail(
                module->arena, INGOT_ERROR_ARGUMENT,
                "--keep-float32 names '%s', but no node that computes anything has that name "
                "or operator type; `ingot inspect` lists the nodes of each step",
                *entry);
}
