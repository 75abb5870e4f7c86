#include "onnx/order.h"

#include <string.h>

void *name_get(const Map *map, const char *name) {
    return map_get(map, name, strlen(name));
}

void **name_slot(Map *map, const char *name) {
    return map_slot(map, name, strlen(name));
}

const char *node_label(const OnnxNode *node) {
    return *node->name || node->outputs.count == 0 ? node->name : node->outputs.items[0];
}

const char *node_text(Arena *arena, const OnnxNode *node) {
    return arena_printf(arena, "%s node '%s'", node->op_type, node_label(node));
}

typedef enum { UNNEEDED, NEEDED, OPEN, PLACED } Progress;

typedef struct {
    OnnxNode *node;
    Progress progress;
    int next_read;
} Vertex;

typedef struct {
    Arena *arena;
    Map writers; /* from names to vertices */
    LIST(Vertex *) stack;
} Sorter;

static Strings order_and_list_outer_reads(Arena *arena, OnnxGraph *graph);

static void list_reads(Arena *arena, OnnxNode *node) {
    EACH (input, node->inputs)
        if (**input)
            PUSH(arena, node->reads, *input);
    EACH (attr, node->attrs) {
        if (!attr->graph)
            continue;
        Strings outer = order_and_list_outer_reads(arena, attr->graph);
        EACH (name, outer)
            PUSH(arena, node->reads, *name);
    }
}

static void record_writer(Sorter *s, Vertex *vertex) {
    EACH (output, vertex->node->outputs) {
        if (!**output)
            continue;
        Vertex **writer = (Vertex **)name_slot(&s->writers, *output);
        if (*writer)
            arena_fail(s->arena, INGOT_ERROR_INVALID_MODEL,
                       "tensor '%s' is written by both %s and %s; give each its own name", *output,
                       node_text(s->arena, (*writer)->node), node_text(s->arena, vertex->node));
        *writer = vertex;
    }
}

static void need(Sorter *s, const char *name) {
    Vertex *writer = name_get(&s->writers, name);
    if (writer && writer->progress == UNNEEDED) {
        writer->progress = NEEDED;
        PUSH(s->arena, s->stack, writer);
    }
}

static void mark_needed(Sorter *s, const OnnxGraph *graph) {
    EACH (output, graph->outputs)
        need(s, output->name);
    while (s->stack.count) {
        OnnxNode *node = s->stack.items[--s->stack.count]->node;
        list_reads(s->arena, node);
        EACH (name, node->reads)
            need(s, *name);
    }
}

static void open_vertex(Sorter *s, Vertex *vertex) {
    if (vertex->progress == OPEN)
        arena_fail(s->arena, INGOT_ERROR_INVALID_MODEL,
                   "the graph has a cycle: %s depends on its own output",
                   node_text(s->arena, vertex->node));
    if (vertex->progress == NEEDED) {
        vertex->progress = OPEN;
        PUSH(s->arena, s->stack, vertex);
    }
}

/* Appends a node to `sorted` after all that it depends on, and returns the new count. */
static int place(Sorter *s, Vertex *root, OnnxNode *sorted, int count) {
    open_vertex(s, root);
    while (s->stack.count) {
        Vertex *top = s->stack.items[s->stack.count - 1];
        if (top->next_read < top->node->reads.count) {
            Vertex *writer = name_get(&s->writers, top->node->reads.items[top->next_read++]);
            if (writer)
                open_vertex(s, writer);
        } else {
            top->progress = PLACED;
            sorted[count++] = *top->node;
            s->stack.count--;
        }
    }
    return count;
}

static void record_read(OnnxGraph *graph, const char *name, int position, Strings *all) {
    void **last = name_slot(&graph->last_reads, name);
    if (!*last)
        PUSH(graph->last_reads.arena, *all, name);
    *last = (void *)(intptr_t)(position + 1);
}

bool is_read_from(const OnnxGraph *graph, const char *name, int position) {
    return (intptr_t)name_get(&graph->last_reads, name) > position;
}

static Strings order_and_list_outer_reads(Arena *arena, OnnxGraph *graph) {
    Sorter s = {arena, {.arena = arena}};
    int total = graph->nodes.count, count = 0;
    Vertex *vertices = NEW(arena, Vertex, total);
    for (int i = 0; i < total; i++) {
        vertices[i].node = &graph->nodes.items[i];
        record_writer(&s, &vertices[i]);
    }
    mark_needed(&s, graph);
    OnnxNode *sorted = NEW(arena, OnnxNode, total);
    for (int i = 0; i < total; i++)
        count = place(&s, &vertices[i], sorted, count);
    graph->nodes.items = sorted;
    graph->nodes.count = graph->nodes.capacity = count;

    Strings all = {0}, outer = {0};
    graph->last_reads = (Map){.arena = arena};
    for (int i = 0; i < count; i++)
        EACH (name, sorted[i].reads)
            record_read(graph, *name, i, &all);
    EACH (output, graph->outputs)
        record_read(graph, output->name, count, &all);

    Map given = {.arena = arena};
    EACH (input, graph->inputs)
        *name_slot(&given, input->name) = graph;
    EACH (initializer, graph->initializers)
        *name_slot(&given, (*initializer)->name) = graph;
    EACH (name, all)
        if (!name_get(&given, *name) && !name_get(&s.writers, *name))
            PUSH(arena, outer, *name);
    return outer;
}

void order_graph(Arena *arena, OnnxGraph *graph) {
    order_and_list_outer_reads(arena, graph);
}
