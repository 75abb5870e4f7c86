/* Decides how each state starts, and lets those that are only appended to grow in place. */
#pragma once

#include "planner/scheduler.h"

/* Call it once the inputs have views, and before the graph is scheduled. */
void plan_states(Scheduler *s);

/* Whether `destination` is a state that holds the P_CONCAT's first part already. If so, adds the
 * checks that must hold before the others are written. */
bool begin_appending(Scheduler *s, const Node *concat, View destination);

/* The state whose next value is this output of an If, if a branch leaves it in place; or NULL. */
const State *state_that_may_stay(const Scheduler *s, const Value *present);
/* Ends a branch that gives such a state `next`. `cell` is the state's other block. */
void put_next_state(Scheduler *s, const State *state, const Value *next, Storage *cell);

/* The storage of output `port` if that is a state that has grown in place. Otherwise NULL, after
 * adding the checks that any other state needs. */
Storage *finish_state(Scheduler *s, int port);
