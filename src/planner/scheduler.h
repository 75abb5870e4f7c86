/* The state of the walk that turns a graph into tasks. */
#pragma once

#include "planner/nest.h"
#include "planner/residence.h"

typedef struct {
    Arena *arena;
    Schedule *schedule;
    const BackEnd *back_end;
    const Placement *placements;
    const View **views; /* by value id: where it is in memory, if it is */
    View **homes;       /* by value id: the memory set aside for it */
    Storage **cells;    /* by value id: a cell that it is to be computed in, and is not yet */
    const struct Update **updates; /* by value id: its plan, if it is one; see updates.h */
    const State **appended_states; /* by value id: the state that it is, with more after it */
    /* The changes to `views`, so that those made within a body can be undone after it. */
    LIST(struct ViewChange {
        int id;
        const View *before;
    })
    changes;
    Stage *stage; /* the one being filled */
} Scheduler;

/* schedule.c */
Stage *add_stage(Scheduler *s);
/* Ends the current stage, and goes on in a new one. */
void start_next_stage(Scheduler *s);
void schedule_graph(Scheduler *s, const Graph *graph);
void set_view(Scheduler *s, const Value *value, View view);
void undo_views(Scheduler *s, int change_count);
/* Where the value is in memory, or NULL. */
const View *find_view(Scheduler *s, const Value *value);
/* Likewise, but puts it there if need be. */
View view_of(Scheduler *s, const Value *value, LayoutNeed need);
/* Computes or copies a value into new memory, where it is found from then on. */
View put_in_memory(Scheduler *s, const Value *value);
/* Adds the tasks that compute or copy a value to `destination`, which has its shape. */
void put_value(Scheduler *s, const Value *value, View destination);
void copy_view(Scheduler *s, View from, View to, const Origin *origin);
void add_call(Scheduler *s, BuiltinCall call, Views inputs, Views outputs, const Origin *origin);
/* Sets a symbol from element `offset` of an int64 storage when the current stage ends. */
void read_size(Scheduler *s, Dim symbol, Storage *storage, Dim offset);

/* control_flow.c */
/* Makes room in a cell for a tensor that the current stage writes. */
View claim_cell(Scheduler *s, Storage *cell, Shape shape);
/* Whether the value lies densely at the start of the cell. */
bool is_in_cell(Scheduler *s, const Value *value, const Storage *cell);
void schedule_if(Scheduler *s, const Node *node);
void schedule_loop(Scheduler *s, const Node *node);

/* nest_builder.c. The nest that computes a value, and all that it needs that is not in memory,
 * into `destination`. If there is none, NULL and a value that has to be put in memory first. */
Nest *build_nest(Scheduler *s, const Value *value, View destination, const Value **out_obstacle);
/* The nest that copies one view to another. */
Nest *build_copy(Arena *arena, View from, View to, const Origin *origin);
