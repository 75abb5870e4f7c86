/* Draws each step as a box that lists the ONNX nodes fused into it. */
#include "cli/inspect.h"
#include "cli/output.h"
#include "model/step_format.h"

#include <stdio.h>

enum { SHOWN_SOURCES = 12 };

typedef struct {
    Arena *arena;
    const Plan *plan;
    Strings *writers; /* the boxes that have written each buffer so far */
    Text edges;       /* held back, since an edge would pull both its ends into a cluster */
    int boxes;
} Drawing;

static void draw_edges(Drawing *drawing, uint32_t buffer, const char *to, DType dtype,
                       SizeIds shape) {
    Arena *arena = drawing->arena;
    EACH (from, drawing->writers[buffer])
        text_printf(&drawing->edges, "  %s -> %s [label=\"%s\"];\n", *from, to,
                    dot_text(arena, shaped_text(arena, drawing->plan, dtype, shape)));
}

static void draw_step(Drawing *drawing, const PlanStep *step) {
    Arena *arena = drawing->arena;
    const char *box = arena_printf(arena, "step%d", drawing->boxes++);
    if (step->members.count) {
        printf("  subgraph cluster_%s {\n  label=\"one call\";\n", box);
        EACH (member, step->members)
            draw_step(drawing, member);
        printf("  }\n");
        return;
    }
    printf("  %s [fillcolor=%s, label=\"%s\\n", box,
           step_format(step)->embedded ? "lightblue" : "lightgrey", dot_text(arena, step->label));
    for (int i = 0; i < smaller(step->sources.count, SHOWN_SOURCES); i++)
        printf("%s\\l", dot_text(arena, step->sources.items[i]));
    if (step->sources.count > SHOWN_SOURCES)
        printf("and %d more\\l", step->sources.count - SHOWN_SOURCES);
    printf("\"];\n");
    EACH (input, step->inputs)
        if (input->dtype != INGOT_UNDEFINED)
            draw_edges(drawing, input->buffer, box, input->dtype, input->shape);
    EACH (output, step->outputs)
        if (output->dtype != INGOT_UNDEFINED)
            PUSH(arena, drawing->writers[output->buffer], box);
}

static const char *draw_port(Drawing *drawing, const PlanPort *port) {
    const char *box = arena_printf(drawing->arena, "port%d", drawing->boxes++);
    printf("  %s [shape=ellipse, fillcolor=white, label=\"%s\"];\n", box,
           dot_text(drawing->arena, port->name));
    return box;
}

void print_graph(const Inspection *inspection) {
    Arena *arena = inspection->arena;
    const Plan *plan = &inspection->variant->plan;
    Drawing drawing = {arena, plan, NEW(arena, Strings, plan->buffers.count), {.arena = arena}};
    printf("digraph model {\n  node [shape=box, style=filled];\n");
    EACH (port, plan->inputs)
        if (port->fixed == NOT_FIXED)
            PUSH(arena, drawing.writers[port->buffer], draw_port(&drawing, port));
    for (int i = 0; i < plan->stages.count; i++) {
        if (plan->stages.count > 1)
            printf("  subgraph cluster_stage%d {\n  label=\"stage %d\";\n", i, i);
        EACH (step, plan->stages.items[i].steps)
            draw_step(&drawing, step);
        if (plan->stages.count > 1)
            printf("  }\n");
    }
    EACH (port, plan->outputs)
        draw_edges(&drawing, port->buffer, draw_port(&drawing, port), port->dtype, port->shape);
    printf("%s}\n", text_string(&drawing.edges));
}
